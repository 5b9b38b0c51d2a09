//! A database that is damaged, missing or too new.

use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use rusqlite::Connection;
use serde_json::Value;

use crate::rig::{Rig, until};
use crate::supervision::ECHO;

const PAGE: u64 = 4096;

/// Ada has a task and has had a prompt; Bo waits for an answer. No supervisor runs.
fn busy_home() -> (Rig, Vec<Value>) {
    let rig = Rig::new();
    rig.ok(&["task", "add", "In hand"]);
    rig.ok(&["task", "add", "For later"]);
    rig.script("Ada", &format!("bridgeview claim shop-1; {ECHO}"));
    rig.ok(&["send", "Ada", "before", "--wait"]);
    rig.wait_for_events("Ada", "signalled idle", 2);
    rig.script("Bo", "bridgeview ask 'Still there?' >answer.txt; cat");
    rig.decision("question");
    let agents = rig.list(&["agents"]);
    rig.ok(&["shutdown"]);
    // So that all of it is in the one file.
    Connection::open(database(&rig)).unwrap().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    (rig, agents)
}

fn database(rig: &Rig) -> PathBuf {
    rig.state.join("bridgeview.db")
}

/// Returns the file as it is then.
fn overwrite(rig: &Rig, page: u64) -> Vec<u8> {
    let file = std::fs::File::options().write(true).open(database(rig)).unwrap();
    file.write_all_at(&[0x5a; PAGE as usize], (page - 1) * PAGE).unwrap();
    std::fs::read(database(rig)).unwrap()
}

fn page_of(rig: &Rig, table: &str) -> u64 {
    let root = "SELECT rootpage FROM sqlite_schema WHERE name = ?";
    Connection::open(database(rig))
        .unwrap()
        .query_row(root, [table], |row| row.get::<_, u32>(0))
        .unwrap()
        .into()
}

fn kept(rig: &Rig) -> Vec<Vec<u8>> {
    let files =
        std::fs::read_dir(&rig.state).unwrap().map(|entry| entry.unwrap().path().join("bridgeview.db"));
    files.filter_map(|file| std::fs::read(file).ok()).collect()
}

#[track_caller]
fn assert_they_go_on(rig: &Rig, before: &[Value]) {
    let brief = |agents: &[Value]| {
        Vec::from_iter(
            agents
                .iter()
                .map(|agent| ["id", "name", "pid", "stage", "task"].map(|field| agent[field].clone())),
        )
    };
    assert_eq!(brief(&rig.list(&["agents"])), brief(before));
    assert_eq!(rig.json(&["task", "show", "shop-1"])["agent"], "Ada");
    let decision = rig.decision("question").0;
    assert!(decision.parse::<i64>().unwrap() < 1_000_000_000, "{decision} would stand for a host's decision");
    rig.ok(&["answer", &decision, "--choose", "yes"]);
    rig.wait_for_file("answer.txt", "yes\n");
    rig.ok(&["send", "Ada", "after", "--wait"]);
    rig.wait_for_file("got.txt", "before\nafter\n");
}

#[test]
fn an_unreadable_database_is_kept_each_time_and_live_agents_are_adopted_again() {
    let (rig, agents) = busy_home();
    let first = overwrite(&rig, 1);
    rig.wait_for_problem("Carried over: tasks 0, agents 0");
    assert_they_go_on(&rig, &agents);

    rig.ok(&["shutdown"]);
    Connection::open(database(&rig)).unwrap().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    let second = overwrite(&rig, 1);
    assert_eq!(rig.list(&["agents"]).len(), 2);
    let kept = kept(&rig);
    assert!(kept.len() == 2 && kept.contains(&first) && kept.contains(&second));
}

#[test]
fn what_can_be_read_of_a_damaged_database_is_carried_over() {
    for table in ["agents", "events", "decisions", "tasks", "projects"] {
        let (rig, agents) = busy_home();
        let damaged = overwrite(&rig, page_of(&rig, table));
        assert_they_go_on(&rig, &agents);
        assert_eq!(rig.list(&["task", "search", "later"]).len(), usize::from(table != "tasks"), "{table}");
        assert!(kept(&rig) == [damaged], "{table}");
    }
}

#[test]
fn damage_that_a_running_supervisor_meets_is_mended_too() {
    let (rig, agents) = busy_home();
    let garble = "INSERT INTO decisions (agent, key, request, created_at, outcome) SELECT id, 'k', '{', '', '' FROM agents";
    Connection::open(database(&rig)).unwrap().execute_batch(garble).unwrap();
    rig.ok(&["status"]);
    rig.fails(&["decisions", "--answered"], "the database is damaged");
    until("it is kept aside", || (kept(&rig).len() == 1).then_some(()));
    assert!(rig.list(&["decisions", "--answered"]).is_empty());
    assert_they_go_on(&rig, &agents);
}

#[test]
fn a_deleted_database_costs_no_live_agent() {
    let (rig, agents) = busy_home();
    std::fs::remove_file(database(&rig)).unwrap();
    assert_they_go_on(&rig, &agents);
    rig.wait_for_problem("2 of them came back");
}

#[test]
fn an_ended_agent_does_not_get_back_a_task_that_it_had_given_up() {
    let rig = Rig::new();
    rig.ok(&["task", "add", "Given up"]);
    rig.script("Ada", "bridgeview claim shop-1");
    rig.wait("Ada", "stopped");
    rig.ok(&["task", "release", "shop-1"]);
    rig.ok(&["shutdown"]);
    std::fs::remove_file(database(&rig)).unwrap();
    assert_eq!(rig.agent("Ada")["task"], Value::Null);
}

#[test]
fn a_newer_database_is_refused_and_left_untouched() {
    let rig = Rig::new();
    rig.ok(&["task", "add", "Of the future"]);
    rig.ok(&["shutdown"]);
    let newer = Connection::open(database(&rig)).unwrap();
    newer.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).unwrap();
    newer.pragma_update(None, "user_version", 99).unwrap();
    drop(newer);
    std::fs::write(rig.state.join("spool/1.json"), "a newer record").unwrap();
    let files = || {
        ["bridgeview.db", "bridgeview.db-wal", "spool/1.json"]
            .map(|name| std::fs::read(rig.state.join(name)).unwrap())
    };
    let before = files();
    rig.fails(&["agents"], "a newer Bridgeview wrote it (format 99");
    assert!(files() == before && kept(&rig).is_empty());
}
