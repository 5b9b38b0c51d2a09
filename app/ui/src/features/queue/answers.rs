//! The buttons and the text field that answer a decision.

use bridgeview_api::choices::{Choice, Effect};
use bridgeview_store::text::as_command;
use bridgeview_store::{Decision, DecisionKind};
use egui::{Rect, Sense, Ui, vec2};

use super::QueueState;
use super::choices::{self, Draft};
use crate::actions::Action;
use crate::features::wording::names;
use crate::scene::{Region, Scene};
use crate::tokens::{GAP, LINE, PADDING, RADIUS, ROW, Tokens};
use crate::widgets::{ButtonStyle, Field, Line, clickable, row};

pub fn show(ui: &mut Ui, scene: &mut Scene<'_, QueueState>, decision: &Decision, is_focused: bool) {
    let tokens = scene.tokens;
    let all = choices::of(scene.snapshot, decision, scene.own.drafts.entry(decision.id.clone()).or_default());
    let sends_with_ticks = all.iter().any(|choice| choice.effect == Effect::Confirm);
    let takes_digits = is_focused && is_read(ui, &scene.own.drafts[&decision.id]);
    // In the centre the buttons stand side by side. This is the place of the last one.
    let mut last = None;
    for choice in all {
        let state = &mut *scene.state;
        let draft = scene.own.drafts.entry(decision.id.clone()).or_default();
        if choice.effect == Effect::Write && draft.is_writing && !draft.is_sent {
            ui.add_space(GAP - 1.0);
            last = None;
            let (hint, verb) = match decision.kind {
                _ if choice.digit != 3 || !decision.questions.is_empty() => ("Enter sends", "Send"),
                DecisionKind::Plan => ("What should change? Enter sends", "Send"),
                DecisionKind::Proposal => ("Reason (optional). Enter declines", "Decline"),
                _ => ("Reason (optional). Enter denies", "Deny"),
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
                scene.state.focus.set(if draft.is_in_reader { Region::Agents } else { Region::Queue });
                scene.own.selected = Some(decision.id.clone());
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
            let look = Look {
                ticked,
                takes_digit: takes_digits && !draft.is_sent,
                is_disabled: draft.is_sent
                    || (draft.is_in_reader && !draft.has_shown_end && choice.effect != Effect::Write),
                is_wide: draft.is_in_reader,
            };
            if button(ui, tokens, &choice, look, &mut last) {
                choices::choose(scene, decision, choice.digit, ui.input(|input| input.time));
            }
        }
    }
    ui.add_space(2.0);
}

/// While the read delay runs, this asks for a frame at its end.
fn is_read(ui: &Ui, draft: &Draft) -> bool {
    let remaining = draft.remaining_read_delay(ui.input(|input| input.time));
    if draft.shown.is_some() && remaining > 0.0 {
        ui.ctx().request_repaint_after_secs(remaining as f32);
    }
    remaining == 0.0 && draft.has_shown_end
}

pub fn offer_alike(ui: &mut Ui, scene: &mut Scene<'_, QueueState>, decision: &Decision, is_focused: bool) {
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

struct Look {
    ticked: Option<bool>,
    /// Its digit would be taken now, and is drawn brighter.
    takes_digit: bool,
    is_disabled: bool,
    /// There is room for several buttons in a row.
    is_wide: bool,
}

/// A hint that does not fit beside its label is shown in full below it, because it may be a rule to be saved.
fn button(ui: &mut Ui, tokens: Tokens, choice: &Choice, look: Look, last: &mut Option<Rect>) -> bool {
    let Look { ticked, takes_digit, is_disabled, is_wide } = look;
    let indent = ROW + GAP + ticked.map_or(0.0, |_| LINE);
    let width = ui.available_width() - indent - PADDING;
    let is_primary = is_wide && choice.digit == 1 && matches!(choice.effect, Effect::Send(_)) && !is_disabled;
    let style = match () {
        _ if is_disabled => tokens.body().color(tokens.weak()),
        _ if is_primary => tokens.title().color(tokens.on_accent()),
        _ => tokens.title(),
    };
    let [text, hint] = [(&choice.label, style), (&choice.hint, tokens.small())]
        .map(|(text, style)| ui.painter().layout(as_command(text).into(), style.font, style.color, width));
    let is_beside = choice.hint.is_empty()
        || (text.rows.len() + hint.rows.len() == 2 && text.size().x + GAP + hint.size().x <= width);
    let height = (text.size().y + PADDING + if is_beside { 0.0 } else { hint.size().y }).max(ROW);
    let hint_width = if choice.hint.is_empty() { 0.0 } else { hint.size().x + GAP };
    let own_width =
        indent + PADDING + if is_beside { text.size().x + hint_width } else { text.size().x.max(hint_width) };
    let size = vec2(if is_wide { own_width } else { ui.available_width() }, height);
    let beside_last = last.filter(|last| {
        is_wide && last.right() + GAP + size.x <= ui.max_rect().right() && size.y <= last.height()
    });
    let corner = beside_last.map(|last| last.right_top() + vec2(GAP, 0.0)).unwrap_or_else(|| {
        ui.add_space(GAP - 1.0);
        ui.allocate_space(vec2(ui.available_width(), height)).1.min
    });
    let rect = *last.insert(Rect::from_min_size(corner, size));
    let label = || format!("{} {}", choice.label, choice.hint).trim_end().into();
    let response = clickable(ui, rect, ui.scope_id().with(("choice", choice.digit)), label);
    let fill = if is_primary { tokens.accent() } else { tokens.control() };
    ui.painter().rect_filled(
        rect,
        RADIUS,
        if response.hovered() { fill.lerp_to_gamma(tokens.strong(), 0.08) } else { fill },
    );

    let mut line = Line::new(ui, Rect::from_min_size(rect.min + vec2(GAP, 0.0), vec2(indent, ROW)), tokens);
    let digit = if choice.digit < 10 { choice.digit.to_string() } else { " ".into() };
    let key = line.take(vec2(LINE - 2.0, LINE - 2.0));
    let color = if is_primary {
        tokens.on_accent()
    } else if takes_digit {
        tokens.strong()
    } else {
        tokens.weak()
    };
    ui.painter().rect_filled(key, RADIUS - 1, color.gamma_multiply(0.15));
    ui.painter().text(key.center(), egui::Align2::CENTER_CENTER, digit, tokens.key().font, color);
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
