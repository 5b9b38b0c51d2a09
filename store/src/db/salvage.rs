//! A new database from what can still be read of a damaged one.

use std::fs;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rusqlite::types::Value;
use rusqlite::{Connection, ErrorCode, params, params_from_iter};

use super::{Error, Result, Store};
use crate::{AgentRecord, Task};

const TABLES: [&str; 9] =
    ["projects", "agents", "tasks", "dependencies", "decisions", "prompts", "hosts", "requests", "events"];

const CUT_LOOSE_ENDS: &str = "
    UPDATE agents SET task = NULL WHERE task NOT IN (SELECT id FROM tasks);
    UPDATE tasks SET parent = NULL WHERE parent NOT IN (SELECT id FROM tasks);
    UPDATE tasks SET agent = NULL, status = replace(status, 'in_progress', 'open')
        WHERE agent NOT IN (SELECT id FROM agents);
    DELETE FROM dependencies WHERE task NOT IN (SELECT id FROM tasks) OR after NOT IN (SELECT id FROM tasks);
    DELETE FROM decisions WHERE agent IS NOT NULL AND agent NOT IN (SELECT id FROM agents);
    DELETE FROM prompts WHERE agent NOT IN (SELECT id FROM agents) OR task NOT IN (SELECT id FROM tasks);";

/// After this many reads in a row have failed, the step to the next row doubles.
const TRIES_A_STEP: u32 = 256;

fn scratch(path: &Path) -> PathBuf {
    path.with_added_extension("salvage")
}

/// Once it is there, it is whole, and only has to take the damaged one's place.
fn replacement(path: &Path) -> PathBuf {
    scratch(path).join("whole")
}

/// What SQLite would take for a new database.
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
    /// Moves the database, unchanged, into a new folder beside it, and returns that. It must be closed.
    pub fn replace_damaged(path: &Path) -> Result<PathBuf> {
        let (folder, name) = (path.parent().unwrap_or(path), path.file_name().unwrap_or_default());
        let parts = ["-wal", "-shm", ""].map(|end| format!("{}{end}", name.display()));
        let parts = Vec::from_iter(parts.iter().filter(|part| folder.join(part).exists()));
        let (scratch, replacement) = (scratch(path), replacement(path));
        if !replacement.exists() {
            let _ = fs::remove_dir_all(&scratch);
            let make = || {
                fs::create_dir(&scratch)?;
                parts
                    .iter()
                    .try_for_each(|part| fs::copy(folder.join(part), scratch.join(part)).map(drop))?;
                Self::open(&scratch.join("new"))?.salvage(&Connection::open(scratch.join(name))?)?;
                Ok::<_, Error>(fs::rename(scratch.join("new"), &replacement)?)
            };
            make().inspect_err(|_| drop(fs::remove_dir_all(&scratch)))?;
        }

        let prefix = Timestamp::now().strftime("damaged-%F-").to_string();
        let kept = tempfile::Builder::new().prefix(&prefix).tempdir_in(folder)?.keep();
        parts.iter().try_for_each(|part| fs::rename(folder.join(part), kept.join(part)))?;
        fs::rename(replacement, path).and_then(|()| fs::remove_dir_all(scratch))?;
        Ok(kept)
    }

    fn salvage(&self, old: &Connection) -> Result<()> {
        // Or SQLite reads nothing of a file that has been cut short.
        let _ = old.execute_batch("PRAGMA writable_schema = ON");
        self.connection.execute_batch("PRAGMA foreign_keys = OFF")?;
        self.atomically(|| {
            TABLES.into_iter().try_for_each(|table| self.copy_rows(old, table))?;
            self.remove_unreadable("projects", super::projects::read)?;
            self.remove_unreadable("agents", super::agents::read)?;
            self.remove_unreadable("tasks", super::tasks::read_alone)?;
            self.remove_unreadable("decisions", super::decisions::read)?;
            self.remove_unreadable("prompts", super::prompts::read)?;
            self.remove_unreadable("hosts", super::hosts::read)?;
            self.remove_unreadable("events", super::events::read)?;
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

    fn copy_rows(&self, old: &Connection, table: &str) -> Result<()> {
        let Ok(mut select) =
            old.prepare(&format!("SELECT *, rowid FROM {table} WHERE rowid >= ? ORDER BY rowid"))
        else {
            return Ok(());
        };
        let width = select.column_count() - 1;
        // The old names may be damaged. A format only adds columns, at the end.
        let names = "SELECT name FROM pragma_table_info(?) ORDER BY cid LIMIT ?";
        let columns =
            self.rows(names, params![table, width as i64], |row| row.get::<_, String>(0))?.join(", ");
        let marks = vec!["?"; width].join(", ");
        let Ok(mut insert) =
            self.connection.prepare(&format!("INSERT OR IGNORE INTO {table} ({columns}) VALUES ({marks})"))
        else {
            return Ok(());
        };
        let read = |row: &rusqlite::Row<'_>| {
            Ok((row.get::<_, i64>(width)?, Vec::from_iter((0..width).map(|at| row.get::<_, Value>(at).ok()))))
        };
        // A scan stops at a bad page, so the next one starts a little further on.
        let (mut next, mut failures) = (Some(0_i64), 0_u32);
        'scans: while let Some(start) = next {
            let mut reached = start;
            for row in select.query_map([start], read)? {
                let Ok((place, values)) = row else {
                    failures = if reached > start { 0 } else { failures + 1 };
                    next =
                        2_i64.checked_pow(failures / TRIES_A_STEP).and_then(|step| reached.checked_add(step));
                    continue 'scans;
                };
                reached = place.max(start);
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
        // An event is read with its agent's name. A table's own column comes first, and so counts.
        let rows: Vec<(i64, bool)> =
            self.rows(&format!("SELECT *, NULL AS name, rowid AS place FROM {table}"), [], |row| {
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

    /// Of tasks, and of agents.
    pub fn counts(&self) -> Result<(u32, u32)> {
        let counts = "SELECT (SELECT count(*) FROM tasks), (SELECT count(*) FROM agents)";
        Ok(self.rows(counts, [], |row| row.try_into())?.remove(0))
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;

    use super::*;
    use crate::{Event, NewTask};

    const PAGE: usize = 4096;

    /// A closed database of 600 tasks, and its bytes.
    fn filled() -> (tempfile::TempDir, PathBuf, Vec<u8>) {
        static BYTES: std::sync::OnceLock<Vec<u8>> = std::sync::OnceLock::new();
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("db");
        let bytes = BYTES.get_or_init(|| {
            let store = Store::open(&path).unwrap();
            let add = |number| {
                store.add_task("/shop", &NewTask { title: format!("<{number}>"), ..NewTask::default() })?;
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
        bytes.chunks_mut(PAGE).filter(is_hit).for_each(|page| page.fill(0x5a));
        let (store, left) = (salvaged(&path, &bytes), String::from_utf8_lossy(&bytes));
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
        #![proptest_config(crate::properties::seeded(24))]

        #[test]
        fn whatever_the_damage_the_replacement_works(
            flips in proptest::collection::vec(any::<(Index, u8)>(), 0..200), cut in any::<Option<Index>>(),
        ) {
            let (_folder, path, mut bytes) = filled();
            flips.iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = *byte);
            bytes.truncate(cut.map_or(usize::MAX, |cut| cut.index(bytes.len())));
            let store = salvaged(&path, &bytes);
            let new = store.add_task("/shop", &NewTask { title: "New".into(), ..NewTask::default() }).unwrap();
            store.log(&Event { kind: "new".into(), ..Event::default() }, None).unwrap();
            assert!(store.tasks().unwrap().contains(&new) && !store.projects().unwrap().is_empty());
            assert_eq!(store.events_after(0).unwrap().last().unwrap().kind, "new");
        }
    }
}
