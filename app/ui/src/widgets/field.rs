//! A text field.

use egui::{
    Frame, Id, Key, KeyboardShortcut, Margin, Modifiers, Rect, Response, Stroke, TextEdit, Ui, UiBuilder,
    vec2,
};

use super::{Icon, paint_icon, take_key};
use crate::tokens::{GAP, ICON, RADIUS, TextStyle, Tokens};

pub struct Field<'a> {
    pub id: Id,
    pub label: &'a str,
    pub hint: &'a str,
    pub style: TextStyle,
    /// Shift+Enter makes a new line if this is not zero.
    pub rows: usize,
}

pub struct Edited {
    pub response: Response,
    pub submitted: bool,
    /// This stays true while another window is in front.
    pub has_focus: bool,
}

impl Field<'_> {
    /// Gives the field with this id the focus if it was requested. Returns whether it has the focus.
    pub fn take_focus(ui: &Ui, id: Id, to_focus: &mut Option<Id>) -> bool {
        // A dialog that has just closed blocks the focus for one more frame.
        let can_focus = !ui.is_sizing_pass() && ui.memory(|memory| memory.allows_interaction(ui.layer_id()));
        if to_focus.take_if(|wanted| *wanted == id && can_focus).is_some() {
            ui.memory_mut(|memory| memory.request_focus(id));
        }
        ui.memory(|memory| memory.has_focus(id))
    }

    pub fn show(self, ui: &mut Ui, tokens: Tokens, text: &mut String, to_focus: &mut Option<Id>) -> Edited {
        self.show_indented(ui, tokens, text, to_focus, 0.0)
    }

    /// A one-line field in `rect` that narrows a list. Enter leaves it.
    pub fn show_as_filter(
        self,
        ui: &mut Ui,
        tokens: Tokens,
        rect: Rect,
        text: &mut String,
        to_focus: &mut Option<Id>,
    ) -> Edited {
        let ui = &mut ui.new_child(UiBuilder::new().max_rect(rect));
        let edited = self.show_indented(ui, tokens, text, to_focus, ICON + GAP);
        let icon =
            egui::pos2(rect.left(), edited.response.rect.center().y) + vec2(GAP + 2.0 + ICON / 2.0, 0.0);
        paint_icon(ui, Icon::ListFilter, icon, tokens.weak());
        if edited.submitted {
            edited.response.surrender_focus();
        }
        edited
    }

    fn show_indented(
        self,
        ui: &mut Ui,
        tokens: Tokens,
        text: &mut String,
        to_focus: &mut Option<Id>,
        indent: f32,
    ) -> Edited {
        let has_focus = Self::take_focus(ui, self.id, to_focus);
        let submitted = has_focus && take_key(ui, Key::Enter, Modifiers::NONE);
        let frame = Frame::new()
            .fill(tokens.window())
            .stroke(Stroke::new(1.0, if has_focus { tokens.accent() } else { tokens.line() }))
            .corner_radius(RADIUS)
            .inner_margin(Margin {
                left: (GAP + indent) as i8 + 1,
                ..Margin::symmetric(GAP as i8 + 1, GAP as i8 - 1)
            });
        let edit = match self.rows {
            0 => TextEdit::singleline(text).return_key(None),
            rows => TextEdit::multiline(text)
                .desired_rows(rows)
                .return_key(KeyboardShortcut::new(Modifiers::SHIFT, Key::Enter)),
        };
        let hint = egui::RichText::new(self.hint).font(self.style.font.clone()).color(tokens.weak());
        let edit = edit
            .id(self.id)
            .hint_text(hint)
            .font(self.style.font)
            .text_color(tokens.strong())
            .frame(frame)
            .desired_width(f32::INFINITY);
        let response = ui.add(edit).accessible_name(self.label);
        Edited { response, submitted, has_focus: ui.memory(|memory| memory.has_focus(self.id)) }
    }
}
