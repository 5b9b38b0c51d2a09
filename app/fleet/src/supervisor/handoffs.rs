//! Handoffs, and carrying an agent's work over to another provider.

use anyhow::{Result, ensure};
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{AgentId, AgentRecord, PromptState, Source};
use bridgeview_terminal::Pane;
use jiff::Timestamp;

use super::Supervisor;
use super::completion::refuse_while_completing;
use super::delivery::queue_prompt;
use super::errands::Reply;
use super::ingest::lose_typed_prompts;
use crate::context::{
    Briefing, CONTINUATION, Handoff, MOST_SOURCES, Origin, as_background, handoff_in, recall,
};
use crate::history::Visitor;
use crate::protocol::Spawn;
use crate::{Environment, Location, account, prompt, providers};

/// What the supervisor knows of a source, before any file is read.
struct Trail {
    origin: Origin,
    session: Option<String>,
    is_agent: bool,
    pane: Option<Pane>,
}

impl Trail {
    fn follow(self, visitor: &Visitor) -> Result<Origin> {
        let mut origin = self.origin;
        match self.session.map(|id| visitor.current_state(&id)) {
            Some(Ok(state)) => {
                let session = &state.transcript.session;
                let own = format!(
                    "{} session {} “{}”",
                    providers::describe(&session.provider).label,
                    session.id,
                    session.title
                );
                origin.name = if self.is_agent { format!("{}, {own}", origin.name) } else { own };
                origin.cwd = origin.cwd.or(session.cwd.clone());
                origin.state = Some(state);
            }
            Some(Err(error)) if !self.is_agent => return Err(error),
            Some(Err(error)) => origin.failure = Some(format!("{error:#}")),
            None => {}
        }
        origin.screen =
            self.pane.and_then(|pane| pane.screen(true).ok()).map(|last| last.history).unwrap_or_default();
        Ok(origin)
    }
}

impl Supervisor {
    fn trail(&self, source: &str) -> Result<Trail> {
        let has_it = || {
            self.published
                .agents
                .iter()
                .filter(|agent| agent.session_id.as_deref() == Some(source))
                .max_by_key(|agent| agent.since)
        };
        let Some(agent) = self.named_exactly(source).or_else(has_it) else {
            return Ok(Trail {
                origin: Origin::default(),
                session: Some(source.into()),
                is_agent: false,
                pane: None,
            });
        };
        let task = agent.task.as_ref().and_then(|task| self.published.task(task));
        let origin = Origin {
            name: agent.name.clone(),
            cwd: Some(agent.cwd.clone()),
            task: task.map(|task| format!("Task {}: {}", task.id, task.title)),
            ..Origin::default()
        };
        // Before its first turn, a CLI's screen is all interface.
        let has_spoken = self.record(&agent.id)?.life.had_turn || !providers::describe(&agent.kind).is_cli;
        let pane = (has_spoken && !agent.discovered).then(|| self.home.pane(&agent.id, agent.launch));
        Ok(Trail {
            origin,
            session: agent.session_id.clone().filter(|_| has_spoken || agent.discovered),
            is_agent: true,
            pane,
        })
    }

    fn gather(
        &mut self,
        sources: &[String],
        environment: &Environment,
    ) -> Result<impl FnOnce() -> Result<Handoff> + use<>> {
        ensure!(
            (1..=MOST_SOURCES).contains(&sources.len()),
            "a handoff has 1 to {MOST_SOURCES} sources, not {}",
            sources.len()
        );
        let visitor = self.visitor_for(sources, environment)?;
        let trails: Vec<_> = sources.iter().map(|source| self.trail(source)).collect::<Result<_>>()?;
        let agents = self
            .published
            .agents
            .iter()
            .filter(|agent| trails.iter().any(|trail| trail.origin.name == agent.name));
        let git_envs = agents.map(|agent| Ok((agent.cwd.clone(), self.git_env(&self.record(&agent.id)?))));
        let git_envs: Vec<_> = git_envs.collect::<Result<_>>()?;
        Ok(move || {
            let mut origins = Vec::<Origin>::new();
            for trail in trails {
                let origin = trail.follow(&visitor)?;
                origins.extend(origins.iter().all(|other| other.name != origin.name).then_some(origin));
            }
            Handoff::of(&origins, |place| {
                let of_agent = git_envs.iter().find(|(cwd, _)| *cwd == place.folder);
                of_agent.map_or_else(|| Environment::current().for_git(), |(_, env)| env.get())
            })
        })
    }

    pub(super) fn handoff(&mut self, sources: &[String], environment: &Environment) -> Result<Reply> {
        Reply::of(self.gather(sources, environment)?)
    }

    pub(super) fn continue_in(
        &mut self,
        agent: &str,
        kind: &str,
        arguments: Vec<String>,
        preset: Option<String>,
        environment: Environment,
    ) -> Result<Reply> {
        let (agent, kind) = (self.store.find_agent(agent)?, self.config.find_kind(kind)?.to_owned());
        ensure!(providers::describe(&kind).takes_prompts, "a {kind} takes no prompt, and so no handoff");
        let gather = self.gather(std::slice::from_ref(&agent.id), &environment)?;
        // The last CLI may have failed to start, and then it knows less than the handoff that waits for it.
        let pending = self.store.pending_prompts(&agent.id)?;
        let mut queued = pending.iter().filter(|prompt| prompt.state == PromptState::Queued);
        let undelivered = queued.find_map(|prompt| handoff_in(&prompt.text)).map(str::to_owned);
        let text = move || undelivered.map_or_else(|| Ok(gather()?.text), Ok);
        Reply::later(text, move |supervisor, text: String| {
            let agent = supervisor.record(&agent.id)?;
            let project = agent.project.clone();
            // A shell stays the user's, and a session elsewhere is not ours to end.
            let id = if agent.details.is_discovered
                || agent.details.visit.is_some()
                || !providers::describe(&agent.kind).takes_prompts
            {
                let briefing = Briefing { attached: Some(text.clone()), ..Briefing::default() };
                let location = Location { project: agent.project, folder: agent.cwd };
                supervisor.spawn_one(
                    &Spawn { location, kind, arguments, preset, briefing, ..Spawn::default() },
                    None,
                    false,
                    &environment,
                )?
            } else {
                let mut agent = AgentRecord { kind, arguments, ..agent };
                account::choose(
                    &mut agent,
                    preset.as_deref(),
                    &supervisor.config_of(&project)?,
                    &environment,
                )?;
                supervisor.change_provider(agent, &text, &environment)?
            };
            if let Err(error) = recall::save(&project, Some(&text)) {
                supervisor.report(format!("The handoff was not saved as the recall: {error:#}"));
            }
            supervisor.current(&id)
        })
    }

    /// It keeps its name, task, worktree and place. Prompts that were waiting come after the handoff.
    fn change_provider(
        &mut self,
        mut agent: AgentRecord,
        handoff: &str,
        environment: &Environment,
    ) -> Result<AgentId> {
        refuse_while_completing(&agent)?;
        agent.details.has_tools = super::launch::gets_tools(&agent);
        let (id, background) = (agent.id.clone(), format!("{CONTINUATION}\n\n{}", as_background(handoff)));
        let first = match &agent.task {
            Some(task) => {
                prompt::for_task(&self.store.task(task)?, agent.details.has_tools, Some(&background))?
            }
            None => prompt::as_plain_text(&background)?,
        };
        // An agent that has exited takes no other facts.
        for fact in [Fact::Launched, Fact::Replaced] {
            agent.life.apply(&fact, Source::Process, Timestamp::now());
        }
        let spec = self.store.atomically(|| {
            lose_typed_prompts(&self.store, &id)?;
            let waiting = self.store.pending_prompts(&id)?;
            let spec = self.prepare(agent, false, environment)?;
            queue_prompt(&self.store, self.record(&id)?, &first, None)?;
            for prompt in waiting.iter().filter(|prompt| prompt.state == PromptState::Queued) {
                self.store.set_prompt_state(prompt.id, PromptState::Cancelled, None)?;
                if handoff_in(&prompt.text).is_none() {
                    self.store.queue_prompt(&id, &prompt.text, prompt.task.as_deref())?;
                }
            }
            anyhow::Ok(spec)
        })?;
        self.launch_again(&spec, environment).map(|()| id)
    }
}
