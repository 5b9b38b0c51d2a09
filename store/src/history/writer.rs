//! Writes the records that a provider reads from one session into the index.

use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::index::passages_of;
use super::passage::Passage;
use super::title::title_of;
use super::{Entry, Index, Role, Tokens};
use crate::Result;
use crate::db::Json;

/// The word index has an entry for each distinct word of a passage, so large passages keep it small.
const PASSAGE_BYTES: usize = 32 << 10;
/// A larger count cannot be real, and would overflow sums.
const MAX_TOKENS: u64 = 1 << 40;

/// A session's metadata.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct About {
    pub id: String,
    pub parent: Option<String>,
    pub forked_from: Option<String>,
    /// The session is a fork whose earlier turns are stored only in the original session.
    pub inherits: bool,
    /// A substring of the key that holds the inherited turns. A rewind leaves several keys with the same id.
    pub base_key: Option<String>,
    /// The number of the first record in the original session that the fork does not inherit.
    pub fork_point: Option<u64>,
    pub cwd: Option<String>,
    pub model: Option<String>,
    pub title: Option<String>,
    /// The start of the session's first prompt.
    pub opening: Option<String>,
    pub started_at: Option<Timestamp>,
    pub updated_at: Option<Timestamp>,
    pub skipped: u32,
}

impl About {
    pub fn record_activity(&mut self, at: Option<Timestamp>) {
        self.started_at = self.started_at.or(at);
        self.updated_at = self.updated_at.max(at);
    }

    pub fn note_prompt(&mut self, text: &str) {
        if self.opening.is_none() {
            self.opening = title_of(text);
        }
    }

    pub fn heading(&self) -> String {
        self.title.as_deref().and_then(title_of).or(self.opening.clone()).unwrap_or_default()
    }
}

/// How far a session has been read, and the state needed to continue from there.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reading {
    pub about: About,
    /// Zero for a session that is read whole each time.
    pub offset: u64,
    /// A hash of bytes before the offset. It distinguishes a file that grew from one that was replaced.
    pub seal: String,
    /// The provider's own parser state.
    pub memo: serde_json::Value,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Record {
    Entry(Entry),
    Outcome {
        call: String,
        failed: bool,
        output: String,
    },
    /// `request` identifies the request, and stays the same when a fork repeats it.
    Spent {
        request: String,
        at: Option<Timestamp>,
        tokens: Tokens,
    },
    /// If `call` is set, the update applies only once that call has succeeded.
    Work {
        call: Option<String>,
        update: WorkUpdate,
    },
    /// The time of a record that was left out because the user rewound its turn.
    Rewound(Timestamp),
}

/// A change to what the agent has written down about its task.
#[derive(Clone, Debug, PartialEq)]
pub enum WorkUpdate {
    /// The user's next prompt decides whether the plan is approved.
    ProposedPlan(String),
    ApprovedPlan(String),
    /// Replaces the whole list.
    Todos(Vec<Todo>),
    /// Adds a to-do, or updates the one with the same id. An empty field keeps its old value.
    Todo(Todo),
    /// The summary that a compaction put in place of the earlier turns.
    Summary(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Todo {
    pub id: String,
    pub text: String,
    /// As the CLIs spell it: `pending`, `in_progress`, `completed`, `cancelled` or `deleted`.
    pub status: String,
}

/// What the index keeps of a run of records. It needs no database, so another thread can prepare it.
#[derive(Default)]
pub struct Extract {
    passages: Vec<Passage>,
    /// The text after the last passage.
    rest: String,
    spending: Vec<Spending>,
    bytes: usize,
}

struct Spending {
    request_hash: i64,
    at: Option<Timestamp>,
    tokens: Tokens,
}

impl Extract {
    pub fn push(&mut self, record: Record) {
        match record {
            Record::Entry(Entry { role: Role::User | Role::Assistant, text, .. }) => {
                self.bytes += text.len();
                self.rest.extend([&text, "\n"]);
                if self.rest.len() >= PASSAGE_BYTES {
                    self.end_passage();
                }
            }
            Record::Spent { request, at, tokens } if tokens != Tokens::default() => {
                let mut hasher = DefaultHasher::new();
                request.hash(&mut hasher);
                self.bytes += size_of::<Spending>();
                self.spending.push(Spending { request_hash: hasher.finish() as i64, at, tokens });
            }
            _ => {}
        }
    }

    /// Its size before compression.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Returns everything that was pushed, ready to be written, and leaves this one empty.
    pub fn take(&mut self) -> Self {
        self.end_passage();
        std::mem::take(self)
    }

    fn end_passage(&mut self) {
        let text = std::mem::take(&mut self.rest);
        self.passages.extend((!text.is_empty()).then(|| Passage::new(&text)));
    }
}

pub struct Writer<'a> {
    index: &'a Index,
    row: i64,
    next_passage: i64,
    /// The fallback time for a record that has none.
    modified: Timestamp,
}

impl Index {
    /// Returns a writer that appends to the session at this key, creating it if needed.
    pub fn writer(
        &self,
        store: &str,
        provider: &str,
        key: &str,
        [created, modified]: [Timestamp; 2],
    ) -> Result<Writer<'_>> {
        let sql = "INSERT INTO sessions (store, provider, key, made_at) VALUES (?, ?, ?, ?)
            ON CONFLICT DO UPDATE SET stamp = '' RETURNING id";
        let row = self.0.rows(sql, (store, provider, key, created.as_millisecond()), |row| row.get(0))?[0];
        let sql = "SELECT coalesce(max(id) + 1, ?1) FROM passages WHERE id >= ?1 AND id < ?2";
        let next_passage = self.0.rows(sql, passages_of(row).into_inner(), |row| row.get(0))?[0];
        Ok(Writer { index: self, row, next_passage, modified })
    }
}

impl Writer<'_> {
    pub fn add(&mut self, extract: Extract) -> Result<()> {
        for (id, passage) in (self.next_passage..*passages_of(self.row).end()).zip(&extract.passages) {
            self.add_passage(id, passage)?;
            self.next_passage += 1;
        }
        for Spending { request_hash, at, tokens } in extract.spending {
            let [input, output] = [tokens.input, tokens.output].map(|count| count.min(MAX_TOKENS) as i64);
            self.index.0.execute(
                "INSERT INTO spending (session, request, at, input, output) VALUES (?, ?, ?, ?4, ?5)
                 ON CONFLICT DO UPDATE SET input = max(input, ?4), output = max(output, ?5)",
                (self.row, request_hash, at.unwrap_or(self.modified).as_second(), input, output),
            )?;
        }
        Ok(())
    }

    fn add_passage(&self, id: i64, passage: &Passage) -> Result<()> {
        self.index.1.borrow_mut().insert(id);
        self.index.0.execute("INSERT INTO passages VALUES (?, ?)", (id, &passage.0)).map(drop)
    }

    pub fn finish(self, stamp: &str, reading: &Reading, project: Option<&str>) -> Result<()> {
        let about = &reading.about;
        let (first, title) = passages_of(self.row).into_inner();
        self.index.delete_passages(title..=title)?;
        self.add_passage(title, &Passage::new(&format!("{}\n{}", about.heading(), about.id)))?;
        let [started_at, updated_at] =
            [about.started_at, about.updated_at].map(|at| at.unwrap_or(self.modified).as_millisecond());
        let is_empty = self.next_passage == first && about.title.is_none() && about.skipped == 0;
        self.index.0.execute(
            "UPDATE sessions SET stamp = ?, native = ?, parent = ?, family = id, project = ?, is_empty = ?,
             started_at = ?, updated_at = ? WHERE id = ?",
            (stamp, &about.id, &about.parent, project, is_empty, started_at, updated_at, self.row),
        )?;
        self.index.0.execute("REPLACE INTO readings VALUES (?, ?)", (self.row, Json(reading)))?;
        self.index.mark_copies(self.row, None)
    }
}
