//! Follows a CLI that the user has typed in a shell pane, for as long as it runs.

use std::collections::HashSet;
use std::io::Write;

use anyhow::{Result, ensure};
use bridgeview_api::payloads::ShellCommand;
use bridgeview_api::protocol;
use bridgeview_api::requests::StartInShell;
use bridgeview_providers::Observation;
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{AgentId, AgentRecord, EventKind, Hosting, ShellJob, Source};
use bridgeview_terminal::Lock;

use super::ingest::drain_spool;
use super::launch::{self, plan_command};
use super::observe::{lose_typed_prompts, save_with};
use super::{account, panes};
use crate::runtime::{Caller, Changes, Context, Handler, JobKind, Service};
use crate::waiter::{self, Verdict};

/// The jobs whose end is waited for, by agent and process group.
#[derive(Default)]
pub struct ShellJobs(HashSet<(AgentId, u32)>);

impl Service for ShellJobs {
    fn react(&mut self, cx: &Context, changes: &Changes) -> Result<()> {
        changes.ended_agents().for_each(|id| self.0.retain(|(other, _)| other != id));
        for agent in
            changes.agents.iter().map(|entry| &entry.record).filter(|agent| !agent.stage().is_settled())
        {
            if let Some(job) = agent.details.hosting.shell_job()
                && self.0.insert((agent.id.clone(), job.group))
            {
                let id = agent.id.clone();
                let group = job.group;
                let lock = lock_of(cx, agent, job);
                cx.spawn(async move |cx| {
                    let wait = move |_: &_| {
                        lock.wait_until_free();
                        Ok(())
                    };
                    let waited = cx.run(JobKind::Wait, wait).await;
                    let ended = waited.and_then(|()| end(cx, &id, group));
                    // One whose pane is going stays in the set, since its record still has the job.
                    if !matches!(ended, Ok(false)) {
                        cx.service::<Self>().0.remove(&(id, group));
                    }
                    ended.map(drop)
                });
            }
        }
        Ok(())
    }
}

fn lock_of(cx: &Context, agent: &AgentRecord, job: &ShellJob) -> Lock {
    Lock::within(cx.home.shell_job_folder(&agent.id, agent.launch, job.group))
}

/// The agent takes the job's kind, arguments and folder, and the job keeps the agent's.
fn swap(agent: &mut AgentRecord, job: &mut ShellJob) {
    std::mem::swap(&mut agent.kind, &mut job.kind);
    std::mem::swap(&mut agent.arguments, &mut job.arguments);
    std::mem::swap(&mut agent.cwd, &mut job.cwd);
}

/// Returns whether the agent is a shell again. If the pane is going too, the agent stays what it
/// was, so that a resume finds its session.
fn end(cx: &Context, id: &AgentId, group: u32) -> Result<bool> {
    drain_spool(cx)?;
    let Some(mut agent) = cx.store.agent(id)? else { return Ok(true) };
    let Some(mut job) = agent.details.hosting.shell_job().filter(|job| job.group == group).cloned() else {
        return Ok(true);
    };
    if agent.life.is_ending() || !cx.home.pane(id, agent.launch).is_alive() {
        return Ok(false);
    }
    let listener = agent.life.listener.as_ref().map(|key| cx.home.waiters().join(key));
    let folder = cx.home.shell_job_folder(id, agent.launch, group);
    swap(&mut agent, &mut job);
    agent.details.account = None;
    agent.details.hosting = Hosting::Pane;
    let ended = Observation::own(EventKind::BackAtShell, [Fact::Replaced, Fact::Launched, Fact::Opaque]);
    cx.store.atomically(|| lose_typed_prompts(cx, id).and_then(|()| save_with(cx, agent.clone(), ended)))?;
    panes::configure(cx, &agent);
    cx.spawn(async move |cx| {
        let clean_up = move |_: &_| {
            // A bridge that was killed has left its hook waiting.
            if let Some(mut hook) = listener.map(|path| waiter::connect(&path)).transpose()?.flatten() {
                hook.write_all(protocol::line(&Verdict::default()).as_bytes())?;
            }
            Ok(std::fs::remove_dir_all(folder)?)
        };
        if let Err(error) = cx.run(JobKind::Files, clean_up).await {
            tracing::warn!("cannot clean up after a CLI in the pane of {}: {error:#}", agent.name);
        }
        Ok(())
    });
    Ok(true)
}

impl Handler for StartInShell {
    async fn handle(self, cx: &Context, caller: Caller) -> Result<ShellCommand> {
        let Self { agent: id, kind, arguments, cwd, group } = self;
        // The end of the job before may not have reached us yet.
        let agent = launch::until_launched(cx, &id).await?;
        if let Some(earlier) = agent.details.hosting.shell_job() {
            ensure!(!lock_of(cx, &agent, earlier).is_held(), "another CLI has this pane");
            end(cx, &id, earlier.group)?;
        }
        let become_cli = |mut agent: AgentRecord| {
            ensure!(!cx.takes_prompts(&agent.kind), "{} is no shell", agent.name);
            let mut job =
                ShellJob { group, kind: kind.clone(), arguments: arguments.clone(), cwd: cwd.clone() };
            swap(&mut agent, &mut job);
            agent.details.hosting = Hosting::ShellPane(job);
            agent.life.apply(&Fact::Replaced, Source::Process, cx.clock.time());
            account::choose(&mut agent, None, &cx.config(), &caller.environment).map(|()| agent)
        };
        let draft = become_cli(cx.record(&id)?)?;
        let folder = cx.home.shell_job_folder(&id, draft.launch, group);
        let home = cx.home.clone();
        let config = (*cx.config()).clone();
        let environment = caller.environment.clone();
        let plan = cx
            .run(JobKind::Launch, move |_| plan_command(&home, &draft, false, &config, &environment, &folder))
            .await?;
        let agent = become_cli(cx.record(&id)?)?;
        save_with(
            cx,
            agent.clone(),
            Observation::own(EventKind::StartedInShell, plan.facts).detail(Some(&kind)),
        )?;
        panes::configure(cx, &agent);
        let environment = plan.environment.into_iter().map(|(name, value)| (name.into(), value)).collect();
        Ok(ShellCommand { command: plan.command, environment })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agents::Recorder;
    use crate::agents::launch::SystemTheme;
    use crate::runtime::Services;
    use crate::runtime::testing::Rig;

    #[test]
    fn the_agent_is_the_cli_while_its_job_runs_and_then_the_shell_again() {
        let mut rig = Rig::new(
            Services::default()
                .with(Recorder::default())
                .with(ShellJobs::default())
                .with(SystemTheme::default()),
        );
        let id = rig.agent(&[Fact::Opaque]);
        let _pane = rig.cx.home.pane(&id, 1).lock().take().unwrap();
        rig.turn(|cx| Ok(cx.store.save_agent(&AgentRecord { kind: "shell".into(), ..cx.record(&id)? })?));
        rig.request(StartInShell {
            agent: id.clone(),
            kind: "codex".into(),
            arguments: Vec::new(),
            cwd: "/".into(),
            group: 7,
        });
        rig.finish(JobKind::Launch, Ok(bridgeview_providers::Plan::default()));
        assert_eq!((&*rig.view(&id).kind, &*rig.view(&id).cwd), ("codex", "/"));
        rig.finish(JobKind::Wait, Ok(()));
        assert_eq!((&*rig.view(&id).kind, &*rig.view(&id).cwd), ("shell", crate::runtime::testing::PROJECT));
    }
}
