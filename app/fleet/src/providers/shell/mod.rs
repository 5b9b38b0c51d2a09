//! The user's own shell.

use anyhow::Result;
use bridgeview_store::lifecycle::Fact;

use super::{Description, Launch, Plan, Provider};

pub struct Shell;

impl Provider for Shell {
    /// A prompt would run as a command, so it takes none.
    fn describe(&self) -> Description {
        Description { kind: "shell", label: "Shell", needs_command: false, takes_prompts: false }
    }

    fn plan(&self, launch: &Launch<'_>) -> Result<Plan> {
        let command =
            std::iter::once(launch.environment.shell()).chain(launch.agent.arguments.clone()).collect();
        Ok(Plan { command, facts: vec![Fact::Opaque], ..Plan::default() })
    }

    fn how_to_install(&self) -> &'static str {
        "set SHELL to a shell that is"
    }
}
