//! The diff stays the agent's own, and so does what merges, while the base moves.

use serde_json::{Value, json};

use crate::rig::Rig;

const PULL: &str = "git -C ../mate commit -q --allow-empty -m Empty; echo x >../mate/theirs; git -C ../mate add .; git -C ../mate commit -qm Theirs; git fetch -q";

#[test]
#[ignore = "needs tests/run"]
fn only_its_own_commit_enters_a_base_that_was_rewritten() {
    let drop_and_go_on = "git reset -q --hard HEAD~; touch later; git add .; git commit -qm Later";
    let pull_rebase = format!("{PULL}; git pull -q --rebase");
    for commits in ["squash", "keep"] {
        for (user, agent) in [
            ("git reset -q --hard HEAD~", "true"),
            (drop_and_go_on, "git rebase -q main"),
            (drop_and_go_on, "git merge -q --no-edit main"),
            (&pull_rebase, "true"),
            (PULL, "git rebase -q origin/main"),
            (
                "git merge -q $(git branch --list 'bridgeview/*' --format='%(refname)'); git reset -q --hard HEAD~",
                "true",
            ),
        ] {
            let rig = Rig::with_repository();
            rig.configure(&format!("workflow.commits = '{commits}'"));
            rig.sh("git clone -q . ../mate; git remote add origin ../mate; git fetch -q; git branch -qu origin/main
                touch mistake; git add .; git commit -qm Mistake");
            rig.work("Ada", "echo hers >hers; git add .; git commit -qm Hers", &[]);
            rig.sh(user);
            rig.work_on("Ada", agent);
            assert_eq!(rig.diff_paths("Ada"), ["hers"], "{user}; {agent}");
            let before = rig.sh("git rev-parse main");
            let outcome = rig.complete("Ada", &[]);
            let has_merge = agent.contains("merge");
            assert_eq!(outcome.contains("squashed"), commits == "keep" && has_merge);
            let subject = if commits == "keep" && !has_merge { "Hers" } else { "shop-1: Work of Ada" };
            assert_eq!(
                rig.sh(&format!("git log --format=%s --name-only {before}..main")),
                format!("{subject}\n\nhers"),
                "{user}; {agent}"
            );
        }
    }
}

#[test]
#[ignore = "needs tests/run"]
fn a_diff_in_the_middle_of_a_rebase_brings_no_dropped_commit_back() {
    for ending in ["--continue", "--abort"] {
        let rig = Rig::with_repository();
        rig.sh("touch mistake; git add .; git commit -qm Mistake");
        rig.work("Ada", "echo hers >hers; git add .; git commit -qm Hers", &[]);
        rig.sh("git reset -q --hard HEAD~; touch later; git add .; git commit -qm Later");
        // This stops with HEAD on the new base, as a conflict in the first commit does.
        rig.work_on("Ada", "git -c sequence.editor='sed -i 1ibreak' rebase -qi main");
        assert!(rig.diff_paths("Ada").is_empty());
        rig.work_on("Ada", &format!("git rebase {ending}"));
        assert_eq!(rig.diff_paths("Ada"), ["hers"], "{ending}");
        rig.complete("Ada", &[]);
        assert_eq!(rig.sh("ls"), "a.txt\nb.txt\nhers\nlater", "{ending}");
    }
}

#[test]
#[ignore = "needs tests/run"]
fn work_follows_a_renamed_or_merged_base_and_asks_when_that_is_unclear() {
    for (user, base) in [
        ("git branch -m feature first; git branch -m first second", Some("second")),
        ("git switch -q main; git merge -q feature; git branch -qd feature", Some("main")),
        (
            "git switch -q main; git merge -q --squash feature; git commit -qm Squashed; git branch -qD feature",
            None,
        ),
    ] {
        let rig = Rig::with_repository();
        rig.sh("git switch -qc feature; touch feature.txt; git add .; git commit -qm Feature");
        rig.work("Ada", "touch hers", &[]);
        rig.assessment("Ada");
        rig.sh(user);
        assert_eq!(
            (rig.diff_paths("Ada"), &rig.json(&["diff", "Ada"])["base"]),
            (vec!["hers".into()], &json!(base))
        );
        assert_eq!(rig.list(&["worktree", "list"])[0]["files"], json!(["hers"]));
        rig.fails(&["complete", "Ada", "--onto", "typo"], "there is no branch typo");
        let outcome = base.map(|_| rig.complete("Ada", &[])).unwrap_or_else(|| {
            rig.fails(&["complete", "Ada"], "--onto BRANCH`; there are: main");
            rig.complete("Ada", &["--onto", "main"])
        });
        assert!(outcome.starts_with(&format!("Merged into {}", base.unwrap_or("main"))), "{outcome}");
        assert_eq!(rig.sh("git diff --name-only HEAD^ HEAD"), "hers");
    }
}

#[test]
#[ignore = "needs tests/run"]
fn a_worktree_that_was_stored_with_no_fork_commit_finds_it() {
    let rig = Rig::with_repository();
    rig.sh("touch mistake; git add .; git commit -qm Mistake");
    let fork = rig.sh("git rev-parse main");
    rig.work("Ada", "touch hers; git add .; git commit -qm Hers", &[]);
    rig.ok(&["shutdown"]);
    let database = rusqlite::Connection::open(rig.state.join("bridgeview.db")).unwrap();
    let as_released = "UPDATE agents SET life = json_remove(life, '$.summary'),
        details = json_remove(details, '$.worktree.fork', '$.git_variables')";
    database.execute(as_released, []).unwrap();
    drop(database);
    rig.sh("git reset -q --hard HEAD~");
    assert_eq!(rig.diff_paths("Ada"), ["hers"]);
    assert_eq!(rig.agent("Ada")["worktree"]["fork"], fork);
    rig.complete("Ada", &[]);
    assert_eq!(rig.sh("git log -1 --format=%b --name-only"), "Did it.\n\n\nhers");
}

#[test]
#[ignore = "needs tests/run"]
fn kept_commits_are_reviewed_with_the_versions_that_only_the_history_has() {
    let rig = Rig::with_repository();
    rig.configure("[workflow]\ncommits = 'keep'");
    rig.work("Ada", "echo SECRET >key; echo draft >a.txt; touch new; git add .; git commit -qm First; git rm -q key; echo final >a.txt; git commit -qam Second", &[]);
    let diff = rig.json(&["diff", "Ada"]);
    let shown = |commit: &Value| {
        json!([
            commit["message"],
            Vec::from_iter(commit["files"].as_array().unwrap().iter().map(|file| &file["path"]))
        ])
    };
    assert_eq!(
        Vec::from_iter(diff["commits"].as_array().unwrap().iter().map(shown)),
        [json!(["First", ["a.txt", "key"]]), json!(["Second", []])]
    );
    assert!(rig.ok(&["diff", "Ada"]).contains("+SECRET"));

    rig.work_on("Ada", "touch sneaked; git add .; git commit -qm Third; git revert --no-edit HEAD");
    rig.fails(&["complete", "Ada"], "changed since you saw them");
}

#[test]
#[ignore = "needs tests/run"]
fn the_agents_own_use_of_git_hides_none_of_its_work() {
    for (work, expected) in [
        ("git rm -q oops; git commit -q --amend --no-edit", "D\toops"),
        ("git reset -q --soft HEAD~; git rm -qf oops; git commit -qm Again", "D\toops"),
        ("git reset -q --hard origin/main; touch hers", "A\thers"),
        (
            "git worktree add -q ~/side; (cd ~/side; touch hers; git add .; git commit -qm Side); git merge -q side; git push -q ~/../origin HEAD; git -C ~/../shop fetch -q",
            "A\thers",
        ),
    ] {
        let rig = Rig::with_repository();
        rig.add_remote();
        rig.sh("touch oops feature; git add .; git commit -qm Mine");
        rig.work("Ada", work, &[]);
        assert_eq!(rig.diff_paths("Ada"), [&expected[2..]], "{work}");
        rig.complete("Ada", &[]);
        assert_eq!(rig.sh("git diff --name-status main^ main"), expected);
    }

    let rig = Rig::with_repository();
    rig.work("Ada", "for name in c d; do touch $name; git add .; git commit -qm $name; done; git rebase -q --exec false main", &[]);
    rig.fails(&["complete", "Ada"], "rebase or cherry-pick is under way");
}

#[test]
#[ignore = "needs tests/run"]
fn kept_commits_bring_neither_the_set_ups_files_nor_a_commit_of_the_users() {
    for (work, expected) in [
        ("git add --all; git commit -qm Hers", "Hers\n\nhers"),
        ("git add hers; git commit -q --amend -m Amended", "shop-1: Work of Ada\n\nhers"),
    ] {
        let rig = Rig::with_repository();
        rig.configure("[workflow]\ncommits = 'keep'\nsetup = 'touch made'");
        rig.sh("touch mine; git add .; git commit -qm Mine; git tag before");
        rig.work("Ada", &format!("touch hers; {work}"), &[]);
        rig.complete("Ada", &[]);
        assert_eq!(rig.sh("git log --format=%s --name-only before..main"), expected);
    }
}

#[test]
#[ignore = "needs tests/run"]
fn a_file_is_not_merged_past_a_filter_that_the_base_has_since_added() {
    let rig = Rig::with_repository();
    rig.sh("git-crypt init");
    rig.work("Ada", "echo 'a secret that is longer than the header' >new.key", &[]);
    rig.sh("echo '*.key filter=git-crypt diff=git-crypt' >.gitattributes; git add .; git commit -qm Encrypt");
    rig.fails(&["complete", "Ada"], "main now has another filter for new.key");
    rig.work_on("Ada", "git merge -q main");
    assert!(rig.ok(&["diff", "Ada"]).contains("+a secret"));
    rig.complete("Ada", &[]);
    assert_eq!(rig.sh("git cat-file blob main:new.key | head -c 9 | tail -c 8"), "GITCRYPT");
}
