//! Shows an agent's changes, and takes a person's approval of them.

use anyhow::{Result, ensure};
use bridgeview_api::requests::{Complete, GetDiff};
use bridgeview_git::Changes;
use bridgeview_providers::{Environment, Observation};
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{
    Actor, Agent, AgentId, AgentRecord, Answer, Completion, DecisionKind, EventKind, Outcome, Stage, Step,
};

use super::approval::completion_for;
use crate::agents::checkouts::{ForkUpdate, checkout_of, refuse_while_removing};
use crate::agents::git_env::{GitEnvironments, git_env};
use crate::agents::observe::{amend, save_with};
use crate::projects::{self, trusted_config_of};
use crate::runtime::{Caller, Context, Handler, JobKind};

fn refuse_while_launching(agent: &AgentRecord) -> Result<()> {
    ensure!(!agent.is_launching(), "{} is still being launched", agent.name);
    Ok(())
}

impl Handler for GetDiff {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Changes> {
        let agent = cx.store.find_agent(&self.agent)?;
        refuse_while_launching(&agent)?;
        projects::refresh(cx, &agent.project)?;
        let checkout = checkout_of(cx, &agent)?;
        let env = git_env(cx, &agent);
        let read = move |cancel: &bridgeview_git::Cancel| {
            let changes = checkout.changes(&env.cancelled_by(cancel))?;
            Ok((ForkUpdate::new(&checkout, changes.fork.clone()), changes))
        };
        let (fork, changes) = cx.run_shared(JobKind::Git.keyed("diff of", &agent.id), read).await?;
        fork.store(cx, &agent.id)?;
        // An agent that looks at its own diff changes nothing of what a person has seen.
        let is_for_a_person = cx.store.actor() == Actor::User;
        amend(cx, &agent.id, |details| {
            let outdated = details
                .assessment
                .take_if(|trial| (&trial.fingerprint, &trial.onto) != (&changes.fingerprint, &changes.onto));
            // Its failure would hide the result of the next trial merge.
            details.completion.take_if(|failed| {
                let is_tried_again = outdated.is_some() && failed.step < Step::Merge;
                failed.failure.is_some() && (is_tried_again || failed.fingerprint != changes.fingerprint)
            });
            details.unmerged_files = details.unmerged_files.map(|_| changes.own_files());
            details.shown = is_for_a_person.then(|| changes.fingerprint.clone()).or(details.shown.take());
        })?;
        Ok(changes)
    }
}

fn can_be_completed(agent: &AgentRecord) -> Result<()> {
    let name = &agent.name;
    ensure!(agent.running_completion().is_none(), "{name} is already being completed");
    let has_worktree = agent.details.worktree.as_ref().is_some_and(|worktree| worktree.exists);
    ensure!(agent.life.stage() != Stage::Complete || has_worktree, "{name} is already complete");
    ensure!(!agent.life.is_busy(), "{name} is still working; wait for its turn to end, or interrupt it");
    refuse_while_launching(agent)
}

impl Handler for Complete {
    async fn handle(self, cx: &Context, caller: Caller) -> Result<Agent> {
        approve(cx, self, caller.environment).await
    }
}

pub async fn approve(cx: &Context, approval: Complete, environment: Environment) -> Result<Agent> {
    let agent = cx.store.find_agent(&approval.agent)?;
    can_be_completed(&agent)?;
    projects::refresh(cx, &agent.project)?;
    trusted_config_of(cx, &agent.project)?;
    let tried = agent.assessment().map(|trial| trial.fingerprint.clone()).filter(|tried| !tried.is_empty());
    let seen = approval.fingerprint.clone().or(agent.details.shown.clone()).or(tried);
    let checkout = checkout_of(cx, &agent)?;
    let env = git_env(cx, &agent);
    let AgentRecord { id, name, project, task, .. } = agent;
    let mut reviews = cx.store.open_decisions_of(Some(&id))?;
    reviews.retain(|open| open.request.kind == DecisionKind::Review);
    let (completion, base) = cx
        .run(JobKind::Git, move |cancel| {
            completion_for(&name, &checkout, &checkout.changes(&env.cancelled_by(cancel))?, approval, seen)
        })
        .await?;
    // Git has taken a while, and the first answer wins.
    let agent = cx.record(&id)?;
    can_be_completed(&agent)?;
    ensure!(agent.task == task, "the task of {} has changed meanwhile; look again", agent.name);
    for review in reviews {
        cx.store.open_decision(&review.id)?;
    }
    begin_completion(cx, &id, completion, base, "by the user")?;
    cx.service::<GitEnvironments>().approved(&id, &project, environment);
    cx.view(&id).await
}

/// `base` becomes its worktree's.
pub(super) fn begin_completion(
    cx: &Context,
    id: &AgentId,
    completion: Completion,
    base: Option<String>,
    by: &str,
) -> Result<()> {
    let mut agent = cx.record(id)?;
    can_be_completed(&agent)?;
    refuse_while_removing(cx, &agent)?;
    if let Some((worktree, base)) = agent.details.worktree.as_mut().zip(base) {
        worktree.base = base;
    }
    let deletes = Some(completion.deletes.join(", ")).filter(|names| !names.is_empty());
    let detail = deletes.map_or(by.into(), |names| format!("{by}; removing its worktree deletes {names}"));
    let has_more_to_do =
        cx.store.pending_prompts(id)?.iter().any(|prompt| prompt.task.is_some() && prompt.task != agent.task);
    agent.details.completion = Some(Completion {
        task: agent.task.clone(),
        // Not before the work that it approves, although the clock may have been set back.
        approved_at: cx.clock.time().max(agent.life.last_worked),
        launch: Some(agent.launch),
        keeps_session: completion.keeps_session || has_more_to_do || agent.is_external(),
        ..completion
    });
    cx.store.atomically(|| {
        for open in cx.store.open_decisions_of(Some(id))? {
            if open.request.kind == DecisionKind::Review && open.request.task == agent.task {
                cx.store.close_decision(&open.id, &Outcome::Answered(Answer::Allow))?;
            }
        }
        save_with(
            cx,
            agent,
            Observation::own(EventKind::Approved, [Fact::Completing(true), Fact::Seen]).detail(Some(detail)),
        )
    })
}

#[cfg(test)]
mod tests {
    use bridgeview_store::NewTask;

    use super::*;
    use crate::agents::checkouts::{Removals, while_removing};
    use crate::agents::observe::signal;
    use crate::agents::tasks;
    use crate::runtime::Services;
    use crate::runtime::testing::Rig;

    /// Returns whether the completion began, if `meanwhile` ran while git read the changes.
    fn is_approved_despite(meanwhile: impl FnOnce(&Context, &AgentId) -> Result<()>) -> bool {
        let mut rig =
            Rig::new(Services::default().with(GitEnvironments::default()).with(Removals::default()));
        let id = rig.agent(&[]);
        let task = rig.task(NewTask::default());
        rig.turn(|cx| {
            tasks::claim(cx, &task, &id)?;
            tasks::start_without_prompt(cx, &task, &id, bridgeview_store::Source::Signal)
        });
        signal(&mut rig, &id, &[Fact::Signalled { stage: Stage::Review, note: None }]);
        let reply = rig.request(Complete { agent: (&id).into(), ..Complete::default() });
        rig.turn(|cx| meanwhile(cx, &id));
        rig.finish(JobKind::Git, Ok((Completion::default(), None::<String>)));
        assert_eq!(reply.take().unwrap().is_ok(), rig.view(&id).completion.is_some());
        rig.view(&id).completion.is_some()
    }

    #[test]
    fn an_approval_gives_way_to_an_earlier_answer_or_a_removal() {
        assert!(is_approved_despite(|_, _| Ok(())));
        assert!(!is_approved_despite(|cx, _| {
            let denied = Outcome::Answered(Answer::Deny { reason: None });
            Ok(cx.store.close_decision(&cx.store.open_decisions()?[0].id, &denied)?)
        }));
        assert!(!is_approved_despite(|cx, id| {
            let agent = cx.record(id)?;
            cx.spawn(async move |cx| while_removing(cx, &agent, async || std::future::pending().await).await);
            Ok(())
        }));
    }
}
