//! `bridgeview holder`: reads its specification from stdin, and reports on stdout how it started.

use std::collections::VecDeque;
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use bridgeview_store::AgentId;
use bridgeview_terminal::holder::{Holder, Notice, Spec};
use serde::{Deserialize, Serialize};

use crate::Home;
use crate::spool::{Body, Record};

const LONGEST_BACKLOG: usize = 1000;
const RETRY: Duration = Duration::from_millis(500);
/// For room on the disk, once the child has ended.
const PATIENCE: Duration = Duration::from_secs(3600);

#[derive(Serialize, Deserialize)]
pub struct HolderSpec {
    pub home: PathBuf,
    pub agent: AgentId,
    pub launch: u32,
    pub pane: Spec,
}

pub fn run_holder() -> Result<()> {
    let _ = rustix::process::setsid();
    let HolderSpec { home, agent, launch, pane } = serde_json::from_reader(std::io::stdin().lock())?;
    let home = Home::at(home);
    let lock = pane.pane.lock().take();
    // Any supervisor after ours sees the lock. If ours is dead already, the next may have given this
    // launch up, and a child would run unseen.
    write!(std::io::stdout(), " ").and_then(|()| std::io::stdout().flush())?;
    let backlog = Backlog::default();
    let spool = |notice: Notice| backlog.spool(Record::new(&agent, launch, Body::Holder(notice)), &home);
    let holder = lock.and_then(|lock| Ok((lock.try_clone()?, Holder::start(&pane, lock, spool)?)));
    drop(pane);
    let failure = holder.as_ref().err().map(ToString::to_string);
    // The supervisor may have died meanwhile, which is no reason to end the agent.
    let _ = writeln!(std::io::stdout(), "{}", serde_json::to_string(&failure)?);
    // While it is held, the missing exit is not taken for a kill.
    let (_lock, holder) = holder?;
    let ended = holder.run();
    backlog.wait_for_room(&home);
    Ok(ended?)
}

/// The records that a full disk has not taken yet, in order.
#[derive(Clone, Default)]
struct Backlog(Arc<Mutex<VecDeque<Record>>>);

impl Backlog {
    fn spool(&self, record: Record, home: &Home) {
        let mut records = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if records.is_empty() {
            if record.spool(home).is_ok() {
                return;
            }
            let (backlog, home) = (self.clone(), home.clone());
            std::thread::spawn(move || backlog.retry(&home));
        }
        if records.len() == LONGEST_BACKLOG {
            // A later one supersedes these.
            let is_passing =
                |old: &Record| matches!(old.body, Body::Holder(Notice::Report(_) | Notice::Seen(_)));
            let oldest = records.iter().position(is_passing).unwrap_or(0);
            records.remove(oldest);
        }
        records.push_back(record);
    }

    fn wait_for_room(&self, home: &Home) {
        let start = Instant::now();
        while self.0.lock().is_ok_and(|records| !records.is_empty())
            && home.spool().exists()
            && start.elapsed() < PATIENCE
        {
            std::thread::sleep(RETRY);
        }
    }

    fn retry(&self, home: &Home) {
        loop {
            std::thread::sleep(RETRY);
            let mut records = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            while records.pop_front_if(|record| record.spool(home).is_ok()).is_some() {}
            if records.is_empty() {
                return;
            }
        }
    }
}
