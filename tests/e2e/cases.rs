//! Faults that users of similar tools have met, acted out by a `claude` that has only hooks.

use std::path::Path;

use crate::rig::claude::MOCKS;
use crate::rig::{Rig, until};

fn fake(arguments: &[&str]) -> Rig {
    let rig = Rig::new();
    rig.put_on_path("claude", &Path::new(MOCKS).join("fake_claude.py"));
    rig.add_python();
    rig.ok(&[&["spawn", "claude", "--name", "Ada", "--"], arguments].concat());
    rig
}

fn on_task(title: &str) -> Rig {
    let rig = fake(&[]);
    rig.ok(&["task", "add", title]);
    rig.ok(&["task", "add", "The next step", "--after", "shop-1"]);
    rig.ok(&["assign", "shop-1", "Ada"]);
    rig
}

fn wait_for_event(rig: &Rig, kind: &str) {
    until(&format!("{kind} is logged"), || (rig.count_events("Ada", kind) > 0).then_some(()));
}

fn prompts(rig: &Rig) -> Vec<String> {
    rig.read("prompts.jsonl")
        .unwrap_or_default()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
#[ignore = "needs tests/run"]
fn an_interrupt_that_fires_no_hook_is_seen_on_the_screen() {
    let rig = on_task("HANG");
    wait_for_event(&rig, "PostToolUse");
    rig.ok(&["keys", "Ada", "Esc"]);
    let agent = rig.wait("Ada", "idle,review");
    assert_eq!(
        (&agent["stage"], &agent["interrupted"], &agent["source"]),
        (&"idle".into(), &true.into(), &"screen".into())
    );
    assert_eq!(rig.json(&["task", "show", "shop-1"])["status"], "in_progress");
}

#[test]
#[ignore = "needs tests/run"]
fn a_late_child_event_revives_nothing() {
    let rig = fake(&[]);
    rig.ok(&["send", "Ada", "LATE", "--wait"]);
    assert_eq!(rig.wait("Ada", "idle")["unread"], true);
    rig.ok(&["keys", "Ada", "Ctrl+G"]);
    wait_for_event(&rig, "SubagentStop");
    let agent = rig.agent("Ada");
    assert_eq!((&agent["stage"], &agent["unread"]), (&"idle".into(), &false.into()));
}

#[test]
#[ignore = "needs tests/run"]
fn a_turn_that_ends_with_a_subagent_running_is_still_work() {
    let rig = on_task("BACKGROUND");
    wait_for_event(&rig, "Stop");
    let agent = rig.agent("Ada");
    assert_eq!(
        [&agent["stage"], &agent["activity"], &agent["doing"]],
        ["working", "waiting", "Waiting on background work"]
    );
    assert_eq!(
        (rig.list(&["decisions"]).len(), rig.list(&["task", "ready"]).len(), &agent["unread"]),
        (0, 0, &false.into())
    );
    rig.ok(&["keys", "Ada", "Ctrl+G"]);
    rig.wait("Ada", "review");
}

#[test]
#[ignore = "needs tests/run"]
fn prose_is_not_mistaken_for_a_dialog() {
    let rig = fake(&[]);
    rig.ok(&["send", "Ada", "PROSE", "--wait"]);
    assert_eq!(rig.wait("Ada", "idle")["last_message"], "the installer now asks [y/N]");
    assert_eq!(rig.list(&["decisions"]).len(), 0);
}

#[test]
#[ignore = "needs tests/run"]
fn an_unfamiliar_startup_menu_gets_no_key_and_needs_the_user() {
    let rig = fake(&["--menu"]);
    rig.ok(&["task", "add", "Version 2 of the API"]);
    assert_eq!(rig.json(&["assign", "shop-1", "Ada"])["name"], "Ada");
    rig.decision("startup");
    assert_eq!((&rig.agent("Ada")["stage"], rig.read("input.log")), (&"needs_input".into(), None));
    rig.ok(&["keys", "Ada", "2"]);
    rig.wait("Ada", "review");
    assert_eq!(prompts(&rig), ["Task shop-1: Version 2 of the API"]);
}

#[test]
#[ignore = "needs tests/run"]
fn a_long_task_on_a_busy_agent_waits_and_is_submitted_once() {
    let rig = fake(&[]);
    let lines = (1..=40).map(|line| format!("line {line}")).collect::<Vec<_>>().join("\n");
    rig.ok(&["send", "Ada", "BUSY", "--wait"]);
    rig.ok(&["task", "add", "Long", "--description", &lines]);
    rig.ok(&["assign", "shop-1", "Ada", "--reuse"]);
    rig.wait_for_reason("Ada", "working");
    rig.ok(&["keys", "Ada", "Ctrl+G"]);
    // In the middle of the operation: pasted, and Enter still to come.
    rig.wait_for_text("Ada", "line 40");
    rig.kill_supervisor();
    rig.wait("Ada", "review");
    assert_eq!(prompts(&rig), ["BUSY".into(), format!("Task shop-1: Long\n\n{lines}")]);
    assert_eq!(rig.count_events("Ada", "prompt delivered"), 2);
}

#[test]
#[ignore = "needs tests/run"]
fn a_draft_that_cannot_be_set_aside_holds_the_task_back() {
    let rig = fake(&[]);
    rig.wait("Ada", "idle");
    rig.ok(&["keys", "Ada", "--text", "please also che"]);
    rig.ok(&["task", "add", "Next"]);
    rig.ok(&["assign", "shop-1", "Ada"]);
    rig.wait_for_reason("Ada", "unsent draft");
    assert_eq!(rig.read("input.log").unwrap(), "please also che");
    rig.ok(&["keys", "Ada", "--text", "ck", "Enter"]);
    rig.wait("Ada", "review");
    assert_eq!(prompts(&rig), ["please also check", "Task shop-1: Next"]);
}

#[test]
fn inherited_session_markers_are_dropped_and_user_settings_kept() {
    let mut rig = Rig::new();
    // The supervisor starts first, so that the rest can only have come from the client.
    rig.script("First", "cat");
    for name in
        ["CLAUDE_CODE_CHILD_SESSION", "CLAUDECODE", "CLAUDE_CODE_SESSION_ID", "CLAUDE_CONFIG_DIR", "TMUX"]
    {
        rig.set(name, "secret-value");
    }
    rig.script("Ada", "env | grep secret-; echo end");
    assert_eq!(rig.wait_for_text("Ada", "end"), "CLAUDE_CONFIG_DIR=secret-value\nend\n");
    for file in ["bridgeview.db", "bridgeview.db-wal", "supervisor.log"] {
        assert!(
            !String::from_utf8_lossy(&std::fs::read(rig.state.join(file)).unwrap()).contains("secret-value"),
            "{file}"
        );
    }
}

#[test]
#[ignore = "needs tests/run"]
fn an_unknown_event_is_kept_and_changes_nothing() {
    let rig = fake(&["--newer"]);
    wait_for_event(&rig, "Teleported");
    rig.ok(&["send", "Ada", "hello", "--wait"]);
    assert_eq!(rig.wait("Ada", "idle")["last_message"], "Done");
}

#[test]
#[ignore = "needs tests/run"]
fn a_later_prompt_with_the_same_words_confirms_no_earlier_one() {
    let rig = fake(&[]);
    rig.ok(&["send", "Ada", "DROP"]);
    rig.decision("error");
    rig.enter("Ada", "typed by hand");
    for prompt in ["DROP the old table", "and then the index"] {
        rig.ok(&["send", "Ada", prompt, "--wait"]);
    }
    assert_eq!(rig.agent("Ada")["prompts"][0]["state"], "unconfirmed");
}
