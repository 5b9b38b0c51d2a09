//! Ten thousand tasks, and a diff of fifty thousand lines.

use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use egui::{Event, Key, Modifiers, pos2};
use serde_json::json;

use crate::frame::{FRAMES, headless_window, window_with_text};
use crate::rig::Rig;
use crate::{millis_since, quantile, report_latency};

const TASKS: usize = 10_000;

pub fn press(key: Key) -> Vec<Event> {
    [true, false]
        .map(|pressed| Event::Key {
            key,
            physical_key: None,
            pressed,
            repeat: false,
            modifiers: Modifiers::NONE,
        })
        .into()
}

pub fn frames(state: &Path, project: &Path, view: &str, keys: [Key; 2]) {
    std::fs::write(state.join("layout.json"), json!({ "view": view, "tab": "Changes" }).to_string()).unwrap();
    let mut frame = headless_window(state, project, pos2(1920.0, 1080.0));
    // The window's own threads fetch what it shows.
    for _ in 0..30 {
        sleep(Duration::from_millis(100));
        frame(Vec::new());
    }
    for key in keys {
        let millis: Vec<_> = (0..FRAMES).map(|_| frame(press(key))).collect();
        println!(
            "a frame of {view}, {key:?} held: median {:.2} ms, p90 {:.2} ms",
            quantile(&millis, 0.5),
            quantile(&millis, 0.9)
        );
    }
}

/// All are open, in chains of ten, so that a thousand are ready.
pub fn write_tasks(rig: &Rig, count: usize) {
    let task = |number: usize| {
        let after = Vec::from_iter((!number.is_multiple_of(10)).then(|| format!("big-{}", number - 1)));
        let description = "Find the cause, fix it, and add a test that would have caught it. ".repeat(3);
        let task = json!({ "id": format!("big-{number}"), "title": format!("Mend part {number} of the orders API"), "description": description, "priority": number % 5, "after": after });
        format!("{task}\n")
    };
    std::fs::write(rig.root.join("tasks.jsonl"), (0..count).map(task).collect::<String>()).unwrap();
}

pub fn tasks() {
    let rig = Rig::new();
    write_tasks(&rig, TASKS);
    let start = Instant::now();
    assert_eq!(rig.json(&["task", "import", "../tasks.jsonl"])["imported"], TASKS);
    println!("import: {:.0} ms", millis_since(start));
    rig.script("Ada", "read end");
    for (command, count) in [(&["task", "ready"][..], 1000), (&["task", "search", "orders", "777"], 19)] {
        assert_eq!(rig.list(command).len(), count);
        let time = |_| {
            let start = Instant::now();
            rig.ok(command);
            millis_since(start)
        };
        report_latency(&command.join(" "), &(0..100).map(time).collect::<Vec<_>>());
    }
    frames(&rig.state, &rig.project, "Tasks", [Key::ArrowDown, Key::PageDown]);
}

pub fn diff() {
    let rig = Rig::with_repository();
    rig.work("Ada", r#"for n in $(seq 50); do seq -f "    let total_%g = price(order, 0.19) + fee_$n; // in cents" 1000 >part$n.rs; done"#, &[]);
    assert_eq!(rig.assessment("Ada")["added"], 50_000);
    frames(&rig.state, &rig.project, "Agent", [Key::ArrowDown, Key::PageDown]);
    first_screen();
}

/// From the key that opens the review to the first frame that has a line of it.
fn first_screen() {
    let rig = Rig::with_repository();
    let write = r#"for n in $(seq 200); do mkdir -p d$((n % 12)); seq -f "    let total_%g = price(order, 0.19) + fee_$n;" 400 >d$((n % 12))/part$n.rs; done"#;
    rig.sh(&format!("{write}; git add .; git commit -qm Files"));
    rig.work("Ada", "sed -i '/total_[0-9]*00 /s/price/cost/' */*.rs", &[]);
    assert_eq!(rig.assessment("Ada")["files"], 200);
    let open = |_| {
        std::fs::write(rig.state.join("layout.json"), json!({ "view": "Board" }).to_string()).unwrap();
        let mut frame = window_with_text(&rig.state, &rig.project, pos2(1920.0, 1080.0), "total_100");
        for _ in 0..10 {
            sleep(Duration::from_millis(100));
            frame(Vec::new());
        }
        let start = Instant::now();
        let mut events = press(Key::V);
        while !frame(std::mem::take(&mut events)).1 {
            sleep(Duration::from_millis(2));
        }
        millis_since(start)
    };
    report_latency("the first screen of a 200-file diff", &Vec::from_iter((0..10).map(open)));
}
