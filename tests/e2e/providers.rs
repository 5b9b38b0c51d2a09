//! One story for every real CLI.

use rustix::process::Signal;

use crate::rig::{Rig, is_running, signal, until};

/// What makes this CLI and its mock do each thing.
struct Row {
    kind: &'static str,
    set_up: fn(&mut Rig),
    arguments: &'static [&'static str],
    user_config: &'static str,
    /// Runs a command that needs approval and makes or removes `mark`.
    permission: &'static str,
    mark: &'static str,
    dialog: &'static str,
    allow_key: &'static str,
    /// Keys that allow questions, and the prompt that asks one.
    question: (&'static [&'static str], &'static str),
    slow: &'static str,
    failure: &'static str,
    exit: &'static str,
}

const CLAUDE: Row = Row {
    kind: "claude",
    set_up: |rig| rig.add_claude(true),
    arguments: &["--permission-mode", "manual"],
    user_config: ".claude/settings.json",
    permission: "MOCK_BASH",
    mark: "made.txt",
    dialog: "Do you want to proceed?",
    allow_key: "1",
    question: (&[], "MOCK_ASK"),
    slow: "MOCK_SLOW",
    failure: "MOCK_400",
    exit: "/exit",
};

const CODEX: Row = Row {
    kind: "codex",
    set_up: Rig::add_codex,
    arguments: &[],
    user_config: ".codex/config.toml",
    permission: "APPROVE",
    mark: "approved.txt",
    dialog: "Would you like to",
    allow_key: "y",
    question: (&["Shift+Tab"], "ASK"),
    slow: "SLOW 60",
    failure: "E429",
    exit: "/quit",
};

const OPENCODE: Row = Row {
    kind: "opencode",
    set_up: Rig::add_opencode,
    arguments: &[],
    user_config: ".config/opencode/opencode.json",
    permission: "SHELL",
    mark: "scratch-dir",
    dialog: "Permission required",
    allow_key: "Enter",
    question: (&[], "QUESTION"),
    slow: "SLOW",
    failure: "ERR401",
    exit: "/exit",
};

/// How often the text stands in the longest of the model's latest requests, which holds the history.
fn mentions(rig: &Rig, text: &str) -> usize {
    let log = std::fs::read_to_string(rig.root.join("model.jsonl")).unwrap_or_default();
    log.lines().rev().take(2).max_by_key(|line| line.len()).map_or(0, |line| line.matches(text).count())
}

fn say(rig: &Rig, prompt: &str) {
    rig.ok(&["send", "Ada", prompt, "--wait"]);
}

/// As a person would: the text, a look at it, and then Enter.
fn enter(rig: &Rig, text: &str, is_taken: impl Fn() -> bool) {
    rig.ok(&["keys", "Ada", "--text", text]);
    rig.wait_for_text("Ada", text);
    rig.press_in_dialog(&["Enter"], is_taken);
}

fn tell_story(row: &Row) {
    let mut rig = Rig::new();
    (row.set_up)(&mut rig);
    let rig = &rig;
    let user_config = || std::fs::read(rig.root.join("home").join(row.user_config)).ok();
    let config_before = user_config();
    let mark = rig.project.join(row.mark);
    let is_removed = row.mark.ends_with("dir");
    let reset_mark =
        || drop(if is_removed { std::fs::create_dir(&mark) } else { std::fs::remove_file(&mark) });
    let has_run = || mark.exists() != is_removed;
    let step = |name: &str| eprintln!("{}: {name}", row.kind);

    step("ready, and a turn on a task");
    rig.ok(&["task", "add", "remember the walrus"]);
    rig.ok(&[&["spawn", row.kind, "--name", "Ada", "--task", "shop-1", "--"], row.arguments].concat());
    let agent = rig.wait("Ada", "review");
    assert!(agent["last_message"].is_string() && agent["session_id"].is_string(), "{agent}");
    until("the model is known", || rig.agent("Ada")["usage"]["model"].as_str().map(drop));
    rig.ok(&["task", "close", "shop-1"]);

    step("permission denied from the queue");
    reset_mark();
    say(rig, row.permission);
    let (id, decision) = rig.decision("permission");
    assert!(decision["text"].as_str().unwrap().contains(row.mark), "{decision}");
    rig.ok(&["answer", &id, "--deny", "--reason", "not on a friday"]);
    until("the model gets the reason", || (mentions(rig, "not on a friday") > 0).then_some(()));
    rig.wait("Ada", "idle");
    assert!(!has_run());

    step("prompt sent and supervisor killed during a dialog; permission allowed from the queue");
    say(rig, row.permission);
    let (id, _) = rig.decision("permission");
    rig.ok(&["send", "Ada", "sent in a dialog"]);
    rig.wait_for_text("Ada", row.dialog);
    rig.kill_supervisor();
    assert!(!has_run() && mentions(rig, "sent in a dialog") == 0);
    rig.ok(&["answer", &id, "--allow"]);
    until("both have arrived", || (has_run() && mentions(rig, "sent in a dialog") == 1).then_some(()));
    rig.wait("Ada", "idle");

    step("permission answered in the pane");
    reset_mark();
    say(rig, row.permission);
    let (id, _) = rig.decision("permission");
    rig.wait_for_text("Ada", row.dialog);
    rig.press_in_dialog(&[row.allow_key], has_run);
    rig.wait("Ada", "idle");
    rig.fails(&["answer", &id, "--deny"], "already answered");

    step("prompt sent while busy; interrupt");
    say(rig, row.slow);
    rig.ok(&["send", "Ada", "sent while busy"]);
    rig.wait_for_reason("Ada", "working");
    until("it takes the interrupt", || {
        rig.command(&["interrupt", "Ada"]).output().unwrap().status.success().then_some(())
    });
    until("the prompt arrives", || (mentions(rig, "sent while busy") == 1).then_some(()));
    rig.wait("Ada", "idle");
    say(rig, row.slow);
    until("the model is at work", || {
        (rig.count_events("Ada", "prompt delivered") == 8 && rig.agent("Ada")["stage"] == "working")
            .then_some(())
    });
    until("it takes the interrupt", || {
        rig.command(&["interrupt", "Ada"]).output().unwrap().status.success().then_some(())
    });
    assert_eq!(rig.wait("Ada", "idle")["interrupted"], true);

    step("API error");
    say(rig, row.failure);
    let (id, _) = rig.decision("error");
    rig.ok(&["answer", &id, "--deny"]);

    step("kill and resume");
    let before = rig.wait("Ada", "idle");
    signal(&before["pid"], Signal::KILL);
    assert_eq!(rig.wait("Ada", "stopped,complete")["exit_code"], 128 + 9);
    rig.ok(&["resume", "Ada"]);
    say(rig, "back again");
    assert_eq!(rig.wait("Ada", "idle")["session_id"], before["session_id"]);
    assert!(mentions(rig, "back again") == 1 && mentions(rig, "remember the walrus") > 0);

    step("prompt over a draft");
    rig.ok(&["keys", "Ada", "--text", "half a thought"]);
    rig.wait_for_text("Ada", "half a thought");
    say(rig, "over the draft");
    rig.wait("Ada", "idle");
    rig.wait_for_text("Ada", "half a thought");
    assert_eq!([mentions(rig, "over the draft"), mentions(rig, "half a thought")], [1, 0]);
    rig.ok(&["keys", "Ada", "Ctrl+U"]);

    step("question, from a prompt typed in the pane");
    row.question.0.iter().for_each(|key| drop(rig.ok(&["keys", "Ada", key])));
    enter(rig, row.question.1, || rig.agent("Ada")["stage"] != "idle");
    rig.ok(&["answer", &rig.decision("question").0, "--choose", "duckdb please"]);
    until("the model gets the answer", || (mentions(rig, "duckdb please") > 0).then_some(()));
    rig.wait("Ada", "idle");

    step("exit");
    let pid = rig.agent("Ada")["pid"].clone();
    enter(rig, row.exit, || !is_running(&pid));
    assert_eq!(rig.wait("Ada", "stopped,complete")["exit_code"], 0);
    assert_eq!(user_config(), config_before);
}

#[test]
#[ignore = "needs tests/run"]
fn claude() {
    tell_story(&CLAUDE);
}

#[test]
#[ignore = "needs tests/run"]
fn codex() {
    tell_story(&CODEX);
}

#[test]
#[ignore = "needs tests/run"]
fn opencode() {
    tell_story(&OPENCODE);
}

/// The real CLI, behind a script that refuses the one subcommand.
#[test]
#[ignore = "needs tests/run"]
fn codex_with_no_app_server_keeps_its_state_and_sends_people_to_the_pane() {
    let mut rig = Rig::new();
    rig.add_codex();
    let script = r#"cd ../bin; mv codex real; printf '#!/bin/sh\n[ "$1" != app-server ] && exec real "$@"\n' >codex; chmod +x codex"#;
    assert!(rig.program("sh", &["-ec", script]).status().unwrap().success());
    rig.ok(&["spawn", "codex", "--name", "Ada", "--prompt", CODEX.permission]);
    rig.fails(&["answer", &rig.decision("permission").0, "--allow"], "pane");
    rig.press_in_dialog(&[CODEX.allow_key], || rig.read(CODEX.mark).is_some());
    assert_eq!(rig.wait("Ada", "idle")["source"], "terminal");
}
