//! Starting, listing, prompting and ending agents.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail, ensure};
use bridgeview_api::payloads::{Briefing, ResolvedKind};
use bridgeview_api::remote::Unreachable;
use bridgeview_api::requests::{
    Archive, CancelPrompt, CheckMemory, Fork, GetAgent, GetProject, GetPrompt, Interrupt, ListAgents,
    ListEvents, Rename, Resume, SendPrompt, Spawn,
};
use bridgeview_api::wording::fix_status;
use bridgeview_api::{Endpoint, Request, Snapshot, Update, Watch, launching};
use bridgeview_providers::default_kind;
use bridgeview_store::text::join;
use bridgeview_store::{Agent, AgentId, AgentRef, Event, Prompt, PromptId, PromptState, Stage};
use serde_json::json;

use crate::output::{local, table, warn};
use crate::{Context, arguments, hosts, text_argument};

/// Even `wait --timeout 0` needs time to query the supervisor, and perhaps to start it.
const MIN_REPLY_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_EXPLAIN_EVENTS: u32 = 40;

pub fn show_agents(context: &Context, agents: &[Agent]) -> String {
    let row = |agent: &Agent| {
        let task = agent.task.as_deref().unwrap_or("-").into();
        let marks = [
            (agent.waking, " (waking)"),
            (agent.asleep, " (asleep)"),
            (agent.launching.is_some(), " (launching)"),
            (agent.silent, " (silent)"),
            (agent.unmerged_files > 0, " (unmerged changes)"),
            (agent.archived, " (archived)"),
            (agent.discovered, " (elsewhere)"),
        ];
        let mark = marks.iter().find(|(holds, _)| *holds).map_or("", |(_, mark)| mark);
        [
            agent.name.clone(),
            agent.id.to_string(),
            agent.kind.clone(),
            format!("{}{mark}", agent.stage),
            agent.activity.to_string(),
            task,
            context.on_host(&agent.host, &agent.cwd),
        ]
    };
    table(
        ["NAME", "ID", "KIND", "STAGE", "ACTIVITY", "TASK", "FOLDER"],
        agents.iter().map(row),
        &format!("No agents. Start one with `bridgeview spawn {}`.", default_kind()),
    )
}

pub fn spawn(
    context: &Context,
    arguments::Spawn {
        kind,
        count,
        name,
        task,
        prompt,
        worktree,
        no_worktree,
        base,
        branch,
        lead,
        mode,
        recall,
        attach,
        arguments,
    }: arguments::Spawn,
) -> Result<()> {
    let location = context.location()?;
    let prompt = prompt.map(text_argument).transpose()?;
    ensure!(
        !attach.as_ref().is_some_and(|text| Path::new(text).is_file()),
        "--attach takes the text itself; for a file use --attach - <FILE"
    );
    let briefing = Briefing { mode, recall, attached: attach.map(text_argument).transpose()? };
    let ResolvedKind { kind, arguments, preset, .. } = context.resolve_kind(kind, arguments, count)?;
    let worktree = (worktree || no_worktree).then_some(worktree);
    let spawn = Spawn {
        location,
        kind,
        arguments,
        preset,
        count,
        name,
        task,
        prompt,
        worktree,
        lead,
        base,
        branch,
        new_task: None,
        prefers_worktree: false,
        purpose: None,
        briefing,
    };
    let agents = context.request(spawn)?;
    if let Some(agent) = agents.iter().find(|agent| agent.worktree.is_some())
        && context.request(GetProject { project: agent.project.clone() })?.untrusted.is_some()
    {
        warn(
            "the project's workflow was not used, since you have not trusted it; see `bridgeview trust --show`",
        );
    }
    context.output.show(&agents, || show_agents(context, &agents))
}

pub fn fork(context: &Context, agent: AgentRef) -> Result<()> {
    let fork = context.request(Fork { agent })?;
    context.output.show(&fork, || show_agents(context, std::slice::from_ref(&fork)))
}

pub fn list(context: &Context, all: bool) -> Result<()> {
    let mut agents = context.request(ListAgents)?;
    if !all {
        let project = context.location()?.project;
        agents.retain(|agent| agent.project == project && !agent.stage.is_settled());
    } else {
        agents.extend(
            hosts::gather(context, ListAgents)?.into_iter().flat_map(|(_, remote_agents)| remote_agents),
        );
    }
    context.output.show(&agents, || show_agents(context, &agents))
}

/// Returns once `is_done` holds for this agent.
pub fn follow(context: &Context, id: &AgentId, is_done: impl Fn(&Agent) -> bool) -> Result<()> {
    follow_until(context, id, None, is_done).map(drop)
}

/// Like `follow`, with a deadline. On a timeout, the inner `Err` holds the agent's last known state.
fn follow_until(
    context: &Context,
    id: &AgentId,
    deadline: Option<Instant>,
    is_done: impl Fn(&Agent) -> bool,
) -> Result<Result<Agent, Agent>> {
    let mut watch = Watch::new(&context.endpoint, None);
    let mut snapshot = Snapshot::default();
    loop {
        let update = watch.next(deadline)?;
        ensure!(
            update.is_some() || snapshot.agent(id).is_some(),
            "timed out: the supervisor does not answer"
        );
        let timed_out = update.is_none() || deadline.is_some_and(|deadline| deadline < Instant::now());
        // Take the stage from events too, because a brief stage may end before the agent's update is
        // published.
        let event_stage = match &update {
            Some(Update::Event(Event { agent_id: Some(agent), stage, .. })) if agent == id => *stage,
            _ => None,
        };
        update.into_iter().for_each(|update| snapshot.merge(id.host(), update));
        let mut agent = snapshot.agent(id).context("the agent is gone")?.clone();
        let current = agent.stage;
        agent.stage = event_stage.unwrap_or(current);
        if is_done(&agent) {
            return Ok(Ok(agent));
        }
        if timed_out {
            return Ok(Err(Agent { stage: current, ..agent }));
        }
    }
}

pub fn send(context: &Context, agent: AgentRef, text: String, wait: bool) -> Result<()> {
    let not_sent =
        |error: anyhow::Error| if error.is::<Unreachable>() { error.context("not sent") } else { error };
    let agent = context.request(GetAgent { agent }).map_err(not_sent)?;
    let mut prompt = context.request(SendPrompt { agent: (&agent.id).into(), text })?;
    let id = prompt.id.clone();
    if wait {
        let is_pending = |prompt: &Prompt| prompt.id == id && !prompt.state.has_failed();
        follow(context, &agent.id, |agent| {
            agent.stage.is_settled() || !agent.prompts.iter().any(is_pending)
        })?;
        prompt = context.request(GetPrompt { id: id.clone() })?;
        match prompt.state {
            PromptState::Delivered => {}
            PromptState::Queued => {
                bail!("{} stopped first; prompt {id} stays queued for when it is resumed", agent.name)
            }
            state => {
                bail!("prompt {id} is {state}: {}", prompt.reason.as_deref().unwrap_or("it was taken back"))
            }
        }
    }
    context.output.show(&prompt, || format!("Prompt {id} for {} is {}.", agent.name, prompt.state))
}

pub fn cancel(context: &Context, id: PromptId) -> Result<()> {
    context.request(CancelPrompt { id: id.clone() })?;
    context
        .output
        .show(&context.request(GetPrompt { id: id.clone() })?, || format!("Prompt {id} is cancelled."))
}

pub fn wait(context: &Context, agent: AgentRef, stages: &[Stage], timeout: Option<Duration>) -> Result<()> {
    let after = |timeout: Duration| Instant::now().checked_add(timeout);
    let deadline = timeout.and_then(after);
    let endpoint = Endpoint {
        deadline: timeout.and_then(|timeout| after(timeout.max(MIN_REPLY_TIMEOUT))),
        ..context.endpoint.clone()
    };
    let context = &Context { endpoint, ..context.clone() };
    let agent = context.request(GetAgent { agent })?;
    match follow_until(context, &agent.id, deadline, |agent| {
        stages.contains(&agent.stage) || agent.stage.is_settled()
    })? {
        Ok(agent) if !stages.contains(&agent.stage) => {
            bail!("{} is {}; `bridgeview screen {}` shows how it ended", agent.name, agent.stage, agent.id)
        }
        Ok(agent) => context.output.show(&agent, || format!("{} is {}.", agent.name, agent.stage)),
        Err(agent) => {
            bail!("timed out: {} is {}; `bridgeview explain {}` shows why", agent.name, agent.stage, agent.id)
        }
    }
}

pub fn explain(context: &Context, agent: AgentRef) -> Result<()> {
    let agent = context.request(GetAgent { agent })?;
    let events =
        context.request(ListEvents { agent: Some((&agent.id).into()), limit: MAX_EXPLAIN_EVENTS })?;
    let mut explained = json!(agent);
    explained["events"] = json!(events);
    context.output.show(&explained, || {
        let clock = |at| local(at, "%H:%M:%S%.3f");
        let Agent { name, stage, activity, source, .. } = &agent;
        let mut text = format!(
            "{name} is {stage} ({activity}) since {}, on evidence from its {source}.\n",
            clock(agent.since)
        );
        text.extend(agent.launching.map(|step| format!("{}.\n", step.label())));
        if agent.asleep {
            text += "It is asleep. A prompt or attaching wakes it.\n";
        }
        text.extend(fix_status(&agent).map(|fixing| format!("{fixing}.\n")));
        if !agent.stacked_on.is_empty() {
            text +=
                &format!("Its work is built on {}, and merges after that.\n", join(&agent.stacked_on, ", "));
        }
        text.extend(agent.continues_at.map(|at| format!("It continues at {}.\n", local(at, "%a %H:%M"))));
        if agent.unmerged_files > 0 {
            text += &format!("It has changes that are not merged; `bridgeview diff {name}` shows them.\n");
        }
        text.extend(agent.limitation.iter().map(|limitation| format!("{limitation}.\n")));
        for prompt in &agent.prompts {
            text += &format!(
                "Prompt {} is {}: {}.\n",
                prompt.id,
                prompt.state,
                prompt.reason.as_deref().unwrap_or("it is on its way")
            );
        }
        let row = |event: &Event| {
            let source = event.source.map_or("", |source| source.word());
            let stage = event.stage.map_or("", Stage::word);
            [
                clock(event.at),
                source.into(),
                event.kind.to_string(),
                stage.into(),
                event.detail.clone().unwrap_or_default(),
            ]
        };
        text + "\n"
            + &table(
                ["TIME", "SOURCE", "EVENT", "STAGE AFTER", "DETAIL"],
                events.iter().map(row),
                "No events.",
            )
    })
}

pub fn interrupt(context: &Context, agent: AgentRef) -> Result<()> {
    let agent = context.request(Interrupt { agent })?;
    context.output.show(&agent, || format!("Interrupted {}.", agent.name))
}

/// Sends a `Stop` or `Pause` request, and prints the agent's new stage.
pub fn end(context: &Context, request: impl Request<Reply = Agent>) -> Result<()> {
    let agent = context.request(request)?;
    context.output.show(&agent, || format!("{} is {}.", agent.name, agent.stage))
}

pub fn resume(context: &Context, agent: AgentRef, is_forced: bool) -> Result<()> {
    let agent = context.request(GetAgent { agent })?;
    context.request(CheckMemory { kinds: vec![agent.kind.clone()] })?.as_deref().map(warn);
    let agent = context.request(Resume { agent: (&agent.id).into(), is_forced })?;
    context.output.show(&agent, || format!("{} is running again.", agent.name))
}

pub fn resume_all(context: &Context) -> Result<()> {
    let mut agents = context.request(ListAgents)?;
    agents.retain(|agent| agent.cut_off && !agent.archived);
    let kinds = agents.iter().map(|agent| agent.kind.clone()).collect();
    context.request(CheckMemory { kinds })?.as_deref().map(warn);
    let mut resumed = Vec::new();
    for (index, agent) in agents.iter().enumerate() {
        if index > 0 {
            std::thread::sleep(launching::LAUNCH_INTERVAL);
        }
        match context.request(Resume { agent: (&agent.id).into(), is_forced: false }) {
            Ok(agent) => resumed.push(agent),
            Err(error) => warn(&format!("{} was not resumed: {error:#}", agent.name)),
        }
    }
    ensure!(resumed.len() == agents.len(), "only {} of {} agents were resumed", resumed.len(), agents.len());
    context.output.show(&resumed, || {
        if agents.is_empty() { "No agent was cut off.".into() } else { show_agents(context, &resumed) }
    })
}

pub fn rename(context: &Context, agent: AgentRef, name: String) -> Result<()> {
    let agent = context.request(Rename { agent, name })?;
    context.output.show(&agent, || format!("It is now {}.", agent.name))
}

pub fn archive(context: &Context, agent: AgentRef, is_archived: bool) -> Result<()> {
    let agent = context.request(Archive { agent, is_archived })?;
    let place = if is_archived { "archived" } else { "back on the board" };
    context.output.show(&agent, || format!("{} is {place}.", agent.name))
}
