//! A CLI whose bridge has not connected can take no prompt and report no request, so it is never ready.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Life, Reported, SILENT_START, STARTUP_TIMEOUT, Timer};
use crate::{Channel, DecisionKind};

/// How long a program that reports nothing may take to load its bridge.
pub(super) const BRIDGE_TIMEOUT: SignedDuration = SignedDuration::from_secs(30);
const UNSUPPORTED: &str = "unsupported";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum Bridge {
    /// It has connected, or the program has none.
    #[default]
    NotAwaited,
    Expected,
    Missing,
}

impl Life {
    /// Whether the bridge is overdue, and no `Fact::Unsupported` has named the program yet.
    pub fn has_undescribed_missing_bridge(&self) -> bool {
        self.bridge == Bridge::Missing && self.limitation.is_none() && !self.exited
    }

    pub(crate) fn is_unsupported(&self) -> bool {
        self.bridge == Bridge::Missing
    }

    pub(super) fn await_bridge(&mut self, at: Timestamp) {
        self.ready &= self.bridge == Bridge::NotAwaited;
        // A start-up dialog explains the delay.
        let is_late = self.bridge == Bridge::Expected
            && !self.is_setting_up
            && self.requests.iter().all(|request| request.key == SILENT_START);
        let has_started = matches!(self.reported, Reported::Resting(..) | Reported::Busy);
        self.set_timer(Timer::NoBridge, is_late, at + BRIDGE_TIMEOUT);
        self.set_timer(Timer::StartedWithoutBridge, is_late && has_started, at + STARTUP_TIMEOUT);
    }

    pub(super) fn miss_bridge(&mut self) {
        self.bridge = Bridge::Missing;
    }

    pub(super) fn describe_missing_bridge(&mut self, program: &str) {
        if self.bridge == Bridge::Missing {
            self.limitation = Some(format!("Unsupported: {program}"));
            let text = format!(
                "Unsupported: {program} has started and has not connected to Bridgeview, so it gets no prompts \
                 and its state is unknown. Its version may be untested, or its plugins may be turned off; \
                 `bridgeview doctor` names the tested version. You can still use it in its pane"
            );
            self.open(UNSUPPORTED, DecisionKind::Startup, &text, Channel::Pane);
        }
    }

    pub(super) fn connect_bridge(&mut self) {
        if std::mem::take(&mut self.bridge) == Bridge::Missing {
            self.limitation = None;
            self.close(UNSUPPORTED);
        }
    }
}
