//! Follows each live agent's pane: it sees the holder end, stops it, and keeps its settings current.

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::time::Duration;

use anyhow::{Result, ensure};
use bridgeview_api::config::Config;
use bridgeview_providers::Observation;
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{AgentId, AgentRecord, EventKind};
use bridgeview_terminal::protocol::{PaneSnapshot, ToHolder};
use bridgeview_terminal::watchlist::Watchlist;
use bridgeview_terminal::{Connection, Pane};
use futures::future::{Either, select};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::external::WITHOUT_HOOKS;
use super::ingest::drain_spool;
use super::observe::observe;
use super::prompts::has_pane;
use super::session_files::SessionFiles;
use crate::projects::with_project;
use crate::runtime::{Changes, Context, JobKind, Service};

/// A holder that runs has killed its program after 3 s.
const STOP_TIMEOUT: Duration = Duration::from_secs(8);
const MAX_SETUP_OUTPUT_LINES: usize = 40;

#[derive(Default)]
pub struct Panes {
    /// For each live agent, the launch whose end a job waits for.
    followed: HashMap<AgentId, u32>,
    stopping: HashSet<(AgentId, u32)>,
    reading_setup_output: HashSet<AgentId>,
}

impl Service for Panes {
    fn react(&mut self, cx: &Context, changes: &Changes) -> Result<()> {
        changes.ended_agents().for_each(|id| _ = self.followed.remove(id));
        if changes.config {
            cx.board().live().for_each(|entry| configure(cx, &entry.record));
        }
        let mut result = Ok(());
        for agent in changes.agents.iter().map(|entry| &entry.record).filter(|agent| !agent.is_launching()) {
            if agent.stage().is_settled() {
                self.report_failed_setup(cx, agent);
            } else if agent.life.is_asleep() && !agent.life.is_ending() {
                self.followed.remove(&agent.id);
            } else if agent.details.hosting != WITHOUT_HOOKS {
                result = result.and(self.follow(cx, agent));
            }
        }
        result
    }

    fn is_busy(&self) -> bool {
        !self.followed.is_empty()
    }
}

impl Panes {
    fn follow(&mut self, cx: &Context, agent: &AgentRecord) -> Result<()> {
        let id = agent.id.clone();
        let launch = agent.launch;
        let pane = cx.home.pane(&id, launch);
        if self.followed.get(&id) != Some(&launch) {
            if !pane.is_alive() {
                return pane_ended(cx, &id, launch);
            }
            self.followed.insert(id.clone(), launch);
            cx.spawn(async move |cx| {
                let waited = wait_for_end(cx, &id, launch).await;
                cx.service::<Self>().followed.retain(|other, followed| (other, *followed) != (&id, launch));
                waited.and_then(|()| pane_ended(cx, &id, launch))
            });
        }
        let pane = (agent.id.clone(), launch);
        if agent.life.was_ended_on_purpose() && self.stopping.insert(pane.clone()) {
            cx.spawn(async move |cx| {
                let ended = end_holder(cx, &pane.0, launch).await;
                cx.service::<Self>().stopping.remove(&pane);
                ended
            });
        }
        // A CLI cannot end itself from within a turn.
        let wants_pause = agent.life.has_signalled_pause() && agent.life.hooked;
        if wants_pause
            && !agent.life.is_ending()
            && !agent.is_external()
            && agent.running_completion().is_none()
        {
            request_pause(cx, &agent.id)?;
        }
        Ok(())
    }

    fn report_failed_setup(&mut self, cx: &Context, agent: &AgentRecord) {
        let is_due =
            |agent: &AgentRecord| agent.life.has_unreported_setup_failure() && !agent.details.is_archived;
        if !is_due(agent) || !self.reading_setup_output.insert(agent.id.clone()) {
            return;
        }
        let id = agent.id.clone();
        let pane = cx.home.pane(&agent.id, agent.launch);
        cx.spawn(async move |cx| {
            let last = cx.run(JobKind::Files, move |_| Ok(pane.last_screen()?)).await;
            cx.service::<Self>().reading_setup_output.remove(&id);
            let output =
                last.map_or_else(|error| format!("Its output cannot be read: {error}"), |last| last.history);
            let lines = Vec::from_iter(output.trim_end().lines());
            let output = lines[lines.len().saturating_sub(MAX_SETUP_OUTPUT_LINES)..].join("\n");
            match cx.store.agent(&id)?.filter(is_due) {
                Some(_) => {
                    observe(cx, &id, Observation::own(EventKind::SetUpFailed, [Fact::SetupFailed(output)]))
                }
                None => Ok(()),
            }
        });
    }
}

pub async fn wait_for_end(cx: &Context, id: &AgentId, launch: u32) -> Result<()> {
    let lock = cx.home.pane(id, launch).lock();
    cx.run(JobKind::Wait, move |_| {
        lock.wait_until_free();
        Ok(())
    })
    .await
}

fn pane_ended(cx: &Context, id: &AgentId, launch: u32) -> Result<()> {
    // A holder that ended in order has spooled its exit.
    drain_spool(cx)?;
    let Some(agent) =
        cx.store.agent(id)?.filter(|agent| agent.launch == launch && !agent.life.stage().is_settled())
    else {
        return Ok(());
    };
    if agent.life.is_asleep() {
        let exit = Observation::own(EventKind::Exited, [Fact::Exited { code: Some(0) }]);
        return if agent.life.is_ending() && !agent.is_launching() { observe(cx, id, exit) } else { Ok(()) };
    }
    let ended = |kind| Observation::own(kind, [Fact::Exited { code: None }]);
    let lost = ended(EventKind::HolderLost).detail(Some("it was killed, or the machine restarted"));
    observe(cx, id, if agent.is_external() { ended(EventKind::Exited) } else { lost })
}

/// The request is stored, so that the next supervisor carries it out if this one does not.
pub fn request_stop(cx: &Context, id: &AgentId) -> Result<()> {
    let agent = cx.record(id)?;
    if agent.life.stage().is_settled() {
        return Ok(());
    }
    has_pane(&agent)?;
    observe(cx, id, Observation::own(EventKind::StopRequested, [Fact::Ending { is_wanted: true }]))
}

/// Its task, files and session stay its own.
pub fn request_pause(cx: &Context, id: &AgentId) -> Result<()> {
    refuse_while_completing(&cx.record(id)?)?;
    request_stop(cx, id)?;
    observe(cx, id, Observation::own(EventKind::Paused, [Fact::Paused]))
}

pub fn refuse_while_completing(agent: &AgentRecord) -> Result<()> {
    ensure!(
        agent.running_completion().is_none(),
        "{} is being completed; wait for that to end, or cancel it with `complete --cancel`",
        agent.name
    );
    Ok(())
}

/// Tells the holder to stop, and kills it if it does not.
pub(super) async fn end_holder(cx: &Context, id: &AgentId, launch: u32) -> Result<()> {
    let pane = cx.home.pane(id, launch);
    let own = pane.clone();
    // With no key, since a request to a frozen holder may hold that.
    cx.run(JobKind::Holder, move |_| {
        signal(&own, |holder, _| kill_process(holder, Signal::CONT));
        // One that cannot be reached has ended, or is killed below.
        let _ = Connection::open(&own).and_then(|mut holder| holder.send(&ToHolder::Stop));
        Ok(())
    })
    .await?;
    if let Either::Left((ended, _)) =
        select(pin!(wait_for_end(cx, id, launch)), pin!(cx.until(Some(STOP_TIMEOUT), |_| false))).await
    {
        return ended;
    }
    cx.run(JobKind::Holder, move |_| {
        // A holder that has left its last screen only waits for room on the disk, to spool the exit.
        if pane.last_screen().is_err() {
            signal(&pane, |_, child| kill_process_group(child, Signal::KILL));
            signal(&pane, |holder, _| kill_process(holder, Signal::KILL));
        }
        Ok(())
    })
    .await
}

/// Only while the lock shows that the pids are still the pane's.
fn signal(pane: &Pane, send: impl FnOnce(Pid, Pid) -> rustix::io::Result<()>) {
    let pid = |number: u32| Pid::from_raw(number as i32);
    if let Some((holder, child)) =
        pane.pids().filter(|_| pane.is_alive()).and_then(|pids| pid(pids.holder).zip(pid(pids.child)))
    {
        // It fails only if the process has just ended.
        let _ = send(holder, child);
    }
}

/// Talks to the agent's holder. Each agent's requests keep their order.
pub async fn with_holder<T: Send + 'static>(
    cx: &Context,
    agent: &AgentRecord,
    talk: impl FnOnce(Connection) -> std::io::Result<T> + Send + 'static,
) -> Result<T> {
    let pane = cx.home.pane(&agent.id, agent.launch);
    cx.run(JobKind::Holder.keyed("holder of", &agent.id), move |_| Ok(talk(Connection::open(&pane)?)?)).await
}

/// None if the holder does not answer. All evidence up to that moment is in the store when it returns.
pub async fn snapshot(cx: &Context, agent: &AgentRecord) -> Result<Option<PaneSnapshot>> {
    let snapshot = with_holder(cx, agent, |mut holder| holder.snapshot(false)).await.ok();
    drain_spool(cx)?;
    cx.service::<SessionFiles>().read_live_sessions(cx)?;
    Ok(snapshot)
}

pub(super) fn watchlist(config: &Config, kind: &str) -> Watchlist {
    let mut watchlist = config.registry.get(kind).events().watchlist();
    let rules = config.rules.iter().map(|rule| rule.get_ref()).filter(|rule| rule.is_for(kind));
    watchlist.patterns.extend(rules.filter_map(|rule| rule.pattern()));
    watchlist
}

pub(super) fn configure(cx: &Context, agent: &AgentRecord) {
    if agent.is_external() || agent.life.is_asleep() {
        return;
    }
    let config = with_project(cx, Config::clone(&cx.config()), &agent.project);
    // A project's file with a mistake leaves the scrollback as it is.
    let scrollback = config.ok().map(|config| ToHolder::Scrollback(config.terminal.scrollback));
    // A window tells only the panes that it shows of a new theme.
    let palette = ToHolder::Palette(super::launch::palette(cx));
    let mut messages =
        scrollback.into_iter().chain([palette, ToHolder::Watchlist(watchlist(&cx.config(), &agent.kind))]);
    let agent = agent.clone();
    cx.spawn(async move |cx| {
        // A pane that cannot be reached is ending, or has not started and gets these settings when it does.
        let _ =
            with_holder(cx, &agent, move |mut holder| messages.try_for_each(|message| holder.send(&message)))
                .await;
        Ok(())
    });
}

#[cfg(test)]
mod tests {
    use bridgeview_store::Stage;

    use super::*;
    use crate::agents::Recorder;
    use crate::runtime::Services;
    use crate::runtime::testing::Rig;

    /// An agent whose pane's lock is held until the file is dropped.
    fn with_live_pane() -> (Rig, AgentId, std::fs::File) {
        let mut rig = Rig::new(Services::default().with(Recorder::default()).with(Panes::default()));
        let new = rig.cx.store.new_agent(None).unwrap();
        let agent = AgentRecord { project: crate::runtime::testing::PROJECT.into(), launch: 1, ..new };
        let lock = rig.cx.home.pane(&agent.id, 1).lock().take().unwrap();
        rig.turn(|cx| Ok(cx.store.save_agent(&agent)?));
        (rig, agent.id, lock)
    }

    #[test]
    fn a_holder_that_ends_with_no_exit_record_leaves_its_agent_cut_off() {
        let (mut rig, id, lock) = with_live_pane();
        assert_eq!(rig.view(&id).stage, Stage::Starting);
        drop(lock);
        rig.work(JobKind::Wait);
        assert!(rig.view(&id).cut_off);
        assert_eq!(rig.count_events(&EventKind::HolderLost), 1);
    }

    #[test]
    fn a_holder_that_ignores_a_stop_is_killed_after_the_time_out() {
        let (mut rig, id, _lock) = with_live_pane();
        rig.turn(|cx| request_stop(cx, &id));
        rig.finish(JobKind::Holder, Ok(()));
        rig.advance(STOP_TIMEOUT / 2);
        assert_eq!(rig.running(JobKind::Holder), 0);
        rig.advance(STOP_TIMEOUT / 2);
        assert_eq!(rig.running(JobKind::Holder), 1);
    }
}
