//! Restoring a turn, discarding a change, and undoing either.

use bridgeview_api::requests::RollBack;
use bridgeview_api::review::{FileVersion, RollbackRequest};
use bridgeview_store::review::Since;

use crate::rig::{Rig, until};

#[test]
fn files_are_restored_to_a_turn_and_back_again() {
    let rig = Rig::with_repository();
    let folder = rig.work("Ada", "echo first >a.txt; echo mine >notes.local", &[]);
    rig.work_on(
        "Ada",
        "echo second >a.txt; rm b.txt; echo run >tool; chmod +x tool; git add -A; git commit -qm Work",
    );
    assert_eq!(rig.list(&["turns", "Ada"]).len(), 2);
    let all = rig.json(&["diff", "Ada"])["fingerprint"].clone();
    assert_eq!(rig.last_turn("Ada"), ["a.txt -first", "a.txt +second", "b.txt -two", "tool +run"]);

    rig.fails(&["restore", "Ada", "9"], "has no turn 9");
    rig.ok(&["restore", "Ada", "1"]);
    assert_eq!(rig.changed_lines("Ada", &[]), ["a.txt -one", "a.txt +first"]);
    rig.ok(&["restore", "Ada", "0"]);
    assert!(rig.diff_paths("Ada").is_empty() && folder.join("notes.local").exists());
    rig.kill_supervisor();
    rig.sh("git gc -q --prune=now");
    (0..2).for_each(|_| drop(rig.ok(&["restore", "Ada", "--undo"])));
    assert_eq!(rig.json(&["diff", "Ada"])["fingerprint"], all);
    rig.fails(&["restore", "Ada", "--undo"], "nothing of Ada has been restored");

    rig.ok(&["send", "Ada", "DO read more"]);
    rig.wait("Ada", "working");
    rig.fails(&["restore", "Ada", "1"], "still working");
}

#[test]
fn a_discarded_hunk_is_checked_again_and_reported_to_the_agent() {
    let rig = Rig::with_repository();
    rig.configure("workflow.check = '! grep -q bad n'");
    rig.sh("seq 30 >n; git add n; git commit -qm Numbers");
    rig.work("Ada", "sed -i 's/^2$/good/; s/^25$/bad/' n; echo stray >stray", &[]);
    assert_eq!(rig.assessment("Ada")["passed"], false);
    rig.fails(&["discard", "Ada", "n:14"], "is in no hunk");
    rig.ok(&["discard", "Ada", "n:25"]);
    rig.ok(&["discard", "Ada", "stray"]);
    until("the check has passed", || (rig.agent("Ada")["assessment"]["passed"] == true).then_some(()));
    assert_eq!(rig.changed_lines("Ada", &[]), ["n -2", "n +good"]);

    rig.ok(&["restore", "Ada", "--undo"]);
    assert_eq!(rig.diff_paths("Ada"), ["n", "stray"]);
    rig.ok(&["comment", "Ada", "stray", "Is this needed?"]);
    rig.ok(&["comments", "Ada", "--send"]);
    let prompts =
        until("it is told", || rig.read("../home/prompts").filter(|text| text.contains("Is this needed?")));
    assert!(
        prompts.contains("discarded the hunk at n:25") && !prompts.contains("change to stray"),
        "{prompts}"
    );
}

#[test]
fn in_a_shared_checkout_turns_and_restores_cover_only_the_agents_own_files() {
    let rig = Rig::with_repository();
    rig.sh("echo users >b.txt");
    rig.work("Ada", "bridgeview declare a.txt >/dev/null; echo first >a.txt", &["--no-worktree"]);
    rig.sh("echo also >users.txt");
    rig.work_on("Ada", "echo second >a.txt");
    assert_eq!(rig.last_turn("Ada"), ["a.txt -first", "a.txt +second"]);
    rig.fails(&["discard", "Ada", "users.txt"], "somebody else's");
    assert_eq!(rig.json(&["restore", "Ada", "0"])["skipped"], serde_json::json!(["users.txt"]));
    assert_eq!(rig.sh("cat a.txt b.txt users.txt"), "one\nusers\nalso");
}

#[test]
fn a_restore_that_fails_midway_loses_nothing() {
    let rig = Rig::with_repository();
    let folder =
        rig.work("Ada", "rm a.txt; mkdir a.txt; touch a.txt/own a.txt/kept.local; echo hers >b.txt", &[]);
    std::fs::write(folder.join("b.txt"), "by hand\n").unwrap();
    let before = rig.changed_lines("Ada", &[]);
    rig.fails(&["restore", "Ada", "0"], "a.txt");
    assert_eq!(rig.changed_lines("Ada", &[]), before);
    assert!(folder.join("a.txt/own").exists() && folder.join("a.txt/kept.local").exists());
}

#[test]
fn an_undo_that_cannot_apply_stays_and_leaves_a_patch() {
    let rig = Rig::with_repository();
    rig.work("Ada", "bridgeview declare a.txt >/dev/null; echo hers >>a.txt", &["--no-worktree"]);
    rig.ok(&["discard", "Ada", "./a.txt"]);
    rig.work_on("Ada", "bridgeview declare b.txt >/dev/null");
    rig.sh("sed -i 1iusers a.txt");
    rig.fails(&["restore", "Ada", "--undo"], ".patch");
    assert_eq!(rig.sh("cat ../it*/panes/*/undo-*.patch | tail -n 1"), "+hers");
}

#[test]
fn discarding_a_file_in_a_scope_keeps_what_was_viewed() {
    let rig = Rig::with_repository();
    rig.work("Ada", "echo viewed >>a.txt", &[]);
    rig.ok(&["diff", "Ada"]);
    rig.ok(&["viewed", "Ada"]);
    rig.work_on("Ada", "echo later >>a.txt");
    let file = FileVersion { path: "a.txt".into(), version: None };
    rig.request(RollBack {
        agent: "Ada".into(),
        target: RollbackRequest::Discard { file, since: Some(Since::Review), line: None },
    })
    .unwrap();
    assert_eq!(rig.changed_lines("Ada", &[]), ["a.txt +viewed"]);
}
