//! Sessions of a real tmux server on a private socket, with files as JAT writes them.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::rig::display::{Display, Window};
use crate::rig::{Rig, is_running, until};

struct Server<'a> {
    rig: &'a Rig,
    /// JAT's files are in the real /tmp, so it is unique.
    name: String,
}

impl<'a> Server<'a> {
    fn new(rig: &'a Rig) -> Self {
        Self { rig, name: format!("Test{}", fastrand::u32(..)) }
    }

    fn tmux(&self, arguments: &[&str]) -> String {
        let output = self.rig.program("tmux", &[&["-S", "../tmux"], arguments].concat()).output().unwrap();
        String::from_utf8_lossy(&output.stdout).trim().into()
    }

    fn start(&self, session: &str, command: &str) -> Value {
        self.tmux(&["new-session", "-dP", "-F", "#{pane_pid}", "-s", session, command]).parse().unwrap()
    }

    fn file(&self, kind: &str) -> PathBuf {
        format!("/tmp/{kind}-tmux-jat-{}.json", self.name).into()
    }

    fn signal(&self, state: &str, data: Value) {
        std::fs::write(
            self.file("jat-signal"),
            format!("\u{feff}{:#}\r\n", json!({ "type": "state", "state": state, "data": data })),
        )
        .unwrap();
    }

    fn ask(&self, question: &str) {
        let questions = json!([{ "question": question, "options": [{ "label": "Yes" }, { "label": "No" }] }]);
        std::fs::write(self.file("claude-question"), json!({ "questions": questions }).to_string()).unwrap();
    }
}

impl Drop for Server<'_> {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
        let _ = ["jat-signal", "claude-question", "jat-question"]
            .map(|kind| std::fs::remove_file(self.file(kind)));
    }
}

#[test]
#[ignore = "needs tests/run"]
fn a_jat_session_is_adopted_typed_in_and_only_detached_from() {
    let mut rig = Rig::new();
    let _display = Display::start(&mut rig);
    let (rig, server) = (&rig, Server::new(&rig));
    let (name, session) = (server.name.as_str(), format!("jat-{}", server.name));
    let script = r#"read -r line; echo "$line" >typed; read -r line; echo "$line" >typed
        n=0; until [ -e go ]; do n=$((n+1)); echo "count $n"; sleep 0.1; done; echo over; read end"#;
    let pid = server.start(&session, script);
    server.signal("working", json!({ "taskId": "shop-abc12", "taskTitle": "Fix the tax" }));
    let adopt = || rig.json(&["adopt", &session, "--socket", "../tmux"]);
    let agent = adopt();
    assert_eq!(
        json!([agent["name"], agent["task"], agent["title"], agent["stage"]]),
        json!([name, "shop-abc12", "Fix the tax", "working"])
    );
    assert_eq!(adopt()["launch"], 1);
    rig.fails(&["send", name, "Hello"], "type in its pane");

    let window = Window::open(rig);
    window.wait_for_pane(name);
    window.keys("ctrl+shift+1");
    window.type_text("hello there\n");
    rig.wait_for_file("typed", "hello there\n");
    window.keys("ctrl+shift+d");
    server.ask("Round up?");
    let (id, decision) = rig.decision("question");
    assert_eq!(
        json!([decision["channel"], decision["text"], decision["questions"][0]["options"]]),
        json!(["pane", "Round up?", ["Yes", "No"]])
    );
    rig.fails(&["answer", &id, "--choose", "Yes"], "pane");
    window.wait_for_title("Bridgeview (1)");
    window.act("key ctrl+shift+j Return");
    window.wait_for_title("Bridgeview");
    window.type_text("Yes\n");
    rig.wait_for_file("typed", "Yes\n");
    std::fs::remove_file(server.file("claude-question")).unwrap();
    rig.wait(name, "working");

    rig.wait_for_text(name, "count 3");
    rig.ok(&["stop", name]);
    assert_eq!(server.tmux(&["list-clients"]), "");
    server.ask("Again?");
    assert!(is_running(&pid) && adopt()["id"] == agent["id"]);
    rig.kill_supervisor();
    rig.sh("touch go");
    rig.wait_for_text(name, "over");
    assert_eq!(
        Vec::from_iter(rig.list(&["decisions"]).iter().map(|decision| decision["text"].clone())),
        ["Again?"]
    );
    let screen = server.tmux(&["capture-pane", "-pS", "-"]);
    let counts =
        Vec::from_iter(screen.lines().filter_map(|line| line.strip_prefix("count ")?.parse::<usize>().ok()));
    assert!(counts.len() > 3 && counts.iter().copied().eq(1..=counts.len()), "{screen}");
}

#[test]
#[ignore = "needs tests/run"]
fn jats_stages_are_followed_and_only_its_users_own_files_count() {
    let rig = Rig::new();
    let server = Server::new(&rig);
    let name = server.name.as_str();
    rig.script_on_path("codex", "read end");
    for (session, command) in
        [(format!("jat-{name}").as_str(), "cat"), ("it's $(mine) é", "codex"), ("plain", "cat")]
    {
        server.start(session, command);
    }
    let listed = || {
        Value::from_iter(
            rig.list(&["adopt", "-S", "../tmux"])
                .iter()
                .map(|session| json!([session["name"], session["kind"], session["stage"]])),
        )
    };
    let unknown = json!([["it's $(mine) é", "codex", null], [format!("jat-{name}"), null, null]]);
    until("both are listed", || (listed() == unknown).then_some(()));
    rig.write_in_home("planted", r#"{"type":"state","state":"review"}"#);
    std::os::unix::fs::symlink(rig.root.join("home/planted"), server.file("jat-signal")).unwrap();
    assert_eq!(listed(), unknown);
    std::fs::remove_file(server.file("jat-signal")).unwrap();
    server.signal("review", json!({}));
    // Only root can give a file away.
    if std::os::unix::fs::chown(server.file("jat-signal"), Some(1), None).is_ok() {
        assert_eq!(listed(), unknown);
    }
    std::fs::remove_file(server.file("jat-signal")).unwrap();
    assert!(
        rig.list(&["adopt", "--all", "-S", "../tmux"]).iter().all(|agent| agent["activity"] == "unknown")
    );
    rig.fails(&["adopt", "pla", "-S", "../tmux"], "no session");

    std::fs::write(server.file("claude-question"), "").unwrap();
    for (state, data, stage, decisions) in [
        ("starting", json!({}), "working", json!([])),
        (
            "needs_input",
            json!({ "question": "Which?" }),
            "needs_input",
            json!([["question", "pane", "Which?"]]),
        ),
        ("review", json!({ "summary": ["Did it"] }), "review", json!([["review", "pane", "Did it"]])),
        ("Completing ", json!({}), "completing", json!([])),
        ("idle", json!({}), "idle", json!([])),
    ] {
        server.signal(state, data);
        rig.wait(name, stage);
        assert_eq!(
            Value::from_iter(rig.list(&["decisions"]).iter().map(|open| json!([
                open["kind"],
                open["channel"],
                open["text"]
            ]))),
            decisions
        );
    }

    // JAT deletes a question after five minutes, and that is no answer.
    std::fs::remove_file(server.file("jat-signal")).unwrap();
    server.ask("Still there?");
    rig.decision("question");
    rig.ok(&["shutdown"]);
    let database = rusqlite::Connection::open(rig.state.join("bridgeview.db")).unwrap();
    let long_ago =
        jiff::Timestamp::try_from(SystemTime::now() - Duration::from_secs(400)).unwrap().to_string();
    database
        .execute(
            "UPDATE agents SET details = json_set(details, '$.tmux.asked_at', ?) WHERE name = ?",
            [&long_ago, name],
        )
        .unwrap();
    std::fs::remove_file(server.file("claude-question")).unwrap();
    assert_eq!(rig.list(&["decisions"]).len(), 1);
    rig.ok(&["keys", name, "Enter"]);
    assert_eq!(rig.list(&["decisions"]).len(), 0);
}

#[test]
#[ignore = "needs tests/run"]
fn an_adopted_cli_has_one_card_which_follows_its_own_files() {
    let rig = Rig::with_claude(true);
    let server = Server::new(&rig);
    let session = format!("jat-{}", server.name);
    server.start(&session, "claude --permission-mode manual");
    until("it is found", || rig.list(&["agents"]).pop());
    rig.ok(&["adopt", &session, "-S", "../tmux"]);
    rig.ok(&["rename", &server.name, "work"]);
    rig.wait_for_field("work", "activity", "idle");
    assert_eq!(rig.list(&["agents"]).len(), 1);
    rig.wait_for_text("work", "❯");
    let signal = json!({ "type": "question", "data": { "question": "Which?" } });
    for (kind, content) in [("jat-signal", &signal), ("jat-question", &signal["data"])] {
        std::fs::write(server.file(kind), content.to_string()).unwrap();
    }
    rig.decision("question");
    rig.kill_supervisor();
    assert_eq!(rig.decision("question").1["text"], "Which?");
    server.signal("idle", json!({}));
    rig.wait("work", "idle");
    // One that was answered in the pane leaves its file behind.
    server.ask("Answered?");
    rig.ok(&["keys", "work", "--text", "MOCK_BASH"]);
    rig.wait_for_text("work", "MOCK_BASH");
    rig.ok(&["keys", "work", "Enter"]);
    rig.wait("work", "needs_input");
    assert_eq!(rig.decision("blocker").1["questions"], json!([]));
    rig.ok(&["stop", "work"]);
    until("it is in another terminal again", || {
        rig.list(&["agents"]).pop().filter(|agent| agent["discovered"] == true)
    });
}
