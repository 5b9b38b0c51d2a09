//! The CLIs' own sessions, and an index of them that can always be rebuilt.

mod index;
mod passage;
mod search;
mod terms;
#[cfg(test)]
mod tests;
mod title;
mod writer;

use std::collections::BTreeSet;

use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

pub use self::index::{Index, Place};
pub use self::terms::Terms;
pub use self::writer::{About, Extract, Reading, Record, Todo, WorkUpdate, Writer};
use crate::string_enum::string_enum;
use crate::{ProjectId, SessionId};

/// Input includes what was read from or written to a cache, and output includes reasoning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Session {
    /// The provider's own session id.
    pub id: SessionId,
    pub provider: String,
    pub title: String,
    pub cwd: Option<String>,
    pub project: Option<ProjectId>,
    #[serde(deserialize_with = "crate::ids::sending_host")]
    pub host: Option<String>,
    pub model: Option<String>,
    pub started_at: Timestamp,
    pub updated_at: Timestamp,
    pub live: bool,
    /// The name of the agent that has the session open.
    pub agent: Option<String>,
    /// Includes the tokens of subagents, and excludes those that a fork inherited.
    pub tokens: Tokens,
    pub subagents: u32,
    /// For a subagent, the session that started it.
    pub parent: Option<String>,
    pub forked_from: Option<String>,
    /// The number of records that could not be read.
    pub skipped: u32,
    /// The text around a search match.
    pub snippet: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Query {
    pub text: String,
    pub provider: Option<String>,
    pub project: Option<ProjectId>,
    /// `since` and `until` apply to a session's last activity.
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub limit: u32,
    /// Requests tokens per day, in the time zone that is this many seconds ahead of UTC.
    pub days_at_offset: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SearchResults {
    /// Newest first.
    pub sessions: Vec<Session>,
    pub days: Vec<Day>,
    /// The kinds that have any session, whatever the query.
    pub providers: BTreeSet<String>,
    /// The stores and files that could not be read.
    pub problems: Vec<String>,
    /// The first indexing pass over the stores has not finished.
    pub is_partial: bool,
}

impl SearchResults {
    /// Merges in the results from another machine.
    pub fn add(&mut self, host: &str, theirs: Self, limit: u32) {
        self.sessions.extend(theirs.sessions);
        self.sessions.sort_by_key(|session| std::cmp::Reverse(session.updated_at));
        self.sessions.truncate(limit as usize);
        self.days.extend(theirs.days);
        self.providers.extend(theirs.providers);
        self.problems.extend(theirs.problems.iter().map(|problem| format!("{host}: {problem}")));
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Day {
    pub date: Date,
    pub provider: String,
    pub tokens: Tokens,
}

/// The progress of indexing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Indexing {
    /// The number of sessions read so far, out of `total` in the current pass.
    pub done: usize,
    pub total: usize,
    /// Increases whenever earlier results may be out of date.
    pub revision: u64,
}

string_enum! {
    #[derive(Default)]
    Role {
        #[default]
        User = "user",
        Assistant = "assistant",
        Tool = "tool",
        /// A message from the CLI itself, such as an error, an interrupt or a summary.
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
    /// The call's output is the user's answer.
    pub is_question: bool,
    /// The files that the call changes.
    pub files: Vec<String>,
    /// None until the call has ended.
    pub failed: Option<bool>,
    /// The CLI reports this command as ended whatever its exit code.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub hides_exit_code: bool,
    pub output: String,
}

impl Call {
    pub fn has_succeeded(&self) -> bool {
        self.failed == Some(false) && !self.hides_exit_code
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Transcript {
    #[serde(flatten)]
    pub session: Session,
    pub entries: Vec<Entry>,
    /// The number of entries omitted after the first, to limit the transcript's size.
    pub omitted: usize,
    /// The files changed by the tools of the session and its subagents.
    pub files: Vec<String>,
    pub children: Vec<Session>,
    /// The latest commands of the session's subagents.
    #[serde(skip)]
    pub delegated: Vec<Entry>,
}
