//! The command line, and the per-launch settings that carry our hooks.

use std::path::Path;

use anyhow::{Context, Result};
use bridgeview_store::lifecycle::Fact;
use serde_json::{Value, json};

use crate::providers::{Launch, Plan, take_option, without_positionals};

const HOOKS: [&str; 12] = [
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
/// From `claude --help`: the options that take no value, and those that take several. Any other takes one.
const SWITCHES: [&str; 14] = [
    "--allow-account-switch",
    "--allow-dangerously-skip-permissions",
    "--ax-screen-reader",
    "--bare",
    "--brief",
    "--chrome",
    "--dangerously-skip-permissions",
    "--disable-slash-commands",
    "--ide",
    "--no-chrome",
    "--restricted",
    "--safe-mode",
    "--strict-mcp-config",
    "--verbose",
];
const LISTS: [&str; 9] = [
    "--add-dir",
    "--allowedTools",
    "--allowed-tools",
    "--betas",
    "--disallowedTools",
    "--disallowed-tools",
    "--file",
    "--mcp-config",
    "--tools",
];
const A_YEAR_IN_SECONDS: u32 = 365 * 24 * 3600;

pub fn plan(launch: &Launch<'_>) -> Result<Plan> {
    let mut arguments = launch.agent.arguments.clone();
    let theirs = take_option(&mut arguments, &["--settings"], true).flatten();
    let settings = launch.folder.join("settings.json");
    std::fs::write(&settings, with_hooks(theirs.as_deref(), launch)?.to_string())?;
    let mut command = vec!["claude".into(), "--settings".into(), settings.to_string_lossy().into()];
    let mut facts = vec![Fact::Expected];

    let life = &launch.agent.life;
    match &life.session_id {
        Some(id) => {
            // There is no transcript, and nothing to resume, until the first prompt.
            let has_history = life.transcript.as_ref().is_some_and(|path| Path::new(path).exists());
            command.extend([if has_history { "--resume" } else { "--session-id" }.into(), id.clone()]);
            arguments = repeatable(arguments);
        }
        None if without_session(arguments.clone()) != arguments => {}
        None => {
            let id = uuid::Uuid::new_v4().to_string();
            command.extend(["--session-id".into(), id.clone()]);
            facts.push(Fact::Session { id, transcript: None });
        }
    }
    command.extend(arguments);
    Ok(Plan { command, facts, ..Plan::default() })
}

/// The arguments that another launch may repeat: not those that name a session, and not a prompt.
pub fn repeatable(arguments: Vec<String>) -> Vec<String> {
    without_positionals(without_session(arguments), &SWITCHES, &LISTS)
}

fn without_session(mut arguments: Vec<String>) -> Vec<String> {
    take_option(&mut arguments, &["--session-id", "--resume", "-r", "--from-pr"], true);
    take_option(&mut arguments, &["--continue", "-c", "--fork-session"], false);
    arguments
}

/// Claude Code takes one `--settings`, so the user's, as a file or as JSON, is merged with ours.
fn with_hooks(theirs: Option<&str>, launch: &Launch<'_>) -> Result<Value> {
    let text = match theirs {
        None => "{}".into(),
        Some(json) if json.trim_start().starts_with('{') => json.into(),
        Some(file) => std::fs::read_to_string(Path::new(&launch.agent.cwd).join(file))
            .with_context(|| format!("cannot read the settings file {file}"))?,
    };
    let mut settings: serde_json::Map<_, _> = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .context("the value of --settings is not a JSON object")?;
    let malformed = "the hooks in --settings are not an object of lists";
    let hooks = settings.entry("hooks").or_insert(json!({})).as_object_mut().context(malformed)?;
    for event in HOOKS {
        let mut hook = json!({ "type": "command", "command": launch.hook_command });
        if event == "PermissionRequest" {
            hook["timeout"] = A_YEAR_IN_SECONDS.into();
        }
        hooks
            .entry(event)
            .or_insert(json!([]))
            .as_array_mut()
            .context(malformed)?
            .push(json!({ "hooks": [hook] }));
    }
    Ok(settings.into())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_prompt_and_a_session_are_not_repeated() {
        for (given, repeated) in [
            ("--model opus prompt --add-dir a b", "--model opus --add-dir a b"),
            ("--verbose prompt --resume abc -c", "--verbose"),
            ("prompt --model=opus -- -prompt", "--model=opus"),
        ] {
            assert_eq!(super::repeatable(given.split(' ').map(Into::into).collect()).join(" "), repeated);
        }
    }
}
