//! Tasks, and what a drop does.

use crate::rig::Rig;

const WORKER: &str = r"printf '\033]7501;state=idle\007'; while read -r line; do printf '\033]7501;state=working\007\033]7501;state=done\007'; done";

fn ids(rig: &Rig, command: &[&str]) -> Vec<String> {
    rig.list(command).iter().map(|task| task["id"].as_str().unwrap().into()).collect()
}

#[test]
fn a_task_goes_from_ready_through_review_to_complete() {
    let rig = Rig::new();
    rig.ok(&["task", "add", "Schema", "--type", "Feature"]);
    let api = rig.json(&["task", "add", "API", "--after", "shop-1", "--priority", "0"]);
    assert_eq!((&api["after"][0], &api["status"]), (&"shop-1".into(), &"open".into()));
    assert_eq!(
        (ids(&rig, &["task", "ready"]), ids(&rig, &["task", "list"])),
        (vec!["shop-1".into()], vec!["shop-2".into(), "shop-1".into()])
    );

    rig.script("Ada", WORKER);
    rig.fails(&["assign", "shop-2", "Ada"], "waits for shop-1 (Schema)");
    rig.fails(&["spawn", "exec", "--task", "shop-2", "--", "cat"], "waits for shop-1");
    assert_eq!(rig.json(&["assign", "shop-1", "Ada"])["name"], "Ada");
    rig.fails(&["assign", "shop-1", "Ada", "--reuse"], "already claimed by Ada");
    assert_eq!(rig.list(&["agents", "--all"]).len(), 1);

    let (id, review) = rig.decision("review");
    assert_eq!(review["tasks_waiting"], 1);
    rig.ok(&["answer", &id, "--allow"]);
    assert_eq!(ids(&rig, &["task", "ready"]), ["shop-2"]);

    // Ada has had a task, so the next one gets a fresh agent like her.
    let fresh = rig.json(&["assign", "shop-2", "Ada"]);
    assert_ne!(fresh["name"], "Ada");
    let fresh = fresh["id"].as_str().unwrap();
    rig.wait(fresh, "review");
    assert_eq!(rig.json(&["stop", "Ada"])["stage"], "complete");
    assert_eq!(rig.json(&["stop", fresh])["task"], "shop-2", "an open task stays with a stopped agent");
    rig.ok(&["task", "release", "shop-2"]);
    assert_eq!(ids(&rig, &["task", "ready"]), ["shop-2"]);
}

#[test]
fn two_tasks_in_one_session_each_get_their_own_review() {
    let rig = Rig::new();
    rig.script("Ada", WORKER);
    for task in ["shop-1", "shop-2"] {
        rig.ok(&["task", "add", "Something"]);
        rig.ok(&["assign", task, "Ada", "--reuse"]);
    }
    let reviews =
        crate::rig::until("both wait", || Some(rig.list(&["decisions"])).filter(|open| open.len() == 2));
    assert_eq!([&reviews[0]["task"], &reviews[1]["task"]], ["shop-1", "shop-2"]);
    rig.ok(&["answer", &reviews[0]["id"].to_string(), "--allow"]);
    assert_eq!(
        (ids(&rig, &["task", "list"]), &rig.agent("Ada")["stage"]),
        (vec!["shop-2".into()], &"review".into())
    );
}

#[test]
fn a_shell_takes_no_task_and_no_prompt() {
    let rig = Rig::new();
    rig.ok(&["task", "add", "rm -r ."]);
    rig.ok(&["spawn", "shell", "--name", "Sh"]);
    for command in [
        ["assign", "shop-1", "Sh"].as_slice(),
        &["send", "Sh", "hello"],
        &["spawn", "shell", "--task", "shop-1"],
    ] {
        rig.fails(command, "as a command");
    }
    assert_eq!(ids(&rig, &["task", "ready"]), ["shop-1"]);
}

#[test]
#[ignore = "needs tests/run"]
fn a_worktree_and_a_subfolder_belong_to_their_project_and_show_their_branch() {
    let rig = Rig::new();
    let git = |script: &str| assert!(rig.program("sh", &["-ec", script]).status().unwrap().success());
    git(
        "git init -qb main; git -c user.name=t -c user.email=t@t commit -q --allow-empty -m t; git worktree add -qb fix ../fix; mkdir src ../other",
    );
    rig.ok(&["-C", "../fix", "task", "add", "From the worktree"]);
    rig.ok(&["-C", "../other", "task", "add", "Elsewhere"]);
    assert_eq!(
        (ids(&rig, &["-C", "src", "task", "list"]), ids(&rig, &["task", "list", "--all"]).len()),
        (vec!["shop-1".into()], 2)
    );

    let agent = rig.list(&["-C", "../fix", "spawn", "shell", "--name", "Sh"]).remove(0);
    assert_eq!([&agent["project"], &agent["branch"]], [rig.project.to_str().unwrap(), "fix"]);
    git("git -C ../fix switch -qc renamed");
    crate::rig::until("the branch is followed", || (rig.agent("Sh")["branch"] == "renamed").then_some(()));
}
