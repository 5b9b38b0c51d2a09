//! What a released version stored and said, from `tests/fixtures`. Every later version must read it.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use bridgeview_api::config::palette_of;
use bridgeview_terminal::input::Input;
use bridgeview_terminal::protocol::{FindFrom, FromHolder, Place, Scroll, Select, ToHolder, Typing, Unit};
use bridgeview_terminal::screen::{Screen, Size};
use bridgeview_terminal::{Connection, socket};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::rig::{Rig, is_running, signal, until};

const CONFIG: &str = "[workflow]\ncheck = 'true'\n\n[providers.aider]\ncommand = 'aider'\n\n[[rules]]\nname = 'again'\nerror = 'Overloaded'\nretry = true\n\n[window]\ntheme = 'light'\n";
const PROGRAM: &str = r#"read -r line; printf '\033[1;31mgot\033[m %s 日本\a' "$line"; exit 7"#;

/// A list is a command line; the rest is in the supervisor's protocol.
fn questions() -> Value {
    json!([
        { "command": "hosts" },
        // Before any list would try to reach it.
        { "command": { "remove_host": { "name": "box" } } },
        ["agents", "--all"],
        ["task", "list", "--all"],
        ["decisions"],
        ["decisions", "--answered"],
        ["events"],
        ["comments", "Bo"],
        ["turns", "Bo"],
        { "command": { "prompt": { "id": 1 } } },
        { "command": { "send": { "agent": "Bo", "text": "Hello" } }, "environment": [], "token": "t" },
    ])
}

fn ask(rig: &Rig, question: &Value) -> Value {
    if let Some(words) = question.as_array() {
        return rig.json(&Vec::from_iter(words.iter().map(|word| word.as_str().unwrap())));
    }
    rig.ok(&["status"]);
    let mut stream = socket::connect(&rig.state.join("supervisor.sock")).unwrap();
    writeln!(stream, "{question}").unwrap();
    let answer: Value =
        serde_json::from_str(&BufReader::new(stream).lines().nth(1).unwrap().unwrap()).unwrap();
    // The wording of a refusal may change.
    if answer.get("Err").is_some() { json!({ "Err": null }) } else { answer }
}

fn open(fixture: &Path) -> Rig {
    let rig = Rig::new();
    rig.sh(&format!(r#"cp -R '{}'/home/. "$BRIDGEVIEW_HOME""#, fixture.display()));
    rig
}

/// Later versions may add fields.
fn assert_holds(now: &Value, then: &Value, place: &str) {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            for (name, value) in then {
                assert_holds(now.get(name).unwrap_or(&json!("missing")), value, &format!("{place}.{name}"));
            }
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_holds(now, then, place))
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

/// Returns all that a new holder says in reply, until its program ends.
fn converse(rig: &Rig, said: &[u8]) -> Vec<u8> {
    let agent = rig.script("Viewed", PROGRAM);
    let (mut holder, mut replies) = (rig.pane(&agent).connect().unwrap(), Vec::new());
    holder.write_all(said).and_then(|()| holder.read_to_end(&mut replies)).unwrap();
    replies
}

fn check_replies(replies: &[u8]) {
    let (mut ours, theirs) = UnixStream::pair().unwrap();
    ours.write_all(replies).unwrap();
    drop(ours);
    let (mut holder, mut screen, mut others) = (Connection::over(theirs), Screen::default(), Vec::new());
    while let Ok(message) = holder.receive() {
        match message {
            FromHolder::Frame(frame) => screen.apply(frame),
            FromHolder::Snapshot(look) => assert_eq!(look.screen.head.size, Size::new(40, 5)),
            other => others.push(other),
        }
    }
    assert_eq!(screen.text().trim_end(), "one two\ngot one two 日本");
    use FromHolder::*;
    let expected = [
        Hello { version: 1 },
        Selected(None),
        Found(false),
        Typing { accepted: false },
        Bell,
        Exited { code: 7 },
    ];
    assert!(expected.iter().all(|message| others.contains(message)), "{others:?}");
}

fn check(fixture: &Path) {
    let (rig, read) = (open(fixture), |name: &str| fs::read(fixture.join(name)).unwrap());
    for line in read("answers.jsonl").lines() {
        let [question, then]: [Value; 2] = serde_json::from_str(&line.unwrap()).unwrap();
        assert_holds(&ask(&rig, &question), &then, &format!("{} {question}", fixture.display()));
    }
    assert_eq!(rig.agent("Cy")["last_message"], "From the spool");
    assert_eq!(rig.json(&["task", "add", "Next"])["title"], "Next");
    assert_eq!(rig.json(&["status"])["problems"], json!([]));
    check_replies(&read("from-holder.bin"));
    check_replies(&converse(&rig, &read("to-holder.bin")));
}

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")
}

#[test]
fn every_released_format_is_read_whole() {
    let folders = Vec::from_iter(fs::read_dir(fixtures()).unwrap().map(|entry| entry.unwrap().path()));
    assert!(!folders.is_empty());
    folders.iter().for_each(|folder| check(folder));
}

#[test]
fn a_released_database_gets_the_schema_of_a_new_one() {
    let schema = |rig: Rig| {
        rig.ok(&["task", "list"]);
        rig.ok(&["shutdown"]);
        let database = rusqlite::Connection::open(rig.state.join("bridgeview.db")).unwrap();
        let sql = "SELECT concat_ws(' ', o.name, c.cid, c.name, c.type, c.\"notnull\", c.dflt_value, c.pk, iif(o.type = 'index', o.sql, ''))
            FROM sqlite_schema o LEFT JOIN pragma_table_info(o.name) c ORDER BY 1";
        let mut rows = database.prepare(sql).unwrap();
        rows.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect::<Vec<String>>()
    };
    assert_eq!(schema(open(&fixtures().join("format-3"))), schema(Rig::new()));
}

/// `BRIDGEVIEW_TEST_FIXTURE` names a new folder to keep it in.
#[test]
fn a_fixture_of_this_version_can_be_recorded() {
    let rig = Rig::with_repository();
    let fixture = std::env::var_os("BRIDGEVIEW_TEST_FIXTURE").map_or(rig.root.join("fixture"), PathBuf::from);
    record_home(&rig, &fixture.join("home"));
    fs::remove_dir_all(&rig.project).unwrap();
    let reader = open(&fixture);
    let line = |question: &Value| format!("{}\n", json!([question, ask(&reader, question)]));
    fs::write(
        fixture.join("answers.jsonl"),
        questions().as_array().unwrap().iter().map(line).collect::<String>(),
    )
    .unwrap();
    let said = viewer_messages();
    fs::write(fixture.join("from-holder.bin"), converse(&reader, &said)).unwrap();
    fs::write(fixture.join("to-holder.bin"), said).unwrap();
    check(&fixture);
}

fn record_home(rig: &Rig, home: &Path) {
    rig.configure(CONFIG);
    rig.work("Ada", "echo three >c.txt", &[]);
    rig.assessment("Ada");
    rig.ok(&["complete", "Ada"]);
    rig.assert_nothing_is_left_over();
    rig.work("Bo", "echo four >d.txt #", &[]);
    rig.assessment("Bo");
    until("its evidence is collected", || rig.agent("Bo")["evidence"].is_object().then_some(()));
    for command in
        [&["turns", "Bo"][..], &["diff", "Bo"], &["viewed", "Bo"], &["comment", "Bo", "d.txt:1", "Why?"]]
    {
        rig.ok(command);
    }
    rig.ok(&["pause", "Bo"]);
    rig.wait("Bo", "paused");
    rig.ok(&["task", "add", "Épic", "--type", "epic"]);
    rig.ok(&[
        "task", "add", "Child", "--parent", "shop-3", "--after", "shop-2", "--label", "ui", "--files",
        "src/**",
    ]);
    rig.ok(&["task", "comment", "shop-4", "A remark"]);
    let cy = rig.script(
        "Cy",
        r#"bridgeview task add Proposed; bridgeview ask Which? --option A B; until [ -e go ]; do sleep 0.05; done
        printf '\033]7501;state=working\007'
        echo '{"event":"ready"}' | bridgeview hook 1 "$BRIDGEVIEW_HOME" "${BRIDGEVIEW_AGENT%/*}" 1 exec
        bridgeview signal idle --note 'From the spool'; touch said; cat"#,
    );
    rig.ok(&["answer", &rig.decision("question").0, "--choose", "B"]);
    rig.wait_for_text("Cy", "B");
    ask(
        rig,
        &json!({ "command": { "add_host": { "number": 0, "name": "box", "destination": "me@box.invalid", "program": null } } }),
    );
    rig.ok(&["shutdown"]);
    fs::write(rig.project.join("go"), "").unwrap();
    rig.wait_for_file("said", "");
    signal(&cy["holder_pid"], Signal::TERM);
    until("its holder has ended", || (!is_running(&cy["holder_pid"])).then_some(()));

    fs::create_dir_all(home).unwrap();
    rig.sh(&format!(r#"cp -R "$BRIDGEVIEW_HOME/spool" "$BRIDGEVIEW_HOME/config.toml" '{}'"#, home.display()));
    let database = rusqlite::Connection::open(rig.state.join("bridgeview.db")).unwrap();
    database.execute_batch("PRAGMA page_size = 512").unwrap();
    database.execute("VACUUM INTO ?", [home.join("bridgeview.db").to_str()]).unwrap();
}

fn viewer_messages() -> Vec<u8> {
    let ((ours, mut theirs), mut said) = (UnixStream::pair().unwrap(), Vec::new());
    let mut holder = Connection::over(ours);
    for message in [
        ToHolder::Watch,
        ToHolder::Resize { size: Size::new(40, 5), cell_pixels: (8, 16) },
        ToHolder::Palette(palette_of(&bridgeview_assets::DARK)),
        ToHolder::Scrollback(100),
        ToHolder::Scroll(Scroll::Bottom),
        ToHolder::Select(Select::Start(Place::default(), Unit::Word)),
        ToHolder::Select(Select::Clear),
        ToHolder::Copy,
        ToHolder::Find { text: "absent".into(), from: FindFrom::End },
        ToHolder::Input(Input::Text("one ".into())),
        ToHolder::Input(Input::Paste("two".into())),
        ToHolder::Type(Typing { id: 1, ..Typing::default() }),
        ToHolder::Snapshot { history: true },
        ToHolder::Input(Input::Key("Enter".parse().unwrap())),
    ] {
        holder.send(&message).unwrap();
    }
    holder.close();
    theirs.read_to_end(&mut said).unwrap();
    said
}
