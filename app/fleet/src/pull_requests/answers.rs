//! Sends a pull request's feedback to the agent, on a person's answer or in auto mode.
//!
//! The answer, the keys of what it covers and the prompt are one transaction, so nothing is sent twice.

use anyhow::Result;
use bridgeview_providers::Observation;
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::text::join;
use bridgeview_store::{
    Actor, AgentId, Answer, DecisionId, DecisionKind, EventKind, FixAttempt, Outcome, Request, Stage, prompt,
};

use super::ending;
use super::feedback::Subject;
use crate::agents::observe::{amend, save_with};
use crate::agents::prompts;
use crate::runtime::{Changes, Context, Entry, Service};
use crate::work::may_prompt_by_itself;

fn close(cx: &Context, id: &DecisionId, agent: &AgentId, request: &Request, answer: &Answer) -> Result<()> {
    cx.store.close_decision(id, &Outcome::Answered(answer.clone()))?;
    let mut agent = cx.record(agent)?;
    if let Some(followed) = &mut agent.details.pull_request {
        followed.answered.extend(Subject::of(request).keys);
    }
    let answered = Observation::own(EventKind::Answered, [Fact::Answered { key: request.key.clone() }]);
    save_with(cx, agent, answered.detail(Some(format!("decision {id}: {}", answer.summary()))))
}

fn send(cx: &Context, agent: &AgentId, text: &str) -> Result<()> {
    prompts::queue(cx, agent, &prompt::as_plain_text(text)?, None).map(drop)
}

/// Must run inside a transaction.
pub fn answer(
    cx: &Context,
    id: &DecisionId,
    agent: &AgentId,
    request: &Request,
    answer: Answer,
) -> Result<()> {
    close(cx, id, agent, request, &answer)?;
    let is_about_closing = !request.questions.is_empty();
    match answer {
        Answer::Choose(texts) if is_about_closing => match texts.concat().concat() {
            choice if ending::answer_closing(cx, agent, &choice)? => Ok(()),
            text => send(cx, agent, &format!("{} The user says: {text}", request.text)),
        },
        Answer::Choose(notes) => {
            send(cx, agent, &format!("{}\n\nThe user adds: {}", request.text, notes.concat().join("\n")))
        }
        Answer::Deny { .. } => Ok(()),
        _ => send(cx, agent, &request.text),
    }
}

/// Answers for the user in auto mode.
pub struct Forwarding;

impl Service for Forwarding {
    fn react(&mut self, cx: &Context, changes: &Changes) -> Result<()> {
        let board = cx.board();
        let agents = changes.agents.iter().chain(board.live().filter(|_| changes.projects));
        let mut with_feedback = agents.filter(|entry| !entry.record.life.pull_request_feedback().is_empty());
        let rule = Actor::Rule { name: "auto mode".into() };
        with_feedback.try_for_each(|entry| {
            cx.store.acting_as(rule.clone(), || cx.store.atomically(|| forward(cx, entry)))
        })
    }
}

fn forward(cx: &Context, entry: &Entry) -> Result<()> {
    // The board is as it was at the start of this round.
    let agent = cx.record(&entry.record.id)?;
    let has_attempts =
        agent.open_pull_request().is_some_and(|followed| followed.auto_prompts < FixAttempt::MAX);
    let is_free = agent.stage() != Stage::NeedsInput && agent.running_completion().is_none();
    if !(has_attempts && is_free && may_prompt_by_itself(cx, entry)?) {
        return Ok(());
    }
    let mut open = cx.store.open_decisions_of(Some(&agent.id))?;
    open.retain(|it| it.request.kind == DecisionKind::PullRequest && Subject::of(&it.request).is_automatic);
    if open.is_empty() {
        return Ok(());
    }
    open.iter().try_for_each(|it| close(cx, &it.id, &agent.id, &it.request, &Answer::Allow))?;
    amend(cx, &agent.id, |details| details.pull_request.iter_mut().for_each(|it| it.auto_prompts += 1))?;
    send(cx, &agent.id, &join(open.iter().map(|it| &it.request.text), "\n\n"))
}
