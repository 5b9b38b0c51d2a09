//! One session's conversation, read from its store and kept within bounds.

use std::collections::{BTreeSet, VecDeque};
use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::{Context, Result};
use bridgeview_store::history::{Entry, Index, Place, Reading, Record, Role, Transcript};
use jiff::Timestamp;

use super::archive::{Archive, Reader};
use super::work::Work;
use crate::text::abridged;

const MOST_ENTRIES: usize = 5000;
const MOST_BYTES: usize = 4 << 20;
const LONGEST_MESSAGE: usize = 32 << 10;
const MOST_FILES: usize = 1000;
const DEEPEST_FORK: usize = 16;

#[derive(Clone, Copy)]
pub(super) enum Turns {
    /// As the store has them, so that the transcript shows all that a search finds.
    All,
    /// Without those that the user rewound.
    Current,
}

/// Where a fork left the session that it came from.
#[derive(Clone, Copy, Default)]
struct End {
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
    fn read(&mut self, archive: &dyn Archive, key: &str, turns: Turns, end: End) -> Result<()> {
        let mut is_past_end = false;
        let mut sink = |record: Record| {
            if let Record::Entry(entry) = &record {
                is_past_end = end.time.is_some() && entry.at > end.time;
            }
            // A call that the fork inherits may have ended after the fork began.
            if !is_past_end || matches!(record, Record::Outcome { .. }) {
                self.take(record);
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

    fn take(&mut self, record: Record) {
        self.work.take(&record);
        match record {
            Record::Entry(entry) => {
                self.is_in_rewound_turn = false;
                self.add(entry);
            }
            Record::Outcome { call: id, failed, output } => {
                let mut calls = self.latest.iter_mut().rev().filter_map(|entry| entry.call.as_mut());
                if let Some(call) = calls.find(|call| call.id == id).filter(|call| call.failed.is_none()) {
                    self.bytes += output.len();
                    (call.failed, call.output) = (Some(failed), output);
                    self.files.extend(
                        call.files.iter().filter(|_| !failed).take(MOST_FILES - self.files.len()).cloned(),
                    );
                }
            }
            Record::Rewound(at) => {
                let goes_on = std::mem::replace(&mut self.is_in_rewound_turn, true);
                let span = self.rewound.pop_if(|_| goes_on).unwrap_or(at..=at);
                self.rewound.push(at.min(*span.start())..=at.max(*span.end()));
            }
            Record::Spent { .. } | Record::Work { .. } => {}
        }
    }

    fn add(&mut self, entry: Entry) {
        let entry = Entry { text: abridged(&entry.text, LONGEST_MESSAGE).into(), ..entry };
        self.bytes += size(&entry);
        self.latest.push_back(entry);
        while self.latest.len() > MOST_ENTRIES || self.bytes > MOST_BYTES {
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
    let (session, mut conversation) = (index.session(place.row)?, Conversation::default());
    let mut forks = vec![(place.clone(), End::default())];
    while let Some((fork, end)) = forks.last().filter(|_| forks.len() < DEEPEST_FORK) {
        let about = index.reading(fork.row)?.about;
        let origin = match (&about.base_key, &about.forked_from) {
            (Some(key_part), _) => index.find_sibling(fork, key_part)?,
            (None, Some(id)) if about.inherits => index.find(std::slice::from_ref(&place.store), id)?,
            _ => None,
        };
        let Some(origin) = origin else { break };
        // Records are numbered on through a line of forks, so the earliest point holds for all before it.
        let fork_point = about.fork_point.into_iter().chain(end.fork_point).min();
        forks.push((origin, End { time: about.started_at, fork_point }));
    }
    forks.iter().rev().try_for_each(|(fork, end)| conversation.read(archive, &fork.key, turns, *end))?;

    let (mut children, mut delegated) = (Vec::new(), Vec::new());
    for row in index.family(place.row)?.into_iter().skip(1) {
        let child = index.session(row)?;
        if conversation.rewound.iter().any(|span| span.contains(&child.started_at)) {
            continue;
        }
        let mut theirs = Conversation { files: conversation.files, ..Conversation::default() };
        // The index has reported one that cannot be read.
        index.place(row)?.map(|place| theirs.read(archive, &place.key, Turns::All, End::default()));
        conversation.files = theirs.files;
        delegated.extend(
            theirs.latest.into_iter().filter(|entry| entry.call.as_ref().is_some_and(|call| call.is_command)),
        );
        delegated.drain(..delegated.len().saturating_sub(MOST_FILES));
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
