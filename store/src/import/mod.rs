//! Imports tasks from JAT, Beads and Bridgeview's own export.

mod jat;
mod record;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::db::refuse;
use crate::graph::{self, Link};
use crate::json::parse_lossy;
use crate::{Actor, ProjectId, ProposedChange, Result, Store, Task, TaskId};

const MAX_FILE_BYTES: u64 = 128 << 20;
/// An import by an agent is one decision, which a person must be able to read.
pub const MAX_PROPOSED_TASKS: usize = 1000;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub imported: usize,
    /// The number of tasks that already existed and were left unchanged.
    pub unchanged: usize,
    /// The number of imported tasks that are proposals, because their text is from outside the team.
    pub proposed: usize,
    /// Each record that was left out, and why.
    pub skipped: Vec<String>,
    /// Each part that was left out of an imported record.
    pub warnings: Vec<String>,
}

impl Report {
    pub fn summary(&self) -> String {
        let noun = if self.imported == 1 { "task" } else { "tasks" };
        let proposed = match self.proposed {
            0 => String::new(),
            number => format!(" {number} from outside the team must be accepted first."),
        };
        format!(
            "Imported {} {noun}; {} already here, {} left out.{proposed}",
            self.imported,
            self.unchanged,
            self.skipped.len()
        )
    }
}

/// A record's location in the file, and the record.
type LocatedRecord = (String, std::result::Result<Value, String>);

/// Finds another tracker's file in this project.
pub fn find_source(project: &Path) -> Option<PathBuf> {
    [".jat/tasks.db", ".beads/issues.jsonl"]
        .into_iter()
        .map(|file| project.join(file))
        .find(|file| file.is_file())
}

fn read(file: &Path) -> std::result::Result<Vec<LocatedRecord>, String> {
    let metadata = file.metadata().map_err(|error| error.to_string())?;
    if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
        return Err(format!("it must be a file of at most {} MiB", MAX_FILE_BYTES >> 20));
    }
    let bytes = std::fs::read(file).map_err(|error| error.to_string())?;
    if bytes.starts_with(b"SQLite format 3\0") {
        return jat::read(file).map_err(|error| format!("it is not a JAT tasks.db: {error}"));
    }
    let text = str::from_utf8(&bytes)
        .map_err(|_| "it is neither SQLite nor UTF-8 text")?
        .trim_start_matches('\u{feff}');
    if text.trim_start().starts_with('[') {
        let list: Vec<Value> = parse_lossy(text, |text| serde_json::from_str(text))
            .map_err(|error| format!("it is not a JSON list: {error}"))?;
        return Ok((1..).zip(list).map(|(number, value)| (format!("entry {number}"), Ok(value))).collect());
    }
    if let Ok(only @ Value::Object(_)) = serde_json::from_str(text)
        && text.trim().contains('\n')
    {
        return Ok(vec![("entry 1".into(), Ok(only))]);
    }
    let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    let parse = |line: &str| {
        parse_lossy(line, |line| serde_json::from_str(line))
            .map_err(|error| format!("it is not JSON, from column {}", error.column()))
    };
    let records: Vec<LocatedRecord> =
        lines.map(|(number, line)| (format!("line {number}"), parse(line))).collect();
    if !records.is_empty() && !records.iter().any(|(_, record)| matches!(record, Ok(Value::Object(_)))) {
        return Err("it is not a JAT tasks.db, and no line of it is a JSON object".into());
    }
    Ok(records)
}

impl Store {
    /// Plans an import without writing anything. Returns the tasks for `store_imported` in dependency order.
    /// Existing tasks are left unchanged, so repeating an import changes nothing.
    pub fn plan_import(&self, project: &ProjectId, file: &Path) -> Result<(Vec<Task>, Report)> {
        let records =
            read(file).or_else(|cause| refuse(format!("cannot import {}: {cause}", file.display())))?;
        let mut report = Report::default();
        let mut tasks = self.tasks()?;
        let known = tasks.len();
        let mut indices: HashMap<_, _> =
            tasks.iter().enumerate().map(|(index, task)| (task.id.to_ascii_lowercase(), index)).collect();
        let mut bookkeeping = HashSet::new();
        for (location, value) in records {
            let value = value.map(record::normalize_json);
            let name = value
                .as_ref()
                .ok()
                .and_then(|value| value["id"].as_str())
                .map_or(location.clone(), |id| format!("{location} ({id})"));
            if let Ok(value) = &value
                && let Some(mark) = record::bookkeeping_mark(value)
            {
                bookkeeping.extend(value["id"].as_str().map(|id| id.trim().to_ascii_lowercase()));
                report.skipped.push(format!("{name}: it is Beads' bookkeeping ({mark}), not work"));
                continue;
            }
            let (task, warnings) = match value.and_then(|value| record::read(&value)) {
                Ok(read) => read,
                Err(cause) => {
                    report.skipped.push(format!("{name}: {cause}"));
                    continue;
                }
            };
            let cause = match indices.get(&task.id.to_ascii_lowercase()).map(|index| (*index, &tasks[*index]))
            {
                None => {
                    report.warnings.extend(warnings.iter().map(|warning| format!("{}: {warning}", task.id)));
                    indices.insert(task.id.to_ascii_lowercase(), tasks.len());
                    tasks.push(Task { project: project.clone(), ..task });
                    continue;
                }
                Some((index, _)) if index >= known => "an earlier record has the same id".into(),
                Some((_, ours)) if ours.project != *project => {
                    format!("that id is in use in {}", ours.project)
                }
                Some((_, ours))
                    if ours.title == task.title
                        || ours.created_at.as_second() == task.created_at.as_second() =>
                {
                    report.unchanged += 1;
                    continue;
                }
                Some((_, ours)) => format!("another task has that id: {}", ours.title),
            };
            report.skipped.push(format!("{name}: {cause}"));
        }
        unlink_bookkeeping(&mut tasks[known..], &bookkeeping, &mut report.warnings);
        resolve_links(&mut tasks, known, &indices, &mut report.warnings);
        report.imported = tasks.len() - known;
        if report.imported > MAX_PROPOSED_TASKS && self.actor() != Actor::User {
            return refuse(format!(
                "an agent may import at most {MAX_PROPOSED_TASKS} tasks at once, and this file has {} new ones; ask a person to import it",
                report.imported
            ));
        }
        let new = tasks.drain(known..).map(|task| self.attributed(task, ProposedChange::Imported));
        Ok((graph::in_dependency_order(new.collect()), report))
    }

    /// Stores part of a plan. It skips existing tasks, so an interrupted import can be restarted.
    pub fn store_imported(&self, tasks: &[Task]) -> Result<()> {
        self.untracked(|| {
            for task in tasks {
                if !self.exists("SELECT 1 FROM tasks WHERE id = ?", [&task.id])? {
                    self.save_task(task)?;
                }
            }
            Ok(())
        })
    }

    /// The imported tasks appear in the change set only after this call.
    pub fn finish_import(&self, project: &ProjectId) -> Result<()> {
        self.note_import()?;
        self.change_project(project, |settings| settings.is_import_settled = true)
    }
}

/// Bridgeview would never close a bookkeeping record, so no task may wait for one.
fn unlink_bookkeeping(tasks: &mut [Task], bookkeeping: &HashSet<String>, warnings: &mut Vec<String>) {
    let is_bookkeeping = |id: &TaskId| bookkeeping.contains(&id.to_ascii_lowercase());
    for task in tasks {
        let mut others = Vec::from_iter(task.after.extract_if(.., |id| is_bookkeeping(id)));
        others.extend(task.parent.take_if(|id| is_bookkeeping(id)));
        for other in others {
            warnings.push(format!("{}: its link to {other} was left out, since that is not work", task.id));
        }
    }
}

/// Resolves the links of the new tasks, which start at index `known`, and drops dangling and cyclic links.
fn resolve_links(
    tasks: &mut [Task],
    known: usize,
    indices: &HashMap<String, usize>,
    warnings: &mut Vec<String>,
) {
    for index in known..tasks.len() {
        let after = std::mem::take(&mut tasks[index].after);
        let parent = tasks[index].parent.take();
        let mut resolve = |id: TaskId| {
            let found = indices.get(&id.to_ascii_lowercase()).map(|other| tasks[*other].id.clone());
            warnings.extend(found.is_none().then(|| {
                format!("{}: its link to {id} was left out, since there is no such task", tasks[index].id)
            }));
            found
        };
        let after: HashSet<_> = after.into_iter().filter_map(&mut resolve).collect();
        tasks[index].parent = parent.and_then(resolve);
        tasks[index].after = after.into_iter().collect();
        tasks[index].after.sort();
    }
    // JAT makes an epic depend on its children, and older databases record the hierarchy in no other way.
    for index in known..tasks.len() {
        let id = tasks[index].id.clone();
        let after = std::mem::take(&mut tasks[index].after);
        for other in after {
            let child = indices[&other.to_ascii_lowercase()];
            let is_named_as_child = other.strip_prefix(id.as_str()).is_some_and(|rest| rest.starts_with('.'));
            if is_named_as_child && child >= known {
                tasks[child].parent.get_or_insert(id.clone());
            }
            if tasks[child].parent.as_ref() != Some(&id) {
                tasks[index].after.push(other);
            }
        }
    }
    while let Some(cycle) = graph::find_cycle(tasks) {
        let described = graph::describe(&cycle, tasks);
        let owner = |link: &Link| match *link {
            Link::After { task, other } => (task, Some(other)),
            Link::InEpic { task, .. } | Link::HasChild { task, .. } => (task, None),
        };
        // Prefer dropping a dependency to removing a task from its epic.
        let weakest = cycle
            .iter()
            .map(owner)
            .filter(|(task, _)| *task >= known)
            .max_by_key(|(task, other)| (other.is_some(), *task));
        let Some((task, other)) = weakest else { return };
        let other = match other.map(|other| tasks[other].id.clone()) {
            Some(other) => tasks[task].after.extract_if(.., |id| *id == other).last(),
            None => tasks[task].parent.take(),
        };
        let id = &tasks[task].id;
        let other = other.unwrap_or_default();
        warnings.push(format!("{id}: its link to {other} was left out, since it makes a cycle: {described}"));
    }
}
