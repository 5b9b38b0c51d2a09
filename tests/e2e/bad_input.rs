//! Bad input gets a message that names the cause, and nothing is lost.

use std::io::Write;
use std::process::Stdio;

use crate::rig::{Rig, until};

#[test]
fn a_launch_that_cannot_work_leaves_no_agent_and_no_claim() {
    let mut rig = Rig::new();
    rig.set("PATH", rig.root.join("bin").display());
    rig.ok(&["task", "add", "Stays ready"]);
    rig.fails(
        &["spawn", "claude", "--task", "shop-1"],
        "`claude` is not installed, or not on PATH; install Claude Code with",
    );
    rig.fails(&["spawn", "exec", "--", "no-such-program"], "`no-such-program` is not installed");
    rig.fails(&["spawn", "exec"], "needs a command");
    rig.fails(&["spawn", "emacs"], "the kinds are claude, codex, opencode, hermes, athena-code, pi, ");
    rig.fails(&["spawn", "shell", "--count", "0"], "1 to 64");
    rig.fails(&["-C", "missing", "spawn", "shell"], "shop/missing: No such file");
    rig.fails(&["screen", "Nobody"], "no agent \"Nobody\"");
    assert_eq!((rig.list(&["agents", "--all"]).len(), rig.list(&["task", "ready"]).len()), (0, 1));
    for usage in
        [["keys", "Ada", "Hyper+Q"], ["answer", "1", "--reason=x"], ["wait", "Ada", "--stage=asleep"]]
    {
        assert_eq!(rig.command(&usage).output().unwrap().status.code(), Some(2), "{usage:?}");
    }
}

#[test]
fn resuming_in_a_folder_that_is_gone_is_refused_until_it_is_back() {
    let rig = Rig::new();
    let folder = rig.project.join("sub");
    std::fs::create_dir(&folder).unwrap();
    rig.ok(&["-C", "sub", "spawn", "exec", "--name", "Ada", "--", "pwd"]);
    rig.wait("Ada", "stopped");
    std::fs::remove_dir(&folder).unwrap();
    rig.fails(&["resume", "Ada"], &format!("the folder {} is gone", folder.display()));
    assert_eq!(rig.ok(&["screen", "Ada"]).trim(), folder.to_str().unwrap());
    std::fs::create_dir(&folder).unwrap();
    assert_eq!(rig.json(&["resume", "Ada"])["launch"], 2);
}

#[test]
fn a_bad_configuration_is_named_with_its_line() {
    let rig = Rig::new();
    rig.configure("[terminal]\n\nscrollback = \"lots\"\n");
    rig.fails(&["spawn", "shell"], "config.toml, line 3");
    assert!(rig.finish(&["spawn", "exec", "--", "true"]).status.success(), "an editor could not fix it");
    let listed = rig.command(&["agents"]).output().unwrap();
    assert!(listed.status.success() && String::from_utf8_lossy(&listed.stderr).contains("line 3"));

    rig.configure("[terminal]\nscrollback = 100\n");
    std::fs::create_dir(rig.project.join(".bridgeview")).unwrap();
    std::fs::write(rig.project.join(".bridgeview/config.toml"), "\n[agent]\nkind = 'exec'").unwrap();
    rig.fails(&["spawn", "shell"], ".bridgeview/config.toml, line 2");
    std::fs::write(rig.project.join(".bridgeview/config.toml"), "[terminal]\nscrollback = 10").unwrap();
    rig.script("Ada", "seq 1 200");
    rig.wait("Ada", "stopped");
    assert_eq!(rig.ok(&["screen", "Ada", "--history"]).lines().count(), 10 + 39);
}

#[test]
fn malformed_spool_files_are_set_aside_and_the_rest_go_on() {
    let rig = Rig::new();
    rig.script("Ada", "read go; bridgeview signal review; cat");
    let files: [(&str, &[u8]); 4] = [
        ("0-garbage.json", b"\xff\x00"),
        ("1-half.json", br#"{"version":1,"agent":"#),
        ("2-empty.json", b""),
        ("3-other.json", b"[]"),
    ];
    for (name, bytes) in files {
        std::fs::write(rig.root.join(name), bytes).unwrap();
        std::fs::rename(rig.root.join(name), rig.state.join("spool").join(name)).unwrap();
    }
    rig.ok(&["keys", "Ada", "Enter"]);
    rig.wait("Ada", "review");
    until("the spool is empty", || rig.spooled().is_empty().then_some(()));
    for (name, bytes) in files {
        assert_eq!(std::fs::read(rig.state.join("set-aside").join(name)).unwrap(), bytes);
        assert!(rig.ok(&["status"]).contains(name));
    }
}

#[test]
fn a_hook_never_fails_and_never_prints() {
    let rig = Rig::new();
    let home = rig.state.to_str().unwrap();
    let cases: [(&[&str], &str); 4] = [
        (&["hook"], "{}"),
        (&["hook", "1", home, "a", "1", "claude"], "{ not json"),
        (
            &["hook", "9", "/nowhere", "a", "1", "claude", "--new-flag"],
            r#"{"hook_event_name":"PermissionRequest"}"#,
        ),
        (&["hook", "1", home, "a", "one", "emacs"], "{}"),
    ];
    for (arguments, payload) in cases {
        let mut hook = rig
            .command(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let _ = hook.stdin.take().unwrap().write_all(payload.as_bytes());
        let output = hook.wait_with_output().unwrap();
        assert_eq!(
            (output.status.code(), output.stdout.len(), output.stderr.len()),
            (Some(0), 0, 0),
            "{arguments:?}"
        );
    }
}

#[test]
fn an_agents_text_cannot_act_on_the_users_terminal() {
    let rig = Rig::new();
    rig.script("Ada", r#"bridgeview ask --kind permission "$(printf 'ls\033[2K\rrm \342\200\256x')""#);
    rig.decision("permission");
    for command in [["decisions"].as_slice(), &["explain", "Ada"]] {
        assert!(rig.ok(command).contains("ls<U+001B>[2K<U+000D>rm <U+202E>x"), "{command:?}");
    }
}

#[test]
fn with_no_display_the_window_says_what_is_missing() {
    let rig = Rig::new();
    if !cfg!(target_os = "macos") {
        rig.fails(&[], "there is no display");
        rig.fails(&["demo"], "there is no display");
    }
}

#[test]
fn json_and_usage_errors_carry_nothing_that_a_terminal_acts_on() {
    let rig = Rig::new();
    let title = "a\u{9b}2J\u{202e}b\u{7f}\u{e0041}";
    rig.ok(&["task", "add", title]);
    for command in [["events"].as_slice(), &["task", "export"], &["task", "list", "--json"]] {
        assert!(rig.ok(command).contains(r"a\u009b2J\u202eb\u007f\udb40\udc41"), "{command:?}");
    }
    assert_eq!(rig.json(&["task", "show", "shop-1"])["title"], title);
    assert!(String::from_utf8_lossy(&rig.finish(&[title]).stderr).contains("a<U+009B>2J<U+202E>b"));
}

#[test]
fn what_is_past_a_limit_is_refused_by_name() {
    let rig = Rig::new();
    rig.script(
        "Ada",
        "yes | head -c 300000 >long; bridgeview signal review --note - <long; bridgeview ask - <long
        bridgeview ask Which? --option $(seq 101); echo end; cat",
    );
    let screen = rig.wait_for_text("Ada", "end");
    assert!(
        screen.matches("limit of 262144 bytes").count() == 2 && screen.contains("at most 100 options"),
        "{screen}"
    );

    for make in ["mkfifo config.toml", "rm config.toml; head -c 2000000 /dev/zero >config.toml"] {
        rig.sh(&format!("mkdir -p .bridgeview; cd .bridgeview; {make}"));
        rig.ok(&["task", "add", "Not held up"]);
        rig.fails(&["trust"], "config.toml: it must be a file of at most 1 MiB");
    }
    rig.ok(&["trust", "--remove"]);
}

#[test]
fn an_event_that_is_too_large_is_reported_as_lost() {
    let rig = Rig::new();
    rig.script("Ada", r#"head -c 34000000 /dev/zero | bridgeview hook 1 "$BRIDGEVIEW_HOME" "${BRIDGEVIEW_AGENT%/*}" 1 exec; cat"#);
    rig.wait_for_problem("over 32 MiB");
}
