//! Takes a person's approval of one or several agents' work, and queues the completions.

use std::time::Duration;

use anyhow::{Result, ensure};
use bridgeview_api::requests::{Complete, CompleteAll};
use bridgeview_providers::{Environment, Observation};
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{
    Agent, AgentId, AgentRecord, Answer, Completion, DecisionId, DecisionKind, EventKind, Outcome, ProjectId,
    Stage,
};

use super::approval::completion_for;
use super::{pushes, stacks};
use crate::agents::checkouts::{checkout_of, refuse_while_removing};
use crate::agents::git_env::GitEnvironments;
use crate::agents::observe::save_with;
use crate::projects::{self, trusted_config_of};
use crate::review::{check_commit_message, read_review, refuse_while_launching};
use crate::runtime::{Caller, Context, Handler, Service};

const MAX_APPROVALS: usize = 200;

/// The project of each approval whose changes git is still reading.
#[derive(Default)]
pub struct PendingApprovals(Vec<ProjectId>);

impl Service for PendingApprovals {}

impl PendingApprovals {
    pub fn has(&self, project: &ProjectId) -> bool {
        self.0.contains(project)
    }
}

fn can_be_completed(agent: &AgentRecord) -> Result<()> {
    let name = &agent.name;
    ensure!(agent.running_completion().is_none(), "{name} is already being completed");
    ensure!(agent.life.stage() != Stage::Complete || agent.has_worktree(), "{name} is already complete");
    ensure!(!agent.life.is_busy(), "{name} is still working; wait for its turn to end, or interrupt it");
    refuse_while_launching(agent)
}

impl Handler for Complete {
    async fn handle(self, cx: &Context, caller: Caller) -> Result<Agent> {
        approve(cx, self, caller.environment).await
    }
}

impl Handler for CompleteAll {
    async fn handle(self, cx: &Context, caller: Caller) -> Result<Vec<Agent>> {
        ensure!(
            (1..=MAX_APPROVALS).contains(&self.approvals.len()),
            "approve 1 to {MAX_APPROVALS} changes at once"
        );
        approve_all(cx, self.approvals, caller.environment).await
    }
}

pub async fn approve(cx: &Context, approval: Complete, environment: Environment) -> Result<Agent> {
    Ok(approve_all(cx, vec![approval], environment).await?.remove(0))
}

/// An approval that held when git read the agent's changes.
struct Approval {
    agent: AgentRecord,
    reviews: Vec<DecisionId>,
    completion: Completion,
    base: Option<String>,
}

async fn check_approval(cx: &Context, mut approval: Complete) -> Result<Approval> {
    let agent = cx.store.find_agent(&approval.agent)?;
    can_be_completed(&agent)?;
    projects::refresh(cx, &agent.project)?;
    trusted_config_of(cx, &agent.project)?;
    pushes::check_choices(&agent, &mut approval)?;
    if approval.title.is_some() || approval.body.is_some() {
        let mut review = cx.store.review(&agent.id)?;
        review.title = approval.title.clone().or(review.title);
        review.body = approval.body.clone().or(review.body);
        cx.store.save_review(&agent.id, &review)?;
    }
    let message = approval.message.as_deref().map(check_commit_message).transpose()?;
    let tried = agent.assessment().map(|trial| trial.fingerprint.clone()).filter(|tried| !tried.is_empty());
    let seen = approval.fingerprint.clone().or(agent.details.shown.clone()).or(tried);
    let open = cx.store.open_decisions_of(Some(&agent.id))?.into_iter();
    let reviews = open.filter(|open| open.request.kind == DecisionKind::Review).map(|open| open.id).collect();

    cx.service::<PendingApprovals>().0.push(agent.project.clone());
    let review = read_review(cx, &agent).await;
    let mut pending = cx.service::<PendingApprovals>();
    pending.0.iter().position(|project| *project == agent.project).map(|place| pending.0.remove(place));

    let (completion, base) =
        completion_for(&agent.name, &checkout_of(cx, &agent)?, &review?.changes, approval, seen)?;
    Ok(Approval { agent, reviews, completion: Completion { message, ..completion }, base })
}

/// Work that passes alone and with all the rest comes first, so that it is checked together. Work that fails
/// alone comes last, where it has the best chance. Stacked work comes after its parents.
fn merge_order(cx: &Context, approvals: Vec<Approval>) -> Vec<Approval> {
    let board = cx.board();
    let mut groups: [Vec<Approval>; 3] = Default::default();
    for approval in approvals {
        let view = board.agent(&approval.agent.id);
        let mut clashes = view.iter().flat_map(|view| &view.overlaps).filter(|overlap| overlap.is_clash());
        let group = match view.and_then(Agent::failure) {
            Some(_) => 2,
            None => usize::from(
                clashes.any(|clash| groups[0].iter().any(|earlier| earlier.agent.name == clash.agent)),
            ),
        };
        groups[group].push(approval);
    }
    let mut ordered = Vec::from_iter(groups.into_iter().flatten());
    ordered.sort_by_cached_key(|approval| stacks::depth_of(cx, &approval.agent.id));
    ordered
}

async fn approve_all(cx: &Context, approvals: Vec<Complete>, environment: Environment) -> Result<Vec<Agent>> {
    let checked =
        futures::future::join_all(approvals.into_iter().map(|approval| check_approval(cx, approval))).await;
    let approvals = merge_order(cx, checked.into_iter().collect::<Result<_>>()?);
    let now = cx.clock.time();
    cx.store.atomically(|| {
        for (Approval { agent: before, reviews, completion, base }, place) in approvals.iter().zip(0..) {
            // Git has taken a while, and the first answer wins.
            let agent = cx.record(&before.id)?;
            can_be_completed(&agent)?;
            ensure!(
                agent.task == before.task,
                "the task of {} has changed meanwhile; look again",
                agent.name
            );
            reviews.iter().try_for_each(|review| cx.store.open_decision(review).map(drop))?;
            let completion =
                Completion { approved_at: now + Duration::from_nanos(place), ..completion.clone() };
            begin_completion(cx, &agent.id, completion, base.clone(), "by the user")?;
        }
        Ok(())
    })?;
    for Approval { agent, .. } in &approvals {
        cx.service::<GitEnvironments>().approved(&agent.id, &agent.project, environment.clone());
    }
    futures::future::try_join_all(approvals.iter().map(|approval| cx.view(&approval.agent.id))).await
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
    stacks::refuse_before_parents(cx, &agent)?;
    let deletes = Some(completion.deletes.join(", ")).filter(|names| !names.is_empty());
    let mut detail = by.to_owned();
    detail.extend(
        (completion.unviewed_files > 0).then(|| format!("; files not viewed: {}", completion.unviewed_files)),
    );
    detail.extend(deletes.map(|names| format!("; removing its worktree deletes {names}")));
    let mut review = cx.store.review(id)?;
    review.message = completion.message.clone().or(review.message);
    let has_more_to_do =
        cx.store.pending_prompts(id)?.iter().any(|prompt| prompt.task.is_some() && prompt.task != agent.task);
    agent.details.completion = Some(Completion {
        task: agent.task.clone(),
        // Not before the work that it approves, although the clock may have been set back.
        approved_at: completion.approved_at.max(agent.life.last_worked),
        message: review.message.clone(),
        launch: Some(agent.launch),
        opens_pull_request: completion.opens_pull_request.or(agent.open_pull_request().map(|_| true)),
        keeps_session: completion.keeps_session || has_more_to_do || agent.is_external(),
        ..completion
    });
    cx.store.atomically(|| {
        cx.store.save_review(id, &review)?;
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
    use crate::agents::checkouts::{ForkUpdate, Removals, while_removing};
    use crate::agents::observe::signal;
    use crate::agents::tasks;
    use crate::runtime::testing::Rig;
    use crate::runtime::{JobKind, Services};

    /// Returns whether the completion began, if `meanwhile` ran while git read the changes.
    fn is_approved_despite(meanwhile: impl FnOnce(&Context, &AgentId) -> Result<()>) -> bool {
        let mut rig = Rig::new(
            Services::default()
                .with(GitEnvironments::default())
                .with(Removals::default())
                .with(PendingApprovals::default()),
        );
        let id = rig.agent(&[]);
        let task = rig.task(NewTask::default());
        rig.turn(|cx| {
            tasks::claim(cx, &task, &id)?;
            tasks::start_without_prompt(cx, &task, &id, bridgeview_store::Source::Signal)
        });
        signal(&mut rig, &id, &[Fact::Signalled { stage: Stage::Review, note: None }]);
        let reply = rig.request(Complete { agent: (&id).into(), ..Complete::default() });
        rig.turn(|cx| meanwhile(cx, &id));
        rig.finish(JobKind::Git, Ok((ForkUpdate::default(), bridgeview_git::Review::default())));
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
