//! Puts sessions that are live in other terminals on the board, for as long as they are.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::Result;
use bridgeview_store::lifecycle::{Fact, Status};
use bridgeview_store::{AgentId, AgentRecord, Source as Evidence};
use bridgeview_terminal::Pids;
use jiff::Timestamp;

use super::Supervisor;
use super::errands::notice;
use crate::history::elsewhere::{self, Elsewhere, Ours};
use crate::history::{Lookout, Source};
use crate::observation::Observation;

/// A busy CLI writes all the time.
const SETTLES: Duration = Duration::from_millis(700);
/// For a turn whose end may go unrecorded.
const WHILE_BUSY: Duration = Duration::from_secs(60);
const WHILE_UNSEEN: Duration = Duration::from_secs(3);

/// A pane's helper, such as a server, may outlast it by this much.
const WINDS_DOWN: Duration = Duration::from_secs(10);

type Survey = Vec<(Source, Result<Vec<Elsewhere>>)>;

#[derive(Default)]
pub struct Discovery {
    /// Every store that a client has named, with what was live in it.
    stores: BTreeMap<Source, (Lookout, Vec<Elsewhere>)>,
    changed: BTreeSet<Source>,
    due_at: Option<Instant>,
    is_looking: bool,
    applied: HashMap<AgentId, Elsewhere>,
    awaited: HashSet<u32>,
}

impl Discovery {
    pub fn deadline(&self) -> Option<Instant> {
        self.due_at.filter(|_| !self.is_looking)
    }

    pub fn live(&self) -> impl Iterator<Item = &Elsewhere> {
        self.stores.values().flat_map(|(_, live)| live)
    }

    fn look_again(&mut self, source: Source, after: Duration) {
        let at = Instant::now() + after;
        self.changed.insert(source);
        self.due_at = Some(self.due_at.map_or(at, |due| due.min(at)));
    }

    /// Before a look, so that no change falls between the two.
    fn watch(&mut self, source: &Source) {
        if let Some(((lookout, live), archive)) = self.stores.get_mut(source).zip(source.open()) {
            let transcripts = live.iter().filter_map(|session| session.transcript.as_ref().map(Into::into));
            if !lookout.follow(archive.signs_of_life().into_iter().chain(transcripts).collect()) {
                self.look_again(source.clone(), WHILE_BUSY);
            } else if !Lookout::SEES_OPEN_FILES && !live.is_empty() {
                self.look_again(source.clone(), WHILE_UNSEEN);
            }
        }
    }
}

fn survey(sources: impl IntoIterator<Item = Source>, ours: &Ours) -> Survey {
    sources.into_iter().map(|source| (source.clone(), elsewhere::survey(&source, ours))).collect()
}

impl Supervisor {
    fn ours(&self) -> Ours {
        let mut ours = Ours::default();
        for agent in self.published.agents.iter().filter(|agent| !self.is_found(&agent.id)) {
            ours.panes.extend(agent.holder_pid.zip(agent.pid).map(|(holder, child)| Pids { holder, child }));
            if agent.stage.is_settled() && Timestamp::now() < agent.since + WINDS_DOWN {
                ours.ended.extend(self.home.pane(&agent.id, agent.launch).pids());
            }
            ours.pids.extend(agent.pid.filter(|_| agent.discovered));
            let until = if agent.stage.is_settled() { agent.since + SETTLES } else { Timestamp::MAX };
            ours.sessions.extend(agent.session_id.clone().map(|id| (id, until)));
        }
        ours
    }

    fn is_found(&self, id: &str) -> bool {
        self.published.agent(id).is_some_and(|agent| agent.discovered && agent.pid.is_some())
            && !self.live.contains_key(id)
    }

    /// Later changes to them are looked at off this thread.
    pub(super) fn discover_new(&mut self, sources: &[Source]) -> Result<()> {
        let new = Vec::from_iter(
            sources.iter().filter(|source| !self.discovery.stores.contains_key(source)).cloned(),
        );
        if new.is_empty() { Ok(()) } else { self.discover_now(&new) }
    }

    /// For an answer that must be true of this moment.
    pub(super) fn discover_now(&mut self, sources: &[Source]) -> Result<()> {
        for source in sources {
            let (sender, own) = (self.sender.clone(), source.clone());
            let tell = move || {
                let own = own.clone();
                notice(&sender, move |supervisor| {
                    supervisor.discovery.look_again(own, SETTLES);
                    Ok(())
                })
            };
            self.discovery.stores.entry(source.clone()).or_insert_with(|| (Lookout::new(tell), Vec::new()));
            self.discovery.changed.remove(source);
            self.discovery.watch(source);
        }
        self.take_found(survey(sources.to_vec(), &self.ours()))
    }

    pub(super) fn run_discovery(&mut self, now: Instant) -> Result<()> {
        if self.discovery.deadline().is_some_and(|at| at <= now) {
            let (due, ours) = (std::mem::take(&mut self.discovery.changed), self.ours());
            (self.discovery.due_at, self.discovery.is_looking) = (None, true);
            due.iter().for_each(|source| self.discovery.watch(source));
            // No errand, or a busy session elsewhere would keep the supervisor running.
            let sender = self.sender.clone();
            std::thread::spawn(move || {
                let found = survey(due, &ours);
                notice(&sender, |supervisor| {
                    supervisor.discovery.is_looking = false;
                    supervisor.take_found(found)
                })
            });
        }
        Ok(())
    }

    /// A store that cannot be read stays as it was known. History reports it.
    pub(super) fn take_found(&mut self, survey: Survey) -> Result<()> {
        self.drain_spool().and_then(|()| self.publish())?;
        for (source, live) in survey {
            let (Ok(live), Some((_, known))) = (live, self.discovery.stores.get_mut(&source)) else {
                continue;
            };
            let has_new_files = live
                .iter()
                .any(|session| session.transcript.is_some() && known.iter().all(|old| old.id != session.id));
            let is_busy = live.iter().any(|session| matches!(session.status, Status::Busy { .. }));
            *known = live;
            if has_new_files || is_busy {
                self.discovery.look_again(source, if has_new_files { SETTLES } else { WHILE_BUSY });
            }
        }
        let (ours, stores) = (self.ours(), self.discovery.stores.iter());
        let mut live =
            Vec::from_iter(stores.flat_map(|(source, (_, live))| {
                live.iter().map(|session| (source.clone(), session.clone()))
            }));
        live.retain(|(_, session)| !ours.has_process(session.pid));
        let in_tmux =
            Vec::from_iter(live.extract_if(.., |(_, session)| self.adopter_of(session.pid).is_some()));
        in_tmux.into_iter().for_each(|(source, session)| self.await_end(source, session.pid));
        self.follow_tmux(None)?;
        let is_it = |agent: &AgentRecord, session: &Elsewhere| {
            agent.pid == Some(session.pid) && agent.life.session_id.as_ref() == Some(&session.id)
        };
        let found = self.forget_found(|agent| !live.iter().any(|(_, session)| is_it(agent, session)))?;
        for (source, session) in live {
            let id = match found.iter().find(|agent| is_it(agent, &session)) {
                Some(agent) => agent.id.clone(),
                None => self.add_found(&source, &session)?,
            };
            self.await_end(source, session.pid);
            if self.discovery.applied.insert(id.clone(), session.clone()).as_ref() != Some(&session) {
                let facts = session.title.map(Fact::Titled).into_iter().chain([Fact::Status(session.status)]);
                self.observe(
                    &id,
                    Observation::new(Evidence::Transcript, "its store changed", Vec::from_iter(facts)),
                )?;
            }
        }
        self.publish()
    }

    fn add_found(&mut self, source: &Source, session: &Elsewhere) -> Result<AgentId> {
        let id = self.store_outsider(None, &source.kind, session.pid, &session.cwd)?.id;
        let facts = [Fact::Launched, Fact::Ready, Fact::Session { id: session.id.clone(), transcript: None }];
        let found = Observation::new(Evidence::Transcript, "found in another terminal", facts);
        self.observe(&id, found.detail(Some(format!("pid {}", session.pid)))).map(|()| id)
    }

    /// History has them from then on. Returns the others.
    pub(super) fn forget_found(
        &mut self,
        is_over: impl Fn(&AgentRecord) -> bool,
    ) -> Result<Vec<AgentRecord>> {
        let ids = Vec::from_iter(
            self.published.agents.iter().map(|agent| agent.id.clone()).filter(|id| self.is_found(id)),
        );
        let mut found: Vec<_> = ids.iter().map(|id| self.record(id)).collect::<Result<_>>()?;
        found.retain(|agent| agent.details.is_found);
        for agent in found.extract_if(.., |agent| is_over(agent)).collect::<Vec<_>>() {
            self.discovery.applied.remove(&agent.id);
            self.forget(agent.id)?;
        }
        Ok(found)
    }

    fn await_end(&mut self, source: Source, pid: u32) {
        if self.discovery.awaited.insert(pid) {
            let sender = self.sender.clone();
            std::thread::spawn(move || {
                let _ = waitpid_any::WaitHandle::open(pid as i32).and_then(|mut process| process.wait());
                notice(&sender, move |supervisor| {
                    supervisor.discovery.awaited.remove(&pid);
                    supervisor
                        .discovery
                        .stores
                        .values_mut()
                        .for_each(|(_, live)| live.retain(|session| session.pid != pid));
                    // Until its parent has reaped it, it could be found again.
                    supervisor.discovery.look_again(source, SETTLES);
                    supervisor.take_found(Vec::new())
                });
            });
        }
    }
}
