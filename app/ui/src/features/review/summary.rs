//! The summary above the diff: the agent, the available actions and the check result.

use bridgeview_store::{Agent, Completion, Stage, Step};
use egui::{Color32, ScrollArea, Ui};

use super::Reviews;
use crate::actions::Action;
use crate::document::markdown;
use crate::features::wording::{
    can_be_cancelled, capitalized, count, is_blocked_by_user, summary_and_reply, verdict,
};
use crate::scene::Scene;
use crate::tokens::{GAP, LINE, ROW, Tokens};
use crate::widgets::{ButtonStyle, Line, card, excerpt, paragraph};

const STEPS: [(Step, &str); 5] = [
    (Step::Commit, "Commit"),
    (Step::Check, "Check"),
    (Step::Merge, "Merge"),
    (Step::End, "Close"),
    (Step::Release, "Release"),
];

pub fn show(ui: &mut Ui, scene: &mut Scene<'_, Reviews>, agent: &Agent) {
    // In a short window the diff gets most of the height.
    let tokens = scene.tokens;
    let lines = ((ui.available_height() / LINE - 16.0) / 4.0).floor().clamp(1.0, 7.0);
    card(tokens.card(), tokens.line()).show(ui, |ui| {
        heading(ui, scene, agent);
        if let Some(message) = &summary_and_reply(agent) {
            ScrollArea::vertical()
                .id_salt("summary")
                .max_height(lines.min(5.0) * LINE)
                .min_scrolled_height(LINE)
                .auto_shrink([false, true])
                .show(ui, |ui| markdown(ui, tokens, message, tokens.body()));
        }
        match &agent.completion {
            Some(completion) => steps(ui, tokens, completion),
            None => trial(ui, tokens, agent),
        }
        if let Some(failure) = agent.failure() {
            output(ui, tokens, failure, lines);
        }
    });
    ui.add_space(GAP);
}

fn heading(ui: &mut Ui, scene: &mut Scene<'_, Reviews>, agent: &Agent) {
    let tokens = scene.tokens;
    let comments = scene.own.get(&agent.id).map_or(0, |review| review.comments().count());
    let is_merged = agent.completion.as_ref().is_some_and(|completion| completion.failure.is_none());
    let waiting = super::waiting(scene);
    let diff = scene.own.get(&agent.id).and_then(|review| review.diff.as_ref());
    let keeps_going = agent.completion.as_ref().is_some_and(|it| it.step == Step::Done && it.keeps_session);
    let has_more = keeps_going && diff.is_some_and(|diff| !diff.files.is_empty());
    let buttons = [
        (!is_merged || has_more, "Approve…".into(), ButtonStyle::Primary, Action::Approve),
        (
            comments > 0 && agent.stage != Stage::Complete,
            format!("Send {}", count(comments, "comment", "comments")),
            ButtonStyle::Normal,
            Action::SendComments,
        ),
        (
            agent.failure().is_some() && !is_blocked_by_user(agent) && !agent.stage.is_settled(),
            "Send the failure".into(),
            ButtonStyle::Normal,
            Action::SendFailure,
        ),
        (
            agent.is_completing() && can_be_cancelled(agent),
            "Cancel merge".into(),
            ButtonStyle::Normal,
            Action::CancelMerge,
        ),
        (agent.stage.is_settled() && !is_merged, "Resume".into(), ButtonStyle::Normal, Action::Resume),
        (waiting.iter().any(|other| other.id != agent.id), "Next".into(), ButtonStyle::Quiet, Action::Review),
        (
            agent.summary.is_some() || agent.last_message.is_some(),
            "Full summary".into(),
            ButtonStyle::Quiet,
            Action::Zoom,
        ),
    ];
    let mut line = Line::next(ui, ROW + 2.0, tokens);
    for (_, text, button_style, action) in buttons.into_iter().filter(|(is_offered, ..)| *is_offered) {
        if line
            .button(&text, button_style)
            .on_hover_text(format!("{}   {}", action.label(), scene.keymap.hint(action)))
            .clicked()
        {
            scene.act(action);
        }
    }
    ui.add_space(GAP / 2.0);
}

fn trial(ui: &mut Ui, tokens: Tokens, agent: &Agent) {
    let Some((text, color)) = verdict(agent, tokens) else { return };
    Line::next(ui, LINE + GAP, tokens).name(&text).badge(&capitalized(&text), color);
    match &agent.assessment {
        Some(trial) if trial.passed == Some(true) && !trial.output.trim().is_empty() => {
            output(ui, tokens, &trial.output, 2.0)
        }
        Some(trial) if trial.passed.is_none() => excerpt(ui, &capitalized(&trial.output), tokens.small(), 2),
        _ => {}
    }
}

/// Starts scrolled to the end, where a check prints its result.
fn output(ui: &mut Ui, tokens: Tokens, text: &str, lines: f32) {
    let area = ScrollArea::vertical()
        .id_salt("output")
        .max_height(lines * LINE)
        .min_scrolled_height(LINE)
        .auto_shrink([false, true])
        .stick_to_bottom(true);
    area.show(ui, |ui| paragraph(ui, text.trim_end(), tokens.code().color(tokens.text())));
}

fn steps(ui: &mut Ui, tokens: Tokens, completion: &Completion) {
    let mut line = Line::next(ui, LINE + GAP, tokens);
    for (step, name) in STEPS {
        let is_skipped = match step {
            Step::Check => completion.has_no_check,
            Step::Commit | Step::Merge => completion.candidate.as_ref().is_none_or(|it| it.commit == it.onto),
            _ => false,
        };
        let (sign, color): (&str, Color32) = match completion.failure {
            _ if step < completion.step && is_skipped => ("–", tokens.weak()),
            _ if step < completion.step => ("✓", tokens.success()),
            _ if step > completion.step => ("○", tokens.weak()),
            Some(_) => ("✗", tokens.danger()),
            None => ("●", tokens.working()),
        };
        line.name(&format!("{sign} {name}")).badge(&format!("{sign} {name}"), color);
    }
    let status = match &completion.failure {
        Some(_) => "Not merged; nothing is lost",
        None => completion.outcome.as_deref().unwrap_or(completion.step.label()),
    };
    paragraph(ui, status, tokens.small().color(tokens.text()));
}
