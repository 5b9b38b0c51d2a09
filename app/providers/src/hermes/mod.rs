//! Hermes. Its state comes from a plugin that `setup` installs once.

mod archive;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use bridgeview_store::Stage;
use bridgeview_store::lifecycle::{Fact, Life};
use bridgeview_terminal::protocol::PaneSnapshot;
use jiff::Timestamp;

use crate::arguments::{open_a_session, take_option};
use crate::environment::Environment;
use crate::history::archive::Archive;
use crate::provider::{
    Cli, Consultation, Description, History, Interrupts, Launch, OneShot, Plan, Provider, RunOutput,
    RunRequest, Runs, Setup, Sleeps, ToolSupport,
};

const HERMES_PLUGIN: &str = include_str!("plugin.py");
const HOME_VARIABLE: &str = "HERMES_HOME";
const HOOK_VARIABLE: &str = "BRIDGEVIEW_HOOK";
const PLUGIN_NAME: &str = "bridgeview";
const MANIFEST: &str =
    "name: bridgeview\nversion: 1.0.0\ndescription: Reports to Bridgeview, inside its panes only\n";
const CONSULTATION: Consultation = Consultation {
    tool: "ask_hermes",
    description: "Ask Hermes, which has a long-term memory of its own, and wait for its answer in `result`.",
    command: &["run", "hermes", "-"],
    // With its other tools, Hermes would edit files in the asker's folder without any approval.
    cli_arguments: &["--toolsets=memory,session_search"],
};

pub struct Hermes;

fn home(environment: &Environment) -> Result<PathBuf> {
    environment.folder(HOME_VARIABLE, ".hermes")
}

fn plugin_folder(environment: &Environment) -> Result<PathBuf> {
    Ok(home(environment)?.join("plugins").join(PLUGIN_NAME))
}

impl Provider for Hermes {
    fn describe(&self) -> Description<'_> {
        let setup = "Hermes needs a plugin to report to Bridgeview. This puts it in Hermes's plugins folder and enables it in its config.yaml. It acts only in Bridgeview's panes.";
        Description {
            setup: Some(setup),
            consultation: Some(CONSULTATION),
            ..Description::cli("hermes", "Hermes", &["0.19.0"], 300)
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
            environment: vec![(HOOK_VARIABLE, launch.hook_command.into())],
            facts: vec![Fact::Expected, Fact::BridgeExpected],
            ..Plan::default()
        })
    }

    fn how_to_install(&self) -> &'static str {
        "install Hermes Agent"
    }

    fn arguments_for_fresh_session(&self, mut arguments: Vec<String>) -> Vec<String> {
        take_option(&mut arguments, &["--resume", "-r", "--continue", "-c"], true);
        arguments
    }

    fn setup(&self) -> Option<&dyn Setup> {
        Some(self)
    }

    fn cli(&self) -> Option<&dyn Cli> {
        Some(self)
    }

    fn tools(&self) -> Option<&dyn ToolSupport> {
        Some(self)
    }

    fn sleeps(&self) -> Option<&dyn Sleeps> {
        Some(self)
    }

    fn history(&self) -> Option<&dyn History> {
        Some(self)
    }

    fn runs(&self) -> Option<&dyn Runs> {
        Some(self)
    }

    fn interrupts(&self) -> &dyn Interrupts {
        self
    }
}

impl Setup for Hermes {
    /// Hermes edits its own configuration, so that the rest of the file stays in the form that Hermes writes.
    fn set_up(&self, _hook_command: &str, environment: &Environment, remove: bool) -> Result<String> {
        let folder = plugin_folder(environment)?;
        environment.find(self.kind()).with_context(|| {
            format!("`hermes` is not installed, or not on PATH; {}", self.how_to_install())
        })?;
        let run_plugin_command =
            |verb: &str| environment.output(self.kind(), &["plugins", verb, PLUGIN_NAME]);
        if remove {
            if folder.exists() {
                run_plugin_command("disable")?;
                std::fs::remove_dir_all(&folder)?;
            }
            return Ok(format!("The plugin is no longer in {}.", folder.display()));
        }
        std::fs::create_dir_all(&folder)?;
        std::fs::write(folder.join("plugin.yaml"), MANIFEST)?;
        std::fs::write(folder.join("__init__.py"), HERMES_PLUGIN)?;
        // The folder marks the plugin as set up, so remove it on failure. The first error is the one to
        // report.
        run_plugin_command("enable").inspect_err(|_| drop(std::fs::remove_dir_all(&folder)))?;
        Ok(format!(
            "Installed and enabled the plugin in {}. It acts only inside Bridgeview's panes.",
            folder.display()
        ))
    }

    fn needs_setup(&self, environment: &Environment) -> bool {
        !plugin_folder(environment).is_ok_and(|folder| folder.exists())
    }
}

impl Sleeps for Hermes {
    /// A resume brings back neither `/model` nor `/yolo`, and an older plugin reports no background work.
    fn can_sleep(
        &self,
        life: &Life,
        _: &PaneSnapshot,
        last_input: Option<Timestamp>,
        environment: &Environment,
    ) -> bool {
        last_input.is_none()
            && (life.session_id.is_some() || !life.had_turn)
            && self.known_problems(environment).is_empty()
    }
}

impl Cli for Hermes {
    fn known_problems(&self, environment: &Environment) -> Vec<String> {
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

    fn instruction_files(&self) -> &'static [&'static str] {
        &["HERMES.md", ".hermes.md"]
    }

    fn home_variables(&self) -> &'static [&'static str] {
        &[HOME_VARIABLE]
    }

    fn session_markers(&self) -> &'static [&'static str] {
        &[HOOK_VARIABLE]
    }

    fn account_variables(&self, _environment: &Environment) -> Vec<String> {
        crate::provider::MODEL_PROVIDER_KEYS.map(Into::into).into()
    }
}

impl ToolSupport for Hermes {
    fn takes_tools(&self, _environment: &Environment) -> bool {
        false
    }

    fn skills_folder(&self, environment: &Environment) -> Result<PathBuf> {
        Ok(home(environment)?.join("skills"))
    }
}

impl History for Hermes {
    fn sessions_root(&self, environment: &Environment) -> Option<PathBuf> {
        Some(home(environment).ok()?.join("state.db"))
    }

    fn archive(&self, root: PathBuf) -> Box<dyn Archive> {
        Box::new(archive::StateDatabase::at(root))
    }

    fn memory_file(&self, environment: &Environment) -> Option<(PathBuf, &'static str)> {
        Some((home(environment).ok()?.join("memories/MEMORY.md"), "§"))
    }
}

impl Runs for Hermes {
    /// Avoids `--oneshot`, which approves everything. With `chat`, an approval times out and is denied.
    fn one_shot(&self, &RunRequest { prompt, arguments, .. }: &RunRequest<'_>) -> Result<OneShot> {
        let command = [self.kind(), "chat", "--quiet", &format!("--query={prompt}")];
        Ok(OneShot { takes_prompt_on_stdin: false, ..OneShot::on_stdin(&command, arguments) })
    }

    fn bypasses(&self) -> &'static [&'static str] {
        &["--yo", "-z", "--oneshot", "HERMES_YOLO_MODE"]
    }

    fn read_run(&self, stdout: &str, stderr: &str) -> RunOutput {
        let session_id = stderr.lines().find_map(|line| line.strip_prefix("session_id: ")).map(Into::into);
        RunOutput { result: stdout.into(), session_id, ..RunOutput::default() }
    }
}

impl Interrupts for Hermes {
    /// The bridge cannot close a dialog, so the key is used unless the agent is working.
    fn bridge_interrupts(&self, life: &Life) -> bool {
        life.stage() == Stage::Working
    }
}
