//! GitHub Copilot CLI. Its state comes from an extension that is loaded for each launch.

mod archive;

use std::path::PathBuf;

use anyhow::Result;
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{DecisionKind, Request};
use bridgeview_terminal::holder::ScreenMatches;
use bridgeview_terminal::watchlist::{Pattern, Watchlist};
use serde_json::json;

use crate::arguments::{open_a_session, take_option};
use crate::bridge::write_plugin;
use crate::environment::Environment;
use crate::fields::{json_lines, optional, text};
use crate::history::archive::{Archive, time};
use crate::provider::{
    Cli, Description, Events, History, Launch, OneShot, PermissionMode, Plan, Provider, RunOutput,
    RunRequest, Runs, Sleeps, ToolSupport,
};
use crate::tools::{self, Tools};

const HOME_VARIABLE: &str = "COPILOT_HOME";
/// `--experimental` would load the extension too, but writes itself into the user's settings.
const FEATURES_VARIABLE: &str = "COPILOT_CLI_ENABLED_FEATURE_FLAGS";

/// The dialogs that come before the extension runs: a name, a line of the dialog, and the decision's text.
const STARTUP_DIALOGS: [[&str; 3]; 2] = [
    [
        "folder trust",
        r"^│ [❯ ] 2\. Yes, and remember this folder",
        "Copilot asks whether to trust this folder",
    ],
    [
        "extension consent",
        r"^│ [❯ ] 2\. Yes, and always allow\W+plugin:bridgeview:",
        "Copilot asks whether Bridgeview's extension may handle permission requests, which the queue needs. Its second option keeps the answer for this repository and its worktrees",
    ],
];

pub struct Copilot;

fn home(environment: &Environment) -> Result<PathBuf> {
    environment.folder(HOME_VARIABLE, ".copilot")
}

fn tool_arguments(tools: &Tools) -> Result<[String; 2]> {
    // The server inherits the pane's variables, and Copilot would expand a `$` in those given here.
    let server = json!({
        "type": "local", "command": tools.program, "args": [Tools::ARGUMENT],
        "tools": ["*"], "timeout": Tools::TIMEOUT_SECONDS * 1000,
    });
    let file = tools.folder.join("servers.json");
    tools::write(&file, &json!({ "mcpServers": { Tools::SERVER: server } }).to_string())?;
    Ok([format!("--additional-mcp-config=@{}", file.display()), format!("--allow-tool={}", Tools::SERVER)])
}

impl Provider for Copilot {
    fn describe(&self) -> Description<'_> {
        Description {
            models: &["auto"],
            permission_modes: &[PermissionMode { label: "Plan first", arguments: &["--plan"] }],
            ..Description::cli("copilot", "Copilot CLI", &["1.0.102"], 450)
        }
    }

    fn plan(&self, launch: &Launch<'_>) -> Result<Plan> {
        let agent = launch.agent;
        // A plugin's skills are in its `skills` folder, where the tools have them.
        let plugin = launch.tools.map_or(launch.folder.join("plugin"), |tools| tools.folder.clone());
        // Copilot saves the user's consent under the names of the plugin and of the extension's folder.
        tools::write(&plugin.join("plugin.json"), r#"{"name": "bridgeview"}"#)?;
        let session = agent.life.session_id.as_ref();
        let settings = json!({ "hook": launch.hook_command });
        write_plugin(
            &plugin.join("extensions/bridge/extension.mjs"),
            include_str!("extension.mjs"),
            &settings,
        )?;
        let mut command = vec![self.kind().into(), format!("--plugin-dir={}", plugin.display())];
        command.extend(launch.tools.map(tool_arguments).transpose()?.into_iter().flatten());
        let mut arguments = agent.arguments.clone();
        if let Some(session) = session {
            arguments = self.arguments_for_fresh_session(arguments);
            if agent.life.is_asleep() && agent.life.has_used_session() {
                // A session goes on with its last model and mode, unless these name others.
                take_option(&mut arguments, &["--model", "--reasoning-effort", "--mode"], true);
                take_option(&mut arguments, &["--plan", "--autopilot"], false);
            }
            // A resumed session would stay in its first folder.
            if !arguments.iter().any(|word| word.starts_with("-C")) {
                command.extend(["-C".into(), agent.cwd.clone()]);
            }
            // The second would create an empty session in place of a missing one.
            command.push(format!(
                "{}={session}",
                if agent.life.has_used_session() { "--resume" } else { "--session-id" }
            ));
        }
        command.extend(arguments);
        let theirs = launch.environment.get(FEATURES_VARIABLE).map(|flags| format!("{},", flags.display()));
        Ok(Plan {
            command,
            environment: vec![(
                FEATURES_VARIABLE,
                format!("{}EXTENSIONS", theirs.unwrap_or_default()).into(),
            )],
            facts: vec![Fact::Expected, Fact::BridgeExpected],
            ..Plan::default()
        })
    }

    fn how_to_install(&self) -> &'static str {
        "install Copilot CLI with `npm install -g @github/copilot`"
    }

    fn arguments_for_fresh_session(&self, mut arguments: Vec<String>) -> Vec<String> {
        take_option(
            &mut arguments,
            &["--session-id", "--resume", "-r", "--interactive", "-i", "--name", "-n"],
            true,
        );
        take_option(&mut arguments, &["--continue"], false);
        arguments
    }

    fn events(&self) -> &dyn Events {
        self
    }

    fn sleeps(&self) -> Option<&dyn Sleeps> {
        Some(self)
    }

    fn history(&self) -> Option<&dyn History> {
        Some(self)
    }

    fn runs(&self) -> Option<&dyn Runs> {
        Some(self)
    }

    fn tools(&self) -> Option<&dyn ToolSupport> {
        Some(self)
    }

    fn cli(&self) -> Option<&dyn Cli> {
        Some(self)
    }
}

impl Events for Copilot {
    fn watchlist(&self) -> Watchlist {
        let pattern = |[name, regex, _]: [&str; 3]| Pattern {
            name: name.into(),
            regex: regex.into(),
            is_dialog: true,
            ..Pattern::default()
        };
        Watchlist { patterns: STARTUP_DIALOGS.map(pattern).into(), follows_output: false }
    }

    fn read_screen(&self, screen: &ScreenMatches) -> Vec<Fact> {
        let fact = |[name, _, text]: [&str; 3]| match screen.matches.contains_key(name) {
            true => Fact::Requested(Box::new(Request {
                key: name.into(),
                call: Some(name.into()),
                kind: DecisionKind::Startup,
                text: text.into(),
                ..Request::default()
            })),
            false => Fact::ToolEnded { call: name.into() },
        };
        STARTUP_DIALOGS.map(fact).into()
    }
}

impl Sleeps for Copilot {}

impl History for Copilot {
    fn sessions_root(&self, environment: &Environment) -> Option<PathBuf> {
        Some(home(environment).ok()?.join("session-state"))
    }

    fn archive(&self, root: PathBuf) -> Box<dyn Archive> {
        Box::new(archive::Sessions(root))
    }
}

impl Runs for Copilot {
    fn one_shot(&self, run: &RunRequest<'_>) -> Result<OneShot> {
        Ok(OneShot::on_stdin(&[self.kind(), "--output-format", "json"], run.arguments))
    }

    fn bypasses(&self) -> &'static [&'static str] {
        &["--allow-all", "--yolo", "--assisted-approval", "COPILOT_ALLOW_ALL", "COPILOT_ASSISTED_APPROVAL"]
    }

    fn read_run(&self, stdout: &str, _stderr: &str) -> RunOutput {
        let mut output = RunOutput::default();
        for event in json_lines(stdout) {
            let data = &event["data"];
            match text(&event, "type") {
                "result" => output.session_id = optional(&event, "sessionId"),
                "assistant.message" if !archive::is_of_subagent(&event) => {
                    output.result = text(data, "content").into();
                    output.failure = None;
                }
                "session.error" => output.failure = optional(data, "message"),
                _ => {}
            }
        }
        // Only the session's file has the tokens. This runs in the run's own environment.
        let began = json_lines(stdout).find_map(|event| time(&event["timestamp"]));
        if let (Some(root), Some(id), Some(began)) =
            (self.sessions_root(&Environment::current()), &output.session_id, began)
        {
            output.spent = archive::spent_since(&root.join(id), began);
        }
        output
    }
}

impl ToolSupport for Copilot {
    fn skills_folder(&self, environment: &Environment) -> Result<PathBuf> {
        Ok(home(environment)?.join("skills"))
    }
}

impl Cli for Copilot {
    fn home_variables(&self) -> &'static [&'static str] {
        &[HOME_VARIABLE]
    }

    fn account_variables(&self, _environment: &Environment) -> Vec<String> {
        let tokens = ["COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN"];
        let own_model =
            ["COPILOT_PROVIDER_BASE_URL", "COPILOT_PROVIDER_API_KEY", "COPILOT_PROVIDER_BEARER_TOKEN"];
        tokens.into_iter().chain(own_model).map(Into::into).collect()
    }

    fn session_markers(&self) -> &'static [&'static str] {
        &["COPILOT_CLI", "COPILOT_AGENT_SESSION_ID"]
    }

    fn instruction_files(&self) -> &'static [&'static str] {
        &[".github/copilot-instructions.md"]
    }

    fn is_interactive(&self, arguments: &[String]) -> bool {
        let has_prompt = arguments.iter().any(|word| word.starts_with("--prompt"));
        open_a_session(arguments, &[], &["-p", "--acp"]) && !has_prompt
    }
}
