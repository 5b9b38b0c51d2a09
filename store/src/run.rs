//! One run of a CLI with no pane.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::string_enum::string_enum;
use crate::{ProjectId, SessionId};

string_enum! {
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

/// This is stored as JSON in the project, so fields may only be added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    pub id: String,
    pub kind: String,
    pub prompt: String,
    pub status: RunStatus,
    pub project: ProjectId,
    #[serde(deserialize_with = "crate::ids::sending_host")]
    pub host: Option<String>,
    pub cwd: String,
    /// The folder that holds the run's record, logs and result.
    pub folder: String,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    /// In seconds.
    pub timeout: u64,
    /// The pid of the process that supervises the run.
    pub runner_pid: Option<u32>,
    pub exit_code: Option<i32>,
    pub session_id: Option<SessionId>,
    pub result: Option<String>,
    /// Why the run did not succeed.
    pub failure: Option<String>,
}
