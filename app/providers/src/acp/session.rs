//! One session: turns the agent's updates into the pane's text, the kept conversation and the bridge's events.

use std::collections::HashMap;
use std::path::PathBuf;

use bridgeview_store::Usage;
use bridgeview_store::text::truncate_middle;
use bridgeview_store::usage::{Spending, TokenCounts};
use serde_json::Value;

use super::Settings;
use super::agents::{Behaviour, UsageScope};
use super::calls::ToolCall;
use super::kimi::RequestFiles;
use super::log::{self, Line};
use super::pane::{Pane, Style};
use super::selectors::{Category, Selector};
use super::usage;
use crate::bridge::{Event, Hook};
use crate::fields::{items, optional, text};

const MAX_KEPT_OUTPUT_BYTES: usize = 16 << 10;
const MAX_ACTIVITY_BYTES: usize = 500;

/// Where a session's events go.
pub struct Outputs {
    pub pane: Pane,
    pub hook: Hook,
}

#[derive(Default)]
pub struct Session {
    pub id: String,
    file: PathBuf,
    /// The log's first line for this launch. It waits for a prompt, so that an unused session leaves no file.
    header: Option<Line>,
    has_log_failed: bool,
    pub mode: Selector,
    pub model: Selector,
    /// The mode and the model that the log has last.
    saved: [Option<String>; 2],
    pub commands: Vec<String>,
    calls: HashMap<String, ToolCall>,
    /// The reply that is arriving, and the last whole one of this turn.
    reply: String,
    last_reply: Option<String>,
    behaviour: Behaviour,
    kimi_requests: RequestFiles,
    total_tokens: TokenCounts,
    total_cost: f64,
    usage: Usage,
}

impl Session {
    /// Shows the conversation so far, if Bridgeview has kept one.
    pub fn open(id: String, agent_name: &str, settings: &Settings, out: &mut Outputs) -> Self {
        let cwd = std::env::current_dir().unwrap_or_default().to_string_lossy().into();
        let mut session = Self {
            file: log::path(&settings.logs, &id),
            header: Some(Line::Session { kind: settings.kind.clone(), id: id.clone(), cwd }),
            saved: log::last_selection(&log::path(&settings.logs, &id)),
            id,
            behaviour: Behaviour::of(agent_name),
            ..Self::default()
        };
        let file = session.file.clone();
        let replayed = log::replay(&file, |line| match line {
            Line::Totals { tokens, cost } => {
                if session.behaviour.usage == UsageScope::Session {
                    session.total_tokens = tokens;
                }
                session.total_cost = cost;
            }
            line => out.pane.show(&line),
        });
        if let Some(error) = replayed.err().filter(|_| file.exists()) {
            out.pane.say(Style::Error, &format!("Cannot read {}: {error:#}", file.display()));
        }
        session
    }

    pub fn announce(&self, out: &Outputs) {
        out.hook.report(&Event::Session {
            id: self.id.clone(),
            transcript: Some(self.file.to_string_lossy().into()),
        });
    }

    pub fn selector(&mut self, category: Category) -> &mut Selector {
        match category {
            Category::Mode => &mut self.mode,
            Category::Model => &mut self.model,
        }
    }

    /// Takes the mode and the model from a response or an update.
    pub fn take_selection(&mut self, message: &Value, out: &mut Outputs) {
        Category::ALL.into_iter().for_each(|category| self.selector(category).update(category, message));
        self.report_usage(
            Usage { model: self.model.current_name().map(Into::into), ..Usage::default() },
            out,
        );
    }

    pub fn save_selection(&mut self, out: &mut Outputs) {
        let now = [self.mode.current.clone(), self.model.current.clone()];
        if now != self.saved && (self.header.is_none() || self.file.exists()) {
            self.saved = now.clone();
            let [mode, model] = now;
            self.keep(
                &Line::Selection { mode, model, model_name: self.model.current_name().map(Into::into) },
                out,
            );
        }
    }

    pub fn keep(&mut self, line: &Line, out: &mut Outputs) {
        let header = self.header.iter().try_for_each(|header| log::append(&self.file, header));
        self.header.take_if(|_| header.is_ok());
        let written = header.and_then(|()| log::append(&self.file, line));
        if let Err(error) = written
            && !std::mem::replace(&mut self.has_log_failed, true)
        {
            let limitation =
                format!("Its conversation is not all kept: cannot write {}: {error}", self.file.display());
            out.pane.say(Style::Error, &limitation);
            out.hook.report(&Event::Limited { limitation });
        }
    }

    /// Shows the line and keeps it.
    pub fn record(&mut self, line: Line, out: &mut Outputs) {
        self.end_reply(out);
        out.pane.show(&line);
        self.keep(&line, out);
    }

    /// Keeps a note that the pane shows in another style.
    pub fn record_as(&mut self, style: Style, text: &str, out: &mut Outputs) {
        self.end_reply(out);
        out.pane.say(style, text);
        self.keep(&Line::Note { text: text.into() }, out);
    }

    pub fn end_reply(&mut self, out: &mut Outputs) {
        out.pane.end_stream();
        let text = std::mem::take(&mut self.reply);
        if !text.trim().is_empty() {
            self.keep(&Line::Reply { text: text.clone() }, out);
            self.last_reply = Some(text);
        }
    }

    pub fn start_turn(&mut self, text: &str, out: &mut Outputs) {
        self.record(Line::Prompt { text: text.into() }, out);
        self.save_selection(out);
        self.last_reply = None;
        out.hook.report(&Event::Prompt { text: text.into() });
    }

    /// Returns the turn's last reply.
    pub fn end_turn(&mut self, response: &Value, out: &mut Outputs) -> Option<String> {
        self.end_reply(out);
        if response["usage"].is_object() {
            let tokens = usage::token_counts(&response["usage"]);
            match self.behaviour.usage {
                UsageScope::Turn => self.spend(tokens, out),
                UsageScope::Process | UsageScope::Session => {
                    self.spend(usage::growth(self.total_tokens, tokens), out)
                }
                UsageScope::Unknown => {}
            }
            self.total_tokens = tokens;
        }
        self.keep(&Line::Totals { tokens: self.total_tokens, cost: self.total_cost }, out);
        self.calls.clear();
        self.last_reply.take()
    }

    /// The error that this reply stands for, if the agent reports errors as replies.
    pub fn error_in<'a>(&self, reply: &'a str) -> Option<&'a str> {
        reply.strip_prefix(self.behaviour.error_reply_prefix?)
    }

    fn spend(&mut self, tokens: TokenCounts, out: &mut Outputs) {
        if tokens.total() > 0 {
            out.hook.report(&Event::Spent(Spending { tokens, ..Spending::default() }));
            if !self.behaviour.has_own_history {
                self.keep(&Line::Spent { tokens }, out);
            }
        }
    }

    fn report_usage(&mut self, news: Usage, out: &Outputs) {
        let usage = self.usage.with(&news);
        if usage != self.usage {
            self.usage = usage.clone();
            out.hook.report(&Event::Usage(usage));
        }
    }

    /// The call as a permission request completes it.
    pub fn call_for_request(&mut self, update: &Value, out: &mut Outputs) -> ToolCall {
        self.end_reply(out);
        let call = self.calls.entry(text(update, "toolCallId").into()).or_default();
        if call.has_ended() {
            *call = ToolCall::default();
        }
        call.update_for_request(update);
        if let Some(cut) = call.cut_text().filter(|_| self.behaviour.cuts_call_text)
            && let Some(Value::Object(mut input)) = self.kimi_requests.find(&self.id, &call.id, cut)
        {
            let kind = input.remove("kind").filter(|kind| kind == "command").map(|_| "execute");
            input.remove("language");
            call.update(&serde_json::json!({ "kind": kind, "rawInput": input }));
        }
        let merged = call.clone();
        // These texts are about the request, and are not the call's output.
        call.update(&serde_json::json!({ "content": [] }));
        merged
    }

    /// Returns the id of a call that has ended.
    fn update_call(&mut self, update: &Value, out: &mut Outputs) -> Option<String> {
        let id = text(update, "toolCallId");
        let mut call = self.calls.remove(id).unwrap_or_default();
        // An agent may use an id again.
        if call.has_ended() && update["sessionUpdate"] == "tool_call" {
            call = ToolCall::default();
        }
        let had_ended = call.has_ended();
        call.update(update);
        if call.is_described() && !std::mem::replace(&mut call.is_logged, true) {
            let kept = call.for_history(self.behaviour.reports_exit_codes);
            self.record(Line::Call { call: kept, text: call.summary() }, out);
        }
        let has_just_ended = call.has_ended() && !had_ended;
        if has_just_ended {
            let (failed, output) = call.outcome();
            let output = truncate_middle(&output, MAX_KEPT_OUTPUT_BYTES).into();
            self.record(Line::Outcome { call: id.into(), failed, output }, out);
            let files = call.files();
            if !failed && !files.is_empty() {
                out.hook.report(&Event::Edited { files });
            }
        }
        self.calls.insert(id.into(), call);
        has_just_ended.then(|| id.into())
    }

    /// What the turn is doing. None while it waits for the model.
    pub fn activity(&self) -> Option<String> {
        let running = self
            .calls
            .values()
            .filter(|call| !call.has_ended() && (call.is_logged || call.status == "pending"));
        running
            .map(ToolCall::summary)
            .max()
            .map(|summary| truncate_middle(&summary, MAX_ACTIVITY_BYTES).into())
    }

    /// Returns the id of a call that has ended. While a session loads, the agent repeats what the log has.
    pub fn update(&mut self, update: &Value, is_loading: bool, out: &mut Outputs) -> Option<String> {
        match text(update, "sessionUpdate") {
            "available_commands_update" => {
                self.commands =
                    items(update, "availableCommands").filter_map(|it| optional(it, "name")).collect();
            }
            "current_mode_update" | "config_option_update" => {
                self.take_selection(update, out);
                if !is_loading {
                    self.save_selection(out);
                }
            }
            "usage_update" => self.update_usage(update, is_loading, out),
            _ if is_loading => {}
            // Gemini CLI reports a new mode as a message.
            "agent_message_chunk"
                if let Some(mode) = text(&update["content"], "text").strip_prefix("[MODE_UPDATE] ")
                    && self.mode.find(mode).is_some() =>
            {
                self.mode.current = Some(mode.into());
                self.save_selection(out);
            }
            "agent_message_chunk" => {
                let content = &update["content"];
                let other =
                    || format!("[{} {}]", text(content, "type"), text(content, "uri")).replace(" ]", "]");
                let chunk = content["text"]
                    .as_str()
                    .or(content["resource"]["text"].as_str())
                    .map_or_else(other, Into::into);
                if !(self.reply.is_empty() && chunk.trim().is_empty()) {
                    out.pane.stream(&chunk);
                    self.reply += &chunk;
                }
                // Qwen Code reports each request to its model here.
                if self.behaviour.usage == UsageScope::Unknown {
                    self.spend(usage::token_counts(&update["_meta"]["usage"]), out);
                }
            }
            "tool_call" | "tool_call_update" => return self.update_call(update, out),
            "plan" => self.record(Line::Todos { entries: update["entries"].clone() }, out),
            "session_info_update" if let Some(title) = optional(update, "title") => {
                self.keep(&Line::Title { title: title.clone() }, out);
                out.hook.report(&Event::Title { title });
            }
            _ => {}
        }
        None
    }

    fn update_usage(&mut self, update: &Value, is_loading: bool, out: &mut Outputs) {
        let cost = update["cost"]["amount"].as_f64().filter(|_| update["cost"]["currency"] == "USD");
        if let Some(cost) = cost {
            let growth = if cost < self.total_cost { cost } else { cost - self.total_cost };
            if growth > 0.0 && !is_loading {
                out.hook.report(&Event::Spent(Spending { cost: Some(growth), ..Spending::default() }));
            }
            self.total_cost = cost;
        }
        let usage = Usage {
            context_tokens: update["used"].as_u64(),
            context_window: update["size"].as_u64(),
            cost,
            ..Usage::default()
        };
        self.report_usage(usage, out);
    }
}
