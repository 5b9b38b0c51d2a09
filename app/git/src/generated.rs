//! The files that the set-up generated in a worktree and the submodule commits that it checked out. They do
//! not count as the agent's work.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;
use bridgeview_store::review::Entry;

use crate::files;
use crate::repo::{Repo, fields, path_from};

/// This file is in the worktree's git folder, so that it is removed with the worktree.
const RECORD_FILE: &str = "bridgeview-generated";
/// This file in a submodule's git folder names the commit that was checked out for the agent.
const INITIAL_FILE: &str = "bridgeview-initial";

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

    /// Adds to the stored records, and marks the set-up as ended now.
    pub fn append(repo: &Repo, new: impl IntoIterator<Item = Vec<u8>>) -> Result<()> {
        let file = repo.git_path(RECORD_FILE)?;
        let mut records = BTreeSet::from_iter(fields(&files::read_or_empty(&file)?).map(<[u8]>::to_vec));
        records.extend(new);
        Ok(std::fs::write(file, Vec::from_iter(records).join(&0))?)
    }

    /// Whether the set-up generated this exact content. A file that the agent has changed is the agent's.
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

pub(crate) fn mark_unmoved(submodule: &Repo, commit: &str) -> Result<()> {
    Ok(std::fs::write(submodule.git_path(INITIAL_FILE)?, commit)?)
}

/// The submodule's commit, if the agent has not moved it. A merge or a rebase does not update a submodule's
/// checkout, and that difference is not the agent's change.
pub(crate) fn unmoved_commit(repo: &Repo) -> Result<Option<String>> {
    let initial = files::read_or_empty(&repo.git_path(INITIAL_FILE)?)?;
    Ok(repo.resolve("HEAD")?.filter(|head| head.as_bytes() == initial))
}
