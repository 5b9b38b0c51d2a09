//! The index's own database. One process writes it while any number read.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;

use rusqlite::Connection;

use super::Reading;
use super::passage::Passage;
use super::terms::tokens;
use crate::db::Json;
use crate::{Error, Result, Store};

/// An index in another format counts as damaged, and so is rebuilt from the sessions.
const FORMAT: u32 = 2;
/// The word index stores the differences between ids, so more bits would make it larger.
pub(super) const PASSAGE_BITS: u32 = 18;

/// The second field holds the passage ids of the current batch. Their words are inserted together at the end
/// of the batch, because nearly any other statement makes FTS5 flush.
pub struct Index(pub(super) Store, pub(super) RefCell<BTreeSet<i64>>);

/// Where a session is, in its provider's store and in the index.
#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    pub row: i64,
    pub store: String,
    pub key: String,
}

/// The range of a session's passage ids. The last id holds the title.
pub(super) fn passages_of(session: i64) -> RangeInclusive<i64> {
    session << PASSAGE_BITS..=((session + 1) << PASSAGE_BITS) - 1
}

impl Index {
    pub fn open(path: &Path) -> Result<Self> {
        let connection = Connection::open(path)?;
        connection.busy_timeout(Duration::from_secs(30))?;
        connection.set_prepared_statement_cache_capacity(64);
        connection.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA cache_size = -16000")?;
        match connection.pragma_query_value(None, "user_version", |row| row.get(0))? {
            0 => {
                connection.execute_batch("PRAGMA journal_mode = WAL; BEGIN IMMEDIATE")?;
                connection.execute_batch(include_str!("schema.sql"))?;
                connection.pragma_update(None, "user_version", FORMAT)?;
                connection.execute_batch("COMMIT")?;
            }
            FORMAT => {}
            other => return Err(Error::Damaged(format!("the index has format {other}"))),
        }
        Ok(Self(Store::from_connection(connection), RefCell::default()))
    }

    pub fn is_damage(error: &Error) -> bool {
        matches!(error, Error::Damaged(_))
    }

    /// Runs `work` in a transaction, and groups each subagent under its parent before committing.
    pub fn batch<T, E: From<Error>>(&self, work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        self.0.atomically(|| {
            let done = work()?;
            for id in self.1.take() {
                if let Some(text) = self.passage(id)? {
                    self.0.execute("INSERT INTO words (rowid, text) VALUES (?, ?)", (id, tokens(&text)))?;
                }
            }
            self.0.execute(
                "WITH RECURSIVE line (id, top, store, parent, depth) AS (
                    SELECT id, id, store, parent, 0 FROM sessions WHERE parent IS NOT NULL
                    UNION ALL
                    SELECT line.id, up.id, up.store, up.parent, depth + 1
                    FROM line JOIN sessions up INDEXED BY sessions_by_native ON up.native = line.parent
                    WHERE up.store = line.store AND depth < 16
                 )
                 UPDATE sessions SET family = tops.top
                 FROM (SELECT id, top, max(depth) FROM line GROUP BY id) tops
                 WHERE sessions.id = tops.id AND family != tops.top",
                [],
            )?;
            Ok(done)
        })
    }

    pub(super) fn passage(&self, id: i64) -> Result<Option<String>> {
        let sql = "SELECT text FROM passages WHERE id = ?";
        self.0.rows(sql, [id], |row| row.get(0).map(Passage))?.pop().map(|passage| passage.text()).transpose()
    }

    /// Maps each session's key to its row and the stamp it had when last read.
    pub fn stamps(&self, store: &str) -> Result<HashMap<String, (i64, String)>> {
        let sql = "SELECT key, id, stamp FROM sessions WHERE store = ?";
        Ok(self
            .0
            .rows(sql, [store], |row| Ok((row.get(0)?, (row.get(1)?, row.get(2)?))))?
            .into_iter()
            .collect())
    }

    pub fn reading(&self, session: i64) -> Result<Reading> {
        let sql = "SELECT reading FROM readings WHERE session = ?";
        Ok(self
            .0
            .rows(sql, [session], |row| row.get::<_, Json<Reading>>(0))?
            .pop()
            .map(|json| json.0)
            .unwrap_or_default())
    }

    pub fn forget(&self, session: i64) -> Result<()> {
        self.delete_passages(passages_of(session))?;
        self.mark_copies(session, Some(session))?;
        self.0.execute("DELETE FROM spending WHERE session = ?", [session])?;
        self.0.execute("DELETE FROM readings WHERE session = ?", [session])?;
        self.0.execute("DELETE FROM sessions WHERE id = ?", [session]).map(drop)
    }

    pub(super) fn delete_passages(&self, ids: RangeInclusive<i64>) -> Result<()> {
        let sql = "DELETE FROM passages WHERE id BETWEEN ? AND ? RETURNING id";
        for id in self.0.rows(sql, ids.into_inner(), |row| row.get::<_, i64>(0))? {
            self.0.execute("DELETE FROM words WHERE rowid = ?", [id])?;
        }
        Ok(())
    }

    /// For each request that this session shares with others, picks the session that counts it and marks the
    /// rest as copies.
    pub(super) fn mark_copies(&self, session: i64, leaving: Option<i64>) -> Result<()> {
        let sql = "UPDATE spending SET is_copy = session != (
                SELECT other.session FROM spending other JOIN sessions ON sessions.id = other.session
                WHERE other.request = spending.request AND other.session IS NOT ?2
                ORDER BY started_at, made_at, updated_at, id LIMIT 1
            ) WHERE request IN (
                SELECT own.request FROM spending own JOIN spending other USING (request)
                WHERE own.session = ?1 AND other.session != ?1
            )";
        self.0.execute(sql, (session, leaving)).map(drop)
    }

    pub fn set_problems(&self, store: &str, problems: &[String]) -> Result<()> {
        self.0.execute("DELETE FROM problems WHERE store = ?", [store])?;
        problems.iter().try_for_each(|text| {
            self.0.execute("INSERT INTO problems VALUES (?, ?)", (store, text)).map(drop)
        })
    }

    pub(crate) fn problems(&self, stores: &[String]) -> Result<Vec<String>> {
        let sql = "SELECT text FROM problems WHERE store IN (SELECT value FROM json_each(?))";
        self.0.rows(sql, [Json(stores)], |row| row.get(0))
    }
}
