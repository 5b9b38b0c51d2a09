//! The diff holds all of the agent's work, and nothing else.

use serde_json::json;

use crate::rig::{Rig, until};

#[test]
#[ignore = "needs tests/run"]
fn no_flag_or_setting_hides_a_change() {
    for (hide, work, expected) in [
        ("git sparse-checkout set app", "mkdir lib; echo new >lib/y", "M\tlib/y"),
        (
            "git sparse-checkout set app; git config sparse.expectFilesOutsideOfPatterns true",
            "mkdir lib; echo new >lib/y",
            "M\tlib/y",
        ),
        ("", "git update-index --assume-unchanged a.txt; echo new >a.txt", "M\ta.txt"),
        ("", "git update-index --skip-worktree a.txt; rm a.txt", "D\ta.txt"),
        ("git config core.ignoreStat true", "echo new >a.txt", "M\ta.txt"),
        (
            "git config core.fileMode false",
            "chmod +x a.txt; git update-index --chmod=+x b.txt",
            "M\ta.txt\nM\tb.txt",
        ),
        ("git config core.ignoreCase true", "echo new >A.txt", "A\tA.txt"),
        ("git config status.showUntrackedFiles no", "echo new >new", "A\tnew"),
        (
            r"git config core.fsmonitor 'printf token\\0 #'",
            "git status; git status; echo new >a.txt",
            "M\ta.txt",
        ),
        ("git config core.autocrlf input; git config core.safecrlf true", r"printf 'new\r\n' >new", "A\tnew"),
        // Git shows this file as modified in every checkout, and it is no work of the agent's.
        (
            r"printf 'x\r\n' >crlf; git add crlf; echo 'crlf text eol=lf' >.gitattributes; git add .gitattributes; git commit -qm CRLF",
            "touch crlf new",
            "A\tnew",
        ),
    ] {
        let rig = Rig::with_repository();
        rig.sh(&format!(
            "mkdir app lib; echo x >app/x; echo y >lib/y; git add .; git commit -qm Folders\n{hide}"
        ));
        rig.work("Ada", work, &[]);
        assert_eq!(
            rig.diff_paths("Ada"),
            Vec::from_iter(expected.lines().map(|line| &line[2..])),
            "{hide} {work}"
        );
        let outcome = rig.complete("Ada", &[]);
        assert!(!outcome.contains('.'), "{hide} {work}: {outcome}");
        assert_eq!(rig.sh("git diff --name-status main^ main"), expected, "{hide} {work}");
    }
}

#[test]
#[ignore = "needs tests/run"]
fn what_the_set_up_made_is_no_work_until_the_agent_changes_it() {
    let rig = Rig::with_repository();
    rig.configure("[workflow]\nsetup = 'ln -sfn /usr modules; echo made >>a.txt; echo made >>b.txt'\ncheck = 'test -L modules'");
    let folder = rig.work("Ada", "echo hers >>b.txt; git add .; git commit -qm All", &[]);
    assert_eq!(rig.diff_paths("Ada"), ["b.txt"]);
    rig.complete("Ada", &["--keep-session"]);
    rig.work_on("Ada", "touch new");
    assert_eq!(rig.diff_paths("Ada"), ["new"]);
    assert!(!rig.complete("Ada", &[]).contains('.') && !folder.exists());
    assert_eq!(rig.sh("git ls-files; cat a.txt"), ".gitignore\na.txt\nb.txt\nnew\none");
}

#[test]
#[ignore = "needs tests/run"]
fn work_in_a_submodule_is_shown_and_merges_only_once_it_is_pushed() {
    let rig = Rig::with_repository();
    rig.configure("[workflow]\ncheck = 'cat sub/a.txt'");
    rig.sh("git config --global protocol.file.allow always; git clone -q --bare . ../inner; git submodule add -q $PWD/../inner sub
        git config -f .gitmodules submodule.sub.ignore all; git config diff.ignoreSubmodules all; git commit -qam Sub");
    rig.work("Stale", "touch new", &[]);
    let folder = rig.work("Ada", "echo hers >>sub/a.txt", &[]);
    assert!(rig.ok(&["diff", "Ada"]).contains("+++ b/sub/a.txt\n@@ -1 +1,2 @@\n one\n+hers"));
    rig.fails(&["complete", "Ada"], "sub is a repository of its own");
    rig.work_on("Ada", "git -C sub commit -qam Hers");
    assert_eq!(rig.diff_paths("Ada"), ["sub", "sub/a.txt"]);
    rig.fails(&["complete", "Ada"], "sub is a repository of its own");
    rig.work_on("Ada", "git -C sub push -q origin HEAD:main");
    assert_eq!(rig.assessment("Ada")["output"], "one\nhers");
    assert!(!rig.complete("Ada", &[]).contains('.') && !folder.exists());
    assert_eq!(rig.sh("git rev-parse main:sub"), rig.sh("git -C ../inner rev-parse main"));

    rig.work(
        "Blind",
        "git update-index --cacheinfo 160000,1111111111111111111111111111111111111111,sub",
        &[],
    );
    rig.fails(&["complete", "Blind"], "sub moves to 1111111, which may exist nowhere else");

    // Its submodule stays behind, and must not take the base's back.
    rig.work_on("Stale", "git merge -q main");
    assert_eq!(rig.diff_paths("Stale"), ["new"]);
}

#[test]
#[ignore = "needs tests/run"]
fn a_submodule_that_the_set_up_fetched_or_that_is_not_checked_out_hides_nothing_and_stops_nothing() {
    let rig = Rig::with_repository();
    rig.sh("git config --global protocol.file.allow always; git clone -q . ../inner; git -C ../inner commit -q --allow-empty -m Newer
        git submodule add -q file://$PWD/../inner sub; git -C sub checkout -q HEAD~; git commit -qam Sub; git submodule --quiet deinit -f sub");
    rig.work("Bo", "echo lost >sub/file", &[]);
    assert_eq!(rig.diff_paths("Bo"), ["sub", "sub/file"]);
    rig.configure("[workflow]\nsetup = 'git submodule update --init --depth 1'");
    let folder = rig.work("Ada", "test -e sub/a.txt && touch new", &[]);
    assert!(!rig.complete("Ada", &[]).contains('.') && !folder.exists());
    assert_eq!(rig.sh("git diff --name-only main^ main"), "new");
}

#[test]
#[ignore = "needs tests/run"]
fn work_in_a_worktree_inside_its_own_merges_unless_it_conflicts() {
    let rig = Rig::with_repository();
    let folder = rig.work("Ada", "echo outer >a.txt; git worktree add -q side.local; echo inner | tee side.local/a.txt >side.local/new", &[]);
    assert_eq!(rig.diff_paths("Ada"), ["a.txt", "worktrees/side.local/a.txt", "worktrees/side.local/new"]);
    rig.fails(&["complete", "Ada"], "side.local conflicts with the rest");
    rig.work_on("Ada", "git -C side.local checkout -q a.txt");
    assert_eq!(rig.diff_paths("Ada"), ["a.txt", "new"]);
    rig.complete("Ada", &["--keep-session"]);
    rig.work_on("Ada", "echo again >side.local/new");
    assert_eq!(rig.diff_paths("Ada"), ["new"]);
    assert!(!rig.complete("Ada", &[]).contains('.') && !folder.exists());
    assert_eq!(rig.sh("cat a.txt new; git worktree list | wc -l"), "outer\nagain\n1");
}

#[test]
#[ignore = "needs tests/run"]
fn work_in_the_worktree_that_claude_code_enters_is_merged() {
    for place in ["--worktree", "--no-worktree"] {
        let mut rig = Rig::with_repository();
        rig.add_claude(true);
        let script = r#"MOCK_TOOL {"name":"EnterWorktree","input":{"name":"side"}}
MOCK_TOOL {"name":"Bash","input":{"command":"touch made.txt"}}"#;
        rig.ok(&["task", "add", "Make it", "--description", script]);
        rig.ok(&[
            "spawn",
            "claude",
            "--name",
            "Ada",
            "--task",
            "shop-1",
            place,
            "--",
            "--permission-mode",
            "acceptEdits",
            "--allowedTools=EnterWorktree",
        ]);
        rig.wait("Ada", "review");
        assert!(rig.read(".claude/worktrees/side/made.txt").is_some());
        assert_eq!(rig.diff_paths("Ada"), ["made.txt"]);
        rig.complete("Ada", &[]);
        assert_eq!(
            rig.sh("git diff --name-only main^ main; git status --porcelain"),
            "made.txt\n?? .claude/"
        );
    }
}

#[test]
#[ignore = "needs tests/run"]
fn no_file_of_the_users_enters_the_repository_from_a_shared_checkout() {
    let rig = Rig::with_repository();
    rig.configure("[workflow]\ncheck = 'true'");
    rig.sh("echo before >dump; echo unsaved >b.txt");
    rig.work("Ada", "bridgeview declare hers; echo hers >hers", &["--no-worktree"]);
    rig.assessment("Ada");
    rig.sh("echo meanwhile >later");
    assert_eq!(rig.diff_paths("Ada"), ["hers", "later"]);
    rig.complete("Ada", &["--only-sure"]);
    let stored = rig.sh("git hash-object dump b.txt later hers | git cat-file --batch-check | cut -d' ' -f2");
    assert_eq!(stored, "missing\nmissing\nmissing\nblob");
}

#[test]
#[ignore = "needs tests/run"]
fn an_approval_that_would_commit_nothing_asks_first_if_files_have_changed() {
    let rig = Rig::with_repository();
    rig.configure("[workflow]\nsetup = 'touch made.local'");
    rig.work("Reader", "mkdir __pycache__; touch __pycache__/x.local", &[]);
    assert!(rig.complete("Reader", &[]).starts_with("There was nothing to commit"));

    rig.work("Ada", "echo results >results.local", &[]);
    assert_eq!(rig.json(&["diff", "Ada"])["left_out"], json!(["results.local"]));
    rig.fails(
        &["answer", &rig.decision("review").0, "--allow"],
        "files changed while Ada worked: results.local",
    );
    for (name, work) in [
        ("Cy", "mkdir -p dist/deep; touch dist/deep/report.local"),
        ("Di", "touch left; git add .; git commit -qm Left; git checkout -q --detach main"),
        ("Ed", "git switch -qc side; touch left; git add .; git commit -qm Left; git switch -q -"),
        ("Flo", "touch left; git stash -qu"),
    ] {
        rig.work(name, work, &[]);
        rig.fails(&["complete", name], &format!("files changed while {name} worked"));
        let outcome = rig.complete(name, &["--allow-empty"]);
        assert!(
            outcome.contains("Kept for 14 days") || outcome.contains("kept under refs/bridgeview/recovery/"),
            "{outcome}"
        );
    }
    rig.work("Bo", "touch unsure", &["--no-worktree"]);
    rig.fails(&["complete", "Bo", "--only-sure"], "files changed while Bo worked: unsure");
    assert_eq!(rig.list(&["task", "list"]).len(), 2);
    for name in ["Ada", "Bo"] {
        rig.complete(name, &["--allow-empty"]);
    }
    until("both tasks are closed", || rig.list(&["task", "list"]).is_empty().then_some(()));
    assert_eq!(rig.commits(), ["Start"]);
}

#[test]
#[ignore = "needs tests/run"]
fn a_kept_session_starts_again_from_an_empty_diff_and_resets_no_branch_of_the_users() {
    let rig = Rig::with_repository();
    rig.configure("[workflow]\ncopy = ['**/a.txt']");
    rig.sh("git config --global protocol.file.allow always; git clone -q --bare . ../inner; git submodule add -q $PWD/../inner sub
        git commit -qm Sub; git config core.fileMode false; git branch feature");
    let bump = "cd sub; echo $$ >>a.txt; git commit -qam Bump; git push -q origin HEAD:main; cd ..";
    rig.work(
        "Ada",
        &format!("git switch -q feature; git update-index --chmod=+x a.txt; chmod +x b.txt; {bump}"),
        &[],
    );
    let feature = rig.sh("git rev-parse feature");
    rig.complete("Ada", &["--keep-session"]);
    assert_eq!((rig.diff_paths("Ada"), rig.sh("git rev-parse feature")), (Vec::new(), feature));

    rig.sh(&format!("git submodule -q update; {bump}; git commit -qam Mine"));
    rig.work_on("Ada", "touch new");
    rig.ok(&["diff", "Ada"]);
    rig.complete("Ada", &["--keep-session"]);
    assert_eq!(rig.diff_paths("Ada"), [] as [&str; 0]);
}
