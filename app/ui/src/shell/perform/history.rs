//! What actions do in the History view, and how their replies are handled.

use bridgeview_api::payloads::Resumed;
use bridgeview_api::requests::{ResumeSession, SearchNotes};
use bridgeview_api::{Command, Replied};
use bridgeview_store::RunStatus;

use super::work::distance;
use crate::actions::{Action, Direction};
use crate::features::Features;
use crate::features::dialogs::{HandoffDraft, menus};
use crate::features::history::search_field;
use crate::scene::{Intent, Scene};

const MAX_NOTES: u32 = 200;

pub fn in_view(scene: &mut Scene<'_, Features>, action: Action) -> bool {
    let history = &mut scene.own.history;
    match action {
        Action::ScrollPageUp | Action::ScrollPageDown => {
            history.transcript_view.pages_to_scroll = if action == Action::ScrollPageUp { -1.0 } else { 1.0 }
        }
        _ if let Some(rows) = distance(action, 0) => history.step(rows),
        Action::Move(direction) => history.step_source(if direction == Direction::Left { -1 } else { 1 }),
        Action::Find => scene.state.focus.request_field(search_field()),
        Action::Zoom => history.transcript_view.toggle_all(),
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
        _ if action.changes_agent() || action == Action::FollowUp => {
            scene.state.toast("Go to an agent first", false)
        }
        _ => return false,
    }
    true
}

fn resume(scene: &mut Scene<'_, Features>) {
    let history = &scene.own.history;
    let of_run = || history.selected_run()?.session_id.clone();
    let Some(session) = history.selected().map(|session| session.id.clone()).or_else(of_run) else {
        return scene.state.toast("There is no session to resume", false);
    };
    let mut live =
        scene.snapshot.agents.iter().filter(|agent| !agent.stage.is_settled() && !agent.discovered);
    match live.find(|agent| agent.session_id.as_ref() == Some(&session)) {
        Some(agent) => scene.intents.push(Intent::Open(agent.id.clone())),
        None => scene.command(Command::ResumeSession(ResumeSession { session, ..ResumeSession::default() })),
    }
}

pub fn search_memory(scene: &mut Scene<'_, Features>, text: String) {
    scene.command(SearchNotes { project: scene.state.target().project, text, limit: MAX_NOTES });
}

pub fn replied(scene: &mut Scene<'_, Features>, replied: Replied, can_open: bool) {
    match replied {
        Replied::MakeHandoff(request, handoff) => scene.own.dialogs.handoff.take(&request.sources, handoff),
        Replied::SearchNotes(search, notes) if can_open => menus::notes(scene, &search.text, notes),
        Replied::SaveRecall(..) => scene.state.toast("Saved as the project’s recall", false),
        Replied::ResumeSession(wanted, resumed) => {
            scene.state.focus.stop_awaiting_pane();
            match resumed {
                Resumed::FolderGone(folder) if can_open => menus::folder_gone(scene, wanted, folder),
                Resumed::LiveElsewhere(agent) if can_open => menus::live_elsewhere(scene, wanted, &agent),
                _ => scene.state.toast("The session was not resumed. Try again to see why", true),
            }
        }
        other => scene.own.history.take(other),
    }
}
