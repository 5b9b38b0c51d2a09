//! Listing and searching tasks.

use std::collections::HashSet;
use std::convert::Infallible;

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use crate::string_enum::string_enum;
use crate::{ProjectId, Task, TaskId, TaskStatus, descendants};

string_enum! {
    #[derive(Default)]
    StatusFilter {
        #[default]
        Unclosed = "unclosed",
        Ready = "ready",
        InProgress = "in_progress",
        /// The task is blocked manually or by a task that it waits for.
        Blocked = "blocked",
        Closed = "closed",
        Any = "any",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskFilter {
    pub project: Option<ProjectId>,
    #[serde(rename = "standing")]
    pub status: StatusFilter,
    /// Words that must all occur, and terms such as `label:ui`, `type:bug`, `p:1` and `epic:shop-3`.
    pub query: String,
}

enum Term {
    Label(String),
    Kind(String),
    Priority(Option<u8>),
    InEpic(HashSet<TaskId>),
    Word(String),
}

pub(crate) struct TaskMatcher<'a> {
    filter: &'a TaskFilter,
    terms: Vec<Term>,
}

impl TaskFilter {
    /// Returns the indices of the matching tasks.
    pub fn places(&self, tasks: &[Task]) -> Vec<usize> {
        let Ok(matcher) = self.matcher(|id| {
            let epic = tasks.iter().find(|task| task.id.qualified().eq_ignore_ascii_case(id));
            Ok::<_, Infallible>(epic.map(|epic| descendants(&epic.id, tasks)).unwrap_or_default())
        });
        (0..tasks.len()).filter(|index| matcher.matches(&tasks[*index])).collect()
    }

    pub(crate) fn matcher<E>(
        &self,
        descendants: impl Fn(&str) -> Result<HashSet<TaskId>, E>,
    ) -> Result<TaskMatcher<'_>, E> {
        let term = |word: &str| {
            Ok(match word.split_once(':') {
                Some(("label", label)) => Term::Label(label.into()),
                Some(("type", kind)) => Term::Kind(kind.into()),
                Some(("p", priority)) => Term::Priority(priority.parse().ok()),
                Some(("epic", id)) => Term::InEpic(descendants(id)?),
                _ => Term::Word(word.into()),
            })
        };
        let terms = folded(&self.query).split_whitespace().map(term).collect::<Result<_, E>>()?;
        Ok(TaskMatcher { filter: self, terms })
    }
}

impl TaskMatcher<'_> {
    pub fn matches(&self, task: &Task) -> bool {
        let has_status = match self.filter.status {
            StatusFilter::Unclosed => task.status != TaskStatus::Closed,
            StatusFilter::Ready => task.is_ready(),
            StatusFilter::InProgress => task.status == TaskStatus::InProgress,
            StatusFilter::Blocked => {
                matches!(task.status, TaskStatus::Open | TaskStatus::Blocked) && !task.is_ready()
            }
            StatusFilter::Closed => task.status == TaskStatus::Closed,
            StatusFilter::Any => true,
        };
        has_status
            && self.filter.project.as_ref().is_none_or(|project| *project == task.project)
            && self.matches_query(task)
    }

    /// Needs none of the task's relations.
    pub fn matches_query(&self, task: &Task) -> bool {
        let matches_term = |term: &Term| match term {
            Term::Label(label) => task.labels.contains(label),
            Term::Kind(kind) => task.kind == *kind,
            Term::Priority(priority) => *priority == Some(task.priority),
            Term::InEpic(members) => members.contains(&task.id),
            Term::Word(word) => texts(task, &task.id.qualified()).any(|text| folded(text).contains(word)),
        };
        self.terms.iter().all(matches_term)
    }
}

fn folded(text: &str) -> String {
    if text.is_ascii() { text.to_ascii_lowercase() } else { text.to_lowercase().nfc().collect() }
}

fn texts<'a>(task: &'a Task, id: &'a String) -> impl Iterator<Item = &'a String> {
    let comments = task.comments.iter().map(|comment| &comment.text);
    [&task.title, id]
        .into_iter()
        .chain(&task.labels)
        .chain(&task.files)
        .chain(&task.description)
        .chain(comments)
}
