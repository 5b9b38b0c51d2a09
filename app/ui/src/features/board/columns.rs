//! The board's five columns, with a card for each agent.

use bridgeview_store::Agent;
use egui::{Color32, Id, Rect, Role, ScrollArea, Sense, Ui, vec2};

use super::{BoardState, pointer};
use crate::features::wording::{short_age, stage_name};
use crate::features::{drag, pull_request, status};
use crate::scene::{Group, Region, Scene};
use crate::tokens::{CARD_RADIUS, GAP, LINE, PADDING, ROW};
use crate::widgets::{Line, labelled, outline};

const COLUMNS: [Group; 5] = [Group::Idle, Group::Working, Group::NeedsYou, Group::Review, Group::Done];
/// A narrower board shows as a list.
pub const MIN_WIDTH: f32 = 5.0 * 120.0;
/// The sidebar collapses to give the board this much.
pub const COMFORTABLE_WIDTH: f32 = 5.0 * 170.0;
const MAX_NOTES: usize = 3;

pub fn show(ui: &mut Ui, scene: &mut Scene<'_, BoardState>, groups: [Vec<&Agent>; 6]) {
    ui.spacing_mut().item_spacing.x = GAP + 2.0;
    ui.columns(COLUMNS.len(), |columns| {
        for (ui, group) in columns.iter_mut().zip(COLUMNS) {
            let agents = &groups[group as usize];
            heading(ui, scene, group, agents.len());
            ScrollArea::vertical().auto_shrink(false).id_salt(group).show(ui, |ui| {
                agents.iter().for_each(|agent| card(ui, scene, agent, agents));
                if group == Group::Idle {
                    let (_, slot) = ui.allocate_space(vec2(ui.available_width(), ROW + 2.0 * PADDING));
                    drag::empty_slot(ui, scene, slot);
                    // An agent that has stopped has not finished, so it is kept away from those that have.
                    let stopped = &groups[Group::Stopped as usize];
                    if !stopped.is_empty() {
                        ui.add_space(GAP);
                        heading(ui, scene, Group::Stopped, stopped.len());
                        stopped.iter().for_each(|agent| card(ui, scene, agent, stopped));
                    }
                }
            });
        }
    });
}

fn heading(ui: &mut Ui, scene: &Scene<'_, BoardState>, group: Group, count: usize) {
    let tokens = scene.tokens;
    let (icon, color) = status::group_icon(group, tokens);
    Line::next(ui, ROW + GAP, tokens)
        .space(GAP)
        .icon(icon, color)
        .label(group.title(), tokens.label().color(tokens.text()))
        .text(&count.to_string(), tokens.small());
}

fn card(ui: &mut Ui, scene: &mut Scene<'_, BoardState>, agent: &Agent, column: &[&Agent]) {
    let tokens = scene.tokens;
    let mut notes = status::notes(scene, agent);
    notes.truncate(MAX_NOTES);
    let request = pull_request::unmerged(agent);
    let mut facts = request.map(|request| pull_request::facts(request, tokens)).unwrap_or_default();
    let now = match agent.waits_for_pull_request() {
        true => facts.remove(0),
        false => status::now(scene, agent),
    };
    notes.splice(..0, facts);
    let controls = if request.is_some() { ROW } else { 0.0 };
    let height = (3 + notes.len()) as f32 * (LINE + 1.0) + 2.0 * GAP + 3.0 + controls;
    let rect = Rect::from_min_size(ui.cursor().min, vec2(ui.available_width(), height));
    ui.add_space(height + GAP + 1.0);
    scene.state.places.push((agent.id.clone(), rect));
    let is_selected = scene.state.is_selected(agent);
    if !ui.is_rect_visible(rect) && !is_selected {
        return;
    }
    let ui = &ui.new_child(egui::UiBuilder::new().scope_id(Id::unique(("card", &agent.id))).max_rect(rect));
    let response = ui.interact(rect, ui.scope_id().with("card"), Sense::CLICK);
    let response =
        labelled(response, Role::Button, || format!("Card of {}, {}", agent.name, stage_name(agent)));
    let effect = drag::target(ui, scene, rect, Some(agent));
    let is_marked = scene.state.marked.contains(&agent.id);
    let (fill, border) = match () {
        _ if effect.is_some() => (tokens.selection(), tokens.accent()),
        _ if is_selected && scene.state.focus.region() == Region::Agents => {
            (if is_marked { tokens.selection() } else { tokens.card() }, tokens.accent())
        }
        _ if is_marked => (tokens.selection(), tokens.faded(tokens.accent())),
        _ if response.hovered() => (tokens.card(), tokens.faded(tokens.weak())),
        _ => (tokens.card(), tokens.line()),
    };
    ui.painter().rect_filled(rect, CARD_RADIUS, fill);
    outline(ui, rect, CARD_RADIUS, border);
    let now = effect.map_or(now, |effect| (effect.into(), tokens.working()));
    contents(ui, scene, agent, now, &notes);
    if let Some(request) = request {
        let inner = rect.shrink2(vec2(PADDING, GAP));
        let mut line = Line::new(ui, inner.with_min_y(inner.bottom() - ROW + 2.0), tokens);
        pull_request::controls(&mut line, scene, agent, request);
    }
    pointer::follow(ui, scene, &response, agent, column);
}

fn contents(
    ui: &Ui,
    scene: &Scene<'_, BoardState>,
    agent: &Agent,
    now: (String, Color32),
    notes: &[(String, Color32)],
) {
    let tokens = scene.tokens;
    let inner = ui.max_rect().shrink2(vec2(PADDING, GAP + 1.5));
    let line = |number: usize| {
        let top = inner.min + vec2(0.0, number as f32 * (LINE + 1.0));
        Line::new(ui, Rect::from_min_size(top, vec2(inner.width(), LINE + 1.0)), tokens)
    };
    let mut head = line(0);
    if agent.unread {
        head.name("Unread reply").right().dot(tokens.working()).left();
    }
    // The column's heading has the usual icon.
    let (icon, color) = status::icon(scene, agent);
    let group = Group::of(scene.snapshot, agent);
    if group == Group::Stopped || icon.unicode() != status::group_icon(group, tokens).0.unicode() {
        head.icon(icon, color);
    }
    head.label(scene.title_of(agent), tokens.title());
    for (index, (text, color)) in std::iter::once(&now).chain(notes).enumerate() {
        line(1 + index).label(text, tokens.detail().color(*color));
    }
    let mut foot = line(2 + notes.len());
    foot.right().text(&short_age(ui, agent.since), tokens.small()).left();
    status::identity(&mut foot, scene, agent);
}
