//! The requests about one agent that need no service of their own.

use anyhow::{Result, bail, ensure};
use bridgeview_api::config::Config;
use bridgeview_api::launching::memory_warning;
use bridgeview_api::payloads::ResolvedKind;
use bridgeview_api::requests::{
    Archive, CheckMemory, GetAgent, GetPrompt, ListAgents, MarkRead, Pause, Rename, ResolveKind, SendPrompt,
    SendSlashCommand, Stop, Swap,
};
use bridgeview_providers::Observation;
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{Agent, AgentId, AgentRecord, EventKind, Prompt, Stage, prompt};

use super::git_env::find_to_wake;
use super::launch::{self, until_launched};
use super::observe::{observe, save_with};
use super::{panes, prompts};
use crate::runtime::{Caller, Context, Handler, JobKind};

/// More than `spawn` takes, so that a count past its limit still gets its own message.
const MAX_COUNTED_AGENTS: u32 = 1000;

impl Handler for GetAgent {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Agent> {
        cx.view(&cx.store.find_agent(&self.agent)?.id).await
    }
}

impl Handler for ListAgents {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Vec<Agent>> {
        let mut agents = cx.board().agents_in_grid_order();
        agents.retain(|agent| !agent.is_companion());
        Ok(agents)
    }
}

impl Handler for Rename {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Agent> {
        let agent = cx.store.find_agent(&self.agent)?;
        let id = agent.id.clone();
        let renamed = AgentRecord { name: cx.store.validate_agent_name(&self.name, &id)?, ..agent };
        save_with(cx, renamed, Observation::own(EventKind::Renamed, []))?;
        cx.view(&id).await
    }
}

impl Handler for Archive {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Agent> {
        let mut agent = cx.store.find_agent(&self.agent)?;
        let id = agent.id.clone();
        if self.is_archived {
            ensure!(agent.stage().is_settled(), "{} is still running; stop it first", agent.name);
            if let Some(task) = cx.store.tasks_in_progress(&id)?.first() {
                bail!("{} still has {}; close or release that first", agent.name, task.id);
            }
            agent.life.dismiss_setup_failure();
        }
        agent.details.is_archived = self.is_archived;
        agent.details.archives_on_exit = false;
        let kind = if self.is_archived { EventKind::Archived } else { EventKind::Unarchived };
        save_with(cx, agent, Observation::own(kind, []))?;
        if self.is_archived {
            super::companions::stop_unused(cx, &id).await?;
        }
        cx.view(&id).await
    }
}

impl Handler for Swap {
    async fn handle(self, cx: &Context, _: Caller) -> Result<()> {
        let [mut one, mut other] = [cx.record(&self.agent)?, cx.record(&self.other)?];
        std::mem::swap(&mut one.position, &mut other.position);
        Ok(cx.store.atomically(|| cx.store.save_agent(&one).and_then(|()| cx.store.save_agent(&other)))?)
    }
}

impl Handler for MarkRead {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Agent> {
        let agent = cx.store.find_agent(&self.agent)?;
        if agent.life.is_unread() {
            observe(cx, &agent.id, Observation::own(EventKind::ReplyRead, [Fact::Seen]))?;
        }
        cx.view(&agent.id).await
    }
}

impl Handler for SendPrompt {
    /// The prompts of its launch come first.
    async fn handle(self, cx: &Context, caller: Caller) -> Result<Prompt> {
        let id = find_to_wake(cx, &self.agent, &caller)?.id;
        let text = prompt::as_plain_text(&self.text)?;
        until_launched(cx, &id).await?;
        prompts::queue(cx, &id, &text, None)
    }
}

impl Handler for SendSlashCommand {
    async fn handle(self, cx: &Context, caller: Caller) -> Result<Prompt> {
        let text = prompt::as_slash_command(&self.text)?;
        let agent = until_launched(cx, &find_to_wake(cx, &self.agent, &caller)?.id).await?;
        prompts::can_take_prompts(cx, &agent)?;
        // A command may start no turn, so it leaves the agent's stage and its review as they are.
        cx.store.atomically(|| {
            let queued = cx.store.queue_prompt(&agent.id, &text, None)?;
            let detail = Some(format!("prompt {}: {text}", queued.id));
            save_with(cx, agent, Observation::own(EventKind::PromptQueued, []).detail(detail))
                .map(|()| queued)
        })
    }
}

impl Handler for GetPrompt {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Prompt> {
        Ok(cx.store.prompt(&self.id)?.1)
    }
}

impl Handler for Stop {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Agent> {
        stop(cx, &cx.store.find_agent(&self.agent)?.id).await
    }
}

/// Returns once it has ended. A launch that is under way is undone.
pub async fn stop(cx: &Context, id: &AgentId) -> Result<Agent> {
    let before = cx.view(id).await?;
    launch::cancel(cx, id).await;
    if cx.store.agent(id)?.is_none() {
        return Ok(Agent { stage: Stage::Stopped, launching: None, task: None, ..before });
    }
    panes::request_stop(cx, id)?;
    until_ended(cx, id).await
}

impl Handler for Pause {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Agent> {
        let id = cx.store.find_agent(&self.agent)?.id;
        until_launched(cx, &id).await?;
        panes::request_pause(cx, &id)?;
        until_ended(cx, &id).await
    }
}

async fn until_ended(cx: &Context, id: &AgentId) -> Result<Agent> {
    let launch = cx.record(id)?.launch;
    panes::wait_for_end(cx, id, launch).await?;
    let own = id.clone();
    let has_ended = move |cx: &Context| {
        cx.board()
            .entry(&own)
            .is_none_or(|entry| entry.record.life.stage().is_settled() || entry.record.launch != launch)
    };
    cx.until(None, has_ended).await;
    cx.view(id).await
}

impl Handler for ResolveKind {
    /// A name that is neither a kind nor a preset is passed on, since the launch reports that better.
    async fn handle(self, cx: &Context, _: Caller) -> Result<ResolvedKind> {
        let file = cx.home.config().to_owned();
        cx.run(JobKind::Files, move |_| {
            let config = Config::load(&file).unwrap_or_default();
            let (kind, arguments, preset) = match config.find_launcher(&self.name, self.arguments.clone()) {
                Ok(launcher) => (launcher.kind, launcher.arguments, launcher.preset),
                Err(_) => (self.name, self.arguments, None),
            };
            let memory_warning = memory_warning(
                &config,
                std::iter::repeat_n(&*kind, self.count.min(MAX_COUNTED_AGENTS) as usize),
            );
            Ok(ResolvedKind { kind, arguments, preset, memory_warning })
        })
        .await
    }
}

impl Handler for CheckMemory {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Option<String>> {
        let config = Config::clone(&cx.config());
        cx.run(JobKind::Files, move |_| Ok(memory_warning(&config, self.kinds.iter().map(String::as_str))))
            .await
    }
}
