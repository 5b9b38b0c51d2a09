use jiff::Timestamp;

use super::{Result, Store};
use crate::{Actor, Comment, ProposedChange, Task, TaskStatus, proposal};

impl Store {
    /// Marks a new task with the current actor.
    pub(crate) fn attributed(&self, mut task: Task, change: ProposedChange) -> Task {
        task.created_by = Some(self.actor());
        task.propose(self.actor(), change);
        task
    }

    /// Makes the proposals in the queue those of `tasks`, which are all that there are.
    pub fn sync_proposals(&self, tasks: &[Task]) -> Result<()> {
        self.atomically(|| self.sync_requests(None, &proposal::requests(tasks), Timestamp::now()))
    }

    /// Whether the current actor may start it. A lead that the user launched may start what it has added.
    pub fn may_start(&self, task: &Task) -> Result<bool> {
        let actor = self.actor();
        if actor == Actor::User || task.awaited_proposal().is_none() {
            return Ok(true);
        }
        let proposer = task.proposer().filter(|id| actor.agent_id() == Some(id));
        Ok(proposer.map(|id| self.agent(id)).transpose()?.flatten().is_some_and(|agent| {
            agent.details.is_lead && agent.details.started_by.is_none_or(|by| by == Actor::User)
        }))
    }

    pub fn accept_task(&self, id: &str) -> Result<Task> {
        self.execute("UPDATE tasks SET proposal = NULL WHERE id = ?", [id])?;
        self.task(id)
    }

    /// Closes it, or blocks it again if that is how it was. The reason becomes a comment.
    pub fn decline_task(&self, id: &str, reason: Option<&str>) -> Result<Task> {
        let mut task = self.task(id)?;
        task.comments.extend(reason.map(|reason| Comment::now(None, reason.into())));
        if let Some(proposal) = task.proposal.as_mut().filter(|it| it.change == ProposedChange::Unblocked) {
            // The agent may have changed more than that.
            proposal.change = ProposedChange::Edited;
            return self.save_checked(Task { status: TaskStatus::Blocked, ..task }, false);
        }
        self.save_checked(task, false)?;
        self.close_task(id)
    }
}
