//! Flags a working agent that has given no sign for long.

use std::time::{Duration, Instant};

use anyhow::Result;
use bridgeview_providers::Observation;
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{AgentId, EventKind, Stage};

use super::external::WITHOUT_HOOKS;
use super::observe::observe;
use super::panes;
use crate::runtime::{Changes, Context, Entry, Service, Timers};

#[derive(Default)]
pub struct Silence(Timers<AgentId>);

impl Silence {
    fn schedule(&mut self, cx: &Context, entry: &Entry) {
        let limit = cx.config().supervisor.silent_after;
        if entry.view.stage == Stage::Working
            && !limit.is_zero()
            && entry.record.details.hosting != WITHOUT_HOOKS
        {
            self.0.start(&entry.record.id, cx.now() + limit);
        } else {
            self.0.set(&entry.record.id, None);
        }
    }
}

impl Service for Silence {
    fn react(&mut self, cx: &Context, changes: &Changes) -> Result<()> {
        changes.active_agents().chain(&changes.removed_agents).for_each(|id| self.0.set(id, None));
        if changes.config {
            self.0 = Timers::default();
            cx.board().live().for_each(|entry| self.schedule(cx, entry));
        }
        changes.agents.iter().for_each(|entry| self.schedule(cx, entry));
        Ok(())
    }

    fn deadline(&self) -> Option<Instant> {
        self.0.next()
    }

    fn tick(&mut self, cx: &Context) -> Result<()> {
        for id in self.0.take_due(cx.now()) {
            // A sign of life during the check moves this timer, which is how the check learns of it.
            let next = cx.now() + cx.config().supervisor.silent_after;
            self.0.set(&id, Some(next));
            cx.spawn(async move |cx| check(cx, &id, next).await);
        }
        Ok(())
    }
}

/// Output counts only where there are no hooks: a spinner turns on while a request hangs.
async fn check(cx: &Context, id: &AgentId, timer: Instant) -> Result<()> {
    let Some(agent) = cx.store.agent(id)? else { return Ok(()) };
    let pane = panes::snapshot(cx, &agent).await?;
    cx.published().await;
    if cx.service::<Silence>().0.get(id) != Some(timer) {
        return Ok(());
    }
    let life = cx.record(id)?.life;
    let limit = cx.config().supervisor.silent_after;
    let quiet = pane.and_then(|pane| pane.millis_since_output).map(Duration::from_millis);
    let left = quiet.filter(|_| !life.hooked).and_then(|quiet| limit.checked_sub(quiet));
    cx.service::<Silence>().0.set(id, Some(cx.now() + left.unwrap_or(limit)));
    if left.is_none() == life.is_silent() {
        return Ok(());
    }
    let kind = if left.is_none() { EventKind::GoneSilent } else { EventKind::PrintingAgain };
    observe(cx, id, Observation::own(kind, [Fact::Silent(left.is_none())]))
}

#[cfg(test)]
mod tests {
    use bridgeview_terminal::protocol::PaneSnapshot;

    use super::*;
    use crate::agents::Recorder;
    use crate::agents::observe::signal;
    use crate::agents::session_files::SessionFiles;
    use crate::runtime::testing::Rig;
    use crate::runtime::{JobKind, Services};

    #[test]
    fn each_sign_of_life_and_all_output_put_the_flag_off() {
        let mut rig = Rig::new(
            Services::default()
                .with(Recorder::default())
                .with(SessionFiles::default())
                .with(Silence::default()),
        );
        rig.configure("[supervisor]\nsilent_after = 60");
        let working = [Fact::Signalled { stage: Stage::Working, note: None }];
        let id = rig.agent(&working);
        rig.advance(Duration::from_secs(59));
        signal(&mut rig, &id, &working);
        rig.advance(Duration::from_secs(59));
        assert_eq!(rig.running(JobKind::Holder), 0);

        for (after, quiet_for, is_silent) in [(1, 20, false), (40, 61, true)] {
            rig.advance(Duration::from_secs(after));
            rig.finish(
                JobKind::Holder,
                Ok(PaneSnapshot { millis_since_output: Some(quiet_for * 1000), ..Default::default() }),
            );
            assert_eq!(rig.view(&id).silent, is_silent);
        }
    }
}
