//! Reads `sessions/PID.json`. Only this file reports pickers such as `/model`, which Enter would confirm.

use std::collections::HashMap;
use std::path::Path;

use bridgeview_store::lifecycle::{Fact, Status};
use bridgeview_store::{DecisionKind, Source};
use rustix::process::{Pid, test_kill_process};
use serde_json::{Value, json};

use super::{optional, text};
use crate::ancestry;
use crate::history::external::ExternalSession;
use crate::observation::Observation;

/// The sessions whose processes are running, oldest first.
fn running(folder: &Path) -> Vec<Value> {
    let paths = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut sessions: Vec<Value> = paths
        .filter(|path| path.extension().is_some_and(|extension| extension == "json"))
        .filter_map(|path| serde_json::from_slice(&std::fs::read(path).ok()?).ok())
        .filter(is_running)
        .collect();
    sessions.sort_by_key(|session| session["startedAt"].as_i64());
    sessions
}

/// Scripted sessions are left out, because no person attends to them.
pub fn external_sessions(folder: &Path) -> Vec<ExternalSession> {
    let to_external = |session: Value| {
        let status = match state(&session).unwrap_or(Status::Withdrawn) {
            // No hook will supply the dialog's details.
            Status::Blocked { kind, .. } => {
                Status::Blocked { kind, text: "A dialog is open in its terminal".into(), announced: false }
            }
            Status::Idle => Status::Done { message: None },
            status => status,
        };
        Some(ExternalSession {
            pid: pid(&session)?,
            id: optional(&session, "sessionId")?,
            cwd: optional(&session, "cwd")?,
            title: optional(&session, "name").filter(|_| session["nameSource"] != "derived"),
            transcript: None,
            status,
        })
    };
    running(folder)
        .into_iter()
        .filter(|session| !text(session, "entrypoint").starts_with("sdk"))
        .filter_map(to_external)
        .collect()
}

/// The session of the oldest interactive process that `is_wanted` accepts.
pub fn session_of(cli_home: &Path, is_wanted: &dyn Fn(u32) -> bool) -> Option<Fact> {
    let id =
        external_sessions(&cli_home.join("sessions")).into_iter().find(|session| is_wanted(session.pid))?.id;
    let projects = std::fs::read_dir(cli_home.join("projects")).into_iter().flatten().flatten();
    let mut files = projects.map(|project| project.path().join(format!("{id}.jsonl")));
    let transcript = files.find(|file| file.exists()).map(|file| file.to_string_lossy().into());
    Some(Fact::Session { id, transcript })
}

pub fn all(folder: &Path) -> HashMap<String, Value> {
    let entry = |session: &Value| {
        (
            text(session, "sessionId").into(),
            json!({ "status": session["status"], "waitingFor": session["waitingFor"] }),
        )
    };
    running(folder).iter().map(entry).collect()
}

fn pid(session: &Value) -> Option<u32> {
    session["pid"].as_u64()?.try_into().ok()
}

/// The file survives SIGKILL, and its pid may have been reused since.
fn is_running(session: &Value) -> bool {
    const START_TIME_FIELD: usize = 22;
    let Some(pid) = pid(session) else { return false };
    let ticks = ancestry::stat_field(pid, START_TIME_FIELD).zip(optional(session, "procStart"));
    let process = pid.try_into().ok().and_then(Pid::from_raw);
    process.is_some_and(|pid| test_kill_process(pid).is_ok())
        && ticks.is_none_or(|(real, recorded)| real == recorded)
}

fn state(session: &Value) -> Option<Status> {
    let blocked =
        |kind| Some(Status::Blocked { kind, text: "A dialog is open in its pane".into(), announced: true });
    match (text(session, "status"), text(session, "waitingFor")) {
        ("busy", _) => Some(Status::Busy { doing: None }),
        ("idle", _) | ("waiting", "dialog open") => Some(Status::Idle),
        ("waiting", "permission prompt") => blocked(DecisionKind::Permission),
        ("waiting", _) => blocked(DecisionKind::Question),
        _ => None,
    }
}

pub fn read(session: &Value) -> Observation {
    let status = text(session, "status");
    let state = state(session);
    let facts: Vec<_> =
        state.map(Fact::Status).into_iter().chain([Fact::Menu { open: status == "waiting" }]).collect();
    Observation::named(Source::Transcript, format!("session file {status}").trim_end(), facts)
        .detail(optional(session, "waitingFor"))
}
