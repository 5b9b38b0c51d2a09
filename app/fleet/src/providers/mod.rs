//! All that is known of one kind of agent lives in its folder, behind `Provider`.

mod arguments;
pub(crate) mod bridge;
mod claude;
mod codex;
mod custom;
mod exec;
pub(crate) mod fields;
mod hermes;
mod opencode;
mod receipts;
mod shell;
mod tmux;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use bridgeview_store::lifecycle::{Fact, Life, Status};
use bridgeview_store::{AgentRecord, Answer, DecisionKind, Prompt, Request, Source};
use bridgeview_terminal::holder::{Sight, Watchlist};
use bridgeview_terminal::input::{Key, KeyPress, Modifiers};
use bridgeview_terminal::protocol::{Input, Look, Typing};
use bridgeview_terminal::screen::{Modes, Screen};
use bridgeview_terminal::status::{Report, State};
use jiff::Timestamp;
use serde_json::Value;

use self::arguments::{open_a_session, take_option, without_positionals};
pub use self::exec::KIND as ANY_COMMAND;
use self::fields::{items, json_lines, optional, text};
pub(crate) use self::receipts::quotes;
pub use self::shell::KIND as SHELL;
use crate::config::Config;
use crate::history::archive::Archive;
use crate::observation::Observation;
use crate::skill::{self, Tools};
use crate::{Environment, Home};

/// The first is the default.
pub(crate) static ALL: [&dyn Provider; 7] = [
    &claude::Claude,
    &codex::Codex,
    &opencode::OPENCODE,
    &hermes::Hermes,
    &opencode::ATHENA_CODE,
    &shell::Shell,
    &exec::Exec,
];

/// It is adopted, and never started.
pub(crate) static ADOPTED: &dyn Provider = &tmux::Tmux;

/// A kind that is not built in is, or once was, in the configuration.
pub(crate) fn of(kind: &str) -> &'static dyn Provider {
    ALL.into_iter().chain([ADOPTED]).find(|provider| provider.kind() == kind).unwrap_or(&custom::Custom)
}

/// What a menu needs to know of a provider.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Description {
    pub kind: &'static str,
    pub label: &'static str,
    /// Its arguments are the command to run.
    pub needs_command: bool,
    pub takes_prompts: bool,
    /// It is an agent CLI whose program has the kind's name.
    pub is_cli: bool,
    pub(crate) tested_version: Option<&'static str>,
    /// About what one agent takes.
    pub(crate) memory_mb: u64,
    /// What `setup` would do, for the user to agree to.
    pub setup: Option<&'static str>,
    pub consultation: Option<Consultation>,
}

/// An MCP tool by which other agents put a question to this CLI.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Consultation {
    pub tool: &'static str,
    pub description: &'static str,
    /// Ours, with the question on stdin.
    pub command: &'static [&'static str],
}

impl Description {
    const fn new(kind: &'static str, label: &'static str) -> Self {
        let (tested_version, setup, consultation) = (None, None, None);
        Self {
            kind,
            label,
            needs_command: false,
            takes_prompts: true,
            is_cli: false,
            tested_version,
            memory_mb: 0,
            setup,
            consultation,
        }
    }

    const fn cli(
        kind: &'static str,
        label: &'static str,
        tested: Option<&'static str>,
        memory_mb: u64,
    ) -> Self {
        Self { is_cli: true, tested_version: tested, memory_mb, ..Self::new(kind, label) }
    }
}

pub fn describe(kind: &str) -> Description {
    of(kind).describe()
}

pub fn default_kind() -> &'static str {
    ALL[0].kind()
}

pub fn descriptions() -> impl Iterator<Item = Description> {
    ALL.into_iter().map(Provider::describe)
}

/// A session in a terminal that is not ours.
pub(crate) struct Outsider {
    pub pid: u32,
    pub cwd: String,
}

pub(crate) struct Launch<'a> {
    /// Its `life` still holds the session of the launch before, if any.
    pub agent: &'a AgentRecord,
    /// What takes the place of the first word of the plan's command.
    pub program: &'a [String],
    pub is_resume: bool,
    pub config: &'a Config,
    pub environment: &'a Environment,
    /// Our own.
    pub binary: &'a Path,
    /// For files that belong to this launch.
    pub folder: &'a Path,
    pub hook_command: &'a str,
    pub tools: Option<&'a Tools>,
}

#[derive(Default)]
pub(crate) struct Plan {
    pub command: Vec<String>,
    /// A program that gets the command as its last arguments, and runs it.
    pub wrapper: Vec<String>,
    pub environment: Vec<(&'static str, std::ffi::OsString)>,
    /// What is known before the program has said anything.
    pub facts: Vec<Fact>,
}

/// How a CLI runs one prompt with no interface.
pub(crate) struct OneShot {
    pub command: Vec<String>,
    /// Otherwise the command has it.
    pub takes_prompt_on_stdin: bool,
}

/// What such a run printed, apart from its exit code.
#[derive(Default)]
pub(crate) struct RunOutput {
    pub result: String,
    pub session_id: Option<String>,
    pub failure: Option<String>,
}

/// Why a prompt cannot be typed just now.
pub(crate) type Hold = &'static str;

/// For a CLI that can use any model provider.
const MODEL_PROVIDER_KEYS: [&str; 7] = [
    "ANTHROPIC_API_KEY",
    "AWS_PROFILE",
    "GEMINI_API_KEY",
    "OPENAI_API_KEY",
    "OPENAI_BASE_URL",
    "OPENCODE_API_KEY",
    "OPENROUTER_API_KEY",
];

const DRAFT: Hold = "you have an unsent draft in the pane";

/// The defaults suit a program that has OSC 7501, `signal` and `ask`, or a `bridge`.
pub(crate) trait Provider: Sync {
    fn describe(&self) -> Description;

    fn plan(&self, launch: &Launch<'_>) -> Result<Plan>;

    fn kind(&self) -> &'static str {
        self.describe().kind
    }

    /// What `bridgeview wrap` runs in the pane, as a plan's wrapper. Returns the exit code.
    fn wrap(&self, _hook_command: &str, _command: &[String]) -> Result<i32> {
        bail!("{} is not wrapped", self.kind())
    }

    /// A one-time install in the CLI's own folders, or its undoing. Returns what was done.
    fn set_up(&self, _home: &Home, _environment: &Environment, _remove: bool) -> Result<String> {
        bail!("it has nothing to set up: all that it needs goes in with each launch")
    }

    /// Whether `plan` makes use of `Launch::tools`.
    fn takes_tools(&self, _environment: &Environment) -> bool {
        false
    }

    /// Where the user's own skills are.
    fn skills_folder(&self, _environment: &Environment) -> Result<PathBuf> {
        bail!("it has no folder for skills that Bridgeview knows of")
    }

    /// The variables that move its own folders.
    fn home_variables(&self) -> &'static [&'static str] {
        &[]
    }

    /// The variables that choose whose account it uses. Their values may be secrets.
    fn account_variables(&self, _environment: &Environment) -> Vec<String> {
        Vec::new()
    }

    /// Where it keeps its sessions, for `archive`.
    fn sessions_root(&self, _environment: &Environment) -> Option<PathBuf> {
        None
    }

    fn archive(&self, _root: PathBuf) -> Option<Box<dyn Archive>> {
        None
    }

    /// The files of a project that only it reads for instructions.
    fn instruction_files(&self) -> &'static [&'static str] {
        &[]
    }

    /// The file in which it keeps a memory of its own, and the line that parts the entries.
    fn memory_file(&self, _environment: &Environment) -> Option<(PathBuf, &'static str)> {
        None
    }

    /// Whatever would ask a person must be refused in this mode, and never allowed.
    fn one_shot(&self, _prompt: &str, _arguments: &[String]) -> Result<OneShot> {
        bail!("it has no mode without a pane that Bridgeview knows of; use `run exec PROMPT -- COMMAND…`")
    }

    /// Variables, starts of options, and words within arguments, that would switch its approvals off.
    fn bypasses(&self) -> &'static [&'static str] {
        &[]
    }

    fn read_run(&self, stdout: &str, _stderr: &str) -> RunOutput {
        RunOutput { result: stdout.into(), ..RunOutput::default() }
    }

    /// Whether it cannot be launched before `set_up`.
    fn needs_setup(&self, _environment: &Environment) -> bool {
        false
    }

    /// What will not work with the installed CLI and the user's settings.
    fn shortcomings(&self, _environment: &Environment) -> Vec<String> {
        Vec::new()
    }

    /// Whether these arguments, typed by hand, open its interface.
    fn is_interactive(&self, arguments: &[String]) -> bool {
        open_a_session(arguments, &[], &[])
    }

    /// The same, and also for an interface that we could not follow in a pane.
    fn opens_a_session(&self, arguments: &[String]) -> bool {
        self.is_interactive(arguments)
    }

    /// Whose hook this is, if it was installed by `set_up` and is to be followed.
    fn outsider(&self, _payload: &Value, _environment: &Environment) -> Option<Outsider> {
        None
    }

    /// What the holder is to look out for.
    fn watchlist(&self, _kind: &str, _config: &Config) -> Watchlist {
        Watchlist::default()
    }

    fn read_sight(&self, _sight: &Sight) -> Vec<Fact> {
        Vec::new()
    }

    /// Otherwise `interrupt_key` is pressed, as for an agent with no bridge.
    fn bridge_interrupts(&self, _life: &Life) -> bool {
        true
    }

    fn interrupt_key(&self, _kind: &str, _config: &Config) -> KeyPress {
        ctrl_c()
    }

    fn how_to_install(&self) -> &'static str {
        "check its name and your PATH"
    }

    /// Variables by which the program marks its own children. No pane inherits them.
    fn session_markers(&self) -> &'static [&'static str] {
        &[]
    }

    /// Drops bulk that nothing reads, before it is spooled.
    fn trim_hook(&self, _payload: &mut Value) {}

    fn hook_waits(&self, payload: &Value, _is_outside: bool) -> bool {
        bridge::waits(payload)
    }

    fn read_hook(&self, payload: &Value, waiter: Option<&str>) -> Observation {
        bridge::read(payload, waiter)
    }

    /// What a waiting hook prints for this answer.
    fn hook_output(&self, _request: &Request, answer: &Answer) -> String {
        serde_json::json!(answer).to_string()
    }

    fn read_report(&self, report: &Report) -> Status {
        status_of(report)
    }

    /// The folder where the program keeps a file for each live session.
    fn live_sessions_folder(&self, _life: &Life) -> Option<PathBuf> {
        None
    }

    /// By session id, what `read_live_session` needs.
    fn live_sessions(&self, _folder: &Path) -> HashMap<String, Value> {
        HashMap::new()
    }

    fn read_live_session(&self, _session: &Value) -> Observation {
        Observation::new(Source::Transcript, "live session", [])
    }

    /// Whether an interrupt may come with no hook and no report, so that the screen must tell.
    fn interrupts_silently(&self) -> bool {
        false
    }

    fn is_at_prompt(&self, _screen: &Screen) -> bool {
        false
    }

    /// Another agent's arguments, less those that tie it to a session.
    fn arguments_for_fresh_session(&self, arguments: Vec<String>) -> Vec<String> {
        arguments
    }

    /// How to type a prompt into the pane as it looks now.
    fn typing(&self, text: &str, look: &Look) -> Result<Typing, Hold> {
        plain_typing(text, look)
    }

    /// For a CLI that no hook tells of: the session that its processes have open.
    fn find_session(&self, _cli_home: &Path, _is_its_process: &dyn Fn(u32) -> bool) -> Vec<Fact> {
        Vec::new()
    }

    /// `PromptTaken` or `PromptRefused`, if the transcript tells what became of a prompt typed at `since`.
    fn find_receipt(&self, _transcript: &Path, _prompt: &str, _since: Timestamp) -> Option<Fact> {
        None
    }

    /// With no hook to quote the prompt, the program's next word about itself is the receipt.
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

fn ctrl_c() -> KeyPress {
    KeyPress::new(Key::Char('c'), Modifiers::CTRL)
}

fn status_of(report: &Report) -> Status {
    let message = report.message.clone();
    match report.state {
        State::Idle => Status::Idle,
        State::Working => Status::Busy { doing: message },
        State::Done => Status::Done { message },
        State::Error => Status::Failed { message: message.unwrap_or_else(|| "Its turn failed".into()) },
        State::Clear => Status::Withdrawn,
        State::Blocked => Status::Blocked {
            kind: match report.kind.as_deref() {
                Some("permission") => DecisionKind::Permission,
                Some("question") => DecisionKind::Question,
                _ => DecisionKind::Blocker,
            },
            text: message.unwrap_or_else(|| "A dialog is open in its pane".into()),
            announced: false,
        },
    }
}

/// For a program whose hook or bridge brings the details of a dialog.
fn announced(report: &Report) -> Status {
    match status_of(report) {
        Status::Blocked { kind, text, .. } => Status::Blocked { kind, text, announced: true },
        status => status,
    }
}

pub fn set_up(kind: &str, home: &Home, environment: &Environment, remove: bool) -> Result<String> {
    let config = Config::load(home.config()).unwrap_or_default();
    of(config.find_kind(kind)?).set_up(home, environment, remove)
}

pub fn set_up_skills(kind: &str, home: &Home, environment: &Environment, remove: bool) -> Result<String> {
    let config = Config::load(home.config()).unwrap_or_default();
    skill::install(&of(config.find_kind(kind)?).skills_folder(environment)?, remove)
}

pub fn keeps_sessions(kind: &str) -> bool {
    of(kind).archive(PathBuf::new()).is_some()
}

pub fn takes_tools(kind: &str) -> bool {
    of(kind).takes_tools(&Environment::current())
}

pub fn needs_setup(kind: &str, environment: &Environment) -> bool {
    of(kind).needs_setup(environment)
}

/// `bridgeview wrap KIND HOOK COMMAND…`
pub fn run_wrapped(arguments: &[String]) -> Result<i32> {
    let [kind, hook_command, command @ ..] = arguments else { bail!("too few arguments") };
    of(kind).wrap(hook_command, command)
}

impl OneShot {
    fn on_stdin(command: &[&str], arguments: &[String]) -> Self {
        let command = command.iter().map(|word| word.to_string()).chain(arguments.iter().cloned()).collect();
        Self { command, takes_prompt_on_stdin: true }
    }
}

fn plain_typing(text: &str, look: &Look) -> Result<Typing, Hold> {
    // Outside a bracketed paste each line would be submitted alone, to whatever reads next.
    let bracketed = look.screen.head.modes.contains(Modes::BRACKETED_PASTE);
    let text = if bracketed { text.into() } else { text.replace(['\n', '\t'], " ") };
    if look.unfinished_line {
        Err(DRAFT)
    } else if look.line_limit.is_some_and(|limit| text.lines().any(|line| line.len() > limit)) {
        Err("the program reads by lines, and this prompt is longer than a line can be")
    } else {
        Ok(Typing { steps: vec![vec![Input::Paste(text)]], ..Typing::default() })
    }
}
