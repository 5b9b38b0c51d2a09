//! `bridgeview set-up FOLDER SETUP COMMAND…`: readies a new worktree in sight, then becomes the agent.

use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Result, bail, ensure};
use bridgeview_git::{Repo, record_generated};

use super::Identity;
use crate::process::exit_code;
use crate::spool::{Body, Record};
use crate::{Environment, Home, visible};

/// Returns only on failure.
pub fn run_set_up(words: &[String]) -> Result<()> {
    let [folder, setup, program, arguments @ ..] = words else { bail!("too few arguments") };
    println!("Setting up the worktree: {}", visible(setup));
    let run = || Command::new("/bin/sh").args(["-c", setup]).current_dir(folder).env("PWD", folder).status();
    let code = exit_code(record_generated(&Repo::new(folder, &Environment::current().for_git()), run)??);
    ensure!(code == 0, "the set-up command failed with code {code}; mend it, then resume this agent");
    let Identity { home, agent, launch } = Identity::claimed(&Home::locate()?)?;
    Record::new(&agent, launch, Body::SetUp).spool(&home)?;
    Err(Command::new(program).args(arguments).exec().into())
}
