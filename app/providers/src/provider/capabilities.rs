//! The optional capabilities of a provider. Each trait covers one area and is independent of the others.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use bridgeview_store::lifecycle::{Fact, Life, Status};
use bridgeview_store::usage::{Spending, TranscriptCursor};
use bridgeview_store::{Answer, Prompt, Request};
use bridgeview_terminal::holder::ScreenMatches;
use bridgeview_terminal::input::KeyPress;
use bridgeview_terminal::protocol::{PaneSnapshot, Typing};
use bridgeview_terminal::screen::Screen;
use bridgeview_terminal::status::Report;
use bridgeview_terminal::watchlist::Watchlist;
use jiff::Timestamp;
use serde_json::Value;

use super::defaults::{ctrl_c, plain_typing, status_of};
use crate::arguments::open_a_session;
use crate::bridge;
use crate::environment::Environment;
use crate::history::archive::Archive;
use crate::observation::Observation;

/// Reads what the program does from its hooks, its terminal reports and its screen.
pub trait Events {
    /// Removes large unused fields from the payload before it is spooled.
    fn trim_hook(&self, _payload: &mut Value) {}

    fn read_hook(&self, payload: &Value, waiter: Option<&str>) -> Observation {
        bridge::read(payload, waiter)
    }

    fn read_report(&self, report: &Report) -> Status {
        status_of(report)
    }

    /// The patterns that the holder is to match.
    fn watchlist(&self) -> Watchlist {
        Watchlist::default()
    }

    fn read_screen(&self, _matches: &ScreenMatches) -> Vec<Fact> {
        Vec::new()
    }

    /// The process that ran this hook, if `Setup` installed the hook and the session should be tracked.
    fn external_process(
        &self,
        _payload: &Value,
        _environment: &Environment,
        _is_in_pane: bool,
    ) -> Option<ExternalProcess> {
        None
    }
}

/// The process of a session in a terminal that is not ours.
pub struct ExternalProcess {
    pub pid: u32,
    pub cwd: String,
}

/// Answers the program's requests through the hooks that wait for them.
pub trait Answers {
    fn hook_waits(&self, payload: &Value, _is_external: bool) -> bool {
        bridge::waits(payload)
    }

    /// What a waiting hook prints for this answer.
    fn hook_output(&self, request: &Request, answer: &Answer) -> String {
        bridge::output(request, answer).to_string()
    }
}

/// Why a prompt cannot be typed just now.
pub type Hold = &'static str;

/// Types a prompt and detects whether it has arrived. An agent with a bridge needs none of this.
pub trait Prompts {
    /// How to type a prompt into the pane as it is now.
    fn typing(&self, text: &str, pane: &PaneSnapshot) -> Result<Typing, Hold> {
        plain_typing(text, pane)
    }

    /// The key that closes a menu which the program has opened because its turn failed, and changes nothing.
    fn key_for_failure_menu(&self, _screen: &Screen) -> Option<KeyPress> {
        None
    }

    /// `PromptTaken` or `PromptRefused`, if the transcript shows the outcome of a prompt typed at `since`.
    fn find_receipt(&self, _transcript: &Path, _prompt: &str, _since: Timestamp) -> Option<Fact> {
        None
    }

    /// With no hook to quote the prompt, the program's next status report counts as the receipt.
    fn is_receipt(&self, fact: &Fact, prompt: &Prompt) -> bool {
        prompt.state.awaits_receipt()
            && matches!(
                fact,
                Fact::Signalled { .. }
                    | Fact::Requested(_)
                    | Fact::Status(Status::Busy { .. } | Status::Done { .. })
            )
    }
}

pub trait Interrupts {
    fn interrupt_key(&self) -> KeyPress {
        ctrl_c()
    }

    /// Whether to interrupt through the bridge. If not, `interrupt_key` is pressed, as for an agent with no
    /// bridge.
    fn bridge_interrupts(&self, _life: &Life) -> bool {
        true
    }

    /// Whether an interrupt may happen with no hook and no report, so that only the screen shows it.
    fn interrupts_silently(&self) -> bool {
        false
    }

    fn is_at_prompt(&self, _screen: &Screen) -> bool {
        false
    }
}

/// The files that the program keeps about its running sessions.
pub trait SessionFiles {
    /// Finds the session that the agent's processes have open, for a CLI whose hooks do not report it.
    fn find_session(&self, cli_home: &Path, is_agent_process: &dyn Fn(u32) -> bool) -> Vec<Fact>;

    /// The folder where the program keeps a file for each live session.
    fn live_sessions_folder(&self, _life: &Life) -> Option<PathBuf> {
        None
    }

    /// The input for `read_live_session`, by session id.
    fn live_sessions(&self, _folder: &Path) -> HashMap<String, Value> {
        HashMap::new()
    }

    fn read_live_session(&self, _session: &Value) -> Option<Observation> {
        None
    }
}

/// Ends an idle program, and starts it again later with the same session, model and permission mode. In that
/// launch `plan` sees a life that is asleep.
pub trait Sleeps {
    /// Whether the next launch would bring back all that the pane has now. `last_input` is when a person last
    /// typed there.
    fn can_sleep(
        &self,
        life: &Life,
        pane: &PaneSnapshot,
        last_input: Option<Timestamp>,
        _: &Environment,
    ) -> bool {
        has_no_input_since_turn(life, pane, last_input)
    }
}

/// A CLI writes no transcript, and has nothing to resume, until the first prompt.
pub(crate) fn has_transcript(life: &Life) -> bool {
    life.transcript.as_ref().is_some_and(|path| Path::new(path).exists())
}

/// Input since the last turn began may be a draft, an open picker, or a mode that no turn has saved.
pub(crate) fn has_no_input_since_turn(
    life: &Life,
    pane: &PaneSnapshot,
    last_input: Option<Timestamp>,
) -> bool {
    let has_session = life.session_id.is_some() || !life.had_turn;
    has_session && !pane.unfinished_line && last_input.is_none_or(|at| at < life.turn_began)
}

/// Counts tokens from the transcript, for a program whose events do not report them.
pub trait TranscriptUsage {
    /// Returns what has been spent since `cursors`, which it moves on.
    fn read_spending(
        &self,
        transcript: &Path,
        cursors: &mut BTreeMap<String, TranscriptCursor>,
    ) -> Result<Vec<(Timestamp, Spending)>>;
}

/// Reads the program's store of past sessions.
pub trait History {
    fn sessions_root(&self, environment: &Environment) -> Option<PathBuf>;

    fn archive(&self, root: PathBuf) -> Box<dyn Archive>;

    /// The program's own memory file, and the line that separates its entries.
    fn memory_file(&self, _environment: &Environment) -> Option<(PathBuf, &'static str)> {
        None
    }
}

/// Continues a copy of a session in another folder.
pub trait Forks {
    /// Adds to the arguments of a fresh session those that make it such a copy.
    fn fork_arguments(&self, session: &str, arguments: Vec<String>) -> Vec<String>;
}

/// Runs one prompt with no interface.
pub trait Runs {
    /// Builds the command. In this mode, anything that needs approval must be denied, never allowed.
    fn one_shot(&self, run: &RunRequest<'_>) -> Result<OneShot>;

    /// The variables, option prefixes and argument substrings that would disable the program's approvals.
    fn bypasses(&self) -> &'static [&'static str] {
        &[]
    }

    fn read_run(&self, stdout: &str, _stderr: &str) -> RunOutput {
        RunOutput { result: stdout.into(), ..RunOutput::default() }
    }
}

pub struct RunRequest<'a> {
    pub prompt: &'a str,
    pub arguments: &'a [String],
    pub environment: &'a Environment,
    pub folder: &'a Path,
}

/// How a CLI runs one prompt with no interface.
pub struct OneShot {
    pub command: Vec<String>,
    /// If false, the prompt is part of the command.
    pub takes_prompt_on_stdin: bool,
}

/// The parsed output of a one-shot run. It does not include the exit code.
#[derive(Default)]
pub struct RunOutput {
    pub result: String,
    pub session_id: Option<String>,
    pub failure: Option<String>,
    pub spent: Vec<Spending>,
}

impl OneShot {
    pub(crate) fn on_stdin(command: &[&str], arguments: &[String]) -> Self {
        let command = command.iter().map(|word| word.to_string()).chain(arguments.iter().cloned()).collect();
        Self { command, takes_prompt_on_stdin: true }
    }
}

/// Lets the program use our MCP server and our skills.
pub trait ToolSupport {
    /// Whether `plan` makes use of `Launch::tools`.
    fn takes_tools(&self, _environment: &Environment) -> bool {
        true
    }

    /// Where the user's own skills are.
    fn skills_folder(&self, _environment: &Environment) -> Result<PathBuf> {
        bail!("it has no folder for skills that Bridgeview knows of")
    }
}

/// A one-time install in the CLI's own folders.
pub trait Setup {
    /// Installs, or uninstalls if `remove` is set, and describes what was done. `hook_command` is for
    /// sessions in other terminals.
    fn set_up(&self, hook_command: &str, environment: &Environment, remove: bool) -> Result<String>;

    /// Whether `set_up` must run before the program can be launched.
    fn needs_setup(&self, _environment: &Environment) -> bool {
        false
    }
}

/// What a built-in agent CLI reads from its arguments and its environment.
pub trait Cli {
    /// The variables that relocate the CLI's own folders.
    fn home_variables(&self) -> &'static [&'static str];

    /// The variables that select the CLI's account. Their values may be secrets.
    fn account_variables(&self, environment: &Environment) -> Vec<String>;

    /// Variables by which the program marks its own children. No pane inherits them.
    fn session_markers(&self) -> &'static [&'static str];

    /// The instruction files in a project that only this CLI reads.
    fn instruction_files(&self) -> &'static [&'static str] {
        &[]
    }

    /// What will not work with the installed CLI and the user's settings.
    fn known_problems(&self, _environment: &Environment) -> Vec<String> {
        Vec::new()
    }

    /// Whether these arguments, typed by hand, open its interface.
    fn is_interactive(&self, arguments: &[String]) -> bool {
        open_a_session(arguments, &[], &[])
    }

    /// Like `is_interactive`, but also true for an interface that we could not track in a pane.
    fn opens_a_session(&self, arguments: &[String]) -> bool {
        self.is_interactive(arguments)
    }
}

/// A process that runs in the pane around the program.
pub trait Wrapper {
    /// What `bridgeview wrap` runs. Returns the exit code. `agent_folder` is shared by the agent's launches.
    fn wrap(&self, hook_command: &str, command: &[String], agent_folder: &Path) -> Result<i32>;
}
