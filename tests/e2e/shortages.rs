//! Processes that are frozen, and a supervisor that is out of file descriptors.

use rustix::process::Signal;

use crate::rig::{Rig, is_running, signal, until};

#[test]
fn stop_ends_a_frozen_pane() {
    let rig = Rig::new();
    let ada = rig.script("Ada", "cat");
    signal(&ada["holder_pid"], Signal::STOP);
    signal(&ada["pid"], Signal::STOP);
    assert_eq!(rig.json(&["stop", "Ada"])["stage"], "stopped");
    until("both have ended", || (!is_running(&ada["holder_pid"]) && !is_running(&ada["pid"])).then_some(()));
}

#[test]
fn a_wait_times_out_although_the_supervisor_is_frozen() {
    let rig = Rig::new();
    rig.script("Ada", "cat");
    let supervisor = &rig.json(&["status"])["supervisor_pid"];
    signal(supervisor, Signal::STOP);
    let output = rig.finish(&["wait", "Ada", "--stage", "idle", "--timeout", "0.1"]);
    signal(supervisor, Signal::CONT);
    assert!(String::from_utf8_lossy(&output.stderr).contains("does not answer"), "{output:?}");
}

#[test]
#[cfg(target_os = "linux")]
fn the_supervisor_raises_its_own_file_limit_and_a_shortage_loses_no_question() {
    let rig = Rig::new();
    let agent = "ulimit -n >limit; until [ -e go ]; do sleep 0.05; done; bridgeview ask Why >answer; cat";
    rig.sh(&format!("ulimit -Sn 200; {} spawn exec -- sh -c '{agent}'", crate::rig::BINARY));
    rig.wait_for_file("limit", "200\n");
    let supervisor = rig.json(&["status"])["supervisor_pid"].clone();
    let limit = rig.sh(&format!("prlimit --pid {supervisor} --nofile --noheadings -o SOFT"));
    assert!(limit.trim().parse::<u64>().unwrap() > 200);

    rig.sh(&format!("prlimit --pid {supervisor} --nofile=3:; touch go"));
    let log = || std::fs::read_to_string(rig.state.join("supervisor.log")).unwrap();
    until("it has run out", || log().contains("Too many open files").then_some(()));
    rig.sh(&format!("prlimit --pid {supervisor} --nofile={}:", limit.trim()));
    rig.ok(&["answer", &rig.decision("question").0, "--choose", "Because"]);
    rig.wait_for_file("answer", "Because\n");
}

#[test]
fn the_socket_of_a_waiter_that_was_killed_unseen_is_removed() {
    let rig = Rig::new();
    let ada = rig.script("Ada", "until [ -e go ]; do sleep 0.05; done; exec bridgeview ask Why");
    rig.ok(&["shutdown"]);
    rig.sh("touch go");
    until("it has asked", || (!rig.spooled().is_empty()).then_some(()));
    signal(&ada["pid"], Signal::KILL);
    until("it has ended", || (!is_running(&ada["holder_pid"])).then_some(()));
    let sockets = || rig.state.join("waiters").read_dir().unwrap().count();
    assert_eq!(sockets(), 1);
    rig.wait("Ada", "stopped");
    until("the socket is gone", || (sockets() == 0).then_some(()));
}
