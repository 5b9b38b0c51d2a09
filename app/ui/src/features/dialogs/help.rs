//! The help dialog, which lists the key bindings of every action.

use egui::{ScrollArea, Ui};

use crate::actions::{Action, Entry, GROUPS};
use crate::features::Features;
use crate::scene::Scene;
use crate::tokens::{DIALOG_WIDTH, GAP, LINE, PADDING, ROW};
use crate::widgets::{Line, dialog_title, paragraph, scroll_by_keys};

/// Returns whether the dialog should close.
pub(super) fn show(ui: &mut Ui, scene: &Scene<'_, Features>) -> bool {
    let tokens = scene.tokens;
    let closed = dialog_title(ui, tokens, "Keyboard shortcuts");
    let rule = "An attached pane gets every key except the chords. Single keys work while detached. In the queue, digits answer.";
    paragraph(ui, rule, tokens.small());
    let group = |ui: &mut Ui, (title, entries): &(&str, &[Entry])| {
        ui.add_space(GAP);
        Line::next(ui, ROW, tokens).label(title, tokens.label());
        for entry in entries
            .iter()
            .filter(|entry| !entry.label.is_empty() && scene.keymap.keys(entry.action).next().is_some())
        {
            let mut line = Line::next(ui, LINE + 2.0, tokens);
            // Show only the chord for Detach, because Esc goes to an attached pane.
            let shown = if entry.action == Action::Detach { 1 } else { usize::MAX };
            for key in scene.keymap.keys(entry.action).take(shown) {
                line.right().key(&key.to_string());
            }
            line.left().label(entry.label.trim_end_matches('…'), tokens.body());
        }
    };
    let height = ui.content_rect().height() - 5.0 * ROW;
    ScrollArea::vertical()
        .max_height(height)
        .min_scrolled_height(height)
        .content_margin(egui::Margin { right: PADDING as i8, ..egui::Margin::ZERO })
        .show(ui, |ui| {
            scroll_by_keys(ui, height);
            let count = ((ui.available_width() / (DIALOG_WIDTH * 0.6)) as usize).max(1);
            ui.spacing_mut().item_spacing.x = PADDING * 3.0;
            ui.columns(count, |columns| {
                for entries in &GROUPS {
                    let shortest = columns
                        .iter_mut()
                        .min_by(|one, other| one.cursor().top().total_cmp(&other.cursor().top()));
                    shortest.into_iter().for_each(|column| group(column, entries));
                }
            });
        });
    closed
}
