//! Worktrees: their set-up, the overlaps between them, and their removal.

use std::path::Path;

use serde_json::json;

use crate::rig::repository::WORKER;
use crate::rig::{Rig, is_running, until};

#[test]
#[ignore = "needs tests/run"]
fn nothing_is_removed_unasked_and_removal_lists_its_losses_and_keeps_a_ref() {
    let rig = Rig::with_repository();
    let folder = rig.work("Ada", "echo c >c.txt; git add .; git commit -qm Unmerged; echo edit >a.txt; echo new >new.txt; touch x.local", &[]);
    rig.work("Bo", "true", &[]);
    rig.fails(&["worktree", "remove", "Ada", "--force"], "still running");
    assert_eq!([&rig.json(&["pause", "Ada"])["stage"], &rig.agent("Ada")["task"]], ["paused", "shop-1"]);
    rig.ok(&["shutdown", "--agents"]);
    rig.ok(&["resume", "Ada"]);
    rig.ok(&["stop", "Ada"]);
    for (task, name) in [("shop-1", "Ada"), ("shop-2", "Bo")] {
        rig.ok(&["task", "release", task]);
        rig.ok(&["archive", name]);
    }
    let swept = rig.list(&["worktree", "sweep", "--force"]);
    assert_eq!((swept.len(), &swept[0]["agent"]), (1, &"Bo".into()));
    for loss in ["file: a.txt", "file: new.txt", " Unmerged\n", "kept for 14 days: x.local"] {
        rig.fails(&["worktree", "remove", "Ada"], loss);
    }
    assert_eq!(std::fs::read_to_string(folder.join("a.txt")).unwrap(), "edit\n");

    let removed = rig.json(&["worktree", "remove", "Ada", "--force"]);
    let recovery = removed["recovery"].as_str().unwrap();
    assert!(!folder.exists());
    assert_eq!(rig.sh(&format!("git gc -q --prune=now; git show {recovery}:a.txt {recovery}:new.txt; git log -1 --format=%s {recovery}^")), "edit\nnew\nUnmerged");
}

#[test]
#[ignore = "needs tests/run"]
fn a_projects_set_up_runs_only_once_its_very_text_is_trusted() {
    let rig = Rig::with_repository();
    let configure = |setup: &str| {
        rig.sh(&format!("mkdir -p .bridgeview; printf '[workflow]\\nsetup = \"{setup}\"\\ncopy = [\"*.local\"]' >.bridgeview/config.toml"))
    };
    rig.sh("echo secret >env.local");
    configure("cp env.local ready.local");
    assert!(!rig.work("Ada", "true", &[]).join("env.local").exists());
    rig.fails(&["complete", "Ada"], "not trusted");
    assert!(rig.ok(&["trust"]).contains("cp env.local"));
    assert!(rig.work("Bo", "true", &[]).join("ready.local").exists());

    configure("test -e ~/mended");
    rig.fails(&["auto", "1"], "not trusted");
    rig.ok(&["trust"]);
    rig.ok(&["spawn", "exec", "--name", "Cy", "--worktree", "--", "sh", "-c", WORKER]);
    rig.wait("Cy", "stopped");
    rig.wait_for_text("Cy", "the set-up command failed with code 1");
    rig.write_in_home("mended", "");
    rig.ok(&["resume", "Cy"]);
    rig.wait("Cy", "idle");
}

#[test]
#[ignore = "needs tests/run"]
fn both_agents_are_warned_of_declared_and_changed_files_until_the_task_ends() {
    let rig = Rig::with_repository();
    rig.work("Ada", "bridgeview declare 'docs/**'; echo x >a.txt", &[]);
    rig.work("Bo", "echo y >a.txt; mkdir docs; touch docs/guide.md mine.txt", &[]);
    for (name, other) in [("Ada", "Bo"), ("Bo", "Ada")] {
        rig.wait_for_field(
            name,
            "overlaps",
            json!([{ "agent": other, "kind": "text", "files": ["a.txt", "docs/guide.md"], "lines": ["a.txt:1"], "output": null }]),
        );
    }
    rig.ok(&["task", "release", "shop-1"]);
    assert_eq!(
        rig.json(&["conflicts"]),
        json!([{ "agents": ["Ada", "Bo"], "kind": "text", "files": ["a.txt"], "lines": ["a.txt:1"], "output": null }])
    );
    rig.ok(&["stop", "Ada"]);
    assert_eq!(rig.agent("Bo")["overlaps"], json!([]));
}

#[test]
#[ignore = "needs tests/run"]
fn a_fresh_agent_moves_to_the_tasks_worktree_and_one_with_a_past_stays() {
    let rig = Rig::with_repository();
    let (first, _) = (
        rig.script("Ada", WORKER),
        rig.script("Bo", "bridgeview signal working; bridgeview signal idle; cat"),
    );
    rig.wait("Ada", "idle");
    rig.wait_for_events("Bo", "signalled idle", 1);
    rig.add_job("First", "touch made", &[]);
    rig.add_job("Second", "true", &[]);
    let moved = rig.json(&["assign", "shop-1", "Ada"]);
    assert_eq!([&moved["id"], &moved["position"]], [&first["id"], &first["position"]]);
    assert!(
        Path::new(rig.wait("Ada", "review")["cwd"].as_str().unwrap()).join("made").exists()
            && rig.read("made").is_none()
    );
    until("its first process has gone", || (!is_running(&first["pid"])).then_some(()));
    assert_eq!(rig.json(&["assign", "shop-2", "Bo"])["cwd"], rig.project.to_str().unwrap());

    rig.add_job("Never started", "true", &[]);
    rig.fails(&["spawn", "exec", "--task", "shop-3", "--", "no-such-program"], "not installed");
    assert_eq!(rig.sh("git branch | wc -l; git worktree list | wc -l"), "2\n2");
}
