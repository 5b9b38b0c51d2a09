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
