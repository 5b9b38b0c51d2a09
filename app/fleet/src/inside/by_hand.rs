//! `bridgeview by-hand KIND ARGS…`, which a shell pane runs in place of an agent CLI.

use std::io::{IsTerminal, stdin, stdout};
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use bridgeview_terminal::Lock;
use nix::unistd::{getpgrp, getsid, tcgetpgrp};
use signal_hook::consts::{SIGINT, SIGQUIT};

use super::Identity;
use crate::process::exit_code;
use crate::protocol::{self, Visited};
use crate::{Client, Environment, Home, providers};

/// Returns the exit code. What cannot be followed runs just as it was typed.
pub fn run_by_hand(words: &[String]) -> Result<i32> {
    let (kind, arguments) = words.split_first().context("there is no kind")?;
    let Ok((_lock, Visited { command, environment })) = announce(kind, arguments) else {
        eprintln!("{kind}: {}", Command::new(kind).args(arguments).exec());
        return Ok(127);
    };
    // The keys' signals are the CLI's to act on.
    let _ignored = signal_hook::iterator::Signals::new([SIGINT, SIGQUIT])?;
    let status = Command::new(&command[0]).args(&command[1..]).envs(environment).status()?;
    Ok(exit_code(status))
}

/// The visit lasts as long as the lock is held.
fn announce(kind: &str, arguments: &[String]) -> Result<(std::fs::File, Visited)> {
    ensure!(stdout().is_terminal() && providers::of(kind).is_interactive(arguments), "it has no interface");
    let Identity { home, agent, launch } = Identity::of_this_process(&Home::locate()?)?;
    let (shell, group) = (home.pane(&agent, launch).pids().context("no pids")?.child, getpgrp());
    let is_a_job_of_the_pane =
        getsid(None)?.as_raw() as u32 == shell && getsid(None)? != group && tcgetpgrp(stdin())? == group;
    ensure!(is_a_job_of_the_pane, "its keys would not be its own");
    let group = group.as_raw() as u32;
    let lock = Lock::within(home.visit_folder(&agent, launch, group)).take()?;
    let cwd = std::env::current_dir()?.to_str().context("the folder is not UTF-8")?.into();
    let visit =
        protocol::Command::Visit { agent, kind: kind.into(), arguments: arguments.into(), cwd, group };
    Ok((lock, Client::connect(&home)?.request_with(visit, Environment::current())?))
}
