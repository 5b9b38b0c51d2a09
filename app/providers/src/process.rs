//! Process helpers that every role shares.

use std::ffi::OsString;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

/// The exit code as a shell reports it: 128 plus the signal number for a killed process.
pub fn exit_code(status: ExitStatus) -> i32 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1)
}

/// Replaces this process with `command` in a new session, where an interactive shell cannot take over the
/// client's terminal. Returns only on failure.
pub fn exec_detached(command: &[OsString]) -> std::io::Error {
    // This fails only for a process group leader, and `Environment::run` does not start one.
    let _ = rustix::process::setsid();
    match command.split_first() {
        Some((program, arguments)) => Command::new(program).args(arguments).exec(),
        None => std::io::ErrorKind::InvalidInput.into(),
    }
}
