//! `notifications.command`, and rules that run a program.

use std::net::TcpListener;

use serde_json::{Value, json};

use super::{agent_on, passes, start_auto};
use crate::rig::{Guarded, Rig, is_running, until};

const LOG: &str = "[notifications]\ncommand = ['sh', '-c', 'cat >>~/told']\n";

#[track_caller]
fn told(rig: &Rig, count: usize) -> Vec<Value> {
    until(&format!("the command has run {count} times"), || {
        let lines =
            rig.read("../home/told")?.lines().map(|it| it.parse().ok()).collect::<Option<Vec<_>>>()?;
        (lines.len() == count).then_some(lines)
    })
}

#[test]
fn the_command_gets_the_task_agent_and_kind_and_the_text_only_if_asked() {
    let rig = Rig::new();
    rig.configure(LOG);
    let title = "Fix $(touch ran) 'it'";
    rig.ok(&["task", "add", title]);
    let script = "while bridgeview ask --kind permission 'cat payroll.csv'; do :; done";
    rig.ok(&["spawn", "exec", "--name", "Ada", "--task", "shop-1", "--", "sh", "-c", script]);
    let first = told(&rig, 1).remove(0);
    let item = &first["items"][0];
    assert_eq!(
        json!([item["kind"], item["agent"], item["task"], item["task_title"]]),
        json!(["permission", "Ada", "shop-1", title])
    );
    assert!(!first.to_string().contains("payroll") && rig.read("../home/ran").is_none(), "{first}");
    rig.configure(&format!("{LOG}include_text = true"));
    rig.ok(&["answer", &item["decision"].to_string(), "--allow"]);
    assert_eq!(told(&rig, 2)[1]["items"][0]["text"], "cat payroll.csv");
}

#[test]
fn a_command_that_fails_or_hangs_is_reported_and_ended() {
    for (command, problem) in [
        ("'no-such-program'", "no-such-program"),
        ("['sh', '-c', 'echo no route >&2; exit 7']", "no route"),
        ("['sh', '-c', 'sleep 600 & echo $! >~/pid; wait']\ncommand_timeout = 1", "1 s"),
    ] {
        let rig = Rig::new();
        rig.configure(&format!("[notifications]\ncommand = {command}"));
        rig.script("Ada", "bridgeview ask Why");
        rig.wait_for_problem("The notification command failed");
        assert!(rig.ok(&["status"]).contains(problem), "{}", rig.ok(&["status"]));
        if let Some(pid) = rig.read("../home/pid") {
            until("it has ended", || (!is_running(&pid.parse().unwrap())).then_some(()));
        }
    }
}

#[test]
fn a_review_that_goes_back_to_its_agent_is_announced_only_once_it_passes() {
    let rig = Rig::with_repository();
    // It outlasts the time in which notifications are gathered.
    rig.configure(&format!(
        "{LOG}[workflow]\ncheck = 'test -e fixed || {{ sleep 3; echo \"DO touch fixed #\"; false; }}'"
    ));
    rig.add_job("Add", "touch new", &[]);
    start_auto(&rig, "1");
    agent_on(&rig, "shop-1", passes);
    assert_eq!(told(&rig, 1)[0]["items"][0]["decision"], rig.decision("review").1["id"]);
}

#[test]
fn a_rule_runs_a_program_in_the_agents_folder() {
    let rig = Rig::with_repository();
    rig.configure(
        "[[rules]]\nname = 'log'\nstage = 'review'\nrun = ['sh', '-c', 'test -e new && cat >>~/told']",
    );
    rig.work("Ada", "touch new", &[]);
    let item = told(&rig, 1).remove(0);
    assert_eq!(json!([item["rule"], item["agent"], item["task"]]), json!(["log", "Ada", "shop-1"]));
}

#[test]
#[ignore = "needs tests/run"]
fn the_manuals_recipe_reaches_a_real_ntfy_server() {
    let mut rig = Rig::new();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let ntfy = std::env::var("BRIDGEVIEW_TEST_NTFY").expect("ntfy is not installed: run tests/run");
    rig.write_in_home("server.yml", "");
    let options =
        ["serve", "--config", "../home/server.yml", "--log-level", "error", "--listen-http", &address];
    let server = Guarded(rig.program(&ntfy, &options).spawn().unwrap());
    rig.helpers.push(server);
    until("it listens", || std::net::TcpStream::connect(&address).ok());
    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/away.md")).unwrap();
    let blocks = manual.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let recipe = blocks.into_iter().find(|block| block.contains("https://ntfy.sh")).unwrap();
    rig.configure(&recipe.replace("https://ntfy.sh", &format!("http://{address}")));
    rig.ok(&["task", "add", "Fix \"the\" café"]);
    rig.ok(&["spawn", "exec", "--name", "Ada", "--task", "shop-1", "--", "sh", "-c", "bridgeview ask Why"]);
    let poll = format!("curl -fsS 'http://{address}/my-secret-topic/json?poll=1'");
    let message: Value = until("it has a message", || rig.sh(&poll).parse().ok());
    assert_eq!(message["message"], "Ada (question, shop-1 Fix \"the\" café)");
    assert!(message["title"].as_str().unwrap().contains("Ada"), "{message}");
}
