use rusqlite::{Row, params};

use super::{Result, Store, Time, refuse};
use crate::{AgentId, Prompt, PromptId, PromptState, TaskId};

const MAX_QUEUED: u32 = 100;

pub(super) fn read(row: &Row<'_>) -> rusqlite::Result<Prompt> {
    Ok(Prompt {
        id: row.get("id")?,
        text: row.get("text")?,
        task: row.get("task")?,
        state: row.get("state")?,
        changed_at: row.get::<_, Time>("changed_at")?.0,
        reason: row.get("reason")?,
    })
}

impl Store {
    pub fn is_prompt_queue_full(&self, agent: &AgentId) -> Result<bool> {
        let last = "SELECT 1 FROM prompts WHERE agent = ? AND state = 'queued' LIMIT 1 OFFSET ?";
        self.exists(last, params![agent, MAX_QUEUED - 1])
    }

    pub fn queue_prompt(&self, agent: &AgentId, text: &str, task: Option<&TaskId>) -> Result<Prompt> {
        if self.is_prompt_queue_full(agent)? {
            return refuse(format!(
                "that agent has {MAX_QUEUED} queued prompts, which is the limit; wait for it to take some, or cancel one"
            ));
        }
        let insert = "INSERT INTO prompts (agent, text, task, state, changed_at) VALUES (?, ?, ?, 'queued', ?) RETURNING *";
        Ok(self.rows(insert, params![agent, text, task, Time(self.now())], read)?.remove(0))
    }

    /// Returns the prompts that are neither delivered nor cancelled, oldest first.
    pub fn pending_prompts(&self, agent: &AgentId) -> Result<Vec<Prompt>> {
        self.rows("SELECT * FROM prompts WHERE agent = ? AND state IN ('queued', 'typed', 'unconfirmed', 'lost') ORDER BY id", [agent], read)
    }

    pub fn prompt(&self, id: &PromptId) -> Result<(AgentId, Prompt)> {
        let found = self
            .rows("SELECT * FROM prompts WHERE id = ?", [id], |row| Ok((row.get("agent")?, read(row)?)))?
            .pop();
        found.map_or_else(|| Err(super::Error::NotFound(format!("there is no prompt {id}"))), Ok)
    }

    pub fn set_prompt_state(&self, id: &PromptId, state: PromptState, reason: Option<&str>) -> Result<()> {
        let update = "UPDATE prompts SET state = ?, reason = ?, changed_at = ? WHERE id = ?";
        self.execute(update, params![state, reason, Time(self.now()), id]).map(drop)
    }
}
