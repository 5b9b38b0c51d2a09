//! Sends a failed check, hook or merge back to auto mode's agent a few times, before a person has to see it.

use anyhow::Result;
use bridgeview_store::{Actor, Answer, DecisionKind, FixAttempt, ProjectId};

use super::answers::answer_agent;
use crate::agents::observe::amend;
use crate::agents::prompts::can_take_prompts;
use crate::runtime::{Changes, Context, Entry, Service};
use crate::work::{count_failure, count_success};

pub struct Fixes;

pub(super) fn is_auto_mode_on(cx: &Context, project: &ProjectId) -> bool {
    cx.board().projects().iter().any(|known| known.path == *project && known.auto.is_some())
}

impl Service for Fixes {
    fn react(&mut self, cx: &Context, changes: &Changes) -> Result<()> {
        let board = cx.board();
        let mut agents = changes.agents.iter().chain(board.live().filter(|_| changes.projects));
        agents.try_for_each(|entry| cx.store.atomically(|| follow(cx, entry)))
    }
}

fn follow(cx: &Context, Entry { record, view }: &Entry) -> Result<()> {
    if !view.auto && view.fix_attempt.is_none() {
        return Ok(());
    }
    // The board is as it was at the start of this round.
    let now = cx.record(&record.id)?;
    if now.assessment() != record.assessment() || now.details.fix_attempt != view.fix_attempt {
        return Ok(());
    }
    let Some(step) = view.fixable_step() else {
        let has_passed =
            view.failure().is_none() && view.assessment.as_ref().is_some_and(|it| it.commit.is_some());
        let has_failures = || {
            cx.store.project_settings(&view.project).map(|it| it.auto.is_some_and(|auto| auto.failures > 0))
        };
        if view.fix_attempt.is_some() && (has_passed || view.task.is_none()) {
            amend(cx, &view.id, |details| details.fix_attempt = None)?;
        }
        let is_news = has_passed && now.details.passed_at != now.life.last_worked;
        if is_news && view.auto {
            amend(cx, &view.id, |details| details.passed_at = now.life.last_worked)?;
            if has_failures()? {
                count_success(cx, &view.project)?;
            }
        }
        return Ok(());
    };
    // A person who has begun to change the work, or to comment on it, also decides what the agent is told.
    let is_ours = view.auto
        && is_auto_mode_on(cx, &view.project)
        && record.details.user_edits == 0
        && view.prompts.iter().all(|prompt| prompt.state.has_failed())
        && !record.life.has_unfinished_follow_up()
        && can_take_prompts(cx, record).is_ok()
        && cx.store.threads(&view.id)?.iter().all(|thread| thread.unsent().next().is_none());
    let mut open = cx.store.open_decisions_of(Some(&view.id))?.into_iter().filter(|_| is_ours);
    let Some(review) =
        open.find(|open| open.request.kind == DecisionKind::Review && open.request.task == view.task)
    else {
        return Ok(());
    };
    let last = view.fix_attempt.unwrap_or_default();
    if last.number < FixAttempt::MAX {
        let attempt = FixAttempt { number: last.number + 1, step, is_exhausted: false };
        amend(cx, &view.id, |details| details.fix_attempt = Some(attempt))?;
        cx.store.acting_as(Actor::Rule { name: "auto mode".into() }, || {
            answer_agent(cx, &review.id, &view.id, &review.request, Answer::Deny { reason: None })
        })
    } else if !last.is_exhausted {
        amend(cx, &view.id, |details| {
            details.fix_attempt = Some(FixAttempt { step, is_exhausted: true, ..last })
        })?;
        let failure = view.failure().and_then(|text| text.lines().next()).unwrap_or_default();
        count_failure(
            cx,
            &view.project,
            &format!("{} could not fix its work in {} attempts: {failure}", view.name, last.number),
        )
    } else {
        Ok(())
    }
}
