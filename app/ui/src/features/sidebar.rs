//! The list of agents, and the tasks that can be dragged onto them.

use std::sync::Arc;

use bridgeview_store::{Agent, ProjectId, Task, TaskStatus};
use egui::{Id, ScrollArea, Sense, Ui, vec2};

use super::drag;
use super::wording::{shortened, stage_name, subject, why_not_ready};
use crate::actions::Action;
use crate::scene::{Dragged, Intent, Region, Scene, View};
use crate::tokens::{GAP, PADDING, RADIUS, ROW};
use crate::widgets::{ButtonStyle, Line, excerpt, outline, row, scroll_to_row, section};

const GROUPS: [&str; 3] = ["Ready tasks", "Blocked", "Held by agents"];

#[derive(Default)]
pub struct SidebarState {
    /// Cached until the tasks change.
    open_tasks: Option<OpenTasks>,
}

impl SidebarState {
    pub fn tasks_changed(&mut self) {
        self.open_tasks = None;
    }
}

/// The indices of the open tasks of one project or of all, grouped as ready, blocked and claimed.
struct OpenTasks {
    project: Option<ProjectId>,
    places: [Arc<[usize]>; 3],
}

/// Returns the task indices of each group. The last group has claimed tasks that no agent is working on.
fn groups(scene: &mut Scene<'_, SidebarState>) -> [Arc<[usize]>; 3] {
    let snapshot = scene.snapshot;
    let state = &mut *scene.state;
    let known = scene.own.open_tasks.take().filter(|open| open.project == state.layout.project);
    let open = known.unwrap_or_else(|| {
        let mut places: [Vec<usize>; 3] = Default::default();
        for (place, task) in snapshot.tasks.iter().enumerate() {
            if task.status != TaskStatus::Closed && state.shows(&task.project) {
                places[if task.agent_id.is_some() { 2 } else { usize::from(!task.is_ready()) }].push(place);
            }
        }
        OpenTasks { project: state.layout.project.clone(), places: places.map(Arc::from) }
    });
    let [ready, blocked, claimed] = scene.own.open_tasks.insert(open).places.clone();
    let live = snapshot.agents.iter().filter(|agent| !agent.stage.is_settled());
    let active = Vec::from_iter(live.filter_map(|agent| snapshot.tasks.place(agent.task.as_ref()?)));
    [ready, blocked, claimed.iter().copied().filter(|place| !active.contains(place)).collect()]
}

fn selected_place(scene: &Scene<'_, SidebarState>) -> Option<usize> {
    scene.snapshot.tasks.place(scene.state.task.as_ref()?)
}

/// Moves the task selection. A step of zero only ensures that a task is selected.
pub fn step_task(scene: &mut Scene<'_, SidebarState>, step: isize) {
    let places = groups(scene).concat();
    let selected = selected_place(scene);
    let current = places.iter().position(|place| Some(*place) == selected);
    let index = current.map_or(0, |index| index.saturating_add_signed(step).min(places.len() - 1));
    scene.state.task = places.get(index).map(|place| scene.snapshot.tasks[*place].id.clone());
}

pub fn show(ui: &mut Ui, scene: &mut Scene<'_, SidebarState>) {
    let tokens = scene.tokens;
    if scene.state.focus.region() == Region::Tasks {
        step_task(scene, 0);
    }
    // The board has its own slot.
    let has_slot = scene.state.layout.view != View::Board && drag::dragged_task(ui).is_some();
    let (list, slot) =
        ui.max_rect().split_top_bottom_at_y(ui.max_rect().bottom() - if has_slot { 2.0 * ROW } else { 0.0 });
    ScrollArea::vertical().auto_shrink(false).max_height(list.height()).show(ui, |ui| {
        let agents = scene.panes();
        if scene.state.layout.view != View::Board && !agents.is_empty() {
            section(ui, tokens, "Agents", agents.len());
            rows(ui, &agents, |ui, agent| agent_row(ui, scene, agent));
            ui.add_space(PADDING);
        }
        for (index, (title, tasks)) in GROUPS
            .into_iter()
            .zip(groups(scene))
            .enumerate()
            .filter(|(index, (_, tasks))| *index == 0 || !tasks.is_empty())
        {
            section(ui, tokens, title, tasks.len());
            task_rows(ui, scene, &tasks);
            if index == 0 {
                let (response, mut line) =
                    row(ui, tokens, Id::unique("add a task"), Sense::CLICK, false, || "Add a task".into());
                line.text("+ Add a task", tokens.body().color(tokens.weak()));
                if response.clicked() {
                    scene.act(Action::NewTask);
                }
            }
            ui.add_space(PADDING);
        }
    });
    if has_slot {
        drag::empty_slot(ui, scene, slot);
    }
}

/// Reserves space for all rows, and draws only the visible ones.
fn rows<T>(ui: &mut Ui, all: &[T], mut draw: impl FnMut(&mut Ui, &T)) {
    let [first, end] = [ui.clip_rect().top(), ui.clip_rect().bottom() + ROW]
        .map(|edge| (((edge - ui.cursor().top()) / ROW) as usize).min(all.len()));
    ui.add_space(first as f32 * ROW);
    all[first..end].iter().for_each(|item| draw(ui, item));
    ui.add_space((all.len() - end) as f32 * ROW);
}

fn open_intent(scene: &Scene<'_, SidebarState>, agent: &Agent) -> Intent {
    if scene.state.layout.view == View::Review {
        Intent::Review(agent.id.clone())
    } else {
        Intent::Open(agent.id.clone())
    }
}

fn agent_row(ui: &mut Ui, scene: &mut Scene<'_, SidebarState>, agent: &Agent) {
    let tokens = scene.tokens;
    let is_selected = scene.state.is_selected(agent);
    let (response, mut line) =
        row(ui, tokens, Id::unique(("agent row", &agent.id)), Sense::CLICK, is_selected, || {
            format!("{}, {}", agent.name, stage_name(agent))
        });
    if agent.unread {
        line.right().badge("new", tokens.working());
    }
    line.left()
        .dot(tokens.agent(agent))
        .text(&agent.name, tokens.name())
        .host(&agent.host)
        .text(&subject(scene, agent), tokens.small());
    if drag::target(ui, scene, response.rect, Some(agent)).is_some() {
        outline(ui, response.rect, RADIUS, tokens.accent());
    }
    if response.clicked() {
        scene.intents.push(open_intent(scene, agent));
    } else if response.secondary_clicked() {
        scene.select(agent);
        scene.act(Action::Menu);
    }
}

fn task_rows(ui: &mut Ui, scene: &mut Scene<'_, SidebarState>, places: &[usize]) {
    let tasks = &scene.snapshot.tasks;
    let selected = selected_place(scene).filter(|_| scene.state.focus.region() == Region::Tasks);
    if let Some(row) =
        selected.filter(|_| scene.state.reveal).and_then(|place| places.binary_search(&place).ok())
    {
        scroll_to_row(ui, 0, row);
    }
    rows(ui, places, |ui, place| task_row(ui, scene, &tasks[*place], selected == Some(*place)));
}

fn task_row(ui: &mut Ui, scene: &mut Scene<'_, SidebarState>, task: &Task, is_selected: bool) {
    let tokens = scene.tokens;
    let snapshot = scene.snapshot;
    let (response, mut line) =
        row(ui, tokens, Id::unique(("task row", &task.id)), Sense::CLICK | Sense::DRAG, is_selected, || {
            format!("Task {}", task.title)
        });
    let note = match &task.agent {
        Some(agent) => agent.clone(),
        None if task.status == TaskStatus::Blocked => "by hand".into(),
        None if !task.is_ready() => format!("waits on {}", task.waits_for.len()),
        None if task.host.is_none()
            && scene.state.layout.project.is_none()
            && task.project != scene.state.location.project =>
        {
            shortened(&snapshot.project_name(&task.project), 10)
        }
        None if task.blocking_proposal().is_some() => "proposed".into(),
        None => String::new(),
    };
    let style = tokens.body().color(if task.is_ready() { tokens.text() } else { tokens.weak() });
    line.right().text(&note, tokens.small()).host(&task.host);
    line.left().priority(task.priority).text(&task.title, style);
    if response.drag_started() {
        egui::DragAndDrop::set_payload(ui.ctx(), Dragged::Task(task.id.clone()));
    }
    if response.clicked() || response.secondary_clicked() {
        scene.intents.push(Intent::TaskMenu(task.id.clone()));
    }
    response.on_hover_cursor(egui::CursorIcon::Grab).on_hover_ui(|ui| {
        let status = if task.is_ready() {
            format!("{} · drag it onto an agent", task.id)
        } else {
            why_not_ready(snapshot, task)
        };
        excerpt(ui, &task.title, tokens.title(), 3);
        excerpt(ui, &status, tokens.small(), 3);
    });
}

/// The collapsed sidebar shows a count of ready tasks and a dot for each agent.
pub fn rail(ui: &mut Ui, scene: &mut Scene<'_, SidebarState>) {
    let tokens = scene.tokens;
    let ready = groups(scene)[0].len();
    if Line::next(ui, ROW, tokens)
        .named_button(&ready.to_string(), &format!("Show {ready} ready tasks"), ButtonStyle::Normal)
        .on_hover_text("Ready tasks")
        .clicked()
    {
        scene.state.focus.set(Region::Tasks);
    }
    ui.add_space(GAP);
    ScrollArea::vertical().show(ui, |ui| {
        for agent in scene.panes() {
            let (response, _) = row(
                ui,
                tokens,
                Id::unique(("agent dot", &agent.id)),
                Sense::CLICK,
                scene.state.is_selected(agent),
                || agent.name.clone(),
            );
            Line::new(ui, response.rect.shrink2(vec2(PADDING + 1.5, 0.0)), tokens).dot(tokens.agent(agent));
            if response.on_hover_text(&agent.name).clicked() {
                scene.intents.push(open_intent(scene, agent));
            }
        }
    });
}
