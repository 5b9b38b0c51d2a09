use std::path::Path;

use jiff::Timestamp;
use rusqlite::{Row, params};

use super::{Json, Result, Store, Time, optional_time, refuse};
use crate::{NewTask, Project, Task, TaskStatus};

const LONGEST_TITLE: usize = 500;
const LONGEST_DESCRIPTION: usize = 100_000;

const TASKS: &str = "
    SELECT tasks.*, agents.name AS agent_name,
        (SELECT json_group_array(after) FROM dependencies WHERE task = tasks.id) AS after,
        (SELECT json_group_array(after) FROM dependencies JOIN tasks AS other ON other.id = after
         WHERE task = tasks.id AND other.status != 'closed') AS waits_for
    FROM tasks LEFT JOIN agents ON agents.id = tasks.agent";

fn read(row: &Row<'_>) -> rusqlite::Result<Task> {
    Ok(Task {
        id: row.get("id")?,
        title: row.get("title")?,
        description: row.get("description")?,
        status: row.get("status")?,
        priority: row.get("priority")?,
        kind: row.get("type")?,
        parent: row.get("parent")?,
        after: row.get::<_, Json<_>>("after")?.0,
        waits_for: row.get::<_, Json<_>>("waits_for")?.0,
        agent: row.get("agent_name")?,
        agent_id: row.get("agent")?,
        project: row.get("project")?,
        host: None,
        created_at: row.get::<_, Time>("created_at")?.0,
        closed_at: optional_time(row, "closed_at")?,
    })
}

impl Store {
    /// Does nothing if the project is known. Its name and task prefix are made unique.
    pub fn add_project(&self, path: &str) -> Result<()> {
        if self.exists("SELECT 1 FROM projects WHERE path = ?", [path])? {
            return Ok(());
        }
        let folder = Path::new(path).file_name().map_or(path.into(), |name| name.to_string_lossy());
        let letters: String =
            folder.to_lowercase().chars().filter(char::is_ascii_alphanumeric).take(12).collect();
        let stem = if letters.is_empty() { "task" } else { &letters };
        for round in 1.. {
            let (name, prefix) = match round {
                1 => (folder.to_string(), stem.to_owned()),
                _ => (format!("{folder} ({round})"), format!("{stem}{round}")),
            };
            if self.execute(
                "INSERT OR IGNORE INTO projects (path, name, task_prefix) VALUES (?, ?, ?)",
                [path, &name, &prefix],
            )? == 1
            {
                break;
            }
        }
        Ok(())
    }

    pub fn projects(&self) -> Result<Vec<Project>> {
        self.rows("SELECT path, name FROM projects ORDER BY name", [], |row| {
            Ok(Project { path: row.get(0)?, name: row.get(1)? })
        })
    }

    pub fn add_task(&self, project: &str, new: &NewTask) -> Result<Task> {
        let title = new.title.split_whitespace().collect::<Vec<_>>().join(" ");
        let description = new.description.as_deref().filter(|text| !text.trim().is_empty());
        if !(1..=LONGEST_TITLE).contains(&title.chars().count()) {
            return refuse(format!(
                "a task needs a title of 1 to {LONGEST_TITLE} characters; put the rest in its description"
            ));
        }
        if description.is_some_and(|text| text.len() > LONGEST_DESCRIPTION) {
            return refuse(format!(
                "the description is over the limit of {LONGEST_DESCRIPTION} bytes; put it in a file and name that"
            ));
        }
        if new.kind.trim().is_empty() {
            return refuse("a task's type cannot be empty");
        }
        if new.priority > 4 {
            return refuse(format!("priority is 0 to 4, not {}", new.priority));
        }
        self.atomically(|| {
            let after = new.after.iter().map(|id| self.task(id)).collect::<Result<Vec<_>>>()?;
            self.add_project(project)?;
            let next = "UPDATE projects SET next_task = next_task + 1 WHERE path = ? RETURNING task_prefix || '-' || (next_task - 1)";
            let id: String = self.rows(next, [project], |row| row.get(0))?.remove(0);
            self.execute(
                "INSERT INTO tasks (id, project, title, description, status, priority, type, created_at) VALUES (?, ?, ?, ?, 'open', ?, ?, ?)",
                params![id, project, title, description, new.priority, new.kind.trim().to_lowercase(), Time(Timestamp::now())],
            )?;
            for other in after {
                self.execute("INSERT OR IGNORE INTO dependencies VALUES (?, ?)", [&id, &other.id])?;
            }
            self.task(&id)
        })
    }

    /// Most urgent first, then oldest.
    pub fn tasks(&self) -> Result<Vec<Task>> {
        self.rows(&format!("{TASKS} ORDER BY priority, tasks.rowid"), [], read)
    }

    pub fn task(&self, id: &str) -> Result<Task> {
        match self.rows(&format!("{TASKS} WHERE tasks.id = ?"), [id], read)?.pop() {
            Some(task) => Ok(task),
            None => refuse(format!("there is no task {id:?}; `bridgeview task list --all` lists them")),
        }
    }

    /// The task, unless it cannot be started now.
    pub fn ready_task(&self, id: &str) -> Result<Task> {
        let task = self.task(id)?;
        let id = &task.id;
        match (task.status, &task.agent) {
            _ if task.is_ready() => Ok(task),
            (TaskStatus::Closed, _) => refuse(format!("{id} is closed")),
            (_, Some(agent)) => refuse(format!("{id} is already claimed by {agent}; release it first")),
            _ => {
                let name = |id: &String| self.task(id).map(|other| format!("{id} ({})", other.title));
                let names = task.waits_for.iter().map(name).collect::<Result<Vec<_>>>()?;
                refuse(format!("{id} is blocked: it waits for {}", names.join(", ")))
            }
        }
    }

    pub fn claim_task(&self, id: &str, agent: &str) -> Result<Task> {
        self.atomically(|| {
            self.ready_task(id)?;
            self.execute("UPDATE tasks SET status = 'in_progress', agent = ? WHERE id = ?", [agent, id])?;
            self.task(id)
        })
    }

    pub fn release_task(&self, id: &str) -> Result<Task> {
        if self.execute(
            "UPDATE tasks SET status = 'open', agent = NULL WHERE id = ? AND status = 'in_progress'",
            [id],
        )? == 0
        {
            return refuse(format!(
                "{} is not in progress, so there is nothing to release",
                self.task(id)?.id
            ));
        }
        self.task(id)
    }

    pub fn close_task(&self, id: &str) -> Result<Task> {
        let close = "UPDATE tasks SET status = 'closed', closed_at = ? WHERE id = ? AND status != 'closed'";
        self.execute(close, params![Time(Timestamp::now()), id])?;
        self.task(id)
    }
}
