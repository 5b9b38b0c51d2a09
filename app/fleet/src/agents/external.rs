//! The records of sessions that run in other terminals.

use std::path::Path;

use anyhow::Result;
use bridgeview_api::Location;
use bridgeview_store::{AgentId, AgentRecord, Details, Hosting};

use crate::runtime::Context;

pub const WITHOUT_HOOKS: Hosting = Hosting::External { has_hooks: false };

/// Its hooks have chosen the id. They take over from what its CLI's files said of the same process.
pub(super) fn add_with_hooks(cx: &Context, id: &AgentId, kind: &str, pid: u32, cwd: &str) -> Result<()> {
    for entry in cx.board().entries() {
        if entry.record.details.hosting == WITHOUT_HOOKS && entry.record.pid == Some(pid) {
            cx.store.forget_agent(&entry.record.id)?;
        }
    }
    let agent = new_record(cx, Hosting::External { has_hooks: true }, kind, pid, cwd)?;
    Ok(cx.store.save_agent(&AgentRecord { id: id.clone(), ..agent })?)
}

/// Its project is stored, and the record itself not yet.
pub fn new_record(cx: &Context, hosting: Hosting, kind: &str, pid: u32, cwd: &str) -> Result<AgentRecord> {
    let location = Location::of(Path::new(cwd)).unwrap_or_else(|_| Location::of_project(&cwd.into()));
    cx.store.add_project(&location.project)?;
    Ok(AgentRecord {
        kind: kind.into(),
        project: location.project,
        cwd: location.folder,
        launch: 1,
        pid: Some(pid),
        details: Details { hosting, ..Details::default() },
        ..cx.store.new_agent(None)?
    })
}
