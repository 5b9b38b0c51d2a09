//! Completion in the shells. Their scripts call this binary for each Tab, so it can offer agents, tasks and
//! decisions.

use anyhow::{Context as _, Result};
use bridgeview_api::config::Config;
use bridgeview_api::requests::{FindTasks, ListAgents, ListDecisions};
use bridgeview_api::{Client, Home, Location, expand_home};
use bridgeview_store::text::visible;
use bridgeview_store::{AgentRef, DecisionId, StatusFilter, TaskFilter, TaskId};
use clap::{Arg, Command, CommandFactory};
use clap_complete::env::Shells;
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate, Shell};

use crate::arguments::Arguments;
use crate::output::print_line;

pub const VARIABLE: &str = "BRIDGEVIEW_COMPLETE";
/// When zsh loads the script from its function path, the script is itself the first completion.
const ZSH_AUTOLOAD: &str = "\n[[ $funcstack[1] != _bridgeview ]] || _clap_dynamic_completer_bridgeview";

pub fn print_script(shell: Shell) -> Result<()> {
    let mut script = Vec::new();
    let shells = Shells::builtins();
    let completer =
        shells.completer(&shell.to_string()).with_context(|| format!("{shell} is not supported"))?;
    completer.write_registration(VARIABLE, "bridgeview", "bridgeview", "bridgeview", &mut script)?;
    let autoload = if shell == Shell::Zsh { ZSH_AUTOLOAD } else { "" };
    print_line(&format!("{}{autoload}", String::from_utf8_lossy(&script).trim()))
}

/// Prints the candidates for the command line that a script has passed.
pub fn complete() -> Result<()> {
    let completer = CompleteEnv::with_factory(|| with_candidates(Arguments::command())).var(VARIABLE);
    completer.try_complete(std::env::args_os(), std::env::current_dir().ok().as_deref())?;
    Ok(())
}

fn with_candidates(command: Command) -> Command {
    let name = command.get_name().to_owned();
    let add = |argument: Arg| {
        let value = argument.get_value_parser().type_id();
        let list = match argument.get_id().as_str() {
            _ if value == std::any::TypeId::of::<AgentRef>() => agents,
            _ if value == std::any::TypeId::of::<TaskId>() => match name.as_str() {
                "show" | "diff" => || tasks(StatusFilter::Any),
                "reopen" => || tasks(StatusFilter::Closed),
                _ => || tasks(StatusFilter::Unclosed),
            },
            _ if value == std::any::TypeId::of::<DecisionId>() => decisions,
            "kind" if ["spawn", "continue", "auto", "run"].contains(&name.as_str()) => kinds,
            "session" | "sessions" if value != std::any::TypeId::of::<String>() => agents,
            _ => return argument,
        };
        argument.add(ArgValueCandidates::new(move || list().unwrap_or_default()))
    };
    command.mut_args(add).mut_subcommands(with_candidates)
}

/// A Tab starts no supervisor, and offers nothing from another host.
fn supervisor() -> Option<Client> {
    let is_remote = std::env::args_os().any(|word| word.as_encoded_bytes().starts_with(b"--host"));
    Client::existing(&Home::locate().ok().filter(|_| !is_remote)?)
}

/// An agent may have written the description, and it goes to the user's terminal.
fn candidate(value: &str, description: &str) -> CompletionCandidate {
    let line = description.split_whitespace().collect::<Vec<_>>().join(" ");
    CompletionCandidate::new(value).help(Some(visible(&line).to_string().into()))
}

fn agents() -> Option<Vec<CompletionCandidate>> {
    let mut agents = supervisor()?.request(ListAgents).ok()?;
    agents.retain(|agent| !agent.archived);
    Some(
        agents
            .iter()
            .map(|agent| candidate(&agent.name, &format!("{}, {}", agent.kind, agent.stage)))
            .collect(),
    )
}

fn kinds() -> Option<Vec<CompletionCandidate>> {
    let config = Config::load(Home::locate().ok()?.config()).unwrap_or_default();
    Some(config.registry.descriptions().map(|kind| candidate(kind.kind, kind.label)).collect())
}

fn decisions() -> Option<Vec<CompletionCandidate>> {
    let open = supervisor()?.request(ListDecisions).ok()?;
    Some(open.iter().map(|it| candidate(&it.id.to_string(), &format!("{}, {}", it.agent, it.kind))).collect())
}

fn tasks(status: StatusFilter) -> Option<Vec<CompletionCandidate>> {
    let named = std::env::args_os().skip_while(|word| word != "-C").nth(1).unwrap_or_default();
    let folder = std::env::current_dir().ok()?.join(expand_home(named.to_str()?));
    let project = Location::of(&folder).ok()?.project;
    let filter = TaskFilter { project: Some(project), status, ..TaskFilter::default() };
    let tasks = supervisor()?.request(FindTasks { filter }).ok()?;
    Some(tasks.iter().map(|task| candidate(task.id.as_str(), &task.title)).collect())
}
