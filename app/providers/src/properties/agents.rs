//! Hook payloads, bridge events, screens, run output and arguments.

use std::collections::BTreeSet;
use std::sync::Arc;

use bridgeview_store::lifecycle::{Fact, Life};
use bridgeview_store::{Channel, Source, Stage};
use bridgeview_terminal::input::Input;
use bridgeview_terminal::protocol::PaneSnapshot;
use bridgeview_terminal::screen::{Attributes, Row, Run};
use bridgeview_test_support::{damage, seeded, torn};
use jiff::Timestamp;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};

use super::RECORDINGS;
use crate::Registry;
use crate::observation::Observation;
use crate::record::{Body, Record};

/// For each kind, arguments that a fresh session repeats, and those that it does not. `_` is any word.
const ARGUMENTS: [(&str, [&str; 3], [&str; 3]); 4] = [
    ("claude", ["--model _", "--model=_", "--verbose"], ["_", "--resume _", "-c"]),
    ("codex", ["-m _", "--model=_", "--yolo"], ["_", "resume _", "--last"]),
    ("opencode", ["-m _", "--model=_", "--agent _"], ["--prompt _", "--session=_", "-c"]),
    ("hermes", ["-m _", "--model=_", "--yolo"], ["--resume _", "--resume=_", "-c"]),
];

fn bridge_event() -> impl Strategy<Value = Value> {
    select(vec![
        json!({ "event": "listen" }),
        json!({ "event": "session", "id": "s", "transcript": "/t" }),
        json!({ "event": "prompt", "text": "Go" }),
        json!({ "event": "tool", "doing": "Running ls" }),
        json!({ "event": "request", "text": "ls", "always": { "rule": "ls", "saved_in": "here" } }),
        json!({ "event": "dialog", "id": "d", "questions": [{ "text": "Which?", "options": ["a"] }] }),
        json!({ "event": "dialog_closed", "id": "d" }),
        json!({ "event": "usage", "context_tokens": 5, "context_window": 9 }),
        json!({ "event": "stop", "message": "Done" }),
        json!({ "event": "failed", "message": "429" }),
        json!({ "event": "interrupted" }),
    ])
}

fn observe(life: &mut Life, observation: &Observation, at: Timestamp) {
    life.apply(&Fact::Tick, Source::Process, at);
    observation.facts.iter().for_each(|fact| life.apply(fact, observation.source, at));
    let (stage, requests) = (life.stage(), life.open_requests());
    assert_eq!(stage == Stage::NeedsInput, !requests.is_empty());
    assert_eq!(BTreeSet::from_iter(requests.iter().map(|request| &request.key)).len(), requests.len());
    assert!(life.why_not_ready().is_some() || stage == Stage::Idle);
}

fn row(runs: &[(&str, Attributes)]) -> Arc<Row> {
    let runs = runs.iter().map(|&(text, attributes)| Run { text: text.into(), attributes, ..Run::default() });
    Arc::new(Row { runs: runs.collect(), wraps: false })
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn damaged_hooks_leave_a_consistent_life(which in any::<Index>(), damages in vec(damage(), 1..8)) {
        let (mut life, mut launch) = (Life::default(), 0);
        for (record, damage) in RECORDINGS[which.index(RECORDINGS.len())].iter().zip(damages.iter().cycle()) {
            if std::mem::replace(&mut launch, record.launch) != record.launch {
                life.apply(&Fact::Launched, Source::Process, record.at);
            }
            let mut body = record.body.clone();
            if let Body::Hook { payload, .. } | Body::LiveSession(payload) = &mut body {
                *payload = damage.apply(payload.take());
            }
            observe(&mut life, &body.observation(Registry::built_in().get("claude")), record.at);
        }
        assert_eq!(life.stage(), Stage::Stopped);
    }

    #[test]
    fn damaged_bridge_events_leave_a_consistent_life(
        kind in "codex|opencode|hermes", events in vec((bridge_event(), damage()), 1..12),
    ) {
        let (provider, mut life, mut waiters) = (Registry::built_in().get(&kind), Life::default(), Vec::new());
        for (second, (event, damage)) in (0..).zip(events) {
            let payload = damage.apply(event);
            let waiter = provider.answers().hook_waits(&payload, false).then(|| format!("waiter {second}"));
            let observation = provider.events().read_hook(&payload, waiter.as_deref());
            observe(&mut life, &observation, Timestamp::from_second(second).unwrap());
            waiters.extend(waiter);
        }
        for request in life.open_requests() {
            assert!(request.channel != Channel::Waiter || waiters.contains(&request.key));
        }
        assert_eq!(serde_json::from_value::<Life>(json!(life)).unwrap(), life);
    }

    #[test]
    fn a_draft_is_set_aside_and_the_whole_prompt_is_typed(
        above in vec("(───|❯ )?[a-c ]{0,5}", 0..5), draft in "[a-z]{1,8}", is_suggestion in any::<bool>(),
        prompt in "([a-zé@/ \n]|\\.png){1,40}x{0,600}",
    ) {
        let (plain, mut pane) = (Attributes::empty(), PaneSnapshot::default());
        let style = if is_suggestion { Attributes::DIM } else { plain };
        let rule = row(&[("────", plain)]);
        pane.screen.rows.extend(above.iter().map(|text| row(&[(text.as_str(), plain)])));
        pane.screen.rows.extend([rule.clone(), row(&[("❯ ", plain), (draft.as_str(), style)]), rule]);
        pane.screen.head.cursor.row = above.len() as u16 + 1;
        assert!(Registry::built_in().get("claude").interrupts().is_at_prompt(&pane.screen));
        let typing = Registry::built_in().get("claude").prompts().typing(&prompt, &pane).unwrap();
        assert_eq!(typing.clears, (!is_suggestion).then_some(draft));
        let mut typed = String::new();
        for input in typing.steps.last().unwrap() {
            let Input::Paste(piece) = input else { panic!("{input:?}") };
            assert!(!piece.contains(".png") && !piece.trim_end_matches('\n').contains('\n'));
            typed.push_str(piece);
        }
        assert!(matches!(typed.strip_prefix(prompt.as_str()), Some("" | " ")));
    }

    #[test]
    fn a_record_may_gain_fields_and_is_read_whole_or_refused(
        which in any::<Index>(), cut in any::<Index>(), damage in damage(),
    ) {
        let all = Vec::from_iter(RECORDINGS.iter().flatten());
        let record = all[which.index(all.len())];
        let read = |text: &str| serde_json::from_str::<Record>(text).ok();
        let mut newer = json!(record);
        newer["from_the_future"] = json!([1]);
        assert_eq!(read(&newer.to_string()).as_ref(), Some(record));
        assert_eq!(read(torn(&newer.to_string(), &cut)), None);
        if let Some(taken) = read(&damage.apply(newer).to_string()) {
            assert_eq!(read(&serde_json::to_string(&taken).unwrap()), Some(taken));
        }
    }

    #[test]
    fn a_runs_result_is_found_among_other_output(
        text in "(?s).{0,30}", noise in "([a-z {]{1,9}:\r?\n){0,3}",
    ) {
        let item = json!({ "type": "item.completed", "item": { "type": "agent_message", "text": text } });
        for (kind, events) in [
            ("claude", vec![json!({ "result": text, "session_id": "s", "is_error": false })]),
            ("codex", vec![json!({ "type": "thread.started", "thread_id": "s" }), item]),
            ("opencode", vec![json!({ "type": "text", "sessionID": "s", "part": { "text": text } })]),
        ] {
            let lines = Vec::from_iter(events.iter().map(|event| format!("{noise}{event}\n{noise}")));
            let output = Registry::built_in().get(kind).runs().unwrap().read_run(&lines.concat(), "");
            assert_eq!(output.result, text);
            assert_eq!((output.session_id.as_deref(), output.failure), (Some("s"), None));
        }
    }

    #[test]
    fn a_fresh_session_keeps_options_and_drops_the_rest(
        picks in vec((any::<bool>(), 0..3usize, "[a-z][a-z =-]{0,8}"), 0..8),
    ) {
        for (kind, kept, dropped) in ARGUMENTS {
            let (mut given, mut expected) = (Vec::new(), Vec::new());
            for (is_kept, which, word) in &picks {
                let form = if *is_kept { kept[*which] } else { dropped[*which] };
                let words = Vec::from_iter(form.split(' ').map(|part| part.replace('_', word)));
                expected.extend(words.iter().filter(|_| *is_kept).cloned());
                given.extend(words);
            }
            assert_eq!(Registry::built_in().get(kind).arguments_for_fresh_session(given), expected, "{kind}");
        }
    }
}
