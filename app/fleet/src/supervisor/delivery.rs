//! Types queued prompts, one at a time, when the agent is known to be ready.
//!
//! The holder is asked how the pane looks, all evidence up to that moment is taken in, and the
//! holder then types only if nothing has changed since that look.

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{AgentRecord, Prompt, PromptState, Source, Store};
use bridgeview_terminal::protocol::{Look, ToHolder, Typing};
use bridgeview_terminal::{Connection, socket};
use jiff::Timestamp;
use serde_json::json;

use super::ingest::store_observation;
use super::{Message, RETRY, Supervisor};
use crate::observation::Observation;
use crate::providers::bridge::Order;
use crate::waiter::Verdict;
use crate::{prompt, protocol, providers};

/// The screen lags behind keys, so it says nothing sure about a draft before this.
const ECHO_MILLIS: u64 = 500;

pub(super) fn can_take_prompts(agent: &AgentRecord) -> Result<()> {
    let AgentRecord { name, kind, .. } = agent;
    ensure!(
        agent.details.tmux.is_none(),
        "{name} runs in tmux, where nothing tells when it is ready for a prompt; type in its pane"
    );
    ensure!(
        providers::describe(kind).takes_prompts,
        "{name} is a {kind}, which would run a prompt as a command; type in its pane or use `bridgeview keys`"
    );
    ensure!(!agent.life.stage().is_settled(), "{name} has stopped; resume it first");
    has_pane(agent)
}

pub(super) fn has_pane(agent: &AgentRecord) -> Result<()> {
    ensure!(!agent.details.is_discovered, "{} runs in another terminal; do that there", agent.name);
    Ok(())
}

/// Prompts outlast a CLI that was started by hand, and must never reach its shell.
fn why_not_ready(agent: &AgentRecord) -> Option<&str> {
    agent.life.why_not_ready().or(can_take_prompts(agent).err().map(|_| "no agent runs in its pane"))
}

/// Must run inside a transaction. `text` has been through `prompt::as_plain_text`.
pub(super) fn queue_prompt(
    store: &Store,
    agent: AgentRecord,
    text: &str,
    task: Option<&str>,
) -> Result<Prompt> {
    can_take_prompts(&agent)?;
    let prompt = store.queue_prompt(&agent.id, text, task)?;
    let queued = Observation::new(Source::Process, "prompt queued", [Fact::Expected, Fact::Instructed])
        .detail(Some(format!("prompt {}: {text}", prompt.id)));
    store_observation(store, agent, queued, Timestamp::now(), None)?;
    Ok(prompt)
}

/// Must run inside a transaction. A refused prompt is sent again; after any other failure the model has it.
pub(super) fn queue_retry(store: &Store, agent: AgentRecord) -> Result<Prompt> {
    let is_refused =
        |prompt: &Prompt| Some(prompt.id) == agent.life.refused_prompt && prompt.state == PromptState::Lost;
    let Some(refused) = store.pending_prompts(&agent.id)?.into_iter().find(is_refused) else {
        return queue_prompt(store, agent, prompt::CONTINUE, None);
    };
    store.set_prompt_state(refused.id, PromptState::Cancelled, None)?;
    queue_prompt(store, agent, &refused.text, refused.task.as_deref())
}

impl Supervisor {
    /// Moves an agent's prompts on, and returns them with the reasons why they wait.
    pub(super) fn deliver(&mut self, agent: &AgentRecord) -> Result<Vec<Prompt>> {
        let pending = self.store.pending_prompts(&agent.id)?;
        if pending.is_empty() {
            self.live.entry(agent.id.clone()).and_modify(|live| (live.hold, live.deliver_at) = (None, None));
            return Ok(pending);
        }
        let check_at = self.check_receipts(&agent.id)?;
        let mut prompts = self.store.pending_prompts(&agent.id)?;
        let current = self.record(&agent.id)?;
        let mut reason = why_not_ready(&current);
        if let Some(live) = self.live.get_mut(&agent.id) {
            match next(&prompts) {
                Some(typed) if typed.state == PromptState::Typed => live.deliver_at = check_at,
                Some(prompt) if reason.is_none() && agent.life.is_bridged => {
                    let (id, order) = (prompt.id, Order::Prompt { text: prompt.text.clone() });
                    if !self.order(agent, &order, |store| {
                        Ok(store.set_prompt_state(id, PromptState::Typed, None)?)
                    })? {
                        reason = Some("the agent has not reported that it is ready");
                    }
                }
                Some(_) if reason.is_none() => {
                    reason = live.hold;
                    if live.deliver_at.is_none() {
                        self.look_at(agent);
                    }
                }
                _ => (live.hold, live.deliver_at) = (None, None),
            }
        }
        let first = next(&prompts).map(|prompt| prompt.id);
        for prompt in prompts.iter_mut().filter(|prompt| prompt.state == PromptState::Queued) {
            prompt.reason = reason
                .or((first != Some(prompt.id)).then_some("another prompt comes first"))
                .map(str::to_owned);
        }
        Ok(prompts)
    }

    /// Gives an order to the agent's bridge, if that is listening. `record` is committed first, so
    /// that a crash can lose the order and never repeat it.
    pub(super) fn order(
        &mut self,
        agent: &AgentRecord,
        order: &Order,
        record: impl FnOnce(&Store) -> Result<()>,
    ) -> Result<bool> {
        let Some(key) = &agent.life.listener else { return Ok(false) };
        let listener = socket::connect(&self.home.waiters().join(key));
        let kind = if listener.is_ok() { "sent to its bridge" } else { "its bridge is not listening" };
        self.store.atomically(|| {
            listener.iter().next().map(|_| record(&self.store)).transpose()?;
            store_observation(
                &self.store,
                self.record(&agent.id)?,
                Observation::new(Source::Process, kind, [Fact::Listener(None)]),
                Timestamp::now(),
                None,
            )
        })?;
        self.changed_agents.insert(agent.id.clone());
        let line = protocol::line(&Verdict { version: 1, output: json!(order).to_string(), refusal: None });
        Ok(listener
            .map(|mut listener| tokio::task::spawn_blocking(move || listener.write_all(line.as_bytes())))
            .is_ok())
    }

    /// A task whose prompt is taken back goes back to the ready ones.
    pub(super) fn cancel_prompt(&mut self, id: i64) -> Result<()> {
        self.call_off(&self.store.prompt(id)?.0, |prompt| prompt.id == id)?;
        let (agent, prompt) = self.store.prompt(id)?;
        ensure!(
            prompt.state == PromptState::Queued || prompt.state.has_failed(),
            "prompt {id} is already {}",
            prompt.state
        );
        if let Some(task) = prompt.task {
            return self.end_task(&task, false).map(drop);
        }
        self.store.set_prompt_state(id, PromptState::Cancelled, None)?;
        let mut facts = Vec::from_iter(prompt.state.awaits_receipt().then_some(Fact::ReceiptOverdue(false)));
        facts.extend(next(&self.store.pending_prompts(&agent)?).is_none().then_some(Fact::FollowUpDropped));
        self.observe(
            &agent,
            Observation::new(Source::Process, "prompt cancelled", facts).detail(Some(format!("prompt {id}"))),
        )
    }

    /// A prompt stays queued while it is typed. After this it has either been entered, or never will be.
    pub(super) fn call_off(&mut self, agent: &str, is_wanted: impl Fn(&Prompt) -> bool) -> Result<()> {
        let (agent, prompts) = (self.record(agent)?, self.store.pending_prompts(agent)?);
        if let Some(prompt) =
            next(&prompts).filter(|prompt| prompt.state == PromptState::Queued && is_wanted(prompt))
            && let Ok(mut holder) = Connection::open(&self.home.pane(&agent.id, agent.launch))
        {
            let _ = holder.send(&ToHolder::CallOff(prompt.id)).and_then(|()| holder.look(false));
        }
        self.drain_spool()
    }

    /// A bridge that was killed has left its hook waiting.
    pub(super) fn dismiss_listener(&self, agent: &AgentRecord) {
        let listener =
            agent.life.listener.as_ref().map(|key| socket::connect(&self.home.waiters().join(key)));
        if let Some(Ok(mut listener)) = listener {
            let _ = listener.write_all(protocol::line(&Verdict::default()).as_bytes());
        }
    }

    pub(super) fn look_at(&mut self, agent: &AgentRecord) {
        self.ask_holder(agent, |holder, agent| {
            let look = holder.and_then(|mut holder| holder.look(false).ok());
            Message::Looked { agent, look: look.map(Box::new) }
        });
    }

    /// Talks to the holder off the supervisor's thread, one request an agent at a time.
    fn ask_holder(
        &mut self,
        agent: &AgentRecord,
        talk: impl FnOnce(Option<Connection>, String) -> Message + Send + 'static,
    ) {
        let Some(live) = self.live.get_mut(&agent.id).filter(|live| !live.at_holder) else { return };
        live.at_holder = true;
        let (pane, id, sender) =
            (self.home.pane(&agent.id, agent.launch), agent.id.clone(), self.sender.clone());
        tokio::task::spawn_blocking(move || drop(sender.send(talk(Connection::open(&pane).ok(), id))));
    }

    pub(super) fn looked(&mut self, id: &str, look: Option<&Look>) -> Result<()> {
        self.offered(id)?;
        self.read_live_sessions()?;
        self.check_interrupt(id, look)?;
        self.check_silence(id, look)?;
        let agent = self.record(id)?;
        let prompts = self.store.pending_prompts(id)?;
        let prompt = next(&prompts)
            .filter(|prompt| prompt.state == PromptState::Queued && why_not_ready(&agent).is_none());
        let Some((prompt, live)) = prompt.zip(self.live.get_mut(id)) else { return Ok(()) };
        let typing = match look {
            None => Err("its pane does not answer"),
            Some(look)
                if agent
                    .details
                    .visit
                    .as_ref()
                    .is_some_and(|visit| Some(visit.group) != look.condition.foreground) =>
            {
                Err("it is not in the foreground of its pane")
            }
            Some(look) if look.millis_since_input.is_some_and(|millis| millis < ECHO_MILLIS) => {
                Err("you are typing in the pane")
            }
            Some(look) => providers::of(&agent.kind).typing(&prompt.text, look).map(|typing| Typing {
                id: prompt.id,
                expect: look.condition,
                ..typing
            }),
        };
        live.hold = typing.as_ref().err().copied();
        if let Some(idle) = look.and_then(|look| look.millis_since_input).filter(|_| typing.is_err()) {
            // The longer a draft has lain, the less likely it is to go in the next moment.
            live.deliver_at =
                Some(Instant::now() + Duration::from_millis(idle / 4).clamp(RETRY / 2, RETRY * 5));
        }
        if let Ok(typing) = typing {
            // Refused or not, the spool tells what became of it; an id is never typed twice.
            self.ask_holder(&agent, |holder, agent| {
                let _ = holder.map(|mut holder| holder.type_text(typing));
                Message::Offered { agent }
            });
        }
        Ok(())
    }

    /// The holder has answered. Unless a prompt moves on meanwhile, it is tried again shortly.
    pub(super) fn offered(&mut self, id: &str) -> Result<()> {
        if let Some(live) = self.live.get_mut(id) {
            live.at_holder = false;
            live.deliver_at = Some(Instant::now() + RETRY / 2);
        }
        self.changed_agents.insert(id.into());
        self.drain_spool()
    }
}

/// The prompt that awaits its receipt, or else the oldest that is queued.
fn next(prompts: &[Prompt]) -> Option<&Prompt> {
    let first = |state: PromptState| prompts.iter().find(move |prompt| prompt.state == state);
    first(PromptState::Typed).or_else(|| first(PromptState::Queued))
}
