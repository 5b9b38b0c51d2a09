//! Giving tasks to agents, and taking them away.

use anyhow::{Result, ensure};
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{AgentId, AgentRecord, Event, PromptState, Source, Step, Store, Task, TaskStatus};
use bridgeview_terminal::Connection;
use jiff::Timestamp;

use super::Supervisor;
use super::delivery::queue_prompt;
use super::ingest::store_observation;
use super::worktrees::discard_planned;
use crate::context::Briefing;
use crate::observation::Observation;
use crate::protocol::Spawn;
use crate::{Environment, Location, account, prompt, providers};

pub(super) fn log_task(store: &Store, kind: &str, task: &Task) -> Result<()> {
    let (detail, agent_id) = (Some(task.title.clone()), task.agent_id.clone());
    Ok(store.log(
        &Event {
            at: Timestamp::now(),
            kind: kind.into(),
            detail,
            agent_id,
            task: Some(task.id.clone()),
            ..Event::default()
        },
        None,
    )?)
}

fn claim_task(store: &Store, task: &str, agent: &AgentRecord) -> Result<Task> {
    let task = store.claim_task(task, &agent.id)?;
    ensure!(
        task.project == agent.project,
        "{} belongs to {}, and {} works in {}",
        task.id,
        task.project,
        agent.name,
        agent.project
    );
    log_task(store, "task claimed", &task).map(|()| task)
}

/// Claims the task and queues its prompt. Must run inside a transaction.
fn give_task(store: &Store, task: &str, agent: AgentRecord) -> Result<()> {
    give_task_with(store, task, agent, Briefing::of_task)
}

pub(super) fn give_task_with(
    store: &Store,
    task: &str,
    mut agent: AgentRecord,
    background: impl FnOnce(&Task) -> Option<String>,
) -> Result<()> {
    let task = claim_task(store, task, &agent)?;
    // A task that is queued behind another becomes the agent's on its receipt.
    agent.task.get_or_insert(task.id.clone());
    let text = prompt::for_task(&task, agent.details.has_tools, background(&task).as_deref())?;
    queue_prompt(store, agent, &text, Some(&task.id)).map(drop)
}

/// Claims the task with no prompt. Must run inside a transaction.
pub(super) fn take_task(store: &Store, task: &str, mut agent: AgentRecord, source: Source) -> Result<Task> {
    let task = claim_task(store, task, &agent)?;
    agent.task = Some(task.id.clone());
    let started = Observation::new(source, "took a task", [Fact::TaskStarted { task: task.id.clone() }]);
    store_observation(store, agent, started, Timestamp::now(), None).map(|()| task)
}

/// Closes or releases a task. Must run inside a transaction.
pub(super) fn end_task(store: &Store, id: &str, closed: bool) -> Result<Task> {
    let before = store.task(id)?;
    if closed && before.status == TaskStatus::Closed {
        return Ok(before);
    }
    let task = if closed { store.close_task(id)? } else { store.release_task(id)? };
    log_task(store, if closed { "task closed" } else { "task released" }, &before)?;
    let Some(mut agent) = before.agent_id.map(|id| store.agent(&id)).transpose()?.flatten() else {
        return Ok(task);
    };
    let is_current = agent.task.as_ref() == Some(&task.id);
    let mut facts = vec![Fact::TaskEnded { task: task.id.clone(), closed, is_current }];
    for prompt in
        store.pending_prompts(&agent.id)?.iter().filter(|prompt| prompt.task.as_ref() == Some(&task.id))
    {
        store.set_prompt_state(prompt.id, PromptState::Cancelled, None)?;
        facts.extend(prompt.state.awaits_receipt().then_some(Fact::ReceiptOverdue(false)));
    }
    if is_current {
        agent.details.declared = None;
        agent.details.has_left_work |= agent.life.had_turn && agent.running_completion().is_none();
        agent.task = store.pending_prompts(&agent.id)?.into_iter().find_map(|prompt| prompt.task);
    }
    let ended = Observation::new(Source::Process, "left a task", facts).detail(Some(&task.id));
    store_observation(store, agent, ended, Timestamp::now(), None)?;
    Ok(task)
}

impl Supervisor {
    /// What a drop does. Returns the agent that got the task.
    pub(super) fn assign(
        &mut self,
        task: &str,
        agent: &str,
        reuse: bool,
        environment: Environment,
    ) -> Result<AgentId> {
        let (task, agent) = (self.store.ready_task(task)?, self.store.find_agent(agent)?);
        let provider = providers::of(&agent.kind).describe();
        ensure!(
            provider.takes_prompts,
            "{} is a {}, which would run the task's text as a command; pick an agent",
            agent.name,
            agent.kind
        );
        let is_at_home = agent.project == task.project;
        if reuse || (agent.is_free() && is_at_home && !agent.details.is_discovered) {
            let id = agent.id.clone();
            if !self.relaunch_in_worktree(agent.clone(), &task.id, &environment)? {
                self.begin_afresh(&agent);
                self.store.atomically(|| give_task(&self.store, &task.id, agent))?;
            }
            self.tasks_changed = true;
            self.changed_agents.insert(id.clone());
            return Ok(id);
        }
        let environment = account::with_homes(&agent, environment);
        let preset = agent.details.account.and_then(|account| account.preset);
        let location = if is_at_home {
            Location {
                project: agent.project,
                folder: agent.details.worktree.map_or(agent.cwd, |worktree| worktree.origin),
            }
        } else {
            Location::of_project(&task.project)
        };
        let arguments = providers::of(&agent.kind).arguments_for_fresh_session(agent.arguments);
        let fresh = Spawn {
            location,
            kind: agent.kind,
            arguments,
            preset,
            count: 1,
            task: Some(task.id),
            ..Spawn::default()
        };
        Ok(self.spawn(&fresh, &environment)?.remove(0))
    }

    /// What is uncommitted before an agent's task begins is not that task's.
    fn begin_afresh(&self, agent: &AgentRecord) {
        if agent.task.is_none() && agent.life.edited.is_empty() {
            self.record_baseline(agent, || self.git_env(agent).get());
        }
    }

    /// Only for an agent that has nothing to lose by it: no prompt so far, and no draft. Returns whether it did.
    fn relaunch_in_worktree(
        &mut self,
        mut agent: AgentRecord,
        task: &str,
        environment: &Environment,
    ) -> Result<bool> {
        let details = &agent.details;
        let is_untouched =
            agent.is_free() && !agent.life.had_turn && self.store.pending_prompts(&agent.id)?.is_empty();
        let is_movable = details.worktree.is_none()
            && details.visit.is_none()
            && !details.shares_checkout
            && !details.is_discovered;
        // Arguments that name a session or give a prompt have given it a past that we did not see.
        let has_no_past = providers::of(&agent.kind).arguments_for_fresh_session(agent.arguments.clone())
            == agent.arguments;
        let has_no_draft = || {
            Connection::open(&self.home.pane(&agent.id, agent.launch))
                .and_then(|mut holder| holder.look(false))
                .is_ok_and(|look| !look.unfinished_line)
        };
        if !(is_untouched && is_movable && has_no_past && has_no_draft())
            || self.move_to_worktree(&mut agent, Some(task), environment).is_err()
        {
            return Ok(false);
        }
        agent.life.apply(&Fact::Replaced, Source::Process, Timestamp::now());
        agent.task = Some(task.into());
        let (id, project, planned) =
            (agent.id.clone(), agent.project.clone(), agent.details.worktree.clone());
        let spec = self.store.atomically(|| {
            let spec = self.prepare(agent, false, environment)?;
            give_task(&self.store, task, self.record(&id)?).map(|()| spec)
        });
        let spec = spec.inspect_err(|_| discard_planned(&project, planned, environment))?;
        self.tasks_changed = true;
        self.launch_again(&spec, environment).map(|()| true)
    }

    /// The agent knows the task from the answer, so no prompt is sent.
    pub(super) fn claim(&mut self, task: &str, agent: AgentRecord) -> Result<Task> {
        ensure!(
            agent.task.is_none(),
            "{} already has {}; signal review for that first",
            agent.name,
            agent.task.unwrap_or_default()
        );
        self.begin_afresh(&agent);
        self.tasks_changed = true;
        self.store.atomically(|| take_task(&self.store, task, agent, Source::Signal))
    }

    pub(super) fn change_task(
        &mut self,
        event: &str,
        change: impl FnOnce(&Store) -> bridgeview_store::Result<Task>,
    ) -> Result<Task> {
        self.tasks_changed = true;
        self.store.atomically(|| {
            let task = change(&self.store)?;
            log_task(&self.store, event, &task).map(|()| task)
        })
    }

    pub(super) fn end_task(&mut self, id: &str, closed: bool) -> Result<Task> {
        let task = self.store.task(id)?;
        if let Some(agent) = task.agent_id {
            ensure!(
                self.record(&agent)?
                    .running_completion()
                    .is_none_or(|completion| completion.step >= Step::End),
                "{id} is being completed; wait for that to end, or cancel it with `complete --cancel`"
            );
            self.call_off(&agent, |prompt| prompt.task.as_ref() == Some(&task.id))?;
            self.changed_agents.insert(agent);
        }
        self.tasks_changed = true;
        self.store.atomically(|| end_task(&self.store, id, closed))
    }
}
