//! The grid of panes: pages, headers, dividers and drops.

use std::collections::{BTreeMap, HashSet};

use bridgeview_store::{Agent, ProjectId, Stage};
use egui::{CornerRadius, CursorIcon, DragAndDrop, Id, Rangef, Rect, Role, Sense, Ui, Vec2, vec2};

use super::tiling::{Tiling, divide, even_splits};
use super::wording::{activity_text, prompt_status, shortened, stage_name};
use super::{drag, notices, status};
use crate::actions::Action;
use crate::pane::Panes;
use crate::scene::{Dragged, GridFilter, Group, Intent, Region, Scene, View};
use crate::tokens::{CARD_RADIUS, DIALOG_WIDTH, GAP, LINE, PADDING, PANE_HEADER};
use crate::widgets::{
    Button, ButtonStyle, Icon, Line, empty_state, is_pointer_active, labelled, outline, toolbar,
};

pub const FILTERS: [(GridFilter, &str); 3] =
    [(GridFilter::Active, "Active"), (GridFilter::Pinned, "Pinned"), (GridFilter::All, "All")];
const MIN_ROWS: f32 = 12.0;
pub const TEXT_MARGIN: Vec2 = vec2(GAP + 1.0, GAP - 1.0);
/// The minimum distance between dividers, as a share of the grid.
const MIN_SPLIT_SHARE: f32 = 0.1;

type Filters = (GridFilter, String, Option<Group>, Option<ProjectId>, usize);

#[derive(Default)]
pub struct GridState {
    /// The divider positions, in the same form as `Layout::splits`.
    pub splits: BTreeMap<String, [Vec<f32>; 2]>,
    /// The number of panes that the grid's shape is chosen for.
    tiled_count: usize,
    is_pointed_at: bool,
    /// The panes would be arranged differently if the user were not among them.
    has_held_changes: bool,
    /// The filters for which the panes were last picked.
    picked_for: Filters,
}

pub fn min_pane_size<S>(scene: &Scene<'_, S>, panes: &Panes) -> Vec2 {
    panes.cell() * vec2(scene.config.window.min_pane_columns, MIN_ROWS)
        + 2.0 * TEXT_MARGIN
        + vec2(0.0, PANE_HEADER)
}

fn passes(scene: &Scene<'_, GridState>, filter: GridFilter, agent: &Agent) -> bool {
    let is_pinned = scene.state.layout.pinned.contains(&agent.id);
    !agent.discovered
        && match filter {
            GridFilter::Pinned => is_pinned,
            GridFilter::Active => {
                is_pinned || matches!(agent.stage, Stage::Starting | Stage::Working | Stage::NeedsInput)
            }
            GridFilter::All => is_pinned || !agent.stage.is_settled(),
        }
}

/// Returns the agents that the filters let into the grid.
pub fn matching<'a>(scene: &Scene<'a, GridState>) -> Vec<&'a Agent> {
    let mut agents = scene.filtered_agents();
    agents.retain(|agent| passes(scene, scene.state.layout.grid_filter, agent));
    agents
}

/// Picks the grid's panes. While the user types in one or points at them, none moves unless they ask for it.
pub fn arrange(scene: &mut Scene<'_, GridState>) {
    let state = &*scene.state;
    let layout = &state.layout;
    let selected = scene.selected().filter(|agent| !agent.discovered && state.shows(&agent.project));
    let mut wanted =
        HashSet::from_iter(matching(scene).into_iter().chain(selected).map(|agent| agent.id.clone()));
    let filters = (
        layout.grid_filter,
        state.filter.clone(),
        state.group_filter,
        layout.project.clone(),
        layout.pinned.len(),
    );
    let is_held = layout.view == View::Grid
        && (state.focus.region() == Region::Pane || scene.own.is_pointed_at)
        && scene.own.picked_for == filters
        && selected.is_none_or(|agent| state.in_grid.contains(&agent.id));
    scene.own.has_held_changes =
        is_held && (wanted != state.in_grid || wanted.len() != scene.own.tiled_count);
    if is_held {
        // A new pane may come after the last, where it displaces none.
        let agents = &scene.snapshot.agents;
        let end =
            agents.iter().rposition(|agent| state.in_grid.contains(&agent.id)).map_or(0, |last| last + 1);
        let kept = agents[..end].iter().filter(|agent| state.in_grid.contains(&agent.id) && !agent.archived);
        let new = agents[end..].iter().filter(|agent| wanted.contains(&agent.id));
        wanted = kept.chain(new).chain(selected).map(|agent| agent.id.clone()).collect();
    }
    if !is_held || scene.own.tiled_count == 0 {
        scene.own.tiled_count = wanted.len();
    }
    scene.own.picked_for = filters;
    scene.own.is_pointed_at = false;
    scene.state.in_grid = wanted;
}

pub fn show(ui: &mut Ui, scene: &mut Scene<'_, GridState>, panes: &mut Panes, min_size: Vec2) {
    let agents = scene.panes();
    let bar = toolbar(ui, scene.tokens).rect;
    let area = ui.available_rect_before_wrap();
    let area = area.with_min_y(area.top() - GAP);
    scene.own.is_pointed_at = is_pointer_active(ui, area, scene.own.has_held_changes) && !scene.has_dialog;
    let tiling = match scene.state.layout.grid_shape {
        Some([columns, rows]) => Tiling { columns, rows },
        None => Tiling::of(scene.own.tiled_count, area.size(), min_size),
    };
    let pages: Vec<_> = agents.chunks(tiling.per_page()).collect();
    let page =
        pages.iter().position(|page| page.iter().any(|agent| scene.state.is_selected(agent))).unwrap_or(0);
    controls(&mut Line::new(ui, bar, scene.tokens), scene, tiling, &pages, page);
    let Some(shown) = pages.get(page) else {
        return empty_state(
            ui,
            scene.tokens,
            "No pane matches",
            "Pick All above, or press Esc to clear the filter.",
        );
    };

    let [columns, rows] = dividers(ui, scene, area, tiling);
    let mut cells =
        rows.iter().flat_map(|row| columns.iter().map(|column| Rect::from_x_y_ranges(*column, *row)));
    for ((agent, number), rect) in shown.iter().zip(page * tiling.per_page() + 1..).zip(&mut cells) {
        scene.state.places.push((agent.id.clone(), rect));
        ui.push_id(&agent.id, |ui| pane(ui, scene, panes, agent, number, rect));
    }
    if let Some(rect) = cells.next() {
        drag::empty_slot(ui, scene, rect);
    }
}

/// Changes the filter, and moves the selection to a pane that passes it.
pub fn set_filter(scene: &mut Scene<'_, GridState>, filter: GridFilter) {
    scene.state.layout.grid_filter = filter;
    let agents = matching(scene);
    if !agents.iter().any(|agent| scene.state.is_selected(agent)) {
        scene.state.layout.selected = agents.first().map(|agent| agent.id.clone());
        scene.state.focus.leave_pane();
    }
}

fn controls(
    line: &mut Line<'_>,
    scene: &mut Scene<'_, GridState>,
    tiling: Tiling,
    pages: &[&[&Agent]],
    page: usize,
) {
    let tokens = scene.tokens;
    let has_room = line.rect.width() > DIALOG_WIDTH * 0.9;
    let shape = format!("{} × {}", tiling.columns, tiling.rows);
    if has_room
        && line
            .right()
            .add(Button::new(&shape, ButtonStyle::Quiet).labelled("Grid layout").with_menu())
            .clicked()
    {
        scene.intents.push(Intent::GridShapeMenu);
    }
    if pages.len() > 1 {
        for (icon, label, step) in
            [(Icon::ChevronRight, "Next page", 1), (Icon::ChevronLeft, "Previous page", pages.len() - 1)]
        {
            if line.right().add(Button::icon(icon, label)).clicked() {
                scene.select(pages[(page + step) % pages.len()][0]);
            }
        }
        let place = format!("{} of {}", page + 1, pages.len());
        line.name(&format!("Page {place}")).text(&place, tokens.detail());
    }
    let agents = scene.filtered_agents();
    for (filter, name) in FILTERS {
        let count = agents.iter().filter(|agent| passes(scene, filter, agent)).count();
        let text = format!("{name}  {count}");
        let label = format!("{name} panes");
        let button =
            Button::new(&text, ButtonStyle::tab(filter == scene.state.layout.grid_filter)).labelled(&label);
        if line.left().add(button).clicked() {
            set_filter(scene, filter);
        }
    }
    notices::filter_chip(line, scene);
}

/// Lets the gaps be dragged, and returns the ranges of the columns and the rows.
fn dividers(ui: &Ui, scene: &mut Scene<'_, GridState>, area: Rect, tiling: Tiling) -> [Vec<Rangef>; 2] {
    let shape = format!("{}x{}", tiling.columns, tiling.rows);
    let even = [even_splits(tiling.columns), even_splits(tiling.rows)];
    let is_valid = |saved: &&[Vec<f32>; 2]| {
        saved.iter().zip(&even).all(|(saved, even)| {
            saved.len() == even.len()
                && saved.is_sorted()
                && saved.iter().all(|split| (0.0..1.0).contains(split))
        })
    };
    let mut splits = scene.own.splits.get(&shape).filter(is_valid).unwrap_or(&even).clone();
    let ranges = [area.x_range(), area.y_range()];
    for (axis, (name, icon)) in
        [("columns", CursorIcon::ResizeHorizontal), ("rows", CursorIcon::ResizeVertical)]
            .into_iter()
            .enumerate()
    {
        for (index, part) in divide(ranges[axis], &splits[axis]).iter().enumerate().take(splits[axis].len()) {
            let mut gap = ranges;
            gap[axis] = Rangef::new(part.max, part.max + GAP);
            let response = ui.interact(
                Rect::from_x_y_ranges(gap[0], gap[1]),
                Id::unique(("divider", axis, index)),
                Sense::CLICK | Sense::DRAG,
            );
            let response = labelled(response, Role::Splitter, || {
                format!("Divider of {name} {} and {}", index + 1, index + 2)
            })
            .on_hover_and_drag_cursor(icon);
            let splits = &mut splits[axis];
            if response.double_clicked() {
                splits.clone_from(&even[axis]);
            } else if let Some(pointer) = response.interact_pointer_pos().filter(|_| response.dragged()) {
                let min_split = index.checked_sub(1).map_or(0.0, |before| splits[before]) + MIN_SPLIT_SHARE;
                let max_split = splits.get(index + 1).unwrap_or(&1.0) - MIN_SPLIT_SHARE;
                splits[index] = ((pointer[axis] + GAP / 2.0 - ranges[axis].min)
                    / (ranges[axis].span() + GAP))
                    .min(max_split)
                    .max(min_split);
            }
        }
    }
    let divided = [0, 1].map(|axis| divide(ranges[axis], &splits[axis]));
    if splits == even {
        scene.own.splits.remove(&shape);
    } else {
        scene.own.splits.insert(shape, splits);
    }
    divided
}

fn pane(
    ui: &mut Ui,
    scene: &mut Scene<'_, GridState>,
    panes: &mut Panes,
    agent: &Agent,
    number: usize,
    rect: Rect,
) {
    let tokens = scene.tokens;
    let (head, body) = rect.split_top_bottom_at_y(rect.top() + PANE_HEADER);
    let effect = drag::target(ui, scene, rect, Some(agent));
    ui.painter().rect_filled(rect, CARD_RADIUS, tokens.pane());
    let head_fill = if effect.is_some() { tokens.tint(tokens.accent()) } else { tokens.card() };
    ui.painter().rect_filled(
        head,
        CornerRadius { sw: 0, se: 0, ..CornerRadius::same(CARD_RADIUS) },
        head_fill,
    );
    // A running program is not resized for the status strip, but a final screen can be moved down.
    let strip = if agent.stage.is_settled() && prompt_status(agent).is_some() { LINE } else { 0.0 };
    let (title, has_bell) =
        panes.show(ui, scene, agent, body.with_min_y(body.top() + strip).shrink2(TEXT_MARGIN));

    let header = labelled(
        ui.interact(head, ui.scope_id().with("header"), Sense::CLICK | Sense::DRAG),
        Role::Button,
        || format!("Pane header of {}, {}", agent.name, stage_name(agent)),
    );
    let mut line = Line::new(ui, head.shrink2(vec2(PADDING, 0.0)), tokens);
    let wants_menu = line
        .right()
        .space(-GAP)
        .add(Button::icon(Icon::Ellipsis, &format!("Menu of {}", agent.name)))
        .clicked();
    if number <= 9 {
        line.key(&number.to_string());
    }
    if scene.state.layout.pinned.contains(&agent.id) {
        line.mark(Icon::Pin, tokens.weak(), "Pinned");
    }
    if agent.stage.is_settled() {
        if line.named_button("Resume", &format!("Resume {}", agent.name), ButtonStyle::Small).clicked() {
            scene.select(agent);
            scene.act(Action::Resume);
        }
        line.label(&shortened(&activity_text(scene.snapshot, agent), 22), tokens.small());
    }
    line.text(effect.unwrap_or_default(), tokens.small().color(tokens.working()));
    if has_bell {
        line.mark(Icon::Bell, tokens.attention(), "The bell rang");
    }
    if agent.unread {
        line.dot(tokens.working());
    }
    status::notes_mark(&mut line, scene, agent);
    let own_title = scene.title_of(agent);
    let title = if own_title == agent.name && !title.is_empty() {
        format!("{own_title} · {title}")
    } else {
        own_title.into()
    };
    let (icon, color) = status::icon(scene, agent);
    let room = line.width_of(&scene.snapshot.project_name(&agent.project), &tokens.small()) + 2.5 * LINE;
    line.left().icon(icon, color).text_leaving(&title, tokens.title(), room);
    status::identity(&mut line, scene, agent);

    if let Some((status, needs_attention)) = prompt_status(agent) {
        let strip = body.with_max_y(body.top() + LINE).shrink2(vec2(1.0, 0.0));
        let color = if needs_attention { tokens.attention() } else { tokens.working() };
        ui.painter().rect_filled(strip, 0, tokens.tint(color));
        Line::new(ui, strip.shrink2(vec2(PADDING, 0.0)), tokens).label(&status, tokens.small().color(color));
    }
    let is_selected = scene.state.is_selected(agent);
    outline(
        ui,
        rect,
        CARD_RADIUS,
        match scene.state.focus.region() {
            _ if effect.is_some() => tokens.accent(),
            Region::Pane if is_selected => tokens.accent(),
            Region::Agents if is_selected => tokens.weak(),
            _ if agent.stage == Stage::NeedsInput => tokens.faded(tokens.attention()),
            _ => tokens.line(),
        },
    );

    if header.drag_started() {
        DragAndDrop::set_payload(ui.ctx(), Dragged::Pane(agent.id.clone()));
    } else if wants_menu || header.secondary_clicked() {
        scene.select(agent);
        scene.act(Action::Menu);
    } else if header.clicked() {
        scene.intents.push(Intent::Open(agent.id.clone()));
        scene.intents.extend(header.double_clicked().then_some(Intent::Action(Action::Zoom)));
    }
}
