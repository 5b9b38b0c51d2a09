//! What sleeping agents cost, and how long one takes to wake, with the real CLIs on mock models.

use std::time::{Duration, Instant};

use bridgeview_api::requests::Wake;

use crate::rig::{Rig, until};
use crate::{millis_since, quantile};

const AGENTS: usize = 100;
const WAKES: usize = 10;

/// The resident memory of all that was started with this rig's home, which leaves out the mocks.
fn processes(rig: &Rig) -> Vec<f64> {
    let home = format!("HOME={}\0", rig.environment["HOME"]);
    let resident = |process: std::fs::DirEntry| {
        let read = |file| std::fs::read_to_string(process.path().join(file)).ok();
        let status = read("environ").filter(|variables| variables.contains(&home)).and(read("status"))?;
        Some(status.split_once("VmRSS:")?.1.split_whitespace().next()?.parse::<f64>().ok()? / 1024.0)
    };
    std::fs::read_dir("/proc").unwrap().flatten().filter_map(resident).collect()
}

fn report_memory(rig: &Rig, what: &str) {
    std::thread::sleep(Duration::from_secs(5));
    let all = processes(rig);
    println!("{what}: {:.0} MiB in {} processes", all.iter().sum::<f64>(), all.len());
}

fn put_to_sleep(rig: &Rig, names: &[String]) {
    rig.configure("[supervisor]\nsleep_after = 0.5");
    names.iter().for_each(|name| _ = rig.wait_for_field(name, "asleep", true));
    rig.configure("");
    until("only the supervisor is left", || (processes(rig).len() == 1).then_some(()));
}

fn start(rig: &Rig, kind: &str, count: usize) -> Vec<String> {
    let agents = rig.list(&["spawn", kind, "--count", &count.to_string(), "--prompt", "hello"]);
    let names = Vec::from_iter(agents.iter().map(|agent| agent["name"].as_str().unwrap().to_owned()));
    for name in &names {
        until("it has replied", || rig.wait(name, "idle,review")["last_message"].as_str().map(drop));
    }
    names
}

pub fn run() {
    let mut rig = Rig::with_claude(true);
    rig.add_codex();
    for kind in ["claude", "codex"].repeat(AGENTS / 10) {
        put_to_sleep(&rig, &start(&rig, kind, 5));
    }
    assert_eq!(rig.list(&["agents"]).iter().filter(|agent| agent["asleep"] == true).count(), AGENTS);
    report_memory(&rig, &format!("{AGENTS} sleeping agents"));
    drop(rig);

    for kind in ["claude", "codex", "opencode", "hermes"] {
        let mut rig = Rig::new();
        rig.add_kind(kind);
        let names = start(&rig, kind, 1);
        report_memory(&rig, &format!("one idle {kind}"));
        let wake = |_| {
            put_to_sleep(&rig, &names);
            let start = Instant::now();
            rig.request(Wake { agent: names[0].as_str().into() }).unwrap();
            rig.wait_for_field(&names[0], "waking", false);
            millis_since(start)
        };
        let millis = Vec::from_iter((0..WAKES).map(wake));
        println!("waking it: median {:.0} ms, at most {:.0}", quantile(&millis, 0.5), quantile(&millis, 1.0));
    }
}
