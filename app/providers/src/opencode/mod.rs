//! OpenCode. Its state comes from a plugin that is loaded into its terminal interface for each launch.

mod archive;
mod athena;
mod second_layout;
mod tui_config;
mod version2;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bridgeview_store::lifecycle::{Fact, Status};
use bridgeview_store::usage::{Spending, TokenCounts};
use bridgeview_terminal::status::{Report, State};
use serde_json::{Map, Value, json};

use crate::arguments::take_option;
use crate::bridge::write_plugin;
use crate::environment::Environment;
use crate::fields::{json_lines, list_at, number, object_at, optional, text};
use crate::history::archive::Archive;
use crate::provider::{
    Cli, Description, Events, Forks, History, Launch, OneShot, PermissionMode, Plan, Provider, RunOutput,
    RunRequest, Runs, Sleeps, ToolSupport, announced_status,
};
use crate::tools::Tools;

const CONFIG_CONTENT_VARIABLE: &str = "OPENCODE_CONFIG_CONTENT";

/// OpenCode itself, or a fork with the same plugins and arguments.
pub struct OpenCode {
    description: Description<'static>,
    how_to_install: &'static str,
    home_variables: &'static [&'static str],
    sessions_root: fn(&Environment) -> Option<PathBuf>,
    archive: fn(PathBuf) -> Box<dyn Archive>,
}

pub static OPENCODE: OpenCode = OpenCode {
    description: Description {
        permission_modes: &[PermissionMode { label: "Plan first", arguments: &["--agent", "plan"] }],
        ..Description::cli("opencode", "OpenCode", &["2.2.5", "1.19.5"], 700)
    },
    how_to_install: "install OpenCode with `npm install -g @opencode/cli`",
    home_variables: &archive::HOME_VARIABLES,
    sessions_root: archive::locate,
    archive: archive::open,
};

pub static ATHENA_CODE: OpenCode = OpenCode {
    description: Description::cli("athena-code", "Athena Code", &[], 700),
    how_to_install: "install Athena Code",
    home_variables: &[athena::HOME_VARIABLE],
    sessions_root: athena::locate,
    archive: athena::open,
};

/// OpenCode applies this configuration over the user's files. The user's own value of the variable is merged
/// in.
fn launch_config(
    launch: &Launch<'_>,
    defaults: Map<String, Value>,
) -> Result<Option<(&'static str, OsString)>> {
    if launch.tools.is_none() && defaults.is_empty() {
        return Ok(None);
    }
    let malformed = || format!("{CONFIG_CONTENT_VARIABLE} is not a configuration in plain JSON");
    let theirs =
        launch.environment.get(CONFIG_CONTENT_VARIABLE).map_or("{}".into(), |text| text.to_string_lossy());
    let mut config: Map<String, Value> = serde_json::from_str(&theirs).with_context(malformed)?;
    config.extend(defaults);
    if let Some(tools) = launch.tools {
        let server = json!({ "type": "local", "command": [tools.program, Tools::ARGUMENT], "environment": tools.environment, "timeout": Tools::TIMEOUT_SECONDS * 1000 });
        object_at(&mut config, "mcp").with_context(malformed)?.insert(Tools::SERVER.into(), server);
        match config.get_mut("skills") {
            // This is version 2's own form.
            Some(Value::Array(paths)) => paths.push(json!(tools.skills)),
            _ => list_at(&mut config, ["skills", "paths"]).with_context(malformed)?.push(json!(tools.skills)),
        }
    }
    Ok(Some((CONFIG_CONTENT_VARIABLE, Value::from(config).to_string().into())))
}

impl OpenCode {
    /// Both versions install the same command. One that is missing or broken fails with its own error later.
    fn is_version2(&self, program: &[String], environment: &Environment, folder: &Path) -> bool {
        let major = || environment.version_of(program, folder).ok()??.split('.').next()?.parse::<u32>().ok();
        // A fork has version numbers of its own.
        self.kind() == OPENCODE.kind() && major().is_some_and(|major| major >= 2)
    }

    /// The wrapper command that first moves a past session, if it is being opened in another folder.
    fn relocation_wrapper(&self, launch: &Launch<'_>) -> Option<[String; 5]> {
        let agent = launch.agent;
        let names_a_folder = agent.arguments.iter().any(|word| Path::new(&agent.cwd).join(word).is_dir());
        let session = agent.life.session_id.as_ref().filter(|_| agent.launch == 1 || !names_a_folder)?;
        let folder = archive::folder_of((self.sessions_root)(launch.environment)?, session)?;
        let file = launch.folder.join("session.json");
        // A session is bound to its folder, wherever OpenCode starts. An import binds it to the current
        // folder.
        let program = shlex::try_join(launch.program.iter().map(String::as_str)).ok()?;
        let script = format!(
            r#"{program} export "$1" >"$0" && {program} import "$0" && rm "$0" && shift && exec "$@""#
        );
        (folder != agent.cwd)
            .then(|| ["/bin/sh", "-c", &script, &file.to_string_lossy(), session].map(Into::into))
    }

    /// OpenCode's own fork stays bound to the original's folder, so a worktree imports a copy with new ids.
    /// Returns the wrapper that does this, and puts the copy's id in the arguments.
    fn fork_wrapper(launch: &Launch<'_>, arguments: &mut Vec<String>) -> Option<[String; 5]> {
        let [fork, option, original, ..] = &arguments[..] else { return None };
        if fork != "--fork" || option != "--session" || launch.agent.details.worktree.is_none() {
            return None;
        }
        let original = original.clone();
        // Ids sort by their beginnings, so only their ends change.
        let suffix = launch.agent.id.as_str();
        let copy = format!("{}{suffix}", original.get(..original.len().checked_sub(suffix.len())?)?);
        let program = shlex::try_join(launch.program.iter().map(String::as_str)).ok()?;
        let rename =
            format!(r#"s/"((ses|msg|prt)_[0-9A-Za-z]+)[0-9A-Za-z]{{{}}}"/"\1{suffix}"/g"#, suffix.len());
        let script = format!(
            r#"{program} export "$1" >"$0.old" && sed -E '{rename}' "$0.old" >"$0" && {program} import "$0" && rm "$0" "$0.old" && shift && exec "$@""#
        );
        arguments.splice(..3, ["--session".into(), copy]);
        let file = launch.folder.join("session.json");
        Some(["/bin/sh", "-c", &script, &file.to_string_lossy(), &original].map(Into::into))
    }
}

impl Forks for OpenCode {
    fn fork_arguments(&self, session: &str, arguments: Vec<String>) -> Vec<String> {
        ["--fork", "--session", session].map(String::from).into_iter().chain(arguments).collect()
    }
}

impl Provider for OpenCode {
    fn describe(&self) -> Description<'_> {
        self.description
    }

    fn plan(&self, launch: &Launch<'_>) -> Result<Plan> {
        if self.is_version2(launch.program, launch.environment, launch.agent.cwd.as_ref()) {
            return version2::plan(launch);
        }
        let plugin = launch.folder.join("plugin").join(tui_config::PLUGIN_FILE);
        let config = launch.folder.join("tui.json");
        write_plugin(&plugin, include_str!("plugin1.mjs"), &json!({ "hook": launch.hook_command }))?;
        let mut arguments = launch.agent.arguments.clone();
        let theirs =
            launch.environment.get(tui_config::VARIABLE).map(|file| Path::new(&launch.agent.cwd).join(file));
        std::fs::write(
            &config,
            tui_config::with_plugin(theirs.as_deref(), &plugin, launch.hook_command)?.to_string(),
        )?;
        if let Some(session) = &launch.agent.life.session_id {
            if launch.agent.life.is_asleep() {
                // A session goes on with the model and the agent of its last prompt, unless these name others.
                take_option(&mut arguments, &["--model", "-m", "--agent"], true);
            }
            arguments =
                [self.arguments_for_fresh_session(arguments), vec!["--session".into(), session.clone()]]
                    .concat();
        }
        let wrapper = Self::fork_wrapper(launch, &mut arguments).or_else(|| self.relocation_wrapper(launch));
        let mut environment = vec![(tui_config::VARIABLE, config.into())];
        environment.extend(launch_config(launch, Map::new())?);
        Ok(Plan {
            command: [self.kind().into()].into_iter().chain(arguments).collect(),
            wrapper: wrapper.map(Vec::from).unwrap_or_default(),
            environment,
            facts: vec![Fact::Expected, Fact::BridgeExpected],
        })
    }

    fn how_to_install(&self) -> &'static str {
        self.how_to_install
    }

    fn arguments_for_fresh_session(&self, mut arguments: Vec<String>) -> Vec<String> {
        take_option(&mut arguments, &["--session", "-s", "--prompt"], true);
        take_option(&mut arguments, &["--continue", "-c", "--fork"], false);
        arguments
    }

    fn events(&self) -> &dyn Events {
        self
    }

    fn tools(&self) -> Option<&dyn ToolSupport> {
        Some(self)
    }

    fn cli(&self) -> Option<&dyn Cli> {
        Some(self)
    }

    fn sleeps(&self) -> Option<&dyn Sleeps> {
        Some(self)
    }

    fn history(&self) -> Option<&dyn History> {
        Some(self)
    }

    fn forks(&self) -> Option<&dyn Forks> {
        Some(self)
    }

    fn runs(&self) -> Option<&dyn Runs> {
        Some(self)
    }
}

impl ToolSupport for OpenCode {
    fn skills_folder(&self, environment: &Environment) -> Result<PathBuf> {
        Ok(environment.folder("XDG_CONFIG_HOME", ".config")?.join(self.kind()).join("skills"))
    }
}

impl Events for OpenCode {
    /// Version 2 reports a finished turn as idle, like an interrupted one.
    fn read_report(&self, report: &Report) -> Status {
        if report.state == State::Idle { Status::Over } else { announced_status(report) }
    }
}

impl Sleeps for OpenCode {}

impl Cli for OpenCode {
    fn home_variables(&self) -> &'static [&'static str] {
        self.home_variables
    }

    fn account_variables(&self, _environment: &Environment) -> Vec<String> {
        crate::provider::MODEL_PROVIDER_KEYS.map(Into::into).into()
    }

    fn session_markers(&self) -> &'static [&'static str] {
        &["OPENCODE", "OPENCODE_PID", "OPENCODE_SESSION_ID"]
    }
}

impl History for OpenCode {
    fn sessions_root(&self, environment: &Environment) -> Option<PathBuf> {
        (self.sessions_root)(environment)
    }

    fn archive(&self, root: PathBuf) -> Box<dyn Archive> {
        (self.archive)(root)
    }
}

impl Runs for OpenCode {
    fn one_shot(&self, run: &RunRequest<'_>) -> Result<OneShot> {
        let mut arguments = run.arguments.to_vec();
        if self.is_version2(&[self.kind().into()], run.environment, run.folder) {
            version2::use_own_server(&mut arguments);
        }
        Ok(OneShot::on_stdin(&[self.kind(), "run", "--format", "json"], &arguments))
    }

    fn bypasses(&self) -> &'static [&'static str] {
        &["--auto", "--yolo", "dangerously-skip-permissions"]
    }

    /// In version 1, a refused permission ends the run with no reply, and with the exit code 0.
    fn read_run(&self, stdout: &str, _stderr: &str) -> RunOutput {
        let mut output = RunOutput::default();
        for event in json_lines(stdout) {
            output.session_id = optional(&event, "sessionID").or(output.session_id);
            match text(&event, "type") {
                "text" => {
                    output.result = text(&event["part"], "text").into();
                    output.failure = None;
                }
                "step_finish" => {
                    let used = &event["part"]["tokens"];
                    let tokens = TokenCounts {
                        input: number(used, "input"),
                        output: number(used, "output").saturating_add(number(used, "reasoning")),
                        cache_read: number(&used["cache"], "read"),
                        cache_write: number(&used["cache"], "write"),
                    };
                    output.spent.push(Spending { model: None, tokens, cost: event["part"]["cost"].as_f64() });
                }
                "tool_use" => output.failure = optional(&event["part"]["state"], "error"),
                "error" => output.failure = Some(archive::error_text(&event["error"])),
                _ => {}
            }
        }
        output
    }
}
