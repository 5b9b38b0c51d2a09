//! Small things that processes of every role need.

use std::ffi::OsString;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// As a shell gives it.
pub(crate) fn exit_code(status: ExitStatus) -> i32 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1)
}

/// Becomes `command` in a session of its own, where an interactive shell cannot take the client's
/// terminal. Returns only on failure.
pub fn exec_detached(command: &[OsString]) -> std::io::Error {
    let _ = rustix::process::setsid();
    match command.split_first() {
        Some((program, arguments)) => Command::new(program).args(arguments).exec(),
        None => std::io::ErrorKind::InvalidInput.into(),
    }
}

/// Each live agent takes a few, and macOS starts a process with room for 256.
pub(crate) fn allow_open_files() {
    const WANTED: u64 = if cfg!(target_os = "macos") { 10_240 } else { 1024 };
    let limit = getrlimit(Resource::Nofile);
    let current = limit.current.map(|current| current.max(WANTED).min(limit.maximum.unwrap_or(u64::MAX)));
    let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
}
