//! Trial merges between agents' worktrees, which name the lines that conflict.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bridgeview_store::review::{Revision, format_lines};

use crate::anchors::{Lines, map_lines, split_lines};
use crate::files::{self, display};
use crate::repo::Repo;
use crate::{AgentCheckout, Env};

const MAX_FILES: usize = 20;
const MAX_LINES_PER_FILE: usize = 5;

/// The places that conflict, in the files of each of two agents. Both lists are empty if the merge is clean.
pub type ConflictLines = [Vec<String>; 2];

impl AgentCheckout {
    pub(crate) fn live_objects(&self) -> PathBuf {
        self.state.join("live-objects")
    }

    /// The worktree's changes now. Their objects are kept only until the next call, so that a working
    /// agent's drafts do not pile up in the repository.
    pub fn live_revision(&self, env: &Env) -> Result<Revision> {
        files::remove(&self.live_objects())?;
        self.work_in(self.repo(env)?.with_objects_in(&self.live_objects())?)?.revision()
    }
}

pub struct TrialMerges {
    repo: Repo,
    tip: String,
    /// Each revision as a commit on the tip.
    commits: HashMap<Revision, String>,
}

impl TrialMerges {
    /// Reads the live revisions of these agents, which all have the same base.
    pub fn new(checkouts: &[&AgentCheckout], env: &Env) -> Result<Self> {
        let first = checkouts.first().context("there is nothing to merge")?;
        let repo = first.user_repo(env).with_scratch_objects()?;
        let tip = repo.tip(&first.worktree.as_ref().context("it has no worktree")?.base)?;
        Ok(Self::on(&repo.also_reading(checkouts.iter().map(|checkout| checkout.live_objects())), tip))
    }

    pub(crate) fn on(repo: &Repo, tip: String) -> Self {
        Self { repo: repo.with_config(&["merge.conflictStyle=merge"]), tip, commits: HashMap::new() }
    }

    fn commit(&mut self, revision: &Revision) -> Result<String> {
        if !self.commits.contains_key(revision) {
            // A conflict with the base is not the other agent's doing.
            let tree = self.repo.rebase(revision, &self.repo.tree_of(&self.tip)?)?.tree;
            self.commits.insert(revision.clone(), self.repo.draft_commit(&tree, &[&self.tip], "trial")?);
        }
        Ok(self.commits[revision].clone())
    }

    pub fn conflicts(&mut self, pair: [&Revision; 2]) -> Result<ConflictLines> {
        let commits = [self.commit(pair[0])?, self.commit(pair[1])?];
        let merged = self.repo.merge_commits(&commits[0], &commits[1])?;
        let read = |tree: &str, path: &Path| {
            self.repo
                .blob(&format!("{tree}:{}", path.display()))
                .map(|bytes| split_lines(&bytes))
                .unwrap_or_default()
        };
        let mut found = ConflictLines::default();
        for path in merged.conflicts.iter().take(MAX_FILES) {
            let sides = split_sides(&read(&merged.tree, path), &commits);
            for ((places, (text, ranges)), revision) in found.iter_mut().zip(sides).zip(pair) {
                if ranges.is_empty() {
                    places.push(display(path));
                    continue;
                }
                let own = read(&revision.tree, path);
                let place = |lines: &Lines| {
                    format!("{}:{}", path.display(), format_lines(map_lines(&text, &own, *lines)))
                };
                places.extend(ranges.iter().take(MAX_LINES_PER_FILE).map(place));
            }
        }
        Ok(found)
    }
}

/// Resolves a file with conflict markers in favour of each side, and notes the lines of each conflict.
fn split_sides(merged: &[String], [ours, theirs]: &[String; 2]) -> [(Vec<String>, Vec<Lines>); 2] {
    let mut sides = [(Vec::new(), Vec::new()), (Vec::new(), Vec::new())];
    let mut current = None;
    let mut starts = [0; 2];
    for line in merged {
        match current {
            None if line.starts_with("<<<<<<<") && line.contains(ours.as_str()) => {
                starts = sides.each_ref().map(|(text, _)| text.len() as u32 + 1);
                current = Some(0);
            }
            Some(0) if line.len() >= 7 && line.bytes().all(|byte| byte == b'=') => current = Some(1),
            Some(1) if line.starts_with(">>>>>>>") && line.contains(theirs.as_str()) => {
                for ((text, ranges), start) in sides.iter_mut().zip(starts) {
                    ranges.push((start, start.max(text.len() as u32)));
                }
                current = None;
            }
            Some(side) => sides[side].0.push(line.clone()),
            None => sides.iter_mut().for_each(|(text, _)| text.push(line.clone())),
        }
    }
    sides
}
