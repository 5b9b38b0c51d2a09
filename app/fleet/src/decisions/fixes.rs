//! Sends a failed check, hook or merge back to auto mode's agent a few times, before a person has to see it.

use anyhow::Result;
use bridgeview_store::{Actor, Answer, DecisionKind, FixAttempt};

use super::answers::answer_agent;
use crate::agents::observe::amend;
use crate::runtime::{Changes, Context, Entry, Service};
use crate::work::{count_failure, count_success, may_prompt_by_itself};

pub struct Fixes;

impl Service for Fixes {
    fn react(&mut self, cx: &Context, changes: &Changes) -> Result<()> {
        let board = cx.board();
        let mut agents = changes.agents.iter().chain(board.live().filter(|_| changes.projects));
        agents.try_for_each(|entry| cx.store.atomically(|| follow(cx, entry)))
    }
}

fn follow(cx: &Context, entry @ Entry { record, view }: &Entry) -> Result<()> {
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
    let is_ours = may_prompt_by_itself(cx, entry)?
        && view.prompts.iter().all(|prompt| prompt.state.has_failed())
        && !record.life.has_unfinished_follow_up();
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
