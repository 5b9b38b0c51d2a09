use jiff::Timestamp;
use rusqlite::{Row, params};

use super::{Result, Store, Time, refuse};
use crate::{AgentId, Prompt, PromptState};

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
    pub fn queue_prompt(&self, agent: &str, text: &str, task: Option<&str>) -> Result<Prompt> {
        let insert = "INSERT INTO prompts (agent, text, task, state, changed_at) VALUES (?, ?, ?, 'queued', ?) RETURNING *";
        Ok(self.rows(insert, params![agent, text, task, Time(Timestamp::now())], read)?.remove(0))
    }

    /// Those that have been neither delivered nor cancelled, oldest first.
    pub fn pending_prompts(&self, agent: &str) -> Result<Vec<Prompt>> {
        self.rows("SELECT * FROM prompts WHERE agent = ? AND state IN ('queued', 'typed', 'unconfirmed', 'lost') ORDER BY id", [agent], read)
    }

    pub fn prompt(&self, id: i64) -> Result<(AgentId, Prompt)> {
        let found = self
            .rows("SELECT * FROM prompts WHERE id = ?", [id], |row| Ok((row.get("agent")?, read(row)?)))?
            .pop();
        found.map_or_else(|| refuse(format!("there is no prompt {id}")), Ok)
    }

    pub fn set_prompt_state(&self, id: i64, state: PromptState, reason: Option<&str>) -> Result<()> {
        let update = "UPDATE prompts SET state = ?, reason = ?, changed_at = ? WHERE id = ?";
        self.execute(update, params![state, reason, Time(Timestamp::now()), id]).map(drop)
    }
}
