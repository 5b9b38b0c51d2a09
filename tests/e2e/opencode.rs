//! The real OpenCode: the mode that a prompt runs in, the user's own settings, and whose files are whose.

use serde_json::json;

use crate::rig::Rig;

fn with_opencode() -> Rig {
    let mut rig = Rig::with_repository();
    rig.add_opencode();
    rig
}

#[test]
#[ignore = "needs tests/run"]
fn a_prompt_runs_in_the_mode_on_screen_and_waits_for_the_users_own_dialog() {
    let mut rig = with_opencode();
    rig.write_in_home("keys.jsonc", "// Mine\n{ \"keybinds\": { \"command_list\": \"ctrl+o\", } }");
    rig.set("OPENCODE_TUI_CONFIG", rig.root.join("home/keys.jsonc").display());
    rig.ok(&["spawn", "opencode", "--name", "Ada"]);
    rig.ok(&["send", "Ada", "in the first mode", "--wait"]);
    assert!(!rig.request_with("in the first mode").contains("Plan mode ACTIVE"));
    rig.wait("Ada", "idle");
    rig.wait_for_text("Ada", "ctrl+o commands");

    rig.ok(&["keys", "Ada", "Tab"]);
    rig.wait_for_text("Ada", "Plan · mock-model");
    rig.ok(&["keys", "Ada", "Ctrl+O"]);
    crate::rig::until("the dialog is reported", || {
        rig.list(&["events"])
            .iter()
            .any(|event| event["detail"] == "a dialog is open in its pane")
            .then_some(())
    });
    rig.ok(&["send", "Ada", "in the second mode"]);
    rig.wait_for_reason("Ada", "a dialog is open");
    rig.ok(&["keys", "Ada", "Escape"]);
    assert!(rig.request_with("in the second mode").contains("Plan mode ACTIVE"));
}

#[test]
#[ignore = "needs tests/run"]
fn in_a_shared_checkout_a_file_written_by_apply_patch_is_its_own() {
    let rig = with_opencode();
    let file = ".config/opencode/opencode.json";
    // Only such a model is offered the tool.
    rig.write_in_home(file, &rig.read(&format!("../home/{file}")).unwrap().replace("mock-model", "gpt-5"));
    let patch = json!({ "patchText": "*** Begin Patch\n*** Add File: added.txt\n+new\n*** Delete File: b.txt\n*** End Patch" });
    rig.ok(&["spawn", "opencode", "--name", "Ada", "--prompt", &format!("CALL apply_patch {patch}")]);
    rig.ok(&["answer", &rig.decision("permission").0, "--allow"]);
    rig.wait("Ada", "idle");
    rig.sh("echo mine >>a.txt");
    let diff = rig.json(&["diff", "Ada"]);
    let own = diff["files"].as_array().unwrap().iter().filter(|file| file["doubtful"] == false);
    assert_eq!(Vec::from_iter(own.map(|file| &file["path"])), ["added.txt", "b.txt"]);
}
