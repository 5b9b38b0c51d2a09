//! Comment threads, and the prompt that sends a round of them to the agent.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result, bail, ensure};
use bridgeview_api::LayoutComment;
use bridgeview_api::requests::{AddComment, AddReply, EditComment, GetAnchor, ListThreads, ResolveThread};
use bridgeview_api::{Error, ErrorCode};
use bridgeview_store::file::{MAX_LARGE_FILE_BYTES, read_text};
use bridgeview_store::review::{Anchor, Thread, ThreadComment};
use bridgeview_store::text::truncate_middle;
use bridgeview_store::{Actor, AgentId, AgentRecord, ThreadId, prompt};
use serde::Deserialize;

use super::diffs::read_review;
use super::record::{mark_changed, update_review};
use crate::agents::checkouts::checkout_of;
use crate::agents::git_env::git_env;
use crate::runtime::{Caller, Context, Handler, JobKind};

const MAX_COMMENT_BYTES: usize = 64 << 10;
const MAX_COMMENTS_IN_THREAD: usize = 200;
const MAX_QUOTE_BYTES: usize = 600;
const HOW_TO_REPLY: &str = "Answer each thread with Bridgeview's reply_to_comment tool, or with `bridgeview reply THREAD TEXT`. Then signal review again.";

fn new_comment(cx: &Context, author: Option<String>, text: &str) -> Result<ThreadComment> {
    ensure!(text.len() <= MAX_COMMENT_BYTES, "the comment is over the limit of {MAX_COMMENT_BYTES} bytes");
    let text = prompt::printable(text);
    ensure!(!text.is_empty(), "the comment is empty");
    Ok(ThreadComment { sent: author.is_some(), author, text, created_at: cx.clock.time() })
}

fn add_thread(
    cx: &Context,
    AddComment { agent, anchor, text, import_key }: AddComment,
) -> Result<Option<Thread>> {
    let id = cx.store.find_agent(&agent)?.id;
    let thread = Thread {
        anchor: Anchor { quote: truncate_middle(&anchor.quote, MAX_COMMENT_BYTES).into(), ..anchor },
        round: cx.store.review(&id)?.rounds + 1,
        comments: vec![new_comment(cx, None, &text)?],
        ..Thread::default()
    };
    cx.store.atomically(|| {
        let added = cx.store.add_thread(&id, &thread, import_key.as_deref())?;
        added.iter().try_for_each(|_| mark_changed(cx, &id)).map(|()| added)
    })
}

fn update_thread(
    cx: &Context,
    id: &ThreadId,
    change: impl FnOnce(&AgentId, &mut Thread) -> Result<()>,
) -> Result<Thread> {
    let (agent, mut thread) = cx.store.thread(id)?;
    change(&agent, &mut thread)?;
    cx.store.atomically(|| {
        cx.store.save_thread(&thread)?;
        mark_changed(cx, &agent).map(|()| thread)
    })
}

/// An agent does not get what the user is still writing.
fn as_seen_by_actor(cx: &Context, mut thread: Thread) -> Thread {
    thread.comments.retain(|comment| comment.sent || cx.store.actor() == Actor::User);
    thread
}

/// Where the files cannot be read, the threads stay where they began.
async fn current_threads(cx: &Context, agent: &AgentRecord) -> Result<Vec<Thread>> {
    if cx.store.threads(&agent.id)?.is_empty() {
        return Ok(Vec::new());
    }
    let followed = read_review(cx, agent).await.map(|review| review.threads).unwrap_or_default();
    // Comments may have been added while git ran.
    let with_place = |stored: Thread| match followed.iter().find(|thread| thread.id == stored.id) {
        Some(Thread { anchor, code_changed, .. }) => {
            Thread { anchor: anchor.clone(), code_changed: *code_changed, ..stored }
        }
        None => stored,
    };
    Ok(cx.store.threads(&agent.id)?.into_iter().map(with_place).collect())
}

/// The unsent comments on an agent's work, as one prompt.
pub struct Round {
    pub prompt: String,
    threads: Vec<Thread>,
}

impl Round {
    pub async fn collect(cx: &Context, agent: &AgentRecord, note: Option<String>) -> Result<Self> {
        let mut threads = current_threads(cx, agent).await?;
        threads.retain(|thread| thread.unsent().next().is_some());
        let mut parts = Vec::from_iter(note.filter(|note| !note.trim().is_empty()));
        ensure!(
            !threads.is_empty() || !parts.is_empty(),
            "there are no unsent comments on the work of {}",
            agent.name
        );
        let rollbacks =
            cx.store.review(&agent.id)?.rollbacks.into_iter().filter(|rollback| !rollback.is_reported);
        parts.extend(rollbacks.map(|rollback| format!("The reviewer has {}.", rollback.description)));
        if !threads.is_empty() {
            parts.push("Review comments on your changes:".into());
            parts.extend(threads.iter().map(describe));
            parts.push(HOW_TO_REPLY.into());
        }
        Ok(Self { prompt: prompt::as_plain_text(&parts.join("\n\n"))?, threads })
    }

    /// Call this in the transaction that queues the prompt. Returns the threads that it has.
    pub fn mark_sent(mut self, cx: &Context, agent: &AgentId) -> Result<Vec<Thread>> {
        update_review(cx, agent, |record| {
            record.rounds += 1;
            record.rollbacks.iter_mut().for_each(|rollback| rollback.is_reported = true);
            for thread in &mut self.threads {
                thread.comments.iter_mut().for_each(|comment| comment.sent = true);
                cx.store.save_thread(&Thread {
                    comments: thread.comments.clone(),
                    ..cx.store.thread(&thread.id)?.1
                })?;
            }
            Ok(self.threads)
        })
    }
}

fn describe(thread: &Thread) -> String {
    let mut lines = vec![format!("Thread {}, on {}", thread.id, thread.anchor.place())];
    lines.extend(
        truncate_middle(&thread.anchor.quote, MAX_QUOTE_BYTES).lines().map(|line| format!("> {line}")),
    );
    lines.extend(thread.unsent().map(|comment| comment.text.clone()));
    lines.join("\n")
}

/// Imports the unsent comments that format 3 kept in `layout.json`. The window sends those for other hosts.
pub fn import_layout_comments(cx: &Context) -> Result<()> {
    #[derive(Deserialize)]
    struct Layout {
        comments: BTreeMap<String, Vec<LayoutComment>>,
    }
    // The window reports a layout that cannot be read.
    let text = read_text(&cx.home.layout(), MAX_LARGE_FILE_BYTES).unwrap_or_default();
    let Ok(Layout { comments }) = serde_json::from_str(&text) else { return Ok(()) };
    for (id, comments) in comments {
        let Some(agent) = cx.store.agent(&id.into())? else { continue };
        for comment in comments.iter().filter(|(_, text)| !text.trim().is_empty()) {
            if let Err(error) = add_thread(cx, AddComment::from_layout(&agent.id, comment)) {
                cx.report(format!("A comment on the work of {} stays in layout.json: {error:#}", agent.name));
            }
        }
    }
    Ok(())
}

impl Handler for GetAnchor {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Anchor> {
        let agent = cx.store.find_agent(&self.agent)?;
        let checkout = checkout_of(cx, &agent)?;
        let env = git_env(cx, &agent);
        cx.run(JobKind::Git, move |cancel| {
            checkout.anchor(self.path.trim_start_matches("./"), self.lines, &env.cancelled_by(cancel))
        })
        .await
    }
}

impl Handler for AddComment {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Option<Thread>> {
        add_thread(cx, self)
    }
}

impl Handler for AddReply {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Thread> {
        let thread = update_thread(cx, &self.thread, |owner, thread| {
            let author = match cx.store.actor() {
                Actor::User => None,
                Actor::Agent { id, name }
                    if id == *owner && thread.comments.iter().any(|comment| comment.sent) =>
                {
                    Some(name)
                }
                _ => bail!(Error::new(
                    ErrorCode::Forbidden,
                    format!("thread {} was not sent to you", thread.id)
                )),
            };
            ensure!(
                thread.comments.len() < MAX_COMMENTS_IN_THREAD,
                "a thread has at most {MAX_COMMENTS_IN_THREAD} comments"
            );
            thread.resolved &= author.is_some();
            thread.comments.push(new_comment(cx, author, &self.text)?);
            Ok(())
        })?;
        Ok(as_seen_by_actor(cx, thread))
    }
}

impl Handler for EditComment {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Thread> {
        update_thread(cx, &self.thread, |_, thread| {
            let place = thread
                .comments
                .iter()
                .rposition(|comment| !comment.sent)
                .context("the comment has been sent already")?;
            match &self.text {
                Some(text) => thread.comments[place] = new_comment(cx, None, text)?,
                None => _ = thread.comments.remove(place),
            }
            Ok(())
        })
    }
}

impl Handler for ResolveThread {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Thread> {
        update_thread(cx, &self.thread, |_, thread| {
            thread.resolved = self.is_resolved;
            Ok(())
        })
    }
}

impl Handler for ListThreads {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Vec<Thread>> {
        let threads = current_threads(cx, &cx.store.find_agent(&self.agent)?).await?;
        Ok(threads
            .into_iter()
            .map(|thread| as_seen_by_actor(cx, thread))
            .filter(|thread| !thread.comments.is_empty())
            .collect())
    }
}
