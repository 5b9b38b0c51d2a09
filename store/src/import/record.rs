//! Converts one record from JAT, Beads or Bridgeview's export into a task.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde_json::Value;

use crate::{Actor, Comment, NewTask, Proposal, Task, TaskSource, TaskStatus, files};

const MAX_ID_BYTES: usize = 100;
/// The fields that are appended to the description, each under its heading.
const SECTIONS: [(&str, &str); 4] = [
    ("description", ""),
    ("design", "Design:\n"),
    ("acceptance_criteria", "Acceptance criteria:\n"),
    ("notes", "Notes:\n"),
];
/// The fields that a task has no equivalent for. They are kept in a comment.
const EXTRA_FIELDS: [&str; 9] = [
    "close_reason",
    "assignee",
    "due_date",
    "due_at",
    "defer_until",
    "schedule_cron",
    "external_ref",
    "agent_program",
    "model",
];

/// The types that Beads keeps for its own coordination. Newer versions mark some with a `gt:` label.
const BOOKKEEPING_TYPES: [&str; 10] =
    ["agent", "convoy", "event", "gate", "merge_request", "message", "molecule", "rig", "role", "slot"];
const BOOKKEEPING_FLAGS: [&str; 4] = ["ephemeral", "is_template", "pinned", "wisp"];

/// Lowercases keys and converts numbers and booleans to strings, because programs write them differently.
pub fn normalize_json(value: Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .into_iter()
            .map(|(key, value)| (key.trim().to_lowercase(), normalize_json(value)))
            .collect(),
        Value::Array(items) => items.into_iter().map(normalize_json).collect(),
        Value::Number(_) | Value::Bool(_) => value.to_string().into(),
        other => other,
    }
}

fn text<'a>(record: &'a Value, field: &str) -> Option<&'a str> {
    record[field].as_str().map(str::trim).filter(|text| !text.is_empty())
}

fn items<'a>(record: &'a Value, field: &str) -> impl Iterator<Item = &'a Value> {
    record[field].as_array().into_iter().flatten()
}

/// Reads a field that is either a list or a comma-separated string.
fn texts(record: &Value, field: &str) -> Vec<String> {
    let listed = items(record, field).filter_map(Value::as_str).map(str::to_owned);
    listed.chain(text(record, field).map(files::split).unwrap_or_default()).collect()
}

fn word(record: &Value, field: &str) -> Option<String> {
    text(record, field).map(|word| word.to_lowercase().replace(['-', ' '], "_"))
}

/// A time with no offset is in UTC, as SQLite writes it.
fn time(record: &Value, field: &str, warnings: &mut Vec<String>) -> Option<Timestamp> {
    let written = text(record, field)?;
    let in_utc =
        || Some(written.parse::<DateTime>().ok()?.to_zoned_datetime(TimeZone::UTC).ok()?.timestamp());
    // Accept seconds or milliseconds since 1970, at lengths that cannot be mistaken for a year or a date.
    let from_epoch = || match written.len() {
        10 => Timestamp::from_second(written.parse().ok()?).ok(),
        13 => Timestamp::from_millisecond(written.parse().ok()?).ok(),
        _ => None,
    };
    let time = written.parse().ok().or_else(in_utc).or_else(from_epoch);
    warnings.extend(
        time.is_none()
            .then(|| format!("its {field} {written:?} was left out, since it is not an ISO 8601 time")),
    );
    time
}

/// Only our own export has one.
fn source(source: &Value) -> Option<TaskSource> {
    Some(TaskSource {
        id: text(source, "id")?.into(),
        repository: serde_json::from_value(source["repository"].clone()).ok()?,
        number: text(source, "number")?.parse().ok()?,
        url: text(source, "url")?.into(),
        is_pull_request: text(source, "is_pull_request") == Some("true"),
    })
}

/// Text from outside the team still needs a person to read it, whoever imports the file.
fn outside_proposal(proposal: &Value) -> Option<Proposal> {
    let proposal: Proposal = serde_json::from_value(proposal.clone()).ok()?;
    matches!(proposal.by, Actor::Outsider { .. }).then_some(proposal)
}

/// Returns the flag or type that marks the record as Beads' bookkeeping, if any.
///
/// Our own export has `type` and no `issue_type`, so a task of ours may be of any type.
pub fn bookkeeping_mark(record: &Value) -> Option<String> {
    let is_set = |flag: &&str| matches!(word(record, flag).as_deref(), Some("true" | "1"));
    if let Some(flag) = BOOKKEEPING_FLAGS.into_iter().find(is_set) {
        return Some(flag.into());
    }
    if word(record, "status").as_deref() == Some("pinned") {
        return Some("pinned".into());
    }
    let kind = word(record, "issue_type")?;
    let labels = texts(record, "labels");
    let labelled = labels.iter().filter_map(|label| Some(label.strip_prefix("gt:")?.replace('-', "_")));
    std::iter::once(kind).chain(labelled).find(|kind| BOOKKEEPING_TYPES.contains(&kind.as_str()))
}

/// Returns the task, and warnings about what was left out of it.
pub fn read(record: &Value) -> Result<(Task, Vec<String>), String> {
    if let Some(kind) = word(record, "_type").filter(|kind| kind != "issue") {
        return Err(format!("it is a {kind}, not a task"));
    }
    let id = text(record, "id").ok_or("it has no id")?;
    if id.len() > MAX_ID_BYTES
        || id.starts_with('-')
        || id.contains(|letter: char| letter.is_whitespace() || letter.is_control() || letter == ',')
    {
        return Err(format!(
            "an id is one word of at most {MAX_ID_BYTES} bytes, with no comma and no leading dash"
        ));
    }
    let defaults = NewTask::default();
    let mut warnings = Vec::new();
    let priority = text(record, "priority").map_or(Ok(defaults.priority), |written| {
        let digit = written.trim_start_matches(['p', 'P']).trim_end_matches(".0");
        digit.parse().map_err(|_| format!("priority is 0 to 4, not {written:?}"))
    })?;
    let sections =
        SECTIONS.iter().filter_map(|(field, heading)| Some(format!("{heading}{}", text(record, field)?)));
    let mut task = Task {
        id: id.into(),
        title: text(record, "title").unwrap_or_default().into(),
        description: Some(sections.collect::<Vec<_>>().join("\n\n")),
        status: status(record, &mut warnings)?,
        priority,
        kind: text(record, "issue_type").or(text(record, "type")).map_or(defaults.kind, str::to_owned),
        labels: texts(record, "labels"),
        source: source(&record["source"]),
        proposal: outside_proposal(&record["proposal"]),
        parent: text(record, "parent_id").or(text(record, "parent")).map(Into::into),
        after: texts(record, "after").into_iter().map(Into::into).collect(),
        created_at: time(record, "created_at", &mut warnings).unwrap_or_else(Timestamp::now),
        ..Task::default()
    };
    task.closed_at = time(record, "closed_at", &mut warnings).filter(|_| task.status == TaskStatus::Closed);
    for glob in texts(record, "files").into_iter().chain(texts(record, "reserved_files")) {
        match files::declare(&[glob]) {
            Ok(globs) => task.files.extend(globs),
            Err(cause) => warnings.push(format!("a declared file was left out: {cause}")),
        }
    }
    for comment in items(record, "comments") {
        let created_at = time(comment, "created_at", &mut warnings).unwrap_or(task.created_at);
        let author = text(comment, "author").map(str::to_owned);
        task.comments.extend(text(comment, "text").map(|text| Comment {
            author,
            text: text.into(),
            created_at,
        }));
    }
    let mut extras: Vec<_> =
        EXTRA_FIELDS.iter().filter_map(|field| Some(format!("{field}: {}", text(record, field)?))).collect();
    for edge in items(record, "dependencies") {
        let Some(other) = text(edge, "depends_on_id") else {
            warnings.push("a dependency that names no task was left out".into());
            continue;
        };
        match word(edge, "type").as_deref() {
            None | Some("blocks" | "conditional_blocks" | "waits_for") => task.after.push(other.into()),
            Some("parent_child") if task.parent.as_ref().is_none_or(|parent| *parent == other) => {
                task.parent = Some(other.into())
            }
            Some(kind) => extras.push(format!("{kind}: {other}")),
        }
    }
    if !extras.is_empty() {
        task.comments.push(Comment {
            author: Some("import".into()),
            text: extras.join("\n"),
            created_at: task.created_at,
        });
    }
    task.normalize()?;
    Ok((task, warnings))
}

/// A task that its own tracker would not offer as ready is imported as manually blocked.
fn status(record: &Value, warnings: &mut Vec<String>) -> Result<TaskStatus, String> {
    let (status, warning) = match word(record, "status").as_deref().unwrap_or("open") {
        "tombstone" => return Err("it was deleted".into()),
        "closed" => return Ok(TaskStatus::Closed),
        "blocked" => return Ok(TaskStatus::Blocked),
        _ if text(record, "schedule_cron").is_some() => (TaskStatus::Blocked, "it runs on a schedule".into()),
        _ if text(record, "defer_until").is_some()
            && time(record, "defer_until", warnings).is_none_or(|until| until > Timestamp::now()) =>
        {
            (TaskStatus::Blocked, "it is deferred".into())
        }
        "open" => return Ok(TaskStatus::Open),
        "in_progress" | "hooked" => (TaskStatus::Open, "it was in progress, and has no agent here".into()),
        other => (TaskStatus::Blocked, format!("it was {other}")),
    };
    warnings.push(format!("{warning}, so it is {status}"));
    Ok(status)
}
