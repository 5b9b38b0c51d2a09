//! Starts the agent and opens its session.

use std::time::Duration;

use bridgeview_store::DecisionKind;
use serde_json::{Value, json};

use super::{Client, Exit, Outcome, Phase, events};
use crate::acp::connection::Refusal;
use crate::acp::log;
use crate::acp::pane::Style;
use crate::acp::selectors::Category;
use crate::acp::session::Session;
use crate::bridge::{Event, RequestDetails};
use crate::fields::{items, optional, text};

const PROTOCOL_VERSION: u64 = 1;
/// Some agents go on repeating a loaded session after their response, so a pause of this length marks the end.
const REPLAY_PAUSE: Duration = Duration::from_millis(400);
const STARTUP_DIALOG: &str = "start-up";

impl Client {
    /// Opens a session, and asks the user for help until that works.
    pub(super) fn start(&mut self) -> Result<(), Exit> {
        // These also apply to an empty session that takes the place of one which cannot be resumed.
        let file = self.settings.session.as_ref().map(|id| log::path(&self.settings.logs, id));
        let saved = file.as_deref().map(log::last_selection).unwrap_or_default();
        while let Err(refusal) = self.try_to_open()? {
            let verb = if self.settings.session.is_some() { "resume its session" } else { "start a session" };
            let other =
                if self.settings.session.is_some() { ", or type /new for an empty session" } else { "" };
            let label = &self.settings.label;
            let line = self.block(&format!(
                "{label} cannot {verb}: {}\nPress Enter in its pane to try again{other}.",
                self.explain(&refusal)
            ))?;
            if let Some(number) = line.strip_prefix("/login ") {
                self.log_in(number)?;
            } else if line == "/new" {
                self.settings.session = None;
            } else {
                // An agent reads its credentials when it starts.
                self.restart()?;
            }
        }
        let wanted = [self.settings.mode.clone(), self.settings.model.clone()];
        for ((category, wanted), saved) in Category::ALL.into_iter().zip(wanted).zip(saved) {
            let name = category.name();
            let mut value = if self.settings.prefers_saved { saved.or(wanted) } else { wanted.or(saved) };
            // A prompt must not run in another mode than the one that was asked for.
            while let Some(written) = &value
                && let Err(refusal) = self.select(category, written)?
            {
                let help =
                    format!("Type /{name} NAME in its pane, or only Enter to go on without that {name}.");
                let line = self.block(&format!("{}\n{help}", refusal.text))?;
                let other = line.strip_prefix(&format!("/{name} ")).map(|other| other.trim().to_owned());
                value = other.or(value).filter(|_| !line.is_empty());
            }
        }
        Ok(())
    }

    /// Prompts wait for as long as the text is in the queue.
    pub(super) fn with_card<T>(&mut self, phase: Phase, text: &str, wait: impl FnOnce(&mut Self) -> T) -> T {
        let asked = RequestDetails {
            kind: Some(DecisionKind::Startup),
            text: text.into(),
            outlasts_turn: true,
            ..RequestDetails::default()
        };
        self.out.hook.report(&Event::Dialog { id: STARTUP_DIALOG.into(), asked });
        let before = std::mem::replace(&mut self.phase, phase);
        let outcome = wait(self);
        self.phase = before;
        self.out.hook.report(&Event::DialogClosed { id: STARTUP_DIALOG.into() });
        outcome
    }

    /// Puts a start-up problem in the queue, and returns the line that the user then enters.
    fn block(&mut self, text: &str) -> Result<String, Exit> {
        self.out.pane.say(Style::Error, text);
        let line = self.with_card(Phase::Blocked, text, Self::next_answer)?;
        if line == "/exit" { Err(Exit(0)) } else { Ok(line) }
    }

    fn restart(&mut self) -> Result<(), Exit> {
        self.agent = Value::Null;
        self.connection = events::connect(&self.login.agent_command, &self.sender).map_err(|error| {
            self.out.pane.say(Style::Error, &format!("{error:#}"));
            Exit(1)
        })?;
        Ok(())
    }

    fn try_to_open(&mut self) -> Outcome<()> {
        if self.agent.is_null() {
            let client =
                json!({ "name": "bridgeview", "title": "Bridgeview", "version": env!("CARGO_PKG_VERSION") });
            let capabilities = json!({ "elicitation": { "form": {} } });
            let params = json!({ "protocolVersion": PROTOCOL_VERSION, "clientInfo": client, "clientCapabilities": capabilities });
            match self.call("initialize", params)? {
                Ok(agent) if agent["protocolVersion"] == PROTOCOL_VERSION => self.agent = agent,
                Ok(agent) => {
                    let version = &agent["protocolVersion"];
                    return Ok(Err(Refusal::new(format!(
                        "it speaks version {version} of the protocol, and Bridgeview speaks {PROTOCOL_VERSION}"
                    ))));
                }
                Err(refusal) => return Ok(Err(refusal)),
            }
            self.login.methods = items(&self.agent, "authMethods").cloned().collect();
        }
        self.open_session(self.settings.session.clone())
    }

    /// Loads the session with this id, or makes a new one.
    pub(super) fn open_session(&mut self, id: Option<String>) -> Outcome<()> {
        let cwd = std::env::current_dir().unwrap_or_default();
        let mut params = json!({ "cwd": cwd.to_string_lossy(), "mcpServers": self.settings.mcp_servers });
        let capabilities = &self.agent["agentCapabilities"];
        let method = match &id {
            None => "session/new",
            Some(_) if capabilities["sessionCapabilities"]["resume"].is_object() => "session/resume",
            Some(_) if capabilities["loadSession"] == true => "session/load",
            Some(_) => return Ok(Err(Refusal::new("it has no way to load one".into()))),
        };
        id.iter().for_each(|id| params["sessionId"] = json!(id));
        self.phase = Phase::Starting;
        let response = match self.call(method, params)? {
            Ok(response) => response,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let Some(id) = id.or(optional(&response, "sessionId")) else {
            return Ok(Err(Refusal::new("its response has no session id".into())));
        };
        let mut session =
            Session::open(id, text(&self.agent["agentInfo"], "name"), &self.settings, &mut self.out);
        session.announce(&self.out);
        self.early_updates.retain(|params| params["sessionId"] == *session.id);
        for params in self.early_updates.drain(..) {
            session.update(&params["update"], true, &mut self.out);
        }
        session.take_selection(&response, &mut self.out);
        self.session = Some(session);
        if method == "session/load" {
            self.wait_for_pause(REPLAY_PAUSE)?;
        }
        Ok(Ok(()))
    }
}
