//! What the steps of a merge share.

use std::path::PathBuf;

use crate::{AgentCheckout, Env};

/// A trial merge, or one step of a completion. A project runs one at a time.
pub struct MergeJob {
    pub checkout: AgentCheckout,
    pub env: Env,
    /// Where the project's hooks and checks run.
    pub check_folder: PathBuf,
    /// Where the diffs of merged work are kept.
    pub merged_folder: PathBuf,
    /// The commit to build on in place of the base's tip, because it is about to be merged.
    pub on_top_of: Option<String>,
    /// The user wrote the subject and the summary, so no other message is tried.
    pub has_users_message: bool,
    /// The task whose id begins the subject.
    pub task: Option<String>,
    pub subject: String,
    pub summary: String,
    pub pull_request: PullRequestOptions,
}

/// What the pull request of an approval is to say.
#[derive(Clone, Default)]
pub struct PullRequestOptions {
    /// None stands for the commit's subject.
    pub title: Option<String>,
    /// None stands for the commit's summary, in the repository's template.
    pub body: Option<String>,
    pub is_draft: bool,
    /// The lines that close the tasks' issues.
    pub closing_lines: Vec<String>,
}

/// The commit that the work goes on top of.
pub(crate) struct Target {
    /// None before a repository's first commit.
    pub tip: Option<String>,
    /// The target's name in messages.
    pub name: String,
}
