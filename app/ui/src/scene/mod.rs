//! What a view is given to draw from: the snapshot, what all views share, and its own state.

mod focus;
mod intent;
mod layout;
mod period;

use std::collections::HashMap;

use bridgeview_api::config::Config;
use bridgeview_api::{Command, Location, Snapshot};
use bridgeview_store::{Agent, AgentId, ProjectId, Task, TaskId};
use egui::Rect;

pub use self::focus::{Focus, Region};
pub use self::intent::{Dragged, Intent, Launch, LaunchWarning};
pub use self::layout::{Anchor, Layout, View};
pub use self::period::{Period, today};
use crate::actions::Action;
use crate::keymap::Keymap;
use crate::tokens::Tokens;

const TOAST_SECONDS: f64 = 4.0;
pub const LONG_TOAST_SECONDS: f64 = 20.0;

pub struct Toast {
    pub text: String,
    pub is_error: bool,
    pub seconds: f64,
    pub since: Option<f64>,
}

/// What all views share: the selection, the focus and messages.
#[derive(Default)]
pub struct State {
    pub layout: Layout,
    /// Where the window was started, or the folder opened since.
    pub location: Location,
    pub focus: Focus,
    pub task: Option<TaskId>,
    /// The selection moved by keyboard, so it must be scrolled into view.
    pub reveal: bool,
    /// Where each agent was last drawn, for moving the selection by direction.
    pub places: Vec<(AgentId, Rect)>,
    pub toasts: Vec<Toast>,
}

/// Connection and loading state, which only backend events change.
#[derive(Default)]
pub struct Status {
    /// Whether each host is reachable. A host has no entry during its first connection attempt.
    pub links: HashMap<String, Result<(), String>>,
    pub offline: Option<String>,
    pub settings_problem: Option<String>,
    pub loaded: bool,
}

impl State {
    pub fn toast(&mut self, text: impl Into<String>, is_error: bool) {
        let seconds = if is_error { LONG_TOAST_SECONDS } else { TOAST_SECONDS };
        self.show(Toast { text: text.into(), is_error, seconds, since: None });
    }

    pub fn show(&mut self, toast: Toast) {
        self.toasts.retain(|other| other.text != toast.text);
        self.toasts.push(toast);
        self.toasts.drain(..self.toasts.len().saturating_sub(3));
    }

    pub fn attached(&self) -> Option<&AgentId> {
        self.layout.selected.as_ref().filter(|_| self.focus.region() == Region::Pane)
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

    pub fn shows(&self, project: &ProjectId) -> bool {
        self.layout.project.as_ref().is_none_or(|picked| picked == project)
    }
}

/// `S` is the feature's own state, so that no view can reach another's.
pub struct Scene<'a, S> {
    pub snapshot: &'a Snapshot,
    pub status: &'a Status,
    pub config: &'a Config,
    pub keymap: &'a Keymap,
    pub tokens: Tokens,
    /// Whether a dialog was open at the start of the frame.
    pub has_dialog: bool,
    /// Where the pointer was last pressed. Unlike egui's value, this is kept after the release.
    pub pressed_at: egui::Pos2,
    pub state: &'a mut State,
    pub own: &'a mut S,
    pub intents: &'a mut Vec<Intent>,
}

impl<'a, S> Scene<'a, S> {
    /// The scene of the feature whose state `part` picks.
    pub fn of<T>(&mut self, part: impl FnOnce(&mut S) -> &mut T) -> Scene<'_, T> {
        let Self { snapshot, status, config, keymap, tokens, has_dialog, pressed_at, .. } = *self;
        Scene {
            snapshot,
            status,
            config,
            keymap,
            tokens,
            has_dialog,
            pressed_at,
            state: self.state,
            own: part(self.own),
            intents: self.intents,
        }
    }

    pub fn act(&mut self, action: Action) {
        self.intents.push(Intent::Action(action));
    }

    pub fn command(&mut self, command: impl Into<Command>) {
        self.intents.push(Intent::Command(command.into()));
    }

    /// The name of the project that new agents and tasks go to.
    pub fn target_name(&self) -> String {
        self.snapshot.project_name(&self.state.target().project)
    }

    /// In the Tasks view an action applies only to the selected task's agent, and only if it cannot change
    /// that agent without confirmation.
    pub fn agent_for(&self, action: Action) -> Option<&'a Agent> {
        match (self.state.layout.view, self.state.focus.region()) {
            (View::Tasks, Region::Agents) if action.changes_agent() => None,
            (View::Tasks, Region::Agents) => {
                self.snapshot.agent(self.snapshot.task(self.state.task.as_ref()?)?.agent_id.as_ref()?)
            }
            _ => self.selected(),
        }
    }

    pub fn select(&mut self, agent: &Agent) {
        self.state.layout.selected = Some(agent.id.clone());
        self.state.focus.set(Region::Agents);
    }

    /// Returns the agents of the picked project, or of all projects.
    pub fn agents(&self) -> Vec<&'a Agent> {
        let is_shown = |agent: &&Agent| !agent.archived || self.state.is_selected(agent);
        self.snapshot
            .agents
            .iter()
            .filter(|agent| self.state.shows(&agent.project))
            .filter(is_shown)
            .collect()
    }

    /// Returns the live agents that Bridgeview started, and a settled one while it is selected.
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

    /// Returns the agents that were live when the machine stopped.
    pub fn cut_off(&self) -> Vec<&'a Agent> {
        self.snapshot.agents.iter().filter(|agent| agent.cut_off && !agent.archived).collect()
    }
}
