//! `opencode.db`, and the tree of JSON files that older versions kept beside it.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use bridgeview_store::file::{MAX_LARGE_FILE_BYTES, read_text};
use bridgeview_store::history::{Role, Tokens, WorkUpdate};
use bridgeview_store::lifecycle::Status;
use rusqlite::Params;
use serde_json::Value;

use super::second_layout;
use crate::environment::Environment;
use crate::fields::{optional, text};
use crate::history::archive::{Archive, ListedSession, Listing, Reader, Toolset, sum, time, todo_list};
use crate::history::database::Database;
use crate::history::external::{ExternalSession, KnownAgents};
use crate::provider::Cli;

pub const HOME_VARIABLES: [&str; 2] = ["XDG_DATA_HOME", "OPENCODE_DB"];
pub(super) const TOOLS: Toolset = Toolset {
    shells: &["bash", "shell"],
    editors: &["apply_patch", "edit", "multiedit", "patch", "write"],
    file_fields: &["filePath", "path"],
    patch_fields: &["patchText"],
};
const LAST_MESSAGE: &str =
    "FROM message WHERE session_id = session.id ORDER BY time_created DESC, id DESC LIMIT 1";

pub fn locate(environment: &Environment) -> Option<PathBuf> {
    let folder = environment.folder(HOME_VARIABLES[0], ".local/share").ok()?.join("opencode");
    Some(folder.join(environment.get(HOME_VARIABLES[1]).unwrap_or("opencode.db".as_ref())))
}

pub fn open(database: PathBuf) -> Box<dyn Archive> {
    Box::new(Store { tree: database.with_file_name("storage"), database: Database::at(database) })
}

pub fn folder_of(database: PathBuf, session: &str) -> Option<String> {
    let rows = Database::at(database).rows("SELECT directory FROM session WHERE id = ?", [session]);
    optional(rows.ok()?.first()?, "directory")
}

struct Store {
    database: Database,
    tree: PathBuf,
}

impl Archive for Store {
    fn list(&self, listing: &mut Listing) -> Result<()> {
        let sql = format!(
            "SELECT id, title, directory, time_updated, (SELECT time_updated {LAST_MESSAGE}) last FROM session"
        );
        let mut rows = HashMap::new();
        for row in self.rows_of_both_layouts(&sql, second_layout::LIST, [])? {
            rows.insert(text(&row, "id").to_owned(), row);
        }
        listing
            .sessions
            .extend(rows.iter().map(|(id, row)| ListedSession::row(id, row, time(&row["time_updated"]))));
        // An upgrade copies the tree into the database, and leaves it there.
        let copied: HashSet<_> =
            listing.sessions.iter().map(|session| format!("{}.json", session.key)).collect();
        let files = listing.files(&self.tree.join("session"), 2, |path| {
            path.file_name()
                .and_then(|name| name.to_str())
                .is_some_and(|name| name.ends_with(".json") && !copied.contains(name))
        });
        listing.sessions.extend(files);
        Ok(())
    }

    fn read(&self, key: &str, reader: &mut Reader<'_>) -> Result<()> {
        if self.is_in_second_layout(key)? {
            return second_layout::read(&self.database, key, false, reader);
        }
        self.read_until(key, None, reader)
    }

    fn read_current(&self, key: &str, _fork_point: Option<u64>, reader: &mut Reader<'_>) -> Result<()> {
        if self.is_in_second_layout(key)? {
            return second_layout::read(&self.database, key, true, reader);
        }
        self.read_until(key, self.first_reverted(key)?.as_deref(), reader)
    }

    fn parent(&self, key: &str) -> Option<String> {
        let sql = |table: &str| format!("SELECT parent_id, time_updated FROM {table} WHERE id = ?");
        let rows = self.rows_of_both_layouts(&sql("session"), &sql(second_layout::SESSIONS), [key]);
        optional(rows.ok()?.last()?, "parent_id")
    }

    fn contents(&self) -> Vec<PathBuf> {
        vec![self.database.path.clone(), self.tree.join("session")]
    }

    /// Sessions of `opencode run` are left out. They are recognised by a permission that forbids questions.
    fn live(&self, known: &KnownAgents) -> Result<Vec<ExternalSession>> {
        if !self.database.exists()? {
            return Ok(Vec::new());
        }
        known.assign_sessions("opencode", |arguments| super::OPENCODE.opens_a_session(arguments), |process| {
            let sql = format!(
                "SELECT id, title, directory, time_updated, (SELECT data {LAST_MESSAGE}) last,
                    id IN (SELECT value FROM json_each(?1)) is_named
                 FROM {} session WHERE parent_id IS NULL AND (is_named OR
                    directory = ?2 AND time_updated >= ?3 AND coalesce(permission, '') NOT LIKE '%\"question\"%')",
                self.database.table("session", &["id", "title", "directory", "parent_id", "permission", "time_updated"])?
            );
            let parameters = (Value::from(process.arguments.clone()).to_string(), &process.cwd, process.started.as_millisecond());
            let mut rows = self.rows_of_both_layouts(&sql, second_layout::LIVE, parameters)?;
            rows.reverse();
            rows.retain(|row| row["is_named"] == 1 || !known.wrote(text(row, "id"), time(&row["time_updated"])));
            let session = |row: &Value| ExternalSession {
                pid: process.pid,
                id: text(row, "id").into(),
                cwd: text(row, "directory").into(),
                title: title(row),
                transcript: None,
                status: status(&serde_json::from_str(text(row, "last")).unwrap_or_default()),
            };
            Ok(rows.iter().map(session).collect())
        })
    }

    fn liveness_paths(&self) -> Vec<PathBuf> {
        vec![self.database.path.clone()]
    }
}

fn status(last: &Value) -> Status {
    if let Some(status) = second_layout::status(last) {
        return status;
    }
    let has_ended = !last["time"]["completed"].is_null();
    match text(&last["error"], "name") {
        "MessageAbortedError" => Status::Over,
        "" if last.is_null() || (has_ended && last["finish"] != "tool-calls") => {
            Status::Done { message: None }
        }
        "" => crate::history::external::busy_since(time(&last["time"]["created"])),
        _ => Status::Failed { message: error_text(&last["error"]) },
    }
}

pub fn error_text(error: &Value) -> String {
    optional(&error["data"], "message").or(optional(error, "message")).unwrap_or(text(error, "name").into())
}

fn title(session: &Value) -> Option<String> {
    optional(session, "title").filter(|title| !title.starts_with("New session - "))
}

impl Store {
    /// Runs each query if its tables exist, and returns the rows oldest first. Version 2 copies the sessions of
    /// version 1, and either may then continue one, so the later row of an id is the current one.
    fn rows_of_both_layouts(
        &self,
        first: &str,
        second: &str,
        parameters: impl Params + Clone,
    ) -> Result<Vec<Value>> {
        if !self.database.exists()? {
            return Ok(Vec::new());
        }
        let has_second = self.database.has_table(second_layout::SESSIONS)?;
        let mut rows = if has_second { self.database.rows(second, parameters.clone())? } else { Vec::new() };
        // With neither layout, this query reports the missing table.
        if !has_second || self.database.has_table("session")? {
            rows.extend(self.database.rows(first, parameters)?);
        }
        rows.sort_by_key(|row| time(&row["time_updated"]));
        Ok(rows)
    }

    fn is_in_second_layout(&self, key: &str) -> Result<bool> {
        if Path::new(key).is_absolute() {
            return Ok(false);
        }
        let sql = |table: &str| format!("SELECT time_updated, '{table}' layout FROM {table} WHERE id = ?");
        let rows = self.rows_of_both_layouts(&sql("session"), &sql(second_layout::SESSIONS), [key])?;
        Ok(rows.last().is_some_and(|row| row["layout"] == second_layout::SESSIONS))
    }

    /// `/undo` only marks a message. It and all later ones are deleted at the next prompt.
    fn first_reverted(&self, key: &str) -> Result<Option<String>> {
        let json = |text: &str| serde_json::from_str::<Value>(text).unwrap_or_default();
        if Path::new(key).is_absolute() {
            return Ok(optional(
                &json(&read_text(key.as_ref(), MAX_LARGE_FILE_BYTES)?)["revert"],
                "messageID",
            ));
        }
        let sql =
            format!("SELECT revert FROM {} WHERE id = ?", self.database.table("session", &["id", "revert"])?);
        let row = self.database.rows(&sql, [key])?.pop().unwrap_or_default();
        Ok(optional(&json(text(&row, "revert")), "messageID"))
    }

    /// Leaves out the message with the id `end`, and all later ones.
    fn read_until(&self, key: &str, end: Option<&str>, reader: &mut Reader<'_>) -> Result<()> {
        if Path::new(key).is_absolute() {
            self.read_tree(Path::new(key), end, reader)
        } else {
            self.read_rows(key, end, reader)
        }
    }

    fn read_rows(&self, id: &str, end: Option<&str>, reader: &mut Reader<'_>) -> Result<()> {
        let sql = "SELECT id, parent_id parentID, directory, title, time_created, time_updated FROM session WHERE id = ?";
        self.database.each(sql, [id], |row| {
            parse_session(&row, [&row["time_created"], &row["time_updated"]], reader)
        })?;
        let mut is_reverted = false;
        for row in self
            .database
            .rows("SELECT id FROM message WHERE session_id = ? ORDER BY time_created, id", [id])?
        {
            let id = text(&row, "id");
            let mut message = None;
            self.database.each("SELECT data FROM message WHERE id = ?", [id], |row| {
                message = parse(text(&row, "data"), reader)
            })?;
            is_reverted |= end == Some(id);
            let Some(message) = message else { continue };
            if is_reverted {
                mark_reverted(&message, reader);
                continue;
            }
            self.database.each("SELECT data FROM part WHERE message_id = ? ORDER BY id", [id], |row| {
                parse(text(&row, "data"), reader).inspect(|part| parse_part(&message, part, reader));
            })?;
            parse_message(&message, reader);
        }
        Ok(())
    }

    fn read_tree(&self, path: &Path, end: Option<&str>, reader: &mut Reader<'_>) -> Result<()> {
        let name = path.file_stem().unwrap_or_default();
        reader.about().id = name.to_string_lossy().into();
        if let Some(session) = parse(&read_text(path, MAX_LARGE_FILE_BYTES)?, reader) {
            parse_session(&session, [&session["time"]["created"], &session["time"]["updated"]], reader);
        }
        // Names sort by time.
        let files = |folder: PathBuf| {
            let mut paths =
                Vec::from_iter(folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
            paths.sort();
            paths
        };
        let read = |path: &Path, reader: &mut Reader<'_>| {
            parse(&read_text(path, MAX_LARGE_FILE_BYTES).unwrap_or_default(), reader)
        };
        let mut is_reverted = false;
        for path in files(self.tree.join("message").join(name)) {
            is_reverted |= end.is_some_and(|end| path.file_stem().is_some_and(|id| id == end));
            let Some(message) = read(&path, reader) else { continue };
            if is_reverted {
                mark_reverted(&message, reader);
                continue;
            }
            for path in files(self.tree.join("part").join(path.file_stem().unwrap_or_default())) {
                read(&path, reader).inspect(|part| parse_part(&message, part, reader));
            }
            parse_message(&message, reader);
        }
        Ok(())
    }
}

pub(super) fn parse(json: &str, reader: &mut Reader<'_>) -> Option<Value> {
    serde_json::from_str(json).inspect_err(|_| reader.about().skipped += 1).ok()
}

pub(super) fn parse_session(session: &Value, times: [&Value; 2], reader: &mut Reader<'_>) {
    let about = reader.about();
    about.id = optional(session, "id").unwrap_or(about.id.clone());
    about.parent = optional(session, "parentID");
    about.cwd = optional(session, "directory");
    about.title = title(session);
    times.into_iter().for_each(|at| about.record_activity(time(at)));
}

pub(super) fn mark_reverted(message: &Value, reader: &mut Reader<'_>) {
    reader.rewound(time(&message["time"]["created"]));
    reader.rewound(time(&message["time"]["completed"]));
}

/// The file that OpenCode's own message names when the user leaves plan mode through its dialog.
fn approved_plan_file(message: &str) -> Option<&str> {
    Some(message.strip_prefix("The plan at ")?.split_once(" has been approved")?.0)
}

fn parse_part(message: &Value, part: &Value, reader: &mut Reader<'_>) {
    let at = time(&message["time"]["created"]);
    match text(part, "type") {
        "text" if part["synthetic"] == true => {
            if let Some(file) = approved_plan_file(text(part, "text")) {
                reader.update(WorkUpdate::ApprovedPlan(format!("The plan is in the file {file}")));
            }
        }
        "text" if message["summary"] == true && message["error"].is_null() => {
            reader.summary(at, text(part, "text"))
        }
        "text" if message["summary"] == true => reader.message(Role::Note, at, text(part, "text")),
        "text" => {
            let role = if message["role"] == "user" { Role::User } else { Role::Assistant };
            // Any reply of the plan agent may be the plan. A prompt to that agent does not approve a plan.
            if message["agent"] == "plan" || message["mode"] == "plan" {
                let plan = if role == Role::User { "" } else { text(part, "text") };
                reader.update(WorkUpdate::ProposedPlan(plan.into()));
            }
            reader.message(role, at, text(part, "text"));
        }
        "tool" => {
            let id = text(part, "callID");
            let state = &part["state"];
            reader.tool(at, [id, text(part, "tool")], &state["input"], &TOOLS);
            if part["tool"] == "todowrite" {
                reader.update_on_success(id, todo_list(&state["input"]["todos"], "content"));
            }
            match text(state, "status") {
                "completed" => reader.outcome(
                    id,
                    state["metadata"]["exit"].as_i64().unwrap_or(0) != 0,
                    text(state, "output"),
                ),
                "error" => reader.outcome(id, true, text(state, "error")),
                _ => {}
            }
        }
        _ => {}
    }
}

pub(super) fn parse_message(message: &Value, reader: &mut Reader<'_>) {
    let at = time(&message["time"]["created"]);
    let counts = &message["tokens"];
    let about = reader.about();
    about.model = optional(message, "modelID").or(optional(&message["model"], "id")).or(about.model.take());
    reader.message(Role::Note, at, &error_text(&message["error"]));
    let input = sum(counts, &["input"]).saturating_add(sum(&counts["cache"], &["read", "write"]));
    let tokens = Tokens { input, output: sum(counts, &["output", "reasoning"]) };
    // A fork gives its copies new ids, and keeps their times.
    reader.usage(format!("{} {} {counts}", message["time"], message["path"]), at, tokens);
}

#[cfg(test)]
mod tests {
    use bridgeview_test_support::{damage, seeded};
    use proptest::prelude::*;
    use serde_json::json;

    use crate::properties::read_database;

    proptest! {
        #![proptest_config(seeded(48))]

        #[test]
        fn a_damaged_message_does_not_affect_its_neighbours(of_message in damage(), of_part in damage()) {
            let message = json!({ "role": "assistant", "time": { "created": 5 }, "tokens": { "input": 9, "cache": { "read": 1 } } });
            let part = json!({ "type": "tool", "tool": "edit", "state": { "status": "completed", "input": { "filePath": "a" } } });
            let said = |text: &str| [json!({ "role": "user" }), json!({ "type": "text", "text": text })];
            let texts = read_database("opencode", |database| {
                let tables = "CREATE TABLE session (id, parent_id, directory, title, time_created, time_updated);
                    CREATE TABLE message (id, data, session_id, time_created); CREATE TABLE part (id, data, message_id)";
                database.execute_batch(tables).unwrap();
                let rows = [said("First"), [of_message.apply(message), of_part.apply(part)], said("Last")];
                for (id, [message, part]) in ["a", "b", "c"].into_iter().zip(rows) {
                    database.execute("INSERT INTO message VALUES (?, ?, 's', 1)", [id, &message.to_string()]).unwrap();
                    database.execute("INSERT INTO part VALUES (?1, ?2, ?1)", [id, &part.to_string()]).unwrap();
                }
            });
            assert_eq!([&texts[0], texts.last().unwrap()], ["First", "Last"]);
        }
    }
}
