//! What slow work, a large store and many agents cost the supervisor.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::sleep;
use std::time::{Duration, Instant};

use bridgeview_api::requests::{AddTask, AnswerDecision, EditTask, ListDecisions};
use bridgeview_store::{Answer, NewTask, TaskChange};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::rig::repository::WORKER;
use crate::rig::{Rig, signal, until};
use crate::{millis_since, report_latency};

const ANSWERS: usize = 300;

fn supervisor(rig: &Rig) -> Value {
    rig.json(&["status"])["supervisor_pid"].clone()
}

/// Of the thread that runs the event loop.
fn loop_cpu_millis(pid: &Value) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/schedstat")).unwrap();
    stat.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e6
}

fn memory_mib(pid: &Value, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}

fn write_closed_tasks(rig: &Rig, numbers: std::ops::Range<usize>) {
    let description = "word ".repeat(200);
    let line = |number| {
        format!(
            "{}\n",
            json!({ "id": format!("t-{number}"), "title": "Old", "status": "closed", "description": description })
        )
    };
    std::fs::write(rig.root.join("old.jsonl"), String::from_iter(numbers.map(line))).unwrap();
}

/// Times the whole `answer` command, for as long as `disturb` runs and at least `ANSWERS` times.
/// `disturb` is told when there have been that many.
fn answer_during(rig: &Rig, what: &str, disturb: impl FnOnce(&AtomicBool) + Send) {
    let is_enough = AtomicBool::new(false);
    let mut millis = Vec::new();
    std::thread::scope(|scope| {
        let disturbance = scope.spawn(|| disturb(&is_enough));
        while !disturbance.is_finished() {
            let id = rig.decision("permission").0;
            let start = Instant::now();
            rig.ok(&["answer", &id, "--allow"]);
            millis.push(millis_since(start));
            is_enough.store(millis.len() >= ANSWERS, Relaxed);
        }
    });
    report_latency(&format!("answer while {what}"), &millis);
}

fn wait_for(is_enough: &AtomicBool) {
    while !is_enough.load(Relaxed) {
        sleep(Duration::from_millis(50));
    }
}

pub fn answers() {
    let rig = Rig::with_repository();
    rig.sh("mkdir ../other; for d in $(seq 100); do mkdir d$d; seq 1000 | (cd d$d; split -l1 -a3); done; git add .; git -c gc.auto=0 commit -qm Large; sync");
    rig.ok(&[
        "-C",
        "../other",
        "spawn",
        "exec",
        "--",
        "sh",
        "-c",
        "while bridgeview ask --kind permission ls; do :; done",
    ]);
    answer_during(&rig, "nothing else happens", wait_for);
    answer_during(&rig, "others launch in a 100,000-file repository", |is_enough| {
        while !is_enough.load(Relaxed) {
            std::thread::scope(|scope| {
                (0..2).for_each(|_| _ = scope.spawn(|| rig.ok(&["spawn", "exec", "--worktree", "--", "cat"])))
            });
        }
    });

    rig.sh("git init -q ../small; cd ../small; git commit -qm Start --allow-empty");
    rig.script_file("../small/.git/hooks/post-checkout", "echo >~/in; until [ -e ~/go ]; do sleep 0.1; done");
    answer_during(&rig, "a git hook hangs", |is_enough| {
        std::thread::scope(|scope| {
            scope.spawn(|| rig.ok(&["-C", "../small", "spawn", "exec", "--worktree", "--", "cat"]));
            rig.wait_for_file("../home/in", "\n");
            wait_for(is_enough);
            rig.sh("touch ~/go");
        })
    });

    let frozen = rig
        .list(&["-C", "../other", "spawn", "exec", "--name", "Frozen", "--", "sh", "-c", WORKER])
        .remove(0);
    rig.wait("Frozen", "idle");
    signal(&frozen["holder_pid"], Signal::STOP);
    rig.ok(&["send", "Frozen", "Hello"]);
    answer_during(&rig, "a holder with a queued prompt is frozen", wait_for);
    signal(&frozen["holder_pid"], Signal::CONT);

    write_closed_tasks(&rig, 0..100_000);
    answer_during(&rig, "100,000 tasks are imported", |_| {
        assert_eq!(rig.json(&["task", "import", "../old.jsonl"])["imported"], 100_000)
    });
}

pub fn task_writes() {
    let rig = Rig::new();
    rig.script("Ada", "cat");
    let project = rig.project.to_str().unwrap();
    for numbers in [0..1000, 1000..10_000, 10_000..100_000] {
        let total = numbers.end;
        write_closed_tasks(&rig, numbers);
        rig.ok(&["task", "import", "../old.jsonl"]);
        rig.sh("sync");
        let mut client = rig.endpoint().connect().unwrap();
        let mut millis = Vec::new();
        for _ in 0..100 {
            let start = Instant::now();
            let task = NewTask { title: "New".into(), ..NewTask::default() };
            let task = client.request(AddTask { project: project.into(), task }).unwrap().id;
            millis.push(millis_since(start));
            let start = Instant::now();
            client
                .request(EditTask { task, change: TaskChange { priority: Some(1), ..TaskChange::default() } })
                .unwrap();
            millis.push(millis_since(start));
        }
        report_latency(&format!("a task write at {total} closed tasks"), &millis);
    }
    let pid = supervisor(&rig);
    println!(
        "the supervisor after the imports: {:.0} MiB, at most {:.0}",
        memory_mib(&pid, "VmRSS"),
        memory_mib(&pid, "VmHWM")
    );
    let mut watch = bridgeview_api::Watch::new(&rig.endpoint(), None).with_tasks();
    while !matches!(watch.next(None).unwrap(), Some(bridgeview_api::Update::Tasks(_))) {}
    println!("once a window has read them all: {:.0} MiB", memory_mib(&pid, "VmRSS"));
}

pub fn overlaps() {
    let rig = Rig::with_repository();
    rig.sh("mkdir ~/out; seq 2000 | (cd ~/out; split -l1 -a3)");
    let agent = "cp -al ~/out build; bridgeview signal idle; while read -r name; do echo x >$name; bridgeview signal working; bridgeview signal idle; done";
    rig.ok(&["spawn", "exec", "--name", "A", "--count", "30", "--worktree", "--", "sh", "-c", agent]);
    (1..=30).for_each(|number| _ = rig.wait(&format!("A{number}"), "idle"));
    assert_eq!(rig.list(&["conflicts"]).len(), 30 * 29 / 2);
    let pid = supervisor(&rig);
    let measure = |round: usize| {
        sleep(Duration::from_secs(2));
        let before = loop_cpu_millis(&pid);
        let file = format!("a{round}");
        rig.enter("A1", &file);
        sleep(Duration::from_secs(3));
        let cost = loop_cpu_millis(&pid) - before;
        assert!(rig.agent("A1")["changed"].as_array().unwrap().contains(&json!(file)));
        cost
    };
    let (new, known): (Vec<_>, Vec<_>) = (0..10).map(|round| (measure(round), measure(round))).unzip();
    report_latency("the loop's CPU for a turn that adds a file", &new);
    report_latency("for the same turn with no new file", &known);
}

pub fn many_questions() {
    const AGENTS: usize = 1000;
    let rig = Rig::new();
    // A desktop's limit.
    rig.sh(&format!("mkfifo ~/go; ulimit -Sn 1024; {} spawn exec -- cat", crate::rig::BINARY));
    let agent = "read -r _ <~/go; bridgeview ask --kind permission ls >>~/answers; exec cat";
    for _ in 0..AGENTS / 50 {
        rig.ok(&["spawn", "exec", "--count", "50", "--", "sh", "-c", agent]);
    }
    let mut client = rig.endpoint().connect().unwrap();
    let start = Instant::now();
    let queue = until("all have asked", || {
        rig.sh(": <>~/go");
        sleep(Duration::from_millis(500));
        Some(client.request(ListDecisions).unwrap()).filter(|queue| queue.len() == AGENTS)
    });
    println!("{} questions queued in {:.1} s", queue.len(), millis_since(start) / 1e3);
    let mut answer = |decision| {
        let start = Instant::now();
        client.request(AnswerDecision { decision, answer: Answer::Allow }).unwrap();
        millis_since(start)
    };
    report_latency("answering them", &Vec::from_iter(queue.into_iter().map(|open| answer(open.id))));
    until("all have their answers", || {
        (rig.read("../home/answers")?.lines().count() == AGENTS).then_some(())
    });
    println!(
        "all {AGENTS} got their answers; problems: {}; supervisor: {:.0} MiB",
        rig.json(&["status"])["problems"],
        memory_mib(&supervisor(&rig), "VmRSS")
    );
}
