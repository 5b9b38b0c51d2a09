//! Signals, questions and prompts, and what outlives which process.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::rig::{BINARY, Guarded, Rig, is_running, signal, until};

pub const ECHO: &str = r#"bridgeview signal idle; while read -r line; do bridgeview signal working; printf '%s\n' "$line" >>got.txt; bridgeview signal idle; done"#;

#[test]
fn any_program_takes_part_through_signal_and_ask() {
    let rig = Rig::new();
    let spawned = rig.script("Ada", r#"
        bridgeview whoami >me.txt
        bridgeview signal working --note Thinking; read go
        bridgeview ask 'Which ones?' --option A B C --multiple >answer.txt
        bridgeview ask --kind permission 'rm -r build' 2>denied.txt || bridgeview signal review --note Done; read go; exit 7"#);
    for field in [
        "id",
        "name",
        "kind",
        "stage",
        "activity",
        "source",
        "task",
        "cwd",
        "pid",
        "holder_pid",
        "session_id",
        "exit_code",
        "project",
        "host",
    ] {
        assert!(spawned.get(field).is_some(), "{field}");
    }
    let agent = rig.wait("ada", "working");
    assert_eq!([&agent["activity"], &agent["source"], &agent["doing"]], ["running", "signal", "Thinking"]);
    assert_eq!(rig.read("me.txt").unwrap(), "Ada\n");
    rig.fails(&["wait", "Ada", "--stage", "review,stopped", "--timeout", "0"], "Ada is working");

    rig.ok(&["keys", "Ada", "Enter"]);
    let (id, decision) = rig.decision("question");
    assert_eq!(decision["questions"][0]["options"], json!(["A", "B", "C"]));
    rig.ok(&["answer", &id, "--choose", "a", "--choose", "$(else)"]);
    rig.wait_for_file("answer.txt", "A\n$(else)\n");
    rig.ok(&["answer", &rig.decision("permission").0, "--deny", "--reason", "keep it"]);
    assert_eq!(rig.decision("review").1["text"], "Done");
    assert_eq!(rig.read("denied.txt").unwrap(), "bridgeview: denied: keep it\n");

    rig.ok(&["keys", "Ada", "Enter"]);
    assert_eq!(rig.wait("Ada", "stopped")["exit_code"], 7);
    assert_eq!(
        [["agents"].as_slice(), &["agents", "--all"], &["decisions"]].map(|command| rig.list(command).len()),
        [0, 1, 0]
    );
    rig.fails(&["wait", "Ada", "--stage", "idle"], "Ada is stopped");
    assert!(rig.ok(&["explain", "Ada"]).contains("signalled review"));
}

#[test]
fn terminal_reports_move_any_program_on_the_board() {
    let rig = Rig::new();
    rig.script("Ada", r"for state in working blocked:kind=permission:msg=ZGVwbG95 working done; do printf '\033]7501;state=%s\007' $state; read go; done; cat");
    assert_eq!(rig.wait("Ada", "working")["source"], "terminal");
    rig.ok(&["keys", "Ada", "Enter"]);
    let (id, decision) = rig.decision("permission");
    assert_eq!(decision["text"], "deploy");
    rig.fails(&["answer", &id, "--allow"], "only be answered in the agent's pane");
    rig.ok(&["keys", "Ada", "Enter", "Enter"]);
    assert_eq!(rig.wait("Ada", "idle")["unread"], true);
}

#[test]
fn a_question_asked_with_no_supervisor_is_queued_and_takes_one_answer() {
    let rig = Rig::new();
    let agent = rig.script(
        "Ada",
        "until [ -e go ]; do sleep 0.05; done; bridgeview ask 'Anybody there?' >answer.txt; cat",
    );
    rig.kill_supervisor();
    std::fs::write(rig.project.join("go"), "").unwrap();
    let file = until("the question is spooled", || rig.spooled().pop());
    let record = std::fs::read(&file).unwrap();
    let (id, _) = rig.decision("question");

    // As if that supervisor had died between its commit and removing the file.
    rig.kill_supervisor();
    std::fs::write(file, record).unwrap();
    assert_eq!((rig.list(&["decisions"]).len(), rig.count_events("Ada", "asked")), (1, 1));

    let racers: Vec<_> = (0..6)
        .map(|number| {
            rig.command(&["answer", &id, "--choose", &number.to_string()])
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap()
        })
        .collect();
    let outputs: Vec<_> = racers.into_iter().map(|racer| racer.wait_with_output().unwrap()).collect();
    let winners: Vec<_> = (0..6).filter(|number| outputs[*number].status.success()).collect();
    assert_eq!(winners.len(), 1);
    assert_eq!(
        outputs
            .iter()
            .filter(|output| String::from_utf8_lossy(&output.stderr).contains("already answered"))
            .count(),
        5
    );
    rig.wait_for_file("answer.txt", &format!("{}\n", winners[0]));
    assert_eq!(rig.agent("Ada")["pid"], agent["pid"]);
}

#[test]
fn a_question_goes_with_its_asker_and_an_asker_with_its_pane() {
    let rig = Rig::new();
    let agent = rig
        .script("Ada", "trap '' HUP; for turn in 1 2; do bridgeview ask $turn & echo $! >asker; wait; done");
    let asker = || until("its pid is known", || rig.read("asker")?.trim().parse::<Value>().ok());
    rig.decision("question");
    let first = asker();
    signal(&first, Signal::KILL);
    until("only the second is open", || {
        (rig.list(&["decisions"]).iter().map(|decision| &decision["text"]).eq([&json!("2")])
            && asker() != first)
            .then_some(())
    });

    let bystander = rig.script("Bo", "cat");
    signal(&agent["holder_pid"], Signal::KILL);
    assert_eq!(rig.wait("Ada", "stopped")["exit_code"], Value::Null);
    until("the asker has ended", || (!is_running(&asker())).then_some(()));
    assert!(rig.list(&["decisions"]).is_empty() && is_running(&bystander["pid"]));
}

#[test]
fn prompts_arrive_in_order_as_text_and_only_when_ready() {
    let rig = Rig::new();
    rig.script("Ada", &format!("read go; {ECHO}"));
    rig.ok(&["send", "Ada", "one\ntwo"]);
    let queued = rig.json(&["send", "Ada", "/quit \x1b[A\x03"]);
    assert_eq!(queued["state"], "queued");
    rig.wait_for_reason("Ada", "ready");
    rig.ok(&["keys", "Ada", "Enter"]);
    std::fs::write(rig.project.join("prompt.txt"), "\u{feff}from\r\nstdin\r\n").unwrap();
    let stdin = std::fs::File::open(rig.project.join("prompt.txt")).unwrap();
    assert!(rig.command(&["send", "Ada", "-", "--wait"]).stdin(stdin).output().unwrap().status.success());
    rig.wait_for_file("got.txt", "one two\nMessage: /quit ␛[A␃\nfrom stdin\n");
}

#[test]
fn a_dialog_that_opens_while_a_prompt_is_typed_gets_no_enter() {
    let rig = Rig::new();
    rig.script("Ada", r"stty raw -echo; printf '\033]7501;state=idle\007'; dd bs=1 count=1 2>/dev/null; printf '\033]7501;state=blocked\007'; cat >rest.txt");
    rig.fails(&["send", "Ada", "yes", "--wait"], "Enter was not pressed");
    rig.ok(&["keys", "Ada", "--text", "."]);
    rig.wait_for_file("rest.txt", "es.");
}

#[test]
fn a_signal_while_a_prompt_is_typed_withholds_its_enter_too() {
    let rig = Rig::new();
    rig.script("Ada", "stty raw -echo; bridgeview signal idle; dd bs=1 count=1 2>/dev/null >&2; bridgeview signal needs_input; cat >rest.txt");
    rig.fails(&["send", "Ada", "yes", "--wait"], "Enter was not pressed");
    rig.ok(&["keys", "Ada", "--text", "."]);
    rig.wait_for_file("rest.txt", "es.");
}

#[test]
fn a_prompt_with_no_receipt_needs_a_person_and_holds_the_next_back() {
    let rig = Rig::new();
    rig.script(
        "Ada",
        &format!(
            "bridgeview signal idle; read swallowed; {}",
            ECHO.replacen("bridgeview signal idle;", "", 1)
        ),
    );
    let first = rig.json(&["send", "Ada", "- one"])["id"].to_string();
    rig.ok(&["send", "Ada", "two"]);
    rig.decision("error");
    assert_eq!(
        (&rig.agent("Ada")["prompts"][0]["state"], rig.read("got.txt")),
        (&json!("unconfirmed"), None)
    );
    rig.ok(&["cancel", &first]);
    rig.wait_for_file("got.txt", "two\n");
}

#[test]
fn an_agent_cannot_answer_or_type_and_an_outsider_cannot_signal() {
    let mut rig = Rig::new();
    rig.script("Ada", "bridgeview ask 'May I?'");
    let (id, _) = rig.decision("question");
    let bo = rig.script("Bo", &format!("unset BRIDGEVIEW_AGENT; bridgeview answer {id} --choose yes; bridgeview keys Ada Enter; echo end; cat"));
    assert_eq!(rig.wait_for_text("Bo", "end").matches("refused from inside the agent Bo").count(), 2);

    rig.fails(&["signal", "review"], "only inside a Bridgeview pane");
    rig.set("BRIDGEVIEW_AGENT", format!("{}/1", bo["id"].as_str().unwrap()));
    for command in [["signal", "review"], ["ask", "Who am I?"]] {
        rig.fails(&command, "does not run in");
    }
    assert_eq!(rig.list(&["decisions"]).len(), 1);
}

#[test]
fn events_are_followed_across_supervisors_with_no_gap() {
    let rig = Rig::new();
    rig.ok(&["task", "add", "One"]);
    let mut follower = Guarded(rig.command(&["events", "--follow"]).stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(follower.0.stdout.take().unwrap()).lines();
    let mut next =
        || serde_json::from_str::<Value>(&lines.next().unwrap().unwrap()).unwrap()["detail"].clone();
    assert_eq!(next(), "One");
    rig.ok(&["task", "add", "Two"]);
    assert_eq!(next(), "Two");
    rig.kill_supervisor();
    rig.ok(&["task", "add", "Three"]);
    assert_eq!(next(), "Three");
}

#[test]
fn the_supervisor_keeps_its_home_private_and_leaves_when_idle() {
    let rig = Rig::new();
    let pid = &rig.json(&["status"])["supervisor_pid"];
    assert_eq!(rig.state.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    until("it has left", || (!is_running(pid)).then_some(()));
}

#[test]
fn a_pane_that_is_ending_by_itself_can_be_stopped() {
    let rig = Rig::new();
    let agent = rig.script("Ada", "cat");
    rig.ok(&["shutdown"]);
    signal(&agent["pid"], Signal::KILL);
    until("its holder has gone", || (!is_running(&agent["holder_pid"])).then_some(()));
    // A holder's last instant: the socket is gone, the lock is held, and the exit has not been read.
    let (exit, aside) = (rig.spooled().pop().unwrap(), rig.root.join("exit"));
    std::fs::rename(&exit, &aside).unwrap();
    let lock = rig.pane(&agent).lock().take().unwrap();

    let mut stop = Guarded(rig.command(&["stop", "Ada"]).stdout(Stdio::null()).spawn().unwrap());
    rig.wait_for_events("Ada", "stop requested", 1);
    std::fs::rename(aside, exit).unwrap();
    drop(lock);
    assert_eq!(rig.wait("Ada", "stopped")["exit_code"], 137);
    assert!(stop.0.wait().unwrap().success());
}

#[test]
fn a_shutdown_ends_even_a_pane_that_cannot_be_reached() {
    let rig = Rig::new();
    let agents = rig.list(&["spawn", "exec", "--count", "8", "--", "cat"]);
    let socket = rig.state.join(format!("panes/{}/1/socket", agents[0]["id"].as_str().unwrap()));
    std::fs::remove_file(socket).unwrap();
    rig.ok(&["shutdown", "--agents"]);
    assert_eq!(rig.list(&["agents"]).len(), 0);
    until("all have ended", || agents.iter().all(|agent| !is_running(&agent["pid"])).then_some(()));
}

#[test]
fn a_newer_binary_replaces_the_supervisor_and_ends_no_agent() {
    let rig = Rig::new();
    let older = rig.root.join("older");
    assert!(
        rig.program(
            "sh",
            &["-c", r#"cp "$0" "$1" && touch -t 202001010000 "$1""#, BINARY, older.to_str().unwrap()]
        )
        .status()
        .unwrap()
        .success()
    );
    rig.unlink_binary();
    let run_older = |arguments: &[&str]| {
        serde_json::from_slice::<Value>(
            &rig.program(older.to_str().unwrap(), arguments).output().unwrap().stdout,
        )
        .unwrap()
    };
    let agent = run_older(&["--json", "spawn", "exec", "--name", "Ada", "--", "sh", "-c", ECHO]);
    let asker =
        run_older(&["--json", "spawn", "exec", "--", "sh", "-c", "bridgeview ask Which? >answer.txt; cat"]);
    let first = run_older(&["status", "--json"])["supervisor_pid"].clone();
    std::fs::remove_file(&older).unwrap();

    assert_ne!(rig.json(&["status"])["supervisor_pid"], first);
    until("the older supervisor has gone", || (!is_running(&first)).then_some(()));
    let holders = Vec::from_iter(rig.list(&["agents"]).iter().map(|agent| agent["holder_pid"].clone()));
    assert_eq!(holders, [&agent, &asker].map(|started| started[0]["holder_pid"].clone()));
    rig.ok(&["send", "Ada", "still there?", "--wait"]);
    rig.ok(&["answer", &rig.decision("question").0, "--choose", "this"]);
    rig.wait_for_file("answer.txt", "this\n");
    rig.ok(&["shutdown"]);
    assert!(is_running(&agent[0]["pid"]));
    rig.ok(&["shutdown", "--agents"]);
    assert!(!is_running(&agent[0]["pid"]) && !is_running(&asker[0]["pid"]));
    rig.ok(&["status"]);
    assert_eq!(std::fs::read_dir(rig.state.join("bin")).unwrap().count(), 1, "the unused copy is removed");
}

#[test]
fn a_prompt_that_is_taken_back_while_it_is_typed_is_never_entered() {
    let rig = Rig::new();
    // Input that is not read holds Enter back for as long as the test needs.
    rig.script("Ada", "stty raw -echo; bridgeview signal idle; head -c 1 >/dev/null; touch begun; until [ -e go ]; do sleep 0.05; done; cat >typed");
    let id = rig.json(&["send", "Ada", &"word ".repeat(19_000)])["id"].to_string();
    rig.wait_for_file("begun", "");
    rig.ok(&["cancel", &id]);
    std::fs::write(rig.project.join("go"), "").unwrap();
    rig.ok(&["keys", "Ada", "--text", "!"]);
    assert!(
        !until("the key has come", || rig.read("typed").filter(|typed| typed.ends_with('!'))).contains('\r')
    );
}

#[test]
fn the_last_of_a_quick_run_of_reports_is_the_one_that_stands() {
    let rig = Rig::new();
    rig.script("Ada", r"printf '\033]7501;state=working:msg=%s\007' b25l dHdv; read end");
    rig.wait_for_field("Ada", "doing", "two");
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs a process namespace"]
fn a_person_whose_session_began_outside_a_container_can_decide_inside_it() {
    let rig = Rig::new();
    let script = r#"set -e; ps -o sid= -p $$
        "$0" spawn exec --name Ada -- "$0" ask Ready? >/dev/null
        "$0" wait Ada --stage needs_input --timeout 40 >/dev/null
        "$0" answer 1 --choose Yes >/dev/null
        "$0" decisions --json"#;
    let container = ["--map-root-user", "--pid", "--fork", "--mount-proc", "sh", "-c", script, BINARY];
    let output = rig.program("unshare", &container).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert_eq!(Vec::from_iter(printed.split_whitespace()), ["0", "[]"], "{output:?}");
}
