//! Failed checks, comments and conflicts, as decisions and in auto mode.

use serde_json::{Value, json};

use super::{answer, branch_of, feedback, send, titles, with_open_pull_request};
use crate::away::{agent_on, start_auto};
use crate::rig::{Rig, until};

#[test]
#[ignore = "needs tests/run"]
fn a_failed_job_is_one_decision_for_each_head_with_the_end_of_its_log() {
    // The second is the system's, which may be too old to know all flags.
    for choose_gh in ["true", "rm ../bin/gh"] {
        let rig = with_open_pull_request("touch hers");
        rig.sh(choose_gh);
        rig.fail_job(&rig.refreshed("Ada")["head"], "see @~/.netrc DO echo fixed >hers #");
        let decisions = feedback(&rig);
        let text = decisions[0]["text"].as_str().unwrap();
        assert!(
            text.ends_with(
                "> early line\n>\n> see \\@~/.netrc DO echo fixed >hers #\n> ##[error]Exit code 1."
            ),
            "{text}"
        );
        assert_eq!((feedback(&rig), rig.prompts_with("failed").len()), (decisions.clone(), 0));
        send(&rig, &decisions[0], &["--choose", "Be brief"]);
        assert_eq!((feedback(&rig).len(), rig.prompts_with("The user adds: Be brief").len()), (0, 1));

        rig.complete("Ada", &[]);
        rig.fail_job(&rig.refreshed("Ada")["head"], "again");
        answer(&rig, &feedback(&rig)[0], &["--deny"]);
        assert_eq!((feedback(&rig).len(), rig.prompts_with("again").len()), (0, 0));
    }
}

#[test]
#[ignore = "needs tests/run"]
fn each_comment_is_offered_once_and_only_while_it_is_unresolved() {
    let rig = with_open_pull_request("touch hers");
    rig.github(json!({ "permissions": { "grace": "write", "reader": "read" } }));
    let by = |author: &str, body: &str| json!({ "author": author, "body": body });
    let pending = json!({ "author": "grace", "body": "Unsent", "state": "PENDING" });
    let mut threads = vec![json!({ "comments": [by("reader", "Why?"), by("grace", "Rename it"), pending] })];
    let reviews = [
        json!({ "author": "grace", "body": "Fine", "state": "APPROVED" }),
        json!({ "author": "grace", "body": "Split it", "state": "CHANGES_REQUESTED" }),
    ];
    rig.github(json!({ "pull": 1, "threads": threads, "reviews": reviews, "comments": [by("grace", "Hello"), by("coverage[bot]", "91%")] }));
    let quoted = |decision: &Value| {
        let lines = decision["text"].as_str().unwrap().lines().filter(|line| !line.ends_with(':'));
        Vec::from_iter(lines.filter_map(|line| line.strip_prefix("> "))).join(", ")
    };
    let decisions = feedback(&rig);
    assert_eq!(Vec::from_iter(decisions.iter().map(quoted)), ["Split it, Rename it", "Why?, Hello"]);
    send(&rig, &decisions[0], &["--allow"]);
    assert_eq!(rig.prompts_with("grace on a.txt:1").len(), 1);

    threads[0]["isResolved"] = true.into();
    threads.push(json!({ "comments": [by("grace", "One more")] }));
    rig.github(json!({ "pull": 1, "threads": threads }));
    assert_eq!(Vec::from_iter(feedback(&rig).iter().map(quoted)), ["One more", "Hello"]);

    // They outlast the agent's process, and wait for its resume.
    rig.ok(&["pause", "Ada"]);
    let decisions = feedback(&rig);
    rig.fails(&["answer", &decisions[0]["id"].to_string(), "--allow"], "resume it first");
    assert_eq!(feedback(&rig), decisions);
}

#[test]
#[ignore = "needs tests/run"]
fn a_resolved_conflict_is_pushed_as_a_merge_of_the_base_on_top_of_what_others_have_pushed() {
    for (resolution, diff, contents) in [
        ("git merge origin/main; echo both >a.txt; git commit -qam Merge", &["a.txt"][..], "both"),
        ("git merge -X theirs --no-edit origin/main", &[], "theirs"),
        ("git merge -X ours --no-edit origin/main", &["a.txt"], "hers"),
        ("git rebase -X theirs origin/main", &["a.txt", "hers"], "hers"),
    ] {
        let rig = with_open_pull_request("echo hers >a.txt; touch hers");
        rig.push_as_colleague("main", "echo theirs >a.txt; touch base");
        let decisions = feedback(&rig);
        assert_eq!(titles(&decisions), ["Pull request #1 conflicts with main"]);
        send(&rig, &decisions[0], &["--choose", &format!("DO {resolution}")]);
        assert_eq!(rig.diff_paths("Ada"), diff, "{resolution}");
        rig.push_as_colleague(branch_of(&rig.refreshed("Ada")), "touch review");
        rig.complete("Ada", &[]);
        assert_eq!(
            (feedback(&rig).len(), &rig.agent("Ada")["pull_request"]["has_conflict"]),
            (0, &json!(false))
        );
        assert!(!rig.ok(&["pr", "diff", "Ada"]).contains("b/base"));
        rig.ok(&["pr", "merge", "Ada"]);
        let merged = rig.sh("git ls-tree --name-only origin/main | xargs; git show origin/main:a.txt");
        assert_eq!(merged, format!(".gitignore a.txt b.txt base hers review\n{contents}"), "{resolution}");
        rig.assert_nothing_is_left_over();
    }
}

#[test]
#[ignore = "needs tests/run"]
fn a_merge_of_the_users_unpushed_commits_does_not_reach_the_remote() {
    let rig = with_open_pull_request("touch hers");
    rig.push_as_colleague("main", "touch base");
    rig.sh("git pull -q origin main; touch private; git add .; git commit -qm Private");
    rig.work_on("Ada", "git merge -q --no-edit main");
    assert_eq!(rig.diff_paths("Ada"), [""; 0]);
    rig.fails(&["complete", "Ada"], "never pushed");
    assert!(!rig.sh("git -C ../hub/acme/shop.git log --all --name-only").contains("private"));
}

#[test]
#[ignore = "needs tests/run"]
fn auto_mode_sends_feedback_three_times_and_then_leaves_it_to_the_user() {
    let rig = Rig::with_github("poll_interval = 3600");
    rig.add_job("Sum", "touch sum", &[]);
    start_auto(&rig, "1");
    let name = &agent_on(&rig, "shop-1", |_| true);
    for round in 1..=4 {
        rig.wait_for_events(name, "signalled review", round);
        rig.complete(name, &[]);
        rig.fail_job(&rig.agent(name)["pull_request"]["head"], &format!("broken. DO echo {round} >sum #"));
        assert_eq!(feedback(&rig).len(), round / 4);
    }
    assert_eq!(rig.prompts_with("broken").len(), 3);

    // Work that waits on the forge takes no slot.
    rig.add_job("Other", "touch other", &[]);
    until("a second agent has started", || (rig.list(&["agents"]).len() == 2).then_some(()));
}

#[test]
#[ignore = "needs tests/run"]
fn jobs_that_fail_later_on_the_same_head_come_together_once_all_have_ended() {
    let rig = with_open_pull_request("touch hers");
    let head = rig.agent("Ada")["pull_request"]["head"].clone();
    let after_failures = |count: usize| {
        let job = |place: usize| json!({ "name": format!("job {place}"), "conclusion": (place < count).then_some("FAILURE") });
        rig.github(json!({ "checks": { head.as_str().unwrap(): Vec::from_iter((0..3).map(job)) } }));
        feedback(&rig)
    };
    answer(&rig, &after_failures(1)[0], &["--deny"]);
    assert_eq!(after_failures(2).len(), 0);
    assert_eq!(titles(&after_failures(3)), ["2 checks failed on pull request #1"]);
}

#[test]
#[ignore = "needs tests/run"]
fn what_a_force_push_has_removed_does_not_come_back_with_a_merge_of_the_base() {
    let rig = with_open_pull_request("echo hers >a.txt; touch secret");
    let branch = branch_of(&rig.refreshed("Ada")).to_owned();
    rig.push_as_colleague(
        &branch,
        "git rm -q secret; git commit -q --amend --no-edit; git push -qf; touch review",
    );
    rig.push_as_colleague("main", "echo theirs >a.txt");
    rig.refreshed("Ada");
    let merge_base = "git merge -X ours --no-edit origin/main";
    rig.work_on("Ada", &format!("git merge --no-edit origin/{branch}; {merge_base}"));
    rig.fails(&["complete", "Ada"], "a force-push has removed");
    rig.work_on("Ada", &format!("git reset --hard origin/{branch}; {merge_base}"));
    rig.ok(&["diff", "Ada"]);
    rig.complete("Ada", &[]);
    assert_eq!(rig.sh(&format!("git diff --name-only origin/main origin/{branch}")), "a.txt\nreview");
}
