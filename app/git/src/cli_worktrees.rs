//! Worktrees that an agent or its CLI made for itself. What was done in them is the agent's work too.

use std::path::Path;

use anyhow::{Context, Result};

use crate::agent_checkout::Work;
use crate::base::{later_start, merge_bases, reflog};
use crate::generated::Generated;
use crate::repo::Repo;
use crate::snapshot::{Part, Snapshot};
use crate::{AgentCheckout, Checkout, files};

/// In such a worktree's git folder: its tree when its work was last merged or gathered.
const GATHERED_FILE: &str = "bridgeview-gathered";

pub(crate) struct CliWorktree {
    pub snapshot: Snapshot,
    /// Its work conflicts with the rest, and so is not in the work's tree.
    pub has_conflict: bool,
}

impl CliWorktree {
    pub fn path(&self) -> &Path {
        &self.snapshot.outer.repo.path
    }
}

/// The tree that the work in this worktree began from.
fn start_of(repo: &Repo, agent_head: Option<&str>) -> Result<String> {
    let gathered = String::from_utf8(files::read_or_empty(&repo.git_path(GATHERED_FILE)?)?)?;
    if !gathered.is_empty() && repo.resolve(&format!("{gathered}^{{tree}}"))?.is_some() {
        return Ok(gathered);
    }
    let head = repo.head()?;
    let created = match reflog(repo, "HEAD")?.pop() {
        Some((commit, _)) => commit,
        None => merge_bases(repo, &head, &Vec::from_iter(agent_head.map(str::to_owned)))?
            .pop()
            .unwrap_or(head.clone()),
    };
    let start = repo.tree_of(&created)?;
    // The agent may have merged some of that work by itself.
    agent_head.map_or(Ok(start.clone()), |other| later_start(repo, &head, other, &[created], &start))
}

impl AgentCheckout {
    /// Returns the tree of `own` with the work of those worktrees added.
    pub(crate) fn add_cli_worktrees(
        &self,
        own: &Part,
        head: Option<&str>,
    ) -> Result<(String, Vec<CliWorktree>)> {
        let top = &own.repo.path;
        let mut tree = own.tree.clone();
        let mut found = Vec::new();
        for path in own.repo.worktrees()?.into_iter().map(|listed| listed.path) {
            let is_its_own =
                self.cli_worktrees.contains(&path) || (self.worktree.is_some() && path.starts_with(top));
            if !is_its_own || path == *top || !Checkout::is_linked_worktree(&path) {
                continue;
            }
            let repo = own.repo.sibling(&path);
            let snapshot = start_of(&repo, head)
                .and_then(|start| Snapshot::of_worktree(&repo, &start, &Generated::default()))
                .with_context(|| format!("cannot read the agent's worktree {}", path.display()))?;
            let merged = repo.merge_trees(&snapshot.outer.start, &tree, &snapshot.outer.tree)?;
            let has_conflict = !merged.conflicts.is_empty();
            if !has_conflict {
                tree = merged.tree;
            }
            found.push(CliWorktree { snapshot, has_conflict });
        }
        Ok((tree, found))
    }
}

impl Work {
    /// Writes the work of the CLI's worktrees into the agent's own checkout, for a step that
    /// changes files there. The work's tree stays the same.
    pub fn gather_cli_worktrees(&self) -> Result<()> {
        self.repo().apply_difference(&self.snapshot.outer.tree, &self.tree)?;
        self.mark_cli_worktrees_gathered()
    }

    /// From now on only newer changes in those worktrees are work to merge.
    pub fn mark_cli_worktrees_gathered(&self) -> Result<()> {
        for worktree in self.cli_worktrees.iter().filter(|worktree| !worktree.has_conflict) {
            let Part { repo, tree, .. } = &worktree.snapshot.outer;
            std::fs::write(repo.git_path(GATHERED_FILE)?, tree)?;
        }
        Ok(())
    }
}
