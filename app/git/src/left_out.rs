//! Finds files that changed while an agent worked but are not in its diff.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use walkdir::WalkDir;

use crate::AgentCheckout;
use crate::agent_checkout::Work;
use crate::base::{is_commit_entry, merge_bases, reflog};
use crate::generated::Generated;
use crate::ignored::{Ignored, is_tool_output};

/// Commits that an agent made and then left behind, in a stash or on another branch.
#[derive(Default)]
pub(crate) struct Abandoned {
    pub commits: Vec<String>,
    /// The files that those commits change, and that differ in the work.
    pub files: BTreeSet<PathBuf>,
}

impl AgentCheckout {
    /// `ignored` is None for a shared checkout.
    pub(crate) fn left_out(&self, work: &Work, ignored: Option<&Ignored>) -> Result<BTreeSet<PathBuf>> {
        let repo = work.repo();
        let mut paths =
            BTreeSet::from_iter(work.changed_by_others.iter().cloned().chain(self.edits_outside(work)));
        let Some(ignored) = ignored else {
            // The agent's own commits are on the local base, so a pull request will not include them.
            if let Some(start) = self.baseline_commit(repo)?.filter(|_| self.settings.opens_pull_request) {
                paths.extend(repo.compare(&start, &work.fork.tree)?.into_iter().map(|change| change.path));
            }
            return Ok(paths);
        };
        let generated = Generated::load(repo)?;
        let is_written = |path: &&PathBuf| {
            let walk = WalkDir::new(repo.path.join(path)).follow_root_links(false).into_iter();
            let mut entries =
                walk.filter_entry(|entry| !is_tool_output(entry.file_name().as_ref())).flatten();
            !is_tool_output(path)
                && entries.any(|entry| !entry.file_type().is_dir() && !generated.predates_agent(entry.path()))
        };
        paths.extend(ignored.saved.iter().chain(&ignored.large).filter(is_written).cloned());
        paths.extend(self.abandoned(work)?.files);
        // The agent has reset its branch to before the fork, but a merge does not remove commits from the
        // base.
        if let (Some(stored), [fork]) = (&work.fork.to_store, &work.fork.commits[..])
            && stored != fork
            && repo.contains(stored, fork)?
        {
            paths.extend(repo.compare(fork, stored)?.into_iter().map(|change| change.path));
        }
        Ok(paths)
    }

    /// Files in the project that the agent's tools have edited, and that are ignored or in another checkout.
    fn edits_outside<'a>(&'a self, work: &'a Work) -> impl Iterator<Item = PathBuf> {
        let top = &work.repo().path;
        let is_left_out = move |file: &&PathBuf| match file.strip_prefix(top) {
            _ if work.cli_worktrees.iter().any(|worktree| file.starts_with(worktree.path())) => false,
            Ok(path) => work.snapshot.outer.ignored.iter().any(|ignored| path.starts_with(ignored)),
            Err(_) => file.starts_with(&self.project),
        };
        let files = self.edited.iter().filter(is_left_out).filter(|file| file.exists());
        files.map(move |file| file.strip_prefix(top).unwrap_or(file).into())
    }

    /// Finds the agent's stashes, and its commits on branches that it has switched away from.
    pub(crate) fn abandoned(&self, work: &Work) -> Result<Abandoned> {
        let repo = work.repo();
        let log = reflog(repo, "HEAD")?;
        let left =
            log.windows(2).filter(|pair| pair[0].1.starts_with("checkout: ") && is_commit_entry(&pair[1].1));
        let mut tips = BTreeSet::from_iter(left.map(|pair| pair[1].0.clone()));
        let stored = self.worktree.as_ref().and_then(|worktree| worktree.fork.as_ref());
        tips.extend(
            repo.find_branch(&self.branch)?
                .filter(|tip| Some(tip) != stored && Some(tip) != work.head.as_ref())
                // The user's branch is kept, with all its commits.
                .filter(|_| !self.is_on_users_branch()),
        );
        // All worktrees share one stash, whose messages name the branch.
        let stashes = reflog(repo, "refs/stash")?.into_iter();
        for (stash, _) in stashes.filter(|(_, message)| message.contains(&format!("n {}: ", self.branch))) {
            // A stash's third parent holds the untracked files.
            tips.extend(repo.resolve(&format!("{stash}^3"))?.into_iter().chain([stash]));
        }

        let mut abandoned = Abandoned::default();
        for tip in tips {
            let start = merge_bases(repo, &tip, &["HEAD".into()])?.pop();
            let missing =
                BTreeSet::from_iter(repo.compare(&tip, &work.tree)?.into_iter().map(|change| change.path));
            let mut changes = repo.compare(&repo.tree_or_empty(start.as_deref())?, &tip)?;
            changes.retain(|change| missing.contains(&change.path));
            abandoned.commits.extend((!changes.is_empty()).then_some(tip));
            abandoned.files.extend(changes.into_iter().map(|change| change.path));
        }
        Ok(abandoned)
    }
}
