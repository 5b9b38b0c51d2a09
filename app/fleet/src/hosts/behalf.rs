//! `--host`: the command line runs there, as it was typed, with no shell between.

use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Stdio;
use std::sync::{Mutex, OnceLock, PoisonError};

use anyhow::{Context, Result};
use bridgeview_store::Host;
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};

use super::relay::answer;
use super::{Remote, Stream};
use crate::launching::LOGIN;
use crate::process::exit_code;
use crate::protocol::{self, Command};

/// Who a command runs for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Caller {
    /// This machine, as they know it.
    pub host: Host,
    /// For the first command that changes something.
    pub token: String,
    /// Their name, if they are an agent.
    pub agent: Option<String>,
    pub wants_json: bool,
}

static CALLER: OnceLock<Caller> = OnceLock::new();
static RUNNING: Mutex<Vec<Pid>> = Mutex::new(Vec::new());

impl Caller {
    pub fn assume(json: &str) -> Result<()> {
        let caller = serde_json::from_str(json)?;
        CALLER.get_or_init(|| caller);
        Ok(())
    }

    pub fn current() -> Option<&'static Self> {
        CALLER.get()
    }

    pub(crate) fn token_for(command: &Command) -> Option<String> {
        static USED: OnceLock<()> = OnceLock::new();
        let caller = Self::current()?;
        (command.changes_things() && USED.set(()).is_ok()).then(|| caller.token.clone())
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Invocation {
    pub caller: Caller,
    pub arguments: Vec<String>,
    pub stdin: String,
    /// It runs in the first of these that is there, or else in the home folder.
    pub folders: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Printed {
    Stdout(String),
    Stderr(String),
    Exit(i32),
}

impl Remote {
    /// If the link is lost, it ends with no `Exit`.
    pub fn invoke(&self, invocation: Invocation) -> Result<impl Iterator<Item = Printed> + use<>> {
        let lines = self
            .open_once(&Stream::Command(invocation))?
            .into_iter()
            .flat_map(|stream| BufReader::new(stream).lines());
        Ok(lines.map_while(Result::ok).filter_map(|line| serde_json::from_str(&line).ok()))
    }
}

fn running() -> std::sync::MutexGuard<'static, Vec<Pid>> {
    RUNNING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// As a terminal that closes would.
fn hang_up(is_it: impl Fn(&Pid) -> bool) {
    running().iter().filter(|pid| is_it(pid)).for_each(|pid| _ = kill_process(*pid, Signal::HUP));
}

pub(super) fn end_all() {
    hang_up(|_| true);
}

pub(super) fn carry_out(
    mut stream: UnixStream,
    program: &Path,
    Invocation { caller, arguments, stdin, folders }: Invocation,
) -> Result<()> {
    let start = || {
        let mut input = tempfile::tempfile()?;
        input.write_all(stdin.as_bytes()).and_then(|()| input.rewind())?;
        let folder = folders.iter().map(|folder| crate::in_home(folder)).find(|folder| folder.is_dir());
        std::process::Command::new(program)
            .args(["on-behalf", &serde_json::to_string(&caller)?])
            .args(arguments)
            .envs(LOGIN.variables())
            .current_dir(folder.as_deref().unwrap_or(Path::new(".")))
            .stdin(input)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .context("cannot run the command")
    };
    let mut child = answer(&mut stream, start())?;
    let (pid, mut gone, stream) = (Pid::from_child(&child), stream.try_clone()?, Mutex::new(stream));
    running().push(pid);
    std::thread::spawn(move || {
        let _ = gone.read(&mut [0]);
        hang_up(|other| *other == pid)
    });
    let send = |printed: Printed| {
        stream.lock().unwrap_or_else(PoisonError::into_inner).write_all(protocol::line(&printed).as_bytes())
    };
    let relay = |output: Option<Box<dyn Read + Send>>, kind: fn(String) -> Printed| {
        output
            .into_iter()
            .flat_map(|output| BufReader::new(output).lines())
            .try_for_each(|line| send(kind(line?)))
    };
    let (stdout, stderr) = (
        child.stdout.take().map(|pipe| Box::new(pipe) as _),
        child.stderr.take().map(|pipe| Box::new(pipe) as _),
    );
    std::thread::scope(|scope| {
        scope.spawn(|| relay(stderr, Printed::Stderr));
        relay(stdout, Printed::Stdout).is_ok()
    });
    running().retain(|other| *other != pid);
    Ok(send(Printed::Exit(exit_code(child.wait()?)))?)
}
