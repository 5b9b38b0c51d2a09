//! The index of the CLIs' own stores, from files that are made here.

use std::os::unix::fs::FileExt;

use rusqlite::Connection;
use serde_json::{Value, json};

use crate::rig::sessions::{AT, append, event, lines, reply, says};
use crate::rig::{Rig, until};

fn counter(total: u64) -> Value {
    event(
        json!({ "type": "token_count", "info": { "total_token_usage": { "input_tokens": total - 100, "output_tokens": 100 } } }),
    )
}

fn typed(text: &str) -> Value {
    event(json!({ "type": "user_message", "message": text }))
}

fn response(payload: Value) -> Value {
    json!({ "timestamp": AT, "type": "response_item", "payload": payload })
}

fn spent(rig: &Rig, id: &str) -> u64 {
    let tokens = &rig.json(&["transcript", id])["tokens"];
    tokens["input"].as_u64().unwrap() + tokens["output"].as_u64().unwrap()
}

#[test]
fn claude_sessions_fold_their_subagents_and_count_each_reply_once() {
    let rig = Rig::new();
    let edit = json!([{ "type": "tool_use", "id": "t1", "name": "Edit", "input": { "file_path": rig.project.join("src/tax.rs") } }]);
    let turn = [
        rig.prompt("Fix the tax"),
        says("m1", "On it."),
        reply("m1", edit),
        rig.prompt(json!([{ "type": "tool_result", "tool_use_id": "t1", "content": "toolonly" }])),
    ];
    let titles = [
        json!({ "type": "custom-title", "customTitle": "Tax" }),
        json!({ "type": "ai-title", "aiTitle": "Guess" }),
    ];
    rig.save_claude("one", &[&turn[..], &titles, &[rig.prompt("<task-notification>done")]].concat());
    rig.save_claude("one/subagents/agent-a", &[rig.prompt("Count the walruses"), says("m2", "Three.")]);
    let mut later = says("m3", "Forked on.");
    later["timestamp"] = "2026-03-05T10:00:00Z".into();
    rig.save_claude("fork", &[&turn[..], &[later]].concat());

    assert_eq!(rig.found(&[]), ["fork", "one"]);
    assert_eq!((rig.found(&["walrus", "tax"]), rig.found(&["toolonly"])), (vec!["one".into()], vec![]));
    let one = rig.json(&["transcript", "on"]);
    assert_eq!(
        json!([
            one["title"],
            one["provider"],
            one["tokens"],
            one["files"],
            one["children"][0]["id"],
            one["live"]
        ]),
        json!(["Tax", "claude", { "input": 200, "output": 10 }, ["src/tax.rs"], "agent-a", false])
    );
    assert_eq!((rig.said("one").len(), spent(&rig, "fork")), (3, 105));
    assert_eq!(
        [rig.found(&["--since", "2026-03-03"]), rig.found(&["--until", "2026-03-03"])],
        [["fork"], ["one"]]
    );
    assert_eq!(rig.found(&["--provider", "Codex"]), [""; 0]);
    rig.fails(&["history", "--provider", "emacs"], "no kind of agent");
    rig.fails(&["resume", "--session", "agent-a"], "resume the session that started it");
    let other = rig.root.join("tmp");
    assert_eq!(
        (
            rig.found(&["-C", other.to_str().unwrap()]).len(),
            rig.found(&["-C", other.to_str().unwrap(), "--all"]).len()
        ),
        (0, 2)
    );
}

#[test]
fn a_title_is_the_sessions_own_and_no_markup_also_in_an_older_index() {
    let rig = Rig::new();
    let summary = |text: &str, leaf: &str| json!({ "type": "summary", "summary": text, "leafUuid": leaf });
    let mut last = says("m", "Done.");
    last["uuid"] = "leaf".into();
    let foreign = summary("Cache tuning", "elsewhere");
    rig.save_claude("own", &[summary("Menu repair", "leaf"), foreign.clone(), rig.prompt("Repair it"), last]);
    rig.save_claude("other", &[foreign, rig.prompt("Repair the menu")]);
    let prompts = ["<bash-input>make</bash-input>", "<system-reminder>Be brief</system-reminder>Mend these"];
    rig.save_claude("shell", &prompts.map(|prompt| rig.prompt(prompt)));
    rig.save_codex(
        "codex",
        json!({}),
        &[typed("<environment_context>x</environment_context>"), typed("Build it")],
    );
    let titles = || {
        let sessions = rig.list(&["history"]);
        let mut titles = Vec::from_iter(sessions.iter().map(|row| row["title"].as_str().unwrap().to_owned()));
        titles.sort();
        titles
    };
    let expected = ["Build it", "Mend these", "Menu repair", "Repair the menu"];
    assert_eq!(titles(), expected);

    // The first readers put no version before their stamps.
    rig.kill_supervisor();
    let file = rig.sh(r#"echo "$BRIDGEVIEW_HOME"/history/*.db"#);
    let sql = "UPDATE sessions SET stamp = substr(stamp, instr(stamp, ' ') + 1);
        UPDATE readings SET reading = json_set(reading, '$.about.title', 'Cache tuning')";
    Connection::open(file).unwrap().execute_batch(sql).unwrap();
    assert_eq!(titles(), expected);
}

#[test]
fn forked_history_is_counted_once() {
    let rig = Rig::new();
    let parent = [typed("Start"), counter(400), counter(1000)];
    rig.save_codex(
        "fork",
        json!({ "forked_from_id": "parent" }),
        &[&parent[..], &[counter(1300), counter(1300)]].concat(),
    );
    rig.save_codex("parent", json!({ "timestamp": "2026-02-01T00:00:00Z" }), &parent);
    assert_eq!((spent(&rig, "parent"), spent(&rig, "fork")), (1000, 300));

    // Newer forks replay nothing, and their counters still go on from the parent's.
    let mut first = counter(1250);
    first["payload"]["info"]["last_token_usage"] = json!({ "input_tokens": 200, "output_tokens": 50 });
    rig.save_codex(
        "newer",
        json!({ "forked_from_id": "parent", "history_base": {} }),
        &[typed("Go on"), first],
    );
    rig.save_codex("unrelated", json!({}), &parent);
    assert_eq!((spent(&rig, "newer"), spent(&rig, "unrelated")), (250, 1000));
    assert_eq!(rig.said("newer"), ["user: Start", "user: Go on"]);
}

#[test]
fn older_and_compressed_rollouts_read_like_new_ones() {
    let rig = Rig::new();
    let message =
        |role: &str, text: &str| json!({ "type": "message", "role": role, "content": [{ "text": text }] });
    let call = json!({ "type": "function_call", "name": "shell", "call_id": "c", "arguments": r#"{"command":["bash","-lc","make"]}"# });
    let output = json!({ "type": "function_call_output", "call_id": "c", "output": r#"{"output":"no rule","metadata":{"exit_code":2}}"# });
    let items = [
        message("user", "<environment_context>"),
        message("user", "Build it"),
        call,
        output,
        message("assistant", "It fails."),
    ];
    let mut both = Vec::from_iter(items.iter().cloned().map(response));
    both.insert(2, typed("Build it"));
    both.insert(5, event(json!({ "type": "agent_message", "message": "It fails." })));
    let plain = rig.save_codex("both", json!({}), &both);
    rig.write_in_home(
        ".codex/archived_sessions/rollout-bare.jsonl",
        &(lines(&[json!({ "id": "bare", "timestamp": AT })]) + &lines(&items)),
    );
    let child = json!({ "source": { "subagent": { "thread_spawn": { "parent_thread_id": "both" } } } });
    rig.save_codex("child", child, &[typed("Look for narwhals")]);
    let expected = ["user: Build it", "tool: make", "assistant: It fails."];
    assert_eq!([rig.said("both"), rig.said("bare")], [expected; 2]);
    assert_eq!(rig.json(&["transcript", "bare"])["entries"][1]["call"]["failed"], true);

    std::fs::write(
        plain.with_extension("jsonl.zst"),
        zstd::encode_all(&std::fs::read(&plain).unwrap()[..], 0).unwrap(),
    )
    .unwrap();
    assert_eq!(rig.found(&["--all"]), ["bare", "both"]);
    std::fs::remove_file(plain).unwrap();
    assert_eq!(
        (rig.found(&["narwhals", "build"]), rig.said("both")),
        (vec!["both".into()], expected.map(String::from).into())
    );
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let rig = Rig::new();
    let records = [rig.prompt("Héllo there"), says("m", "Hi.")];
    let (path, clean) = (rig.save_claude("one", &records), lines(&records));
    let expected = rig.json(&["transcript", "one"]);
    for saved in [
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n"),
        format!("\n{}", clean.replace('\n', "\n \n")),
        clean.trim_end().into(),
        format!("{clean}{{\"type\":\"user\",\"mess"),
        clean.replace(AT, "2026-03-01 11:00:00+01:00"),
    ] {
        std::fs::write(&path, &saved).unwrap();
        assert_eq!(
            (rig.found(&["hello"]).len(), rig.json(&["transcript", "one"])),
            (1, expected.clone()),
            "{saved}"
        );
    }

    let rest = lines(&[rig.prompt("A quokka")]);
    append(&path, format!("not json\n[1]\n{}", &rest[..30]));
    assert_eq!((rig.found(&["quokka"]).len(), &rig.list(&["history"])[0]["skipped"]), (0, &json!(2)));
    append(&path, &rest[30..]);
    assert_eq!((rig.found(&["quokka"]).len(), &rig.list(&["history"])[0]["skipped"]), (1, &json!(2)));
    assert!(String::from_utf8(rig.finish(&["history"]).stderr).unwrap().contains("skipped: 2"));
    std::fs::remove_file(path).unwrap();
    assert_eq!(rig.found(&[]), [""; 0]);
}

#[test]
fn a_huge_line_is_skipped_and_a_later_scan_reads_only_new_bytes() {
    let rig = Rig::new();
    let path = rig.save_codex(
        "huge",
        json!({}),
        &[typed(&"padding ".repeat(200)), typed("An ocelot"), typed(&"padding ".repeat(200))],
    );
    let (file, place) = (
        std::fs::File::options().write(true).open(&path).unwrap(),
        std::fs::read_to_string(&path).unwrap().find("ocelot").unwrap(),
    );
    file.set_len(100 << 20).unwrap();
    append(&path, format!("\n{}\n{{\"type\":", typed("A pangolin")));
    assert_eq!(
        (rig.found(&["pangolin", "ocelot"]).len(), &rig.list(&["history"])[0]["skipped"]),
        (1, &json!(1))
    );

    // A scan from the start would see this change.
    file.write_all_at(b"wombat", place as u64).unwrap();
    append(&path, format!("\"x\"}}\n{}\n", typed("A tapir")));
    rig.kill_supervisor();
    assert_eq!((rig.found(&["tapir", "ocelot"]).len(), rig.found(&["wombat"]).len()), (1, 0));
}

#[test]
fn databases_are_read_where_their_variables_say_and_never_written() {
    let mut rig = Rig::new();
    let folder = rig.root.join("it's #1?");
    for name in ["XDG_DATA_HOME", "HERMES_HOME", "ATHENA_CODE_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME"] {
        rig.set(name, folder.display());
    }
    let make = |file: &str, sql: &str| {
        std::fs::create_dir_all(folder.join(file).parent().unwrap()).unwrap();
        let sql = format!("PRAGMA journal_mode = WAL; {}", sql.replace("CWD", rig.project.to_str().unwrap()));
        Connection::open(folder.join(file)).unwrap().execute_batch(&sql).unwrap();
    };
    make(
        "opencode/opencode.db",
        r#"CREATE TABLE session (id, parent_id, directory, title, time_created, time_updated);
        CREATE TABLE message (id, session_id, time_created, time_updated, data);
        CREATE TABLE part (id, message_id, data);
        CREATE TABLE credential (value); INSERT INTO credential VALUES ('heron');
        INSERT INTO session VALUES ('ses_a', NULL, 'CWD', 'New session - x', 1e12, 1e12), ('ses_b', 'ses_a', 'CWD', 'Child', 1e12, 1e12);
        INSERT INTO message VALUES ('m1', 'ses_a', 1, 1, '{"role":"user"}'), ('m2', 'ses_b', 2, 2, '{"role":"assistant","tokens":{"input":5,"output":2,"cache":{"read":10}}}');
        INSERT INTO part VALUES ('p1', 'm1', '{"type":"text","text":"An ibis"}'), ('p2', 'm2', '{"type":"text","text":"A stork"}'), ('p3', 'm2', '{');"#,
    );
    make(
        "state.db",
        "CREATE TABLE sessions (id, source, parent_session_id, started_at, cwd, input_tokens, output_tokens);
        CREATE TABLE messages (id, session_id, role, content, timestamp, active);
        INSERT INTO sessions VALUES ('h1', 'cli', NULL, 1e9, 'CWD', 7, 1), ('h2', 'subagent', 'h1', 1e9, NULL, 10, 2);
        INSERT INTO messages VALUES (1, 'h1', 'user', 'An ibis', 1e9, 1), (2, 'h1', 'user', 'heron', 1e9, 0);",
    );
    make(
        "context/sessions.db",
        "CREATE TABLE messages (id, agent, session_id, workspace, role, ts, text);
        INSERT INTO messages VALUES (1, 'athena', 'ath', 'CWD', 'user', 'seq:1', 'An ibis'), (2, 'claude', 'copy', 'CWD', 'user', '', 'An ibis');",
    );
    let save = |file: &str, text: String| rig.write_in_home(folder.join(file).to_str().unwrap(), &text);
    for id in ["ses_a", "ses_old"] {
        save(
            &format!("opencode/storage/session/p/{id}.json"),
            format!("{:#}", json!({ "id": id, "directory": rig.project })),
        );
    }
    save("opencode/storage/message/ses_old/m.json", json!({ "role": "user" }).to_string());
    save("opencode/storage/part/m/p.json", json!({ "type": "text", "text": "An ibis" }).to_string());
    save("projects/p/moved.jsonl", lines(&[rig.prompt("An ibis")]));
    rig.save_claude("at-home", &[rig.prompt("An ibis")]);

    let state = || rig.sh("find ../it*#* -type f -exec cksum {} + | sort");
    let before = state();
    assert_eq!(
        (rig.found(&["ibis"]).join(" "), rig.found(&["heron"]).len()),
        ("ath h1 moved ses_a ses_old".into(), 0)
    );
    let opencode = &rig.list(&["history", "stork"])[0];
    assert_eq!(
        json!([opencode["title"], opencode["skipped"], spent(&rig, "ses_a"), spent(&rig, "h1")]),
        json!(["An ibis", 1, 17, 20])
    );
    assert_eq!(state(), before);

    let writer = Connection::open(folder.join("state.db")).unwrap();
    writer.execute("INSERT INTO messages VALUES (3, 'h1', 'assistant', 'An egret', 2e9, 1)", []).unwrap();
    until("the change is seen", || (rig.found(&["egret"]) == ["h1"]).then_some(()));
    rig.environment.remove("CLAUDE_CONFIG_DIR");
    assert_eq!(rig.found(&["--provider", "claude"]), ["at-home"]);
}

#[test]
fn an_unreadable_store_is_reported_and_a_damaged_index_is_built_again() {
    let rig = Rig::new();
    assert_eq!(rig.found(&[]), [""; 0]);
    rig.write_in_home(".hermes/state.db", &"not a database ".repeat(100));
    rig.fails(&["history"], "Cannot read Hermes sessions");
    rig.save_claude("one", &[rig.prompt("Hello")]);
    rig.write_in_home(".codex/sessions/rollout-x.jsonl.zst", "not compressed");
    let warnings = String::from_utf8(rig.finish(&["history"]).stderr).unwrap();
    assert!(warnings.contains("state.db") && warnings.contains("rollout-x.jsonl.zst"), "{warnings}");

    rig.sh(r#"for file in "$BRIDGEVIEW_HOME"/history/*.db; do yes | head -c 50000 >"$file"; done"#);
    assert_eq!(rig.found(&["hello"]), ["one"]);
}

#[test]
fn a_session_resumes_in_its_own_folder_or_says_that_it_is_gone() {
    let rig = Rig::new();
    rig.script_on_path("claude", r#"shift 2; echo "$PWD $*" >>"$HOME/../shop/runs"; read end"#);
    let (own, mut prompt) = (rig.root.join("own"), rig.prompt("Hello"));
    prompt["cwd"] = json!(own);
    rig.save_claude("one", &[prompt]);
    rig.fails(&["resume", "--session", "one"], "own is gone; name another with --in");
    rig.fails(&["resume", "--session", "two"], "there is no session \"two\"");
    let agent = rig.json(&["resume", "--session", "one", "--in", "."]);
    let first = format!("{} --resume one\n", rig.project.display());
    rig.wait_for_file("runs", &first);
    assert_eq!(rig.list(&["history", "--all"])[0]["agent"], agent["name"]);
    rig.fails(&["resume", "--session", "one"], "is open in the pane of");

    rig.ok(&["stop", agent["id"].as_str().unwrap()]);
    assert_eq!(rig.json(&["resume", "--session", "one"])["id"], agent["id"]);
    rig.wait_for_file("runs", &first.repeat(2));
    rig.ok(&["stop", agent["id"].as_str().unwrap()]);
    std::fs::create_dir(&own).unwrap();
    rig.ok(&["resume", "--session", "one", "--name", "Bo", "--", "--verbose"]);
    rig.wait_for_file("runs", &format!("{first}{first}{} --resume one --verbose\n", own.display()));
}
