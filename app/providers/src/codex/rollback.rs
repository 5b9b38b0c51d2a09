//! Finds the turns that were rolled back. They stay in the rollout, and a later event gives their number.

use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use serde::Deserialize;

use crate::history::lines;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    payload: Payload,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Payload {
    r#type: String,
    role: String,
    item: Item,
    num_turns: usize,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Item {
    r#type: String,
}

/// Returns the byte ranges of the lines that were rolled back.
pub fn rolled_back(path: &Path) -> Result<Vec<Range<u64>>> {
    let mut ranges = Vec::new();
    // Only a turn with a prompt counts, and it counts once however many prompts steered it.
    let mut turn_starts = Vec::<u64>::new();
    let mut task_start = None::<u64>;
    // Older rollouts mark no tasks. Their turns start with the message just before the prompt's event.
    let mut message_start = None::<u64>;
    lines::scan(path, |line, offset| {
        let Line { payload } = serde_json::from_str(line)?;
        let previous_message = message_start.take();
        match (payload.r#type.as_str(), payload.item.r#type.as_str()) {
            ("task_started", _) => task_start = Some(offset),
            ("task_complete" | "turn_aborted", _) => task_start = None,
            ("message", _) if payload.role == "user" => message_start = Some(offset),
            ("user_message", _) | ("item_completed", "UserMessage") => {
                let start = task_start.or(previous_message).unwrap_or(offset);
                if turn_starts.last() != Some(&start) {
                    turn_starts.push(start);
                }
            }
            ("thread_rolled_back", _) => {
                let kept = turn_starts.len().saturating_sub(payload.num_turns);
                ranges.extend(turn_starts.get(kept).map(|start| *start..offset));
                turn_starts.truncate(kept);
            }
            _ => {}
        }
        Ok(())
    })?;
    Ok(ranges)
}
