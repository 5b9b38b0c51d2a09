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
    match essence(prompt) {
        wanted if wanted.is_empty() => prompt.trim().chars().next().is_some_and(|first| text.contains(first)),
        wanted => essence(text).contains(&wanted),
    }
}

#[cfg(test)]
mod tests {
    use super::quotes;

    #[test]
    fn a_prompt_with_no_letters_is_not_quoted_by_any_text() {
        assert!(quotes("a    b", "a\tb") && quotes("👍", "👍\u{fe0f}"));
        assert!(!quotes("Go on", "👍"));
    }
}
