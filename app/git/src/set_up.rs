//! Finds out what the set-up of a worktree has generated.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::generated::Generated;
use crate::repo::Repo;
use crate::snapshot::Snapshot;

fn snapshot(repo: &Repo) -> Result<Snapshot> {
    Snapshot::of_worktree(&repo.with_scratch_objects()?, &repo.tree_of("HEAD")?, &Generated::default())
}

fn uncommitted(snapshot: &Snapshot) -> Result<BTreeSet<Vec<u8>>> {
    let mut records = BTreeSet::new();
    for part in snapshot.parts() {
        let changes = part.repo.compare(&part.start, &part.tree)?;
        records.extend(changes.iter().map(|change| change.new.record(&part.path.join(&change.path))));
    }
    Ok(records)
}

/// Records all uncommitted changes but those in `earlier`.
fn record_since(repo: &Repo, earlier: &BTreeSet<Vec<u8>>) -> Result<()> {
    let snapshot = snapshot(repo)?;
    let records = uncommitted(&snapshot)?;
    snapshot.mark_submodules_unmoved()?;
    Generated::append(repo, records.difference(earlier).cloned())
}

/// Writes the record for a new worktree. The costly scan runs only if something `has_written` to it.
pub(crate) fn record_initial(repo: &Repo, has_written: bool) -> Result<()> {
    match has_written {
        true => record_since(repo, &BTreeSet::new()),
        false => Generated::append(repo, []),
    }
}

/// Runs the set-up of a worktree, and records what it changes.
pub fn record_generated<T>(repo: &Repo, set_up: impl FnOnce() -> T) -> Result<T> {
    let earlier = uncommitted(&snapshot(repo)?)?;
    let result = set_up();
    record_since(repo, &earlier).map(|()| result)
}
