//! Rules, silence and wakefulness.

use crate::rig::{Rig, is_running, until};

/// Fails each turn, and writes down each prompt.
const FAILING: &str = r#"report() { printf '\033]7501;state=%s\033\\' "$1"; }; report idle
while read line; do report working; echo "$line" >>prompts; report "error:msg=$(printf 'Overloaded' | base64)"; done"#;

#[test]
fn a_rule_retries_an_error_up_to_its_cap_and_the_cap_outlasts_a_restart() {
    let rig = Rig::new();
    rig.configure("[[rules]]\nname = 'again'\nerror = '(?i)overloaded'\nsend = 'once more'\nwait = 0.1\ncooldown = 0.2\ncap = 2");
    rig.script("Ada", FAILING);
    rig.ok(&["send", "Ada", "go"]);
    rig.wait_for_events("Ada", "rule reached its cap", 1);
    assert_eq!(rig.read("prompts").unwrap(), "go\nonce more\nonce more\n");
    assert_eq!(rig.decision("error").1["text"], "Overloaded");

    rig.kill_supervisor();
    rig.ok(&["send", "Ada", "by hand"]);
    rig.wait_for_events("Ada", "rule reached its cap", 2);
    assert_eq!(rig.count_events("Ada", "rule fired"), 2);
}

#[test]
fn turns_that_failed_together_are_retried_together() {
    let rig = Rig::new();
    for name in ["Ada", "Bo"] {
        rig.script(name, FAILING);
        rig.ok(&["send", name, "go"]);
        rig.wait(name, "needs_input");
    }
    rig.ok(&["answer", &rig.decision("error").0, "--allow", "--alike"]);
    until("both have tried again", || (rig.read("prompts")?.lines().count() == 4).then_some(()));
}

#[test]
#[ignore = "needs tests/run"]
fn a_rule_never_answers_a_permission_and_screen_text_can_notify() {
    let mut rig = Rig::with_claude(true);
    rig.add_desktop();
    rig.start_claude("manual");
    rig.configure(
        "[notifications]\ndesktop = false\n\
         [[rules]]\nname = 'eager'\nstage = 'needs_input'\nsend = '1'\n\
         [[rules]]\nname = 'watch'\nscreen = 'Do you want to proceed'\nnotify = 'A dialog is up'",
    );
    rig.ok(&["send", "Ada", "MOCK_BASH"]);
    assert!(rig.notifications(1)[0].contains("A dialog is up"));
    rig.wait_for_reason("Ada", "");
    assert_eq!((rig.count_events("Ada", "rule fired"), rig.read("made.txt")), (2, None));
    rig.ok(&["answer", &rig.decision("permission").0, "--deny"]);
    until("the prompt arrives afterwards", || rig.model_received().contains(&"1".into()).then_some(()));
    assert_eq!(rig.read("made.txt"), None);
}

#[test]
fn a_silent_agent_is_flagged_and_the_machine_stays_awake_while_it_works() {
    let rig = Rig::new();
    let inhibit = if cfg!(target_os = "macos") { "caffeinate" } else { "systemd-inhibit" };
    rig.script_on_path(inhibit, r#"echo $$ >"$HOME/awake"; exec cat"#);
    rig.configure("[supervisor]\nsilent_after = 0.5\nkeep_awake = true");
    rig.script("Ada", "bridgeview signal working; read line; bridgeview signal idle; exec cat");
    assert_eq!(rig.wait_for_field("Ada", "silent", true)["stage"], "working");
    let helper = until("the helper runs", || rig.read("../home/awake")?.trim().parse().ok());
    assert!(is_running(&helper));
    rig.enter("Ada", "");
    assert_eq!(rig.wait("Ada", "idle")["silent"], false);
    until("the helper has ended", || (!is_running(&helper)).then_some(()));
}
