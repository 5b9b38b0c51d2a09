//! Reading and taking back an agent's changes: `diff`, `viewed`, `turns`, `restore` and `discard`.

use anyhow::{Context as _, Result, ensure};
use bridgeview_api::requests::{GetAgent, GetDiff, GetMergedDiff, GetTask, ListTurns, MarkViewed, RollBack};
use bridgeview_api::review::{FileVersion, RollbackRequest};
use bridgeview_git::{Changes, FileChange};
use bridgeview_store::review::{Since, Turn};
use bridgeview_store::{AgentRef, TaskId};
use serde_json::json;

use crate::Context;
use crate::output::{local, table, warn};

pub fn diff(context: &Context, agent: AgentRef, since: Option<Since>) -> Result<()> {
    let agent = context.request(GetAgent { agent })?;
    ensure!(
        agent.in_repository,
        "{} works in {}, which is in no repository, so there is no diff",
        agent.name,
        agent.cwd
    );
    let is_gone = agent.worktree.as_ref().is_some_and(|worktree| !worktree.exists);
    if let Some(task) = agent.completion.as_ref().and_then(|it| it.task.as_ref()).filter(|_| is_gone) {
        warn(&format!("`bridgeview task diff {task}` shows what was merged"));
    }
    let changes = context.request(GetDiff { agent: (&agent.id).into(), since })?;
    for file in changes.files.iter().filter(|file| file.doubtful) {
        warn(&format!("the change to {} may not be {}'s own", file.path, agent.name));
    }
    if let Some(worktree) =
        agent.worktree.as_ref().filter(|worktree| changes.base.as_ref() != Some(&worktree.base))
    {
        let next = changes
            .base
            .as_ref()
            .map_or("choose another with `complete --onto`".into(), |base| format!("this goes into {base}"));
        warn(&format!("the branch {} is gone; {next}", worktree.base));
    }
    if !changes.left_out.is_empty() {
        warn(&format!("changed, and no part of this diff: {}", changes.left_out.join(", ")));
    }
    warn_about_deletion(&changes.deletes);
    context.output.show(&changes, || match since {
        _ if !changes.files.is_empty() || (since.is_some() && changes.history_files() > 0) => {
            as_text(&changes)
        }
        None => format!("{} has changed nothing.", agent.name),
        Some(Since::Review) => format!("You have viewed all that {} has changed.", agent.name),
        Some(Since::Turn) => format!("{} has changed nothing in its last turn.", agent.name),
    })
}

pub fn warn_about_deletion(folders: &[String]) {
    if !folders.is_empty() {
        warn(&format!("removing its worktree deletes these large folders for good: {}", folders.join(", ")));
    }
}

pub fn as_text(changes: &Changes) -> String {
    let patches = |files: &[FileChange]| String::from_iter(files.iter().map(|file| file.patch.as_str()));
    let mut text = patches(&changes.files);
    for commit in &changes.commits {
        text += &format!("\ncommit {}\n\n    {}\n", commit.id, commit.message.replace('\n', "\n    "));
        if !commit.files.is_empty() {
            text += &format!("\nOnly the history has these versions:\n{}", patches(&commit.files));
        }
    }
    text.replace("\r\n", "¶\n").trim_end_matches('\n').into()
}

pub fn merged_diff(context: &Context, task: TaskId, commit: Option<String>) -> Result<()> {
    let task = context.request(GetTask { task })?;
    let work =
        task.merged.iter().rfind(|work| commit.as_ref().is_none_or(|start| work.commit.starts_with(start)));
    let work = work.with_context(|| {
        format!("{0} has no such merged work; `bridgeview task show {0}` lists what it has", task.id)
    })?;
    let changes = context.request(GetMergedDiff { project: task.project, commit: work.commit.clone() })?;
    context.output.show(&changes, || as_text(&changes))
}

pub fn viewed(context: &Context, agent: AgentRef, paths: Vec<String>, is_viewed: bool) -> Result<()> {
    let files = paths.into_iter().map(|path| FileVersion { path, version: None }).collect();
    let files = context.request(MarkViewed { agent, files, is_viewed })?;
    context.output.show(&json!({ "files": files, "viewed": is_viewed }), || {
        let subject = if let [only] = &files[..] { only.clone() } else { format!("{} files", files.len()) };
        format!("Marked {subject} as {}.", if is_viewed { "viewed" } else { "not viewed" })
    })
}

pub fn turns(context: &Context, agent: AgentRef) -> Result<()> {
    let turns = context.request(ListTurns { agent })?;
    let row = |turn: &Turn| [turn.number.to_string(), local(turn.ended_at, "%a %H:%M"), turn.summary.clone()];
    context.output.show(&turns, || {
        table(["TURN", "ENDED", "REPLY"], turns.iter().map(row), "No turn has ended since its last merge.")
    })
}

pub fn roll_back(context: &Context, agent: AgentRef, target: RollbackRequest) -> Result<()> {
    let hint = if target == RollbackRequest::Undo {
        String::new()
    } else {
        format!(" `bridgeview restore {agent} --undo` undoes that.")
    };
    let done = context.request(RollBack { agent, target })?;
    if !done.skipped.is_empty() {
        warn(&format!(
            "left alone, as a submodule or as possibly somebody else's: {}",
            done.skipped.join(", ")
        ));
    }
    context.output.show(&done, || format!("You have {}.{hint}", done.description))
}

pub fn discard(context: &Context, agent: AgentRef, place: &str) -> Result<()> {
    let (path, lines) = parse_place(place);
    let file = FileVersion { path, version: None };
    ensure!(lines.is_none_or(|(first, last)| first == last), "name one line of the hunk, not a range");
    let target = RollbackRequest::Discard { file, since: None, line: lines.map(|(line, _)| line) };
    roll_back(context, agent, target)
}

/// Splits `FILE:LINE-LINE`. An ending that is no line or range is part of the file's name.
pub fn parse_place(place: &str) -> (String, Option<(u32, u32)>) {
    let split = place.rsplit_once(':').and_then(|(path, lines)| {
        let (first, last) = lines.split_once('-').unwrap_or((lines, lines));
        Some((path.into(), Some((first.parse().ok()?, last.parse().ok()?))))
    });
    split.unwrap_or((place.into(), None))
}
