//! `worktree`: nothing goes before what would be lost with it has been listed.

use anyhow::{Context as _, Result, ensure};
use bridgeview_fleet::protocol::Command;
use bridgeview_fleet::work::Losses;
use bridgeview_store::Agent;
use clap::Subcommand;

use crate::Context;
use crate::output::warn;

#[derive(Subcommand)]
pub enum WorktreeAction {
    /// List the project's, each with what removing it would lose
    List,
    /// Remove one, and keep its last state under a recovery ref
    Remove {
        agent: String,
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

fn describe(losses: &Losses) -> String {
    let worktree = &losses.worktree;
    let state = match &worktree.recovery {
        _ if worktree.exists => losses.standing().into(),
        Some(recovery) => format!("removed; its last state is {recovery}"),
        None => "removed".into(),
    };
    format!(
        "{}  {}  ({state}){}",
        losses.agent,
        worktree.path,
        losses.lines().iter().map(|line| format!("\n    {line}")).collect::<String>()
    )
}

pub fn run(context: &Context, action: WorktreeAction) -> Result<()> {
    let list = |project: String| context.request::<Vec<Losses>>(Command::Worktrees { project });
    let remove = |losses: Losses| context.request::<Losses>(Command::RemoveWorktree(losses.into()));
    let show = |all: Vec<Losses>, when_empty: &str| {
        context.output.show(&all, || {
            all.iter().map(describe).reduce(|text, next| text + "\n" + &next).unwrap_or(when_empty.into())
        })
    };
    match action {
        WorktreeAction::List => show(list(context.location()?.project)?, "No agent has a worktree."),
        WorktreeAction::Remove { agent, force } => {
            let agent: Agent = context.request(Command::Agent { agent })?;
            let losses = list(agent.project)?
                .into_iter()
                .find(|losses| losses.agent_id == agent.id)
                .with_context(|| format!("{} has no worktree", agent.name))?;
            ensure!(
                force || losses.lines().is_empty(),
                "removing it would lose this; --force removes it and keeps a recovery ref\n{}",
                describe(&losses)
            );
            let removed = remove(losses)?;
            context.output.show(&removed, || describe(&removed))
        }
        WorktreeAction::Sweep { force } => {
            let mut removed = Vec::new();
            for losses in list(context.location()?.project)?.into_iter().filter(Losses::can_be_swept) {
                match force || losses.ignored.is_empty() {
                    true => removed.extend(remove(losses).inspect_err(|error| warn(&format!("{error:#}")))),
                    false => warn(&format!(
                        "kept for its ignored files, unless you give --force: {}",
                        describe(&losses)
                    )),
                }
            }
            show(removed, "No worktree was removed.")
        }
    }
}
