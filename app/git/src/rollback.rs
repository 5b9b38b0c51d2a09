//! Takes an agent's files back: to an earlier turn, or without a file's or a hunk's change.
//!
//! A rollback is planned first and applied afterwards, so that its undo is stored before any file changes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bridgeview_store::review::{Entry, Revision, Rollback};

use crate::agent_checkout::Work;
use crate::files::{display, listed};
use crate::repo::Repo;
use crate::{AgentCheckout, Env, FileChange, Hunk};

pub enum RollbackTarget {
    /// None stands for the start of the work.
    Turn(Option<Revision>),
    /// In this and the next, the file is as any scope lists it.
    WithoutFile(FileChange),
    WithoutHunk(FileChange, Hunk),
    Before(Rollback),
}

pub struct RollbackPlan {
    pub before: Revision,
    pub after: Revision,
    /// The paths that stay as they are, because they are submodules or may be somebody else's.
    pub skipped: Vec<String>,
}

impl FileChange {
    /// The hunk that has this line of the new version.
    pub fn hunk_at(&self, line: u32) -> Option<Hunk> {
        let has_line =
            |hunk: &Hunk| (hunk.new.start + 1..=hunk.new.end.max(hunk.new.start + 1)).contains(&line);
        self.patch.lines().filter_map(Hunk::parse).find(has_line)
    }
}

fn without_file(repo: &Repo, tree: &str, file: &FileChange) -> Result<String> {
    repo.edit_tree(tree, file.path_changes.iter().map(|change| (Path::new(&change.path), &change.old)))
}

fn without_hunk(repo: &Repo, tree: &str, file: &FileChange, hunk: &Hunk) -> Result<String> {
    let (Some(old), Some(new), Some(change)) = (&file.old_blob, &file.new_blob, file.path_changes.last())
    else {
        return without_file(repo, tree, file);
    };
    let old = repo.blob(old)?;
    let new = repo.blob(new)?;
    ensure!(
        !old.contains(&0) && !new.contains(&0) && change.new.is_file(),
        "{} is not stored as text, so only its whole change can be discarded",
        file.path
    );
    let [old, mut lines] =
        [&old, &new].map(|text| Vec::from_iter(text.split_inclusive(|byte| *byte == b'\n')));
    let [old_range, new_range] = [&hunk.old, &hunk.new].map(|range| range.start as usize..range.end as usize);
    let earlier =
        old.get(old_range).filter(|_| new_range.end <= lines.len()).context("the file has no such hunk")?;
    lines.splice(new_range, earlier.iter().copied());
    let id = repo.git(&["hash-object", "-w", "--no-filters", "--stdin"]).input(lines.concat()).text()?;
    repo.edit_tree(tree, [(file.exact_path.as_path(), &Entry { id, ..change.new.clone() })])
}

impl Work {
    fn is_foreign(&self, path: &PathBuf) -> bool {
        self.doubtful.contains(path) || self.changed_by_others.contains(path)
    }
}

impl AgentCheckout {
    pub fn plan_rollback(&self, target: RollbackTarget, env: &Env) -> Result<RollbackPlan> {
        let work = self.work_with_kept_objects(env)?;
        let repo = work.repo();
        ensure!(!repo.is_mid_operation()?, "a merge, rebase or cherry-pick is under way in its checkout");
        let before = work.revision()?;
        let doubtful = work.doubtful.iter().filter(|_| matches!(target, RollbackTarget::Turn(_)));
        let mut left_alone = BTreeSet::from_iter(doubtful.map(display));
        let wanted = self.target_tree(&work, &before, target)?;

        let mut skipped = repo.compare(&before.tree, &wanted)?;
        skipped.retain(|change| {
            work.is_foreign(&change.path) || change.old.is_submodule() || change.new.is_submodule()
        });
        let tree =
            repo.edit_tree(&wanted, skipped.iter().map(|change| (change.path.as_path(), &change.old)))?;
        let after = Revision { fork: before.fork.clone(), tree };
        [&before, &after].into_iter().try_for_each(|revision| self.keep_revision(repo, revision))?;
        left_alone.extend(skipped.iter().map(|change| display(&change.path)));
        Ok(RollbackPlan { before, after, skipped: Vec::from_iter(left_alone) })
    }

    fn target_tree(&self, work: &Work, now: &Revision, target: RollbackTarget) -> Result<String> {
        let repo = work.repo();
        if let RollbackTarget::WithoutFile(file) | RollbackTarget::WithoutHunk(file, _) = &target {
            let path = &file.path;
            ensure!(!file.doubtful, "the change to {path} may be somebody else's, so it is not discarded");
            for change in &file.path_changes {
                ensure!(
                    !change.is_nested && !change.old.is_submodule() && !change.new.is_submodule(),
                    "{path} belongs to another repository; discard the change there"
                );
            }
            let as_shown = file.path_changes.iter().map(|change| (Path::new(&change.path), &change.new));
            ensure!(
                repo.edit_tree(&now.tree, as_shown)? == now.tree,
                "{path} has changed meanwhile; look again"
            );
        }
        match target {
            RollbackTarget::Turn(None) => Ok(now.fork.clone()),
            RollbackTarget::Turn(Some(turn)) => {
                let rebased = repo.rebase(&turn, &now.fork)?;
                let conflicts = listed(&rebased.conflicts);
                ensure!(
                    conflicts.is_empty(),
                    "the base has changed the same lines of {conflicts} since that turn"
                );
                Ok(rebased.tree)
            }
            RollbackTarget::WithoutFile(file) => without_file(repo, &now.tree, &file),
            RollbackTarget::WithoutHunk(file, hunk) => without_hunk(repo, &now.tree, &file, &hunk),
            RollbackTarget::Before(Rollback { before, after, .. }) => {
                let merged = repo.merge_trees(&after.tree, &now.tree, &before.tree)?;
                let mut blocked = merged.conflicts;
                let changed = repo.compare(&after.tree, &before.tree)?.into_iter().map(|change| change.path);
                blocked.extend(changed.filter(|path| work.is_foreign(path)));
                if !blocked.is_empty() {
                    let file = self.state.join(format!("undo-{:.7}.patch", before.tree));
                    std::fs::write(
                        &file,
                        repo.git(&["diff-tree", "-r", "--binary", &after.tree, &before.tree]).bytes()?,
                    )?;
                    bail!(
                        "{} has changed since, so nothing was undone. What was taken out is in {}",
                        listed(&blocked),
                        file.display()
                    );
                }
                Ok(merged.tree)
            }
        }
    }

    /// After a failure, it puts back the files that it has changed, as far as it can.
    pub fn apply_rollback(&self, before: &Revision, after: &Revision, env: &Env) -> Result<()> {
        let work = self.work_with_kept_objects(env)?;
        let repo = work.repo();
        ensure!(work.revision()? == *before, "its files have changed meanwhile; look again");
        ensure!(
            self.worktree.is_some() || work.tree == work.snapshot.outer.tree,
            "a part of its work is in a worktree that its CLI has made; change the files there"
        );
        work.apply_cli_worktrees()?;

        // Only a file that git can bring back as it is may be replaced.
        let mut replaced = repo.compare(&before.tree, &after.tree)?;
        replaced.retain(|change| change.old.exists());
        let entries = replaced.iter().map(|change| (change.path.as_path(), &change.old));
        let restorable: BTreeSet<_> =
            repo.restorable_files(&repo.edit_tree(&repo.tree_or_empty(None)?, entries)?)?;
        let at_risk =
            listed(replaced.iter().map(|change| &change.path).filter(|path| !restorable.contains(*path)));
        ensure!(
            at_risk.is_empty(),
            "{at_risk} has content that git does not store, which an undo could not bring back"
        );
        // Git removes every affected file before it writes one, so a failure can leave files missing.
        repo.apply_difference(&before.tree, &after.tree).inspect_err(|_| {
            let left = self.work_with_kept_objects(env);
            // If this fails too, the caller keeps the undo.
            let _ = left.and_then(|left| left.repo().apply_difference(&left.revision()?.tree, &before.tree));
        })
    }
}
