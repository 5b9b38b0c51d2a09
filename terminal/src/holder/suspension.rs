//! Resumes a program after Ctrl+Z when there is no shell to do so.
//!
//! The child's process group is orphaned, so the kernel discards its SIGTSTP and reports no stop. A CLI
//! that has restored line mode for the shell then waits for SIGCONT, and misses one that comes too early.

use std::time::{Duration, Instant};

use memchr::memmem;

use super::child::Child;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const WATCH_TIMEOUT: Duration = Duration::from_secs(10);
/// Ctrl+Z as a plain byte, and as `attach` relays it under the kitty protocol and modifyOtherKeys.
const CTRL_Z: [&[u8]; 3] = [b"\x1a", b"\x1b[122;5", b"\x1b[27;5;122~"];

#[derive(Default)]
pub struct Suspension {
    /// When to check next, and when to give up.
    watch: Option<(Instant, Instant)>,
}

impl Suspension {
    pub fn saw_input(&mut self, bytes: &[u8], now: Instant) {
        if CTRL_Z.iter().any(|key| memmem::find(bytes, key).is_some()) {
            self.watch = Some((now + POLL_INTERVAL, now + WATCH_TIMEOUT));
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.watch.map(|(check_at, _)| check_at)
    }

    pub fn check(&mut self, child: &Child, now: Instant) {
        let Some((_, end)) = self.watch.take_if(|(check_at, _)| *check_at <= now) else { return };
        // A program may also have stopped itself without leaving raw mode.
        if child.line_limit().is_some() || end <= now {
            child.continue_group();
        }
        self.watch = (now < end).then_some((now + POLL_INTERVAL, end));
    }
}
