//! A client of one of the user's tmux sessions. Ending it only detaches.

pub mod jat;
mod sessions;

use anyhow::{Context, Result};
use bridgeview_store::lifecycle::{Fact, Status};

pub use self::sessions::{contains_process, sessions};
use crate::provider::{Description, Launch, Plan, Provider};

pub const KIND: &str = "tmux";

pub(crate) struct Tmux;

impl Provider for Tmux {
    /// It takes no prompts, because we cannot tell which tmux pane has the keyboard focus or what that pane
    /// shows.
    fn describe(&self) -> Description<'_> {
        Description { takes_prompts: false, ..Description::new(KIND, "tmux") }
    }

    fn plan(&self, launch: &Launch<'_>) -> Result<Plan> {
        let session =
            launch.agent.details.hosting.tmux().context("use `bridgeview adopt` for a tmux session")?;
        // With -E, the session does not import this pane's variables.
        let command = ["tmux", "-u", "-S", &session.socket, "attach-session", "-E", "-t", &session.id]
            .map(Into::into)
            .into();
        Ok(Plan { command, facts: vec![Fact::Ready, Fact::Status(Status::Withdrawn)], ..Plan::default() })
    }
}
