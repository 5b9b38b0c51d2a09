//! One run of a CLI with no pane.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::words::words;

words! {
    #[derive(Default)]
    RunStatus {
        #[default]
        Running = "running",
        Succeeded = "succeeded",
        Failed = "failed",
        TimedOut = "timed_out",
        Cancelled = "cancelled",
    }
}

/// Stored as JSON in the project, so fields only grow.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    pub id: String,
    pub kind: String,
    pub prompt: String,
    pub status: RunStatus,
    pub project: String,
    pub host: Option<String>,
    pub cwd: String,
    /// Where its record, logs and result are.
    pub folder: String,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    /// In seconds.
    pub timeout: u64,
    /// Of the process that watches over it.
    pub runner_pid: Option<u32>,
    pub exit_code: Option<i32>,
    pub session_id: Option<String>,
    pub result: Option<String>,
    /// Why it did not succeed.
    pub failure: Option<String>,
}
