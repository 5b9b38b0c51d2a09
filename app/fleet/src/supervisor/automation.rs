//! Runs the user's rules. Cooldowns and caps are read from the event log, so they outlast a restart.

use anyhow::Result;
use bridgeview_store::{Actor, AgentRecord, Source};
use jiff::{SignedDuration, Timestamp};

use super::Supervisor;
use super::delivery::{can_take_prompts, queue_prompt, queue_retry};
use super::ingest::store_observation;
use crate::config::{Action, Rule};
use crate::observation::Observation;
use crate::prompt;

const FIRED: &str = "rule fired";
const CAPPED: &str = "rule reached its cap";
/// A new rule says nothing of agents that ended before this.
const OLD_NEWS: SignedDuration = SignedDuration::from_mins(1);
const DAY: SignedDuration = SignedDuration::from_hours(24);

impl Supervisor {
    /// Returns when a rule will be due, if nothing changes.
    pub(super) fn run_rules(&mut self, agent: &AgentRecord) -> Result<Option<Timestamp>> {
        if agent.life.stage().is_settled() && agent.life.since + OLD_NEWS < Timestamp::now() {
            return Ok(None);
        }
        let rules =
            self.config.rules.iter().map(|rule| rule.get_ref()).filter(|rule| rule.is_for(&agent.kind));
        let met: Vec<_> =
            rules.filter_map(|rule| Some((rule.occasion(&agent.life)?, rule.clone()))).collect();
        let (now, mut later) = (Timestamp::now(), Vec::new());
        for (occasion, rule) in met {
            let mut fired = self.store.times_of_rule(&agent.id, FIRED, &rule.name)?;
            let mut capped = self.store.times_of_rule(&agent.id, CAPPED, &rule.name)?;
            // What was logged before the clock was set back says nothing of a new occasion.
            for times in [&mut fired, &mut capped] {
                times.retain(|at| *at <= now + OLD_NEWS || occasion > now);
            }
            let is_spent =
                fired.iter().chain(&capped).any(|at| at.as_millisecond() >= occasion.as_millisecond());
            if is_spent || (!matches!(rule.action(), Action::Notify(_)) && can_take_prompts(agent).is_err()) {
                continue;
            }
            let due = fired.last().map_or(occasion, |last| *last + rule.cooldown).max(occasion + rule.wait);
            if due > now {
                later.push(due);
            } else if fired.iter().filter(|at| **at + DAY > now).count() >= rule.cap {
                self.observe(
                    &agent.id,
                    Observation::new(Source::Process, CAPPED, []).detail(Some(&rule.name)),
                )?;
            } else {
                // What it did may have ended the occasion for the others, which get another turn.
                let actor = Actor::Rule { name: rule.name.clone() };
                return self.acting_as(actor, |supervisor| supervisor.fire(&rule, agent)).map(|()| None);
            }
        }
        Ok(later.into_iter().min())
    }

    fn fire(&mut self, rule: &Rule, agent: &AgentRecord) -> Result<()> {
        self.changed_agents.insert(agent.id.clone());
        self.store.atomically(|| {
            let fired = Observation::new(Source::Process, FIRED, []).detail(Some(&rule.name));
            store_observation(&self.store, self.record(&agent.id)?, fired, Timestamp::now(), None)?;
            match rule.action() {
                Action::Send(text) => {
                    queue_prompt(&self.store, self.record(&agent.id)?, &prompt::as_plain_text(text)?, None)
                        .map(drop)
                }
                Action::Retry => queue_retry(&self.store, self.record(&agent.id)?).map(drop),
                Action::Notify(text) => {
                    self.notify(format!("{}: {}", agent.name, rule.name), text.into());
                    Ok(())
                }
            }
        })
    }
}
