//! `bridgeview relay`: what `ssh` runs on a host. It joins each stream to the supervisor or a pane there.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::{Context, Result};

use super::streams::Streams;
use super::{Stream, behalf, read_line};
use crate::launching::{self, LOGIN, Origin};
use crate::protocol::{self, Envelope};
use crate::{Client, Home};

/// The line starts with this. The version of the frames and the program's own follow.
pub(super) const GREETING: &str = "bridgeview-relay ";
pub(super) const VERSION: &str = "1";

pub fn run() -> Result<()> {
    // Asked now, since an upgrade may replace the file.
    let (home, program) = (Home::locate()?, std::env::current_exe()?);
    // On a line of its own, whatever a start-up file has printed.
    writeln!(std::io::stdout(), "\n{GREETING}{VERSION} {}", env!("CARGO_PKG_VERSION"))?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let accept = || {
        let ((ours, theirs), home, program) = (UnixStream::pair()?, home.clone(), program.clone());
        std::thread::Builder::new().spawn(move || serve(theirs, &home, &program))?;
        ours.set_nonblocking(true)?;
        Ok(tokio::net::UnixStream::from_std(ours)?)
    };
    let (streams, outgoing) = Streams::new();
    // It ends with the link, which is no failure.
    let _ = runtime.block_on(streams.run(
        outgoing,
        tokio::io::BufReader::new(tokio::io::stdin()),
        tokio::io::stdout(),
        accept,
    ));
    runtime.shutdown_background();
    behalf::end_all();
    Ok(())
}

/// Tells the client whether it has its stream.
pub(super) fn answer<T>(stream: &mut UnixStream, opened: Result<T>) -> Result<T> {
    stream.write_all(protocol::line(&opened.as_ref().err().map(|error| format!("{error:#}"))).as_bytes())?;
    opened
}

fn serve(mut stream: UnixStream, home: &Home, program: &Path) -> Result<()> {
    let older = "its bridgeview is older than yours; install the same version on both";
    match serde_json::from_slice(&read_line(&mut stream)?).context(older) {
        Ok(Stream::Supervisor) => {
            let client = answer(&mut stream, Client::connect_for(home, &LOGIN))?;
            stream.write_all(protocol::line(&client.hello).as_bytes())?;
            join(stream, client.into_stream(), |from, to| pass_commands(home, from, to))
        }
        Ok(Stream::Pane { agent, launch }) => {
            let holder =
                answer(&mut stream, home.pane(&agent, launch).connect().context("the pane has ended"))?;
            join(stream, holder, |from, to| Ok(std::io::copy(from, to).map(drop)?))
        }
        Ok(Stream::LastScreen { agent, launch }) => {
            let last =
                answer(&mut stream, home.pane(&agent, launch).last_screen().context("it left no screen"))?;
            Ok(stream.write_all(&serde_json::to_vec(&last)?)?)
        }
        Ok(Stream::Command(invocation)) => behalf::carry_out(stream, program, invocation),
        Err(error) => answer(&mut stream, Err(error)),
    }
}

/// Copies both ways until either side closes.
fn join(
    mut client: UnixStream,
    mut server: UnixStream,
    forward: impl FnOnce(&mut UnixStream, &mut UnixStream) -> Result<()>,
) -> Result<()> {
    let (mut to_client, mut from_server) = (client.try_clone()?, server.try_clone()?);
    std::thread::spawn(move || {
        let _ = std::io::copy(&mut from_server, &mut to_client);
        to_client.shutdown(Shutdown::Both)
    });
    let forwarded = forward(&mut client, &mut server);
    server.shutdown(Shutdown::Both)?;
    forwarded
}

/// Gives each the environment that a client on this machine would have sent. A line that was cut is dropped.
fn pass_commands(home: &Home, client: &mut UnixStream, supervisor: &mut UnixStream) -> Result<()> {
    let mut client = BufReader::new(client);
    loop {
        let mut line = String::new();
        (&mut client).take(protocol::LONGEST_COMMAND).read_line(&mut line)?;
        anyhow::ensure!(line.ends_with('\n'), "the client has gone");
        if let Ok(mut envelope) = serde_json::from_str::<Envelope>(&line) {
            // sshd gives a command a bare environment, and the client's own stays on its machine.
            envelope.environment = launching::environment(home, &envelope.command, Origin::NoShell);
            line = protocol::line(&envelope);
        }
        supervisor.write_all(line.as_bytes())?;
    }
}
