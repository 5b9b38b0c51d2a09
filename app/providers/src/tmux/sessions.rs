//! The user's tmux sessions.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bridgeview_store::TmuxSession;
use jiff::Timestamp;

use super::jat;
use crate::ancestry;
use crate::environment::Environment;
use crate::history::external::KnownAgents;
use crate::provider::Provider;

const TMUX_TIMEOUT: Duration = Duration::from_secs(10);
/// The separator is printable, because tmux does not output control characters unchanged.
const PANE_FORMAT: &str =
    "#{session_id} #{session_created} #{pane_pid} #{socket_path}‖#{session_name}‖#{pane_current_path}";

/// Lists the sessions of the server at `socket`, or of the server that `tmux` would use by default.
pub fn sessions<'a>(
    socket: Option<&str>,
    providers: impl Iterator<Item = &'a dyn Provider>,
    environment: &Environment,
) -> Result<Vec<TmuxSession>> {
    environment.check_program("tmux", "/", "install it, if you use it")?;
    let arguments = Vec::from_iter(socket.into_iter().flat_map(|socket| ["-S", socket]).chain([
        "-u",
        "list-panes",
        "-a",
        "-F",
        PANE_FORMAT,
    ]));
    let (status, output) = environment.run("tmux", &arguments, Path::new("/"), TMUX_TIMEOUT)?;
    let output = String::from_utf8_lossy(&output);
    match status.context("tmux does not answer")?.success() {
        false
            if socket.is_none()
                && ["no server running", "No such file"].iter().any(|phrase| output.contains(phrase)) =>
        {
            return Ok(Vec::new());
        }
        false => bail!("tmux failed: {}", output.trim()),
        true => {}
    }
    let mut sessions = Vec::<TmuxSession>::new();
    for pane in output.lines().filter_map(parse_pane) {
        match sessions.iter_mut().find(|session| session.id == pane.id) {
            Some(session) => session.pids.extend(pane.pids),
            None => sessions.push(pane),
        }
    }
    let processes = KnownAgents::default();
    for provider in providers {
        let Some(program) = provider.describe().program else { continue };
        let opens_a_session = |arguments: &[String]| {
            provider.cli().map_or_else(
                || crate::arguments::open_a_session(arguments, &[], &[]),
                |cli| cli.opens_a_session(arguments),
            )
        };
        for process in processes.external_processes(program, opens_a_session) {
            if let Some(session) = sessions
                .iter_mut()
                .find(|session| session.kind.is_none() && contains_process(session, process.pid))
            {
                session.kind = Some(provider.kind().into());
                session.cwd = process.cwd;
            }
        }
    }
    for session in &mut sessions {
        session.report = jat::read(session);
    }
    Ok(sessions)
}

fn parse_pane(line: &str) -> Option<TmuxSession> {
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

pub fn contains_process(session: &TmuxSession, pid: u32) -> bool {
    ancestry::lineage(pid).any(|ancestor| session.pids.contains(&ancestor))
}
