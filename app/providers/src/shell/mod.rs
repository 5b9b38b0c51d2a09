//! The user's own shell.

mod functions;

use anyhow::Result;
use bridgeview_store::lifecycle::Fact;

use crate::provider::{Description, Launch, Plan, Provider};

pub const KIND: &str = "shell";

pub struct Shell;

impl Provider for Shell {
    /// A prompt would run as a command, so it takes none.
    fn describe(&self) -> Description<'_> {
        Description { takes_prompts: false, ..Description::new(KIND, "Shell") }
    }

    fn plan(&self, launch: &Launch<'_>) -> Result<Plan> {
        let command =
            std::iter::once(launch.environment.shell()).chain(launch.agent.arguments.clone()).collect();
        let mut plan = Plan { command, facts: vec![Fact::Opaque], ..Plan::default() };
        if launch.agent.arguments.is_empty() {
            functions::add(&mut plan, launch)?;
        }
        Ok(plan)
    }

    fn how_to_install(&self) -> &'static str {
        "set SHELL to a shell that is"
    }
}
