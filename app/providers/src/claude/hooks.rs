//! Converts hook payloads to facts. An unknown event is logged and yields no facts.

use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{Source, Usage};
use serde_json::Value;

use super::{items, optional, requests, text};
use crate::fields::quota_window;
use crate::observation::Observation;

const MAX_SUMMARY_CHARS: usize = 200;
/// The windows of a subscription, with their lengths in minutes.
const RATE_LIMITS: [(&str, u32); 2] = [("five_hour", 5 * 60), ("seven_day", 7 * 24 * 60)];

pub fn trim(payload: &mut Value) {
    if let Some(fields) = payload.as_object_mut() {
        fields.remove("tool_response");
        fields.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten().for_each(trim);
    }
}

pub fn read(payload: &Value, waiter: Option<&str>) -> Observation {
    let event = text(payload, "hook_event_name");
    if event.is_empty() && payload["context_window"].is_object() {
        return read_status_line(payload);
    }
    let subagent = optional(payload, "agent_id");
    let message = optional(payload, "last_assistant_message");
    let ended = |tool: &Value| Fact::ToolEnded { call: call_key(subagent.as_deref(), tool) };
    let session = optional(payload, "session_id")
        .map(|id| Fact::Session { id, transcript: optional(payload, "transcript_path") });
    let mut facts = match event {
        "SessionStart" => {
            let is_new = text(payload, "source") == "startup";
            session
                .into_iter()
                .chain([Fact::AlmostReady])
                .chain(is_new.then_some(Fact::SessionCost(0.0)))
                .collect()
        }
        // A session in another terminal may have started before our hooks were installed.
        "UserPromptSubmit" => {
            session.into_iter().chain([Fact::Prompted { text: text(payload, "prompt").into() }]).collect()
        }
        "PreToolUse" => vec![Fact::ToolStarted { doing: describe_tool_use(payload), subagent }],
        "PermissionRequest" => vec![Fact::Requested(requests::read(payload, waiter).into())],
        "PostToolUse" => edited(payload).into_iter().chain([ended(payload)]).collect(),
        "PostToolUseFailure" => vec![ended(payload)],
        // A call that was denied with a reason is reported only in this event.
        "PostToolBatch" => items(payload, "tool_calls").map(ended).collect(),
        "SubagentStop" => subagent.map(|id| Fact::SubagentEnded { id }).into_iter().collect(),
        "Stop" => {
            let running = items(payload, "background_tasks").filter(|task| text(task, "status") == "running");
            let (subagents, commands): (Vec<_>, Vec<_>) =
                running.partition(|task| text(task, "type") == "subagent");
            let subagents = subagents.iter().map(|task| text(task, "id").into()).collect();
            vec![
                Fact::TurnEnded { message: message.clone(), subagents },
                Fact::Background(commands.len() as u32),
                Fact::Scheduled(items(payload, "session_crons").count() as u32),
            ]
        }
        "StopFailure" => vec![Fact::TurnFailed {
            message: match (text(payload, "error"), message.clone()) {
                ("rate_limit", Some(message)) => format!("Rate limit: {message}"),
                (error, message) => message.unwrap_or_else(|| error.into()),
            },
        }],
        _ => Vec::new(),
    };
    facts.extend(entered_worktree(event, payload));
    if payload["agent_id"].is_null() && payload["model"].is_string() {
        facts.push(Fact::Used(Usage { model: optional(payload, "model"), ..Usage::default() }));
    }
    let tool = optional(payload, "tool_name").map(|_| describe_tool_use(payload));
    let detail = tool
        .or(message)
        .or_else(|| ["prompt", "source", "reason"].into_iter().find_map(|field| optional(payload, field)));
    Observation::named(Source::Hook, if event.is_empty() { "unknown hook" } else { event }, facts)
        .detail(detail)
}

fn edited(payload: &Value) -> Option<Fact> {
    let field = match text(payload, "tool_name") {
        "Edit" | "MultiEdit" | "Write" => "file_path",
        "NotebookEdit" => "notebook_path",
        _ => return None,
    };
    Some(Fact::Edited(vec![optional(&payload["tool_input"], field)?]))
}

/// `EnterWorktree`, `--worktree` and an isolated subagent each work in a worktree under the main
/// checkout's `.claude/worktrees`, even when the session began in another worktree.
fn entered_worktree(event: &str, payload: &Value) -> Option<Fact> {
    const FOLDER: &str = "/.claude/worktrees/";
    let cwd = text(payload, "cwd");
    if event == "PostToolUse" && text(payload, "tool_name") == "EnterWorktree" {
        return Some(Fact::EnteredWorktree(cwd.into()));
    }
    // The main session may have changed folder only to read another session's worktree.
    let (root, rest) =
        cwd.rsplit_once(FOLDER).filter(|_| event == "SessionStart" || payload["agent_id"].is_string())?;
    Some(Fact::EnteredWorktree(format!("{root}{FOLDER}{}", rest.split('/').next()?)))
}

fn read_status_line(payload: &Value) -> Observation {
    let context = &payload["context_window"];
    let counts = context["current_usage"].as_object().map(|counts| counts.values().filter_map(Value::as_u64));
    let usage = Usage {
        model: optional(&payload["model"], "id"),
        context_tokens: counts.map(|counts| counts.fold(0, u64::saturating_add)),
        context_window: context["context_window_size"].as_u64(),
        ..Usage::default()
    };
    let window = |(name, minutes): (&str, u32)| {
        let limit = &payload["rate_limits"][name];
        quota_window(minutes, &limit["used_percentage"], &limit["resets_at"])
    };
    let windows = Vec::from_iter(RATE_LIMITS.into_iter().filter_map(window));
    let mut facts = Vec::from_iter(optional(payload, "session_name").map(Fact::Titled));
    facts.push(Fact::Used(usage));
    facts.extend(payload["cost"]["total_cost_usd"].as_f64().map(Fact::SessionCost));
    facts.extend((!windows.is_empty()).then_some(Fact::Quota(windows)));
    Observation::named(Source::Hook, "status line", facts)
}

/// A permission request has no tool-use id, so a call is identified by its subagent, tool and input.
pub fn call_key(subagent: Option<&str>, tool: &Value) -> String {
    let name = text(tool, "tool_name");
    // The input of these two tools changes between the request and the result.
    let input =
        (name != requests::QUESTION && name != requests::PLAN).then(|| tool["tool_input"].to_string());
    [subagent.unwrap_or_default(), name, &input.unwrap_or_default()].join(" ")
}

fn describe_tool_use(payload: &Value) -> String {
    let name = text(payload, "tool_name");
    let input = &payload["tool_input"];
    let file = text(input, "file_path").rsplit('/').next().unwrap_or_default();
    let summary = match name {
        "Bash" => format!("Running {}", text(input, "command")),
        "Read" => format!("Reading {file}"),
        "Edit" | "Write" => format!("Editing {file}"),
        "Grep" | "Glob" => format!("Searching for {}", text(input, "pattern")),
        "Agent" => format!("Delegating {}", text(input, "description")),
        requests::QUESTION => "Asking a question".into(),
        requests::PLAN => "Presenting a plan".into(),
        _ => format!("Using {name}"),
    };
    summary.lines().next().unwrap_or_default().chars().take(MAX_SUMMARY_CHARS).collect()
}
