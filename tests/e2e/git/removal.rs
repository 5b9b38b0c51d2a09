//! What is left when a worktree goes.

use std::path::Path;

use serde_json::{Value, json};

use crate::rig::{Guarded, Rig, is_running, until};

#[test]
#[ignore = "needs tests/run"]
fn ignored_files_are_kept_and_only_large_folders_that_were_named_are_deleted() {
    let rig = Rig::with_repository();
    rig.configure("[workflow]\ncopy = ['*.local']\ncheck = 'if [ -e ~/grow ]; then truncate -s 30M \"$(cat ~/grow)/dist/bundle\"; fi'");
    rig.sh("printf 'node_modules/\\ndist/\\ndata/\\n' >>.gitignore; git commit -qam Ignore; echo same >same.local; echo old >edited.local");
    let script = "touch new; echo new >edited.local; mkdir node_modules dist data; truncate -s 30M node_modules/big data/big; touch dist/bundle";
    let folder = rig.work("Ada", script, &[]);
    assert_eq!(rig.assessment("Ada")["deletes"], json!(["node_modules"]));
    let diff = rig.finish(&["diff", "Ada"]);
    assert!(
        String::from_utf8(diff.stderr)
            .unwrap()
            .contains("deletes these large folders for good: node_modules\n")
    );

    rig.write_in_home("grow", folder.to_str().unwrap());
    let agent = rig.json(&["complete", "Ada"]);
    let saved = agent["worktree"]["saved"].as_str().unwrap();
    let outcome = agent["completion"]["outcome"].as_str().unwrap();
    assert!(
        outcome.ends_with(&format!("Kept for 14 days in {saved}: data/big, dist/bundle, edited.local")),
        "{outcome}"
    );
    assert_eq!(std::fs::read_to_string(Path::new(saved).join("edited.local")).unwrap(), "new\n");
    rig.assert_nothing_is_left_over();

    rig.ok(&["shutdown"]);
    rig.sh("touch -d '15 days ago' ../it*/worktrees/_removed/*");
    rig.ok(&["status"]);
    until("the next supervisor has deleted it", || (!Path::new(saved).exists()).then_some(()));
}

#[test]
#[ignore = "needs tests/run"]
fn a_worktree_stays_if_it_has_more_than_was_merged_or_is_locked() {
    for (after_the_merge, reason) in [
        ("git update-index --assume-unchanged a.txt; echo late >a.txt", "a.txt changed after the approval"),
        ("git init -q inner; touch inner/x", "inner has work that exists nowhere else"),
        ("git worktree lock .", "it is locked"),
    ] {
        let rig = Rig::with_repository();
        let folder = rig.work("Ada", "touch new", &[]);
        rig.script_file(".git/hooks/post-merge", &format!("cd ../it*/worktrees/shop/*; {after_the_merge}"));
        let outcome = rig.complete("Ada", &[]);
        assert!(outcome.contains(reason) && folder.join("new").exists(), "{outcome}");
    }
}

#[test]
#[ignore = "needs tests/run"]
fn a_forced_removal_keeps_a_nested_repository_and_a_resume_gets_the_uncommitted_files_back() {
    let rig = Rig::with_repository();
    rig.script_file(".git/hooks/post-checkout", "touch made");
    let folder = rig.work("Ada", "echo edit >a.txt; git init -q lib.local; cd lib.local; touch x; git add .; git commit -qm Inner; cd ..", &[]);
    rig.ok(&["pause", "Ada"]);
    let removed = rig.json(&["worktree", "remove", "Ada", "--force"]);
    assert!(!folder.exists());
    let inner = Path::new(removed["saved"].as_str().unwrap()).join("lib.local");
    let git = |folder: &Path, words: &[&str]| {
        rig.program("git", words).current_dir(folder).output().unwrap().stdout
    };
    assert_eq!(git(&inner, &["log", "--format=%s"]), b"Inner\n");

    rig.ok(&["resume", "Ada"]);
    assert_eq!(rig.diff_paths("Ada"), ["a.txt"]);
    assert_eq!(git(&folder, &["log", "--format=%s"]), b"Start\n");
}

#[test]
#[ignore = "needs tests/run"]
fn what_the_agent_left_running_is_ended_and_the_users_process_is_only_named() {
    let rig = Rig::with_repository();
    let server =
        r#"touch new; setsid -f sh -c 'trap "" TERM; echo $$ >~/pid; exec sleep 600' >/dev/null 2>&1"#;
    let folder = rig.work("Ada", server, &[]);
    let server: Value = until("the server runs", || rig.read("../home/pid")?.trim().parse().ok());
    let users = Guarded(rig.program("sleep", &["700"]).current_dir(&folder).spawn().unwrap());
    let outcome = rig.complete("Ada", &[]);
    let expected = format!(
        "Ended what it left running: `sleep 600` ({server}). Still running in its folder: `sleep 700` ({})",
        users.0.id()
    );
    assert!(outcome.ends_with(&expected), "{outcome}");
    until("the server has ended", || (!is_running(&server)).then_some(()));
    assert!(is_running(&users.0.id().into()) && !folder.exists());
}

#[test]
#[ignore = "needs tests/run"]
fn what_a_filter_drops_is_kept_and_a_copy_of_the_users_file_is_not() {
    let rig = Rig::with_repository();
    rig.configure("[workflow]\ncopy = ['keys.local']");
    rig.sh("git config filter.strip.clean 'grep -v output'; echo '*.nb filter=strip' >.gitattributes; echo code >old.nb
        git add .; git commit -qm Filter; mkdir keys.local; echo secret | tee keys.local/same >keys.local/edited");
    rig.work("Ada", "(echo code; echo output) >new.nb; echo more >>keys.local/edited", &[]);
    let outcome = rig.complete("Ada", &[]);
    assert!(outcome.ends_with(": keys.local/edited, new.nb"), "{outcome}");
}
