//! A CLI's SQLite database. Only the columns that are named are ever read, since it may hold credentials.

use std::cell::OnceCell;
use std::path::PathBuf;

use anyhow::{Context, Result};
use rusqlite::{Connection, OpenFlags, Params};
use serde_json::Value;

pub struct Database {
    pub path: PathBuf,
    connection: OnceCell<Connection>,
}

impl Database {
    pub fn at(path: PathBuf) -> Self {
        Self { path, connection: OnceCell::new() }
    }

    pub fn exists(&self) -> Result<bool> {
        self.path.try_exists().with_context(|| self.path.display().to_string())
    }

    fn connection(&self) -> rusqlite::Result<&Connection> {
        if let Some(connection) = self.connection.get() {
            return Ok(connection);
        }
        let path = self.path.canonicalize().unwrap_or(self.path.clone()).to_string_lossy().into_owned();
        // If there is no writer, an ordinary reader would create its own log file and leave it behind.
        let is_in_use =
            ["-wal", "-journal"].iter().any(|log| std::path::Path::new(&format!("{path}{log}")).exists());
        let escaped = path.replace('%', "%25").replace('?', "%3f").replace('#', "%23");
        let uri = format!("file:{escaped}?immutable={}", u8::from(!is_in_use));
        let connection =
            Connection::open_with_flags(uri, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI)?;
        Ok(self.connection.get_or_init(|| connection))
    }

    /// Calls `on_row` with each row as a JSON object.
    pub fn each(&self, sql: &str, parameters: impl Params, mut on_row: impl FnMut(Value)) -> Result<()> {
        let run = || {
            let mut statement = self.connection()?.prepare_cached(sql)?;
            let names = Vec::from_iter(statement.column_names().map(str::to_owned));
            let mut rows = statement.query(parameters)?;
            while let Some(row) = rows.next()? {
                let field = |(index, name): (usize, &String)| {
                    (name.clone(), bridgeview_store::json::from_sqlite_value(row.get_ref_unwrap(index)))
                };
                on_row(names.iter().enumerate().map(field).collect());
            }
            Ok::<_, rusqlite::Error>(())
        };
        run().map_err(|error| anyhow::anyhow!("{}: {error}", self.path.display()))
    }

    pub fn rows(&self, sql: &str, parameters: impl Params) -> Result<Vec<Value>> {
        let mut rows = Vec::new();
        self.each(sql, parameters, |row| rows.push(row)).map(|()| rows)
    }

    pub fn has_table(&self, table: &str) -> Result<bool> {
        Ok(!self.rows("SELECT name FROM pragma_table_info(?)", [table])?.is_empty())
    }

    /// The table as a subquery with just these columns. Those that this version of it lacks are null.
    pub fn table(&self, table: &str, columns: &[&str]) -> Result<String> {
        let present = self.rows("SELECT name FROM pragma_table_info(?)", [table])?;
        let column = |name: &&str| match present.iter().any(|row| row["name"] == *name) {
            true => name.to_string(),
            false => format!("NULL AS {name}"),
        };
        Ok(format!("(SELECT {} FROM {table})", Vec::from_iter(columns.iter().map(column)).join(", ")))
    }
}
