//! Runs the project's check command.

use std::io::{PipeReader, Read};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use anyhow::{Result, bail};

use crate::Environment;
use crate::process::exit_code;

/// A failure's cause is at the end of the output.
const KEPT_BYTES: usize = 16 << 10;
/// A daemon that the check has started may hold its output open.
const LAST_WORDS: Duration = Duration::from_secs(1);
/// Runs $0 beside a watchdog, which ends all that it started once stdin closes. So a check does
/// not outlive its time or its supervisor.
const WATCHED: &str = r#"exec 3<&0
{ read -r _ <&3; kill -9 0; } &
exec /bin/sh -c "$0" </dev/null 3<&-"#;

/// Returns the end of its output, which is also in the error.
pub fn run(command: &str, folder: &Path, environment: &Environment, timeout: Duration) -> Result<String> {
    let (printed, output) = std::io::pipe()?;
    let mut child = Command::new("/bin/sh")
        .args(["-c", WATCHED, command])
        .env_clear()
        .envs(environment.variables())
        .env("PWD", folder)
        .current_dir(folder)
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(output.try_clone()?)
        .stderr(output)
        .spawn()?;
    let tail = keep_tail(printed);
    let (lifeline, (finished, wait)) = (child.stdin.take(), mpsc::channel());
    std::thread::spawn(move || finished.send(child.wait()));
    let status = wait.recv_timeout(timeout);
    drop(lifeline);
    let text = tail();
    match status.ok().transpose()?.map(exit_code) {
        Some(0) => Ok(text.trim_end().into()),
        Some(code) => bail!("`{command}` failed with code {code}\n{}", text.trim_end()),
        None => bail!("`{command}` did not end within {} s\n{}", timeout.as_secs(), text.trim_end()),
    }
}

/// Returns what gives the end of all that was printed.
fn keep_tail(mut printed: PipeReader) -> impl FnOnce() -> String {
    let (tail, (open, closed)) = (Arc::new(Mutex::new(Vec::new())), mpsc::channel::<()>());
    let kept = Arc::clone(&tail);
    std::thread::spawn(move || {
        let (_open, mut buffer) = (open, [0; KEPT_BYTES]);
        while let (Ok(length @ 1..), Ok(mut kept)) = (printed.read(&mut buffer), kept.lock()) {
            let excess = (kept.len() + length).saturating_sub(KEPT_BYTES);
            kept.drain(..excess);
            kept.extend(&buffer[..length]);
        }
    });
    move || {
        let _ = closed.recv_timeout(LAST_WORDS);
        tail.lock().map(|bytes| String::from_utf8_lossy(&bytes).into()).unwrap_or_default()
    }
}
