//! The commands and their flags. Scripts rely on these names, so never rename or remove one.

use std::path::PathBuf;
use std::time::Duration;

use bridgeview_store::review::Since;
use bridgeview_store::usage::UsageKey;
use bridgeview_store::{
    AgentRef, ContextMode, DecisionId, DecisionKind, MergeMethod, PromptId, SessionId, Stage, TaskId,
    ThreadId,
};
use bridgeview_terminal::input::KeyPress;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args, Parser, Subcommand};

use crate::handoffs::MemoryAction;
use crate::history::{Resume, Search};
use crate::hosts::HostAction;
use crate::output::kinds;
use crate::runs::{RunsAction, Start};
use crate::tasks::TaskAction;
use crate::worktrees::WorktreeAction;

/// One window for many coding agents: terminal grid, lifecycle board and decision queue
#[derive(Parser)]
#[command(name = "bridgeview", version)]
pub struct Arguments {
    /// Act as if started in this folder
    #[arg(short = 'C', global = true, value_name = "DIR")]
    pub directory: Option<PathBuf>,
    /// Run the command on this host. -C is then a folder there
    #[arg(long, global = true, value_name = "NAME")]
    pub host: Option<String>,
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
        /// Add settled agents, other projects and hosts
        #[arg(long)]
        all: bool,
    },
    /// Print a pane's text, also after it has exited
    Screen {
        agent: AgentRef,
        /// Start with the scrollback
        #[arg(long)]
        history: bool,
    },
    /// Type into a pane as you would, with no checks
    Keys {
        agent: AgentRef,
        /// Typed before the keys
        #[arg(long, allow_hyphen_values = true)]
        text: Option<String>,
        /// Such as Enter, Esc, Down, Ctrl+C or Shift+Enter
        #[arg(value_name = "KEY", required_unless_present = "text")]
        keys: Vec<KeyPress>,
    },
    /// Show and drive a pane in this terminal. Shift+PageUp scrolls, and Ctrl+] detaches
    Attach { agent: AgentRef },
    /// Queue a prompt, which is typed once the agent is ready
    Send {
        agent: AgentRef,
        #[arg(allow_hyphen_values = true)]
        text: String,
        /// Return when the agent has received it
        #[arg(long)]
        wait: bool,
    },
    /// Take back a prompt that has not been delivered
    Cancel { prompt: PromptId },
    /// Return when an agent is in one of these stages
    Wait {
        agent: AgentRef,
        #[arg(long, required = true, value_delimiter = ',')]
        stage: Vec<Stage>,
        /// Fail after this long
        #[arg(long, value_name = "SECS", value_parser = seconds)]
        timeout: Option<Duration>,
    },
    /// Show an agent's stage and the events behind it
    Explain { agent: AgentRef },
    /// End an agent's turn
    Interrupt { agent: AgentRef },
    /// End an agent
    Stop { agent: AgentRef },
    /// Start a stopped agent again in the same native session, or open a past session in a pane
    Resume(Resume),
    /// List or search the project's past and live sessions of every CLI, newest first
    History(Search),
    /// Print a session's conversation
    Transcript {
        /// A native id, the start of one, or an agent's name
        session: SessionId,
        /// Show what each tool printed
        #[arg(long)]
        tools: bool,
        /// Only the last entries
        #[arg(long, value_name = "N")]
        last: Option<usize>,
    },
    /// Print a summary of sessions for a fresh agent to go on from
    Handoff {
        /// A native id, the start of one, or an agent's name
        #[arg(value_name = "SESSION", required = true)]
        sessions: Vec<SessionId>,
        /// Make it the project's recall, for `spawn --recall`
        #[arg(long)]
        save: bool,
    },
    /// Hand an agent's work to another provider. A CLI in a pane keeps its name, task and worktree
    Continue {
        agent: AgentRef,
        kind: String,
        /// Passed to the CLI
        #[arg(last = true, value_name = "ARGS")]
        arguments: Vec<String>,
    },
    /// Print the project's recall: the handoff that was saved last
    Recall {
        /// Replace it
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true, conflicts_with = "clear")]
        save: Option<String>,
        #[arg(long)]
        clear: bool,
    },
    /// Search and add to the project's notes
    Memory {
        #[command(subcommand)]
        action: MemoryAction,
    },
    /// Run one prompt with no pane, and print the result
    Run(Start),
    /// List, show and cancel such runs
    Runs {
        #[command(subcommand)]
        action: RunsAction,
    },
    /// Give an agent another name
    Rename { agent: AgentRef, name: String },
    /// Copy an agent's session and uncommitted files into a new worktree
    Fork { agent: AgentRef },
    /// Take a settled agent off the board
    Archive {
        agent: AgentRef,
        /// Put it back
        #[arg(long)]
        undo: bool,
    },
    /// List the open decisions of all projects and hosts, in queue order
    Decisions {
        /// List the closed ones instead, newest first
        #[arg(long)]
        answered: bool,
        #[arg(long, value_name = "N", default_value_t = 50, requires = "answered")]
        limit: u32,
    },
    /// Read and answer the decisions of all projects and hosts, full-screen in this terminal
    Queue,
    /// Print the tokens, the cost and the time that decisions waited, and each account's quota
    Usage {
        /// day, project, task, provider or model
        #[arg(long, value_name = "KEY", default_value = "day")]
        by: UsageKey,
        /// How many days, up to today
        #[arg(long, value_name = "N", default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..=36_500))]
        days: u32,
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
    /// Add, edit, find and import tasks
    Task {
        #[command(subcommand)]
        action: TaskAction,
    },
    /// Give a task to an agent, or to a fresh one like it if it is not free
    Assign {
        task: TaskId,
        agent: AgentRef,
        /// Queue it in this agent's session, free or not
        #[arg(long)]
        reuse: bool,
    },
    /// Show what an agent has changed
    Diff {
        agent: AgentRef,
        /// review: only what you have not viewed. turn: only its last turn
        #[arg(long, value_name = "review|turn")]
        since: Option<Since>,
    },
    /// Mark files as viewed, as the last diff showed them; all of them if none is named
    Viewed {
        agent: AgentRef,
        #[arg(value_name = "FILE")]
        files: Vec<String>,
        /// Take the marks away
        #[arg(long)]
        undo: bool,
    },
    /// Start a comment thread on an agent's changes; `comments --send` sends it
    Comment {
        agent: AgentRef,
        #[arg(value_name = "FILE[:LINE[-LINE]]")]
        place: String,
        #[arg(allow_hyphen_values = true)]
        text: String,
    },
    /// List the comment threads on an agent's changes
    Comments {
        /// Inside a pane, the default is the agent that runs there
        agent: Option<AgentRef>,
        /// Send the unsent comments to the agent
        #[arg(long)]
        send: bool,
    },
    /// Add to a comment thread
    Reply {
        thread: ThreadId,
        #[arg(allow_hyphen_values = true)]
        text: String,
    },
    /// Mark a comment thread as resolved
    Resolve {
        thread: ThreadId,
        /// Open it again
        #[arg(long)]
        undo: bool,
    },
    /// List the turns that an agent's files can be restored to
    Turns { agent: AgentRef },
    /// Restore an agent's files to the end of an earlier turn
    Restore {
        agent: AgentRef,
        /// 0 is the start of its work
        #[arg(required_unless_present = "undo")]
        turn: Option<u32>,
        /// Undo the last restore or discard
        #[arg(long, conflicts_with = "turn")]
        undo: bool,
    },
    /// Discard an agent's change to a file, or the hunk at a line; `restore --undo` brings it back
    Discard {
        agent: AgentRef,
        #[arg(value_name = "FILE[:LINE]")]
        place: String,
    },
    /// Approve an agent's work: commit it, check it, and merge it or open a pull request
    Complete(Complete),
    /// List, review and merge the pull requests that agents' work is in
    Pr {
        #[command(subcommand)]
        action: PullRequestAction,
    },
    /// Rebase an agent's work without the dropped task that it was built on
    Unstack {
        agent: AgentRef,
        /// Make the work that it was built on part of its own change instead
        #[arg(long)]
        keep: bool,
    },
    /// End an agent, and keep its task, files and session for a resume
    Pause { agent: AgentRef },
    /// List the agents that are on the same files, conflict, or fail the check together
    Conflicts,
    /// Keep N agents on the best ready tasks, or turn that off; alone, show how it stands
    Auto(Auto),
    /// List and remove agents' worktrees
    Worktree {
        #[command(subcommand)]
        action: WorktreeAction,
    },
    /// Let the workflow in the project's .bridgeview/config.toml run its commands, until it changes
    Trust {
        /// Only print what waits for your trust
        #[arg(long, conflicts_with = "remove")]
        show: bool,
        /// Withdraw it
        #[arg(long)]
        remove: bool,
    },
    /// From inside a pane: take a ready task
    Claim { task: TaskId },
    /// From inside a pane: name the files that you will change, in place of any named before
    Declare {
        #[arg(value_name = "GLOB", required = true)]
        globs: Vec<String>,
    },
    /// From inside a pane: serve the agent's tools over MCP, on stdin and stdout
    Mcp,
    /// From inside a pane: report a stage
    Signal {
        /// idle, working, needs_input, review, completing or paused
        stage: Stage,
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        note: Option<String>,
        /// With review: what the reviewer should look at first, starting with its file
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        look_first: Vec<String>,
        /// With review: a part of the task that is not done
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        undone: Vec<String>,
    },
    /// From inside a pane: ask a person, wait, and print the answer
    Ask(Ask),
    /// From inside a pane: show the agent that runs here
    Whoami,
    /// Add, list and remove other machines
    Host {
        #[command(subcommand)]
        action: HostAction,
    },
    /// Show a tmux session in a pane; with no name, list those that run an agent
    Adopt {
        #[arg(value_name = "TMUX-SESSION")]
        session: Option<String>,
        /// Adopt every session that the list has
        #[arg(long, conflicts_with = "session")]
        all: bool,
        /// Of another tmux server than the default one
        #[arg(long, short = 'S', value_name = "PATH")]
        socket: Option<PathBuf>,
    },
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
    /// Install a plugin, hooks or skills in a CLI's own folders
    Setup {
        #[arg(help = kinds(|provider| provider.setup.is_some(), "; with --skills, any CLI"))]
        provider: String,
        /// Install the workflow's skills instead; a copy that you have edited is left alone
        #[arg(long, alias = "skill")]
        skills: bool,
        /// Undo it
        #[arg(long)]
        remove: bool,
    },
    /// Print the script that completes commands, agents and tasks in a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    Man { folder: PathBuf },
    /// Add Bridgeview to the desktop's applications, with its icon (Linux)
    Desktop {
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
    #[arg(help = kinds(|_| true, " for any command, one from the configuration, or a preset's label"))]
    pub kind: String,
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub count: u32,
    #[arg(long)]
    pub name: Option<String>,
    /// Start on this task
    #[arg(long, value_name = "ID")]
    pub task: Option<TaskId>,
    /// Send this once the agent is ready
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub prompt: Option<String>,
    /// Work in a worktree of its own, as an agent with a task does by default
    #[arg(long, conflicts_with = "no_worktree")]
    pub worktree: bool,
    /// Work in this checkout
    #[arg(long)]
    pub no_worktree: bool,
    /// Make its worktree from this branch, and merge into it
    #[arg(long, value_name = "BRANCH", conflicts_with = "no_worktree")]
    pub base: Option<String>,
    /// Work on this branch in a worktree. One that exists is never deleted or rewritten
    #[arg(long, value_name = "NAME", conflicts_with = "no_worktree")]
    pub branch: Option<String>,
    /// Give it the tools to start and direct other agents
    #[arg(long)]
    pub lead: bool,
    /// What it is told first: clean, task, curated or immersive
    #[arg(long = "context", value_name = "MODE")]
    pub mode: Option<ContextMode>,
    /// Give it the project's recall, as background
    #[arg(long)]
    pub recall: bool,
    /// Give it this text, as background
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub attach: Option<String>,
    /// Passed to the CLI; for exec, the command
    #[arg(last = true, value_name = "ARGS")]
    pub arguments: Vec<String>,
}

#[derive(Args)]
pub struct Complete {
    pub agent: AgentRef,
    /// Approve these too. All are merged in a working order, and share one run of the check
    #[arg(value_name = "AGENT", conflicts_with_all = ["message", "include", "fingerprint", "cancel", "title", "body"])]
    pub others: Vec<AgentRef>,
    /// The commit message, in place of the task's title and the agent's summary
    #[arg(long, short, value_name = "TEXT", allow_hyphen_values = true, conflicts_with = "cancel")]
    pub message: Option<String>,
    /// Open a pull request, whatever the project's `finish` says
    #[arg(long, conflicts_with = "cancel")]
    pub pull_request: bool,
    /// Merge into the local base, whatever the project's `finish` says
    #[arg(long, conflicts_with_all = ["pull_request", "draft", "title", "body", "cancel"])]
    pub merge: bool,
    /// Open the pull request as a draft
    #[arg(long, conflicts_with = "cancel")]
    pub draft: bool,
    /// The pull request's title, in place of the commit's subject
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, conflicts_with = "cancel")]
    pub title: Option<String>,
    /// Its description, in place of the summary and the repository's template
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, conflicts_with = "cancel")]
    pub body: Option<String>,
    /// Leave the session and its worktree
    #[arg(long)]
    pub keep_session: bool,
    /// In a shared checkout: the doubtful files that are the agent's
    #[arg(long, value_name = "FILE", num_args = 1..)]
    pub include: Vec<String>,
    /// In a shared checkout: leave every doubtful file out
    #[arg(long, conflicts_with = "include")]
    pub only_sure: bool,
    /// Approve only the changes that `diff --json` gave this fingerprint
    #[arg(long)]
    pub fingerprint: Option<String>,
    /// Merge into this branch, in place of the one that the agent started from
    #[arg(long, value_name = "BRANCH")]
    pub onto: Option<String>,
    /// Close the task even if nothing is committed while files have changed
    #[arg(long)]
    pub allow_empty: bool,
    /// Skip the pre-commit, prepare-commit-msg, commit-msg and pre-push hooks
    #[arg(long)]
    pub no_verify: bool,
    /// Stop its merge or check, in place of approving
    #[arg(long, conflicts_with_all = ["keep_session", "include", "only_sure", "fingerprint", "onto", "allow_empty", "no_verify"])]
    pub cancel: bool,
}

#[derive(Args)]
pub struct Auto {
    #[arg(value_name = "N|off", value_parser = count_or_off)]
    pub count: Option<u32>,
    /// Start this kind, whatever the configuration's rules say
    #[arg(long, requires = "count")]
    pub kind: Option<String>,
    /// Take only this epic's tasks
    #[arg(long, value_name = "ID", requires = "count")]
    pub epic: Option<TaskId>,
    /// Passed to the CLI; for exec, the command
    #[arg(last = true, value_name = "ARGS", requires = "kind")]
    pub arguments: Vec<String>,
}

#[derive(Args)]
#[command(group(ArgGroup::new("answer").required(true)))]
pub struct Answer {
    pub id: DecisionId,
    /// Allow once, approve a plan, retry a failed turn, or complete a reviewed task
    #[arg(long, group = "answer")]
    pub allow: bool,
    /// Allow, and save the rule that the decision shows
    #[arg(long, group = "answer")]
    pub always: bool,
    /// Allow, with this one of the CLI's suggestions that the decision lists
    #[arg(long, group = "answer", value_name = "N")]
    pub suggestion: Option<std::num::NonZeroUsize>,
    #[arg(long, group = "answer")]
    pub deny: bool,
    /// Tell the agent why it was denied
    #[arg(long, value_name = "TEXT", conflicts_with_all = ["allow", "always", "suggestion", "choose", "answers"], allow_hyphen_values = true)]
    pub reason: Option<String>,
    /// A label or free text; several for a multiple choice
    #[arg(long, group = "answer", value_name = "TEXT", num_args = 1..)]
    pub choose: Vec<String>,
    /// One list of choices for each question, as in [["SQLite"],["Auth","Search"]]
    #[arg(long, group = "answer", value_name = "JSON")]
    pub answers: Option<String>,
    /// Retry a turn that has run out of quota, once that has been reset
    #[arg(long, group = "answer", conflicts_with_all = ["reason", "alike"])]
    pub after_reset: bool,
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

fn count_or_off(text: &str) -> Result<u32, &'static str> {
    if text.eq_ignore_ascii_case("off") {
        Ok(0)
    } else {
        text.parse().map_err(|_| "expected a number of agents, or off")
    }
}

fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.ok_or_else(|| "expected a number of seconds".into())
}

#[derive(Subcommand)]
pub enum PullRequestAction {
    /// List the pull requests that have not been merged
    List,
    /// Fetch their state now
    Refresh,
    /// Show the commits that a pull request has gained since you reviewed it
    Diff { agent: AgentRef },
    /// Merge a pull request at the commit that you have reviewed, or add it to the merge queue
    Merge {
        agent: AgentRef,
        /// squash, merge or rebase. The default is yours on GitHub
        #[arg(long)]
        method: Option<MergeMethod>,
        /// The head commit, if you have reviewed it elsewhere
        #[arg(long, value_name = "COMMIT")]
        head: Option<String>,
    },
    /// Mark a draft as ready for review
    Ready { agent: AgentRef },
}
