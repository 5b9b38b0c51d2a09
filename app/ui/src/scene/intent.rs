//! What a view asks the shell to do.

use std::path::PathBuf;
use std::sync::Arc;

use bridgeview_api::Command;
use bridgeview_api::config::{Launcher, Setting};
use bridgeview_api::payloads::Note;
use bridgeview_api::requests::{Complete, ResumeSession, Spawn};
use bridgeview_git::RemovalPreview;
use bridgeview_git::forge::Item;
use bridgeview_providers::Description;
use bridgeview_store::review::MergedWork;
use bridgeview_store::{AgentId, ContextMode, DecisionId, Host, ProjectId, SessionId, TaskId};

use super::{Grouping, Period, Tab, Workplace};
use crate::actions::Action;

#[derive(Clone, Debug, PartialEq)]
pub enum Intent {
    /// Only closes the menu.
    Nothing,
    Action(Action),
    Command(Command),
    /// Retries a launch after a warning, with what the user has agreed to.
    Launch(Command, Launch),
    /// Shows an agent's pane, and attaches if it is live.
    Open(AgentId),
    Start {
        launcher: Launcher,
        count: u32,
        task: Option<TaskId>,
    },
    /// Drops a task on an agent, or on the empty slot.
    Drop {
        task: TaskId,
        agent: Option<AgentId>,
    },
    TaskMenu(TaskId),
    OnTask(Action, TaskId),
    Review(AgentId),
    /// Asks for the title and the description of the pull request that this approval opens.
    DescribePullRequest(AgentId, Box<Complete>),
    /// Asks whether to approve, with a pull request or a merge in place of the project's default.
    ChooseFinish {
        agent: AgentId,
        opens_pull_request: bool,
    },
    /// Shows the commits that the agent's pull request has gained since it was reviewed.
    ShowUnreviewed(AgentId),
    OpenLink(String),
    /// Opens the diff of merged work, under this title.
    ShowMerged(ProjectId, String, MergedWork),
    /// Asks how long to snooze the decision.
    Snooze(DecisionId),
    /// Picks the branch for an agent's approval. Without a branch, it asks for one.
    ChooseBase(AgentId, Option<String>),
    /// Lists what would be lost, and asks for confirmation.
    RemoveWorktrees(Vec<RemovalPreview>),
    /// Asks which kind of agent to start, in a picker with this title.
    PickKind(&'static str, Box<Spawn>),
    /// Opens a handoff from these sessions or agents.
    Handoff(Vec<SessionId>),
    Continue(AgentId),
    SearchHistory(String),
    SearchMemory(String),
    ShowNote(Box<Note>),
    Period(Period),
    /// Asks where to resume a session.
    ResumeElsewhere(ResumeSession),
    Project(Option<ProjectId>),
    /// Shows the project's workflow, and asks whether to trust it.
    Trust(ProjectId),
    /// Asks for a folder to open, on this host if one is named.
    AskForFolder(Option<String>),
    HostMenu(String),
    AskForHost,
    AddHost(Host),
    /// Copies this binary to the host, and adds the host if it is new.
    InstallOn(Host),
    Reconnect(String),
    /// Shows a tab of the agent's page.
    Page(AgentId, Tab),
    /// Opens the decision in the centre.
    Read(DecisionId),
    /// Opens the menu of a terminal, or of its agent if the pane is not an agent's own.
    PaneMenu(AgentId),
    /// Opens the composer for a new agent on this task.
    ComposeFor(TaskId),
    Compose(ComposerChoice),
    /// Stores the file for the prompt that is being written.
    Attach(ProjectId, Attachment),
    GridShapeMenu,
    GridShape(Option<[usize; 2]>),
    GroupingMenu,
    Grouping(Grouping),
    Setting(Setting),
    /// Opens a picker with this title, of these labels and what each leads to.
    PickLink(String, Vec<(String, Intent)>),
    /// Sends the commands in order.
    Commands(Vec<Command>),
}

/// What was picked in one of the composer's menus.
#[derive(Clone, Debug, PartialEq)]
pub enum ComposerChoice {
    Project(ProjectId),
    Agent(String),
    Model(Option<String>),
    Mode(Option<&'static str>),
    Workplace(Workplace),
    Context(Option<ContextMode>),
    Count(u32),
    /// The issue or pull request to start from.
    Source(Option<Box<Item>>),
    /// Sends the follow-up, as a slash command or as text.
    Send {
        as_command: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Attachment {
    File(PathBuf),
    Image(Arc<egui::ColorImage>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Dragged {
    Task(TaskId),
    Pane(AgentId),
}

/// What a command would start.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Launch {
    /// The provider kind of each agent.
    pub kinds: Vec<String>,
    pub ignores_memory: bool,
    pub may_set_up: bool,
}

/// Why the user is asked before a launch.
pub enum LaunchWarning {
    Memory(String),
    Setup(Description<'static>),
}
