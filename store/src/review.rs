//! What is kept about the review of an agent's work: viewed files, turns, comment threads and merges.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::ThreadId;
use crate::string_enum::string_enum;

string_enum! {
    /// Where a partial diff starts.
    Since {
        Review = "review",
        Turn = "turn",
    }
}

/// What a git tree or index has at a path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub mode: String,
    pub id: String,
}

impl Entry {
    pub fn exists(&self) -> bool {
        self.mode != "000000"
    }

    pub fn is_file(&self) -> bool {
        self.mode.starts_with("100")
    }

    pub fn is_submodule(&self) -> bool {
        self.mode == "160000"
    }

    /// None if the path is absent, or is a submodule, whose commit is in another repository.
    pub fn object(&self) -> Option<String> {
        (self.exists() && !self.is_submodule()).then(|| self.id.clone())
    }

    /// A line for `git update-index --index-info`, without its terminator.
    pub fn record(&self, path: &Path) -> Vec<u8> {
        [format!("{} {}\t", self.mode, self.id).as_bytes(), path.as_os_str().as_bytes()].concat()
    }
}

/// An agent's change at one moment, as two git trees.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Revision {
    pub fork: String,
    pub tree: String,
}

/// The change to one path, by content.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PathChange {
    pub path: OsString,
    pub old: Entry,
    pub new: Entry,
    /// The path is in a submodule or a nested repository, and so in no tree of the agent's.
    pub is_nested: bool,
}

/// A file as a diff showed it to a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShownFile {
    pub path: String,
    pub version: String,
    /// A renamed file has two. A path that the work no longer changes has the same entry on both sides.
    pub changes: Vec<PathChange>,
    /// False if the diff's scope left the file out.
    pub is_in_scope: bool,
    /// The file has changes that were neither viewed before nor in the scope.
    pub has_hidden_changes: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Turn {
    pub number: u32,
    pub began_at: Timestamp,
    pub ended_at: Timestamp,
    /// The start of the agent's last message.
    pub summary: String,
    /// None for the first turn.
    pub before: Option<Revision>,
    pub after: Revision,
}

/// A restore or a discard, which the user can undo.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rollback {
    /// Completes "The reviewer has …".
    pub description: String,
    pub before: Revision,
    pub after: Revision,
    /// The agent has been told, along with comments.
    pub is_reported: bool,
}

/// It covers the agent's work since its last merge. This is stored as JSON, so fields may only be added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReviewRecord {
    pub shown: Option<Vec<ShownFile>>,
    pub viewed: Vec<PathChange>,
    pub turns: Vec<Turn>,
    /// The files after the last turn or rollback, where the next turn starts.
    pub latest: Option<Revision>,
    pub rollbacks: Vec<Rollback>,
    /// The commit message that the user has written.
    pub message: Option<String>,
    /// The title and the description that the user has written for a pull request.
    pub title: Option<String>,
    pub body: Option<String>,
    /// How many times comments have been sent.
    pub rounds: u32,
}

impl ReviewRecord {
    /// Where the turn that began at this time started from. None stands for the start of the work.
    pub fn start_of_turn(&self, began_at: Timestamp) -> Option<Revision> {
        match self.turns.last() {
            Some(last) if last.began_at == began_at => last.before.clone(),
            _ => self.latest.clone(),
        }
    }
}

/// The code that a thread is about.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Anchor {
    pub path: String,
    /// Both are None for a comment on the whole file.
    pub line: Option<u32>,
    pub end_line: Option<u32>,
    /// The lines are removed ones, and the numbers are those that they had.
    pub removed: bool,
    /// The lines as they were when the thread began.
    pub quote: String,
    /// The version of the file that the numbers refer to.
    pub blob: Option<String>,
}

impl Anchor {
    pub fn lines(&self) -> Option<(u32, u32)> {
        self.line.map(|first| (first, self.end_line.unwrap_or(first)))
    }

    pub fn place(&self) -> String {
        match self.lines().map(format_lines) {
            Some(lines) if self.removed => format!("{}, removed at {lines}", self.path),
            Some(lines) => format!("{}:{lines}", self.path),
            None => self.path.clone(),
        }
    }
}

/// Formats a range such as `3-5`, or `3` for one line.
pub fn format_lines((first, last): (u32, u32)) -> String {
    if first == last { first.to_string() } else { format!("{first}-{last}") }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ThreadComment {
    /// None for the user.
    pub author: Option<String>,
    pub text: String,
    pub created_at: Timestamp,
    /// The agent has been sent the comment, or wrote it.
    pub sent: bool,
}

/// This is stored as JSON, so fields may only be added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Thread {
    pub id: ThreadId,
    /// The store has the place where the thread began. Clients get the place where that code is now.
    #[serde(flatten)]
    pub anchor: Anchor,
    pub code_changed: bool,
    pub resolved: bool,
    pub round: u32,
    pub comments: Vec<ThreadComment>,
}

impl Thread {
    /// The comments that the next round will send.
    pub fn unsent(&self) -> impl Iterator<Item = &ThreadComment> {
        self.comments.iter().filter(|comment| !comment.sent && !self.resolved)
    }
}

/// Work that has been merged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MergedWork {
    /// The address of the pull request, or its branch on another forge than GitHub.
    pub pull_request: Option<String>,
    pub agent: String,
    pub at: Timestamp,
    pub commit: String,
}
