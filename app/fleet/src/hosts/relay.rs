//! `bridgeview relay`: what `ssh` runs on a host. It connects each stream to the supervisor or a pane there.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result};
use bridgeview_api::launching::{self, LOGIN_ENVIRONMENT, Origin};
use bridgeview_api::protocol::{self, Envelope};
use bridgeview_api::remote::{Stream, read_line};
use bridgeview_api::{Client, Home};

use super::streams::Streams;

/// The greeting line starts with this. The protocol's version and the program's version follow.
pub(super) const GREETING: &str = "bridgeview-relay ";
/// Raise this when the frames change, or anything that the window or `--host` sends or receives.
pub(super) const VERSION: &str = "2";

pub fn run() -> Result<()> {
    let home = Home::locate()?;
    // The leading newline puts the greeting on its own line, whatever a start-up file has printed.
    writeln!(std::io::stdout(), "\n{GREETING}{VERSION} {}", env!("CARGO_PKG_VERSION"))?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let accept = || {
        let (ours, theirs) = UnixStream::pair()?;
        let home = home.clone();
        std::thread::Builder::new().spawn(move || serve(theirs, &home))?;
        ours.set_nonblocking(true)?;
        Ok(tokio::net::UnixStream::from_std(ours)?)
    };
    let (streams, outgoing) = Streams::new();
    // This returns an error when the link closes, which is the normal way for the relay to end.
    let _ = runtime.block_on(streams.run(
        outgoing,
        tokio::io::BufReader::new(tokio::io::stdin()),
        tokio::io::stdout(),
        accept,
    ));
    runtime.shutdown_background();
    Ok(())
}

/// Tells the client whether its stream was opened.
fn report_open_result<T>(stream: &mut UnixStream, opened: Result<T>) -> Result<T> {
    stream.write_all(protocol::line(&opened.as_ref().err().map(|error| format!("{error:#}"))).as_bytes())?;
    opened
}

fn serve(mut stream: UnixStream, home: &Home) -> Result<()> {
    let version_hint = "its bridgeview is older than yours; install the same version on both";
    match serde_json::from_slice(&read_line(&mut stream)?).context(version_hint) {
        Ok(Stream::Supervisor) => {
            let client =
                report_open_result(&mut stream, Client::connect_for(home, &LOGIN_ENVIRONMENT, None))?;
            stream.write_all(protocol::line(&client.hello).as_bytes())?;
            proxy(stream, client.into_stream()?, |from, to| forward_commands(home, from, to))
        }
        Ok(Stream::Pane { agent, launch }) => {
            let holder = report_open_result(
                &mut stream,
                home.pane(&agent, launch).connect().context("the pane has ended"),
            )?;
            proxy(stream, holder, |from, to| Ok(std::io::copy(from, to).map(drop)?))
        }
        Ok(Stream::LastScreen { agent, launch }) => {
            let last = report_open_result(
                &mut stream,
                home.pane(&agent, launch).last_screen().context("it left no screen"),
            )?;
            Ok(stream.write_all(&serde_json::to_vec(&last)?)?)
        }
        Err(error) => report_open_result(&mut stream, Err(error)),
    }
}

/// Copies both ways until either side closes.
fn proxy(
    mut client: UnixStream,
    mut server: UnixStream,
    forward: impl FnOnce(&mut UnixStream, &mut UnixStream) -> Result<()>,
) -> Result<()> {
    let mut to_client = client.try_clone()?;
    let mut from_server = server.try_clone()?;
    std::thread::spawn(move || {
        // An error means that one side has closed, and the shutdown follows in either case.
        let _ = std::io::copy(&mut from_server, &mut to_client);
        to_client.shutdown(Shutdown::Both)
    });
    let forwarded = forward(&mut client, &mut server);
    server.shutdown(Shutdown::Both)?;
    forwarded
}

/// Gives each command the environment that a client on this machine would have sent. An incomplete line is
/// dropped.
fn forward_commands(home: &Home, client: &mut UnixStream, supervisor: &mut UnixStream) -> Result<()> {
    let mut client = BufReader::new(client);
    loop {
        let mut line = String::new();
        (&mut client).take(protocol::MAX_REQUEST_BYTES).read_line(&mut line)?;
        anyhow::ensure!(line.ends_with('\n'), "the client has gone");
        if let Ok(mut envelope) = Envelope::parse(line.as_bytes()) {
            // sshd gives a command a bare environment, and the client's own stays on its machine.
            envelope.environment = launching::environment(home, &envelope.command, Origin::NoShell);
            line = protocol::line(&envelope);
        }
        supervisor.write_all(line.as_bytes())?;
    }
}
