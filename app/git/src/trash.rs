//! Keeps, for a while, the files of a removed worktree that git does not have.
//!
//! The whole worktree is moved here, and then only what is known to be safe is deleted. So a file
//! that nothing has accounted for is kept.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use walkdir::WalkDir;

use crate::files;
use crate::ignored::is_tool_output;

pub const TRASH_RETENTION_DAYS: u64 = 14;

/// A worktree that is being moved to the trash. Its folder's name is fixed, so that it is found after a
/// crash.
pub(crate) struct TrashEntry {
    trash: PathBuf,
    name: String,
}

impl TrashEntry {
    pub fn new(trash: &Path, worktree: &Path) -> Self {
        Self { trash: trash.into(), name: files::display(worktree.file_name().unwrap_or_default()) }
    }

    pub fn folder(&self) -> PathBuf {
        self.trash.join(format!("{}.removing", self.name))
    }

    pub fn begin(&self, worktree: &Path) -> Result<()> {
        files::create_private_folder(&self.trash)
            .and_then(|()| fs::rename(worktree, self.folder()))
            .with_context(|| format!("cannot move it to {}", self.trash.display()))
    }

    /// Deletes these files and folders, each relative to the root of the worktree.
    pub fn delete(&self, paths: impl IntoIterator<Item = PathBuf>) {
        let folder = self.folder();
        for path in paths.into_iter().filter(|path| !files::is_obstructed(&folder, path)) {
            // What cannot be deleted stays, and is reported as kept.
            let _ = files::remove(&folder.join(path));
        }
    }

    /// Returns the folder that keeps the remaining files, and their paths.
    pub fn finish(self) -> Result<Option<(PathBuf, Vec<PathBuf>)>> {
        let folder = self.folder();
        let mut kept = BTreeSet::new();
        for entry in WalkDir::new(&folder).contents_first(true).into_iter().flatten() {
            if entry.file_type().is_dir() {
                // Only an empty folder can be removed, so a failure is expected for the others.
                let _ = fs::remove_dir(entry.path());
            } else {
                // A dependency folder or a `.git` is listed as one entry, and last, so that it does not push
                // other files out of the message.
                let path = entry.path().strip_prefix(&folder)?;
                let packages = path
                    .ancestors()
                    .filter(|folder| is_tool_output(folder) || folder.ends_with(".git"))
                    .last();
                kept.insert((packages.is_some(), packages.unwrap_or(path).to_owned()));
            }
        }
        if !folder.exists() {
            return Ok(None);
        }
        // A resumed agent's worktree has the same name as its last one.
        let mut names = (1..).map(|number| self.trash.join(format!("{}.{number}", self.name)));
        let target = names.find(|path| !path.exists()).context("there is no free name")?;
        File::open(&folder)?.set_modified(SystemTime::now())?;
        fs::rename(folder, &target)?;
        Ok(Some((target, kept.into_iter().map(|(_, path)| path).collect())))
    }
}

/// Deletes what has been kept for longer than `TRASH_RETENTION_DAYS` at the time `now`.
pub fn empty_trash(trash: &Path, now: SystemTime) -> Result<()> {
    for entry in trash.read_dir().into_iter().flatten() {
        let path = entry?.path();
        let age = now.duration_since(path.symlink_metadata()?.modified()?).unwrap_or_default();
        if age > Duration::from_hours(24 * TRASH_RETENTION_DAYS)
            && path.extension().is_none_or(|end| end != "removing")
        {
            files::remove(&path).with_context(|| format!("cannot delete {}", path.display()))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_removal_interrupted_by_a_crash_is_finished_and_kept_for_fourteen_days() {
        let scratch = tempfile::tempdir().unwrap();
        let trash = scratch.path().join("trash");
        let worktree = scratch.path().join("work");
        fs::create_dir_all(worktree.join("empty")).unwrap();
        fs::write(worktree.join("notes"), "precious").unwrap();
        File::open(&worktree).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        TrashEntry::new(&trash, &worktree).begin(&worktree).unwrap();
        empty_trash(&trash, SystemTime::now()).unwrap();

        let (folder, kept) = TrashEntry::new(&trash, &worktree).finish().unwrap().unwrap();
        assert_eq!(kept, [Path::new("notes")]);
        for (hours, is_kept) in [(14 * 24 - 1, true), (14 * 24 + 1, false)] {
            empty_trash(&trash, SystemTime::now() + Duration::from_hours(hours)).unwrap();
            assert_eq!(folder.join("notes").exists(), is_kept);
        }
    }
}
