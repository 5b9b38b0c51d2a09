//! Request and reply types that the store crate does not define.

use std::ffi::OsString;

use bridgeview_git::Overview;
use bridgeview_store::usage::{Quota, UsageRow};
use bridgeview_store::{Agent, ContextMode, Task};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::location::Location;

/// The context that a new agent receives in addition to its task or prompt.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Briefing {
    /// If `None`, the mode is inferred from the rest of the request.
    pub mode: Option<ContextMode>,
    pub recall: bool,
    /// Background text, which the agent receives in full.
    pub attached: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ResolvedKind {
    pub kind: String,
    pub arguments: Vec<String>,
    pub preset: Option<String>,
    pub memory_warning: Option<String>,
}

/// In Base64, a file of this size still fits in a request.
pub const MAX_ATTACHMENT_BYTES: usize = 5 << 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LaunchOptions {
    #[serde(flatten)]
    pub repository: Overview,
    /// The kinds whose program is not on the PATH.
    pub missing_kinds: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Folder {
    pub path: String,
    /// Folders come first, and each group is sorted by name.
    pub entries: Vec<FolderEntry>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FolderEntry {
    pub name: String,
    pub is_folder: bool,
    pub is_repository: bool,
}

/// The command to run instead of the CLI command that the user typed in a shell pane.
#[derive(Debug, Serialize, Deserialize)]
pub struct ShellCommand {
    pub command: Vec<String>,
    pub environment: Vec<(String, OsString)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TaskPage {
    pub tasks: Vec<Task>,
    /// The `after` value for the next page, or `None` on the last page.
    pub next: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resumed {
    Agent(Box<Agent>),
    /// The session's folder no longer exists. Holds its path, if that is known.
    FolderGone(Option<String>),
    /// The session is open in another terminal. Holds that external agent.
    LiveElsewhere(Box<Agent>),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Handoff {
    pub text: String,
    pub sources: Vec<CitedSource>,
    /// The location of the first source whose folder still exists.
    pub location: Option<Location>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CitedSource {
    pub name: String,
    pub evidence: Basis,
}

/// The evidence that a handoff could read from a source.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    Transcript,
    Terminal,
    /// Only metadata was available.
    None,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recall {
    pub text: String,
    pub path: String,
    pub saved_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Note {
    /// `bridgeview`, `jat`, or the kind of the CLI that stores the note.
    pub source: String,
    pub path: String,
    pub title: String,
    pub text: String,
    pub updated_at: Option<Timestamp>,
    pub snippet: Option<String>,
}

/// The outcome of a request whose reply was lost.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Answered(Result<serde_json::Value, Error>),
    UnderWay,
    /// A supervisor started the request and exited before it replied.
    Interrupted,
    /// The request has not arrived, and will be refused if it arrives later.
    NeverArrived,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UsageReport {
    pub rows: Vec<UsageRow>,
    pub quotas: Vec<Quota>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Paths {
    pub home: String,
    pub database: String,
    pub config: String,
    pub spool: String,
    pub log: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Diagnosis {
    pub providers: Vec<InstalledCli>,
    pub checks: Vec<Check>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct InstalledCli {
    pub kind: String,
    pub installed: bool,
    pub path: Option<String>,
    pub version: Option<String>,
    pub tested_version: Option<String>,
    pub problems: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub ok: bool,
    pub detail: String,
}

impl Check {
    pub fn new(name: &str, outcome: anyhow::Result<String>) -> Self {
        let ok = outcome.is_ok();
        Self { name: name.into(), ok, detail: outcome.unwrap_or_else(|error| format!("{error:#}")) }
    }
}
