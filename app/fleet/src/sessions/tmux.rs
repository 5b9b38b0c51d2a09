//! tmux sessions that are shown in panes.

use std::path::Path;
use std::rc::Rc;

use anyhow::{Context as _, Result};
use bridgeview_api::Location;
use bridgeview_api::requests::{Adopt, ListTmuxSessions};
use bridgeview_providers::tmux::{self, jat};
use bridgeview_providers::{Environment, Observation, SessionStore, real_path};
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{
    Agent, AgentId, AgentRecord, Details, EventKind, Hosting, Source, TmuxReport, TmuxSession,
};

use super::discovery::{self, Discovery};
use super::tmux_report::{change, report};
use crate::agents::launch::Launch;
use crate::agents::observe::save_with;
use crate::runtime::{Caller, Context, Entry, Handler, JobKind, Service};

/// Follows the files that JAT keeps about the adopted sessions.
pub struct Tmux;

impl Service for Tmux {
    fn files_changed(&mut self, cx: &Context) -> Result<()> {
        follow(cx, None)
    }
}

impl Tmux {
    /// The user has just opened this agent's pane, where an expired question is answered.
    pub fn attended(cx: &Context, id: &AgentId) -> Result<()> {
        follow(cx, Some(id))
    }
}

/// The agent whose tmux session this process runs in.
pub fn adopter_of(cx: &Context, pid: u32) -> Option<Rc<Entry>> {
    cx.board()
        .live()
        .find(|entry| {
            entry.record.details.hosting.tmux().is_some_and(|session| tmux::contains_process(session, pid))
        })
        .cloned()
}

/// The last agent to have shown it.
fn shown_by(cx: &Context, session: &TmuxSession) -> Option<Rc<Entry>> {
    let is_it = |own: &TmuxSession| (&own.name, &own.socket) == (&session.name, &session.socket);
    let board = cx.board();
    board
        .entries()
        .filter(|entry| entry.record.details.hosting.tmux().is_some_and(is_it))
        .max_by_key(|entry| entry.record.position)
        .cloned()
}

pub(super) fn follow(cx: &Context, attended: Option<&AgentId>) -> Result<()> {
    let board = cx.board();
    let adopted = || {
        board
            .live()
            .filter(|entry| entry.view.launching.is_none())
            .filter_map(|entry| Some((&entry.record.id, entry.record.details.hosting.tmux()?)))
    };
    cx.watch::<Tmux>(
        adopted().flat_map(|(_, session)| jat::files(session)).map(|file| real_path(&file)).collect(),
    );
    for (id, _) in adopted() {
        let mut agent = cx.record(id)?;
        let Hosting::Tmux(session) = &mut agent.details.hosting else { continue };
        let native = cx
            .service::<Discovery>()
            .live()
            .find(|native| tmux::contains_process(session, native.pid))
            .cloned();
        let report = report(session, native.as_ref(), attended == Some(id), cx.clock.time());
        let new_session =
            native.map(|native| native.id).filter(|id| agent.life.session_id.as_ref() != Some(id));
        if report == session.report && new_session.is_none() {
            continue;
        }
        let mut facts = Vec::from_iter(new_session.map(|id| Fact::Session { id, transcript: None }));
        facts.extend(change(&session.report, &report));
        let source = if jat::signalled_at(session).is_some() { Source::Signal } else { Source::Transcript };
        let changed = Observation::new(source, EventKind::TmuxFilesChanged, facts).detail(report.stage);
        session.report = report;
        save_with(cx, agent, changed)?;
    }
    Ok(())
}

async fn list(cx: &Context, socket: Option<String>, environment: Environment) -> Result<Vec<TmuxSession>> {
    let registry = cx.config().registry.clone();
    cx.run(JobKind::Program, move |_| tmux::sessions(socket.as_deref(), registry.all(), &environment)).await
}

impl Handler for ListTmuxSessions {
    async fn handle(self, cx: &Context, caller: Caller) -> Result<Vec<TmuxSession>> {
        let mut sessions = list(cx, self.socket, caller.environment).await?;
        sessions.retain(|session| session.kind.is_some() || jat::agent_name(session).is_some());
        for session in &mut sessions {
            session.agent = shown_by(cx, session)
                .filter(|entry| !entry.view.stage.is_settled())
                .map(|entry| entry.view.name.clone());
        }
        Ok(sessions)
    }
}

impl Handler for Adopt {
    async fn handle(self, cx: &Context, caller: Caller) -> Result<Agent> {
        adopt(cx, self.socket, &self.session, caller.environment).await
    }
}

/// One that is in a pane already stays there.
pub(super) async fn adopt(
    cx: &Context,
    socket: Option<String>,
    name: &str,
    environment: Environment,
) -> Result<Agent> {
    let found = list(cx, socket, environment.clone()).await?.into_iter().find(|session| session.name == name);
    let found = found.with_context(|| {
        format!("tmux has no session {name:?}; `bridgeview adopt` lists those with an agent")
    })?;
    let session = TmuxSession { report: TmuxReport::default(), ..found };
    let location =
        Location::of(Path::new(&session.cwd)).unwrap_or_else(|_| Location::of_project(&"/".into()));
    let launch = Launch::resume(environment.clone());
    let id = match shown_by(cx, &session) {
        Some(earlier) if !earlier.view.stage.is_settled() => earlier.record.id.clone(),
        Some(earlier) => {
            let edit = Box::new(move |agent: &mut AgentRecord| {
                agent.cwd.clone_from(&location.folder);
                agent.details.hosting = Hosting::Tmux(session.clone().into());
            });
            Launch { edit, ..launch }.start_again(cx, &earlier.record.id).await?;
            earlier.record.id.clone()
        }
        None => {
            let names = [jat::agent_name(&session), Some(&session.name)];
            let new = names.into_iter().flatten().find_map(|name| cx.store.new_agent(Some(name)).ok());
            let agent = AgentRecord {
                kind: tmux::KIND.into(),
                project: location.project,
                cwd: location.folder,
                details: Details { hosting: Hosting::Tmux(session.into()), ..Details::default() },
                ..new.map_or_else(|| cx.store.new_agent(None), Ok)?
            };
            launch.start_new(cx, agent, |_| Ok(())).await?
        }
    };
    discovery::scan(cx, &SessionStore::all(&environment)).await?;
    cx.view(&id).await
}
