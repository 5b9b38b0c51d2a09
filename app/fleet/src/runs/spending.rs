//! Takes what a run has spent to the usage ledger. It goes through a file, since a run may end with no supervisor.

use std::fs;
use std::path::Path;

use anyhow::Result;
use bridgeview_api::Home;
use bridgeview_store::file::{MAX_SMALL_FILE_BYTES, ignore_not_found, read_text, replace};
use bridgeview_store::usage::Spending;
use bridgeview_store::{AgentRecord, ProjectId, Run};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::runtime::{Context, JobKind, Service};

const EXTENSION: &str = "json";

#[derive(Serialize, Deserialize)]
struct Record {
    run: String,
    project: ProjectId,
    kind: String,
    at: Timestamp,
    spent: Vec<Spending>,
}

pub(super) fn write(run: &Run, spent: Vec<Spending>) -> Result<()> {
    if spent.is_empty() {
        return Ok(());
    }
    let path = Home::locate()?.run_spending().join(&run.id).with_extension(EXTENSION);
    let Run { id, project, kind, .. } = run.clone();
    Ok(replace(&path, serde_json::to_vec(&Record { run: id, project, kind, at: Timestamp::now(), spent })?)?)
}

pub struct RunSpending;

impl Service for RunSpending {
    fn files_changed(&mut self, cx: &Context) -> Result<()> {
        let folder = cx.home.run_spending().canonicalize()?;
        cx.watch::<Self>([folder.clone()].into());
        for path in fs::read_dir(folder)?.flatten().map(|entry| entry.path()) {
            if path.extension().is_some_and(|extension| extension == EXTENSION) {
                count(cx, &path)?;
                cx.spawn(async move |cx| {
                    cx.run(JobKind::Sync, |_| Ok(ignore_not_found(fs::remove_file(path))?)).await
                });
            }
        }
        Ok(())
    }
}

/// The file may be read again before it is deleted, so a token says that it has been counted.
fn count(cx: &Context, path: &Path) -> Result<()> {
    let record = read_text(path, MAX_SMALL_FILE_BYTES).and_then(|text| Ok(serde_json::from_str(&text)?));
    let Record { run, project, kind, at, spent } = match record {
        Ok(record) => record,
        Err(error) => {
            tracing::warn!("cannot count {}: {error}", path.display());
            return Ok(());
        }
    };
    let spender = AgentRecord { project, kind, ..AgentRecord::default() };
    cx.store.atomically(|| {
        if cx.store.begin_request(&format!("spending of run {run}"))? {
            spent.iter().try_for_each(|spending| cx.store.add_spending(&spender, spending, at))?;
        }
        Ok(())
    })
}
