//! Tracks sessions that run in other terminals. A stand-in process holds the pane's lock while such a session
//! runs, so the supervisor and waiting hooks detect its end as they do for any other pane.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use bridgeview_api::{Client, Home};
use bridgeview_providers::record::{Body, Record};
use bridgeview_providers::{EXTERNAL_HOOK_MARK, ExternalProcess};
use bridgeview_store::AgentId;
use bridgeview_store::file::{MAX_SMALL_FILE_BYTES, read_text};

use super::hook_command;
use crate::spool;

pub(super) const UNKNOWN_AGENT: &str = "-";

pub fn external_hook_command(home: &Home, kind: &str) -> Result<String> {
    Ok(format!("{}{EXTERNAL_HOOK_MARK}", hook_command(&home.binary_link(), home, UNKNOWN_AGENT, 1, kind)?))
}

/// Returns the id of the external process's agent, and registers the agent on the process's first hook.
pub(super) fn join(
    home: &Home,
    kind: &str,
    ExternalProcess { pid, cwd }: ExternalProcess,
) -> Result<AgentId> {
    fs::create_dir_all(home.external_processes())?;
    let registration_lock = File::open(home.external_processes())?;
    registration_lock.lock()?;
    let pid_file = home.external_processes().join(pid.to_string());
    let live_agent = |pid_file: &Path| {
        read_text(pid_file, MAX_SMALL_FILE_BYTES)
            .ok()
            .map(AgentId::from)
            .filter(|id| home.pane(id, 1).is_alive())
    };
    if let Some(known) = live_agent(&pid_file) {
        return Ok(known);
    }
    // Remove pid files left by stand-ins that were killed, for example by a reboot.
    let pid_files = fs::read_dir(home.external_processes())?.flatten().map(|entry| entry.path());
    pid_files.filter(|other| live_agent(other).is_none()).for_each(|stale| _ = fs::remove_file(stale));
    // Only the ids of external agents start with a zero.
    let id = AgentId::from(format!("0{:.7}", uuid::Uuid::new_v4().simple().to_string()));
    let lock = home.pane(&id, 1).lock().take()?;
    spool::write(home, &Record::new(&id, 1, Body::Joined { kind: kind.into(), pid, cwd }))?;
    fs::write(pid_file, id.as_str())?;
    Command::new(std::env::current_exe()?)
        .args(["stand-in", &pid.to_string()])
        .env(Home::VARIABLE, home.root())
        .current_dir("/")
        .stdin(lock)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    Ok(id)
}

/// `bridgeview stand-in PID` holds the pane's lock, which it inherits as stdin, until that process exits.
pub fn run_stand_in(arguments: &[String]) -> Result<()> {
    let _ = rustix::process::setsid();
    let home = Home::locate()?;
    let pid = arguments.first().context("there is no pid")?;
    if let Ok(mut session) = waitpid_any::WaitHandle::open(pid.parse()?) {
        // Make sure that a supervisor is running, so that the user gets notifications.
        let _ = Client::connect(&home);
        session.wait()?;
    }
    Ok(fs::remove_file(home.external_processes().join(pid))?)
}
