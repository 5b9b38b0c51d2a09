//! Finds a typed prompt in a CLI's transcript. It appears there only after the user's hooks have accepted it.

use std::path::Path;

use jiff::Timestamp;
use serde_json::Value;

use crate::history::archive::time;
use crate::history::lines;

const TAIL_BYTES: i64 = 2 << 20;

/// Returns the records oldest first, or none if there is no transcript yet.
pub fn records_since(transcript: &Path, since: Timestamp) -> Vec<Value> {
    let records = lines::head_or_tail(transcript, -TAIL_BYTES).into_iter().flatten().rev();
    let dated = records.filter_map(|record| Some((time(&record["timestamp"])?, record)));
    let recent = dated.take_while(|(at, _)| at.as_millisecond() >= since.as_millisecond());
    let mut records = Vec::from_iter(recent.map(|(_, record)| record));
    records.reverse();
    records
}

/// Whether `text` contains the prompt. The match is loose, because a CLI turns tabs into spaces and drops
/// some characters.
pub fn contains_prompt(text: &str, prompt: &str) -> bool {
    let normalize =
        |text: &str| text.replace(|c: char| !(c.is_alphanumeric() || c.is_ascii_punctuation()), "");
    match normalize(prompt) {
        wanted if wanted.is_empty() => prompt.trim().chars().next().is_some_and(|first| text.contains(first)),
        wanted => normalize(text).contains(&wanted),
    }
}

#[cfg(test)]
mod tests {
    use super::contains_prompt;

    #[test]
    fn a_prompt_with_no_letters_is_not_quoted_by_any_text() {
        assert!(contains_prompt("a    b", "a\tb") && contains_prompt("👍", "👍\u{fe0f}"));
        assert!(!contains_prompt("Go on", "👍"));
    }
}
