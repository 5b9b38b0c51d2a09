//! One session's conversation, read from its store and kept within bounds.

use std::collections::{BTreeSet, VecDeque};
use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::{Context, Result};
use bridgeview_providers::history::archive::{Archive, Listing, Reader};
use bridgeview_store::history::{Entry, Index, Place, Reading, Record, Role, Transcript};
use bridgeview_store::text::truncate_middle;
use jiff::Timestamp;

use super::work::Work;

const MAX_ENTRIES: usize = 5000;
const MAX_BYTES: usize = 4 << 20;
const MAX_MESSAGE_BYTES: usize = 32 << 10;
const MAX_FILES: usize = 1000;
const MAX_FORK_DEPTH: usize = 16;

#[derive(Clone, Copy)]
pub(super) enum Turns {
    /// Every turn in the store, so that the transcript shows everything that a search can find.
    All,
    /// Only the turns that the user has not rewound.
    Current,
}

/// Where a fork left the session that it came from.
#[derive(Clone, Copy, Default)]
struct ForkCutoff {
    time: Option<Timestamp>,
    fork_point: Option<u64>,
}

/// The first prompt, and the latest entries.
#[derive(Default)]
struct Conversation {
    first: Option<Entry>,
    latest: VecDeque<Entry>,
    bytes: usize,
    omitted: usize,
    files: BTreeSet<String>,
    work: Work,
    /// When the rewound turns ran.
    rewound: Vec<RangeInclusive<Timestamp>>,
    is_in_rewound_turn: bool,
}

fn size(entry: &Entry) -> usize {
    entry.text.len() + entry.call.as_ref().map_or(0, |call| call.output.len())
}

impl Conversation {
    fn read(&mut self, archive: &dyn Archive, key: &str, turns: Turns, end: ForkCutoff) -> Result<()> {
        let mut is_past_end = false;
        let mut sink = |record: Record| {
            if let Record::Entry(entry) = &record {
                is_past_end = end.time.is_some() && entry.at > end.time;
            }
            // A call that the fork inherits may have ended after the fork began.
            if !is_past_end || matches!(record, Record::Outcome { .. }) {
                self.record(record);
            }
        };
        let mut reading = Reading::default();
        let mut reader = Reader { reading: &mut reading, sink: &mut sink };
        let read = match turns {
            Turns::All => archive.read(key, &mut reader),
            Turns::Current => archive.read_current(key, end.fork_point, &mut reader),
        };
        read.with_context(|| format!("cannot read {key}"))
    }

    fn record(&mut self, record: Record) {
        self.work.record(&record);
        match record {
            Record::Entry(entry) => {
                self.is_in_rewound_turn = false;
                self.add(entry);
            }
            Record::Outcome { call: id, failed, output } => {
                let mut calls = self.latest.iter_mut().rev().filter_map(|entry| entry.call.as_mut());
                if let Some(call) = calls.find(|call| call.id == id).filter(|call| call.failed.is_none()) {
                    self.bytes += output.len();
                    call.failed = Some(failed);
                    call.output = output;
                    self.files.extend(
                        call.files.iter().filter(|_| !failed).take(MAX_FILES - self.files.len()).cloned(),
                    );
                }
            }
            Record::Rewound(at) => {
                let continues_span = std::mem::replace(&mut self.is_in_rewound_turn, true);
                let span = self.rewound.pop_if(|_| continues_span).unwrap_or(at..=at);
                self.rewound.push(at.min(*span.start())..=at.max(*span.end()));
            }
            Record::Spent { .. } | Record::Work { .. } => {}
        }
    }

    fn add(&mut self, entry: Entry) {
        let entry = Entry { text: truncate_middle(&entry.text, MAX_MESSAGE_BYTES).into(), ..entry };
        self.bytes += size(&entry);
        self.latest.push_back(entry);
        while self.latest.len() > MAX_ENTRIES || self.bytes > MAX_BYTES {
            let Some(oldest) = self.latest.pop_front() else { break };
            self.bytes -= size(&oldest);
            match self.first {
                None if oldest.role == Role::User => self.first = Some(oldest),
                _ => self.omitted += 1,
            }
        }
    }
}

pub(super) fn read(
    index: &Index,
    archive: &dyn Archive,
    place: Place,
    turns: Turns,
) -> Result<(Transcript, Work)> {
    let session = index.session(place.row)?;
    let mut conversation = Conversation::default();
    let mut forks = vec![(place.clone(), ForkCutoff::default())];
    while let Some((fork, end)) = forks.last().filter(|_| forks.len() < MAX_FORK_DEPTH) {
        let about = index.reading(fork.row)?.about;
        let origin = match (&about.base_key, &about.forked_from) {
            (Some(key_part), _) => index.find_sibling(fork, key_part)?,
            (None, Some(id)) if about.inherits => index.find(std::slice::from_ref(&place.store), id)?,
            _ => None,
        };
        let Some(origin) = origin else { break };
        // Record numbers continue through a chain of forks, so the earliest fork point applies to all
        // ancestors.
        let fork_point = about.fork_point.into_iter().chain(end.fork_point).min();
        forks.push((origin, ForkCutoff { time: about.started_at, fork_point }));
    }
    forks.iter().rev().try_for_each(|(fork, end)| conversation.read(archive, &fork.key, turns, *end))?;

    let mut children = Vec::new();
    let mut delegated = Vec::new();
    for row in index.family(place.row)?.into_iter().skip(1) {
        let child = index.session(row)?;
        if conversation.rewound.iter().any(|span| span.contains(&child.started_at)) {
            continue;
        }
        let mut child_conversation = Conversation { files: conversation.files, ..Conversation::default() };
        // A read error is ignored, because the indexer has already reported that session.
        index
            .place(row)?
            .map(|place| child_conversation.read(archive, &place.key, Turns::All, ForkCutoff::default()));
        conversation.files = child_conversation.files;
        delegated.extend(
            child_conversation
                .latest
                .into_iter()
                .filter(|entry| entry.call.as_ref().is_some_and(|call| call.is_command)),
        );
        delegated.drain(..delegated.len().saturating_sub(MAX_FILES));
        children.push(child);
    }
    let within = |file: String| {
        let inside = session.cwd.as_ref().and_then(|cwd| Path::new(&file).strip_prefix(cwd).ok());
        inside.map_or(file.clone(), |inside| inside.to_string_lossy().into())
    };
    let files = Vec::from_iter(conversation.files.into_iter().map(within).collect::<BTreeSet<_>>());
    let entries = conversation.first.into_iter().chain(conversation.latest).collect();
    let transcript =
        Transcript { session, entries, omitted: conversation.omitted, files, children, delegated };
    Ok((transcript, conversation.work))
}

/// Reads a session and its subagents, in the order of time. It does not wait for the index, whose first pass
/// is slow.
pub fn read_without_index(archive: &dyn Archive, session: &str) -> Result<Vec<Entry>> {
    let mut listing = Listing::default();
    archive.list(&mut listing)?;
    let (own, others): (Vec<_>, Vec<_>) =
        listing.sessions.iter().partition(|listed| listed.key.contains(session));
    let read = |key: &str| {
        let mut conversation = Conversation::default();
        conversation.read(archive, key, Turns::Current, ForkCutoff::default()).map(|()| conversation)
    };
    let mut entries = Vec::new();
    let mut rewound = Vec::new();
    for listed in own {
        let conversation = read(&listed.key)?;
        entries.extend(conversation.latest);
        rewound.extend(conversation.rewound);
    }
    // Only a session that changed after this one began can be its subagent.
    let began = entries.iter().filter_map(|entry| entry.at).min();
    let mut candidates = Vec::from_iter(
        others
            .into_iter()
            .filter(|listed| began.is_some_and(|began| listed.modified >= began))
            .filter_map(|listed| Some((&listed.key, archive.parent(&listed.key)?))),
    );
    let mut family = vec![session];
    while let Some(position) =
        candidates.iter().position(|(_, parent)| family.iter().any(|key| key.contains(parent)))
    {
        let (key, _) = candidates.swap_remove(position);
        let latest = read(key)?.latest;
        let started = latest.front().and_then(|entry| entry.at);
        if !started.is_some_and(|at| rewound.iter().any(|span| span.contains(&at))) {
            family.push(key);
            entries.extend(latest.into_iter().filter(|entry| entry.call.is_some()));
        }
    }
    entries.sort_by_key(|entry| entry.at);
    Ok(entries)
}

#[cfg(test)]
mod tests {
    use bridgeview_providers::SessionStore;
    use serde_json::json;

    use super::*;

    #[test]
    fn the_commands_of_a_sessions_subagents_are_read_with_it() {
        let home = tempfile::tempdir().unwrap();
        std::fs::create_dir(home.path().join("sessions")).unwrap();
        let threads =
            [("main", None), ("child", Some("main")), ("nested", Some("child")), ("other", Some("x-y"))];
        for (second, (id, parent)) in threads.into_iter().enumerate() {
            let at = format!("2026-03-01T10:00:0{second}Z");
            let meta = json!({ "id": id, "parent_thread_id": parent });
            let arguments = json!({ "cmd": format!("test {id}") }).to_string();
            let call = json!({ "type": "function_call", "name": "exec_command", "call_id": id, "arguments": arguments });
            let lines = [("session_meta", meta), ("response_item", call)].map(|(kind, payload)| {
                format!("{}\n", json!({ "timestamp": at, "type": kind, "payload": payload }))
            });
            std::fs::write(home.path().join(format!("sessions/rollout-{id}.jsonl")), lines.concat()).unwrap();
        }
        let store = SessionStore { kind: "codex".into(), root: home.path().to_string_lossy().into() };
        let entries = read_without_index(&*store.open().unwrap(), "main").unwrap();
        assert_eq!(
            Vec::from_iter(entries.iter().map(|entry| &entry.text)),
            ["test main", "test child", "test nested"]
        );
    }
}
