//! The repository's commit hooks.

use crate::rig::{Rig, until};

#[test]
#[ignore = "needs tests/run"]
fn hooks_see_the_whole_work_staged_and_run_before_the_review_only_with_a_check() {
    let rig = Rig::with_repository();
    rig.work("Ada", "echo SECRET >key; git add .; git commit -qm Hers; touch new", &[]);
    rig.script_file(".git/hooks/pre-commit", "set -e; git symbolic-ref -q HEAD; echo pre-commit $GIT_AUTHOR_NAME $(git diff --cached --name-only) >>~/log; ! git diff --cached | grep SECRET");
    rig.script_file(".git/hooks/prepare-commit-msg", r#"echo "Source: $2" >>"$1""#);
    rig.script_file(".git/hooks/commit-msg", r#"grep ^shop- "$1" && echo 'Change-Id: 1' >>"$1""#);
    rig.script_file(".git/hooks/post-commit", "echo post-commit $(git log -1 --format=%s) >>~/log");
    rig.work_on("Ada", "true");
    rig.assessment("Ada");
    assert_eq!(rig.read("../home/log"), None);
    rig.fails(
        &["complete", "Ada"],
        "the pre-commit hook failed with code 1\nrefs/heads/bridgeview/hooks/main",
    );
    assert!(rig.decision("review").1["failure"].as_str().unwrap().ends_with("+SECRET"));

    rig.configure("[workflow]\ncheck = 'true'\nsetup = 'echo setup >>~/log'");
    rig.work_on("Ada", "rm key");
    assert_eq!(rig.assessment("Ada")["passed"], true);
    rig.complete("Ada", &[]);
    assert_eq!(
        rig.sh("cat ~/log; git log -1 --format=%b"),
        "pre-commit Tester key new\nsetup\npre-commit Tester new\nsetup\npre-commit Tester new\npost-commit shop-1: Work of Ada\nDid it.\nSource: message\nChange-Id: 1"
    );
    rig.assert_nothing_is_left_over();
}

#[test]
#[ignore = "needs tests/run"]
fn hooks_that_are_installed_as_ignored_files_run_with_the_users_packages() {
    for place in ["--worktree", "--no-worktree"] {
        let rig = Rig::with_repository();
        // This is how husky 9 lays its hooks out.
        rig.script_file(
            ".husky/_/pre-commit",
            r#"PATH="node_modules/.bin:$PATH" sh -e "${0%/*}/../pre-commit""#,
        );
        rig.script_file("node_modules/.bin/lint", "echo Lint says no; false");
        rig.sh("echo '*' >.husky/_/.gitignore; echo lint >.husky/pre-commit; echo node_modules/ >>.gitignore
            git add .; git commit -qm Husky; git config core.hooksPath .husky/_");
        let folder = rig.work("Ada", "bridgeview declare new; touch new", &[place]);
        assert!(folder.join(".husky/_/pre-commit").exists(), "its own commits get the hooks too");
        rig.fails(&["complete", "Ada"], "Lint says no");
        assert_eq!(rig.sh("ls ../it*/checks/*/; ls node_modules/.bin"), "a.txt\nb.txt\nnew\nlint");
        rig.complete("Ada", &["--no-verify"]);
        assert_eq!(rig.sh("git diff --name-only main^ main"), "new");
    }
}

#[test]
#[ignore = "needs tests/run"]
fn what_a_hook_rewrites_is_reviewed_before_it_merges() {
    let with_pre_commit = "printf 'repos: [{repo: local, hooks: [{id: upper, name: upper, language: system, entry: sed -i s/ugly/neat/, files: new}]}]' >.pre-commit-config.yaml
        git add .; git commit -qm Hooks; pre-commit install";
    for (install, hook) in [
        (with_pre_commit, None),
        ("", Some("sed -i s/ugly/neat/ new; git add new")),
        ("", Some("sed -i s/ugly/neat/ new")),
        // This one never leaves the file as it is.
        ("", Some("sed -i s/ugly/neat/ new; echo $$ >>new; git add new")),
    ] {
        for place in ["--worktree", "--no-worktree"] {
            let rig = Rig::with_repository();
            rig.sh(install);
            hook.inspect(|script| rig.script_file(".git/hooks/pre-commit", script));
            let folder = rig.work("Ada", "bridgeview declare new; echo ugly >new", &[place]);
            rig.sh("git commit -q --no-verify --allow-empty -m Later");
            let before = rig.commits();
            rig.fails(&["complete", "Ada"], "the commit hooks changed new; review the result");
            rig.fails(&["complete", "Ada"], "changed since you saw them");
            assert!(rig.ok(&["diff", "Ada"]).contains("+neat") && rig.commits() == before);
            let reviewed = std::fs::read_to_string(folder.join("new")).unwrap();
            rig.complete("Ada", &[]);
            assert_eq!(rig.sh("git show main:new"), reviewed.trim_end());
        }
    }
}

#[test]
#[ignore = "needs tests/run"]
fn with_a_check_the_first_review_already_has_what_the_hooks_rewrote() {
    let rig = Rig::with_repository();
    rig.configure("[workflow]\ncheck = 'grep neat new'");
    rig.script_file(".git/hooks/pre-commit", "grep -q ugly new || exit 0; echo neat >new; false");
    rig.work("Ada", "echo ugly >new", &[]);
    assert_eq!(rig.assessment("Ada")["passed"], true);
    assert!(rig.ok(&["diff", "Ada"]).contains("+neat"));
    rig.complete("Ada", &[]);
    assert_eq!(until("it is merged", || rig.read("new")), "neat\n");
}

#[test]
#[ignore = "needs tests/run"]
fn a_hook_that_touches_every_file_changes_neither_the_users_nor_the_set_ups() {
    let rig = Rig::with_repository();
    rig.configure("[workflow]\ncheck = 'true'\nsetup = 'touch made'");
    rig.script_file(".git/hooks/pre-commit", "git add --all; sed -i s/one/ONE/ *");
    rig.sh("echo unsaved >>a.txt");
    for (name, place) in [("Ada", "--worktree"), ("Bo", "--no-worktree")] {
        rig.work(name, &format!("bridgeview declare {name}; echo one >{name}"), &[place]);
        assert_eq!(rig.assessment(name)["passed"], true);
        rig.complete(name, &[]);
        assert_eq!(
            rig.sh(&format!("git diff --name-only main^ main; cat {name} a.txt")),
            format!("{name}\nONE\none\nunsaved")
        );
    }

    rig.script_file(".git/hooks/pre-commit", "sed -i s/one/ONE/ *; git add --all");
    rig.work("Cy", "bridgeview declare Cy; touch Cy", &["--no-worktree"]);
    rig.fails(&["complete", "Cy"], "a.txt has other changes that are not committed");
    assert_eq!(rig.read("a.txt").unwrap(), "one\nunsaved\n");
}

#[test]
#[ignore = "needs tests/run"]
fn a_commit_msg_hook_gets_the_title_or_the_summary_as_the_subject_if_it_refuses_the_usual_one() {
    let rig = Rig::with_repository();
    rig.script_file(
        ".git/hooks/commit-msg",
        r#"head -n1 "$1" | grep -q '^feat: ' || { echo Not conventional; false; }"#,
    );
    rig.work("Ada", "touch hers", &[]);
    rig.fails(&["complete", "Ada"], "Not conventional\nThe subject was \"shop-1: Work of Ada\"");
    rig.ok(&["task", "edit", "shop-1", "--title", "feat: title"]);
    rig.complete("Ada", &[]);
    assert_eq!(rig.sh("git log -1 --format=%B"), "feat: title\n\nDid it.\n\nTask: shop-1");
    rig.work("Bo", "touch his; bridgeview signal review --note 'feat: summary'; cat", &[]);
    rig.complete("Bo", &[]);
    assert_eq!(rig.sh("git log -1 --format=%B"), "feat: summary\n\nTask: shop-2");
}
