//! Where an agent's work lies, and how far it is on its way into the base branch.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::TaskId;
use crate::words::words;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Worktree {
    pub path: String,
    pub branch: String,
    /// The branch that it came from and goes into.
    pub base: String,
    /// The commit of the base that the agent's own work begins on.
    pub fork: Option<String>,
    /// The folder where its agent would have worked without it.
    pub origin: String,
    /// False before it is made and after it is removed.
    pub exists: bool,
    /// The ref that holds its last state.
    pub recovery: Option<String>,
    /// The last commit that an approval pushed to its pull request.
    pub pushed: Option<String>,
    /// After its removal, the folder that keeps the files that git does not have.
    pub saved: Option<String>,
}

words! {
    #[derive(Default, PartialOrd)]
    Step {
        #[default]
        Queued = "queued",
        Commit = "commit",
        Check = "check",
        Merge = "merge",
        End = "end",
        Release = "release",
        Done = "done",
    }
}

impl Step {
    pub fn label(self) -> &'static str {
        match self {
            Self::Queued => "Waiting for its turn",
            Self::Commit => "Committing",
            Self::Check => "Checking the merged result",
            Self::Merge => "Merging",
            Self::End => "Closed; ending the session",
            Self::Release => "Releasing the worktree",
            Self::Done => "Done",
        }
    }
}

/// A commit that no branch has yet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Candidate {
    pub commit: String,
    /// The tip of the base when it was made.
    pub onto: String,
    /// The agent's work alone, before the merge.
    pub own: String,
    /// The files that it changes.
    pub paths: Vec<String>,
    /// The agent's commits were to be kept, and could not be.
    pub is_squashed: bool,
}

/// Stored after each step, so that the next supervisor goes on with it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Completion {
    pub task: Option<TaskId>,
    /// Of the changes that were approved.
    pub fingerprint: String,
    /// The doubtful files that are the agent's after all.
    pub include: Vec<String>,
    pub keeps_session: bool,
    pub skips_hooks: bool,
    /// The large folders that the approval named. Removing the worktree deletes only these for good.
    pub deletes: Vec<String>,
    pub approved_at: Timestamp,
    /// The agent's at that time.
    pub launch: Option<u32>,
    pub step: Step,
    pub candidate: Option<Candidate>,
    /// No check command was set when its turn came, or there was nothing to check.
    pub has_no_check: bool,
    pub outcome: Option<String>,
    /// Why it stopped at its step.
    pub failure: Option<String>,
}

impl Completion {
    pub fn is_running(&self) -> bool {
        self.step != Step::Done && self.failure.is_none()
    }

    pub fn add_to_outcome(&mut self, sentence: &str) {
        self.outcome =
            Some(self.outcome.take().map_or(sentence.into(), |start| format!("{start}. {sentence}")));
    }
}

/// A trial merge and check of work that waits for review.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Assessment {
    pub fingerprint: String,
    /// When the agent had last worked.
    pub since: Timestamp,
    /// None with no changes, or with no conflict and no check.
    pub passed: Option<bool>,
    pub output: String,
    /// Where it stopped, if it failed.
    pub failed_step: Option<Step>,
    /// The tip of the base at the time.
    pub onto: Option<String>,
    /// The large folders that an approval would delete.
    pub deletes: Vec<String>,
    pub files: usize,
    /// Lines.
    pub added: usize,
    pub removed: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Overlap {
    /// The other one's name.
    pub agent: String,
    pub files: Vec<String>,
}
