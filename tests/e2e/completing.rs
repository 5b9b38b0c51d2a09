//! Review and completion, with real git.

use serde_json::{Value, json};

use crate::rig::repository::WORKER;
use crate::rig::{Rig, is_running, until};

fn files(rig: &Rig, name: &str, field: &str) -> Value {
    rig.json(&["diff", name])["files"]
        .as_array()
        .unwrap()
        .iter()
        .map(|file| (file["path"].as_str().unwrap(), file[field].clone()))
        .collect()
}

#[test]
#[ignore = "needs tests/run"]
fn approved_work_becomes_one_commit_on_a_base_that_has_moved() {
    let rig = Rig::with_repository();
    rig.configure("[workflow]\ncheck = 'cat a.txt later.txt'");
    let folder = rig.work("Ada", r"echo more >>a.txt; git commit -qam wip; git mv b.txt 'ü b.txt'; printf '\0' >-x.bin; ln -sf a.txt .gitignore", &[]);
    assert!(folder.starts_with(&rig.state) && rig.read("a.txt").unwrap() == "one\n");
    assert_eq!(
        files(&rig, "Ada", "change"),
        json!({ "-x.bin": "added", ".gitignore": "modified", "a.txt": "modified", "ü b.txt": "renamed" })
    );
    assert_eq!(
        (&files(&rig, "Ada", "binary")["-x.bin"], &files(&rig, "Ada", "added")["a.txt"]),
        (&true.into(), &1.into())
    );
    assert_eq!(rig.assessment("Ada")["passed"], false);

    rig.sh("echo later >later.txt; git add .; git commit -qm Later");
    std::fs::write(folder.join("sneaked.txt"), "").unwrap();
    rig.fails(&["complete", "Ada"], "changed since you saw them");
    assert!(rig.ok(&["diff", "Ada"]).contains("sneaked.txt"));
    assert_eq!(rig.json(&["complete", "Ada"])["stage"], "complete");
    assert_eq!(rig.commits(), ["Start", "Later", "shop-1: Work of Ada"]);
    assert_eq!(
        rig.sh("git log -1 --format='%an %b'; cat a.txt 'ü b.txt'"),
        "Tester Did it.\n\none\nmore\ntwo"
    );
    rig.assert_nothing_is_left_over();

    assert!(!folder.exists());
    assert_eq!(rig.json(&["resume", "Ada"])["cwd"], folder.to_str().unwrap());
    assert!(folder.join("later.txt").exists());
}

#[test]
#[ignore = "needs tests/run"]
fn work_that_the_base_has_already_makes_no_commit() {
    for commits in ["squash", "keep"] {
        let rig = Rig::with_repository();
        rig.configure(&format!("[workflow]\ncommits = '{commits}'"));
        rig.work("Ada", "echo same >a.txt; git commit -qam Hers", &[]);
        rig.sh("echo same >a.txt; git commit -qam Mine");
        let agent = rig.json(&["complete", "Ada"]);
        assert_eq!(agent["completion"]["outcome"], "This work was already in main");
        assert_eq!(rig.commits(), ["Start", "Mine"]);
        rig.assert_nothing_is_left_over();
    }
}

#[test]
#[ignore = "needs tests/run"]
fn a_passed_trial_is_repeated_when_the_base_moves_under_it() {
    let rig = Rig::with_repository();
    rig.configure("[workflow]\ncheck = '! test -e broken'");
    for (name, file) in [("Ada", "a.txt"), ("Bo", "a.txt"), ("Cy", "b.txt")] {
        rig.work(name, &format!("echo {name} >{file}"), &[]);
        assert_eq!(rig.assessment(name)["passed"], true);
    }
    let fails_at = |name: &str, step: &str| {
        until("it is tried again", || (rig.assessment(name)["failed_step"] == step).then_some(()))
    };
    until("the overlap is seen", || (rig.agent("Ada")["overlaps"][0]["agent"] == "Bo").then_some(()));
    rig.ok(&["complete", "Ada"]);
    fails_at("Bo", "commit");
    rig.fails(&["complete", "Bo"], "conflicts");
    rig.sh("cd ../it*/worktrees/shop/work-of-bo*; git commit -qam Wip; git merge -q -X ours main");
    rig.ok(&["diff", "Bo"]);
    assert_eq!(
        [&rig.assessment("Bo")["passed"], &rig.agent("Bo")["completion"]],
        [&json!(true), &Value::Null]
    );
    rig.sh("touch broken; git add .; git commit -qm Broken");
    rig.ok(&["diff", "Cy"]);
    fails_at("Cy", "check");
    rig.fails(&["complete", "Cy"], "failed");
    rig.sh("git rm -q broken; git commit -qm Mended");
    rig.ok(&["diff", "Cy"]);
    assert_eq!(
        [&rig.assessment("Cy")["passed"], &rig.agent("Cy")["completion"]],
        [&json!(true), &Value::Null]
    );
}

#[test]
#[ignore = "needs tests/run"]
fn work_is_measured_although_its_workflow_is_not_trusted() {
    let rig = Rig::with_repository();
    rig.sh("mkdir .bridgeview; printf '[workflow]\\ncheck = \"true\"' >.bridgeview/config.toml");
    rig.work("Ada", "echo more >>a.txt", &[]);
    let trial = rig.assessment("Ada");
    assert_eq!([&trial["files"], &trial["added"], &trial["passed"]], [&json!(1), &json!(1), &Value::Null]);
}

#[test]
#[ignore = "needs tests/run"]
fn later_work_of_a_kept_or_resumed_session_is_not_shown_as_merged_once_it_is_stopped() {
    for steps in
        [&[&["complete", "Ada", "--keep-session"][..]][..], &[&["complete", "Ada"], &["resume", "Ada"]]]
    {
        let rig = Rig::with_repository();
        rig.work("Ada", "echo more >>a.txt", &[]);
        steps.iter().for_each(|step| drop(rig.ok(step)));
        rig.ok(&["send", "Ada", "DO echo more >>b.txt", "--wait"]);
        rig.wait("Ada", "review");
        rig.ok(&["stop", "Ada"]);
        let agent = rig.wait("Ada", "stopped");
        assert_eq!(agent["completion"], Value::Null);
    }
}

#[test]
#[ignore = "needs tests/run"]
fn a_conflict_a_failed_check_and_a_dirty_base_each_lose_nothing() {
    let rig = Rig::with_repository();
    rig.configure("[workflow]\ncheck = '! grep broken b.txt'");
    let folder = rig.work("Ada", "echo hers >a.txt; echo broken >b.txt; echo hers >new.txt", &[]);
    let everything = || {
        rig.sh("git rev-parse main; git status --porcelain; git diff; git diff --cached; git stash list; cat *.txt")
    };
    let refused = |cause: &str| {
        let before = everything();
        rig.ok(&["diff", "Ada"]);
        rig.fails(&["complete", "Ada"], cause);
        assert_eq!(
            (everything(), std::fs::read_to_string(folder.join("a.txt")).unwrap()),
            (before, "hers\n".into())
        );
        assert_eq!(rig.json(&["task", "show", "shop-1"])["status"], "in_progress");
        let (id, review) = rig.decision("review");
        assert!(review["failure"].as_str().unwrap().contains(cause));
        id
    };
    let id = refused("failed with code 1\nbroken");
    rig.ok(&["answer", &id, "--deny"]);
    until("the agent is told", || {
        rig.read("../home/prompts")?.contains("failed with code 1 broken").then_some(())
    });
    rig.wait("Ada", "review");
    std::fs::write(folder.join("b.txt"), "two\n").unwrap();

    rig.sh("echo mine >a.txt; git commit -qam Mine");
    refused("conflicts with main in a.txt");
    rig.sh("git reset -q --hard HEAD~; git config merge.autostash true; echo unsaved >a.txt");
    refused("would be overwritten");
    rig.sh("git checkout -q a.txt; echo new.txt >.git/info/exclude; echo mine >new.txt; git -C ../it*/worktrees/shop/* add -f new.txt");
    refused("would be overwritten");

    rig.sh("rm new.txt; echo staged >b.txt; git add b.txt; echo unsaved >b.txt");
    rig.ok(&["answer", &rig.decision("review").0, "--allow"]);
    assert_eq!(
        rig.sh("git status --porcelain; cat a.txt b.txt; git show :b.txt main:b.txt"),
        "MM b.txt\nhers\nunsaved\nstaged\ntwo"
    );
}

#[test]
#[ignore = "needs tests/run"]
fn in_a_shared_checkout_only_its_own_files_are_committed_and_doubtful_ones_are_asked_about() {
    let rig = Rig::with_repository();
    rig.sh("echo mine >>a.txt; echo mine >>b.txt; git add b.txt");
    rig.work(
        "Ada",
        "bridgeview declare 'src/*' a.txt '*.txt'; mkdir src; echo x >'src/*'; echo hers >>a.txt; echo x >stray.txt",
        &["--no-worktree"],
    );
    assert_eq!(files(&rig, "Ada", "doubtful"), json!({ "a.txt": true, "src/*": false, "stray.txt": true }));
    rig.fails(&["complete", "Ada"], "may not be its own: a.txt, stray.txt");
    rig.fails(&["complete", "Ada", "--include", "b.txt"], "not among the changes");
    rig.ok(&["complete", "Ada", "--include", "stray.txt"]);
    assert_eq!(
        rig.sh("git show --format=%s --name-only; git status --porcelain"),
        "shop-1: Work of Ada\n\nsrc/*\nstray.txt\n M a.txt\nM  b.txt"
    );
}

#[test]
#[ignore = "needs tests/run"]
fn a_kept_session_goes_on_from_the_base_and_work_with_no_task_can_be_completed() {
    let rig = Rig::with_repository();
    rig.configure("[workflow]\ncommits = 'keep'");
    rig.work("Ada", "echo x >x.txt; git add .; git commit -qm Hers", &[]);
    rig.sh("git commit -q --allow-empty -m Later; git switch -qc elsewhere");
    assert_eq!(rig.json(&["complete", "Ada", "--keep-session"])["stage"], "idle");
    assert_eq!(
        (rig.sh("git log -1 --format=%s main^2"), files(&rig, "Ada", "change")),
        ("Hers".into(), json!({}))
    );
    rig.ok(&["send", "Ada", "DO echo y >y.txt", "--wait"]);
    rig.wait("Ada", "review");
    assert_eq!(files(&rig, "Ada", "change"), json!({ "y.txt": "added" }));
    assert_eq!(rig.json(&["complete", "Ada"])["stage"], "complete");
    assert_eq!((rig.commits().last().unwrap().as_str(), rig.read("x.txt")), ("Changes by Ada", None));
}

#[test]
#[ignore = "needs tests/run"]
fn completions_go_one_at_a_time_and_outlive_the_supervisor_while_their_check_does_not() {
    let rig = Rig::with_repository();
    rig.configure(
        r#"workflow.check = 'while [ -e "$HOME/hold" ]; do echo $$ >"$HOME/check"; sleep 0.1; done'"#,
    );
    for name in ["Ada", "Bo"] {
        rig.work(name, &format!("touch {name}"), &[]);
        assert_eq!(rig.assessment(name)["passed"], true);
    }
    rig.sh("touch moved; git add moved; git commit -qm Moved; touch ~/hold");
    let approve = |name: &str, step: &str| {
        let _client = crate::rig::Guarded(rig.command(&["complete", name]).spawn().unwrap());
        until(step, || (rig.agent(name)["completion"]["step"] == step).then_some(()));
    };
    approve("Ada", "check");
    approve("Bo", "queued");
    assert_eq!(rig.agent("Bo")["stage"], "completing");
    rig.fails(&["task", "release", "shop-2"], "being completed");
    let check: Value = until("the check runs", || rig.read("../home/check")?.trim().parse().ok());
    rig.kill_supervisor();
    until("the check has ended", || (!is_running(&check)).then_some(()));
    rig.sh("git commit -q --allow-empty -m Meanwhile; rm ../home/hold");
    rig.assert_nothing_is_left_over();
    assert_eq!(rig.commits(), ["Start", "Moved", "Meanwhile", "shop-1: Work of Ada", "shop-2: Work of Bo"]);
}

#[test]
fn a_plain_folder_is_checked_and_completed_and_no_agent_approves() {
    let rig = Rig::new();
    rig.configure("[workflow]\ncheck = 'test -e done || sleep 60'\ncheck_timeout = 1");
    assert_eq!(rig.work("Ada", "bridgeview complete Ada 2>refusal", &[]), rig.project);
    assert!(rig.read("refusal").unwrap().contains("for a person to do"));
    rig.fails(&["spawn", "exec", "--worktree", "--", "sh", "-c", WORKER], "no repository");
    rig.fails(&["diff", "Ada"], "no repository");
    rig.fails(&["complete", "Ada"], "did not end within 1 s");
    rig.configure("[workflow]\ncheck = 'seq 300000; false'");
    let failure = rig.finish(&["complete", "Ada"]).stderr;
    assert!(failure.ends_with(b"300000\n") && failure.len() < 20_000, "{}", failure.escape_ascii());
    rig.configure("[workflow]\ncheck = 'true'");
    assert_eq!(rig.json(&["complete", "Ada"])["stage"], "complete");
}

#[test]
#[ignore = "needs tests/run"]
fn work_that_a_merge_would_lose_or_leak_is_refused() {
    let rig = Rig::with_repository();
    rig.configure("[workflow]\ncopy = ['*.local']");
    rig.sh("echo secret >key.local; git commit -q --allow-empty -m Second");
    rig.work("Nested", "git init -q lib; (cd lib; touch x; git add .; git commit -qm x)", &[]);
    rig.fails(&["complete", "Nested"], "lib is a repository of its own");
    assert_eq!(rig.list(&["worktree", "list"])[0]["repositories"], json!(["lib"]));
    rig.work("Leaky", "rm .gitignore; echo more >>key.local", &[]);
    rig.fails(&["complete", "Leaky"], "key.local was copied");

    let folder = rig.work("Ada", "touch new", &[]);
    rig.assessment("Ada");
    std::fs::write(folder.join("late"), "").unwrap();
    rig.fails(&["complete", "Ada"], "have changed since");
    rig.ok(&["diff", "Ada"]);
    rig.sh("GIT_SEQUENCE_EDITOR='echo break >' git rebase -qi HEAD~1");
    rig.fails(&["complete", "Ada"], "main is being rebased");
    rig.sh("git rebase --abort");
    rig.ok(&["-C", folder.to_str().unwrap(), "spawn", "exec", "--", "cat"]);
    assert!(rig.ok(&["complete", "Ada"]).contains("another pane is open in it") && folder.exists());
    assert_eq!(rig.commits(), ["Start", "Second", "shop-3: Work of Ada"]);
}

#[test]
#[ignore = "needs tests/run"]
fn tasks_of_one_session_land_together_and_never_by_a_rule_for_the_last() {
    let rig = Rig::with_repository();
    rig.configure("[workflow]\ncheck = 'true'\napprove = [{ types = ['chore'] }]");
    rig.work("Ada", "touch risky", &[]);
    rig.ok(&["assign", &rig.add_job("Typo", "touch typo", &["--type", "chore"]), "Ada", "--reuse"]);
    until("both are tried", || (rig.agent("Ada")["assessment"]["files"] == 2).then_some(()));
    let first = rig.list(&["decisions"]).into_iter().find(|review| review["task"] == "shop-1").unwrap();
    rig.fails(&["answer", &first["id"].to_string(), "--allow"], "lands shop-1 with that one");
    rig.ok(&["complete", "Ada"]);
    assert_eq!(rig.commits(), ["Start", "shop-1: Work of Ada; shop-2: Typo"]);
    rig.assert_nothing_is_left_over();
}

#[test]
#[ignore = "needs tests/run"]
fn work_that_is_started_from_a_worktree_or_closed_by_hand_still_reaches_the_base() {
    let rig = Rig::with_repository();
    let folder = rig.work("Ada", "touch hers", &[]);
    rig.work("Bo", "touch his", &["-C", folder.to_str().unwrap()]);
    rig.ok(&["stop", "Ada"]);
    rig.ok(&["task", "close", "shop-1"]);
    ["Ada", "Bo"].iter().for_each(|name| drop(rig.ok(&["complete", name])));
    assert_eq!(rig.sh("git ls-files 'h*'"), "hers\nhis");
}

#[test]
#[ignore = "needs tests/run"]
fn in_a_shared_checkout_its_own_commit_is_checked() {
    let rig = Rig::with_repository();
    rig.configure("[workflow]\ncheck = 'test ! -e bad'");
    rig.work("Ada", "touch bad; git add .; git commit -qm Own", &["--no-worktree"]);
    rig.fails(&["complete", "Ada"], "failed with code 1");
}
