//! `projects/FOLDER/SESSION.jsonl`, and `SESSION/subagents/agent-ID.jsonl` beside it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bridgeview_store::history::{Role, Todo, Tokens, WorkUpdate};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{items, live_session, optional, rewind, text};
use crate::history::archive::{
    Archive, INTERRUPTED, Listing, Reader, Toolset, content_text, sum, time, todo_list,
};
use crate::history::external::{ExternalSession, KnownAgents};
use crate::history::lines;

const SUBAGENTS: &str = "subagents";
const TOOLS: Toolset = Toolset {
    shells: &["Bash"],
    editors: &["Edit", "MultiEdit", "NotebookEdit", "Write"],
    file_fields: &["file_path", "notebook_path"],
    patch_fields: &[],
};
/// The prefixes of user-role messages that the CLI itself injects.
const INJECTED_PREFIXES: [&str; 10] = [
    "<bash-input>",
    "<bash-std",
    "<command-message>",
    "<command-name>",
    "<local-command-",
    "<system-reminder>",
    "<task-notification>",
    "<ide_",
    "<user-memory-input>",
    "<user-prompt-submit-hook>",
];
/// These slash commands are handled by the CLI, so their arguments are not a prompt.
const LOCAL_COMMANDS: [&str; 6] = ["/add-dir", "/compact", "/export", "/model", "/rename", "/resume"];
/// Older versions did not flag the summary of a compaction.
const SUMMARY_PREFIX: &str = "This session is being continued from a previous conversation";
const MAX_SUMMARIES: usize = 64;

/// Only the fields that we use are listed, so most of a transcript is never decoded.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Line<'a> {
    r#type: String,
    timestamp: Value,
    cwd: Option<String>,
    session_id: Option<String>,
    #[serde(borrow)]
    message: Option<&'a RawValue>,
    attachment: Option<Attachment>,
    is_sidechain: Option<bool>,
    is_meta: Option<bool>,
    is_compact_summary: Option<bool>,
    is_api_error_message: Option<bool>,
    repeats_compact_summary: Option<bool>,
    custom_title: Option<String>,
    ai_title: Option<String>,
    summary: Value,
    uuid: Option<String>,
    leaf_uuid: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Memo {
    /// The user has set a title, which no generated title replaces.
    is_named: bool,
    last_message: Option<String>,
    /// Summaries, each with the id of the last message that it covers. Older versions also wrote the
    /// summaries of other sessions into the file, so a summary becomes the title only once its message is
    /// found here.
    summaries: Vec<(String, String)>,
}

impl Memo {
    /// The session's title, if this line gives it a new one.
    fn title_from(&mut self, line: &Line<'_>) -> Option<String> {
        match line.r#type.as_str() {
            "custom-title" => {
                self.is_named = true;
                return line.custom_title.clone();
            }
            _ if self.is_named => return None,
            "ai-title" => return line.ai_title.clone(),
            "summary" => {
                self.summaries.push((line.leaf_uuid.clone()?, line.summary.as_str()?.into()));
                self.summaries.drain(..self.summaries.len().saturating_sub(MAX_SUMMARIES));
            }
            _ => self.last_message = Some(line.uuid.clone()?),
        }
        let index = self.summaries.iter().position(|(leaf, _)| Some(leaf) == self.last_message.as_ref())?;
        Some(self.summaries.remove(index).1)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Attachment {
    r#type: String,
    prompt: Value,
}

pub struct Projects(pub PathBuf);

impl Projects {
    fn read_except(&self, key: &str, abandoned: &HashSet<String>, reader: &mut Reader<'_>) -> Result<()> {
        let path = Path::new(key);
        let name = |path: &Path| path.file_stem().map(|stem| stem.to_string_lossy().into_owned());
        reader.about().id = name(path).unwrap_or_default();
        if let Some(folder) =
            path.ancestors().find(|folder| folder.ends_with(SUBAGENTS) && folder.starts_with(&self.0))
        {
            reader.about().parent = folder.parent().and_then(name);
        }
        let mut memo = Memo::deserialize(&reader.reading.memo).unwrap_or_default();
        let read = lines::read(path, reader, |line, reader| {
            let line: Line<'_> = serde_json::from_str(line)?;
            if line.uuid.as_ref().is_some_and(|id| abandoned.contains(id)) {
                reader.rewound(time(&line.timestamp));
                return Ok(());
            }
            if let Some(title) = memo.title_from(&line) {
                reader.about().title = Some(title);
            }
            parse_line(line, is_subagent(path), reader)
        });
        reader.reading.memo = json!(memo);
        read
    }
}

impl Archive for Projects {
    fn list(&self, listing: &mut Listing) -> Result<()> {
        listing.sessions = listing.files(&self.0.join("projects"), 6, |path| {
            let is_session = path.ancestors().nth(3) == Some(&self.0);
            path.extension().is_some_and(|end| end == "jsonl") && (is_session || is_subagent(path))
        });
        Ok(())
    }

    fn read(&self, key: &str, reader: &mut Reader<'_>) -> Result<()> {
        self.read_except(key, &HashSet::new(), reader)
    }

    fn read_current(&self, key: &str, _fork_point: Option<u64>, reader: &mut Reader<'_>) -> Result<()> {
        self.read_except(key, &rewind::abandoned_records(Path::new(key))?, reader)
    }

    fn contents(&self) -> Vec<PathBuf> {
        vec![self.0.join("projects")]
    }

    fn live(&self, _known: &KnownAgents) -> Result<Vec<ExternalSession>> {
        Ok(live_session::external_sessions(&self.0.join("sessions")))
    }

    fn liveness_paths(&self) -> Vec<PathBuf> {
        vec![self.0.join("sessions")]
    }
}

/// This checks the file name, because older versions kept subagent transcripts beside the sessions.
fn is_subagent(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"agent-"))
}

fn parse_line(line: Line<'_>, is_subagent: bool, reader: &mut Reader<'_>) -> serde_json::Result<()> {
    let at = time(&line.timestamp);
    let about = reader.about();
    about.cwd = about.cwd.take().or(line.cwd);
    about.parent = about.parent.take().or(line.session_id.filter(|_| is_subagent));
    let message = || serde_json::from_str::<Value>(line.message.map_or("null", RawValue::get));
    let is_sidechain_line = line.is_sidechain == Some(true) && !is_subagent;
    match line.r#type.as_str() {
        // A prompt that was typed during a turn.
        "attachment" if let Some(queued) = line.attachment.filter(|it| it.r#type == "queued_command") => {
            parse_prompt(&content_text(&queued.prompt), at, reader)
        }
        "user" if is_sidechain_line || line.is_meta.or(line.repeats_compact_summary) == Some(true) => {}
        "user" if line.is_compact_summary == Some(true) => {
            reader.summary(at, &content_text(&message()?["content"]))
        }
        "user" => parse_user_message(&message()?, at, reader),
        "assistant" if line.is_api_error_message == Some(true) => {
            reader.message(Role::Note, at, &content_text(&message()?["content"]))
        }
        "assistant" => parse_reply(&message()?, at, reader),
        _ => {}
    }
    Ok(())
}

fn parse_user_message(message: &Value, at: Option<Timestamp>, reader: &mut Reader<'_>) {
    parse_prompt(text(message, "content"), at, reader);
    for block in items(message, "content") {
        match text(block, "type") {
            "tool_result" => parse_tool_result(block, reader),
            _ => parse_prompt(text(block, "text"), at, reader),
        }
    }
}

fn parse_tool_result(block: &Value, reader: &mut Reader<'_>) {
    let failed = block["is_error"] == true;
    let output = content_text(&block["content"]);
    reader.outcome(text(block, "tool_use_id"), failed, &output);
    if let Some(update) = update_in_result(&output).filter(|_| !failed) {
        reader.update(update);
    }
}

fn update_in_call(tool: &str, input: &Value) -> Option<WorkUpdate> {
    Some(match tool {
        "ExitPlanMode" | "exit_plan_mode" => WorkUpdate::ApprovedPlan(text(input, "plan").into()),
        "TodoWrite" => todo_list(&input["todos"], "content"),
        "TaskUpdate" => WorkUpdate::Todo(Todo {
            id: text(input, "taskId").into(),
            text: text(input, "subject").into(),
            status: text(input, "status").into(),
        }),
        _ => return None,
    })
}

/// Only the result has a new task's id, and the plan with the user's edits.
fn update_in_result(output: &str) -> Option<WorkUpdate> {
    if output.starts_with("User has approved") {
        let (_, plan) = output.split_once("## Approved Plan")?.1.split_once('\n')?;
        return Some(WorkUpdate::ApprovedPlan(plan.into()));
    }
    let (id, subject) = output.strip_prefix("Task #")?.split_once(" created successfully: ")?;
    Some(WorkUpdate::Todo(Todo { id: id.into(), text: subject.into(), status: "pending".into() }))
}

fn parse_prompt(prompt: &str, at: Option<Timestamp>, reader: &mut Reader<'_>) {
    let mut prompt = prompt.trim_start();
    // The user's own words may follow a reminder in the same text.
    while let Some((_, rest)) =
        prompt.strip_prefix("<system-reminder>").and_then(|rest| rest.split_once("</system-reminder>"))
    {
        prompt = rest.trim_start();
    }
    let tag_text = |tag: &str| {
        Some(prompt.split_once(&format!("<{tag}>"))?.1.split_once(&format!("</{tag}>"))?.0.trim())
    };
    if prompt.starts_with("[Request interrupted by user") {
        reader.message(Role::Note, at, INTERRUPTED);
    } else if prompt.starts_with(SUMMARY_PREFIX) {
        reader.summary(at, prompt);
    } else if !INJECTED_PREFIXES.iter().any(|start| prompt.starts_with(start)) {
        reader.message(Role::User, at, prompt);
    } else if let Some(command) = tag_text("bash-input") {
        reader.message(Role::Note, at, &format!("! {command}"));
    } else if let Some(command) = tag_text("command-name") {
        // A slash command is a prompt if it contains the user's words or expands to a prompt. One that
        // expands starts with `<command-message>`.
        let words = tag_text("command-args").unwrap_or_default();
        let is_prompt = prompt.starts_with("<command-message>") || words.contains(' ');
        let role = if is_prompt && !LOCAL_COMMANDS.contains(&command) { Role::User } else { Role::Note };
        reader.message(role, at, &format!("{command} {words}"));
    }
}

fn parse_reply(message: &Value, at: Option<Timestamp>, reader: &mut Reader<'_>) {
    reader.message(Role::Assistant, at, &content_text(&message["content"]));
    for block in items(message, "content").filter(|block| block["type"] == "tool_use") {
        reader.tool(at, [text(block, "id"), text(block, "name")], &block["input"], &TOOLS);
        if let Some(update) = update_in_call(text(block, "name"), &block["input"]) {
            reader.update_on_success(text(block, "id"), update);
        }
    }
    let about = reader.about();
    about.model = optional(message, "model").filter(|model| !model.starts_with('<')).or(about.model.take());
    // Each block of a reply is a line of its own, and repeats the usage.
    let request = optional(message, "id")
        .unwrap_or_else(|| format!("{} {}", reader.reading.about.id, reader.reading.offset));
    let input =
        sum(&message["usage"], &["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"]);
    reader.usage(request, at, Tokens { input, output: sum(&message["usage"], &["output_tokens"]) });
}
