//! Finds the sessions that are live in other terminals, from their CLIs' files and processes.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use bridgeview_store::lifecycle::Status;
use bridgeview_terminal::Pids;
use jiff::{SignedDuration, Timestamp};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use crate::ancestry;

const INTERPRETERS: [&str; 5] = ["bash", "bun", "node", "python", "sh"];
/// If a store shows no end to a turn for this long, it may have missed the end.
const BUSY_TIMEOUT: SignedDuration = SignedDuration::from_mins(10);

#[derive(Clone, Debug, PartialEq)]
pub struct ExternalSession {
    pub pid: u32,
    pub id: String,
    pub cwd: String,
    pub title: Option<String>,
    /// The file that changes whenever the session's state does.
    pub transcript: Option<String>,
    pub status: Status,
}

/// Estimates the status for a store in which an interrupted turn looks like a running one.
pub fn busy_since(last_activity: Option<Timestamp>) -> Status {
    let is_recent = last_activity.is_some_and(|at| at.duration_until(Timestamp::now()) < BUSY_TIMEOUT);
    if is_recent { Status::Busy { doing: None } } else { Status::Withdrawn }
}

pub struct Process {
    pub pid: u32,
    pub cwd: String,
    pub started: Timestamp,
    pub arguments: Vec<String>,
}

/// The agents that are already tracked or have ended, which discovery must skip.
#[derive(Default)]
pub struct KnownAgents {
    pub panes: Vec<Pids>,
    /// The panes that have just ended, whose last processes may still be running.
    pub ended: Vec<Pids>,
    /// The processes of sessions that hooks report.
    pub pids: Vec<u32>,
    /// By session id, the time until which one of our agents had the session open.
    pub sessions: HashMap<String, Timestamp>,
    processes: OnceCell<Option<System>>,
}

impl KnownAgents {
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

    /// The interactive processes of `program` that run outside our panes, oldest first.
    pub fn external_processes(
        &self,
        program: &str,
        opens_a_session: impl Fn(&[String]) -> bool,
    ) -> Vec<Process> {
        let system = self.processes.get_or_init(|| {
            let mut system = System::new().ok()?;
            let wanted = ProcessRefreshKind::nothing()
                .without_tasks()
                .with_cmd(UpdateKind::Always)
                .with_cwd(UpdateKind::Always);
            // If the refresh fails, this scan finds no external processes and the next one tries again.
            let _ = system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
            Some(system)
        });
        // npm's launcher starts a hidden copy.
        let name =
            |word: &str| word.rsplit('/').next().unwrap_or(word).trim_start_matches('.').to_lowercase();
        let start_time = start_time_reader();
        let interface = |process: &sysinfo::Process| {
            let words = Vec::from_iter(process.cmd().iter().map(|word| word.to_string_lossy().into_owned()));
            let is_script = INTERPRETERS.contains(
                &name(words.first()?)
                    .trim_end_matches(|character: char| character == '.' || character.is_ascii_digit()),
            );
            let (first, arguments) = words.get(usize::from(is_script)..)?.split_first()?;
            let pid = process.pid().as_u32();
            (name(first) == name(program) && opens_a_session(arguments) && !self.has_process(pid))
                .then_some(())?;
            let started = start_time(process)?;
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

    /// Matches processes to sessions, for a CLI that does not record which session it has open. Each process
    /// gets the first of its `candidates` that is still free. The newest process chooses first, because it
    /// has the fewest candidates.
    pub fn assign_sessions(
        &self,
        program: &str,
        opens_a_session: impl Fn(&[String]) -> bool,
        candidates: impl Fn(&Process) -> Result<Vec<ExternalSession>>,
    ) -> Result<Vec<ExternalSession>> {
        let mut live = Vec::<ExternalSession>::new();
        for process in self.external_processes(program, opens_a_session).iter().rev() {
            let is_free = |session: &ExternalSession| live.iter().all(|taken| taken.id != session.id);
            live.extend(candidates(process)?.into_iter().find(is_free));
        }
        Ok(live)
    }
}

/// sysinfo's time is up to two seconds early on Linux, which would give a new process the session of one that
/// has just ended.
#[cfg(target_os = "linux")]
fn start_time_reader() -> impl Fn(&sysinfo::Process) -> Option<Timestamp> {
    const START_TIME_FIELD: usize = 22;
    const MILLIS_PER_TICK: i64 = 10;
    let uptime = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
    let boot = Timestamp::now() - SignedDuration::new(uptime.tv_sec, uptime.tv_nsec as i32);
    move |process| {
        let ticks: i64 = ancestry::stat_field(process.pid().as_u32(), START_TIME_FIELD)?.parse().ok()?;
        Some(boot + SignedDuration::from_millis(ticks * MILLIS_PER_TICK))
    }
}

#[cfg(not(target_os = "linux"))]
fn start_time_reader() -> impl Fn(&sysinfo::Process) -> Option<Timestamp> {
    |process| Timestamp::from_second(process.start_time().try_into().ok()?).ok()
}

/// The process that holds `flock` on the file. This does not try to take the lock, because that could make
/// the owner's own attempt fail.
#[cfg(target_os = "linux")]
pub fn lock_holder(path: &Path) -> Option<u32> {
    use std::io::{BufRead, BufReader, Read};

    let inode = format!(":{}", std::os::unix::fs::MetadataExt::ino(&path.metadata().ok()?));
    let holder = |line: String| match Vec::from_iter(line.split_whitespace())[..] {
        [_, "FLOCK", _, "WRITE", pid, file, ..] if file.ends_with(&inode) => pid.parse().ok(),
        _ => None,
    };
    // Linux lists up to a page for each read, and skips a line if another lock is released between two reads. So the
    // reads are large, and a second pass has its gaps half a page from those of the first.
    [0, 2048].into_iter().find_map(|first_read| {
        let locks = std::fs::File::open("/proc/locks").ok()?;
        BufReader::new((&locks).take(first_read).chain(&locks)).lines().map_while(Result::ok).find_map(holder)
    })
}

#[cfg(not(target_os = "linux"))]
pub fn lock_holder(path: &Path) -> Option<u32> {
    let output = std::process::Command::new("/usr/sbin/lsof").args(["-t", "--"]).arg(path).output().ok()?;
    String::from_utf8_lossy(&output.stdout).lines().next()?.parse().ok()
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::fs::File;
    use std::sync::atomic::{AtomicBool, Ordering};

    use super::*;

    #[test]
    fn a_process_starts_no_earlier_than_the_clock_tick_of_its_launch() {
        let before = Timestamp::now() - SignedDuration::from_millis(11);
        let mut child = std::process::Command::new("sleep").arg("987").spawn().unwrap();
        let find = || {
            let all = KnownAgents::default().external_processes("sleep", |arguments| arguments == ["987"]);
            all.into_iter().find(|process| process.pid == child.id())
        };
        // Its command line shows a moment after `spawn` has returned.
        let process = (0..1000).find_map(|_| find());
        child.kill().and_then(|()| child.wait()).unwrap();
        assert!((before..=Timestamp::now()).contains(&process.unwrap().started));
    }

    #[test]
    fn a_lock_is_found_while_others_come_and_go() {
        let folder = tempfile::tempdir().unwrap();
        let path = |index: usize| folder.path().join(index.to_string());
        let files = Vec::from_iter((0..204).map(|index| File::create(path(index)).unwrap()));
        // These fill several pages of the list.
        let (held, passing) = files.split_at(200);
        held.iter().for_each(|file| file.lock().unwrap());
        let is_done = AtomicBool::new(false);
        let missed = std::thread::scope(|scope| {
            scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    passing.iter().for_each(|file| file.lock().unwrap());
                    passing.iter().for_each(|file| file.unlock().unwrap());
                }
            });
            let lookups = (0..held.len()).cycle().take(4000);
            let missed =
                lookups.filter(|index| lock_holder(&path(*index)) != Some(std::process::id())).count();
            is_done.store(true, Ordering::Relaxed);
            missed
        });
        assert_eq!((missed, lock_holder(&path(200))), (0, None));
    }
}
