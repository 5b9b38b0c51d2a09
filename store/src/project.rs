//! Projects, and what the user has set for each.

use serde::{Deserialize, Serialize};

use crate::TaskId;

/// A repository with its worktrees, or a plain folder. Its path is its identity.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Project {
    pub path: String,
    pub name: String,
    pub host: Option<String>,
    pub auto: Option<Auto>,
    /// The part of its configuration that waits for the user's trust.
    pub untrusted: Option<String>,
    /// What is wrong with its configuration.
    pub fault: Option<String>,
    /// Another tracker's file, until it has been imported or declined.
    pub importable: Option<String>,
}

/// Stored as JSON, so fields only grow.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProjectSettings {
    pub auto: Option<Auto>,
    /// The very text that the user has trusted.
    pub trusted: Option<String>,
    pub is_import_settled: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Auto {
    pub count: u32,
    /// Outranks the configuration's rules.
    pub kind: Option<String>,
    pub arguments: Vec<String>,
    pub epic: Option<TaskId>,
    /// Since the last completed task.
    pub failures: u32,
    /// Why it has stopped launching.
    pub halted: Option<String>,
}
