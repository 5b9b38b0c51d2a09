//! One session's conversation, read from its store and kept within bounds.

use std::collections::{BTreeSet, VecDeque};
use std::path::Path;

use anyhow::{Context, Result};
use bridgeview_store::history::{Entry, Index, Place, Reading, Record, Role, Transcript};
use jiff::Timestamp;

use super::archive::{Archive, Reader};
use crate::text::abridged;

const MOST_ENTRIES: usize = 5000;
const MOST_BYTES: usize = 4 << 20;
const LONGEST_MESSAGE: usize = 32 << 10;
const MOST_FILES: usize = 1000;
const DEEPEST_FORK: usize = 16;

/// The first prompt, and the latest entries.
#[derive(Default)]
struct Conversation {
    first: Option<Entry>,
    latest: VecDeque<Entry>,
    bytes: usize,
    omitted: usize,
    files: BTreeSet<String>,
}

fn size(entry: &Entry) -> usize {
    entry.text.len() + entry.call.as_ref().map_or(0, |call| call.output.len())
}

impl Conversation {
    fn read(&mut self, archive: &dyn Archive, key: &str, until: Option<Timestamp>) -> Result<()> {
        let mut sink = |record| match record {
            Record::Entry(entry) if until.is_none() || entry.at <= until => self.add(entry),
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
            _ => {}
        };
        let read = archive.read(key, &mut Reader { reading: &mut Reading::default(), sink: &mut sink });
        read.with_context(|| format!("cannot read {key}"))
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

pub(super) fn read(index: &Index, archive: &dyn Archive, place: Place) -> Result<Transcript> {
    let (session, mut conversation) = (index.session(place.row)?, Conversation::default());
    let mut forks = vec![(place.clone(), None)];
    while let Some((fork, _)) = forks.last().filter(|_| forks.len() < DEEPEST_FORK) {
        let about = index.reading(fork.row)?.about;
        let origin = about
            .forked_from
            .filter(|_| about.inherits)
            .map(|id| index.find(std::slice::from_ref(&place.store), &id));
        let Some(origin) = origin.transpose()?.flatten() else { break };
        forks.push((origin, about.started_at));
    }
    forks.iter().rev().try_for_each(|(fork, until)| conversation.read(archive, &fork.key, *until))?;

    let (mut children, mut delegated) = (Vec::new(), Vec::new());
    for row in index.family(place.row)?.into_iter().skip(1) {
        let mut theirs = Conversation { files: conversation.files, ..Conversation::default() };
        // The index has reported one that cannot be read.
        index.place(row)?.map(|place| theirs.read(archive, &place.key, None));
        conversation.files = theirs.files;
        delegated.extend(
            theirs.latest.into_iter().filter(|entry| entry.call.as_ref().is_some_and(|call| call.is_command)),
        );
        delegated.drain(..delegated.len().saturating_sub(MOST_FILES));
        children.push(index.session(row)?);
    }
    let within = |file: String| {
        let inside = session.cwd.as_ref().and_then(|cwd| Path::new(&file).strip_prefix(cwd).ok());
        inside.map_or(file.clone(), |inside| inside.to_string_lossy().into())
    };
    let files = Vec::from_iter(conversation.files.into_iter().map(within).collect::<BTreeSet<_>>());
    let entries = conversation.first.into_iter().chain(conversation.latest).collect();
    Ok(Transcript { session, entries, omitted: conversation.omitted, files, children, delegated })
}
