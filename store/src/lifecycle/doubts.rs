//! What is made of sources that disagree, or that stay silent.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{DIALOG, GRACE, Life, Reported, SILENT_START, STARTUP_PATIENCE, Turn};
use crate::{Channel, DecisionKind, Shown};

/// A doubt that becomes a fact unless other evidence comes first.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Doubt {
    SilentStart,
    /// Its session has begun, and nothing else says that it is at its prompt.
    Drawing,
    /// The pane is blocked, and no request explains it.
    BareDialog,
    /// Hooks say that a turn runs, and the terminal that none does.
    StaleTurn,
    /// The last subagent has ended, and its parent should take up the result.
    Handover,
    /// A turn has ended with a plan, and the pane should ask about it.
    PlanDialog,
}

/// A deadline that lies too far ahead was set before the clock went back.
fn due_at(deadline: Timestamp, now: Timestamp) -> Timestamp {
    if deadline > now + STARTUP_PATIENCE { now } else { deadline }
}

impl Life {
    /// When `Fact::Tick` is due.
    pub fn deadline(&self, now: Timestamp) -> Option<Timestamp> {
        self.doubts.iter().map(|(_, deadline)| due_at(*deadline, now)).min()
    }

    /// Ties the pane's dialog to its request, and keeps the doubts in step with the evidence.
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
        self.doubt(Doubt::BareDialog, blocked && !explained, at + GRACE);
        let active = self.turn == Turn::Running || !self.subagents.is_empty();
        self.doubt(Doubt::StaleTurn, active && matches!(self.reported, Reported::Resting(..)), at + GRACE);
        if self.ready {
            self.doubt(Doubt::Drawing, false, at);
        }
        if self.ready || self.requests.iter().any(|request| request.key != SILENT_START) {
            self.doubt(Doubt::SilentStart, false, at);
            self.close(SILENT_START);
        }
    }

    /// Raises a doubt, keeping the deadline that it already has, or drops it.
    pub(super) fn doubt(&mut self, doubt: Doubt, holds: bool, deadline: Timestamp) {
        if !holds {
            self.doubts.retain(|(other, _)| *other != doubt);
        } else if !self.has_doubt(doubt) {
            self.doubts.push((doubt, deadline));
        }
    }

    pub(super) fn has_doubt(&self, doubt: Doubt) -> bool {
        self.doubts.iter().any(|(other, _)| *other == doubt)
    }

    pub(super) fn settle_doubts(&mut self, now: Timestamp) {
        let due: Vec<_> = self.doubts.extract_if(.., |(_, deadline)| due_at(*deadline, now) <= now).collect();
        for (doubt, _) in due {
            match doubt {
                Doubt::SilentStart => {
                    let text = "It has not reported that it is ready. It may be showing a dialog";
                    self.open(SILENT_START, DecisionKind::Startup, text, Channel::Pane);
                }
                Doubt::Drawing => self.ready = true,
                Doubt::BareDialog => self.open_bare_dialog(),
                Doubt::StaleTurn => match self.reported.clone() {
                    Reported::Resting(Turn::Failed, Some(message)) if self.turn == Turn::Running => {
                        self.fail(&message)
                    }
                    Reported::Resting(turn, message) => {
                        self.rest(turn, message.as_ref().filter(|_| turn == Turn::Ended))
                    }
                    _ => {}
                },
                Doubt::Handover | Doubt::PlanDialog => {}
            }
        }
    }
}
