//! Builds a new database from the readable parts of a damaged one.

use std::fs;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rusqlite::types::Value;
use rusqlite::{Connection, ErrorCode, params, params_from_iter};

use super::{Error, Result, Store};
use crate::host::NUMBERS_PER_HOST;
use crate::{AgentRecord, Task};

const START_OF_2026: i64 = 1_767_225_600;

const TABLES: [&str; 13] = [
    "projects",
    "agents",
    "tasks",
    "dependencies",
    "decisions",
    "prompts",
    "hosts",
    "requests",
    "events",
    "reviews",
    "threads",
    "usage",
    "quotas",
];

const REMOVE_DANGLING_REFERENCES: &str = "
    UPDATE agents SET task = NULL WHERE task NOT IN (SELECT id FROM tasks);
    UPDATE tasks SET parent = NULL WHERE parent NOT IN (SELECT id FROM tasks);
    UPDATE tasks SET agent = NULL, status = replace(status, 'in_progress', 'open')
        WHERE agent NOT IN (SELECT id FROM agents);
    DELETE FROM dependencies WHERE task NOT IN (SELECT id FROM tasks) OR after NOT IN (SELECT id FROM tasks);
    DELETE FROM decisions WHERE agent IS NOT NULL AND agent NOT IN (SELECT id FROM agents);
    DELETE FROM reviews WHERE agent NOT IN (SELECT id FROM agents);
    DELETE FROM threads WHERE agent NOT IN (SELECT id FROM agents);
    DELETE FROM prompts WHERE agent NOT IN (SELECT id FROM agents) OR task NOT IN (SELECT id FROM tasks);";

/// After this many reads in a row have failed, the step to the next row doubles.
const FAILURES_PER_DOUBLING: u32 = 256;

fn scratch(path: &Path) -> PathBuf {
    path.with_added_extension("salvage")
}

/// The path of the salvaged database. If the file exists, it is complete and only has to be moved into place.
fn replacement(path: &Path) -> PathBuf {
    scratch(path).join("whole")
}

/// Detects damage that SQLite would mistake for a new database.
pub(super) fn check_files(path: &Path) -> Result<()> {
    let has_content = |path: &Path| path.metadata().is_ok_and(|file| file.len() > 0);
    if replacement(path).exists() {
        Err(Error::Damaged("its replacement was interrupted".into()))
    } else if !has_content(path) && has_content(Path::new(&format!("{}-wal", path.display()))) {
        Err(Error::Damaged("it is empty or missing, and its log is not".into()))
    } else {
        Ok(())
    }
}

impl Store {
    /// Replaces the database with a salvaged copy. The original moves, unchanged, into a new folder beside
    /// it, whose path is returned. The database must be closed.
    pub fn replace_damaged(path: &Path) -> Result<PathBuf> {
        let folder = path.parent().unwrap_or(path);
        let name = path.file_name().unwrap_or_default();
        let parts = ["-wal", "-shm", ""].map(|end| format!("{}{end}", name.display()));
        let parts = Vec::from_iter(parts.iter().filter(|part| folder.join(part).exists()));
        let scratch = scratch(path);
        let replacement = replacement(path);
        if !replacement.exists() {
            // The folder is usually absent. If one remains, `create_dir` reports the problem.
            let _ = fs::remove_dir_all(&scratch);
            let make = || {
                fs::create_dir(&scratch)?;
                parts
                    .iter()
                    .try_for_each(|part| fs::copy(folder.join(part), scratch.join(part)).map(drop))?;
                Self::open(&scratch.join("new"))?.salvage(&Connection::open(scratch.join(name))?)?;
                Ok::<_, Error>(fs::rename(scratch.join("new"), &replacement)?)
            };
            // A failed clean-up is ignored, because the first error is the one to report.
            make().inspect_err(|_| drop(fs::remove_dir_all(&scratch)))?;
        }

        let prefix = Timestamp::now().strftime("damaged-%F-").to_string();
        let kept = tempfile::Builder::new().prefix(&prefix).tempdir_in(folder)?.keep();
        parts.iter().try_for_each(|part| fs::rename(folder.join(part), kept.join(part)))?;
        fs::rename(replacement, path).and_then(|()| fs::remove_dir_all(scratch))?;
        Ok(kept)
    }

    fn salvage(&self, old: &Connection) -> Result<()> {
        // Without this, SQLite reads nothing from a truncated file. If it fails, the salvage still copies
        // what it can.
        let _ = old.execute_batch("PRAGMA writable_schema = ON");
        self.connection.execute_batch("PRAGMA foreign_keys = OFF")?;
        self.atomically(|| {
            TABLES.into_iter().try_for_each(|table| self.copy_rows(old, table))?;
            self.remove_unreadable("projects", super::projects::read)?;
            self.remove_unreadable("agents", super::agents::read)?;
            self.remove_unreadable("tasks", super::task_queries::read_without_relations)?;
            self.remove_unreadable("decisions", super::decisions::read)?;
            self.remove_unreadable("prompts", super::prompts::read)?;
            self.remove_unreadable("hosts", super::hosts::read)?;
            self.remove_unreadable("events", super::events::read)?;
            self.remove_unreadable("reviews", super::reviews::read_record)?;
            self.remove_unreadable("threads", super::reviews::read_thread)?;
            self.remove_unreadable("usage", super::usage::read_row)?;
            self.remove_unreadable("quotas", super::usage::read_quota)?;
            self.rows("SELECT project FROM agents UNION SELECT project FROM tasks", [], |row| row.get(0))?
                .iter()
                .try_for_each(|path| self.add_project(path))?;
            self.connection.execute_batch(REMOVE_DANGLING_REFERENCES)?;
            for table in ["decisions", "prompts", "events"] {
                let last = old
                    .query_row("SELECT seq FROM sqlite_sequence WHERE name = ?", [table], |row| row.get(0));
                self.skip_ids(table, last.ok())?;
            }
            let reopen =
                |agent: &AgentRecord| self.sync_decisions(&agent.id, &agent.life.open_requests(), self.now());
            self.agents()?.iter().try_for_each(reopen)
        })?;
        Ok(self.connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?)
    }

    fn copy_rows(&self, old: &Connection, table: &str) -> Result<()> {
        let Ok(mut select) =
            old.prepare(&format!("SELECT *, rowid FROM {table} WHERE rowid >= ? ORDER BY rowid"))
        else {
            return Ok(());
        };
        let width = select.column_count() - 1;
        // The old column names may be damaged, so use the new ones. A format only adds columns at the end.
        let names = "SELECT name FROM pragma_table_info(?) ORDER BY cid LIMIT ?";
        let columns =
            self.rows(names, params![table, width as i64], |row| row.get::<_, String>(0))?.join(", ");
        let placeholders = vec!["?"; width].join(", ");
        let Ok(mut insert) = self
            .connection
            .prepare(&format!("INSERT OR IGNORE INTO {table} ({columns}) VALUES ({placeholders})"))
        else {
            return Ok(());
        };
        let read = |row: &rusqlite::Row<'_>| {
            Ok((row.get::<_, i64>(width)?, Vec::from_iter((0..width).map(|at| row.get::<_, Value>(at).ok()))))
        };
        // A scan stops at a bad page, so the next one starts a little further on.
        let mut next = Some(0_i64);
        let mut failures = 0_u32;
        'scans: while let Some(start) = next {
            let mut reached = start;
            for row in select.query_map([start], read)? {
                let Ok((rowid, values)) = row else {
                    failures = if reached > start { 0 } else { failures + 1 };
                    next = 2_i64
                        .checked_pow(failures / FAILURES_PER_DOUBLING)
                        .and_then(|step| reached.checked_add(step));
                    continue 'scans;
                };
                reached = rowid.max(start);
                if let Err(error) = insert.execute(params_from_iter(values))
                    && matches!(
                        error.sqlite_error_code(),
                        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure)
                    )
                {
                    return Err(error.into());
                }
            }
            break;
        }
        Ok(())
    }

    fn remove_unreadable<T>(
        &self,
        table: &str,
        read: fn(&rusqlite::Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<()> {
        // Reading an event needs a `name` column. If the table has its own, that one comes first and is used.
        let rows: Vec<(i64, bool)> =
            self.rows(&format!("SELECT *, NULL AS name, rowid AS place FROM {table}"), [], |row| {
                Ok((row.get("place")?, read(row).is_ok()))
            })?;
        let mut unreadable = rows.iter().filter(|(_, is_readable)| !is_readable);
        unreadable.try_for_each(|(rowid, _)| {
            self.execute(&format!("DELETE FROM {table} WHERE rowid = ?"), [rowid]).map(drop)
        })
    }

    /// Prevents ids from being reused: a holder would refuse to type that prompt, and an answer could reach
    /// another decision. If the last id is unknown, a larger one is derived from the clock.
    fn skip_ids(&self, table: &str, last: Option<i64>) -> Result<()> {
        self.execute("DELETE FROM sqlite_sequence WHERE name = ?", [table])?;
        let from_clock = match table {
            // Larger numbers stand for the decisions of other hosts.
            "decisions" => (self.now().as_second() - START_OF_2026).rem_euclid(NUMBERS_PER_HOST / 2),
            _ => self.now().as_second(),
        };
        let last = last.filter(|last| table != "decisions" || *last < NUMBERS_PER_HOST).unwrap_or(from_clock);
        self.execute("INSERT INTO sqlite_sequence VALUES (?, ?)", params![table, last]).map(drop)
    }

    /// Returns the number of tasks and the number of agents.
    pub fn counts(&self) -> Result<(u32, u32)> {
        let counts = "SELECT (SELECT count(*) FROM tasks), (SELECT count(*) FROM agents)";
        Ok(self.rows(counts, [], |row| row.try_into())?.remove(0))
    }

    /// Restores an agent that the database has lost, with its task and its open decisions.
    pub fn restore_agent(&self, mut agent: AgentRecord, task: Option<Task>) -> Result<()> {
        self.atomically(|| {
            for table in ["decisions", "prompts"] {
                if !self.exists("SELECT 1 FROM sqlite_sequence WHERE name = ?", [table])? {
                    self.skip_ids(table, None)?;
                }
            }
            self.add_project(&agent.project)?;
            if self.validate_agent_name(&agent.name, &agent.id).is_err() {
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
                agent.task = (self.execute(claim, (&agent.id, &task.id))? > 0).then_some(task.id);
                self.save_agent(&agent)?;
            }
            self.sync_decisions(&agent.id, &agent.life.open_requests(), self.now())
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;

    use super::*;
    use crate::{Event, NewTask};

    const PAGE_BYTES: usize = 4096;

    /// A closed database of 600 tasks, and its bytes.
    fn filled() -> (tempfile::TempDir, PathBuf, Vec<u8>) {
        static BYTES: std::sync::OnceLock<Vec<u8>> = std::sync::OnceLock::new();
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("db");
        let bytes = BYTES.get_or_init(|| {
            let store = Store::open(&path).unwrap();
            let add = |number| {
                store.add_task(
                    &"/shop".into(),
                    &NewTask { title: format!("<{number}>"), ..NewTask::default() },
                )?;
                store.log(&Event::default(), Some(&format!("{number}.json")))
            };
            store.atomically(|| (0..600).try_for_each(add)).unwrap();
            drop(store);
            fs::read(&path).unwrap()
        });
        (folder, path, bytes.clone())
    }

    fn salvaged(path: &Path, bytes: &[u8]) -> Store {
        fs::write(path, bytes).unwrap();
        let kept = Store::replace_damaged(path).unwrap();
        assert!(fs::read(kept.join("db")).unwrap() == bytes && !scratch(path).exists());
        Store::open(path).unwrap()
    }

    #[test]
    fn only_the_rows_of_bad_pages_are_lost() {
        let (_folder, path, mut bytes) = filled();
        let has =
            |bytes: &[u8], number: usize| String::from_utf8_lossy(bytes).contains(&format!("<{number}>"));
        let is_hit = |page: &&mut [u8]| [100, 300, 500].iter().any(|number| has(page, *number));
        bytes.chunks_mut(PAGE_BYTES).filter(is_hit).for_each(|page| page.fill(0x5a));
        let store = salvaged(&path, &bytes);
        let left = String::from_utf8_lossy(&bytes);
        let titles = Vec::from_iter(store.tasks().unwrap().into_iter().map(|task| task.title));
        let whole =
            Vec::from_iter((0..600).map(|number| format!("<{number}>")).filter(|title| left.contains(title)));
        assert!((400..598).contains(&titles.len()) && titles == whole, "{titles:?}");
        assert!(store.has_ingested("599.json").unwrap());
    }

    #[test]
    fn an_interrupted_replacement_is_finished_and_an_emptied_file_is_damage() {
        let (folder, path, bytes) = filled();
        let is_damaged = || matches!(Store::open(&path), Err(Error::Damaged(_)));
        fs::create_dir(scratch(&path)).and_then(|()| fs::write(replacement(&path), bytes)).unwrap();
        assert!(is_damaged());
        assert_eq!(salvaged(&path, b"old").counts().unwrap(), (600, 0));

        fs::write(&path, "").and_then(|()| fs::write(folder.path().join("db-wal"), "log")).unwrap();
        assert!(is_damaged());
        assert_eq!(fs::read(Store::replace_damaged(&path).unwrap().join("db-wal")).unwrap(), b"log");
    }

    proptest! {
        #![proptest_config(bridgeview_test_support::seeded(24))]

        #[test]
        fn whatever_the_damage_the_replacement_works(
            flips in proptest::collection::vec(any::<(Index, u8)>(), 0..200), cut in any::<Option<Index>>(),
        ) {
            let (_folder, path, mut bytes) = filled();
            flips.iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = *byte);
            bytes.truncate(cut.map_or(usize::MAX, |cut| cut.index(bytes.len())));
            let store = salvaged(&path, &bytes);
            let new = store.add_task(&"/shop".into(), &NewTask { title: "New".into(), ..NewTask::default() }).unwrap();
            store.log(&Event { kind: crate::EventKind::Renamed, ..Event::default() }, None).unwrap();
            assert!(store.tasks().unwrap().contains(&new) && !store.projects().unwrap().is_empty());
            assert_eq!(store.events_after(0, u32::MAX).unwrap().last().unwrap().kind, crate::EventKind::Renamed);
        }
    }
}
