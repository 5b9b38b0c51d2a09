//! Sessions that the real CLIs make in a terminal that is not ours.

use crate::rig::outside::Outside;
use crate::rig::{Rig, until};

/// `slow` is a prompt that keeps the mock busy for a while.
fn is_found_live_and_resumed(rig: &Rig, command: &str, when_ready: &str, reply: &str, slow: &str) {
    // So that one supervisor sees it all, from before the CLI has any store.
    rig.script("Keeper", "read end");
    let outside = Outside::start(rig, command, when_ready);
    outside.say("Remember the word capybara");
    outside.wait_for(reply);
    let agent = outside.agent_in("idle");
    let session = until("it is found", || {
        rig.list(&["history", "capybara"]).pop().filter(|session| session["live"] == true)
    });
    let id = session["id"].as_str().unwrap();
    assert_eq!(
        (&agent["session_id"], &agent["kind"], &session["cwd"]),
        (&session["id"], &session["provider"], &agent["cwd"])
    );
    assert_eq!(agent["kind"], command.split(' ').next().unwrap());
    rig.fails(&["resume", "--session", id], "live in another terminal");
    rig.kill_supervisor();
    assert_eq!(outside.agent_in("idle")["id"], agent["id"]);
    outside.say(slow);
    outside.agent_in("working");
    outside.agent_in("idle");
    drop(outside);
    until("it has left the board", || (rig.list(&["agents", "--all"]).len() == 1).then_some(()));

    let said = rig.said(id);
    assert!(
        said[0] == "user: Remember the word capybara" && said[1].starts_with(&format!("assistant: {reply}")),
        "{said:?}"
    );
    assert!(rig.list(&["history", "capybara"])[0]["tokens"]["output"].as_u64() > Some(0));
    rig.ok(&["resume", "--session", id, "--name", "Ada"]);
    rig.ok(&["send", "Ada", "And the word dugong", "--wait"]);
    until("the model gets both turns in one request", || {
        rig.read("../model.jsonl")?
            .lines()
            .any(|request| ["capybara", reply, "dugong"].iter().all(|text| request.contains(text)))
            .then_some(())
    });
    until("the same session has both", || (rig.found(&["capybara", "dugong"]) == [id]).then_some(()));
    assert!(rig.list(&["agents"]).iter().all(|agent| agent["discovered"] == false));

    rig.ok(&["stop", "Ada"]);
    let option = match &agent["kind"] {
        kind if kind == "codex" => "resume",
        kind if kind == "opencode" => "--session",
        _ => "--resume",
    };
    let _outside = Outside::start(rig, &format!("{command} {option} {id}"), "dugong");
    rig.fails(&["resume", "Ada"], "live in another terminal");
}

#[test]
#[ignore = "needs tests/run"]
fn claude() {
    is_found_live_and_resumed(
        &Rig::with_claude(true),
        "claude --permission-mode manual",
        "❯",
        "Mock reply",
        "MOCK_SLOW",
    );
}

#[test]
#[ignore = "needs tests/run"]
fn codex() {
    let mut rig = Rig::new();
    rig.add_codex();
    is_found_live_and_resumed(&rig, "codex --no-daemon", "GPT-5.5", "Hello from the mock", "SLOW 8");
}

#[test]
#[ignore = "needs tests/run"]
fn opencode() {
    let mut rig = Rig::new();
    rig.add_opencode();
    is_found_live_and_resumed(&rig, "opencode", "Ask anything", "Hello from the mock", "SLOW");
}

#[test]
#[ignore = "needs tests/run"]
fn hermes() {
    let mut rig = Rig::new();
    rig.add_hermes(60);
    is_found_live_and_resumed(&rig, "hermes", "❯", "Hello from the mock", "SLOW");
}

#[test]
#[ignore = "needs tests/run"]
fn a_dialog_elsewhere_is_queued_and_goes_with_its_session() {
    let rig = Rig::with_claude(true);
    let outside = Outside::start(&rig, "claude --permission-mode manual", "❯");
    outside.say("MOCK_BASH");
    outside.agent_in("needs_input");
    rig.fails(&["answer", &rig.decision("permission").0, "--allow"], "");
    drop(outside);
    until("the queue is empty", || rig.list(&["decisions"]).is_empty().then_some(()));
}
