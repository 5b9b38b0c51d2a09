//! What git has to say about a pull request after it was opened: others' commits, its merge, and who opened it.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use bridgeview_store::{Candidate, PullRequest, RemoteBranch};
use jiff::Timestamp;

use crate::base::{agent_commits, merge_bases};
use crate::changes::describe_commit;
use crate::diff::Diff;
use crate::forge::{self, Status};
use crate::repo::Repo;
use crate::{AgentCheckout, Changes, Env, MergeJob};

/// A merge on the forge that has been fetched.
pub struct MergedPullRequest {
    /// `commit` has merged it, and `own` is the last commit of the pull request that the worktree has.
    pub candidate: Candidate,
    /// Where a session that goes on pushes its next work, since the merged branch is finished.
    pub next_branch: RemoteBranch,
    /// The local base has been moved to have it.
    pub is_in_local_base: bool,
    /// The worktree has changes that the pull request lacks.
    pub has_later_work: bool,
    pub warnings: Vec<String>,
}

/// Oldest first. A force-push may have left one of `known` missing.
pub(crate) fn commits_since<'a>(
    repo: &Repo,
    head: &str,
    known: impl IntoIterator<Item = &'a String>,
) -> Result<Vec<String>> {
    repo.git(&["rev-list", "--reverse", "--topo-order", "--ignore-missing", head, "--not"])
        .args(known)
        .lines()
}

impl Repo {
    /// Fetches the base, and the head unless that is here. GitHub keeps a head after its branch is deleted.
    fn fetch_commits_of(&self, request: &PullRequest) -> Result<String> {
        if self.find_commit(&request.head)?.is_none() {
            match request.number {
                Some(number) => self.fetch_as(
                    &request.base.remote,
                    &format!("refs/pull/{number}/head"),
                    &request.branch.tracking_ref(),
                ),
                None => self.fetch(&request.branch),
            }?;
        }
        self.fetch(&request.base)
    }
}

impl AgentCheckout {
    /// The repository in which the forge is asked about this checkout's pull request.
    pub fn forge_repo(&self, env: &Env) -> Repo {
        self.user_repo(env)
    }

    /// Brings the commits that the agent may have to merge.
    pub fn fetch_pull_request(&self, request: &PullRequest, env: &Env) -> Result<()> {
        self.user_repo(env).fetch_commits_of(request).map(drop)
    }

    /// What the pull request has gained since its reviewed head, apart from the base's own changes.
    pub fn unreviewed_changes(&self, request: &PullRequest, env: &Env) -> Result<Changes> {
        let repo = self.user_repo(env);
        let base = repo.fetch_commits_of(request)?;
        let head = &request.head;
        let fork = merge_bases(&repo, head, std::slice::from_ref(&base))?
            .pop()
            .context("it has no commit in common with its base")?;
        let reviewed =
            request.reviewed.as_deref().map(|commit| repo.find_commit(commit)).transpose()?.flatten();
        // A conflict stays marked in this tree, so the diff shows how it was resolved.
        let start = reviewed
            .as_ref()
            .map_or(Ok(fork.clone()), |it| repo.merge_commits(it, &fork).map(|merged| merged.tree))?;
        let files = Diff::between(&repo, &start, head, Path::new(""), true)?.files;
        let describe = |id| describe_commit(&repo, head, id).map(|(commit, _)| commit);
        let commits = commits_since(&repo, head, reviewed.iter().chain([&base]))?.into_iter().map(describe);
        Ok(Changes {
            commits: commits.collect::<Result<_>>()?,
            fingerprint: head.clone(),
            files,
            base: Some(request.base.name.clone()),
            ..Changes::default()
        })
    }

    /// The commit where the work begins if the pull request does not count.
    pub fn fork_without_pull_request(&self, env: &Env) -> Result<Option<String>> {
        let Some(worktree) = self.worktree.as_ref().filter(|it| it.exists && it.pushed.is_some()) else {
            return Ok(None);
        };
        let repo = self.user_repo(env);
        let base = worktree.remote_base().map(|base| repo.last_fetched(&base)).transpose()?.flatten();
        let head = self.repo(env).map_or_else(|_| repo.tip(&worktree.branch), |own| own.head())?;
        Ok(merge_bases(&repo, &head, base.as_slice())?.pop())
    }

    /// The open pull request that the agent has made itself. GitHub is asked only if the agent has pushed.
    pub fn find_own_pull_request(&self, turn_began: Timestamp, env: &Env) -> Result<Option<PullRequest>> {
        let repo = self.repo(env)?;
        let Some(local) = repo.branch()? else { return Ok(None) };
        let pattern = format!("refs/remotes/*/{local}");
        let tracked = repo.git(&["for-each-ref", "--format=%(refname)", &pattern]).lines()?;
        let upstream = repo
            .config(&format!("branch.{local}.remote"))?
            .zip(repo.config(&format!("branch.{local}.merge"))?);
        if tracked.is_empty() && upstream.is_none() {
            return Ok(None);
        }
        let remotes = repo.remotes()?;
        let upstream = upstream.filter(|(remote, _)| remotes.contains(remote));
        let upstream = upstream.map(|(remote, name)| RemoteBranch {
            remote,
            name: name.trim_start_matches("refs/heads/").into(),
        });
        let namesakes = remotes.into_iter().map(|remote| RemoteBranch { remote, name: local.clone() });
        let mut pushed = Vec::from_iter(namesakes.filter(|branch| tracked.contains(&branch.tracking_ref())));
        pushed.extend(upstream.filter(|branch| !pushed.contains(branch)));
        let base = self.worktree.as_ref().map_or("main", |worktree| &worktree.base);
        pushed.retain(|branch| branch.name != base);
        if self.worktree.is_none() {
            // The user's own branch has a remote too, so only a push during the turn counts.
            pushed.retain(|branch| was_updated_since(&repo, branch, turn_began));
        }
        let own = if self.worktree.is_some() { agent_commits(&repo)? } else { Default::default() };
        for branch in pushed {
            let base = self.route(&repo, base)?.base;
            let Some(repository) = forge::repository_of(&repo, &base.remote)? else { return Ok(None) };
            let is_its_own = |status: &Status| {
                let is_new = status.created_at.as_second() >= turn_began.as_second();
                // It may only have checked out the branch of somebody else's pull request.
                status.request.is_open()
                    && status.is_by_user
                    && (is_new || own.contains(&status.request.head))
            };
            if let Some(found) =
                forge::of(&repo, Some(&repository)).find(&base, &branch)?.into_iter().find(is_its_own)
            {
                return Ok(Some(found.request));
            }
        }
        Ok(None)
    }
}

fn was_updated_since(repo: &Repo, branch: &RemoteBranch, time: Timestamp) -> bool {
    let last =
        repo.git(&["log", "-1", "--walk-reflogs", "--no-show-signature", "--date=unix", "--format=%gd"]);
    let last = last.args([&branch.tracking_ref(), "--"]).text().unwrap_or_default();
    let seconds = last.rsplit_once("@{").and_then(|(_, end)| end.trim_end_matches('}').parse::<i64>().ok());
    seconds.is_some_and(|seconds| seconds >= time.as_second())
}

impl MergeJob {
    /// Fetches the base with the merged work. If `updates_base`, the local base follows it where that is a
    /// fast-forward.
    pub fn fetch_merge(&mut self, status: &Status, updates_base: bool) -> Result<MergedPullRequest> {
        let repo = self.checkout.user_repo(&self.env);
        let PullRequest { head, base, .. } = &status.request;
        let tip = repo.fetch_commits_of(&status.request)?;
        let commit = status.merge_commit.clone().unwrap_or(tip.clone());
        ensure!(
            repo.find_commit(&commit)?.is_some() && repo.contains(&tip, &commit)?,
            "it has been merged as {commit:.7}, and {base} does not have that commit yet"
        );
        let start = self.checkout.pull_request.as_ref().and_then(|followed| followed.start.clone());
        let before = start.filter(|_| commit == *head).unwrap_or(format!("{commit}^"));
        let fork =
            merge_bases(&repo, head, &[before])?.pop().context("it has no commit in common with its base")?;
        let mut warnings = Vec::new();
        if let Err(error) = self.keep_diff(&commit, &fork, head) {
            warnings.push(format!("Its diff was not kept: {error:#}"));
        }
        let followed = updates_base.then(|| self.follow_remote_base(&base.name, &tip));
        if let Some(Err(error)) = &followed {
            warnings.push(format!("Your {} lacks this work, so pull it: {error:#}", base.name));
        }
        let own = self
            .checkout
            .repo(&self.env)
            .and_then(|own| merge_bases(&repo, &own.head()?, std::slice::from_ref(head)));
        let own = own.ok().and_then(|mut found| found.pop()).unwrap_or(head.clone());
        let work =
            self.checkout.worktree.as_ref().and_then(|_| self.checkout.work_since(&own, &self.env).ok());
        let has_later_work = work.is_some_and(|work| work.tree != work.fork.tree);
        let paths =
            repo.compare(&fork, head)?.iter().map(|change| crate::files::display(&change.path)).collect();
        let next_branch = RemoteBranch {
            remote: repo.push_remote(&self.checkout.branch, base)?,
            name: format!("{}-{commit:.7}", self.checkout.branch),
        };
        let candidate = Candidate { commit, onto: fork, own, paths, ..Candidate::default() };
        let is_in_local_base = matches!(followed, Some(Ok(())));
        Ok(MergedPullRequest { candidate, next_branch, is_in_local_base, has_later_work, warnings })
    }

    fn follow_remote_base(&mut self, base: &str, tip: &str) -> Result<()> {
        self.lock_project()?;
        let repo = self.checkout.user_repo(&self.env).uncancellable();
        let Some(onto) = repo.find_branch(base)? else { return Ok(()) };
        if !repo.contains(&onto, tip)? {
            ensure!(repo.contains(tip, &onto)?, "it has commits that the remote does not have");
            self.move_base(
                &repo,
                base,
                &Candidate { commit: tip.into(), onto, ..Candidate::default() },
                false,
            )?;
        }
        Ok(())
    }
}
