//! The summary above the diff, with the check's result and the evidence beside it.

use bridgeview_store::evidence::{Finding, Severity};
use bridgeview_store::review::MergedWork;
use bridgeview_store::{Agent, Completion, Step};
use egui::{Color32, Rect, Role, ScrollArea, Sense, Ui, vec2};

use super::Review;
use crate::actions::Action;
use crate::document::markdown;
use crate::features::wording::{capitalized, count, summary_and_reply, verdict};
use crate::scene::{Intent, Scene};
use crate::tokens::{GAP, ICON, LINE, RADIUS, ROW, Tokens};
use crate::widgets::{Button, ButtonStyle, Icon, Line, excerpt, labelled, paragraph, truncated};

const MAX_CHIP_ROWS: usize = 3;

const STEPS: [(Step, &str); 5] = [
    (Step::Commit, "Commit"),
    (Step::Check, "Check"),
    (Step::Merge, "Merge"),
    (Step::End, "Close"),
    (Step::Release, "Release"),
];

pub fn show(ui: &mut Ui, scene: &mut Scene<'_, Review>, agent: &Agent) {
    // In a short window the diff gets most of the height.
    let tokens = scene.tokens;
    let lines = ((ui.available_height() / LINE - 16.0) / 4.0).floor().clamp(1.0, 7.0);
    let area = ui.available_rect_before_wrap().shrink2(vec2(GAP, 0.0));
    ui.scope_builder(egui::UiBuilder::new().max_rect(area), |ui| {
        if let Some(message) = &summary_and_reply(agent) {
            let mut corner = Line::new(ui, area.with_max_y(area.top() + LINE + 2.0), tokens);
            if corner.right().add(Button::icon(Icon::BookOpen, "Full summary")).clicked() {
                scene.act(Action::Zoom);
            }
            ScrollArea::vertical()
                .id_salt("summary")
                .max_width(area.width() - ROW - GAP)
                .max_height(lines.min(4.0) * LINE)
                .min_scrolled_height(LINE)
                .auto_shrink([false, true])
                .show(ui, |ui| markdown(ui, tokens, message, tokens.body()));
            ui.add_space(GAP);
        }
        match &agent.completion {
            Some(completion) => steps(ui, scene, agent, completion),
            None => chips(ui, scene, agent, (lines as usize).min(MAX_CHIP_ROWS)),
        }
        if let Some(failure) = agent.failure() {
            output(ui, tokens, failure, lines);
            if !agent.is_blocked_by_user() && !agent.stage.is_settled() && agent.dropped_parent.is_none() {
                let key = scene.keymap.short_hint(Action::SendFailure);
                if Line::next(ui, ROW + GAP, tokens)
                    .add(Button::new("Send the failure", ButtonStyle::Normal).with_key(&key))
                    .clicked()
                {
                    scene.act(Action::SendFailure);
                }
            }
        } else if let Some(trial) =
            agent.assessment.as_ref().filter(|trial| trial.passed.is_none() && agent.completion.is_none())
        {
            excerpt(ui, &capitalized(&trial.output), tokens.small(), 2);
        }
    });
}

struct Chip {
    icon: Option<Icon>,
    text: String,
    color: Color32,
    is_warning: bool,
    details: String,
    /// A click goes to the file that this starts with.
    mention: String,
}

impl Chip {
    fn new(icon: Icon, text: String, color: Color32) -> Self {
        Self {
            icon: Some(icon),
            text,
            color,
            is_warning: false,
            details: String::new(),
            mention: String::new(),
        }
    }

    fn of(finding: Finding, tokens: Tokens) -> Self {
        let (icon, color) = match finding.severity {
            Severity::Serious => (Some(Icon::CircleX), tokens.danger()),
            Severity::Warning => (Some(Icon::TriangleAlert), tokens.attention()),
            Severity::Good => (Some(Icon::FlaskConical), tokens.success()),
            Severity::Note => (None, tokens.weak()),
        };
        let mention =
            finding.items.first().map_or("", |item| item.rsplit(" in ").next().unwrap_or(item)).into();
        let is_warning = finding.severity <= Severity::Warning;
        let text = if matches!(&finding.items[..], [only] if only.len() < 40) && icon.is_some() {
            finding.summary()
        } else {
            finding.text
        };
        Self { icon, text, color, is_warning, details: finding.items.join("\n"), mention }
    }
}

fn check_chip(agent: &Agent, tokens: Tokens) -> Option<Chip> {
    let (text, color) = verdict(agent, tokens)?;
    let mut text = capitalized(&text);
    let Some(trial) = agent.assessment.as_ref().filter(|trial| trial.passed == Some(true)) else {
        let is_warning = agent.failure().is_some();
        let icon = if is_warning { Icon::X } else { Icon::CircleDashed };
        return Some(Chip { is_warning, ..Chip::new(icon, text, color) });
    };
    let parents = String::from_iter(agent.stacked_on.iter().map(|task| format!(" + {task}")));
    text.extend(agent.worktree.as_ref().map(|worktree| format!(" on {}{parents} + this", worktree.base)));
    text.extend(trial.seconds.filter(|seconds| *seconds > 0).map(|seconds| format!(" · {seconds}s")));
    Some(Chip { details: trial.output.trim_end().into(), ..Chip::new(Icon::Check, text, color) })
}

fn chips(ui: &mut Ui, scene: &mut Scene<'_, Review>, agent: &Agent, max_rows: usize) {
    let tokens = scene.tokens;
    let findings = agent.findings().into_iter().map(|finding| Chip::of(finding, tokens));
    let together = agent.merges_with.filter(|others| *others > 0).map(|others| {
        Chip::new(Icon::GitMerge, format!("Merges cleanly with {others} waiting"), tokens.weak())
    });
    let hints = agent.hints.look_first.iter().map(|hint| Chip {
        mention: hint.clone(),
        ..Chip::new(Icon::Eye, format!("Look first: {hint}"), tokens.working())
    });
    let mut all =
        Vec::from_iter(check_chip(agent, tokens).into_iter().chain(findings).chain(together).chain(hints));
    // With little room, good news must not push a warning out of sight.
    all.sort_by_key(|chip| max_rows == 1 && !chip.is_warning);
    let mut room = Rect::NOTHING;
    let mut rows = 0;
    for (place, Chip { icon, text, color, details, mention, .. }) in all.iter().enumerate() {
        let style = tokens.key().color(*color);
        let extras = 2.0 * GAP + if icon.is_some() { ICON + GAP / 2.0 } else { 0.0 };
        let galley = truncated(ui, text, &style, ui.available_width() - extras - 3.0 * ROW, 1);
        let size = vec2(galley.size().x + extras, LINE);
        let reserved = if rows == max_rows { 2.5 * ROW } else { 0.0 };
        if size.x + reserved > room.width() {
            if rows == max_rows {
                let more = count(all.len() - place, "more", "more");
                if Line::new(ui, room, tokens).button(&more, ButtonStyle::Small).clicked() {
                    scene.act(Action::Zoom);
                }
                break;
            }
            room = Line::next(ui, LINE + GAP - 1.0, tokens).rect;
            rows += 1;
        }
        let rect = Line::new(ui, room, tokens).take(size);
        room.min.x = rect.right() + GAP;
        ui.painter().rect_filled(rect, RADIUS - 1, tokens.tint(*color));
        icon.map(|icon| Line::new(ui, rect.translate(vec2(GAP - 1.0, 0.0)), tokens).icon(icon, *color).rect);
        let is_cut = galley.elided;
        ui.painter().galley(
            rect.right_center() - vec2(galley.size().x + GAP, galley.size().y / 2.0),
            galley,
            *color,
        );
        let mut response = labelled(
            ui.interact(rect, ui.scope_id().with(("chip", place)), Sense::CLICK),
            Role::Label,
            || text.clone(),
        );
        if is_cut || !details.is_empty() {
            let tip = if details.is_empty() { text } else { details };
            response = response
                .on_hover_ui(|ui| tip.lines().take(12).for_each(|line| excerpt(ui, line, tokens.body(), 3)));
        }
        if response.clicked() {
            scene.own.viewer.go_to_mention(mention);
        }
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

fn steps(ui: &mut Ui, scene: &mut Scene<'_, Review>, agent: &Agent, completion: &Completion) {
    let tokens = scene.tokens;
    let mut line = Line::next(ui, LINE + GAP, tokens);
    let pushes = completion.opens_pull_request == Some(true);
    for (step, name) in STEPS.into_iter().filter(|(step, _)| !pushes || *step <= Step::Merge) {
        let name = if pushes && step == Step::Merge { "Push" } else { name };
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
    let merged = completion
        .candidate
        .as_ref()
        .filter(|it| completion.step >= Step::End && !completion.is_pushed && it.commit != it.onto);
    if let Some(candidate) = merged.filter(|_| line.rect.width() > 4.0 * ROW)
        && line.button("Merged diff", ButtonStyle::Small).clicked()
    {
        let work = MergedWork {
            pull_request: None,
            agent: agent.name.clone(),
            at: completion.approved_at,
            commit: candidate.commit.clone(),
        };
        scene.intents.push(Intent::ShowMerged(
            agent.project.clone(),
            completion
                .task
                .as_ref()
                .and_then(|id| scene.snapshot.task(id))
                .map_or(&agent.name, |task| &task.title)
                .clone(),
            work,
        ));
    }
    let status = match &completion.failure {
        Some(_) => "Not merged; nothing is lost",
        None => completion.outcome.as_deref().unwrap_or(completion.step.label()),
    };
    paragraph(ui, status, tokens.small().color(tokens.text()));
}
