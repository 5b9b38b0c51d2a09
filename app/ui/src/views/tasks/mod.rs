//! The Tasks view: a filtered list, the selected task in full, and the graph around it.

mod details;
mod graph;

use bridgeview_store::{Standing, Task, TaskFilter, TaskStatus};
use egui::{Color32, Id, ScrollArea, Sense, Ui};

use self::graph::{Graph, Links};
use super::region;
use crate::actions::Action;
use crate::state::{Dragged, Focus, Intent, Scene};
use crate::tokens::{DIALOG_WIDTH, GAP, ROW, Tokens};
use crate::widgets::{Field, Line, Look, empty_state, row, scroll_to_row};

const STANDINGS: [(Standing, &str); 6] = [
    (Standing::Unclosed, "Open"),
    (Standing::Ready, "Ready"),
    (Standing::InProgress, "In progress"),
    (Standing::Blocked, "Blocked"),
    (Standing::Closed, "Closed"),
    (Standing::Any, "All"),
];

/// Places are among the snapshot's tasks, and are found again only when those or the filter change.
#[derive(Default)]
pub struct Backlog {
    filter: TaskFilter,
    listed_for: Option<TaskFilter>,
    places: Vec<usize>,
    links: Option<Links>,
    graph: Option<Graph>,
    pub rows_a_page: usize,
}

impl Backlog {
    pub fn tasks_changed(&mut self) {
        (self.listed_for, self.links) = (None, None);
    }

    pub fn step_standing(&mut self, step: isize) {
        let current =
            STANDINGS.iter().position(|(standing, _)| *standing == self.filter.standing).unwrap_or(0);
        self.filter.standing = STANDINGS[current.saturating_add_signed(step).min(STANDINGS.len() - 1)].0;
    }
}

pub fn filter_field() -> Id {
    Id::unique("task filter")
}

fn refresh(scene: &mut Scene<'_>) {
    let (backlog, tasks) = (&mut scene.state.backlog, &scene.snapshot.tasks);
    backlog.filter.project.clone_from(&scene.state.layout.project);
    if backlog.listed_for.as_ref() != Some(&backlog.filter) {
        let is_refiltered = backlog.listed_for.replace(backlog.filter.clone()).is_some();
        (backlog.places, backlog.graph) = (backlog.filter.places(tasks), None);
        if is_refiltered || scene.state.task.is_none() {
            scene.state.reveal = true;
            step(scene, 0);
        }
    }
}

fn selected_row(scene: &Scene<'_>) -> Option<usize> {
    scene.state.backlog.places.binary_search(&scene.snapshot.tasks.place(scene.state.task.as_ref()?)?).ok()
}

pub fn step(scene: &mut Scene<'_>, rows: isize) {
    refresh(scene);
    let places = &scene.state.backlog.places;
    let row = selected_row(scene).map_or(0, |row| row.saturating_add_signed(rows).min(places.len() - 1));
    scene.state.task = places.get(row).map(|place| scene.snapshot.tasks[*place].id.clone());
}

/// In a word or two, with its colour.
fn standing(task: &Task, tokens: Tokens) -> (String, Color32) {
    match task.status {
        TaskStatus::Closed => ("closed".into(), tokens.faded(tokens.text())),
        TaskStatus::InProgress => (task.agent.clone().unwrap_or("in progress".into()), tokens.working()),
        TaskStatus::Blocked => ("blocked".into(), tokens.danger()),
        TaskStatus::Open if task.awaited_proposal().is_some() => ("proposed".into(), tokens.review()),
        TaskStatus::Open if task.is_ready() => ("ready".into(), tokens.success()),
        TaskStatus::Open => (format!("waits on {}", task.waits_for.len()), tokens.weak()),
    }
}

pub fn show(ui: &mut Ui, scene: &mut Scene<'_>) {
    let tokens = scene.tokens;
    toolbar(ui, scene);
    refresh(scene);
    if scene.state.backlog.places.is_empty() {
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
    let backlog = &mut scene.state.backlog;
    let graph = backlog.graph.take().filter(|graph| graph.serves(selected)).unwrap_or_else(|| {
        Graph::around(
            backlog.links.get_or_insert_with(|| Links::of(&scene.snapshot.tasks)),
            selected,
            &backlog.places,
        )
    });
    let area = ui.available_rect_before_wrap();
    let (upper, lower) = area.split_top_bottom_at_y(area.bottom() - graph.height().min(area.height() * 0.4));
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
    scene.state.backlog.graph = Some(graph);
}

fn toolbar(ui: &mut Ui, scene: &mut Scene<'_>) {
    let tokens = scene.tokens;
    let field = Field {
        id: filter_field(),
        label: "Filter tasks",
        hint: "Filter by words, label:ui, type:bug, p:1 or epic:ID",
        ink: tokens.body(),
        rows: 0,
    };
    let edited =
        field.show(ui, tokens, &mut scene.state.backlog.filter.query, &mut scene.state.field_to_focus);
    if edited.submitted {
        edited.response.surrender_focus();
        scene.state.focus = Focus::Agents;
    }
    let mut line = Line::next(ui, ROW + 2.0 * GAP, tokens);
    let standing = &mut scene.state.backlog.filter.standing;
    *standing = line.filters(&STANDINGS, *standing, "tasks", DIALOG_WIDTH * 0.8).unwrap_or(*standing);
    for (text, look, action) in
        [("New task", Look::Normal, Action::NewTask), ("Import…", Look::Quiet, Action::Import)]
    {
        if line.rect.width() > 3.5 * ROW && line.right().button(text, look).clicked() {
            scene.act(action);
        }
    }
}

fn rows(ui: &mut Ui, scene: &mut Scene<'_>) {
    let (tokens, tasks, current) = (scene.tokens, &scene.snapshot.tasks, selected_row(scene));
    scene.state.backlog.rows_a_page = (ui.available_height() / ROW) as usize;
    ScrollArea::vertical().auto_shrink(false).show_rows(
        ui,
        ROW,
        scene.state.backlog.places.len(),
        |ui, rows| {
            current.filter(|_| scene.state.reveal).inspect(|current| scroll_to_row(ui, rows.start, *current));
            for index in rows {
                let task = &tasks[scene.state.backlog.places[index]];
                let (response, mut line) = row(
                    ui,
                    tokens,
                    Id::unique(("backlog", &task.id)),
                    Sense::CLICK | Sense::DRAG,
                    current == Some(index),
                    || format!("{}: {}", task.id, task.title),
                );
                let (status, color) = standing(task, tokens);
                let ink = tokens.body().color(if task.status == TaskStatus::Closed {
                    tokens.weak()
                } else {
                    tokens.text()
                });
                line.right()
                    .text(&status, tokens.small().color(color))
                    .host(&task.host)
                    .left()
                    .priority(task.priority)
                    .text(&task.title, ink);
                let kind = Some(&task.kind).filter(|kind| *kind != "task");
                let tags: Vec<_> =
                    [&task.id].into_iter().chain(kind).chain(&task.labels).map(String::as_str).collect();
                line.text(&tags.join(" · "), tokens.small());
                respond(&response, scene, task);
            }
        },
    );
}

/// A row and a node of the graph act alike.
fn respond(response: &egui::Response, scene: &mut Scene<'_>, task: &Task) {
    if response.drag_started() {
        egui::DragAndDrop::set_payload(&response.ctx, Dragged::Task(task.id.clone()));
    }
    if response.clicked() || response.secondary_clicked() {
        (scene.state.task, scene.state.focus) = (Some(task.id.clone()), Focus::Agents);
        response.ctx.request_repaint();
    }
    if response.double_clicked() {
        scene.intents.push(Intent::OnTask(Action::Edit, task.id.clone()));
    } else if response.secondary_clicked() {
        scene.intents.push(Intent::TaskMenu(task.id.clone()));
    }
}
