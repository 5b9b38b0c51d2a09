//! What actions do in the History view, and what becomes of the answers to them.

use bridgeview_fleet::protocol::{Command, Resumed, Resumption, Update};
use bridgeview_store::RunStatus;
use serde_json::Value;

use super::work::distance;
use crate::actions::{Action, Direction};
use crate::overlays::{HandoffDraft, menus};
use crate::state::{Intent, Scene, View};
use crate::views;

const MOST_NOTES: u32 = 200;

pub fn in_view(scene: &mut Scene<'_>, action: Action) -> bool {
    let history = &mut scene.state.history;
    match action {
        Action::ScrollPageUp | Action::ScrollPageDown => {
            history.reader.pages_to_scroll = if action == Action::ScrollPageUp { -1.0 } else { 1.0 }
        }
        _ if let Some(rows) = distance(action, 0) => history.step(rows),
        Action::Move(direction) => history.step_shelf(if direction == Direction::Left { -1 } else { 1 }),
        Action::Find => scene.state.field_to_focus = Some(views::history_field()),
        Action::Zoom => history.reader.toggle_all(),
        Action::Include => {
            history.selected().map(|session| session.id.clone()).into_iter().for_each(|id| history.toggle(id))
        }
        Action::Handoff => match history.chosen() {
            chosen if chosen.is_empty() => scene.state.toast("Go to a session first", false),
            chosen => HandoffDraft::open(scene, chosen),
        },
        Action::Attach | Action::Resume => resume(scene),
        Action::Stop => {
            match history.selected_run().filter(|run| run.status == RunStatus::Running).cloned() {
                Some(run) => menus::confirm_cancel(scene, &run),
                None => scene.state.toast("Only a run that has not ended can be stopped", false),
            }
        }
        _ if action.changes_an_agent() || action == Action::FollowUp => {
            scene.state.toast("Go to an agent first", false)
        }
        _ => return false,
    }
    true
}

fn resume(scene: &mut Scene<'_>) {
    let history = &scene.state.history;
    let of_run = || history.selected_run()?.session_id.clone();
    let Some(session) = history.selected().map(|session| session.id.clone()).or_else(of_run) else {
        return scene.state.toast("There is no session to resume", false);
    };
    let mut live =
        scene.snapshot.agents.iter().filter(|agent| !agent.stage.is_settled() && !agent.discovered);
    match live.find(|agent| agent.session_id.as_ref() == Some(&session)) {
        Some(agent) => scene.intents.push(Intent::Open(agent.id.clone())),
        None => scene.command(Command::ResumeSession(Resumption { session, ..Resumption::default() })),
    }
}

pub fn search_memory(scene: &mut Scene<'_>, text: String) {
    scene.command(Command::Notes { project: scene.state.target().project, text, limit: MOST_NOTES });
}

/// Returns what the snapshot may not have heard of yet.
pub fn answered(scene: &mut Scene<'_>, command: Command, answer: Value, can_open: bool) -> Option<Update> {
    match command {
        Command::Handoff { sources } => {
            scene.state.handoff.take(&sources, serde_json::from_value(answer).ok()?)
        }
        Command::Notes { text, .. } if can_open => {
            menus::notes(scene, &text, serde_json::from_value(answer).ok()?)
        }
        Command::SaveRecall { .. } => scene.state.toast("Saved as the project’s recall", false),
        Command::Continue { kind, .. } => {
            let (name, label) = (answer["name"].as_str()?, scene.config.label(&kind, &[]));
            scene.state.toast(format!("{name} goes on in {label}, with the handoff"), false)
        }
        Command::ResumeSession(wanted) => match serde_json::from_value(answer).ok()? {
            Resumed::Agent(agent) if can_open && scene.state.layout.view == View::History => {
                // Not attached: keys that were meant for the list must not reach the pane.
                scene.state.layout.project.take_if(|picked| *picked != agent.project);
                scene.state.layout.view = View::Grid;
                scene.select(&agent);
                return scene.snapshot.agent(&agent.id).is_none().then_some(Update::Agent(agent));
            }
            Resumed::Agent(agent) => scene.state.toast(format!("{} has the session", agent.name), false),
            _ if !can_open => {
                scene.state.toast("The session was not resumed. Resume it again to see why", true)
            }
            Resumed::FolderGone(folder) => menus::folder_gone(scene, wanted, folder),
            Resumed::LiveElsewhere(agent) => menus::live_elsewhere(scene, wanted, &agent),
        },
        _ => {}
    }
    None
}
