//! Starts a holder's process.

use std::io::{BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use bridgeview_terminal::Pane;

use crate::roles::HolderSpec;

const START_TIMEOUT: Duration = Duration::from_secs(30);
const PIDS_TIMEOUT: Duration = Duration::from_secs(10);
const PIDS_POLL_INTERVAL: Duration = Duration::from_millis(5);

/// Returns once its program runs. Under systemd each holder gets a scope, so that one memory kill
/// cannot take the rest.
pub fn start(binary: &Path, spec: &HolderSpec) -> Result<Child> {
    let runtime = std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from);
    if let Some(runtime) = runtime.filter(|runtime| runtime.join("systemd/private").exists()) {
        let mut scoped = Command::new("systemd-run");
        scoped
            .args(["--user", "--scope", "--quiet", "--collect", "--"])
            .arg(binary)
            .env("XDG_RUNTIME_DIR", runtime);
        match run(scoped, spec) {
            Ok(outcome) => return outcome,
            Err(error) => tracing::warn!("starting a holder with no scope of its own: {error:#}"),
        }
    }
    run(Command::new(binary), spec).context("the pane's holder did not start")?
}

/// The outer error is a holder that never ran; the inner one a program that did not start.
fn run(mut command: Command, spec: &HolderSpec) -> Result<Result<Child>> {
    // A socket, unlike a pipe, can have time-outs.
    let (ours, theirs) = UnixStream::pair()?;
    let theirs = OwnedFd::from(theirs);
    let mut holder = command.arg("holder").stdin(theirs.try_clone()?).stdout(theirs).spawn()?;
    drop(command);
    match hand_over(ours, spec) {
        Ok(None) => Ok(Ok(holder)),
        Ok(Some(cause)) => {
            Ok(holder.wait().map(|_| Err(anyhow!("cannot start `{}`: {cause}", spec.pane.command[0])))?)
        }
        Err(error) => {
            holder.kill().and_then(|()| holder.wait()).map_or(Err(anyhow!("{error:#}")), |_| Err(error))
        }
    }
}

/// Returns why its program did not start, if so.
fn hand_over(mut holder: UnixStream, spec: &HolderSpec) -> Result<Option<String>> {
    holder.set_write_timeout(Some(START_TIMEOUT))?;
    holder.set_read_timeout(Some(START_TIMEOUT))?;
    holder.write_all(&serde_json::to_vec(spec)?)?;
    holder.shutdown(Shutdown::Write)?;
    let mut line = String::new();
    BufReader::new(holder).read_line(&mut line).context("it did not answer")?;
    serde_json::from_str(&line).context("it ended at once")
}

/// For a holder that an earlier supervisor started, and that may not have started its program yet.
pub fn wait_for_pids(pane: &Pane) -> Result<()> {
    let deadline = Instant::now() + PIDS_TIMEOUT;
    while pane.is_alive() && pane.pids().is_none() && Instant::now() < deadline {
        std::thread::sleep(PIDS_POLL_INTERVAL);
    }
    Ok(())
}
