//! The benchmark behind `tests/bench`. It prints figures, and judges nothing.

mod backlog;
mod child;
mod costs;
mod frame;
mod history;
mod hosts;
mod load;
mod peers;
#[allow(dead_code)]
#[path = "../e2e/rig/mod.rs"]
mod rig;

const MEASURES: [(&str, fn()); 12] = [
    ("throughput", peers::throughput),
    ("echo", peers::echo),
    ("frame", frame::cpu),
    ("idle", costs::idle),
    ("memory", costs::memory),
    ("hook", costs::hook),
    ("decision", costs::decision),
    ("tasks", backlog::tasks),
    ("diff", backlog::diff),
    ("history", history::run),
    ("load", load::run),
    ("hosts", hosts::run),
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
    for (name, measure) in MEASURES
        .iter()
        .filter(|(name, _)| arguments.is_empty() || arguments.iter().any(|wanted| wanted == name))
    {
        println!("\n== {name}");
        measure();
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
