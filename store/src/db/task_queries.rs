//! Reads tasks with their relations. A query's cost depends on its result, not on the total number of tasks.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use rusqlite::{Params, Row, params};

use super::{Error, Json, Result, Store, Time, optional_json};
use crate::{AgentId, ProjectId, StatusFilter, Task, TaskFilter, TaskId, TaskStatus};

/// Counting further would not change the order of the queue.
const MAX_COUNTED_DEPENDENTS: u32 = 1000;

const TASKS: &str = "
    SELECT tasks.*, tasks.rowid, coalesce(agents.name, former_agent),
        (SELECT json_group_array(after) FROM dependencies WHERE task = tasks.id),
        -- Sorting is slow to set up even for no rows.
        CASE WHEN EXISTS (SELECT 1 FROM tasks AS child WHERE child.parent = tasks.id)
        THEN (SELECT json_group_array(id ORDER BY priority, created_at, rowid) FROM tasks AS child WHERE child.parent = tasks.id)
        ELSE '[]' END,
        (SELECT json_group_array(id) FROM (
            SELECT other.id FROM dependencies CROSS JOIN tasks AS other ON other.id = after
            WHERE task = tasks.id AND other.status != 'closed' AND tasks.status != 'closed'
            UNION ALL SELECT id FROM tasks AS child WHERE child.parent = tasks.id AND child.status != 'closed'
        ))
    FROM tasks LEFT JOIN agents ON agents.id = tasks.agent";

const HAS_OPEN_DEPENDENCY: &str = "EXISTS (
    SELECT 1 FROM dependencies CROSS JOIN tasks AS other ON other.id = after
    WHERE task = tasks.id AND other.status != 'closed')";

const BY_URGENCY: &str = "ORDER BY tasks.priority, tasks.created_at, tasks.rowid";

/// Selects what blocks an epic's children: the dependencies of the epic and its ancestors, and manual blocks.
const BLOCKERS_OF_EPIC: &str = "
    WITH RECURSIVE line (id, parent, status) AS (
        SELECT id, parent, status FROM tasks WHERE id = ? AND status != 'closed'
        UNION SELECT tasks.id, tasks.parent, tasks.status FROM line CROSS JOIN tasks ON tasks.id = line.parent
        WHERE tasks.status != 'closed'
    )
    SELECT tasks.id FROM line CROSS JOIN dependencies ON task = line.id CROSS JOIN tasks ON tasks.id = after
    WHERE tasks.status != 'closed'
    UNION SELECT id FROM line WHERE status = 'blocked'";

/// An epic blocks its children only if it is itself blocked.
const COUNT_DEPENDENTS: &str = "
    WITH RECURSIVE behind (id, is_held_up) AS (
        SELECT id, status = 'blocked' FROM tasks WHERE id = ?1 AND status != 'closed'
        UNION SELECT tasks.id, 1 FROM behind CROSS JOIN dependencies ON after = behind.id
            CROSS JOIN tasks ON tasks.id = task WHERE status != 'closed'
        UNION SELECT tasks.id, 1 FROM behind CROSS JOIN tasks ON parent = behind.id
            WHERE is_held_up AND status != 'closed'
        UNION SELECT epic.id, epic.status = 'blocked' FROM behind CROSS JOIN tasks ON tasks.id = behind.id
            CROSS JOIN tasks AS epic ON epic.id = tasks.parent WHERE epic.status != 'closed'
        LIMIT ?2 + 1
    )
    SELECT count(DISTINCT id) FROM behind WHERE id != ?1 COLLATE NOCASE";

const DESCENDANTS: &str = "
    WITH RECURSIVE within (id) AS (
        SELECT id FROM tasks WHERE parent = ?
        UNION SELECT tasks.id FROM within CROSS JOIN tasks ON parent = within.id
    )
    SELECT id FROM within";

/// Selects every task that a cycle through the given tasks could include.
const REACHABLE: &str = "
    WITH RECURSIVE reached (id) AS (
        SELECT value FROM json_each(?)
        UNION SELECT after FROM reached CROSS JOIN dependencies ON task = reached.id
        UNION SELECT parent FROM reached CROSS JOIN tasks ON tasks.id = reached.id
        UNION SELECT tasks.id FROM reached CROSS JOIN tasks ON parent = reached.id
    )
    SELECT tasks.id, parent, (SELECT json_group_array(after) FROM dependencies WHERE task = tasks.id)
    FROM reached CROSS JOIN tasks ON tasks.id = reached.id";

/// Reads only the table's own columns. It reads them by index, which is faster for thousands of rows.
pub(super) fn read_without_relations(row: &Row<'_>) -> rusqlite::Result<Task> {
    Ok(Task {
        id: row.get(0)?,
        project: row.get(1)?,
        title: row.get(2)?,
        description: row.get(3)?,
        status: row.get(4)?,
        priority: row.get(5)?,
        kind: row.get(6)?,
        parent: row.get(7)?,
        agent_id: row.get(8)?,
        created_at: row.get::<_, Time>(9)?.0,
        closed_at: row.get::<_, Option<Time>>(10)?.map(|time| time.0),
        labels: row.get::<_, Json<_>>(11)?.0,
        files: row.get::<_, Json<_>>(12)?.0,
        comments: row.get::<_, Json<_>>(13)?.0,
        created_by: optional_json(row, 15)?,
        proposal: optional_json(row, 16)?,
        merged: optional_json(row, 17)?.unwrap_or_default(),
        source: optional_json(row, 18)?,
        ..Task::default()
    })
}

fn read(row: &Row<'_>) -> rusqlite::Result<(i64, Task)> {
    let first = row.as_ref().column_count() - 5;
    let task = Task {
        agent: row.get(first + 1)?,
        after: row.get::<_, Json<_>>(first + 2)?.0,
        children: row.get::<_, Json<_>>(first + 3)?.0,
        waits_for: row.get::<_, Json<_>>(first + 4)?.0,
        ..read_without_relations(row)?
    };
    Ok((row.get(first)?, task))
}

impl Store {
    /// Calls `visit` with the row number and task of each result, until it returns `Break`.
    fn for_each_task(
        &self,
        conditions: &str,
        parameters: impl Params,
        mut visit: impl FnMut(i64, Task) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let mut inherited = HashMap::<TaskId, Vec<TaskId>>::new();
        let mut complete = |(row, mut task): (i64, Task)| {
            if let Some(epic) = task.parent.as_ref().filter(|_| task.status != TaskStatus::Closed) {
                if !inherited.contains_key(epic) {
                    inherited.insert(epic.clone(), self.rows(BLOCKERS_OF_EPIC, [epic], |row| row.get(0))?);
                }
                task.waits_for.extend_from_slice(&inherited[epic]);
            }
            task.waits_for.sort();
            task.waits_for.dedup();
            visit(row, task)
        };
        self.run(&format!("{TASKS} {conditions}"), |statement| {
            for row in statement.query_map(parameters, read)? {
                match complete(row?) {
                    Ok(ControlFlow::Continue(())) => {}
                    ended => return Ok(ended.map(drop)),
                }
            }
            Ok(Ok(()))
        })?
    }

    fn tasks_where(&self, conditions: &str, parameters: impl Params) -> Result<Vec<Task>> {
        let mut tasks = Vec::new();
        self.for_each_task(conditions, parameters, |_, task| {
            tasks.push(task);
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(tasks)
    }

    pub fn task(&self, id: &TaskId) -> Result<Task> {
        let missing =
            || format!("there is no task {:?}; `bridgeview task list --all` lists them", id.as_str());
        self.tasks_where("WHERE tasks.id = ?", [id])?.pop().ok_or_else(|| Error::NotFound(missing()))
    }

    /// Returns None if there is no such task.
    pub fn task_priority(&self, id: &TaskId) -> Result<Option<u8>> {
        Ok(self.rows("SELECT priority FROM tasks WHERE id = ?", [id], |row| row.get(0))?.pop())
    }

    /// Returns all tasks, most urgent first, then oldest first.
    pub fn tasks(&self) -> Result<Vec<Task>> {
        self.tasks_where(BY_URGENCY, [])
    }

    /// Returns up to `limit` tasks after the row `after`, and the row to continue from if there may be more.
    pub fn task_page(&self, after: i64, limit: u32) -> Result<(Vec<Task>, Option<i64>)> {
        let mut tasks = Vec::new();
        let mut last = None;
        self.for_each_task(
            "WHERE tasks.rowid > ? ORDER BY tasks.rowid LIMIT ?",
            params![after, limit],
            |row, task| {
                last = Some(row);
                tasks.push(task);
                Ok(ControlFlow::Continue(()))
            },
        )?;
        let next = last.filter(|_| tasks.len() == limit as usize);
        Ok((tasks, next))
    }

    /// A search for ready tasks returns only those that the current actor may start.
    pub fn find_tasks(&self, filter: &TaskFilter) -> Result<Vec<Task>> {
        let statuses = match filter.status {
            StatusFilter::Any => "'open', 'in_progress', 'blocked', 'closed'",
            StatusFilter::Unclosed => "'open', 'in_progress', 'blocked'",
            StatusFilter::Ready => "'open'",
            StatusFilter::InProgress => "'in_progress'",
            StatusFilter::Blocked => "'open', 'blocked'",
            StatusFilter::Closed => "'closed'",
        };
        let mut conditions = format!(
            "WHERE tasks.project IN (SELECT path FROM projects WHERE coalesce(path = ?, 1)) AND status IN ({statuses})"
        );
        let matcher = filter.matcher(|epic| self.descendants(&epic.into()))?;
        if filter.status == StatusFilter::Ready {
            conditions += &format!(" AND NOT {HAS_OPEN_DEPENDENCY}");
        }
        // Relations take most of the time, so they are read only for the tasks that match the query.
        let matching = |row: &Row<'_>| {
            let is_match = filter.query.is_empty() || matcher.matches_query(&read_without_relations(row)?);
            is_match.then(|| row.get::<_, i64>("number")).transpose()
        };
        // The subquery has the rows read in the order of the file, so that each page is read once.
        let candidates = format!(
            "SELECT *, rowid AS number FROM tasks WHERE rowid IN (SELECT rowid FROM tasks {conditions})"
        );
        let rows = self.rows(&candidates, [&filter.project], matching)?;
        let rows = Json(Vec::from_iter(rows.into_iter().flatten()));
        let mut found = Vec::new();
        self.for_each_task("WHERE tasks.rowid IN (SELECT value FROM json_each(?))", [rows], |row, task| {
            if matcher.matches(&task) && (filter.status != StatusFilter::Ready || self.may_start(&task)?) {
                found.push((row, task));
            }
            Ok(ControlFlow::Continue(()))
        })?;
        found.sort_by_key(|(row, task)| (task.priority, task.created_at, *row));
        Ok(found.into_iter().map(|(_, task)| task).collect())
    }

    /// Returns the project's most urgent open task that waits for none but `checked`, and that `is_wanted`
    /// accepts.
    pub fn first_startable_task(
        &self,
        project: &ProjectId,
        checked: &[TaskId],
        is_wanted: impl Fn(&Task) -> bool,
    ) -> Result<Option<Task>> {
        let mut found = None;
        let open = format!(
            "WHERE tasks.project = ?1 AND status = 'open' AND NOT EXISTS (
                SELECT 1 FROM dependencies CROSS JOIN tasks AS other ON other.id = after
                WHERE task = tasks.id AND other.status != 'closed'
                    AND other.id NOT IN (SELECT value FROM json_each(?2))
            ) {BY_URGENCY}"
        );
        self.for_each_task(&open, params![project, Json(checked)], |_, task| {
            let may_start = task.waits_for.iter().all(|other| checked.contains(other));
            found = Some(task).filter(|task| may_start && is_wanted(task));
            Ok(if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(found)
    }

    /// An epic needs an accepted child, or an agent could finish a person's task by adding a closed child to
    /// it.
    pub fn finished_epics(&self, project: &ProjectId) -> Result<Vec<Task>> {
        let with_accepted_child = "WHERE tasks.project = ? AND status = 'open'
            AND EXISTS (SELECT 1 FROM tasks AS child WHERE child.parent = tasks.id AND child.proposal IS NULL)";
        let mut epics = self.tasks_where(with_accepted_child, [project])?;
        epics.retain(Task::is_ready);
        Ok(epics)
    }

    pub fn tasks_in_progress(&self, agent: &AgentId) -> Result<Vec<Task>> {
        self.tasks_where("WHERE tasks.agent = ? AND status = 'in_progress'", [agent])
    }

    pub(super) fn open_proposed_tasks(&self) -> Result<Vec<Task>> {
        let proposed = format!(
            "SELECT * FROM tasks INDEXED BY proposed_tasks WHERE proposal IS NOT NULL AND status = 'open' {BY_URGENCY}"
        );
        self.rows(&proposed, [], read_without_relations)
    }

    pub fn descendants(&self, epic: &TaskId) -> Result<HashSet<TaskId>> {
        Ok(HashSet::from_iter(self.rows(DESCENDANTS, [epic], |row| row.get(0))?))
    }

    /// How many tasks wait for this one, directly or through others.
    pub fn count_dependent_tasks(&self, id: &TaskId) -> Result<usize> {
        let count: u32 =
            self.rows(COUNT_DEPENDENTS, params![id, MAX_COUNTED_DEPENDENTS], |row| row.get(0))?.remove(0);
        Ok(count as usize)
    }

    /// Returns the tasks that `task` is linked to, directly or indirectly, with only their ids and links set.
    pub(super) fn linked_tasks(&self, task: &Task) -> Result<Vec<Task>> {
        let start = Vec::from_iter(task.after.iter().chain(&task.parent).chain([&task.id]));
        self.rows(REACHABLE, [Json(start)], |row| {
            Ok(Task {
                id: row.get(0)?,
                parent: row.get(1)?,
                after: row.get::<_, Json<_>>(2)?.0,
                ..Task::default()
            })
        })
    }
}
