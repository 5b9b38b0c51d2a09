//! Ends what an agent left running in a worktree that is being removed.

use std::path::Path;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

const TERM_TIMEOUT: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// Later arguments are long, and may be secrets.
const MAX_ARGUMENTS_SHOWN: usize = 3;

struct RunningProcess {
    pid: u32,
    name: String,
    belongs_to_agent: bool,
}

fn running_in(folder: &Path, markers: &[String]) -> Vec<RunningProcess> {
    let Ok(mut system) = System::new() else { return Vec::new() };
    let wanted = ProcessRefreshKind::nothing()
        .without_tasks()
        .with_cwd(UpdateKind::Always)
        .with_cmd(UpdateKind::Always)
        .with_environ(UpdateKind::Always);
    // A process that cannot be read is not the user's own, and could not be ended either.
    let _ = system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
    let inside = system.processes().values().filter(|process| {
        process.status() != ProcessStatus::Zombie && process.cwd().is_some_and(|cwd| cwd.starts_with(folder))
    });
    let mut found = Vec::from_iter(inside.map(|process| {
        let words = process.cmd().iter().take(MAX_ARGUMENTS_SHOWN).map(|word| word.to_string_lossy());
        let words = Vec::from_iter(
            words.map(|word| word.lines().next().unwrap_or_default().chars().take(40).collect::<String>()),
        );
        RunningProcess {
            pid: process.pid().as_u32(),
            name: format!("`{}` ({})", words.join(" "), process.pid()),
            belongs_to_agent: process.environ().iter().any(|variable| {
                markers.iter().any(|marker| variable.as_encoded_bytes().starts_with(marker.as_bytes()))
            }),
        }
    }));
    // The supervisor's own git may be reading the worktree just now.
    let is_ours = |pid: u32| {
        let parent = |pid: &sysinfo::Pid| system.process(*pid)?.parent();
        let ancestors = std::iter::successors(Some(sysinfo::Pid::from_u32(pid)), parent);
        ancestors.take(system.processes().len()).any(|pid| pid.as_u32() == std::process::id())
    };
    found.retain(|process| process.belongs_to_agent || !is_ours(process.pid));
    found.sort_by_key(|process| process.pid);
    found
}

/// Returns sentences for the outcome. A process with none of the agent's `markers` in its environment may be the
/// user's shell or editor, so it is reported but not ended.
pub(crate) fn end_leftover_processes(folder: &Path, markers: &[String]) -> Vec<String> {
    let (own, others): (Vec<_>, Vec<_>) =
        running_in(folder, markers).into_iter().partition(|found| found.belongs_to_agent);
    let send = |signal: Signal, processes: &[RunningProcess]| {
        for pid in processes.iter().filter_map(|process| Pid::from_raw(process.pid.try_into().ok()?)) {
            // The process may have exited already.
            let _ = kill_process(pid, signal);
        }
    };
    send(Signal::TERM, &own);
    let deadline = Instant::now() + TERM_TIMEOUT;
    let mut is_running = !own.is_empty();
    while is_running {
        std::thread::sleep(POLL_INTERVAL);
        let mut left = running_in(folder, markers);
        left.retain(|found| found.belongs_to_agent);
        is_running = !left.is_empty() && Instant::now() < deadline;
        if !is_running {
            send(Signal::KILL, &left);
        }
    }
    let sentence = |start: &str, processes: &[RunningProcess]| {
        let names = crate::files::listed(processes.iter().map(|process| &process.name));
        (!processes.is_empty()).then(|| format!("{start}: {names}"))
    };
    let sentences =
        [sentence("Ended what it left running", &own), sentence("Still running in its folder", &others)];
    sentences.into_iter().flatten().collect()
}
