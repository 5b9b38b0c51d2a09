//! Merging a pull request, and the refusals of the repository's rules.

use serde_json::json;

use super::{branch_of, feedback, status_of, titles, with_open_pull_request};
use crate::away::{agent_on, passes, start_auto};
use crate::rig::Rig;

#[test]
#[ignore = "needs tests/run"]
fn only_a_reviewed_head_is_merged_by_an_allowed_method_and_never_past_a_rule() {
    let rig = with_open_pull_request("touch hers");
    let first = rig.refreshed("Ada");
    assert_eq!(first["methods"], json!(["squash", "merge"]));
    rig.fails(&["pr", "merge", "Ada", "--method", "rebase"], "allows only these methods: squash, merge");

    for (fields, cause) in [
        (
            json!({ "pull": 1, "mergeStateStatus": "BLOCKED", "reviewDecision": "REVIEW_REQUIRED" }),
            "needs an approving review",
        ),
        (json!({ "pull": 1, "mergeStateStatus": "BEHIND" }), "up to date with main"),
        (json!({ "pull": 1, "mergeStateStatus": "UNKNOWN" }), "try again shortly"),
    ] {
        rig.github(fields);
        rig.fails(&["pr", "merge", "Ada"], cause);
        assert!(rig.refreshed("Ada")["refusal"].as_str().unwrap().contains(cause));
    }
    rig.github(json!({ "pull": 1, "mergeStateStatus": "CLEAN" }));
    rig.github(json!({ "refusals": { "mergePullRequest": ["UNPROCESSABLE", "Commits must have verified signatures."] } }));
    rig.fails(&["pr", "merge", "Ada"], "GitHub refused: Commits must have verified signatures");
    rig.github(json!({ "refusals": {} }));

    // Neither the agent's look at the new commit, nor its own command, counts for the user.
    rig.push_as_colleague(branch_of(&first), "touch theirs");
    rig.refreshed("Ada");
    rig.work_on("Ada", "bridgeview pr diff Ada >~/seen; bridgeview pr merge Ada 2>>~/seen");
    let seen = rig.read("../home/seen").unwrap();
    assert!(seen.contains("b/theirs") && seen.contains("person"), "{seen}");
    rig.fails(&["pr", "merge", "Ada"], "which you have not reviewed");
    rig.fails(
        &["pr", "merge", "Ada", "--head", first["head"].as_str().unwrap()],
        "which you have not reviewed",
    );
    assert_eq!(rig.pulls()[0]["state"], "OPEN");

    let head = rig.refreshed("Ada")["head"].as_str().unwrap().to_owned();
    assert!(
        rig.ok(&["pr", "merge", "Ada", "--head", &head, "--method", "merge"]).starts_with("Merged https://")
    );
    let state = rig.github(json!({}));
    let mut requests = state["requests"].as_array().unwrap().iter().map(|request| request.as_str().unwrap());
    assert!(
        requests
            .rfind(|it| it.contains("mergePullRequest"))
            .unwrap()
            .contains(&format!(r#""expectedHeadOid":"{head}""#))
    );
    assert_eq!(state["pulls"][0]["method"], "MERGE");
    rig.assert_nothing_is_left_over();
    assert!(rig.ok(&["task", "diff", "shop-1"]).contains("b/theirs"));
}

#[test]
#[ignore = "needs tests/run"]
fn a_merge_queue_is_joined_and_its_refusal_is_a_decision() {
    let rig = with_open_pull_request("touch hers");
    rig.github(json!({ "pull": 1, "isMergeQueueEnabled": true }));
    assert_eq!(rig.ok(&["pr", "merge", "Ada"]), "Pull request #1: in the merge queue.\n");
    assert_eq!(status_of(&rig, "shop-1"), "in_progress");

    rig.github(json!({ "pull": 1, "isInMergeQueue": false, "removals": ["failed checks"] }));
    let decisions = feedback(&rig);
    assert_eq!(titles(&decisions), ["The merge queue has removed pull request #1"]);
    assert!(
        decisions[0]["text"].as_str().unwrap().ends_with("> failed checks") && feedback(&rig) == decisions
    );

    rig.ok(&["pr", "merge", "Ada"]);
    assert_eq!(feedback(&rig).len(), 0);
    rig.github(json!({ "pull": 1, "merge": "SQUASH" }));
    rig.refreshed("Ada");
    rig.assert_nothing_is_left_over();
}

#[test]
#[ignore = "needs tests/run"]
fn a_file_that_only_the_pushed_history_has_is_shown_before_a_merge() {
    let rig = with_open_pull_request("touch hers");
    rig.work_on("Ada", "echo hidden >key; git add .; git commit -qm Key; git rm -q key; git commit -qm Gone; git push -q origin HEAD; touch fix");
    assert_eq!(rig.diff_paths("Ada"), ["fix"]);
    rig.complete("Ada", &[]);
    rig.fails(&["pr", "merge", "Ada"], "have not reviewed");
    assert!(rig.ok(&["pr", "diff", "Ada"]).contains("+hidden"));
    rig.ok(&["pr", "merge", "Ada"]);
}

#[test]
#[ignore = "needs tests/run"]
fn another_base_needs_another_review_and_the_next_task_is_told_what_it_lacks() {
    let rig = with_open_pull_request("touch hers");
    rig.sh("git push -q origin main:refs/heads/release");
    rig.github(json!({ "pull": 1, "baseRefName": "release" }));
    rig.fails(&["pr", "merge", "Ada"], "its base is now release");
    rig.fails(&["pr", "merge", "Ada"], "have not reviewed");
    rig.ok(&["pr", "diff", "Ada"]);
    rig.ok(&["pr", "merge", "Ada"]);
    for (place, start) in [("--worktree", "origin/main"), ("--no-worktree", "your checkout")] {
        let next = rig.add_job("Next", "true", &["--after", "shop-1"]);
        rig.ok(&["spawn", "exec", "--task", &next, place, "--", "cat"]);
        rig.wait_for_problem(&format!("without the merged work of shop-1, which is not in {start}"));
    }
}

#[test]
#[ignore = "needs tests/run"]
fn work_that_is_stacked_on_a_pull_request_never_loses_that_code() {
    for has_diverged in [false, true] {
        let rig = Rig::with_github("");
        rig.configure("[workflow]\nstack = 1");
        rig.add_job("Parent", "touch parent", &[]);
        rig.add_job("Child", "touch child #", &["--after", "shop-1"]);
        start_auto(&rig, "1");
        let [parent, child] = ["shop-1", "shop-2"].map(|task| agent_on(&rig, task, passes));
        rig.complete(&parent, &["--pull-request"]);
        rig.fails(&["complete", &child], "wait until pull request #1 is merged");
        rig.sh(if has_diverged { "git commit -qm Mine --allow-empty" } else { "true" });
        rig.ok(&["pr", "merge", &parent]);
        if has_diverged {
            rig.wait_for_field(&child, "dropped_parent", "shop-1");
        } else {
            rig.wait_for_events(&child, "rebased", 1);
            rig.complete(&child, &[]);
            assert_eq!(rig.sh("ls parent child"), "child\nparent");
        }
    }
}
