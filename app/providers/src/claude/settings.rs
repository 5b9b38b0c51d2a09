//! The per-launch settings that carry our hooks and our status line.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bridgeview_store::file::{MAX_LARGE_FILE_BYTES, read_text};
use serde_json::{Map, Value, json};

use super::optional;
use crate::environment::Environment;
use crate::fields::list_at;
use crate::provider::Launch;
use crate::tools::Tools;

const HOOK_EVENTS: [&str; 12] = [
    "SessionStart",
    "SessionEnd",
    "UserPromptSubmit",
    "PreToolUse",
    "PermissionRequest",
    "PostToolUse",
    "PostToolUseFailure",
    "PostToolBatch",
    "SubagentStart",
    "SubagentStop",
    "Stop",
    "StopFailure",
];
const PERMISSION_TIMEOUT_SECONDS: u32 = 365 * 24 * 3600;

/// For each event, the entry that runs the command.
pub fn hook_entries(command: &str) -> impl Iterator<Item = (&'static str, Value)> {
    HOOK_EVENTS.into_iter().map(move |event| {
        let mut hook = json!({ "type": "command", "command": command });
        if event == "PermissionRequest" {
            hook["timeout"] = PERMISSION_TIMEOUT_SECONDS.into();
        }
        (event, json!({ "hooks": [hook] }))
    })
}

pub fn user_file(environment: &Environment) -> Result<PathBuf> {
    Ok(environment.folder(super::HOME_VARIABLE, ".claude")?.join("settings.json"))
}

fn parse(text: &str) -> serde_json::Result<Map<String, Value>> {
    serde_json::from_str(text)
}

/// Returns None for a missing or invalid file, which Claude Code ignores too.
pub fn read(file: &Path) -> Option<Map<String, Value>> {
    parse(&read_text(file, MAX_LARGE_FILE_BYTES).ok()?).ok()
}

fn setting(file: &Path, name: &str) -> Option<Value> {
    read(file)?.remove(name)
}

pub fn known_problems(environment: &Environment) -> Vec<String> {
    let file =
        user_file(environment).ok().filter(|file| setting(file, "disableAllHooks") == Some(true.into()));
    let describe = |file: PathBuf| {
        format!("disableAllHooks is set in {}, so its requests are answered in the pane", file.display())
    };
    Vec::from_iter(file.map(describe))
}

/// Claude Code takes one `--settings`, so the user's, as a file or as JSON, is merged with ours.
pub fn for_launch(theirs: Option<&str>, launch: &Launch<'_>) -> Result<Value> {
    let text = match theirs {
        None => "{}".into(),
        Some(json) if json.trim_start().starts_with('{') => json.into(),
        Some(file) => read_text(&Path::new(&launch.agent.cwd).join(file), MAX_LARGE_FILE_BYTES)
            .with_context(|| format!("cannot read the settings file {file}"))?,
    };
    let mut settings = parse(&text).context("the value of --settings is not a JSON object")?;
    let malformed = "the hooks in --settings are not an object of lists";
    for (event, entry) in hook_entries(launch.hook_command) {
        list_at(&mut settings, ["hooks", event]).context(malformed)?.push(entry);
    }
    if launch.tools.is_some() {
        let malformed = "the permissions in --settings are not an object of lists";
        list_at(&mut settings, ["permissions", "allow"])
            .context(malformed)?
            .push(format!("mcp__{}", Tools::SERVER).into());
    }
    let given = settings.remove("statusLine");
    settings.insert("statusLine".into(), status_line(given, launch)?);
    Ok(settings.into())
}

/// Only the status line receives context usage and cost. Ours replaces the user's, so it runs theirs too.
fn status_line(given: Option<Value>, launch: &Launch<'_>) -> Result<Value> {
    let in_project = ["settings.local.json", "settings.json"]
        .map(|name| Path::new(&launch.agent.cwd).join(".claude").join(name));
    let mut files = in_project.into_iter().chain(user_file(launch.environment).ok());
    let theirs = given.or_else(|| files.find_map(|file| setting(&file, "statusLine")));
    let mut line = theirs.filter(Value::is_object).unwrap_or(json!({}));
    let ours = launch.hook_command;
    line["command"] = match optional(&line, "command") {
        Some(theirs) => format!("bridgeview=$(cat); printf %s \"$bridgeview\" | {ours}; printf '%s\\n' \"$bridgeview\" | {{\n{theirs}\n}}"),
        None => ours.into(),
    }
    .into();
    line["type"] = "command".into();
    Ok(line)
}
