//! From declared files to merged work: `declare`, `conflicts`, `complete`, `auto` and `trust`.

use anyhow::{Context as _, Result, bail, ensure};
use bridgeview_api::requests::{
    CancelCompletion, Complete, CompleteAll, Declare, GetAgent, GetProject, ListOverlaps, ListThreads,
    SetAuto, Trust, Unstack,
};
use bridgeview_store::{Agent, AgentRef, Auto, Completion, OverlapKind};
use serde::Serialize;

use crate::agents::follow;
use crate::output::{table, warn};
use crate::review::warn_about_deletion;
use crate::stdin::text_argument;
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
    kind: OverlapKind,
    files: &'a [String],
    /// The places that conflict, in the first agent's files.
    lines: &'a [String],
    /// The output of the check that they fail together.
    output: Option<&'a str>,
}

pub fn conflicts(context: &Context) -> Result<()> {
    let agents = context.request(ListOverlaps { project: context.location()?.project })?;
    let both_directions = agents.iter().flat_map(|agent| {
        agent.overlaps.iter().map(|overlap| Conflict {
            agents: [&agent.name, &overlap.agent],
            kind: overlap.kind,
            files: &overlap.files,
            lines: &overlap.lines,
            output: overlap.output.as_deref(),
        })
    });
    let conflicts: Vec<_> = both_directions.filter(|conflict| conflict.agents.is_sorted()).collect();
    let row = |conflict: &Conflict<'_>| {
        let places = if conflict.lines.is_empty() { conflict.files } else { conflict.lines };
        [conflict.agents.join(" and "), conflict.kind.to_string(), places.join(", ")]
    };
    context.output.show(&conflicts, || {
        table(
            ["AGENTS", "KIND", "FILES"],
            conflicts.iter().map(row),
            "No two live agents are on the same files.",
        )
    })
}

pub fn complete(context: &Context, given: arguments::Complete) -> Result<()> {
    let arguments::Complete {
        agent,
        others,
        message,
        pull_request,
        merge,
        draft,
        title,
        body,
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
    let message = message.map(text_argument).transpose()?;
    for agent in [&agent].into_iter().chain(&others) {
        let threads = context.request(ListThreads { agent: agent.clone() })?;
        if threads.iter().any(|thread| thread.unsent().next().is_some()) {
            warn(&format!("you have comments for {agent} that were never sent"));
        }
    }
    let approval = Complete {
        agent,
        fingerprint,
        include,
        keep_session,
        onto,
        allow_empty,
        no_verify,
        deletes: None,
        message,
        pull_request: (pull_request || merge).then_some(pull_request),
        is_draft: draft,
        title: title.map(text_argument).transpose()?,
        body: body.map(text_argument).transpose()?,
    };
    if others.is_empty() {
        let agent = follow_completion(context, &context.request(approval)?)?;
        return context.output.show(&agent, || describe_outcome(&agent));
    }
    let others = others.into_iter().map(|agent| Complete { agent, ..approval.clone() });
    let queued =
        context.request(CompleteAll { approvals: [approval.clone()].into_iter().chain(others).collect() })?;
    queued.iter().for_each(warn_about_release);
    let agents =
        queued.iter().map(|agent| wait_for_completion(context, agent)).collect::<Result<Vec<_>>>()?;
    context.output.show(&agents, || Vec::from_iter(agents.iter().map(describe_outcome)).join("\n"))?;
    let failed = Vec::from_iter(
        agents.iter().filter(|agent| agent.failure().is_some()).map(|agent| agent.name.as_str()),
    );
    ensure!(failed.is_empty(), "the work of {} was not merged, and nothing is lost", failed.join(", "));
    Ok(())
}

fn describe_outcome(agent: &Agent) -> String {
    let Completion { outcome, failure, unviewed_files, .. } = agent.completion.clone().unwrap_or_default();
    if let Some(failure) = failure {
        return format!("The work of {} was not merged: {failure}", agent.name);
    }
    let unviewed = match unviewed_files {
        0 => String::new(),
        1 => " 1 file was not marked as viewed.".into(),
        count => format!(" {count} files were not marked as viewed."),
    };
    let next = match (agent.open_pull_request(), &agent.task) {
        (Some(_), Some(task)) => format!("{task} closes once it is merged"),
        (Some(_), None) => "It is followed until it is merged".into(),
        (None, _) => format!("{} is {}", agent.name, agent.stage),
    };
    format!("{}. {next}.{unviewed}", outcome.as_deref().unwrap_or("Done"))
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

fn warn_about_release(agent: &Agent) {
    agent.completion.iter().filter(|it| !it.keeps_session).for_each(|it| warn_about_deletion(&it.deletes));
}

pub fn follow_completion(context: &Context, agent: &Agent) -> Result<Agent> {
    warn_about_release(agent);
    let agent = wait_for_completion(context, agent)?;
    match agent.completion.as_ref().and_then(|completion| completion.failure.as_ref()) {
        Some(failure) => bail!("the work of {} was not merged, and nothing is lost: {failure}", agent.name),
        None => Ok(agent),
    }
}

pub fn unstack(context: &Context, agent: AgentRef, keeps_work: bool) -> Result<()> {
    let agent = context.request(Unstack { agent, keeps_work })?;
    context.output.show(&agent, || match keeps_work {
        true => format!("The change of {} now includes the work that it was built on.", agent.name),
        false => format!("The work of {} is rebased and checked again once its turn has ended.", agent.name),
    })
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
        Some(Auto { paused: Some(reason), .. }) => format!("Auto mode has paused: {reason}."),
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
