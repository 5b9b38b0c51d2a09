//! The supervisor's way to the index. All of it blocks.

use std::collections::{BTreeSet, HashMap};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bridgeview_store::history::{Findings, Index, Place, Query, Session, Transcript};

use super::indexer::{self, Job};
use super::transcript::{self, Turns};
use super::work::Work;
use super::{Lookout, Source};
use crate::Home;

/// Or the end of each pass would have the window ask for the next.
const UNFOLLOWED_PAUSE: Duration = Duration::from_secs(30);

pub(crate) enum Progress {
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
pub(crate) struct SessionState {
    pub transcript: Transcript,
    pub work: Work,
    /// The transcript's file, or its database and how to read it.
    pub location: String,
}

type Tell = Arc<dyn Fn(Progress) + Send + Sync>;

pub(crate) struct Library {
    home: Home,
    binary: PathBuf,
    /// Held for a whole pass. With it, all the stores that anybody has asked about.
    turn: Mutex<(Lookout, BTreeSet<Source>)>,
    /// Those that have not changed since a pass over them began.
    current: Arc<Mutex<BTreeSet<Source>>>,
    /// When the last pass ended, and whether later changes will be told. One that failed tells none.
    last_pass: Mutex<Option<(Instant, bool)>>,
    tell: Tell,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Library {
    pub fn new(home: Home, binary: PathBuf, tell: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        let (current, tell): (Arc<Mutex<BTreeSet<Source>>>, Tell) = (Arc::default(), Arc::new(tell));
        let (outdated, told) = (current.clone(), tell.clone());
        let lookout = Lookout::new(move || {
            if !std::mem::take(&mut *lock(&outdated)).is_empty() {
                told(Progress::Outdated);
            }
        });
        Self {
            home,
            binary,
            turn: Mutex::new((lookout, BTreeSet::new())),
            current,
            last_pass: Mutex::default(),
            tell,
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
                (self.tell)(Progress::Indexed { done, total });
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
pub(crate) struct Visitor {
    pub library: Arc<Library>,
    pub sources: Vec<Source>,
    /// By folder.
    pub projects: HashMap<String, String>,
}

impl Visitor {
    /// Returns once the index is current.
    pub fn refresh(&self) -> Result<()> {
        self.pass(&mut lock(&self.library.turn))
    }

    /// The end of a pass that is under way is told, and whoever cares asks again then.
    pub fn refresh_unless_busy(&self) -> Result<()> {
        if lock(&self.library.last_pass)
            .is_some_and(|(at, is_followed)| !is_followed && at.elapsed() < UNFOLLOWED_PAUSE)
        {
            return Ok(());
        }
        self.library.turn.try_lock().map_or(Ok(()), |mut turn| self.pass(&mut turn))
    }

    fn pass(&self, (lookout, known): &mut (Lookout, BTreeSet<Source>)) -> Result<()> {
        let library = &self.library;
        if self.sources.iter().all(|source| lock(&library.current).contains(source))
            && library.home.index().exists()
        {
            return Ok(());
        }
        known.extend(self.sources.clone());
        let is_followed = lookout
            .follow(known.iter().filter_map(Source::open).flat_map(|archive| archive.contents()).collect())
            && Lookout::SEES_OPEN_FILES;
        lock(&library.current).extend(self.sources.iter().filter(|_| is_followed).cloned());
        let indexed =
            library.run_indexer(&Job { sources: self.sources.clone(), projects: self.projects.clone() });
        *lock(&library.last_pass) = Some((Instant::now(), is_followed && indexed.is_ok()));
        match &indexed {
            Ok(()) => (library.tell)(Progress::Finished),
            Err(_) => lock(&library.current).clear(),
        }
        indexed.context("cannot index the sessions")
    }

    /// A damaged index is built again.
    fn ask<T>(&self, question: impl Fn(&Index, &[String]) -> Result<T>) -> Result<T> {
        let (home, stores) = (&self.library.home, Vec::from_iter(self.sources.iter().map(Source::store)));
        let ask = || question(&Index::open(&home.index())?, &stores);
        match ask() {
            Err(error) if indexer::is_damage(&error) => {
                lock(&self.library.current).clear();
                indexer::discard(home).and_then(|()| self.refresh()).and_then(|()| ask())
            }
            answer => answer,
        }
    }

    pub fn search(&self, query: &Query) -> Result<Findings> {
        let is_partial = lock(&self.library.last_pass).is_none();
        self.ask(|index, stores| Ok(Findings { is_partial, ..index.search(stores, query)? }))
    }

    /// One that is in the index already does not wait for a pass.
    fn find<T>(&self, id: &str, then: impl Fn(&Index, Place) -> Result<T>) -> Result<T> {
        let look =
            || self.ask(|index, stores| index.find(stores, id)?.map(|place| then(index, place)).transpose());
        let _ = self.refresh_unless_busy();
        if let Some(found) = look()? {
            return Ok(found);
        }
        self.refresh()?;
        look()?.with_context(|| format!("there is no session {id:?}; `bridgeview history --all` lists them"))
    }

    /// With its store, and its key in that.
    pub fn session(&self, id: &str) -> Result<(Session, Place)> {
        self.find(id, |index, place| Ok((index.session(place.row)?, place)))
    }

    pub fn transcript(&self, id: &str) -> Result<Transcript> {
        Ok(self.read(id, Turns::All)?.transcript)
    }

    /// Without the turns that the user rewound.
    pub fn current_state(&self, id: &str) -> Result<SessionState> {
        self.read(id, Turns::Current)
    }

    fn read(&self, id: &str, turns: Turns) -> Result<SessionState> {
        self.find(id, |index, place| {
            let source = self.sources.iter().find(|source| source.store() == place.store);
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
