//! The Tasks view: a filtered list, the selected task in full, and the graph around it.

mod details;
mod graph;

use bridgeview_store::{StatusFilter, Task, TaskFilter, TaskStatus};
use egui::{Color32, Id, ScrollArea, Sense, Ui};

use self::graph::{Graph, Links};
use super::region;
use super::wording::blocked_by;
use crate::actions::Action;
use crate::scene::{Dragged, Intent, Region, Scene};
use crate::tokens::{DIALOG_WIDTH, GAP, ROW, Tokens};
use crate::widgets::{ButtonStyle, Field, Line, empty_state, row, scroll_to_row};

const STATUS_FILTERS: [(StatusFilter, &str); 6] = [
    (StatusFilter::Unclosed, "Open"),
    (StatusFilter::Ready, "Ready"),
    (StatusFilter::InProgress, "In progress"),
    (StatusFilter::Blocked, "Blocked"),
    (StatusFilter::Closed, "Closed"),
    (StatusFilter::Any, "All"),
];

/// The indices refer to the snapshot's tasks. They are recomputed only when the tasks or the filter change.
#[derive(Default)]
pub struct Backlog {
    filter: TaskFilter,
    listed_for: Option<TaskFilter>,
    places: Vec<usize>,
    links: Option<Links>,
    graph: Option<Graph>,
    pub rows_per_page: usize,
}

impl Backlog {
    pub fn tasks_changed(&mut self) {
        self.listed_for = None;
        self.links = None;
    }

    pub fn step_standing(&mut self, step: isize) {
        let current =
            STATUS_FILTERS.iter().position(|(status, _)| *status == self.filter.status).unwrap_or(0);
        self.filter.status =
            STATUS_FILTERS[current.saturating_add_signed(step).min(STATUS_FILTERS.len() - 1)].0;
    }
}

pub fn filter_field() -> Id {
    Id::unique("task filter")
}

fn refresh(scene: &mut Scene<'_, Backlog>) {
    let backlog = &mut *scene.own;
    let tasks = &scene.snapshot.tasks;
    backlog.filter.project.clone_from(&scene.state.layout.project);
    if backlog.listed_for.as_ref() != Some(&backlog.filter) {
        let is_refiltered = backlog.listed_for.replace(backlog.filter.clone()).is_some();
        backlog.places = backlog.filter.places(tasks);
        backlog.places.retain(|place| scene.state.shows(&tasks[*place].project));
        backlog.graph = None;
        if is_refiltered || scene.state.task.is_none() {
            scene.state.reveal = true;
            step(scene, 0);
        }
    }
}

fn selected_row(scene: &Scene<'_, Backlog>) -> Option<usize> {
    scene.own.places.binary_search(&scene.snapshot.tasks.place(scene.state.task.as_ref()?)?).ok()
}

pub fn step(scene: &mut Scene<'_, Backlog>, rows: isize) {
    refresh(scene);
    let places = &scene.own.places;
    let row = selected_row(scene).map_or(0, |row| row.saturating_add_signed(rows).min(places.len() - 1));
    scene.state.task = places.get(row).map(|place| scene.snapshot.tasks[*place].id.clone());
}

/// Returns a short status label and its colour.
fn status_label(task: &Task, tokens: Tokens) -> (String, Color32) {
    match task.status {
        TaskStatus::Closed => ("Closed".into(), tokens.faded(tokens.text())),
        TaskStatus::InProgress => (task.agent.clone().unwrap_or("In progress".into()), tokens.working()),
        TaskStatus::Blocked => ("Blocked".into(), tokens.danger()),
        TaskStatus::Open if task.blocking_proposal().is_some() => ("Proposed".into(), tokens.review()),
        TaskStatus::Open if task.is_ready() => ("Ready".into(), tokens.success()),
        TaskStatus::Open => (blocked_by(task), tokens.weak()),
    }
}

pub fn show(ui: &mut Ui, scene: &mut Scene<'_, Backlog>) {
    let tokens = scene.tokens;
    toolbar(ui, scene);
    refresh(scene);
    if scene.own.places.is_empty() {
        let (title, text) = match scene.snapshot.tasks.iter().any(|task| scene.state.shows(&task.project)) {
            true => (
                "No task matches",
                "All shows closed tasks too. In the filter, every word must occur. Terms such as label:ui, type:bug, p:1 and epic:shop-3 narrow it further.",
            ),
            false => (
                "No tasks yet",
                "Add some and say what each waits for. Then drag them onto agents, or let auto mode hand them out. JAT’s and Beads’ tasks can be imported.",
            ),
        };
        return empty_state(ui, tokens, title, text);
    }
    let selected = scene.state.task.as_ref().and_then(|id| scene.snapshot.tasks.place(id));
    let backlog = &mut *scene.own;
    let graph = backlog.graph.take().filter(|graph| graph.is_valid_for(selected)).unwrap_or_else(|| {
        Graph::around(
            backlog.links.get_or_insert_with(|| Links::of(&scene.snapshot.tasks)),
            selected,
            &backlog.places,
        )
    });
    let area = ui.available_rect_before_wrap();
    let (upper, lower) = area.split_top_bottom_at_y(
        area.bottom() - graph.height().min(area.height() * 0.4).min((area.height() - 12.0 * ROW).max(0.0)),
    );
    let (list, side) = match upper.width() > DIALOG_WIDTH * 1.3 {
        true => upper.split_left_right_at_fraction(0.58),
        false => upper.split_top_bottom_at_fraction(0.5),
    };
    rows(&mut region(ui, "Task list", list.with_max_x(list.right() - GAP)), scene);
    if let Some(place) = selected {
        details::show(
            &mut region(ui, "Task details", side.with_max_y(side.bottom() - GAP)),
            scene,
            &scene.snapshot.tasks[place],
        );
    }
    graph.show(&mut region(ui, "Dependency graph", lower), scene);
    scene.own.graph = Some(graph);
}

fn toolbar(ui: &mut Ui, scene: &mut Scene<'_, Backlog>) {
    let tokens = scene.tokens;
    let field = Field {
        id: filter_field(),
        label: "Filter tasks",
        hint: "Filter by words, label:ui, type:bug, p:1 or epic:ID",
        style: tokens.body(),
        rows: 0,
    };
    let place = Line::next(ui, ROW, tokens).rect;
    let edited = field.show_as_filter(
        ui,
        tokens,
        place,
        &mut scene.own.filter.query,
        scene.state.focus.requested_field(),
    );
    if edited.submitted {
        scene.state.focus.set(Region::Agents);
    }
    let mut line = Line::next(ui, ROW + 2.0 * GAP, tokens);
    let status = &mut scene.own.filter.status;
    *status = line.filters(&STATUS_FILTERS, *status, "tasks", DIALOG_WIDTH * 0.8).unwrap_or(*status);
    for (text, button_style, action) in [
        ("New task", ButtonStyle::Normal, Action::NewTask),
        ("Import…", ButtonStyle::Quiet, Action::Import),
        ("GitHub issues…", ButtonStyle::Quiet, Action::ImportIssues),
    ] {
        if line.rect.width() > 3.5 * ROW && line.right().button(text, button_style).clicked() {
            scene.act(action);
        }
    }
}

fn rows(ui: &mut Ui, scene: &mut Scene<'_, Backlog>) {
    let tokens = scene.tokens;
    let tasks = &scene.snapshot.tasks;
    let current = selected_row(scene);
    scene.own.rows_per_page = (ui.available_height() / ROW) as usize;
    ScrollArea::vertical().auto_shrink(false).show_rows(ui, ROW, scene.own.places.len(), |ui, rows| {
        current.filter(|_| scene.state.reveal).inspect(|current| scroll_to_row(ui, rows.start, *current));
        for index in rows {
            let task = &tasks[scene.own.places[index]];
            let (response, mut line) = row(
                ui,
                tokens,
                Id::unique(("backlog", &task.id)),
                Sense::CLICK | Sense::DRAG,
                current == Some(index),
                || format!("{}: {}", task.id, task.title),
            );
            let (status, color) = status_label(task, tokens);
            let style = if task.status == TaskStatus::Closed {
                tokens.body().color(tokens.weak())
            } else {
                tokens.title()
            };
            line.right()
                .text(&status, tokens.small().color(color))
                .left()
                .priority(task.priority)
                .text(&task.title, style);
            let kind = Some(&task.kind).filter(|kind| *kind != "task");
            let project = scene.snapshot.project_name(&task.project);
            let tags: Vec<_> = [project.as_str(), task.id.as_str()]
                .into_iter()
                .chain(kind.into_iter().chain(&task.labels).map(String::as_str))
                .collect();
            line.text(&tags.join(" · "), tokens.small());
            handle_response(&response, scene, task);
        }
    });
}

/// Handles clicks and drags, which work the same on a list row and on a graph node.
fn handle_response(response: &egui::Response, scene: &mut Scene<'_, Backlog>, task: &Task) {
    if response.drag_started() {
        egui::DragAndDrop::set_payload(&response.ctx, Dragged::Task(task.id.clone()));
    }
    if response.clicked() || response.secondary_clicked() {
        scene.state.task = Some(task.id.clone());
        scene.state.focus.set(Region::Agents);
        response.ctx.request_repaint();
    }
    if response.double_clicked() {
        scene.intents.push(Intent::OnTask(Action::Edit, task.id.clone()));
    } else if response.secondary_clicked() {
        scene.intents.push(Intent::TaskMenu(task.id.clone()));
    }
}
