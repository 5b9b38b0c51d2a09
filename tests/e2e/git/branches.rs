//! The branch that an agent works on: its name, and the safety of one that the user has made.

use crate::rig::Rig;

/// The branch `mine` has one commit of its own, and is not checked out.
fn with_users_branch() -> (Rig, String) {
    let rig = Rig::with_repository();
    let tip = rig.sh("git switch -qc mine; touch mine; git add .; git commit -qm Mine; git switch -q main; git rev-parse mine");
    (rig, tip)
}

#[test]
#[ignore = "needs tests/run"]
fn a_branch_is_named_after_the_task_and_starts_from_the_chosen_base() {
    let (rig, _) = with_users_branch();
    rig.configure("[workflow]\nbranch_prefix = 'agents/'");
    rig.work("Ada", "test -e mine && touch hers", &["--base", "mine"]);
    let ada = rig.agent("Ada");
    assert_eq!(ada["worktree"]["branch"], format!("agents/work-of-ada-{}", ada["id"].as_str().unwrap()));
    rig.complete("Ada", &[]);
    assert_eq!(rig.sh("git log --format=%s mine"), "shop-1: Work of Ada\nMine\nStart");
    assert_eq!(rig.sh("git branch --format='%(refname:short)'"), "main\nmine");
}

#[test]
#[ignore = "needs tests/run"]
fn a_branch_that_cannot_be_used_is_refused_with_the_reason() {
    let (rig, _) = with_users_branch();
    let fails = |options: &[&str], cause| rig.fails(&[&["spawn", "shell"], options].concat(), cause);
    fails(&["--branch", "main"], "is checked out");
    fails(&["--base", "nowhere"], "there is no branch nowhere");
    fails(&["--branch=--force"], "cannot be the name of a branch");
    rig.sh("git switch -q mine; GIT_SEQUENCE_EDITOR='sed -i s/^pick/edit/' git rebase -qi main");
    fails(&["--branch", "mine", "--base", "main"], "is being rebased");
}

#[test]
#[ignore = "needs tests/run"]
fn the_users_branch_outlives_every_approval_unchanged() {
    let (rig, tip) = with_users_branch();
    rig.work("Ada", "touch first", &["--branch", "mine"]);
    assert_eq!(rig.diff_paths("Ada"), ["first", "mine"]);
    rig.complete("Ada", &["--keep-session"]);
    rig.work_on("Ada", "touch second; git add .; git commit -qm Second");
    rig.complete("Ada", &[]);
    rig.ok(&["resume", "Ada"]);
    assert_eq!(rig.diff_paths("Ada"), [] as [&str; 0], "nothing that was merged is undone");
    assert_eq!(rig.sh("git rev-parse mine; ls"), format!("{tip}\na.txt\nb.txt\nfirst\nmine\nsecond"));
}

#[test]
#[ignore = "needs tests/run"]
fn work_on_the_users_branch_comes_back_after_its_worktree_was_removed() {
    let (rig, _) = with_users_branch();
    let folder =
        rig.work("Ada", "echo once >>a.txt; git commit -qam Hers; touch loose", &["--branch", "mine"]);
    rig.ok(&["stop", "Ada"]);
    rig.ok(&["worktree", "remove", "Ada", "--force"]);
    assert_eq!(rig.sh("git log --format=%s mine"), "Hers\nMine\nStart");
    rig.ok(&["resume", "Ada"]);
    assert_eq!(rig.diff_paths("Ada"), ["a.txt", "loose", "mine"]);
    assert_eq!(std::fs::read_to_string(folder.join("a.txt")).unwrap(), "one\nonce\n");
}

#[test]
#[ignore = "needs tests/run"]
fn a_resume_does_not_take_over_a_new_branch_of_the_same_name() {
    let rig = Rig::with_repository();
    rig.work("Ada", "touch hers", &["--branch", "fix"]);
    rig.complete("Ada", &[]);
    let tip = rig.sh("git switch -qc fix; touch mine; git add .; git commit -qm Mine; git rev-parse fix");
    rig.fails(&["resume", "Ada"], "is checked out");
    rig.sh("git switch -q main");
    rig.ok(&["resume", "Ada"]);
    rig.complete("Ada", &[]);
    assert_eq!(rig.sh("git rev-parse fix"), tip);
}

#[test]
#[ignore = "needs tests/run"]
fn in_a_bare_project_an_agents_worktree_is_never_taken_for_the_users() {
    let mut rig = Rig::with_repository();
    rig.sh("git clone -q --bare . ../bare; git -C ../bare worktree add -q ../dev -b dev");
    rig.project = rig.root.join("dev");
    rig.work("Ada", "true", &["--branch", "main"]);
    rig.work("Bo", r#"echo "$BRIDGEVIEW_PROJECT" >"$HOME/project""#, &[]);
    assert_eq!(rig.read("../home/project").unwrap().trim(), rig.project.to_str().unwrap());
}
