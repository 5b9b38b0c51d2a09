//! Runs services on a fake clock and a database in memory. A job runs only if the test says so.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bridgeview_api::config::Config;
use bridgeview_api::{Build, Home};
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{Actor, Agent, AgentId, AgentRecord, EventKind, NewTask, Source, Store, TaskId};

use super::jobs::StartedJob;
use super::{Caller, Clock, Context, Engine, Handler, JobKind, Services};

pub const PROJECT: &str = "/nowhere/shop";

pub struct Rig {
    pub cx: Context,
    engine: Engine,
    jobs: Vec<StartedJob>,
    _home: tempfile::TempDir,
}

impl Rig {
    pub fn new(services: Services) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path().into());
        home.create().unwrap();
        let store = Store::in_memory().unwrap();
        store.add_project(&PROJECT.into()).unwrap();
        let engine =
            Engine::new(store, home, Build("test".into()), Clock::fake(), Arc::new(drop), services).unwrap();
        let mut rig = Self { cx: engine.context().clone(), engine, jobs: Vec::new(), _home: folder };
        rig.turn(|_| Ok(()));
        rig
    }

    pub fn turn(&mut self, input: impl FnOnce(&Context) -> Result<()>) {
        self.engine.turn(|cx| input(cx).unwrap());
        self.jobs.extend(self.engine.take_jobs());
    }

    pub fn configure(&mut self, text: &str) {
        std::fs::write(self.cx.home.config(), text).unwrap();
        self.turn(|cx| Config::load(cx.home.config()).map(|config| cx.set_config(config)));
    }

    /// Gives them a full round, as at the start.
    pub fn restart_services(&mut self) {
        self.turn(|cx| {
            cx.retry_on_error(Err(anyhow::anyhow!("restart")));
            Ok(())
        });
        self.advance(Duration::from_secs(1));
    }

    pub fn files_changed(&mut self) {
        self.engine.files_changed(None);
        self.turn(|_| Ok(()));
    }

    /// Takes a turn at each deadline on the way.
    pub fn advance(&mut self, by: Duration) {
        let end = self.cx.now() + by;
        while let Some(at) = self.engine.deadline().filter(|at| *at <= end) {
            self.cx.clock.advance(at.saturating_duration_since(self.cx.now()));
            self.turn(|_| Ok(()));
        }
        self.cx.clock.advance(end - self.cx.now());
    }

    pub fn is_quiet(&self) -> bool {
        self.engine.deadline().is_none()
    }

    /// How many jobs of this kind have started and not ended.
    pub fn running(&self, kind: JobKind) -> usize {
        self.jobs.iter().filter(|job| job.kind == kind).count()
    }

    fn take_job(&mut self, kind: JobKind) -> StartedJob {
        let place = self.jobs.iter().position(|job| job.kind == kind);
        self.jobs.remove(place.unwrap_or_else(|| panic!("no {kind:?} job runs")))
    }

    /// Ends the oldest job of this kind with this result, in place of its own.
    pub fn finish<T: Send + 'static>(&mut self, kind: JobKind, result: Result<T>) {
        let id = self.take_job(kind).id;
        self.engine.finish_job(id, result.map(|value| Box::new(value) as _));
        self.jobs.extend(self.engine.take_jobs());
    }

    /// Lets the oldest job of this kind do its work.
    pub fn work(&mut self, kind: JobKind) {
        let job = self.take_job(kind);
        self.engine.finish_job(job.id, (job.work)());
        self.jobs.extend(self.engine.take_jobs());
    }

    /// Sends it as the user. The reply is there once the handler has returned.
    pub fn request<R: Handler + 'static>(&mut self, request: R) -> Rc<RefCell<Option<Result<R::Reply>>>> {
        let reply = Rc::new(RefCell::new(None));
        let slot = reply.clone();
        self.turn(|cx| {
            cx.spawn_as(Actor::User, async move |cx| {
                slot.replace(Some(request.handle(cx, Caller::default()).await));
                Ok(())
            });
            Ok(())
        });
        reply
    }

    /// An `exec` agent that has been launched, with these facts applied.
    pub fn agent(&mut self, facts: &[Fact]) -> AgentId {
        let new = self.cx.store.new_agent(None).unwrap();
        let mut agent = AgentRecord {
            kind: "exec".into(),
            project: PROJECT.into(),
            cwd: PROJECT.into(),
            launch: 1,
            ..new
        };
        [Fact::Launched]
            .iter()
            .chain(facts)
            .for_each(|fact| agent.life.apply(fact, Source::Signal, self.cx.clock.time()));
        self.turn(|cx| {
            cx.store.save_agent(&agent)?;
            Ok(cx.store.sync_decisions(&agent.id, &agent.life.open_requests(), cx.clock.time())?)
        });
        agent.id
    }

    pub fn task(&mut self, new: NewTask) -> TaskId {
        let store = &self.cx.store;
        let task = store.acting_as(Actor::User, || {
            store.add_task(&PROJECT.into(), &NewTask { title: "Task".into(), ..new })
        });
        self.turn(|_| Ok(()));
        task.unwrap().id
    }

    pub fn view(&self, id: &AgentId) -> Agent {
        self.cx.board().agent(id).unwrap().clone()
    }

    pub fn count_events(&self, kind: &EventKind) -> usize {
        self.cx.store.events_after(0, u32::MAX).unwrap().iter().filter(|event| event.kind == *kind).count()
    }
}
