//! A new database from what can still be read of a damaged one.

use std::fs;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rusqlite::types::Value;
use rusqlite::{Connection, ErrorCode, params, params_from_iter};

use super::{Result, Store};
use crate::{AgentRecord, Task};

/// Not the event log, which is long and on which nothing rests.
const TABLES: [&str; 8] =
    ["projects", "agents", "tasks", "dependencies", "decisions", "prompts", "hosts", "requests"];

const CUT_LOOSE_ENDS: &str = "
    UPDATE agents SET task = NULL WHERE task NOT IN (SELECT id FROM tasks);
    UPDATE tasks SET parent = NULL WHERE parent NOT IN (SELECT id FROM tasks);
    UPDATE tasks SET agent = NULL, status = replace(status, 'in_progress', 'open')
        WHERE agent NOT IN (SELECT id FROM agents);
    DELETE FROM dependencies WHERE task NOT IN (SELECT id FROM tasks) OR after NOT IN (SELECT id FROM tasks);
    DELETE FROM decisions WHERE agent NOT IN (SELECT id FROM agents);
    DELETE FROM prompts WHERE agent NOT IN (SELECT id FROM agents) OR task NOT IN (SELECT id FROM tasks);";

impl Store {
    /// Moves the database, unchanged, into a new folder beside it, and returns that. It must be closed.
    pub fn replace_damaged(path: &Path) -> Result<PathBuf> {
        let (folder, name) = (path.parent().unwrap_or(path), path.file_name().unwrap_or_default());
        let parts = ["-wal", "-shm", ""].map(|end| format!("{}{end}", name.display()));
        let parts = Vec::from_iter(parts.iter().filter(|part| folder.join(part).exists()));
        let scratch = tempfile::tempdir_in(folder)?;
        parts.iter().try_for_each(|part| fs::copy(folder.join(part), scratch.path().join(part)).map(drop))?;
        let new = scratch.path().join("new");
        Self::open(&new)?.salvage(&Connection::open(scratch.path().join(name))?)?;

        let prefix = Timestamp::now().strftime("damaged-%F-").to_string();
        let kept = tempfile::Builder::new().prefix(&prefix).tempdir_in(folder)?.keep();
        parts.iter().try_for_each(|part| fs::rename(folder.join(part), kept.join(part)))?;
        fs::rename(new, path)?;
        Ok(kept)
    }

    fn salvage(&self, old: &Connection) -> Result<()> {
        // Or SQLite reads nothing of a file that has been cut short.
        let _ = old.execute_batch("PRAGMA writable_schema = ON");
        self.connection.execute_batch("PRAGMA foreign_keys = OFF")?;
        self.atomically(|| {
            for table in TABLES {
                // From both ends, since a scan stops at the first bad page.
                ["ASC", "DESC"].into_iter().try_for_each(|order| self.copy_rows(old, table, order))?;
            }
            self.remove_unreadable("projects", super::projects::read)?;
            self.remove_unreadable("agents", super::agents::read)?;
            self.remove_unreadable("tasks", super::tasks::read_alone)?;
            self.remove_unreadable("decisions", super::decisions::read)?;
            self.remove_unreadable("prompts", super::prompts::read)?;
            self.remove_unreadable("hosts", super::hosts::read)?;
            self.projects_in_use()?.iter().try_for_each(|path| self.add_project(path))?;
            self.connection.execute_batch(CUT_LOOSE_ENDS)?;
            for table in ["decisions", "prompts", "events"] {
                let last = old
                    .query_row("SELECT seq FROM sqlite_sequence WHERE name = ?", [table], |row| row.get(0));
                self.skip_ids(table, last.ok())?;
            }
            let reopen = |agent: &AgentRecord| {
                self.sync_decisions(&agent.id, &agent.life.open_requests(), Timestamp::now())
            };
            self.agents()?.iter().try_for_each(reopen)
        })?;
        Ok(self.connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?)
    }

    fn copy_rows(&self, old: &Connection, table: &str, order: &str) -> Result<()> {
        let Ok(mut select) = old.prepare(&format!("SELECT * FROM {table} ORDER BY rowid {order}")) else {
            return Ok(());
        };
        let width = select.column_count();
        // An older format lacks the last ones.
        let columns: Vec<String> = self.rows(
            "SELECT name FROM pragma_table_info(?) LIMIT ?",
            params![table, width as i64],
            |row| row.get(0),
        )?;
        let (columns, marks) = (columns.join(", "), vec!["?"; width].join(", "));
        let insert = format!("INSERT OR IGNORE INTO {table} ({columns}) VALUES ({marks})");
        let values =
            |row: &rusqlite::Row<'_>| Ok((0..width).map(|at| row.get::<_, Value>(at).ok()).collect());
        for row in select.query_map([], values)?.map_while(rusqlite::Result::<Vec<_>>::ok) {
            match self
                .connection
                .prepare_cached(&insert)
                .and_then(|mut insert| insert.execute(params_from_iter(row)))
            {
                Err(error)
                    if matches!(
                        error.sqlite_error_code(),
                        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure)
                    ) =>
                {
                    return Err(error.into());
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn remove_unreadable<T>(
        &self,
        table: &str,
        read: fn(&rusqlite::Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<()> {
        let rows: Vec<(i64, bool)> =
            self.rows(&format!("SELECT *, rowid AS place FROM {table}"), [], |row| {
                Ok((row.get("place")?, read(row).is_ok()))
            })?;
        let mut unreadable = rows.iter().filter(|(_, is_readable)| !is_readable);
        unreadable.try_for_each(|(place, _)| {
            self.execute(&format!("DELETE FROM {table} WHERE rowid = ?"), [place]).map(drop)
        })
    }

    /// No id comes twice: a holder would not type that prompt, and an answer could reach another
    /// decision. Where the last is unknown, the clock gives one that is past it.
    fn skip_ids(&self, table: &str, last: Option<i64>) -> Result<()> {
        self.execute("DELETE FROM sqlite_sequence WHERE name = ?", [table])?;
        let last = last.unwrap_or_else(|| Timestamp::now().as_second());
        self.execute("INSERT INTO sqlite_sequence VALUES (?, ?)", params![table, last]).map(drop)
    }

    /// Puts back an agent that the database has lost, with its task and its open decisions.
    pub fn restore_agent(&self, mut agent: AgentRecord, task: Option<Task>) -> Result<()> {
        self.atomically(|| {
            for table in ["decisions", "prompts"] {
                if !self.exists("SELECT 1 FROM sqlite_sequence WHERE name = ?", [table])? {
                    self.skip_ids(table, None)?;
                }
            }
            self.add_project(&agent.project)?;
            if self.free_name(&agent.name, &agent.id).is_err() {
                agent.name = self.new_agent(None)?.name;
            }
            agent.task = None;
            self.save_agent(&agent)?;
            if let Some(task) = task {
                if !self.exists("SELECT 1 FROM tasks WHERE id = ?", [&task.id])? {
                    self.save_task(&Task { parent: None, after: Vec::new(), ..task.clone() })?;
                }
                let claim = "UPDATE tasks SET status = 'in_progress', agent = ?1
                    WHERE id = ?2 AND status != 'closed' AND coalesce(agent, ?1) = ?1";
                agent.task = (self.execute(claim, [&agent.id, &task.id])? > 0).then_some(task.id);
                self.save_agent(&agent)?;
            }
            self.sync_decisions(&agent.id, &agent.life.open_requests(), Timestamp::now())
        })
    }
}
