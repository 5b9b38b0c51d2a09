//! Builds the command line that launches Claude Code.

use std::path::Path;

use anyhow::Result;
use bridgeview_store::lifecycle::Fact;
use serde_json::json;

use super::managed::Restrictions;
use crate::arguments::{take_option, without_positionals};
use crate::provider::{Launch, Plan};
use crate::tools::{self, Tools};

/// This variable is set for a session that was launched with our hooks.
pub const HOOKED_VARIABLE: &str = "BRIDGEVIEW_CLAUDE_HOOKS";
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
            // There is no transcript, and nothing to resume, until the first prompt.
            let has_history = life.transcript.as_ref().is_some_and(|path| Path::new(path).exists());
            command.extend([if has_history { "--resume" } else { "--session-id" }.into(), id.clone()]);
            arguments = repeatable_arguments(arguments);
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
