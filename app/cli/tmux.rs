//! Listing and adopting tmux sessions.

use std::path::PathBuf;

use anyhow::Result;
use bridgeview_api::requests::{Adopt, ListTmuxSessions};
use bridgeview_store::{Machine, Stage, TmuxSession};

use crate::Context;
use crate::agents::show_agents;
use crate::output::table;

pub fn adopt(context: &Context, session: Option<String>, all: bool, socket: Option<PathBuf>) -> Result<()> {
    let socket = socket.map(|socket| context.path(&socket)).transpose()?;
    let adopt = |session: String| {
        context.request(Adopt { host: Machine::default(), socket: socket.clone(), session })
    };
    if let Some(agent) = session.map(adopt).transpose()? {
        return context
            .output
            .show(&agent, || format!("It is in the pane of {}. Stopping that only detaches.", agent.name));
    }
    let sessions = context.request(ListTmuxSessions { host: Machine::default(), socket: socket.clone() })?;
    let none = "No tmux session runs an agent. `bridgeview adopt NAME` takes any session.";
    if all {
        let agents: Vec<_> =
            sessions.into_iter().map(|session| adopt(session.name)).collect::<Result<_>>()?;
        return context
            .output
            .show(&agents, || if agents.is_empty() { none.into() } else { show_agents(context, &agents) });
    }
    let row = |TmuxSession { name, kind, agent, report, cwd, .. }: &TmuxSession| {
        [
            Some(name.as_str()),
            kind.as_deref(),
            report.stage.map(Stage::word),
            report.task.as_deref(),
            agent.as_deref(),
            Some(cwd),
        ]
        .map(|cell| cell.unwrap_or("-").into())
    };
    context.output.show(&sessions, || {
        table(["SESSION", "CLI", "STAGE", "TASK", "IN THE PANE OF", "FOLDER"], sessions.iter().map(row), none)
    })
}
