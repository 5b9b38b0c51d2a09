//! One line of the event log.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Actor, AgentId, Source, Stage, TaskId};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Event {
    pub id: i64,
    pub at: Timestamp,
    /// A provider's own name for it, or ours.
    pub kind: String,
    pub detail: Option<String>,
    pub source: Option<Source>,
    /// None if it was logged before actors were recorded.
    pub actor: Option<Actor>,
    pub agent: Option<String>,
    pub agent_id: Option<AgentId>,
    /// The agent's stage afterwards.
    pub stage: Option<Stage>,
    pub task: Option<TaskId>,
}
