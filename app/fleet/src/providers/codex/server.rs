//! The pane's child: it starts the app-server and the terminal interface, and ends with the latter.

use std::fs::File;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use tungstenite::WebSocket;

use super::session::Session;
use crate::Home;
use crate::inside::Identity;
use crate::process::exit_code;

const START_TIMEOUT: Duration = Duration::from_secs(20);
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(4);
const START_POLL: Duration = Duration::from_millis(20);

/// Runs "$@" beside a watchdog, which ends it and removes the folder $0 once stdin closes. So
/// the server goes with the pane, even after kill -9.
const WATCHED: &str = r#"exec 3<&0
{ trap '' TERM; read -r _ <&3; rm -rf "$0"; kill 0; sleep 2; kill -9 0; } &
exec "$@" </dev/null 3<&-"#;

pub fn run(hook_command: &str, command: &[String]) -> Result<i32> {
    let (program, arguments) = command.split_first().context("there is no command")?;
    let mut interface = Command::new(program);
    interface.args(arguments.iter().filter(|argument| *argument != "--no-daemon"));
    // Not in the home, whose path may be too long for a socket.
    let folder = bridgeview_terminal::socket::private_folder("/tmp".as_ref())?.keep();
    let address = format!("unix://{}", folder.join("socket").display());
    let mut server = Command::new("/bin/sh")
        .args(["-c", WATCHED])
        .arg(&folder)
        .args([program, "app-server", "--listen", &address])
        .args(configuration(arguments))
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(take_turn().map_or(Stdio::null(), Stdio::from))
        .stderr(Stdio::null())
        .spawn()?;
    match join(&mut server, &folder.join("socket")).and_then(|socket| Session::start(socket, hook_command)) {
        Ok(()) => interface.args(["--remote", &address]),
        // The interface is experimental. Without it, OSC 7501 still tells the state.
        Err(_) => {
            drop(server.stdin.take());
            interface.arg("--no-daemon")
        }
    };
    Ok(exit_code(interface.status()?))
}

/// A thread is read-only for as long as the server of an earlier launch is still ending. Each server
/// and its watchdog hold this lock as their stdout, where they have nothing to say.
fn take_turn() -> Result<File> {
    let home = Home::locate()?;
    let lock = File::create(home.agent_folder(&Identity::of_this_process(&home)?.agent).join("server.lock"))?;
    let deadline = Instant::now() + HANDOVER_TIMEOUT;
    while lock.try_lock().is_err() && Instant::now() < deadline {
        std::thread::sleep(START_POLL);
    }
    Ok(lock)
}

/// Hooks, MCP servers and instructions take the server's flags, not the interface's.
fn configuration(arguments: &[String]) -> impl Iterator<Item = &String> {
    let is_option = |word: &str| ["-c", "--config", "--enable", "--disable"].contains(&word);
    let belongs = move |(index, argument): &(usize, &String)| {
        is_option(argument.split('=').next().unwrap_or_default())
            || index.checked_sub(1).is_some_and(|before| is_option(&arguments[before]))
    };
    arguments.iter().enumerate().filter(belongs).map(|(_, argument)| argument)
}

fn join(server: &mut Child, socket: &Path) -> Result<WebSocket<UnixStream>> {
    let deadline = Instant::now() + START_TIMEOUT;
    while server.try_wait()?.is_none() {
        if let Ok(stream) = UnixStream::connect(socket) {
            return Ok(tungstenite::client("ws://localhost/", stream)
                .ok()
                .context("the handshake failed")?
                .0);
        }
        ensure!(Instant::now() < deadline, "the app-server does not listen");
        std::thread::sleep(START_POLL);
    }
    bail!("the app-server has ended")
}
