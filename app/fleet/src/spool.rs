//! The spool holds one JSON file for each event in a pane, until the supervisor stores it in the database.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use bridgeview_api::{Client, Home};
use bridgeview_providers::record::Record;
use rustix::process::{Pid, test_kill_process};
use rustix::time::{ClockId, clock_gettime};

pub const MAX_FILE_BYTES: u64 = 32 << 20;
/// The name of a marker file that means a record was lost. It is empty, so that it can be created even on a
/// full disk.
pub const LOST_RECORD_MARKER: &str = "lost";
/// If no supervisor is running, a writer starts one once more than this many files are pending.
const MAX_PENDING_FILES: usize = 10_000;
/// The age at which a draft may be abandoned. A writer normally renames its draft within milliseconds.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);

/// Writes a record atomically: it writes a draft, syncs it and renames it. File names sort by the monotonic
/// clock, which all writers share.
pub fn write(home: &Home, record: &Record) -> Result<()> {
    let clock = clock_gettime(ClockId::Monotonic);
    let name = format!(
        "{:010}{:09}-{}-{}.json",
        clock.tv_sec,
        clock.tv_nsec,
        std::process::id(),
        record.at.as_second()
    );
    let bytes = serde_json::to_vec(record)?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "it is over the limit of {MAX_FILE_BYTES} bytes");
    let draft = home.spool().join(format!(".{name}"));
    let written =
        File::create(&draft).and_then(|mut file| file.write_all(&bytes).and_then(|()| file.sync_data()));
    written
        .and_then(|()| fs::rename(&draft, home.spool().join(name)))
        .inspect_err(|_| drop(fs::remove_file(&draft)))?;
    if !Client::is_running(home)
        && fs::read_dir(home.spool()).is_ok_and(|mut files| files.nth(MAX_PENDING_FILES).is_some())
    {
        // Ignore a failure, because the record is saved and the next writer tries again.
        let _ = Client::start_supervisor(home);
    }
    Ok(())
}

pub fn read(path: &Path) -> Result<Record> {
    let file = fs::symlink_metadata(path)?;
    ensure!(file.is_file(), "it is not a file");
    ensure!(file.len() <= MAX_FILE_BYTES, "it is over the limit of {MAX_FILE_BYTES} bytes");
    Ok(serde_json::from_slice(&fs::read(path)?)?)
}

pub fn is_draft(name: &std::ffi::OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

/// Whether a draft is old and its writer has exited. Age alone is not enough, because the clock may have
/// jumped or the machine may have slept.
fn is_abandoned(draft: &fs::DirEntry) -> bool {
    let name = draft.file_name();
    let writer = name.to_str().and_then(|name| Pid::from_raw(name.split('-').nth(1)?.parse().ok()?));
    let modified = draft.metadata().and_then(|file| file.modified());
    modified.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > ABANDONED_AFTER))
        && writer.is_none_or(|writer| test_kill_process(writer).is_err())
}

/// Returns the pending files in order, including abandoned drafts.
pub fn pending_files(home: &Home) -> std::io::Result<Vec<std::path::PathBuf>> {
    let entries = fs::read_dir(home.spool())?.flatten();
    let mut paths: Vec<_> = entries
        .filter(|entry| !is_draft(&entry.file_name()) || is_abandoned(entry))
        .map(|entry| entry.path())
        .collect();
    paths.sort();
    Ok(paths)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_draft_is_abandoned_only_once_its_writer_has_gone() {
        for (writer, expected) in [(std::process::id(), false), (i32::MAX as u32, true)] {
            let folder = tempfile::tempdir().unwrap();
            let draft = File::create(folder.path().join(format!(".1-{writer}-1.json"))).unwrap();
            draft.set_modified(std::time::UNIX_EPOCH).unwrap();
            let entry = folder.path().read_dir().unwrap().next().unwrap().unwrap();
            assert_eq!(is_abandoned(&entry), expected);
        }
    }
}
