//! Finds the ancestors of a process.

const MAX_DEPTH: usize = 64;

/// The process and its ancestors, nearest first.
pub fn lineage(pid: u32) -> impl Iterator<Item = u32> {
    std::iter::successors(Some(pid), |&pid| parent(pid).filter(|&parent| parent > 1)).take(MAX_DEPTH)
}

/// Whether the process runs in this pane. An orphaned job is found by its session id.
pub fn is_inside(pid: u32, lineage: &[u32], pane: bridgeview_terminal::Pids) -> bool {
    let session = nix::unistd::getsid(Some(nix::unistd::Pid::from_raw(pid as i32)));
    lineage.contains(&pane.holder) || session.is_ok_and(|session| session.as_raw() as u32 == pane.child)
}

/// A field of `/proc/PID/stat`, numbered as in proc(5). None where there is no such file.
pub fn stat_field(pid: u32, number: usize) -> Option<String> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The command name, in parentheses, may contain spaces and parentheses.
    String::from_utf8_lossy(&stat).rsplit_once(')')?.1.split_whitespace().nth(number - 3).map(Into::into)
}

#[cfg(target_os = "linux")]
fn parent(pid: u32) -> Option<u32> {
    stat_field(pid, 4)?.parse().ok()
}

#[cfg(not(target_os = "linux"))]
fn parent(pid: u32) -> Option<u32> {
    use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};
    let pid = Pid::from_u32(pid);
    let mut system = System::new().ok()?;
    // If the refresh fails, the lookup below finds no process.
    let _ = system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[pid]),
        false,
        ProcessRefreshKind::nothing(),
    );
    Some(system.process(pid)?.parent()?.as_u32())
}
