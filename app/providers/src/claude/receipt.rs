//! Finds the outcome of a typed prompt in the transcript.

use std::path::Path;

use bridgeview_store::lifecycle::Fact;
use jiff::Timestamp;

use super::text;
use crate::history::archive::content_text;
use crate::receipts;

/// A prompt that a hook blocks is also written to the transcript, along with a record of the block.
pub fn find(transcript: &Path, prompt: &str, since: Timestamp) -> Option<Fact> {
    let mut receipt = None;
    for record in receipts::records_since(transcript, since) {
        let ending = &record["promptSubmitEnding"]["ending"];
        if text(ending, "kind").ends_with("_by_hook") {
            return Some(Fact::PromptRefused(format!(
                "a hook blocked it: {}",
                text(ending, "reason").trim()
            )));
        } else if record["type"] == "assistant" && receipt.is_some() {
            break;
        } else if record["type"] == "user"
            && receipts::contains_prompt(&content_text(&record["message"]["content"]), prompt)
        {
            receipt = Some(Fact::PromptTaken);
        }
    }
    receipt
}
