//! Who can take a prompt, and putting one in its queue.

use anyhow::{Result, ensure};
use bridgeview_providers::Observation;
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{AgentId, AgentRecord, EventKind, Prompt, PromptState, TaskId, prompt};
use bridgeview_terminal::input::Input;
use bridgeview_terminal::protocol::ToHolder;

use super::observe::save_with;
use super::panes;
use crate::runtime::Context;

pub fn can_take_prompts(cx: &Context, agent: &AgentRecord) -> Result<()> {
    let AgentRecord { name, kind, .. } = agent;
    ensure!(
        agent.details.hosting.tmux().is_none(),
        "{name} runs in tmux, where nothing tells when it is ready for a prompt; type in its pane"
    );
    ensure!(
        cx.takes_prompts(kind),
        "{name} is a {kind}, which would run a prompt as a command; type in its pane or use `bridgeview keys`"
    );
    ensure!(!agent.life.stage().is_settled(), "{name} has stopped; resume it first");
    has_pane(agent)
}

pub fn has_pane(agent: &AgentRecord) -> Result<()> {
    ensure!(!agent.is_external(), "{} runs in another terminal; do that there", agent.name);
    Ok(())
}

/// `text` has been through `prompt::as_plain_text`.
pub fn queue(cx: &Context, id: &AgentId, text: &str, task: Option<&TaskId>) -> Result<Prompt> {
    let agent = cx.record(id)?;
    can_take_prompts(cx, &agent)?;
    cx.store.atomically(|| {
        let prompt = cx.store.queue_prompt(id, text, task)?;
        let queued = Observation::own(EventKind::PromptQueued, [Fact::Expected, Fact::Instructed]);
        save_with(cx, agent, queued.detail(Some(format!("prompt {}: {text}", prompt.id)))).map(|()| prompt)
    })
}

/// The retry would wait behind it for as long as nobody is there.
pub async fn close_failure_menu(cx: &Context, agent: &AgentRecord) -> Result<()> {
    let Some(pane) = panes::snapshot(cx, agent).await? else { return Ok(()) };
    let key = cx.config().registry.get(&agent.kind).prompts().key_for_failure_menu(&pane.screen);
    let Some(key) = key.map(|key| ToHolder::Input(Input::Key(key))) else { return Ok(()) };
    panes::with_holder(cx, agent, move |mut holder| holder.send(&key)).await
}

/// Must run inside a transaction. A refused prompt is sent again; after any other failure the model has it.
pub fn queue_retry(cx: &Context, id: &AgentId) -> Result<Prompt> {
    let agent = cx.record(id)?;
    let refused = agent.life.refused_prompt.clone();
    if agent.life.has_open_dialog() {
        cx.spawn(async move |cx| close_failure_menu(cx, &agent).await);
    }
    let is_refused =
        |prompt: &Prompt| Some(&prompt.id) == refused.as_ref() && prompt.state == PromptState::Lost;
    let Some(refused) = cx.store.pending_prompts(id)?.into_iter().find(is_refused) else {
        return queue(cx, id, prompt::CONTINUE, None);
    };
    cx.store.set_prompt_state(&refused.id, PromptState::Cancelled, None)?;
    queue(cx, id, &refused.text, refused.task.as_ref())
}
