//! Saves an agent's files at the end of each turn.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use bridgeview_store::review::{ReviewRecord, Revision, Turn};
use bridgeview_store::{AgentId, AgentRecord};

use super::checkouts::checkout_of;
use super::git_env::git_env;
use super::observe::amend;
use crate::runtime::{Changes, Context, Entry, JobKind, Service};

const MAX_TURNS: usize = 200;
const MAX_SUMMARY_CHARACTERS: usize = 120;
/// After this, a prompt goes out although the start of its turn may be saved with the one before.
const SAVE_TIMEOUT: Duration = Duration::from_secs(5);

/// The agents whose files are being saved or rolled back.
#[derive(Default)]
pub struct Turns(HashSet<AgentId>);

impl Service for Turns {
    fn react(&mut self, cx: &Context, changes: &Changes) -> Result<()> {
        for entry in changes.agents.iter().filter(|entry| has_unsaved_turn(entry) && !cx.is_closing()) {
            if self.0.insert(entry.record.id.clone()) {
                let agent = entry.record.clone();
                cx.spawn(async move |cx| {
                    let saved = save(cx, &agent).await;
                    cx.service::<Self>().0.remove(&agent.id);
                    saved
                });
            }
        }
        Ok(())
    }
}

fn has_unsaved_turn(Entry { record: agent, view }: &Entry) -> bool {
    let has_files = match &agent.details.worktree {
        Some(worktree) => worktree.exists,
        None => view.in_repository && (agent.task.is_some() || !view.stage.is_settled()),
    };
    agent.details.saved_turn != agent.life.last_worked
        && (agent.life.had_turn || agent.life.awaits_review())
        && has_files
        && !(agent.life.is_busy() || agent.is_launching() || agent.is_external() || view.is_completing())
}

async fn save(cx: &Context, agent: &AgentRecord) -> Result<()> {
    let checkout = checkout_of(cx, agent);
    let env = git_env(cx, agent);
    let saved = cx.run(JobKind::Scan, move |cancel| checkout?.save_revision(&env.cancelled_by(cancel))).await;
    // A merge has meanwhile taken this turn's work, and ended its review.
    if cx.store.agent(&agent.id)?.is_none_or(|now| now.details.saved_turn != agent.details.saved_turn) {
        return Ok(());
    }
    cx.store.atomically(|| {
        let mut record = cx.store.review(&agent.id)?;
        match saved {
            Ok(revision) => add_turn(&mut record, agent, revision),
            Err(error) => tracing::warn!("cannot save the turn of {}: {error:#}", agent.name),
        }
        cx.store.save_review(&agent.id, &record)?;
        amend(cx, &agent.id, |details| {
            details.saved_turn = agent.life.last_worked;
            details.review_version += 1;
        })
    })
}

fn add_turn(record: &mut ReviewRecord, agent: &AgentRecord, after: Revision) {
    let began_at = agent.life.turn_began;
    let before = record.start_of_turn(began_at);
    let number = match record.turns.pop_if(|last| last.began_at == began_at) {
        Some(continued) => continued.number,
        None => record.turns.last().map_or(1, |last| last.number + 1),
    };
    let message = agent.life.last_message.as_deref().unwrap_or_default();
    let summary = message.lines().next().unwrap_or_default().chars().take(MAX_SUMMARY_CHARACTERS).collect();
    record.latest = Some(after.clone());
    record.turns.push(Turn { number, began_at, ended_at: agent.life.last_worked, summary, before, after });
    record.turns.drain(..record.turns.len().saturating_sub(MAX_TURNS));
}

pub async fn until_saved(cx: &Context, id: &AgentId) {
    let id = id.clone();
    let is_saved = move |cx: &Context| !cx.service::<Turns>().0.contains(&id);
    if !is_saved(cx) {
        cx.until(Some(SAVE_TIMEOUT), is_saved).await;
    }
}

/// Returns once nothing saves or changes the agent's files, however long that takes.
pub async fn until_free(cx: &Context, id: &AgentId) {
    let id = id.clone();
    cx.until(None, move |cx| !cx.service::<Turns>().0.contains(&id)).await;
}

/// Prompts wait while `change` runs, so that the agent does not start on files that are half replaced.
pub async fn between_turns<T>(
    cx: &Context,
    agent: &AgentRecord,
    change: impl AsyncFnOnce() -> Result<T>,
) -> Result<T> {
    until_saved(cx, &agent.id).await;
    let is_free = cx.service::<Turns>().0.insert(agent.id.clone());
    ensure!(is_free, "the files of {} are still being saved or restored; try again shortly", agent.name);
    let changed = change().await;
    cx.service::<Turns>().0.remove(&agent.id);
    changed
}
