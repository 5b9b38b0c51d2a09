//! The ACP client, with a scripted agent. The conformance suite runs it with real ones.

use bridgeview_api::requests::SendSlashCommand;
use serde_json::{Value, json};

use crate::rig::claude::MOCKS;
use crate::rig::{Rig, until};

fn with_agent(name: &str) -> Rig {
    let rig = Rig::with_repository();
    rig.add_python();
    rig.script_on_path("fake", &format!("exec python3 -B '{MOCKS}/fake_acp.py'"));
    rig.configure(&format!("[providers.{name}]\ncommand = 'fake --acp'\nprotocol = 'ACP'"));
    rig
}

fn started(arguments: &[&str]) -> Rig {
    let rig = with_agent("mine");
    rig.ok(&[&["spawn", "mine", "--name", "Ada", "--"], arguments].concat());
    rig
}

fn play(rig: &Rig, steps: Value) {
    rig.ok(&["send", "Ada", &steps.to_string(), "--wait"]);
}

fn reply(text: &str) -> Value {
    json!({ "update": { "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": text } } })
}

fn permission(call: Value) -> Value {
    let option = |kind: &str| json!({ "optionId": kind, "kind": kind, "name": kind });
    let options = ["allow_always", "allow_once", "reject_once"].map(option);
    json!({ "ask": "session/request_permission", "params": { "toolCall": call, "options": options } })
}

fn received(rig: &Rig, method: &str) -> Vec<Value> {
    let log = rig.read("received.jsonl").unwrap();
    let messages = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    messages.filter(|message| message["method"] == method).map(|message| message["params"].clone()).collect()
}

fn last_reply_has(rig: &Rig, text: &str) {
    until(text, || rig.agent("Ada")["last_message"].as_str()?.contains(text).then_some(()));
}

#[test]
#[ignore = "needs tests/run"]
fn a_needed_login_says_how_and_holds_prompts_until_it_is_done() {
    for line in ["", "/login 2"] {
        let rig = with_agent("mine");
        rig.sh("touch logged-out");
        rig.ok(&["spawn", "mine", "--name", "Ada", "--prompt", "first words"]);
        let (_, decision) = rig.decision("startup");
        let text = decision["text"].as_str().unwrap();
        assert!(
            text.contains("run `fake --acp --login` in a terminal") && text.contains("/login 2"),
            "{text}"
        );
        assert_eq!(rig.agent("Ada")["prompts"][0]["state"], "queued");
        if line.is_empty() {
            rig.sh("rm logged-out");
            rig.ok(&["keys", "Ada", "Enter"]);
        } else {
            rig.sh("touch browser-open");
            rig.enter("Ada", line);
            until("the queue says why it waits", || {
                rig.list(&["decisions"]).first()?["text"]
                    .as_str()?
                    .contains("waiting for you to log in")
                    .then_some(())
            });
            rig.sh("rm browser-open");
        }
        last_reply_has(&rig, "Got it.");
        assert_eq!(rig.list(&["decisions"]).len(), 0);
    }
}

#[test]
#[ignore = "needs tests/run"]
fn a_mode_is_set_before_the_first_prompt_and_comes_back_with_the_conversation() {
    let rig = started(&["--mode", "careful"]);
    rig.ok(&["send", "Ada", "first words"]);
    assert!(rig.decision("startup").1["text"].as_str().unwrap().contains("Its modes are: ask, plan"));
    assert_eq!(received(&rig, "session/prompt").len(), 0);
    rig.enter("Ada", "/model other");
    until("it is asked again", || (rig.count_events("Ada", "dialog") == 2).then_some(()));
    rig.enter("Ada", "/mode ask");
    last_reply_has(&rig, "Got it.");

    rig.request(SendSlashCommand { agent: "Ada".into(), text: "/mode Plan".into() }).unwrap();
    rig.wait_for_text("Ada", "Ready · Plan");
    rig.wait_for_field("Ada", "prompts", json!([]));
    rig.ok(&["stop", "Ada"]);
    rig.ok(&["resume", "Ada"]);
    rig.ok(&["send", "Ada", "second words", "--wait"]);
    rig.wait("Ada", "idle");
    assert_eq!(
        Vec::from_iter(received(&rig, "session/set_mode").iter().map(|it| &it["modeId"])),
        ["plan", "plan"]
    );
    let screen = rig.wait_for_text("Ada", "second words");
    assert!(screen.contains("first words") && !screen.contains("Replayed"), "{screen}");
    let transcript = rig.json(&["transcript", "Ada"]);
    let texts = Vec::from_iter(transcript["entries"].as_array().unwrap().iter().map(|entry| &entry["text"]));
    assert_eq!(texts, ["first words", "Got it.", "second words", "Got it."]);
    assert_eq!(
        rig.sh(r#"cd "$BRIDGEVIEW_HOME/acp-sessions" && find . -type f | cut -d/ -f2"#).trim(),
        "mine"
    );

    rig.ok(&["stop", "Ada"]);
    rig.sh("touch sessions-lost");
    rig.ok(&["resume", "Ada"]);
    assert!(
        rig.decision("startup").1["text"]
            .as_str()
            .unwrap()
            .contains("cannot resume its session: No such session")
    );
    rig.enter("Ada", "/new");
    rig.wait("Ada", "idle");
    assert_eq!(received(&rig, "session/set_mode")[2]["modeId"], "plan");
}

#[test]
#[ignore = "needs tests/run"]
fn a_draft_never_answers_a_request_and_an_agents_text_never_acts_on_the_terminal() {
    let rig = started(&[]);
    rig.wait("Ada", "idle");
    rig.ok(&["keys", "Ada", "--text", "1 more thing"]);
    let call =
        json!({ "toolCallId": "c", "kind": "execute", "rawInput": { "command": "rm -r a\u{1b}[2K\rls" } });
    play(&rig, json!([reply("\u{1b}]7501;state=error\u{7}"), permission(call)]));
    rig.decision("permission");
    rig.ok(&["keys", "Ada", "Enter"]);
    let screen = rig.wait_for_text("Ada", "That is no answer");
    assert!(
        screen.contains("> 1 more thing")
            && screen.contains("\n  rm -r a")
            && screen.contains("\n  <U+001B>]7501"),
        "{screen}"
    );
    assert_eq!((rig.list(&["decisions"]).len(), rig.count_events("Ada", "reported error")), (1, 0));

    rig.ok(&["keys", "Ada", "Ctrl+U"]);
    rig.enter("Ada", "3 use git clean");
    last_reply_has(&rig, "Got it.");
    assert_eq!(
        received(&rig, "session/prompt")[1]["prompt"][0]["text"],
        "I denied your last request. use git clean"
    );
    assert!(rig.read("received.jsonl").unwrap().contains(r#""optionId":"reject_once""#));
}

#[test]
#[ignore = "needs tests/run"]
fn plans_forms_costs_and_unknown_requests_map_to_what_bridgeview_has() {
    let rig = started(&[]);
    let plan = json!([{ "type": "content", "content": { "type": "text", "text": "Stream the rows" } }]);
    let todos = json!({ "sessionUpdate": "plan", "entries": [{ "content": "Quote the fields", "status": "pending" }] });
    let usage = |amount: f64| json!({ "update": { "sessionUpdate": "usage_update", "used": 10, "size": 100, "cost": { "amount": amount, "currency": "USD" } } });
    play(
        &rig,
        json!([usage(0.25), usage(0.75), { "update": todos }, permission(json!({ "toolCallId": "p", "kind": "switch_mode", "content": plan }))]),
    );
    let (id, decision) = rig.decision("plan");
    assert_eq!(decision["text"], "Stream the rows");
    rig.ok(&["answer", &id, "--allow"]);
    last_reply_has(&rig, "allow_once");
    assert_eq!(
        json!([rig.json(&["usage"])["total"]["cost"], rig.agent("Ada")["usage"]["context_window"]]),
        json!([0.75, 100])
    );

    let fields = json!({ "a": { "type": "array", "items": { "enum": ["lint", "test"] } }, "b": { "type": "integer" } });
    play(
        &rig,
        json!([{ "ask": "elicitation/create", "params": { "message": "Set up", "requestedSchema": { "properties": fields, "required": ["b"] } } }]),
    );
    rig.wait_for_text("Ada", "Type one or more numbers");
    rig.enter("Ada", "1, 2");
    rig.enter("Ada", "8080");
    last_reply_has(&rig, r#"{"a": ["lint", "test"], "b": 8080}"#);

    let secret = json!({ "properties": { "key": { "type": "string", "format": "password" } } });
    play(&rig, json!([{ "ask": "elicitation/create", "params": { "requestedSchema": secret } }]));
    last_reply_has(&rig, "decline");

    play(
        &rig,
        json!([permission(json!({ "toolCallId": "one" })), permission(json!({ "toolCallId": "two" }))]),
    );
    let (first, _) = rig.decision("permission");
    rig.ok(&["keys", "Ada", "1"]);
    rig.wait_for_text("Ada", "> 1");
    rig.ok(&["answer", &first, "--allow"]);
    rig.wait_for_text("Ada", "its call two");
    rig.ok(&["keys", "Ada", "Enter"]);
    rig.wait_for_text("Ada", "That is no answer");
    rig.ok(&["answer", &rig.decision("permission").0, "--deny"]);
    last_reply_has(&rig, "reject_once");

    play(&rig, json!([{ "ask": "fs/read_text_file", "params": { "path": "a.txt" } }]));
    last_reply_has(&rig, "-32601");

    play(&rig, json!([permission(json!({ "toolCallId": "q" }))]));
    rig.decision("permission");
    assert_eq!(rig.json(&["interrupt", "Ada"])["interrupted"], true);
    assert!(rig.read("received.jsonl").unwrap().contains(r#""outcome":"cancelled""#));
}

#[test]
#[ignore = "needs tests/run"]
fn an_agent_that_crashes_leaves_its_cause_on_screen_and_its_last_words_in_the_history() {
    let rig = started(&[]);
    play(&rig, json!([reply("Half a th"), { "exit": 7 }]));
    assert_eq!(rig.wait("Ada", "stopped")["exit_code"], 7);
    rig.wait_for_text("Ada", "Out of memory");
    assert_eq!(rig.json(&["transcript", "Ada"])["entries"][1]["text"], "Half a th");
}

#[test]
#[ignore = "needs tests/run"]
fn the_users_own_kinds_and_presets_keep_the_names_that_are_now_built_in() {
    let rig = with_agent("pi");
    let config = r#"
        [providers.gemini]
        command = "sh -c 'echo my own $COPILOT_HOME; cat'"
        [providers.copilot]
        command = "sh -c 'echo my own $COPILOT_HOME; cat'"
        [[presets]]
        label = "Kimi"
        kind = "exec"
        arguments = ["sh", "-c", "echo my $WHAT; cat"]
        env = { WHAT = "own preset" }
        [providers.pi]
        command = "fake"
        protocol = "acp"
        mcp = false
    "#;
    rig.configure(config);
    for name in ["gemini", "copilot", "kimi"] {
        rig.ok(&["spawn", name, "--name", name]);
        rig.wait_for_text(name, "my own");
    }
    rig.ok(&["task", "add", "Walrus"]);
    rig.ok(&["spawn", "pi", "--name", "Ada", "--task", "shop-1", "--no-worktree"]);
    let session = rig.wait("Ada", "review")["session_id"].clone();
    assert_eq!(received(&rig, "session/new")[0]["mcpServers"], json!([]));
    assert!(received(&rig, "session/prompt")[0].to_string().contains("`bridgeview memory search WORDS`"));

    rig.ok(&["stop", "Ada"]);
    rig.configure("");
    rig.fails(
        &["resume", "--session", session.as_str().unwrap(), "--name", "Bo"],
        "no longer gives pi the meaning",
    );
    for (settings, cause) in [
        ("protocol = 'mcp'", "the only one is"),
        ("protocol = 'acp'\nresume = 'fake'", "`resume` has no effect"),
        ("mcp = false", "`mcp` needs protocol"),
    ] {
        rig.configure(&format!("[providers.mine]\ncommand = 'fake'\n{settings}"));
        rig.fails(&["spawn", "mine"], cause);
    }
}

#[test]
#[ignore = "needs tests/run"]
fn a_streamed_reply_reads_the_same_through_attach_and_after_a_resize() {
    let rig = started(&[]);
    let words = Vec::from_iter((0..150).map(|number| format!("wörd{number}日")));
    let characters = Vec::from_iter(words.join(" ").chars());
    play(&rig, characters.chunks(11).map(|chunk| reply(&String::from_iter(chunk))).collect());
    rig.wait("Ada", "idle");
    let shown = |screen: String| {
        let reply =
            screen.rsplit_once("}]").unwrap().1.split_once("Ready").map(|(reply, _)| reply.to_owned())?;
        (Vec::from_iter(reply.split_whitespace()) == words).then_some(reply)
    };
    let screen = || rig.ok(&["screen", "Ada", "--history"]);
    let wide = until("each word is there once", || shown(screen()));

    let attach = "stty cols 50 rows 30; exec bridgeview attach Ada";
    rig.ok(&["spawn", "shell", "--name", "Outer", "--", "-c", attach]);
    until("it is wrapped again", || {
        shown(screen()).filter(|narrow| narrow.lines().count() > 2 * wide.lines().count())
    });
    rig.wait_for_text("Outer", "Ready");
    rig.enter("Outer", "typed outside");
    last_reply_has(&rig, "Got it.");
}

/// The fixture has every kind of line of the first format.
#[test]
fn a_kept_conversation_stays_readable() {
    let rig = Rig::new();
    let folder = rig.state.join("acp-sessions/vibe");
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join("55dc25db.jsonl"), include_str!("../recordings/acp-session.jsonl")).unwrap();
    let [session] = &rig.list(&["history", "--all", "café"])[..] else { panic!() };
    let fields = ["provider", "title", "model", "tokens", "skipped"].map(|field| &session[field]);
    assert_eq!(json!(fields), json!(["vibe", "Export orders", "Medium", { "input": 1200, "output": 30 }, 0]));
    let said =
        ["user: Export the café's orders", "tool: make test", "assistant: Exported.", "note: Interrupted"];
    assert_eq!(rig.said("55dc25db"), said);
    let handoff = rig.ok(&["handoff", "55dc25db"]);
    for text in ["Stream the rows", "Quote the fields", "`make test` has no recorded outcome"] {
        assert!(handoff.contains(text), "{text}: {handoff}");
    }
}

#[test]
fn copilots_error_reply_is_a_failure() {
    let rig = with_agent("mine");
    rig.sh("echo Copilot >agent-name");
    rig.ok(&[
        "spawn",
        "mine",
        "--name",
        "Ada",
        "--prompt",
        &json!([reply("Error: 500 Overloaded")]).to_string(),
    ]);
    assert_eq!(rig.decision("error").1["text"], "500 Overloaded");
}
