//! `bridgeview index`: brings the index up to date, newest sessions first, and exits.
//!
//! It is a process of its own, with a low priority, so that no store can slow or end the supervisor.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bridgeview_store::history::{Index, Reading};
use serde::{Deserialize, Serialize};

use super::archive::{Archive, Listed, Listing, Reader};
use super::{Source, lines};
use crate::{Home, Location, providers};

const NICENESS: i32 = 10;
/// The first sessions show at once. Later batches are longer, because each costs a merge.
const FIRST_BATCH: Duration = Duration::from_millis(100);
const LONGEST_BATCH: Duration = Duration::from_secs(1);
const MOST_PROBLEMS: usize = 5;
/// Starts each stamp. Change it when the readers change, and every session is read again from its start.
const READER_VERSION: &str = "v2 ";

#[derive(Serialize, Deserialize)]
pub(super) struct Job {
    pub sources: Vec<Source>,
    /// The project of each agent's folder, which may be a worktree that is gone.
    pub projects: HashMap<String, String>,
}

struct Shelf {
    source: Source,
    archive: Box<dyn Archive>,
    problems: Vec<String>,
}

struct Due {
    shelf: usize,
    listed: Listed,
    row: Option<i64>,
    /// The index has it from this version of the readers, so they can go on from where they ended.
    is_resumable: bool,
}

/// The job comes on stdin. Each line of stdout is how many sessions are done, and of how many.
pub fn run() -> Result<()> {
    let _ = rustix::process::nice(NICENESS);
    let (home, mut job) = (Home::locate()?, serde_json::from_reader(std::io::stdin().lock())?);
    let turn = File::create(home.index().with_extension("lock"))?;
    turn.lock()?;
    match update(&home, &mut job) {
        Err(error) if is_damage(&error) => discard(&home).and_then(|()| update(&home, &mut job)),
        result => result,
    }
}

pub(super) fn is_damage(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(Index::is_damage)
}

pub(super) fn discard(home: &Home) -> Result<()> {
    let _ = ["db-wal", "db-shm"].map(|log| std::fs::remove_file(home.index().with_extension(log)));
    std::fs::remove_file(home.index()).context("cannot remove the damaged index")
}

fn update(home: &Home, job: &mut Job) -> Result<()> {
    let index = Index::open(&home.index())?;
    let open = |source: &Source| {
        Some(Shelf { source: source.clone(), archive: source.open()?, problems: Vec::new() })
    };
    let (mut shelves, mut due, mut gone) =
        (Vec::from_iter(job.sources.iter().filter_map(open)), Vec::new(), Vec::new());
    for (place, shelf) in shelves.iter_mut().enumerate() {
        let (mut listing, mut known) = (Listing::default(), index.stamps(&shelf.source.store())?);
        let failure = shelf.archive.list(&mut listing).err();
        shelf.problems =
            listing.problems.into_iter().chain(failure.map(|error| format!("{error:#}"))).collect();
        for listed in listing.sessions {
            match known.remove(&listed.key) {
                Some((_, stamp)) if stamp.strip_prefix(READER_VERSION) == Some(listed.stamp.as_str()) => {}
                earlier => {
                    let is_resumable =
                        earlier.as_ref().is_some_and(|(_, stamp)| stamp.starts_with(READER_VERSION));
                    due.push(Due { shelf: place, listed, row: earlier.map(|(row, _)| row), is_resumable });
                }
            }
        }
        // What could not be listed may well be there still.
        gone.extend(known.into_values().map(|(row, _)| row).filter(|_| shelf.problems.is_empty()));
    }
    due.sort_by_key(|due| due.listed.modified);
    if !gone.is_empty() {
        index.batch(|| gone.iter().try_for_each(|row| index.forget(*row)))?;
    }
    let (total, mut batch) = (due.len(), FIRST_BATCH);
    while !due.is_empty() {
        // With the supervisor gone this fails, and the next pass goes on from here.
        writeln!(std::io::stdout(), "{} {total}", total - due.len())?;
        let end = Instant::now() + batch;
        index.batch(|| {
            while let Some(due) = due.pop_if(|_| Instant::now() < end) {
                take_in(&index, &mut shelves[due.shelf], due, &mut job.projects)?;
            }
            anyhow::Ok(())
        })?;
        batch = (batch * 2).min(LONGEST_BATCH);
    }
    index.batch(|| {
        shelves.iter().try_for_each(|shelf| Ok(index.set_problems(&shelf.source.store(), &summed_up(shelf))?))
    })
}

fn take_in(
    index: &Index,
    shelf: &mut Shelf,
    Due { listed, row, is_resumable, .. }: Due,
    projects: &mut HashMap<String, String>,
) -> Result<()> {
    let mut reading = row.map(|row| index.reading(row)).transpose()?.unwrap_or_default();
    if !is_resumable || !lines::has_only_grown(Path::new(&listed.key), &reading) {
        row.map(|row| index.forget(row)).transpose()?;
        reading = Reading::default();
    }
    let mut writer = index.writer(
        &shelf.source.store(),
        &shelf.source.kind,
        &listed.key,
        [listed.made.unwrap_or(listed.modified), listed.modified],
    )?;
    let mut written = Ok(());
    let mut sink = |record| {
        if written.is_ok() {
            written = writer.take(record);
        }
    };
    let read = shelf.archive.read(&listed.key, &mut Reader { reading: &mut reading, sink: &mut sink });
    written?;
    if let Err(error) = &read {
        // It is read again in each pass, and so is reported for as long as it fails.
        shelf.problems.push(format!("{}: {error:#}", listed.key));
    }
    reading.about.title = listed.title.or(reading.about.title);
    let project = reading.about.cwd.clone().map(|cwd| {
        projects
            .entry(cwd)
            .or_insert_with_key(|cwd| Location::of(Path::new(cwd)).map_or(cwd.clone(), |found| found.project))
    });
    let stamp = [READER_VERSION, if read.is_ok() { listed.stamp.as_str() } else { "" }].concat();
    Ok(writer.finish(&stamp, &reading, project.map(|project| project.as_str()))?)
}

fn summed_up(shelf: &Shelf) -> Vec<String> {
    let label = providers::describe(&shelf.source.kind).label;
    let more = shelf.problems.len().checked_sub(MOST_PROBLEMS).filter(|more| *more > 0);
    let causes = shelf
        .problems
        .iter()
        .take(MOST_PROBLEMS)
        .cloned()
        .chain(more.map(|more| format!("{more} more files")));
    causes.map(|cause| format!("Cannot read {label} sessions: {cause}")).collect()
}
