//! Reads Hermes's sessions from `state.db`.

use std::path::PathBuf;

use anyhow::Result;
use bridgeview_store::history::{Role, Todo, Tokens, WorkUpdate};
use bridgeview_store::lifecycle::Status;
use jiff::Timestamp;
use serde_json::Value;

use crate::fields::{optional, text};
use crate::history::archive::{
    Archive, ListedSession, Listing, Reader, Toolset, content_text, sum, time, todo_list,
};
use crate::history::database::Database;
use crate::history::external::{ExternalSession, KnownAgents, busy_since};
use crate::provider::Cli;

const INPUT_TOKEN_COLUMNS: [&str; 3] = ["input_tokens", "cache_read_tokens", "cache_write_tokens"];
const SESSION_COLUMNS: [&str; 10] = [
    "id",
    "source",
    "parent_session_id",
    "title",
    "cwd",
    "model",
    "started_at",
    "ended_at",
    "message_count",
    "output_tokens",
];
const MESSAGE_COLUMNS: [&str; 9] =
    ["id", "session_id", "role", "content", "tool_calls", "tool_call_id", "timestamp", "active", "compacted"];
const TOOLS: Toolset = Toolset {
    shells: &["terminal"],
    editors: &["patch", "write_file"],
    file_fields: &["path"],
    patch_fields: &["patch"],
};
const LAST_MESSAGE: &str = "FROM messages WHERE session_id = sessions.id ORDER BY timestamp DESC LIMIT 1";
/// The prefixes of user-role messages that Hermes itself injects.
const INJECTED_PREFIXES: [&str; 4] = ["[ASYNC DELEGATION", "[IMPORTANT:", "[SYSTEM:", "[System:"];
/// A summary may have either role, and may share its message with text from the conversation.
const SUMMARY_STARTS: [&str; 2] = ["[CONTEXT COMPACTION", "[CONTEXT SUMMARY]:"];
const SUMMARY_END: &str = "--- END OF CONTEXT SUMMARY";
const MERGED_START: &str = "[PRIOR CONTEXT";
const MERGED_END: &str = "[END OF PRIOR CONTEXT";
const TODOS_START: &str = "[Your active task list was preserved";
/// A compaction stores up to this many of the session's first messages again, after the latest ones.
const MAX_REPEATED_MESSAGES: usize = 4;

pub struct StateDatabase(Database);

impl StateDatabase {
    pub fn at(path: PathBuf) -> Self {
        Self(Database::at(path))
    }

    fn sessions(&self) -> Result<String> {
        let table = self.0.table("sessions", &[SESSION_COLUMNS.as_slice(), &INPUT_TOKEN_COLUMNS].concat())?;
        Ok(format!(
            "SELECT *, coalesce((SELECT timestamp {LAST_MESSAGE}), started_at) updated_at FROM {table} sessions"
        ))
    }
}

impl Archive for StateDatabase {
    fn list(&self, listing: &mut Listing) -> Result<()> {
        if !self.0.exists()? {
            return Ok(());
        }
        self.0.each(&self.sessions()?, [], |row| {
            listing.sessions.push(ListedSession::row(text(&row, "id"), &row, time(&row["updated_at"])))
        })
    }

    fn read(&self, key: &str, reader: &mut Reader<'_>) -> Result<()> {
        let session =
            self.0.rows(&format!("{} WHERE id = ?", self.sessions()?), [key])?.pop().unwrap_or_default();
        let about = reader.about();
        let origin = optional(&session, "parent_session_id");
        about.id = key.into();
        about.cwd = optional(&session, "cwd");
        about.title = optional(&session, "title");
        about.model = optional(&session, "model");
        // A branch, or the continuation after a compression, also has a parent session.
        *(if session["source"] == "subagent" { &mut about.parent } else { &mut about.forked_from }) = origin;
        about.record_activity(time(&session["started_at"]));

        // Undone messages are inactive, and so are those that a summary replaced.
        let table = self.0.table("messages", &MESSAGE_COLUMNS)?;
        let sql = format!(
            "SELECT * FROM {table} WHERE session_id = ? AND (coalesce(active, 1) OR compacted) ORDER BY id"
        );
        let mut first_messages = Vec::new();
        self.0.each(&sql, [key], |message| {
            let identity =
                ["role", "content", "tool_calls", "tool_call_id"].map(|field| message[field].clone());
            if first_messages.contains(&identity) {
                return;
            }
            if message["compacted"] == 1 && first_messages.len() < MAX_REPEATED_MESSAGES {
                first_messages.push(identity);
            }
            parse_message(&message, reader);
        })?;
        // Hermes stores only the session's total, so it is counted on the session's last day.
        let tokens =
            Tokens { input: sum(&session, &INPUT_TOKEN_COLUMNS), output: sum(&session, &["output_tokens"]) };
        reader.usage(format!("hermes {key}"), time(&session["updated_at"]), tokens);
        Ok(())
    }

    fn parent(&self, key: &str) -> Option<String> {
        let sql = "SELECT parent_session_id FROM sessions WHERE id = ? AND source = 'subagent'";
        optional(self.0.rows(sql, [key]).ok()?.first()?, "parent_session_id")
    }

    fn contents(&self) -> Vec<PathBuf> {
        vec![self.0.path.clone()]
    }

    /// `/new` ends a session and a one-shot run never does, so a process is matched to the earliest open
    /// session.
    fn live(&self, known: &KnownAgents) -> Result<Vec<ExternalSession>> {
        if !self.0.exists()? {
            return Ok(Vec::new());
        }
        known.assign_sessions("hermes", |arguments| super::Hermes.opens_a_session(arguments), |process| {
            let sql = format!(
                "SELECT *, id IN (SELECT value FROM json_each(?1)) is_named,
                    (SELECT role = 'assistant' AND tool_calls IS NULL {LAST_MESSAGE}) has_replied, (SELECT content {LAST_MESSAGE}) reply
                 FROM ({}) sessions WHERE ended_at IS NULL AND source IN ('cli', 'tui')
                    AND (is_named OR coalesce(cwd, ?2) = ?2 AND updated_at >= ?3)
                 ORDER BY is_named DESC, started_at",
                self.sessions()?
            );
            let parameters = (Value::from(process.arguments.clone()).to_string(), &process.cwd, process.started.as_second());
            let mut rows = self.0.rows(&sql, parameters)?;
            rows.retain(|row| row["is_named"] == 1 || !known.wrote(text(row, "id"), time(&row["updated_at"])));
            let session = |row: &Value| ExternalSession {
                pid: process.pid,
                id: text(row, "id").into(),
                cwd: process.cwd.clone(),
                title: optional(row, "title"),
                transcript: None,
                status: match row["has_replied"] == 0 {
                    true => busy_since(time(&row["updated_at"])),
                    false => Status::Done { message: optional(row, "reply") },
                },
            };
            Ok(rows.iter().map(session).collect())
        })
    }
}

fn parse_message(message: &Value, reader: &mut Reader<'_>) {
    let at = time(&message["timestamp"]);
    let content = text(message, "content");
    let blocks = content.strip_prefix("\0json:").and_then(|json| serde_json::from_str(json).ok());
    let content = &blocks.as_ref().map_or(content.into(), content_text);
    match text(message, "role") {
        "user" if INJECTED_PREFIXES.iter().any(|start| content.starts_with(start)) => {
            reader.message(Role::Note, at, content)
        }
        "user" if content.starts_with(TODOS_START) => {
            reader.update(WorkUpdate::Todos(content.lines().filter_map(listed_todo).collect()));
        }
        "user" => parse_text(Role::User, at, content, reader),
        "assistant" => parse_text(Role::Assistant, at, content, reader),
        "tool" => {
            let result: Value = serde_json::from_str(content).unwrap_or_default();
            let error = optional(&result, "error");
            let failed = error.is_some() || result["exit_code"].as_i64().unwrap_or(0) != 0;
            let output = error.as_deref().or(result["output"].as_str()).unwrap_or(content);
            reader.outcome(text(message, "tool_call_id"), failed, output);
            // A call may change single items, but its result has the whole list.
            if result["todos"].is_array() && result["summary"].is_object() {
                reader.update(todo_list(&result["todos"], "content"));
            }
        }
        _ => {}
    }
    let calls = optional(message, "tool_calls")
        .map_or(Ok(Vec::new()), |calls| serde_json::from_str::<Vec<Value>>(&calls));
    for call in calls.inspect_err(|_| reader.about().skipped += 1).unwrap_or_default() {
        let input = serde_json::from_str(text(&call["function"], "arguments")).unwrap_or_default();
        reader.tool(at, [text(&call, "id"), text(&call["function"], "name")], &input, &TOOLS);
    }
}

fn parse_text(role: Role, at: Option<Timestamp>, content: &str, reader: &mut Reader<'_>) {
    fn after_first_line(text: &str) -> &str {
        text.split_once('\n').map_or("", |(_, rest)| rest.trim_start())
    }
    let (before, summary) = match content.split_once(MERGED_END) {
        Some((own, rest)) if content.starts_with(MERGED_START) => {
            (after_first_line(own), after_first_line(rest))
        }
        _ if SUMMARY_STARTS.iter().any(|start| content.starts_with(start)) => ("", content),
        _ => return reader.message(role, at, content),
    };
    let (summary, end) = summary.split_once(SUMMARY_END).unwrap_or((summary, ""));
    // The first line of a newer summary only instructs the model.
    let summary = if summary.starts_with(SUMMARY_STARTS[0]) { after_first_line(summary) } else { summary };
    reader.summary(at, summary);
    reader.message(role, at, before);
    reader.message(role, at, after_first_line(end));
}

/// Parses a line such as `- [>] 2. Quote the fields (in_progress)`.
fn listed_todo(line: &str) -> Option<Todo> {
    let (id, rest) = line.strip_prefix("- [")?.split_once("] ")?.1.split_once(". ")?;
    let (text, status) = rest.strip_suffix(')')?.rsplit_once(" (")?;
    Some(Todo { id: id.into(), text: text.into(), status: status.into() })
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
        fn a_damaged_message_does_not_affect_its_neighbours(damage in damage()) {
            let calls = json!([{ "id": "c", "function": { "name": "patch", "arguments": r#"{"path":"a"}"# } }]);
            let message = json!({ "role": "assistant", "content": "Patching", "timestamp": 1.5, "tool_calls": calls });
            let said = |text: &str| json!({ "role": "user", "content": text });
            let texts = read_database("hermes", |database| {
                database.execute_batch("CREATE TABLE sessions (id)").unwrap();
                let messages = "CREATE TABLE messages AS SELECT key id, 's' session_id, value ->> 'role' role,
                    value ->> 'content' content, value ->> 'timestamp' timestamp, value ->> 'tool_calls' tool_calls
                    FROM json_each(?) WHERE type = 'object'";
                database.execute(messages, [json!([said("First"), damage.apply(message), said("Last")]).to_string()]).unwrap();
            });
            assert_eq!([&texts[0], texts.last().unwrap()], ["First", "Last"]);
        }
    }
}
