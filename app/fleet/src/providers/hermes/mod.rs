//! Hermes, followed by a plugin that `setup` installs once.

mod archive;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use bridgeview_assets::HERMES_PLUGIN;
use bridgeview_store::Stage;
use bridgeview_store::lifecycle::{Fact, Life};

use super::{
    Consultation, Description, Launch, OneShot, Plan, Provider, RunOutput, open_a_session, take_option,
};
use crate::history::archive::Archive;
use crate::{Environment, Home};

const HOME: &str = "HERMES_HOME";
const HOOK: &str = "BRIDGEVIEW_HOOK";
const NAME: &str = "bridgeview";
const MANIFEST: &str =
    "name: bridgeview\nversion: 1.0.0\ndescription: Reports to Bridgeview, inside its panes only\n";
const CONSULTATION: Consultation = Consultation {
    tool: "ask_hermes",
    description: "Ask Hermes, which has a long-term memory of its own, and wait for its answer in `result`.",
    command: &["run", "hermes", "-"],
};

pub struct Hermes;

fn home(environment: &Environment) -> Result<PathBuf> {
    environment.folder(HOME, ".hermes")
}

fn plugin_folder(environment: &Environment) -> Result<PathBuf> {
    Ok(home(environment)?.join("plugins").join(NAME))
}

impl Provider for Hermes {
    fn describe(&self) -> Description {
        let setup = "Hermes needs a plugin to report to Bridgeview. This puts it in Hermes's plugins folder and enables it in its config.yaml. It acts only in Bridgeview's panes.";
        Description {
            setup: Some(setup),
            consultation: Some(CONSULTATION),
            ..Description::cli("hermes", "Hermes", Some("0.19.0"), 300)
        }
    }

    fn plan(&self, launch: &Launch<'_>) -> Result<Plan> {
        ensure!(
            !self.needs_setup(launch.environment),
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
            environment: vec![(HOOK, launch.hook_command.into())],
            facts: vec![Fact::Expected, Fact::Listener(None)],
            ..Plan::default()
        })
    }

    /// Hermes edits its own configuration, so that whatever else is in it stays as Hermes keeps it.
    fn set_up(&self, _home: &Home, environment: &Environment, remove: bool) -> Result<String> {
        let folder = plugin_folder(environment)?;
        environment.find(self.kind()).with_context(|| {
            format!("`hermes` is not installed, or not on PATH; {}", self.how_to_install())
        })?;
        let tell_hermes = |verb: &str| environment.output(self.kind(), &["plugins", verb, NAME]);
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
        // The folder is what tells that it is set up.
        tell_hermes("enable").inspect_err(|_| drop(std::fs::remove_dir_all(&folder)))?;
        Ok(format!(
            "Installed and enabled the plugin in {}. It acts only inside Bridgeview's panes.",
            folder.display()
        ))
    }

    fn needs_setup(&self, environment: &Environment) -> bool {
        !plugin_folder(environment).is_ok_and(|folder| folder.exists())
    }

    fn shortcomings(&self, environment: &Environment) -> Vec<String> {
        let plugin =
            plugin_folder(environment).and_then(|folder| Ok(std::fs::read(folder.join("__init__.py"))?));
        Vec::from_iter(match plugin {
            Ok(plugin) if plugin == HERMES_PLUGIN.as_bytes() => None,
            Ok(_) => {
                Some("Its plugin is from another version of Bridgeview; run `bridgeview setup hermes`".into())
            }
            Err(_) => Some("It cannot be started before `bridgeview setup hermes`".into()),
        })
    }

    fn is_interactive(&self, arguments: &[String]) -> bool {
        open_a_session(arguments, &[], &["--tui", "-z", "--oneshot"])
    }

    fn opens_a_session(&self, arguments: &[String]) -> bool {
        let is_query = |word: &String| word.starts_with("--query");
        open_a_session(arguments, &["chat"], &["-q", "-z", "--oneshot"]) && !arguments.iter().any(is_query)
    }

    fn skills_folder(&self, environment: &Environment) -> Result<PathBuf> {
        Ok(home(environment)?.join("skills"))
    }

    fn instruction_files(&self) -> &'static [&'static str] {
        &["HERMES.md", ".hermes.md"]
    }

    fn home_variables(&self) -> &'static [&'static str] {
        &[HOME]
    }

    fn session_markers(&self) -> &'static [&'static str] {
        &[HOOK]
    }

    fn account_variables(&self, _environment: &Environment) -> Vec<String> {
        super::MODEL_PROVIDER_KEYS.map(Into::into).into()
    }

    fn sessions_root(&self, environment: &Environment) -> Option<PathBuf> {
        Some(home(environment).ok()?.join("state.db"))
    }

    fn archive(&self, root: PathBuf) -> Option<Box<dyn Archive>> {
        Some(Box::new(archive::State::at(root)))
    }

    fn memory_file(&self, environment: &Environment) -> Option<(PathBuf, &'static str)> {
        Some((home(environment).ok()?.join("memories/MEMORY.md"), "§"))
    }

    /// Not `--oneshot`, which approves everything. Here an approval times out, and is denied.
    fn one_shot(&self, prompt: &str, arguments: &[String]) -> Result<OneShot> {
        let command = [self.kind(), "chat", "--quiet", &format!("--query={prompt}")];
        Ok(OneShot { takes_prompt_on_stdin: false, ..OneShot::on_stdin(&command, arguments) })
    }

    fn bypasses(&self) -> &'static [&'static str] {
        &["--yo", "-z", "--oneshot", "HERMES_YOLO_MODE"]
    }

    fn read_run(&self, stdout: &str, stderr: &str) -> RunOutput {
        let session_id = stderr.lines().find_map(|line| line.strip_prefix("session_id: ")).map(Into::into);
        RunOutput { result: stdout.into(), session_id, failure: None }
    }

    fn how_to_install(&self) -> &'static str {
        "install Hermes Agent"
    }

    /// Only the key also closes a dialog.
    fn bridge_interrupts(&self, life: &Life) -> bool {
        life.stage() == Stage::Working
    }

    fn arguments_for_fresh_session(&self, mut arguments: Vec<String>) -> Vec<String> {
        take_option(&mut arguments, &["--resume", "-r", "--continue", "-c"], true);
        arguments
    }
}
