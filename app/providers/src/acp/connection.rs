//! The agent's process, and JSON-RPC over its stdin and stdout, one message on each line.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use bridgeview_store::json::parse_lossy;
use rustix::process::{Pid, Signal, kill_process};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::fields::{optional, text};
use crate::process::exit_code;

const MAX_LINE_BYTES: u64 = 64 << 20;
const KEPT_ERROR_LINES: usize = 15;
/// How long the agent may take to end after SIGTERM, and its pipes to empty after it has ended.
const GRACE_PERIOD: Duration = Duration::from_secs(2);
const AUTHENTICATION_REQUIRED: i64 = -32000;

/// A request or a notification if it has a method, and otherwise a response.
#[derive(Debug, Deserialize)]
pub struct Message {
    pub id: Option<Value>,
    pub method: Option<String>,
    pub params: Option<Box<RawValue>>,
    #[serde(default)]
    pub result: Value,
    pub error: Option<Value>,
}

pub enum Incoming {
    Message(Message),
    Exited(i32),
}

/// An error that the agent has answered with.
#[derive(Debug)]
pub struct Refusal {
    pub text: String,
    pub needs_login: bool,
}

impl Refusal {
    pub fn new(text: String) -> Self {
        Self { text, needs_login: false }
    }

    pub fn of(error: &Value) -> Self {
        // Gemini CLI passes on its API's JSON, and Qwen Code has the cause in the data.
        let nested = serde_json::from_str::<Value>(text(error, "message")).unwrap_or_default();
        let message = optional(&nested["error"], "message")
            .or(optional(error, "message"))
            .unwrap_or_else(|| error.to_string());
        let data = &error["data"];
        let details =
            optional(data, "details").or(optional(data, "message")).or(data.as_str().map(Into::into));
        let text = match details.filter(|details| !message.contains(details)) {
            Some(details) => format!("{message}: {details}"),
            None => message,
        };
        // Agents have no common code for a key that their API rejects.
        let code = error["code"].as_i64();
        let needs_login = code == Some(AUTHENTICATION_REQUIRED)
            || code == Some(401)
            || text.contains(": 401 ")
            || text.contains("API key");
        Self { text, needs_login }
    }
}

/// Dropping this ends the agent.
pub struct Connection {
    pub pid: Pid,
    outgoing: Sender<String>,
    /// Closes once the process has been reaped.
    running: Receiver<()>,
    last_errors: Arc<Mutex<VecDeque<String>>>,
    last_id: u64,
}

fn lines(source: impl Read) -> impl Iterator<Item = String> {
    let mut source = BufReader::new(source);
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        let length = (&mut source).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).ok()?;
        (length > 0).then(|| String::from_utf8_lossy(&line).trim_end().to_owned())
    })
}

impl Connection {
    /// `deliver` runs on other threads.
    pub fn open(
        command: &[String],
        deliver: impl Fn(Pid, Incoming) + Clone + Send + 'static,
    ) -> Result<Self> {
        let (program, arguments) = command.split_first().context("there is no command")?;
        let mut child = Command::new(program)
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot start `{program}`"))?;
        let pid = Pid::from_child(&child);
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((mut stdin, stdout), stderr) = pipes.context("the agent has no pipes")?;
        // An agent that reads slowly must not block the pane.
        let (outgoing, to_write) = channel::<String>();
        std::thread::spawn(move || to_write.iter().try_for_each(|line| stdin.write_all(line.as_bytes())));

        let last_errors = Arc::<Mutex<VecDeque<String>>>::default();
        let (is_reading, readers) = channel::<()>();
        let kept = last_errors.clone();
        // Each reading thread has a copy of this, and so keeps `readers` open until it ends.
        let keep = move |line: String| {
            let _reading = &is_reading;
            let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
            kept.push_back(line);
            if kept.len() > KEPT_ERROR_LINES {
                kept.pop_front();
            }
        };
        let keep_other = keep.clone();
        let deliver_exit = deliver.clone();
        std::thread::spawn(move || lines(stderr).for_each(keep));
        std::thread::spawn(move || {
            for line in lines(stdout) {
                match parse_lossy(&line, |text| serde_json::from_str::<Message>(text)) {
                    Ok(message) if line.trim_start().starts_with('{') => {
                        deliver(pid, Incoming::Message(message))
                    }
                    _ => keep_other(line),
                }
            }
        });
        let (is_running, running) = channel();
        std::thread::spawn(move || {
            let code = child.wait().map_or(1, exit_code);
            drop(is_running);
            // A process that the agent has left behind may hold the pipes open.
            let _ = readers.recv_timeout(GRACE_PERIOD);
            deliver_exit(pid, Incoming::Exited(code));
        });
        Ok(Self { pid, outgoing, running, last_errors, last_id: 0 })
    }

    fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        // This fails only once the agent has closed its input, and its exit is reported.
        let _ = self.outgoing.send(format!("{message}\n"));
    }

    /// Returns the id that the response will have.
    pub fn request(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send(json!({ "id": self.last_id, "method": method, "params": params }));
        self.last_id
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.send(json!({ "method": method, "params": params }));
    }

    pub fn respond(&self, id: &Value, result: Value) {
        self.send(json!({ "id": id, "result": result }));
    }

    pub fn refuse_method(&self, id: &Value) {
        self.send(json!({ "id": id, "error": { "code": -32601, "message": "Method not found" } }));
    }

    /// The last lines of its stderr, and those of its stdout that were no messages.
    pub fn last_errors(&self) -> String {
        Vec::from(self.last_errors.lock().unwrap_or_else(PoisonError::into_inner).clone()).join("\n")
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.outgoing = channel().0;
        // Gemini CLI does not exit when its input closes.
        for (signal, delay) in [(Signal::TERM, Duration::ZERO), (Signal::KILL, GRACE_PERIOD)] {
            if self.running.recv_timeout(delay) == Err(std::sync::mpsc::RecvTimeoutError::Timeout) {
                // This fails if it has just ended.
                let _ = kill_process(self.pid, signal);
            }
        }
    }
}
