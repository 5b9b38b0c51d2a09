//! What agents add to the backlog or change in it, until a person accepts it.

use std::collections::BTreeMap;

use crate::{
    Actor, AgentId, Channel, DecisionKind, Proposal, ProposedChange, ProposedTasks, Request, Task, TaskStatus,
};

impl Task {
    /// The proposal that keeps the task from being started. An edit does not, because a person wanted the
    /// task.
    pub fn blocking_proposal(&self) -> Option<&Proposal> {
        self.proposal.as_ref().filter(|proposal| proposal.change != ProposedChange::Edited)
    }

    /// The agent that created the task, until a person accepts, blocks or closes it.
    pub fn proposer(&self) -> Option<&AgentId> {
        let proposal = self.proposal.as_ref().filter(|_| self.status == TaskStatus::Open)?;
        proposal.by.agent_id().filter(|_| proposal.change.is_new_task())
    }

    /// Records a proposal, unless the actor is the user. A smaller change never replaces a larger one.
    pub(crate) fn propose(&mut self, by: Actor, change: ProposedChange) {
        let is_lesser = self.proposal.as_ref().is_some_and(|earlier| match change {
            // A lead may start what it has proposed itself.
            _ if matches!(earlier.by, Actor::Outsider { .. }) => true,
            ProposedChange::Edited => earlier.change != ProposedChange::Edited,
            ProposedChange::Unblocked => earlier.change == ProposedChange::Reopened,
            _ => false,
        });
        if by != Actor::User && !is_lesser {
            self.proposal = Some(Proposal { by, change });
        }
    }
}

/// Returns one request per open proposed task, except that an agent's imported tasks share one.
pub(crate) fn requests(tasks: &[Task]) -> Vec<Request> {
    let mut groups = BTreeMap::<String, (&Proposal, Vec<&Task>)>::new();
    for task in tasks.iter().filter(|task| task.status == TaskStatus::Open) {
        let Some(proposal) = task.blocking_proposal() else { continue };
        let key = match proposal.change {
            ProposedChange::Imported if !matches!(proposal.by, Actor::Outsider { .. }) => {
                format!("import by {} in {}", proposal.by.name(), task.project)
            }
            _ => format!("proposal {}", task.id),
        };
        groups.entry(key).or_insert((proposal, Vec::new())).1.push(task);
    }
    groups.into_iter().map(|(key, (proposal, tasks))| request(key, proposal, &tasks)).collect()
}

fn request(key: String, Proposal { by, change }: &Proposal, tasks: &[&Task]) -> Request {
    let (title, task) = match tasks {
        [only] if matches!(by, Actor::Outsider { .. }) => {
            ("From GitHub, written outside the team".into(), Some(only.id.clone()))
        }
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

/// The text includes everything that an agent on the task is told, and everything that a rule checks.
fn describe(task: &Task) -> String {
    let mut fields = vec![task.id.to_string(), task.kind.clone(), format!("P{}", task.priority)];
    fields.extend(task.labels.iter().chain(&task.files).cloned());
    fields.extend(task.parent.iter().map(|epic| format!("part of {epic}")));
    fields.extend(task.source.iter().map(|source| source.url.clone()));
    let mut lines = vec![task.title.clone(), fields.join(" · ")];
    lines.extend(task.description.clone());
    lines.extend(task.comments.iter().map(|comment| format!("Comment: {}", comment.text)));
    lines.join("\n")
}
