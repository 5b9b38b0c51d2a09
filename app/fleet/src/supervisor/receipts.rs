//! Decides whether a prompt that was typed or sent has reached the model.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{AgentRecord, Prompt, PromptState, Source, Stage};
use bridgeview_terminal::Pids;
use jiff::Timestamp;

use super::{Supervisor, instant_of};
use crate::observation::Observation;
use crate::providers::bridge;
use crate::{ancestry, providers};

const RECEIPT_TIMEOUT: Duration = Duration::from_secs(15);
const TRANSCRIPT_POLL: Duration = Duration::from_millis(100);

/// What one observation says of an agent's pending prompts.
pub(super) struct PromptNews<'a> {
    /// Our hook has seen it. The user's hooks run beside ours, and may still block it.
    pub quoted: Option<&'a Prompt>,
    pub received: Option<&'a Prompt>,
    pub refused: Option<(&'a Prompt, &'a str)>,
}

impl<'a> PromptNews<'a> {
    pub fn find(agent: &AgentRecord, pending: &'a [Prompt], facts: &'a [Fact], source: Source) -> Self {
        let life = &agent.life;
        let latest = |holds: &dyn Fn(&Fact, &Prompt) -> bool| {
            let mut typed = pending.iter().rev().filter(|prompt| prompt.state != PromptState::Queued);
            typed.find(|prompt| facts.iter().any(|fact| holds(fact, prompt)))
        };
        let is_receipt = |fact: &Fact, prompt: &Prompt| match fact {
            Fact::PromptTaken => is_open(agent, prompt),
            // Output flows whether or not the program has taken the prompt.
            _ if source == Source::Screen => false,
            _ if life.is_bridged => bridge::is_receipt(fact, &prompt.text),
            Fact::ToolStarted { .. }
            | Fact::Requested(_)
            | Fact::TurnEnded { .. }
            | Fact::TurnFailed { .. }
                if life.quoted_prompt == Some(prompt.id) =>
            {
                true
            }
            _ => providers::of(&agent.kind).is_receipt(fact, prompt),
        };
        let is_quote = |fact: &Fact, prompt: &Prompt| {
            !life.is_bridged
                && matches!(fact, Fact::Prompted { text } if providers::quotes(text, &prompt.text))
        };
        let refusal = facts.iter().find_map(|fact| match fact {
            Fact::PromptRefused(reason) => Some(reason.as_str()),
            _ => None,
        });
        Self {
            quoted: latest(&is_quote),
            received: latest(&is_receipt),
            refused: latest(&|_, prompt| is_open(agent, prompt)).zip(refusal),
        }
    }
}

/// A prompt that was left in the input box is open again once a person submits it.
fn is_open(agent: &AgentRecord, prompt: &Prompt) -> bool {
    prompt.state.awaits_receipt() || agent.life.quoted_prompt == Some(prompt.id)
}

impl Supervisor {
    /// With no hooks, only the CLI's own files tell which session it has open.
    pub(super) fn find_session(&mut self, agent: &AgentRecord) -> Result<()> {
        let life = &agent.life;
        let is_needed = !life.hooked && life.stage() != Stage::Starting && !life.stage().is_settled();
        let Some((cli_home, (holder, child))) =
            life.cli_home.as_ref().zip(agent.holder_pid.zip(agent.pid)).filter(|_| is_needed)
        else {
            return Ok(());
        };
        let is_its_process =
            |pid| ancestry::is_inside(pid, &Vec::from_iter(ancestry::lineage(pid)), Pids { holder, child });
        let mut facts = providers::of(&agent.kind).find_session(cli_home, &is_its_process);
        facts.retain(|fact| match fact {
            Fact::Session { id, transcript } => {
                life.session_id.as_ref() != Some(id) || life.transcript != *transcript
            }
            Fact::EnteredWorktree(path) => !life.cli_worktrees.contains(path),
            _ => true,
        });
        if facts.is_empty() {
            return Ok(());
        }
        self.observe(&agent.id, Observation::new(Source::Transcript, "session found", facts))
    }

    /// Settles what can be settled about typed prompts. Returns when to look again.
    pub(super) fn check_receipts(&mut self, id: &str) -> Result<Option<Instant>> {
        let agent = self.record(id)?;
        let pending = self.store.pending_prompts(id)?;
        let Some(prompt) = pending.iter().rfind(|prompt| is_open(&agent, prompt)) else { return Ok(None) };
        let life = &agent.life;
        // Once another prompt has been typed, the transcript's new records are that one's.
        let is_last_typed = prompt.state != PromptState::Unconfirmed
            || prompt.changed_at >= life.typed_at
            || life.quoted_prompt == Some(prompt.id);
        let transcript = life.transcript.as_ref().filter(|_| !life.is_bridged && is_last_typed);
        let provider = providers::of(&agent.kind);
        if let Some(fact) =
            transcript.and_then(|it| provider.find_receipt(Path::new(it), &prompt.text, life.typed_at))
        {
            let kind = if fact == Fact::PromptTaken { "prompt in its transcript" } else { "prompt blocked" };
            // The hooks that came before these records must be applied first.
            self.drain_spool()?;
            if self.store.pending_prompts(id)?.iter().any(|still| still.id == prompt.id) {
                self.observe(id, Observation::new(Source::Transcript, kind, [fact]))?;
            }
            return Ok(None);
        }
        // Either way, since the clock may have been set back.
        let is_overdue = Timestamp::now().duration_since(prompt.changed_at).unsigned_abs() >= RECEIPT_TIMEOUT;
        let poll = (!life.is_bridged && (life.cli_home.is_some() || transcript.is_some()))
            .then(|| Instant::now() + TRANSCRIPT_POLL);
        match prompt.state {
            PromptState::Typed if !is_overdue => {
                Ok(poll.or(Some(instant_of(prompt.changed_at + RECEIPT_TIMEOUT))))
            }
            PromptState::Typed if life.may_delay_receipt() => {
                self.store.set_prompt_state(prompt.id, PromptState::Typed, None)?;
                Ok(Some(Instant::now() + RECEIPT_TIMEOUT))
            }
            PromptState::Typed => {
                let reason = "it was typed, and the agent gave no receipt; look at the pane";
                self.store.set_prompt_state(prompt.id, PromptState::Unconfirmed, Some(reason))?;
                self.observe(
                    id,
                    Observation::new(Source::Process, "no receipt", [Fact::ReceiptOverdue(true)]),
                )?;
                Ok(None)
            }
            _ => Ok(None),
        }
    }
}
