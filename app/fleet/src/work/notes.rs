//! A project's notes and its recall.

use anyhow::Result;
use bridgeview_api::payloads::{Note, Recall};
use bridgeview_api::requests::{AddNote, GetRecall, SaveRecall, SearchNotes};
use bridgeview_store::{AgentRecord, Completion, TaskId};

use crate::agents::checkouts::edited_in;
use crate::context::{memory, recall};
use crate::runtime::{Caller, Context, Handler, JobKind};

/// One for each task that has been merged.
pub(super) fn write_for_merge(cx: &Context, agent: &AgentRecord, completion: &Completion) -> Result<()> {
    let files = match &completion.candidate {
        Some(candidate) => candidate.paths.clone(),
        None => edited_in(agent, agent.project.as_ref()).into_iter().collect(),
    };
    let summary = agent.life.summary().or(agent.life.last_message.as_deref()).unwrap_or_default();
    let latest = completion.task.clone().map(|task| (task, summary.to_owned()));
    let earlier = agent.life.open_requests().into_iter().filter(|request| request.task != completion.task);
    let merged = earlier.filter_map(|review| Some((review.task?, review.text))).chain(latest);
    write_completion_notes(cx, agent, merged, files)
}

/// `merged` holds each task with its summary.
pub fn write_completion_notes(
    cx: &Context,
    agent: &AgentRecord,
    merged: impl Iterator<Item = (TaskId, String)>,
    files: Vec<String>,
) -> Result<()> {
    let merged =
        merged.map(|(task, summary)| Ok((cx.store.task(&task)?, summary))).collect::<Result<Vec<_>>>()?;
    let name = agent.name.clone();
    let job = JobKind::Files.keyed("notes of", &agent.project);
    cx.spawn(async move |cx| {
        let author = name.clone();
        let write = move |_: &_| {
            merged.iter().try_for_each(|(task, summary)| {
                memory::write_completion_note(task, &author, summary, &files).map(drop)
            })
        };
        if let Err(error) = cx.run(job, write).await {
            cx.report(format!("No note was kept of the work of {name}: {error:#}"));
        }
        Ok(())
    });
    Ok(())
}

impl Handler for AddNote {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Note> {
        cx.run(JobKind::Files.keyed("notes of", &self.project), move |_| {
            memory::add(&self.project, &self.text)
        })
        .await
    }
}

impl Handler for SearchNotes {
    async fn handle(self, cx: &Context, Caller { environment, .. }: Caller) -> Result<Vec<Note>> {
        let job = JobKind::Files.keyed("notes of", &self.project);
        cx.run(job, move |_| Ok(memory::search(&self.project, &environment, &self.text, self.limit as usize)))
            .await
    }
}

impl Handler for GetRecall {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Option<Recall>> {
        cx.run(JobKind::Files.keyed("recall of", &self.project), move |_| recall::read(&self.project)).await
    }
}

impl Handler for SaveRecall {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Option<Recall>> {
        cx.run(JobKind::Files.keyed("recall of", &self.project), move |_| {
            recall::save(&self.project, self.text.as_deref())
        })
        .await
    }
}
