//! Gives a new worktree another agent's commits and uncommitted files.

use anyhow::{Context, Result};
use bridgeview_store::Worktree;

use crate::worktree::{self, Created};
use crate::{AgentCheckout, Env};

impl AgentCheckout {
    /// Creates `copy`, whose diff is then the same as this agent's. This checkout is only read.
    pub fn fork_into(&self, copy: &mut Worktree, env: &Env) -> Result<Option<Created>> {
        let work = self.work(env)?;
        // In a shared checkout, the commits since the agent began may be the user's.
        let start = if self.worktree.is_some() { work.head.as_ref() } else { work.fork.commits.first() };
        let start = start.context("a worktree needs a commit to start from")?;
        copy.fork = work.fork.to_store.clone().or(Some(start.clone()));
        self.user_repo(env).git(&["branch", "--create-reflog", &copy.branch, start]).run()?;
        let created = worktree::ensure(&self.project, copy, &self.settings.copy, false, env)?;
        let repo = work.repo().sibling(copy.path.as_ref());
        repo.apply_difference(&repo.tree_of(start)?, &work.tree).map(|()| created)
    }
}
