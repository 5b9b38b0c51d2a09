//! `task` and `assign`.

use anyhow::Result;
use bridgeview_fleet::protocol::Command;
use bridgeview_store::{Agent, NewTask, Task, TaskStatus};

use crate::arguments::TaskAction;
use crate::output::table;
use crate::{Context, text_argument};

pub fn run(context: &Context, action: TaskAction) -> Result<()> {
    let one = |command: Command, describe: fn(&Task) -> String| {
        let task: Task = context.request(command)?;
        context.output.show(&task, || describe(&task))
    };
    match action {
        TaskAction::Add { title, description, priority, kind, after } => {
            let task = NewTask {
                title: text_argument(title)?,
                description: description.map(text_argument).transpose()?,
                priority,
                kind,
                after,
            };
            one(Command::AddTask { project: context.location()?.project, task }, |task| {
                format!("Added {}: {}", task.id, task.title)
            })
        }
        TaskAction::List { all: true } => list(context, None, |_| true),
        TaskAction::List { all: false } => {
            list(context, Some(context.location()?.project), |task| task.status != TaskStatus::Closed)
        }
        TaskAction::Ready => list(context, Some(context.location()?.project), Task::is_ready),
        TaskAction::Show { id } => one(Command::Task { task: id }, details),
        TaskAction::Close { id } => {
            one(Command::CloseTask { task: id }, |task| format!("Closed {}: {}", task.id, task.title))
        }
        TaskAction::Release { id } => {
            one(Command::ReleaseTask { task: id }, |task| format!("Released {}: {}", task.id, task.title))
        }
    }
}

fn status(task: &Task) -> String {
    match &task.agent {
        Some(agent) => format!("{} ({agent})", task.status),
        None if task.status == TaskStatus::Open && !task.is_ready() => {
            format!("waits for {}", task.waits_for.join(", "))
        }
        None => task.status.to_string(),
    }
}

fn list(context: &Context, project: Option<String>, is_wanted: fn(&Task) -> bool) -> Result<()> {
    let mut tasks: Vec<Task> = context.request(Command::Tasks)?;
    tasks.retain(|task| is_wanted(task) && project.as_ref().is_none_or(|project| task.project == *project));
    let row = |task: &Task| {
        [task.id.clone(), format!("P{}", task.priority), task.kind.clone(), status(task), task.title.clone()]
    };
    context.output.show(&tasks, || {
        table(
            ["ID", "PRIORITY", "TYPE", "STATUS", "TITLE"],
            tasks.iter().map(row),
            "No such tasks. Add one with `bridgeview task add TITLE`.",
        )
    })
}

fn details(task: &Task) -> String {
    let mut text = format!("{}: {}\nP{} {}, {}", task.id, task.title, task.priority, task.kind, status(task));
    if !task.after.is_empty() {
        text += &format!("\nAfter {}", task.after.join(", "));
    }
    task.description.iter().fold(text, |text, description| text + "\n\n" + description)
}

pub fn assign(context: &Context, task: String, agent: String, reuse: bool) -> Result<()> {
    let agent: Agent = context.request(Command::Assign { task: task.clone(), agent, reuse })?;
    context.output.show(&agent, || format!("{} has {task}.", agent.name))
}
