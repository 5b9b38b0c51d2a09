//! Remembers what the set-up made in a worktree, so that it does not count as the agent's work.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;

use crate::repo::{Repo, fields, path_from};
use crate::snapshot::Snapshot;
use crate::tree::Entry;
use crate::{files, submodules};

/// In the worktree's git folder, so that it goes when the worktree does.
const RECORD_FILE: &str = "bridgeview-generated";

#[derive(Default)]
pub(crate) struct Generated {
    /// Each is a path with the content that the set-up left there.
    records: BTreeSet<Vec<u8>>,
    finished_at: Option<(i64, i64)>,
}

impl Generated {
    pub fn load(repo: &Repo) -> Result<Self> {
        let file = repo.git_path(RECORD_FILE)?;
        Ok(Self {
            records: fields(&files::read_or_empty(&file)?).map(<[u8]>::to_vec).collect(),
            finished_at: file.metadata().ok().map(|file| (file.ctime(), file.ctime_nsec())),
        })
    }

    /// Once the agent changes such a file, it is the agent's.
    pub fn has(&self, path: &Path, entry: &Entry) -> bool {
        self.records.contains(&entry.record(path))
    }

    pub fn paths(&self) -> impl Iterator<Item = std::path::PathBuf> {
        self.records
            .iter()
            .filter_map(|record| Some(path_from(record.splitn(2, |byte| *byte == b'\t').nth(1)?)))
    }

    /// Whether nothing has written to this file since the set-up ended.
    pub fn predates_agent(&self, file: &Path) -> bool {
        let changed_at = file.symlink_metadata().ok().map(|file| (file.ctime(), file.ctime_nsec()));
        changed_at.zip(self.finished_at).is_some_and(|(changed_at, finished_at)| changed_at <= finished_at)
    }
}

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
    let mut records = Generated::load(repo)?.records;
    let snapshot = snapshot(repo)?;
    records.extend(uncommitted(&snapshot)?.difference(earlier).cloned());
    submodules::mark_unmoved(&snapshot)?;
    Ok(std::fs::write(repo.git_path(RECORD_FILE)?, Vec::from_iter(records).join(&0))?)
}

/// For a new worktree. Unless something `has_written` to it, the costly scan is left out.
pub(crate) fn record_initial(repo: &Repo, has_written: bool) -> Result<()> {
    match has_written {
        true => record_since(repo, &BTreeSet::new()),
        false => Ok(std::fs::write(repo.git_path(RECORD_FILE)?, "")?),
    }
}

/// Runs the set-up of a worktree, and records what it changes.
pub fn record_generated<T>(repo: &Repo, set_up: impl FnOnce() -> T) -> Result<T> {
    let earlier = uncommitted(&snapshot(repo)?)?;
    let result = set_up();
    record_since(repo, &earlier).map(|()| result)
}
