//! Timers that resolve sources that disagree or stay silent.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::bridge::BRIDGE_TIMEOUT;
use super::{DIALOG, Life, Reported, SILENT_START, SOURCE_LAG_TIMEOUT, STARTUP_TIMEOUT, Sleep, Turn};
use crate::{Channel, DecisionKind, Shown};

/// A suspected state that takes effect at a deadline, unless other evidence arrives first.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Timer {
    SilentStart,
    /// The session has begun, and nothing else says that the agent is at its prompt.
    #[serde(rename = "Drawing")]
    FirstDraw,
    /// The pane is blocked, and no request explains it.
    #[serde(rename = "BareDialog")]
    UnexplainedDialog,
    /// Hooks say that a turn is running, and the terminal says that none is.
    StaleTurn,
    /// The last subagent has ended, and its parent is expected to process the result.
    #[serde(rename = "Handover")]
    SubagentResult,
    /// A turn has ended with a plan, and the pane should ask about it.
    PlanDialog,
    NoBridge,
    /// The terminal says that the program has started, so its bridge should have connected.
    StartedWithoutBridge,
}

/// A deadline that is too far ahead was set before the clock went back, so it is due now.
fn due_at(timer: Timer, deadline: Timestamp, now: Timestamp) -> Timestamp {
    let longest = if timer == Timer::NoBridge { BRIDGE_TIMEOUT } else { STARTUP_TIMEOUT };
    if deadline > now + longest { now } else { deadline }
}

impl Life {
    /// When `Fact::Tick` is due.
    pub fn deadline(&self, now: Timestamp) -> Option<Timestamp> {
        self.timers.iter().map(|(timer, deadline)| due_at(*timer, *deadline, now)).min()
    }

    /// Matches the pane's dialog to its request, and starts or cancels timers to fit the evidence.
    pub(super) fn reconcile(&mut self, at: Timestamp) {
        if self.exited {
            return;
        }
        let blocked = matches!(self.reported, Reported::Blocked { .. });
        if blocked
            && !self.requests.iter().any(|request| request.shown == Shown::Now)
            && let Some(request) = self.requests.iter_mut().find(|request| request.shown == Shown::Soon)
        {
            request.shown = Shown::Now;
            self.close(DIALOG);
        }
        let explained =
            self.requests.iter().any(|request| request.shown == Shown::Now || request.key == DIALOG);
        self.set_timer(Timer::UnexplainedDialog, blocked && !explained, at + SOURCE_LAG_TIMEOUT);
        let active = self.turn == Turn::Running || !self.subagents.is_empty();
        self.set_timer(
            Timer::StaleTurn,
            active && matches!(self.reported, Reported::Resting(..)),
            at + SOURCE_LAG_TIMEOUT,
        );
        self.await_bridge(at);
        if self.ready && self.is_waking() {
            self.sleep = Sleep::Awake;
        }
        if self.ready {
            self.set_timer(Timer::FirstDraw, false, at);
        }
        if self.ready || self.requests.iter().any(|request| request.key != SILENT_START) {
            self.set_timer(Timer::SilentStart, false, at);
            self.close(SILENT_START);
        }
    }

    /// Starts the timer if `holds`, and otherwise cancels it. A running timer keeps its deadline.
    pub(super) fn set_timer(&mut self, timer: Timer, holds: bool, deadline: Timestamp) {
        if !holds {
            self.timers.retain(|(other, _)| *other != timer);
        } else if !self.has_timer(timer) {
            self.timers.push((timer, deadline));
        }
    }

    pub(super) fn has_timer(&self, timer: Timer) -> bool {
        self.timers.iter().any(|(other, _)| *other == timer)
    }

    pub(super) fn fire_timers(&mut self, now: Timestamp) {
        let due: Vec<_> =
            self.timers.extract_if(.., |(timer, deadline)| due_at(*timer, *deadline, now) <= now).collect();
        for (timer, _) in due {
            match timer {
                Timer::SilentStart => {
                    let text = "It has not reported that it is ready. It may be showing a dialog";
                    self.open(SILENT_START, DecisionKind::Startup, text, Channel::Pane);
                }
                Timer::NoBridge | Timer::StartedWithoutBridge => self.miss_bridge(),
                Timer::FirstDraw => self.ready = true,
                Timer::UnexplainedDialog => self.open_unexplained_dialog(),
                Timer::StaleTurn => match self.reported.clone() {
                    Reported::Resting(Turn::Failed, Some(message)) if self.turn == Turn::Running => {
                        self.fail(&message)
                    }
                    Reported::Resting(turn, message) => {
                        self.become_idle(turn, message.as_ref().filter(|_| turn == Turn::Ended))
                    }
                    _ => {}
                },
                Timer::SubagentResult | Timer::PlanDialog => {}
            }
        }
    }
}
