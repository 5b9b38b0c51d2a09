//! Takes evidence into the store: each record once, in order, with its effects in one transaction.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{Actor, AgentRecord, Details, Event, PromptState, Source, Store};
use bridgeview_terminal::holder::Notice;
use jiff::Timestamp;

use super::Supervisor;
use super::overlaps::SURVEY_DELAY;
use super::receipts::PromptNews;
use crate::observation::Observation;
use crate::spool::{self, Body, Record};
use crate::{protocol, providers};

/// Records a transaction, so that a backlog costs one sync for many.
const BATCH: usize = 256;
const MOST_SET_ASIDE: usize = 200;
const LOSS: &str = "An agent's event could not be written, most likely to a full disk. Until its next one, its stage may be out of date";

impl Supervisor {
    pub(super) fn record(&self, id: &str) -> Result<AgentRecord> {
        self.store.agent(id)?.with_context(|| format!("there is no agent {id}"))
    }

    pub(super) fn observe(&mut self, id: &str, observation: Observation) -> Result<()> {
        self.changed_agents.insert(id.into());
        let agent = self.record(id)?;
        self.store.atomically(|| store_observation(&self.store, agent, observation, Timestamp::now(), None))
    }

    /// For a change that is not worth a line in the log.
    pub(super) fn amend(&mut self, id: &str, change: impl FnOnce(&mut Details)) -> Result<()> {
        let mut agent = self.record(id)?;
        change(&mut agent.details);
        self.changed_agents.insert(id.into());
        Ok(self.store.save_agent(&agent)?)
    }

    pub(super) fn drain_spool(&mut self) -> Result<()> {
        for paths in spool::waiting(&self.home).context("cannot read the spool")?.chunks(BATCH) {
            let mut records = Vec::new();
            for path in paths {
                if path.ends_with(spool::LOSS_MARK) {
                    std::fs::remove_file(path)?;
                    self.report(LOSS.into());
                    continue;
                }
                let record = Record::read(path);
                if let Ok(Record { agent, body: Body::Joined { kind, pid, cwd }, .. }) = &record
                    && self.store.agent(agent)?.is_none()
                {
                    self.admit(agent, kind, *pid, cwd)?;
                }
                match record {
                    Ok(record) if self.store.agent(&record.agent)?.is_some() => records.push((path, record)),
                    Ok(record) => self.set_aside(path, &format!("there is no agent {:?}", record.agent))?,
                    Err(error) => self.set_aside(path, &error.to_string())?,
                }
            }
            let store = |(path, record): &(&PathBuf, Record)| {
                store_record(&self.store, record, path.file_name().and_then(|name| name.to_str()))
            };
            let are_news: Vec<bool> =
                self.store.atomically(|| records.iter().map(store).collect::<Result<_>>())?;
            for ((path, record), is_news) in records.into_iter().zip(are_news) {
                std::fs::remove_file(path)?;
                if is_news {
                    self.ingested(&record);
                }
            }
        }
        Ok(())
    }

    fn ingested(&mut self, record: &Record) {
        if record.body == Body::Holder(Notice::InterruptKey) {
            self.suspect_interrupt(&record.agent);
        }
        if let Some(live) = self.live.get_mut(&record.agent) {
            live.silent_at = None;
            live.survey_at.get_or_insert(std::time::Instant::now() + SURVEY_DELAY);
        }
        if let Some(recording) = &mut self.recording {
            let _ = recording.write_all(protocol::line(record).as_bytes());
        }
        self.changed_agents.insert(record.agent.clone());
    }

    fn set_aside(&mut self, path: &Path, cause: &str) -> Result<()> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let name = name.trim_start_matches('.');
        let mut kept = self.home.set_aside().join(name);
        if kept.exists() {
            kept.set_file_name(format!("{name}.{}", Timestamp::now().as_nanosecond()));
        }
        std::fs::create_dir_all(self.home.set_aside())?;
        crate::context::folder::prune(&self.home.set_aside(), MOST_SET_ASIDE - 1, |_| true);
        std::fs::rename(path, &kept)?;
        let problem = format!("A spool file was set aside as {}: {cause}", kept.display());
        self.report(problem.clone());
        Ok(self.store.log(
            &Event {
                at: Timestamp::now(),
                kind: "spool file set aside".into(),
                detail: Some(problem),
                ..Event::default()
            },
            None,
        )?)
    }

    /// Takes in what has changed in providers' live-session files.
    pub(super) fn read_live_sessions(&mut self) -> Result<()> {
        let mut folders = HashMap::new();
        for id in self.live.keys().cloned().collect::<Vec<_>>() {
            let agent = self.record(&id)?;
            let provider = providers::of(&agent.kind);
            let Some((folder, session)) =
                provider.live_sessions_folder(&agent.life).zip(agent.life.session_id.as_ref())
            else {
                continue;
            };
            let sessions = folders.entry(folder).or_insert_with_key(|folder| provider.live_sessions(folder));
            let Some((now, live)) = sessions.get(session).zip(self.live.get_mut(&id)) else { continue };
            if live.live_session.as_ref() != Some(now) {
                let record = Record::new(&id, agent.launch, Body::LiveSession(now.clone()));
                self.store.atomically(|| store_record(&self.store, &record, None))?;
                live.live_session = Some(now.clone());
                self.ingested(&record);
            }
        }
        Ok(())
    }

    pub(super) fn pane_ended(&mut self, id: &str, launch: u32) -> Result<()> {
        // A holder that ended in order has spooled its exit.
        self.drain_spool()?;
        let agent = self.record(id)?;
        if agent.launch == launch && !agent.life.stage().is_settled() {
            let ended = |kind: &str| Observation::new(Source::Process, kind, [Fact::Exited { code: None }]);
            let lost = ended("holder lost").detail(Some("it was killed, or the machine restarted"));
            self.observe(id, if agent.details.is_discovered { ended("exited") } else { lost })?;
        }
        Ok(())
    }
}

/// Returns whether it was news.
fn store_record(store: &Store, record: &Record, file: Option<&str>) -> Result<bool> {
    let Some(agent) = store.agent(&record.agent)? else { return Ok(false) };
    let mut observation = Observation::of(&record.body, providers::of(&agent.kind));
    if file.map(|file| store.has_ingested(file)).transpose()? == Some(true)
        || is_repetition(&observation, &agent)
    {
        return Ok(false);
    }
    if record.launch != agent.launch {
        observation.facts.clear();
    } else if let Body::Holder(Notice::Typed { id, submitted }) = record.body
        && store.pending_prompts(&agent.id)?.iter().any(|prompt| prompt.id == id)
    {
        let withheld = "the pane changed while it was typed, so Enter was not pressed";
        let (state, reason) =
            if submitted { (PromptState::Typed, None) } else { (PromptState::Lost, Some(withheld)) };
        store.set_prompt_state(id, state, reason)?;
    }
    // The spool is also read in the middle of a request, whose actor did not cause this.
    store
        .acting_as(Actor::System, || store_observation(store, agent, observation, record.at, file))
        .map(|()| true)
}

/// A status line may be refreshed every second. It must neither fill the log nor count as a sign of life.
fn is_repetition(observation: &Observation, agent: &AgentRecord) -> bool {
    let is_known = |fact: &Fact| match fact {
        Fact::Titled(title) => agent.life.title.as_ref() == Some(title),
        Fact::Used(usage) => agent.life.usage.with(usage) == agent.life.usage,
        _ => false,
    };
    !observation.facts.is_empty() && observation.facts.iter().all(is_known)
}

/// Must run inside a transaction.
pub(super) fn store_observation(
    store: &Store,
    mut agent: AgentRecord,
    observation: Observation,
    at: Timestamp,
    file: Option<&str>,
) -> Result<()> {
    let Observation { source, kind, detail, facts } = observation;
    let pending = store.pending_prompts(&agent.id)?;
    let PromptNews { quoted, received, refused } = PromptNews::find(&agent, &pending, &facts, source);
    // A task starts before its turn does, so a quote need not wait for its proof.
    let begun = quoted.or(received.filter(|prompt| agent.life.quoted_prompt != Some(prompt.id)));
    let task = begun.and_then(|prompt| prompt.task.clone());
    agent.task = task.clone().or(agent.task);
    let started = task.map(|task| Fact::TaskStarted { task });
    let confirmed = received.map(|_| Fact::ReceiptOverdue(false));
    if let Some((prompt, reason)) = refused {
        store.set_prompt_state(prompt.id, PromptState::Lost, Some(reason))?;
        prompt.task.iter().for_each(|task| agent.life.forget_task(task));
    }
    for fact in started.iter().chain(&facts).chain(&confirmed) {
        agent.life.apply(fact, source, at);
    }
    if let Some((prompt, _)) = refused {
        agent.life.refused_prompt = Some(prompt.id);
    }
    if received.is_some()
        || refused.is_some()
        || facts.iter().any(|fact| matches!(fact, Fact::Prompted { .. }))
    {
        agent.life.quoted_prompt = quoted.map(|prompt| prompt.id);
    }
    if agent.life.stage().is_settled() {
        lose_typed_prompts(store, &agent.id)?;
    }
    store.save_agent(&agent)?;
    store.sync_decisions(&agent.id, &agent.life.open_requests(), at)?;
    let actor = if source == Source::Process { store.actor() } else { agent.actor() };
    let event = Event {
        at,
        kind,
        detail,
        source: Some(source),
        stage: Some(agent.life.stage()),
        task: agent.task,
        agent_id: Some(agent.id),
        ..Event::default()
    };
    store.acting_as(actor, || store.log(&event, file))?;
    if let Some(prompt) = received {
        store.set_prompt_state(prompt.id, PromptState::Delivered, None)?;
        store.log(
            &Event {
                kind: "prompt delivered".into(),
                detail: Some(format!("prompt {}", prompt.id)),
                ..event
            },
            None,
        )?;
    }
    Ok(())
}

/// What the pane's next program says is no receipt for what this one was told.
pub(super) fn lose_typed_prompts(store: &Store, agent: &str) -> Result<()> {
    for prompt in store.pending_prompts(agent)?.iter().filter(|prompt| prompt.state.awaits_receipt()) {
        store.set_prompt_state(
            prompt.id,
            PromptState::Lost,
            Some("the agent ended before it gave a receipt"),
        )?;
    }
    Ok(())
}
