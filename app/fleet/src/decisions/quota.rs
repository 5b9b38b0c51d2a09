//! Retries a turn that has run out of quota, once the account's limit has been reset.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use bridgeview_api::requests::ContinueAfterReset;
use bridgeview_providers::Observation;
use bridgeview_store::{
    Actor, Agent, AgentId, AgentRecord, Answer, DecisionId, DecisionKind, DecisionRecord, EventKind,
    Shortage, Stage,
};
use jiff::Timestamp;

use super::answers::answer_agent;
use crate::agents::observe::{amend, observe};
use crate::agents::prompts::{can_take_prompts, close_failure_menu};
use crate::runtime::{Caller, Changes, Context, Handler, Service, Timers};
use crate::work::is_auto_mode_on;

/// A CLI may round its last report down.
const EXHAUSTED_PERCENT: f32 = 99.0;
/// The provider's clock may be behind ours.
const RESET_MARGIN: Duration = Duration::from_secs(5);
/// For each stop in a row with no known reset, in minutes. A brief rate limit and an empty balance read alike.
const BLIND_DELAYS: [u64; 5] = [1, 4, 15, 60, 240];
/// A person is told of the stop once this many such retries have failed.
const QUIET_RETRIES: usize = 2;
/// Timers stand still while the machine is suspended, so a long wait is checked against the clock this often.
const MAX_WAIT: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct QuotaRetries {
    timers: Timers<AgentId>,
    /// How often each agent has been retried since it last finished a turn.
    retries: HashMap<AgentId, usize>,
    /// The stop for which each agent's menu was last closed.
    closed_menus: HashMap<AgentId, DecisionId>,
}

impl Service for QuotaRetries {
    fn react(&mut self, cx: &Context, changes: &Changes) -> Result<()> {
        for id in changes.ended_agents() {
            self.retries.remove(id);
            self.closed_menus.remove(id);
        }
        let board = cx.board();
        for entry in changes.agents.iter().chain(board.live().filter(|_| changes.usage || changes.projects)) {
            if entry.view.stage == Stage::Review {
                self.retries.remove(&entry.view.id);
            }
            if entry.view.short_of == Some(Shortage::Quota) || entry.view.continues_at.is_some() {
                self.follow(cx, &entry.record.id)?;
            }
        }
        Ok(())
    }

    fn deadline(&self) -> Option<Instant> {
        self.timers.next()
    }

    fn tick(&mut self, cx: &Context) -> Result<()> {
        self.timers.take_due(cx.now()).iter().try_for_each(|id| self.follow(cx, id))
    }
}

/// The open decision about a turn that has failed for lack of quota.
fn quota_stop(cx: &Context, agent: &AgentRecord) -> Result<Option<DecisionRecord>> {
    let is_stopped = agent.life.shortage() == Some(Shortage::Quota) && can_take_prompts(cx, agent).is_ok();
    let failure = agent.life.failure().filter(|_| is_stopped);
    let is_it = |open: &DecisionRecord| {
        open.request.kind == DecisionKind::Error && Some(&*open.request.text) == failure
    };
    Ok(cx.store.open_decisions_of(Some(&agent.id))?.into_iter().find(is_it))
}

fn known_reset(cx: &Context, agent: &AgentRecord, stop: &DecisionRecord) -> Result<Option<Timestamp>> {
    let mut quota = cx.store.quota_of(agent)?.unwrap_or_default();
    // Once the limit has been reset, another session's report no longer has it.
    quota.windows.extend(agent.life.quota.iter().cloned());
    let window = quota.window_at(EXHAUSTED_PERCENT, stop.created_at);
    Ok(window.and_then(|window| window.resets_at.checked_add(RESET_MARGIN).ok()))
}

impl QuotaRetries {
    fn follow(&mut self, cx: &Context, id: &AgentId) -> Result<()> {
        self.timers.set(id, None);
        let Some(agent) = cx.store.agent(id)? else { return Ok(()) };
        let stop = quota_stop(cx, &agent)?;
        let planned = agent.details.quota_retry.clone();
        if planned.as_ref().is_some_and(|(decision, _)| stop.as_ref().is_none_or(|stop| stop.id != *decision))
        {
            return amend(cx, id, |details| details.quota_retry = None);
        }
        let Some(stop) = stop else { return Ok(()) };
        // Claude Code reports the time of the reset only once its menu has closed.
        if planned.is_some()
            && agent.life.has_open_dialog()
            && self.closed_menus.insert(id.clone(), stop.id.clone()).as_ref() != Some(&stop.id)
        {
            let agent = agent.clone();
            cx.spawn(async move |cx| close_failure_menu(cx, &agent).await);
        }
        let reset = known_reset(cx, &agent, &stop)?;
        match planned {
            None if agent.details.is_auto && is_auto_mode_on(cx, &agent.project) => {
                self.plan(cx, &agent, &stop)
            }
            None => Ok(()),
            // The report of the limit may come after the failure.
            Some((_, at)) if reset.is_some_and(|reset| reset != at) => self.plan(cx, &agent, &stop),
            Some((_, at)) if at > cx.clock.time() => {
                self.timers.set(id, Some(cx.clock.instant_of(at).min(cx.now() + MAX_WAIT)));
                Ok(())
            }
            Some(_) => {
                *self.retries.entry(id.clone()).or_default() += 1;
                let retry =
                    || cx.store.atomically(|| answer_agent(cx, &stop.id, id, &stop.request, Answer::Allow));
                cx.store.acting_as(Actor::Rule { name: "quota reset".into() }, retry)
            }
        }
    }

    /// The decision stays in the queue, snoozed, so that a person can still do something else about it.
    fn plan(&self, cx: &Context, agent: &AgentRecord, stop: &DecisionRecord) -> Result<()> {
        let retries = self.retries.get(&agent.id).copied().unwrap_or(0);
        let reset = known_reset(cx, agent, stop)?;
        let blind_delay = Duration::from_mins(BLIND_DELAYS[retries.min(BLIND_DELAYS.len() - 1)]);
        let at = reset.unwrap_or(cx.clock.time() + blind_delay);
        cx.store.atomically(|| {
            if reset.is_some() || retries < QUIET_RETRIES {
                cx.store.snooze_decision(&stop.id, Some(at))?;
            }
            amend(cx, &agent.id, |details| details.quota_retry = Some((stop.id.clone(), at)))?;
            observe(
                cx,
                &agent.id,
                Observation::own(EventKind::WaitsForQuota, []).detail(Some(format!("until {at:.0}"))),
            )
        })
    }
}

impl Handler for ContinueAfterReset {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Agent> {
        let not_quota = || format!("decision {} is no turn that has run out of quota", self.decision);
        let agent = cx.record(&cx.store.open_decision(&self.decision)?.agent.with_context(not_quota)?)?;
        let stop = quota_stop(cx, &agent)?.filter(|stop| stop.id == self.decision).with_context(not_quota)?;
        cx.service::<QuotaRetries>().plan(cx, &agent, &stop)?;
        cx.view(&agent.id).await
    }
}
