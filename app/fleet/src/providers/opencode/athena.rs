//! Athena Code's `context/sessions.db`. It has prompts and replies only, and other CLIs' too.

use std::path::PathBuf;

use anyhow::Result;
use bridgeview_store::history::Role;
use bridgeview_store::lifecycle::Status;
use serde_json::Value;

use crate::Environment;
use crate::history::archive::{Archive, Listed, Listing, Reader, time};
use crate::history::database::Database;
use crate::history::elsewhere::{Elsewhere, Ours};
use crate::providers::{optional, text};

pub const HOME: &str = "ATHENA_CODE_HOME";

pub fn locate(environment: &Environment) -> Option<PathBuf> {
    Some(environment.folder(HOME, ".athena-code").ok()?.join("context/sessions.db"))
}

pub fn open(database: PathBuf) -> Box<dyn Archive> {
    Box::new(Messages(Database::at(database)))
}

struct Messages(Database);

impl Messages {
    /// The first format had only its own messages.
    fn own(&self) -> Result<String> {
        let table =
            self.0.table("messages", &["id", "agent", "session_id", "workspace", "role", "ts", "text"])?;
        Ok(format!("{table} WHERE (agent = 'athena' OR agent IS NULL)"))
    }

    /// `ts` is that of the last message, and is not always a time.
    fn sessions(&self) -> Result<Vec<Value>> {
        if !self.0.exists()? {
            return Ok(Vec::new());
        }
        self.0.rows(&format!("SELECT session_id, workspace, ts, max(id) last, count(*) count FROM {} GROUP BY session_id ORDER BY last DESC", self.own()?), [])
    }
}

impl Archive for Messages {
    fn list(&self, listing: &mut Listing) -> Result<()> {
        listing.sessions.extend(
            self.sessions()?.iter().map(|row| Listed::row(text(row, "session_id"), row, time(&row["ts"]))),
        );
        Ok(())
    }

    fn read(&self, key: &str, reader: &mut Reader<'_>) -> Result<()> {
        reader.about().id = key.into();
        self.0.each(&format!("SELECT * FROM {} AND session_id = ? ORDER BY id", self.own()?), [key], |row| {
            reader.about().cwd = optional(&row, "workspace");
            reader.say(
                text(&row, "role").parse().unwrap_or(Role::Note),
                time(&row["ts"]),
                text(&row, "text"),
            );
        })
    }

    fn contents(&self) -> Vec<PathBuf> {
        vec![self.0.path.clone()]
    }

    /// Nothing in the store tells whether a turn runs.
    fn live(&self, ours: &Ours) -> Result<Vec<Elsewhere>> {
        if !self.0.exists()? {
            return Ok(Vec::new());
        }
        ours.attribute("athena-code", |process| {
            let session = |row: Value| {
                let (id, at, cwd) =
                    (optional(&row, "session_id")?, time(&row["ts"]), optional(&row, "workspace")?);
                let is_its = process.arguments.contains(&id)
                    || (cwd == process.cwd && at >= Some(process.started) && !ours.wrote(&id, at));
                is_its.then_some(Elsewhere {
                    pid: process.pid,
                    id,
                    cwd,
                    title: None,
                    transcript: None,
                    status: Status::Withdrawn,
                })
            };
            Ok(self.sessions()?.into_iter().filter_map(session).collect())
        })
    }
}
