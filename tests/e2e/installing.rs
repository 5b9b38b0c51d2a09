//! Help, completions, and the window as an application of the desktop.

use std::path::Path;
use std::process::Stdio;

use crate::rig::{BINARY, Rig};

fn commands_in(help: &str) -> Vec<String> {
    let sections = help.split("\n\n").filter_map(|section| section.split_once(":\n"));
    sections
        .filter(|(heading, _)| !["Arguments", "Options", "Examples"].contains(heading))
        .flat_map(|(_, lines)| lines.lines().filter_map(|line| line.split_whitespace().next()))
        .filter(|name| *name != "help")
        .map(Into::into)
        .collect()
}

#[test]
fn the_help_and_the_man_pages_have_the_same_commands() {
    let rig = Rig::new();
    rig.ok(&["man", "pages"]);
    let page = rig.read("pages/bridgeview.1").unwrap();
    let in_page = page.lines().filter_map(|line| line.strip_prefix(r"bridgeview\-")?.strip_suffix("(1)"));
    let mut lists = [
        Vec::from_iter(in_page.filter(|name| *name != "help").map(String::from)),
        commands_in(&rig.ok(&["--help"])),
    ];
    lists.iter_mut().for_each(|list| list.sort());
    assert_eq!(lists[0], lists[1]);
    assert!(rig.read("pages/bridgeview-task-add.1").unwrap().contains("bridgeview task add "));
}

#[test]
fn the_command_reference_is_up_to_date() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/commands.md");
    let generated = Rig::new().ok(&["reference"]).trim_end().to_owned() + "\n";
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, &generated).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == generated, "run this test with UPDATE_DOCS=1");
}

#[test]
fn every_command_has_an_example_in_its_help_and_every_example_parses() {
    let (rig, mut paths, mut seen) = (Rig::new(), vec![Vec::new()], 0);
    while let Some(path) = paths.pop() {
        let words = Vec::from_iter(path.iter().map(String::as_str).chain(["--help"]));
        let help = rig.ok(&words);
        paths.extend(commands_in(&help).into_iter().map(|name| [path.clone(), vec![name]].concat()));
        let examples = Vec::from_iter(help.split_once("Examples:").unwrap().1.trim().lines());
        assert!(!examples.is_empty(), "{path:?} has no example");
        for example in examples.into_iter().filter(|_| path.len() < 2) {
            // An unknown host stops it once it has been parsed.
            let words = shlex::split(example).unwrap();
            let words = ["--host", "nowhere"].into_iter().chain(words.iter().skip(1).map(String::as_str));
            rig.fails(&Vec::from_iter(words), "there is no host");
            seen += 1;
        }
    }
    assert!(seen > 80, "{seen}");
}

#[test]
#[ignore = "needs tests/run"]
fn each_shell_completes_commands_flags_agents_and_tasks() {
    let rig = Rig::new();
    rig.put_on_path("bridgeview", Path::new(BINARY));
    let fish = |line: &str| {
        rig.sh(&format!("fish -c \"bridgeview completions fish | source; complete -C 'bridgeview {line}'\""))
    };
    assert!(fish("task add x --prio").starts_with("--priority"));
    assert_eq!(fish("stop A"), "");
    assert!(fish("spawn cla").starts_with("claude\t"));
    assert!(bridgeview_api::Client::existing(&rig.endpoint().home).is_none());

    rig.script("Ada", "cat");
    rig.ok(&["task", "add", "Fix $(touch hit): tax"]);
    assert!(fish("stop A").starts_with("Ada\texec"));
    assert_eq!(fish("spawn claude --task sh"), "shop-1\tFix $(touch hit): tax");
    assert_eq!(fish("-C / spawn claude --task sh"), "");
    rig.ok(&["task", "add", "Old"]);
    rig.ok(&["task", "close", "shop-2"]);
    assert_eq!(fish("task reopen sh"), "shop-2\tOld");
    rig.script("Bob", "bridgeview ask Which?");
    rig.wait("Bob", "needs_input");
    assert!(fish("answer ").starts_with("1\tBob, question"));

    rig.sh(r"mkdir ~/functions; bridgeview completions zsh >~/functions/_bridgeview");
    for (name, shell, set_up) in [
        ("Bash", "bash --norc", r#"eval "$(bridgeview completions bash)""#),
        ("Sourced", "zsh -f", "autoload compinit; compinit -uD; source <(bridgeview completions zsh)"),
        ("Autoloaded", "zsh -f", "fpath+=(~/functions); autoload compinit; compinit -uD"),
    ] {
        rig.script(name, &format!("exec {shell}"));
        rig.enter(name, &format!("{set_up}; PS1=rea''dy:"));
        rig.wait_for_text(name, "ready:");
        rig.ok(&["keys", name, "--text", "bridgeview assi\tsh\tAd\t"]);
        rig.wait_for_text(name, "bridgeview assign shop-1 Ada");
    }
    assert_eq!(rig.read("hit"), None);
}

#[test]
#[ignore = "needs tests/run"]
fn a_host_with_no_binary_or_an_old_one_gets_a_copy_of_this_one() {
    let rig = Rig::new();
    let machine = rig.machine("box");
    // A checkout of the source is not the program.
    machine.rig.sh("rm ../bin/bridgeview; mkdir ~/bridgeview");
    rig.fails(&["host", "add", "box", "box"], "`host add --install`");
    rig.ok(&["host", "add", "box", "box", "--install"]);
    machine.rig.sh(&format!("cmp ~/.local/bin/bridgeview '{BINARY}'"));
    assert_eq!(rig.list(&["host", "list"])[0]["connected"], true);

    let pretend = |version: &str| {
        machine.rig.sh(&format!(
            r"cd ~/.local/bin; printf 'echo bridgeview {version}; exit 2' >new; chmod +x new; mv new bridgeview"
        ));
        rig.ok(&["shutdown"]);
    };
    machine.rig.sh(r"cd ~/.local/bin; rm bridgeview; printf '#!/bin/sh\n' >bridgeview; chmod +x bridgeview");
    rig.fails(&["host", "install", "box"], "is a script");
    pretend("999.0.0");
    rig.fails(&["host", "install", "box"], "newer than this one");
    pretend("0.0.1");
    rig.fails(&["--host", "box", "agents"], "`host install`");
    // A copy that does not arrive whole changes nothing.
    machine.rig.script_on_path("cat", "head -c 1000");
    rig.fails(&["host", "install", "box"], "nothing has changed there");
    assert_eq!(
        machine.rig.sh("rm ../bin/cat; cd ~/.local/bin; ls; ./bridgeview || true"),
        "bridgeview\nbridgeview 0.0.1"
    );
    assert_eq!(rig.json(&["host", "install", "box"])["version"], env!("CARGO_PKG_VERSION"));
    assert!(rig.list(&["--host", "box", "agents"]).is_empty());
}

#[test]
#[ignore = "needs tests/run"]
fn the_desktop_entry_is_valid_names_this_binary_and_can_be_removed() {
    let rig = Rig::new();
    let copy = rig.root.join("my $5 tools 100%");
    assert!(rig.program("cp", &[BINARY, copy.to_str().unwrap()]).status().unwrap().success());
    assert!(
        rig.program(copy.to_str().unwrap(), &["desktop"]).stdout(Stdio::null()).status().unwrap().success()
    );
    let entry =
        rig.sh("cd ~/.local/share/applications; desktop-file-validate bridgeview.desktop; grep ^Exec= *");
    assert_eq!(entry, format!(r#"Exec="{}/my \\$5 tools 100%%""#, rig.root.display()));
    assert_eq!(rig.sh("find ~ -type f | wc -l"), "3");
    (0..2).for_each(|_| _ = rig.ok(&["desktop", "--remove"]));
    assert_eq!(rig.sh("find ~ -type f"), "");
}

#[test]
#[ignore = "needs tests/run"]
fn the_bundle_script_makes_an_app_whose_executable_runs() {
    let rig = Rig::new();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/assets/desktop/macos-bundle");
    assert!(rig.program(script, &[BINARY]).output().unwrap().status.success());
    let field = |name: &str| {
        rig.sh(&format!("python3 -c \"import plistlib, sys; print(plistlib.load(sys.stdin.buffer)['{name}'])\" <Bridgeview.app/Contents/Info.plist"))
    };
    let version = rig.sh(&format!("Bridgeview.app/Contents/MacOS/{} --version", field("CFBundleExecutable")));
    assert_eq!(version, format!("bridgeview {}", field("CFBundleShortVersionString")));
    assert_eq!(rig.sh("head -c 4 Bridgeview.app/Contents/Resources/*.icns"), "icns");
}
