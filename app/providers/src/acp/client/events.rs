//! Waits for the agent, the keyboard and the bridge, and handles whatever comes first.

use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use anyhow::Result;
use crossterm::event::{Event as Terminal, KeyCode, KeyEvent, KeyModifiers};
use rustix::process::Pid;
use serde_json::{Value, json};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tui_input::backend::crossterm::EventHandler;

use super::{Client, Exit, Outcome, Phase, Queued};
use crate::acp::connection::{Connection, Incoming, Message, Refusal};
use crate::acp::pane::Style;
use crate::bridge::{Event, Order};
use crate::fields::text;

/// A hook that ends with no order is started again after this long.
const LISTEN_RETRY_DELAY: Duration = Duration::from_secs(1);

pub enum Input {
    Agent(Pid, Incoming),
    Terminal(Terminal),
    Signal(i32),
    Order(Option<Order>),
    /// What the hook of the request with this id has printed.
    Answer(Value, String),
}

/// What a step may be waiting for.
enum Arrival {
    Response(Message),
    /// Enter was pressed while the start was blocked.
    Line(String),
    LoginCancelled,
    Update,
    Other,
}

// A send fails only once the client is ending, so these threads ignore that.
pub fn connect(command: &[String], sender: &Sender<Input>) -> Result<Connection> {
    let sender = sender.clone();
    Connection::open(command, move |pid, incoming| _ = sender.send(Input::Agent(pid, incoming)))
}

pub fn forward_terminal_and_signals(sender: &Sender<Input>) -> Result<()> {
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGTERM])?;
    let for_signals = sender.clone();
    std::thread::spawn(move || {
        signals.forever().for_each(|signal| _ = for_signals.send(Input::Signal(signal)))
    });
    let sender = sender.clone();
    std::thread::spawn(move || {
        while let Ok(event) = crossterm::event::read() {
            _ = sender.send(Input::Terminal(event));
        }
        _ = sender.send(Input::Signal(SIGHUP));
    });
    Ok(())
}

impl Client {
    pub(super) fn call(&mut self, method: &str, params: Value) -> Outcome {
        let id = Some(self.connection.request(method, params).into());
        loop {
            match self.step(Duration::MAX)? {
                Arrival::Response(response) if response.id == id => {
                    return Ok(response.error.map_or(Ok(response.result), |error| Err(Refusal::of(&error))));
                }
                Arrival::LoginCancelled => return Ok(Err(Refusal::new("The login was cancelled.".into()))),
                _ => {}
            }
        }
    }

    pub(super) fn next_line(&mut self) -> Result<Queued, Exit> {
        loop {
            match self.queued.pop_front() {
                Some(line) => return Ok(line),
                None => self.step(Duration::MAX)?,
            };
        }
    }

    pub(super) fn next_answer(&mut self) -> Result<String, Exit> {
        loop {
            if let Arrival::Line(line) = self.step(Duration::MAX)? {
                return Ok(line);
            }
        }
    }

    /// Returns once the agent has sent no update for this long.
    pub(super) fn wait_for_pause(&mut self, pause: Duration) -> Result<(), Exit> {
        let mut last = Instant::now();
        while let Some(left) = pause.checked_sub(last.elapsed()) {
            if let Arrival::Update = self.step(left)? {
                last = Instant::now();
            }
        }
        Ok(())
    }

    pub(super) fn listen(&mut self) {
        let sender = self.sender.clone();
        self.listener = self.out.hook.ask(&Event::Listen, move |output| {
            let order = serde_json::from_str(&output).ok();
            if output.is_empty() {
                std::thread::sleep(LISTEN_RETRY_DELAY);
            }
            _ = sender.send(Input::Order(order));
        });
    }

    fn status(&self) -> String {
        let queued = (!self.queued.is_empty()).then(|| format!("{} queued", self.queued.len()));
        let state = match self.phase {
            _ if let Some(open) = self.requests.front() => open.hint(),
            Phase::Starting => "Starting…",
            Phase::Blocked => "Waiting for you",
            Phase::LoggingIn => "Logging in… Esc cancels",
            Phase::Idle => "Ready",
            Phase::Working => "Working… Esc interrupts",
            Phase::Cancelling => "Interrupting…",
        };
        let selection = self
            .session
            .iter()
            .flat_map(|session| [session.mode.current_name(), session.model.current_name()]);
        Vec::from_iter([Some(state), queued.as_deref()].into_iter().chain(selection).flatten()).join(" · ")
    }

    /// Handles one input. The pane is drawn only when none is waiting, so that a flood costs few frames.
    fn step(&mut self, timeout: Duration) -> Result<Arrival, Exit> {
        let input = match self.inputs.try_recv() {
            Ok(input) => input,
            Err(_) => {
                self.out.pane.draw(&self.status()).map_err(|_| Exit(128 + SIGHUP))?;
                self.report_activity();
                let Ok(input) = self.inputs.recv_timeout(timeout) else { return Ok(Arrival::Other) };
                input
            }
        };
        match input {
            Input::Agent(pid, _) if pid != self.connection.pid => {}
            Input::Agent(_, Incoming::Message(message)) => return Ok(self.take_message(message)),
            Input::Agent(_, Incoming::Exited(code)) => {
                let when = if self.agent.is_null() {
                    " before it answered in the Agent Client Protocol"
                } else {
                    ""
                };
                let text = format!(
                    "{} exited with code {code}{when}.\n{}",
                    self.settings.label,
                    self.connection.last_errors()
                );
                self.out.pane.say(Style::Error, &text);
                // It was not asked to end, so this is a failure even with code 0.
                return Err(Exit(code.max(1)));
            }
            Input::Signal(signal) => return Err(Exit(128 + signal)),
            Input::Terminal(event) => return self.take_terminal_event(event),
            Input::Answer(id, output) => self.take_answer(&id, &output),
            Input::Order(order) => {
                match order {
                    Some(Order::Prompt { text }) => self.queued.push_back(Queued::Ordered(text)),
                    Some(Order::Interrupt) => self.interrupt(),
                    None => {}
                }
                self.listen();
            }
        }
        Ok(Arrival::Other)
    }

    fn report_activity(&mut self) {
        let activity = self.session.as_ref().and_then(|session| session.activity());
        if self.phase == Phase::Working && activity != self.reported_activity {
            self.out.hook.report(&activity.clone().map_or(Event::Thinking, |doing| Event::Tool { doing }));
            self.reported_activity = activity;
        }
    }

    fn take_message(&mut self, message: Message) -> Arrival {
        let Some(method) = &message.method else { return Arrival::Response(message) };
        let raw = message.params.as_ref().map_or("null", |params| params.get());
        let params: Value = serde_json::from_str(raw).unwrap_or_default();
        match (method.as_str(), message.id) {
            ("session/update", _) => {
                self.take_update(params);
                return Arrival::Update;
            }
            ("session/request_permission", Some(id)) => self.ask_permission(id, &params),
            ("elicitation/create", Some(id)) => self.ask_form(id, raw),
            ("$/cancel_request", _) => self.withdraw(|request| request.id == params["requestId"]),
            (_, Some(id)) => self.connection.refuse_method(&id),
            (_, None) => {}
        }
        Arrival::Other
    }

    fn take_update(&mut self, params: Value) {
        let is_loading = self.phase == Phase::Starting;
        match self.session.as_mut().filter(|session| params["sessionId"] == *session.id) {
            Some(session) => {
                if let Some(call) = session.update(&params["update"], is_loading, &mut self.out) {
                    self.withdraw(|request| request.call == call);
                }
            }
            // A replayed conversation may be large, and is not needed.
            None if is_loading
                && !["chunk", "tool_call"]
                    .iter()
                    .any(|it| text(&params["update"], "sessionUpdate").contains(it)) =>
            {
                self.early_updates.push(params)
            }
            None => {}
        }
    }

    pub(super) fn interrupt(&mut self) {
        self.follow_up = None;
        if let (Phase::Working | Phase::Cancelling, Some(session)) = (self.phase, &self.session) {
            self.connection.notify("session/cancel", json!({ "sessionId": session.id }));
            self.phase = Phase::Cancelling;
        }
        self.cancel_requests();
    }

    fn insert(&mut self, text: &str) {
        let input = &mut self.out.pane.input;
        let cursor = input.cursor();
        let characters = || input.value().chars();
        let value = characters().take(cursor).chain(text.chars()).chain(characters().skip(cursor)).collect();
        *input = tui_input::Input::new(value).with_cursor(cursor + text.chars().count());
    }

    fn take_terminal_event(&mut self, event: Terminal) -> Result<Arrival, Exit> {
        let is_busy = matches!(self.phase, Phase::Working | Phase::Cancelling) || !self.requests.is_empty();
        let is_empty = self.out.pane.input.value().is_empty();
        match &event {
            Terminal::Resize(columns, _) => self.out.pane.resize(*columns),
            Terminal::Paste(text) => self.insert(&text.replace("\r\n", "\n").replace('\r', "\n")),
            Terminal::Key(KeyEvent { code, modifiers, .. }) => match (*code, *modifiers) {
                (KeyCode::Enter, KeyModifiers::NONE) => return Ok(self.submit()),
                (KeyCode::Enter, _) | (KeyCode::Char('j'), KeyModifiers::CONTROL) => self.insert("\n"),
                (KeyCode::Esc, _) | (KeyCode::Char('c'), KeyModifiers::CONTROL) if is_busy => {
                    self.interrupt()
                }
                (KeyCode::Esc, _) if self.phase == Phase::LoggingIn => return Ok(Arrival::LoginCancelled),
                (KeyCode::Char('c'), KeyModifiers::CONTROL) => self.out.pane.input.reset(),
                (KeyCode::Char('d'), KeyModifiers::CONTROL) if is_empty => return Err(Exit(0)),
                _ => _ = self.out.pane.input.handle_event(&event),
            },
            _ => {}
        }
        Ok(Arrival::Other)
    }

    fn submit(&mut self) -> Arrival {
        let line = self.out.pane.input.value().trim().to_owned();
        let is_for_start = self.phase == Phase::Blocked && (line.is_empty() || line.starts_with('/'));
        if !self.requests.is_empty() {
            self.take_typed_answer(&line);
            return Arrival::Other;
        }
        self.out.pane.input.reset();
        if is_for_start {
            return Arrival::Line(line);
        }
        if !line.is_empty() {
            self.queued.push_back(Queued::Typed(line));
        }
        Arrival::Other
    }
}
