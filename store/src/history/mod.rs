//! The CLIs' own sessions, and an index of them that can always be built again.

mod index;
mod search;
mod terms;
#[cfg(test)]
mod tests;
mod title;
mod writer;

use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

pub use self::index::{Index, Place};
pub use self::terms::Terms;
pub use self::writer::{About, Reading, Record, Todo, WorkUpdate, Writer};
use crate::words::words;

/// Input includes what was read from or written to a cache, and output includes reasoning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Session {
    /// The provider's own.
    pub id: String,
    pub provider: String,
    pub title: String,
    pub cwd: Option<String>,
    pub project: Option<String>,
    pub host: Option<String>,
    pub model: Option<String>,
    pub started_at: Timestamp,
    pub updated_at: Timestamp,
    pub live: bool,
    /// The name of the agent that has it open.
    pub agent: Option<String>,
    /// With those of its subagents, and without those that a fork took over.
    pub tokens: Tokens,
    pub subagents: u32,
    /// For a subagent, the session that started it.
    pub parent: Option<String>,
    pub forked_from: Option<String>,
    /// Records that could not be read.
    pub skipped: u32,
    /// The text around what a search found.
    pub snippet: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Query {
    pub text: String,
    pub provider: Option<String>,
    pub project: Option<String>,
    /// Of the last activity.
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub limit: u32,
    /// Asks for tokens by day, in the zone that is this many seconds ahead of UTC.
    pub days_at_offset: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Findings {
    /// Newest first.
    pub sessions: Vec<Session>,
    pub days: Vec<Day>,
    /// The stores and files that could not be read.
    pub problems: Vec<String>,
    /// No pass over the stores has ended yet.
    pub is_partial: bool,
}

impl Findings {
    /// Another machine's.
    pub fn add(&mut self, host: &str, theirs: Self, limit: u32) {
        self.sessions.extend(theirs.sessions);
        self.sessions.sort_by_key(|session| std::cmp::Reverse(session.updated_at));
        self.sessions.truncate(limit as usize);
        self.days.extend(theirs.days);
        self.problems.extend(theirs.problems.iter().map(|problem| format!("{host}: {problem}")));
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Day {
    pub date: Date,
    pub provider: String,
    pub tokens: Tokens,
}

/// How the index stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Indexing {
    /// Sessions, of those that the current pass has to read.
    pub done: usize,
    pub total: usize,
    /// Goes up whenever an earlier answer may no longer hold.
    pub revision: u64,
}

words! {
    #[derive(Default)]
    Role {
        #[default]
        User = "user",
        Assistant = "assistant",
        Tool = "tool",
        /// From the CLI itself: an error, an interrupt, a summary.
        Note = "note",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    pub role: Role,
    pub at: Option<Timestamp>,
    /// For a tool, its command or other input.
    pub text: String,
    pub call: Option<Call>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Call {
    pub id: String,
    pub tool: String,
    pub is_command: bool,
    /// Its output is the user's answer.
    pub is_question: bool,
    /// Those that it changes.
    pub files: Vec<String>,
    /// None until it has ended.
    pub failed: Option<bool>,
    pub output: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Transcript {
    #[serde(flatten)]
    pub session: Session,
    pub entries: Vec<Entry>,
    /// How many entries after the first are left out, to keep it within bounds.
    pub omitted: usize,
    /// Those that its tools and its subagents' have changed.
    pub files: Vec<String>,
    pub children: Vec<Session>,
    /// The latest commands of its subagents.
    #[serde(skip)]
    pub delegated: Vec<Entry>,
}
