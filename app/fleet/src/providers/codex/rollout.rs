//! The lines of a rollout. Each age of Codex has its own way to note a message, and some note it twice.

use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use bridgeview_store::history::{Call, Role, Tokens, WorkUpdate};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::history::archive::{
    ANSWER_START, INTERRUPTED, Reader, content_text, count, patched_files, sum, time, todo_list,
};
use crate::history::lines;
use crate::providers::{optional, text};
use crate::text::digest;

const SHELLS: [&str; 4] = ["exec_command", "shell", "shell_command", "local_shell"];
/// How the line starts that Codex puts before the summary of a compaction.
const SUMMARY_PREAMBLE: &str = "Another language model started to solve this problem";
/// How Codex's own messages in the user's name start.
const INJECTED: [&str; 11] = [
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
    /// The first thread in the line of forks that this file replays. Its counters go on from that one's.
    lineage: String,
    total: Option<Tokens>,
    /// Its events have every message of the user's, with none that Codex injected.
    has_items: bool,
    /// The last message, and in which ways it has been noted.
    said: (String, Vec<String>),
    /// Events repeat the calls that the model made, and add those made by its scripts.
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
    let read = lines::read(path, reader, |whole, reader| {
        let line: Line<'_> = serde_json::from_str(whole)?;
        let is_after_fork = fork_point.zip(count(&line.ordinal)).is_some_and(|(end, own)| own >= end);
        if is_after_fork || rolled_back.iter().any(|range| range.contains(&reader.reading.offset)) {
            reader.rewound(time(&line.timestamp));
            return Ok(());
        }
        // The oldest rollouts have no envelope.
        let payload = || serde_json::from_str::<Value>(line.payload.map_or(whole, RawValue::get));
        let mut taker = Taker { memo: &mut memo, at: time(&line.timestamp), reader };
        match line.r#type.as_str() {
            "session_meta" | "" => taker.meta(&payload()?),
            "turn_context" => taker.reader.about().model = optional(&payload()?, "model"),
            "event_msg" => taker.event(&payload()?),
            "compacted" => taker.compaction(text(&payload()?, "message")),
            kind if kind == "response_item" || line.payload.is_none() => taker.response(&payload()?),
            _ => {}
        }
        Ok(())
    });
    reader.reading.memo = json!(memo);
    read
}

struct Taker<'a, 'b> {
    memo: &'a mut Memo,
    at: Option<Timestamp>,
    reader: &'a mut Reader<'b>,
}

impl Taker<'_, '_> {
    fn meta(&mut self, meta: &Value) {
        let (Some(id), about) = (optional(meta, "id"), self.reader.about()) else { return };
        let origin = optional(meta, "forked_from_id");
        if about.id.is_empty() {
            (about.id, about.cwd, about.parent) = (id.clone(), optional(meta, "cwd"), parent(meta));
            (about.forked_from, about.inherits) = (origin.clone(), meta["history_base"].is_object());
            // A rewind starts a new rollout of the same thread. This id ends the name of the one before.
            about.base_key = optional(&meta["history_base"], "thread_id").map(|id| format!("{id}.jsonl"));
            about.fork_point = count(&meta["history_base"]["end_ordinal_exclusive"]);
            about.was_active(time(&meta["timestamp"]).or(self.at));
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

    fn say(&mut self, way: &str, role: Role, message: &str) {
        if message.trim().is_empty() || (role == Role::User && is_injected(message)) {
            return;
        }
        if let Some(plan) = proposed_plan(message).filter(|_| role == Role::Assistant) {
            self.reader.update(WorkUpdate::ProposedPlan(plan.into()));
        }
        let message = &answers_in(message).unwrap_or(message.into());
        let (mark, (last, ways)) =
            (digest(format!("{role} {}", message.trim()).as_bytes()), &mut self.memo.said);
        if mark != *last || ways.iter().any(|earlier| earlier == way) {
            (*last, *ways) = (mark, Vec::new());
            self.reader.say(role, self.at, message);
        }
        ways.push(way.into());
    }

    fn event(&mut self, event: &Value) {
        match text(event, "type") {
            "user_message" => self.say("event", Role::User, text(event, "message")),
            "agent_message" => self.say("event", Role::Assistant, text(event, "message")),
            "item_completed" => self.item(&event["item"]),
            "token_count" if event["info"].is_object() => self.count(&event["info"]),
            "turn_aborted" => self.reader.say(Role::Note, self.at, INTERRUPTED),
            "task_complete" => self.reader.say(Role::Note, self.at, text(&event["error"], "message")),
            "error" => self.reader.say(Role::Note, self.at, text(event, "message")),
            _ => {}
        }
    }

    fn item(&mut self, item: &Value) {
        let (id, failed) =
            (text(item, "id"), item["status"] != "completed" || item["exit_code"].as_i64().unwrap_or(0) != 0);
        match text(item, "type") {
            "UserMessage" => self.say("item", Role::User, &content_text(&item["content"])),
            "AgentMessage" => self.say("item", Role::Assistant, &content_text(&item["content"])),
            "Plan" => {
                // Without items, the reply itself has the plan.
                if self.memo.has_items {
                    self.say("item", Role::Assistant, text(item, "text"));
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
        const REMEMBERED: usize = 64;
        let calls = &mut self.memo.open_calls;
        if !calls.iter().any(|open| open == id) {
            calls.push(id.into());
            calls.drain(..calls.len().saturating_sub(REMEMBERED));
            let call = Call {
                id: id.into(),
                tool: tool.into(),
                is_command: SHELLS.contains(&tool),
                is_question: tool == "request_user_input",
                files,
                ..Call::default()
            };
            self.reader.call(self.at, call, input);
        }
    }

    fn response(&mut self, item: &Value) {
        let (id, tool) = (text(item, "call_id"), text(item, "name"));
        match (text(item, "type"), text(item, "role")) {
            ("message", "assistant") if !self.memo.has_items => {
                self.say("response", Role::Assistant, &content_text(&item["content"]))
            }
            ("message", "user") if !self.memo.has_items => {
                let blocks =
                    crate::providers::items(item, "content").filter_map(|block| block["text"].as_str());
                let typed = blocks.filter(|text| !is_injected(text));
                self.say("response", Role::User, &Vec::from_iter(typed).join("\n"));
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
        let older: Value = serde_json::from_str(output).unwrap_or_default();
        if let Some(code) = older["metadata"]["exit_code"].as_i64() {
            return self.reader.outcome(call, code != 0, text(&older, "output"));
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
        // A later event has the end of one that goes on in the background.
        if !head.contains("Process running with") {
            self.reader.outcome(call, code.map_or_else(was_refused, |code| code != "0"), body);
        }
    }

    /// The counters are totals. They repeat, go on from the parent's in a fork, and may start again.
    fn count(&mut self, info: &Value) {
        let tokens = |usage: &Value| {
            let output = sum(usage, &["output_tokens"]);
            Tokens {
                input: count(&usage["input_tokens"])
                    .unwrap_or(sum(usage, &["total_tokens"]).saturating_sub(output)),
                output,
            }
        };
        let (total, last) = (tokens(&info["total_token_usage"]), tokens(&info["last_token_usage"]));
        let spent = match self.memo.total.replace(total) {
            Some(before) if total.input >= before.input && total.output >= before.output => {
                Tokens { input: total.input - before.input, output: total.output - before.output }
            }
            None if self.reader.about().inherits => last,
            _ => total,
        };
        self.reader.spent(format!("{} {} {}", self.memo.lineage, total.input, total.output), self.at, spent);
    }
}

fn is_injected(message: &str) -> bool {
    INJECTED.iter().any(|start| message.trim_start().starts_with(start))
}

fn proposed_plan(reply: &str) -> Option<&str> {
    Some(reply.split_once("<proposed_plan>")?.1.rsplit_once("</proposed_plan>")?.0.trim())
}

/// The reply to a question that did not hold the turn up comes as a message.
fn answers_in(message: &str) -> Option<String> {
    let list = message
        .strip_prefix("<send_user_message_question_reply>")?
        .trim_end()
        .strip_suffix("</send_user_message_question_reply>")?;
    let each = |reply: &Value| {
        format!("{ANSWER_START}{}”, I chose: {}", text(reply, "question"), text(reply, "answer"))
    };
    Some(Vec::from_iter(serde_json::from_str::<Vec<Value>>(list).ok()?.iter().map(each)).join("\n"))
}

/// What was given to the shell, if the words are a shell's.
fn command_line(command: &Value) -> String {
    let words = Vec::from_iter(command.as_array().into_iter().flatten().filter_map(Value::as_str));
    match words[..] {
        [] => command.as_str().unwrap_or_default().into(),
        [_, "-lc" | "-c", script] => script.into(),
        _ => words.join(" "),
    }
}
