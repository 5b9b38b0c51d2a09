//! Sessions that are live in other terminals, as far as their CLIs' files and processes tell.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use bridgeview_store::lifecycle::Status;
use bridgeview_terminal::Pids;
use jiff::{SignedDuration, Timestamp};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use super::Source;
use crate::{ancestry, providers};

const INTERPRETERS: [&str; 5] = ["bash", "bun", "node", "python", "sh"];
/// A store that shows no end to a turn for this long may have missed it.
const TRUSTED_SILENCE: SignedDuration = SignedDuration::from_mins(10);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Elsewhere {
    pub pid: u32,
    pub id: String,
    pub cwd: String,
    pub title: Option<String>,
    /// Its state changes with this file.
    pub transcript: Option<String>,
    pub status: Status,
}

/// For a store in which an interrupted turn looks like one that runs.
pub(crate) fn busy_since(last_sign: Option<Timestamp>) -> Status {
    let is_recent = last_sign.is_some_and(|at| at.duration_until(Timestamp::now()) < TRUSTED_SILENCE);
    if is_recent { Status::Busy { doing: None } } else { Status::Withdrawn }
}

pub(crate) struct Process {
    pub pid: u32,
    pub cwd: String,
    pub started: Timestamp,
    pub arguments: Vec<String>,
}

/// What is followed already, or is over, and so is not to be found.
#[derive(Default)]
pub(crate) struct Ours {
    pub panes: Vec<Pids>,
    /// Those that have just ended, whose last processes may still be going.
    pub ended: Vec<Pids>,
    /// Of sessions that hooks tell of.
    pub pids: Vec<u32>,
    /// By id, until when an agent of ours had each session.
    pub sessions: HashMap<String, Timestamp>,
    processes: OnceCell<Option<System>>,
}

impl Ours {
    pub fn has_process(&self, pid: u32) -> bool {
        let lineage = Vec::from_iter(ancestry::lineage(pid));
        self.pids.contains(&pid)
            || self.panes.iter().any(|pane| lineage.contains(&pane.holder))
            || self.ended.iter().any(|pane| ancestry::is_inside(pid, &[], *pane))
    }

    /// Whether it was an agent of ours that wrote to the session at that time.
    pub fn wrote(&self, session: &str, at: Option<Timestamp>) -> bool {
        self.sessions.get(session).is_some_and(|until| at <= Some(*until))
    }

    /// The interfaces of this kind that run outside our panes, oldest first.
    pub fn others(&self, kind: &str, program: &str) -> Vec<Process> {
        let system = self.processes.get_or_init(|| {
            let mut system = System::new().ok()?;
            let wanted = ProcessRefreshKind::nothing()
                .without_tasks()
                .with_cmd(UpdateKind::Always)
                .with_cwd(UpdateKind::Always);
            let _ = system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
            Some(system)
        });
        // npm's launcher starts a hidden copy.
        let name =
            |word: &str| word.rsplit('/').next().unwrap_or(word).trim_start_matches('.').to_lowercase();
        let interface = |process: &sysinfo::Process| {
            let words = Vec::from_iter(process.cmd().iter().map(|word| word.to_string_lossy().into_owned()));
            let is_script = INTERPRETERS.contains(
                &name(words.first()?).trim_end_matches(|sign: char| sign == '.' || sign.is_ascii_digit()),
            );
            let (first, arguments) = words.get(usize::from(is_script)..)?.split_first()?;
            let pid = process.pid().as_u32();
            (name(first) == name(program)
                && providers::of(kind).opens_a_session(arguments)
                && !self.has_process(pid))
            .then_some(())?;
            let started = Timestamp::from_second(process.start_time().try_into().ok()?).ok()?;
            Some((
                process.parent(),
                Process { pid, cwd: process.cwd()?.to_str()?.into(), started, arguments: arguments.into() },
            ))
        };
        let (launchers, mut others): (Vec<_>, Vec<_>) =
            system.iter().flat_map(|system| system.processes().values()).filter_map(interface).unzip();
        others.retain(|process| !launchers.contains(&Some(sysinfo::Pid::from_u32(process.pid))));
        others.sort_by_key(|process| (process.started, process.pid));
        others
    }

    /// For a CLI that does not say which session it has open. Each of its processes gets the first of
    /// its `candidates` that no other has; the youngest chooses first, since it has the fewest.
    pub fn attribute(
        &self,
        kind: &str,
        candidates: impl Fn(&Process) -> Result<Vec<Elsewhere>>,
    ) -> Result<Vec<Elsewhere>> {
        let mut live = Vec::<Elsewhere>::new();
        for process in self.others(kind, kind).iter().rev() {
            let is_free = |session: &Elsewhere| live.iter().all(|taken| taken.id != session.id);
            live.extend(candidates(process)?.into_iter().find(is_free));
        }
        Ok(live)
    }
}

pub(crate) fn survey(source: &Source, ours: &Ours) -> Result<Vec<Elsewhere>> {
    let mut live = source.open().map(|archive| archive.live(ours)).transpose()?.unwrap_or_default();
    live.retain(|session| !ours.has_process(session.pid));
    Ok(live)
}

/// The process that holds `flock` on the file. Trying the lock could make its owner's own try fail.
#[cfg(target_os = "linux")]
pub(crate) fn lock_holder(path: &Path) -> Option<u32> {
    let inode = format!(":{}", std::os::unix::fs::MetadataExt::ino(&path.metadata().ok()?));
    std::fs::read_to_string("/proc/locks").ok()?.lines().find_map(|line| {
        match Vec::from_iter(line.split_whitespace())[..] {
            [_, "FLOCK", _, "WRITE", pid, file, ..] if file.ends_with(&inode) => pid.parse().ok(),
            _ => None,
        }
    })
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn lock_holder(path: &Path) -> Option<u32> {
    let output = std::process::Command::new("/usr/sbin/lsof").args(["-t", "--"]).arg(path).output().ok()?;
    String::from_utf8_lossy(&output.stdout).lines().next()?.parse().ok()
}
