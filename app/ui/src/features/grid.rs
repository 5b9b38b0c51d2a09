//! The grid of panes: pages, headers, dividers and drops.

use std::collections::BTreeMap;

use bridgeview_store::{Agent, Stage};
use egui::{CornerRadius, CursorIcon, DragAndDrop, Id, Rangef, Rect, Role, Sense, Ui, Vec2, vec2};

use super::drag;
use super::tiling::{Tiling, divide, even_splits};
use super::wording::{activity_text, badges, prompt_status, stage_name, subject, with_age};
use crate::actions::Action;
use crate::pane::Panes;
use crate::scene::{Dragged, Intent, Region, Scene};
use crate::tokens::{CARD_RADIUS, GAP, LINE, PADDING, PANE_HEADER, ROW};
use crate::widgets::{ButtonStyle, Line, labelled, outline};

const MIN_ROWS: f32 = 12.0;
const TEXT_MARGIN: Vec2 = vec2(GAP + 1.0, GAP - 1.0);
/// The minimum distance between dividers, as a share of the grid.
const MIN_SPLIT_SHARE: f32 = 0.1;

#[derive(Default)]
pub struct GridState {
    /// The divider positions, in the same form as `Layout::splits`.
    pub splits: BTreeMap<String, [Vec<f32>; 2]>,
}

pub fn min_pane_size<S>(scene: &Scene<'_, S>, panes: &Panes) -> Vec2 {
    panes.cell() * vec2(scene.config.window.min_pane_columns, MIN_ROWS)
        + 2.0 * TEXT_MARGIN
        + vec2(0.0, PANE_HEADER)
}

pub fn show(ui: &mut Ui, scene: &mut Scene<'_, GridState>, panes: &mut Panes, min_size: Vec2) {
    let agents = scene.panes();
    let mut area = ui.available_rect_before_wrap();
    let is_zoomed = scene.state.layout.zoomed;
    let tiling_in = |area: Rect| Tiling::of(if is_zoomed { 1 } else { agents.len() }, area.size(), min_size);
    let is_paged = tiling_in(area).per_page() < agents.len();
    if is_paged {
        area.max.y -= ROW;
    }
    let tiling = tiling_in(area);
    let pages: Vec<_> = agents.chunks(tiling.per_page()).collect();
    let page =
        pages.iter().position(|page| page.iter().any(|agent| scene.state.is_selected(agent))).unwrap_or(0);
    if is_paged {
        pager(
            ui,
            scene,
            Rect::from_x_y_ranges(area.x_range(), area.bottom() + GAP..=area.bottom() + ROW),
            &pages,
            page,
        );
    }

    let [columns, rows] = dividers(ui, scene, area, tiling);
    let mut cells =
        rows.iter().flat_map(|row| columns.iter().map(|column| Rect::from_x_y_ranges(*column, *row)));
    for (agent, rect) in pages[page].iter().zip(&mut cells) {
        scene.state.places.push((agent.id.clone(), rect));
        ui.push_id(&agent.id, |ui| pane(ui, scene, panes, agent, rect));
    }
    if let Some(rect) = cells.next() {
        drag::empty_slot(ui, scene, rect);
    }
}

fn pager(ui: &Ui, scene: &mut Scene<'_, GridState>, rect: Rect, pages: &[&[&Agent]], page: usize) {
    let tokens = scene.tokens;
    let mut line = Line::new(ui, rect, tokens);
    for (sign, label, step) in [("‹", "Previous page", pages.len() - 1), ("›", "Next page", 1)] {
        if line.named_button(sign, label, ButtonStyle::Small).clicked() {
            scene.select(pages[(page + step) % pages.len()][0]);
        }
    }
    let noun = if scene.state.layout.zoomed { "Zoomed on pane" } else { "Page" };
    line.label(&format!("{noun} {} of {}", page + 1, pages.len()), tokens.small());
    if scene.state.layout.zoomed
        && line.right().key(&scene.keymap.hint(Action::Zoom)).button("Show all", ButtonStyle::Small).clicked()
    {
        scene.act(Action::Zoom);
    }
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

fn pane(ui: &mut Ui, scene: &mut Scene<'_, GridState>, panes: &mut Panes, agent: &Agent, rect: Rect) {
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
        .named_button("···", &format!("Menu of {}", agent.name), ButtonStyle::Small)
        .clicked();
    if agent.stage.is_settled()
        && line.named_button("Resume", &format!("Resume {}", agent.name), ButtonStyle::Small).clicked()
    {
        scene.select(agent);
        scene.act(Action::Resume);
    }
    let (status, color) = match (effect, agent.stage) {
        (Some(effect), _) => (effect.into(), tokens.working()),
        (None, Stage::Working) => (with_age(ui, stage_name(agent), agent.since), tokens.working()),
        (None, Stage::Stopped) => (activity_text(scene.snapshot, agent), tokens.weak()),
        (None, stage) => (stage_name(agent).into(), tokens.stage(stage)),
    };
    line.text(&status, tokens.small().color(color));
    for (_, mark, color) in [(agent.unread, "new", tokens.working()), (has_bell, "bell", tokens.attention())]
        .into_iter()
        .filter(|(is_on, ..)| *is_on)
    {
        line.badge(mark, color);
    }
    for (mark, color) in badges(agent, tokens) {
        line.badge(&mark, color);
    }
    let subject = if agent.task.is_none() && agent.title.is_none() && !title.is_empty() {
        title
    } else {
        subject(scene, agent)
    };
    line.left()
        .dot(tokens.agent(agent))
        .text(&agent.name, tokens.name())
        .text(scene.kind_label(agent), tokens.small());
    line.text(&subject, tokens.small().color(tokens.text()));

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
