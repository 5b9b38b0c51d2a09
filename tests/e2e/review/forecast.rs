//! Trial merges between agents, checks of waiting work together, and approvals that share a check.

use serde_json::{Value, json};

use crate::rig::{Guarded, Rig, until};

/// Calls each function that a `call_*` file names, and counts its runs.
const CHECK: &str = r#"workflow.check = 'echo >>~/runs; while [ -e ~/hold ] && [ -e Ada ] && [ -e Bo ]; do echo $$ >~/held; sleep 0.05; done; . ./lib.sh; for file in call_*; do . ./$file || exit; done'"#;

fn with_check() -> Rig {
    let rig = Rig::with_repository();
    rig.sh("echo 'total() { :; }' >lib.sh; echo true >call_none; git add .; git commit -qm Library");
    rig.configure(CHECK);
    rig
}

fn runs(rig: &Rig) -> usize {
    rig.read("../home/runs").unwrap().len()
}

fn passing_work(rig: &Rig, name: &str, script: &str) {
    rig.work(name, script, &[]);
    assert_eq!(rig.assessment(name)["passed"], true);
}

fn ten_clean_changes() -> (Rig, Vec<String>) {
    let rig = with_check();
    let names = Vec::from_iter((0..10).map(|number| format!("A{number}")));
    names.iter().for_each(|name| passing_work(&rig, name, &format!("touch {name}")));
    (rig, names)
}

#[test]
fn a_rename_and_a_new_call_in_another_file_are_named_before_either_is_approved() {
    let rig = with_check();
    passing_work(&rig, "Ada", "echo 'sum() { :; }' >lib.sh");
    passing_work(&rig, "Cy", "touch other");
    passing_work(&rig, "Bo", "echo total >call_total");
    passing_work(&rig, "Di", "touch more");
    let clash = until("the clash is found", || rig.list(&["conflicts"]).pop());
    assert_eq!(json!([clash["agents"], clash["kind"]]), json!([["Ada", "Bo"], "check"]));
    assert!(clash["output"].as_str().unwrap().contains("total: not found"));
    assert!(rig.ok(&["decisions"]).contains("Warning: Fails the check together with Ada"));
    rig.wait_for_field("Cy", "merges_with", 2);
    assert_eq!((rig.list(&["conflicts"]).len(), rig.commits().len()), (1, 2));

    // The one that clashes goes last, and fails alone.
    let output = rig.finish(&["complete", "Ada", "Bo", "Cy", "Di"]);
    assert!(String::from_utf8_lossy(&output.stderr).contains("the work of Bo was not merged"));
    assert_eq!(rig.commits()[2..], ["shop-1: Work of Ada", "shop-2: Work of Cy", "shop-4: Work of Di"]);
    assert_eq!(rig.agent("Bo")["completion"]["step"], "check");
}

#[test]
fn a_conflict_between_live_worktrees_names_its_lines() {
    let rig = Rig::with_repository();
    rig.sh("seq 40 >n; git add n; git commit -qm Numbers");
    rig.work("Ada", "sed -i 's/^2[01]$/hers/; 1i top' n", &[]);
    rig.work("Bo", "sed -i 's/^35$/his/' n", &[]);
    let row = || {
        rig.list(&["conflicts"])
            .iter()
            .map(|row| json!([row["kind"], row["files"], row["lines"]]))
            .collect::<Value>()
    };
    assert_eq!(row(), json!([["files", ["n"], []]]));
    rig.ok(&["send", "Bo", "DO sed -i s/^21$/his/ n; bridgeview signal working; read more"]);
    until("Bo is warned", || (rig.agent("Bo")["overlaps"][0]["lines"] == json!(["n:20-21"])).then_some(()));
    assert_eq!(row(), json!([["text", ["n"], ["n:21-22"]]]));
    rig.ok(&["discard", "Ada", "n:21"]);
    assert_eq!(row(), json!([["files", ["n"], []]]));
}

#[test]
fn ten_clean_changes_that_are_approved_together_cost_at_most_two_more_runs_of_the_check() {
    let (rig, names) = ten_clean_changes();
    rig.wait_for_field("A0", "merges_with", 9);
    // With the base moved, no stored result applies.
    rig.sh("touch moved; git add moved; git commit -qm Moved");
    let before = runs(&rig);
    rig.ok(&[vec!["complete"], names.iter().map(String::as_str).collect()].concat());
    assert_eq!(runs(&rig) - before, 1);
    assert_eq!(
        rig.commits()[3..],
        Vec::from_iter(names.iter().zip(1..).map(|(name, id)| format!("shop-{id}: Work of {name}")))
    );
    rig.assert_nothing_is_left_over();
}

#[test]
fn approvals_that_arrive_during_a_check_share_the_next_one() {
    let (rig, names) = ten_clean_changes();
    passing_work(&rig, "Ada", "touch Ada");
    rig.wait_for_field("A0", "merges_with", 10);
    rig.sh("touch Bo ~/hold; git add Bo; git commit -qm Moved");
    let before = runs(&rig);
    let approve = |name: &str| Guarded(rig.command(&["complete", name]).spawn().unwrap());
    let _first = approve("Ada");
    until("its check runs", || rig.read("../home/held"));
    let _others = Vec::from_iter(names.iter().map(|name| approve(name)));
    names.iter().for_each(|name| drop(rig.wait(name, "completing")));
    rig.ok(&["complete", "A3", "--cancel"]);
    rig.sh("rm ~/hold");
    until("ten are merged", || (rig.commits().len() == 13).then_some(()));
    until("the last has ended", || {
        rig.list(&["agents"]).iter().all(|agent| agent["name"] == "A3").then_some(())
    });
    assert_eq!((runs(&rig) - before, rig.read("A3")), (2, None));
}

#[test]
fn a_forecast_gives_way_to_an_approval_whose_own_check_is_not_repeated() {
    let rig = with_check();
    rig.write_in_home("hold", "");
    ["Ada", "Bo"].iter().for_each(|name| passing_work(&rig, name, &format!("touch {name}")));
    let forecast: Value =
        until("the forecast's check runs", || rig.read("../home/held")?.trim().parse().ok());
    assert!(rig.sh(&format!("ps -o ni= -p {forecast}")).trim().parse::<i32>().unwrap() > 0);
    let before = runs(&rig);
    rig.complete("Ada", &[]);
    assert!(runs(&rig) == before && !crate::rig::is_running(&forecast));
}

#[test]
fn a_batch_outlives_the_supervisor_and_a_cancelled_member() {
    let rig = with_check();
    ["Ada", "Bo", "Cy"].iter().for_each(|name| passing_work(&rig, name, &format!("touch {name}")));
    rig.wait_for_field("Ada", "merges_with", 2);
    rig.sh("touch moved ~/hold; git add moved; git commit -qm Moved");
    let _client = Guarded(rig.command(&["complete", "Ada", "Cy", "Bo"]).spawn().unwrap());
    let first = until("their check runs", || rig.read("../home/held").filter(|pid| !pid.is_empty()));
    rig.kill_supervisor();
    rig.ok(&["status"]);
    until("it runs again", || rig.read("../home/held").filter(|pid| !pid.is_empty() && *pid != first));
    assert!(rig.ok(&["complete", "Cy", "--cancel"]).contains("cancelled"));
    rig.sh("rm ~/hold");
    rig.wait("Bo", "complete");
    assert_eq!(
        (&rig.commits()[3..], rig.read("Cy")),
        (&["shop-1: Work of Ada".to_owned(), "shop-2: Work of Bo".into()][..], None)
    );
}

#[test]
fn a_batch_stays_merged_if_it_is_cancelled_during_the_post_merge_hook() {
    let rig = with_check();
    ["Ada", "Bo"].iter().for_each(|name| passing_work(&rig, name, &format!("touch {name}")));
    rig.script_file(".git/hooks/post-merge", "touch ~/held; exec sleep 600");
    let _client = Guarded(rig.command(&["complete", "Ada", "Bo"]).spawn().unwrap());
    until("the hook runs", || rig.read("../home/held"));
    let said = rig.ok(&["complete", "Bo", "--cancel"]);
    assert!(said.starts_with("Merged into main"), "{said}");
    rig.wait_for_problem("After 2 changes were merged");
    rig.wait("Ada", "complete");
    assert_eq!(rig.commits()[2..], ["shop-1: Work of Ada", "shop-2: Work of Bo"]);
    rig.assert_nothing_is_left_over();
}

#[test]
fn a_batch_that_changes_the_projects_workflow_closes_its_tasks() {
    let rig = with_check();
    passing_work(&rig, "Ada", "mkdir .bridgeview; echo 'workflow.check = \"true\"' >.bridgeview/config.toml");
    passing_work(&rig, "Bo", "touch his");
    rig.ok(&["complete", "Ada", "Bo"]);
    rig.assert_nothing_is_left_over();
}
