use std::collections::HashSet;

use rusqlite::{Row, params};

use super::{Json, Result, Store, refuse};
use crate::{AgentId, AgentRecord, names};

const MAX_NAME_CHARS: usize = 40;

pub(super) fn read(row: &Row<'_>) -> rusqlite::Result<AgentRecord> {
    Ok(AgentRecord {
        id: row.get("id")?,
        name: row.get("name")?,
        kind: row.get("kind")?,
        project: row.get("project")?,
        cwd: row.get("cwd")?,
        arguments: row.get::<_, Json<_>>("arguments")?.0,
        launch: row.get("launch")?,
        build: row.get("build")?,
        pid: row.get("pid")?,
        holder_pid: row.get("holder_pid")?,
        task: row.get("task")?,
        position: row.get("position")?,
        life: row.get::<_, Json<_>>("life")?.0,
        details: row.get::<_, Json<_>>("details")?.0,
    })
}

impl Store {
    /// Returns an unsaved agent with a unique id, name and position.
    pub fn new_agent(&self, name: Option<&str>) -> Result<AgentRecord> {
        let others: Vec<(String, String, i64)> =
            self.rows("SELECT id, name, position FROM agents", [], |row| row.try_into())?;
        let taken: HashSet<_> =
            others.iter().flat_map(|(id, name, _)| [id.clone(), name.to_lowercase()]).collect();
        let is_taken = |name: &str| taken.contains(&name.to_lowercase());
        let name = name.map_or_else(
            || Ok(names::pick(is_taken)),
            |name| self.validate_agent_name(name, &AgentId::default()),
        )?;
        // An id starts with a digit, so that a name's prefix never matches an id.
        let mut ids =
            std::iter::repeat_with(|| format!("{}{:07x}", fastrand::u8(1..10), fastrand::u32(..1 << 28)));
        let id = ids.find(|id| !is_taken(id)).expect("the ids never end");
        let position = others.iter().map(|(_, _, position)| position + 1).max().unwrap_or(0);
        Ok(AgentRecord { id: id.into(), name, position, ..AgentRecord::default() })
    }

    /// Returns the trimmed name if it is valid and available to the agent with this id.
    pub fn validate_agent_name(&self, name: &str, id: &AgentId) -> Result<String> {
        let name = name.trim();
        if name.is_empty() || name.chars().count() > MAX_NAME_CHARS || name.contains(char::is_control) {
            return refuse(format!(
                "a name is 1 to {MAX_NAME_CHARS} characters on one line, and {name:?} is not"
            ));
        }
        let others: Vec<(String, String)> =
            self.rows("SELECT id, name FROM agents WHERE id != ?", [id], |row| row.try_into())?;
        let lower = name.to_lowercase();
        if others.iter().any(|(id, other)| *id == lower || other.to_lowercase() == lower) {
            return refuse(format!("there is already an agent named {name}; pick another name"));
        }
        Ok(name.into())
    }

    pub fn save_agent(&self, agent: &AgentRecord) -> Result<()> {
        self.execute(
            "INSERT INTO agents VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14)
             ON CONFLICT (id) DO UPDATE
             SET name = ?2, kind = ?3, cwd = ?5, arguments = ?6, launch = ?7, build = ?8, pid = ?9,
                 holder_pid = ?10, task = ?11, position = ?12, life = ?13, details = ?14",
            params![
                agent.id,
                agent.name,
                agent.kind,
                agent.project,
                agent.cwd,
                Json(&agent.arguments),
                agent.launch,
                agent.build,
                agent.pid,
                agent.holder_pid,
                agent.task,
                agent.position,
                Json(&agent.life),
                Json(&agent.details)
            ],
        )
        .map(drop)
    }

    /// Deletes the agent with its events, prompts, decisions and review. Its closed tasks keep its name, and its
    /// other tasks are reopened.
    pub fn forget_agent(&self, id: &AgentId) -> Result<()> {
        self.atomically(|| {
            self.execute(
                "UPDATE tasks SET agent = NULL, former_agent = (SELECT name FROM agents WHERE id = ?1)
                 WHERE agent = ?1 AND status = 'closed'",
                [id],
            )?;
            self.execute("UPDATE tasks SET agent = NULL, status = 'open' WHERE agent = ?", [id])?;
            for table in ["prompts", "decisions", "events", "reviews", "threads"] {
                self.execute(&format!("DELETE FROM {table} WHERE agent = ?"), [id])?;
            }
            self.execute("DELETE FROM agents WHERE id = ?", [id]).map(drop)
        })
    }

    /// Returns the agents whose work is built directly on this agent's.
    pub fn agents_stacked_on(&self, parent: &AgentId) -> Result<Vec<AgentId>> {
        let children =
            "SELECT agents.id FROM agents, json_each(details, '$.stack.parents') WHERE value ->> 'agent' = ?";
        self.rows(children, [parent], |row| row.get(0))
    }

    pub fn agents(&self) -> Result<Vec<AgentRecord>> {
        self.rows("SELECT * FROM agents ORDER BY position", [], read)
    }

    pub fn agent_ids(&self) -> Result<Vec<AgentId>> {
        self.rows("SELECT id FROM agents", [], |row| row.get(0))
    }

    /// Returns the external agents that are known only from their CLIs' files.
    pub fn agents_without_hooks(&self) -> Result<Vec<AgentRecord>> {
        self.rows("SELECT * FROM agents WHERE holder_pid IS NULL AND details ->> 'is_found'", [], read)
    }

    pub fn agent(&self, id: &AgentId) -> Result<Option<AgentRecord>> {
        Ok(self.rows("SELECT * FROM agents WHERE id = ?", [id], read)?.pop())
    }

    /// Finds an agent by id, by case-insensitive name, or by a prefix of either. A prefix prefers live
    /// agents.
    pub fn find_agent(&self, wanted: &str) -> Result<AgentRecord> {
        if let Some(agent) = self.agent(&wanted.into())? {
            return Ok(agent);
        }
        let lower = wanted.to_lowercase();
        let names: Vec<(AgentId, String)> =
            self.rows("SELECT id, name FROM agents ORDER BY position", [], |row| row.try_into())?;
        let mut found = Vec::new();
        for (id, name) in names.iter().filter(|_| !lower.is_empty()) {
            if id.starts_with(&lower) || name.to_lowercase().starts_with(&lower) {
                found.extend(self.agent(id)?);
            }
        }
        let preferences: [&dyn Fn(&AgentRecord) -> bool; 2] =
            [&|agent| agent.name.to_lowercase() == lower, &|agent| !agent.life.stage().is_settled()];
        for is_preferred in preferences {
            if found.iter().any(is_preferred) {
                found.retain(is_preferred);
            }
        }
        match found.len() {
            0 => Err(super::Error::NotFound(format!(
                "there is no agent {wanted:?}; `bridgeview agents --all` lists them"
            ))),
            1 => Ok(found.remove(0)),
            _ => {
                let names: Vec<_> = found.iter().map(|agent| agent.name.as_str()).collect();
                refuse(format!("{wanted:?} could be {}; give more of the name", names.join(" or ")))
            }
        }
    }
}
