//! CLIs that are started by hand, in a shell pane or in another terminal, and the user's own settings.

use serde_json::{Value, json};

use crate::rig::{Rig, until};

fn start_shell(rig: &Rig) {
    rig.ok(&["spawn", "shell", "--name", "Ada"]);
    rig.enter("Ada", "echo ready | tr a-z A-Z");
    rig.wait_for_text("Ada", "READY");
}

#[test]
#[ignore = "needs tests/run"]
fn each_shell_keeps_its_own_start_up_and_lends_its_pane_to_a_cli() {
    let posix = "export OWN=kept";
    for (shell, file, setting) in [
        ("bash", ".bashrc", posix),
        ("zsh", ".zshrc", posix),
        ("dash", ".shrc", posix),
        ("fish", ".config/fish/config.fish", "set -x OWN kept"),
    ] {
        let mut rig = Rig::new();
        rig.set("SHELL", shell);
        rig.set("ENV", rig.root.join("home/.shrc").display());
        rig.write_in_home(file, setting);
        rig.script_on_path("claude", r#"echo "$OWN $1" >>runs; [ "$1" = --version ] || read line"#);
        start_shell(&rig);
        rig.enter("Ada", "claude --version");
        rig.wait_for_file("runs", "kept --version\n");
        assert_eq!(rig.count_events("Ada", "started by hand"), 0, "{shell}");

        rig.enter("Ada", "claude");
        rig.wait_for_field("Ada", "kind", "claude");
        until("it runs", || (rig.read("runs")?.lines().count() == 2).then_some(()));
        rig.kill_supervisor();
        rig.enter("Ada", "");
        assert_eq!(rig.wait_for_field("Ada", "kind", "shell")["takes_prompts"], false, "{shell}");
    }
}

#[test]
#[ignore = "needs tests/run"]
fn a_cli_typed_in_a_shell_reaches_the_queue() {
    let mut rig = Rig::with_claude(true);
    rig.add_codex();
    rig.add_opencode();
    rig.set("SHELL", "bash");
    std::fs::create_dir(rig.project.join("scratch-dir")).unwrap();
    start_shell(&rig);
    for (command, prompt, mark, exit) in [
        ("claude --permission-mode manual", "MOCK_BASH", "made.txt", "/exit"),
        ("codex", "APPROVE", "approved.txt", "/quit"),
        ("opencode", "SHELL", "scratch-dir", "/exit"),
    ] {
        let (mark, kind) = (rig.project.join(mark), command.split(' ').next().unwrap());
        let existed = mark.exists();
        rig.enter("Ada", command);
        rig.wait_for_field("Ada", "kind", kind);
        rig.ok(&["send", "Ada", prompt]);
        rig.ok(&["answer", &rig.decision("permission").0, "--allow"]);
        until("the command has run", || (mark.exists() != existed).then_some(()));
        rig.wait("Ada", "idle");
        rig.ok(&["keys", "Ada", "--text", exit]);
        rig.wait_for_text("Ada", exit);
        rig.press_in_dialog(&["Enter"], || rig.agent("Ada")["kind"] == "shell");
        rig.enter("Ada", "clear");
    }
}

#[test]
#[ignore = "needs tests/run"]
fn no_prompt_reaches_the_shell_behind_a_suspended_cli() {
    let mut rig = Rig::with_claude(true);
    rig.set("SHELL", "bash");
    start_shell(&rig);
    rig.enter("Ada", "claude");
    rig.wait_for_field("Ada", "kind", "claude");
    rig.wait("Ada", "idle");
    rig.press_in_dialog(&["Ctrl+Z"], || rig.ok(&["screen", "Ada"]).contains("Stopped"));
    rig.ok(&["send", "Ada", "touch wrong.txt"]);
    rig.wait_for_reason("Ada", "");
    rig.enter("Ada", "fg");
    rig.wait_for_model("touch wrong.txt");
    assert_eq!(rig.read("wrong.txt"), None);
}

#[test]
fn setup_keeps_the_users_settings_their_link_and_a_backup() {
    let rig = Rig::new();
    let mine = "\u{feff}{\r\n  \"z\": 1.50,\r\n  \"hooks\": {\"Stop\": [{\"hooks\": [{\"type\": \"command\", \"command\": \"mine\"}]}]}\r\n}";
    rig.write_in_home("dotfiles/claude.json", mine);
    let link = rig.root.join("home/.claude/settings.json");
    std::fs::create_dir(link.parent().unwrap()).unwrap();
    std::os::unix::fs::symlink("../dotfiles/claude.json", &link).unwrap();
    let now = || rig.read("../home/dotfiles/claude.json").unwrap();

    rig.ok(&["setup", "claude"]);
    let once = now();
    rig.ok(&["setup", "claude"]);
    assert!(now() == once && once.contains("1.50") && link.is_symlink());
    let stop = serde_json::from_str::<Value>(&once).unwrap()["hooks"]["Stop"].clone();
    assert_eq!((stop.as_array().unwrap().len(), &stop[0]["hooks"][0]["command"]), (2, &json!("mine")));
    assert_eq!(rig.read("../home/.claude/settings.json.before-bridgeview").unwrap(), mine);
    rig.ok(&["setup", "--remove", "claude"]);
    assert_eq!(now(), mine);

    rig.write_in_home("dotfiles/claude.json", "{ \"z\": ");
    rig.fails(&["setup", "claude"], "left alone");
    assert_eq!(now(), "{ \"z\": ");
}

#[test]
#[ignore = "needs tests/run"]
fn a_session_in_another_terminal_registers_and_is_answered() {
    let rig = Rig::with_claude(true);
    rig.ok(&["setup", "claude"]);
    rig.start_claude("manual");
    let tmux = |arguments: &[&str]| {
        assert!(rig.program("tmux", &[&["-S", "../tmux"], arguments].concat()).status().unwrap().success())
    };
    let stale = rig.state.join("outsiders/1");
    std::fs::create_dir_all(stale.parent().unwrap()).unwrap();
    std::fs::write(&stale, "0fedcba9").unwrap();
    // The time-out ends it, should the test fail.
    tmux(&["new", "-d", "timeout --foreground 90 claude --permission-mode manual MOCK_BASH"]);
    let (id, decision) = rig.decision("permission");
    let name = decision["agent"].as_str().unwrap();
    assert_eq!(rig.agent(name)["discovered"], true);
    assert!(!stale.exists());
    rig.fails(&["send", name, "hello"], "another terminal");
    rig.ok(&["answer", &id, "--allow"]);
    rig.wait_for_file("made.txt", "");
    rig.wait(name, "idle");

    rig.ok(&["send", "Ada", "hello", "--wait"]);
    rig.wait("Ada", "idle");
    assert_eq!((rig.list(&["agents"]).len(), rig.count_events("Ada", "UserPromptSubmit")), (2, 1));
    tmux(&["kill-server"]);
    assert_eq!(rig.wait(name, "stopped")["cut_off"], false);
}

#[test]
#[ignore = "needs tests/run"]
fn the_users_hooks_and_status_line_work_beside_ours() {
    let rig = Rig::with_claude(true);
    let command = |command: &str| json!({ "type": "command", "command": command });
    let settings = json!({
        "hooks": { "Stop": [{ "hooks": [command("echo ran >hook.txt")] }] },
        "statusLine": command("grep -q display_name && echo my own line"),
    });
    rig.write_in_home(".claude/settings.json", &settings.to_string());
    rig.ok(&["spawn", "claude", "--name", "Ada", "--prompt", "hello", "--", "--name", "Billing"]);
    rig.wait_for_file("hook.txt", "ran\n");
    rig.wait_for_text("Ada", "my own line");
    let usage = until("its cost is known", || {
        Some(rig.agent("Ada")["usage"].clone()).filter(|usage| usage["cost"].as_f64() > Some(0.0))
    });
    assert!(usage["context_tokens"] == 20_150 && usage["context_window"].is_u64(), "{usage}");
    rig.wait_for_field("Ada", "title", "Billing");
}
