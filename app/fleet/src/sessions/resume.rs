//! Takes a session up again in a pane: an ended agent's, or any from the history.

use std::path::Path;
use std::rc::Rc;

use anyhow::{Result, bail, ensure};
use bridgeview_api::config::Config;
use bridgeview_api::payloads::Resumed;
use bridgeview_api::requests::{Resume, ResumeSession};
use bridgeview_api::{Location, expand_home};
use bridgeview_providers::{Environment, SessionStore};
use bridgeview_store::history::{Place, Session};
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{Actor, Agent, AgentId, AgentRecord, Source};

use super::search::{self, last_agent_with, live_agent_with};
use super::{discovery, sleep, tmux};
use crate::agents::account;
use crate::agents::launch::Launch;
use crate::agents::observe::amend;
use crate::runtime::{Caller, Context, Entry, Handler, JobKind};

impl Handler for Resume {
    async fn handle(self, cx: &Context, Caller { environment, .. }: Caller) -> Result<Agent> {
        let agent = cx.store.find_agent(&self.agent)?;
        if let Some(session) = agent.details.hosting.tmux() {
            return tmux::adopt(cx, Some(session.socket.clone()), &session.name, environment).await;
        }
        if agent.life.is_asleep() {
            let mut draft = agent.clone();
            if self.is_forced {
                switch_account(cx, &mut draft, &environment)?;
                amend(cx, &agent.id, |details| details.account = draft.details.account)?;
            }
            sleep::wake(cx, &agent.id, Some(environment)).await?;
            return cx.view(&agent.id).await;
        }
        refuse_second_resume(cx, &agent, &environment).await?;
        resume(cx, &agent.id, None, self.is_forced, environment).await?;
        cx.view(&agent.id).await
    }
}

pub(super) async fn refuse_second_resume(
    cx: &Context,
    agent: &AgentRecord,
    environment: &Environment,
) -> Result<()> {
    let has_no_process = agent.stage().is_settled() || agent.life.is_asleep();
    let Some(session) = agent.life.session_id.as_deref().filter(|_| has_no_process) else {
        return Ok(());
    };
    let mut stores = SessionStore::all(&account::with_homes(agent, environment.clone()));
    stores.retain(|store| store.kind == agent.kind);
    discovery::scan(cx, &stores).await?;
    let name = &agent.name;
    let has_it =
        |other: &&Rc<Entry>| other.record.id != agent.id && other.view.session_id.as_deref() == Some(session);
    match cx.board().live().find(has_it) {
        Some(other) if other.view.discovered => bail!(
            "the session of {name} is live in another terminal; end it there, or use `bridgeview resume --session {session} --force`"
        ),
        Some(other) => bail!("the session of {name} is open in the pane of {}", other.view.name),
        None => Ok(()),
    }
}

async fn resume(
    cx: &Context,
    id: &AgentId,
    transcript: Option<String>,
    is_forced: bool,
    environment: Environment,
) -> Result<()> {
    let mut draft = cx.record(id)?;
    if is_forced {
        switch_account(cx, &mut draft, &environment)?;
    }
    let edit = Box::new(move |agent: &mut AgentRecord| {
        agent.details.account.clone_from(&draft.details.account);
        agent.life.transcript = transcript.clone().or(agent.life.transcript.take());
    });
    Launch { edit, ..Launch::resume(environment) }.start_again(cx, id).await
}

/// For a forced resume. Only a person chooses another account.
fn switch_account(cx: &Context, agent: &mut AgentRecord, environment: &Environment) -> Result<()> {
    if cx.store.actor() == Actor::User {
        account::switch(agent, &Config::load(cx.home.config())?, environment);
    }
    Ok(())
}

impl Handler for ResumeSession {
    async fn handle(self, cx: &Context, Caller { environment, .. }: Caller) -> Result<Resumed> {
        let reader = search::reader(cx, std::slice::from_ref(&self.session), &environment).await?;
        let wanted = self.session.clone();
        let (session, place) = cx.run(JobKind::History, move |_| reader.session(&wanted)).await?;
        if let Some(parent) = &session.parent {
            bail!("{} is a subagent's; resume the session that started it, {parent}", session.id);
        }
        let is_same_program = match place.store == SessionStore::of_acp(cx.home.acp_sessions()).store() {
            true => cx.config().registry.describe(&session.provider).speaks_acp,
            false => cx.config().registry.get(&session.provider).history().is_some(),
        };
        ensure!(
            is_same_program,
            "the configuration no longer gives {} the meaning that it had for this session; restore it, or go on with `bridgeview continue`",
            session.provider
        );
        discovery::scan(cx, &SessionStore::all(&environment)).await?;
        match live_agent_with(cx, &session.id) {
            Some(other) if !other.view.discovered => {
                bail!("that session is open in the pane of {}", other.view.name)
            }
            Some(other) if !self.is_forced => return Ok(Resumed::LiveElsewhere(other.view.clone().into())),
            _ => {}
        }
        match reopen(cx, &session, place, self, environment).await? {
            Some(id) => Ok(Resumed::Agent(cx.view(&id).await?.into())),
            None => Ok(Resumed::FolderGone(session.cwd)),
        }
    }
}

/// None if it has no folder to run in.
async fn reopen(
    cx: &Context,
    session: &Session,
    Place { key, store, .. }: Place,
    wanted: ResumeSession,
    environment: Environment,
) -> Result<Option<AgentId>> {
    let is_as_before = wanted.folder.is_none() && wanted.name.is_none() && wanted.arguments.is_empty();
    // The agent that had it keeps its task and its arguments, and its worktree can be made again.
    let had_it = |agent: &&Agent| {
        agent.session_id.as_ref() == Some(&session.id)
            && agent.stage.is_settled()
            && Path::new(agent.origin()).is_dir()
    };
    let earlier =
        cx.board().agents().filter(had_it).max_by_key(|agent| agent.since).map(|agent| agent.id.clone());
    if let Some(id) = earlier.filter(|_| is_as_before) {
        // Its file may have been moved or compressed since.
        return resume(cx, &id, Some(key), wanted.is_forced, environment).await.map(|()| Some(id));
    }
    let location = match (&wanted.folder, &session.cwd) {
        (Some(folder), _) => Location::of(&expand_home(folder))?,
        (None, Some(own)) if Path::new(own).is_dir() => Location::of(Path::new(own))?,
        _ => return Ok(None),
    };
    let mut agent = AgentRecord {
        kind: session.provider.clone(),
        project: location.project,
        cwd: location.folder,
        arguments: wanted.arguments,
        ..cx.store.new_agent(wanted.name.as_deref())?
    };
    for fact in [
        Fact::Session { id: session.id.to_string(), transcript: Some(key) },
        Fact::Titled(session.title.clone()),
    ] {
        agent.life.apply(&fact, Source::Transcript, cx.clock.time());
    }
    agent.life.had_turn = true;
    agent.details.account =
        last_agent_with(cx, &session.id).and_then(|earlier| earlier.record.details.account.clone());
    if agent.details.account.is_none() {
        let config = cx.config();
        let presets = account::preset_stores(&config, &environment);
        if let Some((label, _)) = presets.iter().find(|(_, own)| own.store() == store) {
            account::choose(&mut agent, Some(label), &config, &environment)?;
        }
    }
    if wanted.is_forced {
        switch_account(cx, &mut agent, &environment)?;
    }
    Launch::resume(environment).start_new(cx, agent, |_| Ok(())).await.map(Some)
}
