//! Reads the files that a CLI keeps about its running sessions.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use anyhow::Result;
use bridgeview_providers::record::{Body, Record};
use bridgeview_providers::{Observation, ancestry};
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{AgentId, AgentRecord, EventKind, Source, Stage};
use bridgeview_terminal::Pids;
use serde_json::Value;

use super::external::WITHOUT_HOOKS;
use super::ingest::{Recorder, store_record};
use super::observe::observe;
use crate::runtime::{Changes, Context, JobKind, Service};

#[derive(Default)]
pub struct SessionFiles {
    /// For each live agent whose CLI has them, the folder of those files.
    folders: BTreeMap<AgentId, PathBuf>,
    /// What was last taken in, and from which launch.
    known: HashMap<AgentId, (u32, Value)>,
}

impl Service for SessionFiles {
    fn react(&mut self, cx: &Context, changes: &Changes) -> Result<()> {
        let config = cx.config();
        let mut has_new_folders = false;
        for id in &changes.removed_agents {
            has_new_folders |= self.forget(id);
        }
        for agent in changes.agents.iter().map(|entry| &entry.record) {
            let is_running = !agent.stage().is_settled() && !agent.life.is_asleep();
            let is_followed = is_running && agent.details.hosting != WITHOUT_HOOKS;
            let files = config.registry.get(&agent.kind).session_files().filter(|_| is_followed);
            has_new_folders |= match files.and_then(|files| files.live_sessions_folder(&agent.life)) {
                Some(folder) => self.folders.insert(agent.id.clone(), folder.clone()) != Some(folder),
                None => self.forget(&agent.id),
            };
            if files.is_some() && needs_search(agent) {
                let id = agent.id.clone();
                cx.spawn(async move |cx| find_session(cx, &id).await);
            }
        }
        if has_new_folders {
            cx.watch::<Self>(
                self.folders.values().map(|folder| bridgeview_providers::real_path(folder)).collect(),
            );
            self.read_live_sessions(cx)?;
        }
        Ok(())
    }

    fn files_changed(&mut self, cx: &Context) -> Result<()> {
        self.read_live_sessions(cx)
    }
}

impl SessionFiles {
    fn forget(&mut self, id: &AgentId) -> bool {
        self.known.remove(id);
        self.folders.remove(id).is_some()
    }

    /// Like the spool, these few small files are read in the turn, so that evidence keeps its order.
    pub fn read_live_sessions(&mut self, cx: &Context) -> Result<()> {
        let config = cx.config();
        let mut read = HashMap::new();
        for (id, folder) in &self.folders {
            let Some(agent) = cx.store.agent(id)? else { continue };
            let Some(files) = config.registry.get(&agent.kind).session_files() else { continue };
            let sessions = read.entry(folder).or_insert_with(|| files.live_sessions(folder));
            let Some(now) = agent.life.session_id.as_ref().and_then(|session| sessions.get(session)) else {
                continue;
            };
            let now = (agent.launch, now.clone());
            if self.known.get(id) != Some(&now) {
                let record = Record {
                    at: cx.clock.time(),
                    ..Record::new(id, agent.launch, Body::LiveSession(now.1.clone()))
                };
                cx.store.atomically(|| store_record(cx, &record, None))?;
                cx.service::<Recorder>().append(&record);
                self.known.insert(id.clone(), now);
            }
        }
        Ok(())
    }
}

/// With no hooks, only the CLI's own files tell which session it has open.
fn needs_search(agent: &AgentRecord) -> bool {
    !agent.life.hooked && agent.stage() != Stage::Starting && !agent.stage().is_settled()
}

async fn find_session(cx: &Context, id: &AgentId) -> Result<()> {
    let Some(before) = cx.store.agent(id)? else { return Ok(()) };
    let Some((cli_home, (holder, child))) =
        before.life.cli_home.clone().zip(before.holder_pid.zip(before.pid))
    else {
        return Ok(());
    };
    let registry = cx.config().registry.clone();
    let kind = before.kind.clone();
    let search = move |_: &_| {
        let is_agent_process =
            |pid| ancestry::is_inside(pid, &Vec::from_iter(ancestry::lineage(pid)), Pids { holder, child });
        Ok(registry
            .get(&kind)
            .session_files()
            .map(|files| files.find_session(&cli_home, &is_agent_process))
            .unwrap_or_default())
    };
    let mut facts = cx.run_shared(JobKind::Files.keyed("session of", id), search).await?;
    let is_same = |agent: &AgentRecord| {
        (agent.launch, &agent.kind) == (before.launch, &before.kind) && needs_search(agent)
    };
    let Some(AgentRecord { life, .. }) = cx.store.agent(id)?.filter(is_same) else { return Ok(()) };
    facts.retain(|fact| match fact {
        Fact::Session { id, transcript } => {
            life.session_id.as_ref() != Some(id) || life.transcript != *transcript
        }
        Fact::EnteredWorktree(path) => !life.cli_worktrees.contains(path),
        _ => true,
    });
    if facts.is_empty() {
        return Ok(());
    }
    observe(cx, id, Observation::new(Source::Transcript, EventKind::SessionFound, facts))?;
    cx.service::<SessionFiles>().read_live_sessions(cx)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::Services;
    use crate::runtime::testing::Rig;

    #[test]
    fn a_session_that_no_hook_names_is_searched_for_and_logged_once() {
        let mut rig = Rig::new(Services::default().with(Recorder::default()).with(SessionFiles::default()));
        let id = rig.agent(&[Fact::CliHome("/nowhere/.codex".into()), Fact::Ready]);
        rig.turn(|cx| {
            Ok(cx.store.save_agent(&AgentRecord {
                kind: "codex".into(),
                pid: Some(2),
                holder_pid: Some(3),
                ..cx.record(&id)?
            })?)
        });
        for _ in 0..2 {
            rig.finish(JobKind::Files, Ok(vec![Fact::Session { id: "s".into(), transcript: None }]));
        }
        assert_eq!(rig.view(&id).session_id, Some("s".into()));
        assert_eq!((rig.count_events(&EventKind::SessionFound), rig.running(JobKind::Files)), (1, 0));
    }
}
