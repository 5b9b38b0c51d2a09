//! What the steps of a merge share.

use std::path::PathBuf;

use crate::{AgentCheckout, Env};

/// A trial merge, or one step of a completion. A project runs one at a time.
pub struct MergeJob {
    pub checkout: AgentCheckout,
    pub env: Env,
    /// Where the project's hooks and checks run.
    pub check_folder: PathBuf,
    /// The task whose id begins the subject.
    pub task: Option<String>,
    pub subject: String,
    pub summary: String,
}
