//! Important content stays visible, even in a small window.

use super::*;

#[test]
fn a_message_covers_no_pane_and_no_decision() {
    let decisions = Vec::from_iter((1..30).map(|id| permission(id, "ls")));
    let mut window = Window::new(busy(decisions));
    window.press(&[Key::Enter]);
    window.send_event(BackendEvent::Failed(None, "Refused".into()));
    let [toast, queue, pane] = ["Refused", "Decision queue", "Terminal of Bo"]
        .map(|label| window.harness.get_by_label(label).rect());
    assert!(toast.top() > queue.bottom() && toast.left() > pane.right(), "{toast} {queue} {pane}");
}

#[test]
fn a_long_column_scrolls_alone_under_its_heading() {
    let mut snapshot = busy(Vec::new());
    snapshot.agents.extend((0..12).map(|number| agent(&format!("Idle{number:02}"), Stage::Idle)));
    let mut window = Window::sized(snapshot, 1600.0, 700.0);
    window.press(&[Key::B]);
    let places = |window: &Window| {
        [window.place("Card of Bo"), window.harness.get_all_by_label("Idle").next().unwrap().rect().min]
    };
    let before = places(&window);
    window.press(&[Key::J; 12]);
    window.read();
    assert!(window.place("Card of Idle11").y < 700.0);
    assert_eq!(places(&window), before);
}

#[test]
fn a_long_project_name_leaves_the_top_bar_its_buttons() {
    let mut snapshot = busy(Vec::new());
    snapshot.projects[0].name = "customer-portal-frontend-redesign 2027".into();
    let mut window = Window::sized(snapshot, 700.0, 480.0);
    window.harness.state_mut().state.layout.project = Some(SHOP.into());
    window.settle();
    let [tab, search, auto] = ["History", "Search or run a command", "Auto off"]
        .map(|label| window.harness.get_by_label(label).rect());
    assert!(tab.right() <= search.left() && search.right() <= auto.left());
}

#[test]
fn the_board_has_five_columns_at_laptop_width_and_above() {
    for width in (1280..2000).step_by(24) {
        let mut window = Window::sized(busy(Vec::new()), width as f32, 768.0);
        window.press(&[Key::B]);
        assert_eq!(window.place("Card of Ada").y, window.place("Card of Bo").y, "at {width}");
    }
}

#[test]
fn a_key_dismisses_the_messages_and_then_one_banner_at_a_time() {
    let mut snapshot = Snapshot { problems: vec!["A spool file was set aside".into()], ..busy(Vec::new()) };
    snapshot.projects[0].untrusted = Some("check = 'make'".into());
    let mut window = Window::new(snapshot.clone());
    window.send_event(BackendEvent::Failed(None, "Refused".into()));
    window.press(&[Key::Q]);
    assert!(!window.shows("Refused") && window.commands().is_empty());
    window.press(&[Key::Q]);
    assert_eq!(window.commands(), [DismissProblems.into()]);
    window.send_event(BackendEvent::Update(Update::Snapshot(
        Snapshot { problems: Vec::new(), ..snapshot.clone() }.into(),
    )));
    assert!(window.shows("is not trusted yet"));
    window.press(&[Key::Q]);
    assert!(!window.shows("is not trusted yet"));

    // With nothing to dismiss, the key press does not carry over to the next banner.
    window.press(&[Key::Q]);
    window.send_event(BackendEvent::Update(Update::Snapshot(snapshot.into())));
    assert!(window.shows("set aside") && window.commands().is_empty());
}

#[test]
fn the_task_form_scrolls_to_the_focused_field() {
    let mut window = Window::sized(busy(Vec::new()), 700.0, 320.0);
    window.press(&[Key::T]);
    window.press(&[Key::Tab; 5]);
    window.read();
    assert!(
        window.harness.get_by_label("Labels").rect().bottom()
            < window.harness.get_by_label("Add task").rect().top()
    );
}

#[test]
fn paging_stops_at_the_answers_of_the_selected_card() {
    let decisions = vec![permission(1, &"echo\n".repeat(40)), permission(2, "ls"), permission(3, "pwd")];
    let mut window = Window::sized(busy(decisions), 900.0, 480.0);
    window.chord(Key::J);
    for _ in 0..6 {
        window.press(&[Key::PageDown]);
        window.read();
    }
    let allow = window.harness.query_all_by_label("Allow").next().unwrap().rect();
    assert!((60.0..450.0).contains(&allow.top()), "{allow}");
    window.press(&[Key::Num1]);
    window.has_answered(1, Answer::Allow);
}

#[test]
fn beside_an_unfolded_queue_every_filter_is_in_reach_and_the_queue_folds_again() {
    let mut window = Window::sized(busy(vec![permission(1, "ls")]), 700.0, 480.0);
    for (view, first, second) in
        [("Tasks", "Open tasks", "Ready tasks"), ("History", "All history", "Runs history")]
    {
        window.click(view);
        window.click("Show 1 decisions");
        assert!(!window.shows(second));
        window.click(first);
        assert!(window.shows(second));
        window.click(crate::actions::Action::ToggleQueue.label());
    }
}

#[test]
fn a_short_window_keeps_the_last_menu_row_and_the_selected_card_visible() {
    let mut snapshot = busy(Vec::new());
    snapshot.agents = (1..=9).map(|number| agent(&format!("A{number}"), Stage::Idle)).collect();
    let mut window = Window::sized(snapshot, 700.0, 360.0);
    let is_visible =
        |window: &Window, label: &str| window.harness.get_by_label_contains(label).rect().bottom() <= 360.0;
    window.press(&[Key::B, Key::M, Key::ArrowUp]);
    assert!(is_visible(&window, "Stop…"));
    window.press(&[Key::Escape]);
    window.send_event(BackendEvent::Update(Update::Agent(agent("A1", Stage::Paused).into())));
    assert!(is_visible(&window, "Card of A1"));
}
