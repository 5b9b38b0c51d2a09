//! What a handoff takes from each CLI's store, and what it leaves out.

use rusqlite::Connection;
use serde_json::{Value, json};

use crate::rig::sessions::{AT, event, lines, reply, says};
use crate::rig::{Rig, until};

#[track_caller]
fn assert_handoff(rig: &Rig, session: &str, present: &[&str], absent: &[&str]) {
    let text = rig.ok(&["handoff", session]);
    for part in present {
        assert!(text.contains(part), "{part:?} is not in {text}");
    }
    for part in absent {
        assert!(!text.contains(part), "{part:?} is in {text}");
    }
}

/// Each record follows the one before, unless it names its parent. Its id is its place.
fn chained(mut records: Vec<Value>) -> Vec<Value> {
    for (place, record) in records.iter_mut().enumerate() {
        record["uuid"] = place.to_string().into();
        if record["parentUuid"].is_null() {
            record["parentUuid"] = json!(place.checked_sub(1).map(|parent| parent.to_string()));
        }
    }
    records
}

fn database(rig: &Rig, file: &str, tables: &str) -> Connection {
    rig.write_in_home(file, "");
    let connection = Connection::open(rig.root.join("home").join(file)).unwrap();
    connection.execute_batch(tables).unwrap();
    connection
}

#[test]
fn claude_code_hands_over_the_approved_plan_the_open_todos_and_the_summary() {
    let rig = Rig::new();
    let used = |tool: &str, input: Value, result: &str, failed: bool| {
        let result =
            json!({ "type": "tool_result", "tool_use_id": "t", "content": result, "is_error": failed });
        let call = json!({ "type": "tool_use", "id": "t", "name": tool, "input": input });
        vec![reply("m", json!([call])), rig.prompt(json!([result]))]
    };
    let mut summary = rig.prompt("Rows stream so far");
    summary["isCompactSummary"] = true.into();
    let todos = json!([{ "content": "Read rows", "status": "completed" }, { "content": "Quote", "status": "pending" }]);
    let approval = "User has approved your plan.\n\n## Approved Plan (edited by user):\nUse commas";
    let records = [
        vec![rig.prompt("Build the export")],
        used("ExitPlanMode", json!({ "plan": "Use tabs" }), approval, false),
        used("ExitPlanMode", json!({ "plan": "Use XML" }), "The user doesn't want to proceed", true),
        used("TodoWrite", json!({ "todos": todos }), "ok", false),
        used("TaskCreate", json!({}), "Task #1 created successfully: Add headers", false),
        used("TaskCreate", json!({}), "Task #2 created successfully: Zip it", false),
        used("TaskUpdate", json!({ "taskId": "1", "status": "in_progress" }), "ok", false),
        used("TaskUpdate", json!({ "taskId": "2", "status": "deleted" }), "ok", false),
        vec![summary, says("m", "Half way."), rig.prompt("continue")],
    ];
    let path = rig.save_claude("one", &chained(records.concat())).canonicalize().unwrap();
    let present = [
        "## Current request\n\n- Build the export\n- Then: continue\n",
        "## Approved plan\n\n- Use commas\n",
        "## Latest summary\n\n- Rows stream so far\n",
        "## Open work\n\n- To do: Quote\n- In progress: Add headers\n",
        path.to_str().unwrap(),
    ];
    assert_handoff(&rig, "one", &present, &["Use tabs", "Use XML", "Read rows", "Zip it"]);
}

#[test]
fn a_rewound_turn_of_claude_code_is_in_the_transcript_and_not_in_the_handoff() {
    let rig = Rig::new();
    let mut last = rig.prompt("Cache the results");
    last["parentUuid"] = "1".into();
    let records = vec![
        rig.prompt("Speed up the search"),
        says("a", "I added an index."),
        rig.prompt("Drop the orders table"),
        says("b", "The orders are gone."),
        last,
    ];
    rig.save_claude("one", &chained(records));
    assert_handoff(&rig, "one", &["I added an index.", "Cache the results"], &["orders"]);
    assert_eq!(rig.said("one").len(), 5);
}

#[test]
fn codex_hands_over_its_plan_todos_and_summary_without_the_turns_it_went_back_on() {
    let rig = Rig::new();
    let line = |kind: &str, payload: Value| json!({ "timestamp": AT, "type": kind, "payload": payload });
    let item = |item: Value| event(json!({ "type": "item_completed", "item": item }));
    let turn = |prompt: &str| {
        let message = json!({ "type": "UserMessage", "content": [{ "text": prompt }] });
        vec![event(json!({ "type": "task_started" })), item(message)]
    };
    let todo = |id: &str, step: &str| {
        let arguments = json!({ "plan": [{ "step": step, "status": "pending" }] }).to_string();
        let call =
            json!({ "type": "function_call", "name": "update_plan", "call_id": id, "arguments": arguments });
        let output = json!({ "type": "function_call_output", "call_id": id, "output": "Plan updated" });
        vec![line("response_item", call), line("response_item", output)]
    };
    let summary = "Another language model started to solve this problem:\nRows stream so far";
    let mut records = [
        turn("Build the export"),
        vec![item(json!({ "type": "Plan", "text": "Use commas" }))],
        turn("Implement the plan."),
        todo("a", "Quote"),
        vec![line("compacted", json!({ "message": summary }))],
        turn("Drop the orders table"),
        todo("b", "Drop the orders"),
        vec![event(json!({ "type": "thread_rolled_back", "num_turns": 1 }))],
    ]
    .concat();
    for (place, record) in records.iter_mut().enumerate() {
        record["ordinal"] = json!(place + 1);
    }
    rig.save_codex("one", json!({ "history_mode": "paginated" }), &records);
    // A fork may start from an earlier turn.
    let fork = json!({ "forked_from_id": "one", "history_base": { "end_ordinal_exclusive": 4 } });
    rig.save_codex("fork", fork, &turn("Write JSON instead"));
    let present = [
        "## Current request\n\n- Build the export\n- Then: Implement the plan.\n",
        "## Approved plan\n\n- Use commas\n",
        "## Latest summary\n\n- Rows stream so far\n",
        "- To do: Quote\n",
    ];
    assert_handoff(&rig, "one", &present, &["orders"]);

    let present = ["Build the export", "Write JSON instead"];
    assert_handoff(&rig, "fork", &present, &["Approved plan", "Quote", "Rows stream"]);
}

#[test]
fn a_codex_rewind_into_a_new_rollout_keeps_the_turns_before_it_and_no_others() {
    let rig = Rig::new();
    let typed = |ordinal: u64, text: &str| {
        let mut record = event(json!({ "type": "user_message", "message": text }));
        record["ordinal"] = ordinal.into();
        record
    };
    rig.save_codex("one", json!({}), &[typed(1, "Speed up the search"), typed(2, "Drop the orders table")]);
    let base = json!({ "thread_id": "one", "end_ordinal_exclusive": 2 });
    let meta = json!({ "id": "one", "timestamp": "2026-03-02T10:00:00Z", "history_base": base });
    let records = [json!({ "type": "session_meta", "payload": meta }), typed(3, "Cache the results")];
    rig.write_in_home(".codex/sessions/rollout-one_two.jsonl", &lines(&records));
    assert_handoff(&rig, "one", &["Speed up the search", "Cache the results"], &["orders"]);
}

#[test]
fn opencode_hands_over_its_plan_todos_and_summary_without_reverted_messages() {
    let rig = Rig::new();
    let store = database(
        &rig,
        ".local/share/opencode/opencode.db",
        r#"CREATE TABLE session (id, parent_id, directory, title, time_created, time_updated, revert);
        CREATE TABLE message (id, session_id, time_created, time_updated, data);
        CREATE TABLE part (id, message_id, data);
        INSERT INTO session VALUES ('ses_a', NULL, NULL, 'Export', 1e12, 1e12, '{"messageID":"m5"}');"#,
    );
    let text = |text: &str| json!({ "type": "text", "text": text });
    let state =
        json!({ "status": "completed", "input": { "todos": [{ "content": "Quote", "status": "pending" }] } });
    let messages = [
        (json!({ "role": "user", "agent": "plan" }), text("Build the export")),
        (json!({ "role": "assistant", "agent": "plan" }), text("Use commas")),
        (json!({ "role": "user", "agent": "build" }), text("Go ahead")),
        (json!({ "role": "assistant" }), json!({ "type": "tool", "tool": "todowrite", "state": state })),
        (json!({ "role": "assistant", "summary": true }), text("Rows stream so far")),
        (json!({ "role": "user" }), text("Drop the orders table")),
        (json!({ "role": "assistant" }), text("The orders are gone.")),
    ];
    for (place, (message, part)) in messages.iter().enumerate() {
        let id = format!("m{place}");
        store
            .execute("INSERT INTO message VALUES (?, 'ses_a', 1, 1, ?)", (&id, message.to_string()))
            .unwrap();
        store.execute("INSERT INTO part VALUES (?1, ?1, ?2)", (&id, part.to_string())).unwrap();
    }
    let present = [
        "## Approved plan\n\n- Use commas\n",
        "## Latest summary\n\n- Rows stream so far\n",
        "- To do: Quote\n",
        "opencode.db (`bridgeview transcript ses_a` prints it)",
    ];
    assert_handoff(&rig, "ses_a", &present, &["orders"]);
}

#[test]
fn hermes_hands_over_its_todos_and_summary_and_its_copy_of_the_first_prompt_is_no_request() {
    let rig = Rig::new();
    let store = database(
        &rig,
        ".hermes/state.db",
        "CREATE TABLE sessions (id, started_at); INSERT INTO sessions VALUES ('h1', 1e9);
        CREATE TABLE messages (id INTEGER PRIMARY KEY, session_id, role, content, timestamp, active, compacted);",
    );
    let todos =
        "[Your active task list was preserved across context compression]\n- [>] 2. Quote (in_progress)";
    for (role, content, is_compacted) in [
        ("user", "Show me the layout", true),
        ("assistant", "Here it is.", true),
        ("user", "Build the export", true),
        ("assistant", "Half way.", true),
        ("user", "Show me the layout", false),
        (
            "assistant",
            "[CONTEXT COMPACTION] Use this.\nRows stream so far\n\n--- END OF CONTEXT SUMMARY ---",
            false,
        ),
        ("user", todos, false),
    ] {
        let sql = "INSERT INTO messages VALUES (NULL, 'h1', ?1, ?2, 1e9, NOT ?3, ?3)";
        store.execute(sql, (role, content, is_compacted)).unwrap();
    }
    let present = [
        "## Current request\n\n- Build the export\n\n",
        "## Latest summary\n\n- Rows stream so far\n\n",
        "## Open work\n\n- In progress: Quote\n",
    ];
    assert_handoff(&rig, "h1", &present, &["CONTEXT"]);
}

#[test]
#[ignore = "needs tests/run"]
fn a_command_that_was_denied_or_interrupted_has_neither_succeeded_nor_failed() {
    let mut rig = Rig::with_claude(true);
    rig.add_codex();
    let deny = |name: &str, prompt: &str| {
        rig.ok(&["send", name, prompt]);
        rig.ok(&["answer", &rig.decision("permission").0, "--deny", "--reason", "Leave that file alone"]);
        until("the handoff has the denial", || {
            let text = rig.finish(&["handoff", name]).stdout;
            String::from_utf8_lossy(&text).contains("was not allowed to run").then_some(())
        });
        rig.wait(name, "idle");
    };
    rig.start_claude("manual");
    deny("Ada", "MOCK_BASH");
    assert_handoff(&rig, "Ada", &[], &["` failed"]);

    rig.ok(&["spawn", "codex", "--name", "Bo"]);
    deny("Bo", "APPROVE touch denied");
    rig.ok(&["send", "Bo", "APPROVE touch stopped"]);
    rig.decision("permission");
    rig.ok(&["interrupt", "Bo"]);
    until("the handoff has the interrupt", || {
        rig.ok(&["handoff", "Bo"]).contains("`touch stopped` was stopped by the user").then_some(())
    });
    assert_handoff(&rig, "Bo", &[], &["` failed", "` succeeded"]);
}

#[test]
#[ignore = "needs tests/run"]
fn a_handoff_outlasts_a_cli_that_fails_to_start() {
    let mut rig = Rig::with_claude(true);
    rig.add_codex();
    rig.start_claude("manual");
    rig.ok(&["send", "Ada", "Build the login page", "--wait"]);
    rig.wait("Ada", "idle");
    until("its transcript has the request", || {
        rig.finish(&["transcript", "Ada"]).status.success().then_some(())
    });
    rig.ok(&["continue", "Ada", "codex", "--", "--bogus"]);
    rig.wait("Ada", "stopped");
    let agent = rig.json(&["continue", "Ada", "codex"]);
    assert_eq!(agent["prompts"].as_array().unwrap().len(), 1);
    assert!(!rig.request_with("Build the login page").contains("--bogus"));
}
