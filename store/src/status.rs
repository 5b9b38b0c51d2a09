//! The values that describe what an agent is doing.

use serde::{Deserialize, Serialize};

use crate::string_enum::string_enum;

string_enum! {
    /// The stage of an agent's work.
    #[derive(Default)]
    Stage {
        #[default]
        Starting = "starting",
        Idle = "idle",
        Working = "working",
        NeedsInput = "needs_input",
        Review = "review",
        Completing = "completing",
        Complete = "complete",
        Paused = "paused",
        Stopped = "stopped",
    }
}

impl Stage {
    pub fn is_settled(self) -> bool {
        matches!(self, Self::Complete | Self::Paused | Self::Stopped)
    }
}

string_enum! {
    /// What an agent is doing now.
    #[derive(Default)]
    Activity {
        Running = "running",
        Waiting = "waiting",
        Blocked = "blocked",
        Idle = "idle",
        #[default]
        Unknown = "unknown",
    }
}

string_enum! {
    /// Where a piece of evidence came from.
    #[derive(Default)]
    Source {
        Hook = "hook",
        Terminal = "terminal",
        Transcript = "transcript",
        Signal = "signal",
        Screen = "screen",
        #[default]
        Process = "process",
    }
}

string_enum! {
    /// What a session is running out of.
    Shortage {
        Context = "context",
        Quota = "quota",
    }
}

/// Token and cost usage, as far as the provider reports it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub model: Option<String>,
    pub context_tokens: Option<u64>,
    pub context_window: Option<u64>,
    /// `tokens` and `cost` cover the whole session. The cost is in US dollars.
    pub tokens: Option<u64>,
    pub cost: Option<f64>,
}

impl Usage {
    /// Merges in `newer`, keeping the fields that it does not set.
    pub fn with(&self, newer: &Self) -> Self {
        Self {
            model: newer.model.as_ref().or(self.model.as_ref()).cloned(),
            context_tokens: newer.context_tokens.or(self.context_tokens),
            context_window: newer.context_window.or(self.context_window),
            tokens: newer.tokens.or(self.tokens),
            cost: newer.cost.or(self.cost),
        }
    }

    /// The fraction of the context window in use, from 0 to 1.
    pub fn context_fraction(&self) -> Option<f32> {
        Some(
            (self.context_tokens? as f32 / self.context_window.filter(|window| *window > 0)? as f32).min(1.0),
        )
    }
}
