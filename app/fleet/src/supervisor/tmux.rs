//! tmux sessions that are shown in panes, and how their agents stand.

use std::path::Path;

use anyhow::{Context, Result};
use bridgeview_store::lifecycle::{Fact, Status};
use bridgeview_store::{
    AgentRecord, Channel, DecisionKind, Details, Request, Source, Stage, TmuxReport, TmuxSession,
};
use jiff::Timestamp;

use super::errands::{Reply, notice};
use super::ingest::store_observation;
use super::{Sender, Supervisor};
use crate::history::elsewhere::Elsewhere;
use crate::history::{self, Lookout};
use crate::observation::Observation;
use crate::tmux::{self, jat};
use crate::{Environment, Location, providers};

pub(super) fn lookout(sender: Sender) -> Lookout {
    Lookout::new(move || notice(&sender, |supervisor| supervisor.follow_tmux(None)))
}

impl Supervisor {
    fn adopted(&self) -> Vec<AgentRecord> {
        let live =
            self.published.agents.iter().filter(|agent| agent.tmux.is_some() && !agent.stage.is_settled());
        live.filter_map(|agent| self.record(&agent.id).ok()).collect()
    }

    /// The agent whose tmux session this process runs in.
    pub(super) fn adopter_of(&self, pid: u32) -> Option<AgentRecord> {
        self.adopted()
            .into_iter()
            .find(|agent| agent.details.tmux.as_ref().is_some_and(|session| tmux::holds(session, pid)))
    }

    /// The last to have shown it.
    fn shown_by(&self, session: &TmuxSession) -> Option<AgentRecord> {
        let named = self.published.agents.iter().filter(|agent| agent.tmux.as_ref() == Some(&session.name));
        let is_it =
            |agent: &AgentRecord| agent.details.tmux.as_ref().is_some_and(|own| own.socket == session.socket);
        named.filter_map(|agent| self.record(&agent.id).ok()).filter(is_it).max_by_key(|agent| agent.position)
    }

    pub(super) fn tmux_sessions(&self, socket: Option<String>, environment: Environment) -> Result<Reply> {
        let config = self.config.clone();
        Reply::later(
            move || tmux::sessions(socket.as_deref(), &config, &environment),
            |supervisor, mut sessions| {
                sessions.retain(|session| session.kind.is_some() || jat::agent_name(session).is_some());
                for session in &mut sessions {
                    session.agent = supervisor
                        .shown_by(session)
                        .filter(|agent| !agent.life.stage().is_settled())
                        .map(|agent| agent.name);
                }
                Ok(sessions)
            },
        )
    }

    /// One that is in a pane already stays there.
    pub(super) fn adopt_tmux(
        &mut self,
        socket: Option<String>,
        name: String,
        environment: Environment,
    ) -> Result<Reply> {
        let (config, own) = (self.config.clone(), environment.clone());
        let find = move || {
            let found = tmux::sessions(socket.as_deref(), &config, &own)?
                .into_iter()
                .find(|session| session.name == name);
            found.with_context(|| {
                format!("tmux has no session {name:?}; `bridgeview adopt` lists those with an agent")
            })
        };
        Reply::later(find, move |supervisor, session| {
            let (earlier, session) =
                (supervisor.shown_by(&session), TmuxSession { report: TmuxReport::default(), ..session });
            let location =
                Location::of(Path::new(&session.cwd)).unwrap_or_else(|_| Location::of_project("/"));
            let id = match earlier {
                Some(agent) if !agent.life.stage().is_settled() => agent.id,
                Some(mut agent) => {
                    (agent.cwd, agent.details.tmux) = (location.folder, Some(session));
                    supervisor.resume(agent.clone(), &environment).map(|()| agent.id)?
                }
                None => {
                    let names = [jat::agent_name(&session), Some(&session.name)];
                    let new = names
                        .into_iter()
                        .flatten()
                        .find_map(|name| supervisor.store.new_agent(Some(name)).ok());
                    let agent = AgentRecord {
                        kind: providers::ADOPTED.kind().into(),
                        project: location.project,
                        cwd: location.folder,
                        details: Details { tmux: Some(session), ..Details::default() },
                        ..new.map_or_else(|| supervisor.store.new_agent(None), Ok)?
                    };
                    supervisor.launch_new(agent, true, &environment, |_, _| Ok(()))?
                }
            };
            supervisor.discover_now(&history::Source::all(&environment))?;
            supervisor.take_found(Vec::new())?;
            supervisor.current(&id)
        })
    }

    /// `attended` is an agent whose pane the user has just opened.
    pub(super) fn follow_tmux(&mut self, attended: Option<&str>) -> Result<()> {
        let adopted = self.adopted();
        self.jat_files
            .follow(adopted.iter().flat_map(|agent| &agent.details.tmux).flat_map(jat::files).collect());
        for mut agent in adopted {
            let Some(session) = &mut agent.details.tmux else { continue };
            let native = self.discovery.live().find(|native| tmux::holds(session, native.pid));
            let report = report(session, native, attended == Some(&agent.id));
            let id = native
                .map(|native| native.id.clone())
                .filter(|id| agent.life.session_id.as_ref() != Some(id));
            if report == session.report && id.is_none() {
                continue;
            }
            let mut facts = Vec::from_iter(id.map(|id| Fact::Session { id, transcript: None }));
            facts.extend(change(&session.report, &report));
            let source =
                if jat::signalled_at(session).is_some() { Source::Signal } else { Source::Transcript };
            let changed = Observation::new(source, "its files changed", facts).detail(report.stage);
            session.report = report;
            self.changed_agents.insert(agent.id.clone());
            self.store
                .atomically(|| store_observation(&self.store, agent, changed, Timestamp::now(), None))?;
        }
        Ok(())
    }
}

/// JAT knows the task and what the agent last said of it. The CLI knows better whether a turn runs.
fn report(session: &TmuxSession, native: Option<&Elsewhere>, is_attended: bool) -> TmuxReport {
    let (before, mut report) = (&session.report, jat::read(session));
    let has_only_expired = before
        .asked_at
        .is_some_and(|at| at + jat::EXPIRY < Timestamp::now() && jat::signalled_at(session) < Some(at));
    if report.asked_at.is_none() && has_only_expired && !is_attended {
        report = before.clone();
    }
    let Some(native) = native else { return report };
    // A question that was signalled outlasts the turn. One of the CLI's own lasts as long as its dialog.
    let was_signalled = report.asked_at.is_some() && report.asked_at <= jat::signalled_at(session);
    let (stage, note) = match (&native.status, report.stage) {
        (Status::Withdrawn, _) => return report,
        (Status::Blocked { kind, .. }, Some(Stage::NeedsInput)) if *kind != DecisionKind::Permission => {
            return report;
        }
        (Status::Blocked { text, .. } | Status::Failed { message: text }, _) => {
            (Stage::NeedsInput, Some(text.clone()))
        }
        (_, Some(Stage::NeedsInput)) if was_signalled => return report,
        (Status::Busy { .. }, Some(Stage::Completing | Stage::Working)) => return report,
        (Status::Busy { .. }, _) => (Stage::Working, None),
        (_, Some(Stage::Review | Stage::Idle)) => return report,
        (Status::Done { message }, _) => (Stage::Idle, message.clone()),
        _ => (Stage::Idle, None),
    };
    TmuxReport {
        stage: Some(stage),
        note,
        task: report.task,
        title: report.title.or(native.title.clone()),
        ..TmuxReport::default()
    }
}

fn change(before: &TmuxReport, now: &TmuxReport) -> Vec<Fact> {
    const KEY: &str = "tmux";
    let request = |report: &TmuxReport| {
        let asked = Vec::from_iter(report.questions.iter().map(|question| question.text.as_str())).join("\n");
        (report.stage == Some(Stage::NeedsInput)).then(|| Request {
            key: format!(
                "{KEY} {:.12}",
                crate::text::digest(
                    format!("{asked} {:?}", report.note.as_ref().filter(|_| asked.is_empty())).as_bytes()
                )
            ),
            kind: if asked.is_empty() { DecisionKind::Blocker } else { DecisionKind::Question },
            text: Some(asked)
                .filter(|asked| !asked.is_empty())
                .or(report.note.clone())
                .unwrap_or("It needs you, in its pane".into()),
            questions: report.questions.clone(),
            channel: Channel::Pane,
            ..Request::default()
        })
    };
    let (closed, opened) = (request(before), request(now));
    if closed == opened && (opened.is_some() || (before.stage, &before.note) == (now.stage, &now.note)) {
        return Vec::new();
    }
    let state = match (opened, now.stage) {
        (Some(request), _) => Fact::Requested(request.into()),
        (None, Some(stage)) => Fact::Signalled { stage, note: now.note.clone() },
        (None, None) => Fact::Status(Status::Withdrawn),
    };
    closed.map(|request| Fact::Answered { key: request.key }).into_iter().chain([state]).collect()
}
