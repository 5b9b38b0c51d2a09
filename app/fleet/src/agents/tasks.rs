//! Giving a task to an agent, and taking it away. Each of these is one transaction.

use anyhow::{Result, ensure};
use bridgeview_providers::{Environment, Observation};
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::prompt::Guidance;
use bridgeview_store::{
    AgentId, AgentRecord, Event, EventKind, PromptState, Source, Task, TaskId, TaskStatus, prompt,
};

use super::observe::save_with;
use super::{account, prompts};
use crate::runtime::Context;

pub fn log(cx: &Context, kind: EventKind, task: &Task) -> Result<()> {
    let detail = Some(task.title.clone());
    let event = Event {
        at: cx.clock.time(),
        kind,
        detail,
        agent_id: task.agent_id.clone(),
        task: Some(task.id.clone()),
        ..Event::default()
    };
    Ok(cx.store.log(&event, None)?)
}

/// A task that is queued behind another becomes the agent's on the receipt of its prompt.
pub fn claim(cx: &Context, id: &TaskId, agent: &AgentId) -> Result<Task> {
    cx.store.atomically(|| {
        let mut agent = cx.record(agent)?;
        let task = cx.store.claim_task(id, &agent.id)?;
        let AgentRecord { name, project, .. } = &agent;
        ensure!(
            task.project == *project,
            "{} belongs to {}, and {name} works in {project}",
            task.id,
            task.project
        );
        agent.task.get_or_insert(task.id.clone());
        cx.store.save_agent(&agent)?;
        log(cx, EventKind::TaskClaimed, &task).map(|()| task)
    })
}

/// For a task that the agent has claimed.
pub fn queue_prompt(cx: &Context, task: &Task, agent: &AgentId, background: Option<&str>) -> Result<()> {
    let record = cx.record(agent)?;
    let text = prompt::for_task(task, guidance(cx, &record, record.details.has_tools), background)?;
    prompts::queue(cx, agent, &text, Some(&task.id)).map(drop)
}

/// How a task's prompt tells this agent to reach Bridgeview.
pub fn guidance(cx: &Context, agent: &AgentRecord, has_tools: bool) -> Guidance {
    let registry = &cx.config().registry;
    if registry.describe(&agent.kind).speaks_acp {
        if has_tools { Guidance::ToolsOrCommands } else { Guidance::Commands }
    } else if has_tools {
        Guidance::Tools
    } else if registry.describe(&agent.kind).needs_command
        || registry.takes_tools(&agent.kind, &account::with_homes(agent, Environment::current()))
    {
        // An `exec` agent may be a script that parses its prompt. A CLI that supports the tools, and was launched
        // without them, would ask for permission to run each command.
        Guidance::None
    } else {
        Guidance::Commands
    }
}

/// For a task that the agent has claimed, and needs no prompt for.
pub fn start_without_prompt(cx: &Context, task: &TaskId, agent: &AgentId, source: Source) -> Result<()> {
    let started = Observation::new(source, EventKind::TookTask, [Fact::TaskStarted { task: task.clone() }]);
    save_with(cx, cx.record(agent)?, started)
}

#[derive(Clone, Copy, PartialEq)]
pub enum TaskEnd {
    Close,
    Release,
}

pub fn end(cx: &Context, id: &TaskId, end: TaskEnd) -> Result<Task> {
    let store = &cx.store;
    let closed = end == TaskEnd::Close;
    store.atomically(|| {
        let before = store.task(id)?;
        if closed && before.status == TaskStatus::Closed {
            return Ok(before);
        }
        let task = if closed { store.close_task(id)? } else { store.release_task(id)? };
        log(cx, if closed { EventKind::TaskClosed } else { EventKind::TaskReleased }, &before)?;
        let Some(mut agent) = before.agent_id.map(|id| store.agent(&id)).transpose()?.flatten() else {
            return Ok(task);
        };
        let is_current = agent.task.as_ref() == Some(&task.id);
        let mut facts = vec![Fact::TaskEnded { task: task.id.clone(), closed, is_current }];
        for prompt in
            store.pending_prompts(&agent.id)?.iter().filter(|prompt| prompt.task.as_ref() == Some(&task.id))
        {
            store.set_prompt_state(&prompt.id, PromptState::Cancelled, None)?;
            facts.extend(prompt.state.awaits_receipt().then_some(Fact::ReceiptOverdue(false)));
        }
        if is_current {
            agent.details.declared = None;
            agent.details.has_left_work |= agent.life.had_turn && agent.running_completion().is_none();
            agent.task = store.pending_prompts(&agent.id)?.into_iter().find_map(|prompt| prompt.task);
        }
        save_with(cx, agent, Observation::own(EventKind::LeftTask, facts).detail(Some(&task.id)))
            .map(|()| task)
    })
}
