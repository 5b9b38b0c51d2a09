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

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bridgeview_store::lifecycle::{Fact, Life, Status};
use bridgeview_store::{Answer, Prompt, Request};
use bridgeview_terminal::input::{Key, KeyPress, Modifiers};
use bridgeview_terminal::protocol::{Look, Typing};
use bridgeview_terminal::screen::Screen;
use bridgeview_terminal::status::Report;
use jiff::Timestamp;
use serde_json::Value;

use self::managed::Restrictions;
use super::{
    Description, Hold, Launch, OneShot, Outsider, Plan, Provider, RunOutput, announced, items, json_lines,
    open_a_session, optional, text,
};
use crate::config::Config;
use crate::history::archive::Archive;
use crate::inside::{Identity, outside_hook_command};
use crate::observation::Observation;
use crate::{Environment, Home};

const HOME: &str = "CLAUDE_CONFIG_DIR";
const KEYS: [&str; 4] =
    ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL", "CLAUDE_CODE_OAUTH_TOKEN"];
/// The variable that switches to each, and the one that then names the account.
const CLOUDS: [(&str, &str); 3] = [
    ("CLAUDE_CODE_USE_BEDROCK", "AWS_PROFILE"),
    ("CLAUDE_CODE_USE_FOUNDRY", "ANTHROPIC_FOUNDRY_RESOURCE"),
    ("CLAUDE_CODE_USE_VERTEX", "ANTHROPIC_VERTEX_PROJECT_ID"),
];

pub struct Claude;

impl Provider for Claude {
    fn describe(&self) -> Description {
        let setup = "This adds hooks to Claude Code's settings.json, with a backup, so that its sessions in other terminals show on the board and reach the queue.";
        Description { setup: Some(setup), ..Description::cli("claude", "Claude", Some("2.1.358"), 400) }
    }

    fn plan(&self, launch: &Launch<'_>) -> Result<Plan> {
        launch::plan(launch)
    }

    fn set_up(&self, home: &Home, environment: &Environment, remove: bool) -> Result<String> {
        let command = (!remove).then(|| outside_hook_command(home, self.kind())).transpose()?;
        setup::change(&settings::user_file(environment)?, command.as_deref())
    }

    fn shortcomings(&self, environment: &Environment) -> Vec<String> {
        let managed = Restrictions::read(self.sessions_root(environment).as_deref());
        [settings::shortcomings(environment), managed.describe()].concat()
    }

    fn is_interactive(&self, arguments: &[String]) -> bool {
        open_a_session(arguments, &[], &["-p", "--print"])
    }

    /// A session with `-p` has no person, and one in our own pane has hooks already.
    fn outsider(&self, payload: &Value, environment: &Environment) -> Option<Outsider> {
        let variable = |name: &str| environment.get(name).and_then(|value| value.to_str());
        let is_ours = variable(launch::HOOKED).is_some()
            && Home::locate().and_then(|home| Identity::of_this_process(&home)).is_ok();
        let is_scripted = variable("CLAUDE_CODE_ENTRYPOINT").is_some_and(|entry| entry.starts_with("sdk"));
        let outsider =
            Outsider { pid: variable("CLAUDE_PID")?.parse().ok()?, cwd: optional(payload, "cwd")? };
        (!is_ours && !is_scripted).then_some(outsider)
    }

    fn takes_tools(&self, environment: &Environment) -> bool {
        Restrictions::read(self.sessions_root(environment).as_deref()).mcp_server.is_none()
    }

    fn skills_folder(&self, environment: &Environment) -> Result<PathBuf> {
        Ok(environment.folder(HOME, ".claude")?.join("skills"))
    }

    fn instruction_files(&self) -> &'static [&'static str] {
        &["CLAUDE.md"]
    }

    fn home_variables(&self) -> &'static [&'static str] {
        &[HOME]
    }

    fn account_variables(&self, environment: &Environment) -> Vec<String> {
        let of_clouds = CLOUDS
            .into_iter()
            .flat_map(|(switch, account)| [Some(switch), environment.get(switch).map(|_| account)]);
        KEYS.into_iter().chain(of_clouds.flatten()).map(Into::into).collect()
    }

    fn sessions_root(&self, environment: &Environment) -> Option<PathBuf> {
        environment.folder(HOME, ".claude").ok()
    }

    fn archive(&self, root: PathBuf) -> Option<Box<dyn Archive>> {
        Some(Box::new(archive::Projects(root)))
    }

    fn one_shot(&self, _prompt: &str, arguments: &[String]) -> Result<OneShot> {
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
        RunOutput { result, session_id: optional(last, "session_id"), failure }
    }

    fn how_to_install(&self) -> &'static str {
        "install Claude Code with `npm install -g @anthropic-ai/claude-code`"
    }

    /// With these, a session takes itself for a child and writes no transcript.
    fn session_markers(&self) -> &'static [&'static str] {
        &[
            launch::HOOKED,
            "CLAUDECODE",
            "CLAUDE_CODE_CHILD_SESSION",
            "CLAUDE_CODE_ENTRYPOINT",
            "CLAUDE_CODE_SESSION_ID",
            "CLAUDE_CODE_SSE_PORT",
            "CLAUDE_PID",
        ]
    }

    fn trim_hook(&self, payload: &mut Value) {
        hooks::trim(payload);
    }

    /// A subagent's dialog would stay hidden, in a terminal where nobody can attach to release it.
    fn hook_waits(&self, payload: &Value, is_outside: bool) -> bool {
        text(payload, "hook_event_name") == "PermissionRequest"
            && (!is_outside || payload["agent_id"].is_null())
    }

    fn read_hook(&self, payload: &Value, waiter: Option<&str>) -> Observation {
        hooks::read(payload, waiter)
    }

    fn hook_output(&self, request: &Request, answer: &Answer) -> String {
        requests::output(request, answer)
    }

    fn read_report(&self, report: &Report) -> Status {
        match announced(report) {
            // No dialog opens: the turn has failed, and the input box is back.
            Status::Blocked { text, .. } if report.kind.as_deref() == Some("auth") => {
                Status::Failed { message: text }
            }
            // Its turn is over. What is left, such as a server, keeps nobody waiting.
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

    fn live_sessions_folder(&self, life: &Life) -> Option<PathBuf> {
        // The transcript is CONFIG/projects/PROJECT/SESSION.jsonl.
        let above_transcript = || Path::new(life.transcript.as_ref()?).ancestors().nth(3);
        Some(above_transcript().or(life.cli_home.as_deref())?.join("sessions"))
    }

    fn live_sessions(&self, folder: &Path) -> HashMap<String, Value> {
        live_session::all(folder)
    }

    fn read_live_session(&self, session: &Value) -> Observation {
        live_session::read(session)
    }

    fn interrupt_key(&self, _kind: &str, _config: &Config) -> KeyPress {
        KeyPress::new(Key::Escape, Modifiers::empty())
    }

    fn interrupts_silently(&self) -> bool {
        true
    }

    fn is_at_prompt(&self, screen: &Screen) -> bool {
        screen::is_at_prompt(screen)
    }

    fn arguments_for_fresh_session(&self, arguments: Vec<String>) -> Vec<String> {
        launch::repeatable(arguments)
    }

    fn typing(&self, text: &str, look: &Look) -> Result<Typing, Hold> {
        screen::typing(text, look)
    }

    fn find_session(&self, cli_home: &Path, is_its_process: &dyn Fn(u32) -> bool) -> Vec<Fact> {
        Vec::from_iter(live_session::session_of(cli_home, is_its_process))
    }

    /// It also works for a moment on a prompt that a hook then blocks.
    fn is_receipt(&self, _fact: &Fact, _prompt: &Prompt) -> bool {
        false
    }

    fn find_receipt(&self, transcript: &Path, prompt: &str, since: Timestamp) -> Option<Fact> {
        receipt::find(transcript, prompt, since)
    }
}
