//! Finding, describing, resuming and putting away agents.

use rustix::process::Signal;
use serde_json::Value;

use crate::rig::display::{Display, Window};
use crate::rig::{Rig, signal, until};

const TOOL: &str = r#"echo "$*" >>arguments
while printf 'tool> '; read line; do case $line in
    *ask*) printf 'Apply it? (y/n) '; read answer; printf '\033[2J\033[H';;
    *spin*) printf '\033]0;⠋ busy\007'; read rest; printf '\033]0;done\007';;
    *ring*) printf '\007'; read rest;;
    *) echo "$line" >>prompts;;
esac; printf '\033[2J\033[H'; done"#;

#[test]
fn a_few_lines_of_configuration_make_any_cli_an_agent() {
    let rig = Rig::new();
    rig.script_on_path("tool", &TOOL.replace("read line; do", r"read line; do printf '\033[2J\033[H';"));
    rig.configure(
        r#"[providers.Tool]
command = "tool --new {session}"
resume = ["tool", "--resume", "{session}"]
screen.idle = '^tool>$'
screen.blocked = '\(y/n\)'"#,
    );
    rig.ok(&["spawn", "tool", "--name", "Ada", "--prompt", "hello", "--", "--extra"]);
    rig.wait_for_file("prompts", "hello\n");
    let session = rig.wait("Ada", "idle")["session_id"].as_str().unwrap().to_owned();

    rig.ok(&["send", "Ada", "ask"]);
    let (id, decision) = rig.decision("question");
    assert_eq!(decision["text"], "Apply it? (y/n)");
    rig.fails(&["answer", &id, "--choose", "y"], "pane");
    rig.ok(&["send", "Ada", "spin"]);
    rig.wait_for_reason("Ada", "");
    rig.enter("Ada", "y");
    rig.wait_for_events("Ada", "prompt delivered", 3);
    rig.wait("Ada", "working");
    rig.enter("Ada", "");
    rig.wait("Ada", "idle");
    rig.enter("Ada", "ring");
    assert_eq!(rig.decision("blocker").1["text"], "It rang its bell");

    rig.ok(&["stop", "Ada"]);
    rig.ok(&["resume", "Ada"]);
    rig.wait_for_file("arguments", &format!("--new {session} --extra\n--resume {session} --extra\n"));
}

#[test]
fn the_set_that_was_live_is_resumed_and_the_rest_can_be_put_away() {
    let rig = Rig::new();
    let agents = ["Ada", "Bo", "Cy"].map(|name| rig.script(name, "bridgeview signal idle; exec cat"));
    rig.ok(&["stop", "Cy"]);
    rig.fails(&["archive", "Ada"], "still running");
    // As at a power cut, nobody sees them end.
    rig.kill_supervisor();
    agents[..2].iter().for_each(|agent| signal(&agent["holder_pid"], Signal::KILL));
    ["Ada", "Bo"].iter().for_each(|name| drop(rig.wait_for_field(name, "cut_off", true)));
    let names = |agents: Vec<Value>| agents.iter().map(|agent| agent["name"].clone()).collect::<Vec<_>>();
    assert_eq!(names(rig.list(&["resume", "--all"])), ["Ada", "Bo"]);
    assert_eq!(rig.wait("Bo", "idle")["launch"], 2);

    rig.fails(&["rename", "Cy", "ada"], "already");
    assert_eq!(rig.json(&["rename", "Cy", "Cyrus"])["id"], agents[2]["id"]);
    assert_eq!(rig.json(&["archive", "Cyrus"])["archived"], true);
    assert_eq!(rig.json(&["resume", "Cyrus"])["archived"], false);
}

#[test]
fn a_launch_that_memory_cannot_hold_gets_a_warning() {
    let rig = Rig::new();
    rig.configure("[providers.huge]\ncommand = 'cat'\nmemory_mb = 9000000\n[providers.small]\ncommand = 'cat'\nmemory_mb = 1");
    let warning = |kind| {
        String::from_utf8(rig.command(&["spawn", kind, "--count", "2"]).output().unwrap().stderr).unwrap()
    };
    assert!(warning("huge").contains("about 18000000 MB"));
    assert_eq!(warning("small"), "");
}

#[test]
#[ignore = "needs tests/run"]
fn the_window_finds_a_cli_that_only_an_rc_file_adds_and_starts_a_preset() {
    let mut rig = Rig::new();
    let _display = Display::start(&mut rig);
    rig.script_on_path("tool", TOOL);
    rig.set("PATH", "/usr/bin:/bin");
    rig.set("SHELL", "/bin/bash");
    rig.write_in_home(
        ".bashrc",
        &format!("echo 'Welcome! PATH=/nowhere'\nPATH=$PATH:{}/bin", rig.root.display()),
    );
    rig.configure(
        "[providers.tool]\ncommand = 'tool'\n[[presets]]\nlabel = 'Big'\nkind = 'tool'\nmodel = 'large'\narguments = ['--fast']",
    );
    let window = Window::open(&rig);
    window.keys("n j Return");
    rig.wait_for_file("arguments", "--fast --model large\n");
}

#[test]
#[ignore = "needs tests/run"]
fn hermes_is_set_up_from_the_window_once_the_user_agrees() {
    let mut rig = Rig::new();
    let _display = Display::start(&mut rig);
    rig.add_hermes(60);
    rig.ok(&["setup", "--remove", "hermes"]);
    rig.configure("[agent]\nkind = 'hermes'");
    let window = Window::open(&rig);
    window.open_dialog("n Return");
    window.keys("k Return");
    until("it is agreed", || rig.root.join("home/.hermes/plugins/bridgeview").exists().then_some(()));
    let agent = until("it has started", || rig.list(&["agents"]).pop());
    rig.wait(agent["id"].as_str().unwrap(), "idle");
}

#[test]
#[ignore = "needs tests/run"]
fn an_editors_pane_has_a_title_and_archives_itself_unless_it_fails() {
    for (editor, is_archived) in [("true", true), ("false", false)] {
        let mut rig = Rig::new();
        let _display = Display::start(&mut rig);
        rig.set("VISUAL", editor);
        let window = Window::open(&rig);
        window.keys("ctrl+shift+p");
        window.type_text("settings file\n");
        let agent = until("it has ended", || {
            rig.list(&["agents", "--all"]).pop().filter(|it| it["stage"] == "stopped")
        });
        assert_eq!(
            (&agent["title"], &agent["archived"]),
            (&"Editing the settings".into(), &is_archived.into())
        );
        assert_eq!(rig.json(&["archive", "--undo", agent["id"].as_str().unwrap()])["archived"], false);
    }
}

#[test]
#[ignore = "needs tests/run"]
fn doctor_names_versions_and_what_will_not_work() {
    let mut rig = Rig::with_claude(true);
    rig.add_opencode();
    rig.script_on_path("codex", "[ $1 = --version ] && echo codex-cli 0.1.0");
    rig.configure("[window]\ntheme = 'blue'");
    let report = rig.json(&["doctor"]);
    let find = |list: &str, key: &str, value: &str| {
        report[list].as_array().unwrap().iter().find(|it| it[key] == value).unwrap()
    };
    for kind in ["claude", "opencode"] {
        let cli = find("providers", "kind", kind);
        assert_eq!((&cli["version"], cli["problems"].as_array().unwrap().len()), (&cli["tested_version"], 0));
    }
    let problems = find("providers", "kind", "codex")["problems"].to_string();
    assert!(problems.contains("has been tested") && problems.contains("no app-server"), "{problems}");
    assert_eq!(find("providers", "kind", "hermes")["installed"], false);
    assert!(find("checks", "name", "config")["detail"].as_str().unwrap().contains("line 2"));
    assert_eq!(find("checks", "name", "notifications")["ok"], false);
    assert_eq!(find("checks", "name", "git")["ok"], true);
    rig.script_on_path(
        "git",
        r#"[ $1 != --version ] || exec echo git version 2.9.5; PATH=${PATH#*:} exec git "$@""#,
    );
    assert!(rig.ok(&["doctor"]).contains("2.9.5 is too old"));
}

#[test]
fn a_shell_that_hangs_at_start_is_given_up_on() {
    let mut rig = Rig::new();
    rig.set("SHELL", "/bin/bash");
    [".bashrc", ".bash_profile"].iter().for_each(|file| rig.write_in_home(file, "exec sleep 600"));
    rig.fails(&["spawn", "claude"], "is not installed");
}
