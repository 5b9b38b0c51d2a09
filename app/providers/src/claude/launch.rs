//! Builds the command line that launches Claude Code.

use anyhow::Result;
use bridgeview_store::lifecycle::{Fact, Life};
use serde_json::json;

use super::managed::Restrictions;
use crate::arguments::{take_option, without_positionals};
use crate::fields::optional;
use crate::history::lines;
use crate::provider::{Launch, Plan, has_transcript};
use crate::tools::{self, Tools};

/// This variable is set for a session that was launched with our hooks.
pub const HOOKED_VARIABLE: &str = "BRIDGEVIEW_CLAUDE_HOOKS";
const TAIL_BYTES: i64 = 2 << 20;
/// From `claude --help`: the options that take no value, and those that take several. Any other takes one.
const SESSION_SWITCHES: [&str; 3] = ["--continue", "-c", "--fork-session"];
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
const LIST_OPTIONS: [&str; 9] = [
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

pub fn plan(launch: &Launch<'_>) -> Result<Plan> {
    let mut arguments = launch.agent.arguments.clone();
    let user_settings = take_option(&mut arguments, &["--settings"], true).flatten();
    let settings = launch.folder.join("settings.json");
    std::fs::write(&settings, super::settings::for_launch(user_settings.as_deref(), launch)?.to_string())?;
    let mut command = vec!["claude".into()];
    let cli_home = launch.environment.folder(super::HOME_VARIABLE, ".claude")?;
    let managed = Restrictions::read(Some(&cli_home));
    if let Some(tools) = launch.tools {
        command.extend(managed.mcp_server.is_none().then(|| server_option(tools)).into_iter().flatten());
        if managed.plugin.is_none() {
            command.extend(plugin_option(tools)?);
        }
    }
    // This option must follow `--mcp-config`, which would otherwise take the prompt as another value.
    command.extend(["--settings".into(), settings.to_string_lossy().into()]);
    let mut facts = vec![Fact::Expected, Fact::CliHome(cli_home)];
    let limitation = "Managed settings forbid hooks, so its requests are answered in the pane";
    facts.extend(managed.hooks.map(|_| Fact::Limited(limitation.into())));

    let life = &launch.agent.life;
    match &life.session_id {
        Some(id) => {
            let has_history = has_transcript(life);
            command.extend([if has_history { "--resume" } else { "--session-id" }.into(), id.clone()]);
            arguments = repeatable_arguments(arguments);
            if has_history && life.is_asleep() {
                restore_model_and_mode(&mut arguments, life);
            }
        }
        None if without_session(arguments.clone()) != arguments => {}
        None => {
            let id = uuid::Uuid::new_v4().to_string();
            command.extend(["--session-id".into(), id.clone()]);
            facts.push(Fact::Session { id, transcript: None });
        }
    }
    command.extend(arguments);
    Ok(Plan { command, facts, environment: vec![(HOOKED_VARIABLE, "1".into())], ..Plan::default() })
}

/// The user may have changed both since the first launch. Claude Code writes the mode to the transcript as it
/// exits.
fn restore_model_and_mode(arguments: &mut Vec<String>, life: &Life) {
    if let Some(model) = &life.usage.model {
        take_option(arguments, &["--model"], true);
        arguments.extend(["--model".into(), model.clone()]);
    }
    let tail = life.transcript.iter().flat_map(|path| lines::head_or_tail(path.as_ref(), -TAIL_BYTES));
    let last = tail.flatten().rfind(|record| record["type"] == "permission-mode");
    let Some(mode) = last.and_then(|record| optional(&record, "permissionMode")) else { return };
    let given = take_option(arguments, &["--permission-mode"], true).flatten();
    let skipped = take_option(arguments, &["--dangerously-skip-permissions"], false);
    if skipped.is_some() || given.as_deref() == Some("bypassPermissions") {
        arguments.push("--allow-dangerously-skip-permissions".into());
    }
    arguments.extend(["--permission-mode".into(), if mode == "default" { "manual".into() } else { mode }]);
}

fn server_option(tools: &Tools) -> [String; 2] {
    let server = json!({ "command": tools.program, "args": [Tools::ARGUMENT], "env": tools.environment, "timeout": Tools::TIMEOUT_SECONDS * 1000 });
    ["--mcp-config".into(), json!({ "mcpServers": { Tools::SERVER: server } }).to_string()]
}

fn plugin_option(tools: &Tools) -> Result<[String; 2]> {
    tools::write(
        &tools.folder.join(".claude-plugin/plugin.json"),
        &json!({ "name": Tools::SERVER }).to_string(),
    )?;
    Ok(["--plugin-dir".into(), tools.folder.to_string_lossy().into()])
}

/// The arguments that another launch may repeat: not those that name a session, and not a prompt.
pub fn repeatable_arguments(arguments: Vec<String>) -> Vec<String> {
    without_session(without_positionals(
        arguments,
        &[&SWITCHES[..], &SESSION_SWITCHES].concat(),
        &LIST_OPTIONS,
    ))
}

fn without_session(mut arguments: Vec<String>) -> Vec<String> {
    take_option(&mut arguments, &["--session-id", "--resume", "-r", "--from-pr"], true);
    take_option(&mut arguments, &SESSION_SWITCHES, false);
    arguments
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_prompt_and_a_session_are_not_repeated() {
        for (given, repeated) in [
            ("--model opus prompt --add-dir a b", "--model opus --add-dir a b"),
            ("--add-dir a --resume abc prompt", "--add-dir a"),
            ("--verbose prompt --resume abc -c", "--verbose"),
            ("prompt --model=opus -- -prompt", "--model=opus"),
        ] {
            assert_eq!(
                super::repeatable_arguments(given.split(' ').map(Into::into).collect()).join(" "),
                repeated
            );
        }
    }
}
