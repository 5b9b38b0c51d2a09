//! While agents work: it flags those that go silent, and keeps the machine awake.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::Result;
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{AgentRecord, Source, Stage};
use bridgeview_terminal::protocol::Look;

use super::Supervisor;
use crate::observation::Observation;

/// `cat` ends with its input, and so with the supervisor, however that ends.
pub const KEEP_AWAKE: &[&str] = if cfg!(target_os = "macos") {
    &["caffeinate", "-i", "cat"]
} else {
    &["systemd-inhibit", "--what=sleep", "--who=Bridgeview", "--why=Agents are working", "cat"]
};

impl Supervisor {
    pub(super) fn time_silence(&mut self, agent: &AgentRecord) {
        let limit = self.config.supervisor.silent_after;
        if let Some(live) = self.live.get_mut(&agent.id) {
            let is_timed = agent.life.stage() == Stage::Working && !limit.is_zero();
            live.silent_at = live.silent_at.or(Some(Instant::now() + limit)).filter(|_| is_timed);
        }
    }

    /// Output counts only where there are no hooks: a spinner turns on while a request hangs.
    pub(super) fn check_silence(&mut self, id: &str, look: Option<&Look>) -> Result<()> {
        let (now, limit, life) = (Instant::now(), self.config.supervisor.silent_after, self.record(id)?.life);
        let Some(live) = self.live.get_mut(id).filter(|live| live.silent_at.is_some_and(|at| at <= now))
        else {
            return Ok(());
        };
        let quiet = look.and_then(|look| look.millis_since_output).map(Duration::from_millis);
        let left = quiet.filter(|_| !life.hooked).and_then(|quiet| limit.checked_sub(quiet));
        live.silent_at = Some(now + left.unwrap_or(limit));
        if left.is_none() != life.is_silent() {
            let kind = if left.is_none() { "gone silent" } else { "printing again" };
            self.observe(id, Observation::new(Source::Process, kind, [Fact::Silent(left.is_none())]))?;
        }
        Ok(())
    }

    pub(super) fn keep_awake(&mut self) {
        let is_working = self
            .published
            .agents
            .iter()
            .any(|agent| matches!(agent.stage, Stage::Working | Stage::Completing));
        if !(is_working && self.config.supervisor.keep_awake) {
            self.wakeful = None;
        } else if self.wakeful.is_none() {
            match Command::new(KEEP_AWAKE[0])
                .args(&KEEP_AWAKE[1..])
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .spawn()
            {
                Ok(mut helper) => {
                    self.wakeful = helper.stdin.take();
                    std::thread::spawn(move || helper.wait());
                }
                Err(error) => {
                    self.report(format!("cannot keep the machine awake: {}: {error}", KEEP_AWAKE[0]))
                }
            }
        }
    }
}
