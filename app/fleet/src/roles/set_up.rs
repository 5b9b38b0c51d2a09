//! `bridgeview set-up FOLDER SETUP COMMAND…` runs a new worktree's set-up command in the pane, where the user
//! can see it, and then execs the agent's command.

use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Result, bail, ensure};
use bridgeview_api::Home;
use bridgeview_git::{Repo, record_generated};
use bridgeview_providers::Environment;
use bridgeview_providers::process::exit_code;
use bridgeview_providers::record::{Body, Record};
use bridgeview_store::text::visible;

use super::Identity;
use crate::spool;

/// Returns only on failure.
pub fn run_set_up(words: &[String]) -> Result<()> {
    let [folder, setup, program, arguments @ ..] = words else { bail!("too few arguments") };
    println!("Setting up the worktree: {}", visible(setup));
    let run = || Command::new("/bin/sh").args(["-c", setup]).current_dir(folder).env("PWD", folder).status();
    let code = exit_code(record_generated(
        &Repo::new(folder, &bridgeview_git::Env::new(Environment::current().variables().clone())),
        run,
    )??);
    ensure!(code == 0, "the set-up command failed with code {code}; fix it, then resume this agent");
    let Identity { home, agent, launch } = Identity::claimed(&Home::locate()?)?;
    spool::write(&home, &Record::new(&agent, launch, Body::SetUp))?;
    Err(Command::new(program).args(arguments).exec().into())
}
