//! What agents add to the backlog or change in it, until a person accepts it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::words::words;
use crate::{Actor, Channel, DecisionKind, Request, Task, TaskId, TaskStatus};

words! {
    ProposedChange {
        Added = "added",
        Imported = "imported",
        Reopened = "reopened",
        Unblocked = "unblocked",
        Edited = "edited",
    }
}

impl ProposedChange {
    /// Whether the task is the proposer's own, rather than one that it has changed.
    pub fn is_new_task(self) -> bool {
        matches!(self, Self::Added | Self::Imported)
    }
}

/// While a task has one, no rule approves its work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proposal {
    pub by: Actor,
    pub change: ProposedChange,
}

/// What one answer in the queue accepts or declines.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProposedTasks {
    pub by: Actor,
    pub project: String,
    pub tasks: Vec<TaskId>,
}

impl Task {
    /// The proposal that keeps it from being started. An edit does not, since a person wanted the task.
    pub fn awaited_proposal(&self) -> Option<&Proposal> {
        self.proposal.as_ref().filter(|proposal| proposal.change != ProposedChange::Edited)
    }

    /// The agent that made it, while no person has accepted, blocked or closed it.
    pub fn proposer(&self) -> Option<&str> {
        let proposal = self.proposal.as_ref().filter(|_| self.status == TaskStatus::Open)?;
        proposal.by.agent_id().filter(|_| proposal.change.is_new_task())
    }

    /// Does nothing for the user. A lesser change never hides a greater one.
    pub(crate) fn propose(&mut self, by: Actor, change: ProposedChange) {
        let is_lesser = self.proposal.as_ref().is_some_and(|earlier| match change {
            ProposedChange::Edited => earlier.change != ProposedChange::Edited,
            ProposedChange::Unblocked => earlier.change == ProposedChange::Reopened,
            _ => false,
        });
        if by != Actor::User && !is_lesser {
            self.proposal = Some(Proposal { by, change });
        }
    }
}

/// One request for each proposed task that is open, and one for all that an agent has imported.
pub(crate) fn requests(tasks: &[Task]) -> Vec<Request> {
    let mut groups = BTreeMap::<String, (&Proposal, Vec<&Task>)>::new();
    for task in tasks.iter().filter(|task| task.status == TaskStatus::Open) {
        let Some(proposal) = task.awaited_proposal() else { continue };
        let key = match proposal.change {
            ProposedChange::Imported => format!("import by {} in {}", proposal.by.name(), task.project),
            _ => format!("proposal {}", task.id),
        };
        groups.entry(key).or_insert((proposal, Vec::new())).1.push(task);
    }
    groups.into_iter().map(|(key, (proposal, tasks))| request(key, proposal, &tasks)).collect()
}

fn request(key: String, Proposal { by, change }: &Proposal, tasks: &[&Task]) -> Request {
    let (title, task) = match tasks {
        [only] => (format!("It {change} a task"), Some(only.id.clone())),
        _ => (format!("It {change} {} tasks", tasks.len()), None),
    };
    Request {
        key,
        kind: DecisionKind::Proposal,
        title: Some(title),
        text: Vec::from_iter(tasks.iter().map(|task| describe(task))).join("\n\n"),
        channel: Channel::Task,
        task,
        proposed: Some(ProposedTasks {
            by: by.clone(),
            project: tasks[0].project.clone(),
            tasks: tasks.iter().map(|task| task.id.clone()).collect(),
        }),
        ..Request::default()
    }
}

/// It has all that an agent on the task is told, and all that a rule looks at.
fn describe(task: &Task) -> String {
    let mut fields = vec![task.id.clone(), task.kind.clone(), format!("P{}", task.priority)];
    fields.extend(task.labels.iter().chain(&task.files).cloned());
    fields.extend(task.parent.iter().map(|epic| format!("part of {epic}")));
    let mut lines = vec![task.title.clone(), fields.join(" · ")];
    lines.extend(task.description.clone());
    lines.extend(task.comments.iter().map(|comment| format!("Comment: {}", comment.text)));
    lines.join("\n")
}
