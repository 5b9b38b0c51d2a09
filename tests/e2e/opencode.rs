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

fn with_opencode2() -> Rig {
    let mut rig = Rig::with_repository();
    rig.add_opencode2();
    rig
}

#[test]
#[ignore = "needs tests/run"]
fn version_2_keeps_the_users_plugins_takes_a_mode_and_leaves_no_service() {
    let rig = with_opencode2();
    let plugin = r#"export default { id: "mine", setup: () => void Bun.write("loaded", "yes") };"#;
    rig.write_in_home(".config/opencode/mine/tui.js", plugin);
    rig.write_in_home(".config/opencode/cli.json", "\u{feff}{ // Mine\r\n\"plugins\": [\"./mine\",] }");
    rig.ok(&["spawn", "opencode", "--name", "Ada", "--prompt", "in the first mode", "--", "--agent", "plan"]);
    rig.wait_for_file("loaded", "yes");
    assert!(rig.request_with("in the first mode").to_lowercase().contains("plan mode"));
    rig.wait("Ada", "idle");
    rig.ok(&["keys", "Ada", "Shift+Tab"]);
    rig.wait_for_text("Ada", "Build · mock-model");

    rig.sh("mkdir sub");
    // OpenCode's own request has only the parts of this command that it checks.
    let command = "cd . && rm -rf ./scratch-dir # all of it";
    rig.ok(&["send", "Ada", &format!("CALL shell {}", json!({ "command": command, "workdir": "sub" }))]);
    assert_eq!(rig.decision("permission").1["text"], format!("cd \"sub\" && {command}"));
    assert_eq!(rig.json(&["interrupt", "Ada"])["interrupted"], true);
    assert_eq!(rig.list(&["decisions"]).len(), 0);

    let doctor = rig.json(&["doctor"]);
    let cli = doctor["providers"].as_array().unwrap().iter().find(|cli| cli["kind"] == "opencode").unwrap();
    assert_eq!(json!([cli["version"], cli["problems"]]), json!(["2.2.5", []]));
    assert!(!rig.sh("opencode service status 2>&1 || true").contains("http"));
}

#[test]
#[ignore = "needs tests/run"]
fn one_database_with_both_layouts_lists_each_session_once_with_its_latest_turn() {
    let rig = with_opencode2();
    let run = |command: &str| {
        let line = rig.sh(&format!("{command} --format json </dev/null | head -n 1"));
        serde_json::from_str::<serde_json::Value>(&line).unwrap()["sessionID"].as_str().unwrap().to_owned()
    };
    let old = run("opencode1 run walrus-one");
    run(&format!("opencode run --standalone --session {old} walrus-two"));
    let new = run("opencode run --standalone walrus-three");
    let later = run("opencode1 run walrus-four");
    let found = rig.list(&["history", "walrus"]);
    assert_eq!(json!(Vec::from_iter(found.iter().map(|session| &session["id"]))), json!([later, new, old]));
    let transcript = rig.ok(&["transcript", &old]);
    assert!(transcript.contains("walrus-one") && transcript.contains("walrus-two"), "{transcript}");
    assert_eq!(found[2]["tokens"], json!({ "input": 2400, "output": 60 }));

    rig.ok(&["resume", "--session", &old, "--name", "Ada"]);
    rig.ok(&["send", "Ada", "walrus-five"]);
    assert!(rig.request_with("walrus-five").contains("walrus-one"));
}

/// Version 2 claims to be version 1, so it gets a plugin that it does not load.
#[test]
#[ignore = "needs tests/run"]
fn a_cli_whose_bridge_never_connects_is_unsupported_and_never_idle() {
    let rig = with_opencode2();
    rig.sh("mv ../bin/opencode ../bin/real");
    rig.script_on_path("opencode", r#"[ "$1" = --version ] && echo 1.99.0 || exec real --standalone"#);
    rig.ok(&["spawn", "opencode", "--name", "Ada", "--prompt", "too early"]);
    let agent = rig.wait_for_field("Ada", "limitation", "Unsupported: OpenCode 1.99.0");
    assert_eq!(
        json!([agent["stage"], agent["free"], agent["prompts"][0]["state"]]),
        json!(["needs_input", false, "queued"])
    );
    let [decision] = &rig.list(&["decisions"])[..] else { panic!() };
    assert!(decision["text"].as_str().unwrap().starts_with("Unsupported: OpenCode 1.99.0"), "{decision}");
    let events = rig.list(&["events"]);
    assert!(events.iter().any(|event| event["kind"] == "reported idle"));
    assert!(events.iter().all(|event| event["stage"] != "idle"));
}
