//! What a provider has to tell of its store of sessions.

use std::fs::Metadata;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bridgeview_store::history::{About, Call, Entry, Reading, Record, Role, Todo, Tokens, WorkUpdate};
use jiff::Timestamp;
use serde_json::Value;
use walkdir::WalkDir;

use super::elsewhere::{Elsewhere, Ours};
use crate::providers::fields::text;
use crate::text::abridged;

/// Of a tool's input or output.
const LONGEST_DETAIL: usize = 2000;
/// The note for a turn that the user stopped.
pub(crate) const INTERRUPTED: &str = "Interrupted";
/// How a prompt starts that is the user's answer in a question dialog.
pub(crate) const ANSWER_START: &str = "Asked “";

pub(crate) trait Archive {
    /// A store that is not there is empty. One that cannot be read is an error.
    fn list(&self, listing: &mut Listing) -> Result<()>;

    /// Goes on from where the reader's `reading` stands.
    fn read(&self, key: &str, reader: &mut Reader<'_>) -> Result<()>;

    /// Reads from the start, without the turns that the user rewound, and up to a fork's `fork_point`.
    fn read_current(&self, key: &str, _fork_point: Option<u64>, reader: &mut Reader<'_>) -> Result<()> {
        self.read(key, reader)
    }

    /// The files and folders that `list` depends on.
    fn contents(&self) -> Vec<PathBuf>;

    /// The sessions that a process has open now.
    fn live(&self, ours: &Ours) -> Result<Vec<Elsewhere>>;

    /// The files and folders that `live` depends on.
    fn signs_of_life(&self) -> Vec<PathBuf> {
        self.contents()
    }
}

pub(crate) struct Listed {
    /// For a file, its path.
    pub key: String,
    /// Changes whenever the session does.
    pub stamp: String,
    pub made: Option<Timestamp>,
    pub modified: Timestamp,
    /// One that is kept apart from the session.
    pub title: Option<String>,
}

impl Listed {
    pub fn file(path: &Path, file: &Metadata) -> Self {
        Self {
            key: path.to_string_lossy().into(),
            stamp: format!("{} {}.{} {}", file.len(), file.ctime(), file.ctime_nsec(), file.ino()),
            made: file.created().ok().and_then(|at| at.try_into().ok()),
            modified: file.modified().ok().and_then(|at| at.try_into().ok()).unwrap_or_default(),
            title: None,
        }
    }

    /// `row` is all that shows a change.
    pub fn row(key: &str, row: &Value, modified: Option<Timestamp>) -> Self {
        Self {
            key: key.into(),
            stamp: row.to_string(),
            made: None,
            modified: modified.unwrap_or_default(),
            title: None,
        }
    }
}

#[derive(Default)]
pub(crate) struct Listing {
    pub sessions: Vec<Listed>,
    pub problems: Vec<String>,
}

impl Listing {
    /// The files down to this depth whose names are wanted. Folders that cannot be read are noted.
    pub fn files(&mut self, folder: &Path, depth: usize, is_wanted: impl Fn(&Path) -> bool) -> Vec<Listed> {
        if folder.is_file() {
            self.problems.push(format!("{} is not a folder", folder.display()));
        }
        let mut files = Vec::new();
        for entry in WalkDir::new(folder).min_depth(1).max_depth(depth).follow_links(true) {
            let listed = entry.and_then(|entry| {
                let is_wanted = entry.file_type().is_file() && is_wanted(entry.path());
                is_wanted.then(|| entry.metadata().map(|file| Listed::file(entry.path(), &file))).transpose()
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
pub(crate) struct Toolset {
    pub shell: &'static str,
    pub editors: &'static [&'static str],
    pub file_fields: &'static [&'static str],
    pub patch_fields: &'static [&'static str],
}

pub(crate) struct Reader<'a> {
    pub reading: &'a mut Reading,
    pub sink: &'a mut dyn FnMut(Record),
}

impl Reader<'_> {
    pub fn about(&mut self) -> &mut About {
        &mut self.reading.about
    }

    pub fn say(&mut self, role: Role, at: Option<Timestamp>, text: &str) {
        let text = text.trim();
        if !text.is_empty() {
            self.about().was_active(at);
            if role == Role::User {
                self.about().note_prompt(text);
            }
            (self.sink)(Record::Entry(Entry { role, at, text: text.into(), call: None }));
        }
    }

    pub fn call(&mut self, at: Option<Timestamp>, call: Call, input: &str) {
        self.about().was_active(at);
        let text = abridged(input.trim(), LONGEST_DETAIL).into();
        (self.sink)(Record::Entry(Entry { role: Role::Tool, at, text, call: Some(call) }));
    }

    /// For a tool whose input is JSON.
    pub fn tool(&mut self, at: Option<Timestamp>, [id, tool]: [&str; 2], input: &Value, tools: &Toolset) {
        let first = |fields: &[&str]| fields.iter().find_map(|field| input[field].as_str());
        let file = first(tools.file_fields);
        let files = match first(tools.patch_fields) {
            _ if !tools.editors.contains(&tool) => Vec::new(),
            Some(patch) => patched_files(patch),
            None => Vec::from_iter(file.map(Into::into)),
        };
        // These words serve for any tool, also an MCP server's.
        let gist = first(&["command", "pattern", "query", "url"])
            .or(file)
            .or(first(&["path", "description", "goal", "question"]))
            .or(input["questions"][0]["question"].as_str());
        let call = Call {
            id: id.into(),
            tool: tool.into(),
            is_command: tool == tools.shell,
            is_question: input["questions"].is_array() || input["question"].is_string(),
            files,
            ..Call::default()
        };
        self.call(at, call, &gist.map_or_else(|| input.to_string(), Into::into));
    }

    pub fn outcome(&mut self, call: &str, failed: bool, output: &str) {
        let output = abridged(output.trim(), LONGEST_DETAIL).into();
        (self.sink)(Record::Outcome { call: call.into(), failed, output });
    }

    pub fn update(&mut self, update: WorkUpdate) {
        (self.sink)(Record::Work { call: None, update });
    }

    pub fn update_on_success(&mut self, call: &str, update: WorkUpdate) {
        (self.sink)(Record::Work { call: Some(call.into()), update });
    }

    pub fn summary(&mut self, at: Option<Timestamp>, text: &str) {
        self.say(Role::Note, at, text);
        self.update(WorkUpdate::Summary(text.trim().into()));
    }

    pub fn rewound(&mut self, at: Option<Timestamp>) {
        if let Some(at) = at {
            (self.sink)(Record::Rewound(at));
        }
    }

    pub fn spent(&mut self, request: String, at: Option<Timestamp>, tokens: Tokens) {
        (self.sink)(Record::Spent { request, at, tokens });
    }
}

/// A whole to-do list, whose items have their text in `field`.
pub(crate) fn todo_list(list: &Value, field: &str) -> WorkUpdate {
    let todo = |item: &Value| Todo {
        id: text(item, "id").into(),
        text: text(item, field).into(),
        status: text(item, "status").into(),
    };
    WorkUpdate::Todos(list.as_array().into_iter().flatten().map(todo).collect())
}

/// In the `*** Begin Patch` format, which several CLIs share.
pub(crate) fn patched_files(patch: &str) -> Vec<String> {
    let heads = ["*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: "];
    patch
        .lines()
        .filter_map(|line| heads.iter().find_map(|head| line.strip_prefix(head)))
        .map(Into::into)
        .collect()
}

/// A message's content: a text, or a list of blocks of which some are text.
pub(crate) fn content_text(content: &Value) -> String {
    match content {
        Value::Array(blocks) => {
            Vec::from_iter(blocks.iter().filter_map(|block| block["text"].as_str())).join("\n")
        }
        other => other.as_str().unwrap_or_default().into(),
    }
}

/// Written as a number or as a string.
pub(crate) fn count(value: &Value) -> Option<u64> {
    value
        .as_u64()
        .or(value.as_f64().map(|count| count as u64))
        .or_else(|| value.as_str()?.trim().parse().ok())
}

pub(crate) fn sum(counts: &Value, fields: &[&str]) -> u64 {
    fields.iter().filter_map(|field| count(&counts[field])).fold(0, u64::saturating_add)
}

/// RFC 3339, the same with no zone, or seconds or milliseconds since 1970.
pub(crate) fn time(value: &Value) -> Option<Timestamp> {
    match value {
        Value::String(text) => text.parse().or_else(|_| format!("{text}Z").parse()).ok(),
        other => {
            let count = other.as_f64()?;
            Timestamp::from_millisecond(if count < 1e11 { count * 1e3 } else { count } as i64).ok()
        }
    }
}
