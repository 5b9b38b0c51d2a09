//! Pull requests, through the real `gh` and real bare remotes.

mod feedback;
mod following;
mod issues;
mod merging;
mod opening;
mod pushing;
mod story;

use serde_json::Value;

use crate::rig::Rig;

/// Ada's task shop-1 is in pull request #1. Nothing is fetched unless the test asks for that.
fn with_open_pull_request(work: &str) -> Rig {
    let rig = Rig::with_github("poll_interval = 3600");
    rig.work("Ada", work, &[]);
    rig.complete("Ada", &[]);
    rig
}

fn branch_of(request: &Value) -> &str {
    request["branch"]["name"].as_str().unwrap()
}

fn status_of(rig: &Rig, task: &str) -> Value {
    rig.json(&["task", "show", task])["status"].clone()
}

/// The open decisions about pull requests, after a fetch.
fn feedback(rig: &Rig) -> Vec<Value> {
    rig.ok(&["pr", "refresh"]);
    rig.list(&["decisions"]).into_iter().filter(|decision| decision["kind"] == "pull_request").collect()
}

fn titles(decisions: &[Value]) -> Vec<&str> {
    decisions.iter().map(|decision| decision["title"].as_str().unwrap()).collect()
}

fn answer(rig: &Rig, decision: &Value, options: &[&str]) {
    rig.ok(&[&["answer", &decision["id"].to_string()], options].concat());
}

/// Answers, and returns once the agent has worked on the prompt.
fn send(rig: &Rig, decision: &Value, options: &[&str]) {
    let reviews = rig.count_events("Ada", "signalled review");
    answer(rig, decision, options);
    rig.wait_for_events("Ada", "signalled review", reviews + 1);
}
