//! `bridgeview holder`: reads its specification from stdin, and reports on stdout how it started.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use bridgeview_store::AgentId;
use bridgeview_terminal::holder::{Holder, Notice, Spec};
use serde::{Deserialize, Serialize};

use crate::Home;
use crate::spool::{Body, Record};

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
    let spool = |notice: Notice| {
        // The pane matters more than the report; its end is also seen from the lock.
        let _ = Record::new(&agent, launch, Body::Holder(notice)).spool(&home);
    };
    let holder = Holder::start(&pane, spool);
    drop(pane);
    let failure = holder.as_ref().err().map(ToString::to_string);
    // The supervisor may have died meanwhile, which is no reason to end the agent.
    let _ = writeln!(std::io::stdout(), "{}", serde_json::to_string(&failure)?);
    Ok(holder?.run()?)
}
