use std::path::Path;

use rusqlite::{Row, params};

use super::{Json, Result, Store};
use crate::{Project, ProjectId, ProjectSettings};

pub(super) fn read(row: &Row<'_>) -> rusqlite::Result<Project> {
    let Json::<ProjectSettings>(settings) = row.get("settings")?;
    Ok(Project {
        path: row.get("path")?,
        name: row.get("name")?,
        auto: settings.auto,
        removed: settings.is_removed,
        ..Project::default()
    })
}

impl Store {
    /// Brings back a project that was removed. A new one gets a unique name and task prefix.
    pub fn add_project(&self, path: &ProjectId) -> Result<()> {
        if self.exists("SELECT 1 FROM projects WHERE path = ?", [path])? {
            let restore = "UPDATE projects SET settings = json_remove(settings, '$.is_removed') WHERE path = ? AND settings ->> 'is_removed'";
            return self.execute(restore, [path]).map(drop);
        }
        let folder = Path::new(path).file_name().map_or(path.as_str().into(), |name| name.to_string_lossy());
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
                [path.as_str(), &name, &prefix],
            )? == 1
            {
                break;
            }
        }
        Ok(())
    }

    /// Moves everything in the project `from` to `to`. If `to` is new, it also gets the settings and task
    /// prefix.
    pub fn move_project(&self, from: &ProjectId, to: &ProjectId) -> Result<()> {
        self.atomically(|| {
            self.connection.execute_batch("PRAGMA defer_foreign_keys = ON")?;
            let name = Path::new(to).file_name().map_or(to.as_str().into(), |name| name.to_string_lossy());
            self.execute(
                "UPDATE OR IGNORE projects SET path = ?2, name = iif(?3 IN (SELECT name FROM projects), name, ?3) WHERE path = ?1",
                [from.as_str(), to, &name],
            )?;
            self.execute("UPDATE agents SET project = ?2 WHERE project = ?1", [from, to])?;
            self.execute("UPDATE tasks SET project = ?2 WHERE project = ?1", [from, to])?;
            self.execute("DELETE FROM projects WHERE path = ?", [from]).map(drop)
        })
    }

    pub fn projects(&self) -> Result<Vec<Project>> {
        self.rows("SELECT * FROM projects ORDER BY name", [], read)
    }

    /// Whether the project has an agent or a task.
    pub fn is_project_in_use(&self, path: &ProjectId) -> Result<bool> {
        self.exists(
            "SELECT 1 FROM agents WHERE project = ?1 UNION ALL SELECT 1 FROM tasks WHERE project = ?1",
            [path],
        )
    }

    pub fn project_settings(&self, path: &ProjectId) -> Result<ProjectSettings> {
        let found =
            self.rows("SELECT settings FROM projects WHERE path = ?", [path], |row| row.get(0))?.pop();
        Ok(found.map(|Json(settings)| settings).unwrap_or_default())
    }

    pub fn change_project(&self, path: &ProjectId, change: impl FnOnce(&mut ProjectSettings)) -> Result<()> {
        self.add_project(path)?;
        let mut settings = self.project_settings(path)?;
        change(&mut settings);
        self.execute("UPDATE projects SET settings = ? WHERE path = ?", params![Json(settings), path])
            .map(drop)
    }
}
