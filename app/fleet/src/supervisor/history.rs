//! Past sessions: finding them, reading them, and taking one up again in a pane.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};
use bridgeview_store::history::{Indexing, Place, Query, Session};
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{Agent, AgentId, AgentRecord, Source as Evidence};
use jiff::Timestamp;

use super::errands::{Reply, notice};
use super::{Sender, Supervisor};
use crate::binary::Build;
use crate::history::{Library, Progress, Source, Visitor};
use crate::protocol::{Resumed, Resumption, Update};
use crate::{Environment, Home, Location, account};

pub(super) fn library(home: &Home, build: &Build, sender: Sender) -> Arc<Library> {
    let tell = move |progress| {
        notice(&sender, move |supervisor| {
            supervisor.take_progress(progress);
            Ok(())
        })
    };
    Arc::new(Library::new(home.clone(), build.path(home), tell))
}

impl Supervisor {
    pub(super) fn take_progress(&mut self, progress: Progress) {
        let before = self.published.indexing;
        let (done, total) = match progress {
            Progress::Outdated => (before.done, before.total),
            Progress::Indexed { done, total } => (done, total),
            Progress::Finished => (0, 0),
        };
        self.broadcast(Update::Indexing(Indexing { done, total, revision: before.revision + 1 }));
    }

    pub(super) fn visitor(&mut self, environment: &Environment) -> Result<Visitor> {
        let mut sources = Source::all(environment);
        sources.extend(account::preset_sources(&self.config, environment).into_iter().map(|(_, own)| own));
        sources.sort();
        sources.dedup();
        self.discover_new(&sources)?;
        let in_worktrees = self.published.agents.iter().filter(|agent| agent.worktree.is_some());
        let projects = in_worktrees.map(|agent| (agent.cwd.clone(), agent.project.clone())).collect();
        Ok(Visitor { library: self.library.clone(), sources, projects })
    }

    /// The latest of our agents that has had this session.
    fn last_holder_of(&self, session: &str) -> Option<&Agent> {
        let has_it = |agent: &&Agent| agent.session_id.as_deref() == Some(session);
        self.published.agents.iter().filter(has_it).max_by_key(|agent| agent.since)
    }

    /// Also looks in the CLI homes of the agents that are named, or whose sessions are.
    pub(super) fn visitor_for(&mut self, names: &[String], environment: &Environment) -> Result<Visitor> {
        let mut visitor = self.visitor(environment)?;
        for agent in names.iter().filter_map(|name| self.named_exactly(name).or(self.last_holder_of(name))) {
            let own = account::with_homes(&self.record(&agent.id)?, environment.clone());
            visitor.sources.extend(Source::all(&own));
        }
        visitor.sources.sort();
        visitor.sources.dedup();
        Ok(visitor)
    }

    /// One of ours comes before one in another terminal.
    fn live_with(&self, session: &str) -> Option<&Agent> {
        let has_it =
            |agent: &&Agent| !agent.stage.is_settled() && agent.session_id.as_deref() == Some(session);
        self.published.agents.iter().filter(has_it).min_by_key(|agent| agent.discovered)
    }

    pub(super) fn refuse_second_resume(
        &mut self,
        agent: &AgentRecord,
        environment: &Environment,
    ) -> Result<()> {
        let Some(session) = agent.life.session_id.as_ref().filter(|_| agent.life.stage().is_settled()) else {
            return Ok(());
        };
        self.discover_now(&Vec::from_iter(
            Source::all(environment).into_iter().filter(|source| source.kind == agent.kind),
        ))?;
        match self.live_with(session) {
            Some(other) if other.discovered => bail!(
                "the session of {} is live in another terminal; end it there, or use `bridgeview resume --session {session} --force`",
                agent.name
            ),
            Some(other) => bail!("the session of {} is open in the pane of {}", agent.name, other.name),
            None => Ok(()),
        }
    }

    fn mark_live(&self, session: &mut Session) {
        session.agent = self.live_with(&session.id).map(|agent| agent.name.clone());
        session.live = session.agent.is_some();
    }

    pub(super) fn search_history(
        &mut self,
        mut query: Query,
        waits: bool,
        environment: &Environment,
    ) -> Result<Reply> {
        query.provider =
            query.provider.map(|kind| self.config.find_kind(&kind).map(Into::into)).transpose()?;
        let visitor = self.visitor(environment)?;
        if !waits {
            let visitor = visitor.clone();
            self.in_background(
                move || visitor.refresh_unless_busy(),
                |supervisor, indexed| {
                    if let Err(error) = indexed {
                        supervisor.report(format!("{error:#}"));
                        supervisor.broadcast(Update::Indexing(Indexing {
                            done: 0,
                            total: 0,
                            ..supervisor.published.indexing
                        }));
                    }
                    Ok(())
                },
            );
        }
        let search =
            move || waits.then(|| visitor.refresh()).transpose().and_then(|_| visitor.search(&query));
        Reply::later(search, |supervisor, mut findings| {
            findings.sessions.iter_mut().for_each(|session| supervisor.mark_live(session));
            Ok(findings)
        })
    }

    pub(super) fn transcript(&mut self, id: String, environment: &Environment) -> Result<Reply> {
        let visitor = self.visitor_for(std::slice::from_ref(&id), environment)?;
        let id = self.named_exactly(&id).and_then(|agent| agent.session_id.clone()).unwrap_or(id);
        Reply::later(
            move || visitor.transcript(&id),
            |supervisor, mut transcript| {
                supervisor.mark_live(&mut transcript.session);
                Ok(transcript)
            },
        )
    }

    /// A prefix could be a session's as well.
    pub(super) fn named_exactly(&self, wanted: &str) -> Option<&Agent> {
        self.published
            .agents
            .iter()
            .find(|agent| agent.id == wanted || agent.name.eq_ignore_ascii_case(wanted))
    }

    pub(super) fn resume_session(&mut self, wanted: Resumption, environment: Environment) -> Result<Reply> {
        let id = wanted.session.clone();
        let visitor = self.visitor_for(std::slice::from_ref(&id), &environment)?;
        Reply::later(
            move || visitor.session(&id),
            move |supervisor, (session, place)| {
                supervisor.discover_now(&Source::all(&environment))?;
                if let Some(parent) = &session.parent {
                    bail!("{} is a subagent's; resume the session that started it, {parent}", session.id);
                }
                match supervisor.live_with(&session.id) {
                    Some(agent) if !agent.discovered => {
                        bail!("that session is open in the pane of {}", agent.name)
                    }
                    Some(agent) if !wanted.is_forced => {
                        return Ok(Resumed::LiveElsewhere(agent.clone().into()));
                    }
                    _ => {}
                }
                let Some(id) = supervisor.reopen(&session, place, wanted, &environment)? else {
                    return Ok(Resumed::FolderGone(session.cwd));
                };
                Ok(Resumed::Agent(serde_json::from_value(supervisor.current(&id)?)?))
            },
        )
    }

    /// None if it has no folder to run in.
    fn reopen(
        &mut self,
        session: &Session,
        Place { key, store, .. }: Place,
        wanted: Resumption,
        environment: &Environment,
    ) -> Result<Option<AgentId>> {
        let is_as_before = wanted.folder.is_none() && wanted.name.is_none() && wanted.arguments.is_empty();
        // The agent that had it keeps its task and its arguments, and its worktree can be made again.
        let had_it = |agent: &&Agent| {
            agent.session_id.as_ref() == Some(&session.id)
                && agent.stage.is_settled()
                && Path::new(agent.origin()).is_dir()
        };
        if let Some(earlier) = self
            .published
            .agents
            .iter()
            .filter(had_it)
            .max_by_key(|agent| agent.since)
            .filter(|_| is_as_before)
        {
            let mut agent = self.record(&earlier.id)?;
            // Its file may have been moved or compressed since.
            agent.life.transcript = Some(key);
            let id = agent.id.clone();
            if wanted.is_forced {
                self.switch_account(&mut agent, environment)?;
            }
            return self.resume(agent, environment).map(|()| Some(id));
        }
        let location = match (&wanted.folder, &session.cwd) {
            (Some(folder), _) => Location::of(&crate::in_home(folder))?,
            (None, Some(own)) if Path::new(own).is_dir() => Location::of(Path::new(own))?,
            _ => return Ok(None),
        };
        let mut agent = AgentRecord {
            kind: session.provider.clone(),
            project: location.project,
            cwd: location.folder,
            arguments: wanted.arguments,
            ..self.store.new_agent(wanted.name.as_deref())?
        };
        for fact in [
            Fact::Session { id: session.id.clone(), transcript: Some(key) },
            Fact::Titled(session.title.clone()),
        ] {
            agent.life.apply(&fact, Evidence::Transcript, Timestamp::now());
        }
        agent.life.had_turn = true;
        let earlier = self.last_holder_of(&session.id).map(|earlier| self.record(&earlier.id)).transpose()?;
        agent.details.account = earlier.and_then(|earlier| earlier.details.account);
        let presets = account::preset_sources(&self.config, environment);
        let preset = presets.iter().find(|(_, source)| source.store() == store);
        if let Some((label, _)) = preset.filter(|_| agent.details.account.is_none()) {
            account::choose(&mut agent, Some(label), &self.config, environment)?;
        }
        if wanted.is_forced {
            self.switch_account(&mut agent, environment)?;
        }
        self.launch_new(agent, true, environment, |_, _| Ok(())).map(Some)
    }
}
