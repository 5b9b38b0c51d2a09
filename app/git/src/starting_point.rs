//! Chooses between the local base and the remote's for new work, and says what that work will lack.

use std::path::Path;

use anyhow::Result;
use bridgeview_store::review::MergedWork;
use bridgeview_store::text::join;
use bridgeview_store::{RemoteBranch, TaskId, Worktree};

use crate::Env;
use crate::agent_checkout::user_checkout;
use crate::repo::{Repo, branch_ref};

#[derive(Default)]
pub struct StartingPoint {
    /// The project's approvals open pull requests.
    pub prefers_remote: bool,
    /// The merged work of the tasks that the new one comes after.
    pub needed: Vec<(TaskId, MergedWork)>,
}

impl StartingPoint {
    /// Whether any of it depends on a remote. A local merge may have been rebased since, so its commit proves less.
    pub fn involves_remote(&self) -> bool {
        self.prefers_remote || self.needed.iter().any(|(_, work)| work.pull_request.is_some())
    }

    fn missing_from(&self, repo: &Repo, tip: &str) -> Vec<&(TaskId, MergedWork)> {
        self.needed.iter().filter(|(_, work)| !repo.contains(tip, &work.commit).unwrap_or(false)).collect()
    }

    /// For a worktree that has no branch yet. This fetches the base, and returns warnings.
    pub fn choose(&self, project: &Path, worktree: &mut Worktree, env: &Env) -> Result<Vec<String>> {
        let repo = Repo::new(user_checkout(project, Some(worktree.origin.as_ref())), env);
        worktree.base_remote = None;
        let remote = self.involves_remote().then(|| repo.base_remote(&worktree.base)).transpose()?.flatten();
        let Some(remote) = remote else { return Ok(Vec::new()) };
        let base = RemoteBranch { remote, name: worktree.base.clone() };
        let failure = self.prefers_remote.then(|| repo.fetch(&base).err()).flatten();
        env.fail_if_cancelled()?;
        let [local, on_remote] =
            [branch_ref(&base.name), base.tracking_ref()].map(|tip| self.missing_from(&repo, &tip));
        let is_better =
            on_remote.len() < local.len() || (self.prefers_remote && on_remote.len() == local.len());
        let (start, mut missing, other) = match is_better && repo.last_fetched(&base)?.is_some() {
            true => {
                worktree.base_remote = Some(base.remote.clone());
                (format!("{base} as it was last fetched"), on_remote, local)
            }
            false => (format!("your own {}", base.name), local, on_remote),
        };
        missing.retain(|needed| needed.1.pull_request.is_some() || !other.contains(needed));
        let failure = failure.map(|error| format!("it starts from {start}: {error:#}"));
        Ok(failure.into_iter().chain(lack(&start, &missing)).collect())
    }

    /// For an agent that shares this checkout.
    pub fn warning_for(&self, folder: &Path, env: &Env) -> Option<String> {
        let mut missing = self.missing_from(&Repo::new(folder, env), "HEAD");
        missing.retain(|(_, work)| work.pull_request.is_some());
        lack("your checkout", &missing)
    }
}

fn lack(start: &str, missing: &[&(TaskId, MergedWork)]) -> Option<String> {
    let tasks = join(missing.iter().map(|(task, _)| task), ", ");
    (!missing.is_empty())
        .then(|| format!("it starts without the merged work of {tasks}, which is not in {start}"))
}
