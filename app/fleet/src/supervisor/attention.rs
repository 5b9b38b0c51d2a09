//! Tells the desktop when a person is needed: once for a decision, and once for a burst of them.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use bridgeview_store::{AgentId, DecisionId, DecisionKind, DecisionRecord};
use rustix::process::{Pid, test_kill_process};

use super::{Supervisor, instant_of};
use crate::notification;

/// A burst is over when no decision has come for this long, or at the latest after the second.
const LULL: Duration = Duration::from_millis(1500);
const LONGEST_BURST: Duration = Duration::from_secs(6);

#[derive(Default)]
pub struct Attention {
    /// By a client's pid, the pane that its user is looking at.
    beheld: HashMap<u32, AgentId>,
    /// Those that wait to be announced, and since when.
    unannounced: HashMap<DecisionId, Instant>,
}

impl Attention {
    pub fn behold(&mut self, client: u32, agent: Option<AgentId>) {
        self.beheld.remove(&client);
        self.beheld.extend(agent.map(|agent| (client, agent)));
    }

    pub fn follow(&mut self, open: &[DecisionRecord]) {
        let now = Instant::now();
        let since = |open: &DecisionRecord| match open.snoozed_until {
            Some(until) if until > jiff::Timestamp::now() => instant_of(until),
            _ => self.unannounced.get(&open.id).map_or(now, |since| now.min(*since)),
        };
        self.unannounced =
            open.iter().filter(|open| !open.is_announced).map(|open| (open.id, since(open))).collect();
    }

    pub fn deadline(&self) -> Option<Instant> {
        let mut times: Vec<_> = self.unannounced.values().copied().collect();
        times.sort();
        let first = *times.first()?;
        let last = times.into_iter().fold(first, |last, next| if next <= last + LULL { next } else { last });
        Some((last + LULL).min(first + LONGEST_BURST))
    }
}

impl Supervisor {
    pub(super) fn snooze(&mut self, id: DecisionId, seconds: u32) -> Result<()> {
        let agent = self.store.open_decision(id)?.agent;
        self.tasks_changed |= agent.is_none();
        self.changed_agents.extend(agent);
        let until = (seconds > 0).then(|| jiff::Timestamp::now() + Duration::from_secs(seconds.into()));
        Ok(self.store.snooze_decision(id, until)?)
    }

    /// Also wakes the snoozed ones whose time has come.
    pub(super) fn announce_decisions(&mut self) -> Result<()> {
        let (now, attention) = (Instant::now(), &mut self.attention);
        if attention.deadline().is_none_or(|at| at > now) {
            return Ok(());
        }
        attention.beheld.retain(|client, _| {
            Pid::from_raw(*client as i32).is_some_and(|pid| test_kill_process(pid).is_ok())
        });
        let due: HashMap<_, _> = attention.unannounced.extract_if(|_, since| *since <= now).collect();
        let mut news: Vec<_> =
            self.published.decisions.iter().filter(|open| due.contains_key(&open.id)).collect();
        self.store
            .atomically(|| news.iter().try_for_each(|open| self.store.snooze_decision(open.id, None)))?;
        for open in &news {
            if open.kind == DecisionKind::Proposal {
                self.tasks_changed = true;
            } else {
                self.changed_agents.insert(open.agent_id.clone());
            }
        }
        news.retain(|open| !attention.beheld.values().any(|agent| open.is_awaited_by(agent)));
        notification::announce(&news, &self.config.notifications);
        Ok(())
    }

    pub(super) fn notify(&self, summary: String, body: String) {
        notification::send(summary, body, self.config.notifications.sound);
    }
}
