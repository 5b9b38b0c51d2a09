//! The CPU time of a frame in each view, with 300 agents and a plan of 5,000 lines.

use std::thread::sleep;
use std::time::Duration;

use egui::{Event, Key, pos2};
use serde_json::{Value, json};

use crate::backlog::press;
use crate::frame::{FRAMES, headless_window};
use crate::load::AGENT;
use crate::quantile;
use crate::rig::{Rig, until};

const AGENTS: usize = 300;

/// Each section has 25 lines.
fn plan() -> String {
    let section = |number: usize| {
        let rows = String::from_iter((0..5).map(|row| format!("| `src/{number}/{row}.rs` | Add | Low |\n")));
        let steps = String::from_iter((1..=5).map(|step| format!("{step}. Store **{number}**\n")));
        let code = String::from_iter((0..4).map(|line| format!("let key_{line} = Key::of({number})?;\n")));
        format!(
            "## Part {number}\n\nA refund that times out is sent again.\n\n| File | Change | Risk |\n|---|---|---|\n{rows}\n\
             {steps}\n```rust\n{code}```\n\n"
        )
    };
    (0..200).map(section).collect()
}

fn measure(rig: &Rig, name: &str, layout: Value, first_keys: &[Key], held: Key) {
    std::fs::write(rig.state.join("layout.json"), layout.to_string()).unwrap();
    let mut frame = headless_window(&rig.state, &rig.project, pos2(1440.0, 900.0));
    // The window's own threads fetch what it shows.
    for _ in 0..20 {
        sleep(Duration::from_millis(100));
        frame(Vec::new());
    }
    let shown: Value =
        serde_json::from_slice(&std::fs::read(rig.state.join("layout.json")).unwrap()).unwrap();
    assert_eq!(shown["view"], layout["view"]);
    first_keys.iter().for_each(|key| _ = frame(press(*key)));
    let moved = |index: usize| frame(vec![Event::PointerMoved(pos2(300.0 + 7.0 * index as f32, 400.0))]);
    let pointer = Vec::from_iter((0..FRAMES).map(moved));
    let keys = Vec::from_iter((0..FRAMES).map(|_| frame(press(held))));
    let [pointer, keys] = [pointer, keys]
        .map(|millis| format!("{:.2} ms (p90 {:.2})", quantile(&millis, 0.5), quantile(&millis, 0.9)));
    println!("{name}: {pointer} as the mouse moves, {keys} with {held:?} held");
}

pub fn run() {
    assert_eq!(plan().lines().count(), 5000);
    let rig = Rig::with_repository();
    let start = |number: usize| {
        let task = rig.add_job(&format!("Retry the failed webhooks of shop number {number}"), "true", &[]);
        let script = format!("bridgeview claim {task} >/dev/null; {AGENT}");
        rig.list(&["spawn", "exec", "--worktree", "--", "sh", "-c", &script, &(number % 10).to_string()])
            .remove(0)
    };
    let agents = Vec::from_iter((0..AGENTS).map(start));
    std::fs::write(rig.root.join("home/plan.md"), plan()).unwrap();
    let planner = rig.script("Planner", r#"bridgeview ask --kind plan "$(cat ~/plan.md)""#);
    until("all have settled in", || (rig.list(&["decisions"]).len() == AGENTS * 3 / 10 + 1).then_some(()));
    agents.iter().skip(9).step_by(10).for_each(|agent| _ = rig.assessment(agent["id"].as_str().unwrap()));

    for (name, layout) in [
        ("Grid", json!({ "view": "Grid" })),
        ("Board", json!({ "view": "Board" })),
        ("List", json!({ "view": "Board", "is_list": true })),
        ("Tasks", json!({ "view": "Tasks" })),
        ("History", json!({ "view": "History" })),
        ("Settings", json!({ "view": "Settings" })),
        ("Terminal tab", json!({ "view": "Agent", "tab": "Terminal" })),
        ("Changes tab", json!({ "view": "Agent", "tab": "Changes", "selected": agents[9]["id"] })),
    ] {
        measure(&rig, name, layout, &[], Key::ArrowDown);
    }
    for key in [Key::ArrowDown, Key::PageDown] {
        measure(&rig, "The plan", json!({ "view": "Grid", "selected": planner["id"] }), &[Key::I], key);
    }
}
