//! What keeps the fleet working while its person is away.

mod fixes;
mod notifying;
mod overnight;
mod queue;
mod sleep;
mod stacks;
mod usage;

use serde_json::Value;

use crate::rig::repository::WORKER;
use crate::rig::{Rig, until};

pub fn start_auto(rig: &Rig, count: &str) {
    rig.ok(&["auto", count, "--kind", "exec", "--", "sh", "-c", WORKER]);
}

/// Returns the name of the task's agent, once that is as wanted.
#[track_caller]
pub fn agent_on(rig: &Rig, task: &str, is_wanted: impl Fn(&Value) -> bool) -> String {
    until(&format!("the agent of {task} is as wanted"), || {
        let agent =
            rig.list(&["agents"]).into_iter().find(|agent| agent["task"] == task).filter(&is_wanted)?;
        Some(agent["name"].as_str()?.into())
    })
}

pub fn passes(agent: &Value) -> bool {
    agent["stage"] == "review" && agent["assessment"]["commit"].is_object()
}

#[track_caller]
fn wait_for_pause(rig: &Rig, reason: &str) {
    until(&format!("auto mode says {reason:?}"), || rig.ok(&["auto"]).contains(reason).then_some(()));
}

fn count_events(rig: &Rig, kind: &str) -> usize {
    rig.list(&["events", "--limit", "100000"]).iter().filter(|event| event["kind"] == kind).count()
}
