//! Tells the lifecycle when evidence that it has waited for has not come.

use std::time::Instant;

use anyhow::Result;
use bridgeview_providers::Observation;
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{AgentId, AgentRecord, EventKind};

use super::observe::observe;
use crate::runtime::{Changes, Context, Service, Timers};

#[derive(Default)]
pub struct LifecycleTimers(Timers<AgentId>);

impl LifecycleTimers {
    fn schedule(&mut self, cx: &Context, agent: &AgentRecord) {
        let due = agent.life.deadline(cx.clock.time()).filter(|_| !agent.life.stage().is_settled());
        self.0.set(&agent.id, due.map(|at| cx.clock.instant_of(at)));
    }
}

impl Service for LifecycleTimers {
    fn react(&mut self, cx: &Context, changes: &Changes) -> Result<()> {
        changes.agents.iter().for_each(|entry| self.schedule(cx, &entry.record));
        Ok(())
    }

    fn deadline(&self) -> Option<Instant> {
        self.0.next()
    }

    fn tick(&mut self, cx: &Context) -> Result<()> {
        let time = cx.clock.time();
        for id in self.0.take_due(cx.now()) {
            match cx.store.agent(&id)? {
                Some(agent) if agent.life.deadline(time).is_some_and(|at| at <= time) => {
                    observe(cx, &id, Observation::own(EventKind::TimerFired, [Fact::Tick]))?
                }
                Some(agent) => self.schedule(cx, &agent),
                None => {}
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use bridgeview_store::lifecycle::Status;
    use bridgeview_store::{DecisionKind, Stage};

    use super::*;
    use crate::runtime::Services;
    use crate::runtime::testing::Rig;

    #[test]
    fn a_dialog_that_no_hook_explains_reaches_the_queue_after_a_while() {
        let mut rig = Rig::new(Services::default().with(LifecycleTimers::default()));
        let dialog =
            Status::Blocked { kind: DecisionKind::Permission, text: "Allow?".into(), announced: true };
        let id = rig.agent(&[Fact::Ready, Fact::Status(Status::Busy { doing: None }), Fact::Status(dialog)]);
        assert_ne!(rig.view(&id).stage, Stage::NeedsInput);
        rig.advance(Duration::from_secs(2));
        assert_eq!(rig.view(&id).stage, Stage::NeedsInput);
        assert!(rig.is_quiet());
    }
}
