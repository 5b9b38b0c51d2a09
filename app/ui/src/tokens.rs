//! Design tokens: the only place that knows a colour, a type size or a measure.

use bridgeview_assets::{Rgb, Theme};
use bridgeview_providers::Registry;
use egui::{Color32, CornerRadius, FontId, Margin, Shadow, Stroke, Visuals, vec2};

use crate::fonts::Face;

pub const GAP: f32 = 6.0;
pub const PADDING: f32 = 10.0;
pub const ROW: f32 = 27.0;
pub const LINE: f32 = 19.0;
pub const RADIUS: u8 = 5;
pub const CARD_RADIUS: u8 = 7;
pub const DIALOG_RADIUS: u8 = 10;
pub const ICON: f32 = 14.0;
pub const TOP_BAR: f32 = 42.0;
pub const TOOLBAR: f32 = 40.0;
pub const STATUS_BAR: f32 = 26.0;
pub const PANE_HEADER: f32 = 29.0;
pub const RAIL: f32 = 44.0;
pub const SIDEBAR_WIDTH: f32 = 232.0;
pub const QUEUE_WIDTH: f32 = 304.0;
pub const DIALOG_WIDTH: f32 = 540.0;
/// Longer lines of prose are hard to read.
pub const READING_WIDTH: f32 = 700.0;

const PROSE: f32 = 14.0;
const BODY: f32 = 13.0;
const SMALL: f32 = 11.5;
const HEADING: f32 = 22.0;

pub fn color([red, green, blue]: Rgb) -> Color32 {
    Color32::from_rgb(red, green, blue)
}

/// A font with a colour.
#[derive(Clone)]
pub struct TextStyle {
    pub font: FontId,
    pub color: Color32,
}

impl TextStyle {
    pub fn color(self, color: Color32) -> Self {
        Self { color, ..self }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Tokens(pub &'static Theme);

macro_rules! colors {
    ($($name:ident)*) => {$(
        pub fn $name(self) -> Color32 {
            color(self.0.$name)
        }
    )*};
}

impl Tokens {
    colors!(window pane card control hover line strong text weak accent on_accent working attention review success danger);

    /// The card colour with a little of `color` mixed in.
    pub fn tint(self, color: Color32) -> Color32 {
        self.card().lerp_to_gamma(color, 0.18)
    }

    /// Fainter than a tint, for lines of code.
    pub fn wash(self, color: Color32) -> Color32 {
        self.pane().lerp_to_gamma(color, 0.12)
    }

    pub fn faded(self, color: Color32) -> Color32 {
        self.pane().lerp_to_gamma(color, 0.45)
    }

    pub fn backdrop(self) -> Color32 {
        Color32::from_black_alpha(if self.0.is_dark { 130 } else { 60 })
    }

    pub fn shadow(self) -> Shadow {
        Shadow { offset: [0, 8], blur: 28, spread: 0, color: self.backdrop() }
    }

    pub fn selection(self) -> Color32 {
        self.pane().lerp_to_gamma(self.accent(), 0.2)
    }

    /// The colour that tells a kind of agent from the others.
    pub fn provider(self, kind: &str) -> Color32 {
        let orange = self.attention().lerp_to_gamma(self.danger(), 0.5);
        let colors = [orange, self.text(), self.success(), self.review(), self.working()];
        // Later kinds get the colours between these.
        let color = |place: usize| {
            let next = colors[(place + 1) % colors.len()];
            colors[place % colors.len()].lerp_to_gamma(next, (place / colors.len()) as f32 / 3.0)
        };
        let mut clis = Registry::built_in().descriptions().filter(|provider| provider.has_history);
        clis.position(|provider| provider.kind == kind).map_or(self.weak(), color)
    }

    pub fn priority(self, priority: u8) -> Color32 {
        match priority {
            0 => self.danger(),
            1 => self.attention(),
            _ => self.weak(),
        }
    }

    pub fn heading(self) -> TextStyle {
        TextStyle { font: Face::SemiBold.at(HEADING), color: self.strong() }
    }

    /// A page's title is level 3.
    pub fn heading_at(self, level: u8) -> TextStyle {
        let size = match level {
            1 => PROSE + 6.0,
            2 => PROSE + 2.0,
            3 => PROSE + 0.5,
            _ => PROSE,
        };
        TextStyle { font: Face::SemiBold.at(size), color: self.strong() }
    }

    pub fn prose(self) -> TextStyle {
        TextStyle { font: FontId::proportional(PROSE), color: self.text() }
    }

    pub fn detail(self) -> TextStyle {
        TextStyle { font: FontId::proportional(SMALL + 0.5), color: self.weak() }
    }

    pub fn monogram(self) -> TextStyle {
        TextStyle { font: Face::SemiBold.at(SMALL - 2.5), color: self.window() }
    }

    pub fn name(self) -> TextStyle {
        TextStyle { font: Face::SemiBold.at(BODY), color: self.strong() }
    }

    pub fn title(self) -> TextStyle {
        TextStyle { font: Face::Medium.at(BODY), color: self.strong() }
    }

    pub fn body(self) -> TextStyle {
        TextStyle { font: FontId::proportional(BODY), color: self.text() }
    }

    pub fn small(self) -> TextStyle {
        TextStyle { font: FontId::proportional(SMALL), color: self.weak() }
    }

    pub fn label(self) -> TextStyle {
        TextStyle { font: Face::SemiBold.at(SMALL), color: self.weak() }
    }

    pub fn code(self) -> TextStyle {
        TextStyle { font: FontId::monospace(SMALL + 0.5), color: self.strong() }
    }

    pub fn key(self) -> TextStyle {
        TextStyle { font: Face::Medium.at(SMALL - 1.0), color: self.text() }
    }

    /// Styles the few widgets that are egui's own: text fields, tooltips and scroll bars.
    pub fn apply(self, context: &egui::Context) {
        context.set_theme(if self.0.is_dark { egui::Theme::Dark } else { egui::Theme::Light });
        context.all_styles_mut(|style| {
            style.text_styles.insert(egui::TextStyle::Body, self.body().font);
            style.spacing.item_spacing = vec2(GAP, 0.0);
            style.spacing.menu_margin = Margin::same(PADDING as i8);
            style.spacing.scroll =
                egui::style::ScrollStyle { bar_width: 6.0, ..egui::style::ScrollStyle::floating() };
            // egui treats a jump past the previous frame's content as overscroll, and scrolls back from it.
            style.spacing.scroll.kinetic.rubber_band = false;
            style.interaction.selectable_labels = false;
            style.spacing.tooltip_width = DIALOG_WIDTH * 0.8;
            // Animations and a blinking cursor would keep an idle window drawing.
            style.animation_time = 0.0;
            style.scroll_animation = egui::style::ScrollAnimation::none();
            let visuals = &mut style.visuals;
            *visuals = if self.0.is_dark { Visuals::dark() } else { Visuals::light() };
            visuals.text_cursor.blink = false;
            visuals.text_cursor.stroke = Stroke::new(1.5, self.working());
            visuals.panel_fill = self.window();
            visuals.window_fill = self.card();
            visuals.extreme_bg_color = self.window();
            visuals.weak_text_color = Some(self.weak());
            visuals.window_stroke = Stroke::new(1.0, self.hover());
            visuals.menu_corner_radius = CornerRadius::same(CARD_RADIUS);
            visuals.popup_shadow = self.shadow();
            visuals.selection.bg_fill = self.faded(self.accent());
            visuals.selection.stroke = Stroke::new(1.0, self.strong());
            visuals.widgets.noninteractive.bg_stroke = Stroke::new(1.0, self.line());
            visuals.widgets.noninteractive.fg_stroke.color = self.text();
        });
    }
}
