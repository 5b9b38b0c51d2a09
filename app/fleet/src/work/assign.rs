//! Gives a task to an agent that is there already, or to a fresh one like it.

use anyhow::{Result, ensure};
use bridgeview_api::Location;
use bridgeview_api::requests::{Assign, Claim, Spawn};
use bridgeview_providers::Environment;
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{Agent, AgentId, AgentRecord, Hosting, Source, Task, TaskId};

use crate::agents::checkouts::record_baseline;
use crate::agents::git_env::{for_agent, git_env};
use crate::agents::launch::{self, Launch, NewWorktree, plan_worktree, spawn_one};
use crate::agents::{account, panes, tasks};
use crate::context::briefing;
use crate::runtime::{Caller, Context, Handler, JobKind};

impl Handler for Assign {
    async fn handle(self, cx: &Context, Caller { environment, .. }: Caller) -> Result<Agent> {
        let agent = launch::until_launched(cx, &cx.store.find_agent(&self.agent)?.id).await?;
        let task = cx.store.ready_task(&self.task)?;
        let AgentRecord { name, kind, .. } = &agent;
        ensure!(
            cx.takes_prompts(kind),
            "{name} is a {kind}, which would run the task's text as a command; pick an agent"
        );
        let is_in_its_project = agent.project == task.project;
        let may_take_it = self.reuse || (agent.is_free() && is_in_its_project && !agent.is_external());
        if may_take_it && give(cx, &agent, task.clone(), self.reuse, environment.clone()).await? {
            return cx.view(&agent.id).await;
        }
        let environment = account::with_homes(&agent, environment);
        let folder = agent.details.worktree.map_or(agent.cwd, |worktree| worktree.origin);
        let fresh = Spawn {
            location: if is_in_its_project {
                Location { project: agent.project, folder }
            } else {
                Location::of_project(&task.project)
            },
            arguments: cx.config().registry.get(&agent.kind).arguments_for_fresh_session(agent.arguments),
            kind: agent.kind,
            preset: agent.details.account.and_then(|account| account.preset),
            task: Some(task.id),
            ..Spawn::default()
        };
        cx.view(&spawn_one(cx, fresh, None, environment).await?).await
    }
}

/// Returns false if another request has taken the agent meanwhile, and `reuse` is not set.
async fn give(
    cx: &Context,
    agent: &AgentRecord,
    task: Task,
    reuse: bool,
    environment: Environment,
) -> Result<bool> {
    let own = task.clone();
    let background = cx.run(JobKind::Files, move |_| Ok(briefing::for_task(&own))).await?;
    let id = task.id.clone();
    let instruct = move |cx: &Context, agent: &AgentId| {
        cx.store.atomically(|| {
            tasks::queue_prompt(cx, &tasks::claim(cx, &id, agent)?, agent, background.as_deref())
        })
    };
    if let Some((worktree, cwd)) = worktree_for(cx, agent, &task.id, &environment).await? {
        let time = cx.clock.time();
        let edit = Box::new(move |agent: &mut AgentRecord| {
            agent.life.apply(&Fact::Replaced, Source::Process, time);
            agent.task = Some(task.id.clone());
            agent.details.worktree = Some(worktree.clone());
            agent.cwd = cwd.clone();
        });
        let launch = Launch {
            edit,
            instruct: Box::new(move |cx, agent, _| instruct(cx, agent)),
            ..Launch::fresh(environment)
        };
        return launch.start_again(cx, &agent.id).await.map(|()| true);
    }
    record_baseline_before_task(cx, agent).await?;
    if !launch::until_launched(cx, &agent.id).await?.is_free() && !reuse {
        return Ok(false);
    }
    instruct(cx, &agent.id).map(|()| true)
}

/// Only for an agent that has nothing to lose by starting again in one: no prompt so far, and no draft.
async fn worktree_for(
    cx: &Context,
    agent: &AgentRecord,
    task: &TaskId,
    environment: &Environment,
) -> Result<Option<(bridgeview_store::Worktree, String)>> {
    let is_untouched = |agent: &AgentRecord| {
        anyhow::Ok(agent.is_free() && !agent.life.had_turn && cx.store.pending_prompts(&agent.id)?.is_empty())
    };
    let details = &agent.details;
    let is_movable =
        details.worktree.is_none() && details.hosting == Hosting::Pane && !details.shares_checkout;
    // Arguments that name a session or give a prompt have given it a past that we did not see.
    let has_no_past =
        cx.config().registry.get(&agent.kind).arguments_for_fresh_session(agent.arguments.clone())
            == agent.arguments;
    if !(is_movable && has_no_past && is_untouched(agent)?) {
        return Ok(None);
    }
    let with_task = AgentRecord { task: Some(task.clone()), ..agent.clone() };
    // Where there can be none, it does the task where it is.
    let planned =
        plan_worktree(cx, &with_task, &NewWorktree::default(), &for_agent(environment.clone(), &agent.id))
            .await
            .ok();
    let has_no_draft =
        agent.life.is_asleep() || panes::snapshot(cx, agent).await?.is_some_and(|pane| !pane.unfinished_line);
    Ok(planned
        .filter(|_| has_no_draft)
        .filter(|_| cx.record(&agent.id).and_then(|now| is_untouched(&now)).is_ok_and(|still| still)))
}

/// What is uncommitted before an agent's task begins is not that task's.
async fn record_baseline_before_task(cx: &Context, agent: &AgentRecord) -> Result<()> {
    if agent.task.is_some() || !agent.life.edited.is_empty() || !cx.takes_prompts(&agent.kind) {
        return Ok(());
    }
    let home = cx.home.clone();
    let env = git_env(cx, agent);
    let agent = agent.clone();
    cx.run(JobKind::Git.keyed("baseline of", &agent.id), move |_| {
        record_baseline(&home, &agent, || env.get());
        Ok(())
    })
    .await
}

impl Handler for Claim {
    /// The agent knows the task from the reply, so no prompt is sent.
    async fn handle(self, cx: &Context, _: Caller) -> Result<Task> {
        let has_no_task = |agent: AgentRecord| match &agent.task {
            Some(task) => anyhow::bail!("{} already has {task}; signal review for that first", agent.name),
            None => Ok(agent),
        };
        let agent = has_no_task(cx.store.find_agent(&self.agent)?)?;
        cx.store.ready_task(&self.task)?;
        record_baseline_before_task(cx, &agent).await?;
        has_no_task(launch::until_launched(cx, &agent.id).await?)?;
        cx.store.atomically(|| {
            let task = tasks::claim(cx, &self.task, &agent.id)?;
            tasks::start_without_prompt(cx, &task.id, &agent.id, Source::Signal).map(|()| task)
        })
    }
}

#[cfg(test)]
mod tests {
    use bridgeview_store::NewTask;

    use super::*;
    use crate::agents::git_env::GitEnvironments;
    use crate::agents::launch::Launches;
    use crate::agents::observe::amend;
    use crate::runtime::Services;
    use crate::runtime::testing::Rig;

    #[test]
    fn of_two_tasks_that_are_assigned_at_once_the_second_gets_a_fresh_agent() {
        let mut rig =
            Rig::new(Services::default().with(GitEnvironments::default()).with(Launches::default()));
        let agent = rig.agent(&[]);
        rig.turn(|cx| amend(cx, &agent, |details| details.shares_checkout = true));
        let tasks = [(); 2].map(|()| rig.task(NewTask::default()));
        for task in tasks.clone() {
            rig.request(Assign { task, agent: (&agent).into(), reuse: false });
            rig.finish(JobKind::Files, Ok(None::<String>));
        }
        tasks.iter().for_each(|_| rig.finish(JobKind::Git, Ok(())));
        let [first, second] = tasks.map(|task| rig.cx.store.task(&task).unwrap().agent_id.unwrap());
        assert!(first == agent && second != agent);
    }
}
