//! A launch that is slow, stopped or killed.

use std::fs::{File, read_to_string};
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::rig::{Rig, until};

/// Returns the `spawn` of Ada once git is in a hook that lasts until the file `~/go` exists.
fn start_slow_launch(rig: &Rig) -> Child {
    rig.script_file(
        ".git/hooks/post-checkout",
        "echo >~/in; until [ -e ~/go ] || [ ! -e ~ ]; do sleep 0.05; done",
    );
    rig.ok(&["task", "add", "Slow"]);
    let mut spawn = rig.command(&["spawn", "exec", "--name", "Ada", "--task", "shop-1", "--", "cat"]);
    let spawn = spawn.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    rig.wait_for_file("../home/in", "\n");
    spawn
}

#[track_caller]
fn assert_launch_is_undone(rig: &Rig) {
    until("Ada is gone", || rig.list(&["agents", "--all"]).is_empty().then_some(()));
    let left =
        "git branch --format='%(refname)'; git worktree list | wc -l; find \"$BRIDGEVIEW_HOME\" -name a.txt";
    assert_eq!(rig.sh(left), "refs/heads/main\n1");
    assert_eq!(rig.list(&["task", "ready"]).len(), 1);
}

#[test]
fn a_slow_launch_shows_its_step_and_holds_nothing_up() {
    let rig = Rig::with_repository();
    let mut spawn = start_slow_launch(&rig);
    let ada = rig.agent("Ada");
    assert_eq!([&ada["stage"], &ada["launching"], &ada["task"]], ["starting", "worktree", "shop-1"]);

    rig.script("Bo", "bridgeview ask --kind permission ls >../answer; cat");
    rig.ok(&["answer", &rig.decision("permission").0, "--allow"]);
    rig.wait_for_file("../answer", "allow\n");
    assert_eq!(spawn.try_wait().unwrap(), None);

    rig.sh("touch ~/go");
    assert!(spawn.wait().unwrap().success());
    let ada = rig.agent("Ada");
    assert!(ada["launching"] == json!(null) && ada["pid"].is_u64(), "{ada}");
}

/// Returns once the command has said that it waits for the launch.
#[track_caller]
fn start_waiting(rig: &Rig, arguments: &[&str]) -> Child {
    let said = rig.root.join(arguments[0]);
    let mut command = rig.command(arguments);
    let child = command.stdout(Stdio::piped()).stderr(File::create(&said).unwrap()).spawn().unwrap();
    let said = until("it says something", || read_to_string(&said).ok().filter(|said| said.ends_with('\n')));
    assert!(said.contains("waiting for Ada to start: creating the worktree"), "{said}");
    child
}

#[test]
fn commands_for_a_pane_wait_for_its_launch() {
    let rig = Rig::with_repository();
    let mut spawn = start_slow_launch(&rig);
    let screen = start_waiting(&rig, &["screen", "Ada", "--json"]);
    let mut keys = start_waiting(&rig, &["keys", "Ada", "--text", "typed early"]);
    rig.sh("touch ~/go");
    let screen: Value = serde_json::from_slice(&screen.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!([&screen["columns"], &screen["rows"]], [120, 40]);
    assert!(keys.wait().unwrap().success() && spawn.wait().unwrap().success());
    rig.wait_for_text("Ada", "typed early");
}

#[test]
fn a_stop_undoes_a_launch() {
    let rig = Rig::with_repository();
    let spawn = start_slow_launch(&rig);
    let mut screen = start_waiting(&rig, &["screen", "Ada"]);
    rig.ok(&["stop", "Ada"]);
    assert!(!screen.wait().unwrap().success());
    rig.wait_for_file(
        "../screen",
        "bridgeview: waiting for Ada to start: creating the worktree\nbridgeview: Ada did not start: the agent is gone\n",
    );
    let said = String::from_utf8(spawn.wait_with_output().unwrap().stderr).unwrap();
    assert!(said.contains("the launch was stopped"), "{said}");
    assert_launch_is_undone(&rig);
}

#[test]
fn the_next_supervisor_undoes_a_launch_that_was_killed() {
    let rig = Rig::with_repository();
    let mut spawn = start_slow_launch(&rig);
    rig.kill_supervisor();
    assert!(!spawn.wait().unwrap().success());
    rig.wait_for_problem("The launch of Ada was interrupted");
    rig.sh("touch ~/go");
    assert_launch_is_undone(&rig);
}

#[test]
fn launches_in_one_repository_run_side_by_side() {
    let rig = Rig::with_repository();
    rig.ok(&["status"]);
    std::thread::scope(|scope| {
        for _ in 0..12 {
            scope.spawn(|| rig.ok(&["spawn", "exec", "--worktree", "--", "cat"]));
        }
    });
    assert_eq!(rig.sh("git worktree list | wc -l"), "13");
    assert_eq!(rig.json(&["status"])["problems"], json!([]));
}
