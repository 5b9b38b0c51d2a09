//! Turns the unsent comments that format 3 kept in `layout.json` into requests.

use bridgeview_store::AgentId;
use bridgeview_store::review::Anchor;
use bridgeview_store::text::digest;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::requests::AddComment;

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
