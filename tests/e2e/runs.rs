//! One-shot runs.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::rig::{Guarded, Rig, is_running, signal, until};

fn start(rig: &Rig, script: &str) -> (String, Value) {
    let run = rig.json(&["run", "exec", "Go", "--detach", "--", "sh", "-c", script]);
    (run["id"].as_str().unwrap().into(), run)
}

#[test]
fn a_run_leaves_a_record_bounded_logs_and_its_result() {
    let rig = Rig::with_repository();
    assert_eq!(rig.ok(&["run", "exec", "-$(it's) text", "--", "cat"]), "-$(it's) text\n");
    rig.fails(&["run", "exec", "Go", "--", "sh", "-c", "echo broken >&2; exit 3"], "code 3: broken");
    rig.fails(&["run", "exec", "Go", "--", "no-such-program"], "not installed");
    rig.fails(&["run", "shell", "Go"], "no mode without a pane");
    rig.fails(&["run", "codex", "Go", "--", "--yolo"], "would switch approvals off");
    let flood =
        rig.json(&["run", "exec", "Go", "--", "sh", "-c", "echo first; yes | head -c 20000000; echo last"]);
    let log = rig.read(&format!(".bridgeview/runs/{}/stdout.log", flood["id"].as_str().unwrap())).unwrap();
    assert!(
        log.len() < 4_200_000
            && log.starts_with("first")
            && log.ends_with("last\n")
            && log.contains("bytes left out")
    );
    rig.ok(&["shutdown"]);
    assert_eq!(
        Vec::from_iter(rig.list(&["runs", "list"]).iter().map(|run| run["status"].clone())),
        ["succeeded", "failed", "succeeded"]
    );
    assert_eq!(rig.sh("git status --porcelain"), "");
}

#[test]
fn runs_are_capped_timed_out_and_cancelled_and_outlive_the_supervisor() {
    let rig = Rig::new();
    rig.configure("[runs]\nat_once = 2");
    let stubborn = "trap '' TERM; sleep 600 & echo $! >pid; wait";
    let (first, _) = start(&rig, stubborn);
    let (second, _) = start(&rig, "until [ -e go ]; do sleep 0.05; done; echo done");
    rig.fails(&["run", "exec", "Go", "--", "cat"], "limit of 2 runs");
    let child = until("it has a child", || rig.read("pid")?.trim().parse::<Value>().ok());
    rig.kill_supervisor();
    rig.sh("touch go");
    until("it has ended", || (rig.json(&["runs", "show", &second])["result"] == "done").then_some(()));
    assert_eq!(rig.json(&["runs", "cancel", &first[..6]])["status"], "cancelled");
    until("its child is gone", || (!is_running(&child)).then_some(()));
    rig.fails(&["runs", "cancel", &first], "has ended already");
    rig.fails(&["run", "exec", "Go", "--timeout", "1", "--", "sleep", "600"], "did not end within 1 s");

    let (killed, run) = start(&rig, "while echo alive; do sleep 0.05; done");
    signal(&run["runner_pid"], Signal::KILL);
    until("it counts as failed", || {
        (rig.json(&["runs", "show", &killed])["status"] == "failed").then_some(())
    });
    let waiting = Guarded(rig.command(&["run", "exec", "Go", "--", "sleep", "600"]).spawn().unwrap());
    for (status, interrupts) in [("running", true), ("cancelled", false)] {
        until(status, || (rig.list(&["runs", "list"])[0]["status"] == status).then_some(()));
        if interrupts {
            signal(&json!(waiting.0.id()), Signal::INT);
        }
    }
}

#[test]
#[ignore = "needs tests/run"]
fn each_real_cli_answers_and_is_refused_what_needs_approval() {
    let mut rig = Rig::with_claude(true);
    rig.add_codex();
    rig.add_opencode();
    rig.add_hermes(1);
    rig.set("HERMES_YOLO_MODE", 1);
    rig.sh("mkdir scratch-dir");
    for (kind, reply, risky, error) in [
        ("claude", "Mock reply", "MOCK_BASH", "MOCK_400"),
        ("codex", "Hello from the mock", "APPROVE", "E429"),
        ("opencode", "Hello from the mock", "SHELL", "ERR401"),
        ("hermes", "Hello from the mock", "SHELL", "ERR401"),
    ] {
        let run = rig.json(&["run", kind, "-x say hello"]);
        assert!(run["result"].as_str().unwrap().starts_with(reply), "{run}");
        assert_eq!(rig.said(run["session_id"].as_str().unwrap())[0], "user: -x say hello");
        rig.finish(&["run", kind, risky]);
        let tried = rig.json(&["transcript", rig.list(&["runs", "list"])[0]["session_id"].as_str().unwrap()]);
        assert!(
            tried["entries"].as_array().unwrap().iter().any(|entry| entry["call"]["failed"] == true),
            "{tried}"
        );
        assert_eq!(rig.sh("ls"), "scratch-dir", "{kind}");
        rig.fails(&["run", kind, error], "did not succeed");
    }
}
