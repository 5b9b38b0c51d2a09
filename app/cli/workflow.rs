//! From declared files to merged work: `declare`, `conflicts`, `diff`, `complete`, `auto` and `trust`.

use anyhow::{Context as _, Result, bail};
use bridgeview_api::requests::{
    CancelCompletion, Complete, Declare, GetAgent, GetDiff, GetProject, ListOverlaps, SetAuto, Trust,
};
use bridgeview_git::FileChange;
use bridgeview_store::{Agent, AgentRef, Auto, Completion};
use serde::Serialize;

use crate::agents::follow;
use crate::output::{table, warn};
use crate::{Context, arguments};

pub fn declare(context: &Context, globs: Vec<String>) -> Result<()> {
    let agent = context.request(Declare { agent: context.identity()?, globs })?;
    context.output.show(&agent, || {
        let overlaps = agent
            .overlaps
            .iter()
            .map(|overlap| format!("\n{} is also on {}.", overlap.agent, overlap.files.join(", ")));
        format!("Declared {}.{}", agent.files.join(", "), overlaps.collect::<String>())
    })
}

#[derive(Serialize)]
struct Conflict<'a> {
    agents: [&'a str; 2],
    files: &'a [String],
}

pub fn conflicts(context: &Context) -> Result<()> {
    let agents = context.request(ListOverlaps { project: context.location()?.project })?;
    let both_directions = agents.iter().flat_map(|agent| {
        agent
            .overlaps
            .iter()
            .map(|overlap| Conflict { agents: [&agent.name, &overlap.agent], files: &overlap.files })
    });
    let conflicts: Vec<_> = both_directions.filter(|conflict| conflict.agents.is_sorted()).collect();
    let row = |conflict: &Conflict<'_>| [conflict.agents.join(" and "), conflict.files.join(", ")];
    context.output.show(&conflicts, || {
        table(["AGENTS", "FILES"], conflicts.iter().map(row), "No two live agents are on the same files.")
    })
}

pub fn diff(context: &Context, agent: AgentRef) -> Result<()> {
    let agent = context.request(GetAgent { agent })?;
    anyhow::ensure!(
        agent.in_repository,
        "{} works in {}, which is in no repository, so there is no diff",
        agent.name,
        agent.cwd
    );
    let changes = context.request(GetDiff { agent: (&agent.id).into() })?;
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
    context.output.show(&changes, || {
        let patches = |files: &[FileChange]| String::from_iter(files.iter().map(|file| file.patch.as_str()));
        let mut text = patches(&changes.files);
        for commit in &changes.commits {
            text += &format!("\ncommit {}\n\n    {}\n", commit.id, commit.message.replace('\n', "\n    "));
            if !commit.files.is_empty() {
                text += &format!("\nOnly the history has these versions:\n{}", patches(&commit.files));
            }
        }
        match changes.files.is_empty() {
            true => format!("{} has changed nothing.", agent.name),
            false => text.replace("\r\n", "¶\n").trim_end_matches('\n').into(),
        }
    })
}

fn warn_about_deletion(folders: &[String]) {
    if !folders.is_empty() {
        warn(&format!("removing its worktree deletes these large folders for good: {}", folders.join(", ")));
    }
}

pub fn complete(context: &Context, given: arguments::Complete) -> Result<()> {
    let arguments::Complete {
        agent,
        keep_session,
        include,
        only_sure,
        fingerprint,
        onto,
        allow_empty,
        no_verify,
        cancel,
    } = given;
    if cancel {
        return cancel_completion(context, agent);
    }
    let include = Some(include).filter(|include| only_sure || allow_empty || !include.is_empty());
    let approval =
        Complete { agent, fingerprint, include, keep_session, onto, allow_empty, no_verify, deletes: None };
    let agent = follow_completion(context, &context.request(approval)?)?;
    let outcome = agent.completion.as_ref().and_then(|completion| completion.outcome.as_deref());
    context
        .output
        .show(&agent, || format!("{}. {} is {}.", outcome.unwrap_or("Done"), agent.name, agent.stage))
}

fn cancel_completion(context: &Context, agent: AgentRef) -> Result<()> {
    let agent = wait_for_completion(context, &context.request(CancelCompletion { agent })?)?;
    context.output.show(&agent, || match &agent.completion {
        Some(Completion { failure: Some(failure), .. }) => {
            format!("The work of {} was not merged: {failure}", agent.name)
        }
        Some(Completion { outcome: Some(outcome), .. }) => format!("{outcome}."),
        _ => format!("The check of {} was cancelled.", agent.name),
    })
}

fn wait_for_completion(context: &Context, agent: &Agent) -> Result<Agent> {
    follow(context, &agent.id, |agent| !agent.is_completing())?;
    context.request(GetAgent { agent: (&agent.id).into() })
}

pub fn follow_completion(context: &Context, agent: &Agent) -> Result<Agent> {
    agent.completion.iter().filter(|it| !it.keeps_session).for_each(|it| warn_about_deletion(&it.deletes));
    let agent = wait_for_completion(context, agent)?;
    match agent.completion.as_ref().and_then(|completion| completion.failure.as_ref()) {
        Some(failure) => bail!("the work of {} was not merged, and nothing is lost: {failure}", agent.name),
        None => Ok(agent),
    }
}

pub fn auto(
    context: &Context,
    arguments::Auto { count, kind, epic, arguments }: arguments::Auto,
) -> Result<()> {
    let project = context.location()?.project;
    let project = match count {
        None => context.request(GetProject { project })?,
        Some(count) => context.request(SetAuto {
            project,
            auto: (count > 0).then(|| Auto { count, kind, epic, arguments, ..Auto::default() }),
        })?,
    };
    context.output.show(&project, || match &project.auto {
        None => "Auto mode is off.".into(),
        Some(Auto { halted: Some(cause), count, .. }) => format!(
            "Auto mode has stopped launching after {cause}\n`bridgeview auto {count}` starts it again."
        ),
        Some(Auto { count, epic, .. }) => format!(
            "Auto mode keeps up to {count} on the ready tasks of {}.",
            epic.as_deref().unwrap_or(&project.name)
        ),
    })
}

pub fn trust(context: &Context, show_only: bool, remove: bool) -> Result<()> {
    let project = context.location()?.project;
    if remove {
        let project = context.request(Trust { project, text: None })?;
        return context.output.show(&project, || "The project's workflow is no longer trusted.".into());
    }
    let before = context.request(GetProject { project: project.clone() })?;
    if let Some(fault) = before.fault {
        anyhow::bail!(fault);
    }
    if show_only || before.untrusted.is_none() {
        return context.output.show(&before, || {
            before.untrusted.clone().unwrap_or_else(|| "Nothing waits for your trust.".into())
        });
    }
    let project =
        context.request(Trust { project, text: before.untrusted.clone() }).context("nothing was trusted")?;
    context.output.show(&project, || {
        format!("Trusted, until it changes:\n\n{}", before.untrusted.unwrap_or_default().trim_end())
    })
}
