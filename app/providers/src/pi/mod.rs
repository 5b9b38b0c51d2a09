//! Pi. Its state comes from an extension that is loaded for each launch.

mod archive;

use std::path::PathBuf;

use anyhow::Result;
use bridgeview_store::lifecycle::{Fact, Life};
use bridgeview_terminal::input::{Key, KeyPress, Modifiers};
use bridgeview_terminal::protocol::PaneSnapshot;
use jiff::Timestamp;
use serde_json::json;

use crate::arguments::{open_a_session, take_option, without_positionals};
use crate::bridge::write_plugin;
use crate::environment::Environment;
use crate::fields::{json_lines, optional, text};
use crate::history::archive::{Archive, content_text};
use crate::provider::{
    Cli, Description, Forks, History, Interrupts, Launch, MODEL_PROVIDER_KEYS, OneShot, PermissionMode, Plan,
    Provider, RunOutput, RunRequest, Runs, Sleeps, ToolSupport, has_no_input_since_turn, has_transcript,
};
use crate::tools::Tools;

const HOME_VARIABLE: &str = "PI_CODING_AGENT_DIR";
const SESSIONS_VARIABLE: &str = "PI_CODING_AGENT_SESSION_DIR";
const READ_ONLY: &[&str] = &["--no-mcp", "--tools", "read,grep,find,ls"];
const SESSION_OPTIONS: &[&str] = &["--session", "--session-id", "--fork"];
const SESSION_SWITCHES: &[&str] = &["--continue", "-c", "--resume", "-r"];
#[rustfmt::skip]
const SWITCHES: &[&str] = &[
    "--no-session", "--no-tools", "-nt", "--no-builtin-tools", "-nbt", "--no-extensions", "-ne", "--no-mcp",
    "--no-skills", "-ns", "--no-prompt-templates", "-np", "--no-themes", "--no-context-files", "-nc", "--verbose",
    "--approve", "-a", "--no-approve", "-na", "--offline",
];

pub struct Pi;

fn home(environment: &Environment) -> Result<PathBuf> {
    environment.folder(HOME_VARIABLE, ".pi/agent")
}

/// The arguments that open the agent's session again.
fn resume_arguments(launch: &Launch<'_>, session: &str) -> [String; 2] {
    let agent = launch.agent;
    match agent.life.transcript.as_deref().filter(|_| has_transcript(&agent.life)) {
        Some(file) if archive::is_of_folder(file.as_ref(), agent.cwd.as_ref()) => ["--session", file],
        // A session is bound to its folder, and a fork to the current one.
        Some(file) => ["--fork", file],
        None if agent.life.had_turn && agent.life.transcript.is_none() => ["--session", session],
        None => ["--session-id", session],
    }
    .map(Into::into)
}

impl Provider for Pi {
    fn describe(&self) -> Description<'_> {
        Description {
            asks_permission: false,
            permission_modes: &[PermissionMode { label: "Read only", arguments: READ_ONLY }],
            ..Description::cli("pi", "Pi", &["1.11.0"], 150)
        }
    }

    fn plan(&self, launch: &Launch<'_>) -> Result<Plan> {
        let life = &launch.agent.life;
        let extension = launch.folder.join("extension/bridgeview.mjs");
        // The server inherits the pane's variables, and Pi would expand a `$` in those given here.
        let server = launch.tools.map(|tools| {
            json!({
                "command": tools.program, "args": [Tools::ARGUMENT],
                "timeout": Tools::TIMEOUT_SECONDS, "exposure": "direct",
            })
        });
        let settings = json!({ "hook": launch.hook_command, "server": server });
        write_plugin(&extension, include_str!("extension.mjs"), &settings)?;
        let mut command = vec![self.kind().into(), "--extension".into(), extension.to_string_lossy().into()];
        command.extend(
            launch
                .tools
                .into_iter()
                .flat_map(|tools| ["--skill".into(), tools.skills.to_string_lossy().into()]),
        );
        let mut arguments = launch.agent.arguments.clone();
        if let Some(session) = &life.session_id {
            arguments = self.arguments_for_fresh_session(arguments);
            if life.is_asleep() && has_transcript(life) {
                // A session goes on with its last model and thinking level, unless these name others.
                take_option(&mut arguments, &["--model", "--provider", "--thinking"], true);
            }
            command.extend(resume_arguments(launch, session));
        }
        command.extend(arguments);
        Ok(Plan { command, facts: vec![Fact::Expected, Fact::BridgeExpected], ..Plan::default() })
    }

    fn how_to_install(&self) -> &'static str {
        "install Pi with `npm install -g @earendil-works/pi-coding-agent`, on Node 22 or later"
    }

    fn arguments_for_fresh_session(&self, mut arguments: Vec<String>) -> Vec<String> {
        take_option(&mut arguments, SESSION_OPTIONS, true);
        take_option(&mut arguments, &["--name", "-n"], true);
        take_option(&mut arguments, SESSION_SWITCHES, false);
        without_positionals(arguments, SWITCHES, &[])
    }

    fn interrupts(&self) -> &dyn Interrupts {
        self
    }

    fn sleeps(&self) -> Option<&dyn Sleeps> {
        Some(self)
    }

    fn history(&self) -> Option<&dyn History> {
        Some(self)
    }

    fn forks(&self) -> Option<&dyn Forks> {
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

impl Interrupts for Pi {
    /// Ctrl+C clears its input, and a second one exits.
    fn interrupt_key(&self) -> KeyPress {
        KeyPress::new(Key::Escape, Modifiers::empty())
    }
}

impl Sleeps for Pi {
    fn can_sleep(
        &self,
        life: &Life,
        pane: &PaneSnapshot,
        last_input: Option<Timestamp>,
        _: &Environment,
    ) -> bool {
        // With `--no-session` there would be nothing to wake.
        has_no_input_since_turn(life, pane, last_input) && (has_transcript(life) || !life.had_turn)
    }
}

impl History for Pi {
    fn sessions_root(&self, environment: &Environment) -> Option<PathBuf> {
        environment
            .get(SESSIONS_VARIABLE)
            .map(PathBuf::from)
            .or_else(|| Some(home(environment).ok()?.join("sessions")))
    }

    fn archive(&self, root: PathBuf) -> Box<dyn Archive> {
        Box::new(archive::Sessions(root))
    }
}

impl Forks for Pi {
    fn fork_arguments(&self, session: &str, arguments: Vec<String>) -> Vec<String> {
        ["--fork", session].map(String::from).into_iter().chain(arguments).collect()
    }
}

impl Runs for Pi {
    /// Pi has no approvals that a run could deny, so a run gets no tool that would need one.
    fn one_shot(&self, run: &RunRequest<'_>) -> Result<OneShot> {
        Ok(OneShot::on_stdin(&[&[self.kind(), "--mode", "json"], READ_ONLY].concat(), run.arguments))
    }

    fn bypasses(&self) -> &'static [&'static str] {
        &["--tools", "-t"]
    }

    /// It exits with 0 after an API error.
    fn read_run(&self, stdout: &str, _stderr: &str) -> RunOutput {
        let mut output = RunOutput::default();
        for event in json_lines(stdout) {
            let message = &event["message"];
            match text(&event, "type") {
                "session" => output.session_id = optional(&event, "id"),
                "message_end" if message["role"] == "assistant" => {
                    output.result = content_text(&message["content"]);
                    output.failure = optional(message, "errorMessage");
                    output.spent.push(archive::spending(message));
                }
                _ => {}
            }
        }
        output
    }
}

impl ToolSupport for Pi {
    fn skills_folder(&self, environment: &Environment) -> Result<PathBuf> {
        Ok(home(environment)?.join("skills"))
    }
}

impl Cli for Pi {
    fn home_variables(&self) -> &'static [&'static str] {
        &[HOME_VARIABLE, SESSIONS_VARIABLE]
    }

    fn account_variables(&self, _environment: &Environment) -> Vec<String> {
        MODEL_PROVIDER_KEYS.map(Into::into).into()
    }

    fn session_markers(&self) -> &'static [&'static str] {
        &["PI_CODING_AGENT", "PI_SESSION_ID", "PI_SESSION_FILE"]
    }

    fn is_interactive(&self, arguments: &[String]) -> bool {
        open_a_session(arguments, &[], &["-p", "--print", "--mode", "--export", "--list-models"])
    }
}
