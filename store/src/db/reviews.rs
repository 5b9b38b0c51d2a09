//! Stores review records, comment threads and each task's merged work.

use rusqlite::{Row, params};

use super::{Error, Json, Result, Store, refuse};
use crate::review::{MergedWork, ReviewRecord, Thread};
use crate::{AgentId, TaskId, ThreadId};

const MAX_THREADS: u32 = 1000;

pub(super) fn read_record(row: &Row<'_>) -> rusqlite::Result<ReviewRecord> {
    Ok(row.get::<_, Json<_>>("record")?.0)
}

pub(super) fn read_thread(row: &Row<'_>) -> rusqlite::Result<Thread> {
    Ok(Thread { id: row.get("id")?, ..row.get::<_, Json<Thread>>("thread")?.0 })
}

impl Store {
    pub fn review(&self, agent: &AgentId) -> Result<ReviewRecord> {
        Ok(self
            .rows("SELECT record FROM reviews WHERE agent = ?", [agent], read_record)?
            .pop()
            .unwrap_or_default())
    }

    pub fn save_review(&self, agent: &AgentId, record: &ReviewRecord) -> Result<()> {
        self.execute("INSERT OR REPLACE INTO reviews VALUES (?, ?)", params![agent, Json(record)]).map(drop)
    }

    /// The agent's next work starts with nothing viewed and no threads.
    pub fn close_review(&self, agent: &AgentId) -> Result<()> {
        self.execute("DELETE FROM reviews WHERE agent = ?", [agent])?;
        self.execute("UPDATE threads SET is_closed = 1 WHERE agent = ?", [agent]).map(drop)
    }

    /// Returns the open threads, oldest first.
    pub fn threads(&self, agent: &AgentId) -> Result<Vec<Thread>> {
        self.rows("SELECT * FROM threads WHERE agent = ? AND is_closed = 0 ORDER BY id", [agent], read_thread)
    }

    pub fn thread(&self, id: &ThreadId) -> Result<(AgentId, Thread)> {
        let read = |row: &Row<'_>| Ok((row.get("agent")?, read_thread(row)?));
        self.rows("SELECT * FROM threads WHERE id = ? AND is_closed = 0", [id], read)?.pop().ok_or_else(
            || Error::NotFound(format!("there is no thread {id}; `bridgeview comments AGENT` lists them")),
        )
    }

    /// Returns None if a thread with this import key has been added before.
    pub fn add_thread(
        &self,
        agent: &AgentId,
        thread: &Thread,
        import_key: Option<&str>,
    ) -> Result<Option<Thread>> {
        let last = "SELECT 1 FROM threads WHERE agent = ? AND is_closed = 0 LIMIT 1 OFFSET ?";
        if self.exists(last, params![agent, MAX_THREADS - 1])? {
            return refuse(format!("a review has at most {MAX_THREADS} threads"));
        }
        let insert = "INSERT OR IGNORE INTO threads (agent, thread, import_key) VALUES (?, ?, ?) RETURNING *";
        Ok(self.rows(insert, params![agent, Json(thread), import_key], read_thread)?.pop())
    }

    /// A thread with no comments left is closed.
    pub fn save_thread(&self, thread: &Thread) -> Result<()> {
        let update = "UPDATE threads SET thread = ?, is_closed = ? WHERE id = ?";
        self.execute(update, params![Json(thread), thread.comments.is_empty(), thread.id]).map(drop)
    }

    pub fn add_merged_work(&self, task: &TaskId, work: &MergedWork) -> Result<()> {
        let mut all = self.task(task)?.merged;
        all.retain(|earlier| earlier.commit != work.commit);
        all.push(work.clone());
        self.execute("UPDATE tasks SET merged = ? WHERE id = ?", params![Json(all), task]).map(drop)
    }
}
