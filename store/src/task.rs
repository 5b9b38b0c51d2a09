//! Tasks, and the limits on what they hold.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use crate::words::words;
use crate::{Actor, AgentId, Proposal, files};

pub type TaskId = String;

const LONGEST_TITLE: usize = 500;
const LONGEST_TEXT: usize = 100_000;
const MOST_COMMENTS: usize = 1000;
const LONGEST_LABEL: usize = 100;

words! {
    #[derive(Default)]
    TaskStatus {
        #[default]
        Open = "open",
        InProgress = "in_progress",
        Blocked = "blocked",
        Closed = "closed",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NewTask {
    pub title: String,
    pub description: Option<String>,
    pub priority: u8,
    pub kind: String,
    pub after: Vec<TaskId>,
    pub parent: Option<TaskId>,
    pub labels: Vec<String>,
    pub files: Vec<String>,
}

impl Default for NewTask {
    fn default() -> Self {
        Self { priority: 2, kind: "task".into(), ..Self::from(&Task::default()) }
    }
}

impl From<&Task> for NewTask {
    fn from(task: &Task) -> Self {
        let Task { title, description, priority, kind, after, parent, labels, files, .. } = task.clone();
        Self { title, description, priority, kind, after, parent, labels, files }
    }
}

/// What it does not name stays, so that two editors undo nothing of each other's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskChange {
    pub title: Option<String>,
    /// An empty one removes it, as does an empty parent.
    pub description: Option<String>,
    pub parent: Option<TaskId>,
    pub priority: Option<u8>,
    pub kind: Option<String>,
    pub labels: Option<Vec<String>>,
    pub files: Option<Vec<String>>,
    pub add_after: Vec<TaskId>,
    pub remove_after: Vec<TaskId>,
    pub is_blocked: Option<bool>,
    pub comment: Option<Comment>,
}

impl TaskChange {
    pub fn between(before: &NewTask, now: &NewTask) -> Self {
        fn changed<T: Clone + PartialEq>(before: &T, now: &T) -> Option<T> {
            (before != now).then(|| now.clone())
        }
        let text = |text: &Option<String>| text.clone().unwrap_or_default();
        let only_in =
            |one: &[TaskId], other: &[TaskId]| one.iter().filter(|id| !other.contains(id)).cloned().collect();
        Self {
            title: changed(&before.title, &now.title),
            description: changed(&text(&before.description), &text(&now.description)),
            parent: changed(&text(&before.parent), &text(&now.parent)),
            priority: changed(&before.priority, &now.priority),
            kind: changed(&before.kind, &now.kind),
            labels: changed(&before.labels, &now.labels),
            files: changed(&before.files, &now.files),
            add_after: only_in(&now.after, &before.after),
            remove_after: only_in(&before.after, &now.after),
            ..Self::default()
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Comment {
    /// None for the user.
    pub author: Option<String>,
    pub text: String,
    pub created_at: Timestamp,
}

impl Comment {
    pub fn now(author: Option<String>, text: String) -> Self {
        Self { author, text, created_at: Timestamp::now() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Task {
    pub id: TaskId,
    pub title: String,
    pub description: Option<String>,
    pub status: TaskStatus,
    /// 0 is the most urgent, 4 the least.
    pub priority: u8,
    #[serde(rename = "type")]
    pub kind: String,
    pub labels: Vec<String>,
    /// Globs for what it is expected to change.
    pub files: Vec<String>,
    pub comments: Vec<Comment>,
    pub parent: Option<TaskId>,
    pub children: Vec<TaskId>,
    pub after: Vec<TaskId>,
    /// All that keeps it from being ready: of `after`, of its children, and what holds its epics up.
    pub waits_for: Vec<TaskId>,
    pub agent: Option<String>,
    pub agent_id: Option<AgentId>,
    pub project: String,
    pub host: Option<String>,
    pub created_at: Timestamp,
    pub closed_at: Option<Timestamp>,
    /// None if it was added before actors were recorded.
    pub created_by: Option<Actor>,
    /// What an agent has done to it that no person has accepted.
    pub proposal: Option<Proposal>,
}

impl Task {
    pub fn is_ready(&self) -> bool {
        self.status == TaskStatus::Open && self.waits_for.is_empty()
    }

    /// What it waits for only because its epics do.
    pub fn inherited_blockers(&self) -> impl Iterator<Item = &TaskId> {
        self.waits_for.iter().filter(|id| !self.after.contains(id) && !self.children.contains(id))
    }

    /// Gives each field its one spelling, or says which is past its limit.
    pub(crate) fn tidy(&mut self) -> Result<(), String> {
        let one_line =
            |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ").nfc().collect::<String>();
        self.title = one_line(&self.title);
        self.description.take_if(|text| text.trim().is_empty());
        self.kind = one_line(&self.kind).to_lowercase();
        self.labels = self
            .labels
            .iter()
            .map(|label| one_line(label).to_lowercase())
            .filter(|label| !label.is_empty())
            .collect();
        self.files = files::declare(&self.files)?;
        for list in [&mut self.labels, &mut self.after] {
            list.sort();
            list.dedup();
        }
        let mut texts = self.description.iter().chain(self.comments.iter().map(|comment| &comment.text));
        if !(1..=LONGEST_TITLE).contains(&self.title.chars().count()) {
            Err(format!(
                "a task needs a title of 1 to {LONGEST_TITLE} characters; put the rest in its description"
            ))
        } else if texts.any(|text| text.len() > LONGEST_TEXT) {
            Err(format!(
                "a description or comment is over the limit of {LONGEST_TEXT} bytes; put it in a file and name that"
            ))
        } else if self.comments.len() > MOST_COMMENTS {
            Err(format!("a task has at most {MOST_COMMENTS} comments"))
        } else if self.kind.is_empty() {
            Err("a task's type cannot be empty".into())
        } else if self.labels.iter().chain([&self.kind]).any(|word| word.chars().count() > LONGEST_LABEL) {
            Err(format!("a label or type is over the limit of {LONGEST_LABEL} characters"))
        } else if self.priority > 4 {
            Err(format!("priority is 0 to 4, not {}", self.priority))
        } else {
            Ok(())
        }
    }
}
