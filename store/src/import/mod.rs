//! Takes in the tasks of JAT, of Beads, and of our own export.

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
use crate::json::leniently;
use crate::{Error, ProposedChange, Result, Store, Task, TaskId};

const LARGEST_FILE: u64 = 128 << 20;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub imported: usize,
    /// Those that were here already, and stay as they are.
    pub unchanged: usize,
    /// Each record that was left out, and why.
    pub skipped: Vec<String>,
    /// Each part that was left out of a record that was taken.
    pub warnings: Vec<String>,
}

impl Report {
    pub fn summary(&self) -> String {
        let noun = if self.imported == 1 { "task" } else { "tasks" };
        format!(
            "Imported {} {noun}; {} already here, {} left out.",
            self.imported,
            self.unchanged,
            self.skipped.len()
        )
    }
}

/// A record, with its place in the file.
type Placed = (String, std::result::Result<Value, String>);

/// Another tracker's file in this project.
pub fn find_source(project: &Path) -> Option<PathBuf> {
    [".jat/tasks.db", ".beads/issues.jsonl"]
        .into_iter()
        .map(|file| project.join(file))
        .find(|file| file.is_file())
}

fn read(file: &Path) -> std::result::Result<Vec<Placed>, String> {
    let metadata = file.metadata().map_err(|error| error.to_string())?;
    if !metadata.is_file() || metadata.len() > LARGEST_FILE {
        return Err(format!("it must be a file of at most {} MiB", LARGEST_FILE >> 20));
    }
    let bytes = std::fs::read(file).map_err(|error| error.to_string())?;
    if bytes.starts_with(b"SQLite format 3\0") {
        return jat::read(file).map_err(|error| format!("it is not a JAT tasks.db: {error}"));
    }
    let text = str::from_utf8(&bytes)
        .map_err(|_| "it is neither SQLite nor UTF-8 text")?
        .trim_start_matches('\u{feff}');
    if text.trim_start().starts_with('[') {
        let list: Vec<Value> = leniently(text, |text| serde_json::from_str(text))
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
        leniently(line, |line| serde_json::from_str(line))
            .map_err(|error| format!("it is not JSON, from column {}", error.column()))
    };
    let records: Vec<Placed> = lines.map(|(number, line)| (format!("line {number}"), parse(line))).collect();
    if !records.is_empty() && !records.iter().any(|(_, record)| matches!(record, Ok(Value::Object(_)))) {
        return Err("it is not a JAT tasks.db, and no line of it is a JSON object".into());
    }
    Ok(records)
}

impl Store {
    /// Tasks that are here already stay as they are, so a repeat changes nothing.
    pub fn import_tasks(&self, project: &str, file: &Path) -> Result<Report> {
        let records =
            read(file).or_else(|cause| refuse(format!("cannot import {}: {cause}", file.display())))?;
        let (mut report, mut tasks) = (Report::default(), self.tasks()?);
        let known = tasks.len();
        let mut places: HashMap<_, _> =
            tasks.iter().enumerate().map(|(place, task)| (task.id.to_ascii_lowercase(), place)).collect();
        let mut bookkeeping = HashSet::new();
        for (place, value) in records {
            let value = value.map(record::plain);
            let name = value
                .as_ref()
                .ok()
                .and_then(|value| value["id"].as_str())
                .map_or(place.clone(), |id| format!("{place} ({id})"));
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
            let cause = match places.get(&task.id.to_ascii_lowercase()).map(|place| (*place, &tasks[*place]))
            {
                None => {
                    report.warnings.extend(warnings.iter().map(|warning| format!("{}: {warning}", task.id)));
                    places.insert(task.id.to_ascii_lowercase(), tasks.len());
                    tasks.push(Task { project: project.into(), ..task });
                    continue;
                }
                Some((place, _)) if place >= known => "an earlier record has the same id".into(),
                Some((_, ours)) if ours.project != project => {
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
        link(&mut tasks, known, &places, &mut report.warnings);
        report.imported = tasks.len() - known;
        self.atomically(|| {
            self.change_project(project, |settings| settings.is_import_settled = true)?;
            tasks[known..].iter().try_for_each(|task| {
                self.save_task(&self.attributed(task.clone(), ProposedChange::Imported))
            })?;
            Ok::<_, Error>(report)
        })
    }
}

/// Nothing here would ever close such a record, so no task may wait for one.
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

/// Leaves the new tasks, which are those from `known` on, with the links that can stand.
fn link(tasks: &mut [Task], known: usize, places: &HashMap<TaskId, usize>, warnings: &mut Vec<String>) {
    for place in known..tasks.len() {
        let (after, parent) = (std::mem::take(&mut tasks[place].after), tasks[place].parent.take());
        let mut spelled = |id: TaskId| {
            let found = places.get(&id.to_ascii_lowercase()).map(|other| tasks[*other].id.clone());
            warnings.extend(found.is_none().then(|| {
                format!("{}: its link to {id} was left out, since there is no such task", tasks[place].id)
            }));
            found
        };
        let after: HashSet<_> = after.into_iter().filter_map(&mut spelled).collect();
        tasks[place].parent = parent.and_then(spelled);
        tasks[place].after = after.into_iter().collect();
        tasks[place].after.sort();
    }
    // JAT makes an epic wait for its children, and its older databases say no more than that.
    for place in known..tasks.len() {
        let (id, after) = (tasks[place].id.clone(), std::mem::take(&mut tasks[place].after));
        for other in after {
            let child = places[&other.to_ascii_lowercase()];
            let is_named_as_child = other.strip_prefix(&id).is_some_and(|rest| rest.starts_with('.'));
            if is_named_as_child && child >= known {
                tasks[child].parent.get_or_insert(id.clone());
            }
            if tasks[child].parent.as_ref() != Some(&id) {
                tasks[place].after.push(other);
            }
        }
    }
    while let Some(cycle) = graph::find_cycle(tasks) {
        let described = graph::describe(&cycle, tasks);
        let owner = |link: &Link| match *link {
            Link::After { task, other } => (task, Some(other)),
            Link::Within { task, .. } | Link::Holds { task, .. } => (task, None),
        };
        // A dependency goes before a place in an epic does.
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
        let (id, other) = (&tasks[task].id, other.unwrap_or_default());
        warnings.push(format!("{id}: its link to {other} was left out, since it makes a cycle: {described}"));
    }
}
