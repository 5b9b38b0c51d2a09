//! The same stories for every real CLI. Their results are the support table in docs/providers.md.

mod capabilities;
pub mod rows;
mod stories;

use self::rows::Row;
use self::stories::Session;
use crate::rig::Rig;

const MANUAL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/providers.md");

/// How often the text stands in one of the model's latest requests, each of which holds the history.
pub fn mentions(rig: &Rig, text: &str) -> usize {
    let log = std::fs::read_to_string(rig.root.join("model.jsonl")).unwrap_or_default();
    log.lines().rev().take(2).map(|line| line.matches(text).count()).max().unwrap_or(0)
}

pub fn say(rig: &Rig, prompt: &str) {
    rig.ok(&["send", "Ada", prompt, "--wait"]);
}

/// As a person would: the text, a look at it, and then Enter.
pub fn enter(rig: &Rig, text: &str, is_taken: impl Fn() -> bool) {
    rig.ok(&["keys", "Ada", "--text", text]);
    rig.wait_for_text("Ada", text);
    rig.press_in_dialog(&["Enter"], is_taken);
}

/// Each story fails the test, or returns its cell of the table.
fn conforms(row: &Row) {
    let mut rig = Rig::new();
    (row.set_up)(&mut rig);
    rig.add_desktop();
    let user_config = || rig.read(&format!("../home/{}", row.user_config));
    let config_before = user_config();
    let session = Session { rig: &rig, row };
    let (start, tools) = session.start();
    let denied = session.permission_denied();
    let (allowed, supervisor_kill) = session.permission_allowed_and_supervisor_killed();
    let (prompt, interrupt) = session.prompt_while_busy_and_interrupt();
    let error = session.api_error();
    let resume = session.resume();
    let (tokens, history) = session.tokens_and_history();
    session.prompt_over_a_draft();
    session.new_session();
    let question = session.question();
    session.exit();
    session.subagent();
    assert_eq!(user_config(), config_before);

    let cells = [
        start,
        prompt,
        allowed,
        denied,
        question,
        interrupt,
        error,
        resume,
        supervisor_kill,
        tokens,
        history,
        tools,
    ];
    let line = format!("| {} {} | {} |", row.name, row.version, cells.join(" | "));
    let manual = std::fs::read_to_string(MANUAL).unwrap();
    assert!(manual.lines().any(|other| other == line), "docs/providers.md needs this row:\n{line}");
}

#[test]
#[ignore = "needs tests/run"]
fn claude() {
    conforms(&rows::CLAUDE);
}

#[test]
#[ignore = "needs tests/run"]
fn codex() {
    conforms(&rows::CODEX);
}

#[test]
#[ignore = "needs tests/run"]
fn opencode() {
    conforms(&rows::OPENCODE);
}

#[test]
#[ignore = "needs tests/run"]
fn opencode2() {
    conforms(&rows::OPENCODE2);
}

#[test]
#[ignore = "needs tests/run"]
fn hermes() {
    conforms(&rows::HERMES);
}

#[test]
#[ignore = "needs tests/run"]
fn pi() {
    conforms(&rows::PI);
}

#[test]
#[ignore = "needs tests/run"]
fn copilot() {
    conforms(&rows::COPILOT);
}

#[test]
#[ignore = "needs tests/run"]
fn gemini() {
    conforms(&rows::GEMINI);
}

#[test]
#[ignore = "needs tests/run"]
fn kimi() {
    conforms(&rows::KIMI);
}

/// `tests/run` skips these unless BRIDGEVIEW_TEST_ALL_AGENTS is set.
mod on_demand {
    #[test]
    #[ignore = "needs BRIDGEVIEW_TEST_ALL_AGENTS=1 tests/run"]
    fn qwen() {
        super::conforms(&super::rows::QWEN);
    }

    #[test]
    #[ignore = "needs BRIDGEVIEW_TEST_ALL_AGENTS=1 tests/run"]
    fn vibe() {
        super::conforms(&super::rows::VIBE);
    }

    #[test]
    #[ignore = "needs BRIDGEVIEW_TEST_ALL_AGENTS=1 tests/run"]
    fn cline() {
        super::conforms(&super::rows::CLINE);
    }

    #[test]
    #[ignore = "needs BRIDGEVIEW_TEST_ALL_AGENTS=1 tests/run"]
    fn own_acp() {
        super::conforms(&super::rows::OWN_ACP);
    }
}
