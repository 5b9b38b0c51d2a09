//! Clears away what ended agents leave behind, so that months of them cost nothing.

use std::cmp::Reverse;

use anyhow::Result;
use bridgeview_store::{Agent, AgentRecord};

use super::Supervisor;
use crate::protocol::Update;

const MOST_SETTLED: usize = 500;

impl Supervisor {
    pub(super) fn release_settled(&mut self, agent: &AgentRecord) {
        if agent.task.is_none() && agent.running_completion().is_none() {
            if agent.details.worktree.as_ref().is_none_or(|worktree| !worktree.exists) {
                self.git_environments.forget(&agent.id);
            }
            self.overlaps.forget(&agent.id);
        }
        // Its bridge may have been killed while it listened.
        if let Some(key) = &agent.life.listener {
            let _ = std::fs::remove_file(self.home.waiters().join(key));
        }
    }

    /// Never one that still has work. History keeps the sessions of the others.
    pub(super) fn forget_old_agents(&mut self) -> Result<()> {
        let mut settled =
            Vec::from_iter(self.published.agents.iter().filter(|agent| agent.stage.is_settled()));
        settled.sort_by_key(|agent| Reverse(agent.since));
        let has_work = |agent: &Agent| {
            agent.task.is_some()
                || agent.is_completing()
                || agent.worktree.as_ref().is_some_and(|worktree| worktree.exists)
                || self.published.decisions.iter().any(|open| open.is_awaited_by(&agent.id))
        };
        let old = settled.into_iter().skip(MOST_SETTLED).filter(|agent| !has_work(agent));
        for id in Vec::from_iter(old.map(|agent| agent.id.clone())) {
            // First, or its spare would bring it back.
            let _ = std::fs::remove_dir_all(self.home.agent_folder(&id));
            self.forget(id)?;
        }
        Ok(())
    }

    pub(super) fn forget(&mut self, id: String) -> Result<()> {
        self.store.forget_agent(&id)?;
        self.changed_agents.remove(&id);
        self.git_environments.forget(&id);
        self.broadcast(Update::AgentGone(id));
        // So that its decisions go too.
        self.tasks_changed = true;
        Ok(())
    }
}
