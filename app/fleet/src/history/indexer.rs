//! `bridgeview index`: brings the index up to date, newest sessions first, and exits.
//!
//! The indexer is a separate, low-priority process, so that no session store can slow or crash the
//! supervisor. One thread reads the sessions while another writes the index.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::sync::mpsc;

use anyhow::{Context, Result};
use bridgeview_api::{Home, Location};
use bridgeview_providers::SessionStore;
use bridgeview_providers::history::archive::{Archive, ListedSession, Listing, Reader};
use bridgeview_providers::history::lines;
use bridgeview_store::history::{Extract, Index, Reading};
use serde::{Deserialize, Serialize};

use super::batches::{MAX_BATCH_BYTES, Outbox, SessionEnd, SessionPart, write_batches};

const NICENESS: i32 = 10;
const MAX_PROBLEMS: usize = 5;
/// The prefix of each stamp. Change it when the readers change, so that every session is read again from its
/// start.
const READER_VERSION: &str = "v2 ";

#[derive(Serialize, Deserialize)]
pub(super) struct Job {
    pub sources: Vec<SessionStore>,
    /// The project of each agent's folder, which may be a worktree that is gone.
    pub projects: HashMap<String, String>,
}

struct OpenStore {
    source: SessionStore,
    archive: Box<dyn Archive>,
    problems: Vec<String>,
}

struct PendingSession {
    store: usize,
    listed: ListedSession,
    row: Option<i64>,
    /// Where reading stopped, if this version of the readers indexed the session.
    reading: Option<Reading>,
}

/// The job comes on stdin. Each line of stdout is how many sessions are done, and of how many.
pub fn run() -> Result<()> {
    // Indexing also works at normal priority.
    let _ = rustix::process::nice(NICENESS);
    let home = Home::locate()?;
    let mut job = serde_json::from_reader(std::io::stdin().lock())?;
    let lock_file = File::create(home.index().with_extension("lock"))?;
    lock_file.lock()?;
    match update(&home, &mut job) {
        Err(error) if is_damage(&error) => delete_index(&home).and_then(|()| update(&home, &mut job)),
        result => result,
    }
}

pub(super) fn is_damage(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(Index::is_damage)
}

pub(super) fn delete_index(home: &Home) -> Result<()> {
    // These files may not exist, and SQLite discards a stale log when it creates a new database.
    let _ = ["db-wal", "db-shm"].map(|log| std::fs::remove_file(home.index().with_extension(log)));
    std::fs::remove_file(home.index()).context("cannot remove the damaged index")
}

fn update(home: &Home, job: &mut Job) -> Result<()> {
    let index = Index::open(&home.index())?;
    let open = |source: &SessionStore| {
        Some(OpenStore { source: source.clone(), archive: source.open()?, problems: Vec::new() })
    };
    let mut stores = Vec::from_iter(job.sources.iter().filter_map(open));
    let mut pending = Vec::new();
    let mut deleted = Vec::new();
    for (position, store) in stores.iter_mut().enumerate() {
        let mut listing = Listing::default();
        let mut known = index.stamps(&store.source.store())?;
        let failure = store.archive.list(&mut listing).err();
        store.problems =
            listing.problems.into_iter().chain(failure.map(|error| format!("{error:#}"))).collect();
        for listed in listing.sessions {
            match known.remove(&listed.key) {
                Some((_, stamp)) if stamp.strip_prefix(READER_VERSION) == Some(listed.stamp.as_str()) => {}
                earlier => {
                    let resumable = earlier.as_ref().filter(|(_, stamp)| stamp.starts_with(READER_VERSION));
                    pending.push(PendingSession {
                        store: position,
                        listed,
                        reading: resumable.map(|(row, _)| index.reading(*row)).transpose()?,
                        row: earlier.map(|(row, _)| row),
                    });
                }
            }
        }
        // If the listing had problems, a session that is missing from it may still exist.
        deleted.extend(known.into_values().map(|(row, _)| row).filter(|_| store.problems.is_empty()));
    }
    pending.sort_by_key(|session| session.listed.modified);
    if !deleted.is_empty() {
        index.batch(|| deleted.iter().try_for_each(|row| index.forget(*row)))?;
    }
    let total = pending.len();
    let (sender, batches) = mpsc::sync_channel(0);
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| write_batches(&Index::open(&home.index())?, batches, total));
        let mut outbox = Outbox::new(sender);
        while let Some(session) = pending.pop_if(|_| !outbox.is_closed) {
            read_session(&mut stores[session.store], session, &mut job.projects, &mut outbox);
        }
        outbox.finish();
        writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })?;
    index.batch(|| {
        stores
            .iter()
            .try_for_each(|store| Ok(index.set_problems(&store.source.store(), &problem_messages(store))?))
    })
}

fn read_session(
    store: &mut OpenStore,
    PendingSession { listed, row, reading, .. }: PendingSession,
    projects: &mut HashMap<String, String>,
    outbox: &mut Outbox,
) {
    let resumed = reading.filter(|reading| lines::has_only_grown(Path::new(&listed.key), reading));
    let mut replaces = row.filter(|_| resumed.is_none());
    let mut reading = resumed.unwrap_or_default();
    let mut part = |extract: &mut Extract, end| SessionPart {
        store: store.source.store(),
        kind: listed.kind.clone().unwrap_or(store.source.kind.clone()),
        key: listed.key.clone(),
        times: [listed.made.unwrap_or(listed.modified), listed.modified],
        replaces: replaces.take(),
        extract: extract.take(),
        end,
    };
    let mut extract = Extract::default();
    let mut sink = |record| {
        extract.push(record);
        if extract.bytes() >= MAX_BATCH_BYTES {
            outbox.push(part(&mut extract, None));
        }
    };
    let read = store.archive.read(&listed.key, &mut Reader { reading: &mut reading, sink: &mut sink });
    if let Err(error) = &read {
        // The session is read again in each pass, so the problem is reported for as long as it lasts.
        store.problems.push(format!("{}: {error:#}", listed.key));
    }
    reading.about.title = listed.title.clone().or(reading.about.title);
    let project = reading.about.cwd.clone().map(|cwd| {
        projects
            .entry(cwd)
            .or_insert_with_key(|cwd| {
                Location::of(Path::new(cwd)).map_or(cwd.clone(), |found| found.project.to_string())
            })
            .clone()
    });
    let stamp = [READER_VERSION, if read.is_ok() { listed.stamp.as_str() } else { "" }].concat();
    outbox.push(part(&mut extract, Some(SessionEnd { stamp, reading, project })));
}

fn problem_messages(store: &OpenStore) -> Vec<String> {
    let label = store.source.label();
    let more = store.problems.len().checked_sub(MAX_PROBLEMS).filter(|more| *more > 0);
    let causes = store
        .problems
        .iter()
        .take(MAX_PROBLEMS)
        .cloned()
        .chain(more.map(|more| format!("{more} more files")));
    causes.map(|cause| format!("Cannot read {label} sessions: {cause}")).collect()
}
