//! An agent's worktree, and the progress of merging its work into the base branch.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::evidence::{Finding, Severity};
use crate::string_enum::string_enum;
use crate::{AgentId, PullRequest, RemoteBranch, TaskId};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Worktree {
    pub path: String,
    pub branch: String,
    /// Bridgeview did not create the branch, and so never deletes or rewrites it.
    pub is_users_branch: bool,
    /// The branch that the worktree was created from and merges into.
    pub base: String,
    /// The remote whose copy of the base counts, in place of the local branch.
    pub base_remote: Option<String>,
    /// Where the work is pushed, once that is known.
    pub remote_branch: Option<RemoteBranch>,
    /// The commit of the base that the agent's own work starts from.
    pub fork: Option<String>,
    /// The folder where the agent would have worked without a worktree.
    pub origin: String,
    /// False before the worktree is created and after it is removed.
    pub exists: bool,
    /// The ref that holds the worktree's last state.
    pub recovery: Option<String>,
    /// The last commit that an approval pushed to the pull request.
    pub pushed: Option<String>,
    /// The folder that keeps the files that git does not have, after the worktree is removed.
    pub saved: Option<String>,
}

impl Worktree {
    pub fn remote_base(&self) -> Option<RemoteBranch> {
        Some(RemoteBranch { remote: self.base_remote.clone()?, name: self.base.clone() })
    }

    /// The name ends with the agent's id, and so does the name of a branch that Bridgeview has chosen.
    pub fn folder_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}

string_enum! {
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
    /// The tip of the base when the commit was made.
    pub onto: String,
    /// The agent's work alone, before the merge.
    pub own: String,
    /// The files that the commit changes.
    pub paths: Vec<String>,
    /// The agent's commits should have been kept, but had to be squashed.
    pub is_squashed: bool,
    /// The pull request has other people's commits below this one, which the user has not been shown.
    pub has_unreviewed_commits: bool,
}

/// This is stored after each step, so that the next supervisor can resume it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Completion {
    pub task: Option<TaskId>,
    /// The fingerprint of the approved changes.
    pub fingerprint: String,
    /// The files of uncertain ownership that the approval includes as the agent's.
    pub include: Vec<String>,
    pub keeps_session: bool,
    pub skips_hooks: bool,
    /// None stands for the project's `finish`.
    pub opens_pull_request: Option<bool>,
    pub is_draft: bool,
    /// The work is in a pull request that has not been merged, so the session and the task go on.
    pub is_pushed: bool,
    /// The pull request that the last step has pushed to. The agent's record takes it over.
    #[serde(skip)]
    pub pull_request: Option<PullRequest>,
    /// The commit message that the user wrote.
    pub message: Option<String>,
    /// How many of the approved files the user had not marked as viewed.
    pub unviewed_files: usize,
    /// The candidate is built on that of another completion, which has not been merged yet.
    pub is_stacked: bool,
    /// The candidate has been merged along with others.
    pub is_in_base: bool,
    /// The most completions that this one may be checked with, itself included. A failure lowers it.
    pub max_batch: Option<usize>,
    /// The large folders that the approval named. Removing the worktree permanently deletes only these.
    pub deletes: Vec<String>,
    pub approved_at: Timestamp,
    /// The agent's launch number at the time of approval.
    pub launch: Option<u32>,
    pub step: Step,
    pub candidate: Option<Candidate>,
    /// No check command was set when the check step began, or there was nothing to check.
    pub has_no_check: bool,
    pub outcome: Option<String>,
    /// Why the completion stopped at `step`.
    pub failure: Option<String>,
    /// A change to the work could remove the failure.
    pub is_fixable: bool,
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
    /// None if there are no changes, or if there is no conflict and no check.
    pub passed: Option<bool>,
    pub output: String,
    /// How long the check ran, if it passed.
    pub seconds: Option<u64>,
    /// The step that failed, if any.
    pub failed_step: Option<Step>,
    /// A change to the work could remove the failure.
    pub is_fixable: bool,
    /// None if the trial merge failed, or changes nothing.
    pub commit: Option<TrialCommit>,
    /// The tip of the base at the time of the trial merge.
    pub onto: Option<String>,
    /// The large folders that an approval would delete.
    pub deletes: Vec<String>,
    pub files: usize,
    /// `added` and `removed` count lines.
    pub added: usize,
    pub removed: usize,
}

/// The agent's change alone lies between these two commits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TrialCommit {
    pub onto: String,
    pub commit: String,
}

/// The last failure that auto mode has sent back to the agent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FixAttempt {
    /// It starts at 1.
    pub number: u32,
    /// The step that had failed.
    pub step: Step,
    /// The last attempt has failed too, so the user decides.
    pub is_exhausted: bool,
}

impl FixAttempt {
    pub const MAX: u32 = 3;
}

/// The unmerged work of other tasks that an agent's work is built on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stack {
    /// A parent leaves this list when it is merged.
    pub parents: Vec<StackParent>,
    /// Increases with each rebase, so that the work built on this work is rebased too.
    pub rebases: u32,
    /// The worktree has work that a former parent no longer has.
    pub is_outdated: bool,
    /// The parents as they were when the last rebase failed.
    pub failed_onto: Option<Vec<StackParent>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StackParent {
    pub task: TaskId,
    pub agent: AgentId,
    /// Identifies the state of its work that the worktree is built on.
    pub version: String,
    /// Its task was released or closed with no merge, or its work went elsewhere.
    pub is_dropped: bool,
}

impl Stack {
    pub fn tasks(&self) -> Vec<TaskId> {
        self.parents.iter().map(|parent| parent.task.clone()).collect()
    }

    pub fn dropped_parent(&self) -> Option<&TaskId> {
        self.parents.iter().find(|parent| parent.is_dropped).map(|parent| &parent.task)
    }
}

string_enum! {
    #[derive(Default, PartialOrd)]
    OverlapKind {
        /// Both declare or change the same files.
        #[default]
        Files = "files",
        /// A trial merge has conflicts.
        Text = "text",
        /// Each passes the check alone, and they fail it together.
        Check = "check",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Overlap {
    /// The name of the other agent.
    pub agent: String,
    pub kind: OverlapKind,
    /// Shared, because the agent's view is copied at each of its events.
    pub files: Arc<Vec<String>>,
    /// The conflicts in this agent's files, each as `FILE:LINE-LINE`, or as `FILE` if it is not about lines.
    pub lines: Vec<String>,
    /// The end of the failed check's output.
    pub output: Option<String>,
}

impl Overlap {
    /// Whether the two cannot both be merged as they are.
    pub fn is_clash(&self) -> bool {
        self.kind != OverlapKind::Files
    }

    /// None if the two are only on the same files.
    pub fn warning(&self) -> Option<Finding> {
        let text = match self.kind {
            OverlapKind::Files => return None,
            OverlapKind::Text => format!("Conflicts with {}", self.agent),
            OverlapKind::Check => format!("Fails the check together with {}", self.agent),
        };
        Some(Finding { severity: Severity::Warning, text, items: self.lines.clone() })
    }
}
