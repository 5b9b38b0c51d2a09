//! The real Claude Code CLI.

use crate::rig::{Rig, until};

fn prompted(mode: &str, prompt: &str) -> Rig {
    let rig = Rig::with_claude(true);
    rig.start_claude(mode);
    rig.ok(&["send", "Ada", prompt, "--wait"]);
    rig
}

#[test]
#[ignore = "needs tests/run"]
fn permissions_are_denied_allowed_and_remembered_from_the_queue() {
    let rig = prompted("manual", "MOCK_BASH");
    let (id, decision) = rig.decision("permission");
    assert_eq!((&decision["text"], &decision["agent"]), (&"touch made.txt".into(), &"Ada".into()));
    rig.wait_for_text("Ada", "Do you want to proceed?");
    rig.ok(&["answer", &id, "--deny", "--reason", "not on a Friday"]);
    rig.wait_for_model("not on a Friday");
    assert_eq!(rig.wait("Ada", "idle")["unread"], true);
    assert_eq!(rig.read("made.txt"), None);

    rig.ok(&["send", "Ada", "MOCK_BASH again"]);
    let (id, decision) = rig.decision("permission");
    assert_eq!(decision["always"]["rule"], "Bash(touch made.txt)");
    rig.ok(&["answer", &id, "--always"]);
    rig.wait_for_file("made.txt", "");
    assert!(rig.read(".claude/settings.local.json").unwrap().contains("Bash(touch made.txt)"));

    std::fs::remove_file(rig.project.join("made.txt")).unwrap();
    rig.ok(&["send", "Ada", "MOCK_BASH once more"]);
    rig.wait_for_file("made.txt", "");
    assert!(!rig.root.join("home/.claude/settings.json").exists(), "the user's own settings are left alone");
}

#[test]
#[ignore = "needs tests/run"]
fn always_allowing_a_file_covers_that_file_alone() {
    let rig = prompted("manual", "MOCK_WRITE");
    let (id, decision) = rig.decision("permission");
    assert_eq!(decision["text"], format!("{}/new.txt\n+new file", rig.project.display()));
    rig.ok(&["answer", &id, "--always"]);
    rig.wait_for_file("new.txt", "new file\n");
    rig.wait("Ada", "idle");
    std::fs::remove_file(rig.project.join("new.txt")).unwrap();
    rig.ok(&["send", "Ada", "MOCK_WRITE again"]);
    rig.wait_for_file("new.txt", "new file\n");

    std::fs::write(rig.project.join("README.md"), "hello\n").unwrap();
    rig.ok(&["send", "Ada", "MOCK_EDIT"]);
    assert!(rig.decision("permission").1["text"].as_str().unwrap().ends_with("README.md\n-hello\n+goodbye"));
}

#[test]
#[ignore = "needs tests/run"]
fn answering_in_the_pane_clears_the_card() {
    let rig = prompted("manual", "MOCK_PARALLEL");
    let (first, _) = rig.decision("permission");
    rig.wait_for_text("Ada", "Do you want to proceed?");
    rig.press_in_dialog(&["1"], || rig.read("one.txt").is_some());
    rig.fails(&["answer", &first, "--deny"], "already answered in the pane");

    assert_eq!(rig.decision("permission").1["text"], "touch two.txt");
    rig.wait_for_text("Ada", "Do you want to proceed?");
    rig.press_in_dialog(&["Esc"], || rig.list(&["decisions"]).is_empty());
    assert_eq!(rig.wait("Ada", "idle")["interrupted"], true);
    assert_eq!((rig.list(&["decisions"]).len(), rig.read("two.txt")), (0, None));
    until("no hook is left waiting", || {
        std::fs::read_dir(rig.state.join("waiters")).unwrap().next().is_none().then_some(())
    });
}

#[test]
#[ignore = "needs tests/run"]
fn escape_leaves_working_and_the_task_open() {
    let rig = Rig::with_claude(true);
    rig.start_claude("manual");
    rig.ok(&["task", "add", "MOCK_SLOW"]);
    rig.ok(&["assign", "shop-1", "Ada"]);
    rig.wait_for_text("Ada", "word1");
    rig.ok(&["keys", "Ada", "Esc"]);
    let agent = rig.wait("Ada", "idle,review");
    assert_eq!(
        (&agent["stage"], &agent["interrupted"], &agent["source"]),
        (&"idle".into(), &true.into(), &"terminal".into())
    );
    assert_eq!(rig.json(&["task", "show", "shop-1"])["status"], "in_progress");
}

#[test]
#[ignore = "needs tests/run"]
fn a_prompt_sent_during_a_dialog_answers_nothing_and_arrives_once() {
    let rig = prompted("manual", "MOCK_ASK");
    let (id, _) = rig.decision("question");
    rig.ok(&["send", "Ada", "SQLite, obviously"]);
    rig.wait_for_reason("Ada", "needs an answer");
    rig.kill_supervisor();
    rig.ok(&["answer", &id, "--choose", "postgres"]);
    rig.wait_for_model("SQLite, obviously");
    rig.wait("Ada", "idle");

    // A picker is no decision, and Enter would confirm it.
    rig.ok(&["keys", "Ada", "--text", "/model"]);
    rig.wait_for_text("Ada", "/model");
    rig.ok(&["keys", "Ada", "Enter"]);
    until("the picker is known to be open", || (rig.agent("Ada")["activity"] == "blocked").then_some(()));
    rig.ok(&["send", "Ada", "after the picker"]);
    rig.wait_for_reason("Ada", "needs an answer");
    rig.ok(&["keys", "Ada", "Esc"]);
    rig.wait_for_model("after the picker");

    let received = rig.model_received();
    assert!(received.iter().any(|text| text.contains(r#""Which database?"="Postgres""#)), "{received:?}");
    assert_eq!(
        received.iter().filter(|text| text.contains("obviously")).collect::<Vec<_>>(),
        ["SQLite, obviously"]
    );
}

#[test]
#[ignore = "needs tests/run"]
fn several_questions_take_choices_and_free_text() {
    let rig = prompted("manual", "MOCK_ASKMANY");
    let (id, decision) = rig.decision("question");
    assert_eq!(decision["questions"][1]["options"], serde_json::json!(["Auth", "Search", "Export"]));
    assert_eq!(decision["questions"][1]["multiple"], true);
    rig.fails(&["answer", &id, "--choose", "SQLite"], "3 question(s)");
    rig.ok(&["answer", &id, "--answers", r#"[["DuckDB, please"],["Auth","Export"],["MIT"]]"#]);
    for answer in [
        r#""Which database?"="DuckDB, please""#,
        r#""Which features?"="Auth, Export""#,
        r#""Which licence?"="MIT""#,
    ] {
        rig.wait_for_model(answer);
    }
    rig.wait("Ada", "idle");
}

#[test]
#[ignore = "needs tests/run"]
fn a_plan_is_sent_back_and_then_approved() {
    let rig = prompted("plan", "MOCK_PLAN");
    let (id, decision) = rig.decision("plan");
    assert_eq!(decision["text"], "# Plan\n\n1. Build\n2. Test\n");
    rig.ok(&["answer", &id, "--deny", "--reason", "add a rollback step"]);
    rig.wait_for_model("add a rollback step");
    rig.ok(&["send", "Ada", r#"MOCK_TOOL {"name": "ExitPlanMode"}"#]);
    rig.ok(&["answer", &rig.decision("plan").0, "--allow"]);
    rig.wait_for_model("approved your plan");
    rig.wait("Ada", "idle");
}

#[test]
#[ignore = "needs tests/run"]
fn a_subagents_request_is_answered_from_the_queue_or_moves_to_the_pane() {
    let rig = prompted("manual", "MOCK_AGENT");
    let (id, decision) = rig.decision("permission");
    assert_eq!((&decision["text"], &decision["hides_dialog"]), (&"touch made.txt".into(), &true.into()));
    rig.ok(&["answer", &id, "--allow"]);
    rig.wait_for_file("made.txt", "");
    rig.wait("Ada", "idle");

    std::fs::remove_file(rig.project.join("made.txt")).unwrap();
    rig.ok(&["send", "Ada", "MOCK_AGENT again"]);
    let (id, _) = rig.decision("permission");
    rig.ok(&["keys", "Ada", "--text", ""]);
    rig.wait_for_text("Ada", "Do you want to proceed?");
    rig.fails(&["answer", &id, "--allow"], "pane");
    rig.press_in_dialog(&["1"], || rig.read("made.txt").is_some());
    rig.wait("Ada", "idle");
}

#[test]
#[ignore = "needs tests/run"]
fn the_trust_dialog_is_a_startup_decision_and_holds_the_task_back() {
    let rig = Rig::with_claude(false);
    rig.ok(&["task", "add", "Say hello"]);
    rig.ok(&["spawn", "claude", "--name", "Ada", "--task", "shop-1"]);
    rig.wait_for_text("Ada", "❯ No, exit");
    let id = until("the dialog is named", || {
        Some(rig.decision("startup")).filter(|(_, decision)| decision["text"] == "trust this folder")
    })
    .0;
    rig.fails(&["answer", &id, "--allow"], "pane");
    rig.wait_for_reason("Ada", "needs an answer");
    rig.press_in_dialog(&["Down", "Enter"], || rig.count_events("Ada", "reported clear") > 0);
    rig.wait("Ada", "review");
    rig.wait_for_model("Task shop-1: Say hello");
}

#[test]
#[ignore = "needs tests/run"]
fn a_failed_turn_needs_input_and_takes_a_reply() {
    let rig = prompted("manual", "MOCK_429");
    let (id, decision) = rig.decision("error");
    assert!(decision["text"].as_str().unwrap().contains("429"));
    rig.ok(&["answer", &id, "--choose", "try something else"]);
    rig.wait_for_model("try something else");
    rig.wait("Ada", "idle");
}

#[test]
#[ignore = "needs tests/run"]
fn resume_continues_the_same_session_with_the_same_arguments() {
    let rig = Rig::with_claude(true);
    rig.start_claude("manual");
    let session = rig.agent("Ada")["session_id"].clone();
    // First with no transcript yet, then with one.
    for prompt in ["remember the walrus", "MOCK_BASH"] {
        assert_eq!(rig.json(&["stop", "Ada"])["stage"], "stopped");
        rig.ok(&["resume", "Ada"]);
        rig.ok(&["send", "Ada", prompt, "--wait"]);
        assert_eq!(rig.wait("Ada", "idle,needs_input")["session_id"], session);
    }
    rig.decision("permission");
    rig.wait_for_model("remember the walrus");
}

#[test]
#[ignore = "needs tests/run"]
fn text_reaches_the_model_as_text_and_spares_the_draft() {
    let rig = Rig::with_claude(true);
    rig.start_claude("manual");
    let session = rig.agent("Ada")["session_id"].clone();
    let long = (0..40)
        .map(|line| format!("!line {line} {}", "wörd ".repeat(line * 6)))
        .collect::<Vec<_>>()
        .join("é\n")
        + "end";
    rig.ok(&["task", "add", "/clear", "--description", &long]);
    rig.ok(&["assign", "shop-1", "Ada"]);
    rig.wait("Ada", "review");
    assert!(
        rig.model_received().contains(&format!("Task shop-1: /clear\n\n{long}")),
        "{:?}",
        rig.model_received()
    );

    let image = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/images/grid.png");
    rig.ok(&["keys", "Ada", "--text", "please also che"]);
    for (sent, received) in [
        ("!touch ran.txt", "Message: !touch ran.txt"),
        (&format!("look at\n{image}"), &*format!("look at\n{image}")),
        (" /clear", "Message: /clear"),
        ("a\x1b[201~\r!touch ran.txt\u{200b}\\", "a␛[201~\n!touch ran.txt\\"),
        ("thanks 👩\u{200d}💻 ⚠\u{fe0f} می\u{200c}خواهم", "thanks 👩\u{200d}💻 ⚠\u{fe0f} می\u{200c}خواهم"),
        ("a\u{200d}b\u{200c}c\u{fe0f}d\u{fe01}e see @new", "abcde see @new"),
    ] {
        rig.ok(&["send", "Ada", sent, "--wait"]);
        rig.wait("Ada", "review");
        assert!(rig.model_received().contains(&received.into()), "{:?}", rig.model_received().last());
    }
    assert_eq!((rig.read("ran.txt"), &rig.agent("Ada")["session_id"]), (None, &session));
    rig.wait_for_text("Ada", "please also che");
    assert!(!rig.model_received().concat().contains("please also"));
}

#[test]
#[ignore = "needs tests/run"]
fn the_users_own_settings_argument_keeps_working() {
    let rig = Rig::with_claude(true);
    let settings =
        r#"{"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch theirs.txt"}]}]}}"#;
    rig.ok(&["spawn", "claude", "--name", "Ada", "--", "--settings", settings]);
    rig.ok(&["send", "Ada", "hello", "--wait"]);
    rig.wait_for_file("theirs.txt", "");
}

#[test]
#[ignore = "needs tests/run"]
fn plain_approval_of_a_plan_leaves_edits_to_be_asked_for() {
    for (answer, asks) in [("--allow", true), ("--always", false)] {
        let rig = prompted("plan", "MOCK_PLAN");
        rig.ok(&["answer", &rig.decision("plan").0, answer]);
        rig.ok(&["send", "Ada", "MOCK_WRITE", "--wait"]);
        let agent = rig.wait("Ada", "idle,needs_input");
        assert_eq!(
            (agent["stage"] == "needs_input", rig.read("new.txt").is_none()),
            (asks, asks),
            "{answer}"
        );
    }
}

#[test]
#[ignore = "needs tests/run"]
fn a_prompt_that_the_users_hook_blocks_is_not_delivered() {
    for refusal in
        ["echo No secrets >&2; exit 2", r#"echo '{"continue": false, "stopReason": "No secrets"}'"#]
    {
        let rig = Rig::with_claude(true);
        let hook = serde_json::json!({ "type": "command", "command": format!("if grep -q password; then {refusal}; fi") });
        let settings = serde_json::json!({ "hooks": { "UserPromptSubmit": [{ "hooks": [hook] }] } });
        rig.write_in_home(".claude/settings.json", &settings.to_string());
        rig.start_claude("manual");
        rig.ok(&["task", "add", "Use my password"]);
        rig.ok(&["assign", "shop-1", "Ada"]);
        assert!(rig.decision("error").1["text"].as_str().unwrap().contains("No secrets"));
        assert_eq!(rig.agent("Ada")["prompts"][0]["state"], "lost");
        assert_eq!([rig.list(&["decisions"]).len(), rig.count_events("Ada", "prompt delivered")], [1, 0]);

        // The task was never begun, so the end of another turn is no review of it.
        rig.ok(&["send", "Ada", "harmless words", "--wait"]);
        rig.wait_for_model("harmless words");
        assert_eq!(rig.wait("Ada", "idle,review")["stage"], "idle");
    }
}

#[test]
#[ignore = "needs tests/run"]
fn edits_are_accepted_for_the_session_from_the_queue() {
    let rig = prompted("manual", "MOCK_WRITE");
    let (id, decision) = rig.decision("permission");
    assert_eq!(decision["suggestions"][0]["rule"], "accept edits");
    rig.fails(&["answer", &id, "--suggestion", "2"], "suggestion");
    rig.ok(&["answer", &id, "--suggestion", "1"]);
    rig.wait("Ada", "idle");
    rig.ok(&[
        "send",
        "Ada",
        r#"MOCK_TOOL {"name": "Write", "input": {"file_path": "$CWD/unasked", "content": "x"}}"#,
    ]);
    rig.wait_for_file("unasked", "x");
}

#[test]
#[ignore = "needs tests/run"]
fn a_command_is_allowed_with_auto_mode_as_in_the_clis_own_dialog() {
    let rig = prompted("manual", "MOCK_BASH");
    let (id, decision) = rig.decision("permission");
    rig.wait_for_text("Ada", "switch to auto mode");
    let suggestions = decision["suggestions"].as_array().unwrap();
    assert_eq!(suggestions.last().unwrap()["rule"], "use auto mode");
    rig.ok(&["answer", &id, "--suggestion", &suggestions.len().to_string()]);
    rig.wait_for_file("made.txt", "");
    rig.wait_for_text("Ada", "auto mode on");
}
