//! Ends a turn, and sees an interrupt of which no hook tells.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{AgentRecord, Source, Stage};
use bridgeview_terminal::Connection;
use bridgeview_terminal::protocol::{Input, Look, ToHolder};

use super::Supervisor;
use super::delivery::has_pane;
use super::errands::Reply;
use crate::observation::Observation;
use crate::providers;
use crate::providers::bridge::Order;

const INTERRUPT_TIMEOUT: Duration = Duration::from_secs(10);
const INTERRUPT_DELAY: Duration = Duration::from_millis(500);
const INTERRUPT_CHECKS: u8 = 4;

impl Supervisor {
    /// Ends the turn, as Esc or Ctrl+C in the pane would, and replies once it has ended.
    pub(super) fn interrupt(&mut self, agent: AgentRecord) -> Result<Reply> {
        let (name, stage) = (&agent.name, agent.life.stage());
        ensure!(agent.life.is_busy() && !stage.is_settled(), "{name} is {stage}, with no turn to interrupt");
        has_pane(&agent)?;
        let provider = providers::of(&agent.kind);
        if agent.life.is_bridged && provider.bridge_interrupts(&agent.life) {
            ensure!(
                self.order(&agent, &Order::Interrupt, |_| Ok(()))?,
                "{name} is not listening just now; try again"
            );
        } else {
            let key = ToHolder::Input(Input::Key(provider.interrupt_key(&agent.kind, &self.config)));
            Connection::open(&self.home.pane(&agent.id, agent.launch))?.send(&key)?;
        }
        // The sender is dropped when the turn ends, or the agent does.
        let (sender, ended) = mpsc::channel();
        self.live
            .entry(agent.id.clone())
            .and_modify(|live| live.interrupts.push((agent.life.last_worked, sender)));
        let AgentRecord { id, name, .. } = agent;
        let wait = move || {
            ensure!(
                ended.recv_timeout(INTERRUPT_TIMEOUT) != Err(RecvTimeoutError::Timeout),
                "{name} was told to stop, and is still working after {} s; look at its pane",
                INTERRUPT_TIMEOUT.as_secs()
            );
            Ok(())
        };
        Reply::later(wait, move |supervisor, ()| supervisor.current(&id))
    }

    pub(super) fn suspect_interrupt(&mut self, id: &str) {
        if let Some(live) = self.live.get_mut(id) {
            live.interrupt_check = Some((Instant::now() + INTERRUPT_DELAY, INTERRUPT_CHECKS));
        }
    }

    pub(super) fn check_interrupt(&mut self, id: &str, look: Option<&Look>) -> Result<()> {
        let (now, agent) = (Instant::now(), self.record(id)?);
        let Some(live) = self.live.get_mut(id) else { return Ok(()) };
        let Some((_, checks)) = live.interrupt_check.take_if(|(at, _)| *at <= now) else { return Ok(()) };
        if agent.life.reports_in_terminal || !matches!(agent.life.stage(), Stage::Working | Stage::NeedsInput)
        {
            return Ok(());
        }
        let provider = providers::of(&agent.kind);
        if look.is_some_and(|look| provider.is_at_prompt(&look.screen)) {
            return self
                .observe(id, Observation::new(Source::Screen, "back at its prompt", [Fact::Interrupted]));
        }
        live.interrupt_check = (checks > 1).then(|| (now + INTERRUPT_DELAY, checks - 1));
        Ok(())
    }
}
