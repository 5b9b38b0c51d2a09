//! The agents' tools and skills.

use serde_json::{Value, json};

use crate::rig::{Rig, until};

/// An agent that makes these calls, and leaves the replies by id. The list of tools has the id 0.
fn call<'a>(
    rig: &'a Rig,
    name: &'a str,
    options: &[&str],
    calls: &[(&str, Value)],
) -> impl Fn(usize) -> Value + use<'a> {
    let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "test", "version": "1" } });
    let opening = [
        json!({ "id": "hello", "method": "initialize", "params": hello }),
        json!({ "method": "notifications/initialized" }),
        json!({ "id": 0, "method": "tools/list" }),
    ];
    let calls = (1..).zip(calls).map(|(id, (name, arguments))| json!({ "id": id, "method": "tools/call", "params": { "name": name, "arguments": arguments } }));
    let lines = opening.into_iter().chain(calls).map(|mut message| {
        message["jsonrpc"] = "2.0".into();
        format!("{message}\n")
    });
    std::fs::write(rig.project.join(name), lines.collect::<String>()).unwrap();
    rig.ok(&[
        &["spawn", "exec", "--name", name],
        options,
        &["--", "sh", "-c", r#"cat "$0" - | bridgeview mcp >"$0.out""#, name],
    ]
    .concat());
    move |id| {
        let find = || {
            rig.read(&format!("{name}.out"))?
                .lines()
                .filter_map(|line| line.parse::<Value>().ok())
                .find(|reply| reply["id"] == id)
        };
        until(&format!("call {id} is answered"), find)["result"].clone()
    }
}

fn text(result: Value) -> String {
    result["content"][0]["text"].as_str().unwrap().into()
}

#[test]
fn a_worker_takes_part_and_only_a_lead_directs_others() {
    let rig = Rig::new();
    rig.configure("[[presets]]\nlabel = 'Cat'\nkind = 'exec'\narguments = ['cat']");
    rig.ok(&["task", "add", "Schema"]);
    let worker = call(
        &rig,
        "Ada",
        &[],
        &[
            ("claim", json!({ "task": "shop-1" })),
            (
                "add_task",
                json!({ "title": "--help", "description": "-C /", "after": ["shop-1"], "priority": 1 }),
            ),
            ("declare_files", json!({ "files": ["src/**"] })),
            ("ask", json!({ "question": "Which?", "options": ["--a", "b"] })),
            ("spawn", json!({ "kind": "Cat" })),
            ("signal", json!({ "stage": "complete" })),
            ("claim", json!({})),
        ],
    );
    let (id, question) = rig.decision("question");
    assert_eq!(question["questions"][0]["options"], json!(["--a", "b"]));
    rig.ok(&["answer", &id, "--choose", "b"]);
    for (id, is_error, part) in [
        (1, false, "in_progress"),
        (2, false, r#""title":"--help""#),
        (3, false, "src/**"),
        (4, false, r#""answer":"b""#),
        (5, true, "no tool"),
        (6, true, "must fit"),
        (7, true, "needs the argument"),
    ] {
        assert!(worker(id)["isError"] == is_error && text(worker(id)).contains(part), "{}", worker(id));
    }
    assert_eq!(rig.agent("Ada")["task"], "shop-1");

    let lead = call(
        &rig,
        "Bo",
        &["--lead"],
        &[
            ("spawn", json!({ "kind": "cat", "name": "Cy" })),
            ("spawn", json!({ "kind": "shell" })),
            ("wait", json!({ "agent": "Ada", "stages": ["review"], "timeout": 0 })),
            ("read_screen", json!({ "agent": "Ada" })),
            ("send", json!({ "agent": "Ada", "text": "Hello" })),
        ],
    );
    for (id, part) in [
        (1, r#""arguments":["cat"]"#),
        (2, "the kind is one of"),
        (3, "timed out"),
        (4, "columns"),
        (5, "queued"),
    ] {
        assert!(text(lead(id)).contains(part), "{}", lead(id));
    }
    let names = |listed: Value| {
        listed["tools"]
            .as_array()
            .unwrap()
            .iter()
            .map(|tool| tool["name"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(
        names(worker(0)),
        "whoami agents ready_tasks show_task claim add_task declare_files signal review_comments reply_to_comment ask report_blocker search_history summarize_session recall search_memory add_memory ask_hermes"
    );
    assert_eq!(names(lead(0)), names(worker(0)) + " spawn assign send read_screen wait");
}

/// In a worktree of a project that the CLI trusts. The model is told of the skills, and its blocker comes to the queue.
fn reports_a_blocker(kind: &str, add: fn(&mut Rig), script: &str) {
    let mut rig = Rig::with_repository();
    add(&mut rig);
    rig.ok(&["task", "add", "Stuck", "--description", script]);
    rig.ok(&["spawn", kind, "--name", "Ada", "--task", "shop-1"]);
    assert_eq!(rig.decision("blocker").1["text"], "No key");
    assert!(rig.read("../model.jsonl").unwrap().contains("bridgeview-pause"));
    assert_eq!(rig.sh("git -C ../it*/worktrees/shop/* status --porcelain --ignored"), "");
}

#[test]
#[ignore = "needs tests/run"]
fn claude_code_has_the_tools() {
    reports_a_blocker(
        "claude",
        |rig| rig.add_claude(true),
        r#"MOCK_TOOL {"name":"mcp__bridgeview__report_blocker","input":{"reason":"No key"}}"#,
    );
}

#[test]
#[ignore = "needs tests/run"]
fn codex_has_the_tools() {
    reports_a_blocker("codex", Rig::add_codex, r#"CALL mcp__bridgeview.report_blocker {"reason":"No key"}"#);
}

#[test]
#[ignore = "needs tests/run"]
fn opencode_has_the_tools() {
    reports_a_blocker("opencode", Rig::add_opencode, r#"CALL bridgeview_report_blocker {"reason":"No key"}"#);
}

#[test]
#[ignore = "needs tests/run"]
fn claude_code_pauses_itself_and_its_edits_are_its_own_in_a_shared_checkout() {
    let mut rig = Rig::with_repository();
    rig.add_claude(true);
    let script = r#"MOCK_TOOL {"name":"Write","input":{"file_path":"$CWD/hers.txt","content":"x"}}
MOCK_TOOL {"name":"mcp__bridgeview__signal","input":{"stage":"paused"}}"#;
    rig.ok(&["task", "add", "Half", "--description", script]);
    rig.ok(&[
        "spawn",
        "claude",
        "--name",
        "Ada",
        "--task",
        "shop-1",
        "--no-worktree",
        "--",
        "--permission-mode",
        "acceptEdits",
    ]);
    assert_eq!(rig.wait("Ada", "paused")["task"], "shop-1");
    rig.sh("echo mine >mine.txt");
    rig.ok(&["complete", "Ada", "--only-sure"]);
    assert_eq!(rig.sh("git show --format= --name-only; git status --porcelain"), "hers.txt\n?? mine.txt");
}

#[test]
fn setup_updates_and_removes_only_the_skills_that_the_user_has_not_edited() {
    let rig = Rig::new();
    let skill = |name: &str| rig.read(&format!("../home/.claude/skills/bridgeview-{name}/SKILL.md"));
    rig.ok(&["setup", "claude", "--skills"]);
    let current = skill("start").unwrap();
    for file in ["start/SKILL.md", "start/.installed", "pause/SKILL.md"] {
        rig.write_in_home(&format!(".claude/skills/bridgeview-{file}"), "another text");
    }
    rig.ok(&["setup", "claude", "--skills"]);
    assert_eq!([skill("start"), skill("pause")], [Some(current), Some("another text".into())]);
    rig.ok(&["setup", "claude", "--skills", "--remove"]);
    assert_eq!([skill("start"), skill("pause")], [None, Some("another text".into())]);
}

#[test]
#[ignore = "needs tests/run"]
fn an_agent_searches_history_and_memory_and_asks_hermes() {
    let mut rig = Rig::new();
    rig.add_hermes(60);
    rig.save_claude("one", &[rig.prompt("Fix the --tax flag, password=hunter2")]);
    rig.ok(&["recall", "--save", "Half done"]);
    rig.ok(&["memory", "add", "Tax is in cents"]);
    let calls = [
        ("search_history", json!({ "query": "--tax" }), r#""title":"Fix the --tax flag, password=[masked]""#),
        ("summarize_session", json!({ "sessions": ["one"] }), "## Goal"),
        ("recall", json!({}), "Half done"),
        ("search_memory", json!({ "query": "cents" }), "Tax is in cents"),
        ("add_memory", json!({ "text": "Fees too" }), "Fees-too.md"),
        ("ask_hermes", json!({ "question": "Who am I?" }), r#""result":"Hello from the mock.""#),
    ];
    let reply = call(&rig, "Ada", &[], &calls.clone().map(|(name, arguments, _)| (name, arguments)));
    for (id, (_, _, part)) in (1..).zip(calls) {
        assert!(text(reply(id)).contains(part), "{}", reply(id));
    }
    assert_eq!(rig.list(&["runs", "list"])[0]["kind"], "hermes");
    let requests = rig.read("../model.jsonl").unwrap();
    let offers = |tool: &str| requests.contains(&format!("\"{tool}\""));
    assert_eq!(["memory", "write_file", "patch", "terminal"].map(offers), [true, false, false, false]);
}

#[test]
fn a_list_that_is_cut_says_so() {
    let rig = Rig::new();
    for number in 1..=52 {
        rig.ok(&["task", "add", &number.to_string()]);
    }
    let result = call(&rig, "Ada", &[], &[("ready_tasks", json!({}))])(1);
    assert_eq!(result["content"][1]["text"], "These are the first 50 of 52 items.");
    assert_eq!(text(result).parse::<Value>().unwrap().as_array().unwrap().len(), 50);
}
