//! Client-side preparation for a launch: finding the environment and checking free memory.

use std::io::IsTerminal;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;
use bridgeview_providers::{Environment, home_variables};
use bridgeview_store::history::Session;
use bridgeview_store::{AgentRef, Answer};
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use crate::client::Client;
use crate::config::Config;
use crate::home::Home;
use crate::location::expand_home;
use crate::requests::{
    Assign, Command, Continue, EditFile, Fork, GetAgent, GetSession, GetTask, ImportIssues, Kind,
    ListForgeItems, OpenCompanion, Resume, ResumeSession, SetAuto, Spawn, StartRun,
};

/// The delay between launches. CLIs that start together compete for the CPU and for their own files.
pub const LAUNCH_INTERVAL: Duration = Duration::from_secs(1);

/// The environment of a new user shell, for a process that was not started from a shell.
pub static LOGIN_ENVIRONMENT: LazyLock<Environment> =
    LazyLock::new(|| Environment::current().as_in_new_shell(Path::new("/")));

/// Whether this process has the environment of the user's shell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    Shell,
    /// The desktop or sshd started this process, with a minimal PATH.
    NoShell,
}

impl Origin {
    pub fn of_window() -> Self {
        if std::io::stdin().is_terminal() { Self::Shell } else { Self::NoShell }
    }

    pub fn of_command() -> Self {
        let variable = |name: &str| std::env::var(name).unwrap_or_default();
        // With `ssh HOST COMMAND`, the shell execs the command and there is no terminal.
        let is_ssh_command = !variable("SSH_CONNECTION").is_empty()
            && (matches!(&*variable("SHLVL"), "" | "0") || matches!(&*variable("TERM"), "" | "dumb"));
        if is_ssh_command { Self::NoShell } else { Self::Shell }
    }

    /// Returns the environment that the user's shell would have in `folder`.
    pub fn environment_in(self, folder: &Path) -> Environment {
        let folder = nearest_existing_folder(folder);
        match self {
            Self::Shell => Environment::current().as_after_cd_with_startup(folder),
            Self::NoShell => Environment::current().as_in_new_shell(folder),
        }
    }

    fn cli_home_variables(self) -> Environment {
        match self {
            Self::Shell => home_variables(&Environment::current()),
            Self::NoShell => home_variables(&LOGIN_ENVIRONMENT),
        }
    }
}

/// Returns the nearest ancestor that exists. A worktree or project may have been deleted, and the supervisor
/// decides how to handle that.
fn nearest_existing_folder(folder: &Path) -> &Path {
    folder.ancestors().find(|folder| folder.is_dir()).unwrap_or(folder)
}

/// The caller may have the key of a sleeping agent, which a restarted supervisor has lost.
fn may_wake_an_agent(command: &Command) -> bool {
    match command {
        Command::AnswerDecision(request) => request.answer != Answer::Allow,
        _ => matches!(
            command,
            Command::Wake(_)
                | Command::SendPrompt(_)
                | Command::SendSlashCommand(_)
                | Command::SendComments(_)
        ),
    }
}

/// Returns only as much environment as the command needs. A launch needs the environment that the user's
/// shell would have in the agent's folder.
pub fn environment(home: &Home, command: &Command, origin: Origin) -> Environment {
    match command.kind() {
        Kind::Launch | Kind::ShellQuery => {}
        Kind::HistoryQuery => return origin.cli_home_variables(),
        _ if may_wake_an_agent(command) => return Environment::current(),
        _ => return Environment::default(),
    }
    // Ignore lookup errors here, because the command itself reports them.
    let folder = launch_folder(home, command, origin).ok().flatten();
    match (origin, folder) {
        (Origin::Shell, None) => Environment::current(),
        (Origin::NoShell, None) => LOGIN_ENVIRONMENT.clone(),
        (Origin::Shell, Some(folder)) if has_shell_environment(home, command) => {
            if std::env::current_dir().is_ok_and(|current| current == Path::new(&folder)) {
                Environment::current()
            } else {
                // This process has the shell's variables, so a missing one was unset by the user.
                Environment::current().as_after_cd(nearest_existing_folder(Path::new(&folder)))
            }
        }
        (_, Some(folder)) => origin.environment_in(Path::new(&folder)),
    }
}

/// Returns the folder whose environment the command needs. For an agent in a worktree, that is the folder
/// where it would work without one.
pub fn launch_folder(home: &Home, command: &Command, origin: Origin) -> Result<Option<String>> {
    let agent = |name: &AgentRef| Client::connect(home)?.request(GetAgent { agent: name.clone() });
    Ok(match command {
        Command::Spawn(spawn) => Some(spawn.location.folder.clone()),
        Command::StartRun(run) => Some(run.location.folder.clone()),
        Command::Diagnose(diagnose) => Some(diagnose.location.folder.clone()),
        Command::GetLaunchOptions(request) => Some(request.location.folder.clone()),
        Command::Fork(Fork { agent: name })
        | Command::EditFile(EditFile { agent: name, .. })
        | Command::OpenCompanion(OpenCompanion { agent: name, .. }) => Some(agent(name)?.origin().into()),
        Command::SetAuto(SetAuto { project, auto: Some(_) })
        | Command::ImportIssues(ImportIssues { project, .. })
        | Command::ListForgeItems(ListForgeItems { project }) => Some(project.to_string()),
        Command::Resume(Resume { agent: name, .. }) | Command::Continue(Continue { agent: name, .. }) => {
            Some(agent(name)?.origin().into())
        }
        Command::Complete(complete) if origin == Origin::NoShell => {
            Some(agent(&complete.agent)?.origin().into())
        }
        Command::Assign(Assign { task, agent: name, .. }) => {
            let task = Client::connect(home)?.request(GetTask { task: task.clone() })?;
            let agent = agent(name)?;
            Some(if agent.project == task.project { agent.origin().into() } else { task.project.to_string() })
        }
        Command::ResumeSession(ResumeSession { folder: Some(folder), .. }) => {
            Some(expand_home(folder).display().to_string())
        }
        Command::ResumeSession(ResumeSession { session, .. }) => {
            let wanted = GetSession { session: session.clone() };
            let Session { cwd, project, .. } =
                Client::connect(home)?.request_with(wanted, origin.cli_home_variables())?;
            let cwd = cwd.filter(|cwd| !Path::new(cwd).starts_with(home.worktrees()));
            cwd.or(project.map(|project| project.to_string()))
        }
        Command::SetUp(set_up) => Some(set_up.folder.clone().unwrap_or(".".into())),
        _ => None,
    })
}

/// Guesses whether this process inherited the variables from the shell's start-up files, by checking that the
/// CLI is on its PATH. Resumes never count, because a script may run one long after the shell that launched
/// the agent has exited.
fn has_shell_environment(home: &Home, command: &Command) -> bool {
    let kind = match command {
        Command::Resume(_) | Command::ResumeSession(_) | Command::Fork(_) | Command::SetUp(_) => {
            return false;
        }
        // This asks about every CLI, and any of them may need the start-up files.
        Command::GetLaunchOptions(_) => return false,
        Command::Spawn(Spawn { kind, .. })
        | Command::StartRun(StartRun { kind, .. })
        | Command::Continue(Continue { kind, .. }) => kind,
        _ => "",
    };
    let config = Config::load(home.config()).unwrap_or_default();
    let program = config.find_kind(kind).ok().and_then(|kind| config.registry.describe(kind).program);
    program.is_none_or(|program| Environment::current().find(program).is_some())
}

/// Returns a warning if agents of these kinds would not fit in free memory.
pub fn memory_warning<'a>(config: &Config, kinds: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let need = |kind: &str| Some(config.registry.describe(config.find_kind(kind).ok()?).memory_mb);
    let needed = kinds.into_iter().filter_map(need).fold(0, u64::saturating_add);
    let system = System::new_with_specifics(
        RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()),
    );
    let free = system.ok()?.available_memory() / 1_000_000;
    (needed > free).then(|| format!("this will take about {needed} MB of memory, and {free} MB is free"))
}
