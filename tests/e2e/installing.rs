//! Help, completions, and the window as an application of the desktop.

use std::path::Path;
use std::process::Stdio;

use crate::rig::{BINARY, Rig};

fn commands_in(help: &str) -> Vec<String> {
    let listed =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    listed
        .filter_map(|line| line.split_whitespace().next())
        .filter(|name| *name != "help")
        .map(Into::into)
        .collect()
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
fn each_shell_completes_commands_and_flags() {
    let rig = Rig::new();
    rig.put_on_path("bridgeview", Path::new(BINARY));
    let fish = rig
        .sh("fish -c \"bridgeview completions fish | source; complete -C 'bridgeview task add x --prio'\"");
    assert!(fish.starts_with("--priority"), "{fish}");
    let bash = r#"eval "$(bridgeview completions bash)"; COMP_WORDS=(bridgeview deci) COMP_CWORD=1
        _bridgeview bridgeview deci bridgeview; echo "${COMPREPLY[@]}""#;
    assert_eq!(rig.program("bash", &["-c", bash]).output().unwrap().stdout, b"decisions\n");
    let zsh =
        "autoload compinit; compinit -u; source <(bridgeview completions zsh); echo $_comps[bridgeview]";
    assert_eq!(rig.program("zsh", &["-c", zsh]).output().unwrap().stdout, b"_bridgeview\n");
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
