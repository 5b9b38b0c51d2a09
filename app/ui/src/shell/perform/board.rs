//! What actions do on the board, where several agents can be selected.

use bridgeview_api::requests::{Archive, Interrupt};
use bridgeview_store::{Agent, Stage};

use crate::actions::Action;
use crate::features::dialogs::composer::{self, Purpose};
use crate::features::dialogs::menus;
use crate::features::{Features, board};
use crate::scene::{Grouping, Scene};

pub fn in_board(scene: &mut Scene<'_, Features>, action: Action) -> bool {
    match action {
        Action::Include => scene.selected().into_iter().for_each(|agent| board::toggle_mark(scene, agent)),
        Action::SelectAll => {
            scene.state.marked = scene.state.places.iter().map(|(id, _)| id.clone()).collect()
        }
        Action::Find => scene.state.focus.request_field(board::filter_field()),
        Action::Detach if !scene.state.marked.is_empty() => scene.state.marked.clear(),
        Action::NextFilter if scene.state.layout.is_list => {
            let grouping = &mut scene.state.layout.grouping;
            *grouping = match grouping {
                Grouping::Stage => Grouping::Project,
                Grouping::Project => Grouping::None,
                Grouping::None => Grouping::Stage,
            };
        }
        _ if action.applies_to_several() && !scene.state.marked.is_empty() => on_marked(scene, action),
        _ => return false,
    }
    true
}

/// Applies the action to those of the selected agents that it can apply to.
fn on_marked(scene: &mut Scene<'_, Features>, action: Action) {
    let applies = |agent: &&Agent| {
        let is_live = !agent.stage.is_settled() && !agent.discovered;
        match action {
            Action::Archive => agent.stage.is_settled() && !agent.archived,
            Action::FollowUp => is_live && agent.takes_prompts,
            Action::Interrupt => is_live && matches!(agent.stage, Stage::Working | Stage::NeedsInput),
            _ => is_live,
        }
    };
    let agents =
        Vec::from_iter(scene.state.marked.iter().filter_map(|id| scene.snapshot.agent(id)).filter(applies));
    let skipped = scene.state.marked.len() - agents.len();
    if skipped > 0 {
        let reason = match action {
            Action::Archive => "still running",
            Action::FollowUp => "cannot take a prompt",
            Action::Interrupt => "not in a turn",
            _ => "not running here",
        };
        scene.state.toast(format!("Skipped {skipped} of the selected agents: {reason}"), false);
    }
    match action {
        _ if agents.is_empty() => {}
        Action::FollowUp => {
            composer::open(scene, Purpose::FollowUp(agents.iter().map(|agent| agent.id.clone()).collect()))
        }
        Action::Archive => agents
            .iter()
            .for_each(|agent| scene.command(Archive { agent: (&agent.id).into(), is_archived: true })),
        Action::Interrupt => {
            agents.iter().for_each(|agent| scene.command(Interrupt { agent: (&agent.id).into() }))
        }
        _ => menus::confirm_end_of(scene, action, &agents),
    }
}
