//! Other machines in the window: where a command goes, and what their news changes.

use bridgeview_fleet::Location;
use bridgeview_fleet::hosts::{route, split};
use bridgeview_fleet::protocol::{Command, Update};
use bridgeview_store::{Decision, Host};

use crate::App;
use crate::link::Job;

impl App {
    fn is_up(&self, host: &Host) -> bool {
        self.state.links.get(&host.name).is_some_and(Result::is_ok)
    }

    /// Returns the command if it is for this machine alone.
    pub(crate) fn send_abroad(&mut self, mut command: Command) -> Option<Command> {
        let (hosts, mut routed) = (&self.snapshot.hosts, command.clone());
        let job = match route(hosts, &mut routed) {
            Ok(Some(host)) if self.is_up(host) => {
                Ok(Job::Remote(host.clone(), command.clone(), routed.into()))
            }
            // It is not kept for later, when the user may no longer mean it.
            Ok(Some(host)) => Err(format!("not sent: {} cannot be reached", host.name)),
            Err(error) => Err(format!("{error:#}")),
            Ok(None) => {
                let up = Vec::from_iter(hosts.iter().filter(|host| self.is_up(host)).cloned());
                match &mut command {
                    Command::Behold { agent } => drop(agent.take_if(|id| split(hosts, id).is_some())),
                    Command::History { query, .. } if query.project.is_some() => {}
                    Command::History { .. } | Command::Runs { project: None } | Command::DismissProblems
                        if !up.is_empty() =>
                    {
                        let _ = self.link.jobs.send(Job::Everywhere(up, command));
                        return None;
                    }
                    _ => {}
                }
                return Some(command);
            }
        };
        match job {
            Ok(job) => drop(self.link.jobs.send(job)),
            Err(cause) => self.fail(Some(command), cause),
        }
        None
    }

    pub(crate) fn take_remote(&mut self, name: String, news: Result<Update, String>) {
        // It may have been removed meanwhile.
        if !self.snapshot.hosts.iter().any(|host| host.name == name) {
            return;
        }
        let is_its = |host: &Option<String>| host.as_ref() == Some(&name);
        let before = self.state.links.insert(name.clone(), news.as_ref().map(drop).map_err(Clone::clone));
        let Ok(update) = news else {
            return self
                .snapshot
                .agents
                .iter_mut()
                .filter(|agent| is_its(&agent.host))
                .for_each(|agent| agent.stale = true);
        };
        let awake = |app: &Self| {
            Vec::from_iter(
                app.snapshot
                    .awake_decisions()
                    .filter(|decision| is_its(&decision.host))
                    .map(|decision| decision.id),
            )
        };
        let known = awake(self);
        self.take_update(Some(&name), update);
        // Its own supervisor has no desktop to tell. What is there when the window opens is in sight.
        let is_news = |decision: &&Decision| {
            is_its(&decision.host) && !known.contains(&decision.id) && !self.is_in_attached_pane(decision)
        };
        let news = Vec::from_iter(self.snapshot.awake_decisions().filter(is_news).cloned());
        if before.is_some() && !news.is_empty() {
            let _ = self.link.jobs.send(Job::Notify(news, self.config.notifications.clone()));
        }
    }

    pub(crate) fn follow_hosts(&mut self) {
        let hosts = &self.snapshot.hosts;
        self.state.links.retain(|name, _| hosts.iter().any(|host| host.name == *name));
        let is_gone = |project: &str| {
            project.contains(":/") && !project.starts_with('/') && split(hosts, project).is_none()
        };
        self.state.layout.project.take_if(|picked| is_gone(picked));
        if is_gone(&self.state.location.project) {
            let local = self.snapshot.projects.iter().find(|project| project.host.is_none());
            self.state.location = Location::of_project(local.map_or("/", |project| &project.path));
        }
        self.panes.hosts.clone_from(hosts);
        let _ = self.link.jobs.send(Job::Follow(hosts.clone()));
    }
}
