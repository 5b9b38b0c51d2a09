//! Where a command goes, and what another machine's updates change.

use anyhow::{Result, ensure};
use bridgeview_api::requests::{Kind, ListRuns, SetAuto};
use bridgeview_api::{Command, Location, Update, notification};
use bridgeview_store::{Agent, AgentId, AgentRef, Decision, ProjectId};

use super::App;
use crate::backend::Job;
use crate::scene::Launch;

/// The window names an agent only by its id.
pub(super) fn id_of(agent: &AgentRef) -> AgentId {
    AgentId::from(agent.as_str()).on(agent.host())
}

impl App {
    fn is_up(&self, host: &str) -> bool {
        self.status.links.get(host).is_some_and(Result::is_ok)
    }

    pub(super) fn route(&self, mut command: Command) -> Result<Job> {
        // The local supervisor only needs to know that none of its own panes is viewed.
        if let Command::SetViewedPane(viewed) = &mut command {
            viewed.agent.take_if(|id| id.host().is_some());
        }
        if let Some(host) = command.host()? {
            // Do not queue the command, because the user may no longer want it when the host returns.
            ensure!(self.is_up(&host), "not sent: {host} cannot be reached");
        }
        let is_for_all = match &command {
            Command::SearchHistory(search) => search.query.project.is_none(),
            Command::ListRuns(ListRuns { project: None })
            | Command::DismissProblems(_)
            | Command::GetUsage(_) => true,
            _ => false,
        };
        let up = Vec::from_iter(self.snapshot.hosts.iter().filter(|host| self.is_up(&host.name)).cloned());
        Ok(match self.kinds_launched_by(&command) {
            Some(kinds) => Job::Launch(command, Launch { kinds, ..Launch::default() }),
            None if is_for_all && !up.is_empty() => Job::Broadcast(up, command),
            None => Job::Command(command),
        })
    }

    /// Returns `None` unless the command launches an agent or waits for a launch.
    pub(super) fn kinds_launched_by(&self, command: &Command) -> Option<Vec<String>> {
        let agent = |name: &AgentRef| self.snapshot.agent(&id_of(name));
        let kind = |agent: &Agent| agent.kind.clone();
        Some(match command {
            Command::Spawn(spawn) => vec![spawn.kind.clone(); spawn.count as usize],
            Command::Resume(resume) => Vec::from_iter(agent(&resume.agent).map(kind)),
            Command::Assign(assign) => {
                Vec::from_iter(agent(&assign.agent).filter(|agent| !assign.reuse && !agent.free).map(kind))
            }
            Command::Fork(fork) => Vec::from_iter(agent(&fork.agent).map(kind)),
            Command::Continue(request) => vec![request.kind.clone()],
            Command::ResumeSession(wanted) => Vec::from_iter(
                self.features.history.session(&wanted.session).map(|session| session.provider.clone()),
            ),
            Command::SendPrompt(send) => {
                return agent(&send.agent).filter(|agent| !agent.waking)?.launching.map(|_| Vec::new());
            }
            Command::SetAuto(SetAuto { auto: None, .. }) => return None,
            _ => return (command.kind() == Kind::Launch).then(Vec::new),
        })
    }

    pub(super) fn handle_remote(&mut self, name: String, update: Result<Update, String>) {
        // The host may have been removed in the meantime.
        if self.snapshot.host(&name).is_none() {
            return;
        }
        let host = Some(name.as_str());
        let before = self.status.links.insert(name.clone(), update.as_ref().map(drop).map_err(Clone::clone));
        let Ok(update) = update else {
            return self
                .snapshot
                .agents
                .iter_mut()
                .filter(|agent| agent.id.host() == host)
                .for_each(|agent| agent.stale = true);
        };
        let known = Vec::from_iter(self.snapshot.unsnoozed_decisions().map(|decision| decision.id.clone()));
        self.handle_update(host, update);
        // A remote supervisor has no desktop to notify. Its first snapshot needs no notification, because the
        // window has just opened.
        let is_new =
            |decision: &&Decision| !known.contains(&decision.id) && !self.is_in_attached_pane(decision);
        let new = Vec::from_iter(self.snapshot.unsnoozed_decisions().filter(is_new));
        if let Some(notification) =
            notification::about(&new, &self.config.notifications).filter(|_| before.is_some())
        {
            self.backend.submit(Job::Notify(notification));
        }
    }

    pub(super) fn follow_hosts(&mut self) {
        let snapshot = &self.snapshot;
        self.status.links.retain(|name, _| snapshot.host(name).is_some());
        let is_gone = |project: &ProjectId| project.host().is_some_and(|name| snapshot.host(name).is_none());
        self.state.layout.project.take_if(|picked| is_gone(picked));
        if is_gone(&self.state.location.project) {
            let local = snapshot.projects.iter().find(|project| project.host.is_none());
            self.state.location =
                Location::of_project(&local.map_or("/".into(), |project| project.path.clone()));
        }
        self.backend.submit(Job::Follow(snapshot.hosts.clone()));
    }
}
