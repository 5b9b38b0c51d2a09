//! What is particular to Claude Code, Codex, OpenCode 1 and Hermes, beyond the conformance suite.

use rustix::process::Signal;

use crate::conformance::rows::{CLAUDE, CODEX, HERMES, OPENCODE};
use crate::conformance::{enter, mentions, say};
use crate::rig::display::{Display, Window};
use crate::rig::{Rig, is_running, signal, until};

#[test]
#[ignore = "needs tests/run"]
fn a_session_whose_folder_is_gone_works_in_the_one_that_it_is_resumed_in() {
    for row in [CLAUDE, CODEX, OPENCODE, HERMES] {
        eprintln!("{}", row.kind);
        let mut rig = Rig::new();
        (row.set_up)(&mut rig);
        rig.sh("git init -q; mkdir gone scratch-dir");
        rig.ok(&[&["-C", "gone", "spawn", row.kind, "--name", "Bo", "--"], row.arguments].concat());
        rig.ok(&["send", "Bo", "remember the walrus", "--wait"]);
        let session = until("it has replied", || {
            let agent = rig.wait("Bo", "idle");
            agent["last_message"].as_str().and(agent["session_id"].as_str().map(str::to_owned))
        });
        rig.ok(&["stop", "Bo"]);
        rig.sh("rm -r gone");
        let mark = rig.project.join(row.mark);
        let was_there = mark.exists();
        rig.ok(
            &[&["resume", "--session", &session, "--in", ".", "--name", "Ada", "--"], row.arguments].concat()
        );
        say(&rig, row.permission);
        rig.ok(&["answer", &rig.decision("permission").0, "--allow"]);
        until("its command has run here", || (mark.exists() != was_there).then_some(()));
        assert!(mentions(&rig, "remember the walrus") > 0);
    }
}

#[test]
#[ignore = "needs tests/run"]
fn ctrl_z_leaves_no_cli_suspended() {
    for row in [CLAUDE, CODEX, OPENCODE, HERMES] {
        eprintln!("{}", row.kind);
        let mut rig = Rig::new();
        (row.set_up)(&mut rig);
        rig.ok(&[&["spawn", row.kind, "--name", "Ada", "--"], row.arguments].concat());
        say(&rig, "before the key");
        rig.wait("Ada", "idle");
        rig.ok(&["keys", "Ada", "Ctrl+Z"]);
        say(&rig, "after the key");
        rig.request_with("after the key");
    }
}

#[test]
#[ignore = "needs tests/run"]
fn in_a_shared_checkout_a_file_that_hermes_wrote_is_its_own() {
    let mut rig = Rig::with_repository();
    rig.add_hermes(60);
    rig.ok(&["task", "add", "EDIT"]);
    rig.ok(&["spawn", "hermes", "--name", "Ada", "--task", "shop-1", "--no-worktree"]);
    rig.wait("Ada", "review");
    let file = &rig.json(&["diff", "Ada"])["files"][0];
    assert_eq!((&file["path"], &file["doubtful"]), (&"notes.txt".into(), &false.into()));
}

#[test]
#[ignore = "needs tests/run"]
fn hermes_allows_a_class_of_command_for_the_session_or_for_good() {
    for (answer, is_saved) in [(&["--always"][..], false), (&["--suggestion", "1"], true)] {
        let mut rig = Rig::new();
        rig.add_hermes(60);
        let mark = rig.project.join(HERMES.mark);
        std::fs::create_dir(&mark).unwrap();
        rig.ok(&["spawn", "hermes", "--name", "Ada", "--prompt", HERMES.permission]);
        let (id, decision) = rig.decision("permission");
        let (_, class) = decision["always"]["rule"].as_str().unwrap().split_once(": ").unwrap();
        rig.ok(&[&["answer", &id], answer].concat());
        rig.wait("Ada", "idle");
        std::fs::create_dir(&mark).unwrap();
        say(&rig, HERMES.permission);
        until("it has run again, unasked", || (!mark.exists()).then_some(()));
        assert_eq!(rig.read("../home/.hermes/config.yaml").unwrap().contains(class), is_saved);
    }
}

#[test]
#[ignore = "needs tests/run"]
fn an_approval_that_hermes_lets_expire_leaves_the_queue_and_setup_can_be_undone() {
    let mut rig = Rig::new();
    rig.add_hermes(3);
    std::fs::create_dir(rig.project.join(HERMES.mark)).unwrap();
    rig.ok(&["spawn", "hermes", "--name", "Ada", "--prompt", HERMES.permission]);
    let (id, decision) = rig.decision("permission");
    assert!(
        decision["title"].as_str().unwrap().ends_with("waits 3 s for an answer, then denies it"),
        "{decision}"
    );
    rig.wait("Ada", "idle");
    rig.fails(&["answer", &id, "--allow"], "withdrawn");
    assert!(rig.project.join(HERMES.mark).exists());
    let [asked, due] = ["created_at", "expires_at"]
        .map(|at| decision[at].as_str().unwrap().parse::<jiff::Timestamp>().unwrap());
    assert_eq!(due.duration_since(asked).as_secs(), 3);

    rig.ok(&["setup", "--remove", "hermes"]);
    rig.fails(&["spawn", "hermes"], "bridgeview setup hermes");
}

#[test]
#[ignore = "needs tests/run"]
fn codex_shows_a_change_whole_saves_the_rule_shown_and_leaves_no_server() {
    let mut rig = Rig::new();
    rig.add_codex();
    rig.ok(&[
        "spawn",
        "codex",
        "--name",
        "Ada",
        "--prompt",
        "PATCH",
        "--",
        "-s",
        "read-only",
        "-a",
        "on-request",
    ]);
    let (id, change) = rig.decision("permission");
    assert_eq!(change["text"], format!("add {}/hello.txt\nhello\n", rig.project.display()));
    rig.ok(&["answer", &id, "--allow"]);
    rig.wait_for_file("hello.txt", "hello\n");

    rig.ok(&["send", "Ada", CODEX.permission]);
    let (id, command) = rig.decision("permission");
    assert_eq!(command["always"]["rule"], "commands that start with touch approved.txt");
    rig.ok(&["answer", &id, "--always"]);
    rig.wait_for_file(CODEX.mark, "");
    let agent = rig.wait("Ada", "idle");
    assert!(
        agent["usage"]["context_tokens"].as_u64() < agent["usage"]["context_window"].as_u64()
            && agent["usage"]["tokens"].is_u64()
    );
    std::fs::remove_file(rig.project.join(CODEX.mark)).unwrap();
    say(&rig, CODEX.permission);
    rig.wait_for_file(CODEX.mark, "");

    let processes = || {
        String::from_utf8(rig.program("ps", &["-Ao", "ppid=,pid=,args="]).output().unwrap().stdout).unwrap()
    };
    let is_server = |line: &&str| {
        line.split_whitespace().next() == Some(&agent["pid"].to_string()) && line.contains("app-server")
    };
    let server =
        processes().lines().find(is_server).unwrap().split_whitespace().nth(1).unwrap().parse().unwrap();
    signal(&agent["holder_pid"], Signal::KILL);
    until("the server has ended", || (!is_running(&server)).then_some(()));
}

#[test]
#[ignore = "needs tests/run"]
fn an_opencode_turn_that_is_cut_off_before_the_model_is_asked_counts_as_interrupted() {
    let mut rig = Rig::new();
    rig.add_opencode();
    let hold = r#"export const Hold = async () => ({
        "experimental.chat.messages.transform": () => new Promise(() => Bun.write("held", "")) });"#;
    rig.write_in_home(".config/opencode/plugin/hold.js", hold);
    rig.ok(&["spawn", "opencode", "--name", "Ada"]);
    for by_key in [true, false] {
        say(&rig, "Hello");
        rig.wait_for_file("held", "");
        std::fs::remove_file(rig.project.join("held")).unwrap();
        rig.wait("Ada", "working");
        if by_key {
            // OpenCode wants Escape twice within five seconds, and says which press it is waiting for.
            for hint in ["esc interrupt", "esc again to interrupt"] {
                rig.wait_for_text("Ada", hint);
                rig.ok(&["keys", "Ada", "Escape"]);
            }
        } else {
            rig.ok(&["interrupt", "Ada"]);
        }
        rig.wait_for_field("Ada", "stage", "idle");
        until("it counts as interrupted", || (rig.agent("Ada")["interrupted"] == true).then_some(()));
    }
    assert_eq!(rig.count_events("Ada", "stop"), 0);
}

#[test]
#[ignore = "needs tests/run"]
fn opencode_relays_a_subagent_shows_retries_and_follows_a_new_session() {
    let mut rig = Rig::new();
    rig.add_opencode();
    let mark = rig.project.join(OPENCODE.mark);
    std::fs::create_dir(&mark).unwrap();
    rig.ok(&["spawn", "opencode", "--name", "Ada", "--prompt", "SUBAGENT"]);
    let (id, decision) = rig.decision("permission");
    assert_eq!(decision["always"]["rule"], "bash: rm *");
    rig.ok(&["answer", &id, "--always"]);
    let first = rig.wait("Ada", "idle")["session_id"].clone();
    assert!(!mark.exists());

    enter(&rig, "/new", || !rig.ok(&["screen", "Ada"]).contains("SUBAGENT"));
    say(&rig, "FLAKY");
    until("the retry is shown", || (rig.agent("Ada")["doing"] == "Retrying: Mock error 429").then_some(()));
    assert_ne!(rig.wait("Ada", "idle")["session_id"], first);
}

#[test]
#[ignore = "needs tests/run"]
fn a_queue_of_four_providers_is_answered_by_keyboard_alone() {
    let mut rig = Rig::new();
    let _display = Display::start(&mut rig);
    let rows = [CLAUDE, CODEX, OPENCODE, HERMES];
    rows.iter().for_each(|row| (row.set_up)(&mut rig));
    for row in &rows {
        // Two of them remove the same mark, so each works in a folder of its own.
        let folder = if row.mark.ends_with("dir") { row.kind } else { "." };
        std::fs::create_dir_all(rig.project.join(folder).join("scratch-dir")).unwrap();
        rig.ok(&[
            &["-C", folder, "spawn", row.kind, "--name", row.kind, "--prompt", row.permission, "--"],
            row.arguments,
        ]
        .concat());
        until("it asks", || {
            rig.list(&["decisions"])
                .iter()
                .any(|open| open["agent"] == row.kind && open["kind"] == "permission")
                .then_some(())
        });
    }
    let window = Window::open(&rig);
    window.wait_for_title("Bridgeview (4)");
    for decision in rig.list(&["decisions"]) {
        window.keys("ctrl+shift+j");
        window.answer("1", &decision["id"].to_string());
        window.leave_queue();
    }
    let effects = ["made.txt", "approved.txt", "opencode/scratch-dir", "hermes/scratch-dir"];
    until("all four have run", || {
        (effects.map(|file| rig.project.join(file).exists()) == [true, true, false, false]).then_some(())
    });
}

/// The real CLI, behind a script that refuses the one subcommand.
#[test]
#[ignore = "needs tests/run"]
fn codex_with_no_app_server_keeps_its_state_and_sends_people_to_the_pane() {
    let mut rig = Rig::new();
    rig.add_codex();
    std::fs::rename(rig.root.join("bin/codex"), rig.root.join("bin/real")).unwrap();
    rig.script_on_path("codex", r#"[ "$1" != app-server ] && exec real "$@""#);
    rig.ok(&["spawn", "codex", "--name", "Ada", "--prompt", CODEX.permission]);
    rig.fails(&["answer", &rig.decision("permission").0, "--allow"], "pane");
    rig.press_in_dialog(CODEX.allow_keys, || rig.read(CODEX.mark).is_some());
    assert_eq!(rig.wait("Ada", "idle")["source"], "terminal");
}

#[test]
#[ignore = "needs tests/run"]
fn two_codex_panes_keep_their_events_apart_and_an_automatic_review_raises_nothing() {
    let mut rig = Rig::new();
    rig.add_codex();
    rig.ok(&["spawn", "codex", "--name", "Ada", "--prompt", "APPROVE touch by-ada.txt"]);
    rig.wait("Ada", "needs_input");
    let reviewer = r#"approvals_reviewer="auto_review""#;
    rig.ok(&["spawn", "codex", "--name", "Bo", "--prompt", "APPROVE touch by-bo.txt", "--", "-c", reviewer]);
    rig.wait_for_file("by-bo.txt", "");
    assert_ne!(rig.wait("Bo", "idle")["session_id"], rig.agent("Ada")["session_id"]);
    let [open] = &rig.list(&["decisions"])[..] else { panic!() };
    assert!(open["agent"] == "Ada" && open["text"].as_str().unwrap().contains("by-ada.txt"));
    assert_only_startup_decisions_were_closed(&rig);
}

/// OpenCode stands in for its fork, which shows that the adapter runs under that name.
#[test]
#[ignore = "needs tests/run"]
fn athena_code_runs_on_opencodes_adapter() {
    let mut rig = Rig::new();
    rig.add_opencode();
    std::fs::rename(rig.root.join("bin/opencode"), rig.root.join("bin/athena-code")).unwrap();
    rig.ok(&["spawn", "athena-code", "--name", "Ada", "--prompt", OPENCODE.permission]);
    rig.ok(&["answer", &rig.decision("permission").0, "--allow"]);
    assert_eq!(rig.wait("Ada", "idle")["kind"], "athena-code");
}

/// The real CLI, with our installed plugin looking for a field that it does not have.
#[test]
#[ignore = "needs tests/run"]
fn hermes_without_its_private_field_sends_people_to_the_pane() {
    let mut rig = Rig::new();
    rig.add_hermes(60);
    let plugin = ".hermes/plugins/bridgeview/__init__.py";
    rig.write_in_home(
        plugin,
        &rig.read(&format!("../home/{plugin}")).unwrap().replace("_approval_state", "_gone"),
    );
    let mark = rig.project.join(HERMES.mark);
    std::fs::create_dir(&mark).unwrap();
    rig.ok(&["spawn", "hermes", "--name", "Ada", "--prompt", HERMES.permission]);
    rig.fails(&["answer", &rig.decision("permission").0, "--allow"], "pane");
    rig.wait_for_text("Ada", HERMES.dialog);
    rig.press_in_dialog(HERMES.allow_keys, || !mark.exists());
    rig.wait("Ada", "idle");
}

#[test]
#[ignore = "needs tests/run"]
fn a_server_in_the_background_leaves_claude_free() {
    let rig = Rig::with_claude(true);
    rig.start_claude("manual");
    say(&rig, r#"MOCK_TOOL {"name": "Bash", "input": {"command": "sleep 100", "run_in_background": true}}"#);
    rig.wait_for_field("Ada", "background", 1);
    assert_eq!(rig.wait("Ada", "idle")["free"], true);
    say(&rig, "MOCK_BASH");
    rig.ok(&["answer", &rig.decision("permission").0, "--allow"]);
    assert_eq!(rig.wait("Ada", "idle")["background"], 1);
    say(&rig, CLAUDE.slow);
    rig.wait_for_model(CLAUDE.slow);
    rig.ok(&["interrupt", "Ada"]);
    rig.wait_for_field("Ada", "interrupted", true);
}

#[test]
#[ignore = "needs tests/run"]
fn a_hermes_turn_that_a_spare_model_rescues_has_not_failed() {
    let mut rig = Rig::new();
    rig.add_hermes(60);
    let config = rig.read("../home/.hermes/config.yaml").unwrap();
    let address = config.split_whitespace().find(|word| word.starts_with("http")).unwrap();
    let spare = format!(
        "fallback_model: {{provider: custom, model: mock-spare, api_key: dummy, base_url: '{address}'}}"
    );
    rig.write_in_home(".hermes/config.yaml", &format!("{config}\n{spare}\n"));
    rig.ok(&["spawn", "hermes", "--name", "Ada", "--prompt", HERMES.failure]);
    until("the spare has replied", || rig.agent("Ada")["last_message"].is_string().then_some(()));
    assert_eq!(rig.wait("Ada", "idle")["usage"]["model"], "mock-spare");
    assert_only_startup_decisions_were_closed(&rig);
}

/// A CLI that is slow to start has a startup decision, which closes once it is ready.
#[track_caller]
fn assert_only_startup_decisions_were_closed(rig: &Rig) {
    let closed = rig.list(&["decisions", "--answered"]);
    assert!(closed.iter().all(|decision| decision["kind"] == "startup"), "{closed:?}");
}
