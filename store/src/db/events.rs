use jiff::Timestamp;
use rusqlite::{Row, params};

use super::{Json, Result, Store, Time, optional_json};
use crate::Event;

const EVENTS: &str = "SELECT events.*, agents.name FROM events LEFT JOIN agents ON agents.id = events.agent";
const LONGEST_DETAIL: usize = 300;
const MOST_EVENTS: i64 = 1_000_000;
/// Of closed decisions, and of delivered or cancelled prompts. Either may hold a whole diff.
const MOST_CLOSED: i64 = 10_000;
/// In events, so that each pruning is brief.
const PRUNE_EVERY: i64 = 500;

pub(super) fn read(row: &Row<'_>) -> rusqlite::Result<Event> {
    Ok(Event {
        id: row.get("id")?,
        at: row.get::<_, Time>("at")?.0,
        kind: row.get("kind")?,
        detail: row.get("detail")?,
        source: row.get("source")?,
        actor: optional_json(row, "actor")?,
        agent: row.get("name")?,
        agent_id: row.get("agent")?,
        stage: row.get("stage")?,
        task: row.get("task")?,
    })
}

impl Store {
    /// The store gives it its id, its actor, and its agent's name.
    pub fn log(&self, event: &Event, spool_file: Option<&str>) -> Result<()> {
        let detail: Option<String> =
            event.detail.as_ref().map(|detail| detail.chars().take(LONGEST_DETAIL).collect());
        self.execute(
            "INSERT INTO events (at, kind, detail, source, agent, stage, task, spool_file, actor) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![Time(event.at), event.kind, detail, event.source, event.agent_id, event.stage, event.task, spool_file, Json(self.actor())],
        )?;
        let id = self.connection.last_insert_rowid();
        if id % PRUNE_EVERY == 0 { self.prune(id) } else { Ok(()) }
    }

    /// By count and not by age, so that a wrong clock deletes nothing.
    fn prune(&self, last_event: i64) -> Result<()> {
        self.execute("DELETE FROM events WHERE id <= ?", [last_event - MOST_EVENTS])?;
        for (table, is_closed) in
            [("decisions", "outcome IS NOT NULL"), ("prompts", "state IN ('delivered', 'cancelled')")]
        {
            // Ids have gaps.
            let newest_to_go = format!("SELECT id FROM {table} ORDER BY id DESC LIMIT 1 OFFSET ?");
            let old = format!("DELETE FROM {table} WHERE id <= ({newest_to_go}) AND {is_closed}");
            self.execute(&old, [MOST_CLOSED])?;
        }
        Ok(())
    }

    pub fn has_ingested(&self, spool_file: &str) -> Result<bool> {
        self.exists("SELECT 1 FROM events WHERE spool_file = ?", [spool_file])
    }

    /// When an event whose kind starts with `rule` was logged of the agent and this rule, oldest first.
    pub fn times_of_rule(&self, agent: &str, kind: &str, rule: &str) -> Result<Vec<Timestamp>> {
        let times = "SELECT at FROM events INDEXED BY events_of_rules
            WHERE kind GLOB 'rule *' AND agent = ? AND kind = ? AND detail = ? ORDER BY id";
        self.rows(times, [agent, kind, rule], |row| Ok(row.get::<_, Time>(0)?.0))
    }

    pub fn events_after(&self, id: i64) -> Result<Vec<Event>> {
        self.rows(&format!("{EVENTS} WHERE events.id > ? ORDER BY events.id"), [id], read)
    }

    /// The newest events, of one agent or of everything, oldest first.
    pub fn recent_events(&self, agent: Option<&str>, limit: u32) -> Result<Vec<Event>> {
        let filter = if agent.is_some() { "events.agent = ?1" } else { "?1 IS NULL" };
        let mut events = self.rows(
            &format!("{EVENTS} WHERE {filter} ORDER BY events.id DESC LIMIT ?2"),
            params![agent, limit],
            read,
        )?;
        events.reverse();
        Ok(events)
    }
}
