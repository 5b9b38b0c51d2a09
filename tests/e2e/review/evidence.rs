//! The evidence beside a summary, and the rules that it stops.

use serde_json::{Value, json};

use crate::rig::{Rig, until};

const APPROVE_ALL: &str = "[workflow]\ncheck = 'sh check.sh'\napprove = [{}]\n";

fn warnings(rig: &Rig, name: &str) -> Value {
    until("its evidence is collected", || rig.agent(name)["evidence"].is_object().then_some(()));
    rig.list(&["decisions"]).into_iter().find(|decision| decision["agent"] == name).unwrap()["warnings"]
        .clone()
}

#[test]
#[ignore = "needs tests/run"]
fn the_card_says_so_when_real_claude_code_claims_success_after_a_failed_test_run() {
    let mut rig = Rig::with_repository();
    rig.add_claude(true);
    rig.sh("echo 'grep -q right a.txt' >run_tests.sh; touch check.sh; git add .; git commit -qm Tests");
    rig.configure(APPROVE_ALL);
    let tool = |name: &str, input: Value| format!("MOCK_TOOL {}", json!({ "name": name, "input": input }));
    let bash = |command: &str| tool("Bash", json!({ "command": command }));
    let review = tool(
        "mcp__bridgeview__signal",
        json!({ "stage": "review", "note": "All tests pass.", "undone": ["The docs"] }),
    );
    let task = [bash("echo wrong >a.txt"), bash("sh run_tests.sh"), review.clone()].join("\n");
    rig.ok(&["task", "add", "Fix it", "--description", &task]);
    rig.ok(&[
        "spawn",
        "claude",
        "--name",
        "Ada",
        "--task",
        "shop-1",
        "--",
        "--permission-mode",
        "acceptEdits",
        "--allowedTools",
        "Bash",
    ]);
    rig.wait("Ada", "review");
    assert_eq!(
        warnings(&rig, "Ada"),
        json!(["sh run_tests.sh failed in its last run", "Left undone: The docs"])
    );
    assert_eq!(rig.assessment("Ada")["passed"], true);
    assert!(rig.ok(&["decisions"]).contains("Warning: sh run_tests.sh failed"));
    assert_eq!(rig.agent("Ada")["completion"], Value::Null, "the rule has not approved it");

    rig.configure("");
    rig.ok(&["comment", "Ada", "a.txt:1", "The test fails"]);
    let reply = tool("mcp__bridgeview__reply_to_comment", json!({ "thread": 1, "text": "Fixed" }));
    let fix =
        [bash("echo right >a.txt && sh run_tests.sh"), bash("sleep 0.2; echo late >b.txt"), reply, review]
            .join("\n");
    rig.ok(&["reply", "1", &fix]);
    rig.ok(&["comments", "Ada", "--send"]);
    let evidence = until("the test has passed", || {
        Some(rig.agent("Ada")["evidence"].clone())
            .filter(|evidence| evidence["test_runs"][0]["passed"] == true)
    });
    assert_eq!(evidence["edited_after_tests"], true);
    assert_eq!(rig.list(&["comments", "Ada"])[0]["comments"][2]["text"], "Fixed");
    assert_eq!(rig.list(&["turns", "Ada"]).len(), 2);
}

fn a_failed_test_run_is_seen(kind: &str, set_up: fn(&mut Rig), call: &str, needs_permission: bool) {
    let mut rig = Rig::with_repository();
    set_up(&mut rig);
    rig.sh("echo 'exit 1' >run_tests.sh; git add .; git commit -qm Tests");
    rig.ok(&["task", "add", "Fix it", "--description", call]);
    rig.ok(&["spawn", kind, "--name", "Ada", "--task", "shop-1"]);
    if needs_permission {
        rig.ok(&["answer", &rig.decision("permission").0, "--allow"]);
    }
    rig.wait("Ada", "review");
    assert_eq!(warnings(&rig, "Ada"), json!(["sh run_tests.sh failed in its last run"]));
}

#[test]
#[ignore = "needs tests/run"]
fn a_failed_test_run_of_codex_is_seen() {
    a_failed_test_run_is_seen("codex", Rig::add_codex, "APPROVE sh run_tests.sh", true);
}

#[test]
#[ignore = "needs tests/run"]
fn a_failed_test_run_of_opencode_is_seen() {
    a_failed_test_run_is_seen(
        "opencode",
        Rig::add_opencode,
        r#"CALL bash {"command": "sh run_tests.sh", "description": "Test"}"#,
        true,
    );
}

#[test]
#[ignore = "needs tests/run"]
fn a_failed_test_run_of_hermes_is_seen() {
    a_failed_test_run_is_seen(
        "hermes",
        |rig| rig.add_hermes(60),
        r#"CALL terminal {"command": "sh run_tests.sh"}"#,
        false,
    );
}

#[test]
fn a_removed_test_or_a_changed_check_stops_a_rule_and_a_lock_file_does_not() {
    let rig = Rig::with_repository();
    rig.sh("printf 'def test_a():\\n  pass\\n' >test_a.py; touch check.sh; git add .; git commit -qm Tests");
    rig.configure(APPROVE_ALL);
    for (name, script, expected) in [
        ("Ada", "rm test_a.py", json!(["1 test removed: test_a in test_a.py"])),
        (
            "Bo",
            "bridgeview declare check.sh; echo true >check.sh; mkdir .ci; touch .ci/run",
            json!([
                "Check script changed: check.sh",
                "CI file changed: .ci/run",
                "1 file not declared: .ci/run"
            ]),
        ),
    ] {
        rig.work(name, script, &[]);
        assert_eq!((warnings(&rig, name), &rig.assessment(name)["passed"]), (expected, &json!(true)));
        assert_eq!(rig.agent(name)["evidence"]["test_runs"], Value::Null, "a script has no transcript");
    }
    let task = rig.add_job("Lock", "touch Cargo.lock", &[]);
    rig.ok(&[
        "spawn",
        "exec",
        "--name",
        "Cy",
        "--task",
        &task,
        "--",
        "sh",
        "-c",
        crate::rig::repository::WORKER,
    ]);
    rig.wait("Cy", "complete");
    assert_eq!(rig.commits(), ["Start", "Tests", "shop-3: Lock"]);
}

#[test]
fn a_rule_leaves_work_alone_whose_check_is_new_or_that_the_user_has_changed() {
    let rig = Rig::with_repository();
    rig.sh("echo false >check.sh; git add .; git commit -qm Check");
    rig.work("Ada", "echo true >check.sh", &[]);
    assert_eq!(warnings(&rig, "Ada"), json!([]));
    rig.configure(APPROVE_ALL);
    until("the check is known", || {
        (warnings(&rig, "Ada") == json!(["Check script changed: check.sh"])).then_some(())
    });

    rig.ok(&["discard", "Ada", "check.sh"]);
    rig.configure("[workflow]\ncheck = 'true'\napprove = [{}]");
    rig.ok(&["restore", "Ada", "--undo"]);
    until("it has passed", || (rig.agent("Ada")["assessment"]["passed"] == true).then_some(()));
    assert_eq!((warnings(&rig, "Ada"), rig.commits().len()), (json!([]), 2));
}

#[test]
#[ignore = "needs tests/run"]
fn a_failed_test_run_of_an_opencode_subagent_is_seen() {
    let prompt = r#"CALL bash {"command": "sh run_tests.sh", "description": "Test"}"#;
    let task = json!({ "description": "Test", "subagent_type": "general", "prompt": prompt });
    a_failed_test_run_is_seen("opencode", Rig::add_opencode, &format!("CALL task {task}"), true);
}
