//! Real CLIs that sleep and wake.

use serde_json::{Value, json};

use super::{agent_on, passes, wait_for_pause};
use crate::rig::display::{Display, Window};
use crate::rig::{Rig, is_running, until};

const SOON: &str = "[supervisor]\nsleep_after = 0.3";

fn say(rig: &Rig, name: &str, prompt: &str) {
    rig.ok(&["send", name, prompt, "--wait"]);
    rig.request_with(prompt.lines().next().unwrap().split('"').next().unwrap());
}

fn asleep(rig: &Rig, name: &str) -> Value {
    rig.wait_for_field(name, "asleep", true)
}

/// Returns the model's request for the prompt that woke it.
fn sleep_and_wake(set_up: fn(&mut Rig), spawn: &[&str]) -> (Rig, Value) {
    let mut rig = Rig::new();
    set_up(&mut rig);
    // Keys are not there, so they have to come from the command that wakes it.
    rig.export_in_profile();
    rig.sh("sed -i /_API_KEY=/d ~/.profile");
    rig.ok(&["task", "add", "remember the walrus"]);
    rig.ok(&[&["spawn", "--name", "Ada", "--task", "shop-1"], spawn].concat());
    rig.wait("Ada", "review");
    let (review, _) = rig.decision("review");
    let before = rig.agent("Ada");
    rig.configure(SOON);
    let sleeping = asleep(&rig, "Ada");
    assert_eq!(
        json!([sleeping["stage"], sleeping["pid"], sleeping["holder_pid"]]),
        json!(["review", null, null])
    );
    until("its processes have ended", || {
        (!is_running(&before["pid"]) && !is_running(&before["holder_pid"])).then_some(())
    });
    rig.configure("");
    rig.kill_supervisor();
    assert_eq!((rig.decision("review").0, &rig.agent("Ada")["asleep"]), (review, &json!(true)));
    assert!(rig.ok(&["screen", "Ada", "--history"]).contains("remember the walrus"));

    rig.ok(&["send", "Ada", "first after sleep"]);
    rig.ok(&["send", "Ada", "second after sleep"]);
    let request = rig.request_with("second after sleep");
    for text in ["remember the walrus", "first after sleep", "second after sleep"] {
        assert!(request.contains(text), "{text}");
    }
    assert_eq!(request.matches("first after sleep").count(), 1);
    let after = rig.wait("Ada", "review");
    assert_eq!(json!([after["asleep"], after["session_id"]]), json!([false, sleeping["session_id"]]));
    (rig, serde_json::from_str(&request).unwrap())
}

#[test]
#[ignore = "needs tests/run"]
fn claude_code_wakes_with_its_history_and_with_the_model_and_mode_that_were_picked_in_its_pane() {
    let spawn = ["claude", "--", "--model", "sonnet", "--permission-mode", "manual"];
    let (rig, request) = sleep_and_wake(|rig| rig.add_claude(true), &spawn);
    assert!(request["model"].as_str().unwrap().contains("sonnet"), "{}", request["model"]);

    rig.ok(&["keys", "Ada", "Shift+Tab"]);
    rig.wait_for_text("Ada", "accept edits on");
    rig.configure(SOON);
    asleep(&rig, "Ada");
    rig.configure("");
    say(&rig, "Ada", "MOCK_WRITE");
    rig.wait_for_file("new.txt", "new file\n");
}

#[test]
#[ignore = "needs tests/run"]
fn codex_wakes_with_its_history_model_and_permissions() {
    let spawn = ["codex", "--", "-m", "gpt-5.4", "--sandbox", "danger-full-access", "-a", "never"];
    let (rig, request) = sleep_and_wake(Rig::add_codex, &spawn);
    assert_eq!(request["model"], "gpt-5.4");
    say(&rig, "Ada", "RUN echo free >made.txt");
    rig.wait_for_file("made.txt", "free\n");
}

#[test]
#[ignore = "needs tests/run"]
fn opencode_wakes_with_its_history_model_and_agent() {
    let set_up = |rig: &mut Rig| {
        rig.add_opencode();
        let file = ".config/opencode/opencode.json";
        let mut config: Value = serde_json::from_str(&rig.read(&format!("../home/{file}")).unwrap()).unwrap();
        config["provider"]["mock"]["models"]["mock-spare"] = json!({});
        config["agent"] = json!({ "careful": { "mode": "primary", "prompt": "You are the careful one." } });
        rig.write_in_home(file, &config.to_string());
    };
    let spawn = ["opencode", "--", "--model", "mock/mock-spare", "--agent", "careful"];
    let (_rig, request) = sleep_and_wake(set_up, &spawn);
    assert_eq!(request["model"], "mock-spare");
    assert!(request.to_string().contains("You are the careful one."));
}

#[test]
#[ignore = "needs tests/run"]
fn hermes_wakes_with_its_history_and_model() {
    let spawn = ["hermes", "--", "--model", "mock-spare"];
    let (_rig, request) = sleep_and_wake(|rig| rig.add_hermes(60), &spawn);
    assert_eq!(request["model"], "mock-spare");
}

#[test]
#[ignore = "needs tests/run"]
fn nothing_sleeps_that_would_lose_something() {
    let mut rig = Rig::with_claude(true);
    rig.add_codex();
    let claude = ["claude", "--", "--permission-mode", "manual", "--allowedTools", "Bash(sleep:*)"];
    let codex = ["codex", "--", "--sandbox", "danger-full-access", "-a", "never"];
    let agents = [
        ("Draft", &claude),
        ("Dialog", &claude),
        ("Background", &claude),
        ("Scheduled", &claude),
        ("Attached", &claude),
    ];
    let agents = agents.iter().map(|(name, spawn)| (*name, &spawn[..]));
    let agents = Vec::from_iter(agents.chain([("CodexDraft", &codex[..]), ("CodexBackground", &codex[..])]));
    for (name, spawn) in &agents {
        rig.ok(&[&["spawn", "--name", name], *spawn].concat());
        say(&rig, name, &format!("hello {name}"));
        rig.wait(name, "idle");
    }
    rig.script("Script", "bridgeview signal idle; cat");
    for name in ["Draft", "CodexDraft"] {
        rig.ok(&["keys", name, "--text", "half a thought"]);
        rig.wait_for_text(name, "half a thought");
    }
    rig.submit("Dialog", "/model");
    rig.wait_for_text("Dialog", "Select model");
    let call = |name: &str, input| format!("MOCK_TOOL {}", json!({ "name": name, "input": input }));
    let waits = json!({ "cmd": "sleep 600", "yield_time_ms": 300 });
    for (name, prompt, reply) in [
        (
            "Background",
            call("Bash", json!({ "command": "sleep 600", "run_in_background": true })),
            "Tool said",
        ),
        ("Scheduled", call("CronCreate", json!({ "cron": "0 0 29 2 *", "prompt": "Look" })), "Tool said"),
        ("CodexBackground", format!("CALL exec_command {waits}"), "Tool result"),
    ] {
        rig.ok(&["send", name, &prompt, "--wait"]);
        rig.wait_for_text(name, reply);
    }
    let attach = format!("env -u BRIDGEVIEW_AGENT {} attach Attached", crate::rig::BINARY);
    let terminal = super::queue::Terminal::open(&rig, 100, &attach);
    terminal.wait_for("Mock reply");

    // The others' timers run out before those of two agents that start later.
    rig.configure(SOON);
    for spawn in [&claude[..], &codex] {
        let name = rig.list(&[&["spawn", "--prompt", "hello"], spawn].concat())[0]["name"].clone();
        asleep(&rig, name.as_str().unwrap());
    }
    for name in agents.iter().map(|(name, _)| *name).chain(["Script"]) {
        assert_eq!(rig.agent(name)["asleep"], false, "{name}");
    }
    drop(terminal);
    asleep(&rig, "Attached");
    rig.ok(&["keys", "Draft", "Ctrl+U"]);
    asleep(&rig, "Draft");
}

#[test]
#[ignore = "needs tests/run"]
fn keys_that_are_typed_while_it_wakes_arrive_from_the_command_line_and_from_the_window() {
    let mut rig = Rig::with_claude(true);
    let _display = Display::start(&mut rig);
    let rest = || {
        rig.configure(SOON);
        asleep(&rig, "Ada");
        rig.configure("");
    };
    rig.start_claude("manual");
    say(&rig, "Ada", "remember the walrus");
    rest();
    rig.submit("Ada", "typed by keys");
    rig.request_with("typed by keys");
    rest();
    let window = Window::open(&rig);
    window.keys("ctrl+shift+1");
    window.type_text("typed in the window\n");
    assert!(rig.request_with("typed in the window").contains("remember the walrus"));
}

#[test]
#[ignore = "needs tests/run"]
fn sleeping_work_can_be_commented_on_approved_and_stopped_and_a_failed_wake_is_a_decision() {
    let mut rig = Rig::with_repository();
    rig.add_claude(true);
    rig.configure(SOON);
    for name in ["Ada", "Bo", "Cy"] {
        let task = rig.json(&["task", "add", "MOCK_WRITE"])["id"].clone();
        let options = ["--name", name, "--task", task.as_str().unwrap()];
        rig.ok(&[&["spawn", "claude"], &options[..], &["--", "--permission-mode", "acceptEdits"]].concat());
    }
    ["Ada", "Bo", "Cy"].iter().for_each(|name| _ = rig.wait(name, "review"));
    ["Ada", "Bo", "Cy"].iter().for_each(|name| _ = asleep(&rig, name));
    let review = rig.list(&["decisions"]).into_iter().find(|open| open["agent"] == "Ada").unwrap();
    rig.ok(&["answer", &review["id"].to_string(), "--deny", "--reason", "name it better"]);
    assert!(rig.request_with("name it better").contains("MOCK_WRITE"));
    rig.wait_for_events("Ada", "fell asleep", 2);
    rig.complete("Ada", &[]);
    assert_eq!((rig.wait("Ada", "complete")["asleep"].clone(), rig.commits().len()), (json!(false), 2));
    assert_eq!(rig.json(&["stop", "Bo"])["asleep"], false);

    rig.sh("mv ../bin/claude ../bin/away");
    rig.ok(&["send", "Cy", "are you there"]);
    assert!(rig.decision("error").1["text"].as_str().unwrap().contains("not installed"));
    rig.sh("mv ../bin/away ../bin/claude");
    rig.ok(&["resume", "Cy"]);
    assert!(rig.request_with("are you there").contains("MOCK_WRITE"));
}

#[test]
#[ignore = "needs tests/run"]
fn when_memory_is_short_auto_modes_waiting_agents_sleep_before_their_time() {
    let mut rig = Rig::with_repository();
    rig.add_claude(true);
    rig.configure(
        r#"[providers.huge]
command = "cat"
memory_mb = 100000000
[workflow]
agents = [{ labels = ["huge"], kind = "huge" }, { kind = "claude", arguments = ["--permission-mode", "acceptEdits"] }]"#,
    );
    rig.start_claude("manual");
    rig.ok(&["task", "add", "MOCK_WRITE"]);
    rig.ok(&["auto", "1"]);
    let waiting = agent_on(&rig, "shop-1", passes);
    rig.wait_for_text(&waiting, "Tool said");
    rig.ok(&["task", "add", "Large", "--label", "huge"]);
    asleep(&rig, &waiting);
    wait_for_pause(&rig, "memory is short");
    assert_eq!(rig.agent("Ada")["asleep"], false);
}
