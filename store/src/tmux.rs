//! A tmux session that is shown in a pane.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Question, Stage};

/// Stored as JSON, so fields only grow.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TmuxSession {
    pub name: String,
    /// tmux's own, such as `$3`.
    pub id: String,
    pub socket: String,
    pub created_at: Timestamp,
    pub cwd: String,
    /// The first process of each of its panes.
    pub pids: Vec<u32>,
    /// Of the agent CLI that runs in it.
    pub kind: Option<String>,
    /// The agent whose pane shows it.
    pub agent: Option<String>,
    pub host: Option<String>,
    #[serde(flatten)]
    pub report: TmuxReport,
}

/// How the agent in a tmux session stands, by JAT's files and its CLI's own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TmuxReport {
    pub stage: Option<Stage>,
    pub note: Option<String>,
    /// JAT's.
    pub task: Option<String>,
    pub title: Option<String>,
    pub questions: Vec<Question>,
    pub asked_at: Option<Timestamp>,
}
