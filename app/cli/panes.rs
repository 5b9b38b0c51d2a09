//! Commands that read or type into a pane, and commands that an agent runs inside its own pane.

use std::io::ErrorKind;

use anyhow::{Context as _, Result, ensure};
use bridgeview_api::requests::{Attend, GetAgent, Wake};
use bridgeview_fleet::roles::Identity;
use bridgeview_store::evidence::ReviewHints;
use bridgeview_store::{Agent, AgentRef, Stage};
use bridgeview_terminal::Connection;
use bridgeview_terminal::input::{Input, KeyPress};
use bridgeview_terminal::protocol::ToHolder;
use serde_json::json;

use crate::output::{print_json, warn};
use crate::{Context, agents};

pub fn screen(context: &Context, agent: AgentRef, history: bool) -> Result<()> {
    let agent = until_launched(context, context.request(GetAgent { agent })?)?;
    let last = context.endpoint.pane(&agent.id, agent.launch).screen(history);
    let last = last.with_context(|| {
        format!("{} left no screen: its holder was killed or does not answer", agent.name)
    })?;
    let text = if history { last.history } else { last.screen.text() };
    let size = last.screen.head.size;
    context.output.show(
        &json!({ "agent": agent.name, "text": text, "columns": size.columns, "rows": size.rows }),
        || text.clone(),
    )
}

/// An agent is listed from the start of its launch, before it has a pane.
fn until_launched(context: &Context, agent: Agent) -> Result<Agent> {
    let Some(step) = agent.launching.filter(|_| !agent.asleep) else { return Ok(agent) };
    warn(&format!("waiting for {} to start: {}", agent.name, step.label().to_lowercase()));
    agents::follow(context, &agent.id, |agent| agent.launching.is_none())
        .with_context(|| format!("{} did not start", agent.name))?;
    context.request(GetAgent { agent: (&agent.id).into() })
}

/// Returns once the agent takes keys, for its prompt or for a start-up dialog.
fn until_awake(context: &Context, agent: Agent) -> Result<Agent> {
    if !(agent.asleep || agent.waking) {
        return Ok(agent);
    }
    warn(&format!("waking {}", agent.name));
    context.request(Wake { agent: (&agent.id).into() })?;
    agents::follow(context, &agent.id, |agent| !agent.waking || agent.stage == Stage::NeedsInput)?;
    context.request(GetAgent { agent: (&agent.id).into() })
}

/// Connects to the agent's pane, and tells the supervisor that a person is using it.
pub fn attend(context: &Context, agent: AgentRef) -> Result<(Agent, Connection)> {
    let agent = until_launched(context, until_awake(context, context.request(Attend { agent })?)?)?;
    ensure!(
        !agent.stage.is_settled(),
        "{} has stopped; `bridgeview resume {}` starts it again",
        agent.name,
        agent.id
    );
    let holder = context
        .endpoint
        .pane(&agent.id, agent.launch)
        .connect()
        .with_context(|| format!("cannot reach the pane of {}", agent.name))?;
    Ok((agent, holder))
}

pub fn keys(context: &Context, agent: AgentRef, text: Option<String>, keys: Vec<KeyPress>) -> Result<()> {
    let (agent, mut holder) = attend(context, agent)?;
    for input in text.map(Input::Text).into_iter().chain(keys.into_iter().map(Input::Key)) {
        holder.send(&ToHolder::Input(input))?;
    }
    // A snapshot reply confirms that the holder has received the keys. No reply comes if the keys made the
    // child exit.
    if let Err(error) = holder.snapshot(false) {
        let timed_out = matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut);
        ensure!(!timed_out, "the pane of {} does not answer, and gets the keys once it does", agent.name);
        // A lost link looks the same as a pane that has ended.
        let is_confirmed = context.endpoint.host.is_none()
            || context.request(GetAgent { agent: (&agent.id).into() }).is_ok();
        ensure!(is_confirmed, "not confirmed: the link was lost; check whether the keys arrived");
    }
    print_if_json(context, &agent)
}

pub fn signal(context: &Context, stage: Stage, note: Option<String>, hints: ReviewHints) -> Result<()> {
    Identity::of_this_process(context.home())?.signal(stage, note, hints)?;
    print_if_json(context, &json!({ "stage": stage }))
}

pub fn whoami(context: &Context) -> Result<()> {
    let agent = context.request(GetAgent { agent: context.identity()? })?;
    context.output.show(&agent, || agent.name.clone())
}

/// Prints `value` with `--json`, and nothing otherwise.
fn print_if_json(context: &Context, value: &impl serde::Serialize) -> Result<()> {
    if context.output.json { print_json(&serde_json::to_string(value)?) } else { Ok(()) }
}
