//! Tasks, and the limits on what they hold.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use crate::review::MergedWork;
use crate::string_enum::string_enum;
use crate::{Actor, AgentId, ProjectId, TaskId, TaskSource, files};

const MAX_TITLE_CHARS: usize = 500;
const MAX_TEXT_BYTES: usize = 100_000;
const MAX_COMMENTS: usize = 1000;
const MAX_LABEL_CHARS: usize = 100;

string_enum! {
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
    pub source: Option<TaskSource>,
}

impl Default for NewTask {
    fn default() -> Self {
        Self { priority: 2, kind: "task".into(), ..Self::from(&Task::default()) }
    }
}

/// All that is needed to undo the deletion of a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeletedTask {
    pub task: Task,
    /// The tasks that waited for it.
    pub dependents: Vec<TaskId>,
}

impl From<&Task> for NewTask {
    fn from(task: &Task) -> Self {
        let Task { title, description, priority, kind, after, parent, labels, files, source, .. } =
            task.clone();
        Self { title, description, priority, kind, after, parent, labels, files, source }
    }
}

/// Unset fields keep their values, so that two editors do not undo each other's changes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskChange {
    pub title: Option<String>,
    /// An empty description removes the description. An empty parent likewise removes the parent.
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
        // A request's ids must all be on one host, even an empty one.
        let no_parent = TaskId::default().on(before.parent.as_ref().and_then(TaskId::host));
        let only_in =
            |one: &[TaskId], other: &[TaskId]| one.iter().filter(|id| !other.contains(id)).cloned().collect();
        Self {
            title: changed(&before.title, &now.title),
            description: changed(&text(&before.description), &text(&now.description)),
            parent: (before.parent != now.parent).then(|| now.parent.clone().unwrap_or(no_parent)),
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
    /// Globs for the files that the task is expected to change.
    pub files: Vec<String>,
    pub comments: Vec<Comment>,
    pub parent: Option<TaskId>,
    pub children: Vec<TaskId>,
    pub after: Vec<TaskId>,
    /// The tasks that keep this one from being ready: unclosed dependencies and children, and its epics'
    /// blockers.
    pub waits_for: Vec<TaskId>,
    pub agent: Option<String>,
    pub agent_id: Option<AgentId>,
    pub project: ProjectId,
    #[serde(deserialize_with = "crate::ids::sending_host")]
    pub host: Option<String>,
    pub created_at: Timestamp,
    pub closed_at: Option<Timestamp>,
    /// None if the task was added before actors were recorded.
    pub created_by: Option<Actor>,
    /// An agent's change to the task that no person has accepted yet.
    pub proposal: Option<Proposal>,
    /// Oldest first. A task that was reopened may have been merged more than once.
    pub merged: Vec<MergedWork>,
    pub source: Option<TaskSource>,
}

impl Task {
    pub fn is_ready(&self) -> bool {
        self.status == TaskStatus::Open && self.waits_for.is_empty()
    }

    /// The blockers that the task inherits from its epics.
    pub fn inherited_blockers(&self) -> impl Iterator<Item = &TaskId> {
        self.waits_for.iter().filter(|id| !self.after.contains(id) && !self.children.contains(id))
    }

    /// Normalizes each field, or reports which one is over its limit.
    pub(crate) fn normalize(&mut self) -> Result<(), String> {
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
        self.labels.sort();
        self.labels.dedup();
        self.after.sort();
        self.after.dedup();
        let mut texts = self.description.iter().chain(self.comments.iter().map(|comment| &comment.text));
        if !(1..=MAX_TITLE_CHARS).contains(&self.title.chars().count()) {
            Err(format!(
                "a task needs a title of 1 to {MAX_TITLE_CHARS} characters; put the rest in its description"
            ))
        } else if texts.any(|text| text.len() > MAX_TEXT_BYTES) {
            Err(format!(
                "a description or comment is over the limit of {MAX_TEXT_BYTES} bytes; put it in a file and name that"
            ))
        } else if self.comments.len() > MAX_COMMENTS {
            Err(format!("a task has at most {MAX_COMMENTS} comments"))
        } else if self.kind.is_empty() {
            Err("a task's type cannot be empty".into())
        } else if self.labels.iter().chain([&self.kind]).any(|word| word.chars().count() > MAX_LABEL_CHARS) {
            Err(format!("a label or type is over the limit of {MAX_LABEL_CHARS} characters"))
        } else if self.priority > 4 {
            Err(format!("priority is 0 to 4, not {}", self.priority))
        } else {
            Ok(())
        }
    }
}

string_enum! {
    ProposedChange {
        Added = "added",
        Imported = "imported",
        Reopened = "reopened",
        Unblocked = "unblocked",
        Edited = "edited",
    }
}

impl ProposedChange {
    /// Whether the proposer created the task, rather than changed an existing one.
    pub fn is_new_task(self) -> bool {
        matches!(self, Self::Added | Self::Imported)
    }
}

/// No rule approves the work on a task that has a proposal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proposal {
    pub by: Actor,
    pub change: ProposedChange,
}
