//! A backup of each agent's record beside its pane, from which a lost database gets it back.

use std::collections::HashMap;
use std::fs;

use anyhow::Result;
use bridgeview_api::protocol;
use bridgeview_store::{AgentId, AgentRecord, Task, TaskId};
use serde::{Deserialize, Serialize};

use super::external::WITHOUT_HOOKS;
use crate::runtime::{Changes, Context, JobKind, Service};

#[derive(Serialize, Deserialize)]
struct Backup<A> {
    agent: A,
    task: Option<Task>,
}

/// For each agent, whether it had ended and which task it had at its last backup.
#[derive(Default)]
pub struct Backups(HashMap<AgentId, (bool, Option<TaskId>)>);

impl Service for Backups {
    fn react(&mut self, cx: &Context, changes: &Changes) -> Result<()> {
        changes.removed_agents.iter().for_each(|id| _ = self.0.remove(id));
        for agent in changes.agents.iter().map(|entry| &entry.record) {
            if agent.is_launching() || agent.details.hosting == WITHOUT_HOOKS {
                continue;
            }
            let now = (agent.stage().is_settled(), agent.task.clone());
            let before = self.0.insert(agent.id.clone(), now.clone());
            // At the start, those that ended long ago have theirs already.
            if !now.0 || before.map_or(!changes.is_full, |before| before != now) {
                write(cx, agent)?;
            }
        }
        Ok(())
    }
}

/// Not synced, since the database is what holds.
fn write(cx: &Context, agent: &AgentRecord) -> Result<()> {
    let line = protocol::line(&Backup {
        agent,
        task: agent.task.as_ref().map(|task| cx.store.task(task)).transpose()?,
    });
    let id = agent.id.clone();
    let path = cx.home.record_backup(&agent.id);
    cx.spawn(async move |cx| {
        let write = move |_: &_| Ok(bridgeview_store::file::replace(&path, line)?);
        if let Err(error) = cx.run_shared(JobKind::Files.keyed("backup of", &id), write).await {
            tracing::warn!("cannot back up the record of {id}: {error:#}");
        }
        Ok(())
    });
    Ok(())
}

/// After damage, an agent that is still known may have lost its task.
pub fn restore_lost_agents(cx: &Context, was_damaged: bool) -> Result<()> {
    let mut restored = 0;
    // There is no such folder before the first launch.
    for entry in fs::read_dir(cx.home.panes()).into_iter().flatten().flatten() {
        let id = AgentId::from(&*entry.file_name().to_string_lossy());
        let known = cx.store.agent(&id)?;
        if known.as_ref().is_none_or(|known| was_damaged && known.task.is_none())
            && let Ok(bytes) = fs::read(cx.home.record_backup(&id))
            && let Ok(Backup::<AgentRecord> { agent, task }) = serde_json::from_slice(&bytes)
            && (known.is_none() || task.as_ref().is_some_and(|task| cx.store.task(&task.id).is_err()))
        {
            restored += usize::from(known.is_none());
            cx.store.restore_agent(known.unwrap_or(agent), task)?;
        }
    }
    if restored > 0 {
        cx.report(format!("The database had lost agents. {restored} of them came back from their panes"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use bridgeview_store::Stage;
    use bridgeview_store::lifecycle::Fact;

    use super::*;
    use crate::agents::observe::signal;
    use crate::runtime::Services;
    use crate::runtime::testing::Rig;

    #[test]
    fn a_lost_agent_comes_back_as_it_last_was() {
        let mut rig = Rig::new(Services::default().with(Backups::default()));
        let id = rig.agent(&[]);
        fs::create_dir_all(rig.cx.home.agent_folder(&id)).unwrap();
        for stage in [Stage::Idle, Stage::Working] {
            signal(&mut rig, &id, &[Fact::Signalled { stage, note: None }]);
        }
        // The two later writes have become one.
        rig.work(JobKind::Files);
        rig.work(JobKind::Files);
        assert_eq!(rig.running(JobKind::Files), 0);

        rig.turn(|cx| Ok(cx.store.forget_agent(&id)?));
        rig.turn(|cx| restore_lost_agents(cx, false));
        assert_eq!(rig.view(&id).stage, Stage::Working);
    }
}
