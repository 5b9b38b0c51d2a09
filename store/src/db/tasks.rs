//! Writes tasks.

use std::collections::BTreeSet;

use rusqlite::params;

use super::{Error, Json, Result, Store, Time, refuse};
use crate::{
    Actor, AgentId, Comment, DeletedTask, NewTask, ProjectId, ProposedChange, Task, TaskChange, TaskId,
    TaskSource, TaskStatus, graph,
};

const MAX_NAMED_BLOCKERS: usize = 5;

impl Store {
    pub fn add_task(&self, project: &ProjectId, new: &NewTask) -> Result<Task> {
        let NewTask { title, description, priority, kind, after, parent, labels, files, source } =
            new.clone();
        self.atomically(|| {
            self.add_project(project)?;
            let task = Task {
                id: self.next_task_id(project)?,
                after: self.canonical_ids(&after)?,
                parent: parent
                    .filter(|id| !id.trim().is_empty())
                    .map(|id| self.epic(&id, project))
                    .transpose()?,
                project: project.clone(),
                created_at: self.now(),
                title,
                description,
                priority,
                kind,
                labels,
                files,
                source,
                ..Task::default()
            };
            // Only its epic can wait for a new task, so a cycle needs both an epic and a dependency.
            let may_create_cycle = task.parent.is_some() && !task.after.is_empty();
            self.save_checked(self.attributed(task, ProposedChange::Added), may_create_cycle)
        })
    }

    /// The project's task that was made from this issue or pull request.
    pub fn task_from(&self, project: &ProjectId, source: &TaskSource) -> Result<Option<Task>> {
        let find = "SELECT id FROM tasks WHERE project = ? AND source ->> 'id' = ? AND source IS NOT NULL";
        let mut ids: Vec<TaskId> = self.rows(find, params![project, source.id], |row| row.get(0))?;
        ids.pop().map(|id| self.task(&id)).transpose()
    }

    /// Skips ids that an import has already used.
    fn next_task_id(&self, project: &ProjectId) -> Result<TaskId> {
        let next = "UPDATE projects SET next_task = next_task + 1 WHERE path = ? RETURNING task_prefix || '-' || (next_task - 1)";
        loop {
            let id: TaskId = self.rows(next, [project], |row| row.get(0))?.remove(0);
            if !self.exists("SELECT 1 FROM tasks WHERE id = ?", [&id])? {
                return Ok(id);
            }
        }
    }

    fn canonical_ids(&self, ids: &[TaskId]) -> Result<Vec<TaskId>> {
        ids.iter().map(|id| Ok(self.task(id)?.id)).collect()
    }

    fn epic(&self, id: &TaskId, project: &ProjectId) -> Result<TaskId> {
        match self.task(id)? {
            epic if epic.project == *project => Ok(epic.id),
            epic => refuse(format!("{} belongs to another project, {}", epic.id, epic.project)),
        }
    }

    pub fn edit_task(&self, id: &TaskId, change: TaskChange) -> Result<Task> {
        let mut task = self.task(id)?;
        let may_create_cycle = change.parent.is_some() || !change.add_after.is_empty();
        let actor = self.actor();
        // An agent's comment on its own task reaches no other agent until the task is released.
        let is_own_comment = task.agent_id.as_ref().is_some_and(|owner| actor.agent_id() == Some(owner))
            && change == TaskChange { comment: change.comment.clone(), ..TaskChange::default() };
        if task.status == TaskStatus::Blocked && change.is_blocked == Some(false) {
            task.propose(actor.clone(), ProposedChange::Unblocked);
        } else if !is_own_comment {
            task.propose(actor.clone(), ProposedChange::Edited);
        }
        task.title = change.title.unwrap_or(task.title);
        task.description = change.description.or(task.description);
        task.priority = change.priority.unwrap_or(task.priority);
        task.kind = change.kind.unwrap_or(task.kind);
        task.labels = change.labels.unwrap_or(task.labels);
        task.files = change.files.unwrap_or(task.files);
        if let Some(parent) = change.parent.as_deref().map(str::trim).map(TaskId::from) {
            task.parent = (!parent.is_empty()).then(|| self.epic(&parent, &task.project)).transpose()?;
        }
        for other in self.canonical_ids(&change.remove_after)? {
            if task.after.extract_if(.., |id| *id == other).count() == 0 {
                return refuse(format!("{} has no dependency on {other}", task.id));
            }
        }
        task.after.extend(self.canonical_ids(&change.add_after)?);
        if change.comment.as_ref().is_some_and(|comment| comment.text.trim().is_empty()) {
            return refuse("the comment is empty");
        }
        let author = (actor != Actor::User).then(|| actor.name().to_owned());
        task.comments.extend(change.comment.map(|comment| Comment { author, ..comment }));
        task.status = match (change.is_blocked, task.status) {
            (Some(true), TaskStatus::Open) => TaskStatus::Blocked,
            (Some(true), TaskStatus::InProgress) => {
                return refuse(format!("{} is in progress; release it first", task.id));
            }
            (Some(true), TaskStatus::Closed) => {
                return refuse(format!("{} is closed; reopen it first", task.id));
            }
            (Some(false), TaskStatus::Blocked) => TaskStatus::Open,
            (_, status) => status,
        };
        self.save_checked(task, may_create_cycle)
    }

    pub(super) fn save_checked(&self, mut task: Task, may_create_cycle: bool) -> Result<Task> {
        task.normalize().map_err(Error::Refused)?;
        if may_create_cycle {
            let mut all = self.linked_tasks(&task)?;
            all.retain(|other| other.id != task.id);
            all.insert(0, task.clone());
            if let Some(cycle) = graph::find_cycle(&all) {
                return refuse(format!("that would make a cycle: {}", graph::describe(&cycle, &all)));
            }
        }
        self.atomically(|| self.save_task(&task))?;
        self.task(&task.id)
    }

    pub(crate) fn save_task(&self, task: &Task) -> Result<()> {
        self.execute(
            "INSERT INTO tasks VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, NULL, ?9, ?10, ?11, ?12, ?13, NULL, ?14, ?15, ?16, ?17)
             ON CONFLICT (id) DO UPDATE
             SET title = ?3, description = ?4, status = ?5, priority = ?6, type = ?7, parent = ?8,
                 labels = ?11, files = ?12, comments = ?13, proposal = ?15",
            params![
                task.id,
                task.project,
                task.title,
                task.description,
                task.status,
                task.priority,
                task.kind,
                task.parent,
                Time(task.created_at),
                task.closed_at.map(Time),
                Json(&task.labels),
                Json(&task.files),
                Json(&task.comments),
                task.created_by.as_ref().map(Json),
                task.proposal.as_ref().map(Json),
                Some(&task.merged).filter(|all| !all.is_empty()).map(Json),
 task.source.as_ref().map(Json)
            ],
        )?;
        // Rewriting them would put every task below this one into the change set.
        let stored = "SELECT after FROM dependencies WHERE task = ?";
        let stored: Vec<TaskId> = self.rows(stored, [&task.id], |row| row.get(0))?;
        if BTreeSet::from_iter(&stored) == BTreeSet::from_iter(&task.after) {
            return Ok(());
        }
        self.execute("DELETE FROM dependencies WHERE task = ?", [&task.id])?;
        task.after.iter().try_for_each(|other| {
            self.execute("INSERT INTO dependencies VALUES (?, ?)", [&task.id, other]).map(drop)
        })
    }

    /// Returns the task, or an error if it cannot be started now.
    pub fn ready_task(&self, id: &TaskId) -> Result<Task> {
        self.ready_task_on(id, &[])
    }

    /// The same, for work that starts on top of the unmerged work of `parents`.
    pub fn ready_task_on(&self, id: &TaskId, parents: &[TaskId]) -> Result<Task> {
        let mut task = self.task(id)?;
        task.waits_for.retain(|other| !parents.contains(other));
        let id = &task.id;
        match (task.status, &task.agent) {
            _ if task.is_ready() && self.may_start(&task)? => Ok(task),
            _ if task.is_ready() => {
                refuse(format!("{id} is a proposal, and waits for a person to accept it"))
            }
            (TaskStatus::Closed, _) => refuse(format!("{id} is closed")),
            (TaskStatus::Blocked, _) => {
                refuse(format!("{id} is blocked by hand; `bridgeview task edit {id} --unblock` frees it"))
            }
            (_, Some(agent)) => refuse(format!("{id} is already claimed by {agent}; release it first")),
            _ => {
                let name = |id: &TaskId| self.task(id).map(|other| format!("{id} ({})", other.title));
                let mut names =
                    task.waits_for.iter().take(MAX_NAMED_BLOCKERS).map(name).collect::<Result<Vec<_>>>()?;
                names.extend(
                    (task.waits_for.len() > MAX_NAMED_BLOCKERS)
                        .then(|| format!("and {} more", task.waits_for.len() - MAX_NAMED_BLOCKERS)),
                );
                refuse(format!("{id} is blocked: it waits for {}", names.join(", ")))
            }
        }
    }

    pub fn claim_task(&self, id: &TaskId, agent: &AgentId) -> Result<Task> {
        self.atomically(|| {
            let stack = self.agent(agent)?.and_then(|agent| agent.details.stack);
            self.ready_task_on(id, &stack.map(|stack| stack.tasks()).unwrap_or_default())?;
            self.execute(
                "UPDATE tasks SET status = 'in_progress', agent = ? WHERE id = ?",
                params![agent, id],
            )?;
            self.task(id)
        })
    }

    pub fn release_task(&self, id: &TaskId) -> Result<Task> {
        let mut task = self.task(id)?;
        if task.status != TaskStatus::InProgress {
            return refuse(format!("{} is not in progress, so there is nothing to release", task.id));
        }
        // The next agent receives this agent's comments as part of the task, so they count as an edit.
        if let Some((id, name)) = task.agent_id.clone().zip(task.agent.clone())
            && task.comments.iter().any(|comment| comment.author.as_ref() == Some(&name))
        {
            task.propose(Actor::Agent { id, name }, ProposedChange::Edited);
        }
        let release = "UPDATE tasks SET status = 'open', agent = NULL, proposal = ? WHERE id = ?";
        self.execute(release, params![task.proposal.map(Json), id])?;
        self.task(id)
    }

    pub fn reopen_task(&self, id: &TaskId) -> Result<Task> {
        let mut task = self.task(id)?;
        let is_blocked = task.status == TaskStatus::Blocked;
        task.propose(
            self.actor(),
            if is_blocked { ProposedChange::Unblocked } else { ProposedChange::Reopened },
        );
        let reopen = "UPDATE tasks SET status = 'open', agent = NULL, former_agent = NULL, closed_at = NULL, proposal = ?
            WHERE id = ? AND status IN ('closed', 'blocked')";
        self.execute(reopen, params![task.proposal.map(Json), id])?;
        match self.task(id)? {
            task if task.status == TaskStatus::InProgress => {
                refuse(format!("{} is in progress; release it instead", task.id))
            }
            task => Ok(task),
        }
    }

    pub fn delete_task(&self, id: &TaskId) -> Result<DeletedTask> {
        let task = self.task(id)?;
        let id = &task.id;
        if task.status == TaskStatus::InProgress
            || self.exists("SELECT 1 FROM agents WHERE task = ?", [id])?
        {
            return refuse(format!("{id} is in progress; release or close it first"));
        }
        if !task.children.is_empty() {
            return refuse(format!("{id} is an epic that has tasks; delete or move those first"));
        }
        self.atomically(|| {
            let dependents =
                self.rows("DELETE FROM dependencies WHERE after = ? RETURNING task", [id], |row| row.get(0))?;
            self.execute("DELETE FROM dependencies WHERE task = ?", [id])?;
            self.execute("UPDATE prompts SET task = NULL WHERE task = ?", [id])?;
            self.execute("DELETE FROM tasks WHERE id = ?", [id])?;
            Ok(DeletedTask { task: task.clone(), dependents })
        })
    }

    /// Links to tasks that have been deleted since are left out.
    pub fn restore_task(&self, DeletedTask { mut task, dependents }: DeletedTask) -> Result<Task> {
        let exists = |id: &TaskId| self.task(id).is_ok();
        let id = task.id.clone();
        if exists(&id) {
            return refuse(format!("{id} exists already"));
        }
        task.after.retain(exists);
        task.parent.take_if(|parent| !exists(parent));
        self.atomically(|| {
            let former_agent = task.agent.clone();
            self.save_checked(task, true)?;
            self.execute("UPDATE tasks SET former_agent = ? WHERE id = ?", params![former_agent, id])?;
            for other in dependents.iter().filter(|other| exists(other)) {
                let mut other = self.task(other)?;
                other.after.push(id.clone());
                self.save_checked(other, true)?;
            }
            self.task(&id)
        })
    }

    pub fn close_task(&self, id: &TaskId) -> Result<Task> {
        // A task whose only child was declined must not count as a finished epic.
        let task = self.task(id)?;
        if task.status == TaskStatus::Open
            && task.proposal.as_ref().is_some_and(|proposal| proposal.change == ProposedChange::Added)
        {
            self.execute("UPDATE tasks SET parent = NULL WHERE id = ?", [id])?;
        }
        // Rules never approve a proposed task, so a person approved this one. An edit, such as a new epic,
        // was not shown on any card, so it stays proposed.
        if task.status == TaskStatus::InProgress && task.blocking_proposal().is_some() {
            self.accept_task(id)?;
        }
        let close = "UPDATE tasks SET status = 'closed', closed_at = ? WHERE id = ? AND status != 'closed'";
        self.execute(close, params![Time(self.now()), id])?;
        self.task(id)
    }
}
