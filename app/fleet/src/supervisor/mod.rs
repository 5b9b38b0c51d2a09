//! The supervisor: the only writer of the store. It holds nothing that it cannot rebuild.

mod actors;
mod damage;
mod dispatch;
mod requests;

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use bridgeview_api::protocol::{self, Hello};
use bridgeview_api::{Build, Home};
use bridgeview_providers::SessionStore;
use bridgeview_store::{Error, Store};

use crate::projects::{self, Projects, Settings};
use crate::runtime::event_loop::EventLoop;
use crate::runtime::{Clock, Context, Engine, Services};
use crate::{agents, decisions, pull_requests, review, roles, runs, sessions, work};

const MAX_LOG_BYTES: u64 = 1 << 20;

/// The argument lists the stores of sessions that the client who started it has.
pub fn run(home: Home, arguments: &[String]) -> Result<()> {
    // It fails only for a process that leads a group already, as when a user has typed this command.
    let _ = rustix::process::setsid();
    let lock = File::create(home.lock())?;
    if lock.try_lock().is_err() {
        return Ok(());
    }
    log_to_stderr(home.log());
    roles::raise_file_limit();
    let stores = arguments.first().map(|list| serde_json::from_str(list)).transpose()?.unwrap_or_default();
    let damage = damage::take_note(&home);
    let result = serve(&home, stores, damage.clone());
    match result.as_ref().err().and_then(|error| error.downcast_ref()) {
        // Only once, or a replacement that is of no use would be replaced for ever.
        Some(cause @ Error::Damaged(_)) if damage.is_none() => Err(damage::replace_and_restart(&home, cause)),
        _ => result,
    }
}

fn services(stores: Vec<SessionStore>) -> Result<Services> {
    let services = Services::default()
        .with(agents::Recorder::from_environment()?)
        .with(Settings::default())
        .with(Projects);
    let services =
        sessions::register(agents::register(services), stores).with(review::EvidenceCollector::default());
    Ok(decisions::register(pull_requests::register(work::register(services)))
        .with(runs::Runs::default())
        .with(runs::RunSpending)
        .with(dispatch::Tokens::default()))
}

fn serve(home: &Home, stores: Vec<SessionStore>, damage: Option<String>) -> Result<()> {
    let store = Store::open(&home.database())
        .with_context(|| format!("cannot open {}", home.database().display()))?;
    store.track_changes()?;
    let build = Build::install(home)?;
    let event_loop = EventLoop::new(home, store.defer_syncs(&home.database())?)?;
    let engine = Engine::new(
        store,
        home.clone(),
        build.clone(),
        Clock::default(),
        event_loop.notifier(),
        services(stores)?,
    )?;
    recover(engine.context(), damage)?;
    let hello = Hello {
        protocol: protocol::VERSION,
        version: env!("CARGO_PKG_VERSION").into(),
        pid: std::process::id(),
        build,
    };
    event_loop.run(engine, &hello, dispatch::dispatch)
}

/// What must be done once, before the first turn.
fn recover(cx: &Context, damage: Option<String>) -> Result<()> {
    let was_damaged = damage.is_some();
    cx.problems().extend(damage.map(Into::into));
    Settings::reload(cx);
    agents::restore_lost_agents(cx, was_damaged)?;
    // On a full disk, what is stored can still be shown, and agents stopped.
    cx.retry_on_error(cx.build.link(&cx.home).map_err(Into::into));
    cx.retry_on_error(projects::join_worktree_projects(cx));
    cx.retry_on_error(review::import_layout_comments(cx));
    work::empty_trash(cx);
    let live = cx.store.agents()?.into_iter().filter(|agent| !agent.stage().is_settled());
    let in_use =
        live.filter(|agent| cx.home.pane(&agent.id, agent.launch).is_alive()).map(|agent| agent.build);
    cx.build.remove_unused(&cx.home, &Vec::from_iter(in_use));
    Ok(())
}

/// Stderr is the log, opened for appending. A full one replaces the one before it.
fn log_to_stderr(log: PathBuf) {
    let writer = move || {
        if log.metadata().is_ok_and(|file| file.len() > MAX_LOG_BYTES) {
            // There is nowhere to report a failure, and the log then goes on growing.
            let _ = std::fs::copy(&log, log.with_added_extension("old")).and_then(|_| File::create(&log));
        }
        std::io::stderr()
    };
    // Its own complaint about a full disk would panic.
    tracing_subscriber::fmt().with_writer(writer).log_internal_errors(false).init();
}
