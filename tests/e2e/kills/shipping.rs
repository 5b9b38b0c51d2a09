//! Takes one task after another from its launch to its merge, in a repository of its own.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use serde_json::Value;

use super::attempt;
use crate::rig::repository::WORKER;
use crate::rig::{Rig, until};

pub const LAUNCHING: usize = 1;
pub const MERGING: usize = 2;

#[derive(Default)]
pub struct Shipping {
    /// Which of the two commands is running, or 0.
    pub phase: AtomicUsize,
    /// How many of each have failed, as they do when their supervisor is killed.
    pub interrupted: [AtomicUsize; 2],
    pub is_enough: AtomicBool,
}

fn in_repository(rig: &Rig, arguments: &[&str]) -> Option<Value> {
    attempt(rig, &[&["-C", "../code"], arguments].concat())
}

impl Shipping {
    pub fn new(rig: &Rig) -> Self {
        rig.write_in_home(".gitconfig", "[user]\nname = Tester\nemail = tester@example.com\n");
        rig.sh("git init -qb main ../code; cd ../code; echo one >a.txt; git add .; git commit -qm Start");
        Self::default()
    }

    /// Returns how many tasks were merged.
    pub fn run(&self, rig: &Rig) -> usize {
        let mut count = 0;
        while !self.is_enough.load(Relaxed) {
            count += 1;
            until(&format!("task {count} is merged"), || self.advance(rig, count));
        }
        count
    }

    /// Takes whichever step is next, as a person would after a failure. Some once the task is closed.
    fn advance(&self, rig: &Rig, number: usize) -> Option<()> {
        let id = format!("code-{number}");
        let tasks = in_repository(rig, &["task", "export"])?;
        let Some(task) = tasks.as_array()?.iter().find(|task| task["id"] == id) else {
            in_repository(
                rig,
                &["task", "add", &id, "--description", &format!("DO echo done >>{number}.txt #")],
            );
            return None;
        };
        match task["agent_id"].as_str() {
            _ if task["status"] == "closed" => return Some(()),
            None => {
                self.in_phase(rig, LAUNCHING, &["spawn", "exec", "--task", &id, "--", "sh", "-c", WORKER])
            }
            Some(agent) => match attempt(rig, &["explain", agent])?["stage"].as_str()? {
                "review" => self.in_phase(rig, MERGING, &["complete", agent]),
                "stopped" => self.in_phase(rig, LAUNCHING, &["resume", agent]),
                _ => {}
            },
        }
        None
    }

    fn in_phase(&self, rig: &Rig, phase: usize, arguments: &[&str]) {
        self.phase.store(phase, Relaxed);
        let has_failed = in_repository(rig, arguments).is_none();
        self.phase.store(0, Relaxed);
        self.interrupted[phase - 1].fetch_add(has_failed.into(), Relaxed);
    }
}

/// Each task has one commit, and no launch or merge has left anything.
pub fn check(rig: &Rig, merged: usize) {
    until("every completion has ended", || {
        let agents = rig.list(&["agents", "--all"]);
        let mut own = agents.iter().filter(|agent| agent["project"].as_str().unwrap().ends_with("/code"));
        own.all(|agent| agent["completion"]["step"] == "done").then_some(())
    });
    let in_code = |script: &str| rig.sh(&format!("cd ../code; {script}"));
    assert_eq!(
        in_code("git rev-list --count main; cat [0-9]*.txt | wc -l"),
        format!("{}\n{merged}", merged + 1)
    );
    assert_eq!(in_code("git status --porcelain; git branch --format='%(refname)'"), "refs/heads/main");
    assert_eq!(in_code("git worktree list | grep -vc /checks/"), "1");
    assert_eq!(
        in_code(r#"find "$BRIDGEVIEW_HOME/worktrees" -mindepth 2 -maxdepth 2 ! -path '*/_removed/*'"#),
        ""
    );
}
