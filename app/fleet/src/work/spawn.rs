//! Starts agents, each with a new task if the request has one.

use anyhow::{Result, ensure};
use bridgeview_api::requests::Spawn;
use bridgeview_providers::Environment;
use bridgeview_store::{Agent, AgentId, EventKind, TaskChange};

use crate::agents::launch::spawn_one;
use crate::agents::tasks;
use crate::runtime::{Caller, Context, Handler};

const MAX_AT_ONCE: u32 = 64;

impl Handler for Spawn {
    async fn handle(self, cx: &Context, caller: Caller) -> Result<Vec<Agent>> {
        let count = self.count;
        ensure!((1..=MAX_AT_ONCE).contains(&count), "start 1 to {MAX_AT_ONCE} agents at once, not {count}");
        ensure!(count == 1 || self.task.is_none(), "a task has one agent; leave out --count or --task");
        ensure!(count == 1 || self.branch.is_none(), "a branch has one agent; leave out --count or --branch");
        ensure!(self.task.is_none() || self.new_task.is_none(), "an agent starts with one task");
        let mut started = Vec::new();
        for number in 1..=count {
            let name = self
                .name
                .as_ref()
                .map(|name| if count == 1 { name.clone() } else { format!("{name}{number}") });
            let mut spawn = Self { name, ..self.clone() };
            if let Some(task) = spawn.new_task.as_mut().filter(|_| count > 1) {
                task.title += &format!(" ({number} of {count})");
            }
            match spawn_with_new_task(cx, spawn, caller.environment.clone()).await {
                Ok(id) => started.push(cx.view(&id).await?),
                Err(error) if started.is_empty() => return Err(error),
                Err(error) => {
                    return Err(error.context(format!("only {} of {count} agents started", started.len())));
                }
            }
        }
        Ok(started)
    }
}

/// A launch that fails leaves no task behind, because its text goes back to where it was typed.
async fn spawn_with_new_task(cx: &Context, spawn: Spawn, environment: Environment) -> Result<AgentId> {
    let Some(new) = &spawn.new_task else { return spawn_one(cx, spawn, None, environment).await };
    let project = &spawn.location.project;
    if let Some(known) =
        new.source.as_ref().map(|source| cx.store.task_from(project, source)).transpose()?.flatten()
    {
        // The user has read the text that the request has, which may be newer than the task's.
        if known.is_ready() && known.blocking_proposal().is_some() {
            let (title, description) = (Some(new.title.clone()), new.description.clone());
            cx.store.edit_task(&known.id, TaskChange { title, description, ..TaskChange::default() })?;
        }
        return spawn_one(cx, Spawn { task: Some(known.id), ..spawn }, None, environment).await;
    }
    let task = super::tasks::add(cx, &spawn.location.project, new).await?;
    let started = spawn_one(cx, Spawn { task: Some(task.id.clone()), ..spawn }, None, environment).await;
    if started.is_err() && cx.store.delete_task(&task.id).is_ok() {
        tasks::log(cx, EventKind::TaskDeleted, &task)?;
    }
    started
}
