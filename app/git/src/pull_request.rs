//! `finish = "pull_request"`: builds on what the remote has, pushes without force, and calls `gh`.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use bridgeview_store::{Candidate, Worktree};

use crate::MergeJob;
use crate::agent_checkout::Work;
use crate::base::{latest_merge_base_tree, newest_agent_commit};
use crate::candidate::Target;
use crate::check_checkout::CheckCheckout;
use crate::repo::{Repo, branch_ref};

const REMOTE: &str = "origin";
const URL_VARIABLE: &str = "BRIDGEVIEW_REMOTE_URL";

/// The agent's branch on the remote, or the base there until that branch exists.
pub(crate) struct RemoteBranch {
    name: String,
    tip: String,
}

impl From<RemoteBranch> for Target {
    fn from(RemoteBranch { name, tip }: RemoteBranch) -> Self {
        Self { tip: Some(tip), name: format!("{REMOTE}/{name}") }
    }
}

fn tracking_ref(branch: &str) -> String {
    format!("refs/remotes/{REMOTE}/{branch}")
}

impl MergeJob {
    pub(crate) fn fetch_target(&self, base: &str) -> Result<RemoteBranch> {
        let repo = self.checkout.user_repo(&self.env);
        let wanted = [self.checkout.branch.as_str(), base];
        let listed =
            repo.git(&["ls-remote", "--symref", REMOTE, "HEAD"]).args(wanted.map(branch_ref)).lines()?;
        ensure!(
            !listed.contains(&format!("ref: {}\tHEAD", branch_ref(wanted[0]))),
            "{} is the default branch of {REMOTE}, and a pull request is never pushed to that",
            wanted[0]
        );
        let exists =
            |name: &&str| listed.iter().any(|line| line.ends_with(&format!("\t{}", branch_ref(name))));
        let name = wanted.into_iter().find(exists).with_context(|| {
            format!(
                "{REMOTE} has no branch {base}; push it, or choose another base, as with `complete --onto`"
            )
        })?;
        let is_named_by_user = |own: &&Worktree| !own.branch.ends_with(own.folder_name());
        let own = self.checkout.worktree.as_ref().filter(is_named_by_user);
        if own.is_some_and(|own| own.branch == name && !own.is_users_branch && own.pushed.is_none()) {
            ensure!(
                repo.resolve(&tracking_ref(name))?.is_some(),
                "{REMOTE} has another branch named {name}; to add the work to it, fetch it and approve again"
            );
        }
        repo.git(&[
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-write-fetch-head",
            "--no-recurse-submodules",
            REMOTE,
        ])
        .arg(format!("+{}:{}", branch_ref(name), tracking_ref(name)))
        .run()?;
        let tip =
            repo.resolve(&tracking_ref(name))?.with_context(|| format!("{REMOTE}/{name} was not fetched"))?;
        Ok(RemoteBranch { name: name.into(), tip })
    }

    pub(crate) fn last_fetched_target(&self, base: &str) -> Result<Target> {
        let repo = self.checkout.user_repo(&self.env);
        for name in [&self.checkout.branch, base] {
            if let Some(tip) = repo.resolve(&tracking_ref(name))? {
                return Ok(RemoteBranch { name: name.into(), tip }.into());
            }
        }
        Ok(Target { tip: repo.find_branch(base)?, name: base.into() })
    }

    /// The base tree for merging the work into `onto`. The agent may have pushed to its branch by itself, and
    /// commits that it has dropped since must not stay in the pull request.
    pub(crate) fn start_on_remote(&self, work: &Work, onto: &str) -> Result<String> {
        let Some((head, worktree)) = work.head.as_deref().zip(self.checkout.worktree.as_ref()) else {
            return Ok(work.fork.tree.clone());
        };
        let repo = work.repo();
        let approved =
            worktree.pushed.as_deref().map(|commit| repo.find_commit(commit)).transpose()?.flatten();
        let base = repo.resolve(&tracking_ref(&worktree.base))?;
        let excluded = Vec::from_iter([head].into_iter().chain(approved.as_deref()).chain(base.as_deref()));
        match newest_agent_commit(repo, &[onto.into()], &excluded)? {
            Some(dropped) => repo.tree_of(&dropped),
            None => latest_merge_base_tree(repo, head, onto, &work.fork.commits, &work.fork.tree),
        }
    }

    /// Returns a description of the outcome, or None if the commit must be rebuilt because the remote has
    /// moved.
    pub(crate) fn open_pull_request(
        &self,
        base: &str,
        candidate: &Candidate,
        runs_hooks: bool,
    ) -> Result<Option<String>> {
        let Candidate { commit, onto, .. } = candidate;
        let repo = self.checkout.user_repo(&self.env);
        let branch = &self.checkout.branch;
        let remote = self.fetch_target(base)?;
        let is_pushed = repo.contains(&remote.tip, commit)?;
        if remote.name == base && is_pushed {
            return Ok(Some(format!("This work was already in {REMOTE}/{base}")));
        }
        if !is_pushed {
            // A new pull request may be behind its base, and never ahead of it by other commits.
            let is_current =
                if remote.name == base { repo.contains(&remote.tip, onto)? } else { remote.tip == *onto };
            if !is_current {
                return Ok(None);
            }
            self.push(&repo, base, candidate, runs_hooks)?;
        }

        let gh = |arguments: &[&str]| {
            repo.program("gh", "`gh pr`".into()).args(arguments).input(self.summary.as_str()).text()
        };
        let open =
            || match gh(&["pr", "list", "--head", branch, "--json", "url", "--jq", ".[0].url // empty"])? {
                address if address.is_empty() => {
                    let title = format!("--title={}", self.subject);
                    Ok(format!(
                        "Opened {}",
                        gh(&["pr", "create", "--head", branch, "--base", base, &title, "--body-file", "-"])?
                    ))
                }
                address => anyhow::Ok(format!("Updated {address}")),
            };
        open().map(Some).with_context(|| format!("{branch} was pushed, and no pull request was opened"))
    }

    fn push(
        &self,
        user: &Repo,
        base: &str,
        Candidate { commit, onto, .. }: &Candidate,
        runs_hooks: bool,
    ) -> Result<()> {
        // A remote with a relative path must resolve from the user's checkout, wherever git runs.
        let url = user.git(&["remote", "get-url", "--push", REMOTE]).text()?;
        let folder =
            Some(user.path.join(&url)).filter(|folder| Path::new(&url).is_relative() && folder.exists());
        let rewrite =
            folder.map(|folder| format!("--config-env=url.{}.insteadOf={URL_VARIABLE}", folder.display()));
        let push = |repo: &Repo| {
            repo.program("git", "`git push`".into())
                .variables(rewrite.as_ref().map(|_| (URL_VARIABLE, &url)))
                .args(&rewrite)
                .args([
                    "push",
                    "--quiet",
                    "--no-follow-tags",
                    if runs_hooks { "--verify" } else { "--no-verify" },
                    REMOTE,
                ])
                .arg(format!("{commit}:{}", branch_ref(&self.checkout.branch)))
                .runs_hooks()
                .run()
        };
        // LFS uploads its files from the pre-push hook, and the commit is of no use without them.
        if !runs_hooks && user.common_folder()?.join("lfs/objects").exists() {
            user.git(&["lfs", "push", REMOTE, commit]).runs_hooks().run()?;
        }
        if !(runs_hooks && user.may_have_hooks(&["pre-push"])?) {
            return push(user);
        }
        let checkout = CheckCheckout::new(self)?;
        checkout.prepare(commit, onto, &user.tree_of(commit)?)?;
        checkout.with_hook_environment(Some(base), commit, || push(&checkout.repo))
    }
}
