//! `bridgeview acp SETTINGS COMMAND…`: the process of an ACP agent's pane.
//!
//! The client starts a session and then runs one turn after another. Each step that waits does so in `events`,
//! which meanwhile serves the keyboard, the bridge and the agent's requests.

mod answering;
mod commands;
mod events;
mod startup;

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, Sender, channel};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use self::answering::OpenRequest;
use self::events::Input;
use super::Settings;
use super::connection::{Connection, Refusal};
use super::log::Line;
use super::login::Login;
use super::pane::{Pane, Style};
use super::session::{Outputs, Session};
use crate::bridge::{Event, Hook, WaitingHook};
use crate::fields::text;
use crate::history::archive::INTERRUPTED;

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
                None => match reply.as_deref().and_then(|reply| session.error_in(reply)) {
                    Some(error) => Event::Failed { message: error.into() },
                    None => Event::Stop { message: reply },
                },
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
