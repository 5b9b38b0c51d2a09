//! What actions do on an agent's page.

use bridgeview_api::requests::OpenCompanion;
use bridgeview_store::{Agent, Decision, DecisionKind, PaneRole};

use super::work::{distance, open_review};
use crate::actions::Action;
use crate::features::queue::reader;
use crate::features::{Features, page};
use crate::scene::{Intent, Region, Scene, Tab, View};

pub fn show_tab(scene: &mut Scene<'_, Features>, agent: &Agent, tab: Tab) {
    if tab == Tab::Changes {
        return open_review(scene, agent);
    }
    let waits =
        |decision: &&Decision| decision.is_awaited_by(&agent.id) && decision.kind != DecisionKind::Review;
    scene.state.reading = scene.snapshot.decisions.iter().find(waits).map(|decision| decision.id.clone());
    scene.show_page(agent, tab);
}

pub fn read(scene: &mut Scene<'_, Features>, decision: &Decision) {
    let Some(agent) = scene.snapshot.agent(&decision.agent_id) else { return };
    if decision.kind == DecisionKind::Review && agent.in_repository {
        return open_review(scene, agent);
    }
    scene.show_page(agent, Tab::Conversation);
    scene.state.reading = Some(decision.id.clone());
}

pub fn step_tab(scene: &mut Scene<'_, Features>, agent: &Agent, step: isize) {
    let tabs = page::tabs(scene, agent);
    let current = tabs.iter().position(|tab| scene.state.layout.shows_tab(*tab)).unwrap_or(0);
    let tab = tabs[(current as isize + step).rem_euclid(tabs.len() as isize) as usize];
    let was_typing = scene.state.focus.region() == Region::Pane;
    show_tab(scene, agent, tab);
    // The keys that follow were meant for a terminal.
    let pane = scene.state.pane().filter(|_| was_typing && !matches!(tab, Tab::Conversation | Tab::Changes));
    scene.intents.extend(pane.cloned().map(Intent::Open));
}

/// Attaches the page's pane with this role, and starts one if none runs.
pub fn open_companion(scene: &mut Scene<'_, Features>, agent: &Agent, role: PaneRole) {
    scene.show_page(agent, Tab::of(role));
    match scene.companion(agent, role).filter(|pane| !pane.stage.is_settled()) {
        Some(pane) => scene.intents.push(Intent::Open(pane.id.clone())),
        None => scene.command(OpenCompanion { agent: (&agent.id).into(), role }),
    }
}

/// Goes from the grid or the board to the agent's terminal, and back.
pub fn zoom(scene: &mut Scene<'_, Features>, agent: &Agent) {
    let was_typing = scene.state.focus.region() == Region::Pane && scene.state.attached() == Some(&agent.id);
    if scene.state.layout.view == View::Agent {
        scene.state.layout.view = if was_typing { View::Grid } else { scene.state.back };
    } else {
        show_tab(scene, agent, if agent.discovered { Tab::Conversation } else { Tab::Terminal });
    }
    scene.state.focus.set(if was_typing { Region::Pane } else { Region::Agents });
}

pub fn in_conversation(scene: &mut Scene<'_, Features>, action: Action) -> bool {
    let pages = match action {
        Action::ScrollPageUp => Some(-1.0),
        Action::ScrollPageDown => Some(1.0),
        _ => None,
    };
    let Some(decision) = scene.decision_being_read() else {
        let view = &mut scene.own.conversation.view;
        match action {
            _ if let Some(pages) = pages => view.pages_to_scroll = pages,
            _ if let Some(rows) = distance(action, 0) => {
                view.pages_to_scroll = rows.clamp(-100_000, 100_000) as f32 / 10.0
            }
            Action::Zoom => view.toggle_all(),
            _ => return false,
        }
        return true;
    };
    match action {
        _ if let Some(pages) = pages => scene.own.queue.reader.pages_to_scroll = pages,
        _ if let Some(blocks) = distance(action, 0) => scene.own.queue.reader.blocks_to_move = blocks,
        Action::Comment => reader::start_comment(&mut scene.of(|all| &mut all.queue), decision),
        Action::Conversation => scene.state.reading = None,
        _ => return false,
    }
    true
}
