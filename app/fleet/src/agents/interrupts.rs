//! Ends a turn, and sees an interrupt of which no hook tells.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bridgeview_api::requests::Interrupt;
use bridgeview_providers::Observation;
use bridgeview_providers::bridge::Order;
use bridgeview_store::lifecycle::{Fact, Life};
use bridgeview_store::{Agent, AgentId, AgentRecord, EventKind, Source, Stage};
use bridgeview_terminal::input::Input;
use bridgeview_terminal::protocol::ToHolder;

use super::delivery::send_order;
use super::observe::observe;
use super::panes;
use super::prompts::has_pane;
use crate::runtime::{Caller, Changes, Context, Handler, Service, Timers};

const INTERRUPT_TIMEOUT: Duration = Duration::from_secs(10);
const CHECK_INTERVAL: Duration = Duration::from_millis(500);
const CHECKS: u8 = 4;

/// After an interrupt key, looks at the screen a few times. Each timer has the number of checks that are left.
#[derive(Default)]
pub struct Interrupts(Timers<(AgentId, u8)>);

impl Service for Interrupts {
    fn react(&mut self, cx: &Context, changes: &Changes) -> Result<()> {
        for event in changes.events.iter().filter(|event| event.kind == EventKind::InterruptKey) {
            event
                .agent_id
                .iter()
                .for_each(|id| self.0.set(&(id.clone(), CHECKS), Some(cx.now() + CHECK_INTERVAL)));
        }
        Ok(())
    }

    fn deadline(&self) -> Option<Instant> {
        self.0.next()
    }

    fn tick(&mut self, cx: &Context) -> Result<()> {
        for (id, checks) in self.0.take_due(cx.now()) {
            cx.spawn(async move |cx| {
                if is_still_unclear(cx, &id).await? && checks > 1 {
                    cx.service::<Self>().0.set(&(id, checks - 1), Some(cx.now() + CHECK_INTERVAL));
                }
                Ok(())
            });
        }
        Ok(())
    }
}

async fn is_still_unclear(cx: &Context, id: &AgentId) -> Result<bool> {
    let needs_screen = |agent: &AgentRecord| {
        !agent.life.reports_in_terminal && matches!(agent.stage(), Stage::Working | Stage::NeedsInput)
    };
    let Some(agent) = cx.store.agent(id)?.filter(needs_screen) else { return Ok(false) };
    let pane = panes::snapshot(cx, &agent).await?;
    let Some(agent) = cx.store.agent(id)?.filter(needs_screen) else { return Ok(false) };
    if pane.is_some_and(|pane| cx.config().registry.get(&agent.kind).interrupts().is_at_prompt(&pane.screen))
    {
        return observe(
            cx,
            id,
            Observation::new(Source::Screen, EventKind::BackAtPrompt, [Fact::Interrupted]),
        )
        .map(|()| false);
    }
    Ok(true)
}

impl Handler for Interrupt {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Agent> {
        let agent = cx.store.find_agent(&self.agent)?;
        let AgentRecord { id, name, life, .. } = &agent;
        let stage = agent.stage();
        ensure!(
            life.is_busy() && !stage.is_settled(),
            "{name} has no turn to interrupt; its stage is {stage}"
        );
        has_pane(&agent)?;
        let config = cx.config();
        let provider = config.registry.get(&agent.kind);
        if life.is_bridged && provider.interrupts().bridge_interrupts(life) {
            interrupt_through_bridge(cx, &agent).await?;
        } else {
            let key = ToHolder::Input(Input::Key(provider.interrupts().interrupt_key()));
            panes::with_holder(cx, &agent, move |mut holder| holder.send(&key)).await?;
        }
        ensure!(
            until_turn_ends_or(cx, &agent, INTERRUPT_TIMEOUT, |_| false).await,
            "{name} was told to stop, and is still working after {} s; look at its pane",
            INTERRUPT_TIMEOUT.as_secs()
        );
        cx.view(id).await
    }
}

/// A bridge starts a new listener after each order, so an interrupt right after a prompt may find none.
async fn interrupt_through_bridge(cx: &Context, agent: &AgentRecord) -> Result<()> {
    let deadline = cx.now() + INTERRUPT_TIMEOUT;
    // An order that came after its turn would end the next one.
    let is_same_turn = || Ok(!has_turn_ended(agent, &cx.record(&agent.id)?));
    loop {
        let timeout = deadline.saturating_duration_since(cx.now());
        ensure!(
            until_turn_ends_or(cx, agent, timeout, |life| life.listener.is_some()).await,
            "{} has not listened for an interrupt in {} s; look at its pane",
            agent.name,
            INTERRUPT_TIMEOUT.as_secs()
        );
        if !is_same_turn()? || send_order(cx, &cx.record(&agent.id)?, &Order::Interrupt, is_same_turn).await?
        {
            return Ok(());
        }
    }
}

fn has_turn_ended(before: &AgentRecord, now: &AgentRecord) -> bool {
    !now.life.is_busy() || now.life.last_worked != before.life.last_worked || now.stage().is_settled()
}

/// Returns false on a time-out.
async fn until_turn_ends_or(
    cx: &Context,
    agent: &AgentRecord,
    timeout: Duration,
    holds: fn(&Life) -> bool,
) -> bool {
    let before = agent.clone();
    cx.until(Some(timeout), move |cx| {
        cx.board()
            .entry(&before.id)
            .is_none_or(|now| has_turn_ended(&before, &now.record) || holds(&now.record.life))
    })
    .await
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;

    use super::*;
    use crate::agents::Recorder;
    use crate::agents::observe::signal;
    use crate::agents::session_files::SessionFiles;
    use crate::runtime::testing::Rig;
    use crate::runtime::{JobKind, Services};

    fn with_working_agent() -> (Rig, AgentId) {
        let mut rig = Rig::new(
            Services::default()
                .with(Recorder::default())
                .with(SessionFiles::default())
                .with(Interrupts::default()),
        );
        let id = rig.agent(&[Fact::Signalled { stage: Stage::Working, note: None }]);
        (rig, id)
    }

    #[test]
    fn an_interrupt_succeeds_only_once_the_turn_has_ended() {
        let (mut rig, id) = with_working_agent();
        let ignored = rig.request(Interrupt { agent: (&id).into() });
        rig.finish(JobKind::Holder, Ok(()));
        rig.advance(INTERRUPT_TIMEOUT);
        assert!(ignored.take().unwrap().unwrap_err().to_string().contains("still working"));

        let obeyed = rig.request(Interrupt { agent: (&id).into() });
        rig.finish(JobKind::Holder, Ok(()));
        assert!(obeyed.borrow().is_none());
        signal(&mut rig, &id, &[Fact::Signalled { stage: Stage::Idle, note: None }]);
        assert_eq!(obeyed.take().unwrap().unwrap().stage, Stage::Idle);
    }

    #[test]
    fn an_interrupt_waits_for_the_bridge_to_listen() {
        let (mut rig, id) = with_working_agent();
        signal(&mut rig, &id, &[Fact::Listener(None)]);
        let unheard = rig.request(Interrupt { agent: (&id).into() });
        rig.advance(INTERRUPT_TIMEOUT);
        assert!(unheard.take().unwrap().unwrap_err().to_string().contains("has not listened"));

        let heard = rig.request(Interrupt { agent: (&id).into() });
        signal(&mut rig, &id, &[Fact::Listener(Some("gone".into()))]);
        rig.finish(JobKind::Socket, Ok(None::<UnixStream>));
        signal(&mut rig, &id, &[Fact::Listener(Some("new".into()))]);
        let (ours, bridge) = UnixStream::pair().unwrap();
        rig.finish(JobKind::Socket, Ok(Some(ours)));
        rig.work(JobKind::Sync);
        assert!(std::io::read_to_string(bridge).unwrap().contains("interrupt"));
        signal(&mut rig, &id, &[Fact::Signalled { stage: Stage::Idle, note: None }]);
        assert_eq!(heard.take().unwrap().unwrap().stage, Stage::Idle);
    }

    #[test]
    fn an_interrupt_that_waited_leaves_the_next_turn_alone() {
        let (mut rig, id) = with_working_agent();
        signal(&mut rig, &id, &[Fact::Listener(Some("first".into()))]);
        let reply = rig.request(Interrupt { agent: (&id).into() });
        rig.advance(CHECK_INTERVAL);
        signal(
            &mut rig,
            &id,
            &[Stage::Idle, Stage::Working].map(|stage| Fact::Signalled { stage, note: None }),
        );
        let (ours, bridge) = UnixStream::pair().unwrap();
        rig.finish(JobKind::Socket, Ok(Some(ours)));
        assert_eq!(reply.take().unwrap().unwrap().stage, Stage::Working);
        assert_eq!(std::io::read_to_string(bridge).unwrap(), "");
    }

    #[test]
    fn the_screen_is_checked_a_few_times_after_an_interrupt_key() {
        let (mut rig, id) = with_working_agent();
        rig.turn(|cx| observe(cx, &id, Observation::new(Source::Terminal, EventKind::InterruptKey, [])));
        for _ in 0..CHECKS {
            rig.advance(CHECK_INTERVAL);
            rig.finish(JobKind::Holder, Ok(bridgeview_terminal::protocol::PaneSnapshot::default()));
        }
        assert!(rig.is_quiet());
    }
}
