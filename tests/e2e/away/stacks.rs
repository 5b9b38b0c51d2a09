//! Tasks that start on their parents' checked but unapproved work.

use serde_json::json;

use super::{agent_on, count_events, passes, start_auto, wait_for_pause};
use crate::rig::{Rig, until};

/// Each job is a task that waits for the one before it. Returns the agents of the first `started`.
fn chain(rig: &Rig, depth: usize, jobs: &[&str], started: usize) -> Vec<String> {
    rig.configure(&format!("[workflow]\nstack = {depth}\ncheck = 'cat *.txt | xargs >>~/checks'"));
    let mut last = rig.add_job("Step", jobs[0], &[]);
    for job in &jobs[1..] {
        last = rig.add_job("Step", &format!("{job} #"), &["--after", &last]);
    }
    start_auto(rig, "2");
    (1..=started).map(|number| agent_on(rig, &format!("shop-{number}"), passes)).collect()
}

fn read_in(rig: &Rig, name: &str, file: &str) -> Option<String> {
    rig.read(&format!("{}/{file}", rig.agent(name)["cwd"].as_str().unwrap()))
}

#[track_caller]
fn wait_for_check(rig: &Rig, contents: &str) {
    until(&format!("{contents:?} is checked"), || {
        rig.read("../home/checks")?.lines().any(|line| line == contents).then_some(())
    });
}

#[test]
fn a_child_shows_its_own_change_and_merges_after_its_parent_up_to_the_depth() {
    let rig = Rig::with_repository();
    let jobs = ["echo 1 >c.txt", "echo 2 >>c.txt; cp c.txt d.txt", "cp d.txt e.txt", "cp e.txt f.txt"];
    let names = chain(&rig, 2, &jobs, 3);
    assert_eq!(rig.agent(&names[2])["stacked_on"], json!(["shop-2"]));
    let paths = Vec::from_iter(names.iter().map(|name| rig.diff_paths(name).join(" ")));
    assert_eq!(paths, ["c.txt", "c.txt d.txt", "e.txt"]);
    assert_eq!((rig.list(&["conflicts"]).len(), rig.commits().len()), (0, 1));
    rig.fails(&["complete", &names[1]], &format!("approve {} first", names[0]));
    assert_eq!(count_events(&rig, "task claimed"), 3);

    rig.complete(&names[0], &[]);
    let last = agent_on(&rig, "shop-4", passes);
    assert_eq!(rig.diff_paths(&names[1]), ["c.txt", "d.txt"]);
    [&names[1], &names[2], &last].iter().for_each(|name| _ = rig.complete(name, &[]));
    assert_eq!(
        rig.sh("git log --reverse --format=%s --name-only -4 | xargs; cat f.txt"),
        "shop-1: Step c.txt shop-2: Step c.txt d.txt shop-3: Step e.txt shop-4: Step f.txt\n1\n2"
    );
    rig.assert_nothing_is_left_over();
    assert_eq!(count_events(&rig, "rebased"), 0);
}

#[test]
fn nothing_starts_on_work_that_fails_or_without_the_setting() {
    for settings in ["stack = 1\ncheck = 'test ! -e c.txt'", ""] {
        let rig = Rig::with_repository();
        rig.configure(&format!("[workflow]\n{settings}"));
        rig.add_job("Parent", "touch c.txt", &[]);
        rig.add_job("Child", "true", &["--after", "shop-1", "--priority", "0"]);
        start_auto(&rig, "1");
        agent_on(&rig, "shop-1", |agent| passes(agent) || agent["fix_attempt"]["is_exhausted"] == true);
        rig.add_job("Other", "touch d.txt", &["--priority", "4"]);
        agent_on(&rig, "shop-3", passes);
        assert_eq!(count_events(&rig, "task claimed"), 2);
    }
}

#[test]
fn a_change_to_the_parent_rebases_and_checks_all_that_is_built_on_it() {
    let rig = Rig::with_repository();
    let jobs = ["echo old >c.txt", "echo d >d.txt; git add d.txt; git commit -qm Own", "echo e >e.txt"];
    let names = chain(&rig, 2, &jobs, 3);
    rig.work_on(&names[0], "echo new >c.txt");
    wait_for_check(&rig, "one two new d e");
    assert_eq!(read_in(&rig, &names[2], "c.txt").unwrap(), "new\n");
    assert_eq!([rig.diff_paths(&names[1]), rig.diff_paths(&names[2])], [["d.txt"], ["e.txt"]]);
    names.iter().for_each(|name| _ = rig.complete(name, &[]));
    assert_eq!((rig.commits().len(), rig.sh("cat *.txt | xargs")), (4, "one two new d e".into()));
    rig.assert_nothing_is_left_over();
}

#[test]
fn a_rebase_that_conflicts_goes_to_the_childs_agent_and_loses_nothing() {
    for target in ["refs/worktree/stack", "main"] {
        let rig = Rig::with_repository();
        let names = chain(&rig, 1, &["echo old >c.txt", "echo child >c.txt"], 2);
        rig.work_on(&names[0], "echo new >c.txt; echo parent >p.txt");
        agent_on(&rig, "shop-2", |agent| agent["fix_attempt"]["is_exhausted"] == true);
        let failure = rig.assessment(&names[1])["output"].to_string();
        assert!(failure.contains("conflicts with refs/worktree/stack in c.txt"), "{failure}");
        assert_eq!(read_in(&rig, &names[1], "c.txt").unwrap(), "child\n");
        if target == "main" {
            rig.complete(&names[0], &[]);
            rig.fails(&["complete", &names[1]], "conflicts with main in c.txt");
        }
        rig.work_on(
            &names[1],
            &format!("git commit -qam Mine; git merge --no-edit -X ours {target}; echo both >c.txt"),
        );
        agent_on(&rig, "shop-2", passes);
        assert_eq!(rig.diff_paths(&names[1]), ["c.txt"]);
        names[usize::from(target == "main")..].iter().for_each(|name| _ = rig.complete(name, &[]));
        assert_eq!(rig.sh("cat c.txt p.txt; git show --format= --name-only"), "both\nparent\nc.txt");
    }
}

#[test]
fn when_the_parent_is_dropped_the_user_decides_about_its_work() {
    for (options, files) in [(&[][..], "d.txt"), (&["--keep"], "c.txt d.txt")] {
        let rig = Rig::with_repository();
        let names = chain(&rig, 1, &["echo c >c.txt", "echo d >d.txt"], 2);
        rig.configure("[workflow]\nstack = 1\ncommits = 'keep'");
        rig.fails(&["unstack", &names[1]], "no dropped task");
        rig.ok(&["task", "close", "shop-1"]);
        rig.wait_for_field(&names[1], "dropped_parent", "shop-1");
        rig.fails(&["complete", &names[1]], "bridgeview unstack");
        assert_eq!(read_in(&rig, &names[1], "c.txt").unwrap(), "c\n");
        rig.ok(&[&["unstack", &names[1]], options].concat());
        agent_on(&rig, "shop-2", passes);
        assert_eq!(rig.diff_paths(&names[1]).join(" "), files);
        rig.complete(&names[1], &[]);
        assert_eq!(rig.sh("git show --format= --name-only | xargs"), files);
        assert_eq!(rig.commits(), ["Start", "shop-2: Step"]);
    }
}

#[test]
fn a_task_with_two_parents_starts_on_both_and_keeps_only_its_own_commits() {
    let rig = Rig::with_repository();
    rig.configure("[workflow]\nstack = 1\ncommits = 'keep'");
    let commit = |file: &str| format!("git add {file}; git commit -qm {file}");
    rig.add_job("Left", &format!("echo l >l; {}", commit("l")), &[]);
    rig.add_job("Right", &format!("echo r >r; {}", commit("r")), &[]);
    rig.add_job(
        "Both",
        &format!("cat l r >both; {}", commit("both")),
        &["--after", "shop-1", "--after", "shop-2"],
    );
    start_auto(&rig, "2");
    let names = ["shop-2", "shop-1", "shop-3"].map(|task| agent_on(&rig, task, passes));
    assert_eq!(rig.diff_paths(&names[2]), ["both"]);
    names.iter().for_each(|name| _ = rig.complete(name, &[]));
    assert_eq!(
        rig.sh("git log --no-merges --format=%s | LC_ALL=C sort | xargs; cat both"),
        "Start both l r\nl\nr"
    );
}

#[track_caller]
fn wait_for_failure(rig: &Rig, task: &str, cause: &str) {
    agent_on(rig, task, |agent| agent["assessment"]["output"].as_str().is_some_and(|it| it.contains(cause)));
}

#[test]
fn work_whose_parents_have_come_to_conflict_fails_until_it_can_be_rebased() {
    let rig = Rig::with_repository();
    rig.configure("[workflow]\nstack = 1");
    rig.add_job("Left", "echo left >a.txt", &[]);
    rig.add_job("Right", "echo right >b.txt", &[]);
    rig.add_job("Both", "touch both", &["--after", "shop-1", "--after", "shop-2"]);
    start_auto(&rig, "2");
    let [left, both] = ["shop-1", "shop-3"].map(|task| agent_on(&rig, task, passes));
    rig.work_on(&left, "echo left >b.txt");
    wait_for_failure(&rig, "shop-3", "could not be rebased");
    rig.work_on(&both, "true");
    assert_eq!(rig.assessment(&both)["passed"], false);
    rig.work_on(&left, "git checkout b.txt; echo new >a.txt");
    agent_on(&rig, "shop-3", passes);
    assert_eq!(read_in(&rig, &both, "a.txt").unwrap(), "new\n");
}

#[test]
fn a_rebase_that_finds_the_index_locked_changes_nothing_and_is_tried_again() {
    let rig = Rig::with_repository();
    let names = chain(&rig, 1, &["echo old >c.txt", "echo d >d.txt"], 2);
    let in_child = |script: &str| rig.sh(&format!("cd {}; {script}", quoted(&rig.agent(&names[1])["cwd"])));
    in_child(r#"touch "$(git rev-parse --git-path index.lock)""#);
    rig.work_on(&names[0], "echo new >c.txt");
    wait_for_failure(&rig, "shop-2", "could not be rebased");
    in_child(r#"rm "$(git rev-parse --git-path index.lock)""#);
    assert_eq!(in_child("git status --porcelain; cat c.txt"), "?? d.txt\nold");
    rig.work_on(&names[1], "true");
    agent_on(&rig, "shop-2", passes);
    assert_eq!(in_child("git status --porcelain; cat c.txt"), "?? d.txt\nnew");
}

fn quoted(path: &serde_json::Value) -> String {
    format!("'{}'", path.as_str().unwrap().replace('\'', r"'\''"))
}

#[test]
fn a_parent_that_conflicts_with_the_base_is_a_pause_with_its_reason() {
    let rig = Rig::with_repository();
    chain(&rig, 1, &["echo parent >a.txt"], 1);
    rig.sh("echo mine >a.txt; git commit -qam Mine");
    rig.add_job("Child", "touch child", &["--after", "shop-1"]);
    wait_for_pause(&rig, "shop-2 cannot start on the work of shop-1, which conflicts");
    rig.sh("git revert --no-edit HEAD");
    agent_on(&rig, "shop-2", passes);
    assert_eq!(count_events(&rig, "auto mode paused"), 1);
}

#[test]
fn a_parent_with_no_change_holds_nothing_up() {
    let rig = Rig::with_repository();
    chain(&rig, 2, &["true", "echo c >c.txt", "echo d >d.txt"], 0);
    let [middle, last] = ["shop-2", "shop-3"].map(|task| agent_on(&rig, task, passes));
    rig.work_on(&middle, "rm c.txt");
    wait_for_check(&rig, "one two d");
    for name in [agent_on(&rig, "shop-1", |_| true), middle, last] {
        rig.complete(&name, &[]);
    }
    assert_eq!(rig.sh("git log --format=%s --name-only -1 | xargs"), "shop-3: Step d.txt");
    rig.assert_nothing_is_left_over();
}
