//! `bridgeview index`: brings the index up to date, newest sessions first, and exits.
//!
//! The indexer is a separate, low-priority process, so that no session store can slow or crash the
//! supervisor.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bridgeview_api::{Home, Location};
use bridgeview_providers::SessionStore;
use bridgeview_providers::history::archive::{Archive, ListedSession, Listing, Reader};
use bridgeview_providers::history::lines;
use bridgeview_store::history::{Index, Reading};
use serde::{Deserialize, Serialize};

const NICENESS: i32 = 10;
/// The first batch is short, so that sessions appear quickly. Later batches are longer, because each costs a
/// merge.
const FIRST_BATCH_DURATION: Duration = Duration::from_millis(100);
const MAX_BATCH_DURATION: Duration = Duration::from_secs(1);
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
    /// This version of the readers indexed the session, so reading can resume where it stopped.
    is_resumable: bool,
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
                    let is_resumable =
                        earlier.as_ref().is_some_and(|(_, stamp)| stamp.starts_with(READER_VERSION));
                    pending.push(PendingSession {
                        store: position,
                        listed,
                        row: earlier.map(|(row, _)| row),
                        is_resumable,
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
    let mut batch = FIRST_BATCH_DURATION;
    while !pending.is_empty() {
        // This write fails if the supervisor has exited, and the next pass resumes from here.
        writeln!(std::io::stdout(), "{} {total}", total - pending.len())?;
        let end = Instant::now() + batch;
        index.batch(|| {
            while let Some(session) = pending.pop_if(|_| Instant::now() < end) {
                index_session(&index, &mut stores[session.store], session, &mut job.projects)?;
            }
            anyhow::Ok(())
        })?;
        batch = (batch * 2).min(MAX_BATCH_DURATION);
    }
    index.batch(|| {
        stores
            .iter()
            .try_for_each(|store| Ok(index.set_problems(&store.source.store(), &problem_messages(store))?))
    })
}

fn index_session(
    index: &Index,
    store: &mut OpenStore,
    PendingSession { listed, row, is_resumable, .. }: PendingSession,
    projects: &mut HashMap<String, String>,
) -> Result<()> {
    let mut reading = row.map(|row| index.reading(row)).transpose()?.unwrap_or_default();
    if !is_resumable || !lines::has_only_grown(Path::new(&listed.key), &reading) {
        row.map(|row| index.forget(row)).transpose()?;
        reading = Reading::default();
    }
    let mut writer = index.writer(
        &store.source.store(),
        listed.kind.as_ref().unwrap_or(&store.source.kind),
        &listed.key,
        [listed.made.unwrap_or(listed.modified), listed.modified],
    )?;
    let mut written = Ok(());
    let mut sink = |record| {
        if written.is_ok() {
            written = writer.take(record);
        }
    };
    let read = store.archive.read(&listed.key, &mut Reader { reading: &mut reading, sink: &mut sink });
    written?;
    if let Err(error) = &read {
        // The session is read again in each pass, so the problem is reported for as long as it lasts.
        store.problems.push(format!("{}: {error:#}", listed.key));
    }
    reading.about.title = listed.title.or(reading.about.title);
    let project = reading.about.cwd.clone().map(|cwd| {
        projects.entry(cwd).or_insert_with_key(|cwd| {
            Location::of(Path::new(cwd)).map_or(cwd.clone(), |found| found.project.to_string())
        })
    });
    let stamp = [READER_VERSION, if read.is_ok() { listed.stamp.as_str() } else { "" }].concat();
    Ok(writer.finish(&stamp, &reading, project.map(|project| project.as_str()))?)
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
