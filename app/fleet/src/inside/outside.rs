//! Sessions in other terminals. A stand-in holds the pane's lock for as long as one runs, so that
//! the supervisor and waiting hooks see its end as they see any other.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use bridgeview_store::AgentId;

use super::hook_command;
use crate::binary::Build;
use crate::providers::Outsider;
use crate::spool::{Body, Record};
use crate::{Client, Home};

pub(super) const UNKNOWN_AGENT: &str = "-";
/// Ends each command that `setup` installs. It also keeps the hook from failing once the home is gone.
pub const OUTSIDE_MARK: &str = " 2>/dev/null || true # bridgeview";

pub fn outside_hook_command(home: &Home, kind: &str) -> Result<String> {
    home.create()?;
    Build::install(home)?.link(home)?;
    Ok(format!("{}{OUTSIDE_MARK}", hook_command(&home.binary_link(), home, UNKNOWN_AGENT, 1, kind)?))
}

/// The agent that this process is, which is made at its first hook.
pub(super) fn join(home: &Home, kind: &str, Outsider { pid, cwd }: Outsider) -> Result<AgentId> {
    fs::create_dir_all(home.outsiders())?;
    let turn = File::open(home.outsiders())?;
    turn.lock()?;
    let note = home.outsiders().join(pid.to_string());
    let live_agent = |note: &Path| fs::read_to_string(note).ok().filter(|id| home.pane(id, 1).is_alive());
    if let Some(known) = live_agent(&note) {
        return Ok(known);
    }
    // Left by stand-ins that were killed, as at a restart.
    let notes = fs::read_dir(home.outsiders())?.flatten().map(|entry| entry.path());
    notes.filter(|other| live_agent(other).is_none()).for_each(|stale| _ = fs::remove_file(stale));
    // No other id starts with a zero.
    let id = format!("0{:.7}", uuid::Uuid::new_v4().simple().to_string());
    let lock = home.pane(&id, 1).lock().take()?;
    Record::new(&id, 1, Body::Joined { kind: kind.into(), pid, cwd }).spool(home)?;
    fs::write(note, &id)?;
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

/// `bridgeview stand-in PID`, whose stdin is the lock.
pub fn run_stand_in(arguments: &[String]) -> Result<()> {
    let _ = rustix::process::setsid();
    let (home, pid) = (Home::locate()?, arguments.first().context("there is no pid")?);
    if let Ok(mut session) = waitpid_any::WaitHandle::open(pid.parse()?) {
        // Somebody must be there to notify the user.
        let _ = Client::connect(&home);
        session.wait()?;
    }
    Ok(fs::remove_file(home.outsiders().join(pid))?)
}
