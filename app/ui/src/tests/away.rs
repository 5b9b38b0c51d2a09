//! Usage, quotas, sleep, and what auto mode has done while nobody was there.

use bridgeview_store::usage::{Quota, QuotaWindow, UsageStatus};
use bridgeview_store::{Auto, FixAttempt, Shortage, Step};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::*;

fn in_hours(hours: i64) -> Timestamp {
    Timestamp::now() + SignedDuration::from_hours(hours)
}

fn usage(day_cost: f64) -> UsageStatus {
    let window =
        |minutes, used_percent, hours| QuotaWindow { minutes, used_percent, resets_at: in_hours(hours) };
    let quota = |provider: &str, windows| Quota { provider: provider.into(), preset: None, windows };
    UsageStatus {
        host: None,
        day_cost: Some(day_cost),
        day_ends_at: in_hours(1),
        total_cost: day_cost,
        quotas: vec![
            quota("claude", vec![window(300, 62.0, 2)]),
            quota("codex", vec![window(300, 99.0, -1)]),
        ],
    }
}

fn of_kind(id: i64, kind: DecisionKind) -> Decision {
    Decision { kind, channel: Channel::Prompt, ..permission(id, "It has stopped") }
}

fn with_bo(bo: Agent, decision: Decision) -> Window {
    let mut window = Window::new(Snapshot { agents: vec![bo], ..busy(vec![decision]) });
    window.chord(Key::J);
    window.read();
    window
}

#[test]
fn the_status_bar_has_the_current_quotas_and_opens_a_view_that_guesses_no_cost() {
    let mut window = Window::new(Snapshot { usage: vec![usage(28.02)], ..busy(Vec::new()) });
    assert!(window.shows("Claude 5h: 62% used, resets") && !window.shows("Codex 5h"));
    window.click("$28.02 today");
    let request = Command::from(GetUsage { days: 30 });
    assert!(window.commands().contains(&request));
    let row = |project, task: &str, provider, cost: Option<f64>| {
        json!({ "day": crate::scene::today(), "project": project, "task": task, "provider": provider,
            "input": 500, "cost": cost, "decisions": 1, "waited_seconds": 60 })
    };
    let rows = [row(SHOP, "shop-1", "claude", Some(1.5)), row(SHOP, "shop-2", "codex", None)];
    window.reply(request, json!({ "rows": rows, "quotas": [] }));
    for text in ["Cost: $1.50", "Decisions waited: 2", "Schema · shop-1: $1.50, 500", "API · shop-2: –, 500"]
    {
        assert!(window.shows(text), "{text}");
    }
    window.press(&[Key::CloseBracket, Key::CloseBracket]);
    assert!(window.shows("Codex: –, 500"));
    window.shifted(Key::D);
    assert!(window.commands().contains(&GetUsage { days: 90 }.into()));
}

#[test]
fn a_card_shows_its_fix_attempt_and_a_banner_why_auto_mode_has_paused() {
    let fix_attempt = Some(FixAttempt { number: 2, step: Step::Check, is_exhausted: false });
    let mut snapshot =
        Snapshot { agents: vec![Agent { fix_attempt, ..agent("Bo", Stage::Working) }], ..busy(Vec::new()) };
    snapshot.projects[0].auto =
        Some(Auto { count: 2, paused: Some("memory is short".into()), ..Auto::default() });
    let mut window = Window::new(snapshot);
    window.press(&[Key::B]);
    assert!(window.shows("Fixing a failed check, attempt 2 of 3"));
    assert!(window.shows("Auto mode in shop has paused: memory is short"));
}

#[test]
fn a_quota_stop_can_be_left_to_continue_after_the_reset() {
    let bo = Agent { short_of: Some(Shortage::Quota), ..agent("Bo", Stage::NeedsInput) };
    let mut window = with_bo(bo, of_kind(1, DecisionKind::Error));
    window.press(&[Key::Num5]);
    assert_eq!(window.commands(), [ContinueAfterReset { decision: 1.into() }.into()]);
}

#[test]
fn a_dropped_parent_is_decided_on_the_card_which_names_all_that_would_be_included() {
    let stacked_on = vec!["shop-1".into(), "shop-2".into()];
    let bo = Agent { stacked_on, dropped_parent: Some("shop-1".into()), ..agent("Bo", Stage::Review) };
    let mut window = with_bo(bo, of_kind(1, DecisionKind::Review));
    assert!(window.shows("Include the work of shop-1, shop-2"));
    window.press(&[Key::Num2]);
    assert_eq!(window.commands(), [Unstack { agent: "bo".into(), keeps_work: false }.into()]);
}

#[test]
fn a_sleeping_agent_is_woken_by_attaching_and_not_by_being_in_the_grid() {
    let agents = vec![Agent { asleep: true, ..agent("Ada", Stage::Review) }];
    let mut window = Window::new(Snapshot { agents, ..busy(Vec::new()) });
    let wakes =
        |window: &Window| window.commands().iter().filter(|it| matches!(it, Command::Wake(_))).count();
    assert_eq!(wakes(&window), 0);
    window.chord(Key::Num1);
    window.read();
    assert_eq!(wakes(&window), 1);
}

#[test]
fn the_summary_has_what_was_spent_meanwhile_and_its_links_open_their_reviews() {
    let mut window = Window::new(Snapshot { usage: vec![usage(2.0)], ..busy(Vec::new()) });
    window.press(&[Key::B]);
    window.harness.state_mut().state.layout.last_input = Some(in_hours(-8));
    window.send_event(BackendEvent::Update(Update::Usage(vec![usage(9.5)])));
    window.set_queue(vec![Decision { created_at: Timestamp::now(), ..of_kind(1, DecisionKind::Review) }]);
    window.press(&[Key::G]);
    assert!(window.shows("$7.50 spent"));
    window.click("Bo (1 of 1 finished)");
    assert_eq!(window.harness.state().state.layout.view, crate::scene::View::Agent);
}
