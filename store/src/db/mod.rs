//! SQLite in WAL mode. The supervisor is its only writer.

mod agents;
mod changes;
mod decisions;
mod events;
mod hosts;
mod projects;
mod prompts;
mod proposals;
mod reviews;
mod salvage;
mod task_queries;
mod tasks;
#[cfg(test)]
mod tests;
mod usage;

use std::cell::{OnceCell, RefCell};
use std::path::Path;

use jiff::Timestamp;
use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE as NO_CHECKPOINT_ON_CLOSE;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, ErrorCode, OpenFlags, Params, Row, RowIndex, Statement, ToSql};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::changes::ChangeSet;
pub use self::decisions::{DecisionRecord, Outcome};
use crate::Actor;

/// The first released format. A database's `user_version` is its format.
const BASELINE_FORMAT: u32 = 3;
/// This list is append-only. The first entry creates the baseline format, and each later one the next format.
const MIGRATIONS: &[&str] = &[
    include_str!("../migrations/0003_baseline.sql"),
    include_str!("../migrations/0004_actors.sql"),
    include_str!("../migrations/0005_indexes.sql"),
    include_str!("../migrations/0006_reviews.sql"),
    include_str!("../migrations/0007_usage.sql"),
    include_str!("../migrations/0008_task_sources.sql"),
];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A request that cannot be met, worded for the user.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    NotFound(String),
    #[error(
        "the database has the value `{0}`, which a newer Bridgeview wrote and this one does not know. Upgrade Bridgeview"
    )]
    NewerValue(String),
    #[error("the database failed: {0}")]
    Sqlite(rusqlite::Error),
    #[error("the database is damaged: {0}")]
    Damaged(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::Error::{FromSqlConversionFailure, InvalidColumnType, Utf8Error};
        if let FromSqlConversionFailure(.., cause) = &error
            && let Some(word) = crate::json::unknown_variant(&cause.to_string())
        {
            return Self::NewerValue(word.into());
        }
        // SQLite itself does not notice a garbled value.
        if matches!(error, FromSqlConversionFailure(..) | InvalidColumnType(..) | Utf8Error(..))
            || matches!(error.sqlite_error_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
        {
            Self::Damaged(error.to_string())
        } else {
            Self::Sqlite(error)
        }
    }
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

pub(crate) fn refuse<T>(cause: impl Into<String>) -> Result<T> {
    Err(Error::Refused(cause.into()))
}

pub struct Store {
    connection: Connection,
    damage: OnceCell<String>,
    /// The actor that new events, tasks and answers are attributed to.
    actor: RefCell<Actor>,
    clock: Box<dyn Fn() -> Timestamp>,
}

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_with(path, MIGRATIONS)
    }

    /// From now on a commit does not wait for the disk. It survives a crash of the process at once, and a
    /// power cut once the returned write-ahead log has been synced.
    pub fn defer_syncs(&self, database: &Path) -> Result<std::fs::File> {
        // SQLite creates the log at the first read.
        self.exists("SELECT 1 FROM projects", [])?;
        self.connection.execute_batch("PRAGMA synchronous = NORMAL")?;
        let mut log = database.canonicalize()?.into_os_string();
        log.push("-wal");
        Ok(std::fs::File::open(log)?)
    }

    /// Opens a store for tests, with change tracking on.
    pub fn in_memory() -> Result<Self> {
        let store = Self::open(Path::new(":memory:"))?;
        store.track_changes().map(|()| store)
    }

    /// Opens a connection for another thread or process, alongside the supervisor's own.
    pub fn open_read_only(path: &Path) -> Result<Self> {
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        Ok(Self::from_connection(Connection::open_with_flags(path, flags)?))
    }

    pub fn with_clock(self, clock: impl Fn() -> Timestamp + 'static) -> Self {
        Self { clock: Box::new(clock), ..self }
    }

    pub fn now(&self) -> Timestamp {
        (self.clock)()
    }

    fn open_with(path: &Path, migrations: &[&str]) -> Result<Self> {
        salvage::check_files(path)?;
        let store = Self::from_connection(Connection::open(path)?);
        // A database that turns out to be damaged or too new must be left as it was found.
        store.connection.set_db_config(NO_CHECKPOINT_ON_CLOSE, true)?;
        let version: u32 = store.connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        let newest = BASELINE_FORMAT + migrations.len() as u32 - 1;
        if version > newest {
            return refuse(format!(
                "a newer Bridgeview wrote it (format {version}; this one reads up to {newest}). Upgrade Bridgeview"
            ));
        }
        if (1..BASELINE_FORMAT).contains(&version) {
            return refuse(format!(
                "it has format {version}, which was never released. Move it away to start a new one"
            ));
        }
        let pending =
            Vec::from_iter(migrations.iter().zip(BASELINE_FORMAT..).filter(|(_, format)| *format > version));
        store.connection.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON",
        )?;
        store.connection.set_prepared_statement_cache_capacity(128);
        if version > 0 && !pending.is_empty() {
            store.back_up(&path.with_added_extension(format!("format-{version}"))).map_err(|error| {
                match error {
                    Error::Damaged(_) => error,
                    _ => {
                        Error::Refused(format!("it needs an upgrade, and cannot be backed up first: {error}"))
                    }
                }
            })?;
        }
        for (migration, version) in pending {
            store.atomically(|| {
                store.connection.execute_batch(migration)?;
                Ok::<_, Error>(store.connection.pragma_update(None, "user_version", version)?)
            })?;
        }
        store.connection.set_db_config(NO_CHECKPOINT_ON_CLOSE, false)?;
        Ok(store)
    }

    fn back_up(&self, path: &Path) -> Result<()> {
        let temporary = path.with_added_extension("new");
        // The file is usually absent. If one remains, `VACUUM INTO` reports the problem.
        let _ = std::fs::remove_file(&temporary);
        self.connection.execute("VACUUM INTO ?", [temporary.to_string_lossy()])?;
        std::fs::File::open(&temporary)?.sync_all()?;
        Ok(std::fs::rename(temporary, path)?)
    }

    /// Fails once any query has found damage, whichever caller received that error.
    pub fn check(&self) -> Result<()> {
        self.damage.get().map_or(Ok(()), |cause| Err(Error::Damaged(cause.clone())))
    }

    fn run<T>(&self, sql: &str, work: impl FnOnce(&mut Statement<'_>) -> rusqlite::Result<T>) -> Result<T> {
        let result = self.connection.prepare_cached(sql).and_then(|mut statement| work(&mut statement));
        result.map_err(Error::from).inspect_err(|error| self.note_damage(error))
    }

    /// If the error shows damage, `check` fails from now on.
    pub fn note_damage(&self, error: &Error) {
        if let Error::Damaged(cause) = error {
            self.damage.get_or_init(|| cause.clone());
            // The damage is the error to report, whether or not this works.
            let _ = self.connection.set_db_config(NO_CHECKPOINT_ON_CLOSE, true);
        }
    }

    pub(crate) fn from_connection(connection: Connection) -> Self {
        Self {
            connection,
            damage: OnceCell::new(),
            actor: RefCell::default(),
            clock: Box::new(Timestamp::now),
        }
    }

    pub fn actor(&self) -> Actor {
        self.actor.borrow().clone()
    }

    /// Attributes the writes of `work` to `actor`. Calls may nest.
    pub fn acting_as<T>(&self, actor: Actor, work: impl FnOnce() -> T) -> T {
        let before = self.actor.replace(actor);
        let done = work();
        self.actor.replace(before);
        done
    }

    /// Runs `work` in a transaction. Calls may nest.
    pub fn atomically<T, E: From<Error>>(&self, work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        self.execute("SAVEPOINT work", [])?;
        let result = work().and_then(|value| Ok(self.execute("RELEASE work", []).map(|_| value)?));
        if result.is_err() {
            // After some errors, such as a full disk, SQLite has rolled back already.
            let _ = self.connection.execute_batch("ROLLBACK TO work; RELEASE work");
        }
        result
    }

    pub(crate) fn execute(&self, sql: &str, parameters: impl Params) -> Result<usize> {
        self.run(sql, |statement| statement.execute(parameters))
    }

    pub(crate) fn rows<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.run(sql, |statement| statement.query_map(parameters, read)?.collect())
    }

    pub(crate) fn exists(&self, sql: &str, parameters: impl Params) -> Result<bool> {
        self.run(sql, |statement| statement.exists(parameters))
    }
}

/// A column that holds JSON.
pub(crate) struct Json<T>(pub T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
        let text = serde_json::to_string(&self.0)
            .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?;
        slot.assign_transient_text(text)
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Json).map_err(FromSqlError::other)
    }
}

fn optional_json<T: DeserializeOwned>(row: &Row<'_>, column: impl RowIndex) -> rusqlite::Result<Option<T>> {
    Ok(row.get::<_, Option<Json<T>>>(column)?.map(|json| json.0))
}

/// A column that holds a time, to the millisecond.
struct Time(Timestamp);

impl ToSql for Time {
    fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
        slot.assign_transient_text(format!("{:.3}", self.0))
    }
}

fn optional_time(row: &Row<'_>, column: &str) -> rusqlite::Result<Option<Timestamp>> {
    Ok(row.get::<_, Option<Time>>(column)?.map(|time| time.0))
}

impl FromSql for Time {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_str()?.parse().map(Time).map_err(FromSqlError::other)
    }
}
