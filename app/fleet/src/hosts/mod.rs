//! Other machines, each with a supervisor of its own, reached through the user's `ssh`.

mod behalf;
mod link;
mod names;
mod relay;
mod ssh;
pub(crate) mod streams;

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use bridgeview_store::Host;
use bridgeview_terminal::protocol::ToHolder;
use bridgeview_terminal::{Connection, LastScreen, Lock, Pane, socket};
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::behalf::{Caller, Invocation, Printed};
pub use self::link::run as run_link;
pub use self::names::{Qualify, qualify_answer, route, split};
pub use self::relay::run as run_relay;
pub use self::ssh::Unreachable;
use crate::binary::Build;
use crate::protocol::{self, Command, Envelope, Fate};
use crate::{Client, Home};

/// For a stream on a link that is up. A link that has died unnoticed is given up by then.
const OPEN_TIMEOUT: Duration = Duration::from_secs(40);
const SETTLE_DELAY: Duration = Duration::from_secs(2);
const LONGEST_SETTLE_DELAY: Duration = Duration::from_secs(30);

/// The first line of a stream, which is answered with null or with why it cannot be had.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stream {
    Supervisor,
    Pane { agent: String, launch: u32 },
    LastScreen { agent: String, launch: u32 },
    Command(Invocation),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Remote {
    pub home: Home,
    pub host: Host,
}

/// Byte by byte, so that nothing after it is taken.
fn read_line(stream: &mut impl Read) -> std::io::Result<Vec<u8>> {
    let mut line = Vec::new();
    BufReader::with_capacity(1, stream.take(protocol::LONGEST_COMMAND)).read_until(b'\n', &mut line)?;
    if line.ends_with(b"\n") { Ok(line) } else { Err(std::io::ErrorKind::UnexpectedEof.into()) }
}

impl Remote {
    fn folder(&self) -> PathBuf {
        let Host { name, destination, program, .. } = &self.host;
        self.home
            .links()
            .join(&crate::text::digest(format!("{name} {destination} {program:?}").as_bytes())[..16])
    }

    /// Starts the link if none is up.
    fn connect(&self) -> Result<UnixStream> {
        let path = self.folder().join(link::SOCKET);
        if let Ok(stream) = socket::connect(&path) {
            return Ok(stream);
        }
        self.home.create().and_then(|()| Ok(std::fs::create_dir_all(self.folder())?))?;
        let turn = File::open(self.folder())?;
        turn.lock()?;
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

    /// None if the link was lost on the way, and the host may or may not have got it.
    fn open_once(&self, wanted: &Stream) -> Result<Option<UnixStream>> {
        let mut stream = self.connect()?;
        stream.set_read_timeout(Some(OPEN_TIMEOUT))?;
        let answer =
            stream.write_all(protocol::line(wanted).as_bytes()).and_then(|()| read_line(&mut stream));
        let Ok(line) = answer else { return Ok(None) };
        // macOS refuses this once the other end has closed.
        let _ = stream.set_read_timeout(None);
        serde_json::from_slice::<Option<String>>(&line)?
            .map_or(Ok(Some(stream)), |cause| bail!("{}: {cause}", self.host.name))
    }

    /// For a stream that changes nothing by opening. The link may have been about to close, for want of use.
    fn open(&self, wanted: &Stream) -> Result<UnixStream> {
        let opened = (0..2).find_map(|_| self.open_once(wanted).transpose());
        opened.with_context(|| format!("the link to {} was lost", self.host.name))?
    }

    pub fn client(&self) -> Result<Client> {
        Client::over(self.open(&Stream::Supervisor)?)
            .with_context(|| format!("the link to {} was lost", self.host.name))
    }

    /// Returns the version that is there.
    pub fn try_out(&self) -> Result<String> {
        self.host.check().map_err(anyhow::Error::msg)?;
        Ok(self.client()?.hello.version)
    }

    /// A command that changes something is carried out once, or else is reported as not sent.
    pub fn request(&self, command: Command, patience: Duration) -> Result<Value> {
        let token = command.changes_things().then(|| uuid::Uuid::new_v4().to_string());
        let mut client =
            self.client().map_err(|error| if token.is_some() { error.context("not sent") } else { error })?;
        let response =
            match (client.exchange(&Envelope::new(command, Default::default(), token.clone()))?, token) {
                (Some(response), _) => response,
                (None, Some(token)) => self.settle(&token, patience)?,
                (None, None) => bail!("the link to {} was lost", self.host.name),
            };
        response.map_err(|cause| anyhow!(cause))
    }

    /// Finds out what became of a command whose answer was lost. One that has not arrived never will.
    pub fn settle(&self, token: &str, patience: Duration) -> Result<Result<Value, String>> {
        let (name, deadline) = (&self.host.name, Instant::now() + patience);
        let (mut delay, is_lasting) = (SETTLE_DELAY, |error: &anyhow::Error| {
            error.downcast_ref::<Unreachable>().is_some_and(|why| why.is_lasting)
        });
        loop {
            match self.client().and_then(|mut client| client.request(Command::Settle { token: token.into() }))
            {
                Ok(Fate::Answered(response)) => return Ok(response),
                Ok(Fate::NeverArrived) => {
                    bail!("not sent: the link to {name} was lost, and nothing has changed there")
                }
                Ok(Fate::Interrupted) => bail!(
                    "the supervisor of {name} ended before it answered; check whether the command took effect"
                ),
                Ok(Fate::UnderWay) if Instant::now() < deadline => std::thread::sleep(SETTLE_DELAY),
                Err(error) if !is_lasting(&error) && Instant::now() < deadline => {
                    std::thread::sleep(delay);
                    delay = LONGEST_SETTLE_DELAY.min(2 * delay);
                }
                _ => bail!(
                    "not confirmed: the link to {name} was lost with this on its way. It is not sent again; check whether it took effect"
                ),
            }
        }
    }

    pub fn disconnect(&self) {
        end_link(self.folder());
    }

    pub fn disconnect_all(home: &Home) {
        home.links().read_dir().into_iter().flatten().flatten().for_each(|entry| end_link(entry.path()));
    }
}

fn end_link(folder: PathBuf) {
    let pid =
        std::fs::read_to_string(folder.join(link::PID)).ok().and_then(|pid| Pid::from_raw(pid.parse().ok()?));
    let lock = Lock::within(folder);
    if pid.filter(|_| lock.is_held()).is_some_and(|pid| kill_process(pid, Signal::TERM).is_ok()) {
        lock.wait_until_free();
    }
}

/// A pane, on this machine or another.
#[derive(Clone)]
pub enum Reach {
    Here(Pane),
    There { remote: Remote, agent: String, launch: u32 },
}

impl Reach {
    pub fn connect(&self) -> Result<Connection> {
        match self {
            Self::Here(pane) => Ok(Connection::open(pane)?),
            Self::There { remote, agent, launch } => {
                let mut holder =
                    Connection::over(remote.open(&Stream::Pane { agent: agent.clone(), launch: *launch })?);
                Ok(holder.send(&ToHolder::Distant).map(|()| holder)?)
            }
        }
    }

    pub fn last_screen(&self) -> Result<LastScreen> {
        match self {
            Self::Here(pane) => Ok(pane.last_screen()?),
            Self::There { remote, agent, launch } => {
                // Or each pane of a lost link would try a login of its own.
                socket::connect(&remote.folder().join(link::SOCKET))?;
                let stream = remote.open(&Stream::LastScreen { agent: agent.clone(), launch: *launch })?;
                Ok(serde_json::from_reader(BufReader::new(stream))?)
            }
        }
    }
}
