//! What a person asks of a pull request: its text, its unreviewed commits, and its merge.

use std::collections::BTreeSet;

use anyhow::{Context as _, Result, bail, ensure};
use bridgeview_api::requests::{
    GetPullRequestDraft, GetUnreviewedDiff, MarkPullRequestReady, MergePullRequest, RefreshPullRequests,
};
use bridgeview_api::review::PullRequestDraft;
use bridgeview_git::forge::{self, Forge, Status};
use bridgeview_git::{Cancel, Changes};
use bridgeview_providers::Observation;
use bridgeview_store::text::join;
use bridgeview_store::{Actor, Agent, AgentId, AgentRecord, AgentRef, EventKind, MergeMethod, PullRequest};

use super::polling::{Batch, poll};
use crate::agents::checkouts::basic_checkout;
use crate::agents::git_env::{GitEnvironments, git_env};
use crate::agents::observe::{amend, observe};
use crate::agents::panes::refuse_while_completing;
use crate::runtime::{Caller, Context, Handler, JobKind};
use crate::work::prepare_merge_job;

/// A shorter prefix could be matched by a commit that was made for the purpose.
const MIN_HEAD_CHARS: usize = 12;

fn find(cx: &Context, name: &AgentRef) -> Result<(AgentRecord, PullRequest)> {
    let agent = cx.store.find_agent(name)?;
    let followed =
        agent.open_pull_request().with_context(|| format!("{} has no open pull request", agent.name))?;
    let request = followed.request.clone();
    Ok((agent, request))
}

fn update(cx: &Context, id: &AgentId, change: impl FnOnce(&mut PullRequest)) -> Result<()> {
    amend(cx, id, |details| _ = details.pull_request.as_mut().map(|followed| change(&mut followed.request)))
}

/// Fetches the pull request anew, and calls `act` with it if it is still open.
async fn with_status(
    cx: &Context,
    name: &AgentRef,
    caller: Caller,
    act: impl FnOnce(&dyn Forge, &Status) -> Result<()> + Send + 'static,
) -> Result<()> {
    let (agent, request) = find(cx, name)?;
    refuse_while_completing(&agent)?;
    cx.service::<GitEnvironments>().approved(&agent.id, &agent.project, caller.environment);
    let checkout = basic_checkout(&cx.home, &agent);
    let env = git_env(cx, &agent);
    let work = move |cancel: &Cancel| {
        let forge = forge::of(&checkout.forge_repo(&env.cancelled_by(cancel)), request.repository.as_ref());
        let status =
            forge.statuses(std::slice::from_ref(&request))?.pop().context("the forge did not answer")??;
        ensure!(
            status.request.base == request.base,
            "its base is now {}; review it again",
            status.request.base.name
        );
        ensure!(status.request.is_open(), "{} is {} already", status.request.name(), status.request.state);
        act(&*forge, &status)
    };
    cx.run(JobKind::Git, work).await
}

async fn refreshed(cx: &Context, id: &AgentId) -> Result<Agent> {
    if let Some(batch) = Batch::of(&cx.record(id)?) {
        cx.published().await;
        poll(cx, &batch, true).await?;
    }
    cx.view(id).await
}

fn merge(
    forge: &dyn Forge,
    status: &Status,
    head: Option<String>,
    method: Option<MergeMethod>,
) -> Result<()> {
    let request = &status.request;
    if request.number.is_none() {
        return forge.merge(status, MergeMethod::Merge);
    }
    ensure!(
        head.or(request.reviewed.clone()).is_some_and(|reviewed| request.head.starts_with(&reviewed)),
        "its head is now {:.7}, which you have not reviewed. Review its new commits, as with `bridgeview pr diff`",
        request.head
    );
    ensure!(!request.is_queued, "it is in the merge queue already");
    if let Some(obstacle) = &status.obstacle {
        bail!("{obstacle}");
    }
    let method =
        method.or(request.methods.first().copied()).context("the repository allows no way to merge")?;
    ensure!(
        request.methods.contains(&method) || request.has_merge_queue,
        "the repository allows only these methods: {}",
        join(&request.methods, ", ")
    );
    forge.merge(status, method)
}

impl Handler for MergePullRequest {
    async fn handle(self, cx: &Context, caller: Caller) -> Result<Agent> {
        let (AgentRecord { id, .. }, request) = find(cx, &self.agent)?;
        let head = self.head.map(|head| head.trim().to_lowercase());
        ensure!(
            head.as_ref().is_none_or(|head| head.len() >= MIN_HEAD_CHARS),
            "give at least {MIN_HEAD_CHARS} characters of the head commit"
        );
        let merged = with_status(cx, &self.agent, caller, move |forge, status| {
            merge(forge, status, head, self.method)
        })
        .await;
        update(cx, &id, |request| {
            request.refusal = merged.as_ref().err().map(|error| format!("{error:#}"));
            // The queue may remove it before the next fetch.
            request.is_queued |= merged.is_ok() && request.has_merge_queue;
        })?;
        if merged.is_ok() {
            observe(
                cx,
                &id,
                Observation::own(EventKind::PullRequestMergeRequested, []).detail(request.url.as_ref()),
            )?;
        }
        let agent = refreshed(cx, &id).await;
        merged.with_context(|| format!("{} was not merged", request.name())).and(agent)
    }
}

impl Handler for MarkPullRequestReady {
    async fn handle(self, cx: &Context, caller: Caller) -> Result<Agent> {
        with_status(cx, &self.agent, caller, |forge, status| forge.mark_ready(status)).await?;
        let id = cx.store.find_agent(&self.agent)?.id;
        update(cx, &id, |request| request.refusal = None)?;
        refreshed(cx, &id).await
    }
}

impl Handler for RefreshPullRequests {
    async fn handle(self, cx: &Context, caller: Caller) -> Result<Vec<Agent>> {
        let mut batches = BTreeSet::new();
        let only = self.agent.map(|name| cx.store.find_agent(&name)).transpose()?;
        let is_wanted = |agent: &&AgentRecord| only.as_ref().is_none_or(|only| only.id == agent.id);
        for agent in cx.board().entries().map(|entry| &entry.record).filter(is_wanted) {
            batches.extend(Batch::of(agent));
            if agent.open_pull_request().is_some()
                && cx.store.actor() == Actor::User
                && agent.running_completion().is_none()
            {
                cx.service::<GitEnvironments>().approved(
                    &agent.id,
                    &agent.project,
                    caller.environment.clone(),
                );
            }
        }
        let polled = futures::future::join_all(batches.iter().map(|batch| poll(cx, batch, true))).await;
        polled.into_iter().collect::<Result<()>>()?;
        cx.published().await;
        let mut agents = cx.board().agents_in_grid_order();
        agents.retain(|agent| agent.pull_request.is_some());
        Ok(agents)
    }
}

impl Handler for GetUnreviewedDiff {
    async fn handle(self, cx: &Context, _: Caller) -> Result<Changes> {
        refreshed(cx, &find(cx, &self.agent)?.0.id).await?;
        let (agent, request) = find(cx, &self.agent)?;
        let checkout = basic_checkout(&cx.home, &agent);
        let env = git_env(cx, &agent);
        let before = request.reviewed.clone();
        let read = move |cancel: &Cancel| checkout.unreviewed_changes(&request, &env.cancelled_by(cancel));
        let changes = cx.run(JobKind::Git, read).await?;
        if cx.store.actor() == Actor::User {
            update(cx, &agent.id, |request| {
                if request.reviewed == before {
                    request.reviewed = Some(changes.fingerprint.clone());
                    request.refusal = None;
                }
            })?;
        }
        Ok(changes)
    }
}

impl Handler for GetPullRequestDraft {
    async fn handle(self, cx: &Context, _: Caller) -> Result<PullRequestDraft> {
        let prepared = prepare_merge_job(cx, &cx.store.find_agent(&self.agent)?)?;
        cx.run(JobKind::Git, move |cancel| {
            let (job, _) = prepared(cancel);
            Ok(PullRequestDraft {
                target: job.describe_pull_request_base(&self.base)?,
                text: job.pull_request_text()?,
            })
        })
        .await
    }
}
