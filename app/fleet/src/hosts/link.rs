//! `bridgeview link HOST`: the one `ssh` to a host, which all of a home's clients share through a socket.

use std::io::{Seek, Write};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bridgeview_api::remote::{LINK_PID, LINK_SOCKET, Remote, Unreachable};
use bridgeview_api::{Home, protocol, ssh};
use bridgeview_store::Host;
use bridgeview_terminal::{Lock, socket};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixListener;
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, timeout};

use super::relay::{GREETING, VERSION};
use super::streams::Streams;

/// An unused link stays open for this long, so that a script's commands do not each log in.
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);
/// This allows time for a jump host, or for a touch of a security key.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(30);
/// The limit on what a shell's start-up file may print before the greeting.
const MAX_PREAMBLE_BYTES: u64 = 1 << 20;

/// Prints one line: null once the socket is listening, or else why the host cannot be reached.
pub fn run(arguments: &[String]) -> Result<()> {
    // This fails only for a process group leader, and the link also works without its own session.
    let _ = rustix::process::setsid();
    let remote = Remote {
        home: Home::locate()?,
        host: serde_json::from_str(arguments.first().context("there is no host")?)?,
    };
    // A link that is closing may still hold the lock.
    let lock = Lock::within(remote.folder());
    lock.wait_until_free();
    let _lock = lock.take()?;
    std::fs::write(remote.folder().join(LINK_PID), std::process::id().to_string())?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut terminated = signal(SignalKind::terminate())?;
        let served = tokio::select! { served = serve(&remote) => served, _ = terminated.recv() => Ok(()) };
        // The socket does not exist if the login failed.
        let _ = std::fs::remove_file(remote.folder().join(LINK_SOCKET));
        served
    })
}

fn report_outcome(outcome: Option<&Unreachable>) {
    // The client that started the link may have exited.
    let _ = std::io::stdout().write_all(protocol::line(&outcome).as_bytes());
}

async fn serve(remote: &Remote) -> Result<()> {
    let (_ssh, input, output) = log_in(&remote.host).await.inspect_err(|error| {
        report_outcome(Some(
            error.downcast_ref().unwrap_or(&Unreachable { cause: format!("{error:#}"), is_lasting: true }),
        ))
    })?;
    let listener = socket::bind(&remote.folder().join(LINK_SOCKET))?;
    listener.set_nonblocking(true)?;
    let listener = UnixListener::from_std(listener)?;
    let (streams, outgoing) = Streams::new();
    report_outcome(None);
    let accept = async {
        loop {
            let unused = async {
                streams.users.closed().await;
                sleep(IDLE_TIMEOUT).await
            };
            tokio::select! {
                accepted = listener.accept() => streams.open(accepted?.0),
                () = unused => return Ok(()),
            }
        }
    };
    // The host may not open streams to this machine.
    tokio::select! { ended = accept => ended, ended = streams.run(outgoing, input, output, || bail!("refused")) => ended }
}

async fn log_in(host: &Host) -> Result<(Child, BufReader<ChildStdout>, ChildStdin)> {
    // Stderr goes to a file, because a master connection that ssh leaves running would hold a pipe open.
    let mut stderr = tempfile::tempfile()?;
    let mut ssh = Command::from(ssh::command(host, r#"exec "$program" relay"#))
        .kill_on_drop(true)
        .stderr(stderr.try_clone()?)
        .spawn()
        .context("cannot run `ssh`; install OpenSSH")?;
    let (mut output, input) = ssh.stdin.take().zip(ssh.stdout.take()).context("ssh has no pipes")?;
    let mut input = BufReader::new(input);
    // If ssh has already exited, its exit code and stderr explain the failure below.
    let _ = output.write_all(ssh::program_line(host).as_bytes()).await;
    let greeting = async {
        let mut preamble = (&mut input).take(MAX_PREAMBLE_BYTES);
        let mut line = Vec::new();
        while preamble.read_until(b'\n', &mut line).await.is_ok_and(|length| length > 0) {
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
            let mut error_output = Vec::new();
            stderr.rewind().and_then(|()| std::io::Read::read_to_end(&mut stderr, &mut error_output))?;
            Err(ssh::explain(host, code, &String::from_utf8_lossy(&error_output)).into())
        }
    }
}
