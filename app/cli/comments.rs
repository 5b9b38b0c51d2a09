//! Comment threads on an agent's changes: `comment`, `comments`, `reply` and `resolve`.

use anyhow::{Context as _, Result};
use bridgeview_api::requests::{AddComment, AddReply, GetAnchor, ListThreads, ResolveThread, SendComments};
use bridgeview_store::review::Thread;
use bridgeview_store::{AgentRef, ThreadId};

use crate::Context;
use crate::review::parse_place;

fn describe(thread: &Thread) -> String {
    let mut heading = format!("{}  {} · round {}", thread.id, thread.anchor.place(), thread.round);
    heading.extend(thread.code_changed.then_some(" · code changed"));
    heading.extend(thread.resolved.then_some(" · resolved"));
    let quote = thread.anchor.quote.lines().map(|line| format!("> {line}"));
    let comments = thread.comments.iter().map(|comment| {
        let author = comment.author.as_deref().unwrap_or(if comment.sent {
            "Reviewer"
        } else {
            "Reviewer (not sent)"
        });
        format!("{author}: {}", comment.text.replace('\n', "\n      "))
    });
    Vec::from_iter([heading].into_iter().chain(quote).chain(comments)).join("\n    ")
}

pub fn add(context: &Context, agent: AgentRef, place: &str, text: String) -> Result<()> {
    let (path, lines) = parse_place(place);
    let anchor = context.request(GetAnchor { agent: agent.clone(), path, lines })?;
    let thread = context.request(AddComment { agent: agent.clone(), anchor, text, import_key: None })?;
    let thread = thread.context("the comment was not added")?;
    context.output.show(&thread, || {
        format!(
            "Started thread {} on {}. `bridgeview comments {agent} --send` sends it.",
            thread.id,
            thread.anchor.place()
        )
    })
}

pub fn list(context: &Context, agent: Option<AgentRef>, sends: bool) -> Result<()> {
    let agent =
        agent.or_else(|| context.identity().ok()).context("name the agent whose comments you want")?;
    if sends {
        let sent = context.request(SendComments { agent: agent.clone(), note: None })?;
        return context.output.show(&sent, || {
            format!(
                "Queued the comments of {} thread{} for {agent}.",
                sent.len(),
                if sent.len() == 1 { "" } else { "s" }
            )
        });
    }
    let threads = context.request(ListThreads { agent })?;
    context.output.show(&threads, || match threads.is_empty() {
        true => "There are no comments.".into(),
        false => Vec::from_iter(threads.iter().map(describe)).join("\n\n"),
    })
}

pub fn reply(context: &Context, thread: ThreadId, text: String) -> Result<()> {
    let thread = context.request(AddReply { thread, text })?;
    context.output.show(&thread, || describe(&thread))
}

pub fn resolve(context: &Context, thread: ThreadId, is_resolved: bool) -> Result<()> {
    let thread = context.request(ResolveThread { thread, is_resolved })?;
    context.output.show(&thread, || {
        format!("Thread {} is {}.", thread.id, if is_resolved { "resolved" } else { "open" })
    })
}
