//! The Usage view: cost, tokens and the time that decisions waited, as a chart and as tables.

mod quota;

use std::collections::BTreeMap;

use bridgeview_api::payloads::UsageReport;
use bridgeview_api::requests::GetUsage;
use bridgeview_api::wording::{amount, capitalized, count, dollars, duration};
use bridgeview_store::usage::{UsageKey, UsageRow, UsageTotals};
use egui::{Rect, ScrollArea, Sense, Ui, vec2};
use jiff::ToSpan;

pub use self::quota::status;
use super::bar_chart::{self, Bar};
use super::fetched::Fetched;
use crate::actions::{Action, Direction};
use crate::scene::{Scene, today};
use crate::tokens::{CARD_RADIUS, DIALOG_WIDTH, GAP, LINE, PADDING, ROW};
use crate::widgets::{Line, empty_state, outline, row, toolbar, visible_rows};

const PERIODS: [(u32, &str); 4] = [(1, "Today"), (7, "7 days"), (30, "30 days"), (90, "90 days")];
const TABLES: [(UsageKey, &str); 5] = [
    (UsageKey::Task, "Task"),
    (UsageKey::Project, "Project"),
    (UsageKey::Provider, "Provider"),
    (UsageKey::Model, "Model"),
    (UsageKey::Day, "Day"),
];
const CHART_HEIGHT: f32 = 5.0 * ROW;
const COLUMN_WIDTH: f32 = 3.2 * ROW;

#[derive(Clone, Copy, PartialEq)]
enum Measure {
    Cost,
    Tokens,
    Waiting,
}

impl Measure {
    const ALL: [Self; 3] = [Self::Cost, Self::Tokens, Self::Waiting];

    fn value(self, totals: UsageTotals) -> f64 {
        match self {
            Self::Cost => totals.cost.unwrap_or(0.0),
            Self::Tokens => totals.tokens.total() as f64,
            Self::Waiting => totals.waited_seconds as f64,
        }
    }

    fn format(self, value: f64) -> String {
        match self {
            Self::Cost => dollars(Some(value).filter(|cost| *cost > 0.0)),
            Self::Tokens => amount(value as u64),
            Self::Waiting => duration(value as u64),
        }
    }

    fn name_and_note(self, totals: UsageTotals) -> (&'static str, String) {
        let cached = totals.tokens.cache_read as f64 / totals.tokens.total().max(1) as f64;
        match self {
            Self::Cost if totals.cost.is_none() => ("Cost", "No CLI has reported one".into()),
            Self::Cost => ("Cost", "As the CLIs report it".into()),
            Self::Tokens => ("Tokens", format!("{:.0}% read from the cache", 100.0 * cached)),
            Self::Waiting => ("Decisions waited", count(totals.decisions as usize, "decision", "decisions")),
        }
    }
}

pub struct UsageState {
    pub report: Fetched<UsageReport>,
    days: u32,
    /// None until the user picks one.
    measure: Option<Measure>,
    table: UsageKey,
    /// How far keys have asked to scroll, in rows.
    scroll: f32,
}

impl Default for UsageState {
    fn default() -> Self {
        Self { report: Fetched::default(), days: 30, measure: None, table: UsageKey::Task, scroll: 0.0 }
    }
}

fn cycled<T: Copy + PartialEq, const N: usize>(all: [T; N], current: T, step: isize) -> T {
    let place = all.iter().position(|it| *it == current).unwrap_or(0);
    all[(place as isize + step).rem_euclid(N as isize) as usize]
}

impl UsageState {
    /// Returns whether the action is one of this view's.
    pub fn perform(&mut self, action: Action) -> bool {
        let tables = TABLES.map(|(key, _)| key);
        match action {
            Action::NextTab => self.table = cycled(tables, self.table, 1),
            Action::PreviousTab => self.table = cycled(tables, self.table, -1),
            Action::Period => self.days = cycled(PERIODS.map(|(days, _)| days), self.days, 1),
            Action::Move(Direction::Right) => self.measure = Some(cycled(Measure::ALL, self.measure(), 1)),
            Action::Move(Direction::Left) => self.measure = Some(cycled(Measure::ALL, self.measure(), -1)),
            Action::Move(Direction::Down) => self.scroll += 2.0,
            Action::Move(Direction::Up) => self.scroll -= 2.0,
            _ => return false,
        }
        true
    }

    fn measure(&self) -> Measure {
        let has_cost =
            self.report.value().is_some_and(|report| report.rows.iter().any(|row| row.totals.cost.is_some()));
        self.measure.unwrap_or(if has_cost { Measure::Cost } else { Measure::Tokens })
    }
}

pub fn show(ui: &mut Ui, scene: &mut Scene<'_, UsageState>) {
    let tokens = scene.tokens;
    if let Some(days) = toolbar(ui, tokens).filters(&PERIODS, scene.own.days, "of usage", DIALOG_WIDTH / 2.0)
    {
        scene.own.days = days;
    }
    scene.own.report.request(ui, GetUsage { days: scene.own.days }.into(), scene.intents);
    if let Some(cause) = scene.own.report.failure() {
        return empty_state(ui, tokens, "The usage cannot be read", &capitalized(cause));
    }
    // The rows are lent out, so that the view's state can change while they are drawn.
    let measure = scene.own.measure();
    let Some(Ok(report)) = scene.own.report.answer.take() else { return };
    let rows = Vec::from_iter(report.rows.iter().filter(|row| scene.state.shows(&row.project)));
    ScrollArea::vertical().auto_shrink(false).show(ui, |ui| {
        egui::Frame::new().inner_margin(vec2(GAP, 0.0)).show(ui, |ui| {
            ui.scroll_with_delta(vec2(0.0, -ROW * std::mem::take(&mut scene.own.scroll)));
            quota::rows(ui, scene);
            if rows.is_empty() {
                let text = "Tokens and cost show here once an agent has had a turn in this period.";
                return empty_state(ui, tokens, "No usage yet", text);
            }
            tiles(ui, scene, rows.iter().map(|row| row.totals).sum(), measure);
            if scene.own.days > 1 {
                chart(ui, scene, &rows, measure);
            }
            table(ui, scene, &rows);
        });
    });
    scene.own.report.answer = Some(Ok(report));
}

/// A click on a total charts it.
fn tiles(ui: &mut Ui, scene: &mut Scene<'_, UsageState>, totals: UsageTotals, charted: Measure) {
    let tokens = scene.tokens;
    let mut line = Line::next(ui, 3.0 * ROW, tokens);
    let size = vec2((line.rect.width() - 2.0 * GAP) / 3.0, line.rect.height());
    for measure in Measure::ALL {
        let rect = line.take(size);
        let (name, note) = measure.name_and_note(totals);
        let value = measure.format(measure.value(totals));
        let response = line.clickable(rect, &format!("{name}: {value}"));
        line.ui.painter().rect_filled(
            rect,
            CARD_RADIUS,
            if response.hovered() { tokens.control() } else { tokens.card() },
        );
        outline(line.ui, rect, CARD_RADIUS, if measure == charted { tokens.accent() } else { tokens.line() });
        let inner = rect.shrink2(vec2(PADDING + 2.0, GAP + 2.0));
        let texts = [(name, tokens.label()), (&value, tokens.heading_at(1)), (&note, tokens.small())];
        for (place, (text, style)) in texts.into_iter().enumerate() {
            let height = inner.height() / 3.0;
            let row = Rect::from_min_size(
                inner.min + vec2(0.0, place as f32 * height),
                vec2(inner.width(), height),
            );
            Line::new(line.ui, row, tokens).text(text, style);
        }
        if response.clicked() {
            scene.own.measure = Some(measure);
        }
    }
    ui.add_space(PADDING);
}

fn chart(ui: &mut Ui, scene: &Scene<'_, UsageState>, rows: &[&UsageRow], measure: Measure) {
    let tokens = scene.tokens;
    let mut values = BTreeMap::<_, BTreeMap<&str, f64>>::new();
    for row in rows {
        *values.entry(row.day).or_default().entry(&row.provider).or_default() += measure.value(row.totals);
    }
    let bar = |ago: u32| {
        let date = today().saturating_sub(i64::from(ago).days());
        let parts = Vec::from_iter(values.get(&date).cloned().unwrap_or_default());
        let total = parts.iter().map(|(_, value)| value).sum();
        Bar { date, label: format!("{date}: {}", measure.format(total)), parts }
    };
    let bars = Vec::from_iter((0..scene.own.days).rev().map(bar));
    let head = Line::next(ui, ROW, tokens).rect;
    let area = Line::next(ui, CHART_HEIGHT, tokens).rect;
    let pointed = bar_chart::show(ui, tokens, area, &bars);
    let day = |bar: &Bar<'_>| bar.date.strftime("%-d %b").to_string();
    let mut axis = Line::next(ui, LINE + GAP, tokens);
    axis.text(&day(&bars[0]), tokens.small()).right().text(&day(&bars[bars.len() - 1]), tokens.small());

    let mut by_provider = BTreeMap::<&str, f64>::new();
    for (provider, value) in
        bars.iter().filter(|bar| pointed.is_none_or(|date| bar.date == date)).flat_map(|bar| &bar.parts)
    {
        *by_provider.entry(provider).or_default() += value;
    }
    let mut head = Line::new(ui, head, tokens);
    let highest = bars.iter().map(Bar::total).fold(0.0, f64::max);
    head.right().text(&format!("Highest day {}", measure.format(highest)), tokens.small()).left();
    head.text(
        &pointed.map_or("By day".into(), |date| date.strftime("%a %-d %b").to_string()),
        tokens.label(),
    );
    for (provider, value) in by_provider.into_iter().filter(|(_, value)| *value > 0.0) {
        let text = format!("{} {}", scene.config.registry.describe(provider).label, measure.format(value));
        head.space(PADDING).dot(tokens.provider(provider)).text(&text, tokens.detail());
    }
    ui.add_space(GAP);
}

fn name_of(scene: &Scene<'_, UsageState>, row: &UsageRow) -> String {
    match (scene.own.table, &row.task) {
        (UsageKey::Day, _) => row.day.strftime("%a %-d %b").to_string(),
        (UsageKey::Project, _) => scene.snapshot.project_name(&row.project),
        (UsageKey::Task, None) => "No task".into(),
        (UsageKey::Task, Some(id)) => {
            scene.snapshot.task(id).map_or(id.to_string(), |task| format!("{} · {id}", task.title))
        }
        (UsageKey::Provider, _) => scene.config.registry.describe(&row.provider).label.into(),
        (UsageKey::Model, _) => row.model.clone().unwrap_or("Not reported".into()),
    }
}

fn table(ui: &mut Ui, scene: &mut Scene<'_, UsageState>, rows: &[&UsageRow]) {
    let tokens = scene.tokens;
    if let Some(key) =
        Line::next(ui, ROW + GAP, tokens).filters(&TABLES, scene.own.table, "table", DIALOG_WIDTH * 0.6)
    {
        scene.own.table = key;
    }
    // A narrow view leaves out the last of these.
    let fitting = ((ui.available_width() - 2.0 * COLUMN_WIDTH) / COLUMN_WIDTH) as usize;
    let cells = |line: &mut Line<'_>, texts: [String; 6], style: crate::tokens::TextStyle| {
        for text in texts.iter().take(fitting).rev() {
            let end = line.rect.right() - COLUMN_WIDTH;
            line.right().text(text, style.clone()).rect.max.x = end;
        }
    };
    let mut head = Line::next(ui, ROW, tokens);
    head.rect = head.rect.shrink2(vec2(GAP, 0.0));
    cells(
        &mut head,
        ["Cost", "Input", "Output", "Cache read", "Cache write", "Waited"].map(Into::into),
        tokens.label(),
    );
    visible_rows(ui, ROW, &scene.own.table.group(rows.iter().copied()), |ui, group| {
        let UsageTotals { tokens: counts, cost, decisions, waited_seconds } = group.totals;
        let waited = if decisions == 0 { "–".into() } else { duration(waited_seconds) };
        let [input, output, read, write] =
            [counts.input, counts.output, counts.cache_read, counts.cache_write].map(amount);
        let texts = [dollars(cost), input, output, read, write, waited];
        let name = name_of(scene, group);
        let (_, mut line) = row(ui, tokens, ui.scope_id().with(&name), Sense::hover(), false, || {
            format!("{name}: {}", texts.join(", "))
        });
        cells(&mut line, texts, tokens.body());
        line.left().text(&name, tokens.title());
    });
}
