//! A client of one of the user's tmux sessions. Ending it only detaches.

use anyhow::{Context, Result};
use bridgeview_store::lifecycle::{Fact, Status};

use super::{Description, Launch, Plan, Provider};

pub struct Tmux;

impl Provider for Tmux {
    /// Nothing tells which of its panes has the keys, or what that shows.
    fn describe(&self) -> Description {
        Description { takes_prompts: false, ..Description::new("tmux", "tmux") }
    }

    fn plan(&self, launch: &Launch<'_>) -> Result<Plan> {
        let session =
            launch.agent.details.tmux.as_ref().context("use `bridgeview adopt` for a tmux session")?;
        // With -E, the session does not take this pane's variables over.
        let command = ["tmux", "-u", "-S", &session.socket, "attach-session", "-E", "-t", &session.id]
            .map(Into::into)
            .into();
        Ok(Plan { command, facts: vec![Fact::Ready, Fact::Status(Status::Withdrawn)], ..Plan::default() })
    }
}
