use jiff::Timestamp;
use rusqlite::{Row, params};

use super::{Json, Result, Store, Time, optional_json};
use crate::{AgentId, Event, EventKind};

const EVENTS: &str = "SELECT events.*, agents.name FROM events LEFT JOIN agents ON agents.id = events.agent";
const MAX_DETAIL_CHARS: usize = 300;
const MAX_EVENTS: i64 = 1_000_000;
/// Limits closed decisions, and delivered or cancelled prompts, because either may hold a whole diff.
const MAX_CLOSED_ROWS: i64 = 10_000;
/// Pruning this often keeps each run short.
const EVENTS_PER_PRUNE: i64 = 500;

pub(super) fn read(row: &Row<'_>) -> rusqlite::Result<Event> {
    Ok(Event {
        id: row.get("id")?,
        at: row.get::<_, Time>("at")?.0,
        kind: row.get::<_, String>("kind")?.into(),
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
    /// The store fills in the event's id, actor and agent name.
    pub fn log(&self, event: &Event, spool_file: Option<&str>) -> Result<()> {
        let detail: Option<String> =
            event.detail.as_ref().map(|detail| detail.chars().take(MAX_DETAIL_CHARS).collect());
        self.execute(
            "INSERT INTO events (at, kind, detail, source, agent, stage, task, spool_file, actor) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![Time(event.at), event.kind.to_string(), detail, event.source, event.agent_id, event.stage, event.task, spool_file, Json(self.actor())],
        )?;
        let id = self.connection.last_insert_rowid();
        if id % EVENTS_PER_PRUNE == 0 { self.prune(id) } else { Ok(()) }
    }

    /// Prunes by count rather than by age, so that a wrong clock deletes nothing.
    fn prune(&self, last_event: i64) -> Result<()> {
        self.execute("DELETE FROM events WHERE id <= ?", [last_event - MAX_EVENTS])?;
        for (table, is_closed) in
            [("decisions", "outcome IS NOT NULL"), ("prompts", "state IN ('delivered', 'cancelled')")]
        {
            // Ids have gaps, so the cutoff cannot be found by subtraction.
            let cutoff = format!("SELECT id FROM {table} ORDER BY id DESC LIMIT 1 OFFSET ?");
            let old = format!("DELETE FROM {table} WHERE id <= ({cutoff}) AND {is_closed}");
            self.execute(&old, [MAX_CLOSED_ROWS])?;
        }
        Ok(())
    }

    pub fn has_ingested(&self, spool_file: &str) -> Result<bool> {
        self.exists("SELECT 1 FROM events WHERE spool_file = ?", [spool_file])
    }

    /// Returns when events of `kind` were logged for this agent and rule, oldest first. The kind must start
    /// with `rule`.
    pub fn times_of_rule(&self, agent: &AgentId, kind: &EventKind, rule: &str) -> Result<Vec<Timestamp>> {
        let times = "SELECT at FROM events INDEXED BY events_of_rules
            WHERE kind GLOB 'rule *' AND agent = ? AND kind = ? AND detail = ? ORDER BY id";
        self.rows(times, params![agent, kind.to_string(), rule], |row| Ok(row.get::<_, Time>(0)?.0))
    }

    pub fn events_after(&self, id: i64, limit: u32) -> Result<Vec<Event>> {
        self.rows(
            &format!("{EVENTS} WHERE events.id > ? ORDER BY events.id LIMIT ?"),
            params![id, limit],
            read,
        )
    }

    /// Returns the newest events, oldest first, for one agent or for all.
    pub fn recent_events(&self, agent: Option<&AgentId>, limit: u32) -> Result<Vec<Event>> {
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
