//! Claude Code. Its state comes from hooks, OSC 7501 and its live-session file together.

mod archive;
mod hooks;
mod launch;
mod live_session;
mod managed;
mod receipt;
#[cfg(test)]
mod replay;
mod requests;
mod rewind;
mod screen;
mod settings;
mod setup;
mod spending;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bridgeview_store::lifecycle::{Fact, Life, Status};
use bridgeview_store::{Answer, Prompt, Request};
use bridgeview_terminal::input::{Key, KeyPress, Modifiers};
use bridgeview_terminal::protocol::{PaneSnapshot, Typing};
use bridgeview_terminal::screen::Screen;
use bridgeview_terminal::status::Report;
use jiff::Timestamp;
use serde_json::Value;

use self::managed::Restrictions;
pub use self::setup::EXTERNAL_HOOK_MARK;
use crate::arguments::open_a_session;
use crate::environment::Environment;
use crate::fields::{items, json_lines, optional, text};
use crate::history::archive::Archive;
use crate::observation::Observation;
use crate::provider::{
    Answers, Cli, Description, Events, ExternalProcess, Forks, History, Hold, Interrupts, Launch, OneShot,
    PermissionMode, Plan, Prompts, Provider, RunOutput, RunRequest, Runs, SessionFiles, Setup, Sleeps,
    ToolSupport, TranscriptUsage, announced_status, has_transcript,
};

const HOME_VARIABLE: &str = "CLAUDE_CONFIG_DIR";
const ACCOUNT_VARIABLES: [&str; 4] =
    ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL", "CLAUDE_CODE_OAUTH_TOKEN"];
/// For each cloud, the variable that selects it and the variable that then names the account.
const CLOUD_VARIABLES: [(&str, &str); 3] = [
    ("CLAUDE_CODE_USE_BEDROCK", "AWS_PROFILE"),
    ("CLAUDE_CODE_USE_FOUNDRY", "ANTHROPIC_FOUNDRY_RESOURCE"),
    ("CLAUDE_CODE_USE_VERTEX", "ANTHROPIC_VERTEX_PROJECT_ID"),
];

const PERMISSION_MODES: [PermissionMode; 4] = [
    PermissionMode { label: "Ask before edits", arguments: &["--permission-mode", "manual"] },
    PermissionMode { label: "Accept edits", arguments: &["--permission-mode", "acceptEdits"] },
    PermissionMode { label: "Plan first", arguments: &["--permission-mode", "plan"] },
    PermissionMode { label: "Auto", arguments: &["--permission-mode", "auto"] },
];

pub struct Claude;

impl Provider for Claude {
    fn describe(&self) -> Description<'_> {
        let setup = "This adds hooks to Claude Code's settings.json, with a backup, so that its sessions in other terminals show on the board and reach the queue.";
        Description {
            setup: Some(setup),
            models: &["fable", "opus", "sonnet", "haiku"],
            permission_modes: &PERMISSION_MODES,
            ..Description::cli("claude", "Claude", &["2.1.358"], 400)
        }
    }

    fn plan(&self, launch: &Launch<'_>) -> Result<Plan> {
        launch::plan(launch)
    }

    fn how_to_install(&self) -> &'static str {
        "install Claude Code with `npm install -g @anthropic-ai/claude-code`"
    }

    fn arguments_for_fresh_session(&self, arguments: Vec<String>) -> Vec<String> {
        launch::repeatable_arguments(arguments)
    }

    fn setup(&self) -> Option<&dyn Setup> {
        Some(self)
    }

    fn cli(&self) -> Option<&dyn Cli> {
        Some(self)
    }

    fn events(&self) -> &dyn Events {
        self
    }

    fn tools(&self) -> Option<&dyn ToolSupport> {
        Some(self)
    }

    fn transcript_usage(&self) -> Option<&dyn TranscriptUsage> {
        Some(self)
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

    fn answers(&self) -> &dyn Answers {
        self
    }

    fn session_files(&self) -> Option<&dyn SessionFiles> {
        Some(self)
    }

    fn interrupts(&self) -> &dyn Interrupts {
        self
    }

    fn prompts(&self) -> &dyn Prompts {
        self
    }
}

impl Setup for Claude {
    fn set_up(&self, hook_command: &str, environment: &Environment, remove: bool) -> Result<String> {
        setup::change(&settings::user_file(environment)?, (!remove).then_some(hook_command))
    }
}

impl Cli for Claude {
    fn known_problems(&self, environment: &Environment) -> Vec<String> {
        let managed = Restrictions::read(self.sessions_root(environment).as_deref());
        [settings::known_problems(environment), managed.describe()].concat()
    }

    fn is_interactive(&self, arguments: &[String]) -> bool {
        open_a_session(arguments, &[], &["-p", "--print"])
    }

    fn instruction_files(&self) -> &'static [&'static str] {
        &["CLAUDE.md"]
    }

    fn home_variables(&self) -> &'static [&'static str] {
        &[HOME_VARIABLE]
    }

    fn account_variables(&self, environment: &Environment) -> Vec<String> {
        let cloud_variables = CLOUD_VARIABLES
            .into_iter()
            .flat_map(|(switch, account)| [Some(switch), environment.get(switch).map(|_| account)]);
        ACCOUNT_VARIABLES.into_iter().chain(cloud_variables.flatten()).map(Into::into).collect()
    }

    /// A session that inherits these treats itself as a child and writes no transcript.
    fn session_markers(&self) -> &'static [&'static str] {
        &[
            launch::HOOKED_VARIABLE,
            "CLAUDECODE",
            "CLAUDE_CODE_CHILD_SESSION",
            "CLAUDE_CODE_ENTRYPOINT",
            "CLAUDE_CODE_SESSION_ID",
            "CLAUDE_CODE_SSE_PORT",
            "CLAUDE_PID",
        ]
    }
}

impl Events for Claude {
    /// A session with `-p` is unattended, and one in our own pane already has hooks.
    fn external_process(
        &self,
        payload: &Value,
        environment: &Environment,
        is_in_pane: bool,
    ) -> Option<ExternalProcess> {
        let variable = |name: &str| environment.get(name).and_then(|value| value.to_str());
        let is_ours = variable(launch::HOOKED_VARIABLE).is_some() && is_in_pane;
        let is_scripted = variable("CLAUDE_CODE_ENTRYPOINT").is_some_and(|entry| entry.starts_with("sdk"));
        let process =
            ExternalProcess { pid: variable("CLAUDE_PID")?.parse().ok()?, cwd: optional(payload, "cwd")? };
        (!is_ours && !is_scripted).then_some(process)
    }

    fn trim_hook(&self, payload: &mut Value) {
        hooks::trim(payload);
    }

    fn read_hook(&self, payload: &Value, waiter: Option<&str>) -> Observation {
        hooks::read(payload, waiter)
    }

    fn read_report(&self, report: &Report) -> Status {
        match announced_status(report) {
            // No dialog opens: the turn has failed, and the input box is back.
            Status::Blocked { text, .. } if report.kind.as_deref() == Some("auth") => {
                Status::Failed { message: text }
            }
            // The turn is over. Only background shells remain, such as a server, and nobody waits for those.
            Status::Busy { doing: Some(doing) }
                if doing.ends_with(" still running")
                    && doing.contains("shell")
                    && !doing.contains("agent") =>
            {
                Status::Over
            }
            status => status,
        }
    }
}

impl ToolSupport for Claude {
    fn takes_tools(&self, environment: &Environment) -> bool {
        Restrictions::read(self.sessions_root(environment).as_deref()).mcp_server.is_none()
    }

    fn skills_folder(&self, environment: &Environment) -> Result<PathBuf> {
        Ok(environment.folder(HOME_VARIABLE, ".claude")?.join("skills"))
    }
}

impl History for Claude {
    fn sessions_root(&self, environment: &Environment) -> Option<PathBuf> {
        environment.folder(HOME_VARIABLE, ".claude").ok()
    }

    fn archive(&self, root: PathBuf) -> Box<dyn Archive> {
        Box::new(archive::Projects(root))
    }
}

impl Sleeps for Claude {
    /// Its screen shows a draft, its session file a picker, and its transcript keeps the permission mode.
    fn can_sleep(
        &self,
        life: &Life,
        pane: &PaneSnapshot,
        last_input: Option<Timestamp>,
        _: &Environment,
    ) -> bool {
        let is_saved = has_transcript(life) || !(life.had_turn || last_input.is_some());
        is_saved && screen::has_empty_input_box(&pane.screen)
    }
}

impl Forks for Claude {
    fn fork_arguments(&self, session: &str, arguments: Vec<String>) -> Vec<String> {
        ["--resume", session, "--fork-session"].map(String::from).into_iter().chain(arguments).collect()
    }
}

impl Runs for Claude {
    fn one_shot(&self, &RunRequest { arguments, .. }: &RunRequest<'_>) -> Result<OneShot> {
        let command = ["claude", "--print", "--output-format", "json", "--permission-mode", "manual"];
        Ok(OneShot::on_stdin(&command, arguments))
    }

    fn bypasses(&self) -> &'static [&'static str] {
        &["--permission-mode", "dangerously-skip-permissions", "bypassPermissions"]
    }

    fn read_run(&self, stdout: &str, _stderr: &str) -> RunOutput {
        let last = json_lines(stdout).next_back().unwrap_or_default();
        // With `verbose` set, it prints a list of all messages.
        let last = last.as_array().and_then(|all| all.last()).unwrap_or(&last);
        let result = text(last, "result").to_owned();
        let failure = (last["is_error"] == true).then(|| result.clone());
        let spent = last["modelUsage"].as_object().into_iter().flatten().map(spending::of_model).collect();
        RunOutput { result, session_id: optional(last, "session_id"), failure, spent }
    }
}

impl Answers for Claude {
    /// The hook of an external subagent must not wait. Its dialog would stay hidden, and nobody can attach to
    /// that terminal to release it.
    fn hook_waits(&self, payload: &Value, is_external: bool) -> bool {
        text(payload, "hook_event_name") == "PermissionRequest"
            && (!is_external || payload["agent_id"].is_null())
    }

    fn hook_output(&self, request: &Request, answer: &Answer) -> String {
        requests::output(request, answer)
    }
}

impl SessionFiles for Claude {
    fn live_sessions_folder(&self, life: &Life) -> Option<PathBuf> {
        // The transcript is CONFIG/projects/PROJECT/SESSION.jsonl.
        let home_from_transcript = || Path::new(life.transcript.as_ref()?).ancestors().nth(3);
        Some(home_from_transcript().or(life.cli_home.as_deref())?.join("sessions"))
    }

    fn live_sessions(&self, folder: &Path) -> HashMap<String, Value> {
        live_session::all(folder)
    }

    fn read_live_session(&self, session: &Value) -> Option<Observation> {
        Some(live_session::read(session))
    }

    fn find_session(&self, cli_home: &Path, is_agent_process: &dyn Fn(u32) -> bool) -> Vec<Fact> {
        Vec::from_iter(live_session::session_of(cli_home, is_agent_process))
    }
}

impl Interrupts for Claude {
    fn interrupt_key(&self) -> KeyPress {
        KeyPress::new(Key::Escape, Modifiers::empty())
    }

    fn interrupts_silently(&self) -> bool {
        true
    }

    fn is_at_prompt(&self, screen: &Screen) -> bool {
        screen::is_at_prompt(screen)
    }
}

impl Prompts for Claude {
    fn typing(&self, text: &str, pane: &PaneSnapshot) -> Result<Typing, Hold> {
        screen::typing(text, pane)
    }

    fn key_for_failure_menu(&self, screen: &Screen) -> Option<KeyPress> {
        screen::has_quota_menu(screen).then(|| KeyPress::new(Key::Escape, Modifiers::empty()))
    }

    /// A busy status is not a receipt, because Claude Code is also briefly busy with a prompt that a hook
    /// then blocks.
    fn is_receipt(&self, _fact: &Fact, _prompt: &Prompt) -> bool {
        false
    }

    fn find_receipt(&self, transcript: &Path, prompt: &str, since: Timestamp) -> Option<Fact> {
        receipt::find(transcript, prompt, since)
    }
}
