//! Reading and typing into panes, and speaking from inside one.

use anyhow::{Context as _, Result, ensure};
use bridgeview_fleet::inside::Identity;
use bridgeview_fleet::protocol::Command;
use bridgeview_store::{Agent, Stage};
use bridgeview_terminal::Connection;
use bridgeview_terminal::input::KeyPress;
use bridgeview_terminal::protocol::{Input, ToHolder};
use serde_json::json;

use crate::Context;
use crate::output::print_json;

pub fn screen(context: &Context, agent: String, history: bool) -> Result<()> {
    let agent: Agent = context.request(Command::Agent { agent })?;
    let pane = context.home.pane(&agent.id, agent.launch);
    let last = pane
        .screen(history)
        .ok()
        .with_context(|| format!("{} left no screen: its holder was killed", agent.name))?;
    let text = if history { last.history } else { last.screen.text() };
    let size = last.screen.head.size;
    context.output.show(
        &json!({ "agent": agent.name, "text": text, "columns": size.columns, "rows": size.rows }),
        || text.clone(),
    )
}

/// Connects as the person at this agent's pane.
pub fn attend(context: &Context, agent: String) -> Result<(Agent, Connection)> {
    let agent: Agent = context.request(Command::Attend { agent })?;
    ensure!(
        !agent.stage.is_settled(),
        "{} has stopped; `bridgeview resume {}` starts it again",
        agent.name,
        agent.id
    );
    let holder = Connection::open(&context.home.pane(&agent.id, agent.launch))
        .with_context(|| format!("cannot reach the pane of {}", agent.name))?;
    Ok((agent, holder))
}

pub fn keys(context: &Context, agent: String, text: Option<String>, keys: Vec<KeyPress>) -> Result<()> {
    let (agent, mut holder) = attend(context, agent)?;
    for input in text.map(Input::Text).into_iter().chain(keys.into_iter().map(Input::Key)) {
        holder.send(&ToHolder::Input(input))?;
    }
    // The reply shows that the holder has taken them. There is none if they ended the child.
    let _ = holder.look(false);
    quietly(context, &agent)
}

pub fn signal(context: &Context, stage: Stage, note: Option<String>) -> Result<()> {
    Identity::of_this_process(&context.home)?.signal(stage, note)?;
    quietly(context, &json!({ "stage": stage }))
}

pub fn whoami(context: &Context) -> Result<()> {
    let agent: Agent = context.request(Command::Agent { agent: context.identity()? })?;
    context.output.show(&agent, || agent.name.clone())
}

/// Success that needs no sentence.
fn quietly(context: &Context, value: &impl serde::Serialize) -> Result<()> {
    if context.output.json { print_json(&serde_json::to_string(value)?) } else { Ok(()) }
}
