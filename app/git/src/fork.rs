//! Gives a new worktree another agent's commits and uncommitted files.

use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result};
use bridgeview_store::Worktree;

use crate::files::listed;
use crate::repo::Repo;
use crate::worktree::{self, Created};
use crate::{AgentCheckout, Env};

impl AgentCheckout {
    /// Creates `copy`, whose diff is then the same as this agent's. This checkout is only read.
    pub fn fork_into(&self, copy: &mut Worktree, env: &Env) -> Result<Created> {
        let work = match self.worktree {
            Some(_) => self.work(env)?,
            // In the copy nothing could tell the user's files from the agent's.
            None => self.shared_work(&self.repo(env)?.with_scratch_objects()?, Some(&[]))?,
        };
        // In a shared checkout, the commits since the agent began may be the user's.
        let start = if self.worktree.is_some() { work.head.as_ref() } else { work.fork.commits.first() };
        let start = start.context("a worktree needs a commit to start from")?;
        // The copy is no part of the original's pull request, so its diff has that work too.
        copy.fork =
            self.fork_without_pull_request(env)?.or(work.fork.to_store.clone()).or(Some(start.clone()));
        copy.base_remote = self.worktree.as_ref().and_then(|worktree| worktree.base_remote.clone());
        let created = worktree::create_at(&self.project, copy, start, &self.settings.copy, env)?;
        let repo = work.repo().sibling(copy.path.as_ref());
        repo.apply_difference(&repo.tree_of(start)?, &work.tree)?;
        track_ignored(work.repo(), &Repo::new(&copy.path, env))?;

        let mut warnings = created.map(|created| created.warnings).unwrap_or_default();
        for (paths, reason) in [
            (listed(&work.doubtful), "it may be somebody else’s"),
            (listed(work.snapshot.unsaved_repositories()), "it is a repository of its own"),
        ] {
            warnings.extend(
                (!paths.is_empty()).then(|| format!("the fork lacks the changes in {paths}: {reason}")),
            );
        }
        Ok(Created { warnings })
    }
}

/// An ignored file is part of the work only while it is in the index.
fn track_ignored(original: &Repo, copy: &Repo) -> Result<()> {
    let listed = original.git(&["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"]).bytes()?;
    let is_copied =
        |name: &&[u8]| copy.path.join(std::ffi::OsStr::from_bytes(&name[..name.len() - 1])).is_file();
    let names = Vec::from_iter(listed.split_inclusive(|byte| *byte == 0).filter(is_copied));
    copy.git(&["update-index", "--add", "-z", "--stdin"]).input(names.concat()).run()
}
