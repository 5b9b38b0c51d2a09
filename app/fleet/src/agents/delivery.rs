//! Delivers queued prompts, one at a time, when the agent is known to be ready.
//!
//! The holder is asked for a snapshot of the pane, all evidence up to that moment is taken in, and
//! the holder then types only if nothing has changed since the snapshot.

use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::Result;
use bridgeview_api::protocol;
use bridgeview_providers::bridge::Order;
use bridgeview_providers::{Hold, Observation};
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{AgentId, AgentRecord, EventKind, Prompt, PromptState};
use bridgeview_terminal::protocol::{PaneSnapshot, ToHolder, Typing};
use serde_json::json;

use super::ingest::drain_spool;
use super::observe::observe;
use super::prompts::can_take_prompts;
use super::{panes, turns};
use crate::runtime::{Changes, Context, JobKind, Service, Timers, next_prompt};
use crate::waiter::{self, Verdict};

/// The screen lags behind keys, so it says nothing sure about a draft before this.
const ECHO_MILLIS: u64 = 500;
const MIN_RETRY_DELAY: Duration = Duration::from_millis(500);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Delivery {
    retries: Timers<AgentId>,
    attempting: HashSet<AgentId>,
    /// Why the last attempt typed nothing.
    holds: HashMap<AgentId, Hold>,
}

impl Service for Delivery {
    fn react(&mut self, cx: &Context, changes: &Changes) -> Result<()> {
        changes.removed_agents.iter().for_each(|id| self.reset(id));
        changes.agents.iter().try_for_each(|entry| self.advance(cx, &entry.record, &entry.view.prompts))
    }

    fn deadline(&self) -> Option<Instant> {
        self.retries.next()
    }

    fn tick(&mut self, cx: &Context) -> Result<()> {
        self.retries.take_due(cx.now()).iter().try_for_each(|id| self.advance_stored(cx, id))
    }
}

impl Delivery {
    fn reset(&mut self, id: &AgentId) {
        self.retries.set(id, None);
        self.holds.remove(id);
    }

    fn advance_stored(&mut self, cx: &Context, id: &AgentId) -> Result<()> {
        cx.store.agent(id)?.map_or(Ok(()), |agent| self.advance(cx, &agent, &cx.store.pending_prompts(id)?))
    }

    fn advance(&mut self, cx: &Context, agent: &AgentRecord, prompts: &[Prompt]) -> Result<()> {
        let id = agent.id.clone();
        let mut reason = why_not_ready(cx, agent).filter(|_| !prompts.is_empty());
        if reason.is_some() || next_queued(prompts).is_none() {
            self.reset(&id);
        } else if agent.life.is_bridged && agent.life.listener.is_none() {
            reason = Some("the agent has not reported that it is ready");
        } else {
            reason = self.holds.get(&id).copied();
            if !self.retries.is_set(&id) && self.attempting.insert(id.clone()) {
                cx.spawn(async move |cx| {
                    let outcome = attempt(cx, &id).await;
                    cx.service::<Self>().attempted(cx, &id, outcome)
                });
            }
        }
        cx.annotate(&agent.id, |known| known.hold = reason.map(Into::into));
        Ok(())
    }

    fn attempted(&mut self, cx: &Context, id: &AgentId, outcome: Result<Attempt>) -> Result<()> {
        self.attempting.remove(id);
        self.reset(id);
        let Attempt { hold, retry_delay } = outcome?;
        self.holds.extend(hold.map(|hold| (id.clone(), hold)));
        self.retries.set(id, retry_delay.map(|delay| cx.now() + delay));
        self.advance_stored(cx, id)
    }
}

#[derive(Default)]
struct Attempt {
    hold: Option<Hold>,
    /// Unless the prompt moves on meanwhile.
    retry_delay: Option<Duration>,
}

fn next_queued(prompts: &[Prompt]) -> Option<&Prompt> {
    next_prompt(prompts).filter(|prompt| prompt.state == PromptState::Queued)
}

/// Prompts outlast a CLI that was typed in a shell pane, and must never reach that shell.
fn why_not_ready<'a>(cx: &Context, agent: &'a AgentRecord) -> Option<&'a str> {
    let launching = agent.is_launching().then_some("its launch has not ended");
    launching
        .or(agent.life.why_not_ready())
        .or(can_take_prompts(cx, agent).err().map(|_| "no agent runs in its pane"))
}

/// The prompt to deliver now, with the record that says so.
fn deliverable(cx: &Context, id: &AgentId) -> Result<Option<(AgentRecord, Prompt)>> {
    let agent = cx.store.agent(id)?.filter(|agent| why_not_ready(cx, agent).is_none());
    Ok(agent.zip(next_queued(&cx.store.pending_prompts(id)?).cloned()))
}

async fn attempt(cx: &Context, id: &AgentId) -> Result<Attempt> {
    turns::until_saved(cx, id).await;
    let Some((before, prompt)) = deliverable(cx, id)? else { return Ok(Attempt::default()) };
    // Only the interface knows slash commands, so they are typed even where there is a bridge.
    let goes_by_bridge = |agent: &AgentRecord, prompt: &Prompt| agent.life.is_bridged && !prompt.is_command();
    if goes_by_bridge(&before, &prompt) {
        let commit = || match deliverable(cx, id)? {
            Some((_, still)) if still.id == prompt.id => {
                Ok(cx.store.set_prompt_state(&prompt.id, PromptState::Typed, None).map(|()| true)?)
            }
            _ => Ok(false),
        };
        return send_order(cx, &before, &Order::Prompt { text: prompt.text.clone() }, commit)
            .await
            .map(|_| Attempt::default());
    }
    let pane = panes::snapshot(cx, &before).await?;
    let is_unchanged = |(agent, prompt): &(AgentRecord, Prompt)| {
        agent.launch == before.launch && !goes_by_bridge(agent, prompt)
    };
    let Some((agent, prompt)) = deliverable(cx, id)?.filter(is_unchanged) else {
        return Ok(Attempt::default());
    };
    match typing(cx, &agent, &prompt, pane.as_ref()) {
        Ok(typing) => {
            // Refused or not, the spool tells what became of it, and an id is never typed twice.
            let _ = panes::with_holder(cx, &agent, |mut holder| holder.type_text(typing)).await;
            Ok(Attempt { hold: None, retry_delay: Some(MIN_RETRY_DELAY) })
        }
        Err(hold) => {
            // The longer a draft has lain, the less likely it is to go in the next moment.
            let idle = Duration::from_millis(pane.and_then(|pane| pane.millis_since_input).unwrap_or(0));
            Ok(Attempt {
                hold: Some(hold),
                retry_delay: Some((idle / 4).clamp(MIN_RETRY_DELAY, MAX_RETRY_DELAY)),
            })
        }
    }
}

fn typing(
    cx: &Context,
    agent: &AgentRecord,
    prompt: &Prompt,
    pane: Option<&PaneSnapshot>,
) -> Result<Typing, Hold> {
    let pane = pane.ok_or("its pane does not answer")?;
    if agent.details.hosting.shell_job().is_some_and(|job| Some(job.group) != pane.condition.foreground) {
        return Err("it is not in the foreground of its pane");
    }
    if pane.millis_since_input.is_some_and(|millis| millis < ECHO_MILLIS) {
        return Err("you are typing in the pane");
    }
    let typing = cx.config().registry.get(&agent.kind).prompts().typing(&prompt.text, pane)?;
    Ok(Typing { id: prompt.id.number(), expect: pane.condition, ..typing })
}

/// Gives an order to the agent's bridge, and returns whether it did. `commit` says whether the order
/// still holds. It is committed first, so that a crash can lose the order and never repeat it.
pub(super) async fn send_order(
    cx: &Context,
    agent: &AgentRecord,
    order: &Order,
    commit: impl FnOnce() -> Result<bool>,
) -> Result<bool> {
    let Some(key) = &agent.life.listener else { return Ok(false) };
    let path = cx.home.waiters().join(key);
    let listener = cx.run(JobKind::Socket, move |_| waiter::connect(&path)).await?;
    let is_sent = cx.store.atomically(|| {
        let is_current =
            cx.store.agent(&agent.id)?.is_some_and(|now| now.life.listener == agent.life.listener);
        if !is_current || (listener.is_some() && !commit()?) {
            return Ok(false);
        }
        let kind = if listener.is_some() { EventKind::SentToBridge } else { EventKind::BridgeNotListening };
        observe(cx, &agent.id, Observation::own(kind, [Fact::Listener(None)])).map(|()| listener.is_some())
    })?;
    if let Some(mut listener) = listener.filter(|_| is_sent) {
        let line = protocol::line(&Verdict { version: 1, output: json!(order).to_string(), refusal: None });
        if let Err(error) = cx.run(JobKind::Sync, move |_| Ok(listener.write_all(line.as_bytes())?)).await {
            // The lack of a receipt shows it to the user.
            tracing::warn!("cannot send an order to the bridge of {}: {error:#}", agent.name);
        }
    }
    Ok(is_sent)
}

/// A prompt stays queued while it is typed. After this it has either been entered, or never will be.
pub async fn cancel_typing(cx: &Context, id: &AgentId, is_wanted: impl Fn(&Prompt) -> bool) -> Result<()> {
    let agent = cx.record(id)?;
    if let Some(prompt) = next_queued(&cx.store.pending_prompts(id)?).filter(|prompt| is_wanted(prompt)) {
        let cancel = ToHolder::CancelTyping(prompt.id.number());
        // The snapshot shows that the holder has read the message. One that cannot be reached types nothing.
        let _ = panes::with_holder(cx, &agent, move |mut holder| {
            holder.send(&cancel).and_then(|()| holder.snapshot(false))
        })
        .await;
    }
    drain_spool(cx)
}

#[cfg(test)]
mod tests {
    use bridgeview_store::Stage;

    use super::*;
    use crate::agents::observe::signal;
    use crate::agents::session_files::SessionFiles;
    use crate::agents::{Recorder, prompts};
    use crate::runtime::Services;
    use crate::runtime::testing::Rig;

    fn stage(stage: Stage) -> [Fact; 1] {
        [Fact::Signalled { stage, note: None }]
    }

    fn with_queued_prompt(facts: &[Fact]) -> (Rig, AgentId) {
        let mut rig = Rig::new(
            Services::default()
                .with(Recorder::default())
                .with(SessionFiles::default())
                .with(turns::Turns::default())
                .with(Delivery::default()),
        );
        let id = rig.agent(facts);
        rig.turn(|cx| prompts::queue(cx, &id, "Go", None).map(drop));
        (rig, id)
    }

    #[test]
    fn nothing_is_typed_if_the_agent_went_to_work_while_its_pane_was_read() {
        let (mut rig, id) = with_queued_prompt(&stage(Stage::Idle));
        signal(&mut rig, &id, &stage(Stage::Working));
        rig.finish(JobKind::Holder, Ok(PaneSnapshot::default()));
        assert!(rig.running(JobKind::Holder) == 0 && rig.is_quiet());

        signal(&mut rig, &id, &stage(Stage::Idle));
        rig.finish(JobKind::Holder, Ok(PaneSnapshot::default()));
        assert_eq!(rig.running(JobKind::Holder), 1, "it is being typed");
    }

    #[test]
    fn a_draft_holds_the_prompt_and_the_pane_is_read_again_later() {
        let (mut rig, id) = with_queued_prompt(&stage(Stage::Idle));
        let draft =
            PaneSnapshot { unfinished_line: true, millis_since_input: Some(8000), ..Default::default() };
        rig.finish(JobKind::Holder, Ok(draft));
        assert_eq!(rig.view(&id).prompts[0].reason.as_deref(), Some("you have an unsent draft in the pane"));
        rig.advance(Duration::from_millis(1999));
        assert_eq!(rig.running(JobKind::Holder), 0);
        rig.advance(Duration::from_millis(1));
        assert_eq!(rig.running(JobKind::Holder), 1);
    }

    #[test]
    fn the_queue_has_a_limit() {
        let (rig, id) = with_queued_prompt(&stage(Stage::Working));
        let refusal = std::iter::repeat_with(|| prompts::queue(&rig.cx, &id, "More", None))
            .take(200)
            .find_map(Result::err);
        assert!(refusal.unwrap().to_string().contains("100 queued prompts"));
        assert_eq!(rig.cx.store.pending_prompts(&id).unwrap().len(), 100);
    }
}
