//! A bar for each day, stacked by provider.

use egui::{Rect, Role, Sense, Stroke, Ui, vec2};
use jiff::civil::Date;

use crate::tokens::{GAP, Tokens};
use crate::widgets::labelled;

pub struct Bar<'a> {
    pub date: Date,
    /// What a screen reader says of it.
    pub label: String,
    /// Each provider's value.
    pub parts: Vec<(&'a str, f64)>,
}

impl Bar<'_> {
    pub fn total(&self) -> f64 {
        self.parts.iter().map(|(_, value)| value).sum()
    }
}

/// Returns the day under the pointer.
pub fn show(ui: &Ui, tokens: Tokens, rect: Rect, bars: &[Bar<'_>]) -> Option<Date> {
    let highest = bars.iter().map(Bar::total).fold(0.0, f64::max);
    let width = rect.width() / bars.len() as f32;
    let mut pointed = None;
    for (place, bar) in bars.iter().enumerate() {
        let column =
            Rect::from_min_size(rect.min + vec2(place as f32 * width, 0.0), vec2(width, rect.height()));
        let response = ui.interact(column, ui.scope_id().with(place), Sense::hover());
        if labelled(response, Role::Label, || bar.label.clone()).hovered() {
            ui.painter().rect_filled(column, 0, tokens.control());
            pointed = Some(bar.date);
        }
        let mut bottom = column.bottom();
        for (provider, value) in bar.parts.iter().filter(|(_, value)| *value > 0.0) {
            let top = bottom - (rect.height() * (value / highest) as f32).max(1.0);
            let part = Rect::from_x_y_ranges(column.x_range().shrink((width * 0.15).min(GAP)), top..=bottom);
            ui.painter().rect_filled(part, 0, tokens.provider(provider));
            bottom = top;
        }
    }
    ui.painter().hline(rect.x_range(), rect.bottom() + 0.5, Stroke::new(1.0, tokens.line()));
    pointed
}
