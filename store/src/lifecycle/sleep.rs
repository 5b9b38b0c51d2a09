//! An idle agent's process may end while the agent keeps its stage and its decisions.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Fact, Life, Reported, Turn};
use crate::{Source, Stage};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum Sleep {
    #[default]
    Awake,
    Requested,
    Asleep(Timestamp),
    /// Its next process has started, and has not reported that it is ready.
    Waking,
}

impl Life {
    pub fn asleep_since(&self) -> Option<Timestamp> {
        if let Sleep::Asleep(since) = self.sleep { Some(since) } else { None }
    }

    pub fn is_asleep(&self) -> bool {
        self.asleep_since().is_some()
    }

    pub fn is_falling_asleep(&self) -> bool {
        self.sleep == Sleep::Requested
    }

    pub fn is_waking(&self) -> bool {
        self.sleep == Sleep::Waking
    }

    /// Whether it is known to be at its prompt, with nothing that the end of its process would lose.
    pub fn may_sleep(&self) -> bool {
        matches!(self.stage(), Stage::Idle | Stage::Review)
            && self.sleep == Sleep::Awake
            && self.why_not_ready().is_none()
            && !self.is_ending()
            && self.timers.is_empty()
            && self.background + self.scheduled == 0
            // Without hooks or a bridge, nothing tells of background work.
            && self.hooked
    }

    /// What the process says as it ends, and its exit, are no news about the agent.
    pub(super) fn is_ignored_in_sleep(&self, fact: &Fact, source: Source) -> bool {
        self.is_asleep()
            && match fact {
                Fact::Exited { .. } => !self.was_ended_on_purpose(),
                Fact::Ending { is_wanted } => !is_wanted,
                Fact::SessionCost(_) | Fact::Quota(_) => false,
                _ => source != Source::Process,
            }
    }

    pub(super) fn fall_asleep(&mut self, at: Timestamp) {
        self.become_idle(Turn::Interrupted, None);
        self.sleep = Sleep::Asleep(at);
        self.reported = Reported::Nothing;
        self.reports_in_terminal = false;
        self.is_bridged = false;
        self.listener = None;
        self.menu = false;
        self.sighted.clear();
    }

    pub(super) fn wake(&mut self) {
        self.sleep = Sleep::Waking;
        self.ready = false;
        self.limitation = None;
    }
}
