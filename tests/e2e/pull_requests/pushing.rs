//! What an approval pushes. The remote is a folder, and so stands for any other forge than GitHub.

use crate::rig::Rig;

fn with_remote(settings: &str) -> Rig {
    let rig = Rig::with_repository();
    rig.configure(&format!("[workflow]\nfinish = 'pull_request'\n{settings}"));
    rig.add_remote();
    rig
}

/// The subjects and files of the pull request's commits, newest first.
fn pushed(rig: &Rig) -> String {
    rig.sh("git -C ../origin log --format=%s --name-only --branches='bridgeview/*' --not main | grep .")
}

#[test]
#[ignore = "needs tests/run"]
fn a_pull_request_holds_only_the_tasks_work_and_nothing_is_committed_to_the_base() {
    for (settings, place, work, subject) in [
        ("", "--worktree", "true", "shop-1: Work of Ada"),
        ("commits = 'keep'", "--worktree", "git add .; git commit -qm Hers", "Hers"),
        ("", "--no-worktree", "bridgeview declare hers", "shop-1: Work of Ada"),
    ] {
        let rig = with_remote(settings);
        rig.sh("touch private; git add .; git commit -qm Unpushed");
        rig.work("Ada", &format!("touch hers; {work}"), &[place]);
        assert!(rig.complete("Ada", &[]).starts_with("Pushed origin/bridgeview/"));
        assert_eq!(pushed(&rig), format!("{subject}\nhers"));
        assert_eq!(rig.commits(), ["Start", "Unpushed"]);
    }
}

#[test]
#[ignore = "needs tests/run"]
fn a_later_push_goes_on_top_of_what_others_have_pushed() {
    let rig = with_remote("");
    rig.work("Ada", "echo one >hers", &[]);
    rig.complete("Ada", &["--keep-session"]);
    let branch = rig.agent("Ada")["branch"].as_str().unwrap().to_owned();
    let review = |script: &str| {
        rig.sh(&format!("cd ../mate; git pull -q; {script}; git add .; git commit -qm Suggestion; git push -q; git -C ../shop fetch -q"))
    };
    rig.sh(&format!("git clone -q -b {branch} ../origin ../mate"));
    review("touch theirs");
    rig.work_on("Ada", "echo two >hers");
    rig.complete("Ada", &[]);
    assert_eq!(pushed(&rig), "shop-1: Work of Ada\nhers\nSuggestion\ntheirs\nshop-1: Work of Ada\nhers");

    review("echo theirs >hers");
    rig.work_on("Ada", "echo three >hers");
    rig.fails(&["complete", "Ada"], &format!("conflicts with origin/{branch} in hers"));
    rig.work_on("Ada", &format!("git commit -qam Three; git merge -q -X ours --no-edit origin/{branch}"));
    assert_eq!(rig.diff_paths("Ada"), ["hers"]);
    rig.complete("Ada", &[]);
    assert_eq!(rig.sh(&format!("git -C ../origin show {branch}:hers")), "three");
    assert_eq!(pushed(&rig).matches("Suggestion").count(), 2);
}

#[test]
#[ignore = "needs tests/run"]
fn pre_push_sees_the_work_that_is_pushed_and_its_refusal_is_shown() {
    let rig = with_remote("");
    rig.script_file(
        ".git/hooks/pre-push",
        r#"read -r _ commit _; test "$commit" = "$(git rev-parse HEAD)" && ! grep -r BROKEN ."#,
    );
    rig.sh("echo BROKEN >mine");
    rig.work("Ada", "echo BROKEN >hers", &[]);
    rig.fails(&["complete", "Ada"], "./hers:BROKEN");
    rig.work_on("Ada", "echo sound >hers");
    rig.ok(&["diff", "Ada"]);
    rig.complete("Ada", &[]);
    assert_eq!(pushed(&rig), "shop-1: Work of Ada\nhers");
}

#[test]
#[ignore = "needs tests/run"]
fn a_base_that_the_remote_lacks_is_named() {
    let rig = with_remote("");
    rig.sh("git switch -qc local");
    rig.work("Ada", "touch hers", &[]);
    rig.fails(&["complete", "Ada"], "origin has no branch local");
    rig.complete("Ada", &["--onto", "main"]);
    assert_eq!(rig.agent("Ada")["pull_request"]["base"]["name"], "main");
}

#[test]
#[ignore = "needs tests/run"]
fn what_the_agent_pushed_and_took_back_does_not_stay_in_the_pull_request() {
    let rig = with_remote("");
    rig.work("Ada", "echo debug >debug; git add .; git commit -qm Debug; git push -q ~/../origin HEAD; git reset -q --hard HEAD~; touch hers", &[]);
    rig.complete("Ada", &[]);
    assert_eq!(pushed(&rig), "shop-1: Work of Ada\ndebug\nhers\nDebug\ndebug");
}

#[test]
#[ignore = "needs tests/run"]
fn lfs_files_are_uploaded_with_or_without_hooks() {
    for options in [&[][..], &["--no-verify"]] {
        let rig = with_remote("");
        rig.sh("git remote set-url origin file://$PWD/../origin; git lfs install; git lfs track '*.big'; git add .; git commit -qm LFS; git push -q origin main");
        rig.work("Ada", "echo large >data.big", &[]);
        rig.complete("Ada", options);
        assert_eq!(rig.sh("find ../origin/lfs/objects -type f -exec cat {} +"), "large");
    }
}

#[test]
#[ignore = "needs tests/run"]
fn what_an_agent_committed_in_a_shared_checkout_is_not_closed_unasked() {
    let rig = with_remote("");
    rig.work("Ada", "touch hers; git add .; git commit -qm Hers", &["--no-worktree"]);
    rig.fails(&["complete", "Ada"], "files changed while Ada worked: hers");
}

#[test]
#[ignore = "needs tests/run"]
fn nothing_is_pushed_to_the_default_branch_or_to_a_strangers_of_the_same_name() {
    let rig = with_remote("");
    rig.sh("git switch -qc feature; git push -q origin feature; git -C ../origin symbolic-ref HEAD refs/heads/main; git -C ../origin branch fix main");
    for (name, branch, cause) in
        [("Ada", "main", "default branch"), ("Bo", "fix", "another branch named fix")]
    {
        rig.work(name, "touch new", &["--branch", branch]);
        rig.fails(&["complete", name], cause);
    }
    assert_eq!(rig.sh("git -C ../origin log --all --format=%s"), "Start");
}

#[test]
#[ignore = "needs tests/run"]
fn on_another_forge_the_task_closes_when_the_base_has_the_work() {
    for merge in [
        "git merge -q --ff-only $B",
        "git merge -q --no-ff --no-edit $B",
        "git merge -q --squash $B; git commit -qm Squash; echo later >hers; git commit -qam Later",
    ] {
        let rig = with_remote("");
        rig.work("Ada", "echo one >hers", &[]);
        assert!(rig.complete("Ada", &[]).contains("origin is not on GitHub"));
        rig.work_on("Ada", "touch more");
        rig.complete("Ada", &[]);
        rig.fails(&["pr", "merge", "Ada"], "do that on your forge");
        let branch = rig.refreshed("Ada")["branch"]["name"].as_str().unwrap().to_owned();
        assert_eq!(rig.json(&["task", "show", "shop-1"])["status"], "in_progress");
        rig.sh(&format!("git clone -q ../origin ../mate; cd ../mate; B=origin/{branch}; {merge}; git push -q origin main :{branch}"));
        assert_eq!(rig.refreshed("Ada")["state"], "merged", "{merge}");
        rig.assert_nothing_is_left_over();
        assert_eq!(rig.json(&["task", "diff", "shop-1"])["files"].as_array().unwrap().len(), 2, "{merge}");
    }
}

#[test]
#[ignore = "needs tests/run"]
fn a_fix_from_a_shared_checkout_goes_into_the_same_branch_and_takes_nothing_out() {
    let rig = with_remote("");
    rig.work("Ada", "echo one >hers; touch other; bridgeview declare hers other", &["--no-worktree"]);
    rig.complete("Ada", &[]);
    rig.work_on("Ada", "echo two >hers; rm other; bridgeview declare hers");
    rig.complete("Ada", &[]);
    assert_eq!(pushed(&rig), "shop-1: Work of Ada\nhers\nshop-1: Work of Ada\nhers\nother");
}

#[test]
#[ignore = "needs tests/run"]
fn a_worktree_starts_from_the_fetched_base_or_from_the_last_one_when_offline() {
    let rig = with_remote("");
    rig.sh("touch mine; git add .; git commit -qm Mine; git clone -q ../origin ../mate; cd ../mate; touch theirs; git add .; git commit -qm Theirs; git push -q");
    let fresh = rig.work("Ada", "touch hers", &[]);
    rig.sh("mv ../origin ../gone");
    let offline = rig.work("Bo", "touch his", &[]);
    for folder in [fresh, offline] {
        assert!(folder.join("theirs").exists() && !folder.join("mine").exists());
    }
    assert_eq!(rig.diff_paths("Ada"), ["hers"]);
    rig.wait_for_problem("Bo: it starts from origin/main as it was last fetched");
}
