//! The bridge: a second client of the app-server, which speaks JSON-RPC over a WebSocket.

use std::collections::{HashMap, HashSet};
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Sender, channel};

use anyhow::{Result, ensure};
use bridgeview_store::Usage;
use serde_json::{Value, json};
use tungstenite::WebSocket;
use tungstenite::protocol::Role;

use super::requests;
use crate::providers::bridge::{Event, Order};
use crate::providers::{items, optional, text};

enum Input {
    Server(Value),
    /// What the hook of this request printed; with no request, the listening hook.
    Hook(Option<String>, String),
}

pub struct Session {
    socket: WebSocket<UnixStream>,
    hook_command: String,
    inputs: Sender<Input>,
    /// The thread that the pane shows, and its running turn.
    thread: Option<String>,
    turn: Option<String>,
    followed: HashSet<String>,
    /// Codex's own, such as the one that writes a title.
    hidden: HashSet<String>,
    /// File changes by item, since their approval request does not repeat them.
    changes: HashMap<String, Value>,
    requests: HashMap<String, (Value, Child)>,
    /// The requests that are left to the pane.
    dialogs: HashSet<String>,
    /// Each thread that the pane has shown.
    shown: HashMap<String, Value>,
    listener: Option<Child>,
    sent_prompt: Option<String>,
}

fn parsed(message: &tungstenite::Message) -> Value {
    serde_json::from_str(message.to_text().unwrap_or_default()).unwrap_or_default()
}

impl Session {
    /// Greets the server, then follows it on other threads.
    pub fn start(mut reader: WebSocket<UnixStream>, hook_command: &str) -> Result<()> {
        let (inputs, received) = channel();
        let mut session = Self {
            socket: WebSocket::from_raw_socket(reader.get_ref().try_clone()?, Role::Client, None),
            hook_command: format!("exec {hook_command}"),
            inputs: inputs.clone(),
            thread: None,
            turn: None,
            followed: HashSet::new(),
            hidden: HashSet::new(),
            changes: HashMap::new(),
            requests: HashMap::new(),
            dialogs: HashSet::new(),
            shown: HashMap::new(),
            listener: None,
            sent_prompt: None,
        };
        session.call(
            "initialize",
            json!({ "clientInfo": { "name": "bridgeview", "version": env!("CARGO_PKG_VERSION") } }),
        );
        ensure!(parsed(&reader.read()?)["error"].is_null(), "the app-server refused us");
        session.send(&json!({ "method": "initialized" }));
        if let Ok(skills) = std::env::var(super::SKILLS) {
            session.call("skills/extraRoots/set", json!({ "extraRoots": [skills] }));
        }
        session.tell(&Event::Attached);
        std::thread::spawn(move || {
            while reader.read().is_ok_and(|message| inputs.send(Input::Server(parsed(&message))).is_ok()) {}
        });
        std::thread::spawn(move || {
            for input in received {
                match input {
                    Input::Server(message) => session.take(&message),
                    Input::Hook(Some(request), answer) => session.answer(&request, &answer),
                    Input::Hook(None, order) => session.obey(&order),
                }
            }
        });
        Ok(())
    }

    fn send(&mut self, message: &Value) {
        // If the server has gone, the interface says so and ends.
        let _ = self.socket.send(message.to_string().into());
    }

    /// The method is also the id, which is all that its reply needs to be told apart.
    fn call(&mut self, method: &str, params: Value) {
        self.send(&json!({ "id": method, "method": method, "params": params }));
    }

    fn hook(&self, event: &Event) -> Option<Child> {
        let mut hook = Command::new("/bin/sh")
            .args(["-c", &self.hook_command])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .ok()?;
        let _ = hook.stdin.take()?.write_all(json!(event).to_string().as_bytes());
        Some(hook)
    }

    fn tell(&self, event: &Event) {
        self.hook(event).map(|mut hook| hook.wait());
    }

    fn wait(&self, event: &Event, request: Option<String>) -> Option<Child> {
        let mut hook = self.hook(event)?;
        let (mut stdout, inputs) = (hook.stdout.take()?, self.inputs.clone());
        std::thread::spawn(move || {
            let mut output = String::new();
            let _ = stdout.read_to_string(&mut output);
            let _ = inputs.send(Input::Hook(request, output));
        });
        Some(hook)
    }

    fn take(&mut self, message: &Value) {
        let (method, params) = (text(message, "method"), &message["params"]);
        let (thread, item) = (text(params, "threadId"), &params["item"]);
        // Going back to an earlier thread shows only when a turn starts there.
        if let Some(earlier) = self.shown.get(thread).filter(|_| method == "turn/started").cloned() {
            self.meet(&earlier);
        }
        let is_ours = self.thread.as_deref() == Some(thread);
        match method {
            "" => self.take_reply(message),
            _ if !message["id"].is_null() => {
                let asked = requests::read(
                    method,
                    params,
                    self.changes.remove(text(params, "itemId")).as_ref(),
                    !is_ours,
                );
                let key = message["id"].to_string();
                match asked.filter(|_| !self.requests.contains_key(&key)) {
                    // The pane would keep a subagent's dialog open after an answer of ours.
                    Some(asked) if !is_ours => {
                        self.tell(&Event::Dialog { id: key.clone(), asked });
                        self.dialogs.insert(key);
                    }
                    Some(asked) => {
                        let hook = self.wait(&Event::Request(asked), Some(key.clone()));
                        self.requests.extend(hook.map(|hook| (key, (message.clone(), hook))));
                    }
                    None => {}
                }
            }
            "serverRequest/resolved" => {
                let id = params["requestId"].to_string();
                if let Some((_, mut hook)) = self.requests.remove(&id) {
                    let _ = hook.kill().and_then(|()| hook.wait());
                } else if self.dialogs.remove(&id) {
                    self.tell(&Event::DialogClosed { id });
                }
            }
            "thread/started" => self.meet(&params["thread"]),
            // Following fails until a thread's first turn, so each change of status tries again.
            "thread/status/changed"
                if !self.followed.contains(thread)
                    && !self.hidden.contains(thread)
                    && params["status"]["type"] != "notLoaded" =>
            {
                self.call("thread/resume", json!({ "threadId": thread }));
            }
            "item/started" | "item/completed" if item["type"] == "fileChange" => self.take_change(item),
            _ if !is_ours => {}
            "thread/name/updated" => optional(params, "threadName")
                .into_iter()
                .for_each(|title| self.tell(&Event::Title { title })),
            "turn/started" | "turn/completed" => self.take_turn(&params["turn"]),
            "item/started" if item["type"] == "commandExecution" => {
                self.tell(&Event::Tool { doing: format!("Running {}", text(item, "command")) })
            }
            "item/started" if item["type"] == "agentMessage" => self.tell(&Event::Thinking),
            "error" if params["willRetry"] == true => {
                self.tell(&Event::Retry { reason: text(&params["error"], "message").into() })
            }
            "thread/tokenUsage/updated" => {
                let usage = &params["tokenUsage"];
                let [context_tokens, tokens] =
                    ["last", "total"].map(|span| usage[span]["totalTokens"].as_u64());
                self.tell(&Event::Usage(Usage {
                    context_tokens,
                    tokens,
                    context_window: usage["modelContextWindow"].as_u64(),
                    ..Usage::default()
                }));
            }
            _ => {}
        }
    }

    fn take_reply(&mut self, reply: &Value) {
        let (thread, failure) = (&reply["result"]["thread"], optional(&reply["error"], "message"));
        match (text(reply, "id"), failure) {
            ("thread/resume", None) if self.followed.insert(text(thread, "id").into()) => {
                self.meet(thread);
                // The turn that we asked for may have begun, or even ended, before we followed.
                let turn = items(thread, "turns")
                    .last()
                    .filter(|turn| turn["status"] == "inProgress" || self.turn == optional(turn, "id"));
                if let Some(turn) = turn.filter(|_| self.thread == optional(thread, "id")) {
                    items(turn, "items")
                        .filter(|item| item["type"] == "fileChange")
                        .for_each(|item| self.take_change(item));
                    self.take_turn(turn);
                }
            }
            ("turn/start", Some(message)) => self.tell(&Event::Failed { message }),
            ("turn/start", None) => {
                self.turn = optional(&reply["result"]["turn"], "id");
                self.sent_prompt.take().into_iter().for_each(|text| self.tell(&Event::Prompt { text }));
            }
            _ => {}
        }
    }

    fn meet(&mut self, thread: &Value) {
        let id = text(thread, "id").to_owned();
        if thread["ephemeral"] == true {
            self.hidden.insert(id);
        } else if thread["parentThreadId"].is_null() && self.thread.replace(id.clone()).as_ref() != Some(&id)
        {
            self.shown
                .insert(id.clone(), json!({ "id": id, "path": thread["path"], "model": thread["model"] }));
            self.tell(&Event::Session { id, transcript: optional(thread, "path") });
            self.tell(&Event::Usage(Usage { model: optional(thread, "model"), ..Usage::default() }));
            self.listener = self.listener.take().or_else(|| self.wait(&Event::Listen, None));
        }
    }

    fn take_change(&mut self, item: &Value) {
        if item["status"] == "inProgress" {
            self.changes.insert(text(item, "id").into(), item["changes"].clone());
            return;
        }
        self.changes.remove(text(item, "id"));
        let paths = |change: &Value| {
            optional(change, "path").into_iter().chain(optional(&change["kind"], "move_path"))
        };
        if item["status"] == "completed" {
            self.tell(&Event::Edited { files: items(item, "changes").flat_map(paths).collect() });
        }
    }

    fn take_turn(&mut self, turn: &Value) {
        self.turn = optional(turn, "id").filter(|_| turn["status"] == "inProgress");
        self.tell(&match text(turn, "status") {
            "inProgress" => Event::Thinking,
            "interrupted" => Event::Interrupted,
            "failed" => Event::Failed { message: text(&turn["error"], "message").into() },
            _ => Event::Stop {
                message: items(turn, "items")
                    .filter(|item| item["type"] == "agentMessage")
                    .filter_map(|item| optional(item, "text"))
                    .last(),
            },
        });
    }

    fn answer(&mut self, key: &str, printed: &str) {
        let Some((request, mut hook)) = self.requests.remove(key) else { return };
        let _ = hook.wait();
        let Ok(answer) = serde_json::from_str(printed) else { return };
        let params = &request["params"];
        // A refusal has no place for its reason, so that goes into the turn as a message.
        if let bridgeview_store::Answer::Deny { reason: Some(reason) } = &answer {
            let input = json!([{ "type": "text", "text": reason }]);
            self.call(
                "turn/steer",
                json!({ "threadId": params["threadId"], "expectedTurnId": params["turnId"], "input": input }),
            );
        }
        self.send(&json!({ "id": request["id"], "result": requests::result(text(&request, "method"), params, &answer) }));
    }

    fn obey(&mut self, printed: &str) {
        self.listener.take().map(|mut hook| hook.wait());
        match serde_json::from_str(printed) {
            Ok(Order::Prompt { text }) => {
                self.call(
                    "turn/start",
                    json!({ "threadId": self.thread, "input": [{ "type": "text", "text": text }] }),
                );
                self.sent_prompt = Some(text);
            }
            Ok(Order::Interrupt) => {
                self.call("turn/interrupt", json!({ "threadId": self.thread, "turnId": self.turn }))
            }
            // The pane is ending.
            Err(_) if printed.is_empty() => return,
            Err(_) => {}
        }
        self.listener = self.wait(&Event::Listen, None);
    }
}
