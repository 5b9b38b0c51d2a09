//! What a client does around a launch: it finds the CLI, minds the memory, and resumes in turn.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use bridgeview_store::Agent;
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use crate::config::Config;
use crate::protocol::Command;
use crate::{Client, Environment, Home, providers};

/// CLIs that start at once fight over the processor and over their own files.
pub(crate) const STAGGER: Duration = Duration::from_secs(1);

/// The program that an agent of this kind runs, where the kind says.
pub(crate) fn program<'a>(config: &'a Config, kind: &'a str) -> Option<&'a str> {
    let custom = config.custom_kind(kind).map(|custom| custom.command.0[0].as_str());
    custom.or(providers::describe(kind).is_cli.then_some(kind))
}

/// This process's environment, with the shell's added if the kind's program needs that to be found.
pub fn environment(config: &Config, kind: &str, folder: &Path) -> Environment {
    match config.find_kind(kind).ok().and_then(|kind| program(config, kind)) {
        Some(program) => Environment::current().finding(program, folder),
        None => Environment::current(),
    }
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

pub fn resume(home: &Home, agent: &Agent) -> Result<Agent> {
    let environment = Environment::current().with_login_shell(Path::new(agent.origin()));
    Client::connect(home)?.request_with(Command::Resume { agent: agent.id.clone() }, environment)
}

/// One that fails holds no other up.
pub fn resume_in_turn(home: &Home, agents: &[Agent]) -> impl Iterator<Item = Result<Agent>> {
    agents.iter().enumerate().map(move |(index, agent)| {
        if index > 0 {
            std::thread::sleep(STAGGER);
        }
        resume(home, agent).map_err(|error| error.context(format!("{} was not resumed", agent.name)))
    })
}
