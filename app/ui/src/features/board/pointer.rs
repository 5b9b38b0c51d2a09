//! What the pointer does on an agent's card or row on the board.

use bridgeview_api::requests::MarkRead;
use bridgeview_store::Agent;
use egui::{Response, Ui};

use crate::actions::Action;
use crate::scene::{Intent, Region, Scene};

pub fn toggle_mark<S>(scene: &mut Scene<'_, S>, agent: &Agent) {
    if scene.state.marked.extract_if(.., |id| *id == agent.id).count() == 0 {
        scene.state.marked.push(agent.id.clone());
    }
}

/// `order` has the agents that a click with Shift selects a range of.
pub fn follow<S>(ui: &Ui, scene: &mut Scene<'_, S>, response: &Response, agent: &Agent, order: &[&Agent]) {
    let held = ui.input(|input| input.modifiers);
    if scene.state.is_selected(agent) && scene.state.reveal && scene.state.focus.region() == Region::Agents {
        response.scroll_to_me(None);
    }
    if response.clicked() && held.shift {
        let clicked = order.iter().position(|other| other.id == agent.id).unwrap_or(0);
        let anchor = order.iter().position(|other| scene.state.is_selected(other)).unwrap_or(clicked);
        let range = order[anchor.min(clicked)..=anchor.max(clicked)].iter().map(|other| other.id.clone());
        let new = Vec::from_iter(range.filter(|id| !scene.state.marked.contains(id)));
        scene.state.marked.extend(new);
        scene.select(agent);
    } else if response.clicked() && held.command {
        toggle_mark(scene, agent);
        scene.select(agent);
    } else if response.double_clicked() {
        scene.intents.push(Intent::Open(agent.id.clone()));
    } else if response.secondary_clicked() {
        if !scene.state.marked.contains(&agent.id) {
            scene.state.marked.clear();
        }
        scene.select(agent);
        scene.act(Action::Menu);
    } else if response.clicked() {
        scene.state.marked.clear();
        scene.select(agent);
        if agent.unread {
            scene.command(MarkRead { agent: (&agent.id).into() });
        }
    }
}
