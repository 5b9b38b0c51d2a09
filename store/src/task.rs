//! Projects and their tasks.

use std::collections::HashSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::AgentId;
use crate::words::words;

pub type TaskId = String;

/// A repository with its worktrees, or a plain folder. Its path is its identity.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Project {
    pub path: String,
    pub name: String,
}

words! {
    #[derive(Default)]
    TaskStatus {
        #[default]
        Open = "open",
        InProgress = "in_progress",
        Blocked = "blocked",
        Closed = "closed",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NewTask {
    pub title: String,
    pub description: Option<String>,
    pub priority: u8,
    pub kind: String,
    pub after: Vec<TaskId>,
}

impl Default for NewTask {
    fn default() -> Self {
        Self { title: String::new(), description: None, priority: 2, kind: "task".into(), after: Vec::new() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Task {
    pub id: TaskId,
    pub title: String,
    pub description: Option<String>,
    pub status: TaskStatus,
    /// 0 is the most urgent, 4 the least.
    pub priority: u8,
    #[serde(rename = "type")]
    pub kind: String,
    pub parent: Option<TaskId>,
    pub after: Vec<TaskId>,
    /// Those of `after` that are not closed.
    pub waits_for: Vec<TaskId>,
    pub agent: Option<String>,
    pub agent_id: Option<AgentId>,
    pub project: String,
    pub host: Option<String>,
    pub created_at: Timestamp,
    pub closed_at: Option<Timestamp>,
}

impl Task {
    pub fn is_ready(&self) -> bool {
        self.status == TaskStatus::Open && self.waits_for.is_empty()
    }
}

/// How many tasks wait for this one, directly or through others.
pub fn waiting_behind(id: &str, tasks: &[Task]) -> usize {
    let waiting: Vec<&Task> =
        tasks.iter().filter(|task| task.status != TaskStatus::Closed && !task.waits_for.is_empty()).collect();
    let mut found = HashSet::new();
    let mut frontier = HashSet::from([id]);
    while !frontier.is_empty() {
        let behind = waiting
            .iter()
            .filter(|task| task.waits_for.iter().any(|other| frontier.contains(other.as_str())));
        frontier = behind.map(|task| task.id.as_str()).filter(|id| found.insert(*id)).collect();
    }
    found.len()
}
