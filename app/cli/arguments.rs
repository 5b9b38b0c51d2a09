//! The commands and their flags. Scripts rely on these names, so they only grow.

use std::path::PathBuf;
use std::time::Duration;

use bridgeview_store::{DecisionId, DecisionKind, Stage};
use bridgeview_terminal::input::KeyPress;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args, Parser, Subcommand};

const EXAMPLES: &str = "\
With no command, opens the window. AGENT is an id, a name or a unique prefix. A TEXT of - reads stdin.

Examples:
  bridgeview demo
  bridgeview spawn claude --count 4
  bridgeview task add \"Fix tax rounding\" --priority 1
  bridgeview assign shop-1 CalmHarbor
  bridgeview answer 7 --allow";

/// One window for many coding agents: terminal grid, lifecycle board and decision queue
#[derive(Parser)]
#[command(name = "bridgeview", version, after_help = EXAMPLES)]
pub struct Arguments {
    /// Act as if started in this folder
    #[arg(short = 'C', global = true, value_name = "DIR")]
    pub directory: Option<PathBuf>,
    /// Print one JSON value
    #[arg(long, global = true)]
    pub json: bool,
    #[command(subcommand)]
    pub action: Option<Action>,
}

#[derive(Subcommand)]
pub enum Action {
    /// Open the window on a scratch project with scripted agents
    Demo,
    /// Start agents
    Spawn(Spawn),
    /// List the project's live agents
    Agents {
        /// Add settled agents and other projects
        #[arg(long)]
        all: bool,
    },
    /// Print a pane's text, also after it has exited
    Screen {
        agent: String,
        /// Start with the scrollback
        #[arg(long)]
        history: bool,
    },
    /// Type into a pane as you would, with no checks
    Keys {
        agent: String,
        /// Typed before the keys
        #[arg(long, allow_hyphen_values = true)]
        text: Option<String>,
        /// Such as Enter, Esc, Down, Ctrl+C or Shift+Enter
        #[arg(value_name = "KEY", required_unless_present = "text")]
        keys: Vec<KeyPress>,
    },
    /// Show and drive a pane in this terminal; Ctrl+] detaches
    Attach { agent: String },
    /// Queue a prompt, which is typed once the agent is ready
    Send {
        agent: String,
        #[arg(allow_hyphen_values = true)]
        text: String,
        /// Return when the agent has received it
        #[arg(long)]
        wait: bool,
    },
    /// Take back a prompt that has not been delivered
    Cancel { prompt: i64 },
    /// Return when an agent is in one of these stages
    Wait {
        agent: String,
        #[arg(long, required = true, value_delimiter = ',')]
        stage: Vec<Stage>,
        /// Fail after this long
        #[arg(long, value_name = "SECS", value_parser = seconds)]
        timeout: Option<Duration>,
    },
    /// Show an agent's stage and the events behind it
    Explain { agent: String },
    /// End an agent's turn
    Interrupt { agent: String },
    /// End an agent
    Stop { agent: String },
    /// Start a stopped agent again, in the same native session
    Resume {
        #[arg(required_unless_present = "all")]
        agent: Option<String>,
        /// Resume, one after another, all that were live when the machine stopped
        #[arg(long, conflicts_with = "agent")]
        all: bool,
    },
    /// Give an agent another name
    Rename { agent: String, name: String },
    /// Take a settled agent off the board
    Archive {
        agent: String,
        /// Put it back
        #[arg(long)]
        undo: bool,
    },
    /// List the open decisions of all projects, in queue order
    Decisions {
        /// List the closed ones instead, newest first
        #[arg(long)]
        answered: bool,
        #[arg(long, value_name = "N", default_value_t = 50, requires = "answered")]
        limit: u32,
    },
    /// Move a decision to the end of the queue for a while
    Snooze {
        id: DecisionId,
        /// 0 wakes it
        #[arg(long = "for", value_name = "SECS", default_value_t = 900)]
        seconds: u32,
    },
    /// Answer a decision
    Answer(Answer),
    /// Add, list and close tasks
    Task {
        #[command(subcommand)]
        action: TaskAction,
    },
    /// Give a task to an agent, or to a fresh one like it if it is not free
    Assign {
        task: String,
        agent: String,
        /// Queue it in this agent's session, free or not
        #[arg(long)]
        reuse: bool,
    },
    /// From inside a pane: report a stage
    Signal {
        /// idle, working, needs_input, review, completing or paused
        stage: Stage,
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        note: Option<String>,
    },
    /// From inside a pane: ask a person, wait, and print the answer
    Ask(Ask),
    /// From inside a pane: show the agent that runs here
    Whoami,
    /// Print the event log as JSON lines
    Events {
        /// Go on printing events as they happen
        #[arg(long)]
        follow: bool,
        /// How many past events to start with
        #[arg(long, value_name = "N", default_value_t = 1000)]
        limit: u32,
    },
    /// Check the agent CLIs, their versions, the display and the configuration
    Doctor,
    /// Install in a CLI's own folders: the plugin for hermes, or hooks for claude in other terminals
    Setup {
        provider: String,
        /// Undo it
        #[arg(long)]
        remove: bool,
    },
    /// Show paths, pids and problems
    Status,
    /// End the supervisor; agents go on
    Shutdown {
        /// End every agent too
        #[arg(long)]
        agents: bool,
    },
}

#[derive(Args)]
pub struct Spawn {
    /// claude, codex, opencode, hermes, athena-code, shell, exec for any command, or one from the configuration
    pub kind: String,
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub count: u32,
    #[arg(long)]
    pub name: Option<String>,
    /// Start on this task
    #[arg(long, value_name = "ID")]
    pub task: Option<String>,
    /// Send this once the agent is ready
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub prompt: Option<String>,
    /// Passed to the CLI; for exec, the command
    #[arg(last = true, value_name = "ARGS")]
    pub arguments: Vec<String>,
}

#[derive(Args)]
#[command(group(ArgGroup::new("answer").required(true)))]
pub struct Answer {
    pub id: DecisionId,
    /// Allow once, approve a plan, retry a failed turn, or close a reviewed task
    #[arg(long, group = "answer")]
    pub allow: bool,
    /// Allow, and save the rule that the decision shows
    #[arg(long, group = "answer")]
    pub always: bool,
    #[arg(long, group = "answer")]
    pub deny: bool,
    /// Tell the agent why it was denied
    #[arg(long, value_name = "TEXT", conflicts_with_all = ["allow", "always", "choose", "answers"], allow_hyphen_values = true)]
    pub reason: Option<String>,
    /// A label or free text; several for a multiple choice
    #[arg(long, group = "answer", value_name = "TEXT", num_args = 1..)]
    pub choose: Vec<String>,
    /// One list of choices for each question, as in [["SQLite"],["Auth","Search"]]
    #[arg(long, group = "answer", value_name = "JSON")]
    pub answers: Option<String>,
    /// Also answer other agents' identical requests, or the turns that failed with this one
    #[arg(long)]
    pub alike: bool,
}

#[derive(Args)]
pub struct Ask {
    pub question: String,
    /// A suggested answer; free text is always possible
    #[arg(long = "option", value_name = "TEXT", num_args = 1..)]
    pub options: Vec<String>,
    /// Allow several options, which are printed one a line
    #[arg(long, requires = "options")]
    pub multiple: bool,
    /// A permission or a plan prints "allow", or fails with the reason
    #[arg(long, default_value = "question", 
        value_parser = PossibleValuesParser::new(["question", "permission", "plan"]).try_map(|word| word.parse::<DecisionKind>()))]
    pub kind: DecisionKind,
}

#[derive(Subcommand)]
pub enum TaskAction {
    /// Add a task to the project
    Add {
        title: String,
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        description: Option<String>,
        /// 0 is the most urgent
        #[arg(long, value_name = "0-4", default_value_t = 2, value_parser = clap::value_parser!(u8).range(0..=4))]
        priority: u8,
        #[arg(long = "type", value_name = "T", default_value = "task")]
        kind: String,
        /// Tasks that it waits for
        #[arg(long, value_name = "ID", num_args = 1.., value_delimiter = ',')]
        after: Vec<String>,
    },
    /// List the project's tasks that are not closed
    List {
        /// Add closed tasks and other projects
        #[arg(long)]
        all: bool,
    },
    /// List the tasks that can start now
    Ready,
    /// Show one task whole
    Show { id: String },
    /// Close a task, so that those after it become ready
    Close { id: String },
    /// Take a task from its agent and make it open again
    Release { id: String },
}

fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.ok_or_else(|| "expected a number of seconds".into())
}
