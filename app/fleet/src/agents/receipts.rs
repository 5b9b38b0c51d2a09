//! Looks for the receipt of a prompt that was typed or sent, and gives up when it is overdue.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use bridgeview_providers::Observation;
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{AgentId, AgentRecord, EventKind, Prompt, PromptState, Source};

use super::ingest::drain_spool;
use super::observe::{is_quoted, may_get_receipt, observe};
use crate::runtime::{Changes, Context, JobKind, Service, Timers};

const RECEIPT_TIMEOUT: Duration = Duration::from_secs(15);
const TRANSCRIPT_POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Receipts {
    checks: Timers<AgentId>,
    /// For each check that runs, whether its agent has changed since it began.
    checking: HashMap<AgentId, bool>,
}

impl Service for Receipts {
    fn react(&mut self, cx: &Context, changes: &Changes) -> Result<()> {
        for entry in &changes.agents {
            if entry.view.prompts.iter().any(|prompt| may_get_receipt(&entry.record, prompt)) {
                self.start_check(cx, entry.record.id.clone());
            } else {
                self.checks.set(&entry.record.id, None);
            }
        }
        Ok(())
    }

    fn deadline(&self) -> Option<Instant> {
        self.checks.next()
    }

    fn tick(&mut self, cx: &Context) -> Result<()> {
        self.checks.take_due(cx.now()).into_iter().for_each(|id| self.start_check(cx, id));
        Ok(())
    }
}

impl Receipts {
    fn start_check(&mut self, cx: &Context, id: AgentId) {
        if let Some(has_changed) = self.checking.get_mut(&id) {
            *has_changed = true;
            return;
        }
        self.checking.insert(id.clone(), false);
        cx.spawn(async move |cx| {
            let next = check(cx, &id).await;
            let mut receipts = cx.service::<Self>();
            let has_changed = receipts.checking.remove(&id) == Some(true);
            next.map(|next| receipts.checks.set(&id, has_changed.then(|| cx.now()).or(next)))
        });
    }
}

fn awaiting_receipt(cx: &Context, id: &AgentId) -> Result<Option<(AgentRecord, Prompt)>> {
    let Some(agent) = cx.store.agent(id)? else { return Ok(None) };
    let prompt = cx.store.pending_prompts(id)?.into_iter().rfind(|prompt| may_get_receipt(&agent, prompt));
    Ok(prompt.map(|prompt| (agent, prompt)))
}

/// Returns when to check again.
async fn check(cx: &Context, id: &AgentId) -> Result<Option<Instant>> {
    let Some((agent, prompt)) = awaiting_receipt(cx, id)? else { return Ok(None) };
    let found = find_in_transcript(cx, &agent, &prompt).await?;
    let is_same = |(_, still): &(AgentRecord, Prompt)| still.id == prompt.id;
    let Some((agent, prompt)) = awaiting_receipt(cx, id)?.filter(is_same) else { return Ok(None) };
    if let Some(fact) = found {
        let kind =
            if fact == Fact::PromptTaken { EventKind::PromptInTranscript } else { EventKind::PromptBlocked };
        return observe(cx, id, Observation::new(Source::Transcript, kind, [fact])).map(|()| None);
    }
    let life = &agent.life;
    // Either way, since the clock may have been set back.
    let is_overdue = cx.clock.time().duration_since(prompt.changed_at).unsigned_abs() >= RECEIPT_TIMEOUT;
    match prompt.state {
        PromptState::Typed if is_overdue && life.may_delay_receipt() => {
            cx.store.set_prompt_state(&prompt.id, PromptState::Typed, None)?;
            Ok(None)
        }
        PromptState::Typed if is_overdue => cx.store.atomically(|| {
            let reason = "it was typed, and the agent gave no receipt; look at the pane";
            cx.store.set_prompt_state(&prompt.id, PromptState::Unconfirmed, Some(reason))?;
            observe(cx, id, Observation::own(EventKind::NoReceipt, [Fact::ReceiptOverdue(true)]))
                .map(|()| None)
        }),
        PromptState::Typed if !life.is_bridged && (life.cli_home.is_some() || life.transcript.is_some()) => {
            Ok(Some(cx.now() + TRANSCRIPT_POLL_INTERVAL))
        }
        PromptState::Typed => Ok(Some(cx.clock.instant_of(prompt.changed_at + RECEIPT_TIMEOUT))),
        _ => Ok(None),
    }
}

async fn find_in_transcript(cx: &Context, agent: &AgentRecord, prompt: &Prompt) -> Result<Option<Fact>> {
    let life = &agent.life;
    // Once another prompt has been typed, the transcript's new records are that one's.
    let is_last_typed = prompt.state != PromptState::Unconfirmed
        || prompt.changed_at >= life.typed_at
        || is_quoted(agent, prompt);
    let Some(transcript) =
        life.transcript.as_ref().filter(|_| !life.is_bridged && is_last_typed).map(PathBuf::from)
    else {
        return Ok(None);
    };
    let registry = cx.config().registry.clone();
    let kind = agent.kind.clone();
    let text = prompt.text.clone();
    let typed_at = life.typed_at;
    let found = cx
        .run(JobKind::Files, move |_| {
            Ok(registry.get(&kind).prompts().find_receipt(&transcript, &text, typed_at))
        })
        .await?;
    // The hooks that came before these records must be applied first.
    drain_spool(cx).map(|()| found)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agents::{Recorder, prompts};
    use crate::runtime::Services;
    use crate::runtime::testing::Rig;

    fn with_typed_prompt(facts: &[Fact]) -> (Rig, AgentId) {
        let mut rig = Rig::new(Services::default().with(Recorder::default()).with(Receipts::default()));
        let id = rig.agent(facts);
        rig.turn(|cx| {
            Ok(cx.store.set_prompt_state(
                &prompts::queue(cx, &id, "Go", None)?.id,
                PromptState::Typed,
                None,
            )?)
        });
        (rig, id)
    }

    #[test]
    fn a_prompt_with_no_receipt_is_unconfirmed_after_the_time_out() {
        let (mut rig, id) = with_typed_prompt(&[Fact::Ready]);
        rig.advance(RECEIPT_TIMEOUT - Duration::from_millis(1));
        assert_eq!(rig.view(&id).prompts[0].state, PromptState::Typed);
        rig.advance(Duration::from_millis(1));
        assert_eq!(rig.view(&id).prompts[0].state, PromptState::Unconfirmed);
        assert!(rig.is_quiet());
    }

    #[test]
    fn the_transcript_is_read_until_it_has_the_prompt() {
        let (mut rig, id) =
            with_typed_prompt(&[Fact::Session { id: "s".into(), transcript: Some("/t".into()) }]);
        rig.finish(JobKind::Files, Ok(None::<Fact>));
        rig.advance(TRANSCRIPT_POLL_INTERVAL);
        rig.finish(JobKind::Files, Ok(Some(Fact::PromptTaken)));
        assert!(rig.view(&id).prompts.is_empty() && rig.is_quiet());
        assert_eq!(rig.count_events(&EventKind::PromptDelivered), 1);
    }
}
