//! The groups that agents are sorted into on the board, in lists and in the status bar.

use bridgeview_api::Snapshot;
use bridgeview_store::{Agent, DecisionKind, Stage};

/// The most urgent comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Group {
    NeedsYou,
    Review,
    Working,
    Idle,
    /// The agent has ended without finishing its work.
    Stopped,
    Done,
}

impl Group {
    pub const ALL: [Self; 6] =
        [Self::NeedsYou, Self::Review, Self::Working, Self::Idle, Self::Stopped, Self::Done];

    pub fn of(snapshot: &Snapshot, agent: &Agent) -> Self {
        match agent.stage {
            Stage::NeedsInput => Self::NeedsYou,
            _ if agent.waits_for_pull_request() => {
                let mut decisions =
                    snapshot.decisions.iter().filter(|decision| decision.is_awaited_by(&agent.id));
                if decisions.any(|it| it.kind != DecisionKind::Review) {
                    Self::NeedsYou
                } else {
                    Self::Review
                }
            }
            Stage::Review | Stage::Completing => Self::Review,
            Stage::Working => Self::Working,
            Stage::Starting | Stage::Idle => Self::Idle,
            Stage::Complete if agent.unmerged_files == 0 => Self::Done,
            Stage::Complete | Stage::Paused | Stage::Stopped => {
                match snapshot.decisions.iter().find(|decision| decision.is_awaited_by(&agent.id)) {
                    Some(decision) if decision.kind == DecisionKind::Review => Self::Review,
                    Some(_) => Self::NeedsYou,
                    None => Self::Stopped,
                }
            }
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::NeedsYou => "Needs you",
            Self::Review => "Review",
            Self::Working => "Working",
            Self::Idle => "Idle",
            Self::Stopped => "Stopped",
            Self::Done => "Done",
        }
    }
}
