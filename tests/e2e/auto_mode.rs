//! Auto mode, and the rules that approve.

use serde_json::{Value, json};

use crate::rig::repository::WORKER;
use crate::rig::{Rig, until};

fn started(rig: &Rig) -> Vec<Value> {
    rig.list(&["events", "--limit", "100000"])
        .into_iter()
        .filter(|event| event["kind"] == "task claimed")
        .map(|event| event["task"].clone())
        .collect()
}

#[test]
#[ignore = "needs tests/run"]
fn ten_tasks_go_through_claude_code_and_codex_to_ten_commits_across_a_kill() {
    let mut rig = Rig::with_repository();
    rig.add_claude(true);
    rig.add_codex();
    rig.export_in_profile();
    rig.configure(
        r#"[workflow]
check = 'for need in $(cat *.task); do test -e $need.task || exit; done'
approve = [{ types = ["chore"] }]
agents = [{ labels = ["codex"], kind = "codex", arguments = ["--sandbox", "workspace-write"] }, { kind = "claude", arguments = ["--permission-mode", "acceptEdits"] }]"#,
    );
    let needs: [&[u32]; 10] = [&[], &[], &[], &[1], &[1, 2], &[3], &[4, 5], &[6], &[7, 8], &[9]];
    for (number, needs) in (1..).zip(needs) {
        let needs: Vec<_> = needs.iter().map(|need| format!("shop-{need}")).collect();
        let (file, text) = (format!("shop-{number}.task"), needs.join(" "));
        let (label, script) = match number % 2 {
            0 => (
                "codex",
                format!(
                    "APPROVE echo {text} >{file}\nTHEN CALL mcp__bridgeview.signal {}",
                    json!({ "stage": "review", "note": "By Codex." })
                ),
            ),
            _ => {
                let write = json!({ "name": "Write", "input": { "file_path": format!("$CWD/{file}"), "content": text + "\n" } });
                let signal = json!({ "name": "mcp__bridgeview__signal", "input": { "stage": "review", "note": "By Claude Code." } });
                ("claude", format!("MOCK_TOOL {write}\nMOCK_TOOL {signal}"))
            }
        };
        let mut command = vec![
            "task",
            "add",
            "Step",
            "--description",
            &script,
            "--label",
            label,
            "--type",
            if number % 3 == 0 { "feature" } else { "chore" },
        ];
        command.extend(needs.iter().flat_map(|need| ["--after", need]));
        rig.ok(&command);
    }
    rig.ok(&["auto", "3"]);
    let mut reviewed = Vec::new();
    for count in 2..=11 {
        until(&format!("there are {count} commits"), || {
            let is_at_work = |agent: &&Value| agent["stage"] != "review" && agent["completion"].is_null();
            assert!(rig.list(&["agents"]).iter().filter(is_at_work).count() <= 3);
            for decision in rig.list(&["decisions"]) {
                let task = rig.json(&["task", "show", decision["task"].as_str().unwrap()]);
                if decision["kind"] == "permission"
                    || (decision["kind"] == "review" && task["type"] == "feature")
                {
                    reviewed.extend((decision["kind"] == "review").then(|| task["id"].clone()));
                    rig.ok(&["answer", &decision["id"].to_string(), "--allow"]);
                }
            }
            (rig.commits().len() >= count).then_some(())
        });
        if count == 4 {
            rig.kill_supervisor();
        }
    }
    rig.assert_nothing_is_left_over();
    let commits = rig.commits();
    let place =
        |number: u32| commits.iter().position(|subject| *subject == format!("shop-{number}: Step")).unwrap();
    assert!(
        (1..).zip(needs).all(|(number, needs)| needs.iter().all(|need| place(*need) < place(number))),
        "{commits:?}"
    );
    assert_eq!(
        (commits.len(), started(&rig).len(), reviewed),
        (11, 10, vec![json!("shop-3"), json!("shop-6"), json!("shop-9")])
    );
    assert_eq!(rig.sh("git log --format=%b | grep -c 'By Codex'; git log --format=%b | grep -c 'By Claude'; ls | grep -c task"), "5\n5\n10");
}

#[test]
#[ignore = "needs tests/run"]
fn it_keeps_to_its_epic_and_holds_back_a_task_whose_files_are_taken() {
    let rig = Rig::with_repository();
    rig.ok(&["task", "add", "Epic"]);
    rig.add_job("Outside", "true", &["--priority", "0"]);
    for files in ["src/**", "src/a.rs", "docs"] {
        rig.add_job("Inside", "true", &["--parent", "shop-1", "--files", files]);
    }
    rig.fails(&["auto", "2", "--epic", "shop-2"], "no epic");
    rig.ok(&["auto", "3", "--epic", "shop-1", "--kind", "exec", "--", "sh", "-c", WORKER]);
    let reviews = until("two are done", || Some(rig.list(&["decisions"])).filter(|open| open.len() == 2));
    until("it says why", || rig.ok(&["auto"]).contains("shop-4 needs files of the work of").then_some(()));
    assert_eq!(started(&rig), ["shop-3", "shop-5"]);
    rig.ok(&[
        "complete",
        reviews.iter().find(|review| review["task"] == "shop-3").unwrap()["agent"].as_str().unwrap(),
    ]);
    until("the third starts", || (started(&rig) == ["shop-3", "shop-5", "shop-4"]).then_some(()));
    assert_eq!(rig.json(&["auto", "off"])["auto"], Value::Null);
}

#[test]
#[ignore = "needs tests/run"]
fn a_rule_approves_only_signalled_work_that_is_not_empty_and_passes() {
    let rig = Rig::with_repository();
    rig.configure("[workflow]\ncheck = 'test ! -e bad'\napprove = [{ types = ['Task'], priorities = [2] }]");
    rig.work("Empty", "true", &[]);
    rig.work("Failing", "touch bad", &[]);
    rig.work("Silent", r"touch silent; printf '\033]7501;state=done\007'; sleep 600", &[]);
    rig.work("Urgent", "touch urgent; bridgeview task edit shop-4 --priority 0", &[]);
    let passed = ["Empty", "Failing", "Silent", "Urgent"].map(|name| rig.assessment(name)["passed"].clone());
    assert_eq!(passed, [Value::Null, false.into(), true.into(), true.into()]);
    rig.ok(&[
        "spawn",
        "exec",
        "--name",
        "Good",
        "--task",
        &rig.add_job("Good", "touch good", &[]),
        "--",
        "sh",
        "-c",
        WORKER,
    ]);
    rig.wait("Good", "complete");
    assert_eq!(
        (rig.commits(), rig.list(&["decisions"]).len()),
        (vec!["Start".into(), "shop-5: Good".into()], 4)
    );
}

#[test]
fn it_stops_launching_after_three_failures_and_says_why() {
    let rig = Rig::new();
    (0..5).for_each(|_| drop(rig.add_job("Task", "true", &[])));
    for (command, cause) in
        [("no-such-program", "is not installed"), ("false", "ended before its task was done")]
    {
        rig.ok(&["auto", "1", "--kind", "exec", "--", command]);
        until("it has stopped", || rig.ok(&["auto"]).contains(cause).then_some(()));
    }
    assert_eq!(started(&rig), ["shop-1", "shop-2", "shop-3"]);
}

#[test]
fn an_epic_closes_with_its_last_child_and_frees_what_waits_for_it() {
    let rig = Rig::new();
    rig.ok(&["task", "add", "Epic"]);
    rig.add_job("Child", "true", &["--parent", "shop-1"]);
    rig.add_job("Next", "true", &["--after", "shop-1"]);
    rig.ok(&["auto", "1", "--kind", "exec", "--", "sh", "-c", WORKER]);
    rig.ok(&["answer", &rig.decision("review").0, "--allow"]);
    until("the next has started", || (started(&rig) == ["shop-2", "shop-3"]).then_some(()));
}
