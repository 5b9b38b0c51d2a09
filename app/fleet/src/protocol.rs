//! The supervisor's protocol: one JSON value a line, over any byte stream. It only ever grows.
//!
//! The supervisor opens with `Hello`. Each `Command` gets one `Response`; after `Watch`, the
//! connection carries `Update`s instead.

use bridgeview_git::RemovalPreview;
use bridgeview_store::history::{Indexing, Query};
use bridgeview_store::{
    Agent, AgentId, Answer, Auto, Decision, DecisionId, Event, Host, NewTask, Project, Task, TaskChange,
    TaskFilter, TaskId,
};
use serde::{Deserialize, Serialize};

use crate::binary::Build;
use crate::context::Briefing;
use crate::runs::NewRun;
use crate::{Environment, Location, Snapshot};

pub(crate) const VERSION: u32 = 1;
pub(crate) const LONGEST_COMMAND: u64 = 8 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    pub protocol: u32,
    pub version: String,
    pub pid: u32,
    pub(crate) build: Build,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spawn {
    pub location: Location,
    pub kind: String,
    pub arguments: Vec<String>,
    /// The label of the preset whose variables and command it gets.
    pub preset: Option<String>,
    pub count: u32,
    pub name: Option<String>,
    pub task: Option<TaskId>,
    pub prompt: Option<String>,
    /// Left open, an agent with a task gets one where it can.
    pub worktree: Option<bool>,
    pub lead: bool,
    /// For a pane with one purpose, such as an editor: its title. It archives itself when it ends well.
    pub purpose: Option<String>,
    pub briefing: Briefing,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Resumption {
    pub session: String,
    /// In place of its own.
    pub folder: Option<String>,
    /// Although it is live in another terminal.
    pub is_forced: bool,
    pub name: Option<String>,
    pub arguments: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resumed {
    Agent(Box<Agent>),
    /// The folder that it had, if that is known.
    FolderGone(Option<String>),
    /// The discovered agent that has it open.
    LiveElsewhere(Box<Agent>),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Approval {
    pub agent: String,
    /// Of the changes that were read. Left out, those that `Diff` showed last.
    pub fingerprint: Option<String>,
    /// Which doubtful files are the agent's. If there are any, this must be given.
    pub include: Option<Vec<String>>,
    pub keep_session: bool,
    /// The branch to merge into, in place of the worktree's base.
    pub onto: Option<String>,
    /// Close the task although nothing is committed and files have changed.
    pub allow_empty: bool,
    pub no_verify: bool,
    /// The large folders that the user was told of. Left out, all that there are.
    pub deletes: Option<Vec<String>>,
}

/// Where an agent is named, an id, a name or a unique prefix will do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    /// Answers with the new agents.
    Spawn(Spawn),
    Resume {
        agent: String,
        /// Although the environment has another account than its launch had.
        #[serde(default)]
        is_forced: bool,
    },
    Stop {
        agent: String,
    },
    /// Answers once the turn has ended.
    Interrupt {
        agent: String,
    },
    Rename {
        agent: String,
        name: String,
    },
    Archive {
        agent: String,
        is_archived: bool,
    },
    /// A CLI is being started by hand in this shell pane. Answers with `Visited`.
    Visit {
        agent: AgentId,
        kind: String,
        arguments: Vec<String>,
        cwd: String,
        group: u32,
    },
    /// Answers with the agent that got the task.
    Assign {
        task: TaskId,
        agent: String,
        reuse: bool,
    },
    /// Answers with the prompt.
    Send {
        agent: String,
        text: String,
    },
    CancelPrompt {
        id: i64,
    },
    /// Answers with the agent if its work is now being completed.
    Answer {
        decision: DecisionId,
        answer: Answer,
    },
    /// Zero seconds wakes it.
    Snooze {
        decision: DecisionId,
        seconds: u32,
    },
    /// The pane that this client's user has before their eyes, for as long as the client runs.
    Behold {
        agent: Option<AgentId>,
    },
    /// A person is at this pane: its reply is read, and its own dialogs must show.
    Attend {
        agent: String,
    },
    MarkRead {
        agent: String,
    },
    /// Swaps the places of two agents in the grid.
    Swap {
        agent: AgentId,
        other: AgentId,
    },
    AddProject {
        project: String,
    },
    AddTask {
        project: String,
        task: NewTask,
    },
    /// Accepts what agents have proposed or changed in it.
    AcceptTask {
        task: TaskId,
    },
    CloseTask {
        task: TaskId,
    },
    ReleaseTask {
        task: TaskId,
    },
    EditTask {
        task: TaskId,
        change: TaskChange,
    },
    ReopenTask {
        task: TaskId,
    },
    /// Answers with a report. With no file, the project's offer is declined.
    ImportTasks {
        project: String,
        file: Option<String>,
    },
    /// An agent takes a task by itself, with no prompt.
    Claim {
        task: TaskId,
        agent: String,
    },
    Declare {
        agent: String,
        globs: Vec<String>,
    },
    /// Answers with the project's live agents, after a fresh look at their files.
    Survey {
        project: String,
    },
    /// Answers with its `Changes`.
    Diff {
        agent: String,
    },
    /// Answers with the agent, whose `completion` then tells how it goes.
    Complete(Approval),
    /// Stops its completion or its trial, and answers with the agent.
    CancelCompletion {
        agent: String,
    },
    Pause {
        agent: String,
    },
    /// Answers with the project. With no `auto` it is turned off.
    Auto {
        project: String,
        auto: Option<Auto>,
    },
    /// `text` is the project's `untrusted`, as the user has read it. None withdraws the trust.
    Trust {
        project: String,
        text: Option<String>,
    },
    /// Answers with the `RemovalPreview` of each.
    Worktrees {
        project: String,
    },
    /// Removes it if that loses just what is listed here. Answers with the same.
    RemoveWorktree(Box<RemovalPreview>),
    /// Answers with `Resumed`.
    ResumeSession(Resumption),
    /// Hands an agent's work to another provider, and answers with the agent that goes on with it.
    Continue {
        agent: String,
        kind: String,
        arguments: Vec<String>,
        preset: Option<String>,
    },
    /// With no text it is cleared.
    SaveRecall {
        project: String,
        text: Option<String>,
    },
    AddNote {
        project: String,
        text: String,
    },
    /// Answers with the run as soon as it has started.
    StartRun(NewRun),
    CancelRun {
        project: String,
        id: String,
    },
    /// Answers with the agent whose pane shows the session. `host` is for the window, which routes by it.
    Adopt {
        host: Option<String>,
        socket: Option<String>,
        session: String,
    },
    /// Answers with the host.
    AddHost(Host),
    RemoveHost {
        name: String,
    },
    /// Answers with the `Fate` of the command that had this token.
    Settle {
        token: String,
    },
    DismissProblems,
    Shutdown {
        agents: bool,
    },

    /// Answers with the `Actor` that this client counts as.
    Actor,
    Agent {
        agent: String,
    },
    Agents,
    Decisions,
    ClosedDecisions {
        limit: u32,
    },
    Task {
        task: TaskId,
    },
    Tasks,
    FindTasks(TaskFilter),
    Project {
        project: String,
    },
    Prompt {
        id: i64,
    },
    /// Answers with `Findings`. Unless it `waits`, they are those of the index as it stands.
    History {
        query: Query,
        waits: bool,
    },
    Session {
        session: String,
    },
    Transcript {
        session: String,
    },
    /// Each source is a session or an agent.
    Handoff {
        sources: Vec<String>,
    },
    Recall {
        project: String,
    },
    Notes {
        project: String,
        text: String,
        limit: u32,
    },
    /// Of one project, or of all.
    Runs {
        project: Option<String>,
    },
    Run {
        project: String,
        id: String,
    },
    Hosts,
    /// Answers with its `Location`.
    Locate {
        folder: String,
    },
    /// Those that run an agent CLI, or are JAT's.
    TmuxSessions {
        host: Option<String>,
        socket: Option<String>,
    },
    Problems,
    Events {
        agent: Option<String>,
        limit: u32,
    },
    /// `after_event` replays the log from there, so that a reconnecting reader misses nothing.
    Watch {
        after_event: Option<i64>,
    },
}

/// What to run in place of the CLI as it was typed.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Visited {
    pub command: Vec<String>,
    pub environment: Vec<(String, std::ffi::OsString)>,
}

impl Command {
    /// Whether it may start an agent or a check, which then gets the client's environment.
    pub fn launches(&self) -> bool {
        matches!(
            self,
            Self::Spawn(_)
                | Self::Resume { .. }
                | Self::Assign { .. }
                | Self::Complete(_)
                | Self::Auto { .. }
                | Self::ResumeSession(_)
                | Self::Continue { .. }
                | Self::StartRun(_)
                | Self::Adopt { .. }
                | Self::TmuxSessions { .. }
        )
    }

    /// Whether a client that lost its answer needs to know if it was carried out.
    pub fn changes_things(&self) -> bool {
        let may_be_repeated = matches!(
            self,
            Self::Actor
                | Self::Agent { .. }
                | Self::Agents
                | Self::Decisions
                | Self::ClosedDecisions { .. }
                | Self::Task { .. }
                | Self::Tasks
                | Self::FindTasks(_)
                | Self::Project { .. }
                | Self::Prompt { .. }
                | Self::Recall { .. }
                | Self::Runs { .. }
                | Self::Run { .. }
                | Self::Hosts
                | Self::Locate { .. }
                | Self::TmuxSessions { .. }
                | Self::Problems
                | Self::Events { .. }
                | Self::Watch { .. }
                | Self::Survey { .. }
                | Self::Diff { .. }
                | Self::Worktrees { .. }
                | Self::Settle { .. }
                | Self::Behold { .. }
                | Self::Attend { .. }
                | Self::MarkRead { .. }
                | Self::Shutdown { .. }
        );
        !may_be_repeated && !self.reads_history()
    }

    /// Whether it needs to know where the client's CLIs keep their files.
    pub fn reads_history(&self) -> bool {
        matches!(
            self,
            Self::History { .. }
                | Self::Session { .. }
                | Self::Transcript { .. }
                | Self::Handoff { .. }
                | Self::Notes { .. }
        )
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Envelope {
    pub command: Command,
    #[serde(default)]
    pub environment: Environment,
    /// With one, it is carried out once at most, and `Settle` tells what became of it.
    #[serde(default)]
    pub token: Option<String>,
    /// The agent that the client says it acts as. Saying so can only lose it rights.
    #[serde(default)]
    pub acts_as: Option<String>,
}

impl Envelope {
    pub fn new(command: Command, environment: Environment, token: Option<String>) -> Self {
        Self { command, environment, token, acts_as: crate::access::claimed_agent() }
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Fate {
    Answered(Result<serde_json::Value, String>),
    UnderWay,
    /// A supervisor began it, and ended.
    Interrupted,
    /// It will be refused if it still comes.
    NeverArrived,
}

pub(crate) type Response = Result<Box<serde_json::value::RawValue>, String>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Update {
    /// The first on every connection.
    Snapshot(Box<Snapshot>),
    Agent(Box<Agent>),
    AgentGone(AgentId),
    Indexing(Indexing),
    Hosts(Vec<Host>),
    Tasks(Vec<Task>),
    Decisions(Vec<Decision>),
    Projects(Vec<Project>),
    Problems(Vec<String>),
    Event(Event),
}

pub(crate) fn line(message: &impl Serialize) -> String {
    serde_json::to_string(message).expect("messages are plain data") + "\n"
}
