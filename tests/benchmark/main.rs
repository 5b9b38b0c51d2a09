//! The benchmark behind `tests/bench`. It prints figures, and judges nothing.

mod backlog;
mod child;
mod costs;
mod frame;
mod frames_drawn;
mod history;
mod hosts;
mod load;
mod peers;
#[allow(dead_code)]
#[path = "../e2e/rig/mod.rs"]
mod rig;
mod scale;
mod sleep;
mod views;

use std::os::unix::process::CommandExt;
use std::time::UNIX_EPOCH;

const MEASURES: [(&str, fn()); 18] = [
    ("throughput", peers::throughput),
    ("echo", peers::echo),
    ("frame", frame::cpu),
    ("idle", costs::idle),
    ("memory", peers::memory),
    ("hook", costs::hook),
    ("decision", costs::decision),
    ("tasks", backlog::tasks),
    ("diff", backlog::diff),
    ("history", history::run),
    ("load", load::run),
    ("views", views::run),
    ("hosts", hosts::run),
    ("answers", scale::answers),
    ("task-writes", scale::task_writes),
    ("overlaps", scale::overlaps),
    ("questions", scale::many_questions),
    ("sleep", sleep::run),
];

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if let [role, rest @ ..] = &arguments[..]
        && role == "child"
    {
        return child::run(rest);
    }
    if arguments == ["history-frames"] {
        return history::frames();
    }
    run_from_old_copy(&arguments);
    for (name, measure) in MEASURES
        .iter()
        .filter(|(name, _)| arguments.is_empty() || arguments.iter().any(|wanted| wanted == name))
    {
        println!("\n== {name}");
        measure();
    }
}

/// A client that is newer than the supervisor starts a copy of itself in its place. This program has clients
/// in it, and so must look older than the binary.
fn run_from_old_copy(arguments: &[String]) {
    let own = std::env::current_exe().unwrap();
    if own.metadata().unwrap().modified().unwrap() != UNIX_EPOCH {
        let copy = own.with_extension("old");
        std::fs::copy(&own, &copy).unwrap();
        std::fs::File::open(&copy).unwrap().set_modified(UNIX_EPOCH).unwrap();
        panic!("cannot run the copy: {}", std::process::Command::new(copy).args(arguments).exec());
    }
}

/// The value below which this share of the samples lies.
fn quantile(samples: &[f64], share: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() - 1) as f64 * share).round() as usize]
}

fn millis_since(start: std::time::Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}

fn report_latency(what: &str, millis: &[f64]) {
    println!(
        "{what}: p50 {:.2} ms, p99 {:.2} ms ({} samples)",
        quantile(millis, 0.5),
        quantile(millis, 0.99),
        millis.len()
    );
}
