//! The decisions that have been closed, the latest first.

use bridgeview_store::{ClosedDecision, DecisionKind};
use egui::{ScrollArea, Ui};

use crate::document::preview;
use crate::features::wording::{ago, capitalized};
use crate::tokens::{LINE, PADDING, Tokens};
use crate::widgets::{Line, dialog_title, excerpt, paragraph, scroll_by_keys};

pub(super) const TITLE: &str = "Answered decisions";

/// Returns whether the dialog should close.
pub(super) fn show(ui: &mut Ui, tokens: Tokens, log: Option<&[ClosedDecision]>) -> bool {
    let closed = dialog_title(ui, tokens, TITLE);
    if log.is_some_and(<[_]>::is_empty) {
        paragraph(ui, "None has been answered yet.", tokens.small());
    }
    let height = ui.content_rect().height() * 0.66;
    let margin = egui::Margin { right: PADDING as i8, ..egui::Margin::ZERO };
    ScrollArea::vertical().max_height(height).min_scrolled_height(height).content_margin(margin).show(
        ui,
        |ui| {
            scroll_by_keys(ui, height);
            for (index, entry) in log.unwrap_or_default().iter().enumerate() {
                ui.add_space(PADDING);
                ui.push_id(index, |ui| {
                    let decision = &entry.decision;
                    let when = ago(ui, entry.closed_at);
                    let mut line = Line::next(ui, LINE, tokens);
                    line.right().text(&when, tokens.small()).left();
                    line.label(&decision.agent, tokens.name()).text(decision.kind.word(), tokens.small());
                    match decision.kind {
                        DecisionKind::Plan | DecisionKind::Review => {
                            excerpt(ui, &preview(&decision.text), tokens.body(), 4)
                        }
                        _ => excerpt(ui, &decision.text, tokens.body(), 4),
                    }
                    excerpt(ui, &capitalized(&entry.outcome()), tokens.small().color(tokens.working()), 2);
                });
            }
        },
    );
    closed
}
