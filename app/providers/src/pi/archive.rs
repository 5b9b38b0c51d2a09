//! Pi's session files. Each entry names its parent, so a file is a tree whose last line ends the current branch.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use bridgeview_store::history::{Role, Tokens};
use bridgeview_store::lifecycle::Status;
use bridgeview_store::usage::{Spending, TokenCounts};
use serde_json::{Value, json};

use crate::fields::{items, optional, text};
use crate::history::archive::{
    Archive, INTERRUPTED, ListedSession, Listing, Reader, Toolset, content_text, sum, time,
};
use crate::history::external::{ExternalSession, KnownAgents, busy_since};
use crate::history::lines;
use crate::provider::Cli;

const TOOLS: Toolset =
    Toolset { shells: &["bash"], editors: &["edit", "write"], file_fields: &["path"], patch_fields: &[] };
const HEADER_BYTES: i64 = 16 << 10;
const TAIL_BYTES: i64 = 256 << 10;

pub struct Sessions(pub PathBuf);

fn header(file: &Path) -> Option<Value> {
    lines::head_or_tail(file, HEADER_BYTES).ok()?.next()
}

pub fn is_of_folder(file: &Path, folder: &Path) -> bool {
    let own = header(file).and_then(|header| Path::new(text(&header, "cwd")).canonicalize().ok());
    own.is_some() && own == folder.canonicalize().ok()
}

pub fn spending(message: &Value) -> Spending {
    let usage = &message["usage"];
    let [input, output, cache_read, cache_write] =
        ["input", "output", "cacheRead", "cacheWrite"].map(|field| sum(usage, &[field]));
    Spending {
        model: optional(message, "model"),
        tokens: TokenCounts { input, output, cache_read, cache_write },
        cost: usage["cost"]["total"].as_f64(),
    }
}

impl Sessions {
    fn files(&self, listing: &mut Listing) -> Vec<ListedSession> {
        listing.files(&self.0, 2, |path| path.extension().is_some_and(|end| end == "jsonl"))
    }
}

impl Archive for Sessions {
    fn list(&self, listing: &mut Listing) -> Result<()> {
        let files = self.files(listing);
        listing.sessions.extend(files);
        Ok(())
    }

    fn read(&self, key: &str, reader: &mut Reader<'_>) -> Result<()> {
        lines::read(key.as_ref(), reader, |line, reader| {
            serde_json::from_str(line).map(|entry| parse_entry(&entry, reader))
        })
    }

    fn read_current(&self, key: &str, _fork_point: Option<u64>, reader: &mut Reader<'_>) -> Result<()> {
        let mut parents = HashMap::new();
        let mut last = None;
        lines::scan(key.as_ref(), |line, _| {
            let entry: Value = serde_json::from_str(line)?;
            last = optional(&entry, "id");
            parents.insert(text(&entry, "id").to_owned(), optional(&entry, "parentId"));
            Ok(())
        })?;
        let mut is_whole = true;
        let parent_of = |id: &String| {
            let parent = parents.remove(id);
            is_whole &= parent.is_some();
            parent?
        };
        // Beyond a damaged line the branch is unknown, so nothing is left out.
        let branch: HashSet<_> = std::iter::successors(last, parent_of).collect();
        lines::read(key.as_ref(), reader, |line, reader| {
            let entry: Value = serde_json::from_str(line)?;
            match is_whole && entry["type"] != "session" && !branch.contains(text(&entry, "id")) {
                true => reader.rewound(time(&entry["timestamp"])),
                false => parse_entry(&entry, reader),
            }
            Ok(())
        })
    }

    fn contents(&self) -> Vec<PathBuf> {
        vec![self.0.clone()]
    }

    fn live(&self, known: &KnownAgents) -> Result<Vec<ExternalSession>> {
        known.assign_sessions(
            "pi",
            |arguments| super::Pi.opens_a_session(arguments),
            |process| {
                let mut files = self.files(&mut Listing::default());
                files.retain(|file| file.modified >= process.started);
                files.sort_by_key(|file| std::cmp::Reverse(file.modified));
                let session = |file: ListedSession| {
                    let header = header(file.key.as_ref()).filter(|header| header["cwd"] == *process.cwd)?;
                    let id = optional(&header, "id").filter(|id| !known.wrote(id, Some(file.modified)))?;
                    Some(ExternalSession {
                        pid: process.pid,
                        id,
                        cwd: process.cwd.clone(),
                        title: None,
                        status: status(file.key.as_ref()),
                        transcript: Some(file.key),
                    })
                };
                Ok(files.into_iter().filter_map(session).collect())
            },
        )
    }
}

fn status(file: &Path) -> Status {
    let mut entries = lines::head_or_tail(file, -TAIL_BYTES).into_iter().flatten();
    let is_of_a_turn =
        |entry: &Value| matches!(text(&entry["message"], "role"), "user" | "assistant" | "toolResult");
    let last = entries.rfind(is_of_a_turn).unwrap_or_default();
    let message = &last["message"];
    match text(message, "stopReason") {
        "aborted" => Status::Over,
        "error" => Status::Failed { message: text(message, "errorMessage").into() },
        "stop" | "length" => Status::Done { message: Some(content_text(&message["content"])) },
        _ => busy_since(time(&last["timestamp"])),
    }
}

fn parse_entry(entry: &Value, reader: &mut Reader<'_>) {
    let at = time(&entry["timestamp"]);
    let message = &entry["message"];
    match text(entry, "type") {
        "session" => {
            let about = reader.about();
            about.id = text(entry, "id").into();
            about.cwd = optional(entry, "cwd");
            // This is the path of a file named TIME_ID.jsonl.
            let original = Path::new(text(entry, "parentSession")).file_stem().and_then(|name| name.to_str());
            about.forked_from = original.and_then(|name| Some(name.split_once('_')?.1.into()));
            about.record_activity(at);
        }
        "session_info" => reader.about().title = optional(entry, "name"),
        "compaction" => reader.summary(at, text(entry, "summary")),
        "branch_summary" => reader.message(Role::Note, at, text(entry, "summary")),
        "message" => parse_message(message, at, reader),
        _ => {}
    }
    let spent = spending(if message.is_object() { message } else { entry }).tokens;
    // A fork repeats entries with their ids and times.
    let request = format!("pi {} {}", entry["id"], entry["timestamp"]);
    if spent.total() > 0 {
        reader.usage(request, at, Tokens { input: spent.total() - spent.output, output: spent.output });
    }
}

fn parse_message(message: &Value, at: Option<jiff::Timestamp>, reader: &mut Reader<'_>) {
    let content = &content_text(&message["content"]);
    match text(message, "role") {
        "user" => reader.message(Role::User, at, content),
        "assistant" => {
            let about = reader.about();
            about.model = optional(message, "model").or(about.model.take());
            reader.message(Role::Assistant, at, content);
            for call in items(message, "content").filter(|block| block["type"] == "toolCall") {
                reader.tool(at, [text(call, "id"), text(call, "name")], &call["arguments"], &TOOLS);
            }
            let is_aborted = message["stopReason"] == "aborted";
            reader.message(
                Role::Note,
                at,
                if is_aborted { INTERRUPTED } else { text(message, "errorMessage") },
            );
        }
        "toolResult" => reader.outcome(text(message, "toolCallId"), message["isError"] == true, content),
        // The user has run a command with `!`.
        "bashExecution" => {
            let id = &message["timestamp"].to_string();
            reader.tool(at, [id, "bash"], &json!({ "command": message["command"] }), &TOOLS);
            reader.outcome(id, message["exitCode"] != 0, text(message, "output"));
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use bridgeview_store::history::{Reading, Record};

    use super::*;

    fn current_prompts(parents: &[(&str, Option<&str>)]) -> Vec<String> {
        let entry = |(id, parent): &(&str, Option<&str>)| {
            let message = json!({ "role": "user", "content": id });
            format!("{}\n", json!({ "type": "message", "id": id, "parentId": parent, "message": message }))
        };
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, String::from_iter(parents.iter().map(entry))).unwrap();
        let mut prompts = Vec::new();
        let mut sink = |record| {
            if let Record::Entry(entry) = record {
                prompts.push(entry.text);
            }
        };
        let mut reader = Reader { reading: &mut Reading::default(), sink: &mut sink };
        Sessions("/none".into()).read_current(file.path().to_str().unwrap(), None, &mut reader).unwrap();
        prompts
    }

    #[test]
    fn only_the_last_branch_is_current_unless_a_link_is_missing() {
        assert_eq!(current_prompts(&[("a", None), ("b", Some("a")), ("c", Some("a"))]), ["a", "c"]);
        assert_eq!(current_prompts(&[("a", None), ("c", Some("lost"))]), ["a", "c"]);
    }
}
