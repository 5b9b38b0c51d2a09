//! Snoozing, answering together, launches that need consent, and what cards and banners say.

use bridgeview_store::ClosedDecision;
use jiff::{SignedDuration, Timestamp};

use super::*;
use crate::scene::{Launch, LaunchWarning};

#[test]
fn one_answer_goes_to_those_that_were_alike_when_the_box_was_ticked() {
    let twins = |names: &[&str]| {
        let ids = 1..=names.len() as i64;
        let twin = |(id, name): (i64, &&str)| Decision {
            agent: name.to_string(),
            agent_id: name.to_lowercase().into(),
            ..permission(id, "ls")
        };
        ids.clone().zip(names).map(twin).collect::<Vec<_>>()
    };
    let mut window = Window::new(busy(twins(&["Ada", "Bo"])));
    window.chord(Key::J);
    window.shifted(Key::A);
    window.set_queue(twins(&["Ada", "Bo", "Cy"]));
    assert!(window.harness.query_by_label("The same answer for Bo").is_some());
    window.read();
    window.press(&[Key::Num1]);
    assert_eq!(
        window.commands(),
        [1, 2].map(|id| AnswerDecision { decision: id.into(), answer: Answer::Allow }.into())
    );
}

#[test]
fn a_snoozed_decision_folds_counts_for_nothing_and_can_be_woken() {
    let mut window = Window::new(busy(vec![permission(1, "ls"), permission(2, "rm")]));
    window.chord(Key::J);
    window.press(&[Key::S, Key::J, Key::Enter]);
    assert_eq!(window.commands(), [Snooze { decision: 1.into(), seconds: 3600 }.into()]);
    let snoozed = Decision { snoozed_until: Some(Timestamp::now()), ..permission(1, "ls") };
    window.set_queue(vec![permission(2, "rm"), snoozed]);
    assert!(
        window.place("Decision 2:").y < window.place("Decision 1:").y && !window.shows("Wake decision 1")
    );
    assert_eq!(window.harness.state().unseen_decisions(), 1);
    window.read();
    window.press(&[Key::Num1]);
    window.has_answered(2, Answer::Allow);
    window.press(&[Key::J, Key::S]);
    assert_eq!(window.commands(), [Snooze { decision: 1.into(), seconds: 0 }.into()]);
}

#[test]
fn the_viewed_pane_is_reported_and_left_out_of_the_count() {
    let mut window = Window::new(busy(vec![permission(1, "ls")]));
    for (key, agent, count) in [(Key::Num2, Some("bo"), 0), (Key::D, None, 1)] {
        window.chord(key);
        let expected = Job::Command(SetViewedPane { agent: agent.map(Into::into) }.into());
        assert!(window.jobs.try_iter().any(|job| job == expected));
        assert_eq!(window.harness.state().unseen_decisions(), count);
    }
}

#[test]
fn the_log_shows_what_was_answered() {
    let mut window = Window::new(busy(Vec::new()));
    window.press(&[Key::D]);
    let [asked] = &window.commands()[..] else { panic!() };
    let answer = Some(Answer::Deny { reason: Some("not today".into()) });
    let log =
        [ClosedDecision { decision: permission(1, "rm -r src"), answer, answered_by: None, closed_at: None }];
    window.reply(asked.clone(), serde_json::json!(log));
    assert!(window.shows("rm -r src") && window.shows("Denied: not today"));
}

#[test]
fn a_launch_warning_asks_for_confirmation_and_never_steals_focus_from_a_pane() {
    let mut window = Window::new(busy(Vec::new()));
    let command: Command = Resume { agent: "ada".into(), is_forced: false }.into();
    let warn = |warning| BackendEvent::LaunchWarning(command.clone(), Launch::default(), warning);
    window.send_event(warn(LaunchWarning::Memory("300 MB is free".into())));
    assert!(window.shows("300 MB is free"));
    window.press(&[Key::Enter]);
    assert_eq!(window.commands(), []);

    window.send_event(warn(LaunchWarning::Setup(
        bridgeview_providers::Registry::built_in().describe("hermes"),
    )));
    window.click("Set it up and start");
    let agreed = Job::Launch(command.clone(), Launch { may_set_up: true, ..Launch::default() });
    assert!(window.jobs.try_iter().any(|job| job == agreed));

    window.chord(Key::Num1);
    window.send_event(warn(LaunchWarning::Memory(String::new())));
    assert!(window.shows("Typing in Ada") && window.shows("nothing was started"));
}

#[test]
fn cards_say_what_the_stage_does_not() {
    let failure = Decision { kind: DecisionKind::Error, ..permission(1, "Rate limit reached") };
    let agents = vec![
        Agent { background: 2, title: Some("Fix the login".into()), ..agent("Ada", Stage::Idle) },
        agent("Bo", Stage::NeedsInput),
        Agent { silent: true, discovered: true, ..agent("Cy", Stage::Working) },
        Agent { archived: true, ..agent("Di", Stage::Stopped) },
    ];
    let mut window = Window::new(Snapshot { agents, ..busy(vec![failure]) });
    assert!(!window.shows("Terminal of Cy"));
    window.press(&[Key::B]);
    for text in [
        "2 in background",
        "Fix the login",
        "Error: Rate limit reached",
        "Gone silent",
        "In another terminal",
    ] {
        assert!(window.shows(text), "{text}");
    }
    assert!(!window.shows("Card of Di"));

    window.chord(Key::P);
    window.write("di archived");
    window.press(&[Key::Enter]);
    window.shifted(Key::X);
    window.press(&[Key::E]);
    window.write("Dora");
    window.press(&[Key::Enter]);
    let agent = || "di".into();
    assert_eq!(
        window.commands(),
        [
            Archive { agent: agent(), is_archived: false }.into(),
            Rename { agent: agent(), name: "Dora".into() }.into()
        ]
    );
}

#[test]
fn a_returning_user_gets_a_summary_and_an_offer_to_resume() {
    let (left, since) = (Timestamp::now() - SignedDuration::from_hours(1), Timestamp::now());
    let cut_off = Agent { cut_off: true, since, ..agent("Di", Stage::Stopped) };
    let agents = vec![
        Agent { unread: true, since, ..agent("Ada", Stage::Idle) },
        cut_off.clone(),
        agent("Cy", Stage::Stopped),
    ];
    let decisions = vec![permission(1, "old"), Decision { created_at: since, ..permission(2, "new") }];
    let mut window = Window::new(Snapshot { agents, ..busy(decisions) });
    window.press(&[Key::B]);
    assert!(!window.shows("While you were away"));
    window.harness.state_mut().state.layout.last_input = Some(left);
    window.press(&[Key::G]);
    for text in ["While you were away", "(1 of 1 needs you)", "Di (1 of 1 failed)", "Ada (1 of 1 finished)"] {
        assert!(window.shows(text), "{text}");
    }

    window.click("Resume all");
    assert!(window.jobs.try_iter().any(|job| job == Job::ResumeAll(vec![cut_off.clone()])));
    assert!(!window.shows("cut off while running"));
}

#[test]
fn keyboard_navigation_reaches_off_screen_cards() {
    let agents = Vec::from_iter((0..40).map(|number| agent(&format!("N{number}x"), Stage::Working)));
    let mut window = Window::new(Snapshot { agents, ..busy(Vec::new()) });
    window.press(&[Key::B]);
    assert!(window.shows("Card of N1x") && !window.shows("Card of N38x"));
    window.press(&[Key::ArrowDown; 39]);
    window.read();
    assert_eq!(window.harness.state().state.layout.selected.as_deref(), Some("n39x"));
    assert!(window.shows("Card of N38x") && !window.shows("Card of N1x"));
}

#[test]
fn a_proposal_is_accepted_or_declined_from_the_queue() {
    let proposal = |id| Decision {
        kind: DecisionKind::Proposal,
        channel: Channel::Task,
        ..permission(id, "Add a cache")
    };
    let mut window = Window::new(busy(vec![proposal(1)]));
    window.chord(Key::J);
    window.read();
    window.click("Accept");
    window.has_answered(1, Answer::Allow);
    window.set_queue(vec![proposal(2)]);
    window.read();
    window.click("Decline…");
    window.write("Not now");
    window.press(&[Key::Enter]);
    window.has_answered(2, Answer::Deny { reason: Some("Not now".into()) });
}

#[test]
fn cards_show_a_failed_setup_unmerged_changes_and_a_direct_launch() {
    let title = Some("The set-up command failed".into());
    let failure = Decision {
        kind: DecisionKind::Error,
        channel: Channel::Prompt,
        title,
        ..permission(1, "No such package")
    };
    let mut window = Window::new(Snapshot {
        agents: vec![
            Agent { limitation: Some("Answered in the pane".into()), ..agent("Ada", Stage::Idle) },
            agent("Bo", Stage::Stopped),
            Agent { unmerged_files: 2, ..agent("Cy", Stage::Stopped) },
        ],
        ..busy(vec![failure])
    });
    window.press(&[Key::B]);
    for text in ["Answered in the pane", "No such package", "2 unmerged files"] {
        assert!(window.shows(text), "{text}");
    }
    window.read();
    window.click("Resume");
    assert_eq!(window.commands(), [Resume { agent: "bo".into(), is_forced: false }.into()]);
}
