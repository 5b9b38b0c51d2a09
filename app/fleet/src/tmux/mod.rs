//! The user's tmux sessions.

pub mod jat;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bridgeview_store::TmuxSession;
use jiff::Timestamp;

use crate::config::Config;
use crate::history::elsewhere::Ours;
use crate::{Environment, ancestry, launching};

const TIMEOUT: Duration = Duration::from_secs(10);
/// tmux passes no control character on as it is.
const FORMAT: &str =
    "#{session_id} #{session_created} #{pane_pid} #{socket_path}‖#{session_name}‖#{pane_current_path}";

/// Of the server at this socket, or of the one that `tmux` would use.
pub fn sessions(
    socket: Option<&str>,
    config: &Config,
    environment: &Environment,
) -> Result<Vec<TmuxSession>> {
    environment.check_program("tmux", "/", "install it, if you use it")?;
    let arguments = Vec::from_iter(socket.into_iter().flat_map(|socket| ["-S", socket]).chain([
        "-u",
        "list-panes",
        "-a",
        "-F",
        FORMAT,
    ]));
    let (status, output) = environment.run("tmux", &arguments, Path::new("/"), TIMEOUT)?;
    let output = String::from_utf8_lossy(&output);
    match status.context("tmux does not answer")?.success() {
        false
            if socket.is_none()
                && ["no server running", "No such file"].iter().any(|sign| output.contains(sign)) =>
        {
            return Ok(Vec::new());
        }
        false => bail!("tmux failed: {}", output.trim()),
        true => {}
    }
    let mut sessions = Vec::<TmuxSession>::new();
    for pane in output.lines().filter_map(pane) {
        match sessions.iter_mut().find(|session| session.id == pane.id) {
            Some(session) => session.pids.extend(pane.pids),
            None => sessions.push(pane),
        }
    }
    let processes = Ours::default();
    for (kind, program) in config.kinds().filter_map(|kind| Some((kind, launching::program(config, kind)?))) {
        for process in processes.others(kind, program) {
            if let Some(session) =
                sessions.iter_mut().find(|session| session.kind.is_none() && holds(session, process.pid))
            {
                (session.kind, session.cwd) = (Some(kind.into()), process.cwd);
            }
        }
    }
    for session in &mut sessions {
        session.report = jat::read(session);
    }
    Ok(sessions)
}

fn pane(line: &str) -> Option<TmuxSession> {
    let [id, created, pid, rest] = Vec::from_iter(line.splitn(4, ' '))[..] else { return None };
    let [socket, name, cwd] = Vec::from_iter(rest.splitn(3, '‖'))[..] else { return None };
    Some(TmuxSession {
        name: name.into(),
        id: id.into(),
        socket: socket.into(),
        created_at: Timestamp::from_second(created.parse().ok()?).ok()?,
        cwd: cwd.into(),
        pids: vec![pid.parse().ok()?],
        ..TmuxSession::default()
    })
}

pub fn holds(session: &TmuxSession, pid: u32) -> bool {
    ancestry::lineage(pid).any(|ancestor| session.pids.contains(&ancestor))
}
