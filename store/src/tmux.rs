//! A tmux session that is shown in a pane.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Question, Stage};

/// This is stored as JSON, so fields may only be added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TmuxSession {
    pub name: String,
    /// tmux's own session id, such as `$3`.
    pub id: String,
    pub socket: String,
    pub created_at: Timestamp,
    pub cwd: String,
    /// The first process of each of the session's panes.
    pub pids: Vec<u32>,
    /// The kind of agent CLI that runs in the session.
    pub kind: Option<String>,
    /// The agent whose pane shows the session.
    pub agent: Option<String>,
    #[serde(deserialize_with = "crate::ids::sending_host")]
    pub host: Option<String>,
    #[serde(flatten)]
    pub report: TmuxReport,
}

/// The state of the agent in a tmux session, according to JAT's files and the CLI's own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TmuxReport {
    pub stage: Option<Stage>,
    pub note: Option<String>,
    /// The id of a JAT task.
    pub task: Option<String>,
    pub title: Option<String>,
    pub questions: Vec<Question>,
    pub asked_at: Option<Timestamp>,
}
