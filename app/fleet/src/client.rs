//! A blocking client of the supervisor, which it starts or replaces as needed.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use bridgeview_terminal::{Lock, socket};
use serde::de::DeserializeOwned;

use crate::binary::Build;
use crate::history::Source;
use crate::hosts::Caller;
use crate::protocol::{self, Command, Envelope, Hello, Update};
use crate::{Environment, Home, supervisor};

const START_TIMEOUT: Duration = Duration::from_secs(30);
const START_POLL: Duration = Duration::from_millis(3);

pub struct Client {
    stream: BufReader<UnixStream>,
    pub hello: Hello,
}

impl Client {
    pub fn connect(home: &Home) -> Result<Self> {
        Self::connect_for(home, &Environment::current())
    }

    /// A supervisor that has to be started looks for live sessions where this environment has them.
    pub(crate) fn connect_for(home: &Home, environment: &Environment) -> Result<Self> {
        home.create()?;
        // An upgrade may have removed the file of a client that is still running.
        let build = Build::install(home);
        // A supervisor that takes in a long spool is waited for as long as it writes.
        let last_write =
            || home.database().with_extension("db-wal").metadata().and_then(|log| log.modified()).ok();
        let mut progress = (last_write(), Instant::now());
        let mut started: Option<Child> = None;
        loop {
            match Self::existing(home) {
                Some(older) if build.as_ref().is_ok_and(|build| build.is_newer_than(&older.hello.build)) => {
                    let _ = older.shut_down(false);
                }
                Some(client) => {
                    if let Some(mut child) = started {
                        std::thread::spawn(move || child.wait());
                    }
                    return Ok(client);
                }
                None => match started.as_mut().map(Child::try_wait).transpose()? {
                    Some(None) => {}
                    Some(Some(status)) if status.code() == Some(1) => bail!(last_words(started, home)),
                    _ if Self::is_running(home) => {}
                    _ => started = Some(start(home, &Build::newest_or_own(home)?, environment)?),
                },
            }
            if last_write() != progress.0 {
                progress = (last_write(), Instant::now());
            }
            ensure!(
                progress.1.elapsed() < START_TIMEOUT,
                "the supervisor does not answer; see {}",
                home.log().display()
            );
            std::thread::sleep(START_POLL);
        }
    }

    /// A connection to the supervisor that runs now, if one does.
    pub fn existing(home: &Home) -> Option<Self> {
        Self::over(socket::connect(&home.socket()).ok()?)
    }

    pub(crate) fn into_stream(self) -> UnixStream {
        self.stream.into_inner()
    }

    /// Updates, until this one connection ends. The stream is for ending it from another thread.
    pub fn watch(mut self) -> Result<(UnixStream, impl Iterator<Item = Update>)> {
        self.begin_watch(None);
        let (handle, lines) = (self.stream.get_ref().try_clone()?, self.stream.lines());
        Ok((handle, lines.map_while(Result::ok).filter_map(|line| serde_json::from_str(&line).ok())))
    }

    /// A failure shows as the connection's end.
    fn begin_watch(&mut self, after_event: Option<i64>) {
        let envelope = Envelope::new(Command::Watch { after_event }, Environment::default(), None);
        let _ = self.stream.get_mut().write_all(protocol::line(&envelope).as_bytes());
    }

    pub(crate) fn over(stream: UnixStream) -> Option<Self> {
        let mut stream = BufReader::new(stream);
        let mut line = String::new();
        stream.get_ref().set_read_timeout(Some(START_TIMEOUT)).ok()?;
        stream.read_line(&mut line).ok()?;
        stream.get_ref().set_read_timeout(None).ok()?;
        Some(Self { hello: serde_json::from_str(&line).ok()?, stream })
    }

    /// Does not wait for it.
    pub(crate) fn start_supervisor(home: &Home) {
        if let Some(Ok(mut child)) =
            Build::newest(home).map(|build| start(home, &build, &Environment::current()))
        {
            std::thread::spawn(move || child.wait());
        }
    }

    pub(crate) fn is_running(home: &Home) -> bool {
        Lock::at(home.lock()).is_held()
    }

    pub fn request<T: DeserializeOwned>(&mut self, command: Command) -> Result<T> {
        self.request_with(command, Environment::default())
    }

    pub fn request_with<T: DeserializeOwned>(
        &mut self,
        command: Command,
        environment: Environment,
    ) -> Result<T> {
        let token = Caller::token_for(&command);
        let envelope = Envelope::new(command, environment, token);
        let lost = "the supervisor ended before it answered; check whether the command took effect";
        self.exchange(&envelope)?.context(lost)?.map_err(|cause| anyhow!(cause))
    }

    /// None if the connection was lost.
    pub(crate) fn exchange<T: DeserializeOwned>(
        &mut self,
        envelope: &Envelope,
    ) -> Result<Option<Result<T, String>>> {
        let line = protocol::line(envelope);
        ensure!(
            line.len() as u64 <= protocol::LONGEST_COMMAND,
            "the request is over the limit of {} bytes",
            protocol::LONGEST_COMMAND
        );
        let mut response = String::new();
        let _ = self
            .stream
            .get_mut()
            .write_all(line.as_bytes())
            .and_then(|()| self.stream.read_line(&mut response));
        Ok(response.ends_with('\n').then(|| serde_json::from_str(&response)).transpose()?)
    }

    /// Returns once the supervisor has exited.
    pub fn shut_down(mut self, agents: bool) -> Result<()> {
        self.request::<()>(Command::Shutdown { agents })?;
        let _ = self.stream.read_to_end(&mut Vec::new());
        Ok(())
    }
}

fn start(home: &Home, build: &Build, environment: &Environment) -> Result<Child> {
    let log = File::options().create(true).append(true).open(home.log())?;
    std::process::Command::new(build.path(home))
        .arg("supervisor")
        .arg(serde_json::to_string(&Source::all(environment))?)
        .current_dir("/")
        // Enough to find the configuration, systemd, the desktop and the login shell.
        .env_clear()
        .envs(std::env::vars_os().filter(|(name, _)| {
            [
                "DBUS_SESSION_BUS_ADDRESS",
                "HOME",
                "LANG",
                "PATH",
                "SHELL",
                "SSH_AUTH_SOCK",
                "XDG_CONFIG_HOME",
                "XDG_DATA_HOME",
                "XDG_RUNTIME_DIR",
                supervisor::RECORD_VARIABLE,
            ]
            .iter()
            .any(|kept| name == kept)
        }))
        .env(Home::VARIABLE, home.root())
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(log)
        .spawn()
        .with_context(|| format!("cannot run {}", build.path(home).display()))
}

fn last_words(supervisor: Option<Child>, home: &Home) -> String {
    let output = supervisor
        .and_then(|child| child.wait_with_output().ok())
        .map(|output| output.stdout)
        .unwrap_or_default();
    format!(
        "the supervisor cannot start: {} (log: {})",
        String::from_utf8_lossy(&output).trim(),
        home.log().display()
    )
}

/// The stream of updates, across supervisors. Each new connection starts with a snapshot.
pub struct Watch {
    home: Home,
    client: Option<Client>,
    last_event: Option<i64>,
}

impl Watch {
    pub fn new(home: &Home, after_event: Option<i64>) -> Self {
        Self { home: home.clone(), client: None, last_event: after_event }
    }

    /// None once the deadline has passed.
    pub fn next(&mut self, deadline: Option<Instant>) -> Result<Option<Update>> {
        loop {
            let (mut client, timeout) = match self.client.take() {
                Some(client) => (
                    client,
                    deadline
                        .map(|at| at.saturating_duration_since(Instant::now()).max(Duration::from_millis(1))),
                ),
                // The snapshot is worth waiting for, however short the deadline.
                None => {
                    let mut client = Client::connect(&self.home)?;
                    client.begin_watch(self.last_event);
                    (client, None)
                }
            };
            let mut line = String::new();
            // macOS refuses this once the other end has closed, with updates still unread.
            let _ = client.stream.get_ref().set_read_timeout(timeout);
            match client.stream.read_line(&mut line) {
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => {
                    return Ok(None);
                }
                Ok(_) if line.ends_with('\n') => self.client = Some(client),
                _ => continue,
            }
            // A newer supervisor may send kinds of update that this client does not know.
            let Ok(update) = serde_json::from_str(&line) else { continue };
            match &update {
                Update::Snapshot(snapshot) => drop(self.last_event.get_or_insert(snapshot.last_event)),
                Update::Event(event) => self.last_event = Some(event.id),
                _ => {}
            }
            return Ok(Some(update));
        }
    }
}
