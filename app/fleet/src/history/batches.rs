//! Carries what the indexer has read to the thread that writes it, one transaction at a time.

use std::io::Write;
use std::sync::mpsc::{Receiver, SyncSender};
use std::time::{Duration, Instant};

use anyhow::Result;
use bridgeview_store::history::{Extract, Index, Reading};
use jiff::Timestamp;

/// The first batch is short, so that sessions appear quickly. Later batches are longer, because each adds a
/// segment to the word index.
const FIRST_BATCH_DURATION: Duration = Duration::from_millis(50);
const MAX_BATCH_DURATION: Duration = Duration::from_secs(1);
pub const MAX_BATCH_BYTES: usize = 16 << 20;

/// A session, or a part of a large one.
pub struct SessionPart {
    pub store: String,
    pub kind: String,
    pub key: String,
    /// When it was made and last modified.
    pub times: [Timestamp; 2],
    /// The row of an earlier reading that no longer holds.
    pub replaces: Option<i64>,
    pub extract: Extract,
    /// Only the last part has it. Until then the session has no stamp, so an interrupted pass reads it anew.
    pub end: Option<SessionEnd>,
}

pub struct SessionEnd {
    pub stamp: String,
    pub reading: Reading,
    pub project: Option<String>,
}

pub struct Outbox {
    sender: SyncSender<Vec<SessionPart>>,
    parts: Vec<SessionPart>,
    bytes: usize,
    began: Instant,
    duration: Duration,
    /// The writer has failed.
    pub is_closed: bool,
}

impl Outbox {
    pub fn new(sender: SyncSender<Vec<SessionPart>>) -> Self {
        Self {
            sender,
            parts: Vec::new(),
            bytes: 0,
            began: Instant::now(),
            duration: FIRST_BATCH_DURATION,
            is_closed: false,
        }
    }

    pub fn push(&mut self, part: SessionPart) {
        self.bytes += part.extract.bytes();
        self.parts.push(part);
        if self.bytes >= MAX_BATCH_BYTES || self.began.elapsed() >= self.duration {
            self.send();
        }
    }

    pub fn finish(mut self) {
        if !self.parts.is_empty() {
            self.send();
        }
    }

    fn send(&mut self) {
        self.is_closed = self.sender.send(std::mem::take(&mut self.parts)).is_err();
        self.bytes = 0;
        self.began = Instant::now();
        self.duration = (self.duration * 2).min(MAX_BATCH_DURATION);
    }
}

/// Before each batch, prints how many sessions are done, and of how many.
pub fn write_batches(index: &Index, batches: Receiver<Vec<SessionPart>>, total: usize) -> Result<()> {
    let mut done = 0;
    while done < total {
        // This write fails if the supervisor has exited, and the next pass resumes from here.
        writeln!(std::io::stdout(), "{done} {total}")?;
        let parts = batches.recv()?;
        done += parts.iter().filter(|part| part.end.is_some()).count();
        index.batch(|| parts.into_iter().try_for_each(|part| write(index, part)))?;
    }
    Ok(())
}

fn write(index: &Index, part: SessionPart) -> Result<()> {
    part.replaces.map(|row| index.forget(row)).transpose()?;
    let mut writer = index.writer(&part.store, &part.kind, &part.key, part.times)?;
    writer.add(part.extract)?;
    if let Some(end) = part.end {
        writer.finish(&end.stamp, &end.reading, end.project.as_deref())?;
    }
    Ok(())
}
