//! A dialog that shows a text in full, and can ask for consent once the text has been read.

use bridgeview_api::Command;
use egui::{Frame, Key, Modifiers, ScrollArea, Ui};

use super::Dialog;
use crate::document::markdown;
use crate::features::Features;
use crate::scene::Scene;
use crate::tokens::{GAP, PADDING, RADIUS, ROW};
use crate::widgets::{Button, ButtonStyle, Line, paragraph, scroll_by_keys, take_key};

#[derive(Default)]
pub struct Sheet {
    pub title: String,
    pub note: String,
    pub text: String,
    pub is_markdown: bool,
    pub consent: Option<(&'static str, Vec<Command>)>,
    pub has_shown_end: bool,
}

impl Sheet {
    pub fn open(self, scene: &mut Scene<'_, Features>) {
        Dialog::Sheet(self).open(scene);
    }

    /// Returns whether the dialog should close.
    pub(super) fn show(&mut self, ui: &mut Ui, scene: &mut Scene<'_, Features>) -> bool {
        let tokens = scene.tokens;
        let height = ui.content_rect().height() * 0.55;
        Line::next(ui, ROW, tokens).label(&self.title, tokens.name());
        paragraph(ui, &self.note, tokens.body());
        ui.add_space(GAP);
        Frame::new().fill(tokens.window()).corner_radius(RADIUS).inner_margin(GAP + 1.0).show(ui, |ui| {
            ScrollArea::vertical()
                .max_height(height)
                .min_scrolled_height(height)
                .auto_shrink([false, true])
                .show(ui, |ui| {
                    scroll_by_keys(ui, height);
                    match self.is_markdown {
                        true => markdown(ui, tokens, &self.text, tokens.prose()),
                        false => paragraph(ui, self.text.trim_end(), tokens.code()),
                    }
                    self.has_shown_end |=
                        !ui.is_sizing_pass() && ui.cursor().top() <= ui.clip_rect().bottom() + GAP;
                });
        });
        ui.add_space(PADDING);
        let is_agreed = take_key(ui, Key::Y, Modifiers::NONE);
        let mut footer = Line::next(ui, ROW, tokens);
        let Some((verb, commands)) = &self.consent else {
            return footer.right().button("Close", ButtonStyle::Normal).clicked();
        };
        let style = if self.has_shown_end { ButtonStyle::Primary } else { ButtonStyle::Quiet };
        let is_agreed = footer.right().add(Button::new(verb, style).with_key("y")).clicked() || is_agreed;
        let is_declined = footer.button("Cancel", ButtonStyle::Quiet).clicked();
        if !self.has_shown_end {
            footer.left().label("Scroll to the end first", tokens.small().color(tokens.attention()));
        } else if is_agreed {
            commands.iter().for_each(|command| scene.command(command.clone()));
        }
        is_declined || (is_agreed && self.has_shown_end)
    }
}
