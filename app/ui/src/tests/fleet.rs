//! Scanning and directing many agents.

use bridgeview_api::config::{Setting, SettingValue};
use bridgeview_store::{Companion, PaneRole, Usage};
use serde_json::json;

use super::*;

const TITLES: [&str; 7] = [
    "Move sessions to Redis",
    "Retry failed webhooks",
    "Fix tax rounding",
    "Index product search",
    "Audit log for admin actions",
    "Why is checkout slow?",
    "Drop the legacy cart",
];

/// 35 agents in three projects. Every fifth needs input.
pub fn fleet() -> Snapshot {
    let paths = [SHOP, "/work/blog", "/work/site"];
    // Every age then shows as "now", however long a test takes.
    let now = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(1);
    let stages = [Stage::Working, Stage::Idle, Stage::Working, Stage::Review, Stage::NeedsInput];
    let agents = Vec::from_iter((0..35).map(|number| Agent {
        project: paths[number % 3].into(),
        kind: ["claude", "codex"][number % 2].into(),
        title: Some(TITLES[number % 7].into()),
        usage: Usage {
            context_tokens: Some(number as u64 * 2),
            context_window: Some(100),
            ..Usage::default()
        },
        since: now,
        position: number as i64,
        ..agent(&format!("A{number:02}"), stages[number % 5])
    }));
    let asks = |(agent, id): (&Agent, i64)| Decision {
        agent: agent.name.clone(),
        agent_id: agent.id.clone(),
        project: agent.project.clone(),
        created_at: now,
        ..permission(id, &format!("cargo add crate{id}"))
    };
    let decisions =
        agents.iter().filter(|agent| agent.stage == Stage::NeedsInput).zip(1..).map(asks).collect();
    let projects =
        paths.map(|path| Project { path: path.into(), name: path[6..].into(), ..Project::default() });
    Snapshot { projects: projects.into(), agents, ..busy(decisions) }
}

#[test]
fn a_laptop_shows_all_of_35_agents_that_need_input_and_the_ready_tasks() {
    let window = Window::sized(fleet(), 1280.0, 800.0);
    let list = window.harness.get_by_label("Agent list").rect();
    let rows = Vec::from_iter((4..35).step_by(5).map(|number| format!("A{number:02}, Needs input")));
    for row in &rows {
        assert!(list.contains_rect(window.harness.get_by_label(row).rect()), "{row}");
    }
    for label in (1..=7).map(|id| format!("Decision {id}:")).chain(["Task Schema".into()]) {
        assert!(window.harness.get_by_label_contains(&label).rect().bottom() < 775.0, "{label}");
    }
    assert!(window.harness.query_all_by_label_contains("Terminal of").count() >= 4);
}

#[test]
fn a_count_in_the_status_bar_filters_until_it_is_clicked_again() {
    let mut window = Window::new(fleet());
    window.press(&[Key::B]);
    window.click("7 need you");
    assert_eq!(window.harness.query_all_by_label_contains("Card of").count(), 7);
    window.click("7 need you");
    assert!(window.shows("Card of A00"));
}

#[test]
fn a_stopped_agent_is_not_in_the_done_column() {
    let agents = vec![agent("Ada", Stage::Stopped), agent("Bo", Stage::Complete), agent("Cy", Stage::Idle)];
    let mut window = Window::sized(Snapshot { agents, ..busy(Vec::new()) }, 1280.0, 800.0);
    window.press(&[Key::B]);
    let [stopped, done, idle] = ["Ada", "Bo", "Cy"].map(|name| window.place(&format!("Card of {name}")).x);
    assert!(stopped == idle && done > stopped + 600.0);
}

#[test]
fn the_list_is_sorted_and_an_action_reaches_the_selected_rows() {
    let mut window = Window::new(fleet());
    window.shifted(Key::B);
    assert!(window.place("Row of A04").y < window.place("Row of A34").y);
    window.click("Sort by Context");
    assert!(window.place("Row of A34").y < window.place("Row of A04").y);

    window.click("Select A34");
    window.press(&[Key::J, Key::Space]);
    assert!(window.shows("2 selected"));
    let both = ["a34", "a29"];
    window.click("Interrupt");
    assert_eq!(window.commands(), both.map(|id| Interrupt { agent: id.into() }.into()));
    window.press(&[Key::R]);
    window.enter("Rebase");
    assert_eq!(
        window.commands(),
        both.map(|id| SendPrompt { agent: id.into(), text: "Rebase".into() }.into())
    );
    window.press(&[Key::X, Key::ArrowDown, Key::Enter]);
    assert_eq!(window.commands(), both.map(|id| Stop { agent: id.into() }.into()));
}

#[test]
fn a_task_is_dropped_on_a_row_of_the_list_or_the_sidebar() {
    for row in ["Row of Ada", "Ada, Idle"] {
        let mut window = Window::new(busy(Vec::new()));
        window.shifted(if row.starts_with("Row") { Key::B } else { Key::T });
        window.drag("Task Schema", row);
        assert_eq!(
            window.commands(),
            [Assign { task: "shop-1".into(), agent: "ada".into(), reuse: false }.into()]
        );
    }
}

#[test]
fn panes_are_filtered_and_pinned_and_none_moves_while_the_user_types() {
    let mut window = Window::new(fleet());
    window.click("Active panes");
    assert!(window.shows("Terminal of A02") && !window.shows("Terminal of A01"));
    window.press(&[Key::L, Key::Enter]);
    let place = window.place("Terminal of A02");
    for (name, stage) in [("A00", Stage::Idle), ("A01", Stage::Working), ("A00", Stage::Stopped)] {
        let before = fleet().agents.into_iter().find(|agent| agent.name == name).unwrap();
        window.send_event(BackendEvent::Update(Update::Agent(Agent { stage, ..before }.into())));
        assert_eq!(window.place("Terminal of A02"), place);
    }
    window.chord(Key::D);
    assert!(window.shows("Terminal of A01") && !window.shows("Terminal of A00"));
    window.press(&[Key::Period]);
    window.click("Pinned panes");
    assert_eq!(window.harness.query_all_by_label_contains("Terminal of").count(), 1);
}

#[test]
fn a_shell_belongs_to_its_agents_page() {
    let mut window = Window::new(busy(Vec::new()));
    window.shifted(Key::S);
    let open = Command::from(OpenCompanion { agent: "ada".into(), role: PaneRole::Shell });
    assert_eq!(window.commands(), std::slice::from_ref(&open));
    let companion = Some(Companion { agent: "ada".into(), role: PaneRole::Shell });
    window.reply(open, json!(Agent { companion, takes_prompts: false, ..agent("Sh", Stage::Idle) }));
    assert!(window.shows("Page of Ada") && window.shows("Terminal of Sh"));
    for view in [Key::B, Key::G] {
        window.chord(view);
        assert!(!window.shows("of Sh") && window.shows("1 idle"));
    }
}

#[test]
fn archiving_closing_and_removing_are_undone_newest_first() {
    let mut window = Window::new(busy(Vec::new()));
    window.reply(Archive { agent: "ada".into(), is_archived: true }.into(), json!(Agent::default()));
    window.reply(CloseTask { task: "shop-1".into() }.into(), json!(task("shop-1", "Schema", &[])));
    window.reply(RemoveProject { project: SHOP.into() }.into(), json!(null));
    window.click("Undo");
    (0..3).for_each(|_| window.press_with(COMMAND, Key::Z));
    let undone: [Command; 3] = [
        AddProject { project: SHOP.into() }.into(),
        ReopenTask { task: "shop-1".into() }.into(),
        Archive { agent: "ada".into(), is_archived: false }.into(),
    ];
    assert_eq!(window.commands(), undone);
    assert!(window.shows("There is nothing to undo"));
}

#[test]
fn side_panels_are_resized_and_hidden() {
    let mut window = Window::new(busy(Vec::new()));
    let width = |window: &Window| window.harness.get_by_label("Agents view").rect().width();
    let before = width(&window);
    window.drag("Edge of the sidebar", "Pane header of Ada");
    assert!(width(&window) < before - 100.0);
    window.press(&[Key::OpenCurlyBracket, Key::CloseCurlyBracket]);
    assert!(width(&window) > 1300.0);
}

#[test]
fn settings_are_changed_by_keyboard_and_by_mouse() {
    let mut window = Window::new(busy(Vec::new()));
    window.press(&[Key::Comma, Key::L]);
    window.click("Check command");
    window.enter("make test");
    let saved = window.jobs.try_iter().filter(|job| matches!(job, Job::SaveSetting(_)));
    let expected =
        [("window", "theme", "light"), ("workflow", "check", "make test")].map(|(table, key, text)| {
            Job::SaveSetting(Setting { table, key, value: Some(SettingValue::Text(text.into())) })
        });
    assert_eq!(Vec::from_iter(saved), expected);
}
