//! New agents, with their tasks and first prompts.

use anyhow::Result;
use bridgeview_api::config::Config;
use bridgeview_api::requests::Spawn;
use bridgeview_providers::{ANY_COMMAND, Environment};
use bridgeview_store::{AgentId, AgentRecord, ContextMode, Details, Source, Stack, prompt};

use super::{Launch, NewWorktree};
use crate::agents::{account, prompts, tasks};
use crate::context::briefing;
use crate::projects::or_last_valid;
use crate::runtime::Context;

/// How auto mode starts an agent.
#[derive(Default)]
pub struct AutoStart {
    /// The unmerged work that it builds on, and the commit that has it.
    pub stack: Option<(Stack, String)>,
}

pub async fn spawn_one(
    cx: &Context,
    spawn: Spawn,
    auto: Option<AutoStart>,
    environment: Environment,
) -> Result<AgentId> {
    let is_auto = auto.is_some();
    let (stack, start) = auto.and_then(|auto| auto.stack).unzip();
    let parents = stack.as_ref().map(Stack::tasks).unwrap_or_default();
    let task = spawn.task.as_ref().map(|task| cx.store.ready_task_on(task, &parents));
    let task = task.transpose()?.map(|task| task.id);
    let config =
        or_last_valid(cx, Config::load(cx.home.config()), spawn.kind == ANY_COMMAND && task.is_none())?;
    // Its kind may have been added so recently that the file has not been read again yet.
    if cx.config().registry.find(config.find_kind(&spawn.kind)?).is_none() {
        cx.set_config(config.clone());
    }
    let mut agent = AgentRecord {
        kind: config.find_kind(&spawn.kind)?.into(),
        project: spawn.location.project.clone(),
        cwd: spawn.location.folder.clone(),
        arguments: spawn.arguments.clone(),
        details: Details {
            is_auto,
            stack,
            is_lead: spawn.lead,
            archives_on_exit: spawn.purpose.is_some(),
            shares_checkout: spawn.worktree == Some(false),
            ..Details::default()
        },
        ..cx.store.new_agent(spawn.name.as_deref())?
    };
    agent.life.title.clone_from(&spawn.purpose);
    account::choose(&mut agent, spawn.preset.as_deref(), &config, &environment)?;
    let is_required = (spawn.base.is_some() || spawn.branch.is_some()).then_some(true).or(spawn.worktree);
    let launch = Launch {
        new_worktree: is_required.unwrap_or(task.is_some() || spawn.prefers_worktree).then(|| NewWorktree {
            is_optional: is_required.is_none(),
            base: spawn.base.clone(),
            branch: spawn.branch.clone(),
            copy_of: None,
            start,
        }),
        briefing: Some((spawn.briefing.clone(), spawn.prompt.clone())),
        instruct: Box::new(move |cx, id, background| instruct(cx, id, &spawn, background)),
        ..Launch::fresh(environment)
    };
    launch
        .start_new(cx, agent, |id| task.iter().try_for_each(|task| tasks::claim(cx, task, id).map(drop)))
        .await
}

fn instruct(cx: &Context, id: &AgentId, spawn: &Spawn, mut background: Option<String>) -> Result<()> {
    match cx.record(id)?.task {
        Some(task) if spawn.briefing.mode == Some(ContextMode::Clean) => {
            tasks::start_without_prompt(cx, &task, id, Source::Process)?
        }
        Some(task) => tasks::queue_prompt(cx, &cx.store.task(&task)?, id, background.take().as_deref())?,
        None => {}
    }
    if let Some(text) =
        spawn.prompt.as_deref().or(background.is_some().then(|| briefing::opening(&spawn.briefing)))
    {
        prompts::queue(cx, id, &prompt::with_background(text, background.as_deref())?, None)?;
    }
    Ok(())
}
