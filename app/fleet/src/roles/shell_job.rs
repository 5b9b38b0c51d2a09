//! `bridgeview by-hand KIND ARGS…`, which a shell pane runs in place of an agent CLI.

use std::io::{IsTerminal, stdin, stdout};
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use bridgeview_api::payloads::ShellCommand;
use bridgeview_api::requests::StartInShell;
use bridgeview_api::{Client, Home};
use bridgeview_providers::process::exit_code;
use bridgeview_providers::{Environment, Registry};
use bridgeview_terminal::Lock;
use nix::unistd::{getpgrp, getsid, tcgetpgrp};
use signal_hook::consts::{SIGINT, SIGQUIT};

use super::Identity;

/// Returns the CLI's exit code. A command that cannot be tracked runs exactly as it was typed.
pub fn run_shell_job(words: &[String]) -> Result<i32> {
    let (kind, arguments) = words.split_first().context("there is no kind")?;
    let Ok((_lock, ShellCommand { command, environment })) = register_job(kind, arguments) else {
        eprintln!("{kind}: {}", Command::new(kind).args(arguments).exec());
        return Ok(127);
    };
    // Ignore SIGINT and SIGQUIT in this process, so that only the CLI reacts to those keys.
    let _ignored = signal_hook::iterator::Signals::new([SIGINT, SIGQUIT])?;
    let status = Command::new(&command[0]).args(&command[1..]).envs(environment).status()?;
    Ok(exit_code(status))
}

/// Registers the job with the supervisor, which tracks it for as long as the returned lock is held.
fn register_job(kind: &str, arguments: &[String]) -> Result<(std::fs::File, ShellCommand)> {
    ensure!(
        stdout().is_terminal()
            && Registry::built_in().get(kind).cli().is_some_and(|cli| cli.is_interactive(arguments)),
        "it has no interface"
    );
    let Identity { home, agent, launch } = Identity::of_this_process(&Home::locate()?)?;
    let shell = home.pane(&agent, launch).pids().context("no pids")?.child;
    let group = getpgrp();
    let is_foreground_job =
        getsid(None)?.as_raw() as u32 == shell && getsid(None)? != group && tcgetpgrp(stdin())? == group;
    ensure!(is_foreground_job, "its keys would not be its own");
    let group = group.as_raw() as u32;
    let lock = Lock::within(home.shell_job_folder(&agent, launch, group)).take()?;
    let cwd = std::env::current_dir()?.to_str().context("the folder is not UTF-8")?.into();
    let request = StartInShell { agent, kind: kind.into(), arguments: arguments.into(), cwd, group };
    Ok((lock, Client::connect(&home)?.request_with(request, Environment::current())?))
}
