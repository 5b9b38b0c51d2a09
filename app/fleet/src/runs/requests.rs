//! Starts, lists and cancels runs, and tells the window when one has ended.

use std::collections::HashSet;

use anyhow::Result;
use bridgeview_api::requests::{CancelRun, GetRun, ListRuns, StartRun};
use bridgeview_store::{Run, RunStatus};

use crate::history::Progress;
use crate::runtime::{Caller, Context, Handler, JobKind, Service};
use crate::sessions::SessionIndex;

/// The folders of the runs that the supervisor is waiting on.
#[derive(Default)]
pub struct Runs(HashSet<String>);

impl Service for Runs {}

fn follow(cx: &Context, run: &Run) {
    if run.status == RunStatus::Running && cx.service::<Runs>().0.insert(run.folder.clone()) {
        let run = run.clone();
        cx.spawn(async move |cx| {
            let waited = wait_for_end(cx, &run).await;
            cx.service::<Runs>().0.remove(&run.folder);
            SessionIndex::show_progress(cx, Progress::Outdated);
            waited
        });
    }
}

async fn wait_for_end(cx: &Context, run: &Run) -> Result<()> {
    let run = run.clone();
    cx.run(JobKind::Wait, move |_| {
        super::wait_for_end(&run);
        Ok(())
    })
    .await
}

impl Handler for StartRun {
    async fn handle(self, cx: &Context, caller: Caller) -> Result<Run> {
        cx.store.add_project(&self.location.project)?;
        let home = cx.home.clone();
        let binary = cx.build.path(&cx.home);
        let actor = cx.store.actor();
        let run = cx
            .run(JobKind::Launch, move |_| super::start(self, &actor, &home, &binary, caller.environment))
            .await?;
        follow(cx, &run);
        SessionIndex::show_progress(cx, Progress::Outdated);
        Ok(run)
    }
}

impl Handler for ListRuns {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Vec<Run>> {
        let all = || cx.board().projects().iter().map(|project| project.path.clone()).collect();
        let projects: Vec<_> = self.project.map_or_else(all, |project| vec![project]);
        let mut runs = cx
            .run(JobKind::Files, move |_| {
                Ok(Vec::from_iter(projects.iter().flat_map(|project| super::list(project))))
            })
            .await?;
        runs.iter().for_each(|run| follow(cx, run));
        runs.sort_by_key(|run| std::cmp::Reverse(run.started_at));
        Ok(runs)
    }
}

impl Handler for GetRun {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Run> {
        let find = || {
            let Self { project, id, .. } = self.clone();
            cx.run(JobKind::Files, move |_| super::find(&project, &id))
        };
        if self.waits {
            wait_for_end(cx, &find().await?).await?;
        }
        find().await
    }
}

impl Handler for CancelRun {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Run> {
        cx.run(JobKind::Program, move |_| super::cancel(&self.project, &self.id)).await
    }
}
