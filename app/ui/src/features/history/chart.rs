//! Tokens by day, stacked by provider.

use bridgeview_api::requests::SearchHistory;
use bridgeview_store::history::{Day, Query};
use egui::{Ui, vec2};
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use super::History;
use crate::features::bar_chart::{self, Bar};
use crate::features::wording::amount;
use crate::scene::{Period, Scene, today};
use crate::tokens::{GAP, LINE, ROW};
use crate::widgets::Line;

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
    let bar = |date: &Date| Bar {
        date: *date,
        label: format!("{date}: {} tokens", amount(total(on(*date)))),
        parts: on(*date).map(|day| (day.provider.as_str(), total([day]) as f64)).collect(),
    };
    let pointed = bar_chart::show(ui, tokens, bars, &Vec::from_iter(dates.iter().map(bar)));

    let counted = || days.iter().filter(|day| pointed.is_none_or(|date| day.date == date));
    let when = pointed.map_or(format!("in {length} days"), |date| format!("on {}", date.strftime("%-d %b")));
    Line::new(ui, head, tokens)
        .space(GAP)
        .label("Tokens", tokens.label())
        .label(&format!("{} {when}", amount(total(counted()))), tokens.small());
    let mut legend = Line::next(ui, LINE, tokens);
    legend.space(GAP);
    for provider in scene.config.registry.descriptions() {
        if let spent @ 1.. = total(counted().filter(|day| day.provider == provider.kind)) {
            legend.text(
                &format!("{} {}", provider.label, amount(spent)),
                tokens.small().color(tokens.provider(provider.kind)),
            );
        }
    }
}
