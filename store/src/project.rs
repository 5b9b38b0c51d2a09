//! Projects, and what the user has set for each.

use serde::{Deserialize, Serialize};

use crate::{ProjectId, TaskId};

/// A repository with its worktrees, or a plain folder. Its path is its identity.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Project {
    pub path: ProjectId,
    pub name: String,
    #[serde(deserialize_with = "crate::ids::sending_host")]
    pub host: Option<String>,
    pub auto: Option<Auto>,
    /// The part of the project's configuration that the user has not trusted yet.
    pub untrusted: Option<String>,
    /// What is wrong with the project's configuration.
    pub fault: Option<String>,
    /// Another tracker's file, until it has been imported or declined.
    pub importable: Option<String>,
    /// The window hides the project until it is used again.
    pub removed: bool,
}

/// This is stored as JSON, so fields may only be added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProjectSettings {
    pub auto: Option<Auto>,
    /// The exact text that the user has trusted.
    pub trusted: Option<String>,
    pub is_import_settled: bool,
    pub is_removed: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Auto {
    pub count: u32,
    /// Overrides the configuration's rules.
    pub kind: Option<String>,
    pub arguments: Vec<String>,
    pub epic: Option<TaskId>,
    /// The number of failures since the last completed task.
    pub failures: u32,
    /// Why auto mode has stopped launching agents.
    pub halted: Option<String>,
    /// Why it starts nothing for now, although a slot is free and a task is ready. It goes on by itself.
    pub paused: Option<String>,
}
