//! The backlog's requests, and the proposals that agents make in it.

use anyhow::{Result, ensure};
use bridgeview_api::payloads::TaskPage;
use bridgeview_api::requests::{
    AcceptTask, AddTask, CancelPrompt, CloseTask, DeleteTask, EditTask, FindTasks, GetTask, GetTaskPage,
    ListTasks, ReleaseTask, ReopenTask, RestoreTask,
};
use bridgeview_providers::Observation;
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{
    Answer, DecisionId, DeletedTask, EventKind, NewTask, Outcome, ProjectId, PromptState, ProposedTasks,
    Step, Task, TaskId,
};

use super::imports;
use crate::agents::cancel_typing;
use crate::agents::observe::observe;
use crate::agents::tasks::{self, TaskEnd};
use crate::runtime::{Caller, Changes, Context, Handler, Service, next_prompt};

const TASKS_PER_PAGE: u32 = 1000;

/// Keeps one decision in the queue for each proposed task.
pub struct Proposals;

impl Service for Proposals {
    fn react(&mut self, cx: &Context, changes: &Changes) -> Result<()> {
        Ok(changes.proposals.then(|| cx.store.sync_proposals()).transpose().map(drop)?)
    }
}

fn logged(
    cx: &Context,
    kind: EventKind,
    change: impl FnOnce() -> bridgeview_store::Result<Task>,
) -> Result<Task> {
    cx.store.atomically(|| {
        let task = change()?;
        tasks::log(cx, kind, &task).map(|()| task)
    })
}

impl Handler for AddTask {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Task> {
        add(cx, &self.project, &self.task).await
    }
}

pub(super) async fn add(cx: &Context, project: &ProjectId, task: &NewTask) -> Result<Task> {
    // The next id may be one that an import is about to store, even into another project.
    imports::until_done(cx).await;
    logged(cx, EventKind::TaskAdded, || cx.store.add_task(project, task))
}

impl Handler for DeleteTask {
    async fn handle(self, cx: &Context, _: Caller) -> Result<DeletedTask> {
        cx.store.atomically(|| {
            let deleted = cx.store.delete_task(&self.task)?;
            tasks::log(cx, EventKind::TaskDeleted, &deleted.task).map(|()| deleted)
        })
    }
}

impl Handler for RestoreTask {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Task> {
        logged(cx, EventKind::TaskRestored, || cx.store.restore_task(self.deleted))
    }
}

impl Handler for EditTask {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Task> {
        logged(cx, EventKind::TaskEdited, || cx.store.edit_task(&self.task, self.change))
    }
}

impl Handler for ReopenTask {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Task> {
        logged(cx, EventKind::TaskReopened, || cx.store.reopen_task(&self.task))
    }
}

impl Handler for AcceptTask {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Task> {
        let task = cx.store.task(&self.task)?;
        if task.proposal.is_none() {
            return Ok(task);
        }
        let is_for_it = |proposed: &ProposedTasks| proposed.tasks == std::slice::from_ref(&task.id);
        let open = cx.store.open_decisions()?;
        logged(cx, EventKind::TaskAccepted, || {
            if let Some(decision) =
                open.iter().find(|open| open.request.proposed.as_ref().is_some_and(is_for_it))
            {
                cx.store.close_decision(&decision.id, &Outcome::Answered(Answer::Allow))?;
            }
            cx.store.accept_task(&task.id)
        })
    }
}

pub fn answer_proposal(cx: &Context, id: &DecisionId, proposed: &[TaskId], answer: Answer) -> Result<()> {
    cx.store.atomically(|| {
        for task in proposed {
            match &answer {
                Answer::Deny { reason } => {
                    let reason = reason.as_deref().filter(|reason| !reason.trim().is_empty());
                    logged(cx, EventKind::TaskDeclined, || cx.store.decline_task(task, reason))?
                }
                _ => logged(cx, EventKind::TaskAccepted, || cx.store.accept_task(task))?,
            };
        }
        Ok(cx.store.close_decision(id, &Outcome::Answered(answer))?)
    })
}

impl Handler for CloseTask {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Task> {
        end(cx, &self.task, TaskEnd::Close).await
    }
}

impl Handler for ReleaseTask {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Task> {
        end(cx, &self.task, TaskEnd::Release).await
    }
}

async fn end(cx: &Context, id: &TaskId, end: TaskEnd) -> Result<Task> {
    let task = cx.store.task(id)?;
    if let Some(agent) = &task.agent_id {
        let refuse_while_merging = || {
            ensure!(
                cx.record(agent)?.running_completion().is_none_or(|completion| completion.step >= Step::End),
                "{id} is being completed; wait for that to end, or cancel it with `complete --cancel`"
            );
            Ok(())
        };
        refuse_while_merging()?;
        cancel_typing(cx, agent, |prompt| prompt.task.as_ref() == Some(&task.id)).await?;
        refuse_while_merging()?;
    }
    tasks::end(cx, id, end)
}

impl Handler for CancelPrompt {
    /// A task whose prompt is taken back goes back to the ready ones.
    async fn handle(self, cx: &Context, _: Caller) -> Result<()> {
        let id = &self.id;
        cancel_typing(cx, &cx.store.prompt(id)?.0, |prompt| prompt.id == *id).await?;
        let (agent, prompt) = cx.store.prompt(id)?;
        ensure!(
            prompt.state == PromptState::Queued || prompt.state.has_failed(),
            "prompt {id} is already {}",
            prompt.state
        );
        if let Some(task) = prompt.task {
            return end(cx, &task, TaskEnd::Release).await.map(drop);
        }
        cx.store.atomically(|| {
            cx.store.set_prompt_state(id, PromptState::Cancelled, None)?;
            let mut facts =
                Vec::from_iter(prompt.state.awaits_receipt().then_some(Fact::ReceiptOverdue(false)));
            facts.extend(
                next_prompt(&cx.store.pending_prompts(&agent)?).is_none().then_some(Fact::FollowUpDropped),
            );
            observe(
                cx,
                &agent,
                Observation::own(EventKind::PromptCancelled, facts).detail(Some(format!("prompt {id}"))),
            )
        })
    }
}

impl Handler for GetTask {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Task> {
        Ok(cx.store.task(&self.task)?)
    }
}

impl Handler for ListTasks {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Vec<Task>> {
        cx.query(|store| Ok(store.tasks()?)).await
    }
}

impl Handler for FindTasks {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Vec<Task>> {
        cx.query(move |store| Ok(store.find_tasks(&self.filter)?)).await
    }
}

impl Handler for GetTaskPage {
    async fn handle(self, cx: &Context, _: Caller) -> Result<TaskPage> {
        let (tasks, next) = cx.query(move |store| Ok(store.task_page(self.after, TASKS_PER_PAGE)?)).await?;
        Ok(TaskPage { tasks, next })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::Services;
    use crate::runtime::testing::{PROJECT, Rig};

    #[test]
    fn an_agents_task_is_in_the_queue_until_it_is_accepted() {
        let mut rig = Rig::new(Services::default().with(Proposals));
        let agent = rig.agent(&[]);
        let new = NewTask { title: "More".into(), ..NewTask::default() };
        rig.turn(|cx| {
            Ok(cx
                .store
                .acting_as(cx.record(&agent)?.actor(), || cx.store.add_task(&PROJECT.into(), &new))
                .map(drop)?)
        });
        let [proposal] = rig.cx.board().queue().try_into().unwrap();
        assert_eq!(proposal.agent_id, agent);
        rig.request(AcceptTask { task: proposal.task.unwrap() });
        assert_eq!(rig.cx.board().queue(), []);
    }
}
