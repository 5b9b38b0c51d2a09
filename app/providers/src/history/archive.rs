//! The interface to a provider's store of sessions, and helpers for parsing it.

use std::fs::Metadata;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bridgeview_store::history::{About, Call, Entry, Reading, Record, Role, Todo, Tokens, WorkUpdate};
use bridgeview_store::text::truncate_middle;
use jiff::Timestamp;
use serde_json::Value;
use walkdir::WalkDir;

use super::external::{ExternalSession, KnownAgents};
use crate::fields::text;

/// The limit for a tool's input or output.
const MAX_DETAIL_BYTES: usize = 2000;
/// The note for a turn that the user stopped.
pub const INTERRUPTED: &str = "Interrupted";
/// The prefix of a prompt that is the user's answer in a question dialog.
pub const ANSWER_PREFIX: &str = "Asked “";

pub trait Archive {
    /// A missing store is empty. An unreadable store is an error.
    fn list(&self, listing: &mut Listing) -> Result<()>;

    /// Continues from the position in the reader's `reading`.
    fn read(&self, key: &str, reader: &mut Reader<'_>) -> Result<()>;

    /// Reads from the start, without the turns that the user rewound, and up to a fork's `fork_point`.
    fn read_current(&self, key: &str, _fork_point: Option<u64>, reader: &mut Reader<'_>) -> Result<()> {
        self.read(key, reader)
    }

    /// The id of the session that started this subagent. Only for a store whose keys do not include that id.
    fn parent(&self, _key: &str) -> Option<String> {
        None
    }

    /// The files and folders that `list` depends on.
    fn contents(&self) -> Vec<PathBuf>;

    /// The sessions that a process has open now.
    fn live(&self, known: &KnownAgents) -> Result<Vec<ExternalSession>>;

    /// The files and folders that `live` depends on.
    fn liveness_paths(&self) -> Vec<PathBuf> {
        self.contents()
    }
}

pub struct ListedSession {
    /// Identifies the session in its store. For a file, this is the path.
    pub key: String,
    /// Changes whenever the session does.
    pub stamp: String,
    pub made: Option<Timestamp>,
    pub modified: Timestamp,
    /// A title that is stored separately from the session.
    pub title: Option<String>,
    /// For a store that has the sessions of several kinds.
    pub kind: Option<String>,
}

impl ListedSession {
    pub fn file(path: &Path, file: &Metadata) -> Self {
        Self {
            key: path.to_string_lossy().into(),
            stamp: format!("{} {}.{} {}", file.len(), file.ctime(), file.ctime_nsec(), file.ino()),
            made: file.created().ok().and_then(|at| at.try_into().ok()),
            modified: file.modified().ok().and_then(|at| at.try_into().ok()).unwrap_or_default(),
            title: None,
            kind: None,
        }
    }

    /// `row` becomes the stamp, so it must change whenever the session does.
    pub fn row(key: &str, row: &Value, modified: Option<Timestamp>) -> Self {
        Self {
            key: key.into(),
            stamp: row.to_string(),
            made: None,
            modified: modified.unwrap_or_default(),
            title: None,
            kind: None,
        }
    }
}

#[derive(Default)]
pub struct Listing {
    pub sessions: Vec<ListedSession>,
    pub problems: Vec<String>,
}

impl Listing {
    /// Lists the wanted files down to `depth`. Unreadable folders are added to `problems`.
    pub fn files(
        &mut self,
        folder: &Path,
        depth: usize,
        is_wanted: impl Fn(&Path) -> bool,
    ) -> Vec<ListedSession> {
        if folder.is_file() {
            self.problems.push(format!("{} is not a folder", folder.display()));
        }
        let mut files = Vec::new();
        for entry in WalkDir::new(folder).min_depth(1).max_depth(depth).follow_links(true) {
            let listed = entry.and_then(|entry| {
                let is_wanted = entry.file_type().is_file() && is_wanted(entry.path());
                is_wanted
                    .then(|| entry.metadata().map(|file| ListedSession::file(entry.path(), &file)))
                    .transpose()
            });
            match listed {
                Ok(listed) => files.extend(listed),
                Err(error) if error.io_error().is_some_and(|error| error.kind() == ErrorKind::NotFound) => {}
                Err(error) => self.problems.push(error.to_string()),
            }
        }
        files
    }
}

/// What a CLI calls its tools, and the fields of their input.
pub struct Toolset {
    pub shells: &'static [&'static str],
    pub editors: &'static [&'static str],
    pub file_fields: &'static [&'static str],
    pub patch_fields: &'static [&'static str],
}

pub struct Reader<'a> {
    pub reading: &'a mut Reading,
    pub sink: &'a mut dyn FnMut(Record),
}

impl Reader<'_> {
    pub fn about(&mut self) -> &mut About {
        &mut self.reading.about
    }

    pub fn message(&mut self, role: Role, at: Option<Timestamp>, text: &str) {
        let text = text.trim();
        if !text.is_empty() {
            self.about().record_activity(at);
            if role == Role::User {
                self.about().note_prompt(text);
            }
            (self.sink)(Record::Entry(Entry { role, at, text: text.into(), call: None }));
        }
    }

    pub fn call(&mut self, at: Option<Timestamp>, call: Call, input: &str) {
        self.about().record_activity(at);
        let text = truncate_middle(input.trim(), MAX_DETAIL_BYTES).into();
        (self.sink)(Record::Entry(Entry { role: Role::Tool, at, text, call: Some(call) }));
    }

    /// Records a call to a tool whose input is JSON.
    pub fn tool(&mut self, at: Option<Timestamp>, [id, tool]: [&str; 2], input: &Value, tools: &Toolset) {
        let first = |fields: &[&str]| fields.iter().find_map(|field| input[field].as_str());
        let file = first(tools.file_fields);
        let files = match first(tools.patch_fields) {
            _ if !tools.editors.contains(&tool) => Vec::new(),
            Some(patch) => patched_files(patch),
            None => Vec::from_iter(file.map(Into::into)),
        };
        // These field names work for any tool, including those of MCP servers.
        let summary = first(&["command", "pattern", "query", "url"])
            .or(file)
            .or(first(&["path", "description", "goal", "question"]))
            .or(input["questions"][0]["question"].as_str());
        let call = Call {
            id: id.into(),
            tool: tool.into(),
            is_command: tools.shells.contains(&tool),
            is_question: input["questions"].is_array() || input["question"].is_string(),
            files,
            ..Call::default()
        };
        self.call(at, call, &summary.map_or_else(|| input.to_string(), Into::into));
    }

    pub fn outcome(&mut self, call: &str, failed: bool, output: &str) {
        let output = truncate_middle(output.trim(), MAX_DETAIL_BYTES).into();
        (self.sink)(Record::Outcome { call: call.into(), failed, output });
    }

    pub fn update(&mut self, update: WorkUpdate) {
        (self.sink)(Record::Work { call: None, update });
    }

    pub fn update_on_success(&mut self, call: &str, update: WorkUpdate) {
        (self.sink)(Record::Work { call: Some(call.into()), update });
    }

    pub fn summary(&mut self, at: Option<Timestamp>, text: &str) {
        self.message(Role::Note, at, text);
        self.update(WorkUpdate::Summary(text.trim().into()));
    }

    pub fn rewound(&mut self, at: Option<Timestamp>) {
        if let Some(at) = at {
            (self.sink)(Record::Rewound(at));
        }
    }

    pub fn usage(&mut self, request: String, at: Option<Timestamp>, tokens: Tokens) {
        (self.sink)(Record::Spent { request, at, tokens });
    }
}

/// A whole to-do list, whose items have their text in `field`.
pub fn todo_list(list: &Value, field: &str) -> WorkUpdate {
    let todo = |item: &Value| Todo {
        id: text(item, "id").into(),
        text: text(item, field).into(),
        status: text(item, "status").into(),
    };
    WorkUpdate::Todos(list.as_array().into_iter().flatten().map(todo).collect())
}

/// The files changed by a patch in the `*** Begin Patch` format, which several CLIs share.
pub fn patched_files(patch: &str) -> Vec<String> {
    let prefixes = ["*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: "];
    patch
        .lines()
        .filter_map(|line| prefixes.iter().find_map(|head| line.strip_prefix(head)))
        .map(Into::into)
        .collect()
}

/// A message's content: a text, or a list of blocks of which some are text.
pub fn content_text(content: &Value) -> String {
    match content {
        Value::Array(blocks) => {
            Vec::from_iter(blocks.iter().filter_map(|block| block["text"].as_str())).join("\n")
        }
        other => other.as_str().unwrap_or_default().into(),
    }
}

/// Parses a count that is written as a number or as a string.
pub fn count(value: &Value) -> Option<u64> {
    value
        .as_u64()
        .or(value.as_f64().map(|count| count as u64))
        .or_else(|| value.as_str()?.trim().parse().ok())
}

pub fn sum(counts: &Value, fields: &[&str]) -> u64 {
    fields.iter().filter_map(|field| count(&counts[field])).fold(0, u64::saturating_add)
}

/// Parses RFC 3339 with or without a zone, or seconds or milliseconds since 1970.
pub fn time(value: &Value) -> Option<Timestamp> {
    match value {
        Value::String(text) => text.parse().or_else(|_| format!("{text}Z").parse()).ok(),
        other => {
            let count = other.as_f64()?;
            Timestamp::from_millisecond(if count < 1e11 { count * 1e3 } else { count } as i64).ok()
        }
    }
}
