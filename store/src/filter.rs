//! Listing and searching tasks.

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use crate::words::words;
use crate::{Task, TaskStatus, descendants};

words! {
    #[derive(Default)]
    Standing {
        #[default]
        Unclosed = "unclosed",
        Ready = "ready",
        InProgress = "in_progress",
        /// By hand, or by what it waits for.
        Blocked = "blocked",
        Closed = "closed",
        Any = "any",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskFilter {
    pub project: Option<String>,
    pub standing: Standing,
    /// Words that must all occur, and terms such as `label:ui`, `type:bug`, `p:1` and `epic:shop-3`.
    pub query: String,
}

impl TaskFilter {
    /// The places of the tasks that pass.
    pub fn places(&self, tasks: &[Task]) -> Vec<usize> {
        let is_shown = |task: &Task| match self.standing {
            _ if self.project.as_ref().is_some_and(|project| *project != task.project) => false,
            Standing::Unclosed => task.status != TaskStatus::Closed,
            Standing::Ready => task.is_ready(),
            Standing::InProgress => task.status == TaskStatus::InProgress,
            Standing::Blocked => {
                matches!(task.status, TaskStatus::Open | TaskStatus::Blocked) && !task.is_ready()
            }
            Standing::Closed => task.status == TaskStatus::Closed,
            Standing::Any => true,
        };
        let mut places: Vec<_> = (0..tasks.len()).filter(|place| is_shown(&tasks[*place])).collect();
        for term in folded(&self.query).split_whitespace() {
            let mut keep = |passes: &dyn Fn(&Task) -> bool| places.retain(|place| passes(&tasks[*place]));
            match term.split_once(':') {
                Some(("label", label)) => keep(&|task| task.labels.iter().any(|other| other == label)),
                Some(("type", kind)) => keep(&|task| task.kind == kind),
                Some(("p", priority)) => keep(&|task| priority.parse() == Ok(task.priority)),
                Some(("epic", id)) => {
                    let epic = tasks.iter().find(|task| task.id.eq_ignore_ascii_case(id));
                    let within = epic.map(|epic| descendants(&epic.id, tasks)).unwrap_or_default();
                    keep(&|task| within.contains(task.id.as_str()))
                }
                _ => keep(&|task| texts(task).any(|text| folded(text).contains(term))),
            }
        }
        places
    }
}

fn folded(text: &str) -> String {
    if text.is_ascii() { text.to_ascii_lowercase() } else { text.to_lowercase().nfc().collect() }
}

fn texts(task: &Task) -> impl Iterator<Item = &String> {
    let comments = task.comments.iter().map(|comment| &comment.text);
    [&task.title, &task.id]
        .into_iter()
        .chain(&task.labels)
        .chain(&task.files)
        .chain(&task.description)
        .chain(comments)
}
