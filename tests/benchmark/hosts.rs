//! What other machines cost the one with the window. Every host is a real sshd on loopback.

use std::sync::atomic::Ordering::SeqCst;
use std::thread::sleep;
use std::time::Duration;

use bridgeview_terminal::input::Input;
use bridgeview_terminal::protocol::ToHolder;
use serde_json::{Value, json};

use crate::child;
use crate::costs::{anonymous_mebibytes, cpu_during};
use crate::rig::display::{Display, Window};
use crate::rig::{Rig, until};

pub fn run() {
    flood();
    idle();
}

fn wait_until_shown(there: &Rig, agent: &Value) {
    until("its pane is in the grid", || {
        (there.pane_size(agent["id"].as_str().unwrap()) != (120, 40)).then_some(())
    });
}

fn flood() {
    let mut rig = Rig::new();
    let _display = Display::start(&mut rig);
    let machine = rig.add_host("box");
    let agent = child::spawn(&machine.rig, &["flood"]);
    let _window = Window::open(&rig);
    wait_until_shown(&machine.rig, &agent);
    child::connect(&machine.rig, &agent).send(&ToHolder::Input(Input::Text("\n".into()))).unwrap();
    let counters = || {
        let io = std::fs::read_to_string(format!("/proc/{}/io", agent["pid"])).unwrap();
        let printed: f64 = io.lines().find_map(|line| line.strip_prefix("wchar: ")?.parse().ok()).unwrap();
        (printed, machine.wire.bytes[1].load(SeqCst) as f64)
    };
    let (before, (), after) = (counters(), sleep(Duration::from_secs(10)), counters());
    let (printed, sent) = (after.0 - before.0, after.1 - before.1);
    let (columns, rows) = machine.rig.pane_size(agent["id"].as_str().unwrap());
    println!(
        "a remote pane of {columns}x{rows} floods for 10 s: {:.0} MB printed, {:.2} MB sent ({:.2} %)",
        printed / 1e6,
        sent / 1e6,
        sent / printed * 100.0
    );
}

/// The links and their `ssh`, which have this rig's folder in their environment.
fn links(rig: &Rig) -> Vec<Value> {
    let is_ours = |pid: &u32| {
        let read = |file| std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
        let command = read("cmdline");
        (command.starts_with("/usr/bin/ssh\0") || command.contains("\0link\0"))
            && read("environ").contains(rig.root.to_str().unwrap())
    };
    let pids = std::fs::read_dir("/proc").unwrap().flatten();
    pids.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter(is_ours)
        .map(Value::from)
        .collect()
}

fn idle() {
    let mut rig = Rig::new();
    let _display = Display::start(&mut rig);
    let machines = Vec::from_iter((1..=8).map(|number| rig.add_host(&format!("box{number}"))));
    let agents =
        Vec::from_iter(machines.iter().map(|one| one.rig.list(&["spawn", "shell", "--count", "16"])));
    let window = Window::open(&rig);
    wait_until_shown(&machines[0].rig, &agents[0][0]);
    assert_eq!(rig.list(&["agents", "--all"]).len(), 128);
    sleep(Duration::from_secs(10));
    let (links, window) = (links(&rig), json!(window.process.0.id()));
    assert_eq!(links.len(), 16);
    let here = [&links[..], &[window.clone(), rig.json(&["status"])["supervisor_pid"].clone()]].concat();
    let traffic =
        || machines.iter().flat_map(|one| &one.wire.bytes).map(|bytes| bytes.load(SeqCst)).sum::<usize>();
    let (before, cpu, after) = (traffic(), cpu_during(&here, 30), traffic());
    println!(
        "8 hosts with 16 idle agents each, in 30 s: {cpu:.1} ms of CPU here, {} bytes on the wires\n\
         private memory: links and ssh {:.1} MiB, window {:.0} MiB",
        after - before,
        links.iter().map(anonymous_mebibytes).sum::<f64>(),
        anonymous_mebibytes(&window)
    );
}
