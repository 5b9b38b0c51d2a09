//! Fetching the state of pull requests, and their ends.

use serde_json::{Value, json};

use super::{answer, feedback, status_of, titles, with_open_pull_request};
use crate::rig::Rig;

fn count_requests(rig: &Rig) -> usize {
    rig.github(json!({}))["requests"].as_array().unwrap().len()
}

#[test]
#[ignore = "needs tests/run"]
fn one_query_covers_a_repository_and_a_failure_is_stale_and_never_closed() {
    let rig = with_open_pull_request("touch hers");
    rig.work("Bo", "touch his", &[]);
    rig.complete("Bo", &[]);
    rig.github(json!({ "pull": 1, "reviewDecision": "APPROVED" }));
    let before = count_requests(&rig);
    assert_eq!(rig.refreshed("Ada")["review"], "approved");
    assert_eq!(count_requests(&rig), before + 1);

    rig.github(json!({ "failure": { "status": 502, "message": "Bad gateway" } }));
    let stale = rig.refreshed("Ada");
    assert_eq!((&stale["state"], &stale["review"]), (&json!("open"), &json!("approved")));
    assert!(
        rig.ok(&["pr", "list"]).contains("stale, approved")
            && stale["stale"].as_str().unwrap().contains("502")
    );

    let head = stale["head"].as_str().unwrap();
    rig.github(json!({ "failure": null, "checks": { head: [{ "refusal": "Resource not accessible" }] } }));
    assert!(rig.refreshed("Ada")["stale"].as_str().unwrap().contains("gh auth status"));
    assert_eq!(rig.agent("Bo")["pull_request"]["stale"], Value::Null);

    // GitHub answers for the others if one is missing.
    rig.github(json!({ "checks": {} }));
    rig.github(json!({ "pull": 2, "number": 9 }));
    assert_eq!(rig.refreshed("Ada")["stale"], Value::Null);
    assert!(rig.agent("Bo")["pull_request"]["stale"].as_str().unwrap().contains("Could not resolve"));
    assert_eq!((feedback(&rig).len(), status_of(&rig, "shop-2")), (0, json!("in_progress")));
}

#[test]
#[ignore = "needs tests/run"]
fn nothing_is_asked_before_a_rate_limit_has_ended() {
    let reset = (jiff::Timestamp::now().as_second() + 3000).to_string();
    let refused = json!({ "status": 403, "message": "You have exceeded a secondary rate limit" });
    for limit in [
        json!({ "headers": { "X-RateLimit-Remaining": "3", "X-RateLimit-Reset": reset } }),
        json!({ "headers": { "Retry-After": "3000" }, "failure": refused }),
    ] {
        let rig = with_open_pull_request("touch hers");
        rig.github(limit);
        rig.refreshed("Ada");
        let before = count_requests(&rig);
        assert!(rig.refreshed("Ada")["stale"].as_str().unwrap().contains("rate limit"));
        assert_eq!(count_requests(&rig), before);
    }
}

#[test]
#[ignore = "needs tests/run"]
fn every_page_of_checks_and_comments_is_read() {
    let rig = with_open_pull_request("touch hers");
    let head = rig.agent("Ada")["pull_request"]["head"].as_str().unwrap().to_owned();
    let run = |name: String, conclusion: Value, at: &str| json!({ "name": name, "conclusion": conclusion, "startedAt": at });
    let mut checks =
        Vec::from_iter((0..120).map(|it| run(format!("job {it}"), "SUCCESS".into(), "2027-01-02T10:00:00Z")));
    checks.push(run("job 0".into(), "FAILURE".into(), "2027-01-02T09:00:00Z"));
    checks.push(run("slow".into(), Value::Null, "2027-01-02T10:00:00Z"));
    checks.push(json!({ "__typename": "StatusContext", "context": "jenkins", "state": "ERROR", "description": "No disk" }));
    let comment = |body: String| json!({ "author": "grace", "body": body });
    let mut threads = vec![json!({ "isResolved": true, "comments": [comment("Settled".into())] }); 30];
    threads.push(json!({ "comments": Vec::from_iter((1..=60).map(|it| comment(format!("Point {it}.")))) }));
    rig.github(json!({ "checks": { head: checks }, "permissions": { "grace": "write" } }));
    rig.github(json!({ "pull": 1, "threads": threads }));

    let decisions = feedback(&rig);
    assert_eq!(
        titles(&decisions),
        ["1 check failed on pull request #1", "60 review comments on pull request #1"]
    );
    assert!(decisions[0]["text"].as_str().unwrap().contains("> No disk"));
    assert_eq!(
        rig.agent("Ada")["pull_request"]["checks"],
        json!({ "passed": 120, "pending": 1, "failed": ["jenkins"] })
    );
}

#[test]
#[ignore = "needs tests/run"]
fn one_that_is_closed_unmerged_becomes_a_decision_and_all_its_work_is_in_the_diff_again() {
    for (choice, status) in
        [("Keep the work", "in_progress"), ("release the task", "open"), ("Close the task", "closed")]
    {
        let rig = with_open_pull_request("touch hers");
        rig.github(json!({ "pull": 1, "state": "CLOSED" }));
        let decisions = feedback(&rig);
        assert_eq!(titles(&decisions), ["Pull request #1 was closed with no merge"]);
        assert_eq!(
            (status_of(&rig, "shop-1"), rig.diff_paths("Ada")),
            (json!("in_progress"), vec!["hers".into()])
        );
        answer(&rig, &decisions[0], &["--choose", choice]);
        assert_eq!((status_of(&rig, "shop-1"), feedback(&rig).len()), (json!(status), 0));
        assert_eq!(rig.list(&["worktree", "list"])[0]["files"], json!(["hers"]));
        if status == "in_progress" {
            rig.decision("review");
            assert_eq!(rig.complete("Ada", &[]), "Opened https://github.com/acme/shop/pull/2");
            rig.ok(&["pr", "merge", "Ada"]);
            assert_eq!(status_of(&rig, "shop-1"), "closed");
        }
    }
}

#[test]
#[ignore = "needs tests/run"]
fn one_that_is_reopened_is_followed_again() {
    let rig = with_open_pull_request("touch hers");
    rig.github(json!({ "pull": 1, "state": "CLOSED" }));
    assert_eq!(feedback(&rig).len(), 1);
    rig.github(json!({ "pull": 1, "state": "OPEN" }));
    assert_eq!(feedback(&rig).len(), 0);
    rig.ok(&["pr", "merge", "Ada"]);
    rig.assert_nothing_is_left_over();
}

#[test]
#[ignore = "needs tests/run"]
fn a_merge_closes_no_task_until_its_code_is_here_and_takes_no_unpushed_work_away() {
    let rig = with_open_pull_request("touch hers");
    rig.work_on("Ada", "touch late");
    rig.github(json!({ "pull": 1, "merge": "MERGE" }));
    rig.fails(&["complete", "Ada"], "has been merged or closed");
    rig.sh("git remote set-url origin https://github.com/acme/unreachable.git");
    assert!(rig.refreshed("Ada")["stale"].is_string());
    assert_eq!(status_of(&rig, "shop-1"), "in_progress");

    rig.sh("git remote set-url origin https://github.com/acme/shop.git");
    assert_eq!(
        (rig.refreshed("Ada")["state"].clone(), status_of(&rig, "shop-1")),
        (json!("merged"), json!("closed"))
    );
    assert_eq!(rig.decision("review").1["agent"], "Ada");
    assert_eq!(rig.diff_paths("Ada"), ["late"]);
    assert_eq!(rig.complete("Ada", &[]), "Opened https://github.com/acme/shop/pull/2");
}

#[test]
#[ignore = "needs tests/run"]
fn a_merge_leaves_an_agent_that_is_working_alone() {
    let rig = with_open_pull_request("touch hers");
    rig.ok(&["send", "Ada", "DO touch late; until [ -e ~/go ]; do sleep 0.05; done"]);
    rig.wait("Ada", "working");
    rig.github(json!({ "pull": 1, "merge": "SQUASH" }));
    rig.refreshed("Ada");
    assert_eq!((status_of(&rig, "shop-1"), &rig.agent("Ada")["stage"]), (json!("closed"), &json!("working")));
    rig.sh("touch ~/go");
    rig.wait("Ada", "review");
    assert_eq!(rig.diff_paths("Ada"), ["late"]);
}

#[test]
#[ignore = "needs tests/run"]
fn a_merge_closes_a_task_that_was_released_meanwhile() {
    let rig = with_open_pull_request("touch hers");
    rig.ok(&["task", "release", "shop-1"]);
    rig.ok(&["pr", "merge", "Ada"]);
    rig.assert_nothing_is_left_over();
}
