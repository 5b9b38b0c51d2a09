//! Runs any command. It may report its state through OSC 7501, `signal` and `ask`, but need not.

use anyhow::{Result, ensure};

use crate::provider::{Description, Launch, OneShot, Plan, Provider, RunRequest, Runs};

pub const KIND: &str = "exec";

pub struct Exec;

impl Provider for Exec {
    fn describe(&self) -> Description<'_> {
        Description { needs_command: true, ..Description::new(KIND, "Command") }
    }

    fn plan(&self, launch: &Launch<'_>) -> Result<Plan> {
        ensure!(
            !launch.agent.arguments.is_empty(),
            "exec needs a command, as in `bridgeview spawn exec -- make test`"
        );
        Ok(Plan { command: launch.agent.arguments.clone(), ..Plan::default() })
    }

    fn runs(&self) -> Option<&dyn Runs> {
        Some(self)
    }
}

impl Runs for Exec {
    fn one_shot(&self, &RunRequest { arguments, .. }: &RunRequest<'_>) -> Result<OneShot> {
        ensure!(!arguments.is_empty(), "it needs a command after `--`, which gets the prompt on stdin");
        Ok(OneShot::on_stdin(&[], arguments))
    }
}
