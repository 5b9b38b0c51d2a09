//! A machine that misbehaves: its disk, its watcher, its clock, and folders that go.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use bridgeview_api::config::palette_of;
use serde_json::{Value, json};

use crate::rig::{BINARY, Guarded, Rig, is_running, until};
use crate::supervision::ECHO;

/// With no command, since each makes the supervisor look.
#[track_caller]
fn wait_for_empty_spool(rig: &Rig) {
    until("the spool is empty", || rig.spooled().is_empty().then_some(()));
}

#[test]
#[ignore = "needs a mount namespace"]
fn a_full_disk_is_named_ends_no_agent_and_loses_nothing_that_was_stored() {
    let mut rig = Rig::new();
    rig.enter_namespace();
    rig.sh(r#"mount -t tmpfs -o size=8m none "$BRIDGEVIEW_HOME"; ln -s "$HOME" "$BRIDGEVIEW_HOME/bin""#);
    rig.ok(&["task", "add", "Stored"]);
    let ada = rig.script("Ada", r#"read go; bridgeview signal review; printf '\033]7501;state=working\007'
        echo '{}' | bridgeview hook 1 "$BRIDGEVIEW_HOME" "${BRIDGEVIEW_AGENT%/*}" 1 exec; echo hooked $?; cat"#);
    rig.script("Bo", "bridgeview ask 'Go on?' >answer.txt; cat");
    let (question, _) = rig.decision("question");
    let cy = rig.script("Cy", "read go; exit 7");

    rig.sh(r#"! cat /dev/zero >"$BRIDGEVIEW_HOME/filler""#);
    rig.fails(&["task", "add", &"Refused ".repeat(50)], "disk is full");
    rig.fails(&["answer", &question, "--choose", "no"], "disk is full");
    rig.fails(&["spawn", "shell"], "disk is full");
    rig.ok(&["keys", "Ada", "Enter"]);
    assert!(rig.wait_for_text("Ada", "hooked 0").contains("No space left on device"));
    rig.wait_for_problem("could not be written");
    rig.ok(&["keys", "Cy", "Enter"]);
    until("Cy has ended", || (!is_running(&cy["pid"])).then_some(()));
    rig.kill_supervisor();
    assert_eq!(rig.list(&["agents"]).len(), 3);
    assert_eq!(rig.list(&["decisions"]).len(), 1);

    rig.sh(r#"rm "$BRIDGEVIEW_HOME/filler""#);
    assert_eq!(rig.wait("Cy", "stopped")["exit_code"], 7);
    assert_eq!(rig.wait("Ada", "working")["pid"], ada["pid"]);
    rig.ok(&["answer", &question, "--choose", "yes"]);
    rig.wait_for_file("answer.txt", "yes\n");
    rig.kill_supervisor();
    assert_eq!(Vec::from_iter(rig.list(&["task", "list"]).iter().map(|task| &task["title"])), ["Stored"]);
}

#[test]
fn a_spool_of_100_000_files_is_taken_in_once_and_in_order() {
    const FILES: usize = 100_000;
    let rig = Rig::new();
    let ada = rig.script("Ada", "cat");
    rig.kill_supervisor();
    (0..FILES).for_each(|number| rig.spool_signal(&ada, number));
    // Not `finish`, whose patience is for commands with little to do.
    let events = rig.command(&["events", "--json", "--limit", "200000"]).output().unwrap();
    let events: Vec<Value> = serde_json::from_slice(&events.stdout).unwrap();
    let notes =
        events.iter().filter(|event| event["kind"] == "signalled working").map(|event| &event["detail"]);
    assert!(notes.cloned().eq((0..FILES).map(|number| json!(number.to_string()))));
    wait_for_empty_spool(&rig);
}

#[test]
fn a_long_spool_with_no_supervisor_makes_its_writer_start_one() {
    let rig = Rig::new();
    let ada = rig.script("Ada", "until [ -e go ]; do sleep 0.05; done; bridgeview signal review; cat");
    rig.ok(&["shutdown"]);
    (0..10_000).for_each(|number| rig.spool_signal(&ada, number));
    std::fs::write(rig.project.join("go"), "").unwrap();
    wait_for_empty_spool(&rig);
    assert_eq!(rig.agent("Ada")["stage"], "review");
}

#[cfg(target_os = "linux")]
#[test]
fn a_watcher_that_overflows_misses_nothing() {
    use rustix::process::Signal;

    use crate::rig::signal;

    let rig = Rig::new();
    let ada = rig.script("Ada", "cat");
    let supervisor = &rig.json(&["status"])["supervisor_pid"];
    let room = std::fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
    signal(supervisor, Signal::STOP);
    // Drafts, which are ignored, fill the kernel's queue. It then drops the event that counts.
    for number in 0..room.trim().parse::<usize>().unwrap() {
        std::fs::write(rig.state.join(format!("spool/.{}", number % 2)), "x").unwrap();
    }
    rig.spool_signal(&ada, 1);
    signal(supervisor, Signal::CONT);
    wait_for_empty_spool(&rig);
    assert_eq!(rig.agent("Ada")["stage"], "working");
}

#[test]
#[ignore = "needs a user namespace"]
fn with_no_watcher_the_supervisor_says_so_and_polls() {
    let mut rig = Rig::new();
    rig.enter_namespace();
    // The limit of this namespace alone.
    rig.sh("echo 0 >/proc/sys/user/max_inotify_instances");
    let ada = rig.script("Ada", "cat");
    rig.wait_for_problem("Files cannot be watched");
    rig.spool_signal(&ada, 1);
    wait_for_empty_spool(&rig);
    rig.configure("[[rules]]\nname = 'new'\nstage = 'working'\nnotify = 'Read'");
    rig.wait_for_events("Ada", "rule fired", 1);
}

#[test]
fn a_deleted_project_keeps_its_agents_and_tasks_and_is_not_made_again() {
    let mut rig = Rig::with_repository();
    rig.work("Ada", "echo three >c.txt", &[]);
    rig.assessment("Ada");
    rig.script("Bo", ECHO);
    rig.ok(&["task", "add", "Left over"]);
    let gone = std::mem::replace(&mut rig.project, rig.root.join("tmp"));
    std::fs::remove_dir_all(&gone).unwrap();

    rig.kill_supervisor();
    assert_eq!([rig.list(&["agents", "--all"]).len(), rig.list(&["task", "list", "--all"]).len()], [2, 2]);
    rig.ok(&["send", "Bo", "still there?", "--wait"]);
    for command in [["diff", "Ada"].as_slice(), &["complete", "Ada"], &["assign", "shop-2", "Ada"]] {
        rig.fails(command, "is gone");
    }
    rig.ok(&["stop", "Bo"]);
    rig.wait("Bo", "stopped");
    rig.fails(&["resume", "Bo"], "is gone");
    assert!(!gone.exists());
}

#[test]
#[ignore = "needs tests/run"]
fn a_clock_that_jumps_holds_nothing_up() {
    let mut rig = Rig::new();
    let offset = rig.root.join("offset");
    let jump = |to: &str| {
        std::fs::write(offset.with_extension("new"), to).unwrap();
        std::fs::rename(offset.with_extension("new"), &offset).unwrap();
    };
    jump("+0");
    // Processes share a semaphore that goes with the one that made it, so that one must outlast the others.
    let mut owner =
        rig.program("faketime", &["-m", "now", "sh", "-c", "printenv LD_PRELOAD FAKETIME_SHARED; cat"]);
    let mut owner = Guarded(owner.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    let mut values = BufReader::new(owner.0.stdout.take().unwrap()).lines();
    for name in ["LD_PRELOAD", "FAKETIME_SHARED"] {
        rig.set(name, values.next().unwrap().unwrap());
    }
    rig.set("FAKETIME_TIMESTAMP_FILE", offset.display());
    ["FAKETIME_NO_CACHE", "FAKETIME_DONT_FAKE_MONOTONIC", "NO_FAKE_STAT"]
        .iter()
        .for_each(|name| rig.set(name, 1));
    rig.configure("[[rules]]\nname = 'told'\nstage = 'review'\nnotify = 'Done'\ncooldown = 0");
    ["spool", "waiters"].iter().for_each(|folder| std::fs::create_dir(rig.state.join(folder)).unwrap());
    // By hand, since a client would not pass the variables on.
    let supervisor = Guarded(rig.command(&["supervisor"]).spawn().unwrap());
    until("it listens", || rig.state.join("supervisor.sock").exists().then_some(()));
    rig.script("Ada", &ECHO.replace("bridgeview signal idle; done", "bridgeview signal review; done"));
    rig.script("Bo", "bridgeview ask 'Still there?' >answer.txt; cat");
    let (question, _) = rig.decision("question");

    jump("+10y");
    rig.ok(&["send", "Ada", "ahead", "--wait"]);
    rig.wait_for_events("Ada", "rule fired", 1);
    let last =
        rig.list(&["events"]).pop().unwrap()["at"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert!(last.duration_since(jiff::Timestamp::now()).as_hours() > 80_000, "the clock did not jump");
    // Three timers run across the jump: for a start, for a receipt, and for another look at a draft.
    rig.script("Cy", "cat");
    rig.ok(&["send", "Cy", "never ready"]);
    rig.script("Di", "bridgeview signal idle; cat");
    rig.ok(&["send", "Di", "no receipt"]);
    rig.wait_for_events("Di", "prompt typed", 1);
    rig.ok(&["keys", "Ada", "--text", "x"]);
    rig.ok(&["send", "Ada", "back"]);
    rig.wait_for_reason("Ada", "you ");

    jump("-1d");
    rig.ok(&["keys", "Ada", "Backspace"]);
    rig.wait_for_file("got.txt", "ahead\nback\n");
    rig.wait_for_events("Ada", "rule fired", 2);
    assert_eq!([&rig.decision("startup").1["agent"], &rig.decision("error").1["agent"]], ["Cy", "Di"]);
    rig.ok(&["answer", &question, "--choose", "yes"]);
    rig.wait_for_file("answer.txt", "yes\n");
    assert_eq!(rig.json(&["status"])["supervisor_pid"], supervisor.0.id());
    drop((supervisor, rig));
    owner.0.wait().unwrap();
}

#[test]
fn twenty_clients_that_start_at_once_share_one_supervisor() {
    let rig = Rig::new();
    let start = |_| {
        let script = r#""$0" spawn exec -- cat >/dev/null && "$0" status --json"#;
        rig.program("sh", &["-c", script, BINARY]).stdout(Stdio::piped()).spawn().unwrap()
    };
    let pid = |client: std::process::Child| {
        serde_json::from_slice::<Value>(&client.wait_with_output().unwrap().stdout).unwrap()["supervisor_pid"]
            .clone()
    };
    let mut pids = Vec::from_iter(Vec::from_iter((0..20).map(start)).into_iter().map(pid));
    pids.dedup();
    assert_eq!((pids.len(), rig.list(&["agents"]).len()), (1, 20));
}

#[test]
fn a_holder_whose_supervisor_died_as_it_started_runs_nothing_unseen() {
    let rig = Rig::new();
    let spec = bridgeview_terminal::holder::Spec {
        pane: bridgeview_terminal::Pane::new(rig.state.join("pane")),
        command: vec!["true".into()],
        folder: rig.project.clone(),
        environment: vec![("PATH".into(), "/usr/bin:/bin".into())],
        size: bridgeview_terminal::screen::Size::new(80, 24),
        scrollback: 0,
        palette: palette_of(&bridgeview_assets::DARK),
        notice_interrupts: false,
        watchlist: Default::default(),
    };
    // The pipe's reader is the supervisor, and has ended before the specification is written.
    let script = r#"mkfifo out; true <out & exec >out; wait; printf %s "$1" | "$0" holder"#;
    let given = json!({ "home": rig.state, "agent": "a", "launch": 1, "pane": spec }).to_string();
    let output = rig.program("sh", &["-c", script, BINARY, &given]).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("Broken pipe"), "{output:?}");
    assert_eq!(spec.pane.pids(), None);
}

#[test]
fn logs_and_what_ended_agents_leave_stay_bounded() {
    let rig = Rig::new();
    rig.ok(&["task", "add", "Closed"]);
    rig.ok(&["task", "add", "Open"]);
    for (name, task) in [("Ada", "shop-1"), ("Bo", "shop-2")] {
        rig.script(name, &format!("bridgeview claim {task}"));
        rig.wait(name, "stopped");
    }
    let ada = rig.agent("Ada");
    rig.ok(&["task", "close", "shop-1"]);
    rig.script("Cy", "true");
    rig.wait("Cy", "stopped");
    let live = rig.script("Di", "cat");
    rig.ok(&["shutdown"]);
    let copies = "WITH RECURSIVE n (n) AS (SELECT 1 UNION SELECT n + 1 FROM n WHERE n < 499)
        INSERT INTO agents SELECT n, 'Copy' || n, kind, project, cwd, arguments, launch, build, pid, holder_pid, task,
            position, life, details FROM n, agents WHERE name = 'Cy'";
    rusqlite::Connection::open(rig.state.join("bridgeview.db")).unwrap().execute_batch(copies).unwrap();
    std::fs::write(rig.state.join("supervisor.log"), vec![b'\n'; 2 << 20]).unwrap();
    (0..210).for_each(|number| std::fs::write(rig.state.join(format!("spool/{number}")), "junk").unwrap());

    until("the oldest is forgotten", || (rig.list(&["agents", "--all"]).len() == 502).then_some(()));
    rig.fails(&["explain", "Ada"], "no agent");
    assert!(!rig.state.join("panes").join(ada["id"].as_str().unwrap()).exists());
    let closed = rig.json(&["task", "show", "shop-1"]);
    assert_eq!([&closed["status"], &closed["agent"], &rig.agent("Bo")["task"]], ["closed", "Ada", "shop-2"]);
    assert!(is_running(&live["pid"]));
    assert_eq!(std::fs::read_dir(rig.state.join("set-aside")).unwrap().count(), 200);
    assert!(rig.state.join("supervisor.log").metadata().unwrap().len() < 1 << 20);
}

#[test]
fn a_person_can_answer_in_a_pane_of_a_supervisor_that_an_agent_started() {
    let rig = Rig::new();
    let follow = "until [ -e go ]; do sleep 0.05; done; bridgeview events --follow >events.txt";
    rig.script("Ada", follow);
    rig.script("Bo", "bridgeview ask 'Go on?' >answer.txt; cat");
    let (question, _) = rig.decision("question");
    rig.ok(&["shutdown"]);
    std::fs::write(rig.project.join("go"), "").unwrap();
    until("Ada has a supervisor", || rig.read("events.txt").filter(|events| !events.is_empty()));
    rig.ok(&["spawn", "shell", "--name", "Mine"]);
    rig.enter("Mine", &format!("bridgeview answer {question} --choose yes"));
    rig.wait_for_file("answer.txt", "yes\n");
}
