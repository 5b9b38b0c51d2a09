use super::{Result, Store};
use crate::{Actor, Comment, Proposal, ProposedChange, Task, TaskId, TaskStatus, proposal};

impl Store {
    /// Marks a new task with the current actor.
    pub(crate) fn attributed(&self, mut task: Task, change: ProposedChange) -> Task {
        task.created_by = Some(self.actor());
        task.propose(self.actor(), change);
        task
    }

    /// Updates the proposals in the decision queue to match the proposed tasks.
    pub fn sync_proposals(&self) -> Result<()> {
        let requests = proposal::requests(&self.open_proposed_tasks()?);
        self.atomically(|| self.sync_requests(None, &requests, self.now()))
    }

    /// Whether the current actor may start the task. A lead that the user launched may start tasks that it
    /// added.
    pub fn may_start(&self, task: &Task) -> Result<bool> {
        let actor = self.actor();
        if actor == Actor::User || task.blocking_proposal().is_none() {
            return Ok(true);
        }
        let proposer = task.proposer().filter(|id| actor.agent_id() == Some(id));
        Ok(proposer.map(|id| self.agent(id)).transpose()?.flatten().is_some_and(|agent| {
            agent.details.is_lead && agent.details.started_by.is_none_or(|by| by == Actor::User)
        }))
    }

    /// For an imported task whose text comes from outside the team.
    pub fn mark_as_outside_text(&self, id: &TaskId, author: &str) -> Result<Task> {
        let proposal =
            Proposal { by: Actor::Outsider { name: author.into() }, change: ProposedChange::Imported };
        self.save_checked(Task { proposal: Some(proposal), ..self.task(id)? }, false)
    }

    pub fn accept_task(&self, id: &TaskId) -> Result<Task> {
        self.execute("UPDATE tasks SET proposal = NULL WHERE id = ?", [id])?;
        self.task(id)
    }

    /// Closes the task, or blocks it again if the proposal unblocked it. The reason becomes a comment.
    pub fn decline_task(&self, id: &TaskId, reason: Option<&str>) -> Result<Task> {
        let mut task = self.task(id)?;
        task.comments.extend(reason.map(|reason| Comment::now(None, reason.into())));
        if let Some(proposal) = task.proposal.as_mut().filter(|it| it.change == ProposedChange::Unblocked) {
            // The agent may also have edited the task, so it stays marked as edited.
            proposal.change = ProposedChange::Edited;
            return self.save_checked(Task { status: TaskStatus::Blocked, ..task }, false);
        }
        self.save_checked(task, false)?;
        self.close_task(id)
    }
}
