//! One decision, drawn as an expanded card or as a single line.

use bridgeview_store::text::as_command;
use bridgeview_store::{Channel, Decision, DecisionKind};
use egui::text::LayoutJob;
use egui::{Color32, Frame, Id, Rect, Role, Sense, TextFormat, Ui, UiBuilder, vec2};

use super::QueueState;
use super::choices::{self, Choice, Effect};
use crate::actions::Action;
use crate::features::wording::{age, capitalized, count, names, stage_name};
use crate::features::work_stats;
use crate::scene::{Intent, Region, Scene};
use crate::tokens::{GAP, LINE, PADDING, RADIUS, ROW, Tokens};
use crate::widgets::{self, ButtonStyle, Field, Line, clickable, excerpt, labelled, paragraph, row};

fn color(tokens: Tokens, decision: &Decision) -> Color32 {
    match decision.kind {
        _ if decision.snoozed_until.is_some() => tokens.weak(),
        DecisionKind::Review | DecisionKind::Proposal => tokens.review(),
        DecisionKind::Error => tokens.danger(),
        _ => tokens.attention(),
    }
}

fn label(decision: &Decision) -> String {
    format!("Decision {}: {} from {}", decision.id, decision.kind, decision.agent)
}

/// Shows a clock time, because a countdown would keep the window repainting.
fn deadline(decision: &Decision) -> Option<String> {
    let snoozed = decision.snoozed_until.map(|at| (at, "snoozed until %H:%M"));
    let (at, format) = snoozed.or(decision.expires_at.map(|at| (at, "expires at %H:%M:%S")))?;
    Some(at.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime(format).to_string())
}

fn select(scene: &mut Scene<'_, QueueState>, decision: &Decision) {
    scene.own.selected = Some(decision.id.clone());
    scene.state.focus.set(Region::Queue);
}

pub fn line(ui: &mut Ui, scene: &mut Scene<'_, QueueState>, decision: &Decision) {
    let tokens = scene.tokens;
    scene.own.drafts.entry(decision.id.clone()).and_modify(|draft| draft.shown = None);
    if !ui.is_rect_visible(Rect::from_min_size(ui.cursor().min, vec2(ROW, ROW))) {
        return ui.add_space(ROW);
    }
    let (response, mut line) =
        row(ui, tokens, Id::unique(("decision line", &decision.id)), Sense::CLICK, false, || label(decision));
    line.right().text(&deadline(decision).unwrap_or_default(), tokens.small());
    // Strip the agent's folder, which is the same for all of its files.
    let folder =
        scene.snapshot.agent(&decision.agent_id).and_then(|agent| decision.text.strip_prefix(&agent.cwd));
    let text = folder.and_then(|rest| rest.strip_prefix('/')).unwrap_or(&decision.text);
    let text = decision.title.as_deref().filter(|_| decision.kind == DecisionKind::Error).unwrap_or(text);
    line.left()
        .space(GAP - 2.0)
        .dot(color(tokens, decision))
        .text(&decision.agent, tokens.name())
        .host(&decision.host)
        .text(text, tokens.small());
    if response.clicked() {
        select(scene, decision);
    }
}

/// `top` is where the queue's contents start, regardless of the scroll position.
pub fn expanded(ui: &mut Ui, scene: &mut Scene<'_, QueueState>, decision: &Decision, top: f32) {
    let tokens = scene.tokens;
    let is_selected = scene.own.selected == Some(decision.id.clone());
    let is_focused = is_selected && scene.state.focus.region() == Region::Queue;
    let outline = if is_focused { color(tokens, decision) } else { tokens.line() };
    let shown = ui.scope_builder(
        UiBuilder::new().scope_id(Id::unique(("decision", &decision.id))).sense(Sense::CLICK),
        |ui| {
            widgets::card(tokens.card(), outline).show(ui, |ui| {
                let start = ui.cursor().top();
                heading(ui, scene, decision);
                request(ui, scene, decision);
                track_visibility(ui, scene, decision, start, top);
                answers(ui, scene, decision, is_focused);
                // With its answers scrolled away, a digit would seem to belong to the next card.
                if ui.cursor().top() - ROW < ui.clip_rect().top() {
                    scene.own.drafts.entry(decision.id.clone()).or_default().shown = None;
                }
                offer_alike(ui, scene, decision, is_focused);
                footer(ui, scene, decision, is_focused);
            });
        },
    );
    let response = labelled(shown.response, Role::Group, || label(decision));
    if is_selected {
        scroll_pages(ui, response.rect, std::mem::take(&mut scene.own.pages_to_scroll));
    }
    if is_focused && scene.state.reveal {
        ui.scroll_to_rect(
            response
                .rect
                .with_max_y(response.rect.bottom().min(response.rect.top() + ui.clip_rect().height() - ROW)),
            None,
        );
    }
    if response.double_clicked() {
        scene.intents.push(Intent::Open(decision.agent_id.clone()));
    } else if response.clicked() {
        select(scene, decision);
    }
}

/// Never scrolls past either end of the card.
fn scroll_pages(ui: &Ui, card: Rect, pages: f32) {
    let viewport = ui.clip_rect();
    let up = (card.top() - viewport.top()).min(0.0);
    let down = (card.bottom() - viewport.bottom()).max(0.0);
    let distance = (pages * (viewport.height() - 2.0 * ROW)).clamp(up, down);
    if distance != 0.0 {
        ui.scroll_with_delta(vec2(0.0, -distance));
    }
}

/// Records whether the request, which ends at the UI cursor, has been visible for the user to read.
fn track_visibility(ui: &Ui, scene: &mut Scene<'_, QueueState>, decision: &Decision, start: f32, top: f32) {
    let is_uncovered = !scene.has_dialog;
    let draft = scene.own.drafts.entry(decision.id.clone()).or_default();
    let viewport = ui.clip_rect().y_range();
    let end = ui.cursor().top();
    let place = (start - top).round();
    // Start again when the card moves, because it may have been visible for only one frame.
    if (std::mem::replace(&mut draft.place, place) - place).abs() > 1.0 {
        draft.shown = None;
        draft.has_shown_start = false;
        draft.has_shown_end = false;
    }
    let is_visible = is_uncovered && start <= viewport.max;
    draft.shown = draft.shown.or(Some(ui.input(|input| input.time))).filter(|_| is_visible);
    draft.has_shown_start |= is_uncovered && viewport.contains(start + LINE);
    draft.has_shown_end |= is_uncovered && draft.has_shown_start && viewport.contains(end);
}

fn heading(ui: &mut Ui, scene: &Scene<'_, QueueState>, decision: &Decision) {
    let tokens = scene.tokens;
    let snapshot = scene.snapshot;
    let waited = age(ui, decision.created_at);
    let provider = snapshot.agent(&decision.agent_id).map_or("", |agent| scene.kind_label(agent));
    let mut line = Line::next(ui, LINE + 2.0, tokens);
    line.right().text(waited.as_deref().unwrap_or("now"), tokens.small()).left().dot(color(tokens, decision));
    line.text(&decision.agent, tokens.name()).host(&decision.host);
    if snapshot.agent(&decision.agent_id).is_some_and(|agent| agent.stale) {
        line.badge("Stale", tokens.danger());
    }
    line.text(format!("{provider} · {}", decision.kind).trim_start_matches(" · "), tokens.small());
    let mut context = vec![snapshot.project_name(&decision.project).to_owned()];
    let task = decision.task.as_ref().filter(|_| decision.kind != DecisionKind::Proposal);
    context.extend(task.and_then(|id| snapshot.task(id)).map(|task| task.title.clone()));
    context.extend(
        (decision.tasks_waiting > 0).then(|| count(decision.tasks_waiting, "task waits", "tasks wait")),
    );
    context.extend(deadline(decision));
    let ended = snapshot.agent(&decision.agent_id).filter(|agent| agent.stage.is_settled());
    context.extend(ended.map(|agent| stage_name(agent).to_lowercase()));
    excerpt(ui, &context.join(" · "), tokens.small(), 2);
}

/// The request is never truncated, because the end of a command matters as much as its start.
fn request(ui: &mut Ui, scene: &mut Scene<'_, QueueState>, decision: &Decision) {
    let tokens = scene.tokens;
    let draft = scene.own.drafts.entry(decision.id.clone()).or_default();
    if let Some(title) = &decision.title {
        paragraph(ui, title, tokens.small().color(tokens.text()));
    }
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
        paragraph(ui, &question.text, tokens.title());
    } else if decision.kind == DecisionKind::Proposal {
        let (first, rest) = decision.text.split_once('\n').unwrap_or((&decision.text, ""));
        if decision.task.is_some() {
            paragraph(ui, first, tokens.title());
        }
        paragraph(ui, if decision.task.is_some() { rest } else { &decision.text }, tokens.body());
    } else if is_verbatim(decision) {
        ui.add_space(2.0);
        Frame::new().fill(tokens.window()).corner_radius(RADIUS).inner_margin(GAP + 1.0).show(ui, |ui| {
            ui.set_width(ui.available_width());
            let style = tokens.code();
            let mut job = LayoutJob::default();
            for (index, line) in as_command(&decision.text).split_inclusive('\n').enumerate() {
                let color = match line
                    .chars()
                    .next()
                    .filter(|_| index > 0 && decision.kind == DecisionKind::Permission)
                {
                    Some('+') => tokens.success(),
                    Some('-') => tokens.danger(),
                    _ => style.color,
                };
                job.append(line, 0.0, TextFormat::simple(style.font.clone(), color));
            }
            ui.add(egui::Label::new(job).wrap());
        });
    } else if decision.kind == DecisionKind::Review {
        // The Review view has the whole reply.
        excerpt(ui, &decision.text, tokens.body(), 6);
        scene.snapshot.agent(&decision.agent_id).inspect(|agent| work_stats::show(ui, tokens, agent));
        decision
            .failure
            .as_ref()
            .inspect(|failure| excerpt(ui, failure, tokens.small().color(tokens.danger()), 3));
    } else {
        paragraph(ui, &capitalized(&decision.text), tokens.title());
    }
}

/// An error with a title is the output of a command.
fn is_verbatim(decision: &Decision) -> bool {
    matches!(decision.kind, DecisionKind::Permission | DecisionKind::Plan)
        || (decision.kind == DecisionKind::Error && decision.title.is_some())
}

fn answers(ui: &mut Ui, scene: &mut Scene<'_, QueueState>, decision: &Decision, is_focused: bool) {
    let tokens = scene.tokens;
    let all = choices::of(scene.snapshot, decision, scene.own.drafts.entry(decision.id.clone()).or_default());
    let sends_with_ticks = all.iter().any(|choice| choice.effect == Effect::Confirm);
    for choice in all {
        ui.add_space(GAP - 1.0);
        let state = &mut *scene.state;
        let draft = scene.own.drafts.entry(decision.id.clone()).or_default();
        if choice.effect == Effect::Write && draft.is_writing && !draft.is_sent {
            let (hint, verb) = match decision.kind {
                _ if choice.digit != 3 || !decision.questions.is_empty() => ("Enter sends", "Send"),
                DecisionKind::Plan => ("What should change? Enter sends", "Send it back"),
                DecisionKind::Proposal => ("Why? Enter declines", "Decline"),
                _ => ("Why? Enter denies, with or without one", "Deny"),
            };
            let field = Field {
                id: choices::text_field(decision),
                label: &choice.label,
                hint,
                style: tokens.body(),
                rows: 1,
            };
            let edited = field.show(ui, tokens, &mut draft.text, state.focus.requested_field());
            draft.is_writing = edited.has_focus || !draft.text.is_empty();
            if edited.response.gained_focus() {
                select(scene, decision);
            }
            let is_clicked = !sends_with_ticks && {
                ui.add_space(GAP - 2.0);
                Line::next(ui, ROW, tokens).right().button(verb, ButtonStyle::Normal).clicked()
            };
            if edited.submitted || is_clicked {
                edited.response.surrender_focus();
                choices::submit_text(scene, decision, ui.input(|input| input.time));
            }
        } else {
            let ticked = if let Effect::Tick(label) = &choice.effect {
                Some(draft.ticked.contains(label))
            } else {
                None
            };
            if button(ui, tokens, &choice, ticked, is_focused, draft.is_sent) {
                choices::choose(scene, decision, choice.digit, ui.input(|input| input.time));
            }
        }
    }
    ui.add_space(2.0);
}

fn offer_alike(ui: &mut Ui, scene: &mut Scene<'_, QueueState>, decision: &Decision, is_focused: bool) {
    let tokens = scene.tokens;
    let alike = scene.snapshot.alike(decision);
    let together = &scene.own.drafts.entry(decision.id.clone()).or_default().together;
    let is_ticked = together.iter().any(|other| alike.contains(other));
    let is_offered =
        |other: &&Decision| alike.contains(&other.id) && (!is_ticked || together.contains(&other.id));
    let others =
        Vec::from_iter(scene.snapshot.decisions.iter().filter(is_offered).map(|other| &*other.agent));
    // The count is first, since the names may be cut off.
    let text = match others[..] {
        [] => return,
        [one] => format!("The same answer for {one}"),
        _ => format!("The same for {} more: {}", others.len(), names(others)),
    };
    let (response, mut line) =
        row(ui, tokens, ui.scope_id().with("alike"), Sense::CLICK, is_ticked, || text.clone());
    if is_focused {
        line.right().key(&scene.keymap.hint(Action::AnswerAlike)).left();
    }
    line.tick(is_ticked);
    line.text(&text, tokens.small().color(tokens.text()));
    if response.on_hover_text(&text).clicked() {
        choices::toggle_alike(scene, decision);
    }
}

fn footer(ui: &mut Ui, scene: &mut Scene<'_, QueueState>, decision: &Decision, is_focused: bool) {
    let is_writing = ui.memory(|memory| memory.focused().is_some());
    let mut line = Line::next(ui, LINE + 2.0, scene.tokens);
    let has_pane = scene.snapshot.agent(&decision.agent_id).is_some_and(|agent| !agent.discovered);
    if has_pane && decision.channel != Channel::Pane {
        let text = if is_focused && !is_writing { "Enter opens the pane" } else { "Open the pane" };
        if line
            .space(-GAP)
            .named_button(text, &format!("Open the pane of {}", decision.agent), ButtonStyle::Small)
            .clicked()
        {
            scene.intents.push(Intent::Open(decision.agent_id.clone()));
        }
    }
    if is_focused {
        line.right().key(&scene.keymap.hint(Action::Snooze));
    }
    let text = if decision.snoozed_until.is_some() { "Wake" } else { "Snooze" };
    if line
        .right()
        .space(-GAP)
        .named_button(text, &format!("{text} decision {}", decision.id), ButtonStyle::Small)
        .clicked()
    {
        scene.intents.push(Intent::Snooze(decision.id.clone()));
    }
}

/// A hint that does not fit beside its label is shown in full below it, because it may be a rule to be saved.
fn button(
    ui: &mut Ui,
    tokens: Tokens,
    choice: &Choice,
    ticked: Option<bool>,
    is_focused: bool,
    is_sent: bool,
) -> bool {
    let indent = ROW + GAP + ticked.map_or(0.0, |_| LINE);
    let width = ui.available_width() - indent - GAP;
    let style = if choice.effect == Effect::Write || is_sent {
        tokens.body().color(tokens.weak())
    } else {
        tokens.title()
    };
    let [text, hint] = [(&choice.label, style), (&choice.hint, tokens.small())]
        .map(|(text, style)| ui.painter().layout(as_command(text).into(), style.font, style.color, width));
    let is_beside = choice.hint.is_empty()
        || (text.rows.len() + hint.rows.len() == 2 && text.size().x + GAP + hint.size().x <= width);
    let height = (text.size().y + PADDING + if is_beside { 0.0 } else { hint.size().y }).max(ROW);
    let (id, rect) = ui.allocate_space(vec2(ui.available_width(), height));
    let response = clickable(ui, rect, id, || format!("{} {}", choice.label, choice.hint).trim_end().into());
    ui.painter().rect_filled(
        rect,
        RADIUS,
        if response.hovered() { tokens.hover() } else { tokens.control() },
    );

    let mut line = Line::new(ui, Rect::from_min_size(rect.min + vec2(GAP, 0.0), vec2(indent, ROW)), tokens);
    let digit = if choice.digit < 10 { choice.digit.to_string() } else { " ".into() };
    if is_focused {
        line.badge(&digit, tokens.strong())
    } else {
        line.key(&digit)
    };
    if let Some(is_ticked) = ticked {
        line.tick(is_ticked);
    }
    let origin = rect.min + vec2(indent, PADDING / 2.0);
    let hint_origin = origin
        + if is_beside {
            vec2(text.size().x + GAP, text.size().y - hint.size().y - 0.5)
        } else {
            vec2(0.0, text.size().y)
        };
    ui.painter().galley(origin, text, tokens.text());
    ui.painter().galley(hint_origin, hint, tokens.weak());
    response.clicked()
}
