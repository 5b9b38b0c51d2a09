use jiff::SignedDuration;
use rusqlite::Row;

use super::{Result, Store, Time, refuse};
use crate::Host;

/// No client waits this long to ask for the outcome of a command.
const REQUEST_RETENTION: SignedDuration = SignedDuration::from_hours(48);

pub(super) fn read(row: &Row<'_>) -> rusqlite::Result<Host> {
    Ok(Host { number: row.get(0)?, name: row.get(1)?, destination: row.get(2)?, program: row.get(3)? })
}

impl Store {
    pub fn hosts(&self) -> Result<Vec<Host>> {
        self.rows("SELECT * FROM hosts ORDER BY number", [], read)
    }

    pub fn add_host(&self, host: &Host) -> Result<()> {
        host.check().or_else(refuse)?;
        let sql = "INSERT OR IGNORE INTO hosts (name, destination, program) VALUES (?, ?, ?)";
        match self.execute(sql, (&host.name, &host.destination, &host.program))? {
            0 => {
                refuse(format!("there is a host {} already; remove it first, or use another name", host.name))
            }
            _ => Ok(()),
        }
    }

    pub fn remove_host(&self, name: &str) -> Result<()> {
        self.execute("DELETE FROM hosts WHERE name = ?", [name]).map(drop)
    }

    /// Returns whether the token was new.
    pub fn begin_request(&self, token: &str) -> Result<bool> {
        let now = self.now();
        self.atomically(|| {
            self.execute("DELETE FROM requests WHERE at < ?", [Time(now - REQUEST_RETENTION)])?;
            Ok(self
                .execute("INSERT OR IGNORE INTO requests (token, at) VALUES (?, ?)", (token, Time(now)))?
                > 0)
        })
    }

    pub fn end_request(&self, token: &str, response: &str) -> Result<()> {
        self.execute("UPDATE requests SET response = ? WHERE token = ?", (response, token)).map(drop)
    }

    pub fn response_to(&self, token: &str) -> Result<Option<String>> {
        Ok(self
            .rows("SELECT response FROM requests WHERE token = ?", [token], |row| row.get(0))?
            .pop()
            .flatten())
    }
}
