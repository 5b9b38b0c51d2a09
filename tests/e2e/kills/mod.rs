//! Thirty agents print, signal, claim and ask, and tasks are launched and merged, while the window, the
//! supervisor and holders are killed.
//!
//! `BRIDGEVIEW_TEST_KILLS` and `BRIDGEVIEW_TEST_SEED` set the length and the random seed.

mod shipping;

use std::collections::{HashMap, HashSet};
use std::process::Stdio;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use rustix::process::Signal;
use serde_json::Value;

use self::shipping::{LAUNCHING, MERGING, Shipping};
use crate::rig::display::Display;
use crate::rig::{Guarded, Rig, is_running, signal, until};

const AGENTS: usize = 30;
const TASKS: usize = 5;

/// Writes down each round's answer. Only a claim needs a supervisor, and may fail.
const AGENT: &str = r#"n=0
until [ -e enough ]; do
    n=$((n + 1))
    seq 1 50
    bridgeview signal working --note $n || exit
    bridgeview claim shop-$((($$ + n) % 5 + 1))
    answer=$(bridgeview ask $n) || exit
    echo "$n $answer" >>$0.answers
done
touch $0.done
exec cat"#;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// None if it was refused, or its supervisor was killed.
fn attempt(rig: &Rig, arguments: &[&str]) -> Option<Value> {
    serde_json::from_slice(&rig.finish(&[&["--json"], arguments].concat()).stdout).ok()
}

/// Answers as fast as it can, and returns the decisions for which it was told that it had won.
fn person(rig: &Rig, name: &str, seed: u64, answered: &AtomicUsize, is_over: &AtomicBool) -> Vec<String> {
    let (mut random, mut won) = (fastrand::Rng::with_seed(seed), Vec::new());
    while !is_over.load(Relaxed) {
        let open = attempt(rig, &["decisions"]).unwrap_or_default();
        // Both take the oldest, so that they race.
        let questions = open.as_array().into_iter().flatten().filter(|open| open["kind"] == "question");
        for id in questions.take(3).map(|open| open["id"].to_string()) {
            if rig.finish(&["answer", &id, "--choose", &format!("{name}{id}")]).status.success() {
                answered.fetch_add(1, Relaxed);
                won.push(format!("{name}{id}"));
            }
        }
        attempt(rig, &["task", "release", &format!("shop-{}", random.usize(1..=TASKS))]);
    }
    won
}

/// Also after a panic, or the scope would never end.
struct Over<'a>(&'a AtomicBool);

impl Drop for Over<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[test]
#[ignore = "needs tests/run"]
fn nothing_is_lost_or_doubled_whatever_is_killed() {
    let (kills, seed) = (setting("BRIDGEVIEW_TEST_KILLS", 30), setting("BRIDGEVIEW_TEST_SEED", 1));
    let (mut rig, mut random) = (Rig::new(), fastrand::Rng::with_seed(seed));
    let _display = Display::start(&mut rig);
    (0..TASKS).for_each(|_| _ = rig.ok(&["task", "add", "Wanted by all"]));
    let mut names = (1..).map(|number| format!("A{number}"));
    let mut start = || {
        let name = names.next().unwrap();
        rig.list(&["spawn", "exec", "--name", &name, "--", "sh", "-c", AGENT, &name]).remove(0)
    };
    let open_window = || Guarded(rig.command(&[]).stderr(Stdio::null()).spawn().unwrap());
    let (mut live, mut killed, mut window) =
        (Vec::from_iter((0..AGENTS).map(|_| start())), Vec::new(), open_window());
    let (answered, is_over, mut counts) = (AtomicUsize::new(0), AtomicBool::new(false), [0; 3]);

    let shipping = Shipping::new(&rig);

    let (won, merged) = std::thread::scope(|scope| {
        let over = Over(&is_over);
        let enough_merged = Over(&shipping.is_enough);
        let merges = scope.spawn(|| shipping.run(&rig));
        let (rig, answered, is_over) = (&rig, &answered, &is_over);
        let people = [("x", 1), ("y", 2)]
            .map(|(name, salt)| scope.spawn(move || person(rig, name, seed + salt, answered, is_over)));
        for _ in 0..kills {
            let (wanted, victim) = (answered.load(Relaxed) + random.usize(0..8), random.usize(0..3));
            until("the fleet has gone on", || (answered.load(Relaxed) >= wanted).then_some(()));
            counts[victim] += 1;
            match victim {
                0 => {
                    assert_eq!(window.0.try_wait().unwrap(), None, "the window ended by itself");
                    drop(window);
                    window = open_window();
                }
                1 => {
                    // A third of these kills come at any time, and the others early in a launch or a merge.
                    if let phase @ (LAUNCHING | MERGING) = counts[victim] % 3 {
                        until("the step has begun", || (shipping.phase.load(Relaxed) == phase).then_some(()));
                        std::thread::sleep(Duration::from_millis(random.u64(0..300)));
                    }
                    rig.kill_supervisor()
                }
                _ => {
                    let agent = live.swap_remove(random.usize(0..AGENTS));
                    signal(&agent["holder_pid"], Signal::KILL);
                    // Now, since in a long run its pid is used again.
                    until("its program has ended", || (!is_running(&agent["pid"])).then_some(()));
                    killed.push(agent);
                    live.push(start());
                }
            }
        }
        drop(enough_merged);
        std::fs::write(rig.project.join("enough"), "").unwrap();
        for agent in &live {
            rig.wait_for_file(&format!("{}.done", agent["name"].as_str().unwrap()), "");
        }
        drop(over);
        (people.map(|person| person.join().unwrap()).concat(), merges.join().unwrap())
    });
    shipping::check(&rig, merged);

    for agent in &killed {
        rig.wait(agent["id"].as_str().unwrap(), "stopped");
    }
    let pids =
        |agents: &[Value]| HashSet::<String>::from_iter(agents.iter().map(|agent| agent["pid"].to_string()));
    assert_eq!(pids(&rig.list(&["agents"])), pids(&live));
    assert!(live.iter().all(|agent| is_running(&agent["pid"])));
    assert_eq!(rig.list(&["decisions"]), Vec::<Value>::new());
    for problem in rig.json(&["status"])["problems"].as_array().unwrap() {
        assert!(problem.as_str().unwrap().contains("was interrupted, and has been undone"), "{problem}");
    }

    let events = rig.list(&["events", "--limit", "1000000"]);
    let mut given = Vec::new();
    for agent in live.iter().chain(&killed) {
        given.extend(check_rounds(&rig, agent, &events, killed.contains(agent)));
    }
    let decisions = HashSet::<&str>::from_iter(given.iter().map(|answer| &answer[1..]));
    assert_eq!(decisions.len(), given.len(), "a decision took two answers");
    assert!(won.iter().all(|answer| given.contains(answer)), "an answer was confirmed and not stored");
    let claims = check_claims(&rig, &events);
    assert!(claims > TASKS && counts.iter().all(|count| *count > 0), "too little happened");
    println!(
        "seed {seed}: killed {counts:?} windows, supervisors and holders; {} events, {} answers, {claims} claims; \
         {merged} merges; {:?} launches and merges were interrupted",
        events.len(),
        given.len(),
        shipping.interrupted
    );
}

/// Holds what the agent wrote down against the log, and returns the answers that were stored for it.
fn check_rounds(rig: &Rig, agent: &Value, events: &[Value], was_killed: bool) -> Vec<String> {
    let name = agent["name"].as_str().unwrap();
    let details = |kind: &str| {
        let own = events.iter().filter(|event| event["agent"] == name && event["kind"] == kind);
        Vec::from_iter(own.map(|event| event["detail"].as_str().unwrap().to_owned()))
    };
    let received = rig.read(&format!("{name}.answers")).unwrap_or_default();
    let stored = Vec::from_iter(
        details("answered").iter().map(|detail| detail.rsplit(' ').next().unwrap().to_owned()),
    );
    // A kill may cut one round short.
    let rounds = received.lines().count()..=received.lines().count() + usize::from(was_killed);
    for logged in [details("signalled working"), details("asked")] {
        assert!(rounds.contains(&logged.len()), "{name}: {logged:?} for {received:?}");
        assert_eq!(logged, Vec::from_iter((1..=logged.len()).map(|round| round.to_string())), "{name}");
    }
    assert!(rounds.contains(&stored.len()), "{name}: {stored:?} for {received:?}");
    for ((round, line), answer) in (1..).zip(received.lines()).zip(&stored) {
        assert_eq!(line, format!("{round} {answer}"), "{name}");
    }
    stored
}

/// Replays who had which task, and returns the number of claims.
fn check_claims(rig: &Rig, events: &[Value]) -> usize {
    let (mut holders, mut claims) = (HashMap::new(), 0);
    for event in
        events.iter().filter(|event| event["task"].as_str().is_some_and(|id| id.starts_with("shop-")))
    {
        if event["kind"] == "task claimed" {
            assert_eq!(holders.insert(&event["task"], &event["agent"]), None, "{event}");
            claims += 1;
        } else if event["kind"] == "task released" {
            assert_eq!(holders.remove(&event["task"]), Some(&event["agent"]), "{event}");
        }
    }
    let agents = rig.list(&["agents", "--all"]);
    for task in rig.list(&["task", "list"]) {
        let having = Vec::from_iter(
            agents.iter().filter(|agent| agent["task"] == task["id"]).map(|agent| &agent["name"]),
        );
        assert_eq!(having, Vec::from_iter(holders.get(&task["id"]).copied()), "{task}");
        assert_eq!(having.first().copied().unwrap_or(&Value::Null), &task["agent"]);
    }
    claims
}
