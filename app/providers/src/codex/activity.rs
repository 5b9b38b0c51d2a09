//! Follows what all of a server's threads spend and keep running, whether or not they are on screen.

use std::collections::{HashMap, HashSet};

use bridgeview_store::usage::{QuotaWindow, Spending, TokenCounts};
use serde_json::Value;

use crate::bridge::Event;
use crate::fields::{optional, quota_window, text};

#[derive(Default)]
pub struct Activity {
    /// The turns that have started on this connection. A resume repeats the usage of an earlier one.
    turns: HashSet<String>,
    busy_threads: HashSet<String>,
    commands: HashSet<String>,
    /// By thread.
    total_tokens: HashMap<String, u64>,
    models: HashMap<String, String>,
    quota: Vec<QuotaWindow>,
    reported_background: usize,
}

impl Activity {
    /// Returns the event that this notification of the server gives, if any.
    pub fn follow(&mut self, method: &str, params: &Value) -> Option<Event> {
        let thread = text(params, "threadId");
        let command = Some(&params["item"]).filter(|item| item["type"] == "commandExecution");
        match method {
            "thread/started" => self
                .models
                .extend(optional(&params["thread"], "id").zip(optional(&params["thread"], "model"))),
            "turn/started" => {
                self.turns.insert(text(&params["turn"], "id").into());
                self.busy_threads.insert(thread.into());
            }
            "turn/completed" => _ = self.busy_threads.remove(thread),
            "item/started" => self.commands.extend(command.and_then(|item| optional(item, "id"))),
            "item/completed" => _ = self.commands.remove(text(command?, "id")),
            "thread/tokenUsage/updated" => return self.spending(thread, params),
            "account/rateLimits/updated" => return self.new_quota(&params["rateLimits"]),
            _ => {}
        }
        None
    }

    pub fn set_model(&mut self, thread: &str, model: String) {
        self.models.insert(thread.into(), model);
    }

    /// An event if the work that goes on beside the thread on screen has changed since the last one.
    pub fn background(&mut self, shown: Option<&str>) -> Option<Event> {
        if shown.is_some_and(|thread| self.busy_threads.contains(thread)) {
            return None;
        }
        let count = self.commands.len() + self.busy_threads.len();
        (std::mem::replace(&mut self.reported_background, count) != count)
            .then_some(Event::Background { count: count as u32 })
    }

    fn spending(&mut self, thread: &str, params: &Value) -> Option<Event> {
        let usage = &params["tokenUsage"];
        let total = usage["total"]["totalTokens"].as_u64()?;
        let is_new = self.total_tokens.insert(thread.into(), total) != Some(total);
        let last = |field: &str| usage["last"][field].as_u64().unwrap_or(0);
        let cache_read = last("cachedInputTokens");
        let cache_write = last("cacheWriteInputTokens");
        let input = last("inputTokens").saturating_sub(cache_read.saturating_add(cache_write));
        let tokens = TokenCounts { input, output: last("outputTokens"), cache_read, cache_write };
        (is_new && self.turns.contains(text(params, "turnId")))
            .then(|| Event::Spent(Spending { model: self.models.get(thread).cloned(), tokens, cost: None }))
    }

    /// Some models have limits of their own, under another id.
    fn new_quota(&mut self, limits: &Value) -> Option<Event> {
        let window = |window: &Value| {
            let minutes = window["windowDurationMins"].as_u64()?.try_into().ok()?;
            quota_window(minutes, &window["usedPercent"], &window["resetsAt"])
        };
        let windows =
            Vec::from_iter(["primary", "secondary"].iter().filter_map(|name| window(&limits[name])));
        if !matches!(text(limits, "limitId"), "codex" | "") || windows.is_empty() || windows == self.quota {
            return None;
        }
        self.quota.clone_from(&windows);
        Some(Event::Quota { windows })
    }
}
