//! Runs the hook by which the bridge reports events and receives answers.

use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};

use serde_json::json;

use crate::providers::bridge::Event;

pub struct Hook(String);

impl Hook {
    pub fn new(command: &str) -> Self {
        Self(format!("exec {command}"))
    }

    /// None if it cannot be started. Codex must go on, and nothing may be printed over its screen.
    fn start(&self, event: &Event) -> Option<Child> {
        let mut command = Command::new("/bin/sh");
        let mut hook =
            command.args(["-c", &self.0]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().ok()?;
        let _ = hook.stdin.take()?.write_all(json!(event).to_string().as_bytes());
        Some(hook)
    }

    pub fn tell(&self, event: &Event) {
        self.start(event).map(|mut hook| hook.wait());
    }

    /// For an event whose hook waits. `then` gets what it prints, on another thread.
    pub fn ask(&self, event: &Event, then: impl FnOnce(String) + Send + 'static) -> Option<WaitingHook> {
        let mut hook = self.start(event)?;
        let mut stdout = hook.stdout.take()?;
        std::thread::spawn(move || {
            let mut output = String::new();
            let _ = stdout.read_to_string(&mut output);
            then(output);
        });
        Some(WaitingHook(hook))
    }
}

/// Dropping it withdraws its request from the queue.
pub struct WaitingHook(Child);

impl Drop for WaitingHook {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
