//! Ten thousand sessions in two gigabytes, beside `rg`, and a tenth of that.

use std::io::{BufWriter, Write};
use std::time::{Duration, Instant};

use bridgeview_api::requests::{ListDecisions, SearchHistory};
use bridgeview_api::{Client, Home};
use bridgeview_providers::Environment;
use bridgeview_store::history::Query;
use egui::Key;
use serde_json::{Value, json};

use crate::rig::sessions::{event, reply, says};
use crate::rig::{Rig, until};
use crate::{backlog, millis_since, quantile, report_latency};

const TURNS: usize = 16;
const VOCABULARY: f64 = 50_000.0;

/// Words whose frequencies fall off as a language's do.
fn prose(random: &mut fastrand::Rng, bytes: usize) -> String {
    let mut text = String::new();
    while text.len() < bytes {
        let mut rank = VOCABULARY.powf(random.f64()) as usize;
        while rank > 0 {
            text.extend([b"tnsrldcmpfgbhvwk"[rank % 16] as char, b"eaio"[rank / 16 % 4] as char]);
            rank /= 64;
        }
        text.push_str(if random.u8(..12) == 0 { ".\n" } else { " " });
    }
    text
}

/// Half are Claude Code's and half Codex's. One in a hundred has the word "zebrafish".
fn generate(rig: &Rig, sessions: usize) {
    let mut random = fastrand::Rng::with_seed(1);
    let output = prose(&mut random, 10_100).replace(".\n", "\";\n\t");
    for number in 0..sessions {
        let (id, is_claude) = (format!("00000000-0000-4000-8000-{number:012}"), number % 2 == 0);
        let path = if is_claude {
            rig.save_claude(&id, &[])
        } else {
            rig.save_codex(&id, json!({ "history_mode": "paginated" }), &[])
        };
        let mut file = BufWriter::new(std::fs::File::options().append(true).open(path).unwrap());
        let at = jiff::Timestamp::now() - jiff::SignedDuration::from_mins(10 * (sessions - number) as i64);
        for turn in 0..TURNS {
            let rare = if number % 100 == 7 && turn == 5 { "zebrafish " } else { "" };
            let (prompt, answer, call) =
                (prose(&mut random, 250) + rare, prose(&mut random, 1000), format!("{id}-{turn}"));
            let item = |kind: &str, text: &str| {
                event(
                    json!({ "type": "item_completed", "item": { "type": kind, "content": [{ "text": text }] } }),
                )
            };
            let response = |payload: Value| json!({ "type": "response_item", "payload": payload });
            let records = match is_claude {
                true => vec![
                    rig.prompt(prompt),
                    reply(
                        &call,
                        json!([{ "type": "tool_use", "id": call, "name": "Bash", "input": { "command": "make" } }]),
                    ),
                    rig.prompt(json!([{ "type": "tool_result", "tool_use_id": call, "content": output }])),
                    says(&format!("{call}b"), &answer),
                ],
                false => vec![
                    item("UserMessage", &prompt),
                    response(
                        json!({ "type": "function_call", "name": "exec_command", "call_id": call, "arguments": "{\"cmd\":\"make\"}" }),
                    ),
                    response(json!({ "type": "function_call_output", "call_id": call, "output": output })),
                    item("AgentMessage", &answer),
                    event(
                        json!({ "type": "token_count", "info": { "total_token_usage": { "input_tokens": 900 * (turn + 1) } } }),
                    ),
                ],
            };
            for mut record in records {
                record["timestamp"] = json!(at);
                writeln!(file, "{record}").unwrap();
            }
        }
    }
}

fn peak_megabytes(pid: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    Some(
        status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))?
            .trim()
            .trim_end_matches(" kB")
            .parse::<f64>()
            .ok()?
            / 1e3,
    )
}

/// Runs `history` with no supervisor, and `meanwhile` until it returns. Prints its time and memory.
fn index(rig: &Rig, mut meanwhile: impl FnMut(Instant)) {
    rig.ok(&["shutdown"]);
    let (start, mut history) = (
        Instant::now(),
        rig.command(&["history"])
            .stdout(std::process::Stdio::null())
            .stderr(std::process::Stdio::null())
            .spawn()
            .unwrap(),
    );
    let supervisor = until("a supervisor runs", || Client::existing(&Home::at(rig.state.clone()))).hello.pid;
    let (mut indexer, mut peak) = (String::new(), 0.0_f64);
    while history.try_wait().unwrap().is_none() {
        if indexer.is_empty() {
            indexer = rig.sh(&format!("pgrep -P {supervisor} -f ' index$' || true"));
        }
        peak = peak.max(peak_megabytes(&indexer).unwrap_or(0.0));
        meanwhile(start);
        std::thread::sleep(Duration::from_millis(20));
    }
    let own = peak_megabytes(&supervisor.to_string()).unwrap();
    println!(
        "indexed in {:.1} s; peak RSS {peak:.0} MB, and {own:.0} MB in the supervisor",
        millis_since(start) / 1e3
    );
}

fn median(times: usize, mut work: impl FnMut()) -> f64 {
    let time = |_| {
        let start = Instant::now();
        work();
        millis_since(start)
    };
    quantile(&Vec::from_iter((0..times).map(time)), 0.5)
}

fn measure(sessions: usize) -> Rig {
    let rig = Rig::new();
    generate(&rig, sessions);
    println!(
        "-- {sessions} sessions, {} MB",
        rig.sh("sync; du -s -B1000000 --apparent-size ../home | cut -f1")
    );
    let environment = Environment::from(vec![("HOME".into(), rig.root.join("home").into())]);
    let (home, mut is_listed, mut answers) = (Home::at(rig.state.clone()), false, Vec::new());
    index(&rig, |start| {
        let (mut client, asked) = (Client::existing(&home).unwrap(), Instant::now());
        client.request(ListDecisions).unwrap();
        answers.push(millis_since(asked));
        let newest = SearchHistory { query: Query { limit: 20, ..Query::default() }, waits: false };
        if !is_listed && client.request_with(newest, environment.clone()).unwrap().sessions.len() == 20 {
            println!("the newest 20 are listed after {:.0} ms", millis_since(start));
            is_listed = true;
        }
    });
    report_latency("the queue, asked for meanwhile", &answers);
    println!("the index takes {} MB", rig.sh(r#"du -s -B1000000 "$BRIDGEVIEW_HOME/history" | cut -f1"#));
    let rescan = median(5, || drop(rig.ok(&["shutdown"]) + &rig.ok(&["history"])));
    println!("a new supervisor and a rescan with no change: {rescan:.0} ms");
    assert_eq!(rig.found(&["zebrafish", "--limit", "1000"]).len(), sessions / 100);
    for (what, word) in [
        ("a word in 1% of sessions", "zebrafish"),
        ("a word in all of them", "ne"),
        ("a word in none", "absentword"),
    ] {
        let ours = median(21, || drop(rig.ok(&["history", word])));
        let theirs = median(5, || {
            drop(rig.sh(&format!("rg --hidden -i -c {word} ../home >/dev/null || test $? = 1")))
        });
        println!("{what}: {ours:.1} ms; rg {theirs:.0} ms; {:.0}x", theirs / ours);
    }
    rig
}

pub fn run() {
    drop(measure(1000));
    let rig = measure(10_000);
    // The window runs in a process of its own, which has the scratch home.
    assert!(
        rig.program(&std::env::current_exe().unwrap().to_string_lossy(), &["history-frames"])
            .status()
            .unwrap()
            .success()
    );
    drop(rig);

    println!("-- one rollout of 2 GB, with a line of 100 MB and an unfinished last line");
    let rig = Rig::new();
    let path = rig.save_codex("huge", json!({}), &[]);
    let mut file = BufWriter::new(std::fs::File::options().append(true).open(&path).unwrap());
    let mut random = fastrand::Rng::with_seed(2);
    let output = json!({ "type": "response_item", "payload": { "type": "function_call_output", "output": prose(&mut random, 90_000) } });
    for _ in 0..19_000 {
        writeln!(
            file,
            "{output}\n{}",
            event(json!({ "type": "user_message", "message": prose(&mut random, 10_000) }))
        )
        .unwrap();
    }
    write!(file, "{{\"type\":\"{}\"}}\n{{\"type\":", "x".repeat(100_000_000)).unwrap();
    file.flush().unwrap();
    index(&rig, |_| ());
    let more = median(5, || {
        writeln!(file, "\"x\"}}").and_then(|()| file.flush()).unwrap();
        rig.ok(&["history"]);
    });
    println!("after one more line: {more:.0} ms");
}

pub fn frames() {
    let (home, project) = (Home::locate().unwrap(), std::env::current_dir().unwrap());
    backlog::frames(home.root(), &project, "History", [Key::ArrowDown, Key::PageDown]);
}
