//! The plugin in a stand-in for a newer Hermes, of which no release can be installed from PyPI.

use serde_json::json;

use crate::rig::Rig;
use crate::rig::claude::MOCKS;

#[test]
#[ignore = "needs tests/run"]
fn a_list_of_questions_is_answered_by_id() {
    let rig = Rig::new();
    rig.add_python();
    rig.script_on_path("hermes", &format!(r#"exec python3 -B '{MOCKS}/fake_hermes.py' "$@""#));
    rig.ok(&["setup", "hermes"]);
    rig.ok(&["spawn", "hermes", "--name", "Ada", "--prompt", "Go"]);
    let (id, decision) = rig.decision("question");
    assert_eq!(
        json!([decision["questions"][1]["multiple"], decision["expires_at"], decision["title"]]),
        json!([true, null, null])
    );
    rig.ok(&["answer", &id, "--answers", r#"[["sqlite"], ["Lint", "Tests"]]"#]);
    rig.wait_for_field("Ada", "last_message", r#"{"q0": "SQLite", "q1": "[\"Lint\", \"Tests\"]"}"#);

    rig.ok(&["send", "Ada", "Again"]);
    rig.ok(&["answer", &rig.decision("question").0, "--deny"]);
    rig.wait_for_field("Ada", "last_message", "cancelled");
}
