//! `projects/FOLDER/SESSION.jsonl`, and `SESSION/subagents/agent-ID.jsonl` beside it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use bridgeview_store::history::{Role, Tokens};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{items, live_session, optional, text};
use crate::history::archive::{Archive, Listing, Reader, Toolset, content_text, sum, time};
use crate::history::elsewhere::{Elsewhere, Ours};
use crate::history::lines;

const SUBAGENTS: &str = "subagents";
const TOOLS: Toolset = Toolset {
    shell: "Bash",
    editors: &["Edit", "MultiEdit", "NotebookEdit", "Write"],
    file_fields: &["file_path", "notebook_path"],
    patch_fields: &[],
};
/// How the CLI's own messages in the user's name start.
const NOT_TYPED: [&str; 7] = [
    "<bash-std",
    "<command-message>",
    "<command-name>",
    "<local-command-",
    "<system-reminder>",
    "<task-notification>",
    "<ide_",
];

/// Most of a transcript is in fields and types that are not here, and is never decoded.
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
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Attachment {
    r#type: String,
    prompt: Value,
}

pub struct Projects(pub PathBuf);

impl Archive for Projects {
    fn list(&self, listing: &mut Listing) -> Result<()> {
        listing.sessions = listing.files(&self.0.join("projects"), 6, |path| {
            let is_session = path.ancestors().nth(3) == Some(&self.0);
            path.extension().is_some_and(|end| end == "jsonl") && (is_session || is_subagent(path))
        });
        Ok(())
    }

    fn read(&self, key: &str, reader: &mut Reader<'_>) -> Result<()> {
        let path = Path::new(key);
        let name = |path: &Path| path.file_stem().map(|stem| stem.to_string_lossy().into_owned());
        reader.about().id = name(path).unwrap_or_default();
        if let Some(folder) =
            path.ancestors().find(|folder| folder.ends_with(SUBAGENTS) && folder.starts_with(&self.0))
        {
            reader.about().parent = folder.parent().and_then(name);
        }
        lines::read(path, reader, |line, reader| take(serde_json::from_str(line)?, is_subagent(path), reader))
    }

    fn contents(&self) -> Vec<PathBuf> {
        vec![self.0.join("projects")]
    }

    fn live(&self, _ours: &Ours) -> Result<Vec<Elsewhere>> {
        Ok(live_session::elsewhere(&self.0.join("sessions")))
    }

    fn signs_of_life(&self) -> Vec<PathBuf> {
        vec![self.0.join("sessions")]
    }
}

/// Older versions kept them beside the sessions.
fn is_subagent(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"agent-"))
}

fn take(line: Line<'_>, is_subagent: bool, reader: &mut Reader<'_>) -> serde_json::Result<()> {
    let (at, about) = (time(&line.timestamp), reader.about());
    about.cwd = about.cwd.take().or(line.cwd);
    about.parent = about.parent.take().or(line.session_id.filter(|_| is_subagent));
    let message = || serde_json::from_str::<Value>(line.message.map_or("null", RawValue::get));
    let is_aside = line.is_sidechain == Some(true) && !is_subagent;
    match line.r#type.as_str() {
        "custom-title" => (about.title, reader.reading.memo) = (line.custom_title, "named".into()),
        "ai-title" | "summary" if reader.reading.memo.is_null() => {
            reader.about().title = line.ai_title.or(line.summary.as_str().map(Into::into))
        }
        // A prompt that was typed during a turn.
        "attachment" if let Some(queued) = line.attachment.filter(|it| it.r#type == "queued_command") => {
            take_prompt(&content_text(&queued.prompt), at, reader)
        }
        "user" if is_aside || line.is_meta.or(line.repeats_compact_summary) == Some(true) => {}
        "user" if line.is_compact_summary == Some(true) => {
            reader.say(Role::Note, at, &content_text(&message()?["content"]))
        }
        "user" => take_user(&message()?, at, reader),
        "assistant" if line.is_api_error_message == Some(true) => {
            reader.say(Role::Note, at, &content_text(&message()?["content"]))
        }
        "assistant" => take_reply(&message()?, at, reader),
        _ => {}
    }
    Ok(())
}

fn take_user(message: &Value, at: Option<Timestamp>, reader: &mut Reader<'_>) {
    take_prompt(text(message, "content"), at, reader);
    for block in items(message, "content") {
        match text(block, "type") {
            "tool_result" => reader.outcome(
                text(block, "tool_use_id"),
                block["is_error"] == true,
                &content_text(&block["content"]),
            ),
            _ => take_prompt(text(block, "text"), at, reader),
        }
    }
}

fn take_prompt(prompt: &str, at: Option<Timestamp>, reader: &mut Reader<'_>) {
    let within = |tag: &str| Some(prompt.split_once(&format!("<{tag}>"))?.1.split_once('<')?.0.trim());
    if prompt.starts_with("[Request interrupted by user") {
        reader.say(Role::Note, at, "Interrupted");
    } else if !NOT_TYPED.iter().any(|start| prompt.starts_with(start)) {
        reader.say(Role::User, at, prompt);
    } else if let Some(command) = within("command-name") {
        // With words of the user's own, a slash command is a prompt.
        let words = within("command-args").unwrap_or_default();
        reader.say(
            if words.contains(' ') { Role::User } else { Role::Note },
            at,
            &format!("{command} {words}"),
        );
    }
}

fn take_reply(message: &Value, at: Option<Timestamp>, reader: &mut Reader<'_>) {
    reader.say(Role::Assistant, at, &content_text(&message["content"]));
    for block in items(message, "content").filter(|block| block["type"] == "tool_use") {
        reader.tool(at, [text(block, "id"), text(block, "name")], &block["input"], &TOOLS);
    }
    let about = reader.about();
    about.model = optional(message, "model").filter(|model| !model.starts_with('<')).or(about.model.take());
    // Each block of a reply is a line of its own, and repeats the usage.
    let request = optional(message, "id")
        .unwrap_or_else(|| format!("{} {}", reader.reading.about.id, reader.reading.offset));
    let input =
        sum(&message["usage"], &["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"]);
    reader.spent(request, at, Tokens { input, output: sum(&message["usage"], &["output_tokens"]) });
}
