//! Keeps the usage ledger and the accounts' quotas, and publishes the day's cost.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use bridgeview_api::payloads::UsageReport;
use bridgeview_api::requests::GetUsage;
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::usage::{Spending, UsageStatus, day_of};
use bridgeview_store::{AgentId, AgentRecord, TaskId};
use jiff::Timestamp;
use jiff::civil::Date;

use super::observe::amend;
use crate::runtime::{Caller, Changes, Context, Handler, JobKind, Service, Timers};

/// A CLI may report the end of a request before it has written it to its transcript.
const TRANSCRIPT_DELAY: Duration = Duration::from_secs(1);

/// For a fact that is about to be applied, in the same transaction.
pub(super) fn record(cx: &Context, agent: &AgentRecord, fact: &Fact, at: Timestamp) -> Result<()> {
    match fact {
        Fact::Spent(spending) => cx.store.add_spending(agent, spending, at)?,
        Fact::SessionCost(total) => {
            let cost = agent.life.counted_cost.map(|counted| total - counted);
            cx.store.add_spending(agent, &Spending { cost, ..Spending::default() }, at)?
        }
        // An idle session repeats what it last heard, which may be older than another session's report.
        Fact::Quota(windows) if agent.life.quota != *windows => cx.store.save_quota(agent, windows)?,
        _ => {}
    }
    Ok(())
}

#[derive(Default)]
pub struct Ledger {
    /// The cost of all days before this one.
    earlier_cost: Option<(Date, f64)>,
    reads: Timers<AgentId>,
    reading: HashSet<AgentId>,
    /// For each agent whose transcript is counted, its cost and its task when a read was last planned.
    planned: HashMap<AgentId, (Option<f64>, Option<TaskId>)>,
}

impl Service for Ledger {
    fn react(&mut self, cx: &Context, changes: &Changes) -> Result<()> {
        changes.removed_agents.iter().for_each(|id| _ = self.planned.remove(id));
        let config = cx.config();
        for agent in changes.agents.iter().map(|entry| &entry.record) {
            let life = &agent.life;
            let is_counted = config.registry.get(&agent.kind).transcript_usage().is_some()
                && life.transcript.is_some()
                && life.session_began != Timestamp::default();
            let has_spent = agent.details.counted_turn != life.last_worked
                || self.planned.get(&agent.id).map_or(life.is_busy(), |(cost, _)| *cost != life.counted_cost);
            if is_counted && has_spent && !self.reads.is_set(&agent.id) {
                self.planned.insert(agent.id.clone(), (life.counted_cost, agent.task.clone()));
                self.reads.start(&agent.id, cx.now() + TRANSCRIPT_DELAY);
            }
        }
        if changes.usage { self.publish(cx) } else { Ok(()) }
    }

    fn deadline(&self) -> Option<Instant> {
        self.reads.next()
    }

    fn tick(&mut self, cx: &Context) -> Result<()> {
        for id in self.reads.take_due(cx.now()) {
            if !self.reading.insert(id.clone()) {
                self.reads.start(&id, cx.now() + TRANSCRIPT_DELAY);
                continue;
            }
            let task = self.planned.get(&id).and_then(|(_, task)| task.clone());
            cx.spawn(async move |cx| {
                let counted = count_transcript(cx, &id, task).await;
                cx.service::<Self>().reading.remove(&id);
                counted
            });
        }
        Ok(())
    }

    fn is_busy(&self) -> bool {
        self.reads.next().is_some()
    }
}

impl Ledger {
    fn publish(&mut self, cx: &Context) -> Result<()> {
        let today = day_of(cx.clock.time());
        let earlier = match self.earlier_cost.filter(|(day, _)| *day == today) {
            Some((_, cost)) => cost,
            None => self.earlier_cost.insert((today, cx.store.cost_before(today)?)).1,
        };
        let status = cx.store.usage_status()?;
        *cx.usage() = UsageStatus { total_cost: earlier + status.day_cost.unwrap_or(0.0), ..status };
        Ok(())
    }
}

/// `task` is the one that the agent had when it spent the tokens. It may have ended since.
async fn count_transcript(cx: &Context, id: &AgentId, task: Option<TaskId>) -> Result<()> {
    let Some(agent) = cx.store.agent(id)? else { return Ok(()) };
    let registry = cx.config().registry.clone();
    let kind = agent.kind.clone();
    let transcript = agent.life.transcript.clone().map(PathBuf::from);
    let mut cursors = agent.details.counted_transcripts.clone();
    let read = move |_: &_| match registry.get(&kind).transcript_usage().zip(transcript) {
        Some((usage, transcript)) => Ok((usage.read_spending(&transcript, &mut cursors)?, cursors)),
        None => Ok((Vec::new(), cursors)),
    };
    let (spent, cursors) = cx.run(JobKind::Files, read).await.unwrap_or_else(|error| {
        tracing::warn!("cannot count the tokens of {}: {error:#}", agent.name);
        (Vec::new(), agent.details.counted_transcripts.clone())
    });
    if cx.store.agent(id)?.is_none() {
        return Ok(());
    }
    let agent = AgentRecord { task: task.or(agent.task), ..agent };
    cx.store.atomically(|| {
        for (at, spending) in spent.iter().filter(|(at, _)| *at >= agent.life.session_began) {
            cx.store.add_spending(&agent, spending, *at)?;
        }
        amend(cx, id, |details| {
            details.counted_transcripts = cursors;
            details.counted_turn = agent.life.last_worked;
        })
    })
}

impl Handler for GetUsage {
    async fn handle(self, cx: &Context, _: Caller) -> Result<UsageReport> {
        let mut quotas = cx.usage().quotas.clone();
        let now = cx.clock.time();
        quotas.iter_mut().for_each(|quota| quota.windows = quota.current_windows(now).cloned().collect());
        quotas.retain(|quota| !quota.windows.is_empty());
        Ok(UsageReport { rows: cx.query(move |store| Ok(store.usage(self.days)?)).await?, quotas })
    }
}
