//! `sessions/PID.json`. Only this reports pickers such as `/model`, which Enter would confirm.

use std::collections::HashMap;
use std::path::Path;

use bridgeview_store::lifecycle::{Fact, Status};
use bridgeview_store::{DecisionKind, Source};
use rustix::process::{Pid, test_kill_process};
use serde_json::{Value, json};

use super::{optional, text};
use crate::observation::Observation;

pub fn all(folder: &Path) -> HashMap<String, Value> {
    let paths = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut sessions: Vec<Value> = paths
        .filter(|path| path.extension().is_some_and(|extension| extension == "json"))
        .filter_map(|path| serde_json::from_slice(&std::fs::read(path).ok()?).ok())
        .filter(is_running)
        .collect();
    sessions.sort_by_key(|session| session["startedAt"].as_i64());
    let entry = |session: &Value| {
        (
            text(session, "sessionId").into(),
            json!({ "status": session["status"], "waitingFor": session["waitingFor"] }),
        )
    };
    sessions.iter().map(entry).collect()
}

/// The file survives SIGKILL.
fn is_running(session: &Value) -> bool {
    let pid = session["pid"].as_u64().and_then(|pid| Pid::from_raw(pid.try_into().ok()?));
    pid.is_some_and(|pid| test_kill_process(pid).is_ok())
}

pub fn read(session: &Value) -> Observation {
    let (status, reason) = (text(session, "status"), text(session, "waitingFor"));
    let blocked =
        |kind| Some(Status::Blocked { kind, text: "A dialog is open in its pane".into(), announced: true });
    let state = match (status, reason) {
        ("busy", _) => Some(Status::Busy { doing: None }),
        ("idle", _) | ("waiting", "dialog open") => Some(Status::Idle),
        ("waiting", "permission prompt") => blocked(DecisionKind::Permission),
        ("waiting", _) => blocked(DecisionKind::Question),
        _ => None,
    };
    let facts: Vec<_> =
        state.map(Fact::Status).into_iter().chain([Fact::Menu { open: status == "waiting" }]).collect();
    Observation::new(Source::Transcript, format!("session file {status}").trim_end(), facts)
        .detail(optional(session, "waitingFor"))
}
