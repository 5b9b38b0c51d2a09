//! A button with any of an icon, a text, a key and a menu's arrow.

use egui::{Color32, Response, vec2};

use super::{Icon, Line, clickable, outline, paint_icon, truncated};
use crate::tokens::{GAP, ICON, LINE, PADDING, RADIUS, ROW};

#[derive(Clone, Copy, PartialEq)]
pub enum ButtonStyle {
    Primary,
    Normal,
    Outlined,
    Danger,
    Quiet,
    Small,
}

impl ButtonStyle {
    pub fn tab(is_shown: bool) -> Self {
        if is_shown { Self::Normal } else { Self::Quiet }
    }
}

#[derive(Clone, Copy)]
pub struct Button<'a> {
    text: &'a str,
    /// The accessibility label, which is also the tooltip of a button with no text.
    label: &'a str,
    style: ButtonStyle,
    icon: Option<Icon>,
    key: &'a str,
    opens_menu: bool,
}

impl<'a> Button<'a> {
    pub fn new(text: &'a str, style: ButtonStyle) -> Self {
        Self { text, label: text, style, icon: None, key: "", opens_menu: false }
    }

    pub fn icon(icon: Icon, label: &'a str) -> Self {
        Self::new("", ButtonStyle::Small).labelled(label).with_icon(icon)
    }

    pub fn labelled(self, label: &'a str) -> Self {
        Self { label, ..self }
    }

    pub fn with_icon(self, icon: Icon) -> Self {
        Self { icon: Some(icon), ..self }
    }

    pub fn with_key(self, key: &'a str) -> Self {
        Self { key, ..self }
    }

    pub fn with_menu(self) -> Self {
        Self { opens_menu: true, ..self }
    }

    /// Only the icon shows unless there is room.
    pub fn compact_unless(self, has_room: bool) -> Self {
        if has_room { self } else { Self { text: "", key: "", ..self } }
    }

    pub(super) fn show(self, line: &mut Line<'_>) -> Response {
        let Line { ui, tokens, .. } = *line;
        let (style, fill) = match self.style {
            ButtonStyle::Primary => (tokens.title().color(tokens.on_accent()), tokens.accent()),
            ButtonStyle::Normal => (tokens.title(), tokens.control()),
            ButtonStyle::Outlined => (tokens.title(), Color32::TRANSPARENT),
            ButtonStyle::Danger => (tokens.title().color(tokens.danger()), tokens.control()),
            ButtonStyle::Quiet => (tokens.body().color(tokens.weak()), Color32::TRANSPARENT),
            ButtonStyle::Small => (tokens.small(), Color32::TRANSPARENT),
        };
        let is_small = self.style == ButtonStyle::Small;
        let margin = if is_small || self.text.is_empty() { GAP - 1.0 } else { PADDING - 1.0 };
        let key = (!self.key.is_empty()).then(|| {
            truncated(ui, &self.key.replace('+', " "), &tokens.key().color(style.color), f32::INFINITY, 1)
        });
        let extras = [
            self.icon.map(|_| ICON),
            key.as_ref().map(|key| key.size().x + PADDING),
            self.opens_menu.then_some(ICON),
        ];
        let extras = extras.into_iter().flatten().map(|width| width + GAP).sum::<f32>();
        let room = (line.rect.width() - extras - 2.0 * margin).max(ROW * 1.5);
        let text = (!self.text.is_empty()).then(|| truncated(ui, self.text, &style, room, 1));
        let width = text.as_ref().map_or(-GAP, |text| text.size().x) + extras + 2.0 * margin;
        let rect = line.take(vec2(width, if is_small { LINE + 2.0 } else { ROW }));
        let mut response = clickable(ui, rect, ui.scope_id().with(self.label), || self.label.into());
        if text.as_ref().is_none_or(|text| text.elided) {
            response = response.on_hover_text(self.label);
        }

        let hovered = match self.style {
            ButtonStyle::Primary => fill.lerp_to_gamma(tokens.on_accent(), 0.12),
            _ => tokens.hover(),
        };
        ui.painter().rect_filled(rect, RADIUS, if response.hovered() { hovered } else { fill });
        if self.style == ButtonStyle::Outlined {
            outline(ui, rect, RADIUS, tokens.hover());
        }
        let mut inside = Line::new(ui, rect.shrink2(vec2(margin, 0.0)), tokens);
        self.icon.map(|icon| inside.icon(icon, style.color));
        if let Some(text) = text {
            ui.painter().galley(inside.take(text.size()).min, text, style.color);
        }
        if let Some(key) = key {
            let back = inside.take(key.size() + vec2(PADDING, 4.0));
            ui.painter().rect_filled(back, RADIUS - 1, style.color.gamma_multiply(0.14));
            ui.painter().galley(back.center() - key.size() / 2.0, key, style.color);
        }
        if self.opens_menu {
            paint_icon(ui, Icon::ChevronDown, inside.take(vec2(ICON, ICON)).center(), tokens.weak());
        }
        response
    }
}
