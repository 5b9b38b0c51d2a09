//! Codex. Each pane has an app-server of its own, which the pane and our bridge both join.

mod requests;
mod server;
mod session;

use std::path::Path;

use anyhow::Result;
use bridgeview_store::lifecycle::{Fact, Status};
use bridgeview_terminal::input::{Key, KeyPress, Modifiers};
use bridgeview_terminal::status::Report;

use super::{Description, Launch, Plan, Provider, announced, open_a_session, without_positionals};
use crate::Environment;

/// From `codex --help`: the options that take no value.
const SWITCHES: [&str; 7] = [
    "--oss",
    "--search",
    "--no-alt-screen",
    "--no-daemon",
    "--last",
    "--dangerously-bypass-approvals-and-sandbox",
    "--dangerously-bypass-hook-trust",
];

pub struct Codex;

impl Provider for Codex {
    fn describe(&self) -> Description {
        Description::cli("codex", "Codex", Some("0.177.3"), 300)
    }

    fn plan(&self, launch: &Launch<'_>) -> Result<Plan> {
        let (life, mut arguments) = (&launch.agent.life, launch.agent.arguments.clone());
        if launch.is_resume {
            // There is no rollout, and nothing to resume, until the first prompt.
            let session = life
                .session_id
                .iter()
                .filter(|_| life.transcript.as_ref().is_some_and(|path| Path::new(path).exists()));
            arguments = session
                .flat_map(|id| ["resume".into(), id.clone()])
                .chain(self.arguments_for_fresh_session(arguments))
                .collect();
        }
        let command = std::iter::once(self.kind().into()).chain(arguments).collect();
        Ok(Plan { command, is_wrapped: true, facts: vec![Fact::Expected], ..Plan::default() })
    }

    fn wrap(&self, hook_command: &str, command: &[String]) -> Result<i32> {
        server::run(hook_command, command)
    }

    fn shortcomings(&self, environment: &Environment) -> Vec<String> {
        let help = environment.output(self.kind(), &["app-server", "--help"]).unwrap_or_default();
        let missing =
            "It has no app-server that listens, so its approvals and questions are answered in the pane";
        Vec::from_iter((!help.contains("--listen")).then(|| missing.into()))
    }

    fn is_interactive(&self, arguments: &[String]) -> bool {
        open_a_session(arguments, &["resume", "fork"], &["exec", "--remote"])
    }

    fn how_to_install(&self) -> &'static str {
        "install Codex with `npm install -g @openai/codex`"
    }

    fn session_markers(&self) -> &'static [&'static str] {
        &["CODEX_THREAD_ID"]
    }

    fn read_report(&self, report: &Report) -> Status {
        announced(report)
    }

    fn interrupt_key(&self) -> KeyPress {
        KeyPress::new(Key::Escape, Modifiers::empty())
    }

    fn arguments_for_fresh_session(&self, arguments: Vec<String>) -> Vec<String> {
        let mut arguments = without_positionals(arguments, &SWITCHES, &[]);
        arguments.retain(|argument| argument != "--last");
        arguments
    }
}
