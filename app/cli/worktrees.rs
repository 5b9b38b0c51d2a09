//! The `worktree` command. A worktree is removed only after a preview of what would be lost with it.

use anyhow::{Context as _, Result, ensure};
use bridgeview_api::requests::{GetAgent, ListWorktrees, RemoveWorktree};
use bridgeview_git::RemovalPreview;
use bridgeview_store::{AgentRef, ProjectId};
use clap::Subcommand;

use crate::Context;
use crate::output::warn;

#[derive(Subcommand)]
pub enum WorktreeAction {
    /// List the project's, each with what removing it would lose
    List,
    /// Remove one, and keep its last state under a recovery ref
    Remove {
        agent: AgentRef,
        /// Even with unmerged work or ignored files in it
        #[arg(long)]
        force: bool,
    },
    /// Remove those that are merged and not in use
    Sweep {
        /// Even with ignored files in them
        #[arg(long)]
        force: bool,
    },
}

fn describe(preview: &RemovalPreview) -> String {
    let worktree = &preview.worktree;
    let state = match &worktree.recovery {
        _ if worktree.exists => preview.status_label().into(),
        Some(recovery) => format!("removed; its last state is {recovery}"),
        None => "removed".into(),
    };
    format!(
        "{}  {}  ({state}){}",
        preview.agent,
        worktree.path,
        preview.lines().iter().chain(&preview.notes).map(|line| format!("\n    {line}")).collect::<String>()
    )
}

pub fn run(context: &Context, action: WorktreeAction) -> Result<()> {
    let list = |project: ProjectId| context.request(ListWorktrees { project });
    let remove = |preview: RemovalPreview| context.request(RemoveWorktree { preview });
    let show = |all: Vec<RemovalPreview>, when_empty: &str| {
        context.output.show(&all, || {
            all.iter().map(describe).reduce(|text, next| text + "\n" + &next).unwrap_or(when_empty.into())
        })
    };
    match action {
        WorktreeAction::List => show(list(context.location()?.project)?, "No agent has a worktree."),
        WorktreeAction::Remove { agent, force } => {
            let agent = context.request(GetAgent { agent })?;
            let preview = list(agent.project)?
                .into_iter()
                .find(|preview| preview.agent_id == agent.id)
                .with_context(|| format!("{} has no worktree", agent.name))?;
            ensure!(
                force || preview.lines().is_empty(),
                "it holds this; --force removes it and keeps a recovery ref\n{}",
                describe(&preview)
            );
            let removed = remove(preview)?;
            context.output.show(&removed, || describe(&removed))
        }
        WorktreeAction::Sweep { force } => {
            let mut removed = Vec::new();
            for preview in
                list(context.location()?.project)?.into_iter().filter(RemovalPreview::is_safe_to_remove)
            {
                match force || preview.ignored.is_empty() {
                    true => removed.extend(remove(preview).inspect_err(|error| warn(&format!("{error:#}")))),
                    false => warn(&format!(
                        "kept for its ignored files, unless you give --force: {}",
                        describe(&preview)
                    )),
                }
            }
            show(removed, "No worktree was removed.")
        }
    }
}
