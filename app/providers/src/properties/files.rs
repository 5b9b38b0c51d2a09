//! Transcripts and JAT's files.

use std::fs;

use bridgeview_store::history::{Reading, Record};
use bridgeview_store::{Stage, TmuxSession};
use bridgeview_test_support::{damage, seeded, torn};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Value, json};

use crate::history::archive::Reader;
use crate::tmux::jat;

fn transcript(kind: &str) -> Vec<Value> {
    let message = |role: &str, content: Value| {
        json!({ "type": role, "timestamp": "2026-03-01T10:00:00Z", "cwd": "/shop",
            "message": { "id": "m", "content": content, "usage": { "input_tokens": 9 } } })
    };
    let line = |kind: &str, payload: Value| json!({ "type": kind, "timestamp": 1, "payload": payload });
    let count = json!({ "type": "token_count", "info": { "total_token_usage": { "input_tokens": 9 } } });
    let entry = |message: Value| json!({ "type": "message", "timestamp": 1, "message": message });
    let event = |kind: &str, data: Value| json!({ "type": kind, "timestamp": 1, "data": data });
    match kind {
        "pi" => vec![
            json!({ "type": "session", "id": "s", "cwd": "/shop" }),
            entry(json!({ "role": "user", "content": "é" })),
            entry(
                json!({ "role": "assistant", "usage": { "input": 9 }, "content": [{ "type": "toolCall", "name": "edit" }] }),
            ),
            entry(json!({ "role": "toolResult", "content": [{ "text": "日本" }] })),
        ],
        "copilot" => vec![
            event("session.start", json!({ "context": { "cwd": "/shop" } })),
            event("user.message", json!({ "content": "é" })),
            event("tool.execution_start", json!({ "toolName": "edit", "arguments": { "path": "a" } })),
            event("session.usage_record", json!({ "usage": { "inputTokens": 9 } })),
        ],
        "claude" => vec![
            message("user", json!("Fix the café")),
            message("assistant", json!([{ "type": "tool_use", "name": "Edit", "input": { "path": "a" } }])),
            message("user", json!([{ "type": "tool_result", "content": [{ "text": "日本" }] }])),
            message("assistant", json!([{ "type": "text", "text": "Done" }])),
        ],
        _ => vec![
            line("session_meta", json!({ "id": "s", "cwd": "/shop" })),
            line("event_msg", json!({ "type": "user_message", "message": "é" })),
            line("response_item", json!({ "type": "message", "role": "user", "content": [{ "text": "é" }] })),
            line("response_item", json!({ "type": "function_call", "call_id": "c", "arguments": "{}" })),
            line("event_msg", count),
        ],
    }
}

/// Resumes reading each time the file has grown by `step` bytes.
fn read_incrementally(kind: &str, lines: &[String], step: usize) -> (Vec<Record>, Reading) {
    let (folder, text) = (tempfile::tempdir().unwrap(), lines.join("\n") + "\n");
    // Copilot's session is named by its folder.
    std::fs::create_dir(folder.path().join("s")).unwrap();
    let (path, archive) = (
        folder.path().join("s/s.jsonl"),
        crate::Registry::built_in().get(kind).history().unwrap().archive("/none".into()),
    );
    let (mut records, mut reading, mut file) =
        (Vec::new(), Reading::default(), fs::File::create(&path).unwrap());
    for bytes in text.as_bytes().chunks(step) {
        std::io::Write::write_all(&mut file, bytes).unwrap();
        // The indexer also resets the reading when its offset is zero.
        if reading.offset == 0 {
            reading = Reading::default();
        }
        let mut sink = |record: Record| records.push(record);
        archive.read(path.to_str().unwrap(), &mut Reader { reading: &mut reading, sink: &mut sink }).unwrap();
    }
    (records, reading)
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn a_transcript_reads_the_same_however_it_grew(
        kind in "claude|codex|pi|copilot", damages in vec(damage(), 5), step in 40..300usize,
    ) {
        let whole = transcript(&kind);
        let rest = whole.iter().zip(&damages).map(|(line, damage)| damage.apply(line.clone()));
        let lines = Vec::from_iter(whole[..1].iter().cloned().chain(rest).map(|line| line.to_string()));
        assert_eq!(read_incrementally(&kind, &lines, step), read_incrementally(&kind, &lines, usize::MAX));
    }

    #[test]
    fn a_transcript_reads_the_same_however_it_was_saved(
        kind in "claude|codex|pi|copilot", start in "\u{feff}?", end in "(\n|\r\n){1,2}", nine in r#"9|9\.0|"9""#,
    ) {
        let lines = Vec::from_iter(transcript(&kind).iter().map(Value::to_string));
        let saved = start + &lines.join(&end).replace(":9", &format!(":{nine}"));
        let ((records, reading), clean) = (read_incrementally(&kind, &[saved], usize::MAX), read_incrementally(&kind, &lines, usize::MAX));
        assert_eq!((records, reading.about), (clean.0, clean.1.about));
    }

    #[test]
    fn a_torn_line_is_counted_and_does_not_affect_the_others(
        kind in "claude|codex|pi|copilot", place in 0..4usize, cut in any::<Index>(),
    ) {
        let mut lines = Vec::from_iter(transcript(&kind).iter().map(Value::to_string));
        let (whole, half) = (read_incrementally(&kind, &lines, usize::MAX).0, torn(&lines[place], &cut).to_owned());
        assert!(whole.len() >= 3);
        lines.insert(place, half);
        let (records, reading) = read_incrementally(&kind, &lines, usize::MAX);
        assert_eq!((records, reading.about.skipped), (whole, 1));
    }

    #[test]
    fn a_jat_signal_is_consistent_and_a_torn_one_changes_nothing(
        kind in "working|needs_input|review|complete", damage in damage(), cut in any::<Index>(),
    ) {
        let file = tempfile::Builder::new().prefix("jat-signal-tmux-jat-").suffix(".json")
            .tempfile_in("/tmp").unwrap();
        let name = file.path().file_stem().unwrap().to_str().unwrap().replace("jat-signal-tmux-", "");
        let mut session = TmuxSession { name, ..TmuxSession::default() };
        let data = json!({ "taskId": "t", "summary": ["s"], "question": "Q", "options": [{ "label": "a" }] });
        let signal = damage.apply(json!({ "type": kind, "data": data })).to_string();
        fs::write(&file, &signal).unwrap();
        session.report = jat::read(&session);
        let report = &session.report;
        assert!(report.stage.is_some() || !damage.is_none());
        assert!(report.questions.is_empty() || report.stage == Some(Stage::NeedsInput));
        assert_eq!(report.questions.is_empty(), report.asked_at.is_none());
        fs::write(&file, torn(&signal, &cut)).unwrap();
        assert_eq!(&jat::read(&session), report);
    }

}
