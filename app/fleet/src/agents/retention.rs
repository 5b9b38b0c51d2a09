//! Removes the oldest ended agents, so that months of them cost nothing. History keeps their sessions.

use std::cmp::Reverse;

use anyhow::Result;
use bridgeview_store::file::ignore_not_found;
use bridgeview_store::{Agent, AgentId};

use crate::runtime::{Changes, Context, JobKind, Service};

const MAX_ENDED_AGENTS: usize = 500;

pub struct Retention;

impl Service for Retention {
    fn react(&mut self, cx: &Context, changes: &Changes) -> Result<()> {
        if !changes.agents.iter().any(|entry| entry.view.stage.is_settled()) {
            return Ok(());
        }
        let board = cx.board();
        let mut ended = Vec::from_iter(board.agents().filter(|agent| agent.stage.is_settled()));
        ended.sort_by_key(|agent| Reverse(agent.since));
        let has_work = |agent: &Agent| {
            agent.task.is_some()
                || agent.is_completing()
                || agent.open_pull_request().is_some()
                || agent.worktree.as_ref().is_some_and(|worktree| worktree.exists)
                || board.decisions().any(|open| open.is_awaited_by(&agent.id))
        };
        ended
            .into_iter()
            .skip(MAX_ENDED_AGENTS)
            .filter(|agent| !has_work(agent))
            .try_for_each(|agent| remove(cx, &agent.id))
    }
}

pub(super) fn remove(cx: &Context, id: &AgentId) -> Result<()> {
    // Delete the backup first, or recovery would restore the agent from it.
    ignore_not_found(std::fs::remove_file(cx.home.record_backup(id)))?;
    cx.store.forget_agent(id)?;
    let folder = cx.home.agent_folder(id);
    let id = id.clone();
    cx.spawn(async move |cx| {
        cx.run(JobKind::Files.keyed("backup of", &id), move |_| {
            Ok(ignore_not_found(std::fs::remove_dir_all(folder))?)
        })
        .await
    });
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use bridgeview_store::lifecycle::Fact;
    use bridgeview_store::{NewTask, Worktree};

    use super::*;
    use crate::agents::observe::amend;
    use crate::agents::tasks;
    use crate::runtime::Services;
    use crate::runtime::testing::Rig;

    #[test]
    fn only_the_oldest_ended_agents_with_no_work_are_removed() {
        let mut rig = Rig::new(Services::default().with(Retention));
        let ended = [Fact::Exited { code: Some(0) }];
        let [with_task, with_worktree, plain] = [(); 3].map(|()| rig.agent(&ended));
        let live = rig.agent(&[]);
        let task = rig.task(NewTask::default());
        rig.turn(|cx| {
            tasks::claim(cx, &task, &with_task)?;
            amend(cx, &with_worktree, |details| {
                details.worktree = Some(Worktree { exists: true, ..Worktree::default() })
            })
        });
        rig.advance(Duration::from_secs(1));
        (0..MAX_ENDED_AGENTS).for_each(|_| _ = rig.agent(&ended));
        assert_eq!(
            [with_task, with_worktree, live, plain].map(|id| rig.cx.board().agent(&id).is_some()),
            [true, true, true, false]
        );
    }
}
