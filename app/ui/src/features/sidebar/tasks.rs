//! The ready tasks at the foot of the sidebar, which can be dragged onto agents.

use std::sync::Arc;

use bridgeview_store::{ProjectId, Task, TaskStatus};
use egui::{Id, ScrollArea, Sense, Ui};

use super::SidebarState;
use crate::actions::Action;
use crate::features::wording::{blocked_by, shortened, why_not_ready};
use crate::scene::{Dragged, Intent, Region, Scene};
use crate::tokens::{GAP, ROW};
use crate::widgets::{Button, Icon, Line, excerpt, row, rule, scroll_to_row, section, visible_rows};

const GROUPS: [&str; 3] = ["Ready tasks", "Blocked", "Held by agents"];

/// The indices of the open tasks of one project or of all, grouped as ready, blocked and claimed.
pub struct OpenTasks {
    project: Option<ProjectId>,
    places: [Arc<[usize]>; 3],
}

/// Returns the task indices of each group. The last group has claimed tasks that no agent is working on.
pub fn groups(scene: &mut Scene<'_, SidebarState>) -> [Arc<[usize]>; 3] {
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

/// The rows below the heading, if there were room for all.
pub fn row_count(scene: &mut Scene<'_, SidebarState>) -> usize {
    let [ready, others @ ..] = groups(scene).map(|tasks| tasks.len());
    ready + others.iter().filter(|count| **count > 0).map(|count| count + 1).sum::<usize>()
}

pub fn show(ui: &mut Ui, scene: &mut Scene<'_, SidebarState>) {
    let tokens = scene.tokens;
    if scene.state.focus.region() == Region::Tasks {
        step_task(scene, 0);
    }
    let groups = groups(scene);
    rule(ui, tokens, ui.cursor().top() + 1.0);
    let mut line = Line::next(ui, ROW + GAP, tokens);
    if line.right().add(Button::icon(Icon::Plus, "Add a task")).clicked() {
        scene.act(Action::NewTask);
    }
    let is_collapsed = &mut scene.own.are_tasks_collapsed;
    *is_collapsed ^= line.clickable(line.rect, GROUPS[0]).clicked();
    line.left()
        .space(GAP)
        .icon(if *is_collapsed { Icon::ChevronRight } else { Icon::ChevronDown }, tokens.weak())
        .text(GROUPS[0], tokens.label().color(tokens.text()))
        .text(&groups[0].len().to_string(), tokens.small());
    if ui.available_height() < ROW / 2.0 {
        return;
    }
    ScrollArea::vertical().auto_shrink(false).min_scrolled_height(ROW).show(ui, |ui| {
        for (index, (title, tasks)) in GROUPS.into_iter().zip(groups).enumerate() {
            if index > 0 && !tasks.is_empty() {
                section(ui, tokens, title, tasks.len());
            }
            task_rows(ui, scene, &tasks);
        }
    });
}

fn task_rows(ui: &mut Ui, scene: &mut Scene<'_, SidebarState>, places: &[usize]) {
    let tasks = &scene.snapshot.tasks;
    let selected = selected_place(scene).filter(|_| scene.state.focus.region() == Region::Tasks);
    if let Some(row) =
        selected.filter(|_| scene.state.reveal).and_then(|place| places.binary_search(&place).ok())
    {
        scroll_to_row(ui, 0, row);
    }
    visible_rows(ui, ROW, places, |ui, place| task_row(ui, scene, &tasks[*place], selected == Some(*place)));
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
        None if task.status == TaskStatus::Blocked => "Blocked".into(),
        None if !task.is_ready() => shortened(&blocked_by(task), 20),
        None if task.blocking_proposal().is_some() => "Proposed".into(),
        None if scene.state.layout.project.is_none() && snapshot.projects.len() > 1 => {
            shortened(&snapshot.project_name(&task.project), 12)
        }
        None => String::new(),
    };
    let style = tokens.body().color(if task.is_ready() { tokens.text() } else { tokens.weak() });
    line.right().text(&note, tokens.small());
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
