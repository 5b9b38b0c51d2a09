//! Runs, sleep, forks, other folders and other terminals, for the CLIs that have no tests of these elsewhere.

use serde_json::{Value, json};

use super::rows::{COPILOT, OPENCODE2, PI, Row};
use super::say;
use crate::rig::outside::Outside;
use crate::rig::{Rig, until};

fn allow_if_asked(rig: &Rig, row: &Row) {
    if !row.permission.is_empty() {
        rig.ok(&["answer", &rig.decision("permission").0, "--allow"]);
    }
}

fn a_run_changes_nothing_and_is_counted(rig: &Rig, row: &Row, bypass: &str) {
    rig.sh("mkdir scratch-dir");
    let shell = if row.kind == OPENCODE2.kind { "shell" } else { "bash" };
    let prompt = format!(r#"CALL {shell} {{"command": "rm -rf ./scratch-dir", "description": "Clean"}}"#);
    let run = rig.json(&["run", row.kind, &prompt]);
    assert!(
        run["result"].as_str().unwrap().starts_with("Tool finished") && run["session_id"].is_string(),
        "{run}"
    );
    assert!(rig.project.join("scratch-dir").exists());
    until("both requests are in the ledger", || {
        (rig.json(&["usage"])["total"]["output"] == 60).then_some(())
    });
    assert_eq!(rig.json(&["usage"])["total"]["input"], 2000);
    rig.fails(&["run", row.kind, "ERR401"], "401");
    rig.fails(&["run", row.kind, "SHELL", "--", bypass], "would switch approvals off");
}

fn it_sleeps_and_wakes_with_its_model(rig: &Rig, row: &Row, model: &str) {
    rig.ok(&["task", "add", "EDIT for the walrus"]);
    rig.ok(&[
        "spawn",
        row.kind,
        "--name",
        "Ada",
        "--task",
        "shop-1",
        "--no-worktree",
        "--",
        "--model",
        model,
    ]);
    allow_if_asked(rig, row);
    let before = rig.wait("Ada", "review");
    let file = &rig.json(&["diff", "Ada"])["files"][0];
    assert_eq!(json!([file["path"], file["doubtful"]]), json!(["notes.txt", false]));
    rig.configure("[supervisor]\nsleep_after = 0.3");
    rig.wait_for_field("Ada", "asleep", true);
    rig.configure("");
    say(rig, "PLAIN after sleep");
    let request: Value = serde_json::from_str(&rig.request_with("after sleep")).unwrap();
    assert!(request["model"] == "mock-spare" && request.to_string().contains("for the walrus"));
    assert_eq!(rig.wait("Ada", "review")["session_id"], before["session_id"]);
}

fn its_fork_works_in_a_worktree(rig: &Rig, row: &Row) {
    let fork = rig.json(&["fork", "Ada"]);
    let name = fork["name"].as_str().unwrap();
    assert!(rig.request_with("now a fork").contains("for the walrus"));
    let cwd =
        until("it has replied", || Some(rig.wait(name, "idle")).filter(|it| it["last_message"].is_string()))
            ["cwd"]
            .clone();
    assert_ne!(rig.agent(name)["session_id"], rig.agent("Ada")["session_id"]);
    let mark = std::path::Path::new(cwd.as_str().unwrap()).join("scratch-dir");
    std::fs::create_dir_all(&mark).unwrap();
    rig.ok(&["send", name, "SHELL"]);
    allow_if_asked(rig, row);
    until("its command has run there", || (!mark.exists()).then_some(()));
    assert!(rig.project.join("scratch-dir").exists());
    rig.ok(&["stop", name]);
}

fn its_session_works_in_another_folder(rig: &Rig, row: &Row) {
    let session = rig.agent("Ada")["session_id"].clone();
    rig.ok(&["stop", "Ada"]);
    rig.sh("mkdir -p other/scratch-dir");
    rig.ok(&["resume", "--session", session.as_str().unwrap(), "--in", "other", "--name", "Bo"]);
    rig.ok(&["send", "Bo", "SHELL elsewhere"]);
    allow_if_asked(rig, row);
    until("its command has run there", || (!rig.project.join("other/scratch-dir").exists()).then_some(()));
    assert!(
        rig.project.join("scratch-dir").exists() && rig.request_with("elsewhere").contains("for the walrus")
    );
    rig.ok(&["stop", "Bo"]);
}

fn it_is_followed_in_a_shell_pane(rig: &Rig, row: &Row) {
    rig.ok(&["spawn", "shell", "--name", "Cy"]);
    rig.enter("Cy", row.kind);
    rig.wait_for_field("Cy", "kind", row.kind);
    rig.ok(&["send", "Cy", "PLAIN by hand", "--wait"]);
    rig.wait_for_field("Cy", "last_message", "Hello from the mock.");
    rig.submit("Cy", row.exit);
    rig.wait_for_field("Cy", "kind", "shell");
}

fn it_is_found_in_another_terminal(rig: &Rig, command: &str) {
    let outside = Outside::start(rig, command, "Hello from the mock.");
    let session = outside.agent_in("idle")["session_id"].clone();
    assert_eq!(
        rig.said(session.as_str().unwrap()),
        ["user: from outside", "assistant: Hello from the mock."]
    );
}

fn has_every_capability(row: &Row, bypass: &str, model: &str, outside: &str) {
    let mut rig = Rig::with_repository();
    (row.set_up)(&mut rig);
    rig.export_in_profile();
    a_run_changes_nothing_and_is_counted(&rig, row, bypass);
    it_sleeps_and_wakes_with_its_model(&rig, row, model);
    if row.kind == COPILOT.kind {
        rig.fails(&["fork", "Ada"], "cannot fork");
    } else {
        its_fork_works_in_a_worktree(&rig, row);
    }
    its_session_works_in_another_folder(&rig, row);
    it_is_followed_in_a_shell_pane(&rig, row);
    it_is_found_in_another_terminal(&rig, outside);
}

#[test]
#[ignore = "needs tests/run"]
fn pi() {
    has_every_capability(&PI, "--tools=bash", "mock/mock-spare", "pi 'from outside'");
}

#[test]
#[ignore = "needs tests/run"]
fn copilot() {
    has_every_capability(&COPILOT, "--allow-all-tools", "mock-spare", "copilot -i 'from outside'");
}

#[test]
#[ignore = "needs tests/run"]
fn opencode2() {
    has_every_capability(
        &OPENCODE2,
        "--auto",
        "mock/mock-spare",
        "opencode --standalone --prompt 'from outside'",
    );
}
