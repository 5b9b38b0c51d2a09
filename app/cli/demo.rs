//! `bridgeview demo`.

use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use bridgeview_assets::{DEMO_AGENT, DEMO_RUN};

pub fn run() -> Result<()> {
    crate::window::check_display()?;
    let scratch = tempfile::Builder::new()
        .prefix("bridgeview-demo-")
        .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
        .tempdir()?;
    std::fs::write(scratch.path().join("agent.sh"), DEMO_AGENT)?;
    let binary = std::env::current_exe()?;
    // The script runs detached and watches its stdin pipe, so that it cleans up even after Ctrl+C or kill -9.
    let mut script = Command::new(&binary)
        .args(["detached", "/bin/sh", "-c", DEMO_RUN, "demo"])
        .args([scratch.path(), &binary])
        .stdin(Stdio::piped())
        .spawn()?;
    let _stdin_guard = script.stdin.take();
    ensure!(script.wait()?.success(), "the demo ended early");
    Ok(())
}
