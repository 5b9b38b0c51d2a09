//! Kimi Code sends only the start of a subagent's command. Its own files have the whole request.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::environment::Environment;
use crate::fields::{optional, text};
use crate::history::archive::time;
use crate::history::lines;

const TAIL_BYTES: i64 = 1 << 20;
const MAX_AGE: SignedDuration = SignedDuration::from_secs(30);
/// It may write a request to its file a moment after it has sent it.
const READS: usize = 20;
const READ_DELAY: Duration = Duration::from_millis(50);

/// The ids of the requests that have been looked up.
#[derive(Default)]
pub struct RequestFiles(HashSet<String>);

fn recent_requests(session: &str) -> Option<Vec<Value>> {
    let home = Environment::current().folder("KIMI_CODE_HOME", ".kimi-code").ok()?;
    let entry = lines::head_or_tail(&home.join("session_index.jsonl"), -TAIL_BYTES)
        .ok()?
        .rfind(|it| it["sessionId"] == session)?;
    let agents = Path::new(text(&entry, "sessionDir")).join("agents").read_dir().ok()?.flatten();
    let records = agents
        .filter_map(|agent| lines::head_or_tail(&agent.path().join("wire.jsonl"), -TAIL_BYTES).ok())
        .flatten();
    let is_recent = |record: &Value| {
        time(&record["time"]).is_some_and(|at| at.duration_until(Timestamp::now()) < MAX_AGE)
    };
    Some(records.filter(|record| record["type"] == "interaction.request" && is_recent(record)).collect())
}

impl RequestFiles {
    /// What Kimi's own dialog would show. None unless exactly one request has this id and this summary.
    pub fn find(&mut self, session: &str, call: &str, summary: &str) -> Option<Value> {
        // The protocol's id has the number of the turn in front.
        let (_, call) = call.split_once(':')?;
        for _ in 0..READS {
            let mut found = recent_requests(session)?;
            found.retain(|record| {
                let is_same =
                    optional(&record["request"], "action").is_some_and(|action| summary.ends_with(&action));
                record["toolCallId"] == call && is_same && !self.0.contains(text(record, "id"))
            });
            self.0.extend(
                found.iter().filter_map(|record| optional(record, "id")).filter(|_| found.len() == 1),
            );
            match &found[..] {
                [] => std::thread::sleep(READ_DELAY),
                [record] => return Some(record["request"]["display"].clone()),
                _ => return None,
            }
        }
        None
    }
}
