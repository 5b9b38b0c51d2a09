//! Failures that go back to auto mode's agents, and the slots of work that waits.

use serde_json::json;

use super::{agent_on, count_events, passes, start_auto, wait_for_pause};
use crate::rig::Rig;

fn fix_prompts(rig: &Rig) -> Vec<String> {
    let prompts = rig.read("../home/prompts").unwrap();
    prompts.lines().filter(|prompt| prompt.contains("cannot be merged yet")).map(Into::into).collect()
}

#[test]
fn a_failed_check_goes_back_three_times_across_a_kill_and_then_becomes_a_decision() {
    let rig = Rig::with_repository();
    rig.configure("[workflow]\ncheck = 'echo \"total is wrong. DO date +%N >>a.txt; until [ -e ~/go ]; do sleep 0.05; done #\"; false'");
    rig.add_job("Sum", "echo 1 >>a.txt", &[]);
    start_auto(&rig, "1");
    let name =
        agent_on(&rig, "shop-1", |agent| agent["fix_attempt"]["number"] == 1 && agent["stage"] == "working");
    assert_eq!(rig.list(&["decisions"]).len(), 0);
    rig.kill_supervisor();
    rig.sh("touch ~/go");
    rig.wait_for_field(&name, "fix_attempt", json!({ "number": 3, "step": "check", "is_exhausted": true }));
    assert!(rig.decision("review").1["failure"].as_str().unwrap().contains("total is wrong"));
    let prompts = fix_prompts(&rig);
    assert!(prompts.len() == 3 && prompts.iter().all(|it| it.contains("total is wrong")), "{prompts:?}");
    assert_eq!((rig.json(&["auto"])["auto"]["failures"].clone(), rig.commits().len()), (json!(1), 1));
}

#[test]
fn a_hook_that_refuses_and_a_conflict_go_back_too() {
    let rig = Rig::with_repository();
    rig.configure("[workflow]\ncheck = 'true'");
    rig.script_file(
        ".git/hooks/pre-commit",
        "[ ! -e draft ] || { echo 'no drafts. DO rm draft #'; exit 1; }",
    );
    rig.add_job("Edit", "echo mine >a.txt; touch draft", &[]);
    start_auto(&rig, "1");
    let is_fixed = |agent: &_| passes(agent) && agent["fix_attempt"].is_null();
    let name = agent_on(&rig, "shop-1", is_fixed);
    assert_eq!((rig.diff_paths(&name), fix_prompts(&rig).len()), (vec!["a.txt".into()], 1));

    rig.sh("echo theirs >a.txt; git commit -qam Theirs");
    rig.fails(&["complete", &name], "conflict");
    agent_on(&rig, "shop-1", |agent| agent["fix_attempt"]["is_exhausted"] == true);
    let prompts = fix_prompts(&rig);
    assert!(prompts.len() == 4 && prompts[1].contains("a.txt"), "{prompts:?}");
}

#[test]
fn the_failure_of_an_agent_that_a_person_started_waits_for_that_person() {
    let rig = Rig::with_repository();
    rig.configure("[workflow]\ncheck = 'test ! -e bad'");
    rig.work("Ada", "touch bad", &[]);
    assert_eq!(rig.assessment("Ada")["passed"], false);
    rig.add_job("Good", "touch good", &[]);
    start_auto(&rig, "1");
    agent_on(&rig, "shop-2", passes);
    assert_eq!((fix_prompts(&rig).len(), rig.list(&["decisions"]).len()), (0, 2));
}

#[test]
fn waiting_work_frees_its_slot_until_the_pile_is_full() {
    let rig = Rig::with_repository();
    rig.configure("[workflow]\nmax_waiting = 3");
    (1..=5).for_each(|number| _ = rig.add_job("Add", &format!("touch {number}"), &[]));
    start_auto(&rig, "1");
    wait_for_pause(&rig, "3 changes wait for review, and workflow.max_waiting is 3");
    assert_eq!((count_events(&rig, "task claimed"), rig.commits().len()), (3, 1));
    rig.complete(&agent_on(&rig, "shop-1", passes), &[]);
    agent_on(&rig, "shop-4", passes);
    wait_for_pause(&rig, "3 changes wait for review");
    assert_eq!(count_events(&rig, "task claimed"), 4);
}
