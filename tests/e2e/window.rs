//! The real window under Xvfb, at its default size of 1440 by 900.

use rustix::process::Signal;

use crate::rig::display::{Display, Window};
use crate::rig::{Rig, is_running, signal, until};
use crate::supervision::ECHO;

/// On the board.
const FIRST_TASK: (i32, i32) = (100, 855);
const FIRST_IDLE_CARD: (i32, i32) = (310, 150);

#[test]
#[ignore = "needs tests/run"]
fn the_main_job_with_real_claude_code() {
    let mut rig = Rig::with_claude(true);
    let _display = Display::start(&mut rig);
    rig.configure("[agent]\narguments = ['--permission-mode', 'manual']");
    let window = Window::open(&rig);

    // Four agents and a shell, from the composer.
    window.keys("ctrl+shift+n alt+4 Return ctrl+shift+n ctrl+Return");
    let agents = until("five are ready", || {
        Some(rig.list(&["agents"]))
            .filter(|agents| agents.iter().filter(|agent| agent["stage"] == "idle").count() == 5)
    });
    assert_eq!(
        agents.iter().map(|agent| agent["kind"].as_str().unwrap()).collect::<Vec<_>>(),
        ["claude", "claude", "claude", "claude", "shell"]
    );
    let first = agents[0]["name"].as_str().unwrap();

    window.keys("ctrl+shift+t");
    window.type_text("Make the file\tPlease MOCK_BASH now\n");
    until("the task is added", || rig.list(&["task", "ready"]).pop());
    window.keys("ctrl+shift+b");
    window.wait_for_layout("view", |view| view == "Board");
    window.drag(FIRST_TASK, FIRST_IDLE_CARD);
    assert_eq!(rig.wait(first, "working,needs_input")["task"], "shop-1");

    let (id, decision) = rig.decision("permission");
    assert_eq!(decision["text"], "touch made.txt");
    assert!(rig.model_received().contains(&"Task shop-1: Make the file\n\nPlease MOCK_BASH now".into()));
    assert!(rig.list(&["events"]).iter().any(|event| event["agent"] == first && event["stage"] == "working"));
    window.wait_for_title("Bridgeview (1)");
    window.keys("ctrl+shift+j");
    window.answer("1", &id);
    rig.wait_for_file("made.txt", "");
    rig.wait(first, "review");

    window.keys("ctrl+shift+5");
    window.type_text("echo typed >typed.txt\n");
    rig.wait_for_file("typed.txt", "typed\n");

    // Window and supervisor die together, and a question is asked while both are dead.
    window.type_text("echo entered >entered.txt; until [ -e go ]; do sleep 0.05; done; bridgeview ask 'Still there?' --option Yes >answer.txt\n");
    // The line's echo shows before Return has left the window.
    rig.wait_for_file("entered.txt", "entered\n");
    rig.ok(&["task", "close", "shop-1"]);
    drop(window);
    rig.kill_supervisor();
    std::fs::write(rig.project.join("go"), "").unwrap();
    until("the question is spooled", || {
        rig.spooled().into_iter().find(|file| std::fs::read_to_string(file).unwrap().contains("Still there?"))
    });
    assert!(agents.iter().all(|agent| is_running(&agent["pid"])));

    let window = Window::open(&rig);
    window.wait_for_title("Bridgeview (1)");
    window.keys("ctrl+shift+j");
    window.answer("1", &rig.decision("question").0);
    rig.wait_for_file("answer.txt", "Yes\n");
    window.keys("ctrl+shift+1");
    window.type_text("one more thing");
    rig.wait_for_text(first, "one more thing");
    window.keys("Return");
    rig.wait_for_model("one more thing");
    assert!(
        rig.list(&["agents"]).iter().map(|agent| &agent["pid"]).eq(agents.iter().map(|agent| &agent["pid"]))
    );
}

#[test]
#[ignore = "needs tests/run"]
fn tasks_and_panes_are_dragged_in_the_grid_and_the_layout_survives() {
    let mut rig = Rig::new();
    let _display = Display::start(&mut rig);
    rig.configure(&format!("[agent]\nkind = 'exec'\narguments = ['sh', '-c', {}]", serde_json::json!(ECHO)));
    for name in ["Ada", "Bo", "Cy"] {
        rig.script(name, ECHO);
        rig.ok(&["task", "add", &format!("For {name}")]);
    }
    let window = Window::open(&rig);
    let (columns, rows) = window.wait_for_pane("Ada");
    assert!(columns >= 60);
    let first_of = |tasks: i32| (100, 882 - 27 * tasks);

    window.drag(first_of(3), (900, 96));
    assert_eq!(until("Bo has it", || rig.agent("Bo")["task"].as_str().map(str::to_owned)), "shop-1");
    rig.wait_for_file("got.txt", "Task shop-1: For Ada\n");
    window.drag(first_of(2), (900, 700));
    let fresh = until("the empty slot starts an agent", || rig.list(&["agents"]).get(3).cloned());
    assert_eq!(fresh["task"], "shop-2");
    window.wait_for_pane(fresh["id"].as_str().unwrap());

    window.drag((600, 96), (900, 300));
    until("the panes have swapped", || (rig.list(&["agents"])[0]["name"] == "Bo").then_some(()));
    window.drag((400, 475), (400, 640));
    window.wait_for_layout("splits", |splits| splits["2x2"][1][0].as_f64().is_some_and(|split| split > 0.65));
    let taller =
        until("the pane is taller", || Some(rig.pane_size("Ada")).filter(|size| size.1 >= rows + 10));

    window.keys("ctrl+shift+2 ctrl+shift+Return");
    until("it is zoomed", || (rig.pane_size("Ada").0 > columns + 50).then_some(()));
    window.wait_for_layout("view", |view| view == "Agent");
    drop(window);
    let window = Window::open(&rig);
    window.keys("ctrl+shift+b");
    window.wait_for_layout("view", |view| view == "Board");
    window.keys("g");
    until("the dragged size is back", || (rig.pane_size("Ada") == taller).then_some(()));
}

#[test]
#[ignore = "needs tests/run"]
fn the_demo_runs_scripted_agents_and_cleans_up_however_it_ends() {
    let mut rig = Rig::new();
    let _display = Display::start(&mut rig);
    rig.unlink_binary();
    rig.save_claude("own", &[rig.prompt("Count the walruses")]);
    let window = Window::of(&rig, rig.command(&["demo"]), "^Bridgeview");
    window.wait_for_title("Bridgeview (7)");
    let scratch = || {
        rig.root
            .join("tmp")
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .find(|path| path.to_string_lossy().contains("bridgeview-demo"))
    };
    let listed = rig
        .command(&["agents", "--all", "--json"])
        .env("BRIDGEVIEW_HOME", scratch().unwrap().join("home"))
        .output()
        .unwrap();
    let agents: Vec<serde_json::Value> = serde_json::from_slice(&listed.stdout).unwrap();
    let count = |stage: &str| agents.iter().filter(|agent| agent["stage"] == stage).count();
    assert_eq!((agents.len(), count("needs_input"), count("review")), (20, 4, 3));

    let mut history = rig.command(&["history", "--all"]);
    let history = history
        .env("BRIDGEVIEW_HOME", scratch().unwrap().join("home"))
        .env("HOME", scratch().unwrap())
        .output()
        .unwrap();
    let history = String::from_utf8(history.stdout).unwrap();
    assert!(history.contains("Fix tax rounding") && !history.contains("walruses"), "{history}");

    signal(&window.process.0.id().into(), Signal::KILL);
    until("its folder is gone", || scratch().is_none().then_some(()));
    assert!(!agents.iter().any(|agent| is_running(&agent["pid"])));
    assert!(rig.state.read_dir().unwrap().next().is_none(), "the user's own state is untouched");
}

#[test]
#[ignore = "needs tests/run"]
fn a_missing_driver_or_server_is_named_with_its_remedy() {
    let mut rig = Rig::new();
    let display = Display::start(&mut rig);
    rig.set("WGPU_BACKEND", "vulkan");
    rig.set("VK_DRIVER_FILES", "/nonexistent");
    rig.fails(&[], "mesa-vulkan-drivers");
    drop(display);
    rig.fails(&[], "cannot open the display");
}

#[test]
#[ignore = "needs tests/run"]
fn work_is_commented_on_and_approved_by_keyboard_alone() {
    let mut rig = Rig::with_repository();
    let _display = Display::start(&mut rig);
    rig.configure("[workflow]\ncheck = 'grep -q better a.txt'");
    rig.work("Ada", "echo worse >a.txt", &[]);
    assert_eq!(rig.assessment("Ada")["passed"], false);
    let window = Window::open(&rig);
    window.keys("v");
    window.wait_for_diff();
    window.keys("End c 4 2 Return shift+c");
    let sent = until("the comment has arrived", || {
        rig.read("../home/prompts").filter(|sent| sent.contains("a.txt:1 > worse 42"))
    });
    assert!(sent.lines().skip(1).all(|prompt| prompt.starts_with("Review comments")), "{sent}");
    window.wait_for_layout("tab", |tab| tab == "Changes");
    drop(window);
    rig.ok(&["send", "Ada", "DO echo better >a.txt", "--wait"]);
    rig.wait_for_field("Ada", "stage", "review");
    until("the check passes", || (rig.agent("Ada")["assessment"]["passed"] == true).then_some(()));
    let window = Window::open(&rig);
    window.wait_for_diff();
    window.keys("y Return");
    rig.assert_nothing_is_left_over();
    assert_eq!(
        (rig.commits(), rig.read("a.txt")),
        (vec!["Start".into(), "shop-1: Work of Ada".into()], Some("better\n".into()))
    );
}

#[test]
#[ignore = "needs tests/run"]
fn the_work_of_real_claude_code_is_approved_in_the_window_onto_a_branch_that_is_picked() {
    let mut rig = Rig::with_repository();
    rig.add_claude(true);
    let _display = Display::start(&mut rig);
    rig.configure("[workflow]\ncheck = 'test -e made.txt'");
    rig.script_file(".git/hooks/commit-msg", r#"echo 'Seen-by: hook' >>"$1""#);
    rig.sh("git switch -qc feature; git commit -q --allow-empty -m Feature");
    rig.ok(&["task", "add", "Make the file", "--description", "Please MOCK_BASH now"]);
    rig.ok(&[
        "spawn",
        "claude",
        "--name",
        "Ada",
        "--task",
        "shop-1",
        "--",
        "--permission-mode",
        "acceptEdits",
    ]);
    rig.wait("Ada", "review");
    assert_eq!(rig.assessment("Ada")["passed"], true);
    rig.sh("git switch -q main; git branch release; git branch -qD feature");

    let window = Window::open(&rig);
    window.keys("v");
    window.wait_for_diff();
    window.open_dialog("y");
    window.type_text("rele\n");
    window.keys("Return");
    rig.wait("Ada", "complete");
    assert_eq!(
        rig.sh("git log -1 --format=%B --name-only release | grep .; git log --format=%s release^"),
        "shop-1: Make the file\nSeen-by: hook\nmade.txt\nStart"
    );
}

#[test]
#[ignore = "needs tests/run"]
fn a_session_is_searched_for_handed_off_and_resumed_by_keyboard_alone() {
    let mut rig = Rig::new();
    let _display = Display::start(&mut rig);
    rig.script_on_path("claude", r#"shift 2; echo "$*" >>runs; read end"#);
    rig.save_claude("wanted", &[rig.prompt("Count the walruses")]);
    rig.save_claude("other", &[rig.prompt("Something else")]);
    let window = Window::open(&rig);
    window.keys("ctrl+shift+y slash");
    window.type_text("walrus");
    window.keys("Return");
    // Until the answers have come, these keys save nothing, or another session's handoff.
    let recall = until("its handoff is saved", || {
        window.act("key f sleep 1 key ctrl+s sleep 0.5 key Escape");
        rig.read(".bridgeview/recall/recall.md").filter(|text| text.contains("walruses"))
    });
    assert!(!recall.contains("Something else"));
    window.keys("Return");
    rig.wait_for_file("runs", "--resume wanted\n");
    window.wait_for_layout("view", |view| view == "Grid");
}

#[test]
#[ignore = "needs tests/run"]
fn on_wayland_a_pane_is_drawn_and_takes_keys() {
    let mut rig = Rig::new();
    let _display = Display::start(&mut rig);
    rig.script("Ada", "read -r line; echo \"$line\" >typed; cat");
    // Weston shows its one output in an X window, which is how keys get in.
    let options = [
        "--backend=x11-backend.so",
        "--use-pixman",
        "--shell=kiosk-shell.so",
        "--socket=wayland",
        "--no-config",
    ];
    let mut weston = rig.program("weston", &options);
    weston.stderr(std::process::Stdio::null());
    let compositor = Window::of(&rig, weston, "Weston");
    until("it listens", || rig.root.join("tmp/wayland").exists().then_some(()));
    let window = rig.command(&[]).env_remove("DISPLAY").env("WAYLAND_DISPLAY", "wayland").spawn();
    let _window = crate::rig::Guarded(window.unwrap());
    compositor.wait_for_pane("Ada");
    // Keys go nowhere until the compositor has shown the first frame.
    until("a key arrives", || {
        compositor.keys("ctrl+shift+1 0");
        rig.ok(&["screen", "Ada"]).contains('0').then_some(())
    });
    compositor.keys("ctrl+u");
    compositor.type_text("On Wayland\n");
    rig.wait_for_file("typed", "On Wayland\n");
}
