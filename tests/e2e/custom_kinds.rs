//! Receipts, start-up and interrupts of a CLI that is known only by its screen and its title.

use crate::rig::{Rig, until};

/// Acts as Gemini CLI does: its title says Ready above a trust dialog, and an Enter may only add a line.
const TOOL: &str = r#"import os, sys, tty
def show(text, title="Ready"):
    os.write(1, f"\x1b]0;{title}\x07\x1b[2J\x1b[H{text}".encode())
def key():
    return os.read(0, 1).decode()
tty.setraw(0)
if "--untrusted" in sys.argv:
    show("Trust this folder?")
    while key() != "\r":
        pass
    open("trusted", "w").close()
draft = ""
while True:
    show(f"> {draft or 'Type here'}")
    pressed = key()
    if pressed != "\r" or "stuck" in draft:
        draft += pressed.replace("\r", "\r\n  ")
        continue
    show("Thinking", "Working")
    while key() != "\x1b":
        pass
    draft = ""
"#;

fn start(settings: &str, arguments: &[&str]) -> Rig {
    let rig = Rig::new();
    std::fs::write(rig.project.join("tool.py"), TOOL).unwrap();
    rig.configure(&format!(
        "[providers.tool]\ncommand = 'python3 tool.py'\ntitle = {{ idle = 'Ready', working = 'Working' }}\n{settings}"
    ));
    rig.ok(&[&["spawn", "tool", "--name", "Ada", "--"], arguments].concat());
    rig
}

#[test]
#[ignore = "needs tests/run"]
fn a_title_alone_gets_no_prompt_typed_into_a_start_up_dialog() {
    let rig = start("", &["--untrusted"]);
    rig.ok(&["send", "Ada", "queued words"]);
    rig.decision("startup");
    assert_eq!((rig.read("trusted"), &rig.agent("Ada")["prompts"][0]["state"]), (None, &"queued".into()));

    rig.ok(&["keys", "Ada", "Enter"]);
    rig.wait_for_text("Ada", "Type here");
    rig.enter("Ada", "by hand");
    rig.wait("Ada", "working");
    rig.ok(&["keys", "Ada", "Escape"]);
    rig.wait_for_events("Ada", "prompt delivered", 1);
}

#[test]
#[ignore = "needs tests/run"]
fn a_prompt_that_stays_in_the_input_box_is_not_delivered() {
    let rig = start("screen.idle = '^>'", &[]);
    rig.ok(&["send", "Ada", "this gets stuck"]);
    rig.decision("error");
    assert_eq!(rig.agent("Ada")["prompts"][0]["state"], "unconfirmed");
    assert_eq!(rig.count_events("Ada", "prompt delivered"), 0);
}

#[test]
#[ignore = "needs tests/run"]
fn an_interrupt_presses_the_kinds_own_key_and_succeeds_only_if_the_turn_ends() {
    for (key, ends) in [("interrupt_key = 'Escape'", true), ("", false)] {
        let rig = start(&format!("screen.idle = 'Type here'\n{key}"), &[]);
        rig.ok(&["send", "Ada", "think hard", "--wait"]);
        until("it works", || (rig.agent("Ada")["stage"] == "working").then_some(()));
        if ends {
            assert_eq!(rig.json(&["interrupt", "Ada"])["stage"], "idle");
        } else {
            rig.fails(&["interrupt", "Ada"], "still working");
        }
    }
}

#[test]
#[ignore = "needs tests/run"]
fn gemini_gets_no_prompt_in_its_trust_dialog_and_each_receipt_is_true() {
    let mut rig = Rig::new();
    rig.add_gemini();
    let kind = "[providers.gem]\ncommand = 'gemini'\ninterrupt_key = 'Esc'\n\
                title = { idle = 'Ready', working = 'Working', blocked = 'Action Required' }\n";
    rig.configure(kind);
    rig.ok(&["spawn", "gem", "--name", "Bo", "--prompt", "too early"]);
    rig.wait_for_text("Bo", "Do you trust");
    rig.decision("startup");
    assert_eq!(rig.agent("Bo")["prompts"][0]["state"], "queued");
    assert_eq!(rig.read("../home/.gemini/trustedFolders.json"), None);
    rig.ok(&["stop", "Bo"]);

    let trust = serde_json::json!({ rig.project.to_str().unwrap(): "TRUST_FOLDER" });
    rig.write_in_home(".gemini/trustedFolders.json", &trust.to_string());
    rig.configure(&format!("{kind}screen.idle = 'Type your message'"));
    rig.ok(&["spawn", "gem", "--name", "Ada"]);
    for prompt in ["about walruses", "SLOW otters"] {
        rig.ok(&["send", "Ada", prompt, "--wait"]);
        rig.request_with(prompt);
    }
    assert_eq!(rig.json(&["interrupt", "Ada"])["stage"], "idle");
    rig.wait_for_text("Ada", "Request cancelled");
}
