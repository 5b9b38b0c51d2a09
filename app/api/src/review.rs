//! The request and reply types of a review.

use bridgeview_git::Review;
use bridgeview_store::AgentId;
use bridgeview_store::review::{Anchor, Since, Turn};
use bridgeview_store::text::digest;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::requests::AddComment;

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
    File(FileVersion),
    /// The hunk of this scope that has this line of the new version.
    Hunk {
        file: FileVersion,
        since: Option<Since>,
        line: u32,
    },
    Undo,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RolledBack {
    pub description: String,
    /// The paths that were left alone, because they are submodules or may be somebody else's.
    pub skipped: Vec<String>,
}

/// An unsent comment's place, as format 3 stored it in `layout.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LayoutAnchor {
    path: String,
    old: Option<u32>,
    new: Option<u32>,
    quote: String,
}

pub type LayoutComment = (LayoutAnchor, String);

impl AddComment {
    /// Sending this again adds nothing, so the supervisor and any number of windows may all import it.
    pub fn from_layout(agent: &AgentId, comment: &LayoutComment) -> Self {
        let (LayoutAnchor { path, old, new, quote }, text) = comment.clone();
        let line = new.or(old);
        Self {
            agent: agent.into(),
            anchor: Anchor {
                path,
                line,
                end_line: line,
                removed: new.is_none() && old.is_some(),
                quote,
                blob: None,
            },
            text,
            import_key: Some(digest(json!([agent.as_str(), comment]).to_string().as_bytes())),
        }
    }
}
