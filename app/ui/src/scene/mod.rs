//! What a view is given to draw from: the snapshot, what all views share, and its own state.

mod focus;
mod group;
mod intent;
mod layout;
mod period;
mod toasts;

use std::collections::{HashMap, HashSet};

use bridgeview_api::config::Config;
use bridgeview_api::{Command, Location, Snapshot};
use bridgeview_store::{Agent, AgentId, Decision, DecisionId, PaneRole, ProjectId, Task, TaskId};
use egui::Rect;

pub use self::focus::{Focus, Region};
pub use self::group::Group;
pub use self::intent::{Attachment, ComposerChoice, Dragged, Intent, Launch, LaunchWarning};
pub use self::layout::{
    GridFilter, Grouping, LaunchChoices, Layout, PlanComments, SidePanel, Tab, View, Workplace,
};
pub use self::period::{Period, today};
use self::toasts::Toasts;
use crate::actions::Action;
use crate::keymap::Keymap;
use crate::tokens::Tokens;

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
    pub toasts: Toasts,
    /// These narrow the sidebar, the board and the grid alike.
    pub filter: String,
    pub group_filter: Option<Group>,
    /// The agents that are ticked on the board.
    pub marked: Vec<AgentId>,
    /// The agents that have a place in the grid.
    pub in_grid: HashSet<AgentId>,
    /// The pane that the page's tab shows in place of the agent's own.
    pub companion: Option<AgentId>,
    /// The decision that is open in the Conversation tab.
    pub reading: Option<DecisionId>,
    /// The view that the agent's page and the settings go back to.
    pub back: View,
    /// The diff of merged work covers the view.
    pub shows_merged_work: bool,
    pub removed_projects: Vec<ProjectId>,
    /// Where the agent CLIs were last looked for, and the kinds that were not found.
    pub searched_for_clis: Option<Location>,
    pub missing_kinds: Option<Vec<String>>,
}

/// Connection and loading state, which only backend events change.
#[derive(Default)]
pub struct Status {
    /// What was typed for a pane that is still starting.
    pub held_text: String,
    /// Whether each host is reachable. A host has no entry during its first connection attempt.
    pub links: HashMap<String, Result<(), String>>,
    pub offline: Option<String>,
    pub settings_problem: Option<String>,
    pub loaded: bool,
}

impl State {
    pub fn toast(&mut self, text: impl Into<String>, is_error: bool) {
        self.toasts.add(text.into(), is_error);
    }

    /// The pane that gets the keys while one is attached.
    pub fn pane(&self) -> Option<&AgentId> {
        match self.layout.view == View::Agent && self.layout.tab.role().is_some() {
            true => self.companion.as_ref(),
            false => self.layout.selected.as_ref(),
        }
    }

    pub fn attached(&self) -> Option<&AgentId> {
        self.pane().filter(|_| self.focus.region() == Region::Pane)
    }

    pub fn show_view(&mut self, view: View) {
        if !matches!(self.layout.view, View::Agent | View::Settings) {
            self.back = self.layout.view;
        }
        self.layout.view = view;
    }

    pub fn is_filtered(&self) -> bool {
        self.group_filter.is_some() || !self.filter.trim().is_empty()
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
            && !self.removed_projects.contains(project)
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

    /// Shows a tab of the agent's page, without attaching.
    pub fn show_page(&mut self, agent: &Agent, tab: Tab) {
        self.state.layout.project.take_if(|picked| *picked != agent.project);
        self.select(agent);
        self.state.show_view(View::Agent);
        self.state.layout.tab = tab;
        self.state.companion =
            tab.role().and_then(|role| self.companion(agent, role)).map(|pane| pane.id.clone());
    }

    pub fn companion(&self, agent: &Agent, role: PaneRole) -> Option<&'a Agent> {
        let is_it =
            |pane: &&Agent| pane.companion.as_ref().is_some_and(|it| it.agent == agent.id && it.role == role);
        self.snapshot.agents.iter().rfind(is_it)
    }

    /// A pane whose agent is gone or archived has no page to show on, and so counts as an agent.
    pub fn owner_of(&self, pane: &Agent) -> Option<&'a Agent> {
        let owner = self.snapshot.agent(&pane.companion.as_ref()?.agent)?;
        (!owner.archived || self.state.is_selected(owner)).then_some(owner)
    }

    /// Returns the agents of the picked project, or of all projects.
    pub fn agents(&self) -> Vec<&'a Agent> {
        let is_shown = |agent: &&Agent| {
            (!agent.archived || self.state.is_selected(agent))
                && self.state.shows(&agent.project)
                && !(agent.is_companion() && self.owner_of(agent).is_some())
        };
        self.snapshot.agents.iter().filter(is_shown).collect()
    }

    /// Returns those of `agents` that pass the filters.
    pub fn filtered_agents(&self) -> Vec<&'a Agent> {
        let mut agents = self.agents();
        if let Some(group) = self.state.group_filter {
            agents.retain(|agent| Group::of(self.snapshot, agent) == group);
        }
        let words = self.state.filter.to_lowercase();
        if !words.trim().is_empty() {
            agents.retain(|agent| {
                let project = self.snapshot.project_name(&agent.project);
                let title = self.title_of(agent);
                let text = [
                    title,
                    &agent.name,
                    &project,
                    self.kind_label(agent),
                    agent.branch.as_deref().unwrap_or_default(),
                ];
                let text = text.join(" ").to_lowercase();
                words.split_whitespace().all(|word| text.contains(word))
            });
        }
        agents
    }

    /// Returns the agents in the grid, the pinned ones first.
    pub fn panes(&self) -> Vec<&'a Agent> {
        let mut agents = Vec::from_iter(
            self.snapshot.agents.iter().filter(|agent| self.state.in_grid.contains(&agent.id)),
        );
        agents.sort_by_key(|agent| !self.state.layout.pinned.contains(&agent.id));
        agents
    }

    /// Returns the title of the agent's task, or else of its session, or else its name.
    pub fn title_of(&self, agent: &'a Agent) -> &'a str {
        let completed = || self.snapshot.task(agent.completion.as_ref()?.task.as_ref()?);
        let task = self.task_of(agent).or_else(completed);
        task.map(|task| &task.title).or(agent.title.as_ref()).unwrap_or(&agent.name)
    }

    /// The decision that the agent's page shows in full.
    pub fn decision_being_read(&self) -> Option<&'a Decision> {
        let id = self.state.reading.as_ref().filter(|_| self.state.layout.shows_tab(Tab::Conversation))?;
        let decision = self.snapshot.decisions.iter().find(|decision| decision.id == *id)?;
        (self.state.layout.selected.as_ref() == Some(&decision.agent_id)).then_some(decision)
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
