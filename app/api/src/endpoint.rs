//! Routes requests and pane connections to this machine or to a remote host.

use std::time::{Duration, Instant};

use anyhow::Result;
use bridgeview_store::ids::received_from;
use bridgeview_store::{AgentId, Host};
use bridgeview_terminal::{Connection, LastScreen};
use serde_json::value::RawValue;

use crate::client::Client;
use crate::error::{Error, ErrorCode};
use crate::home::Home;
use crate::launching::{self, Origin};
use crate::remote::Remote;
use crate::requests::{Command, Replied, Request};

#[derive(Clone, Debug)]
pub struct Endpoint {
    pub home: Home,
    /// The remote host, or `None` for this machine.
    pub host: Option<Host>,
    pub origin: Origin,
    /// The agent that this process acts as. It is sent to a remote host, which cannot inspect this process.
    pub acts_as: Option<String>,
    /// Calls stop waiting for the supervisor at this time.
    pub deadline: Option<Instant>,
    /// How long to keep reconnecting after a lost link in order to learn a request's outcome.
    pub outcome_timeout: Duration,
}

impl Endpoint {
    pub fn local(home: &Home, origin: Origin) -> Self {
        Self {
            home: home.clone(),
            host: None,
            origin,
            acts_as: None,
            deadline: None,
            outcome_timeout: Duration::ZERO,
        }
    }

    pub fn on(&self, host: &Host) -> Self {
        Self { host: Some(host.clone()), ..self.clone() }
    }

    pub fn host_name(&self) -> Option<&str> {
        self.host.as_ref().map(|host| host.name.as_str())
    }

    pub fn remote(&self) -> Option<Remote> {
        self.host.clone().map(|host| Remote { home: self.home.clone(), host })
    }

    pub fn connect(&self) -> Result<Client> {
        match self.remote() {
            Some(remote) => remote.client(self.deadline),
            None => Client::connect_until(&self.home, self.deadline),
        }
    }

    pub fn request<R: Request>(&self, request: R) -> Result<R::Reply> {
        let reply = self.exchange(request.into())?;
        self.read(|| serde_json::from_str(reply.get()))
    }

    /// Like `request`, for callers that do not know the request's type at compile time.
    pub fn send(&self, command: Command) -> Result<Replied> {
        let reply = self.exchange(command.clone())?;
        self.read(|| command.with_reply(reply.get()))
    }

    fn read<T>(&self, parse: impl FnOnce() -> serde_json::Result<T>) -> Result<T> {
        Ok(received_from(self.host_name(), parse).map_err(|error| Error::unreadable("the reply", &error))?)
    }

    fn exchange(&self, command: Command) -> Result<Box<RawValue>> {
        match self.remote() {
            Some(remote) => {
                remote.exchange(command, self.acts_as.clone(), self.deadline, self.outcome_timeout)
            }
            None => {
                let environment = launching::environment(&self.home, &command, self.origin);
                self.connect()?.send(command, environment)
            }
        }
    }

    pub fn pane(&self, agent: &AgentId, launch: u32) -> PaneAddress {
        PaneAddress { endpoint: self.clone(), agent: agent.clone(), launch }
    }
}

impl Command {
    /// Returns the host that the command's ids belong to, or `None` for this machine.
    pub fn host(&self) -> Result<Option<String>> {
        let mut hosts = bridgeview_store::ids::hosts_named_in(self)?;
        let mixed =
            "those are on different machines, and each machine keeps its own agents, tasks and sessions";
        anyhow::ensure!(hosts.len() <= 1, Error::new(ErrorCode::Refused, mixed));
        Ok(hosts.pop_first().flatten())
    }
}

#[derive(Clone)]
pub struct PaneAddress {
    endpoint: Endpoint,
    agent: AgentId,
    launch: u32,
}

impl PaneAddress {
    pub fn is_remote(&self) -> bool {
        self.endpoint.host.is_some()
    }

    pub fn connect(&self) -> Result<Connection> {
        match self.endpoint.remote() {
            Some(remote) => remote.pane(&self.agent, self.launch),
            None => Ok(Connection::open(&self.endpoint.home.pane(&self.agent, self.launch))?),
        }
    }

    /// Returns the pane's current screen, or its last screen if the pane has ended.
    pub fn screen(&self, with_history: bool) -> Result<LastScreen> {
        let Ok(mut holder) = self.connect() else { return self.last_screen() };
        match holder.snapshot(with_history) {
            Ok(now) => Ok(LastScreen {
                screen: now.screen,
                history: now.history.unwrap_or_default(),
                ..LastScreen::default()
            }),
            // The pane may have ended since the connection was opened.
            Err(_) => self.last_screen(),
        }
    }

    pub fn last_screen(&self) -> Result<LastScreen> {
        match self.endpoint.remote() {
            Some(remote) => remote.last_screen(&self.agent, self.launch),
            None => Ok(self.endpoint.home.pane(&self.agent, self.launch).last_screen()?),
        }
    }
}

#[cfg(test)]
mod tests {
    use bridgeview_store::{AgentRef, DecisionId, TaskId};

    use super::*;
    use crate::requests::{Assign, SendPrompt, Snooze};

    #[test]
    fn a_request_goes_to_the_one_host_that_its_ids_are_on() {
        let assign = |of_task, of_agent| {
            let task = TaskId::from("a-1").on(of_task);
            let agent = AgentRef::from("a").on(of_agent);
            Command::from(Assign { task, agent, reuse: false }).host().ok()
        };
        assert_eq!(assign(Some("big"), Some("big")), Some(Some("big".into())));
        assert_eq!(assign(None, None), Some(None));
        assert_eq!([assign(None, Some("big")), assign(Some("box"), Some("big"))], [None, None]);

        let text = SendPrompt { agent: "a".into(), text: "box:hello".into() };
        assert_eq!(Command::from(text).host().unwrap(), None);
        let large = Snooze { decision: DecisionId::from(1_800_000_000), seconds: 0 };
        assert_eq!(Command::from(large).host().unwrap(), None);
    }
}
