//! The real Codex CLI: its arguments, the thread that a prompt goes to, and what waits for a person.

use serde_json::{Value, json};

use crate::rig::{Rig, until};

fn with_codex() -> Rig {
    let mut rig = Rig::with_repository();
    rig.add_codex();
    rig
}

fn start(rig: &Rig, arguments: &[&str]) {
    rig.ok(&[&["spawn", "codex", "--name", "Ada", "--"], arguments].concat());
    rig.wait("Ada", "idle");
    // Codex takes keys before it has a thread, and then forgets a mode that they chose.
    until("it has a thread, or no server", || {
        let agent = rig.agent("Ada");
        (agent["session_id"].is_string() || agent["limitation"].is_string()).then_some(())
    });
    wait_for_input_box(rig);
}

/// While Codex opens a thread it shows a provisional box, which takes text and can lose Enter. Only the real
/// one has `MODEL · FOLDER` below it.
fn wait_for_input_box(rig: &Rig) {
    until("its real input box shows", || {
        let screen = rig.ok(&["screen", "Ada"]);
        let (_, input) = screen.rsplit_once('›')?;
        (input.contains(" · ") && !input.contains("/new")).then_some(())
    });
}

/// Codex discards the keys that arrive just after it has drawn such a dialog. So this also waits for the
/// decision that sends a person to the pane.
fn wait_for_startup_dialog(rig: &Rig, text: &str) {
    rig.wait_for_text("Ada", text);
    until("its dialog is in the queue", || {
        let queue = rig.list(&["decisions"]);
        queue.into_iter().find(|open| open["kind"] == "startup" && open["agent"] == "Ada")
    });
}

fn turn(rig: &Rig, prompt: &str) -> Value {
    rig.ok(&["send", "Ada", prompt, "--wait"]);
    rig.wait("Ada", "idle")
}

fn restart(rig: &Rig) {
    rig.ok(&["stop", "Ada"]);
    rig.ok(&["resume", "Ada"]);
}

/// The settings of the last turn, as Codex has recorded them.
fn turn_context(rig: &Rig) -> Value {
    let session = rig.agent("Ada")["session_id"].as_str().unwrap().to_owned();
    let line = rig.sh(&format!(
        r#"grep -h '"type":"turn_context"' ~/.codex/sessions/*/*/*/*{session}.jsonl | tail -1"#
    ));
    serde_json::from_str::<Value>(&line).unwrap()["payload"].take()
}

fn permissions(rig: &Rig) -> Value {
    let context = turn_context(rig);
    json!([context["sandbox_policy"]["type"], context["approval_policy"]])
}

fn type_turn(rig: &Rig, prompt: &str) {
    let stops = rig.count_events("Ada", "stop");
    rig.submit("Ada", prompt);
    rig.wait_for_events("Ada", "stop", stops + 1);
}

fn open_new_thread(rig: &Rig) {
    let before = rig.agent("Ada")["session_id"].clone();
    rig.submit("Ada", "/new");
    until("the thread is new", || (rig.agent("Ada")["session_id"] != before).then_some(()));
    wait_for_input_box(rig);
}

#[test]
#[ignore = "needs tests/run"]
fn sandbox_and_approval_options_hold_at_launch_on_resume_and_in_a_new_thread() {
    for (arguments, expected) in [
        (&["--yolo"][..], json!(["danger-full-access", "never"])),
        (&["-s", "read-only", "-c", "approval_policy=never"], json!(["read-only", "never"])),
    ] {
        let rig = with_codex();
        start(&rig, arguments);
        let session = turn(&rig, "first words")["session_id"].clone();
        assert_eq!(permissions(&rig), expected);
        restart(&rig);
        assert_eq!(turn(&rig, "second words")["session_id"], session);
        assert_eq!(permissions(&rig), expected);
        type_turn(&rig, "third words");
        assert_eq!(permissions(&rig), expected);
        open_new_thread(&rig);
        type_turn(&rig, "fourth words");
        assert_eq!(permissions(&rig), expected);
    }
}

#[test]
#[ignore = "needs tests/run"]
fn typed_in_a_shell_it_resumes_the_last_thread_of_that_folder_with_the_options_given() {
    let mut rig = with_codex();
    rig.set("SHELL", "bash");
    rig.sh("mkdir other ../lib; codex exec 'in the project' 2>&1; cd other; codex exec 'in the other folder' 2>&1");
    rig.ok(&["spawn", "shell", "--name", "Ada"]);
    rig.enter("Ada", "codex resume --last --include-non-interactive -a never --add-dir ../lib --search");
    rig.wait_for_field("Ada", "kind", "codex");
    turn(&rig, "typed by hand");
    let request = rig.request_with("typed by hand");
    assert!(request.contains("in the project") && !request.contains("in the other folder"));
    assert!(request.contains(r#""external_web_access": true"#));
    let context = turn_context(&rig);
    assert_eq!(context["approval_policy"], "never");
    assert!(
        context["sandbox_policy"].to_string().contains(&format!("{}/lib", rig.root.display())),
        "{context}"
    );
    assert_eq!(rig.agent("Ada")["limitation"], Value::Null);
}

#[test]
#[ignore = "needs tests/run"]
fn a_profile_chooses_the_endpoint_and_only_one_with_a_secret_does_without_the_queue() {
    for secret in ["", "http_headers = { X-Key = 'hush-hush' }"] {
        let rig = with_codex();
        let config = rig.read("../home/.codex/config.toml").unwrap();
        let address = config.lines().find(|line| line.starts_with("base_url")).unwrap();
        rig.write_in_home(
            ".codex/config.toml",
            &config.replace(address, "base_url = 'http://127.0.0.1:9/v1'"),
        );
        rig.write_in_home(
            ".codex/work.config.toml",
            &format!("developer_instructions = 'Speak like a pirate'\nsandbox_mode = 'read-only'\n[model_providers.mock]\n{address}\n{secret}"),
        );
        start(&rig, &["--profile", "work"]);
        for prompt in ["before the resume", "after the resume"] {
            let agent = turn(&rig, prompt);
            let request = rig.request_with(prompt);
            assert!(request.contains("like a pirate") && request.contains("before the resume"));
            assert_eq!(permissions(&rig)[0], "read-only");
            let limitation = "With the profile work, approvals and questions are answered in the pane";
            assert_eq!(agent["limitation"].as_str(), (!secret.is_empty()).then_some(limitation));
            assert!(!rig.sh("ps -Aww -o args=").contains("hush-hush"));
            restart(&rig);
        }
    }
}

#[test]
#[ignore = "needs tests/run"]
fn work_in_a_worktree_that_codex_makes_is_reviewed_and_resumed_there() {
    let rig = with_codex();
    start(&rig, &["--worktree", "--yolo"]);
    let agent = turn(&rig, "PATCH first.txt");
    assert!(agent["limitation"].as_str().unwrap().starts_with("With --worktree"));
    restart(&rig);
    let resumed = turn(&rig, "PATCH second.txt");
    assert_eq!([&resumed["session_id"], &resumed["limitation"]], [&agent["session_id"], &Value::Null]);
    assert_eq!(
        rig.sh("ls ~/.codex/worktrees/*/shop; git status --porcelain"),
        "a.txt\nb.txt\nfirst.txt\nsecond.txt"
    );
    assert_eq!(rig.diff_paths("Ada"), ["first.txt", "second.txt"]);
}

#[test]
#[ignore = "needs tests/run"]
fn trust_is_asked_for_once_for_a_repository_and_all_of_its_worktrees() {
    let rig = with_codex();
    let trusted = || rig.read("../home/.codex/config.toml").unwrap().matches("trust_level").count();
    rig.sh(
        "grep -v trust_level ~/.codex/config.toml >~/config; mv ~/config ~/.codex/config.toml; mkdir inner",
    );
    rig.ok(&["spawn", "codex", "--name", "Ada", "--worktree"]);
    wait_for_startup_dialog(&rig, "Trust this folder?");
    assert_eq!(trusted(), 0);
    rig.ok(&["keys", "Ada", "Enter"]);
    rig.wait("Ada", "idle");
    for (name, folder, place) in [("Bo", ".", "--worktree"), ("Cy", "inner", "--no-worktree")] {
        rig.ok(&["-C", folder, "spawn", "codex", "--name", name, place]);
        rig.wait(name, "idle");
    }
    assert_eq!(trusted(), 1);
}

#[test]
#[ignore = "needs tests/run"]
fn a_presets_command_starts_both_the_server_and_the_interface() {
    let rig = with_codex();
    rig.script_on_path("wrapper", r#"echo "$1 $2" >>~/wrapped; shift; exec codex "$@""#);
    rig.configure("[[presets]]\nlabel = 'Wrapped'\nkind = 'codex'\ncommand = 'wrapper mine'");
    rig.ok(&["spawn", "Wrapped", "--name", "Ada"]);
    assert_eq!(turn(&rig, "through the wrapper")["limitation"], Value::Null);
    assert_eq!(rig.sh("cat ~/wrapped"), "mine app-server\nmine --remote");
}

#[test]
#[ignore = "needs tests/run"]
fn a_prompt_goes_to_the_thread_and_the_mode_on_screen() {
    let rig = with_codex();
    start(&rig, &["--yolo"]);
    let first = turn(&rig, "about walruses")["session_id"].clone();
    open_new_thread(&rig);
    turn(&rig, "about otters");
    assert!(!rig.request_with("about otters").contains("about walruses"));

    rig.submit("Ada", &format!("/resume {}", first.as_str().unwrap()));
    rig.wait_for_field("Ada", "session_id", first);
    rig.wait_for_text("Ada", "about walruses");
    rig.ok(&["keys", "Ada", "Shift+Tab"]);
    rig.wait_for_text("Ada", "for Plan mode");
    turn(&rig, "back again");
    let request = rig.request_with("back again");
    assert!(request.contains("about walruses") && !request.contains("about otters"));
    assert_eq!(turn_context(&rig)["collaboration_mode"]["mode"], "plan");
}

#[test]
#[ignore = "needs tests/run"]
fn a_thread_that_is_larger_than_a_websocket_frame_resumes() {
    let rig = with_codex();
    start(&rig, &["--yolo"]);
    let call = json!({ "cmd": "seq 20000", "login": false, "max_output_tokens": 20 });
    let steps = vec![format!("CALL exec_command {call}"); 30];
    // Codex keeps only so much of each command's output.
    for _ in 0..10 {
        turn(&rig, &steps.join("\nTHEN "));
    }
    let bytes: u64 = rig.sh("cat ~/.codex/sessions/*/*/*/* | wc -c").parse().unwrap();
    assert!(bytes > 16 << 20, "{bytes}");
    restart(&rig);
    assert_eq!(turn(&rig, "still there")["last_message"], "Hello from the mock.");
}

#[test]
#[ignore = "needs tests/run"]
fn a_prompt_that_the_users_hook_blocks_is_not_delivered() {
    for (arguments, state) in [(&[][..], "lost"), (&["--worktree"], "unconfirmed")] {
        let rig = with_codex();
        let hook = r#"hooks.UserPromptSubmit=[{hooks=[{type="command",command="! grep -q password || [ -e ~/allowed ] || { echo No secrets >&2; exit 2; }"}]}]"#;
        start(&rig, &[arguments, &["--dangerously-bypass-hook-trust", "-c", hook]].concat());
        turn(&rig, "harmless words");
        rig.ok(&["task", "add", "Use my password"]);
        rig.ok(&["assign", "shop-1", "Ada"]);
        let (_, decision) = rig.decision("error");
        let agent = rig.agent("Ada");
        assert_eq!(agent["prompts"][0]["state"], state);
        assert_eq!(decision["text"].as_str().unwrap().contains("No secrets"), arguments.is_empty());
        assert_eq!([rig.list(&["decisions"]).len(), rig.count_events("Ada", "prompt delivered")], [1, 1]);
        assert!(!rig.request_with("harmless words").contains("Use my password"));
        if state == "lost" {
            rig.write_in_home("allowed", "");
            rig.ok(&["answer", &decision["id"].to_string(), "--allow"]);
            assert!(!rig.request_with("Use my password").contains("Please continue."));
            assert_eq!(rig.decision("review").1["task"], "shop-1");
            assert_eq!(rig.agent("Ada")["prompts"], json!([]));
        }
    }
}

#[test]
#[ignore = "needs tests/run"]
fn the_question_whether_to_implement_a_plan_is_in_the_queue_and_holds_prompts_back() {
    let rig = with_codex();
    start(&rig, &[]);
    rig.ok(&["keys", "Ada", "Shift+Tab"]);
    rig.wait_for_text("Ada", "for Plan mode");
    rig.ok(&["send", "Ada", "PLAN it"]);
    rig.ok(&["send", "Ada", "one more thought"]);
    until("the plan is queued", || {
        rig.decision("plan").1["text"].as_str()?.contains("1. Do it.").then_some(())
    });
    rig.wait_for_reason("Ada", "needs an answer");
    assert_eq!(rig.count_events("Ada", "prompt delivered"), 1);
    rig.ok(&["keys", "Ada", "Escape"]);
    rig.request_with("one more thought");
    rig.wait("Ada", "idle");
    assert!(rig.list(&["decisions"]).is_empty());
}

#[test]
#[ignore = "needs tests/run"]
fn a_question_that_does_not_block_is_answered_from_the_queue_during_its_turn_or_after_it() {
    let rig = with_codex();
    start(&rig, &["-m", "gpt-6.3-astra"]);
    let has_reached_the_model = |answer: &str| {
        let is_reply =
            |line: &str| line.contains("send_user_message_question_reply") && line.contains(answer);
        until("the model gets the answer", || {
            rig.read("../model.jsonl")?.lines().any(is_reply).then_some(())
        });
    };
    rig.ok(&["send", "Ada", "LATER"]);
    rig.wait_for_events("Ada", "stop", 1);
    let (id, decision) = rig.decision("question");
    assert!(decision["questions"][0]["options"][1].is_string(), "{decision}");
    rig.ok(&["answer", &id, "--choose", "after the turn"]);
    has_reached_the_model("after the turn");
    rig.wait_for_events("Ada", "stop", 2);

    rig.ok(&["send", "Ada", "LATER 8"]);
    rig.ok(&["answer", &rig.decision("question").0, "--choose", "during the turn"]);
    has_reached_the_model("during the turn");
    rig.wait("Ada", "idle");
    assert!(rig.list(&["decisions"]).is_empty());
}

#[test]
#[ignore = "needs tests/run"]
fn a_fork_from_another_folder_asks_where_to_work_and_stays_there_on_a_resume() {
    let rig = with_codex();
    rig.sh("mkdir inner");
    rig.ok(&["-C", "inner", "spawn", "codex", "--name", "Bo"]);
    rig.ok(&["send", "Bo", "first words", "--wait"]);
    let session = rig.wait("Bo", "idle")["session_id"].clone();
    let fork = ["--", "fork", session.as_str().unwrap()];
    rig.ok(&[&["-C", "inner", "spawn", "codex", "--name", "Cy"][..], &fork].concat());
    until("a fork in the same folder has a thread", || rig.agent("Cy")["session_id"].as_str().map(drop));
    assert_eq!(rig.agent("Cy")["limitation"], Value::Null);

    rig.ok(&[&["spawn", "codex", "--name", "Ada"][..], &fork].concat());
    wait_for_startup_dialog(&rig, "Use session directory");
    assert!(rig.agent("Ada")["limitation"].as_str().unwrap().contains("from another folder"));
    rig.ok(&["keys", "Ada", "Enter"]);
    for prompt in ["before the resume", "after the resume"] {
        turn(&rig, prompt);
        assert_eq!(turn_context(&rig)["cwd"].as_str(), rig.project.join("inner").to_str());
        restart(&rig);
    }
}

#[test]
#[ignore = "needs tests/run"]
fn a_prompt_waits_while_a_subagent_or_a_side_conversation_is_on_screen() {
    let rig = with_codex();
    start(&rig, &["-m", "gpt-6.3-astra", "--yolo"]);
    let is_held_until = |prompt: &str, key: &str| {
        until("the other thread is seen", || {
            rig.ok(&["explain", "Ada"])
                .lines()
                .rfind(|line| line.contains(" seen "))?
                .contains("other thread")
                .then_some(())
        });
        rig.ok(&["send", "Ada", prompt]);
        rig.wait_for_reason("Ada", "shows a subagent or a side conversation");
        let stops = rig.count_events("Ada", "stop");
        rig.ok(&["keys", "Ada", key]);
        rig.wait_for_text("Ada", prompt);
        rig.wait_for_events("Ada", "stop", stops + 1);
        rig.wait("Ada", "idle");
    };
    turn(&rig, "SPAWN");
    rig.wait_for_text("Ada", "Completed `/root/helper`");
    rig.ok(&["keys", "Ada", "Alt+Right"]);
    is_held_until("after the subagent", "Alt+Left");

    // In a wider pane the main thread stays on screen beside it.
    rig.sh(&format!("stty -F /proc/{}/fd/0 cols 70", rig.agent("Ada")["pid"]));
    rig.submit("Ada", "/side");
    is_held_until("after the side conversation", "Ctrl+C");
}
