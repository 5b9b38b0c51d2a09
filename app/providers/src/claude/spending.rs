//! Counts tokens from a session's transcript and its subagents'. No hook or status line has their totals.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use bridgeview_store::usage::{Spending, TokenCounts, TranscriptCursor};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::Claude;
use crate::fields::number;
use crate::history::archive::{count, time};
use crate::history::lines;
use crate::provider::TranscriptUsage;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    timestamp: Value,
    message: Message,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    id: Option<String>,
    model: Option<String>,
    usage: Value,
}

impl TranscriptUsage for Claude {
    fn read_spending(
        &self,
        transcript: &Path,
        cursors: &mut BTreeMap<String, TranscriptCursor>,
    ) -> Result<Vec<(Timestamp, Spending)>> {
        let subagents = transcript.with_extension("").join("subagents").read_dir().into_iter().flatten();
        let files = subagents.flatten().map(|entry| entry.path()).chain([transcript.into()]);
        let mut earlier = std::mem::take(cursors);
        let mut spent = Vec::new();
        for file in files.filter(|file| file.is_file() && file.extension().is_some_and(|end| end == "jsonl"))
        {
            let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let mut cursor = earlier.remove(&name).unwrap_or_default();
            if cursor.offset < file.metadata()?.len() {
                cursor.offset = lines::scan_from(&file, cursor.offset, |line, _| {
                    spent.extend(read_line(serde_json::from_str(line)?, &mut cursor));
                    Ok(())
                })?;
            }
            cursors.insert(name, cursor);
        }
        Ok(spent)
    }
}

/// Each block of a reply is a line of its own, and has the usage of the whole reply so far.
fn read_line(
    Line { timestamp, message }: Line,
    cursor: &mut TranscriptCursor,
) -> Option<(Timestamp, Spending)> {
    let request = message.id.filter(|_| message.usage.is_object())?;
    if cursor.request != request {
        cursor.request = request;
        cursor.counted = TokenCounts::default();
    }
    let field = |name: &str| count(&message.usage[name]).unwrap_or(0);
    let so_far = TokenCounts {
        input: field("input_tokens"),
        output: field("output_tokens"),
        cache_read: field("cache_read_input_tokens"),
        cache_write: field("cache_creation_input_tokens"),
    };
    let tokens = so_far.combine(cursor.counted, u64::saturating_sub);
    cursor.counted = so_far.combine(cursor.counted, u64::max);
    Some((time(&timestamp)?, Spending { model: message.model, tokens, cost: None }))
}

/// Reads an entry of `modelUsage` in the result of a one-shot run.
pub(super) fn of_model((model, usage): (&String, &serde_json::Value)) -> Spending {
    let tokens = TokenCounts {
        input: number(usage, "inputTokens"),
        output: number(usage, "outputTokens"),
        cache_read: number(usage, "cacheReadInputTokens"),
        cache_write: number(usage, "cacheCreationInputTokens"),
    };
    Spending { model: Some(model.clone()), tokens, cost: usage["costUSD"].as_f64() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_reply_counts_once_however_its_lines_fall_between_reads() {
        let line = |id: &str, output: u64| {
            let usage =
                json!({ "input_tokens": 10, "cache_read_input_tokens": 100, "output_tokens": output });
            json!({ "timestamp": "2027-01-01T00:00:00Z", "message": { "id": id, "usage": usage } })
        };
        let text = format!("{}\r\n\n{}\n{{\"message\":7}}\n{}\n", line("a", 1), line("a", 5), line("b", 2));
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("session.jsonl");
        for cut in 0..text.len() {
            let mut cursors = BTreeMap::new();
            let mut total = TokenCounts::default();
            for part in [&text[..cut], &text, &text] {
                std::fs::write(&file, part).unwrap();
                for (_, spent) in Claude.read_spending(&file, &mut cursors).unwrap() {
                    total = total.combine(spent.tokens, u64::saturating_add);
                }
            }
            assert_eq!(total, TokenCounts { input: 20, output: 7, cache_read: 200, cache_write: 0 }, "{cut}");
        }
    }
}
