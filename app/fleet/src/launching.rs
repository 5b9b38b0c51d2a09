//! What a client does around a launch: it finds the environment, minds the memory, and resumes in turn.

use std::io::IsTerminal;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;
use bridgeview_store::history::Session;
use bridgeview_store::{Agent, Task};
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use crate::config::Config;
use crate::hosts::Caller;
use crate::protocol::{Command, Resumption, Spawn};
use crate::runs::NewRun;
use crate::{Client, Environment, Home, in_home, providers};

/// CLIs that start at once fight over the processor and over their own files.
pub(crate) const STAGGER: Duration = Duration::from_secs(1);

/// The program that an agent of this kind runs, where the kind says.
pub(crate) fn program<'a>(config: &'a Config, kind: &'a str) -> Option<&'a str> {
    let custom = config.custom_kind(kind).map(|custom| custom.command.0[0].as_str());
    custom.or(providers::describe(kind).is_cli.then_some(kind))
}

/// The user's variables, for a process that no shell started.
pub(crate) static LOGIN: LazyLock<Environment> =
    LazyLock::new(|| Environment::current().as_in_new_shell(Path::new("/")));

/// Whether this process has the environment of the user's shell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    Shell,
    /// The desktop or sshd started it, with a bare PATH.
    NoShell,
}

impl Origin {
    pub fn of_window() -> Self {
        if std::io::stdin().is_terminal() { Self::Shell } else { Self::NoShell }
    }

    pub fn of_command() -> Self {
        let variable = |name: &str| std::env::var(name).unwrap_or_default();
        // For `ssh HOST COMMAND`, the shell becomes the command, and there is no terminal.
        let is_ssh_command = !variable("SSH_CONNECTION").is_empty()
            && (matches!(&*variable("SHLVL"), "" | "0") || matches!(&*variable("TERM"), "" | "dumb"));
        if is_ssh_command || Caller::current().is_some() { Self::NoShell } else { Self::Shell }
    }

    /// What the user's shell has in `folder`.
    pub fn environment_in(self, folder: &Path) -> Environment {
        let folder = nearest_folder(folder);
        match self {
            Self::Shell => Environment::current().as_after_cd(folder, true),
            Self::NoShell => Environment::current().as_in_new_shell(folder),
        }
    }

    fn homes(self) -> Environment {
        match self {
            Self::Shell => Environment::current().homes(),
            Self::NoShell => LOGIN.homes(),
        }
    }
}

/// A worktree or a project may be gone, and the supervisor says what that means.
fn nearest_folder(folder: &Path) -> &Path {
    folder.ancestors().find(|folder| folder.is_dir()).unwrap_or(folder)
}

/// As much of an environment as the command needs. For a launch, that is what the user's shell has
/// where the agent starts.
pub fn environment(home: &Home, command: &Command, origin: Origin) -> Environment {
    if !command.launches() {
        return if command.reads_history() { origin.homes() } else { Environment::default() };
    }
    // If what it names cannot be found, the command itself reports that.
    let folder = launch_folder(home, command, origin).ok().flatten();
    match (origin, folder) {
        (Origin::Shell, None) => Environment::current(),
        (Origin::NoShell, None) => LOGIN.clone(),
        (Origin::Shell, Some(folder)) if has_shells_variables(home, command) => {
            if std::env::current_dir().is_ok_and(|current| current == Path::new(&folder)) {
                Environment::current()
            } else {
                // A variable that it lacks is one that the user has unset.
                Environment::current().as_after_cd(nearest_folder(Path::new(&folder)), false)
            }
        }
        (_, Some(folder)) => origin.environment_in(Path::new(&folder)),
    }
}

/// For an agent in a worktree, it is the folder that the worktree stands in for.
fn launch_folder(home: &Home, command: &Command, origin: Origin) -> Result<Option<String>> {
    let agent =
        |name: &String| Client::connect(home)?.request::<Agent>(Command::Agent { agent: name.clone() });
    Ok(match command {
        Command::Spawn(spawn) => Some(spawn.location.folder.clone()),
        Command::StartRun(run) => Some(run.location.folder.clone()),
        Command::Auto { project, auto: Some(_) } => Some(project.clone()),
        Command::Resume { agent: name, .. } | Command::Continue { agent: name, .. } => {
            Some(agent(name)?.origin().into())
        }
        Command::Complete(approval) if origin == Origin::NoShell => {
            Some(agent(&approval.agent)?.origin().into())
        }
        Command::Assign { task, agent: name, .. } => {
            let task: Task = Client::connect(home)?.request(Command::Task { task: task.clone() })?;
            let agent = agent(name)?;
            Some(if agent.project == task.project { agent.origin().into() } else { task.project })
        }
        Command::ResumeSession(Resumption { folder: Some(folder), .. }) => {
            Some(in_home(folder).display().to_string())
        }
        Command::ResumeSession(Resumption { session, .. }) => {
            let wanted = Command::Session { session: session.clone() };
            let Session { cwd, project, .. } = Client::connect(home)?.request_with(wanted, origin.homes())?;
            cwd.filter(|cwd| !Path::new(cwd).starts_with(home.worktrees())).or(project)
        }
        _ => None,
    })
}

/// A command that finds its CLI has been through the shell's start-up files. A resume may come from a
/// script, long after the shell that launched the agent has gone.
fn has_shells_variables(home: &Home, command: &Command) -> bool {
    let kind = match command {
        Command::Resume { .. } | Command::ResumeSession(_) => return false,
        Command::Spawn(Spawn { kind, .. })
        | Command::StartRun(NewRun { kind, .. })
        | Command::Continue { kind, .. } => kind,
        _ => "",
    };
    let config = Config::load(home.config()).unwrap_or_default();
    let program = config.find_kind(kind).ok().and_then(|kind| program(&config, kind));
    program.is_none_or(|program| Environment::current().find(program).is_some())
}

/// A warning, if the free memory will not hold agents of these kinds.
pub fn memory_warning<'a>(config: &Config, kinds: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let need = |kind: &str| {
        let kind = config.find_kind(kind).ok()?;
        Some(
            config
                .custom_kind(kind)
                .and_then(|custom| custom.memory_mb)
                .unwrap_or(providers::describe(kind).memory_mb),
        )
    };
    let needed = kinds.into_iter().filter_map(need).fold(0, u64::saturating_add);
    let system = System::new_with_specifics(
        RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()),
    );
    let free = system.ok()?.available_memory() / 1_000_000;
    (needed > free).then(|| format!("this will take about {needed} MB of memory, and {free} MB is free"))
}

/// One that fails holds no other up.
pub fn resume_in_turn(home: &Home, agents: &[Agent], origin: Origin) -> impl Iterator<Item = Result<Agent>> {
    agents.iter().enumerate().map(move |(index, agent)| {
        if index > 0 {
            std::thread::sleep(STAGGER);
        }
        let command = Command::Resume { agent: agent.id.clone(), is_forced: false };
        let environment = environment(home, &command, origin);
        Client::connect(home)
            .and_then(|mut client| client.request_with(command, environment))
            .map_err(|error| error.context(format!("{} was not resumed", agent.name)))
    })
}
