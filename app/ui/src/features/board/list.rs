//! The board as a table that can be sorted and grouped.

use std::cmp::Ordering;
use std::collections::HashSet;

use bridgeview_store::Agent;
use egui::{Id, Rangef, Rect, Role, ScrollArea, Sense, Ui, vec2};

use super::{BoardState, pointer};
use crate::features::wording::{amount, cost, count, short_age, stage_name};
use crate::features::{drag, status};
use crate::scene::{Group, Grouping, Region, Scene};
use crate::tokens::{GAP, ICON, LINE, PADDING, ROW};
use crate::widgets::{Icon, Line, clickable, labelled, outline};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Column {
    Task,
    Agent,
    Now,
    Changes,
    Context,
    Cost,
    Age,
}

/// Each column's width, or zero if it shares what is left, and the width of the narrowest table that has it.
const COLUMNS: [(Column, f32, f32); 7] = [
    (Column::Task, 0.0, 0.0),
    (Column::Agent, 124.0, 520.0),
    (Column::Now, 0.0, 380.0),
    (Column::Changes, 88.0, 680.0),
    (Column::Context, 84.0, 780.0),
    (Column::Cost, 54.0, 860.0),
    (Column::Age, 40.0, 0.0),
];
const TASK_SHARE: f32 = 0.56;
/// The room for the tick and the state's icon.
const GUTTER: f32 = 2.0 * (ICON + PADDING) + GAP;

#[derive(Default)]
pub struct ListState {
    /// The column, and whether it is in reverse.
    sort: Option<(Column, bool)>,
    collapsed: HashSet<String>,
}

fn column_ranges(across: Rangef) -> Vec<(Column, Rangef)> {
    let shown = || COLUMNS.into_iter().filter(|(.., min_width)| across.span() >= *min_width);
    let spare = across.span() - GUTTER - shown().map(|(_, width, _)| width).sum::<f32>();
    let has_now = shown().any(|(column, ..)| column == Column::Now);
    let mut left = across.min + GUTTER;
    let range = |(column, width, _)| {
        let width = match column {
            Column::Task if has_now => spare * TASK_SHARE,
            Column::Task => spare,
            Column::Now => spare * (1.0 - TASK_SHARE),
            _ => width,
        };
        left += width;
        (column, Rangef::new(left - width, left - GAP))
    };
    shown().map(range).collect()
}

fn compare(scene: &Scene<'_, BoardState>, column: Column, one: &Agent, other: &Agent) -> Ordering {
    let number = |agent: &Agent| match column {
        Column::Changes => {
            agent.assessment.as_ref().map_or(agent.changed.len(), |it| it.added + it.removed) as f64
        }
        Column::Context => agent.usage.context_fraction().unwrap_or(0.0).into(),
        _ => agent.usage.cost.unwrap_or(0.0),
    };
    let by_letters = |one: &str, other: &str| {
        one.chars().flat_map(char::to_lowercase).cmp(other.chars().flat_map(char::to_lowercase))
    };
    match column {
        Column::Task => by_letters(scene.title_of(one), scene.title_of(other)),
        Column::Agent => by_letters(&one.name, &other.name),
        Column::Now => Group::of(scene.snapshot, one).cmp(&Group::of(scene.snapshot, other)),
        Column::Age => one.since.cmp(&other.since),
        Column::Changes | Column::Context | Column::Cost => number(other).total_cmp(&number(one)),
    }
}

fn sections<'a>(scene: &Scene<'a, BoardState>, groups: [Vec<&'a Agent>; 6]) -> Vec<(String, Vec<&'a Agent>)> {
    let mut sections = match scene.state.layout.grouping {
        Grouping::Stage => Group::ALL.iter().map(|group| group.title().into()).zip(groups).collect(),
        Grouping::None => vec![(String::new(), groups.concat())],
        Grouping::Project => {
            let mut agents = groups.concat();
            agents.sort_by(|one, other| one.project.cmp(&other.project));
            let projects = agents.chunk_by(|one, other| one.project == other.project);
            projects
                .map(|agents| (scene.snapshot.project_name(&agents[0].project), agents.to_vec()))
                .collect()
        }
    };
    sections.retain(|(_, agents): &(String, Vec<&Agent>)| !agents.is_empty());
    if let Some((column, is_reversed)) = scene.own.list.sort {
        for (_, agents) in &mut sections {
            agents.sort_by(|one, other| {
                if is_reversed {
                    compare(scene, column, other, one)
                } else {
                    compare(scene, column, one, other)
                }
            });
        }
    }
    sections
}

pub fn show<'a>(ui: &mut Ui, scene: &mut Scene<'a, BoardState>, groups: [Vec<&'a Agent>; 6]) {
    let columns = column_ranges(ui.max_rect().x_range());
    header(ui, scene, &columns);
    let sections = sections(scene, groups);
    let is_open = |title: &String| !scene.own.list.collapsed.contains(title);
    let order = Vec::from_iter(
        sections.iter().filter(|(title, _)| is_open(title)).flat_map(|(_, agents)| agents).copied(),
    );
    ScrollArea::vertical().auto_shrink(false).show(ui, |ui| {
        for (title, agents) in &sections {
            if title.is_empty() || section_heading(ui, scene, title, agents.len()) {
                agents.iter().for_each(|agent| row(ui, scene, agent, &columns, &order));
            }
        }
    });
}

fn header(ui: &mut Ui, scene: &mut Scene<'_, BoardState>, columns: &[(Column, Rangef)]) {
    let tokens = scene.tokens;
    let rows = Line::next(ui, ROW - 3.0, tokens).rect.y_range();
    let sort = &mut scene.own.list.sort;
    for (column, across) in columns {
        let rect = Rect::from_x_y_ranges(*across, rows);
        let mut line = Line::new(ui, rect, tokens);
        line.text(&format!("{column:?}"), tokens.small());
        let order = sort.filter(|(sorted, _)| sorted == column).map(|(_, is_reversed)| is_reversed);
        order.map(|is_reversed| {
            line.space(-GAP / 2.0)
                .icon(if is_reversed { Icon::ChevronUp } else { Icon::ChevronDown }, tokens.text())
        });
        if line.clickable(rect, &format!("Sort by {column:?}")).clicked() {
            *sort = (order != Some(true)).then_some((*column, order.is_some()));
        }
    }
}

/// Returns whether the section is open.
fn section_heading(ui: &mut Ui, scene: &mut Scene<'_, BoardState>, title: &str, count: usize) -> bool {
    let tokens = scene.tokens;
    let collapsed = &mut scene.own.list.collapsed;
    let mut line = Line::next(ui, ROW + 1.0, tokens);
    line.ui.painter().rect_filled(line.rect, 0, tokens.card());
    let is_open = !collapsed.contains(title);
    if line.clickable(line.rect, &format!("{title}: {count}")).clicked() && !collapsed.remove(title) {
        collapsed.insert(title.into());
    }
    line.space(GAP)
        .icon(if is_open { Icon::ChevronDown } else { Icon::ChevronRight }, tokens.weak())
        .text(title, tokens.label().color(tokens.text()))
        .text(&count.to_string(), tokens.small());
    is_open
}

fn row(
    ui: &mut Ui,
    scene: &mut Scene<'_, BoardState>,
    agent: &Agent,
    columns: &[(Column, Rangef)],
    order: &[&Agent],
) {
    let tokens = scene.tokens;
    let rect = Rect::from_min_size(ui.cursor().min, vec2(ui.available_width(), ROW));
    ui.add_space(ROW);
    scene.state.places.push((agent.id.clone(), rect));
    let is_selected = scene.state.is_selected(agent);
    if !ui.is_rect_visible(rect) && !is_selected {
        return;
    }
    let ui =
        &ui.new_child(egui::UiBuilder::new().scope_id(Id::unique(("list row", &agent.id))).max_rect(rect));
    let response = ui.interact(rect, ui.scope_id().with("row"), Sense::CLICK);
    let response =
        labelled(response, Role::Button, || format!("Row of {}, {}", agent.name, stage_name(agent)));
    let is_marked = scene.state.marked.contains(&agent.id);
    let effect = drag::target(ui, scene, rect, Some(agent));
    let is_pointed = ui.rect_contains_pointer(rect);
    if is_marked || is_pointed {
        ui.painter().rect_filled(
            rect,
            0,
            if is_marked || effect.is_some() { tokens.selection() } else { tokens.card() },
        );
    }
    if effect.is_some() || (is_selected && scene.state.focus.region() == Region::Agents) {
        outline(ui, rect, 2, tokens.accent());
    }
    let tick = rect.with_max_x(rect.left() + GUTTER / 2.0);
    if is_marked || is_pointed {
        Line::new(ui, tick, tokens).space(GAP).tick(is_marked);
    }
    let (icon, color) = status::icon(scene, agent);
    Line::new(ui, rect, tokens).space(GUTTER / 2.0 + GAP).icon(icon, color);
    for (column, across) in columns {
        let line = &mut Line::new(ui, Rect::from_x_y_ranges(*across, rect.y_range()), tokens);
        match effect.filter(|_| *column == Column::Now) {
            Some(effect) => _ = line.text(effect, tokens.detail().color(tokens.working())),
            None => cell(line, scene, agent, *column),
        }
    }
    if clickable(ui, tick, ui.scope_id().with("tick"), || format!("Select {}", agent.name)).clicked() {
        pointer::toggle_mark(scene, agent);
        scene.select(agent);
    }
    pointer::follow(ui, scene, &response, agent, order);
}

fn cell(line: &mut Line<'_>, scene: &Scene<'_, BoardState>, agent: &Agent, column: Column) {
    let tokens = scene.tokens;
    let usage = &agent.usage;
    match column {
        Column::Task => {
            let project = scene.snapshot.project_name(&agent.project);
            let room = line.width_of(&project, &tokens.detail()) + LINE;
            line.text_leaving(scene.title_of(agent), tokens.title(), room).text(&project, tokens.detail());
            status::checkout_mark(line, scene.snapshot, agent);
            if agent.unread {
                line.dot(tokens.working());
            }
        }
        Column::Agent => {
            _ = line.provider(&agent.kind, scene.kind_label(agent)).text(&agent.name, tokens.detail())
        }
        Column::Now => {
            status::notes_mark(line, scene, agent);
            let (text, color) = status::now(scene, agent);
            line.text(&text, tokens.detail().color(color));
        }
        Column::Changes => match (&agent.assessment, agent.changed.len()) {
            (Some(trial), _) => _ = line.line_counts(trial.added, trial.removed),
            (None, 0) => {}
            (None, files) => _ = line.text(&count(files, "file", "files"), tokens.detail()),
        },
        Column::Context => {
            usage.context_fraction().into_iter().for_each(|share| status::context_meter(line, share))
        }
        Column::Cost => {
            line.text(&cost(usage).or(usage.tokens.map(amount)).unwrap_or_default(), tokens.detail());
        }
        Column::Age => _ = line.text(&short_age(line.ui, agent.since), tokens.small()),
    }
}
