//! The lifecycle board, as columns of cards or as a list.

mod columns;
mod list;
mod pointer;

use bridgeview_store::Agent;
use egui::{Id, Rect, Ui, vec2};

pub use self::columns::COMFORTABLE_WIDTH;
pub use self::pointer::toggle_mark;
use super::region;
use crate::actions::Action;
use crate::scene::{Group, Grouping, Intent, Region, Scene};
use crate::tokens::{DIALOG_RADIUS, DIALOG_WIDTH, GAP, PADDING, ROW, SIDEBAR_WIDTH};
use crate::widgets::{Button, ButtonStyle, Field, Icon, Line, empty_state, outline, rule, toolbar};

/// Older agents can still be found in the palette, and with the filter.
const MAX_DONE: usize = 30;

#[derive(Default)]
pub struct BoardState {
    list: list::ListState,
}

pub fn filter_field() -> Id {
    Id::unique("board filter")
}

/// Returns the settled agents, the newest first.
pub fn settled(mut agents: Vec<&Agent>) -> Vec<&Agent> {
    agents.retain(|agent| agent.stage.is_settled());
    agents.sort_by_key(|agent| std::cmp::Reverse(agent.since));
    agents
}

/// Returns the agents of each group, in the order of `Group::ALL`.
fn groups<'a>(scene: &Scene<'a, BoardState>) -> [Vec<&'a Agent>; 6] {
    let mut groups: [Vec<&Agent>; 6] = Default::default();
    for agent in scene.filtered_agents() {
        groups[Group::of(scene.snapshot, agent) as usize].push(agent);
    }
    for group in [Group::Stopped, Group::Done] {
        groups[group as usize].sort_by_key(|agent| std::cmp::Reverse(agent.since));
    }
    // Work that waits for the user comes before work that waits on a forge.
    groups[Group::Review as usize].sort_by_key(|agent| agent.waits_for_pull_request());
    groups[Group::Done as usize].truncate(MAX_DONE);
    groups
}

pub fn show(ui: &mut Ui, scene: &mut Scene<'_, BoardState>) {
    let is_list = scene.state.layout.is_list || ui.available_width() < columns::MIN_WIDTH;
    controls(ui, scene, is_list);
    let groups = groups(scene);
    // An action on several agents must not reach one that a filter hides.
    scene.state.marked.retain(|id| groups.iter().flatten().any(|agent| agent.id == *id));
    let mut area = ui.available_rect_before_wrap();
    if !scene.state.marked.is_empty() {
        let bar;
        (area, bar) = area.split_top_bottom_at_y(area.bottom() - ROW - 2.0 * PADDING);
        selection_bar(&region(ui, "Selected agents", bar), scene);
    }
    let ui = &mut region(ui, "Board", area);
    if scene.state.is_filtered() && groups.iter().all(Vec::is_empty) {
        empty_state(ui, scene.tokens, "No agent matches", "Press Esc to clear the filter.");
    } else if is_list {
        list::show(ui, scene, groups);
    } else {
        columns::show(ui, scene, groups);
    }
}

fn controls(ui: &mut Ui, scene: &mut Scene<'_, BoardState>, is_list: bool) {
    let tokens = scene.tokens;
    let has_room = ui.available_width() > DIALOG_WIDTH;
    let mut line = toolbar(ui, tokens);
    for (text, icon, shows_list) in [("Columns", Icon::Columns3, false), ("List", Icon::List, true)] {
        let button = Button::new(text, ButtonStyle::tab(is_list == shows_list)).with_icon(icon);
        if line.add(button.compact_unless(has_room)).clicked() {
            scene.state.layout.is_list = shows_list;
            scene.state.reveal = true;
        }
    }
    let grouping = grouping_label(scene.state.layout.grouping);
    if is_list && line.right().add(Button::new(grouping, ButtonStyle::Quiet).with_menu()).clicked() {
        scene.intents.push(Intent::GroupingMenu);
    }
    let width = line.left().space(GAP).rect.width().clamp(ROW, SIDEBAR_WIDTH);
    let place = line.take(vec2(width, ROW));
    super::notices::filter_chip(&mut line, scene);
    let field = Field {
        id: filter_field(),
        label: "Filter the board",
        hint: "Filter",
        style: tokens.body(),
        rows: 0,
    };
    if field
        .show_as_filter(ui, tokens, place, &mut scene.state.filter, scene.state.focus.requested_field())
        .submitted
    {
        scene.state.focus.set(Region::Agents);
    }
    rule(ui, tokens, ui.cursor().top() - GAP / 2.0);
}

pub fn grouping_label(grouping: Grouping) -> &'static str {
    match grouping {
        Grouping::Stage => "Group by stage",
        Grouping::Project => "Group by project",
        Grouping::None => "No groups",
    }
}

fn selection_bar(ui: &Ui, scene: &mut Scene<'_, BoardState>) {
    let tokens = scene.tokens;
    let area = ui.max_rect();
    let has_room = area.width() > DIALOG_WIDTH * 1.25;
    let width = if has_room { DIALOG_WIDTH * 1.16 } else { DIALOG_WIDTH * 0.55 };
    let rect = Rect::from_center_size(area.center(), vec2(width, ROW + 2.0 * GAP));
    ui.painter().rect_filled(rect, DIALOG_RADIUS, tokens.card());
    outline(ui, rect, DIALOG_RADIUS, tokens.hover());
    let mut line = Line::new(ui, rect.shrink2(vec2(PADDING, 0.0)), tokens);
    if line.right().add(Button::icon(Icon::X, "Clear the selection")).clicked() {
        scene.state.marked.clear();
    }
    let key = scene.keymap.hint(Action::FollowUp);
    let buttons = [
        (Button::new("Archive", ButtonStyle::Normal).with_icon(Icon::Archive), Action::Archive),
        (Button::new("Stop", ButtonStyle::Danger).with_icon(Icon::Square), Action::Stop),
        (Button::new("Pause", ButtonStyle::Normal).with_icon(Icon::Pause), Action::Pause),
        (Button::new("Interrupt", ButtonStyle::Normal).with_icon(Icon::Hand), Action::Interrupt),
        (
            Button::new("Send prompt", ButtonStyle::Normal).with_icon(Icon::Send).with_key(&key),
            Action::FollowUp,
        ),
    ];
    let has_any = |is_settled: bool| {
        scene
            .state
            .marked
            .iter()
            .filter_map(|id| scene.snapshot.agent(id))
            .any(|agent| agent.stage.is_settled() == is_settled)
    };
    let offered =
        Vec::from_iter(buttons.into_iter().filter(|(_, action)| has_any(*action == Action::Archive)));
    for (button, action) in offered {
        if line.add(button.compact_unless(has_room)).clicked() {
            scene.state.focus.set(Region::Agents);
            scene.act(action);
        }
    }
    line.left().label(&format!("{} selected", scene.state.marked.len()), tokens.body());
}
