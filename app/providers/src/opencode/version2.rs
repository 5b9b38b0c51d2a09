//! The launch of OpenCode 2, which has other options and another plugin interface than version 1.

use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, Result};
use bridgeview_store::file::{MAX_LARGE_FILE_BYTES, read_text};
use bridgeview_store::lifecycle::Fact;
use serde_json::{Map, Value, json};

use super::{OPENCODE, launch_config};
use crate::arguments::take_option;
use crate::bridge::write_plugin;
use crate::environment::Environment;
use crate::provider::{Launch, Plan, Provider};

const INTERFACE_CONFIG_VARIABLE: &str = "OPENCODE_CLI_CONFIG_CONTENT";

/// By default all panes share one background service, which outlives them and has only the first one's tools.
pub fn use_own_server(arguments: &mut Vec<String>) {
    if take_option(&mut arguments.clone(), &["--standalone", "--server"], false).is_none() {
        arguments.insert(0, "--standalone".into());
    }
}

pub fn plan(launch: &Launch<'_>) -> Result<Plan> {
    let agent = launch.agent;
    let mut arguments = agent.arguments.clone();
    // Its interface has none of these three options, which a preset, the composer or a fork may give.
    let model = take_option(&mut arguments, &["--model", "-m"], true).flatten();
    let mode = take_option(&mut arguments, &["--agent"], true).flatten();
    let forked = take_option(&mut arguments, &["--fork"], false)
        .and_then(|_| take_option(&mut arguments, &["--session", "-s"], true)?);
    // The plugin opens the session, because `--session` would create an empty one in place of a missing one, and
    // would stay in the session's first folder.
    let session = agent.life.session_id.as_ref().or(forked.as_ref());
    if session.is_some() {
        arguments = OPENCODE.arguments_for_fresh_session(arguments);
    }
    use_own_server(&mut arguments);
    let keeps_choices = agent.life.is_asleep();
    let settings = json!({
        "hook": launch.hook_command,
        "session": session,
        "forks": agent.life.session_id.is_none(),
        "model": model.as_ref().filter(|_| !keeps_choices),
        "agent": mode.as_ref().filter(|_| !keeps_choices),
    });
    let plugin = launch.folder.join("plugin");
    write_plugin(&plugin.join("tui.js"), include_str!("plugin2.mjs"), &settings)?;
    let mut interface = interface_config(launch.environment)?;
    let plugins = interface.entry("plugins").or_insert(json!([])).as_array_mut();
    let plugins = plugins.context("`plugins` is not a list in OpenCode's cli.json")?;
    // An agent that starts another passes on the variable of its own launch.
    plugins.retain(|entry| entry["options"]["bridgeview"] != true);
    plugins.push(json!({ "package": plugin, "options": { "bridgeview": true } }));

    let defaults = [("model", model), ("default_agent", mode)];
    let defaults = defaults.into_iter().filter_map(|(name, value)| Some((name.into(), value?.into())));
    let mut environment = vec![(INTERFACE_CONFIG_VARIABLE, Value::from(interface).to_string().into())];
    environment.extend(launch_config(launch, defaults.collect())?);
    Ok(Plan {
        command: [OPENCODE.kind().into()].into_iter().chain(arguments).collect(),
        environment,
        facts: vec![Fact::Expected, Fact::BridgeExpected],
        ..Plan::default()
    })
}

/// The user's value of the variable. Its list of plugins replaces that of `cli.json`, so it gets a copy of that.
fn interface_config(environment: &Environment) -> Result<Map<String, Value>> {
    let theirs = environment.get(INTERFACE_CONFIG_VARIABLE).unwrap_or_default().to_string_lossy();
    let mut config = parse(&theirs).with_context(|| format!("cannot use {INTERFACE_CONFIG_VARIABLE}"))?;
    if !config.contains_key("plugins") {
        let folder = match environment.get("OPENCODE_CONFIG_DIR") {
            Some(folder) => PathBuf::from(folder),
            None => environment.folder("XDG_CONFIG_HOME", ".config")?.join("opencode"),
        };
        let file = folder.join("cli.json");
        let saved = match read_text(&file, MAX_LARGE_FILE_BYTES) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Map::new()),
            text => text.map_err(Into::into).and_then(|text| parse(&text)),
        };
        config
            .extend(saved.with_context(|| format!("cannot use {}", file.display()))?.remove_entry("plugins"));
    }
    Ok(config)
}

fn parse(text: &str) -> Result<Map<String, Value>> {
    let parsed: Option<_> = jsonc_parser::parse_to_serde_value(text, &Default::default())?;
    Ok(parsed.unwrap_or_default())
}
