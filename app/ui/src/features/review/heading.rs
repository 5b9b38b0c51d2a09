//! The buttons that the Changes tab adds to the page's heading.

use bridgeview_store::{Agent, Stage, Step};

use super::{Review, Reviews, waiting};
use crate::actions::Action;
use crate::features::wording::{can_be_cancelled, count};
use crate::scene::{Intent, Scene};
use crate::tokens::{DIALOG_WIDTH, GAP};
use crate::widgets::{Button, ButtonStyle, Icon, Line};

pub fn buttons(line: &mut Line<'_>, scene: &mut Scene<'_, Reviews>, agent: &Agent) {
    let review = scene.own.get(&agent.id);
    let is_merged = agent.completion.as_ref().is_some_and(|completion| completion.failure.is_none());
    let keeps_going = agent.completion.as_ref().is_some_and(|it| it.step == Step::Done && it.keeps_session);
    let is_open = !is_merged || (keeps_going && review.is_some_and(|review| !review.files().is_empty()));
    let merges = agent.worktree.is_some()
        && review
            .and_then(|review| review.diff.as_ref())
            .is_some_and(|diff| !diff.changes.opens_pull_request);
    let request = match review.map_or(0, Review::unsent_comments) {
        0 => "Request changes".into(),
        comments => format!("Send {}", count(comments, "comment", "comments")),
    };
    let width = line.rect.width() / DIALOG_WIDTH;
    let approve = Button::new(
        if merges && width > 1.5 { "Approve and merge" } else { "Approve" },
        ButtonStyle::Primary,
    )
    .labelled("Approve…");
    let request = Button::new(&request, ButtonStyle::Normal);
    let request =
        if width > 1.1 { request } else { request.with_icon(Icon::MessageSquare).compact_unless(false) };
    for (is_offered, button, action) in [
        (is_open, approve, Action::Approve),
        (is_open && agent.takes_prompts && agent.stage != Stage::Complete, request, Action::SendComments),
        (
            agent.is_completing() && can_be_cancelled(agent),
            Button::new("Cancel merge", ButtonStyle::Normal),
            Action::CancelMerge,
        ),
    ] {
        let key = if width > 1.5 { scene.keymap.short_hint(action) } else { String::new() };
        if is_offered && line.add(button.with_key(&key)).clicked() {
            scene.act(action);
        }
    }
    let waiting = waiting(scene);
    let place = waiting.iter().position(|other| other.id == agent.id);
    if width < 0.9 || waiting.len() == usize::from(place.is_some()) {
        return;
    }
    let next = place.map_or(0, |place| place + 1);
    let previous = place.unwrap_or(0) + waiting.len() - 1;
    for (target, icon, label) in
        [(next, Icon::ChevronRight, "Next review"), (previous, Icon::ChevronLeft, "Previous review")]
    {
        if line.add(Button::icon(icon, label)).clicked() {
            scene.intents.push(Intent::Review(waiting[target % waiting.len()].id.clone()));
        }
        line.rect.max.x += GAP;
    }
    let position = place
        .map_or(format!("{} waiting", waiting.len()), |place| format!("{} of {}", place + 1, waiting.len()));
    line.space(GAP).label(&position, scene.tokens.detail());
}
