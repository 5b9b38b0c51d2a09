//! Starting, listing, prompting and ending agents.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail, ensure};
use bridgeview_fleet::context::Briefing;
use bridgeview_fleet::launching::Origin;
use bridgeview_fleet::protocol::{Command, Spawn, Update};
use bridgeview_fleet::{Snapshot, Watch, launching, providers};
use bridgeview_store::{Agent, Event, Project, Prompt, PromptState, Stage};
use serde_json::json;

use crate::output::{local, table, warn};
use crate::{Context, arguments, hosts, text_argument};

const EXPLAINED_EVENTS: u32 = 40;

pub fn show_agents(agents: &[Agent]) -> String {
    let row = |agent: &Agent| {
        let task = agent.task.clone().unwrap_or_else(|| "-".into());
        let marks = [
            (agent.silent, " (silent)"),
            (agent.unmerged_files > 0, " (unmerged changes)"),
            (agent.archived, " (archived)"),
            (agent.discovered, " (elsewhere)"),
        ];
        let mark = marks.iter().find(|(holds, _)| *holds).map_or("", |(_, mark)| mark);
        [
            agent.name.clone(),
            agent.id.clone(),
            agent.kind.clone(),
            format!("{}{mark}", agent.stage),
            agent.activity.to_string(),
            task,
            hosts::on_host(&agent.host, &agent.cwd),
        ]
    };
    table(
        ["NAME", "ID", "KIND", "STAGE", "ACTIVITY", "TASK", "FOLDER"],
        agents.iter().map(row),
        &format!("No agents. Start one with `bridgeview spawn {}`.", providers::default_kind()),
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
        lead,
        mode,
        recall,
        attach,
        arguments,
    }: arguments::Spawn,
) -> Result<()> {
    let (location, prompt) = (context.location()?, prompt.map(text_argument).transpose()?);
    ensure!(
        !attach.as_ref().is_some_and(|text| Path::new(text).is_file()),
        "--attach takes the text itself; for a file use --attach - <FILE"
    );
    let briefing = Briefing { mode, recall, attached: attach.map(text_argument).transpose()? };
    let config = context.config();
    let (kind, arguments, preset) = context.launcher(kind, arguments);
    launching::memory_warning(&config, std::iter::repeat_n(&*kind, count.min(1000) as usize))
        .as_deref()
        .map(warn);
    let worktree = (worktree || no_worktree).then_some(worktree);
    let spawn = Command::Spawn(Spawn {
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
        purpose: None,
        briefing,
    });
    let agents: Vec<Agent> = context.request(spawn)?;
    if let Some(agent) = agents.iter().find(|agent| agent.worktree.is_some())
        && context
            .request::<Project>(Command::Project { project: agent.project.clone() })?
            .untrusted
            .is_some()
    {
        warn(
            "the project's workflow was not used, since you have not trusted it; see `bridgeview trust --show`",
        );
    }
    context.output.show(&agents, || show_agents(&agents))
}

pub fn list(context: &Context, all: bool) -> Result<()> {
    let mut agents: Vec<Agent> = context.request(Command::Agents)?;
    if !all {
        let project = context.location()?.project;
        agents.retain(|agent| agent.project == project && !agent.stage.is_settled());
    } else {
        agents.extend(
            hosts::gather::<Vec<Agent>>(context, Command::Agents)?.into_iter().flat_map(|(_, theirs)| theirs),
        );
    }
    context.output.show(&agents, || show_agents(&agents))
}

/// Follows one agent until `is_done` holds. The inner error is the agent as the time ran out.
pub fn follow(
    context: &Context,
    id: &str,
    timeout: Option<Duration>,
    is_done: impl Fn(&Agent) -> bool,
) -> Result<Result<Agent, Agent>> {
    let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    let (mut watch, mut snapshot) = (Watch::new(&context.home, None), Snapshot::default());
    loop {
        let update = watch.next(deadline)?;
        let timed_out = update.is_none() || deadline.is_some_and(|deadline| deadline < Instant::now());
        // A stage may be over before the agent itself is published.
        let passed = match &update {
            Some(Update::Event(Event { agent_id: Some(agent), stage, .. })) if agent == id => *stage,
            _ => None,
        };
        update.into_iter().for_each(|update| snapshot.apply(update));
        let mut agent = snapshot.agent(id).context("the agent is gone")?.clone();
        let current = agent.stage;
        agent.stage = passed.unwrap_or(current);
        if is_done(&agent) {
            return Ok(Ok(agent));
        }
        if timed_out {
            return Ok(Err(Agent { stage: current, ..agent }));
        }
    }
}

pub fn send(context: &Context, agent: String, text: String, wait: bool) -> Result<()> {
    let agent: Agent = context.request(Command::Agent { agent })?;
    let mut prompt: Prompt = context.request(Command::Send { agent: agent.id.clone(), text })?;
    let id = prompt.id;
    if wait {
        let is_on_its_way = |prompt: &Prompt| prompt.id == id && !prompt.state.has_failed();
        let _ = follow(context, &agent.id, None, |agent| {
            agent.stage.is_settled() || !agent.prompts.iter().any(is_on_its_way)
        })?;
        prompt = context.request(Command::Prompt { id })?;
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

pub fn cancel(context: &Context, id: i64) -> Result<()> {
    context.request::<()>(Command::CancelPrompt { id })?;
    context
        .output
        .show(&context.request::<Prompt>(Command::Prompt { id })?, || format!("Prompt {id} is cancelled."))
}

pub fn wait(context: &Context, agent: String, stages: &[Stage], timeout: Option<Duration>) -> Result<()> {
    let agent: Agent = context.request(Command::Agent { agent })?;
    match follow(context, &agent.id, timeout, |agent| {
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

pub fn explain(context: &Context, agent: String) -> Result<()> {
    let agent: Agent = context.request(Command::Agent { agent })?;
    let events: Vec<Event> =
        context.request(Command::Events { agent: Some(agent.id.clone()), limit: EXPLAINED_EVENTS })?;
    let mut explained = json!(agent);
    explained["events"] = json!(events);
    context.output.show(&explained, || {
        let clock = |at| local(at, "%H:%M:%S%.3f");
        let Agent { name, stage, activity, source, .. } = &agent;
        let mut text = format!(
            "{name} is {stage} ({activity}) since {}, on evidence from its {source}.\n",
            clock(agent.since)
        );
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
            let (source, stage) =
                (event.source.map_or("", |source| source.word()), event.stage.map_or("", Stage::word));
            [
                clock(event.at),
                source.into(),
                event.kind.clone(),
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

pub fn interrupt(context: &Context, agent: String) -> Result<()> {
    let agent: Agent = context.request(Command::Interrupt { agent })?;
    context.output.show(&agent, || format!("Interrupted {}.", agent.name))
}

/// Stops or pauses.
pub fn end(context: &Context, command: Command) -> Result<()> {
    let agent: Agent = context.request(command)?;
    context.home.pane(&agent.id, agent.launch).lock().wait_until_free();
    let (Ok(agent) | Err(agent)) =
        follow(context, &agent.id, None, |now| now.stage.is_settled() || now.launch != agent.launch)?;
    context.output.show(&agent, || format!("{} is {}.", agent.name, agent.stage))
}

pub fn resume(context: &Context, agent: String, is_forced: bool) -> Result<()> {
    let agent: Agent = context.request(Command::Agent { agent })?;
    launching::memory_warning(&context.config(), [&*agent.kind]).as_deref().map(warn);
    let agent: Agent = context.request(Command::Resume { agent: agent.id, is_forced })?;
    context.output.show(&agent, || format!("{} is running again.", agent.name))
}

pub fn resume_all(context: &Context) -> Result<()> {
    let mut agents: Vec<Agent> = context.request(Command::Agents)?;
    agents.retain(|agent| agent.cut_off && !agent.archived);
    launching::memory_warning(&context.config(), agents.iter().map(|agent| &*agent.kind))
        .as_deref()
        .map(warn);
    let outcomes = launching::resume_in_turn(&context.home, &agents, Origin::of_command());
    let resumed: Vec<_> = outcomes
        .filter_map(|outcome| outcome.inspect_err(|error| warn(&format!("{error:#}"))).ok())
        .collect();
    ensure!(resumed.len() == agents.len(), "only {} of {} agents were resumed", resumed.len(), agents.len());
    context.output.show(&resumed, || {
        if agents.is_empty() { "No agent was cut off.".into() } else { show_agents(&resumed) }
    })
}

pub fn rename(context: &Context, agent: String, name: String) -> Result<()> {
    let agent: Agent = context.request(Command::Rename { agent, name })?;
    context.output.show(&agent, || format!("It is now {}.", agent.name))
}

pub fn archive(context: &Context, agent: String, is_archived: bool) -> Result<()> {
    let agent: Agent = context.request(Command::Archive { agent, is_archived })?;
    let place = if is_archived { "archived" } else { "back on the board" };
    context.output.show(&agent, || format!("{} is {place}.", agent.name))
}
