//! Recordings of Claude Code 2.1.358, with hooks, terminal reports and its session file merged.

use bridgeview_store::lifecycle::{Fact, Life};
use bridgeview_store::{Source, Stage};
use bridgeview_terminal::holder::Notice;

use super::Claude;
use crate::record::{Body, Record};

/// Each recording, and the stages that a person watching the pane would have named. A kind of
/// decision stands for `needs_input`.
const RECORDINGS: [(&str, &str); 10] = [
    ("interrupt", "idle working interrupted stopped"),
    ("api-error", "idle working error working idle stopped"),
    ("trust", "startup starting idle working idle stopped"),
    ("answered-in-pane", "idle working permission working permission interrupted stopped"),
    ("permissions", "idle working permission working idle working permission working idle working stopped"),
    ("several-questions", "idle working question working idle stopped"),
    ("plan", "idle working plan working idle working plan working idle stopped"),
    ("subagents", "idle working permission working idle working permission working idle stopped"),
    (
        "question-and-picker",
        "idle working question working idle working idle picker idle working idle stopped",
    ),
    (
        "resume",
        "idle stopped starting idle working idle stopped starting idle working permission working stopped",
    ),
];

fn stage_name(life: &Life) -> &'static str {
    match life.stage() {
        Stage::NeedsInput => life.open_requests()[0].kind.word(),
        Stage::Idle if life.is_interrupted() => "interrupted",
        Stage::Idle if life.doing().is_some() => "picker",
        stage => stage.word(),
    }
}

fn replay(recording: &str, is_included: impl Fn(&Body) -> bool) -> String {
    let path = format!("{}/../../tests/recordings/claude/{recording}.jsonl", env!("CARGO_MANIFEST_DIR"));
    let mut life = Life::default();
    let mut launch = 0;
    let mut stages = Vec::new();
    for line in std::fs::read_to_string(path).unwrap().lines() {
        let record: Record = serde_json::from_str(line).unwrap();
        let mut apply = |life: &mut Life, facts: &[Fact], source, at| {
            facts.iter().for_each(|fact| life.apply(fact, source, at));
            stages.push(stage_name(life));
        };
        if std::mem::replace(&mut launch, record.launch) != record.launch {
            apply(&mut life, &[Fact::Launched, Fact::Expected], Source::Process, record.at);
        }
        while let Some(deadline) = life.deadline(record.at).filter(|deadline| *deadline <= record.at) {
            apply(&mut life, &[Fact::Tick], Source::Process, deadline);
        }
        if is_included(&record.body) {
            let observation = record.body.observation(&Claude);
            apply(&mut life, &observation.facts, observation.source, record.at);
        }
    }
    stages.dedup();
    stages[1..].join(" ")
}

#[test]
fn recordings_replay_to_the_right_stages() {
    for (recording, stages) in RECORDINGS {
        assert_eq!(replay(recording, |_| true), stages, "{recording}");
    }
}

#[test]
fn with_no_terminal_reports_the_session_file_shows_an_interrupt() {
    let is_included = |body: &Body| !matches!(body, Body::Holder(Notice::Report(_)));
    for (recording, stages) in RECORDINGS.into_iter().filter(|(_, stages)| stages.contains("interrupted")) {
        assert_eq!(replay(recording, is_included), stages, "{recording}");
    }
}
