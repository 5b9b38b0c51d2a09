//! Accepting and declining what agents have proposed.

use anyhow::Result;
use bridgeview_store::{Answer, DecisionId, Outcome, ProposedTasks, Task};

use super::Supervisor;

impl Supervisor {
    pub(super) fn accept_task(&mut self, id: &str) -> Result<Task> {
        let task = self.store.task(id)?;
        if task.proposal.is_none() {
            return Ok(task);
        }
        let is_for_it = |proposed: &ProposedTasks| proposed.tasks == [task.id.as_str()];
        let open = self.store.open_decisions()?;
        if let Some(decision) = open.iter().find(|open| open.request.proposed.as_ref().is_some_and(is_for_it))
        {
            self.store.close_decision(decision.id, &Outcome::Answered(Answer::Allow))?;
        }
        self.change_task("task accepted", |store| store.accept_task(id))
    }

    pub(super) fn answer_proposal(&mut self, id: DecisionId, tasks: &[String], answer: Answer) -> Result<()> {
        self.tasks_changed = true;
        self.store.atomically(|| {
            for task in tasks {
                let (event, task) = match &answer {
                    Answer::Deny { reason } => {
                        let reason = reason.as_deref().filter(|reason| !reason.trim().is_empty());
                        ("task declined", self.store.decline_task(task, reason)?)
                    }
                    _ => ("task accepted", self.store.accept_task(task)?),
                };
                super::tasks::log_task(&self.store, event, &task)?;
            }
            Ok(self.store.close_decision(id, &Outcome::Answered(answer))?)
        })
    }
}
