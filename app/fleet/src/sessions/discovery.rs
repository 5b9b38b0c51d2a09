//! Puts sessions that are live in other terminals on the board, for as long as they are.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use bridgeview_api::PathWatcher;
use bridgeview_providers::history::external::{ExternalSession, KnownAgents};
use bridgeview_providers::{Observation, SessionStore};
use bridgeview_store::lifecycle::{Fact, Status};
use bridgeview_store::{AgentId, AgentRecord, EventKind, Source};
use bridgeview_terminal::Pids;
use jiff::Timestamp;

use super::tmux;
use crate::agents::external::{self, WITHOUT_HOOKS};
use crate::agents::observe::{observe, save_with};
use crate::runtime::{Changes, Context, JobKind, Service, Timers};

/// A busy CLI writes all the time.
const DEBOUNCE: Duration = Duration::from_millis(700);
/// For a turn whose end may go unrecorded, and for a store that cannot be watched.
const SLOW_POLL_INTERVAL: Duration = Duration::from_secs(60);
/// Where writes to open files raise no event.
const POLL_INTERVAL: Duration = Duration::from_secs(3);
/// A pane's helper, such as a server, may outlast it by this much.
const HELPER_EXIT_TIME: Duration = Duration::from_secs(10);

struct Followed {
    watcher: Arc<Mutex<PathWatcher>>,
    live: Vec<ExternalSession>,
}

#[derive(Default)]
pub struct Discovery {
    /// Those of the client that started the supervisor, until their first scan has ended.
    first: Vec<SessionStore>,
    has_begun: bool,
    /// Every store that a client has named.
    stores: BTreeMap<SessionStore, Followed>,
    scans: Timers<SessionStore>,
    applied: HashMap<AgentId, ExternalSession>,
    awaited_pids: HashSet<u32>,
}

#[derive(Clone)]
struct Scan {
    /// None if the store cannot be read. It then stays as it was known, and History reports it.
    live: Option<Vec<ExternalSession>>,
    is_watched: bool,
}

impl Service for Discovery {
    fn react(&mut self, cx: &Context, changes: &Changes) -> Result<()> {
        if !std::mem::replace(&mut self.has_begun, true) {
            let first = self.first.clone();
            cx.spawn(async move |cx| {
                let scanned = scan(cx, &first).await;
                cx.service::<Self>().first.clear();
                scanned
            });
        }
        // The CLI in a tmux session is shown by that session's pane, and by itself when it has none.
        let is_in_tmux = |entry: &std::rc::Rc<crate::runtime::Entry>| {
            entry.view.tmux.is_some() && entry.view.stage.is_settled()
        };
        if !changes.is_full && changes.agents.iter().any(is_in_tmux) {
            cx.spawn(async |cx| show(cx));
        }
        Ok(())
    }

    fn deadline(&self) -> Option<Instant> {
        self.scans.next()
    }

    fn tick(&mut self, cx: &Context) -> Result<()> {
        let due = self.scans.take_due(cx.now());
        cx.spawn(async move |cx| scan(cx, &due).await);
        Ok(())
    }

    /// Who a client is depends on which CLIs run in other terminals.
    fn is_starting(&self) -> bool {
        !self.first.is_empty()
    }
}

impl Discovery {
    pub fn new(first: Vec<SessionStore>) -> Self {
        Self { first, ..Self::default() }
    }

    pub fn live(&self) -> impl Iterator<Item = &ExternalSession> {
        self.stores.values().flat_map(|followed| &followed.live)
    }

    fn scan_within(&mut self, cx: &Context, store: &SessionStore, delay: Duration) {
        let at = cx.now() + delay;
        self.scans.set(store, Some(self.scans.get(store).map_or(at, |due| due.min(at))));
    }

    fn followed(&mut self, cx: &Context, store: &SessionStore) -> &mut Followed {
        let notifier = cx.notifier.clone();
        let own = store.clone();
        let on_change = move |_: Option<&_>| {
            let own = own.clone();
            notifier(Box::new(move |cx| cx.service::<Self>().scan_within(cx, &own, DEBOUNCE)))
        };
        let new = || Followed { watcher: Arc::new(PathWatcher::new(on_change).into()), live: Vec::new() };
        self.stores.entry(store.clone()).or_insert_with(new)
    }

    fn take(&mut self, cx: &Context, store: &SessionStore, Scan { live, is_watched }: Scan) {
        let known = &mut self.followed(cx, store).live;
        let live = live.unwrap_or_else(|| known.clone());
        // Its transcript is watched only from the next scan on.
        let has_new_files = live
            .iter()
            .any(|session| session.transcript.is_some() && known.iter().all(|old| old.id != session.id));
        let is_busy = live.iter().any(|session| matches!(session.status, Status::Busy { .. }));
        let delay = match () {
            _ if has_new_files => Some(DEBOUNCE),
            _ if !PathWatcher::SEES_OPEN_FILES && !live.is_empty() => Some(POLL_INTERVAL),
            _ => (is_busy || !is_watched).then_some(SLOW_POLL_INTERVAL),
        };
        *known = live;
        delay.into_iter().for_each(|delay| self.scan_within(cx, store, delay));
    }
}

fn known_agents(cx: &Context) -> KnownAgents {
    let mut known = KnownAgents::default();
    for entry in cx.board().entries().filter(|entry| entry.record.details.hosting != WITHOUT_HOOKS) {
        let agent = &entry.view;
        known.panes.extend(agent.holder_pid.zip(agent.pid).map(|(holder, child)| Pids { holder, child }));
        // A holder whose pid is not stored yet is still the supervisor's child.
        known.panes.extend(agent.launching.map(|_| Pids { holder: std::process::id(), child: 0 }));
        let ended_at = agent.stage.is_settled().then_some(agent.since).or(entry.record.life.asleep_since());
        if ended_at.is_some_and(|at| cx.clock.time() < at + HELPER_EXIT_TIME) {
            known.ended.extend(cx.home.pane(&agent.id, agent.launch).pids());
        }
        known.pids.extend(agent.pid.filter(|_| agent.discovered));
        let until = ended_at.map_or(Timestamp::MAX, |at| at + DEBOUNCE);
        known.sessions.extend(agent.session_id.as_ref().map(|id| (id.to_string(), until)));
    }
    known
}

/// For the stores that nobody has named before. Changes to the others are followed.
pub async fn scan_new(cx: &Context, stores: &[SessionStore]) -> Result<()> {
    let new = Vec::from_iter(
        stores.iter().filter(|store| !cx.service::<Discovery>().stores.contains_key(store)).cloned(),
    );
    if new.is_empty() { Ok(()) } else { scan(cx, &new).await }
}

/// When it returns, the board shows what was live in these stores when it was called.
pub async fn scan(cx: &Context, stores: &[SessionStore]) -> Result<()> {
    let start = |store: &SessionStore| {
        let (watcher, transcripts) = {
            let mut discovery = cx.service::<Discovery>();
            discovery.scans.set(store, None);
            let Followed { watcher, live } = discovery.followed(cx, store);
            (
                watcher.clone(),
                Vec::from_iter(
                    live.iter().filter_map(|session| session.transcript.as_ref().map(PathBuf::from)),
                ),
            )
        };
        let own = store.clone();
        let known = known_agents(cx);
        cx.run_shared(JobKind::Discovery.keyed("sessions in", store.store()), move |_| {
            let Some(archive) = own.open() else { return Ok(Scan { live: None, is_watched: true }) };
            // Before the scan, so that no change falls between the two.
            let paths = archive.liveness_paths().into_iter().chain(transcripts).collect();
            let is_watched = watcher.lock().unwrap_or_else(PoisonError::into_inner).follow(paths).is_ok();
            let live = archive.live(&known).ok();
            Ok(Scan {
                live: live
                    .map(|live| live.into_iter().filter(|session| !known.has_process(session.pid)).collect()),
                is_watched,
            })
        })
    };
    let scans = Vec::from_iter(stores.iter().map(start));
    for (store, scan) in stores.iter().zip(futures::future::join_all(scans).await) {
        let scan = scan.inspect_err(|error| {
            tracing::warn!("cannot look for live sessions in {}: {error:#}", store.root)
        });
        cx.service::<Discovery>().take(cx, store, scan.unwrap_or(Scan { live: None, is_watched: false }));
    }
    cx.published().await;
    show(cx)?;
    cx.published().await;
    Ok(())
}

/// Makes the board's agents without hooks those of the live sessions.
fn show(cx: &Context) -> Result<()> {
    let known = known_agents(cx);
    let mut live = Vec::new();
    for (store, followed) in &cx.service::<Discovery>().stores {
        let unknown = followed.live.iter().filter(|session| !known.has_process(session.pid));
        live.extend(unknown.map(|session| (store.clone(), session.clone())));
    }
    live.iter().for_each(|(store, session)| await_end(cx, store, session.pid));
    live.retain(|(_, session)| tmux::adopter_of(cx, session.pid).is_none());
    tmux::follow(cx, None)?;

    let is_it = |agent: &AgentRecord, session: &ExternalSession| {
        agent.pid == Some(session.pid) && agent.life.session_id.as_ref() == Some(&session.id)
    };
    // From the store, since the board may lack what an earlier call in this round has added.
    let mut shown = cx.store.agents_without_hooks()?;
    for ended in shown.extract_if(.., |agent| !live.iter().any(|(_, session)| is_it(agent, session))) {
        cx.service::<Discovery>().applied.remove(&ended.id);
        cx.store.forget_agent(&ended.id)?;
    }
    for (store, session) in live {
        let id = match shown.iter().find(|agent| is_it(agent, &session)) {
            Some(agent) => agent.id.clone(),
            None => add(cx, &store, &session)?,
        };
        if cx.service::<Discovery>().applied.insert(id.clone(), session.clone()).as_ref() != Some(&session) {
            let facts = Vec::from_iter(
                session.title.map(Fact::Titled).into_iter().chain([Fact::Status(session.status)]),
            );
            observe(cx, &id, Observation::new(Source::Transcript, EventKind::SessionStoreChanged, facts))?;
        }
    }
    Ok(())
}

fn add(cx: &Context, store: &SessionStore, session: &ExternalSession) -> Result<AgentId> {
    let agent = external::new_record(cx, WITHOUT_HOOKS, &store.kind, session.pid, &session.cwd)?;
    let id = agent.id.clone();
    let facts = [Fact::Launched, Fact::Ready, Fact::Session { id: session.id.clone(), transcript: None }];
    let found = Observation::new(Source::Transcript, EventKind::FoundExternally, facts);
    save_with(cx, agent, found.detail(Some(format!("pid {}", session.pid)))).map(|()| id)
}

fn await_end(cx: &Context, store: &SessionStore, pid: u32) {
    if !cx.service::<Discovery>().awaited_pids.insert(pid) {
        return;
    }
    let store = store.clone();
    cx.spawn(async move |cx| {
        // It fails if the process has ended already. After any other failure, the next scan finds it again.
        let _ = cx.run(JobKind::Wait, move |_| Ok(waitpid_any::WaitHandle::open(pid as i32)?.wait()?)).await;
        let mut discovery = cx.service::<Discovery>();
        discovery.awaited_pids.remove(&pid);
        discovery.stores.values_mut().for_each(|followed| followed.live.retain(|session| session.pid != pid));
        // Until its parent has reaped it, it could be found again.
        discovery.scan_within(cx, &store, DEBOUNCE);
        drop(discovery);
        show(cx)
    });
}

#[cfg(test)]
mod tests {
    use bridgeview_store::Stage;

    use super::*;
    use crate::runtime::Services;
    use crate::runtime::testing::Rig;

    #[test]
    fn a_session_elsewhere_is_on_the_board_until_its_process_ends() {
        let store = SessionStore { kind: "codex".into(), root: "/nowhere".into() };
        let mut rig = Rig::new(Services::default().with(Discovery::new(vec![store])));
        let scan = |status| {
            let session = ExternalSession {
                pid: i32::MAX as u32,
                id: "s".into(),
                cwd: "/nowhere".into(),
                title: None,
                transcript: None,
                status,
            };
            Ok(Scan { live: Some(vec![session]), is_watched: true })
        };
        let stages = |rig: &Rig| Vec::from_iter(rig.cx.board().agents().map(|agent| agent.stage));
        assert!(rig.cx.service::<Discovery>().is_starting());
        rig.finish(JobKind::Discovery, scan(Status::Busy { doing: None }));
        assert!(!rig.cx.service::<Discovery>().is_starting());
        assert_eq!(stages(&rig), [Stage::Working]);

        rig.advance(SLOW_POLL_INTERVAL);
        rig.finish(JobKind::Discovery, scan(Status::Idle));
        assert_eq!(stages(&rig), [Stage::Idle]);
        rig.finish(JobKind::Wait, Ok(()));
        assert_eq!(stages(&rig), []);
    }
}
