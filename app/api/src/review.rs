//! The request and reply types of a review.

use bridgeview_git::Review;
use bridgeview_store::PullRequestText;
use bridgeview_store::review::{Since, Turn};
use serde::{Deserialize, Serialize};

/// All that the Changes tab shows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReviewPage {
    pub review: Review,
    pub turns: Vec<Turn>,
    /// The commit message that an approval would use.
    pub message: String,
    /// Describes the rollback that can be undone.
    pub undo: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PullRequestDraft {
    pub text: PullRequestText,
    /// Such as "main of acme/shop".
    pub target: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileVersion {
    pub path: String,
    /// None stands for the version that the last diff showed.
    pub version: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RollbackRequest {
    /// Turn 0 is the start of the work.
    Turn(u32),
    /// The file's change in this scope, or only the hunk that has this line of the new version.
    Discard {
        file: FileVersion,
        since: Option<Since>,
        line: Option<u32>,
    },
    Undo,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RolledBack {
    pub description: String,
    /// The paths that were left alone, because they are submodules or may be somebody else's.
    pub skipped: Vec<String>,
}
