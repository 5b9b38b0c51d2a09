//! Tasks, and what a drop does.

use bridgeview_api::requests::{AddProject, DeleteTask, RemoveProject, RestoreTask};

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

    assert_eq!(rig.agent("Ada")["stage"], "complete");

    // Ada has had a task, so the next one gets a fresh agent like her.
    let fresh = rig.json(&["assign", "shop-2", "Ada"]);
    assert_ne!(fresh["name"], "Ada");
    let fresh = fresh["id"].as_str().unwrap();
    rig.wait(fresh, "review");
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
    rig.ok(&["-C", "../other", "task", "add", "ExternalSession"]);
    assert_eq!(
        (ids(&rig, &["-C", "src", "task", "list"]), ids(&rig, &["task", "list", "--all"]).len()),
        (vec!["shop-1".into()], 2)
    );

    let agent = rig.list(&["-C", "../fix", "spawn", "shell", "--name", "Sh"]).remove(0);
    assert_eq!([&agent["project"], &agent["branch"]], [rig.project.to_str().unwrap(), "fix"]);
    git("git -C ../fix switch -qc renamed");
    crate::rig::until("the branch is followed", || (rig.agent("Sh")["branch"] == "renamed").then_some(()));
}

#[test]
fn fifty_concurrent_claims_have_one_winner() {
    let rig = Rig::new();
    rig.ok(&["task", "add", "Prize"]);
    let racer = "until [ -e go ]; do sleep 0.2; done; bridgeview claim shop-1 >/dev/null 2>>refusals; echo $? >>codes; cat";
    rig.ok(&["spawn", "exec", "--count", "50", "--", "sh", "-c", racer]);
    rig.sh("touch go");
    let codes =
        crate::rig::until("all have tried", || rig.read("codes").filter(|codes| codes.lines().count() == 50));
    let holders: Vec<_> =
        rig.list(&["agents"]).into_iter().filter(|agent| agent["task"] == "shop-1").collect();
    assert_eq!((codes.matches('0').count(), holders.len()), (1, 1));
    assert_eq!(
        rig.read("refusals")
            .unwrap()
            .matches(&format!("already claimed by {}", holders[0]["name"].as_str().unwrap()))
            .count(),
        49
    );
}

#[test]
fn tasks_are_edited_linked_found_and_carried_to_another_home() {
    let rig = Rig::new();
    rig.ok(&["task", "add", "Schema"]);
    rig.ok(&["task", "add", "Billing", "--type", "epic", "--after", "shop-1"]);
    rig.ok(&[
        "task",
        "add",
        "Invoices",
        "--parent",
        "shop-2",
        "--label",
        "API,money",
        "--files",
        "src/{a,b}.rs",
    ]);
    rig.ok(&["task", "comment", "shop-3", "Größe: 100% 'quoted'"]);
    rig.fails(&["task", "dep", "add", "shop-1", "shop-3"], "shop-3 is part of shop-2");
    assert_eq!(ids(&rig, &["task", "ready"]), ["shop-1"]);
    assert!(
        rig.ok(&["task", "dep", "tree"])
            .starts_with("shop-2  Billing  [waits for shop-1, shop-3]\n  shop-1  Schema")
    );
    rig.ok(&["task", "dep", "remove", "shop-2", "shop-1"]);
    rig.ok(&["task", "edit", "shop-1", "--block", "--title", "Tables"]);
    assert_eq!(ids(&rig, &["task", "ready"]), ["shop-3"]);
    rig.ok(&["task", "close", "shop-3"]);
    assert_eq!(ids(&rig, &["task", "search", "GRÖßE", "100%", "label:api"]), ["shop-3"]);
    rig.ok(&["task", "reopen", "shop-3"]);

    let other = Rig::new();
    std::fs::write(other.project.join("tasks.jsonl"), rig.ok(&["task", "export"]) + "{broken\n").unwrap();
    for (imported, unchanged) in [(3, 0), (0, 3)] {
        let report = other.json(&["task", "import", "tasks.jsonl"]);
        assert_eq!([&report["imported"], &report["unchanged"]], [imported, unchanged]);
        assert!(report["skipped"][0].as_str().unwrap().starts_with("line 4"));
    }
    let exported = |rig: &Rig| rig.ok(&["task", "export"]).replace(rig.project.to_str().unwrap(), "");
    assert_eq!(exported(&other), exported(&rig));
}

#[test]
fn a_deleted_task_is_restored_with_what_waits_for_it_and_its_id_is_not_reused() {
    let rig = Rig::new();
    rig.ok(&["task", "add", "First"]);
    rig.ok(&["task", "add", "Second", "--after", "shop-1", "--label", "api"]);
    rig.ok(&["task", "add", "Third", "--after", "shop-2"]);
    let before = ["shop-2", "shop-3"].map(|id| rig.json(&["task", "show", id]));
    let deleted = ["shop-2", "shop-3"].map(|id| rig.request(DeleteTask { task: id.into() }).unwrap());
    assert_eq!(rig.list(&["task", "list", "--all"]).len(), 1);
    assert_eq!(rig.json(&["task", "add", "Fourth"])["id"], "shop-4");
    deleted.into_iter().rev().for_each(|deleted| drop(rig.request(RestoreTask { deleted }).unwrap()));
    for task in before {
        let now = rig.json(&["task", "show", task["id"].as_str().unwrap()]);
        for field in ["title", "after", "waits_for", "labels", "created_at"] {
            assert_eq!(now[field], task[field], "{field}");
        }
    }
}

#[test]
fn a_project_is_removed_only_without_running_agents_and_keeps_its_tasks() {
    let rig = Rig::new();
    let project = || rig.project.to_str().unwrap().into();
    rig.ok(&["task", "add", "Kept"]);
    rig.script("Ada", "cat");
    assert!(rig.request(RemoveProject { project: project() }).unwrap_err().to_string().contains("Ada"));
    rig.ok(&["stop", "Ada"]);
    rig.request(RemoveProject { project: project() }).unwrap();
    rig.request(AddProject { project: project() }).unwrap();
    assert_eq!(rig.list(&["task", "list"])[0]["title"], "Kept");
}
