//! A blocking client that starts the supervisor, or replaces an older one, as needed.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use bridgeview_providers::{Environment, SessionStore};
use bridgeview_terminal::{Lock, socket};
use serde_json::value::RawValue;

use crate::build::Build;
use crate::error::{Error, ErrorCode};
use crate::home::Home;
use crate::protocol::{self, Envelope, Hello, Response};
use crate::requests::{Command, Request, Shutdown, Subscribe};

const START_TIMEOUT: Duration = Duration::from_secs(30);
const START_POLL: Duration = Duration::from_millis(3);

pub struct Client {
    stream: BufReader<UnixStream>,
    deadline: Option<Instant>,
    pub hello: Hello,
}

impl Client {
    /// Names a file to which the supervisor appends every ingested record, for tests and bug reports.
    pub const RECORD_VARIABLE: &str = "BRIDGEVIEW_RECORD";

    pub fn connect(home: &Home) -> Result<Self> {
        Self::connect_until(home, None)
    }

    pub(crate) fn connect_until(home: &Home, deadline: Option<Instant>) -> Result<Self> {
        Self::connect_for(home, &Environment::current(), deadline)
    }

    /// Connects, and starts a supervisor if necessary. A new supervisor uses `environment` to find the CLIs'
    /// live sessions.
    pub fn connect_for(home: &Home, environment: &Environment, deadline: Option<Instant>) -> Result<Self> {
        home.create()?;
        // A failure here is not fatal, because an upgrade may have removed the running client's binary.
        let build = Build::install(home);
        // Ingesting a large spool can delay start-up, so each write to the database resets the timeout.
        let last_write =
            || home.database().with_extension("db-wal").metadata().and_then(|log| log.modified()).ok();
        let mut progress = (last_write(), Instant::now());
        let mut started: Option<Child> = None;
        loop {
            match socket::connect(&home.socket()).ok().and_then(|stream| Self::over(stream, deadline).ok()) {
                Some(older) if build.as_ref().is_ok_and(|build| build.is_newer_than(&older.hello.build)) => {
                    // Another client may be replacing it too. The next iteration checks whether it has
                    // exited.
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
                    Some(Some(status)) if status.code() == Some(1) => bail!(start_failure(started, home)),
                    _ if Self::is_running(home) => {}
                    _ => started = Some(start(home, &Build::newest_or_own(home)?, environment)?),
                },
            }
            if last_write() != progress.0 {
                progress = (last_write(), Instant::now());
            }
            ensure!(
                progress.1.elapsed() < START_TIMEOUT
                    && deadline.is_none_or(|deadline| Instant::now() < deadline),
                Error::new(
                    ErrorCode::TimedOut,
                    format!("the supervisor does not answer; see {}", home.log().display())
                )
            );
            std::thread::sleep(START_POLL);
        }
    }

    /// Connects to the running supervisor, if there is one. Never starts one.
    pub fn existing(home: &Home) -> Option<Self> {
        Self::over(socket::connect(&home.socket()).ok()?, None).ok()
    }

    /// The stream does not keep the greeting's timeout, which would end a quiet subscription.
    pub fn into_stream(self) -> std::io::Result<UnixStream> {
        let stream = self.stream.into_inner();
        stream.set_read_timeout(None)?;
        Ok(stream)
    }

    pub(crate) fn over(stream: UnixStream, deadline: Option<Instant>) -> Result<Self, Error> {
        let mut stream = BufReader::new(stream);
        let latest = Instant::now() + START_TIMEOUT;
        let line = read_line(&mut stream, Some(deadline.map_or(latest, |deadline| deadline.min(latest))))?;
        let hello = serde_json::from_str(&line).map_err(|error| Error::unreadable("the greeting", &error))?;
        Ok(Self { stream, deadline, hello })
    }

    pub(crate) fn until(self, deadline: Option<Instant>) -> Self {
        Self { deadline, ..self }
    }

    /// Starts a supervisor without waiting for it to be ready.
    pub fn start_supervisor(home: &Home) -> Result<()> {
        let mut child = start(home, &Build::newest_or_own(home)?, &Environment::current())?;
        std::thread::spawn(move || child.wait());
        Ok(())
    }

    pub fn is_running(home: &Home) -> bool {
        Lock::at(home.lock()).is_held()
    }

    pub fn request<R: Request>(&mut self, request: R) -> Result<R::Reply> {
        self.request_with(request, Environment::default())
    }

    pub fn request_with<R: Request>(&mut self, request: R, environment: Environment) -> Result<R::Reply> {
        let reply = self.send(request.into(), environment)?;
        Ok(serde_json::from_str(reply.get()).map_err(|error| Error::unreadable("the reply", &error))?)
    }

    pub(crate) fn send(&mut self, command: Command, environment: Environment) -> Result<Box<RawValue>> {
        Ok(self.exchange(&Envelope::new(command, environment))?)
    }

    pub(crate) fn exchange(&mut self, envelope: &Envelope) -> Response {
        self.write(envelope)?;
        serde_json::from_str(&self.read_line()?).map_err(|error| Error::unreadable("the reply", &error))?
    }

    /// Subscribes to updates, and returns a second handle to the connection.
    pub(crate) fn subscribe(&mut self, after_event: Option<i64>) -> Result<UnixStream> {
        // If the connection is lost, the next read reports the error.
        let _ = self.write(&Envelope::new(Subscribe { after_event }.into(), Environment::default()));
        Ok(self.stream.get_ref().try_clone()?)
    }

    fn write(&mut self, envelope: &Envelope) -> Result<(), Error> {
        let line = protocol::line(envelope);
        if line.len() as u64 > protocol::MAX_REQUEST_BYTES {
            let message = format!("the request is over the limit of {} bytes", protocol::MAX_REQUEST_BYTES);
            return Err(Error::new(ErrorCode::Refused, message));
        }
        let stream = self.stream.get_mut();
        let written = stream
            .set_write_timeout(time_left(self.deadline))
            .and_then(|()| stream.write_all(line.as_bytes()));
        written.map_err(|error| connection_error(error.kind()))
    }

    pub(crate) fn read_line(&mut self) -> Result<String, Error> {
        read_line(&mut self.stream, self.deadline)
    }

    /// Returns once the supervisor has exited.
    pub fn shut_down(mut self, agents: bool) -> Result<()> {
        self.request(Shutdown { agents })?;
        match self.read_line() {
            Err(error) if error.code == ErrorCode::TimedOut => Err(error.into()),
            _ => Ok(()),
        }
    }
}

/// Returns at least one millisecond, because a socket rejects a timeout of zero.
pub(crate) fn time_left(deadline: Option<Instant>) -> Option<Duration> {
    deadline.map(|at| at.saturating_duration_since(Instant::now()).max(Duration::from_millis(1)))
}

fn read_line(stream: &mut BufReader<UnixStream>, deadline: Option<Instant>) -> Result<String, Error> {
    // On macOS this fails once the peer has closed the socket, even if there are still lines to read.
    let _ = stream.get_ref().set_read_timeout(time_left(deadline));
    let mut line = String::new();
    stream.read_line(&mut line).map_err(|error| connection_error(error.kind()))?;
    if line.ends_with('\n') { Ok(line) } else { Err(connection_error(ErrorKind::UnexpectedEof)) }
}

fn connection_error(kind: ErrorKind) -> Error {
    match kind {
        ErrorKind::WouldBlock | ErrorKind::TimedOut => {
            Error::new(ErrorCode::TimedOut, "timed out: the supervisor does not answer")
        }
        _ => Error::new(
            ErrorCode::ConnectionLost,
            "the supervisor ended before it answered; check whether the command took effect",
        ),
    }
}

fn start(home: &Home, build: &Build, environment: &Environment) -> Result<Child> {
    let log = File::options().create(true).append(true).open(home.log())?;
    std::process::Command::new(build.path(home))
        .arg("supervisor")
        .arg(serde_json::to_string(&SessionStore::all(environment))?)
        .current_dir("/")
        // Pass on only the variables needed to find the configuration, systemd, the desktop and the login
        // shell.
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
                Client::RECORD_VARIABLE,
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

fn start_failure(supervisor: Option<Child>, home: &Home) -> String {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_that_is_handed_on_has_no_timeout() {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        let hello = Hello { protocol: 1, version: "1".into(), pid: 1, build: Build("1".into()) };
        theirs.write_all(protocol::line(&hello).as_bytes()).unwrap();
        let stream = Client::over(ours, None).unwrap().into_stream().unwrap();
        assert_eq!((stream.read_timeout().unwrap(), stream.write_timeout().unwrap()), (None, None));
    }
}
