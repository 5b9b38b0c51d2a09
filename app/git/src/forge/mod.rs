//! The service that hosts a remote: its pull requests, checks, comments and issues.

mod gh;
mod github;
mod issues;
mod plain;
mod schema;

use anyhow::Result;
use bridgeview_store::{MergeMethod, NewTask, PullRequest, PullRequestText, RemoteBranch, Repository};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub(crate) use self::gh::repository_of;
pub use self::github::GitHub;
use self::plain::PlainGit;
use crate::Repo;

/// A pull request with all that one fetch tells of it.
#[derive(Clone, Debug, Default)]
pub struct Status {
    pub request: PullRequest,
    /// The forge's own id.
    pub id: String,
    pub body: String,
    pub created_at: Timestamp,
    pub is_by_user: bool,
    pub can_be_edited: bool,
    pub failed_jobs: Vec<FailedJob>,
    /// Those that are not resolved, oldest first within each thread.
    pub comments: Vec<Comment>,
    pub merge_commit: Option<String>,
    /// Why the repository's rules keep it from being merged now.
    pub obstacle: Option<String>,
    /// Why it last left the merge queue.
    pub queue_removal: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct FailedJob {
    pub name: String,
    pub url: Option<String>,
    /// What the check itself says of its failure.
    pub summary: String,
}

#[derive(Clone, Debug, Default)]
pub struct Comment {
    pub id: String,
    pub author: String,
    /// It is part of a review by someone with write access.
    pub is_team_review: bool,
    /// Such as `src/tax.rs:12`.
    pub place: Option<String>,
    pub text: String,
    pub url: String,
}

/// An issue or a pull request that work can start from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Item {
    pub task: NewTask,
    /// Who wrote its text, if that was not someone with write access.
    pub outsider: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ItemFilter {
    /// An issue must have all of these.
    pub labels: Vec<String>,
    pub assignee: Option<String>,
    /// Only the issue or pull request with this number.
    pub number: Option<u64>,
}

pub trait Forge {
    /// The newest pull requests from `branch`, in any state.
    fn find(&self, base: &RemoteBranch, branch: &RemoteBranch) -> Result<Vec<Status>>;

    /// `request` has been pushed. Returns it with its number.
    fn open(&self, request: PullRequest, text: &PullRequestText) -> Result<PullRequest>;

    fn set_body(&self, status: &Status, body: &str) -> Result<()>;

    /// Fetches all of them at once. Each has a result of its own.
    fn statuses(&self, requests: &[PullRequest]) -> Result<Vec<Result<Status>>>;

    /// The end of the job's log, if the forge has it.
    fn job_log(&self, job: &FailedJob) -> Result<Option<String>>;

    /// Merges it, or adds it to the merge queue, unless its head has moved since `status` was fetched.
    fn merge(&self, status: &Status, method: MergeMethod) -> Result<()>;

    fn mark_ready(&self, status: &Status) -> Result<()>;

    /// The time before which the forge's rate limit allows no more requests.
    fn paused_until(&self) -> Option<Timestamp>;
}

/// `repository` is None for a remote that is not on GitHub.
pub fn of(repo: &Repo, repository: Option<&Repository>) -> Box<dyn Forge> {
    match repository {
        Some(repository) => Box::new(GitHub::new(repo, repository)),
        None => Box::new(PlainGit(repo.clone())),
    }
}

/// What to do about a remote that is not known to be on GitHub.
pub fn not_on_github(remote: &str) -> String {
    format!("{remote} is not on GitHub. If it is GitHub Enterprise, run `gh auth login --hostname HOST`")
}
