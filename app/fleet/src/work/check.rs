//! Runs the project's check command.

use std::io::{Read, Seek, SeekFrom};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Result, bail};

use crate::Environment;
use crate::process::exit_code;

/// A failure's cause is at the end of the output.
const KEPT_BYTES: u64 = 16 << 10;
/// Runs $0 beside a watchdog, which ends all that it started once stdin closes. So a check does
/// not outlive its time or its supervisor.
const WATCHED: &str = r#"exec 3<&0
{ read -r _ <&3; kill -9 0; } &
exec /bin/sh -c "$0" </dev/null 3<&-"#;

/// Returns the end of its output, which is also in the error.
pub fn run(command: &str, folder: &Path, environment: &Environment, timeout: Duration) -> Result<String> {
    let mut output = tempfile::tempfile()?;
    let mut child = Command::new("/bin/sh")
        .args(["-c", WATCHED, command])
        .env_clear()
        .envs(environment.variables())
        .env("PWD", folder)
        .current_dir(folder)
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(output.try_clone()?)
        .stderr(output.try_clone()?)
        .spawn()?;
    let (lifeline, (finished, wait)) = (child.stdin.take(), mpsc::channel());
    std::thread::spawn(move || finished.send(child.wait()));
    let status = wait.recv_timeout(timeout);
    drop(lifeline);
    let mut bytes = Vec::new();
    output.seek(SeekFrom::Start(output.metadata()?.len().saturating_sub(KEPT_BYTES)))?;
    output.take(KEPT_BYTES).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    match status.ok().transpose()?.map(exit_code) {
        Some(0) => Ok(text.trim_end().into()),
        Some(code) => bail!("`{command}` failed with code {code}\n{}", text.trim_end()),
        None => bail!("`{command}` did not end within {} s\n{}", timeout.as_secs(), text.trim_end()),
    }
}
