//! Worktrees that an agent or its CLI made for itself. What was done in them is the agent's work too.

use std::path::Path;

use anyhow::{Context, Result};

use crate::base::{latest_merge_base_tree, merge_bases, reflog};
use crate::generated::Generated;
use crate::repo::Repo;
use crate::snapshot::{Part, Snapshot};
use crate::{Checkout, files};

/// This file in such a worktree's git folder names its tree when its work was last merged or applied to the
/// agent's checkout.
const APPLIED_FILE: &str = "bridgeview-gathered";

pub(crate) struct CliWorktree {
    pub snapshot: Snapshot,
    /// This worktree conflicts with the rest of the work, so `Work::tree` does not include it.
    pub has_conflict: bool,
}

impl CliWorktree {
    pub fn path(&self) -> &Path {
        &self.snapshot.outer.repo.path
    }

    pub fn mark_applied(&self) -> Result<()> {
        let Part { repo, tree, .. } = &self.snapshot.outer;
        Ok(std::fs::write(repo.git_path(APPLIED_FILE)?, tree)?)
    }
}

/// The tree that the work in this worktree began from.
fn start_tree(repo: &Repo, agent_head: Option<&str>) -> Result<String> {
    let applied = String::from_utf8(files::read_or_empty(&repo.git_path(APPLIED_FILE)?)?)?;
    if !applied.is_empty() && repo.resolve(&format!("{applied}^{{tree}}"))?.is_some() {
        return Ok(applied);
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
    agent_head
        .map_or(Ok(start.clone()), |other| latest_merge_base_tree(repo, &head, other, &[created], &start))
}

/// Returns the tree of `own` with the work of the agent's other worktrees merged in.
pub(crate) fn merge_cli_worktrees(
    own: &Part,
    head: Option<&str>,
    belongs_to_agent: impl Fn(&Path) -> bool,
) -> Result<(String, Vec<CliWorktree>)> {
    let top = &own.repo.path;
    let mut tree = own.tree.clone();
    let mut found = Vec::new();
    for path in own.repo.worktrees()?.into_iter().map(|listed| listed.path) {
        if !belongs_to_agent(&path) || path == *top || !Checkout::is_linked_worktree(&path) {
            continue;
        }
        let repo = own.repo.sibling(&path);
        let snapshot = start_tree(&repo, head)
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
