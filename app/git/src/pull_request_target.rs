//! Finds the commit on the remote that approved work goes on top of, and what others have added there.

use anyhow::{Context, Result, anyhow, ensure};
use bridgeview_store::{PullRequest, RemoteBranch, Worktree};

use crate::agent_checkout::Work;
use crate::base::{agent_commits, latest_merge_base_tree, merge_bases, newest_agent_commit};
use crate::changes::describe_commit;
use crate::merge_job::Target;
use crate::pull_request_history::commits_since;
use crate::repo::Repo;
use crate::{AgentCheckout, Fixable, MergeJob};

/// The two branches of a pull request.
pub(crate) struct Route {
    pub base: RemoteBranch,
    pub branch: RemoteBranch,
}

/// How the work goes on top of the pull request's branch.
pub(crate) struct RemoteStart {
    /// The base tree for the three-way merge.
    pub tree: String,
    /// The base's commit that the agent has merged, and that the pull request lacks.
    pub merged_base: Option<String>,
}

impl AgentCheckout {
    pub(crate) fn route(&self, repo: &Repo, base: &str) -> Result<Route> {
        if let Some(PullRequest { base, branch, .. }) =
            self.pull_request.as_ref().map(|it| it.request.clone())
        {
            return Ok(Route { base, branch });
        }
        let worktree = self.worktree.as_ref();
        let remote = worktree.and_then(|worktree| worktree.base_remote.clone()).or(repo.base_remote(base)?);
        let remote = remote.context("a pull request needs a remote; add one with `git remote add`")?;
        let base = RemoteBranch { remote, name: base.into() };
        let branch = match worktree.and_then(|worktree| worktree.remote_branch.clone()) {
            Some(branch) => branch,
            None => {
                RemoteBranch { remote: repo.push_remote(&self.branch, &base)?, name: self.branch.clone() }
            }
        };
        Ok(Route { base, branch })
    }

    /// Whether some of the work is in a pull request already.
    pub(crate) fn has_pull_request(&self) -> bool {
        self.pull_request.is_some()
            || self.worktree.as_ref().is_some_and(|worktree| worktree.pushed.is_some())
    }
}

impl MergeJob {
    /// Returns the pull request's branch, or the base until that branch exists, with its tip.
    pub(crate) fn fetch_tip(
        &self,
        repo: &Repo,
        Route { base, branch }: &Route,
    ) -> Result<(RemoteBranch, String)> {
        let listed = repo.list_remote(branch)?;
        let is_from_fork = self.checkout.pull_request.is_some() && branch.remote != base.remote;
        ensure!(
            !listed.is_default(&branch.name) || is_from_fork,
            "{} is the default branch of {}, and a pull request is never pushed to that",
            branch.name,
            branch.remote
        );
        ensure!(
            repo.list_remote(base)?.has(&base.name),
            "{} has no branch {}; push it, or choose another base, as with `complete --onto`",
            base.remote,
            base.name
        );
        let base_tip = repo.fetch(base)?;
        if !listed.has(&branch.name) {
            ensure!(
                self.checkout.pull_request.is_none(),
                "{branch} is gone, so its pull request has been merged or closed; `bridgeview pr refresh` shows which"
            );
            return Ok((base.clone(), base_tip));
        }
        let is_new_name = |own: &Worktree| {
            !(own.branch.ends_with(own.folder_name()) || own.is_users_branch || own.pushed.is_some())
        };
        if self.checkout.worktree.as_ref().is_some_and(is_new_name) {
            ensure!(
                repo.last_fetched(branch)?.is_some(),
                "{} has another branch named {}; to add the work to it, fetch it and approve again",
                branch.remote,
                branch.name
            );
        }
        Ok((branch.clone(), repo.fetch(branch)?))
    }

    pub(crate) fn remote_target(&self, base: &str, may_fetch: bool) -> Result<Target> {
        let repo = self.checkout.user_repo(&self.env);
        let route = self.checkout.route(&repo, base)?;
        if may_fetch {
            let (branch, tip) = self.fetch_tip(&repo, &route)?;
            return Ok(Target { tip: Some(tip), name: branch.to_string() });
        }
        for branch in [route.branch, route.base] {
            if let Some(tip) = repo.last_fetched(&branch)? {
                return Ok(Target { tip: Some(tip), name: branch.to_string() });
            }
        }
        Ok(Target { tip: repo.find_branch(base)?, name: base.into() })
    }

    fn last_fetched_base(&self, work: &Work) -> Result<Option<String>> {
        let Some(base) = &work.base else { return Ok(None) };
        work.repo().last_fetched(&self.checkout.route(work.repo(), base)?.base)
    }

    /// The agent may have pushed to its branch by itself, and commits that it has dropped since must not stay in
    /// the pull request.
    pub(crate) fn start_on_remote(&self, work: &Work, onto: &str) -> Result<RemoteStart> {
        let Some((head, worktree)) = work.head.as_deref().zip(self.checkout.worktree.as_ref()) else {
            return Ok(RemoteStart { tree: self.start_in_shared_checkout(work)?, merged_base: None });
        };
        let repo = work.repo();
        let pushed = worktree.pushed.as_deref().map(|commit| repo.find_commit(commit)).transpose()?.flatten();
        let base = self.last_fetched_base(work)?;
        let excluded = Vec::from_iter([head].into_iter().chain(pushed.as_deref()).chain(base.as_deref()));
        let dropped = newest_agent_commit(repo, &[onto.into()], &excluded)?;
        let merged_base = merge_bases(repo, head, base.as_slice())?.pop();
        let merged_base = match merged_base {
            Some(commit) if !repo.contains(onto, &commit)? => commit,
            _ => {
                let tree = match dropped {
                    Some(dropped) => repo.tree_of(&dropped)?,
                    None => latest_merge_base_tree(repo, head, onto, &work.fork.commits, &work.fork.tree)?,
                };
                return Ok(RemoteStart { tree, merged_base: None });
            }
        };
        // The whole tree is pushed now, so it must hold nothing that is neither in the diff nor on the remote.
        let unknown = repo
            .git(&["rev-list", "-1"])
            .args(&work.fork.commits)
            .args(["--not", onto])
            .args(&base)
            .text()?;
        if !unknown.is_empty() {
            let Route { base, branch } = self.checkout.route(repo, &worktree.base)?;
            return Err(Fixable::mark(anyhow!(
                "its branch has the commit {unknown:.7}, which was never pushed, or which a force-push has removed.\nRedo the work on top of {branch}, and merge only {base}"
            )));
        }
        // After a rebase, the agent's copy of the pull request is the commit that was last pushed.
        let tips = Vec::from_iter([head.to_owned()].into_iter().chain(pushed));
        let shared = dropped.or(merge_bases(repo, onto, &tips)?.pop());
        let tree =
            repo.tree_of(&shared.context("its branch has no commit in common with the pull request")?)?;
        Ok(RemoteStart { tree, merged_base: Some(merged_base) })
    }

    /// The files of a shared checkout stay uncommitted, so their earlier changes are in the diff again.
    fn start_in_shared_checkout(&self, work: &Work) -> Result<String> {
        let repo = work.repo();
        let approved = self.checkout.pull_request.as_ref().and_then(|followed| followed.approved.as_deref());
        let Some(approved) = approved.map(|commit| repo.find_commit(commit)).transpose()?.flatten() else {
            return Ok(work.fork.tree.clone());
        };
        let changed =
            Vec::from_iter(repo.compare(&work.fork.tree, &work.tree)?.into_iter().map(|it| it.path));
        let mut earlier = repo.compare(&format!("{approved}^"), &approved)?;
        // A file that the user has reset since must stay in the pull request.
        earlier.retain(|change| changed.contains(&change.path));
        repo.edit_tree(&work.fork.tree, earlier.iter().map(|it| (it.path.as_path(), &it.new)))
    }

    /// Whether the branch at `onto` has anything that neither this review nor an earlier one has shown. `tree` is
    /// what the branch is about to hold.
    pub(crate) fn has_unreviewed_commits(&self, work: &Work, onto: &str, tree: &str) -> Result<bool> {
        let repo = work.repo();
        let base = self.last_fetched_base(work)?;
        let reviewed =
            self.checkout.pull_request.as_ref().and_then(|followed| followed.request.reviewed.clone());
        let commits = commits_since(repo, onto, reviewed.iter().chain(&base))?;
        let kept = self.checkout.commits_to_keep(work)?;
        for commit in commits.iter().filter(|commit| !kept.contains(commit)) {
            // A merge commit or a rebase would bring the replaced versions into the base.
            if !describe_commit(repo, tree, commit.clone())?.0.files.is_empty() {
                return Ok(true);
            }
        }
        let own = if self.checkout.worktree.is_some() { agent_commits(repo)? } else { Default::default() };
        let fork = merge_bases(repo, onto, base.as_slice())?.pop();
        let Some(fork) = fork.filter(|_| commits.iter().any(|commit| !own.contains(commit))) else {
            return Ok(false);
        };
        // The diff of this review may be all that the pull request changes.
        let shown = repo.merge_trees(&work.fork.tree, &repo.tree_of(&fork)?, &work.tree)?;
        Ok(!shown.conflicts.is_empty() || shown.tree != tree)
    }
}
