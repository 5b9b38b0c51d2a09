//! Finds a typed prompt in a CLI's transcript, which has it only once the user's hooks have let it through.

use std::path::Path;

use jiff::Timestamp;
use serde_json::Value;

use crate::history::archive::time;
use crate::history::lines;

const TAIL_BYTES: i64 = 2 << 20;

/// Oldest first. Empty while there is no transcript.
pub fn records_since(transcript: &Path, since: Timestamp) -> Vec<Value> {
    let records = lines::at_edge(transcript, -TAIL_BYTES).into_iter().flatten().rev();
    let dated = records.filter_map(|record| Some((time(&record["timestamp"])?, record)));
    let recent = dated.take_while(|(at, _)| at.as_millisecond() >= since.as_millisecond());
    let mut records = Vec::from_iter(recent.map(|(_, record)| record));
    records.reverse();
    records
}

/// A CLI turns tabs into spaces, and drops some characters.
pub fn quotes(text: &str, prompt: &str) -> bool {
    let essence = |text: &str| text.replace(|c: char| !(c.is_alphanumeric() || c.is_ascii_punctuation()), "");
    essence(text).contains(&essence(prompt))
}
