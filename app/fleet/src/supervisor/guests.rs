//! Agents that we did not start: by hand in a shell pane, or in another terminal.

use std::path::Path;

use anyhow::{Result, ensure};
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{AgentRecord, Details, Source, Visit};
use bridgeview_terminal::Lock;
use jiff::Timestamp;

use super::ingest::{lose_typed_prompts, store_observation};
use super::{Message, Supervisor};
use crate::observation::Observation;
use crate::protocol::Visited;
use crate::{Environment, Location, account, providers};

impl Supervisor {
    /// `visit` names the CLI. The agent takes its place, and keeps the shell's in it.
    pub(super) fn begin_visit(
        &mut self,
        id: &str,
        mut visit: Visit,
        environment: &Environment,
    ) -> Result<Visited> {
        // The end of the visit before may still be on its way to us.
        if let Some(earlier) = self.record(id)?.details.visit {
            ensure!(!self.visit_lock(&self.record(id)?, &earlier).is_held(), "another CLI has this pane");
            self.end_visit(id, earlier.group)?;
        }
        let mut agent = self.record(id)?;
        ensure!(!providers::describe(&agent.kind).takes_prompts, "{} is no shell", agent.name);
        trade_places(&mut agent, &mut visit);
        agent.life.apply(&Fact::Replaced, Source::Process, Timestamp::now());
        account::choose(&mut agent, None, &self.config, environment)?;
        let folder = self.home.visit_folder(id, agent.launch, visit.group);
        let plan = self.plan(&agent, false, &self.config, environment, &folder)?;
        agent.details.visit = Some(visit);
        let started =
            Observation::new(Source::Process, "started by hand", plan.facts).detail(Some(&agent.kind));
        self.store
            .atomically(|| store_observation(&self.store, agent.clone(), started, Timestamp::now(), None))?;
        self.changed_agents.insert(id.into());
        self.follow_visit(&agent);
        self.configure_pane(&agent);
        let environment = plan.environment.into_iter().map(|(name, value)| (name.into(), value)).collect();
        Ok(Visited { command: plan.command, environment })
    }

    fn visit_lock(&self, agent: &AgentRecord, visit: &Visit) -> Lock {
        Lock::within(self.home.visit_folder(&agent.id, agent.launch, visit.group))
    }

    pub(super) fn follow_visit(&self, agent: &AgentRecord) {
        let Some(visit) = &agent.details.visit else { return };
        let (lock, sender) = (self.visit_lock(agent, visit), self.sender.clone());
        let ended = Message::VisitEnded { agent: agent.id.clone(), group: visit.group };
        std::thread::spawn(move || {
            lock.wait_until_free();
            sender.send(ended).is_ok()
        });
    }

    /// If the pane is going too, the agent stays what it was, so that a resume finds its session.
    pub(super) fn end_visit(&mut self, id: &str, group: u32) -> Result<()> {
        self.drain_spool()?;
        let mut agent = self.record(id)?;
        let is_going = agent.life.is_ending() || !self.home.pane(id, agent.launch).is_alive();
        let Some(mut visit) = agent.details.visit.take().filter(|visit| visit.group == group && !is_going)
        else {
            return Ok(());
        };
        self.dismiss_listener(&agent);
        agent.details.account = None;
        trade_places(&mut agent, &mut visit);
        let ended = Observation::new(
            Source::Process,
            "back at the shell",
            [Fact::Replaced, Fact::Launched, Fact::Opaque],
        );
        self.store.atomically(|| {
            lose_typed_prompts(&self.store, id)?;
            store_observation(&self.store, agent.clone(), ended, Timestamp::now(), None)
        })?;
        self.changed_agents.insert(id.into());
        self.live.entry(id.into()).and_modify(|live| live.live_session = None);
        self.configure_pane(&agent);
        let _ = std::fs::remove_dir_all(self.home.visit_folder(id, agent.launch, group));
        Ok(())
    }

    /// Makes the agent for a session in another terminal.
    pub(super) fn admit(&mut self, id: &str, kind: &str, pid: u32, cwd: &str) -> Result<()> {
        self.forget_found(|found| found.pid == Some(pid))?;
        let agent = self.store_outsider(Some(id), kind, pid, cwd)?;
        self.adopt(agent)
    }

    /// One that has no id from its hooks is only found.
    pub(super) fn store_outsider(
        &mut self,
        id: Option<&str>,
        kind: &str,
        pid: u32,
        cwd: &str,
    ) -> Result<AgentRecord> {
        let new = self.store.new_agent(None)?;
        let location = Location::of(Path::new(cwd)).unwrap_or_else(|_| Location::of_project(cwd));
        let agent = AgentRecord {
            id: id.map_or(new.id.clone(), Into::into),
            kind: kind.into(),
            project: location.project,
            cwd: location.folder,
            launch: 1,
            pid: Some(pid),
            details: Details { is_discovered: true, is_found: id.is_none(), ..Details::default() },
            ..new
        };
        self.store.atomically(|| {
            self.store.add_project(&agent.project).and_then(|()| self.store.save_agent(&agent))
        })?;
        self.projects_changed = true;
        Ok(agent)
    }
}

fn trade_places(agent: &mut AgentRecord, visit: &mut Visit) {
    std::mem::swap(&mut agent.kind, &mut visit.kind);
    std::mem::swap(&mut agent.arguments, &mut visit.arguments);
    std::mem::swap(&mut agent.cwd, &mut visit.cwd);
}
