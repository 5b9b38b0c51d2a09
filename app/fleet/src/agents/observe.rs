//! The one way in which an agent's record changes: facts are applied, and logged as one event.

use anyhow::Result;
use bridgeview_providers::{Observation, bridge, contains_prompt};
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{AgentId, AgentRecord, Details, Event, EventKind, Prompt, PromptState, Source};
use jiff::Timestamp;

use super::usage;
use crate::runtime::Context;

pub fn observe(cx: &Context, id: &AgentId, observation: Observation) -> Result<()> {
    save_with(cx, cx.record(id)?, observation)
}

/// For a record that the caller has just read and changed.
pub fn save_with(cx: &Context, agent: AgentRecord, observation: Observation) -> Result<()> {
    cx.store.atomically(|| store_observation(cx, agent, observation, cx.clock.time(), None))
}

/// For a change that is not worth a line in the log.
pub fn amend(cx: &Context, id: &AgentId, change: impl FnOnce(&mut Details)) -> Result<()> {
    let mut agent = cx.record(id)?;
    change(&mut agent.details);
    Ok(cx.store.save_agent(&agent)?)
}

/// Must run inside a transaction.
pub(super) fn store_observation(
    cx: &Context,
    mut agent: AgentRecord,
    observation: Observation,
    at: Timestamp,
    spool_file: Option<&str>,
) -> Result<()> {
    let store = &cx.store;
    let Observation { source, kind, detail, facts } = observation;
    let pending = store.pending_prompts(&agent.id)?;
    let PromptEvidence { quoted, received, refused } =
        PromptEvidence::find(cx, &agent, &pending, &facts, source);
    // A task starts before its turn does, so a quote need not wait for its proof.
    let begun = quoted.or(received.filter(|prompt| !is_quoted(&agent, prompt)));
    let task = begun.and_then(|prompt| prompt.task.clone());
    agent.task = task.clone().or(agent.task);
    let started = task.map(|task| Fact::TaskStarted { task });
    let confirmed = received.map(|_| Fact::ReceiptOverdue(false));
    if let Some((prompt, reason)) = refused {
        store.set_prompt_state(&prompt.id, PromptState::Lost, Some(reason))?;
        prompt.task.iter().for_each(|task| agent.life.forget_task(task));
    }
    for fact in started.iter().chain(&facts).chain(&confirmed) {
        usage::record(cx, &agent, fact, at)?;
        agent.life.apply(fact, source, at);
    }
    if agent.life.is_asleep() {
        (agent.pid, agent.holder_pid) = (None, None);
    }
    if let Some((prompt, _)) = refused {
        agent.life.refused_prompt = Some(prompt.id.clone());
    }
    if received.is_some()
        || refused.is_some()
        || facts.iter().any(|fact| matches!(fact, Fact::Prompted { .. }))
    {
        agent.life.quoted_prompt = quoted.map(|prompt| prompt.id.clone());
    }
    if agent.life.stage().is_settled() || agent.life.is_asleep() {
        lose_typed_prompts(cx, &agent.id)?;
    }
    store.save_agent(&agent)?;
    store.sync_decisions(&agent.id, &agent.life.open_requests(), at)?;
    let actor = if source == Source::Process { store.actor() } else { agent.actor() };
    let stage = Some(agent.life.stage());
    let event = Event {
        at,
        kind,
        detail,
        source: Some(source),
        stage,
        task: agent.task,
        agent_id: Some(agent.id),
        ..Event::default()
    };
    store.acting_as(actor, || store.log(&event, spool_file))?;
    if let Some(prompt) = received {
        store.set_prompt_state(&prompt.id, PromptState::Delivered, None)?;
        let detail = Some(format!("prompt {}", prompt.id));
        store.log(&Event { kind: EventKind::PromptDelivered, detail, ..event }, None)?;
    }
    Ok(())
}

/// What the pane's next program says is no receipt for what this one was told.
pub fn lose_typed_prompts(cx: &Context, agent: &AgentId) -> Result<()> {
    for prompt in cx.store.pending_prompts(agent)?.iter().filter(|prompt| prompt.state.awaits_receipt()) {
        cx.store.set_prompt_state(
            &prompt.id,
            PromptState::Lost,
            Some("the agent ended before it gave a receipt"),
        )?;
    }
    Ok(())
}

/// What one observation says of an agent's pending prompts.
struct PromptEvidence<'a> {
    /// Our hook has seen it. The user's hooks run beside ours, and may still block it.
    quoted: Option<&'a Prompt>,
    received: Option<&'a Prompt>,
    refused: Option<(&'a Prompt, &'a str)>,
}

impl<'a> PromptEvidence<'a> {
    fn find(
        cx: &Context,
        agent: &AgentRecord,
        pending: &'a [Prompt],
        facts: &'a [Fact],
        source: Source,
    ) -> Self {
        let config = cx.config();
        let latest = |holds: &dyn Fn(&Fact, &Prompt) -> bool| {
            let mut typed = pending.iter().rev().filter(|prompt| prompt.state != PromptState::Queued);
            typed.find(|prompt| facts.iter().any(|fact| holds(fact, prompt)))
        };
        let is_receipt = |fact: &Fact, prompt: &Prompt| match fact {
            Fact::PromptTaken => may_get_receipt(agent, prompt),
            // Output flows whether or not the program has taken the prompt.
            _ if source == Source::Screen => false,
            _ if agent.life.is_bridged => bridge::is_receipt(fact, &prompt.text),
            Fact::ToolStarted { .. }
            | Fact::Requested(_)
            | Fact::TurnEnded { .. }
            | Fact::TurnFailed { .. }
                if is_quoted(agent, prompt) =>
            {
                true
            }
            _ => config.registry.get(&agent.kind).prompts().is_receipt(fact, prompt),
        };
        let is_quote = |fact: &Fact, prompt: &Prompt| {
            !agent.life.is_bridged
                && matches!(fact, Fact::Prompted { text } if contains_prompt(text, &prompt.text))
        };
        let refusal = facts.iter().find_map(|fact| match fact {
            Fact::PromptRefused(reason) => Some(reason.as_str()),
            _ => None,
        });
        Self {
            quoted: latest(&is_quote),
            received: latest(&is_receipt),
            refused: latest(&|_, prompt| may_get_receipt(agent, prompt)).zip(refusal),
        }
    }
}

pub(super) fn is_quoted(agent: &AgentRecord, prompt: &Prompt) -> bool {
    agent.life.quoted_prompt.as_ref() == Some(&prompt.id)
}

/// A prompt that was left in the input box may get one again once a person submits it.
pub(super) fn may_get_receipt(agent: &AgentRecord, prompt: &Prompt) -> bool {
    prompt.state.awaits_receipt() || is_quoted(agent, prompt)
}

/// For tests of services: evidence that comes from the agent itself.
#[cfg(test)]
pub fn signal(rig: &mut crate::runtime::testing::Rig, id: &AgentId, facts: &[Fact]) {
    rig.turn(|cx| observe(cx, id, Observation::new(Source::Signal, EventKind::Other("test".into()), facts)));
}
