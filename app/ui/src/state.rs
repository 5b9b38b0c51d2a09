//! What the window itself remembers, and what views are given to draw from.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result};
use bridgeview_fleet::config::{Config, Launcher};
use bridgeview_fleet::context::Note;
use bridgeview_fleet::protocol::{Command, Resumption, Spawn};
use bridgeview_fleet::{Home, Location, Snapshot};
use bridgeview_git::RemovalPreview;
use bridgeview_store::{Agent, AgentId, Host, Task, TaskId};
use egui::Rect;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::actions::Action;
use crate::keymap::Keymap;
use crate::link::Launch;
use crate::overlays::{HandoffDraft, Overlay, TaskForm};
use crate::tokens::Tokens;
use crate::views::{Anchor, Backlog, History, OpenTasks, Period, QueueState, Review};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum View {
    Board,
    Tasks,
    Review,
    History,
    #[default]
    #[serde(other)]
    Grid,
}

/// Where keys go, unless a dialog or a text field has them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Focus {
    /// The view in the middle.
    #[default]
    Agents,
    /// Attached to the selected agent's pane.
    Pane,
    Tasks,
    Queue,
}

/// What survives a restart, in `layout.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Layout {
    pub window: [f32; 2],
    pub view: View,
    pub project: Option<String>,
    pub selected: Option<AgentId>,
    pub zoomed: bool,
    /// Added to the configured font size.
    pub text_zoom: f32,
    /// For each shape of grid, such as `2x3`: where its columns and rows are divided, from 0 to 1.
    pub splits: BTreeMap<String, [Vec<f32>; 2]>,
    /// When the user last touched the window.
    pub last_input: Option<Timestamp>,
    /// Agents that were cut off before this are not offered again.
    pub resume_offered: Option<Timestamp>,
    /// Those of reviews that have not been sent.
    pub comments: BTreeMap<AgentId, Vec<(Anchor, String)>>,
}

impl Default for Layout {
    fn default() -> Self {
        Self {
            window: [1440.0, 900.0],
            view: View::Grid,
            project: None,
            selected: None,
            zoomed: false,
            text_zoom: 0.0,
            splits: BTreeMap::new(),
            last_input: None,
            resume_offered: None,
            comments: BTreeMap::new(),
        }
    }
}

impl Layout {
    /// Nothing in it is worth refusing to open for.
    pub fn load(home: &Home) -> Self {
        let layout: Self = std::fs::read(home.layout())
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .unwrap_or_default();
        Self { window: layout.window.map(|side| side.clamp(400.0, 4096.0)), ..layout }
    }

    pub fn save(&self, home: &Home) -> Result<()> {
        let draft = home.layout().with_extension(std::process::id().to_string());
        let saved = std::fs::write(&draft, serde_json::to_vec(self)?)
            .and_then(|()| std::fs::rename(draft, home.layout()));
        saved.context("cannot save the layout")
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Intent {
    Action(Action),
    Command(Command),
    /// One that met an objection, with what the user has agreed to since.
    Launch(Command, Launch),
    /// Shows an agent's pane, and attaches if it is live.
    Open(AgentId),
    Start {
        launcher: Launcher,
        count: u32,
        task: Option<TaskId>,
    },
    /// On an agent, or on the empty slot.
    Drop {
        task: TaskId,
        agent: Option<AgentId>,
    },
    TaskMenu(TaskId),
    OnTask(Action, TaskId),
    Review(AgentId),
    /// Picks the branch for an agent's approval. With none, it asks which.
    ChooseBase(AgentId, Option<String>),
    /// Lists what would be lost, and asks.
    RemoveWorktrees(Vec<RemovalPreview>),
    /// Asks which kind of agent, under this title.
    PickKind(&'static str, Box<Spawn>),
    /// Of sessions or agents.
    Handoff(Vec<String>),
    Continue(AgentId),
    SearchHistory(String),
    SearchMemory(String),
    ShowNote(Box<Note>),
    Period(Period),
    /// Asks where to resume a session.
    ResumeElsewhere(Resumption),
    Project(Option<String>),
    /// On this host, if one is named.
    AskForFolder(Option<String>),
    HostMenu(String),
    AskForHost,
    AddHost(Host),
    Reconnect(String),
    /// In turn.
    Commands(Vec<Command>),
    OpenFolder(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Dragged {
    Task(TaskId),
    Pane(AgentId),
}

const SECONDS_TO_GLANCE: f64 = 4.0;
pub const SECONDS_TO_PONDER: f64 = 20.0;

pub struct Toast {
    pub text: String,
    pub is_error: bool,
    pub seconds: f64,
    pub since: Option<f64>,
}

#[derive(Default)]
pub struct State {
    pub layout: Layout,
    /// Where the window was started, or the folder opened since.
    pub location: Location,
    pub focus: Focus,
    pub task: Option<TaskId>,
    pub queue: QueueState,
    pub overlay: Option<Overlay>,
    /// Kept while its dialog is closed, so that nothing typed is lost.
    pub task_form: TaskForm,
    pub task_edit: TaskForm,
    pub task_comments: HashMap<TaskId, String>,
    pub backlog: Backlog,
    /// Until the tasks change.
    pub open_tasks: Option<OpenTasks>,
    /// Of the cards on the board, as last drawn.
    pub card_heights: HashMap<AgentId, f32>,
    pub history: History,
    pub handoff: HandoffDraft,
    pub reviews: HashMap<AgentId, Review>,
    /// The projects whose workflow is not to be asked about again in this window.
    pub distrusted: Vec<String>,
    pub follow_ups: HashMap<AgentId, String>,
    /// The text field that is to get the focus when it is next drawn.
    pub field_to_focus: Option<egui::Id>,
    /// The selection moved by keyboard, so it must be scrolled into view.
    pub reveal: bool,
    /// Where each agent was last drawn, for moving by direction.
    pub places: Vec<(AgentId, Rect)>,
    /// The panes attached last and before that.
    pub recent: [Option<AgentId>; 2],
    /// The pane that a jump to the queue left.
    pub came_from: Option<AgentId>,
    pub prefix_pending: bool,
    /// A click has come since the last key.
    pub uses_pointer: bool,
    /// Unlike egui's, it outlasts the release.
    pub pressed_at: egui::Pos2,
    /// A pane is starting, to be typed in. Until then single keys go nowhere.
    pub awaits_pane: bool,
    /// A dialog has opened and has not been drawn yet.
    pub is_dialog_new: bool,
    /// Why keys that were meant for a field or a dialog go nowhere, until Esc, a chord or a click.
    pub keys_astray: Option<&'static str>,
    pub toasts: Vec<Toast>,
    /// For one frame. The first banner that can be dismissed takes it.
    pub dismisses_banner: bool,
    /// By host, whether it can be reached. One that is being tried for the first time is not here.
    pub links: HashMap<String, Result<(), String>>,
    pub offline: Option<String>,
    pub settings_problem: Option<String>,
    pub loaded: bool,
}

impl State {
    pub fn toast(&mut self, text: impl Into<String>, is_error: bool) {
        let seconds = if is_error { SECONDS_TO_PONDER } else { SECONDS_TO_GLANCE };
        self.show(Toast { text: text.into(), is_error, seconds, since: None });
    }

    pub fn show(&mut self, toast: Toast) {
        self.toasts.retain(|other| other.text != toast.text);
        self.toasts.push(toast);
        self.toasts.drain(..self.toasts.len().saturating_sub(3));
    }

    /// What is typed next was meant for it, and must not act as commands or reach a pane.
    pub fn nothing_has_opened(&mut self) {
        self.keys_astray = (!self.uses_pointer).then_some("nothing has opened for them");
    }

    pub fn attached(&self) -> Option<&AgentId> {
        self.layout.selected.as_ref().filter(|_| self.focus == Focus::Pane)
    }

    pub fn is_selected(&self, agent: &Agent) -> bool {
        self.layout.selected.as_ref() == Some(&agent.id)
    }

    /// Where new agents and tasks go.
    pub fn target(&self) -> Location {
        match &self.layout.project {
            Some(project) if *project != self.location.project => Location::of_project(project),
            _ => self.location.clone(),
        }
    }

    pub fn shows(&self, project: &str) -> bool {
        self.layout.project.as_deref().is_none_or(|picked| picked == project)
    }
}

/// All that a view may read, the window's own state, and the intents that it adds to.
pub struct Scene<'a> {
    pub snapshot: &'a Snapshot,
    pub config: &'a Config,
    pub keymap: &'a Keymap,
    pub tokens: Tokens,
    pub state: &'a mut State,
    pub intents: &'a mut Vec<Intent>,
}

impl<'a> Scene<'a> {
    pub fn act(&mut self, action: Action) {
        self.intents.push(Intent::Action(action));
    }

    pub fn command(&mut self, command: Command) {
        self.intents.push(Intent::Command(command));
    }

    /// Of the project that new agents and tasks go to.
    pub fn target_name(&self) -> String {
        self.snapshot.project_name(&self.state.target().project).into()
    }

    /// The Tasks view shows no agent but the selected task's, and changes none unasked.
    pub fn agent_for(&self, action: Action) -> Option<&'a Agent> {
        match (self.state.layout.view, self.state.focus) {
            (View::Tasks, Focus::Agents) if action.changes_an_agent() => None,
            (View::Tasks, Focus::Agents) => {
                self.snapshot.agent(self.snapshot.task(self.state.task.as_ref()?)?.agent_id.as_ref()?)
            }
            _ => self.selected(),
        }
    }

    pub fn select(&mut self, agent: &Agent) {
        (self.state.layout.selected, self.state.focus) = (Some(agent.id.clone()), Focus::Agents);
    }

    /// Those of the picked project, or of all.
    pub fn agents(&self) -> Vec<&'a Agent> {
        let is_shown = |agent: &&Agent| !agent.archived || self.state.is_selected(agent);
        self.snapshot
            .agents
            .iter()
            .filter(|agent| self.state.shows(&agent.project))
            .filter(is_shown)
            .collect()
    }

    /// Live agents of ours, and a settled one for as long as it is selected.
    pub fn panes(&self) -> Vec<&'a Agent> {
        let mut agents = self.agents();
        agents.retain(|agent| {
            !agent.discovered && (!agent.stage.is_settled() || self.state.is_selected(agent))
        });
        agents
    }

    pub fn selected(&self) -> Option<&'a Agent> {
        self.snapshot.agent(self.state.layout.selected.as_ref()?)
    }

    pub fn task_of(&self, agent: &Agent) -> Option<&'a Task> {
        self.snapshot.task(agent.task.as_ref()?)
    }

    pub fn kind_label(&self, agent: &'a Agent) -> &'a str {
        agent.preset.as_deref().unwrap_or_else(|| self.config.label(&agent.kind, &agent.arguments))
    }

    /// Those that were live when the machine stopped.
    pub fn cut_off(&self) -> Vec<&'a Agent> {
        self.snapshot.agents.iter().filter(|agent| agent.cut_off && !agent.archived).collect()
    }
}
