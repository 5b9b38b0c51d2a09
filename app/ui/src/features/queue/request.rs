//! What a decision asks, and whether the user has had it in front of them.

use bridgeview_api::Snapshot;
use bridgeview_store::prompt::OUTSIDE_INPUT;
use bridgeview_store::{Decision, DecisionKind};
use egui::Ui;

use super::{QueueState, choices};
use crate::actions::Action;
use crate::document::{Annotations, Document, Format};
use crate::features::wording::capitalized;
use crate::features::work_stats;
use crate::scene::Scene;
use crate::tokens::{GAP, LINE, TextStyle};
use crate::widgets::{ButtonStyle, Line, excerpt, paragraph};

/// The most serious come first, and the Changes tab has them all.
const MAX_WARNINGS: usize = 3;

pub fn format_of(decision: &Decision) -> Format {
    let is_edit = || {
        let tool = decision.title.as_deref().unwrap_or_default().split(" · ");
        decision.text.contains("\n@@ ")
            || tool.into_iter().any(|word| ["Edit", "Write", "edit"].contains(&word))
    };
    match decision.kind {
        DecisionKind::Permission if is_edit() => Format::Diff,
        DecisionKind::Permission => Format::Verbatim,
        // Markdown can hide text that the agent would get, and this text may be a stranger's.
        DecisionKind::PullRequest => Format::Verbatim,
        DecisionKind::Proposal if decision.text.contains(OUTSIDE_INPUT) => Format::Verbatim,
        // An error with a title is the output of a command.
        DecisionKind::Error if decision.title.is_some() => Format::Verbatim,
        _ => Format::Markdown,
    }
}

/// An edit names its file from the agent's folder.
pub fn text_of<'a>(snapshot: &Snapshot, decision: &'a Decision) -> &'a str {
    let agent = snapshot.agent(&decision.agent_id).filter(|_| format_of(decision) == Format::Diff);
    agent
        .and_then(|agent| decision.text.strip_prefix(&agent.cwd)?.strip_prefix('/'))
        .unwrap_or(&decision.text)
}

/// Draws all of the request, because the end of a command matters as much as its start.
pub fn show(
    ui: &mut Ui,
    scene: &mut Scene<'_, QueueState>,
    decision: &Decision,
    style: &TextStyle,
    annotations: &mut impl Annotations,
) {
    let tokens = scene.tokens;
    let draft = scene.own.drafts.entry(decision.id.clone()).or_default();
    if let Some(title) = &decision.title {
        paragraph(ui, title, tokens.small().color(tokens.text()));
    }
    ui.add_space(GAP / 2.0);
    if let Some(question) = draft.question(decision) {
        if decision.questions.len() > 1 {
            let mut line = Line::next(ui, LINE, tokens);
            line.label(
                &format!("Question {} of {}", draft.answers.len() + 1, decision.questions.len()),
                tokens.small(),
            );
            if !draft.answers.is_empty()
                && line
                    .right()
                    .key(&scene.keymap.hint(Action::StartOver))
                    .button("Start over", ButtonStyle::Small)
                    .clicked()
            {
                choices::start_over(scene, decision);
            }
        }
        return Document::of(ui, Format::Markdown, &question.text).show(ui, tokens, style, None, &mut ());
    }
    match decision.kind {
        // These texts are made by Bridgeview or a CLI, and are not Markdown.
        DecisionKind::Startup | DecisionKind::Blocker | DecisionKind::Error if decision.title.is_none() => {
            paragraph(ui, &capitalized(&decision.text), style.clone())
        }
        _ => Document::of(ui, format_of(decision), text_of(scene.snapshot, decision)).show(
            ui,
            tokens,
            style,
            None,
            annotations,
        ),
    }
    if decision.kind == DecisionKind::Review {
        review_result(ui, scene, decision);
    }
}

pub fn review_result(ui: &mut Ui, scene: &Scene<'_, QueueState>, decision: &Decision) {
    let tokens = scene.tokens;
    scene.snapshot.agent(&decision.agent_id).inspect(|agent| work_stats::show(ui, tokens, agent));
    for warning in decision.warnings.iter().take(MAX_WARNINGS) {
        excerpt(ui, warning, tokens.small().color(tokens.attention()), 2);
    }
    decision
        .failure
        .as_ref()
        .inspect(|failure| excerpt(ui, failure, tokens.small().color(tokens.danger()), 3));
}

/// Where a request was drawn.
pub struct Placement {
    pub is_in_reader: bool,
    pub start: f32,
    /// The distance from the start of the scrolled contents.
    pub offset: f32,
    /// Only the request's beginning was drawn.
    pub is_cut: bool,
}

/// Records whether the request, which ends at the UI cursor, has been visible for the user to read.
pub fn track_visibility(
    ui: &Ui,
    scene: &mut Scene<'_, QueueState>,
    decision: &Decision,
    placement: Placement,
) {
    let Placement { is_in_reader, start, offset, is_cut } = placement;
    let is_uncovered = !scene.has_dialog;
    let draft = scene.own.drafts.entry(decision.id.clone()).or_default();
    let viewport = ui.clip_rect().y_range();
    // Start again when the request moves, because it may have been visible for only one frame.
    let has_moved = (std::mem::replace(&mut draft.place, offset.round()) - offset.round()).abs() > 1.0;
    let has_changed_place = std::mem::replace(&mut draft.is_in_reader, is_in_reader) != is_in_reader;
    if has_moved || has_changed_place {
        draft.shown = None;
        // The reader keeps its scroll position, so what was read there stays read.
        if !is_in_reader && !is_cut {
            (draft.has_shown_start, draft.has_shown_end) = (false, false);
        }
    }
    let is_visible = is_uncovered && start <= viewport.max;
    draft.shown = draft.shown.or(Some(ui.input(|input| input.time))).filter(|_| is_visible);
    draft.has_shown_start |= is_uncovered && !is_cut && viewport.contains(start + LINE);
    draft.has_shown_end |=
        is_uncovered && draft.has_shown_start && !is_cut && viewport.contains(ui.cursor().top());
}
