//! The spool: one JSON file for each thing that happened in a pane, kept until it is stored.
//!
//! Writers outlive upgrades, so a record only ever gains fields and kinds.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use bridgeview_store::{AgentId, DecisionKind, Question, Stage};
use bridgeview_terminal::holder::Notice;
use jiff::Timestamp;
use rustix::process::{Pid, test_kill_process};
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Client, Home};

pub const LARGEST_FILE: u64 = 32 << 20;
/// An empty file, for which even a full disk has room. It says that a record was lost.
pub const LOSS_MARK: &str = "lost";
/// With no supervisor, a writer starts one when this many files wait.
const MOST_WAITING: usize = 10_000;
/// A writer renames its draft within milliseconds.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub version: u32,
    pub agent: AgentId,
    pub launch: u32,
    pub at: Timestamp,
    pub body: Body,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    Hook {
        payload: Value,
        waiter: Option<String>,
    },
    Holder(Notice),
    /// The set-up command of its worktree has succeeded.
    SetUp,
    Signal {
        stage: Stage,
        note: Option<String>,
    },
    Ask {
        kind: DecisionKind,
        question: Question,
        waiter: String,
    },
    /// A session in another terminal is from now on this agent.
    Joined {
        kind: String,
        pid: u32,
        cwd: String,
    },
    /// A provider's file about a live session. The supervisor reads these itself.
    LiveSession(Value),
}

impl Record {
    pub fn new(agent: &str, launch: u32, body: Body) -> Self {
        Self { version: 1, agent: agent.into(), launch, at: Timestamp::now(), body }
    }

    /// Write, sync, rename. The name sorts by the monotonic clock, which all writers share.
    pub fn spool(&self, home: &Home) -> Result<()> {
        let clock = clock_gettime(ClockId::Monotonic);
        let name = format!(
            "{:010}{:09}-{}-{}.json",
            clock.tv_sec,
            clock.tv_nsec,
            std::process::id(),
            self.at.as_second()
        );
        let bytes = serde_json::to_vec(self)?;
        ensure!(bytes.len() as u64 <= LARGEST_FILE, "it is over the limit of {LARGEST_FILE} bytes");
        let draft = home.spool().join(format!(".{name}"));
        let written =
            File::create(&draft).and_then(|mut file| file.write_all(&bytes).and_then(|()| file.sync_data()));
        written
            .and_then(|()| fs::rename(&draft, home.spool().join(name)))
            .inspect_err(|_| drop(fs::remove_file(&draft)))?;
        if !Client::is_running(home)
            && fs::read_dir(home.spool()).is_ok_and(|mut files| files.nth(MOST_WAITING).is_some())
        {
            Client::start_supervisor(home);
        }
        Ok(())
    }

    pub fn read(path: &Path) -> Result<Self> {
        let file = fs::symlink_metadata(path)?;
        ensure!(file.is_file(), "it is not a file");
        ensure!(file.len() <= LARGEST_FILE, "it is over the limit of {LARGEST_FILE} bytes");
        Ok(serde_json::from_slice(&fs::read(path)?)?)
    }
}

pub fn is_draft(name: &std::ffi::OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

/// Its age alone does not tell, since the clock may have jumped or the machine slept.
fn is_abandoned(draft: &fs::DirEntry) -> bool {
    let name = draft.file_name();
    let writer = name.to_str().and_then(|name| Pid::from_raw(name.split('-').nth(1)?.parse().ok()?));
    let modified = draft.metadata().and_then(|file| file.modified());
    modified.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > ABANDONED_AFTER))
        && writer.is_none_or(|writer| test_kill_process(writer).is_err())
}

/// The files that wait, in order.
pub fn waiting(home: &Home) -> std::io::Result<Vec<std::path::PathBuf>> {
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
