//! `bridgeview holder`: reads its specification from stdin, and reports on stdout how it started.

use std::collections::VecDeque;
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use bridgeview_api::Home;
use bridgeview_providers::record::{Body, Record};
use bridgeview_store::AgentId;
use bridgeview_terminal::holder::{Holder, Notice, Spec};
use serde::{Deserialize, Serialize};

use crate::spool;

const MAX_BACKLOG_RECORDS: usize = 1000;
const RETRY_INTERVAL: Duration = Duration::from_millis(500);
/// How long to wait for disk space for unwritten records after the child has exited.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(3600);

#[derive(Serialize, Deserialize)]
pub struct HolderSpec {
    pub home: PathBuf,
    pub agent: AgentId,
    pub launch: u32,
    /// The limit on open files for the pane's program.
    pub file_limit: Option<u64>,
    pub pane: Spec,
}

pub fn run_holder() -> Result<()> {
    // This fails only for a process group leader, which the supervisor does not start.
    let _ = rustix::process::setsid();
    let HolderSpec { home, agent, launch, file_limit, pane } =
        serde_json::from_reader(std::io::stdin().lock())?;
    file_limit.map(super::file_limit::set_file_limit).transpose()?;
    let home = Home::at(home);
    let lock = pane.pane.lock().take();
    // Check that the parent supervisor is still alive by writing to it. Later supervisors will see the lock.
    // But if the parent has already died, its successor may have abandoned this launch, and the child would
    // run untracked.
    write!(std::io::stdout(), " ").and_then(|()| std::io::stdout().flush())?;
    let backlog = Backlog::default();
    let spool = |notice: Notice| backlog.spool(Record::new(&agent, launch, Body::Holder(notice)), &home);
    let holder = lock.and_then(|lock| Ok((lock.try_clone()?, Holder::start(&pane, lock, spool)?)));
    drop(pane);
    let failure = holder.as_ref().err().map(ToString::to_string);
    // The supervisor may have died meanwhile, which is no reason to end the agent.
    let _ = writeln!(std::io::stdout(), "{}", serde_json::to_string(&failure)?);
    // Keep the lock until the backlog is written. Otherwise the supervisor would find no exit record and
    // conclude that the holder was killed.
    let (_lock, holder) = holder?;
    let ended = holder.run();
    backlog.wait_until_drained(&home);
    Ok(ended?)
}

/// Records that could not be spooled yet, usually because the disk is full, oldest first.
#[derive(Clone, Default)]
struct Backlog(Arc<Mutex<VecDeque<Record>>>);

impl Backlog {
    fn spool(&self, record: Record, home: &Home) {
        let mut records = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if records.is_empty() {
            if spool::write(home, &record).is_ok() {
                return;
            }
            let backlog = self.clone();
            let home = home.clone();
            std::thread::spawn(move || backlog.retry(&home));
        }
        if records.len() == MAX_BACKLOG_RECORDS {
            // Drop reports and screen observations first, because later ones supersede them.
            let is_transient =
                |old: &Record| matches!(old.body, Body::Holder(Notice::Report(_) | Notice::Seen(_)));
            let oldest = records.iter().position(is_transient).unwrap_or(0);
            records.remove(oldest);
        }
        records.push_back(record);
    }

    fn wait_until_drained(&self, home: &Home) {
        let start = Instant::now();
        while self.0.lock().is_ok_and(|records| !records.is_empty())
            && home.spool().exists()
            && start.elapsed() < DRAIN_TIMEOUT
        {
            std::thread::sleep(RETRY_INTERVAL);
        }
    }

    fn retry(&self, home: &Home) {
        loop {
            std::thread::sleep(RETRY_INTERVAL);
            let mut records = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            while records.pop_front_if(|record| spool::write(home, record).is_ok()).is_some() {}
            if records.is_empty() {
                return;
            }
        }
    }
}
