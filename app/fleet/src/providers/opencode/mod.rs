//! OpenCode, followed by a plugin that goes into its terminal interface for each launch.

use anyhow::Result;
use bridgeview_assets::OPENCODE_PLUGIN;
use bridgeview_store::lifecycle::Fact;
use serde_json::json;

use super::{Description, Launch, Plan, Provider, take_option};

/// OpenCode itself, or a fork with the same plugins and arguments.
pub struct OpenCode {
    description: Description,
    how_to_install: &'static str,
}

pub static OPENCODE: OpenCode = OpenCode {
    description: Description::cli("opencode", "OpenCode", Some("1.19.5"), 700),
    how_to_install: "install OpenCode with `npm install -g opencode-ai`",
};

pub static ATHENA_CODE: OpenCode = OpenCode {
    description: Description::cli("athena-code", "Athena Code", None, 700),
    how_to_install: "install Athena Code",
};

impl Provider for OpenCode {
    fn describe(&self) -> Description {
        self.description
    }

    fn plan(&self, launch: &Launch<'_>) -> Result<Plan> {
        let (plugin, config) = (launch.folder.join("plugin.js"), launch.folder.join("tui.json"));
        std::fs::write(&plugin, OPENCODE_PLUGIN)?;
        let mut arguments = launch.agent.arguments.clone();
        let chosen = |names: &[&str]| take_option(&mut arguments.clone(), names, true).flatten();
        let options = json!({ "hook": launch.hook_command, "agent": chosen(&["--agent"]), "model": chosen(&["--model", "-m"]) });
        std::fs::write(&config, json!({ "plugin": [[plugin, options]] }).to_string())?;
        if let Some(session) = &launch.agent.life.session_id {
            arguments =
                [self.arguments_for_fresh_session(arguments), vec!["--session".into(), session.clone()]]
                    .concat();
        }
        Ok(Plan {
            command: std::iter::once(self.kind().into()).chain(arguments).collect(),
            environment: vec![("OPENCODE_TUI_CONFIG", config.into())],
            facts: vec![Fact::Expected, Fact::Listener(None)],
            ..Plan::default()
        })
    }

    fn how_to_install(&self) -> &'static str {
        self.how_to_install
    }

    fn session_markers(&self) -> &'static [&'static str] {
        &["OPENCODE", "OPENCODE_PID"]
    }

    fn arguments_for_fresh_session(&self, mut arguments: Vec<String>) -> Vec<String> {
        take_option(&mut arguments, &["--session", "-s", "--prompt"], true);
        take_option(&mut arguments, &["--continue", "-c", "--fork"], false);
        arguments
    }
}
