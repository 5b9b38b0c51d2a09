//! Brings GitHub's issues in as tasks.

use anyhow::{Result, ensure};
use bridgeview_api::requests::{ImportIssues, ListForgeItems};
use bridgeview_git::forge::{GitHub, Item};
use bridgeview_git::{Env, Repo, main_checkout};
use bridgeview_store::import::{MAX_PROPOSED_TASKS, Report};
use bridgeview_store::{Actor, Error, EventKind, ProjectId};

use crate::agents::tasks;
use crate::runtime::{Caller, Context, Handler, JobKind};
use crate::work::until_imports_are_done;

/// Few enough that an answer which comes meanwhile does not wait for long.
const TASKS_PER_TURN: usize = 100;

async fn fetch(
    cx: &Context,
    project: &ProjectId,
    caller: Caller,
    list: impl FnOnce(&GitHub) -> Result<Vec<Item>> + Send + 'static,
) -> Result<Vec<Item>> {
    let folder = main_checkout(project.as_ref());
    cx.run(JobKind::Git, move |cancel| {
        let env = Env::new(caller.environment.variables().clone()).with_cancel(cancel.clone());
        list(&GitHub::of_checkout(&Repo::new(folder, &env))?.0)
    })
    .await
}

impl Handler for ListForgeItems {
    async fn handle(self, cx: &Context, caller: Caller) -> Result<Vec<Item>> {
        fetch(cx, &self.project, caller, GitHub::recent_items).await
    }
}

impl Handler for ImportIssues {
    async fn handle(self, cx: &Context, caller: Caller) -> Result<Report> {
        let Self { project, filter } = self;
        let items = fetch(cx, &project, caller, move |github| github.issues(&filter)).await?;
        ensure!(
            items.len() <= MAX_PROPOSED_TASKS || cx.store.actor() == Actor::User,
            "an agent may import at most {MAX_PROPOSED_TASKS} issues at once; give a label, or ask a person"
        );
        let mut report = Report::default();
        for part in items.chunks(TASKS_PER_TURN) {
            until_imports_are_done(cx).await;
            cx.store
                .atomically(|| part.iter().try_for_each(|item| import(cx, &project, item, &mut report)))?;
            cx.synced().await?;
        }
        Ok(report)
    }
}

/// A task that is here already stays as it is, since a person may have accepted its text.
fn import(
    cx: &Context,
    project: &ProjectId,
    Item { task, outsider }: &Item,
    report: &mut Report,
) -> Result<()> {
    let Some(source) = &task.source else { return Ok(()) };
    if cx.store.task_from(project, source)?.is_some() {
        report.unchanged += 1;
        return Ok(());
    }
    match cx.store.add_task(project, task) {
        Err(Error::Refused(cause)) => report.skipped.push(format!("#{}: {cause}", source.number)),
        added => {
            let added = added?;
            if let Some(author) = outsider {
                cx.store.mark_as_outside_text(&added.id, author)?;
                report.proposed += 1;
            }
            tasks::log(cx, EventKind::TaskAdded, &added)?;
            report.imported += 1;
        }
    }
    Ok(())
}
