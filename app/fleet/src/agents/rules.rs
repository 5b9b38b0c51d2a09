//! Runs the user's rules. Cooldowns and caps are read from the event log, so they outlast a restart.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use bridgeview_api::config::{Action, Rule};
use bridgeview_api::notification::Notification;
use bridgeview_providers::Observation;
use bridgeview_store::{Actor, AgentId, AgentRecord, EventKind, prompt};
use jiff::{SignedDuration, Timestamp};

use super::git_env::git_env;
use super::notify::{Item, notify_command, notify_desktop, run_command};
use super::observe::observe;
use super::prompts::{self, can_take_prompts};
use crate::runtime::{Changes, Context, Service, Timers};

/// A new rule says nothing of agents that ended longer ago.
const MAX_AGE_OF_END: SignedDuration = SignedDuration::from_mins(1);
const CAP_PERIOD: SignedDuration = SignedDuration::from_hours(24);

#[derive(Default)]
pub struct Rules(Timers<AgentId>);

impl Rules {
    fn apply(&mut self, cx: &Context, id: &AgentId) -> Result<()> {
        let due = cx.store.agent(id)?.map(|agent| run(cx, &agent)).transpose()?.flatten();
        self.0.set(id, due.map(|at| cx.clock.instant_of(at)));
        Ok(())
    }
}

impl Service for Rules {
    fn react(&mut self, cx: &Context, changes: &Changes) -> Result<()> {
        if cx.config().rules.is_empty() {
            return Ok(());
        }
        let board = cx.board();
        let mut agents = changes.agents.iter().chain(board.live().filter(|_| changes.config));
        agents.try_for_each(|entry| self.apply(cx, &entry.record.id))
    }

    fn deadline(&self) -> Option<Instant> {
        self.0.next()
    }

    fn tick(&mut self, cx: &Context) -> Result<()> {
        self.0.take_due(cx.now()).iter().try_for_each(|id| self.apply(cx, id))
    }
}

/// Returns when a rule will be due, if nothing changes.
fn run(cx: &Context, agent: &AgentRecord) -> Result<Option<Timestamp>> {
    let now = cx.clock.time();
    if agent.is_launching() || (agent.stage().is_settled() && agent.life.since + MAX_AGE_OF_END < now) {
        return Ok(None);
    }
    let config = cx.config();
    let mut later = Vec::new();
    for rule in config.rules.iter().map(|rule| rule.get_ref()).filter(|rule| rule.is_for(&agent.kind)) {
        let Some(matching_since) = rule.matching_since(&agent.life) else { continue };
        let mut fired = cx.store.times_of_rule(&agent.id, &EventKind::RuleFired, &rule.name)?;
        let mut capped = cx.store.times_of_rule(&agent.id, &EventKind::RuleCapped, &rule.name)?;
        // What was logged before the clock was set back says nothing of a new match.
        for times in [&mut fired, &mut capped] {
            times.retain(|at| *at <= now + MAX_AGE_OF_END || matching_since > now);
        }
        let is_spent =
            fired.iter().chain(&capped).any(|at| at.as_millisecond() >= matching_since.as_millisecond());
        let takes_no_prompt =
            can_take_prompts(cx, agent).is_err() || cx.store.is_prompt_queue_full(&agent.id)?;
        if is_spent || (takes_no_prompt && matches!(rule.action(), Action::Send(_) | Action::Retry)) {
            continue;
        }
        let due =
            fired.last().map_or(matching_since, |last| *last + rule.cooldown).max(matching_since + rule.wait);
        if due > now {
            later.push(due);
        } else if fired.iter().filter(|at| **at + CAP_PERIOD > now).count() >= rule.cap {
            observe(cx, &agent.id, Observation::own(EventKind::RuleCapped, []).detail(Some(&rule.name)))?;
        } else {
            // What it did may have ended the match for the other rules, so they are checked again.
            return cx
                .store
                .acting_as(Actor::Rule { name: rule.name.clone() }, || fire(cx, rule, agent))
                .map(|()| None);
        }
    }
    Ok(later.into_iter().min())
}

fn fire(cx: &Context, rule: &Rule, agent: &AgentRecord) -> Result<()> {
    cx.store.atomically(|| {
        observe(cx, &agent.id, Observation::own(EventKind::RuleFired, []).detail(Some(&rule.name)))?;
        match rule.action() {
            Action::Send(text) => {
                prompts::queue(cx, &agent.id, &prompt::as_plain_text(text)?, None).map(drop)
            }
            Action::Retry => prompts::queue_retry(cx, &agent.id).map(drop),
            Action::Notify(text) => {
                let summary = format!("{}: {}", agent.name, rule.name);
                notify_command(
                    cx,
                    summary.clone(),
                    Some(text.into()),
                    vec![Item::of_rule(cx, &rule.name, agent)],
                );
                notify_desktop(
                    cx,
                    Notification { summary, body: text.into(), has_sound: cx.config().notifications.sound },
                );
                Ok(())
            }
            Action::Run(words) => {
                let env = git_env(cx, agent);
                // A completed agent's worktree is gone.
                let folders = [agent.cwd.as_str(), &agent.project, "/"].map(PathBuf::from);
                let place =
                    move || (folders.into_iter().find(|it| it.is_dir()).unwrap_or_default(), env.get());
                let name = format!("The rule {:?} for {}", rule.name, agent.name);
                run_command(cx, name, words, &Item::of_rule(cx, &rule.name, agent), rule.timeout, place);
                Ok(())
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use bridgeview_store::Stage;
    use bridgeview_store::lifecycle::Fact;

    use super::*;
    use crate::agents::observe::signal;
    use crate::runtime::testing::Rig;
    use crate::runtime::{JobKind, Services};

    #[test]
    fn a_rule_waits_fires_once_for_each_occasion_and_stops_at_its_cap() {
        let mut rig = Rig::new(Services::default().with(Rules::default()));
        rig.configure(
            "[[rules]]\nname = 'nudge'\nstage = 'idle'\nwait = 30\ncooldown = 0\ncap = 2\nnotify = 'Idle'",
        );
        let id = rig.agent(&[]);
        for (before, after) in [(0, 1), (1, 2), (2, 2)] {
            for stage in [Stage::Working, Stage::Idle] {
                signal(&mut rig, &id, &[Fact::Signalled { stage, note: None }]);
            }
            rig.advance(Duration::from_secs(29));
            assert_eq!(rig.running(JobKind::Notify), before);
            rig.advance(Duration::from_secs(2));
            assert_eq!(rig.running(JobKind::Notify), after);
        }
        assert_eq!(rig.count_events(&EventKind::RuleCapped), 1);
    }
}
