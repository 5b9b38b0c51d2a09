//! Copilot's sessions. Each has a folder, with its events and a lock file while it is open.

use std::path::{Path, PathBuf};

use anyhow::Result;
use bridgeview_store::file::{MAX_LARGE_FILE_BYTES, read_text};
use bridgeview_store::history::{Role, Tokens};
use bridgeview_store::lifecycle::Status;
use bridgeview_store::usage::{Spending, TokenCounts};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::fields::{items, optional, text};
use crate::history::archive::{Archive, INTERRUPTED, Listing, Reader, Toolset, sum, time};
use crate::history::external::{ExternalSession, KnownAgents, busy_since};
use crate::history::lines;
use crate::provider::Cli;

const EVENTS_FILE: &str = "events.jsonl";
const TOOLS: Toolset = Toolset {
    shells: &["bash"],
    editors: &["apply_patch", "create", "edit"],
    file_fields: &["path"],
    patch_fields: &["patch"],
};
const TAIL_BYTES: i64 = 256 << 10;

pub struct Sessions(pub PathBuf);

pub fn is_of_subagent(event: &Value) -> bool {
    event["agentId"].is_string() || event["data"]["parentToolCallId"].is_string()
}

/// Its `cost` counts premium requests, and is not money.
fn spending(usage: &Value) -> Spending {
    let [input, output, cache_read, cache_write] =
        ["inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens"]
            .map(|field| sum(usage, &[field]));
    let input = input.saturating_sub(cache_read).saturating_sub(cache_write);
    Spending {
        model: optional(usage, "model"),
        tokens: TokenCounts { input, output, cache_read, cache_write },
        cost: None,
    }
}

/// What the session in this folder has spent. Nothing, if its file cannot be read.
pub fn spent_since(folder: &Path, since: Timestamp) -> Vec<Spending> {
    let mut spent = Vec::new();
    let _ = lines::scan(&folder.join(EVENTS_FILE), |line, _| {
        let event: Value = serde_json::from_str(line)?;
        let is_counted = event["type"] == "session.usage_record" && time(&event["timestamp"]) >= Some(since);
        spent.extend(is_counted.then(|| spending(&event["data"]["usage"])));
        Ok(())
    });
    spent
}

/// The name in `workspace.yaml`, if it is a plain one. The first prompt stands in for any other.
fn title(events: &Path) -> Option<String> {
    let workspace = read_text(&events.with_file_name("workspace.yaml"), MAX_LARGE_FILE_BYTES).ok()?;
    let name = workspace.lines().find_map(|line| line.strip_prefix("name: "))?;
    name.starts_with(char::is_alphanumeric).then(|| name.trim().into())
}

impl Archive for Sessions {
    fn list(&self, listing: &mut Listing) -> Result<()> {
        let files = listing.files(&self.0, 2, |path| path.ends_with(EVENTS_FILE));
        listing.sessions.extend(files);
        Ok(())
    }

    fn read(&self, key: &str, reader: &mut Reader<'_>) -> Result<()> {
        let path = Path::new(key);
        let about = reader.about();
        about.id = path.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy().into();
        about.title = title(path);
        lines::read(path, reader, |line, reader| {
            serde_json::from_str(line).map(|event| parse_event(&event, reader))
        })
    }

    fn contents(&self) -> Vec<PathBuf> {
        vec![self.0.clone()]
    }

    /// A process keeps its lock on the sessions that it has left, so the latest one counts.
    fn live(&self, known: &KnownAgents) -> Result<Vec<ExternalSession>> {
        known.assign_sessions(
            "copilot",
            |arguments| super::Copilot.opens_a_session(arguments),
            |process| {
                let lock = format!("inuse.{}.lock", process.pid);
                let folders = self.0.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
                let open = folders
                    .filter(|folder| folder.join(&lock).exists())
                    .map(|folder| folder.join(EVENTS_FILE));
                let latest =
                    open.filter_map(|events| Some((events.metadata().ok()?.modified().ok()?, events))).max();
                let session = |(_, events): (_, PathBuf)| {
                    Some(ExternalSession {
                        pid: process.pid,
                        id: events.parent()?.file_name()?.to_str()?.into(),
                        cwd: process.cwd.clone(),
                        title: title(&events),
                        transcript: Some(events.to_str()?.into()),
                        status: status(&events),
                    })
                };
                Ok(latest.and_then(session).into_iter().collect())
            },
        )
    }
}

/// The end of a turn is not stored, but a reply that calls no tool is one.
fn status(events: &Path) -> Status {
    let mut events = lines::head_or_tail(events, -TAIL_BYTES).into_iter().flatten().rev();
    let status = events.find_map(|event| {
        let data = &event["data"];
        Some(match text(&event, "type") {
            "session.start" | "session.resume" | "abort" => Status::Over,
            "session.error" => Status::Failed { message: text(data, "message").into() },
            "assistant.message"
                if items(data, "toolRequests").next().is_none() && !is_of_subagent(&event) =>
            {
                Status::Done { message: optional(data, "content") }
            }
            "user.message" | "assistant.message" | "tool.execution_complete" => {
                busy_since(time(&event["timestamp"]))
            }
            _ => return None,
        })
    });
    status.unwrap_or(Status::Withdrawn)
}

fn parse_event(event: &Value, reader: &mut Reader<'_>) {
    let at = time(&event["timestamp"]);
    let data = &event["data"];
    let call = text(data, "toolCallId");
    let about = reader.about();
    match text(event, "type") {
        "session.usage_record" => {
            let spent = spending(&data["usage"]).tokens;
            let tokens = Tokens { input: spent.total() - spent.output, output: spent.output };
            reader.usage(format!("copilot {}", event["id"]), at, tokens);
        }
        "tool.execution_start" => {
            // The input of `apply_patch` is the patch itself.
            let patch = data["arguments"].as_str().map(|patch| json!({ "patch": patch }));
            reader.tool(
                at,
                [call, text(data, "toolName")],
                patch.as_ref().unwrap_or(&data["arguments"]),
                &TOOLS,
            );
        }
        "tool.execution_complete" => {
            let has_failed =
                data["success"] != true || data["shellExecution"]["exitCode"].as_i64().unwrap_or(0) != 0;
            let output = data["error"]["message"].as_str().unwrap_or(text(&data["result"], "content"));
            reader.outcome(call, has_failed, output);
        }
        _ if is_of_subagent(event) => {}
        "session.start" | "session.resume" => {
            about.cwd = optional(&data["context"], "cwd").or(about.cwd.take());
            about.record_activity(at.filter(|_| about.started_at.is_none()));
        }
        "session.context_changed" => about.cwd = optional(data, "cwd").or(about.cwd.take()),
        "user.message"
            if data["isAutopilotContinuation"] == true || text(data, "source").starts_with("skill") => {}
        "user.message" => reader.message(Role::User, at, text(data, "content")),
        "assistant.message" => {
            about.model = optional(data, "model").or(about.model.take());
            reader.message(Role::Assistant, at, text(data, "content"));
        }
        "session.compaction_complete" if data["success"] == true => {
            reader.summary(at, text(data, "summaryContent"))
        }
        "session.error" => reader.message(Role::Note, at, text(data, "message")),
        "abort" => reader.message(Role::Note, at, INTERRUPTED),
        _ => {}
    }
}
