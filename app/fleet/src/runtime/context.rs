//! What a service or a handler can reach: the store, the board, the time, and ways to ask for effects.

use std::any::{Any, TypeId};
use std::cell::{Cell, Ref, RefCell, RefMut};
use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use bridgeview_api::config::Config;
use bridgeview_api::{Build, Error, ErrorCode, Home};
use bridgeview_git::Cancel;
use bridgeview_store::history::Indexing;
use bridgeview_store::usage::UsageStatus;
use bridgeview_store::{Actor, Agent, AgentId, AgentRecord, Problem, Project, Store};
use futures::channel::oneshot;
use futures::executor::LocalSpawner;
use futures::task::LocalSpawnExt;

use super::board::{Annotations, Board, Unstored};
use super::jobs::{Jobs, Share};
use super::{Clock, Job, JobKind, Service, Services};

const MAX_PROBLEMS: usize = 20;

pub type Callback = Box<dyn FnOnce(&Context) + Send>;
/// Lets another thread, such as a file watcher's, have something run in a turn.
pub type Notifier = Arc<dyn Fn(Callback) + Send + Sync>;

pub(super) struct Condition {
    pub holds: Box<dyn Fn(&Context) -> bool>,
    pub deadline: Option<Instant>,
    pub wake: oneshot::Sender<bool>,
}

#[derive(Clone)]
pub struct Context(pub(super) Rc<Shared>);

pub struct Shared {
    pub store: Store,
    pub home: Home,
    pub build: Build,
    pub clock: Clock,
    pub notifier: Notifier,
    pub(super) services: Services,
    pub(super) spawner: LocalSpawner,
    pub(super) board: RefCell<Board>,
    pub(super) pending: Pending,
}

/// What services and handlers have asked for.
#[derive(Default)]
pub(super) struct Pending {
    /// The last configuration that parsed.
    pub config: RefCell<Rc<Config>>,
    pub unstored: RefCell<Unstored>,
    pub jobs: RefCell<Jobs>,
    pub conditions: RefCell<Vec<Condition>>,
    pub watches: RefCell<HashMap<TypeId, BTreeSet<PathBuf>>>,
    pub has_new_watches: Cell<bool>,
    pub has_failed: Cell<bool>,
    pub phase: Cell<Phase>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Phase {
    #[default]
    Running,
    Closing,
    Closed,
}

impl std::ops::Deref for Context {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Context {
    pub fn now(&self) -> Instant {
        self.clock.now()
    }

    pub fn config(&self) -> Rc<Config> {
        self.pending.config.borrow().clone()
    }

    pub fn set_config(&self, config: Config) {
        if *self.config() != config {
            self.pending.config.replace(config.into());
            self.pending.unstored.borrow_mut().has_new_config = true;
        }
    }

    pub fn takes_prompts(&self, kind: &str) -> bool {
        self.config().registry.describe(kind).takes_prompts
    }

    /// Not for the service whose method is running, which has itself already.
    pub fn service<S: Service>(&self) -> RefMut<'_, S> {
        self.services.get()
    }

    /// As of the start of this round. What was written since shows only in the store.
    pub fn board(&self) -> Ref<'_, Board> {
        self.board.borrow()
    }

    pub fn record(&self, id: &AgentId) -> Result<AgentRecord> {
        self.store.agent(id)?.ok_or_else(|| no_agent(id))
    }

    /// The agent as clients see it, once all that has been written is published.
    pub async fn view(&self, id: &AgentId) -> Result<Agent> {
        self.published().await;
        self.board().agent(id).cloned().ok_or_else(|| no_agent(id))
    }

    pub fn annotate(&self, id: &AgentId, change: impl FnOnce(&mut Annotations)) {
        let unstored = &mut *self.pending.unstored.borrow_mut();
        let annotations = unstored.annotations.entry(id.clone()).or_default();
        let before = annotations.clone();
        change(annotations);
        if *annotations != before {
            unstored.annotated.insert(id.clone());
        }
    }

    pub fn projects(&self) -> RefMut<'_, Vec<Project>> {
        RefMut::map(self.pending.unstored.borrow_mut(), |unstored| &mut unstored.projects)
    }

    pub fn indexing(&self) -> RefMut<'_, Indexing> {
        RefMut::map(self.pending.unstored.borrow_mut(), |unstored| &mut unstored.indexing)
    }

    pub fn usage(&self) -> RefMut<'_, UsageStatus> {
        RefMut::map(self.pending.unstored.borrow_mut(), |unstored| &mut unstored.usage)
    }

    pub fn problems(&self) -> RefMut<'_, Vec<Problem>> {
        RefMut::map(self.pending.unstored.borrow_mut(), |unstored| &mut unstored.problems)
    }

    /// For what went wrong with no client to tell. It is logged, and shown until the user dismisses it.
    pub fn report(&self, problem: String) {
        let mut problems = self.problems();
        if problems.iter().all(|known| known.as_str() != problem) {
            tracing::warn!("{problem}");
            problems.push(problem.into());
            let surplus = problems.len().saturating_sub(MAX_PROBLEMS);
            problems.drain(..surplus);
        }
    }

    /// Reports a failure. Shortly after, every service gets a full round of changes, to try again.
    pub fn retry_on_error(&self, result: Result<()>) {
        if let Err(error) = result {
            self.report(format!("{error:#}"));
            self.pending.has_failed.set(true);
        }
    }

    /// Replaces the paths for which this service's `files_changed` is called.
    pub fn watch<S: Service>(&self, paths: BTreeSet<PathBuf>) {
        self.pending.watches.borrow_mut().insert(TypeId::of::<S>(), paths);
        self.pending.has_new_watches.set(true);
    }

    /// Runs steps that wait for jobs in between. They act as the system, and start in this turn.
    pub fn spawn(&self, steps: impl AsyncFnOnce(&Context) -> Result<()> + 'static) {
        self.spawn_as(Actor::System, steps);
    }

    pub fn spawn_as(&self, actor: Actor, steps: impl AsyncFnOnce(&Context) -> Result<()> + 'static) {
        let cx = self.clone();
        let task = async move {
            let mut steps = pin!(steps(&cx));
            let as_actor = std::future::poll_fn(|waker| {
                cx.store.acting_as(actor.clone(), || steps.as_mut().poll(waker))
            });
            cx.retry_on_error(as_actor.await);
        };
        // It fails only once the engine has been dropped.
        let _ = self.spawner.spawn_local(task);
    }

    /// Runs `work` on another thread, once this turn has been published.
    pub fn run<T: Send + 'static>(
        &self,
        job: impl Into<Job>,
        work: impl FnOnce(&Cancel) -> Result<T> + Send + 'static,
    ) -> impl Future<Output = Result<T>> {
        self.submit(job.into(), work, None)
    }

    /// The same, but requests that wait behind a job with this key share one run.
    pub fn run_shared<T: Clone + Send + 'static>(
        &self,
        job: Job,
        work: impl FnOnce(&Cancel) -> Result<T> + Send + 'static,
    ) -> impl Future<Output = Result<T>> {
        let share: Share = |value| Box::new(value.downcast_ref::<T>().expect("one key has one type").clone());
        self.submit(job, work, Some(share))
    }

    /// For a query whose result may be large.
    pub async fn query<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let database = self.home.database();
        let actor = self.store.actor();
        let result = self.run(JobKind::Query, move |_| {
            let store = Store::open_read_only(&database)?;
            store.acting_as(actor, || read(&store))
        });
        result.await.inspect_err(|error| {
            error.downcast_ref().into_iter().for_each(|error| self.store.note_damage(error))
        })
    }

    fn submit<T: Send + 'static>(
        &self,
        job: Job,
        work: impl FnOnce(&Cancel) -> Result<T> + Send + 'static,
        share: Option<Share>,
    ) -> impl Future<Output = Result<T>> {
        let work = move |cancel: &Cancel| work(cancel).map(|value| Box::new(value) as Box<dyn Any + Send>);
        let output = self.pending.jobs.borrow_mut().submit(job, Box::new(work), share);
        async { Ok(*output.await??.downcast().expect("a job returns its own type")) }
    }

    /// `holds` is asked each time that a turn has published. Returns false if the time ran out first.
    pub async fn until(&self, timeout: Option<Duration>, holds: impl Fn(&Context) -> bool + 'static) -> bool {
        let (wake, woken) = oneshot::channel();
        let deadline = timeout.map(|timeout| self.now() + timeout);
        self.pending.conditions.borrow_mut().push(Condition { holds: Box::new(holds), deadline, wake });
        woken.await.unwrap_or(false)
    }

    /// Returns once services have reacted to all that has been written, and the board shows it.
    pub async fn published(&self) {
        self.until(None, |_| true).await;
    }

    /// Returns once all that has been committed would survive a power cut.
    pub async fn synced(&self) -> Result<()> {
        self.run_shared(JobKind::Sync.keyed("sync", "store"), |_| Ok(())).await
    }

    /// Whether a shutdown has begun, during which nothing new is started.
    pub fn is_closing(&self) -> bool {
        self.pending.phase.get() != Phase::Running
    }

    pub fn set_closing(&self, is_closing: bool) {
        self.pending.phase.set(if is_closing { Phase::Closing } else { Phase::Running });
    }

    /// The supervisor exits once this turn's replies are sent.
    pub fn close(&self) {
        self.pending.phase.set(Phase::Closed);
    }
}

fn no_agent(id: &AgentId) -> anyhow::Error {
    anyhow!(Error::new(ErrorCode::NotFound, format!("there is no agent {id}")))
}
