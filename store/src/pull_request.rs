//! A pull request that an agent's work is in, and the issues that tasks come from.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::TaskId;
use crate::string_enum::string_enum;
use crate::text::digest;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct RemoteBranch {
    /// The name of one of the repository's remotes, or the URL of a fork that has none.
    pub remote: String,
    pub name: String,
}

impl RemoteBranch {
    fn is_at_url(&self) -> bool {
        self.remote.contains(':')
    }

    /// The ref that holds the branch as it was last fetched.
    pub fn tracking_ref(&self) -> String {
        match self.is_at_url() {
            // Agents are told this name, so it has none of the words of the fork's owner.
            true => format!(
                "refs/bridgeview/forks/{:.16}",
                digest(format!("{} {}", self.remote, self.name).as_bytes())
            ),
            false => format!("refs/remotes/{}/{}", self.remote, self.name),
        }
    }
}

/// A name that git commands accept.
impl fmt::Display for RemoteBranch {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.tracking_ref().trim_start_matches("refs/remotes/"))
    }
}

/// A repository on GitHub or GitHub Enterprise.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Repository {
    pub host: String,
    pub owner: String,
    pub name: String,
}

impl fmt::Display for Repository {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.owner, self.name)
    }
}

string_enum! {
    #[derive(Default)]
    PullRequestState {
        #[default]
        Open = "open",
        Merged = "merged",
        Closed = "closed",
    }
}

string_enum! {
    ReviewDecision {
        Required = "required",
        Approved = "approved",
        ChangesRequested = "changes_requested",
    }
}

string_enum! {
    MergeMethod {
        Squash = "squash",
        Merge = "merge",
        Rebase = "rebase",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Checks {
    pub passed: usize,
    pub pending: usize,
    /// Their names.
    pub failed: Vec<String>,
}

/// A pull request as it was last fetched. On another forge than GitHub only its branch is known.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PullRequest {
    pub repository: Option<Repository>,
    pub number: Option<u64>,
    pub url: Option<String>,
    pub state: PullRequestState,
    pub is_draft: bool,
    pub base: RemoteBranch,
    pub branch: RemoteBranch,
    pub head: String,
    /// The newest head whose changes the user has approved or been shown.
    pub reviewed: Option<String>,
    pub checks: Checks,
    pub review: Option<ReviewDecision>,
    pub has_conflict: bool,
    pub has_merge_queue: bool,
    pub is_queued: bool,
    /// Those that the repository allows, with the user's default first.
    pub methods: Vec<MergeMethod>,
    /// Why the last fetch failed. The other fields are then out of date.
    pub stale: Option<String>,
    /// Why the last merge of this head was refused.
    pub refusal: Option<String>,
}

impl PullRequest {
    pub fn is_merged(&self) -> bool {
        self.state == PullRequestState::Merged
    }

    pub fn is_open(&self) -> bool {
        self.state == PullRequestState::Open
    }

    pub fn is_reviewed(&self) -> bool {
        self.reviewed.as_ref() == Some(&self.head)
    }

    /// Such as "pull request #12".
    pub fn name(&self) -> String {
        self.number
            .map_or_else(|| format!("the branch {}", self.branch), |number| format!("pull request #{number}"))
    }
}

/// A pull request with what its merge and its feedback need.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FollowedPullRequest {
    pub request: PullRequest,
    /// The tasks that its merge closes.
    pub tasks: Vec<TaskId>,
    /// The agent's summary at the first approval, for the project's notes.
    pub summary: String,
    /// The last approval's wishes for the time after the merge.
    pub keeps_session: bool,
    pub deletes: Vec<String>,
    /// The base's commit that the first approval built on.
    pub start: Option<String>,
    /// The work of the last approval alone, on the commit that it began from.
    pub approved: Option<String>,
    /// The keys of the failures, conflicts and comments that have been sent or dismissed.
    pub answered: BTreeSet<String>,
    /// How often auto mode has sent feedback to the agent.
    pub auto_prompts: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PullRequestText {
    pub title: String,
    pub body: String,
}

impl PullRequestText {
    /// These are GitHub's limits.
    pub const MAX_TITLE_CHARS: usize = 256;
    pub const MAX_BODY_CHARS: usize = 65_536;
}

/// The GitHub issue or pull request that a task was made from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskSource {
    /// GitHub's own id, which stays when a repository is renamed.
    pub id: String,
    pub repository: Repository,
    pub number: u64,
    pub url: String,
    pub is_pull_request: bool,
}

impl TaskSource {
    /// The line in a pull request's description that makes GitHub close the issue.
    pub fn closing_line(&self) -> Option<String> {
        (!self.is_pull_request).then(|| format!("Closes {}#{}", self.repository, self.number))
    }
}
