//! Ends the processes of idle agents, and starts them again in the same session when they are needed.
//!
//! The holder has the last word on sleep: it refuses if anything has changed since its snapshot, so no key can
//! reach a program that is about to end.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use bridgeview_api::requests::Wake;
use bridgeview_providers::{Environment, Observation};
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{Agent, AgentId, AgentRecord, EventKind, Hosting, PromptState, Source, Stage};
use bridgeview_terminal::protocol::{PaneSnapshot, ToHolder};

use super::resume::refuse_second_resume;
use crate::agents::git_env::{GitEnvironments, find_to_wake, git_env};
use crate::agents::launch::Launch;
use crate::agents::observe::observe;
use crate::agents::{account, drain_spool, panes};
use crate::runtime::{Caller, Changes, Context, Entry, Handler, JobKind, Service, Timers};

#[derive(Default)]
pub struct Sleep {
    timers: Timers<AgentId>,
    /// The agents that are being put to sleep or woken.
    changing: HashSet<AgentId>,
    /// Those of them that a person has turned to meanwhile.
    attended: HashSet<AgentId>,
    /// The sleeping agents whose environment only this supervisor has.
    with_environment: HashSet<AgentId>,
}

impl Service for Sleep {
    fn react(&mut self, cx: &Context, changes: &Changes) -> Result<()> {
        for id in &changes.removed_agents {
            self.timers.set(id, None);
            self.with_environment.remove(id);
        }
        if changes.config {
            self.timers = Timers::default();
        }
        let board = cx.board();
        for entry in changes.agents.iter().chain(board.live().filter(|_| changes.config)) {
            self.follow(cx, entry);
        }
        Ok(())
    }

    fn deadline(&self) -> Option<Instant> {
        self.timers.next()
    }

    fn tick(&mut self, cx: &Context) -> Result<()> {
        for id in self.timers.take_due(cx.now()) {
            cx.spawn(async move |cx| {
                exclusively(cx, &id, async || try_to_sleep(cx, &id).await).await.map(drop)
            });
        }
        Ok(())
    }

    fn is_busy(&self) -> bool {
        !self.with_environment.is_empty() || !self.changing.is_empty()
    }
}

impl Sleep {
    fn follow(&mut self, cx: &Context, Entry { record, view }: &Entry) {
        let id = record.id.clone();
        if view.asleep && cx.service::<GitEnvironments>().has_launch_of(&id) {
            self.with_environment.insert(id.clone());
        } else {
            self.with_environment.remove(&id);
        }
        match sleep_delay(cx, record).filter(|_| !has_undelivered_prompt(view)) {
            Some(delay) => self.timers.start(&id, cx.now() + delay),
            None => self.timers.set(&id, None),
        }
        let has_prompt = may_wake(cx, record) && has_undelivered_prompt(view);
        // The last supervisor may have ended while it asked the holder.
        if (has_prompt || record.life.is_falling_asleep()) && self.changing.insert(id.clone()) {
            cx.spawn(async move |cx| {
                let result =
                    if has_prompt { wake_for_prompt(cx, &id).await } else { settle_request(cx, &id).await };
                finish_change(cx, &id).await;
                result
            });
        }
    }
}

fn has_undelivered_prompt(agent: &Agent) -> bool {
    agent.prompts.iter().any(|prompt| matches!(prompt.state, PromptState::Queued | PromptState::Typed))
}

/// None unless the agent is at rest, and of a kind that sleeps.
fn sleep_delay(cx: &Context, agent: &AgentRecord) -> Option<Duration> {
    let config = cx.config();
    let may_sleep = agent.life.may_sleep()
        && agent.details.hosting == Hosting::Pane
        && !agent.is_launching()
        && !cx.is_closing()
        && config.registry.get(&agent.kind).sleeps().is_some();
    config.supervisor.sleep_delay(agent.details.is_auto).filter(|_| may_sleep)
}

fn may_wake(cx: &Context, agent: &AgentRecord) -> bool {
    agent.life.is_asleep()
        && !(agent.life.is_ending() || agent.is_launching() || cx.is_closing())
        && agent.running_completion().is_none()
}

async fn until_unchanging(cx: &Context, id: &AgentId) {
    while cx.service::<Sleep>().changing.contains(id) {
        let id = id.clone();
        cx.until(None, move |cx| !cx.service::<Sleep>().changing.contains(&id)).await;
    }
}

async fn exclusively<T>(cx: &Context, id: &AgentId, change: impl AsyncFnOnce() -> Result<T>) -> Result<T> {
    until_unchanging(cx, id).await;
    cx.service::<Sleep>().changing.insert(id.clone());
    let result = change().await;
    finish_change(cx, id).await;
    result
}

/// A prompt may have come meanwhile, and an agent that has stayed awake needs its next timer.
async fn finish_change(cx: &Context, id: &AgentId) {
    cx.published().await;
    let mut sleep = cx.service::<Sleep>();
    sleep.changing.remove(id);
    sleep.attended.remove(id);
    sleep.timers.set(id, None);
    cx.board().entry(id).into_iter().for_each(|entry| sleep.follow(cx, entry));
}

/// Returns whether the agent has fallen asleep.
async fn try_to_sleep(cx: &Context, id: &AgentId) -> Result<bool> {
    let at_rest = || {
        let board = cx.board();
        let entry = board.entry(id).filter(|entry| !has_undelivered_prompt(&entry.view))?;
        sleep_delay(cx, &entry.record).map(|_| entry.record.clone())
    };
    let Some(agent) = at_rest() else { return Ok(false) };
    let Some(pane) = panes::snapshot(cx, &agent).await?.filter(|pane| pane.is_unwatched) else {
        return Ok(false);
    };
    let condition = pane.condition;
    if !can_be_woken(cx, &agent, pane).await? {
        return Ok(false);
    }
    cx.published().await;
    let is_unchanged =
        |now: &AgentRecord| (now.launch, now.life.last_worked) == (agent.launch, agent.life.last_worked);
    if at_rest().filter(is_unchanged).is_none() || cx.service::<Sleep>().attended.contains(id) {
        return Ok(false);
    }
    set_requested(cx, id, true)?;
    // The spool tells whether the holder has agreed.
    let _ = panes::with_holder(cx, &agent, move |mut holder| {
        holder.send(&ToHolder::Sleep(condition)).and_then(|()| holder.snapshot(false))
    })
    .await;
    drain_spool(cx)?;
    set_requested(cx, id, false)?;
    Ok(cx.record(id)?.life.is_asleep())
}

/// Whether a launch with the environment that this supervisor has would bring the session back as it is.
async fn can_be_woken(cx: &Context, agent: &AgentRecord, pane: PaneSnapshot) -> Result<bool> {
    let config = bridgeview_api::config::Config::clone(&cx.config());
    let env = git_env(cx, agent);
    let last_input = pane.millis_since_input.map(|millis| cx.clock.time() - Duration::from_millis(millis));
    let mut agent = agent.clone();
    cx.run(JobKind::Program, move |_| {
        let Ok(environment) = account::restore(&mut agent, &config, &env.of_launch()) else {
            return Ok(false);
        };
        let wrapper = account::preset(&agent, &config)?.and_then(|preset| preset.command.as_ref());
        let program = wrapper.map_or(&agent.kind, |words| &words.0[0]);
        let provider = config.registry.get(&agent.kind);
        Ok(environment.check_program(program, &agent.cwd, "").is_ok()
            && provider.sleeps().is_some_and(|it| it.can_sleep(&agent.life, &pane, last_input, &environment)))
    })
    .await
}

/// Not worth a line in the log.
fn set_requested(cx: &Context, id: &AgentId, is_requested: bool) -> Result<()> {
    let mut agent = cx.record(id)?;
    if agent.life.is_falling_asleep() != is_requested {
        agent.life.apply(&Fact::FallingAsleep(is_requested), Source::Process, cx.clock.time());
        cx.store.save_agent(&agent)?;
    }
    Ok(())
}

async fn settle_request(cx: &Context, id: &AgentId) -> Result<()> {
    panes::snapshot(cx, &cx.record(id)?).await?;
    set_requested(cx, id, false)
}

/// Puts to sleep the one of auto mode's agents that has waited longest for its review, whatever its timer says.
/// Returns whether there was one, once its process has ended.
pub async fn sleep_now(cx: &Context) -> Result<bool> {
    let is_waiting = |agent: &&Agent| agent.auto && agent.stage == Stage::Review && !agent.asleep;
    let mut waiting =
        Vec::from_iter(cx.board().agents().filter(is_waiting).map(|it| (it.since, it.id.clone(), it.launch)));
    waiting.sort();
    for (_, id, launch) in waiting {
        if exclusively(cx, &id, async || try_to_sleep(cx, &id).await).await? {
            return panes::wait_for_end(cx, &id, launch).await.map(|()| true);
        }
    }
    Ok(false)
}

/// For a person who turns to the agent. Once it returns, the agent is asleep or stays awake for its full delay.
pub async fn postpone_sleep(cx: &Context, id: &AgentId) -> Result<()> {
    let agent = cx.record(id)?;
    if agent.life.is_falling_asleep() {
        until_unchanging(cx, id).await;
    }
    let mut sleep = cx.service::<Sleep>();
    if sleep.changing.contains(id) {
        sleep.attended.insert(id.clone());
    } else if sleep.timers.is_set(id) {
        sleep.timers.set(id, sleep_delay(cx, &agent).map(|delay| cx.now() + delay));
    }
    Ok(())
}

/// Without an environment, it gets the one that it was launched with.
pub(super) async fn wake(cx: &Context, id: &AgentId, environment: Option<Environment>) -> Result<()> {
    exclusively(cx, id, async || launch(cx, id, environment).await).await
}

async fn launch(cx: &Context, id: &AgentId, environment: Option<Environment>) -> Result<()> {
    let agent = cx.record(id)?;
    if !may_wake(cx, &agent) {
        return Ok(());
    }
    let env = git_env(cx, &agent);
    let environment = match environment {
        Some(environment) => environment,
        None => cx.run(JobKind::Program, move |_| Ok(env.of_launch())).await?,
    };
    // A CLI saves its session as it exits, and locks it until then.
    panes::wait_for_end(cx, id, agent.launch).await?;
    refuse_second_resume(cx, &agent, &environment).await?;
    if may_wake(cx, &cx.record(id)?) { Launch::resume(environment).start_again(cx, id).await } else { Ok(()) }
}

/// Nobody waits for this, so a failure becomes a decision. The prompt stays queued for a resume.
async fn wake_for_prompt(cx: &Context, id: &AgentId) -> Result<()> {
    match launch(cx, id, None).await {
        Err(error) if may_wake(cx, &cx.record(id)?) => {
            let cause = format!("{error:#}");
            let facts = [
                Fact::Ending { is_wanted: true },
                Fact::Exited { code: Some(0) },
                Fact::WakeFailed(cause.clone()),
            ];
            observe(cx, id, Observation::own(EventKind::LaunchFailed, facts).detail(Some(cause)))
        }
        result => result,
    }
}

impl Handler for Wake {
    async fn handle(self, cx: &Context, caller: Caller) -> Result<Agent> {
        let agent = find_to_wake(cx, &self.agent, &caller)?;
        if agent.life.is_asleep() {
            panes::refuse_while_completing(&agent)?;
        }
        wake(cx, &agent.id, None).await?;
        cx.view(&agent.id).await
    }
}
