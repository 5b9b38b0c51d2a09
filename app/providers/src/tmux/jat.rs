//! The files in which JAT keeps the last signal and the open question of a `jat-NAME` session.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bridgeview_store::{Question, Stage, TmuxReport, TmuxSession};
use jiff::{SignedDuration, Timestamp};
use rustix::fs::{Mode, OFlags};
use serde_json::Value;

use crate::fields::{items, optional, text};

/// JAT always uses this folder, regardless of TMPDIR.
const FOLDER: &str = "/tmp";
const FILE_PREFIXES: [&str; 3] = ["jat-signal", "jat-question", "claude-question"];
const MAX_FILE_BYTES: u64 = 1 << 20;
/// An older file is from an earlier session of the same name.
const MAX_AGE_AT_SESSION_START: SignedDuration = SignedDuration::from_secs(60);
/// JAT deletes a question after five minutes, answered or not.
pub const QUESTION_TIMEOUT: SignedDuration = SignedDuration::from_secs(290);

pub fn agent_name(session: &TmuxSession) -> Option<&str> {
    session.name.strip_prefix("jat-").filter(|name| !name.is_empty() && !name.contains('/'))
}

/// The path of the signal file, followed by those of the question files.
pub fn files(session: &TmuxSession) -> Vec<PathBuf> {
    let folder = Path::new(FOLDER).canonicalize().unwrap_or(FOLDER.into());
    FILE_PREFIXES
        .iter()
        .filter(|_| agent_name(session).is_some())
        .map(|kind| folder.join(format!("{kind}-tmux-{}.json", session.name)))
        .collect()
}

/// Anybody can write to that folder, so only a regular file that the user owns is read.
fn load(path: &Path, session: &TmuxSession) -> Option<(Timestamp, Option<Value>)> {
    let file = File::from(
        rustix::fs::open(
            path,
            OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC,
            Mode::empty(),
        )
        .ok()?,
    );
    let metadata = file
        .metadata()
        .ok()
        .filter(|metadata| metadata.is_file() && metadata.uid() == rustix::process::geteuid().as_raw())?;
    let at = Timestamp::try_from(metadata.modified().ok()?)
        .ok()
        .filter(|at| *at + MAX_AGE_AT_SESSION_START >= session.created_at)?;
    let text = std::io::read_to_string(file.take(MAX_FILE_BYTES)).unwrap_or_default();
    Some((at, serde_json::from_str(text.trim_start_matches('\u{feff}')).ok().filter(Value::is_object)))
}

/// The time of the last signal. A signal with a question is written to two files, one after the other.
pub fn signalled_at(session: &TmuxSession) -> Option<Timestamp> {
    files(session).iter().take(2).filter_map(|path| Some(load(path, session)?.0)).max()
}

/// While the newest file is half written, the session's report stays as it was.
pub fn read(session: &TmuxSession) -> TmuxReport {
    let mut report = TmuxReport {
        task: session.report.task.clone(),
        title: session.report.title.clone(),
        ..TmuxReport::default()
    };
    let mut last = None;
    let loaded = Vec::from_iter(files(session).iter().map(|path| load(path, session)));
    if loaded
        .iter()
        .flatten()
        .max_by_key(|(at, file)| (*at, file.is_some()))
        .is_some_and(|(_, file)| file.is_none())
    {
        return session.report.clone();
    }
    for (index, file) in loaded.into_iter().enumerate() {
        let Some((at, Some(file))) = file else { continue };
        let data = if file["data"].is_object() { &file["data"] } else { &file };
        if index == 0 {
            apply_signal(&file, data, &mut report);
        }
        let questions =
            if index == 0 && report.stage != Some(Stage::NeedsInput) { Vec::new() } else { questions(data) };
        if Some(at) >= last && (index == 0 || !questions.is_empty()) {
            last = Some(at);
            if !questions.is_empty() {
                report.stage = Some(Stage::NeedsInput);
                report.questions = questions;
                report.asked_at = Some(at);
            }
        }
    }
    report
}

fn apply_signal(signal: &Value, data: &Value, report: &mut TmuxReport) {
    let task = optional(data, "taskId").or(optional(signal, "task_id"));
    if task.is_some() && task != report.task {
        report.task = task;
        report.title = None;
    }
    report.title = optional(data, "taskTitle").or(report.title.take());
    let summary = Vec::from_iter(items(data, "summary").filter_map(Value::as_str)).join("\n");
    let word = |field| text(signal, field).trim().to_lowercase();
    let kind = word(if ["state", ""].contains(&word("type").as_str()) { "state" } else { "type" });
    (report.stage, report.note) = match kind.as_str() {
        "starting" => (Some(Stage::Working), Some("Starting".into())),
        "working" | "reply" => {
            (Some(Stage::Working), optional(data, "approach").or(optional(data, "message")))
        }
        "compacting" => (Some(Stage::Working), Some("Compacting its context".into())),
        "needs_input" | "question" => (Some(Stage::NeedsInput), None),
        "review" => (Some(Stage::Review), Some(summary).filter(|summary| !summary.is_empty())),
        "completing" => (Some(Stage::Completing), optional(data, "stepDescription")),
        "complete" | "completed" => {
            (Some(Stage::Idle), report.task.take().map(|task| format!("Completed {task}")))
        }
        "idle" | "paused" => (Some(Stage::Idle), optional(data, "sessionSummary")),
        _ => (None, None),
    };
}

fn questions(data: &Value) -> Vec<Question> {
    let question = |asked: &Value| {
        let label = |option: &Value| option.as_str().unwrap_or(text(option, "label")).to_owned();
        Some(Question {
            text: optional(asked, "question")?,
            options: items(asked, "options").map(label).collect(),
            descriptions: items(asked, "options").map(|option| text(option, "description").into()).collect(),
            multiple: asked["multiSelect"] == true,
            options_only: false,
        })
    };
    items(data, "questions").chain([data]).filter_map(question).collect()
}
