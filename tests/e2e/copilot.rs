//! The real Copilot CLI: its start-up dialogs, "always" and plans.

use crate::conformance::say;
use crate::rig::{Rig, until};

#[test]
#[ignore = "needs tests/run"]
fn start_up_dialogs_are_named_in_the_queue_and_always_and_plans_are_answered_there() {
    let mut rig = Rig::new();
    rig.add_untrusting_copilot();
    rig.ok(&["spawn", "copilot", "--name", "Ada", "--prompt", "SHELL"]);
    for asked in ["trust this folder", "may handle permission requests"] {
        until(asked, || rig.list(&["decisions"]).first()?["text"].as_str()?.contains(asked).then_some(()));
        assert_eq!(rig.agent("Ada")["prompts"][0]["state"], "queued");
        rig.ok(&["keys", "Ada", "Enter"]);
    }
    let (id, decision) = rig.decision("permission");
    assert_eq!(decision["always"]["rule"], "every `rm` command");
    rig.ok(&["answer", &id, "--always"]);
    rig.wait("Ada", "idle");
    rig.sh("mkdir scratch-dir");
    say(&rig, "SHELL");
    until("it has run again, unasked", || (!rig.project.join("scratch-dir").exists()).then_some(()));
    rig.wait("Ada", "idle");

    rig.ok(&["keys", "Ada", "Shift+Tab"]);
    rig.wait_for_text("Ada", "· Plan ·");
    say(&rig, "Plan it.\nCALL exit_plan_mode {\"summary\": \"Stream the rows\"}");
    let (id, plan) = rig.decision("plan");
    assert!(plan["text"].as_str().unwrap().contains("Stream the rows"), "{plan}");
    rig.ok(&["answer", &id, "--deny", "--reason", "page them instead"]);
    rig.request_with("page them instead");
}

#[test]
#[ignore = "needs tests/run"]
fn a_session_out_of_sight_does_not_set_the_state_and_an_unused_one_can_be_resumed() {
    let mut rig = Rig::new();
    rig.add_copilot();
    let wait_for_file =
        r#"CALL bash {"command": "until [ -e go ]; do sleep 0.1; done", "description": "Wait"}"#;
    rig.ok(&["spawn", "copilot", "--name", "Ada", "--prompt", wait_for_file, "--", "--allow-all-tools"]);
    let first =
        until("its command runs", || Some(rig.agent("Ada")).filter(|agent| agent["activity"] == "running"));
    rig.submit("Ada", "/new");
    until("the session is new", || (rig.agent("Ada")["session_id"] != first["session_id"]).then_some(()));
    rig.wait_for_field("Ada", "background", 1);
    say(&rig, "SLOW");
    rig.sh("touch go");
    rig.wait_for_field("Ada", "background", 0);
    assert_eq!(rig.count_events("Ada", "stop"), 0);
    rig.ok(&["interrupt", "Ada"]);

    let second = rig.agent("Ada")["session_id"].clone();
    rig.submit("Ada", "/new");
    until("the session is new again", || (rig.agent("Ada")["session_id"] != second).then_some(()));
    rig.ok(&["stop", "Ada"]);
    rig.ok(&["resume", "Ada"]);
    say(&rig, "PLAIN after the resume");
    rig.request_with("after the resume");
}

#[test]
#[ignore = "needs tests/run"]
fn a_server_in_the_background_leaves_copilot_free() {
    let mut rig = Rig::new();
    rig.add_copilot();
    let server =
        r#"CALL bash {"command": "sleep 600", "description": "Serve", "mode": "async", "initial_wait": 1}"#;
    rig.ok(&["spawn", "copilot", "--name", "Ada", "--prompt", server, "--", "--allow-all-tools"]);
    rig.wait_for_field("Ada", "background", 1);
    assert_eq!(rig.wait("Ada", "idle")["free"], true);
    say(&rig, "PLAIN while it runs");
    assert_eq!(rig.wait_for_field("Ada", "last_message", "Hello from the mock.")["background"], 1);
}
