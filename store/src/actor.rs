//! The user, agent or rule that an action is attributed to.

use serde::{Deserialize, Serialize};

use crate::AgentId;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Actor {
    User,
    /// The id may belong to a run or to an agent on another machine, so it need not be in the store.
    Agent {
        id: AgentId,
        name: String,
    },
    Rule {
        name: String,
    },
    /// A GitHub user with no write access to the repository.
    Outsider {
        name: String,
    },
    #[default]
    System,
}

impl Actor {
    pub fn agent_id(&self) -> Option<&AgentId> {
        match self {
            Self::Agent { id, .. } => Some(id),
            _ => None,
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::User => "the user",
            Self::Agent { name, .. } | Self::Rule { name } | Self::Outsider { name } => name,
            Self::System => "Bridgeview",
        }
    }
}
