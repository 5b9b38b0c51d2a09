//! Tells a person when they are needed: once for a decision, and once for a burst of them.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::Result;
use bridgeview_api::notification;
use bridgeview_api::requests::SetViewedPane;
use bridgeview_store::{Agent, AgentId, Decision, DecisionId, DecisionKind, queue_order};
use rustix::process::{Pid, test_kill_process};

use crate::agents::notify::{Item, notify_command, notify_desktop};
use crate::runtime::{Caller, Changes, Context, Handler, Service};

/// A burst is over when no decision has come for this long, or at the latest after `MAX_BURST`.
const BURST_GAP: Duration = Duration::from_millis(1500);
const MAX_BURST: Duration = Duration::from_secs(6);

#[derive(Default)]
pub struct Notifications {
    /// By a client's pid, the pane that its user is looking at.
    viewed: HashMap<u32, AgentId>,
    /// Those that wait to be announced, each from its creation or from the end of its snooze.
    unannounced: HashMap<DecisionId, Instant>,
    /// The reviews of auto mode's agents whose check still runs. A failure may go back to the agent.
    unchecked: HashSet<DecisionId>,
}

impl Service for Notifications {
    fn react(&mut self, cx: &Context, changes: &Changes) -> Result<()> {
        for decision in &changes.decisions {
            let known = self.unannounced.remove(&decision.id);
            if decision.outcome.is_none() && !decision.is_announced {
                let since = match decision.snoozed_until {
                    Some(until) if until > cx.clock.time() => cx.clock.instant_of(until),
                    _ => known.map_or(cx.now(), |since| since.min(cx.now())),
                };
                self.unannounced.insert(decision.id.clone(), since);
            }
        }
        let board = cx.board();
        self.unchecked.retain(|id| board.decision(id).is_some());
        let checked =
            self.unchecked.extract_if(|id| board.decision(id).is_some_and(|it| !is_unchecked(cx, it)));
        self.unannounced.extend(checked.map(|id| (id, cx.now())));
        if !changes.removed_agents.is_empty() {
            self.unannounced.retain(|id, _| cx.board().decision(id).is_some());
        }
        Ok(())
    }

    fn deadline(&self) -> Option<Instant> {
        let mut times = Vec::from_iter(self.unannounced.values().copied());
        times.sort();
        let first = *times.first()?;
        let last =
            times.into_iter().fold(first, |last, next| if next <= last + BURST_GAP { next } else { last });
        Some((last + BURST_GAP).min(first + MAX_BURST))
    }

    /// Also wakes the snoozed ones whose time has come.
    fn tick(&mut self, cx: &Context) -> Result<()> {
        self.viewed.retain(|client, _| {
            Pid::from_raw(*client as i32).is_some_and(|pid| test_kill_process(pid).is_ok())
        });
        let board = cx.board();
        let due = self.unannounced.extract_if(|_, since| *since <= cx.now());
        let mut due = Vec::from_iter(due.filter_map(|(id, _)| board.decision(&id)));
        self.unchecked.extend(due.extract_if(.., |open| is_unchecked(cx, open)).map(|open| open.id.clone()));
        due.sort_by_key(|decision| queue_order(decision));
        cx.store.atomically(|| due.iter().try_for_each(|open| cx.store.snooze_decision(&open.id, None)))?;
        due.retain(|open| !self.viewed.values().any(|agent| open.is_awaited_by(agent)));
        notification::about(&due, &cx.config().notifications)
            .into_iter()
            .for_each(|notification| notify_desktop(cx, notification));
        if !due.is_empty() {
            let items = due.iter().map(|decision| Item::of_decision(cx, decision)).collect();
            notify_command(cx, notification::title(&due), None, items);
        }
        Ok(())
    }

    fn is_busy(&self) -> bool {
        !self.unannounced.is_empty()
    }
}

fn is_unchecked(cx: &Context, decision: &Decision) -> bool {
    let is_being_checked = |agent: &Agent| {
        agent.auto && agent.task == decision.task && agent.assessment.is_none() && agent.completion.is_none()
    };
    decision.kind == DecisionKind::Review
        && cx.board().agent(&decision.agent_id).is_some_and(is_being_checked)
}

impl Handler for SetViewedPane {
    async fn handle(self, cx: &Context, caller: Caller) -> Result<()> {
        let client = caller.pid.unwrap_or_default();
        let viewed = &mut cx.service::<Notifications>().viewed;
        viewed.remove(&client);
        viewed.extend(self.agent.map(|agent| (client, agent)));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use bridgeview_api::requests::Snooze;
    use bridgeview_store::Request;
    use bridgeview_store::lifecycle::Fact;

    use super::*;
    use crate::runtime::testing::Rig;
    use crate::runtime::{JobKind, Services};

    #[test]
    fn a_burst_is_announced_once_and_a_snoozed_decision_again_at_its_time() {
        let mut rig = Rig::new(Services::default().with(Notifications::default()));
        for _ in 0..3 {
            rig.agent(&[Fact::Requested(Request { key: "k".into(), ..Request::default() }.into())]);
            rig.advance(BURST_GAP / 2);
        }
        assert_eq!(rig.running(JobKind::Notify), 0);
        rig.advance(BURST_GAP);
        assert_eq!(rig.running(JobKind::Notify), 1);
        rig.finish(JobKind::Notify, Ok(()));
        assert!(rig.is_quiet());

        let decision = rig.cx.board().queue()[0].id.clone();
        rig.request(Snooze { decision: decision.clone(), seconds: 600 });
        rig.advance(Duration::from_secs(599));
        assert_eq!(rig.running(JobKind::Notify), 0);
        rig.advance(MAX_BURST);
        assert_eq!(
            (rig.running(JobKind::Notify), rig.cx.board().decision(&decision).unwrap().snoozed_until),
            (1, None)
        );
    }
}
