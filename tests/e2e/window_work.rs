//! A day's work in the real window: starting an agent, reading its plan and trying its result.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::json;

use crate::rig::display::{Display, Window};
use crate::rig::{Rig, until};

#[test]
#[ignore = "needs tests/run"]
fn a_prompt_becomes_a_real_agent_in_its_own_worktree_with_one_chord_the_text_and_enter() {
    let mut rig = Rig::with_repository();
    rig.add_claude(true);
    let _display = Display::start(&mut rig);
    rig.configure("[agent]\narguments = ['--permission-mode', 'acceptEdits']");
    let window = Window::open(&rig);
    window.keys("ctrl+shift+n");
    window.type_text("Please MOCK_BASH now\nPlease add a test");
    let agent =
        until("it has done the task", || rig.list(&["agents"]).pop().filter(|it| it["stage"] == "review"));
    let name = agent["name"].as_str().unwrap();
    assert!(agent["worktree"]["branch"].as_str().unwrap().starts_with("bridgeview/please-mock-bash-now-"));
    assert_eq!((rig.diff_paths(name), rig.read("made.txt")), (vec!["made.txt".to_owned()], None));
    rig.wait_for_text(name, "Please add a test");
    assert!(!rig.model_received().concat().contains("Please add") && rig.list(&["task", "list"]).len() == 1);
}

#[test]
#[ignore = "needs tests/run"]
fn a_long_plan_of_real_claude_code_is_read_commented_on_and_approved_by_keyboard() {
    let mut rig = Rig::with_claude(true);
    let _display = Display::start(&mut rig);
    rig.start_claude("plan");
    rig.ok(&["send", "Ada", "MOCK_PLAN LONG"]);
    let (id, _) = rig.decision("plan");
    let window = Window::open(&rig);
    window.wait_for_title("Bridgeview (1)");
    window.keys("ctrl+shift+j z j j j c");
    window.type_text("Not 1 table\n");
    window.keys("End");
    window.answer("1", &id);
    rig.wait_for_model("approved your plan");
    rig.wait_for_model("> orders | rewrite\nNot 1 table");
}

#[test]
#[ignore = "needs tests/run"]
fn two_agents_dev_servers_run_at_once() {
    let mut rig = Rig::with_repository();
    let _display = Display::start(&mut rig);
    rig.add_python();
    rig.configure("[workflow]\nrun = 'python3 -m http.server --bind 127.0.0.1 $BRIDGEVIEW_PORT'");
    let names = ["Ada", "Bo"];
    names.iter().for_each(|name| drop(rig.work(name, &format!("printf {name} >index.html"), &[])));
    let page_of = |name: &str| {
        let mut server = TcpStream::connect(("127.0.0.1", rig.agent(name)["port"].as_u64()? as u16)).ok()?;
        server.write_all(b"GET / HTTP/1.0\r\n\r\n").ok()?;
        let mut reply = String::new();
        server.read_to_string(&mut reply).ok()?;
        Some(reply.lines().last()?.to_owned())
    };
    let window = Window::open(&rig);
    for (name, number) in names.into_iter().zip(1..) {
        window.keys(&format!("ctrl+shift+g ctrl+shift+{number} ctrl+shift+d shift+g"));
        until("its server answers", || page_of(name));
    }
    assert_eq!(names.map(|name| page_of(name).unwrap()), names);
}

#[test]
#[ignore = "needs tests/run"]
fn keys_typed_ahead_reach_the_composers_menus_and_then_a_pane_that_starts_slowly() {
    let mut rig = Rig::with_repository();
    let _display = Display::start(&mut rig);
    rig.script_on_path("claude", "exec cat");
    rig.script_file(".git/hooks/post-checkout", r#"until [ -e "$HOME/go" ]; do sleep 0.05; done"#);

    let window = Window::open(&rig);
    window.open_dialog("ctrl+shift+n");
    window.keys("--delay 0 alt+c Down Up Return alt+m");
    window.type_text("zeta\n\nthen add a test");
    let agent = until("it is launching", || rig.list(&["agents"]).pop());
    rig.write_in_home("go", "");
    let name = agent["name"].as_str().unwrap();
    assert_eq!(agent["arguments"], json!(["--model", "zeta"]));
    rig.wait_for_text(name, "then add a test");
}
