//! `bridgeview link HOST`: the one `ssh` to a host, which all of a home's clients share through a socket.

use std::io::{Seek, Write};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bridgeview_store::Host;
use bridgeview_terminal::{Lock, socket};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixListener;
use tokio::process::{Child, ChildStdin, ChildStdout};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, timeout};

use super::relay::{GREETING, VERSION};
use super::streams::Streams;
use super::{Remote, Unreachable, ssh};
use crate::{Home, protocol};

pub(super) const SOCKET: &str = "socket";
pub(super) const PID: &str = "pid";
/// So that a script's commands do not each log in.
const LINGER: Duration = Duration::from_secs(15);
/// Time enough for a jump host, or a touch of a security key.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(30);
/// Of what a start-up file prints before the greeting.
const MOST_NOISE: u64 = 1 << 20;

/// The one line of stdout is null once the socket is there, or else why the host cannot be reached.
pub fn run(arguments: &[String]) -> Result<()> {
    let _ = rustix::process::setsid();
    let remote = Remote {
        home: Home::locate()?,
        host: serde_json::from_str(arguments.first().context("there is no host")?)?,
    };
    // One that is closing may still have the lock.
    let lock = Lock::within(remote.folder());
    lock.wait_until_free();
    std::fs::write(remote.folder().join(PID), std::process::id().to_string())?;
    let _lock = lock.take()?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut terminated = signal(SignalKind::terminate())?;
        let served = tokio::select! { served = serve(&remote) => served, _ = terminated.recv() => Ok(()) };
        let _ = std::fs::remove_file(remote.folder().join(SOCKET));
        served
    })
}

fn tell(outcome: Option<&Unreachable>) {
    let _ = std::io::stdout().write_all(protocol::line(&outcome).as_bytes());
}

async fn serve(remote: &Remote) -> Result<()> {
    let (_ssh, input, output) = log_in(&remote.host).await.inspect_err(|error| {
        tell(Some(
            error.downcast_ref().unwrap_or(&Unreachable { cause: format!("{error:#}"), is_lasting: true }),
        ))
    })?;
    let listener = socket::bind(&remote.folder().join(SOCKET))?;
    listener.set_nonblocking(true)?;
    let (listener, (streams, outgoing)) = (UnixListener::from_std(listener)?, Streams::new());
    tell(None);
    let accept = async {
        loop {
            let unused = async {
                streams.users.closed().await;
                sleep(LINGER).await
            };
            tokio::select! {
                accepted = listener.accept() => streams.open(accepted?.0),
                () = unused => return Ok(()),
            }
        }
    };
    // A host opens no stream to us.
    tokio::select! { ended = accept => ended, ended = streams.run(outgoing, input, output, || bail!("refused")) => ended }
}

async fn log_in(host: &Host) -> Result<(Child, BufReader<ChildStdout>, ChildStdin)> {
    // A file, because a master connection that ssh leaves running would hold a pipe open.
    let mut stderr = tempfile::tempfile()?;
    let mut ssh = ssh::command(host)
        .stderr(stderr.try_clone()?)
        .spawn()
        .context("cannot run `ssh`; install OpenSSH")?;
    let (mut output, input) = ssh.stdin.take().zip(ssh.stdout.take()).context("ssh has no pipes")?;
    let mut input = BufReader::new(input);
    let _ = output.write_all(ssh::program_line(host).as_bytes()).await;
    let greeting = async {
        let (mut noise, mut line) = ((&mut input).take(MOST_NOISE), Vec::new());
        while noise.read_until(b'\n', &mut line).await.is_ok_and(|length| length > 0) {
            if let Some(rest) = String::from_utf8_lossy(&std::mem::take(&mut line)).strip_prefix(GREETING) {
                return Ok(rest.trim().to_owned());
            }
        }
        Err(ssh.wait().await.ok().and_then(|status| status.code()))
    };
    match timeout(LOGIN_TIMEOUT, greeting).await.unwrap_or(Err(None)) {
        Ok(versions) => match versions.split_once(' ').unwrap_or((&versions, "unknown")) {
            (VERSION, _) => Ok((ssh, input, output)),
            (_, theirs) => Err(ssh::incompatible(host, &format!("its version is {theirs}")).into()),
        },
        Err(code) => {
            let mut said = Vec::new();
            stderr.rewind().and_then(|()| std::io::Read::read_to_end(&mut stderr, &mut said))?;
            Err(ssh::explain(host, code, &String::from_utf8_lossy(&said)).into())
        }
    }
}
