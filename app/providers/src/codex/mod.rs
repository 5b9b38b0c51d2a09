//! Codex. Each pane has an app-server of its own, which its interface reaches through our bridge.

mod activity;
mod archive;
mod options;
mod profile;
mod proxy;
mod requests;
mod rollback;
mod rollout;
mod server;
mod session;
mod trust;

use std::path::{Path, PathBuf};

use anyhow::Result;
use bridgeview_store::Prompt;
use bridgeview_store::lifecycle::{Fact, Life, Status};
use bridgeview_store::usage::{Spending, TokenCounts};
use bridgeview_terminal::holder::ScreenMatches;
use bridgeview_terminal::input::{Key, KeyPress, Modifiers};
use bridgeview_terminal::protocol::PaneSnapshot;
use bridgeview_terminal::status::Report;
use bridgeview_terminal::watchlist::{Pattern, Watchlist};
use jiff::Timestamp;
use serde_json::Value;

use crate::arguments::{open_a_session, take_option, without_positionals};
use crate::environment::Environment;
use crate::fields::{json_lines, number, optional};
use crate::history::archive::{Archive, content_text};
use crate::provider::{
    Cli, Description, Events, Forks, History, Interrupts, Launch, OneShot, PermissionMode, Plan, Prompts,
    Provider, RunOutput, RunRequest, Runs, SessionFiles, Sleeps, ToolSupport, Wrapper, announced_status,
    has_no_input_since_turn, has_transcript,
};
use crate::receipts;
use crate::tools::Tools;

/// From `codex --help`: the options that take no value.
const SWITCHES: [&str; 12] = [
    "--yolo",
    "--approve-for-me",
    "--worktree",
    "--strict-config",
    "--cloud",
    "--oss",
    "--search",
    "--no-alt-screen",
    "--no-daemon",
    "--last",
    "--dangerously-bypass-approvals-and-sandbox",
    "--dangerously-bypass-hook-trust",
];

/// Passes the skills folder to the bridge.
const SKILLS_VARIABLE: &str = "BRIDGEVIEW_SKILLS";

/// Tells the wrapper how many words of the command come before Codex's own arguments.
const PROGRAM_WORDS_VARIABLE: &str = "BRIDGEVIEW_PROGRAM_WORDS";

/// Tells the wrapper that the thread which is resumed keeps its own permissions.
const KEEP_SETTINGS_VARIABLE: &str = "BRIDGEVIEW_KEEP_SETTINGS";

/// Only the screen shows when this dialog opens and closes.
const PLAN_DIALOG_REGEX: &str = r"^\s*Implement this plan\?\n\W*1\. Yes, implement";
const PLAN_DIALOG_NAME: &str = "plan dialog";

/// The footer of a `/side` conversation or of a subagent that fills the pane. Switching between open
/// threads sends nothing to the server.
const OTHER_THREAD_REGEX: &str =
    r"Side from main thread.*\z|^› Viewing sub-agent .*(\n.*){0,3}\z|(· |^ +)`/root/[^`\n]+`(\n.*)?\z";
const OTHER_THREAD_NAME: &str = "other thread";

const HOME_VARIABLE: &str = "CODEX_HOME";

const PERMISSION_MODES: [PermissionMode; 2] = [
    PermissionMode { label: "Ask before edits", arguments: &["--sandbox", "read-only"] },
    PermissionMode { label: "Edit the workspace", arguments: &["--sandbox", "workspace-write"] },
];

pub struct Codex;

/// Codex passes an MCP server only the variables that are listed. A lead lists all of them, because it passes
/// them on to its agents.
fn server_option(tools: &Tools, launch: &Launch<'_>) -> [String; 2] {
    let names = launch.environment.variables().keys().filter_map(|name| name.to_str());
    let names: Vec<_> =
        names.filter(|name| launch.agent.details.is_lead || tools.environment.contains_key(*name)).collect();
    let program = tools.program.as_str();
    let argument = Tools::ARGUMENT;
    let timeout = Tools::TIMEOUT_SECONDS as i64;
    let server = toml::toml! {
        command = program
        args = [argument]
        env_vars = names
        tool_timeout_sec = timeout
        default_tools_approval_mode = "approve"
    };
    ["-c".into(), format!("mcp_servers.{}={}", Tools::SERVER, toml::Value::Table(server))]
}

impl Provider for Codex {
    fn describe(&self) -> Description<'_> {
        Description {
            permission_modes: &PERMISSION_MODES,
            ..Description::cli("codex", "Codex", &["0.177.3"], 300)
        }
    }

    fn plan(&self, launch: &Launch<'_>) -> Result<Plan> {
        let life = &launch.agent.life;
        let mut arguments = launch.agent.arguments.clone();
        // A thread keeps the model and the permissions that it last had, unless a resume names others.
        let keeps_settings = life.is_asleep() && has_transcript(life);
        if keeps_settings {
            take_option(&mut arguments, &["-m", "--model"], true);
            let may_name_model = options::has_option(&arguments, &["-c", "--config", "-p", "--profile"]);
            let model = life.usage.model.iter().filter(|_| may_name_model);
            arguments.splice(..0, model.map(|model| format!("--model={model}")));
        }
        if launch.is_resume {
            let session = life.session_id.iter().filter(|_| has_transcript(life));
            let worktree = life.cli_worktrees.iter().find(|path| Path::new(path).is_dir());
            if session.clone().next().is_some() {
                // Codex has already created the worktree, and rejects the option on a resume.
                take_option(&mut arguments, &["--worktree"], false);
            }
            if worktree.is_some() {
                take_option(&mut arguments, &["-C", "--cd"], true);
            }
            // A launch that opened an earlier session may have stayed in that session's folder.
            let session_folder = options::session_arguments(&arguments)
                .and_then(|_| archive::last_folder(life.transcript.as_ref()?.as_ref()));
            let folder = worktree.map(PathBuf::from).or(session_folder);
            let folder = (!options::has_option(&arguments, &["-C", "--cd"]))
                .then(|| format!("--cd={}", folder.unwrap_or(launch.agent.cwd.clone().into()).display()));
            arguments = session
                .flat_map(|id| ["resume".into(), id.clone()].into_iter().chain(folder.clone()))
                .chain(self.arguments_for_fresh_session(arguments))
                .collect();
        }
        let server = launch.tools.into_iter().flat_map(|tools| server_option(tools, launch));
        let command = std::iter::once(self.kind().into()).chain(server).chain(arguments).collect();
        let mut environment = vec![(PROGRAM_WORDS_VARIABLE, launch.program.len().to_string().into())];
        environment.extend(launch.tools.map(|tools| (SKILLS_VARIABLE, tools.skills.clone().into())));
        environment.extend(keeps_settings.then(|| (KEEP_SETTINGS_VARIABLE, "1".into())));
        let wrapper = [&*launch.binary.to_string_lossy(), "wrap", self.kind(), launch.hook_command];
        Ok(Plan {
            command,
            environment,
            wrapper: wrapper.map(Into::into).into(),
            facts: vec![Fact::Expected, Fact::CliHome(launch.environment.folder(HOME_VARIABLE, ".codex")?)],
        })
    }

    fn how_to_install(&self) -> &'static str {
        "install Codex with `npm install -g @openai/codex`"
    }

    fn arguments_for_fresh_session(&self, arguments: Vec<String>) -> Vec<String> {
        let mut arguments = without_positionals(arguments, &SWITCHES, &[]);
        arguments.retain(|argument| argument != "--last");
        // Images are part of the first prompt, and would start a turn by themselves.
        take_option(&mut arguments, &["-i", "--image"], true);
        arguments
    }

    fn wrapper(&self) -> Option<&dyn Wrapper> {
        Some(self)
    }

    fn cli(&self) -> Option<&dyn Cli> {
        Some(self)
    }

    fn tools(&self) -> Option<&dyn ToolSupport> {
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

    fn events(&self) -> &dyn Events {
        self
    }

    fn session_files(&self) -> Option<&dyn SessionFiles> {
        Some(self)
    }

    fn prompts(&self) -> &dyn Prompts {
        self
    }

    fn interrupts(&self) -> &dyn Interrupts {
        self
    }
}

impl Wrapper for Codex {
    fn wrap(&self, hook_command: &str, command: &[String], agent_folder: &Path) -> Result<i32> {
        server::run(hook_command, command, agent_folder)
    }
}

impl Cli for Codex {
    fn known_problems(&self, environment: &Environment) -> Vec<String> {
        let help = environment.output(self.kind(), &["app-server", "--help"]).unwrap_or_default();
        let missing =
            "It has no app-server that listens, so its approvals and questions are answered in the pane";
        Vec::from_iter((!help.contains("--listen")).then(|| missing.into()))
    }

    fn is_interactive(&self, arguments: &[String]) -> bool {
        open_a_session(arguments, &["resume", "fork"], &["exec", "--remote"])
    }

    fn home_variables(&self) -> &'static [&'static str] {
        &[HOME_VARIABLE]
    }

    fn account_variables(&self, environment: &Environment) -> Vec<String> {
        let configured = self.sessions_root(environment).map(|home| profile::key_variables(&home));
        let built_in = ["CODEX_API_KEY", "OPENAI_API_KEY", "OPENAI_BASE_URL"].map(String::from);
        built_in.into_iter().chain(configured.into_iter().flatten()).collect()
    }

    fn session_markers(&self) -> &'static [&'static str] {
        &["CODEX_THREAD_ID", SKILLS_VARIABLE, PROGRAM_WORDS_VARIABLE, KEEP_SETTINGS_VARIABLE]
    }
}

impl ToolSupport for Codex {
    fn skills_folder(&self, environment: &Environment) -> Result<PathBuf> {
        Ok(environment.folder(HOME_VARIABLE, ".codex")?.join("skills"))
    }
}

impl History for Codex {
    fn sessions_root(&self, environment: &Environment) -> Option<PathBuf> {
        environment.folder(HOME_VARIABLE, ".codex").ok()
    }

    fn archive(&self, root: PathBuf) -> Box<dyn Archive> {
        Box::new(archive::Rollouts(root))
    }
}

impl Sleeps for Codex {
    fn can_sleep(
        &self,
        life: &Life,
        pane: &PaneSnapshot,
        last_input: Option<Timestamp>,
        _: &Environment,
    ) -> bool {
        life.is_bridged
            && (has_transcript(life) || !life.had_turn)
            && has_no_input_since_turn(life, pane, last_input)
    }
}

impl Forks for Codex {
    /// Without a folder, Codex would offer to stay in the original's.
    fn fork_arguments(&self, session: &str, mut arguments: Vec<String>) -> Vec<String> {
        take_option(&mut arguments, &["-C", "--cd"], true);
        take_option(&mut arguments, &["--worktree"], false);
        ["fork", session, "--cd=."].map(String::from).into_iter().chain(arguments).collect()
    }
}

impl Runs for Codex {
    fn one_shot(&self, &RunRequest { arguments, .. }: &RunRequest<'_>) -> Result<OneShot> {
        Ok(OneShot::on_stdin(&["codex", "exec", "--json", "--skip-git-repo-check"], arguments))
    }

    fn bypasses(&self) -> &'static [&'static str] {
        &["--yolo", "--approve-for-me", "approvals_reviewer", "dangerously-bypass", "danger-full-access"]
    }

    fn read_run(&self, stdout: &str, _stderr: &str) -> RunOutput {
        let mut output = RunOutput::default();
        for event in json_lines(stdout) {
            output.session_id = optional(&event, "thread_id").or(output.session_id);
            if event["type"] == "turn.failed" {
                output.failure = optional(&event["error"], "message");
            } else if event["type"] == "turn.completed" {
                let [input, output_tokens, cache_read, cache_write] =
                    ["input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens"]
                        .map(|field| number(&event["usage"], field));
                let input = input.saturating_sub(cache_read.saturating_add(cache_write));
                let tokens = TokenCounts { input, output: output_tokens, cache_read, cache_write };
                output.spent.push(Spending { tokens, ..Spending::default() });
            } else if event["item"]["type"] == "agent_message" {
                output.result = optional(&event["item"], "text").unwrap_or_default();
            }
        }
        output
    }
}

impl Events for Codex {
    fn read_report(&self, report: &Report) -> Status {
        announced_status(report)
    }

    fn watchlist(&self) -> Watchlist {
        let pattern = |(name, regex): (&str, &str)| Pattern {
            name: name.into(),
            regex: regex.into(),
            is_dialog: true,
            ..Pattern::default()
        };
        let patterns = [(PLAN_DIALOG_NAME, PLAN_DIALOG_REGEX), (OTHER_THREAD_NAME, OTHER_THREAD_REGEX)];
        Watchlist { patterns: patterns.map(pattern).into(), ..Watchlist::default() }
    }

    fn read_screen(&self, screen: &ScreenMatches) -> Vec<Fact> {
        vec![
            Fact::PlanDialog { open: screen.matches.contains_key(PLAN_DIALOG_NAME) },
            Fact::OtherThread { shown: screen.matches.contains_key(OTHER_THREAD_NAME) },
        ]
    }
}

impl SessionFiles for Codex {
    fn find_session(&self, cli_home: &Path, is_agent_process: &dyn Fn(u32) -> bool) -> Vec<Fact> {
        archive::Rollouts(cli_home.into()).session_of(is_agent_process)
    }
}

impl Prompts for Codex {
    /// A busy status is not a receipt, because Codex is also briefly busy with a prompt that a hook then
    /// blocks.
    fn is_receipt(&self, _fact: &Fact, _prompt: &Prompt) -> bool {
        false
    }

    fn find_receipt(&self, transcript: &Path, prompt: &str, since: Timestamp) -> Option<Fact> {
        let is_receipt = |record: &Value| {
            let item = &record["payload"]["item"];
            item["type"] == "UserMessage"
                && receipts::contains_prompt(&content_text(&item["content"]), prompt)
        };
        receipts::records_since(transcript, since).iter().any(is_receipt).then_some(Fact::PromptTaken)
    }
}

impl Interrupts for Codex {
    fn interrupt_key(&self) -> KeyPress {
        KeyPress::new(Key::Escape, Modifiers::empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fresh_session_drops_the_images_and_the_prompt_that_follows_a_switch() {
        let arguments =
            ["-m", "big", "--yolo", "drop the old tables", "-i", "a.png", "b.png"].map(String::from);
        assert_eq!(Codex.arguments_for_fresh_session(arguments.to_vec()), arguments[..3]);
    }
}
