//! The bridge. It sees every message between the interface and the app-server, so it knows which thread is on
//! screen. It sends its own requests on the interface's connection.

use std::collections::{HashMap, HashSet};
use std::sync::mpsc::{Sender, channel};

use bridgeview_store::{Answer, Usage};
use serde_json::{Value, json};

use super::activity::Activity;
use super::options::Permissions;
use super::proxy::{OWN_ID_PREFIX, Upstream};
use super::requests;
use crate::bridge::{Event, Order};
use crate::bridge::{Hook, WaitingHook};
use crate::fields::{items, optional, text};

const SWITCHING_REASON: &str = "its pane is opening another thread";

pub enum Input {
    Interface(Value, Upstream),
    Server(Value),
    /// What the hook of the request with this key printed.
    Answer(String, String),
    /// What the listening hook printed.
    Order(String),
}

#[derive(Default)]
struct Turn {
    id: String,
    /// Why one of the user's hooks refused its prompt.
    refusal: Option<String>,
    plan: Option<String>,
}

pub struct Session {
    hook: Hook,
    inputs: Sender<Input>,
    permissions: Permissions,
    activity: Activity,
    /// The connection on which the thread on screen was opened.
    upstream: Option<Upstream>,
    thread: Option<String>,
    turn: Option<Turn>,
    /// The ids of the interface's unanswered requests to open a thread.
    pending_switches: HashMap<String, Upstream>,
    /// Each thread that the pane has shown.
    shown: HashMap<String, Value>,
    /// File changes by item, since their approval request does not repeat them.
    changes: HashMap<String, Value>,
    requests: HashMap<String, (Value, WaitingHook)>,
    /// The requests that are left to the pane.
    dialogs: HashSet<String>,
    /// The questions that do not stop the turn, by item.
    questions: HashMap<String, (Value, WaitingHook)>,
    /// An answer to one of `questions`, kept until the server has accepted it.
    pending_steer: Option<String>,
    listener: Option<WaitingHook>,
    /// A prompt that came while the pane was opening a thread.
    held_prompt: Option<String>,
    /// The id and the text of the prompt whose receipt is awaited.
    sent_prompt: Option<(String, String)>,
}

impl Session {
    /// Runs on a thread of its own. Returns where the proxy is to send what it reads.
    pub fn start(hook: Hook, mut permissions: Permissions) -> Sender<Input> {
        permissions.skips_first_thread = std::env::var_os(super::KEEP_SETTINGS_VARIABLE).is_some();
        let (inputs, received) = channel();
        hook.report(&Event::Attached);
        let mut session = Self {
            hook,
            inputs: inputs.clone(),
            permissions,
            activity: Activity::default(),
            upstream: None,
            thread: None,
            turn: None,
            pending_switches: HashMap::new(),
            shown: HashMap::new(),
            changes: HashMap::new(),
            requests: HashMap::new(),
            dialogs: HashSet::new(),
            questions: HashMap::new(),
            pending_steer: None,
            listener: None,
            held_prompt: None,
            sent_prompt: None,
        };
        std::thread::spawn(move || {
            for input in received {
                match input {
                    Input::Interface(message, upstream) => session.forward(message, upstream),
                    Input::Server(message) => session.handle_server_message(&message),
                    Input::Answer(key, output) => session.answer(&key, &output),
                    Input::Order(output) => session.handle_order(&output),
                }
            }
        });
        inputs
    }

    fn send(&self, message: &Value) {
        self.upstream.iter().for_each(|upstream| upstream.send(message));
    }

    fn ask(&self, event: &Event, key: &str) -> Option<WaitingHook> {
        let inputs = self.inputs.clone();
        let key = key.to_owned();
        // The send fails only if the bridge's thread has ended, and then nothing needs the answer.
        self.hook.ask(event, move |output| drop(inputs.send(Input::Answer(key, output))))
    }

    fn listen(&mut self) {
        let inputs = self.inputs.clone();
        self.listener = self.hook.ask(&Event::Listen, move |output| drop(inputs.send(Input::Order(output))));
    }

    fn forward(&mut self, mut message: Value, upstream: Upstream) {
        let method = text(&message, "method").to_owned();
        let id = message["id"].to_string();
        let params = message.get_mut("params").filter(|params| params["ephemeral"] != true);
        match (method.as_str(), params) {
            ("thread/start" | "thread/resume" | "thread/fork", Some(Value::Object(params))) => {
                self.permissions.apply_to_thread(params);
                if self.pending_switches.is_empty() && self.thread.is_some() {
                    self.hook.report(&Event::Held { reason: Some(SWITCHING_REASON.into()) });
                }
                self.pending_switches.insert(id, upstream.clone());
            }
            ("thread/settings/update", Some(params)) => {
                self.permissions.on_settings_update(params);
                self.follow_model(params);
            }
            // The interface may go back to a thread that it still has open without asking the server.
            ("turn/start", Some(params)) => {
                if let Some(earlier) = self.shown.get(text(params, "threadId")).cloned() {
                    self.switch_to_thread(&earlier);
                }
                self.follow_model(params);
            }
            _ => {}
        }
        upstream.send(&message);
        if method == "initialized"
            && let Ok(skills) = std::env::var(super::SKILLS_VARIABLE)
        {
            upstream.send(&request("skills/extraRoots/set", json!({ "extraRoots": [skills] })));
        }
    }

    /// The user may have picked another model in the pane.
    fn follow_model(&mut self, params: &Value) {
        let model = optional(&params["collaborationMode"]["settings"], "model").or(optional(params, "model"));
        let thread = text(params, "threadId");
        let Some(model) = model else { return };
        if let Some(shown) = self.shown.get_mut(thread).filter(|shown| shown["model"] != model) {
            shown["model"] = model.clone().into();
            self.hook.report(&Event::Usage(Usage { model: Some(model.clone()), ..Usage::default() }));
        }
        self.activity.set_model(thread, model);
    }

    fn handle_server_message(&mut self, message: &Value) {
        let method = text(message, "method");
        let params = &message["params"];
        // These come first, so that a turn is never over while its background work is unknown.
        let events = [self.activity.follow(method, params), self.activity.background(self.thread.as_deref())];
        events.iter().flatten().for_each(|event| self.hook.report(event));
        let is_on_screen = self.thread.as_deref() == Some(text(params, "threadId"));
        match method {
            "" => self.handle_reply(message),
            _ if !message["id"].is_null() => self.handle_request(message, is_on_screen),
            "serverRequest/resolved" => {
                let id = params["requestId"].to_string();
                self.requests.remove(&id);
                if self.dialogs.remove(&id) {
                    self.hook.report(&Event::DialogClosed { id });
                }
            }
            "item/started" | "item/completed" if params["item"]["type"] == "fileChange" => {
                self.handle_file_change(&params["item"])
            }
            _ if !is_on_screen => {}
            "item/started" | "item/completed" => {
                self.handle_item(&params["item"], method == "item/completed")
            }
            "turn/started" => self.start_turn(&params["turn"]),
            "turn/completed" => self.end_turn(&params["turn"]),
            "hook/completed" => {
                if let Some((turn, refusal)) = self.turn.as_mut().zip(prompt_refusal(&params["run"])) {
                    turn.refusal = Some(refusal);
                }
            }
            _ => notification_event(method, params).iter().for_each(|event| self.hook.report(event)),
        }
    }

    fn handle_request(&mut self, message: &Value, is_on_screen: bool) {
        let key = message["id"].to_string();
        let params = &message["params"];
        let changes = self.changes.remove(text(params, "itemId"));
        let asked = requests::read(text(message, "method"), params, changes.as_ref(), !is_on_screen);
        match asked.filter(|_| !self.requests.contains_key(&key)) {
            // The pane would keep a subagent's dialog open if we answered the request.
            Some(asked) if !is_on_screen => {
                self.hook.report(&Event::Dialog { id: key.clone(), asked });
                self.dialogs.insert(key);
            }
            Some(asked) => {
                let hook = self.ask(&Event::Request(asked), &key);
                self.requests.extend(hook.map(|hook| (key, (message.clone(), hook))));
            }
            None => {}
        }
    }

    fn handle_reply(&mut self, reply: &Value) {
        if let Some(upstream) = self.pending_switches.remove(&reply["id"].to_string()) {
            let thread = &reply["result"]["thread"];
            if thread.is_object() && thread["ephemeral"] != true && thread["parentThreadId"].is_null() {
                self.upstream = Some(upstream);
                self.switch_to_thread(thread);
            }
            if self.pending_switches.is_empty() && self.thread.is_some() {
                self.hook.report(&Event::Held { reason: None });
                self.held_prompt.take().into_iter().for_each(|text| self.prompt(text));
            }
            return;
        }
        match (text(reply, "id").strip_prefix(OWN_ID_PREFIX), optional(&reply["error"], "message")) {
            (Some("turn/start"), Some(message)) => self.hook.report(&match self.sent_prompt.take() {
                Some(_) => Event::Refused { reason: message },
                None => Event::Failed { message },
            }),
            // The turn has ended meanwhile.
            (Some("turn/steer"), Some(_)) => {
                self.pending_steer.take().iter().for_each(|text| self.request_turn(text, None))
            }
            (Some("turn/steer"), None) => self.pending_steer = None,
            _ => {}
        }
    }

    fn switch_to_thread(&mut self, thread: &Value) {
        let id = text(thread, "id").to_owned();
        if self.thread.replace(id.clone()).as_ref() == Some(&id) {
            return;
        }
        self.questions.clear();
        self.shown.insert(id.clone(), json!({ "id": id, "path": thread["path"], "model": thread["model"] }));
        if self.turn.take().is_some() {
            self.hook.report(&Event::Interrupted);
        }
        self.hook.report(&Event::Session { id, transcript: optional(thread, "path") });
        self.hook.report(&Event::Usage(Usage { model: optional(thread, "model"), ..Usage::default() }));
        if let Some(turn) = items(thread, "turns").last().filter(|turn| turn["status"] == "inProgress") {
            self.start_turn(turn);
        }
        if self.listener.is_none() {
            self.listen();
        }
    }

    fn handle_item(&mut self, item: &Value, is_complete: bool) {
        match (text(item, "type"), is_complete) {
            // This is the prompt's receipt. The user's hooks have accepted the prompt by now.
            ("userMessage", false) => {
                let content = item["content"].to_string();
                self.questions.retain(|id, _| !content.contains(id.as_str()));
                if let Some((_, text)) = self.sent_prompt.take_if(|(id, _)| item["clientId"] == **id) {
                    self.hook.report(&Event::Prompt { text });
                }
            }
            ("commandExecution", false) => {
                self.hook.report(&Event::Tool { doing: format!("Running {}", text(item, "command")) })
            }
            ("agentMessage", false) => self.hook.report(&Event::Thinking),
            ("agentMessage", true) => {
                let id = text(item, "id");
                let hook = requests::read_async(item).and_then(|asked| self.ask(&Event::Request(asked), id));
                self.questions.extend(hook.map(|hook| (id.into(), (item.clone(), hook))));
            }
            ("plan", true) => self.turn.iter_mut().for_each(|turn| turn.plan = optional(item, "text")),
            _ => {}
        }
    }

    fn handle_file_change(&mut self, item: &Value) {
        if item["status"] == "inProgress" {
            self.changes.insert(text(item, "id").into(), item["changes"].clone());
            return;
        }
        self.changes.remove(text(item, "id"));
        let paths = |change: &Value| {
            optional(change, "path").into_iter().chain(optional(&change["kind"], "move_path"))
        };
        if item["status"] == "completed" {
            self.hook.report(&Event::Edited { files: items(item, "changes").flat_map(paths).collect() });
        }
    }

    fn start_turn(&mut self, turn: &Value) {
        self.turn = Some(Turn { id: text(turn, "id").into(), ..Turn::default() });
        self.hook.report(&Event::Thinking);
    }

    fn end_turn(&mut self, ended: &Value) {
        let turn = self.turn.take().unwrap_or_default();
        let reply = items(ended, "items").filter(|item| item["type"] == "agentMessage").last();
        let event = match (text(ended, "status"), turn.refusal.filter(|_| reply.is_none())) {
            (_, Some(reason)) if self.sent_prompt.take().is_some() => Event::Refused { reason },
            ("interrupted", _) | (_, Some(_)) => Event::Interrupted,
            ("failed", _) => Event::Failed { message: text(&ended["error"], "message").into() },
            _ => {
                turn.plan.iter().for_each(|text| self.hook.report(&Event::Plan { text: text.clone() }));
                Event::Stop { message: reply.and_then(|item| optional(item, "text")).or(turn.plan) }
            }
        };
        self.hook.report(&event);
    }

    fn answer(&mut self, key: &str, output: &str) {
        let request = self.requests.remove(key);
        let question = self.questions.remove(key);
        let Ok(answer) = serde_json::from_str(output) else { return };
        if let Some((request, _)) = request {
            let params = &request["params"];
            // A denial has no field for its reason, so the reason is added to the turn as a message.
            if let Answer::Deny { reason: Some(reason) } = &answer {
                self.steer(reason);
            }
            let result = requests::result(text(&request, "method"), params, &answer);
            self.send(&json!({ "id": request["id"], "result": result }));
        } else if let Some(reply) = question.and_then(|(item, _)| requests::async_reply(&item, &answer)) {
            if self.turn.is_some() {
                self.steer(&reply);
                self.pending_steer = Some(reply);
            } else {
                self.request_turn(&reply, None);
            }
        }
    }

    fn handle_order(&mut self, output: &str) {
        // The send fails only if the bridge's thread has ended, and then nothing can carry out the order.
        self.listener = None;
        match serde_json::from_str(output) {
            Ok(Order::Prompt { text }) if self.pending_switches.is_empty() => self.prompt(text),
            Ok(Order::Prompt { text }) => self.held_prompt = Some(text),
            Ok(Order::Interrupt) => {
                let turn = self.turn.as_ref().map(|turn| &turn.id);
                self.send(&request("turn/interrupt", json!({ "threadId": self.thread, "turnId": turn })));
            }
            // The pane is ending.
            Err(_) if output.is_empty() => return,
            Err(_) => {}
        }
        self.listen();
    }

    fn prompt(&mut self, text: String) {
        let id = uuid::Uuid::new_v4().to_string();
        self.request_turn(&text, Some(&id));
        self.sent_prompt = Some((id, text));
    }

    /// Starts a turn. The request has no settings, so the turn uses the mode and the model that the pane
    /// shows.
    fn request_turn(&self, text: &str, id: Option<&str>) {
        let params = json!({ "threadId": self.thread, "input": input(text), "clientUserMessageId": id });
        self.send(&request("turn/start", params));
    }

    fn steer(&self, text: &str) {
        let turn = self.turn.as_ref().map(|turn| &turn.id);
        let params = json!({ "threadId": self.thread, "expectedTurnId": turn, "input": input(text) });
        self.send(&request("turn/steer", params));
    }
}

/// The id contains the method, which is enough to identify the reply.
fn request(method: &str, params: Value) -> Value {
    json!({ "id": format!("{OWN_ID_PREFIX}{method}"), "method": method, "params": params })
}

fn input(text: &str) -> Value {
    json!([{ "type": "text", "text": text }])
}

fn prompt_refusal(run: &Value) -> Option<String> {
    let is_refusal =
        run["eventName"] == "userPromptSubmit" && ["blocked", "stopped"].contains(&text(run, "status"));
    let reasons = Vec::from_iter(items(run, "entries").map(|entry| text(entry, "text")));
    is_refusal.then(|| format!("a hook blocked it: {}", reasons.join(" ")))
}

/// Converts a notification that does not change the bridge's state.
fn notification_event(method: &str, params: &Value) -> Option<Event> {
    Some(match method {
        "thread/name/updated" => Event::Title { title: optional(params, "threadName")? },
        "error" if params["willRetry"] == true => {
            Event::Retry { reason: text(&params["error"], "message").into() }
        }
        "thread/tokenUsage/updated" => {
            let usage = &params["tokenUsage"];
            let [context_tokens, tokens] = ["last", "total"].map(|span| usage[span]["totalTokens"].as_u64());
            let context_window = usage["modelContextWindow"].as_u64();
            Event::Usage(Usage { context_tokens, tokens, context_window, ..Usage::default() })
        }
        _ => return None,
    })
}
