//! Connections to remote hosts through the user's `ssh`. Each host runs its own supervisor.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use bridgeview_providers::Environment;
use bridgeview_store::file::{MAX_SMALL_FILE_BYTES, read_text};
use bridgeview_store::{AgentId, Host};
use bridgeview_terminal::protocol::ToHolder;
use bridgeview_terminal::{Connection, LastScreen, Lock, socket};
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use crate::build::Build;
use crate::client::{Client, time_left};
use crate::error::{Error, ErrorCode};
use crate::home::Home;
use crate::payloads::Outcome;
use crate::protocol::{self, Envelope};
use crate::requests::{Command, GetOutcome};

/// The name of the socket in a link's folder.
pub const LINK_SOCKET: &str = "socket";
pub const LINK_PID: &str = "pid";
/// How long to wait for a stream to open on an existing link. A link that has died silently is detected
/// within this time.
const OPEN_TIMEOUT: Duration = Duration::from_secs(40);
const RETRY_DELAY: Duration = Duration::from_secs(2);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(30);

/// The first line sent on a stream, which says what to connect it to. The reply is null on success, or an
/// error message.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stream {
    Supervisor,
    Pane { agent: AgentId, launch: u32 },
    LastScreen { agent: AgentId, launch: u32 },
}

#[derive(Clone, Debug, PartialEq, thiserror::Error, Serialize, Deserialize)]
#[error("{cause}")]
pub struct Unreachable {
    pub cause: String,
    /// Whether only the user can fix the cause. Repeated attempts could then get their account locked.
    pub is_lasting: bool,
}

impl Unreachable {
    pub fn is_permanent(error: &anyhow::Error) -> bool {
        error.downcast_ref::<Self>().is_some_and(|unreachable| unreachable.is_lasting)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Remote {
    pub home: Home,
    pub host: Host,
}

/// Reads one line a byte at a time, so that the data after it stays in the stream.
pub fn read_line(stream: &mut impl Read) -> std::io::Result<Vec<u8>> {
    let mut line = Vec::new();
    BufReader::with_capacity(1, stream.take(protocol::MAX_REQUEST_BYTES)).read_until(b'\n', &mut line)?;
    if line.ends_with(b"\n") { Ok(line) } else { Err(std::io::ErrorKind::UnexpectedEof.into()) }
}

impl Remote {
    pub fn folder(&self) -> PathBuf {
        let Host { name, destination, program, .. } = &self.host;
        self.home.links().join(
            &bridgeview_store::text::digest(format!("{name} {destination} {program:?}").as_bytes())[..16],
        )
    }

    /// Starts the link if none is up.
    fn connect(&self) -> Result<UnixStream> {
        let path = self.folder().join(LINK_SOCKET);
        if let Ok(stream) = socket::connect(&path) {
            return Ok(stream);
        }
        self.home.create().and_then(|()| Ok(std::fs::create_dir_all(self.folder())?))?;
        let start_lock = File::open(self.folder())?;
        start_lock.lock()?;
        if let Ok(stream) = socket::connect(&path) {
            return Ok(stream);
        }
        let mut link = std::process::Command::new(Build::newest_or_own(&self.home)?.path(&self.home))
            .args(["link", &serde_json::to_string(&self.host)?])
            .env(Home::VARIABLE, self.home.root())
            .current_dir("/")
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let line = link.stdout.take().map(|mut stdout| read_line(&mut stdout));
        std::thread::spawn(move || link.wait());
        match serde_json::from_slice::<Option<Unreachable>>(
            &line.and_then(Result::ok).context("the link ended at once")?,
        )? {
            Some(unreachable) => Err(unreachable.into()),
            None => Ok(socket::connect(&path)?),
        }
    }

    /// Returns `None` if the link was lost while the stream was opening.
    fn open_once(&self, wanted: &Stream, deadline: Option<Instant>) -> Result<Option<UnixStream>> {
        let mut stream = self.connect()?;
        stream.set_read_timeout(
            time_left(deadline).map(|left| left.min(OPEN_TIMEOUT)).or(Some(OPEN_TIMEOUT)),
        )?;
        let answer =
            stream.write_all(protocol::line(wanted).as_bytes()).and_then(|()| read_line(&mut stream));
        let Ok(line) = answer else { return Ok(None) };
        // On macOS this fails once the peer has closed the socket.
        let _ = stream.set_read_timeout(None);
        serde_json::from_slice::<Option<String>>(&line)?
            .map_or(Ok(Some(stream)), |cause| bail!("{}: {cause}", self.host.name))
    }

    /// Tries twice, because an idle link may have been closing during the first attempt.
    fn open(&self, wanted: &Stream, deadline: Option<Instant>) -> Result<UnixStream> {
        let opened = (0..2).find_map(|_| self.open_once(wanted, deadline).transpose());
        opened.with_context(|| format!("the link to {} was lost", self.host.name))?
    }

    pub(crate) fn client(&self, deadline: Option<Instant>) -> Result<Client> {
        Client::over(self.open(&Stream::Supervisor, deadline)?, deadline)
            .map_err(|error| self.describe_lost_link(error).into())
    }

    fn describe_lost_link(&self, error: Error) -> Error {
        match error.code {
            ErrorCode::ConnectionLost => {
                Error::new(error.code, format!("the link to {} was lost", self.host.name))
            }
            _ => error,
        }
    }

    /// Returns the version of Bridgeview on the host.
    pub fn version(&self) -> Result<String> {
        self.host.check().map_err(anyhow::Error::msg)?;
        Ok(self.client(None)?.hello.version)
    }

    /// Sends a request. One that changes state carries a token, so that it runs at most once and its outcome
    /// can be looked up if the link is lost.
    pub(crate) fn exchange(
        &self,
        command: Command,
        acts_as: Option<String>,
        deadline: Option<Instant>,
        outcome_timeout: Duration,
    ) -> Result<Box<RawValue>> {
        let token = command.kind().must_run_once().then(|| uuid::Uuid::new_v4().to_string());
        let mut client = self
            .client(deadline)
            .map_err(|error| if token.is_some() { error.context("not sent") } else { error })?;
        // The relay adds the host's environment, because this machine's does not apply there.
        let envelope = Envelope { command, environment: Environment::default(), token, acts_as };
        match (client.exchange(&envelope), &envelope.token) {
            (Err(error), Some(token)) if error.code == ErrorCode::ConnectionLost => {
                self.find_outcome(token, outcome_timeout)
            }
            (response, _) => Ok(response.map_err(|error| self.describe_lost_link(error))?),
        }
    }

    /// Looks up the outcome of a request whose reply was lost. If the request has not arrived, the supervisor
    /// refuses it from then on.
    fn find_outcome(&self, token: &str, timeout: Duration) -> Result<Box<RawValue>> {
        let name = &self.host.name;
        let deadline = Instant::now() + timeout;
        let mut delay = RETRY_DELAY;
        loop {
            match self.client(None).and_then(|mut client| client.request(GetOutcome { token: token.into() }))
            {
                Ok(Outcome::Answered(response)) => return Ok(to_raw_value(&response?)?),
                Ok(Outcome::NeverArrived) => bail!(Error::new(
                    ErrorCode::Unavailable,
                    format!("not sent: the link to {name} was lost, and nothing has changed there")
                )),
                Ok(Outcome::Interrupted) => bail!(Error::new(
                    ErrorCode::ConnectionLost,
                    format!(
                        "the supervisor of {name} ended before it answered; check whether the command took effect"
                    )
                )),
                Ok(Outcome::UnderWay) if Instant::now() < deadline => std::thread::sleep(RETRY_DELAY),
                Err(error) if !Unreachable::is_permanent(&error) && Instant::now() < deadline => {
                    std::thread::sleep(delay);
                    delay = MAX_RETRY_DELAY.min(2 * delay);
                }
                _ => bail!(Error::new(
                    ErrorCode::ConnectionLost,
                    format!(
                        "not confirmed: the link to {name} was lost with this on its way. It is not sent again; check whether it took effect"
                    )
                )),
            }
        }
    }

    pub(crate) fn pane(&self, agent: &AgentId, launch: u32) -> Result<Connection> {
        let mut holder = Connection::over(self.open(&Stream::Pane { agent: agent.clone(), launch }, None)?);
        Ok(holder.send(&ToHolder::RemoteViewer).map(|()| holder)?)
    }

    pub(crate) fn last_screen(&self, agent: &AgentId, launch: u32) -> Result<LastScreen> {
        // Require an existing link. Otherwise every pane on a lost link would attempt its own SSH login.
        socket::connect(&self.folder().join(LINK_SOCKET))?;
        let stream = self.open(&Stream::LastScreen { agent: agent.clone(), launch }, None)?;
        Ok(serde_json::from_reader(BufReader::new(stream))?)
    }

    pub fn disconnect(&self) {
        end_link(self.folder());
    }

    pub fn disconnect_all(home: &Home) {
        home.links().read_dir().into_iter().flatten().flatten().for_each(|entry| end_link(entry.path()));
    }
}

fn end_link(folder: PathBuf) {
    let pid = read_text(&folder.join(LINK_PID), MAX_SMALL_FILE_BYTES)
        .ok()
        .and_then(|pid| Pid::from_raw(pid.parse().ok()?));
    let lock = Lock::within(folder);
    if pid.filter(|_| lock.is_held()).is_some_and(|pid| kill_process(pid, Signal::TERM).is_ok()) {
        lock.wait_until_free();
    }
}
