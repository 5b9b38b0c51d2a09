//! The decisions that have been closed, the latest first.

use bridgeview_store::ClosedDecision;
use egui::{Key, Modifiers, ScrollArea, Ui, vec2};

use crate::tokens::{LINE, PADDING, ROW, Tokens};
use crate::views::{age, capitalized};
use crate::widgets::{Line, Look, excerpt, paragraph, take_key};

pub(super) const TITLE: &str = "Answered decisions";

/// Returns whether it was closed.
pub(super) fn show(ui: &mut Ui, tokens: Tokens, log: Option<&[ClosedDecision]>) -> bool {
    let closed = Line::next(ui, ROW, tokens)
        .label(TITLE, tokens.name())
        .right()
        .button("Close", Look::Quiet)
        .clicked();
    if log.is_some_and(<[_]>::is_empty) {
        paragraph(ui, "None has been answered yet.", tokens.small());
    }
    let height = ui.content_rect().height() * 0.66;
    ScrollArea::vertical().max_height(height).min_scrolled_height(height).show(ui, |ui| {
        let step = 2.0 * ROW;
        for (key, distance) in [
            (Key::ArrowDown, -step),
            (Key::J, -step),
            (Key::PageDown, -height),
            (Key::ArrowUp, step),
            (Key::K, step),
            (Key::PageUp, height),
        ] {
            if take_key(ui, key, Modifiers::NONE) {
                ui.scroll_with_delta(vec2(0.0, distance));
            }
        }
        for (index, entry) in log.unwrap_or_default().iter().enumerate() {
            ui.add_space(PADDING);
            ui.push_id(index, |ui| {
                let decision = &entry.decision;
                let when = entry
                    .closed_at
                    .and_then(|at| age(ui, at))
                    .map_or("just now".into(), |age| format!("{age} ago"));
                let mut line = Line::next(ui, LINE, tokens);
                line.right().text(&when, tokens.small()).left();
                line.label(&decision.agent, tokens.name()).text(decision.kind.word(), tokens.small());
                excerpt(ui, &decision.text, tokens.body(), 4);
                excerpt(ui, &capitalized(&entry.outcome()), tokens.small().color(tokens.working()), 2);
            });
        }
    });
    closed
}
