//! `opencode.db`, and the tree of JSON files that older versions kept beside it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bridgeview_store::history::{Role, Tokens, WorkUpdate};
use bridgeview_store::lifecycle::Status;
use serde_json::Value;

use crate::Environment;
use crate::history::archive::{Archive, Listed, Listing, Reader, Toolset, sum, time, todo_list};
use crate::history::database::Database;
use crate::history::elsewhere::{Elsewhere, Ours};
use crate::providers::{optional, text};

pub const VARIABLES: [&str; 2] = ["XDG_DATA_HOME", "OPENCODE_DB"];
const TOOLS: Toolset = Toolset {
    shell: "bash",
    editors: &["apply_patch", "edit", "multiedit", "patch", "write"],
    file_fields: &["filePath", "path"],
    patch_fields: &["patchText"],
};
const LAST_MESSAGE: &str =
    "FROM message WHERE session_id = session.id ORDER BY time_created DESC, id DESC LIMIT 1";

pub fn locate(environment: &Environment) -> Option<PathBuf> {
    let folder = environment.folder(VARIABLES[0], ".local/share").ok()?.join("opencode");
    Some(folder.join(environment.get(VARIABLES[1]).unwrap_or("opencode.db".as_ref())))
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
        if self.database.exists()? {
            self.database.each(&sql, [], |row| {
                listing.sessions.push(Listed::row(text(&row, "id"), &row, time(&row["time_updated"])))
            })?;
        }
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
        self.read_until(key, None, reader)
    }

    fn read_current(&self, key: &str, _fork_point: Option<u64>, reader: &mut Reader<'_>) -> Result<()> {
        self.read_until(key, self.first_reverted(key)?.as_deref(), reader)
    }

    fn contents(&self) -> Vec<PathBuf> {
        vec![self.database.path.clone(), self.tree.join("session")]
    }

    /// A session of `opencode run` is one that may ask no question.
    fn live(&self, ours: &Ours) -> Result<Vec<Elsewhere>> {
        if !self.database.exists()? {
            return Ok(Vec::new());
        }
        ours.attribute("opencode", |process| {
            let sql = format!(
                "SELECT id, title, directory, time_updated, (SELECT data {LAST_MESSAGE}) last,
                    id IN (SELECT value FROM json_each(?1)) is_named
                 FROM {} session WHERE parent_id IS NULL AND (is_named OR
                    directory = ?2 AND time_updated >= ?3 AND coalesce(permission, '') NOT LIKE '%\"question\"%')
                 ORDER BY time_updated DESC",
                self.database.table("session", &["id", "title", "directory", "parent_id", "permission", "time_updated"])?
            );
            let parameters = (Value::from(process.arguments.clone()).to_string(), &process.cwd, process.started.as_millisecond());
            let mut rows = self.database.rows(&sql, parameters)?;
            rows.retain(|row| row["is_named"] == 1 || !ours.wrote(text(row, "id"), time(&row["time_updated"])));
            let session = |row: &Value| Elsewhere {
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

    fn signs_of_life(&self) -> Vec<PathBuf> {
        vec![self.database.path.clone()]
    }
}

fn status(last: &Value) -> Status {
    let has_ended = !last["time"]["completed"].is_null();
    match text(&last["error"], "name") {
        "MessageAbortedError" => Status::Over,
        "" if last.is_null() || (has_ended && last["finish"] != "tool-calls") => {
            Status::Done { message: None }
        }
        "" => crate::history::elsewhere::busy_since(time(&last["time"]["created"])),
        _ => Status::Failed { message: error_text(&last["error"]) },
    }
}

pub fn error_text(error: &Value) -> String {
    optional(&error["data"], "message").unwrap_or(text(error, "name").into())
}

fn title(session: &Value) -> Option<String> {
    optional(session, "title").filter(|title| !title.starts_with("New session - "))
}

impl Store {
    /// `/undo` only marks a message. It and all later ones are deleted at the next prompt.
    fn first_reverted(&self, key: &str) -> Result<Option<String>> {
        let json = |text: &str| {
            serde_json::from_str::<Value>(text.trim_start_matches('\u{feff}')).unwrap_or_default()
        };
        if Path::new(key).is_absolute() {
            return Ok(optional(&json(&std::fs::read_to_string(key)?)["revert"], "messageID"));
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
            take_session(&row, [&row["time_created"], &row["time_updated"]], reader)
        })?;
        let mut is_reverted = false;
        for row in self
            .database
            .rows("SELECT id FROM message WHERE session_id = ? ORDER BY time_created, id", [id])?
        {
            let (id, mut message) = (text(&row, "id"), None);
            self.database.each("SELECT data FROM message WHERE id = ?", [id], |row| {
                message = parse(text(&row, "data"), reader)
            })?;
            is_reverted |= end == Some(id);
            let Some(message) = message else { continue };
            if is_reverted {
                take_reverted(&message, reader);
                continue;
            }
            self.database.each("SELECT data FROM part WHERE message_id = ? ORDER BY id", [id], |row| {
                parse(text(&row, "data"), reader).inspect(|part| take_part(&message, part, reader));
            })?;
            take_message(&message, reader);
        }
        Ok(())
    }

    fn read_tree(&self, path: &Path, end: Option<&str>, reader: &mut Reader<'_>) -> Result<()> {
        let name = path.file_stem().unwrap_or_default();
        reader.about().id = name.to_string_lossy().into();
        if let Some(session) = parse(&std::fs::read_to_string(path)?, reader) {
            take_session(&session, [&session["time"]["created"], &session["time"]["updated"]], reader);
        }
        // Names sort by time.
        let files = |folder: PathBuf| {
            let mut paths =
                Vec::from_iter(folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
            paths.sort();
            paths
        };
        let read = |path: &Path, reader: &mut Reader<'_>| {
            parse(&std::fs::read_to_string(path).unwrap_or_default(), reader)
        };
        let mut is_reverted = false;
        for path in files(self.tree.join("message").join(name)) {
            is_reverted |= end.is_some_and(|end| path.file_stem().is_some_and(|id| id == end));
            let Some(message) = read(&path, reader) else { continue };
            if is_reverted {
                take_reverted(&message, reader);
                continue;
            }
            for path in files(self.tree.join("part").join(path.file_stem().unwrap_or_default())) {
                read(&path, reader).inspect(|part| take_part(&message, part, reader));
            }
            take_message(&message, reader);
        }
        Ok(())
    }
}

fn parse(json: &str, reader: &mut Reader<'_>) -> Option<Value> {
    serde_json::from_str(json.trim_start_matches('\u{feff}'))
        .inspect_err(|_| reader.about().skipped += 1)
        .ok()
}

fn take_session(session: &Value, times: [&Value; 2], reader: &mut Reader<'_>) {
    let about = reader.about();
    about.id = optional(session, "id").unwrap_or(about.id.clone());
    (about.parent, about.cwd, about.title) =
        (optional(session, "parentID"), optional(session, "directory"), title(session));
    times.into_iter().for_each(|at| about.was_active(time(at)));
}

fn take_reverted(message: &Value, reader: &mut Reader<'_>) {
    reader.rewound(time(&message["time"]["created"]));
    reader.rewound(time(&message["time"]["completed"]));
}

/// The file that OpenCode's own message names when the user leaves plan mode through its dialog.
fn approved_plan_file(message: &str) -> Option<&str> {
    Some(message.strip_prefix("The plan at ")?.split_once(" has been approved")?.0)
}

fn take_part(message: &Value, part: &Value, reader: &mut Reader<'_>) {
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
        "text" if message["summary"] == true => reader.say(Role::Note, at, text(part, "text")),
        "text" => {
            let role = if message["role"] == "user" { Role::User } else { Role::Assistant };
            // Any reply of the plan agent may be the plan. A prompt to that agent approves none.
            if message["agent"] == "plan" || message["mode"] == "plan" {
                let plan = if role == Role::User { "" } else { text(part, "text") };
                reader.update(WorkUpdate::ProposedPlan(plan.into()));
            }
            reader.say(role, at, text(part, "text"));
        }
        "tool" => {
            let (id, state) = (text(part, "callID"), &part["state"]);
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

fn take_message(message: &Value, reader: &mut Reader<'_>) {
    let (at, counts, about) = (time(&message["time"]["created"]), &message["tokens"], reader.about());
    about.model = optional(message, "modelID").or(about.model.take());
    reader.say(Role::Note, at, &error_text(&message["error"]));
    let input = sum(counts, &["input"]).saturating_add(sum(&counts["cache"], &["read", "write"]));
    let tokens = Tokens { input, output: sum(counts, &["output", "reasoning"]) };
    // A fork gives its copies new ids, and keeps their times.
    reader.spent(format!("{} {} {counts}", message["time"], message["path"]), at, tokens);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use crate::properties::{damage, read_database, seeded};

    proptest! {
        #![proptest_config(seeded(48))]

        #[test]
        fn a_damaged_message_spares_those_around_it(of_message in damage(), of_part in damage()) {
            let message = json!({ "role": "assistant", "time": { "created": 5 }, "tokens": { "input": 9, "cache": { "read": 1 } } });
            let part = json!({ "type": "tool", "tool": "edit", "state": { "status": "completed", "input": { "filePath": "a" } } });
            let said = |text: &str| [json!({ "role": "user" }), json!({ "type": "text", "text": text })];
            let texts = read_database("opencode", |database| {
                let tables = "CREATE TABLE session (id, parent_id, directory, title, time_created, time_updated);
                    CREATE TABLE message (id, data, session_id, time_created); CREATE TABLE part (id, data, message_id)";
                database.execute_batch(tables).unwrap();
                let rows = [said("First"), [of_message.done_to(message), of_part.done_to(part)], said("Last")];
                for (id, [message, part]) in ["a", "b", "c"].into_iter().zip(rows) {
                    database.execute("INSERT INTO message VALUES (?, ?, 's', 1)", [id, &message.to_string()]).unwrap();
                    database.execute("INSERT INTO part VALUES (?1, ?2, ?1)", [id, &part.to_string()]).unwrap();
                }
            });
            assert_eq!([&texts[0], texts.last().unwrap()], ["First", "Last"]);
        }
    }
}
