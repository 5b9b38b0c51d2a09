//! The agents in the sidebar, grouped by project with the most urgent first.

use std::collections::{HashMap, HashSet};

use bridgeview_store::{Agent, AgentId, ProjectId, Stage};
use egui::{Id, ScrollArea, Sense, Ui};

use super::SidebarState;
use crate::actions::Action;
use crate::features::wording::{age_in_hours, short_age, stage_name};
use crate::features::{drag, status};
use crate::scene::{Group, Intent, Scene, Tab, View};
use crate::tokens::{GAP, ICON, RADIUS, ROW};
use crate::widgets::{Icon, is_pointer_active, outline, row, scroll_to_row, visible_rows};

#[derive(Default)]
pub struct AgentList {
    /// The group that each agent is sorted by. It does not change while the pointer is over the list.
    sorted_as: HashMap<AgentId, Group>,
    collapsed: HashSet<ProjectId>,
    /// The projects that list all their agents, even if those do not fit.
    expanded: HashSet<ProjectId>,
    /// The agent that the list has last scrolled to.
    followed: Option<AgentId>,
}

enum Row<'a> {
    Project(&'a [(&'a Agent, Group)]),
    Agent(&'a Agent),
    More(&'a ProjectId, usize),
}

pub fn by_project<'a>(ui: &Ui, scene: &mut Scene<'a, SidebarState>) -> Vec<Vec<(&'a Agent, Group)>> {
    let mut agents = Vec::from_iter(
        scene.filtered_agents().into_iter().map(|agent| (agent, Group::of(scene.snapshot, agent))),
    );
    let sorted_as = &mut scene.own.agents.sorted_as;
    let has_changes =
        agents.iter().any(|(agent, group)| sorted_as.get(&agent.id).is_some_and(|held| held != group));
    if is_pointer_active(ui, ui.max_rect(), has_changes) {
        agents
            .iter_mut()
            .for_each(|(agent, group)| *group = *sorted_as.entry(agent.id.clone()).or_insert(*group));
    } else {
        sorted_as.clear();
    }
    agents.retain(|(agent, group)| {
        *group != Group::Done || scene.state.is_selected(agent) || scene.state.is_filtered()
    });
    let place =
        |agent: &Agent| scene.snapshot.projects.iter().position(|project| project.path == agent.project);
    agents.sort_by_cached_key(|(agent, group)| (place(agent), *group));
    agents.chunk_by(|one, other| one.0.project == other.0.project).map(Vec::from).collect()
}

/// Where not all agents fit in `room` rows, each project lists those that need input and an equal share of the rest.
fn rows<'a>(
    scene: &Scene<'_, SidebarState>,
    projects: &'a [Vec<(&'a Agent, Group)>],
    room: usize,
) -> Vec<Row<'a>> {
    let list = &scene.own.agents;
    let count_with = |agents: &[(&Agent, Group)], share: usize| {
        let project = &agents[0].0.project;
        let count = agents.iter().filter(|(_, group)| *group == Group::NeedsYou).count() + share;
        match () {
            _ if list.collapsed.contains(project) => 0,
            _ if list.expanded.contains(project) || count + 1 >= agents.len() => agents.len(),
            _ => count,
        }
    };
    let height_with = |share: usize| -> usize {
        let height = |agents: &Vec<_>| 1 + (count_with(agents, share) + 1).min(agents.len());
        projects
            .iter()
            .map(|agents| if list.collapsed.contains(&agents[0].0.project) { 1 } else { height(agents) })
            .sum()
    };
    let share = (0..=room).rfind(|share| height_with(*share) <= room).unwrap_or(0);
    let mut rows = Vec::new();
    for agents in projects {
        let project = &agents[0].0.project;
        let (listed, rest) = agents.split_at(count_with(agents, share));
        let selected = rest.iter().find(|(agent, _)| scene.state.is_selected(agent));
        rows.push(Row::Project(agents));
        if !list.collapsed.contains(project) {
            // The selected agent takes the last place, unless that one needs input.
            let gives_way =
                selected.is_some() && listed.last().is_some_and(|(_, group)| *group != Group::NeedsYou);
            let shown =
                Vec::from_iter(listed[..listed.len() - usize::from(gives_way)].iter().chain(selected));
            rows.extend(shown.iter().map(|(agent, _)| Row::Agent(agent)));
            rows.extend((shown.len() < agents.len()).then(|| Row::More(project, agents.len() - shown.len())));
        }
    }
    rows
}

pub fn show(
    ui: &mut Ui,
    scene: &mut Scene<'_, SidebarState>,
    projects: &[Vec<(&Agent, Group)>],
    room: usize,
) {
    let rows = rows(scene, projects, room);
    ScrollArea::vertical().auto_shrink(false).min_scrolled_height(ROW).show(ui, |ui| {
        if scene.own.agents.followed != scene.state.layout.selected {
            scene.own.agents.followed.clone_from(&scene.state.layout.selected);
            let is_selected =
                |row: &Row<'_>| matches!(row, Row::Agent(agent) if scene.state.is_selected(agent));
            rows.iter().position(is_selected).into_iter().for_each(|place| scroll_to_row(ui, 0, place));
        }
        visible_rows(ui, ROW, &rows, |ui, row| match row {
            Row::Project(agents) => project_row(ui, scene, agents),
            Row::Agent(agent) => agent_row(ui, scene, agent),
            Row::More(project, count) => more_row(ui, scene, project, *count),
        });
    });
}

fn project_row(ui: &mut Ui, scene: &mut Scene<'_, SidebarState>, agents: &[(&Agent, Group)]) {
    let tokens = scene.tokens;
    let Agent { project, host, .. } = agents[0].0;
    let name = scene.snapshot.project(project).map_or(project.as_str(), |project| &project.name);
    let label = || format!("Agents of {}", scene.snapshot.project_name(project));
    let (response, mut line) =
        row(ui, tokens, Id::unique(("project row", project)), Sense::CLICK, false, label);
    let list = &mut scene.own.agents;
    let is_collapsed = list.collapsed.contains(project);
    line.right().host(host);
    if is_collapsed && agents.iter().any(|(_, group)| *group == Group::NeedsYou) {
        line.icon(Icon::CircleAlert, tokens.attention());
    }
    line.left()
        .icon(if is_collapsed { Icon::ChevronRight } else { Icon::ChevronDown }, tokens.weak())
        .text(name, tokens.label().color(tokens.text()))
        .text(&agents.len().to_string(), tokens.small());
    if response.clicked() && !list.collapsed.remove(project) {
        list.collapsed.insert(project.clone());
        list.expanded.remove(project);
    }
}

fn more_row(ui: &mut Ui, scene: &mut Scene<'_, SidebarState>, project: &ProjectId, count: usize) {
    let tokens = scene.tokens;
    let label = || format!("{count} more in {}", scene.snapshot.project_name(project));
    let (response, mut line) = row(ui, tokens, Id::unique(("more", project)), Sense::CLICK, false, label);
    line.space(ICON + GAP + 3.0).text(&format!("{count} more"), tokens.small());
    if response.clicked() {
        scene.own.agents.expanded.insert(project.clone());
    }
}

fn agent_row(ui: &mut Ui, scene: &mut Scene<'_, SidebarState>, agent: &Agent) {
    let tokens = scene.tokens;
    let id = Id::unique(("agent row", &agent.id));
    let label = || format!("{}, {}", agent.name, stage_name(agent));
    let (response, mut line) = row(ui, tokens, id, Sense::CLICK, scene.state.is_selected(agent), label);
    let is_active = matches!(agent.stage, Stage::Working | Stage::NeedsInput | Stage::Review);
    let age = if is_active { short_age(line.ui, agent.since) } else { age_in_hours(line.ui, agent.since) };
    line.right().text(&age, tokens.small());
    if agent.unread {
        line.dot(tokens.working());
    }
    if status::is_in_checkout(scene.snapshot, agent) {
        line.mark(Icon::House, tokens.attention(), status::IN_CHECKOUT);
    }
    let (icon, color) = status::icon(scene, agent);
    line.left().space(3.0).icon(icon, color).text(scene.title_of(agent), tokens.body());
    if drag::target(ui, scene, response.rect, Some(agent)).is_some() {
        outline(ui, response.rect, RADIUS, tokens.accent());
    }
    let layout = &scene.state.layout;
    if response.clicked() {
        scene.intents.push(match layout.view {
            View::Agent if layout.tab != Tab::Terminal && !response.double_clicked() => {
                Intent::Page(agent.id.clone(), layout.tab)
            }
            _ => Intent::Open(agent.id.clone()),
        });
    } else if response.secondary_clicked() {
        scene.select(agent);
        scene.act(Action::Menu);
    }
}
