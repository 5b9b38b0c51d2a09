//! What actions do in a diff.

use bridgeview_api::requests::{GetMergedDiff, GetUnreviewedDiff};
use bridgeview_store::review::MergedWork;
use bridgeview_store::{Agent, ProjectId};
use egui::Context;

use super::work::distance;
use crate::actions::{Action, Direction};
use crate::features::dialogs::{TextPrompt, menus};
use crate::features::diff::{Request, Viewer, search_field};
use crate::features::review::merged::{Merged, Subject};
use crate::features::{Features, review};
use crate::scene::{Region, Scene, Tab};

pub fn show_merged(scene: &mut Scene<'_, Features>, project: ProjectId, title: String, work: MergedWork) {
    scene.command(GetMergedDiff { project: project.clone(), commit: work.commit.clone() });
    scene.own.merged = Some(Merged::new(project, title, Subject::Merged(work), scene.state.layout.view));
    scene.state.focus.set(Region::Agents);
}

pub fn show_unreviewed(scene: &mut Scene<'_, Features>, agent: &Agent) {
    scene.command(GetUnreviewedDiff { agent: (&agent.id).into() });
    let subject = Subject::Unreviewed(agent.id.clone());
    scene.own.merged = Some(Merged::new(
        agent.project.clone(),
        scene.title_of(agent).into(),
        subject,
        scene.state.layout.view,
    ));
    scene.state.focus.set(Region::Agents);
}

/// Returns whether a diff has the keyboard, and has handled the action.
pub fn in_diff(scene: &mut Scene<'_, Features>, context: &Context, action: Action) -> bool {
    if scene.state.focus.region() != Region::Agents && !action.needs_diff() {
        return false;
    }
    if scene.own.merged.is_some() {
        let is_taken = in_viewer(
            &mut scene.of(|all| &mut all.merged.as_mut().expect("it is open").viewer),
            context,
            action,
        );
        // Any other action is about the view below, which must be in sight for that.
        scene.own.merged.take_if(|_| {
            !is_taken && !action.needs_diff() && !matches!(action, Action::Help | Action::Palette)
        });
        return is_taken
            || action.needs_diff()
            || action == Action::Detach
            || action.targets_agent()
            || action == Action::Comment;
    }
    let Some(agent) = scene.selected().filter(|_| scene.state.layout.shows_tab(Tab::Changes)) else {
        return false;
    };
    let is_taken = in_viewer(
        &mut scene.of(|all| &mut all.reviews.entry(agent.id.clone()).or_default().viewer),
        context,
        action,
    ) || in_review(scene, action, agent);
    review::handle_requests(&mut scene.of(|all| all.reviews.entry(agent.id.clone()).or_default()), agent);
    is_taken
}

fn in_viewer(scene: &mut Scene<'_, Viewer>, context: &Context, action: Action) -> bool {
    let viewer = &mut *scene.own;
    match action {
        _ if let Some(rows) = distance(action, viewer.rows_per_page()) => viewer.step(rows),
        Action::Move(direction) => viewer.step_file(if direction == Direction::Left { -1 } else { 1 }),
        Action::SelectUp => viewer.extend_selection(-1),
        Action::SelectDown => viewer.extend_selection(1),
        Action::NextChange | Action::PreviousChange => {
            if !viewer.step_change(action == Action::NextChange) {
                let sought = if viewer.query.is_some() { "match" } else { "further change" };
                scene.state.toast(format!("There is no {sought}"), false);
            }
        }
        Action::Unfold => scene.state.focus.request_field(viewer.activate()),
        Action::SplitDiff => scene.state.layout.is_diff_split = Some(!viewer.is_split()),
        Action::Find if !viewer.is_empty() => {
            viewer.query.get_or_insert_default();
            scene.state.focus.request_field(search_field());
        }
        Action::Copy if let Some(code) = viewer.selected_code() => {
            context.copy_text(if code.line.is_some() { code.quote } else { code.path })
        }
        Action::Detach => return viewer.escape(),
        _ => return false,
    }
    true
}

fn in_review(scene: &mut Scene<'_, Features>, action: Action, agent: &Agent) -> bool {
    let review = scene.own.reviews.entry(agent.id.clone()).or_default();
    let viewer = &mut review.viewer;
    let mut refusal = None;
    match action {
        Action::Zoom => menus::read_summary(scene, agent),
        Action::Comment => match viewer.start_comment() {
            Some(field) => scene.state.focus.request_field(field),
            None => refusal = Some("There is no line to comment on"),
        },
        // A file that may be somebody else's needs that decision more than a mark.
        Action::MarkViewed | Action::Include => {
            match viewer.current_file().map(|file| (file.path().to_owned(), file.is_included, file.is_viewed))
            {
                Some((path, Some(_), _)) => viewer.requests.push(Request::ToggleIncluded(path)),
                Some((path, _, Some(_))) => viewer.requests.push(Request::ToggleViewed(path)),
                _ => refusal = Some("Go to a changed file first"),
            }
        }
        Action::SendComments | Action::Approve if let Some(field) = viewer.go_to_typed_text() => {
            scene.state.focus.request_field(field);
            refusal = Some("Add this comment first, with Enter, or clear it");
        }
        Action::ResolveThread => refusal = (!viewer.toggle_resolved()).then_some("Go to a thread first"),
        Action::Discard => {
            refusal = (!viewer.discard()).then_some("Go to a hunk, a file or an unsent comment first")
        }
        Action::NextScope => review.set_scope(review.scope + 1),
        Action::EditMessage | Action::RestoreTurn => match &review.diff {
            Some(diff) if action == Action::EditMessage => {
                TextPrompt::commit_message(&agent.id, diff.message.clone()).open_with_draft(scene)
            }
            Some(_) => menus::turns(scene, agent),
            None => refusal = Some("Its changes have not been shown"),
        },
        _ => return false,
    }
    refusal.into_iter().for_each(|refusal| scene.state.toast(refusal, false));
    true
}
