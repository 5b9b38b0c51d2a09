//! The supervisor's access to the history index. Every call blocks.

use std::collections::{BTreeSet, HashMap};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bridgeview_api::{Home, PathWatcher};
use bridgeview_providers::SessionStore;
use bridgeview_store::history::{Index, Place, Query, SearchResults, Session, Transcript};

use super::indexer::{self, Job};
use super::transcript::{self, Turns};
use super::work::Work;

/// The minimum time between passes while the stores are not watched. Without it, the end of each pass would
/// make the window request the next.
const UNWATCHED_REFRESH_INTERVAL: Duration = Duration::from_secs(30);

pub enum Progress {
    /// A store has changed since it was indexed.
    Outdated,
    Indexed {
        done: usize,
        total: usize,
    },
    Finished,
}

/// All that a handoff needs of one session.
#[derive(Default)]
pub struct SessionState {
    pub transcript: Transcript,
    pub work: Work,
    /// The transcript's file, or its database and how to read it.
    pub location: String,
}

type OnProgress = Arc<dyn Fn(Progress) + Send + Sync>;

pub struct HistoryService {
    home: Home,
    binary: PathBuf,
    /// This lock is held for a whole pass. It guards the watcher, and every store that a client has asked
    /// about.
    pass_lock: Mutex<(PathWatcher, BTreeSet<SessionStore>)>,
    /// The stores that have not changed since a pass over them began.
    current: Arc<Mutex<BTreeSet<SessionStore>>>,
    /// When the last pass ended, and whether later changes will be reported. After a failed pass they are
    /// not.
    last_pass: Mutex<Option<(Instant, bool)>>,
    on_progress: OnProgress,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl HistoryService {
    pub fn new(home: Home, binary: PathBuf, on_progress: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        let current: Arc<Mutex<BTreeSet<SessionStore>>> = Arc::default();
        let on_progress: OnProgress = Arc::new(on_progress);
        let outdated = current.clone();
        let notify = on_progress.clone();
        let watcher = PathWatcher::new(move |_| {
            if !std::mem::take(&mut *lock(&outdated)).is_empty() {
                notify(Progress::Outdated);
            }
        });
        Self {
            home,
            binary,
            pass_lock: Mutex::new((watcher, BTreeSet::new())),
            current,
            last_pass: Mutex::default(),
            on_progress,
        }
    }

    fn run_indexer(&self, job: &Job) -> Result<()> {
        let mut indexer = Command::new(&self.binary)
            .arg("index")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        indexer.stdin.take().map(|mut stdin| stdin.write_all(&serde_json::to_vec(job)?)).transpose()?;
        for line in indexer.stdout.take().into_iter().flat_map(|stdout| BufReader::new(stdout).lines()) {
            if let Some((Ok(done), Ok(total))) =
                line?.split_once(' ').map(|(done, total)| (done.parse(), total.parse()))
            {
                (self.on_progress)(Progress::Indexed { done, total });
            }
        }
        let output = indexer.wait_with_output()?;
        let cause = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "{} ({})",
            cause.trim().trim_start_matches("bridgeview: "),
            output.status
        );
        Ok(())
    }
}

/// One client's view: the stores that its environment names.
#[derive(Clone)]
pub struct HistoryReader {
    pub service: Arc<HistoryService>,
    pub stores: Vec<SessionStore>,
    /// The project of each folder.
    pub projects: HashMap<String, String>,
}

impl HistoryReader {
    /// Returns once the index is current.
    pub fn refresh(&self) -> Result<()> {
        self.run_pass(&mut lock(&self.service.pass_lock))
    }

    /// Does nothing if a pass is under way. The end of that pass is reported, and clients can ask again then.
    pub fn refresh_unless_busy(&self) -> Result<()> {
        if lock(&self.service.last_pass)
            .is_some_and(|(at, is_watched)| !is_watched && at.elapsed() < UNWATCHED_REFRESH_INTERVAL)
        {
            return Ok(());
        }
        self.service.pass_lock.try_lock().map_or(Ok(()), |mut pass_lock| self.run_pass(&mut pass_lock))
    }

    fn run_pass(&self, (watcher, known): &mut (PathWatcher, BTreeSet<SessionStore>)) -> Result<()> {
        let service = &self.service;
        if self.stores.iter().all(|source| lock(&service.current).contains(source))
            && service.home.index().exists()
        {
            return Ok(());
        }
        known.extend(self.stores.clone());
        let is_watched = watcher
            .follow(
                known.iter().filter_map(SessionStore::open).flat_map(|archive| archive.contents()).collect(),
            )
            .is_ok()
            && PathWatcher::SEES_OPEN_FILES;
        lock(&service.current).extend(self.stores.iter().filter(|_| is_watched).cloned());
        let indexed =
            service.run_indexer(&Job { sources: self.stores.clone(), projects: self.projects.clone() });
        *lock(&service.last_pass) = Some((Instant::now(), is_watched && indexed.is_ok()));
        match &indexed {
            Ok(()) => (service.on_progress)(Progress::Finished),
            Err(_) => lock(&service.current).clear(),
        }
        indexed.context("cannot index the sessions")
    }

    /// Runs a query. A damaged index is rebuilt, and the query is retried.
    fn with_index<T>(&self, run_query: impl Fn(&Index, &[String]) -> Result<T>) -> Result<T> {
        let home = &self.service.home;
        let stores = Vec::from_iter(self.stores.iter().map(SessionStore::store));
        let attempt = || run_query(&Index::open(&home.index())?, &stores);
        let undamaged = || Some(attempt()).filter(|answer| !answer.as_ref().is_err_and(indexer::is_damage));
        undamaged().unwrap_or_else(|| {
            // The pass that held the lock may have rebuilt the index.
            let mut pass_lock = lock(&self.service.pass_lock);
            undamaged().unwrap_or_else(|| {
                lock(&self.service.current).clear();
                indexer::delete_index(home)?;
                self.run_pass(&mut pass_lock)?;
                attempt()
            })
        })
    }

    pub fn search(&self, query: &Query) -> Result<SearchResults> {
        let is_partial = lock(&self.service.last_pass).is_none();
        self.with_index(|index, stores| Ok(SearchResults { is_partial, ..index.search(stores, query)? }))
    }

    /// Finds a session. One that is already indexed does not wait for a pass that is under way.
    fn find<T>(&self, id: &str, then: impl Fn(&Index, Place) -> Result<T>) -> Result<T> {
        let lookup = || {
            self.with_index(|index, stores| {
                index.find(stores, id)?.map(|place| then(index, place)).transpose()
            })
        };
        // If the session is not found, the refresh below reports the failure.
        let _ = self.refresh_unless_busy();
        if let Some(found) = lookup()? {
            return Ok(found);
        }
        self.refresh()?;
        lookup()?
            .with_context(|| format!("there is no session {id:?}; `bridgeview history --all` lists them"))
    }

    /// Returns the session with its store and its key in that store.
    pub fn session(&self, id: &str) -> Result<(Session, Place)> {
        self.find(id, |index, place| Ok((index.session(place.row)?, place)))
    }

    pub fn transcript(&self, id: &str) -> Result<Transcript> {
        Ok(self.read(id, Turns::All)?.transcript)
    }

    /// Reads the session without the turns that the user rewound.
    pub fn current_state(&self, id: &str) -> Result<SessionState> {
        self.read(id, Turns::Current)
    }

    fn read(&self, id: &str, turns: Turns) -> Result<SessionState> {
        self.find(id, |index, place| {
            let source = self.stores.iter().find(|source| source.store() == place.store);
            let source = source.context("its store is gone")?;
            let archive = source.open().context("its store is gone")?;
            let location = match Path::new(&place.key).is_absolute() {
                true => place.key.clone(),
                false => format!("{} (`bridgeview transcript {}` prints it)", source.root, place.key),
            };
            let (transcript, work) = transcript::read(index, &*archive, place, turns)?;
            Ok(SessionState { transcript, work, location })
        })
    }
}
