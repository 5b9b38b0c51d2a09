//! What waits for a person is in the queue, or says so on its card.

use serde_json::Value;

use crate::rig::repository::WORKER;
use crate::rig::{Rig, until};

/// A word in the prompt says how the turn ends. Ctrl+C ends only the turn.
const MOODY: &str = r#"report() { printf '\033]7501;state=%s\007' "$1"; }
trap : INT; report idle
while read -r line; do (
    case $line in
        *fail*) report working; report "error:msg=$(printf Overloaded | base64)" ;;
        *hang*) report working; exec sleep 600 ;;
        *finish*) bridgeview signal working; bridgeview signal review ;;
        *block*) bridgeview signal working; bridgeview signal needs_input --note Stuck ;;
        *) report working; report done ;;
    esac
) || report idle; done"#;

/// Ada has been given a task with this title.
fn with_task(title: &str) -> Rig {
    let rig = Rig::new();
    rig.ok(&["task", "add", title]);
    rig.ok(&["spawn", "exec", "--name", "Ada", "--task", "shop-1", "--", "sh", "-c", MOODY]);
    rig
}

fn queued_kinds(rig: &Rig) -> Vec<Value> {
    rig.list(&["decisions"]).iter().map(|decision| decision["kind"].clone()).collect()
}

#[track_caller]
fn assert_can_be_approved_from_the_queue(rig: &Rig) {
    let (id, review) = rig.decision("review");
    assert_eq!([&review["task"], &rig.agent("Ada")["stage"]], ["shop-1", "review"]);
    assert_eq!(queued_kinds(rig), ["review"]);
    rig.ok(&["answer", &id, "--allow"]);
    assert_eq!(rig.json(&["task", "show", "shop-1"])["status"], "closed");
}

#[test]
fn finished_work_returns_to_the_queue_once_a_failed_or_blocked_follow_up_is_dismissed() {
    for (prompt, kind) in [("fail", "error"), ("block", "blocker")] {
        for is_reply_to_review in [false, true] {
            let rig = with_task("Schema");
            let (review, _) = rig.decision("review");
            if is_reply_to_review {
                rig.ok(&["answer", &review, "--deny", "--reason", prompt]);
            } else {
                rig.ok(&["send", "Ada", prompt]);
            }
            let (id, _) = rig.decision(kind);
            assert_eq!(queued_kinds(&rig), [kind]);
            rig.ok(&["answer", &id, "--deny"]);
            assert_can_be_approved_from_the_queue(&rig);
        }
    }
}

#[test]
fn work_with_no_task_returns_to_the_queue_only_if_its_follow_up_came_to_nothing() {
    let rig = Rig::new();
    rig.ok(&["spawn", "exec", "--name", "Ada", "--prompt", "finish", "--", "sh", "-c", MOODY]);
    for (prompt, kind) in [("fail", "error"), ("block", "blocker")] {
        rig.decision("review");
        rig.ok(&["send", "Ada", prompt]);
        rig.ok(&["answer", &rig.decision(kind).0, "--deny"]);
        rig.ok(&["answer", &rig.decision("review").0, "--deny", "--reason", prompt]);
        rig.ok(&["answer", &rig.decision(kind).0, "--deny"]);
    }
    rig.decision("review");
    rig.ok(&["send", "Ada", "hang"]);
    rig.wait("Ada", "working");
    rig.ok(&["interrupt", "Ada"]);
    assert_eq!(queued_kinds(&rig), ["review"]);

    rig.ok(&["send", "Ada", "succeed", "--wait"]);
    rig.wait("Ada", "idle");
    rig.ok(&["send", "Ada", "fail"]);
    rig.ok(&["answer", &rig.decision("error").0, "--deny"]);
    assert!(queued_kinds(&rig).is_empty());
}

#[test]
fn finished_work_returns_to_the_queue_once_its_follow_up_is_interrupted() {
    let rig = with_task("Schema");
    rig.ok(&["answer", &rig.decision("review").0, "--deny", "--reason", "hang"]);
    rig.wait("Ada", "working");
    rig.kill_supervisor();
    rig.ok(&["interrupt", "Ada"]);
    assert_can_be_approved_from_the_queue(&rig);
}

#[test]
fn finished_work_returns_to_the_queue_once_its_follow_up_is_taken_back() {
    let rig = with_task("Schema");
    let (review, _) = rig.decision("review");
    rig.ok(&["keys", "Ada", "--text", "half a line"]);
    rig.ok(&["answer", &review, "--deny", "--reason", "Add an index"]);
    rig.wait_for_reason("Ada", "draft");
    assert!(queued_kinds(&rig).is_empty());
    rig.ok(&["cancel", &rig.agent("Ada")["prompts"][0]["id"].to_string()]);
    assert_can_be_approved_from_the_queue(&rig);
}

#[test]
fn a_dismissed_failure_brings_a_review_only_after_the_task_was_finished_once() {
    let rig = with_task("This will fail");
    rig.ok(&["answer", &rig.decision("error").0, "--deny"]);
    assert_eq!(rig.agent("Ada")["stage"], "idle");
    assert!(queued_kinds(&rig).is_empty());

    rig.ok(&["send", "Ada", "go on"]);
    rig.decision("review");
    rig.ok(&["send", "Ada", "fail"]);
    rig.ok(&["answer", &rig.decision("error").0, "--deny"]);
    assert_can_be_approved_from_the_queue(&rig);
}

#[test]
#[ignore = "needs tests/run"]
fn a_stopped_agent_says_that_it_has_unmerged_changes_until_they_are_merged() {
    let rig = Rig::with_repository();
    let marked = || {
        let table = rig.ok(&["agents", "--all"]);
        let rows = table.lines().filter(|row| row.contains("(unmerged changes)"));
        let mut names = Vec::from_iter(rows.map(|row| row.split_whitespace().next().unwrap().to_owned()));
        names.sort();
        names
    };
    for (name, script) in [("Clean", "true"), ("Ada", "echo more >>a.txt; git commit -qam Hers; touch new")] {
        rig.ok(&["spawn", "exec", "--name", name, "--worktree", "--", "sh", "-c", script]);
        rig.wait(name, "stopped");
    }
    rig.wait_for_field("Ada", "unmerged_files", 2);
    rig.work("Bo", "touch his", &[]);
    rig.sh("echo mine >>b.txt");
    rig.work("Cy", "bridgeview declare shared; touch shared", &["--no-worktree"]);
    assert_eq!(marked(), ["Ada"]);
    for (end, name) in [("pause", "Bo"), ("stop", "Cy")] {
        rig.ok(&[end, name]);
        rig.wait_for_field(name, "unmerged_files", 1);
    }
    rig.kill_supervisor();
    assert_eq!(marked(), ["Ada", "Bo", "Cy"]);
    assert!(rig.ok(&["explain", "Ada"]).contains("changes that are not merged"));

    rig.complete("Ada", &[]);
    rig.ok(&["resume", "Bo"]);
    assert_eq!(marked(), ["Cy"]);
}

/// Ada's set-up fails until `~/fixed` exists. Returns the id of the decision that says so.
fn fail_set_up(rig: &Rig) -> String {
    rig.configure("[workflow]\nsetup = 'seq 500; echo No such package >&2; test -e ~/fixed'");
    rig.ok(&["spawn", "exec", "--name", "Ada", "--worktree", "--", "sh", "-c", WORKER]);
    let (id, decision) = rig.decision("error");
    assert_eq!([&decision["agent"], &decision["title"]], ["Ada", "The set-up command failed"]);
    let output = decision["text"].as_str().unwrap();
    assert!(output.contains("500\nNo such package") && output.contains("failed with code 1"), "{output}");
    assert!(output.lines().count() < 100, "only its end is shown: {output}");
    id
}

#[test]
#[ignore = "needs tests/run"]
fn a_failed_set_up_stays_in_the_queue_with_its_output_until_a_resume_gets_past_it() {
    let rig = Rig::with_repository();
    let first = fail_set_up(&rig);
    rig.fails(&["answer", &first, "--allow"], "resume it first");
    rig.kill_supervisor();
    assert_eq!(rig.decision("error").0, first);
    assert!(rig.ok(&["decisions"]).contains("No such package"));

    rig.ok(&["resume", "Ada"]);
    until("the second failure is queued", || (rig.decision("error").0 != first).then_some(()));
    assert_eq!(queued_kinds(&rig), ["error"]);
    rig.write_in_home("fixed", "");
    rig.ok(&["resume", "Ada"]);
    rig.wait("Ada", "idle");
    assert!(queued_kinds(&rig).is_empty());
}

#[test]
#[ignore = "needs tests/run"]
fn a_failed_set_up_that_is_dismissed_or_archived_does_not_come_back() {
    for is_archived in [false, true] {
        let rig = Rig::with_repository();
        let id = fail_set_up(&rig);
        if is_archived {
            rig.ok(&["archive", "Ada"]);
            rig.ok(&["archive", "--undo", "Ada"]);
        } else {
            rig.ok(&["answer", &id, "--deny"]);
        }
        rig.kill_supervisor();
        assert_eq!(rig.agent("Ada")["stage"], "stopped");
        assert!(queued_kinds(&rig).is_empty());
    }
}
