//! The tables of OpenCode 2, which may share `opencode.db` with those of version 1.

use anyhow::Result;
use bridgeview_store::history::{Role, WorkUpdate};
use bridgeview_store::lifecycle::Status;
use serde_json::{Value, json};

use super::archive::{TOOLS, error_text, mark_reverted, parse, parse_message, parse_session};
use crate::fields::{items, optional, text};
use crate::history::archive::{INTERRUPTED, Reader, content_text, time, todo_list};
use crate::history::database::Database;

pub const SESSIONS: &str = "session_v2";
pub const LIST: &str = "SELECT id, title, directory, time_updated,
    (SELECT seq || ' ' || time_updated FROM session_message WHERE session_id = session_v2.id ORDER BY seq DESC LIMIT 1) last
    FROM session_v2";
/// Only the interface gives a new session an agent, so this leaves out those of `opencode run`.
pub const LIVE: &str = "SELECT id, title, directory, time_updated, id IN (SELECT value FROM json_each(?1)) is_named,
    (SELECT data FROM session_message WHERE session_id = session_v2.id AND type IN ('user', 'assistant', 'idle')
        ORDER BY seq DESC LIMIT 1) last
    FROM session_v2 WHERE parent_id IS NULL AND (is_named OR directory = ?2 AND time_updated >= ?3 AND agent IS NOT NULL)";

/// None unless the message is the one that ends a turn.
pub fn status(last: &Value) -> Option<Status> {
    Some(match last["outcome"].as_str()? {
        "interrupted" => Status::Over,
        "failed" => Status::Failed {
            message: optional(&last["error"], "message").unwrap_or("Its turn failed".into()),
        },
        _ => Status::Done { message: None },
    })
}

/// `is_current` leaves out what `/undo` has marked.
pub fn read(database: &Database, id: &str, is_current: bool, reader: &mut Reader<'_>) -> Result<()> {
    let sql = "SELECT id, parent_id parentID, fork_session_id, directory, title, time_created, time_updated,
        revert ->> 'messageID' first_reverted FROM session_v2 WHERE id = ?";
    let session = database.rows(sql, [id])?.pop().unwrap_or_default();
    parse_session(&session, [&session["time_created"], &session["time_updated"]], reader);
    reader.about().forked_from = optional(&session, "fork_session_id");
    let mut is_reverted = false;
    database.each(
        "SELECT id, type, data FROM session_message WHERE session_id = ? ORDER BY seq",
        [id],
        |row| {
            is_reverted |= is_current && row["id"] == session["first_reverted"];
            match parse(text(&row, "data"), reader) {
                Some(message) if is_reverted => mark_reverted(&message, reader),
                Some(message) => parse_row(text(&row, "type"), &message, reader),
                None => {}
            }
        },
    )
}

fn parse_row(kind: &str, message: &Value, reader: &mut Reader<'_>) {
    let at = time(&message["time"]["created"]);
    match kind {
        "user" => reader.message(Role::User, at, text(message, "text")),
        "assistant" => {
            reader.about().skipped += u32::from(!message["content"].is_array());
            items(message, "content").for_each(|part| parse_part(message, part, reader));
            parse_message(message, reader);
        }
        "compaction" if message["status"] == "completed" => reader.summary(at, text(message, "summary")),
        "shell" => {
            let id = text(message, "shellID");
            reader.tool(at, [id, "shell"], &json!({ "command": message["command"] }), &TOOLS);
            reader.outcome(id, message["exit"] != 0, text(&message["output"], "output"));
        }
        "idle" if message["outcome"] == "interrupted" => reader.message(Role::Note, at, INTERRUPTED),
        "idle" => reader.message(Role::Note, at, &error_text(&message["error"])),
        _ => {}
    }
}

fn parse_part(message: &Value, part: &Value, reader: &mut Reader<'_>) {
    let at = time(&message["time"]["created"]);
    let id = text(part, "id");
    let state = &part["state"];
    match text(part, "type") {
        "text" => {
            // Any reply of the plan agent may be the plan.
            if message["agent"] == "plan" {
                reader.update(WorkUpdate::ProposedPlan(text(part, "text").into()));
            }
            reader.message(Role::Assistant, at, text(part, "text"));
        }
        "tool" => {
            reader.tool(at, [id, text(part, "name")], &state["input"], &TOOLS);
            if part["name"] == "todowrite" {
                reader.update_on_success(id, todo_list(&state["input"]["todos"], "content"));
            }
            let has_failed = state["metadata"]["exit"].as_i64().unwrap_or(0) != 0;
            match text(state, "status") {
                "completed" => reader.outcome(id, has_failed, &content_text(&state["content"])),
                "error" => reader.outcome(id, true, &error_text(&state["error"])),
                _ => {}
            }
        }
        _ => {}
    }
}
