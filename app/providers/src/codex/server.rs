//! The pane's child process. It starts the app-server and the terminal interface, and exits with the
//! interface.

use std::fs::File;
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::options::Options;
use super::proxy;
use super::session::Session;
use crate::arguments::take_option;
use crate::bridge::Event;
use crate::bridge::Hook;
use crate::environment::Environment;
use crate::process::exit_code;

const START_TIMEOUT: Duration = Duration::from_secs(20);
const LOCK_TIMEOUT: Duration = Duration::from_secs(4);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Runs "$@" beside a watchdog, which kills it and removes the folder $0 once stdin closes. The server
/// therefore ends with the pane, even after kill -9.
const WATCHDOG_SCRIPT: &str = r#"exec 3<&0
{ trap '' TERM; read -r _ <&3; rm -rf "$0"; kill 0; sleep 2; kill -9 0; } &
exec "$@" </dev/null 3<&-"#;

pub fn run(hook_command: &str, command: &[String], agent_folder: &Path) -> Result<i32> {
    let length = std::env::var(super::PROGRAM_WORDS_VARIABLE).ok().and_then(|count| count.parse().ok());
    let (program, arguments) =
        command.split_at_checked(length.unwrap_or(1)).context("there is no command")?;
    let hook = Hook::new(hook_command);
    let codex_home = Environment::current().folder(super::HOME_VARIABLE, ".codex")?;
    let options = match Options::split(arguments, &std::env::current_dir()?, &codex_home) {
        Ok(options) => options,
        Err(cause) => return run_directly(&hook, program, arguments, &format!("With {cause}")),
    };
    // Avoid the home folder, whose path may be too long for a socket.
    let folder = bridgeview_terminal::socket::private_folder("/tmp".as_ref())?.keep();
    let [server_socket, proxy_socket] = ["server", "proxy"].map(|name| folder.join(name));
    let listener = UnixListener::bind(&proxy_socket)?;
    let address = |socket: &Path| format!("unix://{}", socket.display());
    let mut server = Command::new("/bin/sh")
        .args(["-c", WATCHDOG_SCRIPT])
        .arg(&folder)
        .args(program)
        .args(["app-server", "--listen", &address(&server_socket)])
        .args(&options.server)
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(lock_server(agent_folder).map_or(Stdio::null(), Stdio::from))
        .stderr(Stdio::null())
        .spawn()?;
    if !wait_until_listening(&mut server, &server_socket)? {
        drop(server.stdin.take());
        return run_directly(&hook, program, arguments, "With no app-server");
    }
    proxy::serve(listener, server_socket, Session::start(hook, options.permissions));
    run_interface(program, &["--remote", &address(&proxy_socket)], &options.interface)
}

/// Runs Codex with no bridge. OSC 7501 still reports its state, and prompts are typed.
fn run_directly(hook: &Hook, program: &[String], arguments: &[String], cause: &str) -> Result<i32> {
    hook.report(&Event::Limited {
        limitation: format!("{cause}, approvals and questions are answered in the pane"),
    });
    // The shared daemon would run its commands in the environment of another pane.
    let is_hosted = take_option(&mut arguments.to_vec(), &["--no-daemon", "--remote", "--cloud"], false);
    run_interface(program, if is_hosted.is_some() { &[] } else { &["--no-daemon"] }, arguments)
}

fn run_interface(program: &[String], extra_arguments: &[&str], arguments: &[String]) -> Result<i32> {
    Ok(exit_code(
        Command::new(&program[0]).args(&program[1..]).args(extra_arguments).args(arguments).status()?,
    ))
}

/// Waits for the server of an earlier launch to exit, because its thread is read-only until then. Each server
/// and its watchdog hold the lock file as their stdout, which they do not write to.
fn lock_server(agent_folder: &Path) -> Result<File> {
    let lock = File::create(agent_folder.join("server.lock"))?;
    let deadline = Instant::now() + LOCK_TIMEOUT;
    while lock.try_lock().is_err() && Instant::now() < deadline {
        std::thread::sleep(POLL_INTERVAL);
    }
    Ok(lock)
}

fn wait_until_listening(server: &mut Child, socket: &Path) -> Result<bool> {
    let deadline = Instant::now() + START_TIMEOUT;
    while server.try_wait()?.is_none() && Instant::now() < deadline {
        if proxy::connect(socket).is_ok() {
            return Ok(true);
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    Ok(false)
}
