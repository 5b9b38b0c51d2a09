//! The Changes tab: one agent's summary, evidence and diff.

mod diff;
mod heading;
pub mod merged;
mod state;
mod summary;

use std::collections::HashMap;

use bridgeview_api::requests::{GetFileContents, GetReview};
use bridgeview_store::{Agent, AgentId, DecisionKind, ProjectId, Step};
use egui::Ui;

pub use self::diff::Diff;
pub use self::heading::buttons;
pub use self::state::Review;
use self::state::SCOPES;
use super::diff::{self as viewer, Viewer};
use super::wording::{capitalized, count, names};
use crate::actions::Action;
use crate::scene::Scene;
use crate::tokens::{DIALOG_WIDTH, GAP, ROW, TOOLBAR};
use crate::widgets::{Button, ButtonStyle, Icon, Line, empty_state, excerpt, rule};

pub type Reviews = HashMap<AgentId, Review>;

/// The agents whose work waits for a review, in the queue's order.
pub fn waiting<'a, S>(scene: &Scene<'a, S>) -> Vec<&'a Agent> {
    let reviews = scene
        .snapshot
        .decisions
        .iter()
        .filter(|decision| decision.kind == DecisionKind::Review && scene.state.shows(&decision.project));
    let mut agents: Vec<_> =
        reviews.filter_map(|decision| scene.snapshot.agent(&decision.agent_id)).collect();
    let mut seen = std::collections::HashSet::new();
    agents.retain(|agent| seen.insert(&agent.id));
    agents
}

pub fn show(ui: &mut Ui, scene: &mut Scene<'_, Reviews>, agent: &Agent) {
    let tokens = scene.tokens;
    let scene = &mut scene.of(|all| all.entry(agent.id.clone()).or_default());
    if scene.own.begin_fetch(agent) {
        scene.command(GetReview { agent: (&agent.id).into() });
    }
    summary::show(ui, scene, agent);
    let review = &*scene.own;
    let doubtful = review.files().iter().filter(|file| file.doubtful).count();
    let notes = [
        (review.has_changed && agent.completion.is_none())
            .then(|| "The changes are not the ones you saw before.".to_owned()),
        (doubtful > 0).then(|| {
            format!("{} may be somebody else’s. Select files to include.", count(doubtful, "file", "files"))
        }),
    ];
    let area = ui.available_rect_before_wrap().shrink2(egui::vec2(GAP, 0.0));
    ui.scope_builder(egui::UiBuilder::new().max_rect(area), |ui| {
        for note in notes.iter().flatten() {
            excerpt(ui, note, tokens.detail().color(tokens.attention()), 2);
        }
    });
    ui.add_space(GAP);
    rule(ui, tokens, ui.cursor().top());
    if review.diff.is_some() {
        scope_bar(ui, scene);
    }
    match empty_message(scene.own, agent) {
        Some((title, text)) => empty_state(ui, tokens, title, &text),
        None => viewer::show(ui, &mut scene.of(|review| &mut review.viewer), Some(agent)),
    }
    handle_requests(scene, agent);
}

pub fn handle_requests(scene: &mut Scene<'_, Review>, agent: &Agent) {
    for request in std::mem::take(&mut scene.own.viewer.requests) {
        scene.own.handle(&agent.id, request).into_iter().for_each(|command| scene.command(command));
    }
    scene.own.notice.take().into_iter().for_each(|notice| scene.state.toast(notice, false));
    request_contents(&mut scene.of(|review| &mut review.viewer), &agent.project, Some(&agent.id));
}

fn request_contents(scene: &mut Scene<'_, Viewer>, project: &ProjectId, agent: Option<&AgentId>) {
    for (path, blob) in std::mem::take(&mut scene.own.contents.wanted) {
        scene.command(GetFileContents { project: project.clone(), agent: agent.cloned(), path, blob });
    }
}

fn empty_message(review: &Review, agent: &Agent) -> Option<(&'static str, String)> {
    Some(match (&review.diff, &review.failure) {
        (Some(_), _) if !review.viewer.is_empty() => return None,
        (_, Some(failure)) => ("The diff cannot be read", capitalized(failure)),
        (Some(_), _) if let Some(request) = agent.open_pull_request() => {
            ("Nothing new", format!("All of its work is in {}.", request.name()))
        }
        _ if agent.completion.as_ref().is_some_and(|it| it.step >= Step::End && !it.is_pushed)
            && !review.is_loading =>
        {
            ("Merged", "All of its work is on the base branch.".into())
        }
        (Some(diff), _) if !diff.changes.left_out.is_empty() => {
            let changed = names(diff.changes.left_out.iter().map(String::as_str));
            ("Nothing to merge", format!("{changed} changed, and no commit of this work would hold that."))
        }
        (Some(_), _) => ("No changes", format!("{} has changed no file.", agent.name)),
        _ if review.is_loading => ("Reading the changes…", String::new()),
        _ if agent.in_repository => {
            ("No changes left", "Its work has been merged, or its worktree has been removed.".into())
        }
        _ => ("There is no diff", format!("{} is in no repository.", agent.cwd)),
    })
}

fn scope_bar(ui: &mut Ui, scene: &mut Scene<'_, Review>) {
    let tokens = scene.tokens;
    let rect = Line::next(ui, TOOLBAR, tokens).rect;
    rule(ui, tokens, ui.cursor().top());
    let rest = viewer::tools(ui, &mut scene.of(|review| &mut review.viewer), rect);
    let mut line = Line::new(ui, rest, tokens);
    for (icon, action) in
        [(Icon::History, Action::RestoreTurn), (Icon::GitCommitHorizontal, Action::EditMessage)]
    {
        if scene.own.viewer.query.is_none() && line.right().add(Button::icon(icon, action.label())).clicked()
        {
            scene.act(action);
        }
    }
    let review = &mut *scene.own;
    let names = Vec::from_iter(SCOPES.iter().map(|(since, name)| {
        format!("{name}  {}", review.diff.as_ref().map_or(0, |diff| diff.count(*since)))
    }));
    let is_narrow = line.rect.width() < 0.8 * DIALOG_WIDTH;
    let shown = review.scope;
    for (place, name) in names.iter().enumerate().filter(|(place, _)| !is_narrow || *place == shown) {
        if line.left().button(name, ButtonStyle::tab(place == shown)).clicked() {
            review.set_scope(place + usize::from(is_narrow));
        }
    }
    let total = review.files().len();
    let viewed = review.files().iter().filter(|file| review.is_viewed(file)).count();
    if total > 0 && line.rect.width() > 5.0 * ROW {
        let color = if viewed == total { tokens.success() } else { tokens.weak() };
        line.right()
            .space(GAP)
            .meter(viewed as f32 / total as f32, color)
            .label(&format!("{viewed} of {total} viewed"), tokens.detail());
    }
}
