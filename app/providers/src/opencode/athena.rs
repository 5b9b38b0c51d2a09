//! Reads Athena Code's `context/sessions.db`. It has only prompts and replies, and includes those of other
//! CLIs.

use std::path::PathBuf;

use anyhow::Result;
use bridgeview_store::history::Role;
use bridgeview_store::lifecycle::Status;
use serde_json::Value;

use crate::environment::Environment;
use crate::fields::{optional, text};
use crate::history::archive::{Archive, ListedSession, Listing, Reader, time};
use crate::history::database::Database;
use crate::history::external::{ExternalSession, KnownAgents};
use crate::provider::Cli;

pub const HOME_VARIABLE: &str = "ATHENA_CODE_HOME";

pub fn locate(environment: &Environment) -> Option<PathBuf> {
    Some(environment.folder(HOME_VARIABLE, ".athena-code").ok()?.join("context/sessions.db"))
}

pub fn open(database: PathBuf) -> Box<dyn Archive> {
    Box::new(Messages(Database::at(database)))
}

struct Messages(Database);

impl Messages {
    /// The first format had only Athena Code's own messages, so a null agent counts as Athena Code.
    fn own_messages_sql(&self) -> Result<String> {
        let table =
            self.0.table("messages", &["id", "agent", "session_id", "workspace", "role", "ts", "text"])?;
        Ok(format!("{table} WHERE (agent = 'athena' OR agent IS NULL)"))
    }

    /// `ts` is that of the last message, and is not always a time.
    fn sessions(&self) -> Result<Vec<Value>> {
        if !self.0.exists()? {
            return Ok(Vec::new());
        }
        self.0.rows(&format!("SELECT session_id, workspace, ts, max(id) last, count(*) count FROM {} GROUP BY session_id ORDER BY last DESC", self.own_messages_sql()?), [])
    }
}

impl Archive for Messages {
    fn list(&self, listing: &mut Listing) -> Result<()> {
        listing.sessions.extend(
            self.sessions()?
                .iter()
                .map(|row| ListedSession::row(text(row, "session_id"), row, time(&row["ts"]))),
        );
        Ok(())
    }

    fn read(&self, key: &str, reader: &mut Reader<'_>) -> Result<()> {
        reader.about().id = key.into();
        self.0.each(
            &format!("SELECT * FROM {} AND session_id = ? ORDER BY id", self.own_messages_sql()?),
            [key],
            |row| {
                reader.about().cwd = optional(&row, "workspace");
                reader.message(
                    text(&row, "role").parse().unwrap_or(Role::Note),
                    time(&row["ts"]),
                    text(&row, "text"),
                );
            },
        )
    }

    fn contents(&self) -> Vec<PathBuf> {
        vec![self.0.path.clone()]
    }

    /// The store does not show whether a turn is running.
    fn live(&self, known: &KnownAgents) -> Result<Vec<ExternalSession>> {
        if !self.0.exists()? {
            return Ok(Vec::new());
        }
        known.assign_sessions(
            "athena-code",
            |arguments| super::ATHENA_CODE.opens_a_session(arguments),
            |process| {
                let session = |row: Value| {
                    let id = optional(&row, "session_id")?;
                    let at = time(&row["ts"]);
                    let cwd = optional(&row, "workspace")?;
                    let is_match = process.arguments.contains(&id)
                        || (cwd == process.cwd && at >= Some(process.started) && !known.wrote(&id, at));
                    is_match.then_some(ExternalSession {
                        pid: process.pid,
                        id,
                        cwd,
                        title: None,
                        transcript: None,
                        status: Status::Withdrawn,
                    })
                };
                Ok(self.sessions()?.into_iter().filter_map(session).collect())
            },
        )
    }
}
