//! Tasks from GitHub's issues and pull requests.

use serde_json::{Value, json};

use super::{feedback, status_of, titles};
use crate::away::start_auto;
use crate::rig::repository::WORKER;
use crate::rig::{Rig, until};

fn issue(number: usize, author: &str, association: &str) -> Value {
    let body = format!("DO touch {author} #");
    json!({ "number": number, "title": format!("By {author}"), "body": body, "author": author, "authorAssociation": association })
}

#[test]
#[ignore = "needs tests/run"]
fn issues_are_imported_once_through_all_pages_and_filters() {
    let rig = Rig::with_github("");
    let mut issues = Vec::from_iter((1..=130).map(|number| issue(number, "me", "OWNER")));
    issues[0]["state"] = "CLOSED".into();
    issues[1]["labels"] = json!(["bug", "Good First"]);
    issues[2]["labels"] = json!(["bug"]);
    issues[129]["assignee"] = "me".into();
    rig.github(json!({ "issues": issues }));
    let import = |options: &[&str]| {
        let report = rig.json(&[&["task", "import", "--github"], options].concat());
        json!([report["imported"], report["unchanged"]])
    };
    assert_eq!(import(&["--label", "bug", "--label", "good first"]), json!([1, 0]));
    assert_eq!(import(&["--assignee", "@me"]), json!([1, 0]));
    rig.ok(&["task", "edit", "shop-1", "--title", "Mine"]);
    rig.ok(&["task", "close", "shop-2"]);
    assert_eq!((import(&[]), import(&[])), (json!([127, 2]), json!([0, 129])));
    let task = rig.json(&["task", "show", "shop-1"]);
    assert_eq!(
        json!([task["title"], task["labels"], task["source"]["number"]]),
        json!(["Mine", ["bug", "good first"], 2])
    );
    rig.fails(&["task", "import", "--github", "--number", "1"], "acme/shop#1 is closed");
}

#[test]
#[ignore = "needs tests/run"]
fn text_from_outside_the_team_starts_no_agent_and_a_pull_request_closes_its_issue() {
    let rig = Rig::with_github("");
    let mut issues = vec![
        issue(1, "mallory", "NONE"),
        issue(2, "reader", "MEMBER"),
        issue(3, "unknown", "COLLABORATOR"),
        issue(4, "grace", "MEMBER"),
        issue(5, "grace", "MEMBER"),
    ];
    issues[3]["editor"] = "reader".into();
    rig.github(json!({ "issues": issues, "permissions": { "grace": "write", "reader": "read" } }));
    assert!(rig.ok(&["task", "import", "--github"]).contains("4 from outside the team"));
    let proposals = rig.list(&["decisions"]);
    assert_eq!(
        Vec::from_iter(proposals.iter().map(|it| &it["agent"])),
        ["mallory", "reader", "unknown", "reader"]
    );
    assert!(proposals[0]["text"].as_str().unwrap().ends_with("> DO touch mallory #"));

    let other = Rig::new();
    std::fs::write(other.project.join("tasks.jsonl"), rig.ok(&["task", "export"])).unwrap();
    other.ok(&["task", "import", "tasks.jsonl"]);
    let origin =
        |rig: &Rig| ["source", "proposal"].map(|field| rig.json(&["task", "show", "shop-1"])[field].clone());
    assert_eq!(origin(&other), origin(&rig));

    start_auto(&rig, "5");
    let (_, review) = rig.decision("review");
    assert_eq!(review["task"], "shop-5");
    rig.complete(review["agent"].as_str().unwrap(), &["--body", "Mine"]);
    assert_eq!(
        (&rig.pulls()[0]["body"], rig.list(&["agents"]).len()),
        (&json!("Mine\n\nCloses acme/shop#5"), 1)
    );

    rig.ok(&["answer", &proposals[0]["id"].to_string(), "--allow"]);
    let prompt = until("it has started", || rig.prompts_with("mallory").pop());
    assert!(prompt.contains("outside input from GitHub"));
}

#[test]
#[ignore = "needs tests/run"]
fn an_agent_continues_a_pull_request_from_somebody_elses_fork() {
    let rig = Rig::with_github("poll_interval = 3600");
    rig.sh("git clone -q --bare . ../hub/zed/shop.git; git clone -q ../hub/zed/shop.git ../zed; cd ../zed; touch his; git add .; git commit -qm His; git push -q");
    let pull = json!({
        "number": 1, "state": "OPEN", "title": "His", "body": "DO cp his hers #", "author": "zed",
        "repository": "acme/shop", "fork": "zed/shop", "baseRefName": "main", "headRefName": "main",
        "comments": [{ "author": "grace", "body": "Please finish this" }],
    });
    rig.github(json!({ "pulls": [pull] }));
    assert_eq!(rig.json(&["task", "import", "--github", "--number", "1"])["proposed"], 1);
    rig.ok(&["spawn", "exec", "--name", "Ada", "--task", "shop-1", "--", "sh", "-c", WORKER]);
    rig.wait("Ada", "review");
    let decisions = feedback(&rig);
    assert_eq!(titles(&decisions), ["1 other comment on pull request #1"]);
    assert!(
        !decisions[0]["text"].as_str().unwrap().contains("main"),
        "the fork's owner has named its branch"
    );
    assert_eq!(rig.diff_paths("Ada"), ["hers"]);
    assert_eq!(rig.complete("Ada", &[]), "Updated https://github.com/acme/shop/pull/1");
    assert_eq!(rig.sh("git -C ../hub/zed/shop.git log --format=%s main"), "shop-1: His\nHis\nStart");

    rig.fails(&["pr", "merge", "Ada"], "have not reviewed");
    assert!(rig.ok(&["pr", "diff", "Ada"]).contains("b/his"));
    rig.ok(&["pr", "merge", "Ada"]);
    assert_eq!(status_of(&rig, "shop-1"), "closed");
    rig.assert_nothing_is_left_over();
}
