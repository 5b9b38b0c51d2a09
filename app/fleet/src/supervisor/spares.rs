//! A spare of each agent's record beside its pane, from which a lost database gets it back.

use std::fs;

use anyhow::Result;
use bridgeview_store::{AgentRecord, Task};
use serde::{Deserialize, Serialize};

use super::Supervisor;
use crate::protocol;

#[derive(Serialize, Deserialize)]
struct Spare<A, T> {
    agent: A,
    task: Option<T>,
}

impl Supervisor {
    /// Not synced, and no failure counts: the database is what holds.
    pub(super) fn keep_spare(&self, agent: &AgentRecord) {
        let spare = Spare { agent, task: agent.task.as_ref().and_then(|task| self.published.task(task)) };
        let path = self.home.spare(&agent.id);
        let draft = path.with_extension("new");
        let _ = fs::write(&draft, protocol::line(&spare)).and_then(|()| fs::rename(draft, path));
    }

    /// After damage, an agent that is still known may have lost its task.
    pub(super) fn restore_lost_agents(&mut self, was_damaged: bool) -> Result<()> {
        let mut restored = 0;
        for entry in fs::read_dir(self.home.panes()).into_iter().flatten().flatten() {
            let id = entry.file_name().to_string_lossy().into_owned();
            let known = self.store.agent(&id)?;
            if known.as_ref().is_none_or(|known| was_damaged && known.task.is_none())
                && let Ok(bytes) = fs::read(self.home.spare(&id))
                && let Ok(Spare { agent, task }) = serde_json::from_slice::<Spare<AgentRecord, Task>>(&bytes)
                && (known.is_none() || task.as_ref().is_some_and(|task| self.store.task(&task.id).is_err()))
            {
                restored += usize::from(known.is_none());
                self.store.restore_agent(known.unwrap_or(agent), task)?;
            }
        }
        if restored > 0 {
            self.report(format!(
                "The database had lost agents. {restored} of them came back from their panes"
            ));
        }
        Ok(())
    }
}
