//! Tokens by day, stacked by provider.

use bridgeview_api::requests::SearchHistory;
use bridgeview_providers::Registry;
use bridgeview_store::history::{Day, Query};
use egui::{Rect, Role, Sense, Stroke, Ui, vec2};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use super::History;
use crate::features::wording::amount;
use crate::scene::{Period, Scene, today};
use crate::tokens::{GAP, LINE, ROW};
use crate::widgets::{Line, labelled};

const BAR_HEIGHT: f32 = 46.0;
const DAYS: i32 = 30;
pub const HEIGHT: f32 = GAP + ROW + BAR_HEIGHT + LINE;

fn total<'a>(days: impl IntoIterator<Item = &'a Day>) -> u64 {
    days.into_iter()
        .map(|day| day.tokens.input.saturating_add(day.tokens.output))
        .fold(0, u64::saturating_add)
}

pub fn show(ui: &mut Ui, scene: &mut Scene<'_, History>, query: Query) {
    let tokens = scene.tokens;
    let history = &mut *scene.own;
    // `length` is the number of days shown, and `age` is how many days ago the last one was.
    let (length, age) = match history.period {
        Period::Within(days) => (days.max(7), 0),
        Period::Before(days) => (DAYS, days),
        Period::Any => (DAYS, 0),
    };
    let since = Period::Within(age + length).bounds().0;
    let offset = TimeZone::system().to_offset(Timestamp::now()).seconds();
    history.days.request(
        ui,
        SearchHistory { query: Query { since, days_at_offset: Some(offset), ..query }, waits: false }.into(),
        scene.intents,
    );
    let days = history.days.value().map_or(&[][..], |findings| &findings.days);
    let dates = Vec::from_iter((age..age + length).rev().map(|ago| today().saturating_sub(ago.days())));
    let on = |date| days.iter().filter(move |day| day.date == date);

    ui.add_space(GAP);
    let head = Line::next(ui, ROW, tokens).rect;
    let bars = Line::next(ui, BAR_HEIGHT, tokens).rect.shrink2(vec2(GAP, 0.0));
    let highest = dates.iter().map(|date| total(on(*date))).max().unwrap_or(0).max(1);
    let width = bars.width() / length as f32;
    let mut pointed = None;
    for (place, date) in dates.iter().enumerate() {
        let column = Rect::from_min_size(bars.min + vec2(place as f32 * width, 0.0), vec2(width, BAR_HEIGHT));
        let response = ui.interact(column, ui.scope_id().with(place), Sense::hover());
        if labelled(response, Role::Label, || format!("{date}: {} tokens", amount(total(on(*date)))))
            .hovered()
        {
            ui.painter().rect_filled(column, 0, tokens.control());
            pointed = Some(*date);
        }
        let mut bottom = column.bottom();
        for day in on(*date) {
            let top = bottom - (BAR_HEIGHT * (total([day]) as f64 / highest as f64) as f32).max(1.0);
            let part = Rect::from_x_y_ranges(column.x_range().shrink((width * 0.15).min(GAP)), top..=bottom);
            ui.painter().rect_filled(part, 0, tokens.provider(&day.provider));
            bottom = top;
        }
    }
    ui.painter().hline(bars.x_range(), bars.bottom() + 0.5, Stroke::new(1.0, tokens.line()));

    let counted = || days.iter().filter(|day| pointed.is_none_or(|date| day.date == date));
    let when = pointed.map_or(format!("in {length} days"), |date| format!("on {}", date.strftime("%-d %b")));
    Line::new(ui, head, tokens)
        .space(GAP)
        .label("Tokens", tokens.label())
        .label(&format!("{} {when}", amount(total(counted()))), tokens.small());
    let mut legend = Line::next(ui, LINE, tokens);
    legend.space(GAP);
    for provider in Registry::built_in().descriptions() {
        if let spent @ 1.. = total(counted().filter(|day| day.provider == provider.kind)) {
            legend.text(
                &format!("{} {}", provider.label, amount(spent)),
                tokens.small().color(tokens.provider(provider.kind)),
            );
        }
    }
}
