//! `bridgeview acp SETTINGS COMMAND…`: the process of an ACP agent's pane.
//!
//! This file has the steps in their order. Each one that waits does so in `events`, which meanwhile serves the
//! keyboard, the bridge and the agent's requests.

mod answering;
mod events;

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use anyhow::{Context, Result};
use bridgeview_store::DecisionKind;
use serde_json::{Value, json};

use self::answering::OpenRequest;
use self::events::Input;
use super::Settings;
use super::connection::{Connection, Refusal};
use super::log::{self, Line};
use super::login::Login;
use super::pane::{Pane, Style};
use super::selectors::{Category, Selector};
use super::session::{Outputs, Session};
use crate::bridge::{Event, Hook, RequestDetails, WaitingHook};
use crate::fields::{items, optional, text};
use crate::history::archive::INTERRUPTED;

const PROTOCOL_VERSION: u64 = 1;
/// Some agents go on repeating a loaded session after their response, so a pause of this length marks the end.
const REPLAY_PAUSE: Duration = Duration::from_millis(400);
const STARTUP_DIALOG: &str = "start-up";
const HELP: &str = "Enter sends, Alt+Enter adds a line, Esc interrupts, and Ctrl+D exits.
/mode [NAME] and /model [NAME] list or select. /new starts another session, /login lists the ways to log in, and /exit exits.";

/// Why the client ends, with its exit code.
struct Exit(i32);

/// The outcome of a request to the agent, unless the client has to end.
type Outcome<T = Value> = Result<Result<T, Refusal>, Exit>;

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Starting,
    /// The start has failed, and the user is to press Enter.
    Blocked,
    LoggingIn,
    Idle,
    Working,
    Cancelling,
}

/// A line for the agent. Only a typed one may be a command.
enum Queued {
    Typed(String),
    Ordered(String),
}

struct Client {
    settings: Settings,
    out: Outputs,
    sender: Sender<Input>,
    inputs: Receiver<Input>,
    connection: Connection,
    /// The response to `initialize`.
    agent: Value,
    login: Login,
    phase: Phase,
    session: Option<Session>,
    /// The updates that come before the response which names their session.
    early_updates: Vec<Value>,
    queued: VecDeque<Queued>,
    /// The prompt that carries the reason of a denial, once the turn has been cancelled for it.
    follow_up: Option<String>,
    requests: VecDeque<OpenRequest>,
    listener: Option<WaitingHook>,
    reported_activity: Option<String>,
}

/// Returns the exit code.
pub fn run_client(arguments: &[String]) -> Result<i32> {
    let (file, command) = arguments.split_first().context("too few arguments")?;
    let settings: Settings = serde_json::from_slice(&std::fs::read(file)?)?;
    let (sender, inputs) = channel();
    let out = Outputs { pane: Pane::open()?, hook: Hook::new(&settings.hook) };
    events::forward_terminal_and_signals(&sender)?;
    let mut client = Client {
        connection: events::connect(command, &sender)?,
        login: Login {
            agent_command: command.into(),
            usual_way: settings.how_to_log_in.clone(),
            methods: Vec::new(),
        },
        settings,
        out,
        sender,
        inputs,
        agent: Value::Null,
        phase: Phase::Starting,
        session: None,
        early_updates: Vec::new(),
        queued: VecDeque::new(),
        follow_up: None,
        requests: VecDeque::new(),
        listener: None,
        reported_activity: None,
    };
    let Err(Exit(code)) = client.run();
    if let Some(session) = &mut client.session {
        session.end_reply(&mut client.out);
    }
    Ok(code)
}

impl Client {
    fn run(&mut self) -> Result<std::convert::Infallible, Exit> {
        self.out
            .pane
            .say(Style::Note, &format!("{}. /help lists the keys and commands.", self.settings.label));
        self.start()?;
        self.listen();
        loop {
            self.phase = Phase::Idle;
            match self.next_line()? {
                Queued::Typed(line) if self.run_command(&line)? => {}
                Queued::Typed(text) | Queued::Ordered(text) => self.run_turn(text)?,
            }
        }
    }

    fn explain(&self, refusal: &Refusal) -> String {
        match refusal.needs_login {
            true => format!("{}\n{}", refusal.text, self.login.steps()),
            false => refusal.text.clone(),
        }
    }

    /// Opens a session, and asks the user for help until that works.
    fn start(&mut self) -> Result<(), Exit> {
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
    fn with_card<T>(&mut self, phase: Phase, text: &str, wait: impl FnOnce(&mut Self) -> T) -> T {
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
    fn open_session(&mut self, id: Option<String>) -> Outcome<()> {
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

    fn select(&mut self, category: Category, written: &str) -> Outcome<()> {
        let Some(session) = &mut self.session else { return Ok(Ok(())) };
        let id = session.id.clone();
        let selector = session.selector(category);
        let refusal = |cause: &str, selector: &Selector| {
            let name = category.name();
            Refusal::new(format!(
                "The {name} {written:?} cannot be selected: {}. Its {name}s are: {}.",
                cause.trim_end_matches('.'),
                selector.list()
            ))
        };
        // An agent may take a model that it does not list.
        let Some(value) =
            selector.find(written).or((category == Category::Model).then_some(written)).map(str::to_owned)
        else {
            return Ok(Err(refusal("the agent does not have it", selector)));
        };
        if selector.current.as_ref() == Some(&value) {
            return Ok(Ok(()));
        }
        let (method, params) = selector.request(category, &id, &value);
        let outcome = self.call(method, params)?;
        let Some(session) = &mut self.session else { return Ok(Ok(())) };
        Ok(match outcome {
            Ok(response) => {
                session.selector(category).current = Some(value);
                session.take_selection(&response, &mut self.out);
                Ok(())
            }
            Err(cause) => Err(refusal(&cause.text, session.selector(category))),
        })
    }

    fn log_in(&mut self, number: &str) -> Result<(), Exit> {
        let Some(method) = self.login.method(number).cloned() else {
            self.out.pane.say(Style::Note, &self.login.steps());
            return Ok(());
        };
        let text =
            format!("{} is waiting for you to log in, and may have opened a browser.", self.settings.label);
        self.out.pane.say(Style::Note, &text);
        let authenticate = |client: &mut Self| client.call("authenticate", json!({ "methodId": method }));
        match self.with_card(Phase::LoggingIn, &text, authenticate)? {
            Ok(_) => self.out.pane.say(Style::Note, "Logged in."),
            Err(refusal) => self.out.pane.say(Style::Error, &refusal.text),
        }
        Ok(())
    }

    /// Returns false for a line that is the agent's to read.
    fn run_command(&mut self, line: &str) -> Result<bool, Exit> {
        let (name, argument) = line.split_once(' ').map_or((line, ""), |(name, rest)| (name, rest.trim()));
        let category =
            Category::ALL.into_iter().find(|category| name.strip_prefix('/') == Some(category.name()));
        let outcome = match (name, category) {
            ("/exit" | "/quit", _) => return Err(Exit(0)),
            ("/login", _) => return self.log_in(argument).map(|()| true),
            ("/new", _) => self.new_session()?.map(|()| "This is a new session.".into()),
            ("/help", _) => {
                let commands =
                    self.session.iter().flat_map(|session| &session.commands).map(|name| format!("/{name}"));
                let commands = Vec::from_iter(commands).join(", ");
                Ok(if commands.is_empty() {
                    HELP.into()
                } else {
                    format!("{HELP}\nThe agent's own commands: {commands}")
                })
            }
            (_, Some(category)) => {
                let selected = if argument.is_empty() { Ok(()) } else { self.select(category, argument)? };
                let Some(session) = &mut self.session else { return Ok(true) };
                session.save_selection(&mut self.out);
                let selector = session.selector(category);
                let name = category.name();
                let all = if argument.is_empty() {
                    format!(" Its {name}s are: {}.", selector.list())
                } else {
                    String::new()
                };
                selected.map(|()| {
                    format!("The {name} is {}.{all}", selector.current_name().unwrap_or("not known"))
                })
            }
            _ => return Ok(false),
        };
        match outcome {
            Ok(text) => self.out.pane.say(Style::Note, &text),
            Err(refusal) => self.out.pane.say(Style::Error, &self.explain(&refusal)),
        }
        Ok(true)
    }

    /// The new session keeps the mode and the model.
    fn new_session(&mut self) -> Outcome<()> {
        let selection = self.session.as_ref().map(|it| [it.mode.current.clone(), it.model.current.clone()]);
        let mut outcome = self.open_session(None)?;
        for (category, value) in Category::ALL.into_iter().zip(selection.unwrap_or_default()) {
            if let Some(value) = value.filter(|_| outcome.is_ok()) {
                outcome = self.select(category, &value)?;
            }
        }
        Ok(outcome)
    }

    fn run_turn(&mut self, first: String) -> Result<(), Exit> {
        let mut next = Some(first);
        while let (Some(prompt), Some(session)) = (next.take(), &mut self.session) {
            session.start_turn(&prompt, &mut self.out);
            self.phase = Phase::Working;
            self.reported_activity = None;
            let params = json!({ "sessionId": session.id, "prompt": [{ "type": "text", "text": prompt }] });
            let outcome = self.call("session/prompt", params)?;
            let response = outcome.as_ref().unwrap_or(&Value::Null);
            let failure = match (&outcome, text(response, "stopReason")) {
                // Some agents answer a cancel with an error.
                (Err(refusal), _) if self.phase != Phase::Cancelling => Some(self.explain(refusal)),
                (_, "max_tokens") => Some("The reply reached the model's limit of tokens".into()),
                (_, "max_turn_requests") => Some("The turn reached the agent's limit of requests".into()),
                (_, "refusal") => Some("The model refused to go on".into()),
                _ => None,
            };
            let is_interrupted = self.phase == Phase::Cancelling || response["stopReason"] == "cancelled";
            if is_interrupted || failure.is_some() {
                self.cancel_requests();
            }
            next = self.follow_up.take();
            let Some(session) = &mut self.session else { break };
            let reply = session.end_turn(response, &mut self.out);
            let ending = match failure {
                _ if next.is_some() => continue,
                Some(message) => {
                    session.record_as(Style::Error, &message, &mut self.out);
                    Event::Failed { message }
                }
                None if is_interrupted => {
                    session.record(Line::Note { text: INTERRUPTED.into() }, &mut self.out);
                    Event::Interrupted
                }
                None => Event::Stop { message: reply },
            };
            // A line that was typed meanwhile starts at once, so the agent is not reported as free in between.
            let is_prompt =
                |queued: &mut Queued| matches!(queued, Queued::Typed(line) if !line.starts_with('/'));
            match self.queued.pop_front_if(|queued| matches!(ending, Event::Stop { .. }) && is_prompt(queued))
            {
                Some(Queued::Typed(line) | Queued::Ordered(line)) => next = Some(line),
                None => self.out.hook.report(&ending),
            }
        }
        Ok(())
    }
}
