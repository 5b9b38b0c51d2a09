//! Hermes, followed by a plugin that `setup` installs once.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use bridgeview_assets::HERMES_PLUGIN;
use bridgeview_store::lifecycle::Fact;

use super::{Description, Launch, Plan, Provider, take_option};
use crate::Environment;

const NAME: &str = "bridgeview";
const MANIFEST: &str =
    "name: bridgeview\nversion: 1.0.0\ndescription: Reports to Bridgeview, inside its panes only\n";

pub struct Hermes;

fn plugin_folder(environment: &Environment) -> Result<PathBuf> {
    let default = || environment.get("HOME").map(|home| Path::new(home).join(".hermes"));
    Ok(environment
        .get("HERMES_HOME")
        .map(PathBuf::from)
        .or_else(default)
        .context("HOME is not set")?
        .join("plugins")
        .join(NAME))
}

impl Provider for Hermes {
    fn describe(&self) -> Description {
        Description { kind: "hermes", label: "Hermes", needs_command: false, takes_prompts: true }
    }

    fn plan(&self, launch: &Launch<'_>) -> Result<Plan> {
        let is_set_up = plugin_folder(launch.environment)?.exists();
        ensure!(
            is_set_up,
            "Hermes takes no plugin for one launch; run `bridgeview setup hermes` once to install ours"
        );
        let mut arguments = launch.agent.arguments.clone();
        if let Some(session) = &launch.agent.life.session_id {
            arguments =
                [vec!["--resume".into(), session.clone()], self.arguments_for_fresh_session(arguments)]
                    .concat();
        }
        Ok(Plan {
            // The other interface takes no prompts from plugins.
            command: [self.kind().into(), "--cli".into()].into_iter().chain(arguments).collect(),
            environment: vec![("BRIDGEVIEW_HOOK", launch.hook_command.into())],
            facts: vec![Fact::Expected, Fact::Listener(None)],
            ..Plan::default()
        })
    }

    /// Hermes edits its own configuration, so that whatever else is in it stays as Hermes keeps it.
    fn set_up(&self, remove: bool) -> Result<String> {
        let folder = plugin_folder(&Environment::current())?;
        which::which(self.kind()).ok().with_context(|| {
            format!("`hermes` is not installed, or not on PATH; {}", self.how_to_install())
        })?;
        let tell_hermes = |verb: &str| {
            let output =
                Command::new(self.kind()).args(["plugins", verb, NAME]).stdin(Stdio::null()).output()?;
            ensure!(
                output.status.success(),
                "`hermes plugins {verb}` failed: {}",
                String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
            );
            Ok(())
        };
        if remove {
            if folder.exists() {
                tell_hermes("disable")?;
                std::fs::remove_dir_all(&folder)?;
            }
            return Ok(format!("The plugin is no longer in {}.", folder.display()));
        }
        std::fs::create_dir_all(&folder)?;
        std::fs::write(folder.join("plugin.yaml"), MANIFEST)?;
        std::fs::write(folder.join("__init__.py"), HERMES_PLUGIN)?;
        tell_hermes("enable")?;
        Ok(format!(
            "Installed and enabled the plugin in {}. It acts only inside Bridgeview's panes.",
            folder.display()
        ))
    }

    fn how_to_install(&self) -> &'static str {
        "install Hermes Agent"
    }

    fn bridge_interrupts(&self) -> bool {
        false
    }

    fn arguments_for_fresh_session(&self, mut arguments: Vec<String>) -> Vec<String> {
        take_option(&mut arguments, &["--resume", "-r", "--continue", "-c"], true);
        arguments
    }
}
