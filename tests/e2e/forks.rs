//! Forks and slash commands, with each real CLI that can fork.

use std::path::Path;

use bridgeview_api::requests::SendSlashCommand;

use crate::rig::{Rig, until};

fn fork_and_compact(kind: &str, set_up: fn(&mut Rig), arguments: &[&str], is_compacting: &str) {
    let mut rig = Rig::with_repository();
    set_up(&mut rig);
    rig.ok(&[&["spawn", kind, "--name", "Ada", "--worktree", "--"], arguments].concat());
    rig.ok(&["send", "Ada", "remember the walrus", "--wait"]);
    let ada = rig.wait("Ada", "idle");
    let in_adas = |script: &str| rig.sh(&format!("cd ../it*/worktrees/shop/ada-*; {script}"));
    let status = in_adas(
        "echo more >>a.txt; git commit -qam Hers; rm b.txt; touch new kept.local; git add -f kept.local; git status --porcelain",
    );

    let fork = rig.json(&["fork", "Ada"]);
    let name = fork["name"].as_str().unwrap();
    assert_eq!(rig.diff_paths(name), ["a.txt", "b.txt", "kept.local", "new"]);
    assert_eq!(in_adas("git status --porcelain"), status);
    rig.ok(&["send", name, "only in the fork", "--wait"]);
    let request = rig.request_with("only in the fork");
    let fork = rig.wait(name, "idle");
    let folder = Path::new(fork["cwd"].as_str().unwrap()).file_name().unwrap().to_str().unwrap();
    assert!(request.contains("remember the walrus") && request.contains(folder));
    assert_ne!(fork["session_id"], ada["session_id"]);
    rig.ok(&["send", "Ada", "only in the original", "--wait"]);
    assert!(!rig.request_with("only in the original").contains("only in the fork"));
    rig.wait("Ada", "idle");

    rig.request(SendSlashCommand { agent: "Ada".into(), text: "/compact".into() }).unwrap();
    until("the command has run", || rig.read("../model.jsonl").filter(|log| log.contains(is_compacting)));
    rig.ok(&["send", "Ada", "after the command", "--wait"]);
    rig.request_with("after the command");
}

#[test]
#[ignore = "needs tests/run"]
fn claude_code_forks_and_takes_a_slash_command() {
    fork_and_compact(
        "claude",
        |rig| rig.add_claude(true),
        &["--permission-mode", "manual"],
        "create a detailed summary",
    );
}

#[test]
#[ignore = "needs tests/run"]
fn codex_forks_and_takes_a_slash_command() {
    fork_and_compact(
        "codex",
        Rig::add_codex,
        &["--sandbox", "workspace-write"],
        "CONTEXT CHECKPOINT COMPACTION",
    );
}

#[test]
#[ignore = "needs tests/run"]
fn opencode_forks_and_takes_a_slash_command() {
    fork_and_compact("opencode", Rig::add_opencode, &[], "anchored summary");
}

#[test]
#[ignore = "needs tests/run"]
fn a_fork_from_the_checkout_leaves_the_users_files_there_and_says_so() {
    let mut rig = Rig::with_repository();
    rig.add_claude(true);
    rig.start_claude("acceptEdits");
    rig.ok(&["send", "Ada", "MOCK_WRITE", "--wait"]);
    rig.wait("Ada", "idle");
    let hers = rig.diff_paths("Ada");
    rig.sh("touch private.txt");
    let fork = rig.json(&["fork", "Ada"]);
    assert!(hers.len() == 1 && rig.diff_paths(fork["name"].as_str().unwrap()) == hers);
    rig.wait_for_problem("lacks the changes in private.txt");
}
