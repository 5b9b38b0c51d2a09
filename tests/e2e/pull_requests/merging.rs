//! Merging a pull request, and the refusals of the repository's rules.

use serde_json::json;

use super::{branch_of, feedback, status_of, titles, with_open_pull_request};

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
