//! What idle processes, holders and hooks cost. Figures come from /proc.

use std::io::Write;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use bridgeview_api::{Update, Watch};
use bridgeview_terminal::input::Input;
use bridgeview_terminal::protocol::ToHolder;
use serde_json::{Value, json};

use crate::rig::display::{Display, Window};
use crate::rig::{BINARY, Rig};
use crate::{child, millis_since, quantile, report_latency};

const RUNS: usize = 300;

fn cpu_millis(pids: &[Value]) -> f64 {
    let threads =
        pids.iter().flat_map(|pid| std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten());
    let nanos = |thread: std::fs::DirEntry| {
        std::fs::read_to_string(thread.path().join("schedstat")).ok()?.split(' ').next()?.parse::<f64>().ok()
    };
    threads.filter_map(nanos).sum::<f64>() / 1e6
}

pub fn cpu_during(pids: &[Value], seconds: u64) -> f64 {
    let before = cpu_millis(pids);
    sleep(Duration::from_secs(seconds));
    cpu_millis(pids) - before
}

pub fn idle() {
    let mut rig = Rig::new();
    let _display = Display::start(&mut rig);
    let mut agents = Vec::from_iter((0..3).flat_map(|_| rig.list(&["spawn", "shell", "--count", "33"])));
    agents.push(child::spawn(&rig, &["flood"]));
    let window = Window::open(&rig);
    window.wait_for_pane(agents[0]["id"].as_str().unwrap());
    sleep(Duration::from_secs(5));
    let own = [json!(window.process.0.id()), rig.json(&["status"])["supervisor_pid"].clone()];
    let all: Vec<_> = agents.iter().map(|agent| agent["holder_pid"].clone()).chain(own.clone()).collect();
    println!(
        "100 silent panes, window, supervisor and holders: {:.1} ms of CPU in 30 s",
        cpu_during(&all, 30)
    );
    child::connect(&rig, &agents[99]).send(&ToHolder::Input(Input::Text("\n".into()))).unwrap();
    println!("window and supervisor while a hidden pane floods: {:.1} ms of CPU in 5 s", cpu_during(&own, 5));
}

/// Pages of the binary are left out, since what counts as private among them depends on who else maps them.
pub fn anonymous_mebibytes(pid: &Value) -> f64 {
    let memory = std::fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).unwrap();
    let private = memory.lines().filter(|line| line.starts_with("Anonymous:"));
    private.map(|line| line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap()).sum::<f64>() / 1024.0
}

/// An agent of the kind that has hooks, with nothing behind it.
fn hooked_agent(rig: &Rig) -> String {
    assert!(
        rig.program("sh", &["-c", r"printf '#!/bin/sh\nexec cat\n' >../bin/claude; chmod +x ../bin/claude"])
            .status()
            .unwrap()
            .success()
    );
    rig.list(&["spawn", "claude"])[0]["id"].as_str().unwrap().into()
}

fn tool_event(event: &str, number: usize) -> Value {
    json!({ "session_id": "s", "hook_event_name": event, "tool_name": "Bash", "tool_input": { "command": format!("make {number}") } })
}

pub fn hook() {
    let rig = Rig::new();
    let agent = hooked_agent(&rig);
    let time = |mut command: Command| {
        sleep(Duration::from_millis(10));
        let start = Instant::now();
        let mut hook = command.stdin(Stdio::piped()).spawn().unwrap();
        hook.stdin.take().unwrap().write_all(tool_event("PreToolUse", 0).to_string().as_bytes()).unwrap();
        assert!(hook.wait().unwrap().success());
        millis_since(start)
    };
    let ours = || rig.program(BINARY, &["hook", "1", rig.state.to_str().unwrap(), &agent, "1", "claude"]);
    let script = || {
        rig.program(
            "bash",
            &["-c", "jq -c '{event: .hook_event_name, payload: .}' >draft && mv draft event.json"],
        )
    };
    let (ours, theirs): (Vec<_>, Vec<_>) = (0..RUNS).map(|_| (time(ours()), time(script()))).unzip();
    assert_eq!(rig.list(&["events"]).iter().filter(|event| event["kind"] == "PreToolUse").count(), RUNS);
    report_latency("bridgeview hook", &ours);
    report_latency("bash and jq", &theirs);
    println!("ratio of the medians: {:.1}", quantile(&theirs, 0.5) / quantile(&ours, 0.5));
}

pub fn decision() {
    let rig = Rig::new();
    let agent = hooked_agent(&rig);
    let mut watch = Watch::new(&rig.endpoint(), None);
    watch.next(None).unwrap();
    let mut spool = |event: &str, number: usize, is_open: bool| {
        let body = json!({ "hook": { "payload": tool_event(event, number), "waiter": null } });
        let record =
            json!({ "version": 1, "agent": agent, "launch": 1, "at": jiff::Timestamp::now(), "body": body });
        std::fs::write(rig.root.join("record"), record.to_string()).unwrap();
        sleep(Duration::from_millis(5));
        let start = Instant::now();
        std::fs::rename(rig.root.join("record"), rig.state.join(format!("spool/{number}-{event}.json")))
            .unwrap();
        let is_awaited = |update| match update {
            Some(Update::Queue { changed, .. }) if is_open => {
                changed.iter().any(|open| open.text == format!("make {number}"))
            }
            Some(Update::Queue { closed, .. }) => !closed.is_empty(),
            _ => false,
        };
        while !is_awaited(watch.next(None).unwrap()) {}
        millis_since(start)
    };
    let measure =
        |number: usize| (spool("PermissionRequest", number, true), spool("PostToolUse", number, false)).0;
    report_latency("hook file to decision in a client", &(0..RUNS).map(measure).collect::<Vec<_>>());
}
