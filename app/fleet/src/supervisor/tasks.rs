//! Giving tasks to agents, and taking them away.

use anyhow::{Result, ensure};
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{AgentId, AgentRecord, Event, PromptState, Source, Store, Task, TaskStatus};
use jiff::Timestamp;

use super::Supervisor;
use super::delivery::queue_prompt;
use super::ingest::store_observation;
use crate::observation::Observation;
use crate::protocol::Spawn;
use crate::{Environment, Location, prompt, providers};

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

/// Claims the task and queues its prompt. Must run inside a transaction.
pub(super) fn give_task(store: &Store, task: &str, mut agent: AgentRecord) -> Result<()> {
    let task = store.claim_task(task, &agent.id)?;
    ensure!(
        task.project == agent.project,
        "{} belongs to {}, and {} works in {}",
        task.id,
        task.project,
        agent.name,
        agent.project
    );
    log_task(store, "task claimed", &task)?;
    // A task that is queued behind another becomes the agent's on its receipt.
    agent.task.get_or_insert(task.id.clone());
    queue_prompt(store, agent, &prompt::for_task(&task)?, Some(&task.id)).map(drop)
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
            self.store.atomically(|| give_task(&self.store, &task.id, agent))?;
            self.tasks_changed = true;
            self.changed_agents.insert(id.clone());
            return Ok(id);
        }
        let location = if is_at_home {
            Location { project: agent.project, folder: agent.cwd }
        } else {
            Location::of_project(&task.project)
        };
        let arguments = providers::of(&agent.kind).arguments_for_fresh_session(agent.arguments);
        let fresh = Spawn {
            location,
            kind: agent.kind,
            arguments,
            count: 1,
            task: Some(task.id),
            ..Spawn::default()
        };
        Ok(self.spawn(&fresh, &environment)?.remove(0))
    }

    pub(super) fn end_task(&mut self, id: &str, closed: bool) -> Result<Task> {
        self.changed_agents.extend(self.store.task(id)?.agent_id);
        self.tasks_changed = true;
        self.store.atomically(|| end_task(&self.store, id, closed))
    }
}
