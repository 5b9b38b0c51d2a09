//! Parses the lines of a rollout. Codex versions record a message in different forms, and some record it
//! twice.

use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use bridgeview_store::history::{Call, Role, Tokens, WorkUpdate};
use bridgeview_store::text::digest;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::fields::{optional, text};
use crate::history::archive::{
    ANSWER_PREFIX, INTERRUPTED, Reader, content_text, count, patched_files, sum, time, todo_list,
};
use crate::history::lines;

const SHELL_TOOLS: [&str; 4] = ["exec_command", "shell", "shell_command", "local_shell"];
/// The start of the line that Codex puts before the summary of a compaction.
const SUMMARY_PREAMBLE: &str = "Another language model started to solve this problem";
/// The prefixes of user-role messages that Codex itself injects.
const INJECTED_PREFIXES: [&str; 11] = [
    SUMMARY_PREAMBLE,
    "# AGENTS.md instructions",
    "<environment_context>",
    "<image",
    "</image>",
    "<skill>",
    "<subagent_notification>",
    "<turn_aborted>",
    "<user_action>",
    "<user_instructions>",
    "<user_shell_command>",
];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line<'a> {
    r#type: String,
    timestamp: Value,
    ordinal: Value,
    #[serde(borrow)]
    payload: Option<&'a RawValue>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Memo {
    /// The first thread in the chain of forks that this file replays. The token counters continue from that
    /// thread's.
    lineage: String,
    total: Option<Tokens>,
    /// The rollout's item events contain every user message, and none that Codex injected.
    has_items: bool,
    /// The hash of the last message, and the forms in which it has been recorded.
    said: (String, Vec<String>),
    /// The ids of recent calls, to skip duplicates. Events repeat the calls that the model made, and add
    /// those made by its scripts.
    open_calls: Vec<String>,
}

pub fn parent(meta: &Value) -> Option<String> {
    optional(meta, "parent_thread_id")
        .or(optional(&meta["source"]["subagent"]["thread_spawn"], "parent_thread_id"))
        .or(optional(meta, "session_id")
            .filter(|root| meta["thread_source"] == "subagent" && meta["id"] != *root))
}

/// Leaves out the lines at the offsets in `rolled_back`, and those from the ordinal `fork_point` on.
pub fn read(
    path: &Path,
    rolled_back: &[Range<u64>],
    fork_point: Option<u64>,
    reader: &mut Reader<'_>,
) -> Result<()> {
    let mut memo = Memo::deserialize(&reader.reading.memo).unwrap_or_default();
    let read = lines::read(path, reader, |raw_line, reader| {
        let line: Line<'_> = serde_json::from_str(raw_line)?;
        let is_after_fork = fork_point.zip(count(&line.ordinal)).is_some_and(|(end, own)| own >= end);
        if is_after_fork || rolled_back.iter().any(|range| range.contains(&reader.reading.offset)) {
            reader.rewound(time(&line.timestamp));
            return Ok(());
        }
        // The oldest rollouts have no envelope.
        let payload = || serde_json::from_str::<Value>(line.payload.map_or(raw_line, RawValue::get));
        let mut parser = LineParser { memo: &mut memo, at: time(&line.timestamp), reader };
        match line.r#type.as_str() {
            "session_meta" | "" => parser.meta(&payload()?),
            "turn_context" => parser.reader.about().model = optional(&payload()?, "model"),
            "event_msg" => parser.event(&payload()?),
            "compacted" => parser.compaction(text(&payload()?, "message")),
            kind if kind == "response_item" || line.payload.is_none() => parser.response(&payload()?),
            _ => {}
        }
        Ok(())
    });
    reader.reading.memo = json!(memo);
    read
}

struct LineParser<'a, 'b> {
    memo: &'a mut Memo,
    at: Option<Timestamp>,
    reader: &'a mut Reader<'b>,
}

impl LineParser<'_, '_> {
    fn meta(&mut self, meta: &Value) {
        let Some(id) = optional(meta, "id") else { return };
        let about = self.reader.about();
        let origin = optional(meta, "forked_from_id");
        if about.id.is_empty() {
            about.id = id.clone();
            about.cwd = optional(meta, "cwd");
            about.parent = parent(meta);
            about.forked_from = origin.clone();
            about.inherits = meta["history_base"].is_object();
            // A rewind starts a new rollout of the same thread. The previous rollout's file name ends with
            // this id.
            about.base_key = optional(&meta["history_base"], "thread_id").map(|id| format!("{id}.jsonl"));
            about.fork_point = count(&meta["history_base"]["end_ordinal_exclusive"]);
            about.record_activity(time(&meta["timestamp"]).or(self.at));
            self.memo.has_items = meta["history_mode"] == "paginated";
        } else if about.id != id {
            about.forked_from.get_or_insert(id.clone());
        }
        self.memo.lineage = origin.filter(|_| !about.inherits).unwrap_or(id);
    }

    fn compaction(&mut self, message: &str) {
        let summary = message.strip_prefix(SUMMARY_PREAMBLE).and_then(|rest| rest.split_once('\n'));
        self.reader.summary(self.at, summary.map_or(message, |(_, summary)| summary));
    }

    fn message(&mut self, form: &str, role: Role, message: &str) {
        if message.trim().is_empty() || (role == Role::User && is_injected(message)) {
            return;
        }
        if let Some(plan) = proposed_plan(message).filter(|_| role == Role::Assistant) {
            self.reader.update(WorkUpdate::ProposedPlan(plan.into()));
        }
        let message = &answers_in(message).unwrap_or(message.into());
        let hash = digest(format!("{role} {}", message.trim()).as_bytes());
        let (last, forms) = &mut self.memo.said;
        if hash != *last || forms.iter().any(|earlier| earlier == form) {
            *last = hash;
            *forms = Vec::new();
            self.reader.message(role, self.at, message);
        }
        forms.push(form.into());
    }

    fn event(&mut self, event: &Value) {
        match text(event, "type") {
            "user_message" => self.message("event", Role::User, text(event, "message")),
            "agent_message" => self.message("event", Role::Assistant, text(event, "message")),
            "item_completed" => self.item(&event["item"]),
            "token_count" if event["info"].is_object() => self.token_count(&event["info"]),
            "turn_aborted" => self.reader.message(Role::Note, self.at, INTERRUPTED),
            "task_complete" => self.reader.message(Role::Note, self.at, text(&event["error"], "message")),
            "error" => self.reader.message(Role::Note, self.at, text(event, "message")),
            _ => {}
        }
    }

    fn item(&mut self, item: &Value) {
        let id = text(item, "id");
        let failed = item["status"] != "completed" || item["exit_code"].as_i64().unwrap_or(0) != 0;
        match text(item, "type") {
            "UserMessage" => self.message("item", Role::User, &content_text(&item["content"])),
            "AgentMessage" => self.message("item", Role::Assistant, &content_text(&item["content"])),
            "Plan" => {
                // Without items, the reply itself has the plan.
                if self.memo.has_items {
                    self.message("item", Role::Assistant, text(item, "text"));
                }
                self.reader.update(WorkUpdate::ProposedPlan(text(item, "text").into()));
            }
            "CommandExecution" => {
                self.call(id, "shell", &command_line(&item["command"]), Vec::new());
                if item["exit_code"].is_number() {
                    self.reader.outcome(id, failed, text(item, "aggregated_output"));
                }
            }
            "FileChange" => {
                let files = Vec::from_iter(
                    item["changes"].as_object().into_iter().flat_map(|changes| changes.keys().cloned()),
                );
                self.call(id, "apply_patch", &files.join(", "), files.clone());
                self.reader.outcome(id, failed, text(item, if failed { "stderr" } else { "stdout" }));
            }
            _ => {}
        }
    }

    fn call(&mut self, id: &str, tool: &str, input: &str, files: Vec<String>) {
        const MAX_OPEN_CALLS: usize = 64;
        let calls = &mut self.memo.open_calls;
        if !calls.iter().any(|open| open == id) {
            calls.push(id.into());
            calls.drain(..calls.len().saturating_sub(MAX_OPEN_CALLS));
            let call = Call {
                id: id.into(),
                tool: tool.into(),
                is_command: SHELL_TOOLS.contains(&tool),
                is_question: tool == "request_user_input",
                files,
                ..Call::default()
            };
            self.reader.call(self.at, call, input);
        }
    }

    fn response(&mut self, item: &Value) {
        let id = text(item, "call_id");
        let tool = text(item, "name");
        match (text(item, "type"), text(item, "role")) {
            ("message", "assistant") if !self.memo.has_items => {
                self.message("response", Role::Assistant, &content_text(&item["content"]))
            }
            ("message", "user") if !self.memo.has_items => {
                let blocks = crate::fields::items(item, "content").filter_map(|block| block["text"].as_str());
                let typed = blocks.filter(|text| !is_injected(text));
                self.message("response", Role::User, &Vec::from_iter(typed).join("\n"));
            }
            ("local_shell_call", _) => {
                self.call(id, "shell", &command_line(&item["action"]["command"]), Vec::new())
            }
            ("function_call" | "custom_tool_call", _) => {
                let input = item["arguments"].as_str().unwrap_or(text(item, "input"));
                let fields: Value = serde_json::from_str(input).unwrap_or_default();
                let command = [
                    &fields["cmd"],
                    &fields["command"],
                    &fields["input"],
                    &fields["questions"][0]["question"],
                ]
                .into_iter()
                .find(|field| !field.is_null());
                let input = command.map_or(input.into(), command_line);
                match patched_files(&input) {
                    files if files.is_empty() || tool == "exec" => self.call(id, tool, &input, Vec::new()),
                    files => self.call(id, "apply_patch", &files.join(", "), files.clone()),
                }
                if tool == "update_plan" {
                    self.reader.update_on_success(id, todo_list(&fields["plan"], "step"));
                }
            }
            ("function_call_output" | "custom_tool_call_output", _) => {
                self.output(id, &content_text(&item["output"]))
            }
            _ => {}
        }
    }

    fn output(&mut self, call: &str, output: &str) {
        let legacy: Value = serde_json::from_str(output).unwrap_or_default();
        if let Some(code) = legacy["metadata"]["exit_code"].as_i64() {
            return self.reader.outcome(call, code != 0, text(&legacy, "output"));
        }
        let (head, body) = output.split_once("Output:\n").unwrap_or((output, output));
        let code = head.lines().find_map(|line| {
            line.strip_prefix("Exit code: ").or(line.strip_prefix("Process exited with code "))
        });
        let first = head.lines().next().unwrap_or_default();
        let was_refused = || {
            ["failed", "rejected", "aborted"].iter().any(|word| first.contains(word))
                || head.ends_with("aborted by user")
        };
        // If the command continues in the background, a later event has its outcome.
        if !head.contains("Process running with") {
            self.reader.outcome(call, code.map_or_else(was_refused, |code| code != "0"), body);
        }
    }

    /// The counters are running totals. They may repeat, continue from the parent's in a fork, or restart.
    fn token_count(&mut self, info: &Value) {
        let tokens = |usage: &Value| {
            let output = sum(usage, &["output_tokens"]);
            Tokens {
                input: count(&usage["input_tokens"])
                    .unwrap_or(sum(usage, &["total_tokens"]).saturating_sub(output)),
                output,
            }
        };
        let total = tokens(&info["total_token_usage"]);
        let last = tokens(&info["last_token_usage"]);
        let spent = match self.memo.total.replace(total) {
            Some(before) if total.input >= before.input && total.output >= before.output => {
                Tokens { input: total.input - before.input, output: total.output - before.output }
            }
            None if self.reader.about().inherits => last,
            _ => total,
        };
        self.reader.usage(format!("{} {} {}", self.memo.lineage, total.input, total.output), self.at, spent);
    }
}

fn is_injected(message: &str) -> bool {
    INJECTED_PREFIXES.iter().any(|start| message.trim_start().starts_with(start))
}

fn proposed_plan(reply: &str) -> Option<&str> {
    Some(reply.split_once("<proposed_plan>")?.1.rsplit_once("</proposed_plan>")?.0.trim())
}

/// The reply to a question that did not block the turn arrives as a user message.
fn answers_in(message: &str) -> Option<String> {
    let list = message
        .strip_prefix("<send_user_message_question_reply>")?
        .trim_end()
        .strip_suffix("</send_user_message_question_reply>")?;
    let each = |reply: &Value| {
        format!("{ANSWER_PREFIX}{}”, I chose: {}", text(reply, "question"), text(reply, "answer"))
    };
    Some(Vec::from_iter(serde_json::from_str::<Vec<Value>>(list).ok()?.iter().map(each)).join("\n"))
}

/// Formats a command as one line. For a shell invocation, returns only its script.
fn command_line(command: &Value) -> String {
    let words = Vec::from_iter(command.as_array().into_iter().flatten().filter_map(Value::as_str));
    match words[..] {
        [] => command.as_str().unwrap_or_default().into(),
        [_, "-lc" | "-c", script] => script.into(),
        _ => words.join(" "),
    }
}
