//! Any agent that speaks the Agent Client Protocol, version 1. Such an agent has no interface, so the pane runs our
//! client, which is also its bridge.

mod agents;
mod calls;
mod client;
mod connection;
mod kimi;
pub(crate) mod kinds;
mod log;
mod login;
mod pane;
mod requests;
mod selectors;
mod session;
mod usage;

use std::borrow::Cow;
use std::path::PathBuf;

use anyhow::{Context, Result};
use bridgeview_store::lifecycle::Fact;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::client::run_client;
pub(crate) use self::log::Sessions;
use crate::arguments::take_option;
use crate::custom::CustomKind;
use crate::environment::Environment;
use crate::provider::{Description, Launch, Plan, Provider, ToolSupport};
use crate::tools::Tools;

/// What the client needs beside the agent's command. Only the build that wrote it reads it.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Settings {
    kind: String,
    label: String,
    hook: String,
    /// The folder for this kind's conversations.
    logs: PathBuf,
    session: Option<String>,
    mode: Option<String>,
    model: Option<String>,
    /// The session's last mode and model count for more than those two.
    prefers_saved: bool,
    mcp_servers: Vec<Value>,
    how_to_log_in: Option<String>,
    takes_free_text: bool,
}

/// A kind that is built in.
pub(crate) struct Shipped {
    description: Description<'static>,
    /// The first word is the description's program.
    command: &'static [&'static str],
    how_to_install: &'static str,
    how_to_log_in: &'static str,
    starts_mcp_servers: bool,
    /// Its forms accept an answer that their schema does not list.
    takes_free_text: bool,
}

/// A `[providers.NAME]` table with `protocol = "acp"`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Configured {
    kind: String,
    settings: CustomKind,
}

const fn describe<'a>(kind: &'a str, label: &'a str, program: &'a str, memory_mb: u64) -> Description<'a> {
    Description {
        speaks_acp: true,
        has_history: true,
        program: Some(program),
        memory_mb,
        ..Description::new(kind, label)
    }
}

fn plan(launch: &Launch<'_>, command: Vec<String>, settings: Settings) -> Result<Plan> {
    let agent = launch.agent;
    let mut arguments = agent.arguments.clone();
    // An agent may keep nothing of a session that has had no prompt.
    let session = agent.life.session_id.clone().filter(|_| agent.life.has_used_session());
    let mut take = |option: &str| {
        let value = take_option(&mut arguments, &[option], true);
        value.map(|value| value.with_context(|| format!("{option} needs a value"))).transpose()
    };
    let server = |tools: &Tools| {
        // Gemini CLI would expand a `$` in the values of `env`.
        let variables = tools.environment.iter().map(|(name, value)| format!("{name}={value}"));
        let arguments = Vec::from_iter(variables.chain([tools.program.clone(), Tools::ARGUMENT.into()]));
        json!({ "name": Tools::SERVER, "command": "/usr/bin/env", "args": arguments, "env": [] })
    };
    let settings = Settings {
        kind: agent.kind.clone(),
        hook: launch.hook_command.into(),
        logs: launch.acp_sessions.join(log::file_name(&agent.kind)),
        mode: take("--mode")?,
        model: take("--model")?,
        prefers_saved: agent.launch > 1,
        session,
        mcp_servers: launch.tools.map(server).into_iter().collect(),
        ..settings
    };
    let file = launch.folder.join("acp.json");
    std::fs::write(&file, serde_json::to_vec(&settings)?)?;
    Ok(Plan {
        command: [command, arguments].concat(),
        wrapper: [launch.binary.to_string_lossy(), "acp".into(), file.to_string_lossy()]
            .map(Cow::into_owned)
            .into(),
        facts: vec![Fact::Expected, Fact::BridgeExpected],
        ..Plan::default()
    })
}

impl Provider for Shipped {
    fn describe(&self) -> Description<'_> {
        self.description
    }

    fn plan(&self, launch: &Launch<'_>) -> Result<Plan> {
        let settings = Settings {
            label: self.description.label.into(),
            how_to_log_in: Some(self.how_to_log_in.into()),
            takes_free_text: self.takes_free_text,
            ..Settings::default()
        };
        plan(launch, self.command.iter().map(|word| word.to_string()).collect(), settings)
    }

    fn how_to_install(&self) -> &'static str {
        self.how_to_install
    }

    fn tools(&self) -> Option<&dyn ToolSupport> {
        Some(self)
    }
}

impl ToolSupport for Shipped {
    fn takes_tools(&self, _environment: &Environment) -> bool {
        self.starts_mcp_servers
    }
}

impl Configured {
    pub fn new(kind: String, settings: CustomKind) -> Self {
        Self { kind, settings }
    }
}

impl Provider for Configured {
    fn describe(&self) -> Description<'_> {
        let CustomKind { label, command, memory_mb, .. } = &self.settings;
        describe(&self.kind, label.as_ref().unwrap_or(&self.kind), &command.0[0], *memory_mb)
    }

    fn plan(&self, launch: &Launch<'_>) -> Result<Plan> {
        let settings = Settings { label: self.describe().label.into(), ..Settings::default() };
        plan(launch, self.settings.command.0.clone(), settings)
    }

    fn how_to_install(&self) -> &'static str {
        "check its `command` in config.toml"
    }

    fn tools(&self) -> Option<&dyn ToolSupport> {
        Some(self)
    }
}

impl ToolSupport for Configured {
    fn takes_tools(&self, _environment: &Environment) -> bool {
        self.settings.mcp.unwrap_or(true)
    }
}
