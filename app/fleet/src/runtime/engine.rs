//! One turn: ingest, handle one input, let services react to what was committed, and publish.

use std::any::TypeId;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use bridgeview_api::{Build, Home, PathWatcher, Update};
use bridgeview_store::Store;
use futures::executor::LocalPool;

use super::board::Board;
use super::context::{Pending, Phase, Shared};
use super::jobs::{JobId, Output, StartedJob};
use super::{Clock, Context, Notifier, Service, Services};

const RETRY_DELAY: Duration = Duration::from_secs(1);

pub struct Engine {
    cx: Context,
    tasks: LocalPool,
    /// When to give every service a full round. No timer runs before that, or a full disk would spin.
    full_round_at: Option<Instant>,
    updates: Vec<Update>,
}

impl Engine {
    pub fn new(
        store: Store,
        home: Home,
        build: Build,
        clock: Clock,
        notifier: Notifier,
        services: Services,
    ) -> Result<Self> {
        let tasks = LocalPool::new();
        let own_clock = clock.clone();
        let store = store.with_clock(move || own_clock.time());
        let board = Board::new(&store)?.into();
        let full_round_at = Some(clock.now());
        let shared = Shared {
            store,
            home,
            build,
            clock,
            notifier,
            services,
            spawner: tasks.spawner(),
            board,
            pending: Pending::default(),
        };
        Ok(Self { cx: Context(Rc::new(shared)), tasks, full_round_at, updates: Vec::new() })
    }

    pub fn context(&self) -> &Context {
        &self.cx
    }

    /// `input` sees all that happened before it, published.
    pub fn turn(&mut self, input: impl FnOnce(&Context)) {
        let now = self.cx.now();
        let is_full = self.full_round_at.take_if(|at| *at <= now).is_some();
        self.each_service(|cx, _, service| service.ingest(cx));
        self.settle(is_full);
        if is_full {
            self.each_service(|cx, _, service| service.files_changed(cx));
        }
        input(&self.cx);
        self.cx.pending.jobs.borrow_mut().time_out(now);
        if self.full_round_at.is_none() {
            self.each_service(|cx, _, service| match service.deadline() {
                Some(at) if at <= now => service.tick(cx),
                _ => Ok(()),
            });
        }
        self.settle(false);
        if self.cx.pending.has_failed.take() {
            self.full_round_at.get_or_insert(self.cx.now() + RETRY_DELAY);
        }
    }

    fn each_service(&self, call: impl Fn(&Context, TypeId, &mut dyn Service) -> Result<()>) {
        each_service(&self.cx, call);
    }

    fn settle(&mut self, mut is_full: bool) {
        let cx = self.cx.clone();
        loop {
            self.tasks.run_until_stalled();
            let refreshed = cx.board.borrow_mut().refresh(
                &cx.store,
                &cx.config().registry,
                &mut cx.pending.unstored.borrow_mut(),
                std::mem::take(&mut is_full),
            );
            match refreshed {
                Ok(Some(changes)) => self.each_service(|cx, _, service| service.react(cx, &changes)),
                settled => {
                    cx.retry_on_error(settled.map(drop));
                    let updates =
                        cx.board.borrow_mut().take_updates(&cx.store, &cx.pending.unstored.borrow());
                    cx.retry_on_error(updates.map(|updates| self.updates.extend(updates)));
                    if !self.wake_conditions() {
                        return;
                    }
                }
            }
        }
    }

    /// Returns whether any was woken.
    fn wake_conditions(&self) -> bool {
        let now = self.cx.now();
        let mut has_woken = false;
        for condition in
            self.cx.pending.conditions.take().into_iter().filter(|condition| !condition.wake.is_canceled())
        {
            let holds = (condition.holds)(&self.cx);
            if holds || condition.deadline.is_some_and(|at| at <= now) {
                has_woken |= condition.wake.send(holds).is_ok();
            } else {
                self.cx.pending.conditions.borrow_mut().push(condition);
            }
        }
        has_woken
    }

    pub fn finish_job(&mut self, id: JobId, output: Output) {
        self.turn(|cx| cx.pending.jobs.borrow_mut().finish(id, output));
    }

    /// None stands for any path.
    pub fn files_changed(&mut self, paths: Option<&BTreeSet<PathBuf>>) {
        let concerns = |target: &PathBuf| {
            paths.is_none_or(|paths| paths.iter().any(|path| PathWatcher::concerns(target, Path::new(path))))
        };
        self.turn(|cx| {
            each_service(cx, |cx, id, service| {
                let is_concerned =
                    cx.pending.watches.borrow().get(&id).is_some_and(|targets| targets.iter().any(concerns));
                if is_concerned { service.files_changed(cx) } else { Ok(()) }
            });
        });
    }

    pub fn take_updates(&mut self) -> Vec<Update> {
        std::mem::take(&mut self.updates)
    }

    pub fn take_jobs(&mut self) -> Vec<StartedJob> {
        self.cx.pending.jobs.borrow_mut().start_ready(self.cx.now())
    }

    /// All watched paths, if a service has set its own since the last call.
    pub fn take_watched_paths(&mut self) -> Option<BTreeSet<PathBuf>> {
        self.cx
            .pending
            .has_new_watches
            .take()
            .then(|| self.cx.pending.watches.borrow().values().flatten().cloned().collect())
    }

    /// When the next turn is due, if no input comes.
    pub fn deadline(&self) -> Option<Instant> {
        let of_services = || self.cx.services.each().filter_map(|(_, service)| service.deadline()).min();
        let of_conditions =
            self.cx.pending.conditions.borrow().iter().filter_map(|condition| condition.deadline).min();
        let of_jobs = self.cx.pending.jobs.borrow().deadline();
        [self.full_round_at.or_else(of_services), of_conditions, of_jobs].into_iter().flatten().min()
    }

    pub fn is_starting(&self) -> bool {
        self.cx.services.each().any(|(_, service)| service.is_starting())
    }

    pub fn is_busy(&self) -> bool {
        self.cx.pending.jobs.borrow().is_busy()
            || self.cx.services.each().any(|(_, service)| service.is_busy())
    }

    pub fn is_closed(&self) -> bool {
        self.cx.pending.phase.get() == Phase::Closed && !self.cx.pending.jobs.borrow().has_brief_jobs()
    }
}

/// One that fails holds no other up.
fn each_service(cx: &Context, call: impl Fn(&Context, TypeId, &mut dyn Service) -> Result<()>) {
    for (id, mut service) in cx.services.each() {
        cx.retry_on_error(call(cx, id, &mut **service));
    }
}
