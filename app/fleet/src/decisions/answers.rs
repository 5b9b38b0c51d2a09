//! Lists, answers and snoozes decisions.

use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, ensure};
use bridgeview_api::Snapshot;
use bridgeview_api::requests::{
    AnswerDecision, Attend, Complete, ListClosedDecisions, ListDecisions, MarkRead, SendComments, Snooze,
};
use bridgeview_providers::Observation;
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::review::Thread;
use bridgeview_store::{
    Agent, AgentId, Answer, Channel, ClosedDecision, Decision, DecisionId, DecisionKind, DecisionRecord,
    EventKind, Outcome, Request, Shown, Stage, prompt,
};

use crate::agents::git_env::find_to_wake;
use crate::agents::observe::observe;
use crate::agents::prompts::{self, has_pane};
use crate::agents::tasks::{self, TaskEnd};
use crate::review::Round;
use crate::runtime::{Caller, Context, Handler, JobKind};
use crate::sessions::{Tmux, postpone_sleep};
use crate::{pull_requests, work};

impl Handler for AnswerDecision {
    /// The answer is committed first. `Waiters` then sends it, in this supervisor or the next.
    async fn handle(self, cx: &Context, caller: Caller) -> Result<Option<Agent>> {
        let id = &self.decision;
        let DecisionRecord { agent, request, .. } = cx.store.open_decision(id)?;
        if let Some(agent) = agent.as_ref().filter(|_| self.answer == Answer::Allow)
            && is_review_of_current_task(cx, agent, &request)?
        {
            return work::approve(
                cx,
                Complete { agent: agent.into(), ..Complete::default() },
                caller.environment,
            )
            .await
            .map(Some);
        }
        let answer = request
            .accept(self.answer)
            .map_err(|cause| anyhow!("decision {id} was not answered: {cause}"))?;
        match agent {
            Some(agent) => {
                find_to_wake(cx, &(&agent).into(), &caller)?;
                let apply = if request.kind == DecisionKind::PullRequest {
                    pull_requests::answer
                } else {
                    answer_agent
                };
                cx.store.atomically(|| apply(cx, id, &agent, &request, answer))?
            }
            None => work::answer_proposal(
                cx,
                id,
                &request.proposed.context("it proposes nothing")?.tasks,
                answer,
            )?,
        }
        Ok(None)
    }
}

/// Allowing such a review completes the task.
fn is_review_of_current_task(cx: &Context, agent: &AgentId, request: &Request) -> Result<bool> {
    let Some(task) = request.task.as_ref().filter(|_| request.kind == DecisionKind::Review) else {
        return Ok(false);
    };
    let board = cx.board();
    let Agent { name, task: current, in_repository, .. } =
        board.agent(agent).context("there is no such agent")?;
    let is_current = current.as_ref() == Some(task);
    ensure!(
        is_current || !in_repository,
        "{name} has gone on to another task in the same tree; `bridgeview complete {name}` lands {task} with that one"
    );
    Ok(is_current)
}

/// Must run inside a transaction.
pub(super) fn answer_agent(
    cx: &Context,
    id: &DecisionId,
    agent: &AgentId,
    request: &Request,
    answer: Answer,
) -> Result<()> {
    let task = request.task.clone().or(cx.record(agent)?.task);
    let reply = match (&answer, request.kind) {
        _ if request.channel != Channel::Prompt => None,
        (Answer::Choose(texts), _) => Some(texts.concat().join("\n")),
        (Answer::Deny { reason: None }, DecisionKind::Review) => {
            let board = cx.board();
            let failure = board.agent(agent).and_then(Agent::failure);
            Some(prompt::for_failure(failure.context("say what should change, with --reason")?))
        }
        (Answer::Deny { reason }, _) => reason.clone(),
        (_, DecisionKind::Review) => None,
        _ => Some(prompt::CONTINUE.into()),
    };
    cx.store.close_decision(id, &Outcome::Answered(answer.clone()))?;
    let mut facts = vec![Fact::Answered { key: request.key.clone() }];
    if request.kind == DecisionKind::Blocker && request.channel == Channel::Prompt {
        facts.push(Fact::Signalled { stage: Stage::Idle, note: None });
    }
    match &reply {
        Some(_) if request.kind == DecisionKind::Error => facts.push(Fact::Instructed),
        // It comes first, while the review that it follows is still known.
        Some(_) if request.kind == DecisionKind::Review => facts.insert(0, Fact::Instructed),
        None if request.kind == DecisionKind::Blocker => facts.push(Fact::FollowUpDropped),
        _ => {}
    }
    observe(
        cx,
        agent,
        Observation::own(EventKind::Answered, facts)
            .detail(Some(format!("decision {id}: {}", answer.summary()))),
    )?;
    match (reply, task) {
        (Some(_), _) if request.kind == DecisionKind::Error && answer == Answer::Allow => {
            prompts::queue_retry(cx, agent).map(drop)
        }
        (Some(reply), _) => prompts::queue(cx, agent, &prompt::as_plain_text(&reply)?, None).map(drop),
        (None, Some(task)) if request.kind == DecisionKind::Review => {
            tasks::end(cx, &task, TaskEnd::Close).map(drop)
        }
        _ => Ok(()),
    }
}

impl Handler for SendComments {
    async fn handle(self, cx: &Context, caller: Caller) -> Result<Vec<Thread>> {
        let agent = find_to_wake(cx, &self.agent, &caller)?;
        let round = Round::collect(cx, &agent, self.note).await?;
        let id = &agent.id;
        let mut open = cx.store.open_decisions_of(Some(id))?.into_iter();
        let review =
            open.find(|open| open.request.kind == DecisionKind::Review && open.request.task == agent.task);
        cx.store.atomically(|| {
            match review {
                Some(review) => {
                    let answer = Answer::Deny { reason: Some(round.prompt.clone()) };
                    answer_agent(cx, &review.id, id, &review.request, answer)?;
                }
                None => _ = prompts::queue(cx, id, &round.prompt, None)?,
            }
            round.mark_sent(cx, id)
        })
    }
}

impl Handler for Attend {
    async fn handle(self, cx: &Context, caller: Caller) -> Result<Agent> {
        let agent = cx.store.find_agent(&self.agent)?;
        has_pane(&agent)?;
        // These hooks keep the pane from showing its own dialogs.
        for hidden in
            agent.life.open_requests().into_iter().filter(|request| request.shown == Shown::AfterRelease)
        {
            observe(
                cx,
                &agent.id,
                Observation::own(EventKind::MovedToPane, [Fact::Released { key: hidden.key }]),
            )?;
        }
        Tmux::attended(cx, &agent.id)?;
        postpone_sleep(cx, &agent.id).await?;
        MarkRead { agent: self.agent }.handle(cx, caller).await
    }
}

impl Handler for Snooze {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Decision> {
        let id = &self.decision;
        cx.store.open_decision(id)?;
        let until = (self.seconds > 0).then(|| cx.clock.time() + Duration::from_secs(self.seconds.into()));
        cx.store.snooze_decision(id, until)?;
        cx.published().await;
        let snapshot = Snapshot { decisions: cx.board().queue(), ..Snapshot::default() };
        let snoozed = snapshot
            .decisions
            .iter()
            .find(|open| open.id == *id)
            .with_context(|| format!("decision {id} has been closed"))?;
        Ok(Decision { alike: snapshot.alike(snoozed), ..snoozed.clone() })
    }
}

impl Handler for ListDecisions {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Vec<Decision>> {
        let snapshot = Snapshot { decisions: cx.board().queue(), ..Snapshot::default() };
        // It compares each with each.
        cx.run(JobKind::Query, move |_| {
            Ok(snapshot
                .decisions
                .iter()
                .map(|open| Decision { alike: snapshot.alike(open), ..open.clone() })
                .collect())
        })
        .await
    }
}

impl Handler for ListClosedDecisions {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Vec<ClosedDecision>> {
        let mut closed = Vec::new();
        for record in cx.query(move |store| Ok(store.closed_decisions(self.limit)?)).await? {
            let Some(decision) = cx.board().view_of(&cx.store, &record)? else { continue };
            let answer =
                if let Some(Outcome::Answered(answer)) = record.outcome { Some(answer) } else { None };
            closed.push(ClosedDecision {
                decision,
                answer,
                answered_by: record.answered_by,
                closed_at: record.closed_at,
            });
        }
        Ok(closed)
    }
}
