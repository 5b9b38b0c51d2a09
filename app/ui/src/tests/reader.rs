//! Reading and answering a decision in the centre.

use super::*;

pub const PLAN: &str = "# Coupons\n\nThe shop has **no coupon support**. See [the rules](https://example.com/rules).\n\n\
    | Option | Against |\n|---|---|\n| Negative line | Breaks `export` |\n| Allocation | More code |\n\n\
    1. Add the tables.\n2. Spread the discount:\n\n```rust\npub fn allocate(total: Money) -> Vec<Money> {}\n```\n";

pub fn plan(text: &str) -> Decision {
    let always = Some(Rule { rule: "edits accepted".into(), saved_in: "this session".into() });
    Decision { kind: DecisionKind::Plan, always, ..permission(1, text) }
}

fn reading(decision: Decision) -> Window {
    let mut window = Window::new(busy(vec![decision]));
    window.chord(Key::J);
    window.press(&[Key::Z]);
    window.read();
    window
}

#[test]
fn comments_on_a_plan_go_back_with_the_parts_that_they_are_about() {
    let mut window = reading(plan(PLAN));
    window.press(&[Key::J, Key::J, Key::J, Key::J, Key::C]);
    window.enter("No, 1 more");
    window.press(&[Key::J, Key::J, Key::C]);
    window.enter("With an index");
    window.read();
    assert_eq!(window.commands(), []);
    window.click("Send 2 comments");
    let reason = "> Negative line | Breaks export\nNo, 1 more\n\n> 1. Add the tables.\nWith an index";
    window.has_answered(1, Answer::Deny { reason: Some(reason.into()) });
}

#[test]
fn neither_a_new_window_nor_an_approval_loses_the_comments() {
    let mut window = reading(plan(PLAN));
    window.press(&[Key::C]);
    window.enter("Rename it");
    let saved = serde_json::to_string(&window.harness.state().state.layout).unwrap();
    let mut window = Window::new(busy(Vec::new()));
    window.harness.state_mut().restore(serde_json::from_str(&saved).unwrap());
    window.set_queue(vec![plan(PLAN)]);
    window.chord(Key::J);
    window.press(&[Key::Z]);
    window.read();
    window.press(&[Key::Num2]);
    let text = "I approved your plan with these comments.\n\n> Coupons\nRename it".into();
    let answer = AnswerDecision { decision: 1.into(), answer: Answer::Always };
    assert_eq!(window.commands(), [answer.into(), SendPrompt { agent: "bo".into(), text }.into()]);
}

#[test]
fn a_long_plan_draws_only_what_is_visible_and_keeps_its_answers_in_sight() {
    let mut window = reading(plan(&String::from_iter((1..=5000).map(|step| format!("- Step {step}.\n")))));
    let answers = window.place("Approve, ask before edits").y;
    assert!(window.shows("Step 1.") && !window.shows("Step 100.") && answers < 900.0);
    window.press(&[Key::PageDown]);
    window.read();
    assert!(!window.shows("Step 1.") && window.commands().is_empty());
    window.read_to_the_end();
    assert!(window.shows("Step 5000."));
    assert_eq!(window.place("Approve, ask before edits").y, answers);
    window.press(&[Key::Escape, Key::I]);
    window.read();
    window.press(&[Key::Num1]);
    window.has_answered(1, Answer::Allow);
}

#[test]
fn a_command_is_not_read_as_markdown() {
    let command = "rm *a* `b` # [x](y) <!-- z -->";
    assert!(reading(permission(1, command)).shows(command));
}

#[test]
fn the_clis_own_suggestions_are_offered_with_their_effect() {
    let suggestions = vec![Rule { rule: "accept edits".into(), saved_in: "this session".into() }];
    let mut window = Window::new(busy(vec![Decision { suggestions, ..permission(1, "ls") }]));
    window.read();
    window.click("Allow, and also accept edits, in this session");
    window.has_answered(1, Answer::Suggestion(0));
}

#[test]
fn text_is_selected_by_dragging_and_copied() {
    let mut window = reading(plan("First paragraph.\n\nSecond one."));
    let [from, to] = ["First paragraph.", "Second one."].map(|text| window.harness.get_by_label(text).rect());
    window.harness.hover_at(from.left_center());
    window.harness.drag_at(from.left_center());
    window.settle();
    window.harness.hover_at(to.right_center());
    window.settle();
    window.harness.drop_at(to.right_center());
    window.settle();
    window.harness.event(Event::Copy);
    window.harness.step();
    let copied = window.harness.output().platform_output.commands.iter().find_map(|command| match command {
        egui::OutputCommand::CopyText(text) => Some(Vec::from_iter(text.split_whitespace()).join(" ")),
        _ => None,
    });
    assert_eq!(copied.as_deref(), Some("First paragraph. Second one."));
}
