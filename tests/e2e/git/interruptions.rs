//! Merges that fail, hang, or lose their supervisor partway.

use rustix::process::Signal;
use serde_json::Value;

use crate::rig::{Guarded, Rig, is_running, signal, until};

const STATE: &str = "git rev-parse main; git status --porcelain; git diff; git diff --cached; ls -lR . | grep -v ^d; cat a.txt m.bin";
/// Notes its pid and its parent's, and waits for as long as `~/hold` exists.
const HOLD: &str = "echo $PPID >~/parent; echo $$ >~/pid; while [ -e ~/hold ]; do sleep 0.05; done";

/// The merge of Ada's work has replaced, added and deleted files by the time it needs the filter.
fn with_filter(smudge: &str) -> Rig {
    let rig = Rig::with_repository();
    rig.sh("echo '*.bin filter=special' >.gitattributes; echo old >m.bin; mkdir folder; touch folder/file mine; git add .; git commit -qm Filter");
    rig.work("Ada", "echo new | tee a.txt >m.bin; rm -r b.txt folder; touch folder; mkdir -p deep/er; ln -s .. deep/er/link", &[]);
    rig.assessment("Ada");
    rig.script_file("../home/smudge", smudge);
    rig.sh("git config filter.special.clean cat; git config filter.special.smudge 'exec ~/smudge'; git config filter.special.required true
        echo staged >mine; git add mine; echo unsaved >mine; touch ~/hold");
    rig
}

fn approve_until_held(rig: &Rig) -> (Guarded, Value) {
    let client = Guarded(rig.command(&["complete", "Ada"]).spawn().unwrap());
    (client, until("it is held", || rig.read("../home/pid")?.trim().parse().ok()))
}

fn assert_merged(rig: &Rig) {
    until("the completion has ended", || (rig.agent("Ada")["completion"]["step"] == "done").then_some(()));
    assert_eq!(
        rig.sh("git log -1 --format=%s; git status --porcelain; cat m.bin"),
        "shop-1: Work of Ada\nMM mine\nnew"
    );
    assert_eq!(rig.json(&["task", "show", "shop-1"])["status"], "closed");
}

#[test]
#[ignore = "needs tests/run"]
fn a_merge_that_fails_partway_leaves_the_checkout_as_it_was() {
    for (smudge, hook) in
        [("test ! -e ~/hold && cat", "true"), ("cat", "! { test -e ~/hold && grep -q refs/heads/main; }")]
    {
        let rig = with_filter(smudge);
        rig.script_file(".git/hooks/reference-transaction", hook);
        let before = rig.sh(STATE);
        rig.fails(&["complete", "Ada"], "is as it was: ");
        assert_eq!(rig.sh(STATE), before);
        rig.sh("rm ~/hold");
        rig.complete("Ada", &[]);
        assert_merged(&rig);
    }
}

#[test]
#[ignore = "needs tests/run"]
fn a_stuck_merge_is_cancelled_and_undone() {
    let rig = with_filter(&format!("{HOLD}; cat"));
    rig.fails(&["complete", "Ada", "--cancel"], "no merge or check of Ada is running");
    rig.sh("rm ~/hold");
    rig.work("Bo", "touch his", &[]);
    rig.assessment("Bo");
    rig.sh("rm ~/pid; touch ~/hold");
    let before = rig.sh(STATE);
    let (_client, filter) = approve_until_held(&rig);
    let _waiting = Guarded(rig.command(&["complete", "Bo"]).spawn().unwrap());
    rig.wait("Bo", "completing");
    assert!(rig.ok(&["complete", "Bo", "--cancel"]).contains("not merged: it was cancelled"));
    assert!(rig.ok(&["complete", "Ada", "--cancel"]).contains("is as it was: `git merge` was cancelled"));
    until("the filter has ended", || (!is_running(&filter)).then_some(()));
    assert_eq!(rig.sh(STATE), before);
    rig.sh("rm ~/hold");
    rig.complete("Ada", &[]);
    assert_merged(&rig);
}

#[test]
#[ignore = "needs tests/run"]
fn the_next_supervisor_finishes_a_merge_whether_its_git_lived_on_or_not() {
    for is_git_killed in [false, true] {
        let rig = with_filter(&format!("{HOLD}; cat"));
        let supervisor = rig.json(&["status"])["supervisor_pid"].clone();
        let (client, _) = approve_until_held(&rig);
        drop(client);
        signal(&supervisor, Signal::KILL);
        if is_git_killed {
            let git: Value = rig.sh("cat ~/parent").parse().unwrap();
            signal(&git, Signal::KILL);
            until("git has ended", || (!is_running(&git)).then_some(()));
            assert_eq!((rig.read("a.txt").as_deref(), rig.read("m.bin")), (Some("new\n"), None));
        }
        assert_eq!(rig.agent("Ada")["completion"]["step"], "merge");
        rig.sh("rm ~/hold");
        assert_merged(&rig);
    }
}

#[test]
#[ignore = "needs tests/run"]
fn a_hook_that_hangs_is_ended_and_the_message_says_whether_the_work_merged() {
    let rig = Rig::with_repository();
    rig.work("Ada", "touch new", &[]);
    rig.configure("workflow.check_timeout = 1");
    rig.script_file(".git/hooks/pre-commit", "echo Thinking; sleep 600");
    rig.fails(&["complete", "Ada"], "the pre-commit hook did not end within 1 s");
    assert_eq!(rig.commits(), ["Start"]);

    rig.configure("");
    rig.sh("rm .git/hooks/pre-commit; touch ~/hold");
    rig.script_file(".git/hooks/post-merge", HOLD);
    let (_client, hook) = approve_until_held(&rig);
    let said = rig.ok(&["complete", "Ada", "--cancel"]);
    assert!(said.starts_with("Merged into main") && said.contains("was cancelled"), "{said}");
    until("the hook has ended", || (!is_running(&hook)).then_some(()));
    rig.assert_nothing_is_left_over();
}

#[test]
#[ignore = "needs tests/run"]
fn a_stuck_trial_is_cancelled() {
    let rig = Rig::with_repository();
    rig.configure(&format!("workflow.check = '{HOLD}'"));
    rig.sh("touch ~/hold");
    rig.work("Ada", "touch new", &[]);
    until("the check runs", || rig.read("../home/pid"));
    rig.ok(&["complete", "Ada", "--cancel"]);
    assert!(rig.assessment("Ada")["output"].as_str().unwrap().ends_with("was cancelled"));
    rig.sh("rm ~/hold");
    assert!(rig.complete("Ada", &[]).starts_with("Merged"));
}

#[test]
#[ignore = "needs tests/run"]
fn a_merge_is_undone_although_the_filter_then_fails_both_ways() {
    let rig = Rig::with_repository();
    rig.sh("echo '*.bin filter=special' >.gitattributes; echo old | tee k.bin >m.bin; git add .; git commit -qm Filter");
    rig.work("Ada", "echo new | tee a.txt k.bin >m.bin", &[]);
    rig.assessment("Ada");
    rig.script_file("../home/smudge", "test ! -e ~/broken && touch ~/broken && tr a-z A-Z");
    // Only your checkout has the filter, so that the agent's files are read as before.
    rig.sh("git config extensions.worktreeConfig true; git update-index --assume-unchanged a.txt
        git config --worktree filter.special.clean 'test ! -e ~/broken && cat'
        git config --worktree filter.special.smudge '~/smudge'; git config --worktree filter.special.required true");
    rig.fails(&["complete", "Ada"], "is as it was: `git merge` failed");
    assert_eq!(rig.sh("test -e ~/broken; cat a.txt k.bin m.bin"), "one\nold\nold");
}
