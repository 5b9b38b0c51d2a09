//! Runs the hook by which the bridge reports events and receives answers.

use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};

use serde_json::json;

use super::Event;

pub struct Hook(String);

impl Hook {
    pub fn new(command: &str) -> Self {
        Self(format!("exec {command}"))
    }

    /// Returns None if the hook cannot be started. The CLI must keep running, and no error may be printed over
    /// its screen.
    fn start(&self, event: &Event) -> Option<Child> {
        let mut command = Command::new("/bin/sh");
        let mut hook =
            command.args(["-c", &self.0]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().ok()?;
        // The write fails only if the hook has exited, and there is nowhere else to report the event.
        let _ = hook.stdin.take()?.write_all(json!(event).to_string().as_bytes());
        Some(hook)
    }

    pub fn report(&self, event: &Event) {
        // The exit status is unused, because there is nowhere to report a failed hook.
        self.start(event).map(|mut hook| hook.wait());
    }

    /// Reports an event whose hook waits for a reply. `on_output` receives the hook's output on another
    /// thread.
    pub fn ask(&self, event: &Event, on_output: impl FnOnce(String) + Send + 'static) -> Option<WaitingHook> {
        let mut hook = self.start(event)?;
        let mut stdout = hook.stdout.take()?;
        std::thread::spawn(move || {
            let mut output = String::new();
            // A failed read leaves the output empty or incomplete, which callers treat as no reply.
            let _ = stdout.read_to_string(&mut output);
            on_output(output);
        });
        Some(WaitingHook(hook))
    }
}

/// Dropping this kills the hook, which withdraws its request from the queue.
pub struct WaitingHook(Child);

impl Drop for WaitingHook {
    fn drop(&mut self) {
        // These calls fail only if the hook is already gone.
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
