//! `task`, `assign` and `claim`.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use bridgeview_api::Request;
use bridgeview_api::requests::{
    AcceptTask, AddTask, Assign, Claim, CloseTask, EditTask, FindTasks, GetTask, ImportIssues, ImportTasks,
    ListTasks, ReleaseTask, ReopenTask,
};
use bridgeview_git::forge::ItemFilter;
use bridgeview_store::text::join;
use bridgeview_store::{
    AgentRef, Comment, NewTask, Proposal, StatusFilter, Task, TaskChange, TaskFilter, TaskId, TaskStatus,
};
use clap::{Args, Subcommand, value_parser};

use crate::output::{local, print_json, table, warn};
use crate::{Context, hosts, text_argument};

#[derive(Subcommand)]
pub enum TaskAction {
    /// Add a task to the project
    Add {
        title: String,
        #[command(flatten)]
        fields: Fields,
        /// Tasks that it waits for
        #[arg(long, value_name = "ID", num_args = 1.., value_delimiter = ',')]
        after: Vec<TaskId>,
    },
    /// Change a task; an empty value clears a field
    Edit {
        id: TaskId,
        #[arg(long, allow_hyphen_values = true)]
        title: Option<String>,
        #[command(flatten)]
        fields: Fields,
        /// Keep it, and its children, from being ready
        #[arg(long, conflicts_with = "unblock")]
        block: bool,
        #[arg(long)]
        unblock: bool,
    },
    /// Add a comment, which an agent that starts on the task is given
    Comment {
        id: TaskId,
        #[arg(allow_hyphen_values = true)]
        text: String,
    },
    /// List the project's tasks that are not closed
    List {
        /// Add closed tasks, other projects and hosts
        #[arg(long)]
        all: bool,
    },
    /// List the tasks that can start now
    Ready,
    /// Find the project's tasks that have all of these words, or label:L, type:T, p:N or epic:ID
    Search {
        #[arg(required = true)]
        query: Vec<String>,
        /// Add other projects and hosts
        #[arg(long)]
        all: bool,
    },
    /// Show one task whole
    Show { id: TaskId },
    /// Show the diff that was merged for a task
    Diff {
        id: TaskId,
        /// The start of an earlier merge's commit
        commit: Option<String>,
    },
    /// Accept what an agent has proposed or changed, for auto mode and rules to act on
    Accept { id: TaskId },
    /// Close a task, so that those after it become ready
    Close { id: TaskId },
    /// Make a closed task open again
    Reopen { id: TaskId },
    /// Take a task from its agent and make it open again
    Release { id: TaskId },
    /// Change or show what a task waits for
    Dep {
        #[command(subcommand)]
        action: DepAction,
    },
    /// Take in a JAT tasks.db, a Beads issues.jsonl, an export, or the open issues on GitHub
    Import {
        #[arg(required_unless_present = "github", conflicts_with_all = ["github", "labels", "assignee", "number"])]
        file: Option<PathBuf>,
        /// The open issues of the project's repository
        #[arg(long)]
        github: bool,
        /// Only those with all of these labels
        #[arg(long = "label", value_name = "LABEL", requires = "github")]
        labels: Vec<String>,
        /// Only those assigned to this login, or to @me
        #[arg(long, value_name = "LOGIN", requires = "github")]
        assignee: Option<String>,
        /// Only this issue, or a task that continues this pull request
        #[arg(long, value_name = "N", requires = "github", conflicts_with_all = ["labels", "assignee"])]
        number: Option<u64>,
    },
    /// Print the project's tasks as JSON lines
    Export,
}

#[derive(Args)]
pub struct Fields {
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    description: Option<String>,
    /// 0 is the most urgent; a new task has 2
    #[arg(long, value_name = "0-4", value_parser = value_parser!(u8).range(0..=4))]
    priority: Option<u8>,
    /// Any word, such as bug or chore; a new task has "task"
    #[arg(long = "type", value_name = "T")]
    kind: Option<String>,
    /// The epic that it is part of
    #[arg(long, value_name = "ID")]
    parent: Option<TaskId>,
    #[arg(long = "label", value_name = "LABEL", num_args = 1.., value_delimiter = ',')]
    labels: Option<Vec<String>>,
    /// What it is expected to change, from the project's root
    #[arg(long, value_name = "GLOB", num_args = 1..)]
    files: Option<Vec<String>>,
}

#[derive(Subcommand)]
pub enum DepAction {
    /// Make a task wait for others
    Add {
        id: TaskId,
        #[arg(required = true)]
        after: Vec<TaskId>,
    },
    /// Make it wait for them no longer
    Remove {
        id: TaskId,
        #[arg(required = true)]
        after: Vec<TaskId>,
    },
    /// Show all that a task waits for, or the same for every task that nothing waits for
    Tree { id: Option<TaskId> },
}

impl Fields {
    fn into_change(self) -> Result<TaskChange> {
        let Self { description, priority, kind, parent, labels, files } = self;
        Ok(TaskChange {
            description: description.map(text_argument).transpose()?,
            priority,
            kind,
            parent,
            labels,
            files,
            ..TaskChange::default()
        })
    }
}

pub fn run(context: &Context, action: TaskAction) -> Result<()> {
    let edit = |task: TaskId, change: TaskChange| change_task(context, EditTask { task, change }, "Changed");
    let filter = |all_projects: bool, status: StatusFilter, query: String| {
        anyhow::Ok(TaskFilter {
            project: (!all_projects)
                .then(|| context.location())
                .transpose()?
                .map(|location| location.project),
            status,
            query,
        })
    };
    match action {
        TaskAction::Add { title, fields, after } => {
            let given = fields.into_change()?;
            let default = NewTask::default();
            let task = NewTask {
                title: text_argument(title)?,
                description: given.description,
                priority: given.priority.unwrap_or(default.priority),
                kind: given.kind.unwrap_or(default.kind),
                parent: given.parent,
                labels: given.labels.unwrap_or_default(),
                files: given.files.unwrap_or_default(),
                after,
                source: None,
            };
            change_task(context, AddTask { project: context.location()?.project, task }, "Added")
        }
        TaskAction::Edit { id, title, fields, block, unblock } => {
            let change = TaskChange {
                title: title.map(text_argument).transpose()?,
                is_blocked: (block || unblock).then_some(block),
                ..fields.into_change()?
            };
            ensure!(
                change != TaskChange::default(),
                "say what to change; `bridgeview task edit --help` lists the fields"
            );
            edit(id, change)
        }
        TaskAction::Comment { id, text } => edit(
            id,
            TaskChange { comment: Some(Comment::now(None, text_argument(text)?)), ..TaskChange::default() },
        ),
        TaskAction::Dep { action: DepAction::Add { id, after } } => {
            edit(id, TaskChange { add_after: after, ..TaskChange::default() })
        }
        TaskAction::Dep { action: DepAction::Remove { id, after } } => {
            edit(id, TaskChange { remove_after: after, ..TaskChange::default() })
        }
        TaskAction::Dep { action: DepAction::Tree { id } } => tree(context, id),
        TaskAction::List { all } => list(
            context,
            filter(all, if all { StatusFilter::Any } else { StatusFilter::Unclosed }, String::new())?,
        ),
        TaskAction::Ready => list(context, filter(false, StatusFilter::Ready, String::new())?),
        TaskAction::Search { query, all } => list(context, filter(all, StatusFilter::Any, query.join(" "))?),
        TaskAction::Show { id } => show(context, GetTask { task: id }),
        TaskAction::Diff { id, commit } => crate::review::merged_diff(context, id, commit),
        TaskAction::Accept { id } => change_task(context, AcceptTask { task: id }, "Accepted"),
        TaskAction::Close { id } => change_task(context, CloseTask { task: id }, "Closed"),
        TaskAction::Reopen { id } => change_task(context, ReopenTask { task: id }, "Reopened"),
        TaskAction::Release { id } => change_task(context, ReleaseTask { task: id }, "Released"),
        TaskAction::Import { file, labels, assignee, number, .. } => {
            import(context, file, ItemFilter { labels, assignee, number })
        }
        TaskAction::Export if context.output.json => {
            list(context, filter(false, StatusFilter::Any, String::new())?)
        }
        TaskAction::Export => {
            let tasks =
                context.request(FindTasks { filter: filter(false, StatusFilter::Any, String::new())? })?;
            tasks.iter().try_for_each(|task| print_json(&serde_json::to_string(task)?))
        }
    }
}

fn change_task(context: &Context, request: impl Request<Reply = Task>, verb: &str) -> Result<()> {
    let task = context.request(request)?;
    let is_proposed = task.status == TaskStatus::Open && task.blocking_proposal().is_some();
    let note = if is_proposed { "\nIt is a proposal until a person accepts it." } else { "" };
    context.output.show(&task, || format!("{verb} {}: {}{note}", task.id, task.title))
}

/// With no file, it imports from GitHub.
fn import(context: &Context, file: Option<PathBuf>, filter: ItemFilter) -> Result<()> {
    let project = context.location()?.project;
    let report = match file {
        Some(file) => {
            let file = Some(context.path(&context.directory.clone().unwrap_or_default().join(file))?);
            context.request(ImportTasks { project, file })?
        }
        None => context.request(ImportIssues { project, filter })?,
    };
    report.skipped.iter().for_each(|record| warn(&format!("left out {record}")));
    report.warnings.iter().for_each(|warning| warn(warning));
    context.output.show(&report, || report.summary())
}

fn status(task: &Task) -> String {
    match &task.agent {
        Some(agent) => format!("{} ({agent})", task.status),
        None if let Some(proposal) = task.blocking_proposal().filter(|_| task.status == TaskStatus::Open) => {
            format!("proposed by {}", proposal.by.name())
        }
        None if task.status == TaskStatus::Open && !task.is_ready() => match &task.waits_for[..] {
            [first, _, _, rest @ ..] if !rest.is_empty() => {
                format!("waits for {first} and {} more", rest.len() + 2)
            }
            all => format!("waits for {}", join(all, ", ")),
        },
        None => task.status.to_string(),
    }
}

fn list(context: &Context, filter: TaskFilter) -> Result<()> {
    let remote_tasks = filter
        .project
        .is_none()
        .then(|| hosts::gather(context, FindTasks { filter: filter.clone() }))
        .transpose()?
        .unwrap_or_default();
    let mut tasks = context.request(FindTasks { filter })?;
    tasks.extend(remote_tasks.into_iter().flat_map(|(_, tasks)| tasks));
    let row = |task: &Task| {
        [
            context.on_host(&task.host, &task.id),
            format!("P{}", task.priority),
            task.kind.clone(),
            status(task),
            task.title.clone(),
        ]
    };
    context.output.show(&tasks, || {
        table(
            ["ID", "PRIORITY", "TYPE", "STATUS", "TITLE"],
            tasks.iter().map(row),
            "No such tasks. `bridgeview task list` shows the open ones, and `task add TITLE` adds one.",
        )
    })
}

fn show(context: &Context, request: impl Request<Reply = Task>) -> Result<()> {
    let task = context.request(request)?;
    context.output.show(&task, || {
        let mut text =
            format!("{}: {}\nP{} {}, {}", task.id, task.title, task.priority, task.kind, status(&task));
        let lists = [
            ("Part of", join(&task.parent, ", ")),
            ("Children", join(&task.children, ", ")),
            ("After", join(&task.after, ", ")),
            ("Labels", task.labels.join(", ")),
            ("Files", task.files.join(", ")),
            (
                "Merged",
                join(
                    task.merged.iter().map(|work| {
                        format!(
                            "{:.7} by {} on {}",
                            work.commit,
                            work.agent,
                            crate::output::local(work.at, "%Y-%m-%d %H:%M")
                        )
                    }),
                    ", ",
                ),
            ),
        ];
        text.extend(
            lists.iter().filter(|(_, list)| !list.is_empty()).map(|(name, list)| format!("\n{name} {list}")),
        );
        if let Some(Proposal { by, change }) = &task.proposal {
            text += &format!("\n{} {change} it, and no person has accepted that", by.name());
        }
        text.extend(task.description.iter().map(|description| format!("\n\n{description}")));
        let comment = |comment: &Comment| {
            format!(
                "\n\n{}, {}:\n{}",
                comment.author.as_deref().unwrap_or("You"),
                local(comment.created_at, "%Y-%m-%d %H:%M"),
                comment.text
            )
        };
        text + &task.comments.iter().map(comment).collect::<String>()
    })
}

/// Prints the dependency tree. Each task is expanded only once, so that the output grows only with the number
/// of dependencies.
fn tree(context: &Context, id: Option<TaskId>) -> Result<()> {
    let tasks = context.request(ListTasks)?;
    let by_id: HashMap<_, _> = tasks.iter().map(|task| (&task.id, task)).collect();
    let below = |task: &Task| {
        task.after
            .iter()
            .chain(&task.children)
            .chain(task.inherited_blockers())
            .filter_map(|id| by_id.get(id).copied())
            .collect::<Vec<_>>()
    };
    let roots: Vec<_> = match id {
        Some(task) => by_id.get(&context.request(GetTask { task })?.id).copied().into_iter().collect(),
        None => {
            let project = context.location()?.project;
            let open =
                || tasks.iter().filter(|task| task.project == project && task.status != TaskStatus::Closed);
            let awaited: HashSet<_> =
                open().flat_map(|task| task.after.iter().chain(&task.children)).collect();
            open().filter(|task| !awaited.contains(&task.id)).collect()
        }
    };
    let mut seen = HashSet::new();
    let mut listed = Vec::new();
    let mut lines = Vec::new();
    let mut pending: Vec<_> = roots.into_iter().rev().map(|task| (task, 0)).collect();
    while let Some((task, depth)) = pending.pop() {
        let is_new = seen.insert(&task.id);
        lines.push(format!(
            "{}{}  {}  [{}]",
            "  ".repeat(usize::min(depth, 40)),
            task.id,
            task.title,
            if is_new { status(task) } else { "as above".into() }
        ));
        if is_new {
            listed.push(task);
            pending.extend(below(task).into_iter().rev().map(|other| (other, depth + 1)));
        }
    }
    context
        .output
        .show(&listed, || if lines.is_empty() { "No task is open.".into() } else { lines.join("\n") })
}

pub fn assign(context: &Context, task: TaskId, agent: AgentRef, reuse: bool) -> Result<()> {
    let agent = context.request(Assign { task: task.clone(), agent, reuse })?;
    context.output.show(&agent, || format!("{} has {task}.", agent.name))
}

pub fn claim(context: &Context, task: TaskId) -> Result<()> {
    show(context, Claim { task, agent: context.identity()? })
}
