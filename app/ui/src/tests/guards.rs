//! Keys and clicks reach what the user sees, and nothing typed is lost.

use bridgeview_api::config::ThemeChoice;

use super::*;

#[test]
fn agent_keys_in_the_queue_act_on_the_selected_decisions_agent() {
    let mut window = Window::new(busy(vec![permission(1, "ls")]));
    window.chord(Key::J);
    window.harness.key_press_modifiers(Modifiers::SHIFT, Key::P);
    window.settle();
    window.press(&[Key::ArrowDown, Key::Enter]);
    assert_eq!(window.commands(), [Pause { agent: "bo".into() }.into()]);
}

#[test]
fn text_for_a_field_that_did_not_open_goes_nowhere() {
    let shell = Agent { takes_prompts: false, ..agent("Ada", Stage::Idle) };
    let cases = [(vec![shell.clone()], Key::R), (vec![shell], Key::C), (vec![], Key::E)];
    for (agents, key) in cases {
        let mut window = Window::new(Snapshot { agents, ..busy(Vec::new()) });
        window.press(&[key, Key::N, Key::Enter]);
        assert_eq!(window.commands(), [], "{key:?}");
        assert!(window.shows("Typing is ignored"), "{key:?}");
        window.press(&[Key::Escape, Key::N, Key::Enter]);
        assert!(matches!(window.commands()[..], [Command::Spawn(_)]), "{key:?}");
    }
}

#[test]
fn no_single_key_ends_a_session() {
    for stage in [Stage::Working, Stage::NeedsInput, Stage::Idle, Stage::Review] {
        for modifiers in [Modifiers::NONE, Modifiers::SHIFT] {
            let mut window = Window::new(Snapshot { agents: vec![agent("Ada", stage)], ..busy(Vec::new()) });
            for key in Key::ALL.iter().filter(|key| key.name().len() == 1) {
                window.press_with(modifiers, *key);
                window.press(&[Key::Enter, Key::Escape]);
                window.chord(Key::D);
                window.chord(Key::G);
                let ends = |command: &Command| {
                    matches!(command, Command::Stop(_) | Command::Pause(_) | Command::Complete(_))
                };
                assert!(!window.commands().iter().any(ends), "{stage}, {modifiers:?}, {key:?}");
            }
        }
    }
}

#[test]
fn a_sentence_typed_at_a_pane_that_is_not_attached_pauses_nothing() {
    let mut window = Window::new(busy(Vec::new()));
    window.type_keys("Please add a j");
    assert!(window.shows("Pause Ada?"));
    window.press(&[Key::Enter]);
    assert_eq!(window.commands(), []);
}

#[test]
fn a_sentence_typed_with_no_pane_attached_does_nothing() {
    for sentence in [
        "It looks good, go ahead",
        "Stop and revert that",
        "I agree",
        "Go on",
        "Looks fine to me",
        "The test fails",
        "What next",
    ] {
        let mut window = Window::new(Snapshot {
            agents: vec![agent("Ada", Stage::Working), agent("Bo", Stage::Idle)],
            ..busy(Vec::new())
        });
        window.type_keys(sentence);
        window.press(&[Key::Enter]);
        window.read();
        assert!(window.commands().is_empty() && window.shows("Typing is ignored"), "{sentence}");
    }
    let mut window = Window::new(Snapshot { agents: vec![agent("Ada", Stage::Working)], ..busy(Vec::new()) });
    window.shifted(Key::I);
    assert_eq!(window.commands(), [Interrupt { agent: "ada".into() }.into()]);
}

#[test]
fn a_reason_begun_too_early_is_kept_and_sent_only_after_a_moment() {
    let mut window = Window::new(busy(vec![permission(1, "ls")]));
    window.chord(Key::J);
    window.press(&[Key::Num3, Key::N]);
    window.write("no");
    window.press(&[Key::Enter]);
    assert!(window.commands().is_empty() && window.shows("only just appeared"));
    window.read();
    window.press(&[Key::Enter]);
    window.has_answered(1, Answer::Deny { reason: Some("no".into()) });
}

#[test]
fn a_denial_and_a_follow_up_are_sent_by_mouse() {
    let mut window = Window::new(busy(vec![permission(1, "ls")]));
    window.read();
    window.click("Deny…");
    window.click("Deny");
    window.has_answered(1, Answer::Deny { reason: None });
    window.click("Board");
    window.harness.get_by_label("Card of Ada, Idle").click_secondary();
    window.settle();
    window.click("Send prompt…");
    window.write("go");
    window.click("Send");
    assert_eq!(window.commands(), [SendPrompt { agent: "ada".into(), text: "go".into() }.into()]);
}

#[test]
fn backspace_starts_the_questions_over() {
    let question = Question { text: "Which?".into(), options: vec!["A".into()], ..Question::default() };
    let questions = vec![question; 2];
    let mut window =
        Window::new(busy(vec![Decision { kind: DecisionKind::Question, questions, ..permission(1, "") }]));
    window.chord(Key::J);
    window.read();
    window.press(&[Key::Num1]);
    assert!(window.shows("Question 2 of 2"));
    window.press(&[Key::Backspace]);
    assert!(window.shows("Question 1 of 2"));
}

#[test]
fn a_dialog_does_not_inherit_the_caret_of_the_last() {
    let mut window = Window::new(busy(Vec::new()));
    window.chord(Key::P);
    window.write("x");
    window.press(&[Key::Escape, Key::Tab, Key::E]);
    window.write("s");
    assert_eq!(window.harness.get_by_label("Title").value().unwrap(), "Schemas");
}

#[test]
fn a_dependency_that_was_typed_and_not_picked_stops_the_form() {
    let mut window = Window::new(busy(Vec::new()));
    window.press(&[Key::T]);
    window.write("Docs");
    window.press(&[Key::Tab, Key::Tab]);
    window.write("shop-");
    assert!(window.shows("Wait for API"));
    window.write("9");
    window.click("Add task");
    assert!(
        window.commands().is_empty() && window.shows("No open task matches") && window.shows("Pick a task")
    );
}

#[test]
fn a_single_new_agent_gets_the_focus() {
    for by_click in [true, false] {
        let mut window = Window::new(Snapshot::default());
        if by_click {
            window.click("Start an agent");
            window.click("Start")
        } else {
            window.press(&[Key::N, Key::Enter])
        }
        window.press(&[Key::B]);
        assert!(window.shows("Waiting for the pane to start"));
        let started = serde_json::to_value([agent("Cy", Stage::Starting)]).unwrap();
        window.reply(window.commands().remove(0), started);
        assert!(window.shows("Typing in Cy"));
    }
}

#[test]
fn a_task_for_an_agent_that_stays_in_the_checkout_says_so_and_is_not_the_default() {
    for last_message in [None, Some("Done".to_owned())] {
        let mut snapshot = busy(Vec::new());
        let is_warned = last_message.is_some();
        snapshot.agents[0] = Agent { last_message, in_repository: true, ..agent("Ada", Stage::Idle) };
        let mut window = Window::new(snapshot);
        window.press(&[Key::A]);
        assert_eq!(window.shows("It works in your checkout"), is_warned);
        window.press(&[Key::Escape, Key::Tab, Key::Enter, Key::Enter]);
        if is_warned {
            window.press(&[Key::Enter]);
        }
        assert_eq!(matches!(window.commands()[..], [Command::Spawn(_)]), is_warned, "Enter gives a worktree");
    }
}

#[test]
fn a_typed_answer_goes_with_the_ticked_ones() {
    let questions = vec![Question { options: vec!["A".into()], multiple: true, ..Question::default() }];
    let mut window =
        Window::new(busy(vec![Decision { kind: DecisionKind::Question, questions, ..permission(1, "") }]));
    window.read();
    window.click("A");
    window.click("Type an answer…");
    window.write("Mine");
    window.click("Send these");
    window.has_answered(1, Answer::Choose(vec![vec!["A".into(), "Mine".into()]]));
}

#[test]
fn the_keys_that_a_menu_shows_work_in_it() {
    let mut window = Window::new(busy(Vec::new()));
    window.press(&[Key::M, Key::R]);
    assert!(window.shows("Prompt for Ada"));
    window.press(&[Key::Escape, Key::Tab, Key::Enter, Key::E]);
    assert!(window.shows("Edit shop-1"));
}

#[test]
fn a_tasks_type_is_what_was_typed_or_the_default() {
    for (typed, kind) in [("epic", "epic"), ("", "task")] {
        let mut window = Window::new(busy(Vec::new()));
        window.press(&[Key::T]);
        window.write("Title");
        window.press(&[Key::Tab; 4]);
        window.write(typed);
        window.press(&[Key::Enter]);
        assert!(
            matches!(&window.commands()[..], [Command::AddTask(AddTask { task, .. })] if task.kind == kind)
        );
    }
}

#[test]
fn auto_mode_shows_and_can_be_ended_from_another_project() {
    let mut snapshot = busy(Vec::new());
    snapshot.projects[1].auto = Some(bridgeview_store::Auto { count: 2, ..Default::default() });
    let mut window = Window::new(snapshot);
    window.click("Auto 0 of 2");
    window.click("Turn it off in blog");
    assert_eq!(window.commands(), [SetAuto { project: "/work/blog".into(), auto: None }.into()]);
}

#[test]
fn auto_mode_on_an_epic_says_so_and_can_be_widened() {
    let mut snapshot = busy(Vec::new());
    let auto = bridgeview_store::Auto { count: 2, ..Default::default() };
    snapshot.projects[0].auto = Some(bridgeview_store::Auto { epic: Some("shop-1".into()), ..auto.clone() });
    let mut window = Window::new(snapshot);
    window.click("Auto 0 of 2 on an epic");
    window.click("Take tasks outside the epic too");
    assert_eq!(window.commands(), [SetAuto { project: SHOP.into(), auto: Some(auto) }.into()]);
}

#[test]
fn keys_for_a_loading_dialog_reach_nothing_else() {
    let mut window = Window::new(busy(Vec::new()));
    window.press(&[Key::W, Key::ArrowDown, Key::Enter]);
    assert!(window.shows("Looking…"));
    window.reply(window.commands().remove(0), serde_json::json!([]));
    assert!(window.shows("No agent of shop has a worktree") && window.shows("Keyboard focus: main view"));
    window.press(&[Key::W]);
    window.send_event(BackendEvent::Failed(window.commands().pop(), "No".into()));
    assert!(window.shows("Keyboard focus: main view"));
}

#[test]
fn the_palette_opens_the_untrusted_workflow_of_any_visible_project() {
    let mut snapshot = busy(Vec::new());
    snapshot.projects[1].untrusted = Some("check = 'make'".into());
    let mut window = Window::new(snapshot);
    window.chord(Key::P);
    window.write("read and trust");
    window.press(&[Key::Enter]);
    assert!(window.shows("check = 'make'"));
}

#[test]
fn an_agent_that_has_ended_is_not_offered_a_stop() {
    let mut window = Window::new(Snapshot { agents: vec![agent("Ada", Stage::Stopped)], ..busy(Vec::new()) });
    window.press(&[Key::B]);
    window.click("Card of Ada, Stopped");
    window.press(&[Key::X]);
    assert!(window.shows("Ada has already ended") && !window.shows("Stop Ada?"));
}

#[test]
fn a_mistyped_folder_is_restored_for_correction() {
    let mut window = Window::new(busy(Vec::new()));
    let locate =
        |folder: &str| Command::from(Locate { host: Default::default(), folders: vec![folder.into()] });
    window.send_event(BackendEvent::Failed(Some(locate("/work/blo")), "No such folder".into()));
    window.write("g");
    window.press(&[Key::Enter]);
    assert_eq!(window.commands(), [locate("/work/blog")]);
    window.reply(locate("/work/blog"), serde_json::json!(Location::of_project(&"/work/blog".into())));
    assert!(window.shows("go to /work/blog") && !window.shows("No such folder"));
}

#[test]
fn an_idle_pointer_stops_freezing_the_queue_order() {
    let mut window = Window::new(busy(vec![permission(1, "ls")]));
    let place = window.place("Decision 1");
    [place - vec2(9.0, 0.0), place].into_iter().for_each(|place| window.harness.hover_at(place));
    window.settle();
    window.set_queue(vec![urgent(2), permission(1, "ls")]);
    assert!(window.place("Decision 1").y < window.place("Decision 2").y);
    window.harness.run_steps(2010);
    assert!(window.place("Decision 2").y < window.place("Decision 1").y);
}

#[test]
fn one_key_archives_one_settled_agent_after_another() {
    let mut snapshot = busy(Vec::new());
    snapshot.agents.extend(["Cy", "Di"].map(|name| agent(name, Stage::Stopped)));
    let mut window = Window::new(snapshot);
    window.press(&[Key::B]);
    window.click("Card of Cy, Stopped");
    for agent in ["cy", "di"] {
        window.shifted(Key::X);
        let archive = || Archive { agent: agent.into(), is_archived: true }.into();
        assert_eq!(window.commands(), [archive()]);
        assert_eq!(window.shows("Archived Cy"), agent == "di", "only once it is done");
        window.reply(archive(), serde_json::json!(Agent::default()));
    }
}

#[test]
fn a_drag_from_the_sidebar_offers_a_slot_away_from_the_pointer() {
    let tasks =
        Vec::from_iter((1..20).map(|number| task(&format!("shop-{number}"), &format!("Job{number}."), &[])));
    let mut window = Window::new(Snapshot { tasks: tasks.into(), ..busy(Vec::new()) });
    let from = window.place("Task Job1.");
    window.harness.hover_at(from);
    window.harness.drag_at(from);
    window.settle();
    window.harness.hover_at(from + vec2(12.0, 0.0));
    window.settle();
    let slot = window.harness.get_all_by_label_contains("Empty slot").next().unwrap().rect();
    assert!(slot.bottom() < from.y, "the slot does not appear under the pointer");
    window.harness.hover_at(slot.center());
    window.settle();
    window.harness.drop_at(slot.center());
    window.settle();
    assert!(matches!(window.commands()[..], [Command::Spawn(_)]));
}

#[test]
fn a_review_that_waits_does_not_hide_an_unread_reply() {
    let mut snapshot = busy(vec![Decision { kind: DecisionKind::Review, ..permission(1, "Done") }]);
    snapshot.agents[0].unread = true;
    let mut window = Window::new(snapshot);
    window.chord(Key::J);
    assert!(window.shows("Keyboard focus: decisions"));
    window.chord(Key::J);
    assert!(window.shows("Typing in Ada"));
}

#[test]
fn the_settings_open_in_an_editor_with_examples_that_work() {
    let mut window = Window::new(busy(Vec::new()));
    window.chord(Key::P);
    window.write("settings file");
    window.press(&[Key::Enter]);
    let [Command::Spawn(spawn)] = &window.commands()[..] else { panic!() };
    let folder = tempfile::tempdir().unwrap();
    let home = Home::at(folder.path().join("it's new"));
    let edit = |editor: &str| {
        let arguments =
            spawn.arguments.iter().map(|word| word.replace("/nonexistent", home.root().to_str().unwrap()));
        assert!(
            std::process::Command::new("env")
                .args(arguments)
                .env("VISUAL", editor)
                .status()
                .unwrap()
                .success()
        );
        crate::backend::load_settings(&home).unwrap().0.window.theme != ThemeChoice::Light
    };
    assert!(edit("true"));
    assert!(!edit(r"sed -i.old 's/^#\([a-z]\)/\1/'"));
    assert!(!edit("true"), "a file that is there is left as it is");
}
