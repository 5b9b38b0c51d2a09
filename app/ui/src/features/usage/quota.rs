//! Each account's rate limits, in the status bar and in the Usage view.

use std::time::Duration;

use bridgeview_api::Snapshot;
use bridgeview_api::wording::{account_name, clock_time, dollars};
use bridgeview_store::usage::QuotaWindow;
use egui::{Color32, Rect, Ui};
use jiff::Timestamp;

use crate::actions::Action;
use crate::scene::Scene;
use crate::tokens::{GAP, LINE, PADDING, ROW};
use crate::widgets::Line;

struct Account<'a> {
    name: String,
    windows: Vec<&'a QuotaWindow>,
}

/// The accounts that have a window which has not been reset, the fullest first. The frame is drawn again at
/// the next reset.
fn accounts<'a>(ui: &Ui, snapshot: &'a Snapshot) -> Vec<Account<'a>> {
    let now = Timestamp::now();
    let mut accounts = Vec::new();
    for (status, quota) in
        snapshot.usage.iter().flat_map(|status| status.quotas.iter().map(move |it| (status, it)))
    {
        let name =
            status.host.iter().fold(account_name(quota).to_owned(), |name, host| format!("{name} on {host}"));
        let windows = Vec::from_iter(quota.current_windows(now));
        windows.iter().for_each(|window| repaint_at(ui, window.resets_at));
        accounts.extend((!windows.is_empty()).then_some(Account { name, windows }));
    }
    accounts.sort_by_key(|account| account.windows.iter().map(|window| -window.used_percent as i32).min());
    accounts
}

fn repaint_at(ui: &Ui, at: Timestamp) {
    ui.request_repaint_after(Timestamp::now().duration_until(at).try_into().unwrap_or(Duration::ZERO));
}

fn color<S>(scene: &Scene<'_, S>, window: &QuotaWindow) -> Color32 {
    match window.used_percent {
        100.0.. => scene.tokens.danger(),
        used if used >= scene.config.usage.max_quota => scene.tokens.attention(),
        _ => scene.tokens.weak(),
    }
}

fn describe(account: &Account<'_>, window: &QuotaWindow) -> String {
    let QuotaWindow { used_percent, resets_at, .. } = window;
    format!("{} {}: {used_percent:.0}% used, resets {}", account.name, window.label(), clock_time(*resets_at))
}

/// Draws today's cost, and as much of the quotas as fits: every window with its reset, or each account's fullest.
pub fn status<S>(line: &mut Line<'_>, scene: &mut Scene<'_, S>) {
    let style = scene.tokens.detail();
    let today = scene.snapshot.usage.iter().filter(|status| status.day_ends_at > Timestamp::now());
    let costs =
        today.filter_map(|status| status.day_cost.inspect(|_| repaint_at(line.ui, status.day_ends_at)));
    let cost = costs.reduce(|one, other| one + other).map(|cost| format!("{} today", dollars(Some(cost))));
    let cost_width = cost.as_ref().map_or(0.0, |cost| line.width_of(cost, &style) + PADDING);

    let accounts = accounts(line.ui, scene.snapshot);
    let texts = |account: &Account<'_>, place: usize, window: &QuotaWindow| {
        let name = if place == 0 { format!("{} {}", account.name, window.label()) } else { window.label() };
        [name, format!("{:.0}% · {}", window.used_percent, clock_time(window.resets_at))]
    };
    let width = |line: &Line<'_>, account: &Account<'_>, windows: &[&QuotaWindow]| {
        let all = windows.iter().enumerate().flat_map(|(place, window)| texts(account, place, window));
        all.map(|text| line.width_of(&text, &style) + LINE + GAP).sum::<f32>() + PADDING
    };
    let whole_width: f32 = accounts.iter().map(|account| width(line, account, &account.windows)).sum();
    let has_room = whole_width + cost_width <= line.rect.width();
    let mut is_clicked = false;
    for account in &accounts {
        let fullest = account
            .windows
            .iter()
            .copied()
            .max_by(|one, other| one.used_percent.total_cmp(&other.used_percent));
        let windows = if has_room { account.windows.clone() } else { Vec::from_iter(fullest) };
        if width(line, account, &windows) + cost_width > line.rect.width() {
            break;
        }
        let start = line.space(PADDING).rect;
        for (place, window) in windows.iter().enumerate() {
            let [name, used] = texts(account, place, window);
            let color = color(scene, window);
            line.text(&name, style.clone())
                .meter(window.used_percent / 100.0, color)
                .text(&used, style.clone().color(color));
        }
        let all = Vec::from_iter(account.windows.iter().map(|window| describe(account, window))).join("\n");
        is_clicked |= line.clickable(start.with_max_x(line.rect.left()), &all).on_hover_text(&all).clicked();
    }
    if let Some(cost) = cost.filter(|_| cost_width <= line.rect.width()) {
        let start: Rect = line.space(PADDING).rect;
        line.text(&cost, style);
        is_clicked |= line.clickable(start.with_max_x(line.rect.left()), &cost).clicked();
    }
    if is_clicked {
        scene.act(Action::Usage);
    }
}

pub fn rows<S>(ui: &mut Ui, scene: &Scene<'_, S>) {
    let tokens = scene.tokens;
    let accounts = accounts(ui, scene.snapshot);
    for account in &accounts {
        let mut line = Line::next(ui, ROW, tokens);
        let column = (line.rect.width() / (1.6 * account.windows.len() as f32 + 0.6)).min(6.0 * ROW);
        let mut end = line.rect.left() + 0.6 * column;
        line.text(&account.name, tokens.title());
        for window in &account.windows {
            line.rect.min.x = line.rect.min.x.max(end);
            end += 1.6 * column;
            let color = color(scene, window);
            line.name(&describe(account, window))
                .text(&window.label(), tokens.detail())
                .meter(window.used_percent / 100.0, color);
            line.text(&format!("{:.0}%", window.used_percent), tokens.body());
            line.text(&format!("resets {}", clock_time(window.resets_at)), tokens.detail());
        }
    }
    ui.add_space(if accounts.is_empty() { 0.0 } else { PADDING });
}
