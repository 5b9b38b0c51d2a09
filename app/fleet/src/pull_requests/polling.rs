//! Fetches the open pull requests of each repository in one query, less often the longer nothing changes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use bridgeview_git::forge::{self, FailedJob, Forge, Status};
use bridgeview_git::{AgentCheckout, Cancel, Env};
use bridgeview_providers::Observation;
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::text::{join, truncate_middle};
use bridgeview_store::{
    AgentId, AgentRecord, EventKind, FollowedPullRequest, ProjectId, PullRequest, PullRequestState,
    Repository, Request,
};
use jiff::Timestamp;

use super::ending;
use super::feedback::{Known, NO_LOG, Subject};
use crate::agents::checkouts::basic_checkout;
use crate::agents::git_env::git_env;
use crate::agents::observe::{amend, save_with};
use crate::projects::{config_of, or_last_valid};
use crate::runtime::{Changes, Context, JobKind, Service, Timers};

/// The longest wait, as a multiple of `poll_interval`. It is shorter while checks run.
const MAX_BACKOFF: u32 = 20;
const MAX_BACKOFF_WHILE_BUSY: u32 = 4;
const MAX_CAUSE_BYTES: usize = 1000;

/// What one query covers.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Batch {
    GitHub(Repository),
    Other(ProjectId),
}

impl Batch {
    pub fn of(agent: &AgentRecord) -> Option<Self> {
        let request = &agent.details.pull_request.as_ref()?.request;
        let batch = request.repository.clone().map_or(Self::Other(agent.project.clone()), Self::GitHub);
        Some(batch).filter(|_| !request.is_merged())
    }

    fn host(&self) -> Option<&String> {
        if let Self::GitHub(repository) = self { Some(&repository.host) } else { None }
    }
}

#[derive(Default)]
pub struct Polling {
    /// The agents with an open pull request, each with the time of its last approval.
    followed: HashMap<AgentId, (Batch, Option<Timestamp>)>,
    timers: Timers<Batch>,
    backoff: BTreeMap<Batch, u32>,
    running: Vec<Batch>,
    /// For each host, when its rate limit allows the next request.
    pauses: HashMap<String, Timestamp>,
    /// The agents whose merged work is being fetched.
    merging: HashSet<AgentId>,
}

fn interval(cx: &Context, project: &ProjectId) -> Duration {
    or_last_valid(cx, config_of(cx, project), true).unwrap_or_default().workflow.poll_interval()
}

impl Service for Polling {
    fn react(&mut self, cx: &Context, changes: &Changes) -> Result<()> {
        changes.removed_agents.iter().for_each(|id| _ = self.followed.remove(id));
        for agent in changes.agents.iter().map(|entry| &entry.record) {
            let Some(batch) = Batch::of(agent).filter(|_| agent.open_pull_request().is_some()) else {
                self.followed.remove(&agent.id);
                continue;
            };
            let state = (
                batch.clone(),
                agent.details.completion.as_ref().filter(|it| !it.is_running()).map(|it| it.approved_at),
            );
            if self.followed.insert(agent.id.clone(), state.clone()) != Some(state) {
                let soon =
                    cx.now() + if changes.is_full { Duration::ZERO } else { interval(cx, &agent.project) };
                self.backoff.remove(&batch);
                self.timers.set(&batch, Some(self.timers.get(&batch).map_or(soon, |at| at.min(soon))));
            }
        }
        Ok(())
    }

    fn deadline(&self) -> Option<Instant> {
        self.timers.next().filter(|_| !self.followed.is_empty())
    }

    fn tick(&mut self, cx: &Context) -> Result<()> {
        for batch in self.timers.take_due(cx.now()) {
            if !cx.is_closing() {
                cx.spawn(async move |cx| poll(cx, &batch, false).await);
            }
        }
        Ok(())
    }

    fn is_busy(&self) -> bool {
        !self.followed.is_empty()
    }
}

/// One agent's part of a fetch.
struct Probe {
    agent: AgentId,
    checkout: AgentCheckout,
    known: Known,
}

struct Fetched {
    status: Status,
    feedback: Vec<Request>,
    /// If it was closed, where all of the agent's work begins.
    fork: Option<String>,
}

impl Probe {
    fn of(cx: &Context, agent: &AgentRecord) -> Option<Self> {
        let known = Known {
            followed: agent.details.pull_request.clone()?,
            open: agent.life.pull_request_feedback().to_vec(),
            has_worktree: agent.details.worktree.is_some(),
        };
        Some(Self { agent: agent.id.clone(), checkout: basic_checkout(&cx.home, agent), known })
    }

    fn complete(&self, forge: &dyn Forge, status: Status, env: &Env) -> Result<Fetched> {
        let mut fetched = Fetched { status, feedback: Vec::new(), fork: None };
        let request = &fetched.status.request;
        if request.state == PullRequestState::Closed {
            fetched.fork = self.checkout.fork_without_pull_request(env)?;
        } else if request.is_open() {
            let read_log = |job: &FailedJob| match forge.job_log(job) {
                Ok(log) => log.unwrap_or(job.summary.clone()),
                Err(error) => format!("{NO_LOG}: {error:#}\n{}", job.summary),
            };
            fetched.feedback = self.known.feedback(&fetched.status, read_log);
            // Each prompt tells the agent to merge a branch.
            let has_moved = request.head != self.known.followed.request.head;
            if fetched.feedback.iter().any(|it| has_moved || !self.known.open.contains(it)) {
                self.checkout.fetch_pull_request(request, env)?;
            }
        }
        Ok(fetched)
    }
}

fn fetch_all(probes: &[Probe], env: &Env) -> (Vec<Result<Fetched>>, Option<Timestamp>) {
    let requests = Vec::from_iter(probes.iter().map(|probe| probe.known.followed.request.clone()));
    let forge = forge::of(&probes[0].checkout.forge_repo(env), requests[0].repository.as_ref());
    let results = match forge.statuses(&requests) {
        Ok(all) => {
            probes.iter().zip(all).map(|(probe, status)| probe.complete(&*forge, status?, env)).collect()
        }
        Err(error) => probes.iter().map(|_| Err(anyhow!("{error:#}"))).collect(),
    };
    (results, forge.paused_until())
}

/// Fetches the batch now, unless the rate limit forbids that. With `is_asked_for`, closed pull requests are fetched
/// too, in case they were reopened, and this returns only once a merge has been recorded.
pub async fn poll(cx: &Context, batch: &Batch, is_asked_for: bool) -> Result<()> {
    while cx.service::<Polling>().running.contains(batch) {
        let batch = batch.clone();
        cx.until(None, move |cx| !cx.service::<Polling>().running.contains(&batch)).await;
    }
    let is_wanted = |agent: &&AgentRecord| {
        Batch::of(agent).as_ref() == Some(batch) && (is_asked_for || agent.open_pull_request().is_some())
    };
    let agents = Vec::from_iter(cx.board().entries().map(|entry| &entry.record).filter(is_wanted).cloned());
    let Some(first) = agents.first() else { return Ok(()) };
    let pause =
        |polling: &Polling| polling.pauses.get(batch.host()?).copied().filter(|at| *at > cx.clock.time());
    let is_paused = pause(&cx.service()).is_some();
    cx.service::<Polling>().running.push(batch.clone());
    let has_changed = match is_paused {
        true => agents
            .iter()
            .try_for_each(|it| {
                mark_stale(
                    cx,
                    &it.id,
                    "GitHub's rate limit is nearly used up; it is fetched again after the reset",
                )
            })
            .map(|()| false),
        false => fetch_and_store(cx, batch, &agents).await,
    };

    let requests =
        || agents.iter().filter_map(AgentRecord::open_pull_request).map(|followed| &followed.request);
    let is_busy = requests().any(|it| it.stale.is_none() && (it.checks.pending > 0 || it.is_queued));
    {
        let polling = &mut *cx.service::<Polling>();
        polling.running.retain(|other| other != batch);
        let last = polling.backoff.get(batch).filter(|_| !matches!(has_changed, Ok(true)));
        let factor =
            last.map_or(1, |last| 2 * last).min(if is_busy { MAX_BACKOFF_WHILE_BUSY } else { MAX_BACKOFF });
        polling.backoff.insert(batch.clone(), factor);
        let next = cx.now() + interval(cx, &first.project) * factor;
        let next = pause(polling).filter(|_| is_paused).map_or(next, |at| cx.clock.instant_of(at));
        polling.timers.set(batch, Some(next));
    }
    if is_asked_for {
        cx.until(None, move |cx| agents.iter().all(|it| !cx.service::<Polling>().merging.contains(&it.id)))
            .await;
    }
    has_changed.map(drop)
}

/// Returns whether anything has changed.
async fn fetch_and_store(cx: &Context, batch: &Batch, agents: &[AgentRecord]) -> Result<bool> {
    let probes = Vec::from_iter(agents.iter().filter_map(|agent| Probe::of(cx, agent)));
    let env = git_env(cx, &agents[0]);
    let fetch = move |cancel: &Cancel| Ok((fetch_all(&probes, &env.cancelled_by(cancel)), probes));
    let ((results, paused_until), probes) = match cx.run(JobKind::Forge, fetch).await {
        Ok(fetched) => fetched,
        Err(error) => {
            return agents
                .iter()
                .try_for_each(|it| mark_stale(cx, &it.id, &format!("{error:#}")))
                .map(|()| false);
        }
    };
    cx.service::<Polling>().pauses.extend(batch.host().cloned().zip(paused_until));
    let mut has_changed = false;
    for (probe, result) in probes.into_iter().zip(results) {
        match result {
            Ok(fetched) => has_changed |= store(cx, &probe, fetched)?,
            Err(error) => mark_stale(cx, &probe.agent, &format!("{error:#}"))?,
        }
    }
    Ok(has_changed)
}

fn mark_stale(cx: &Context, id: &AgentId, cause: &str) -> Result<()> {
    let cause = Some(truncate_middle(cause, MAX_CAUSE_BYTES).into_owned());
    let is_news = |agent: AgentRecord| agent.open_pull_request().is_some_and(|it| it.request.stale != cause);
    if cx.store.agent(id)?.is_some_and(is_news) {
        amend(cx, id, |details| {
            details.pull_request.iter_mut().for_each(|it| it.request.stale.clone_from(&cause))
        })?;
    }
    Ok(())
}

/// Returns whether anything has changed.
fn store(cx: &Context, probe: &Probe, Fetched { mut status, mut feedback, fork }: Fetched) -> Result<bool> {
    let Some(mut agent) = cx.store.agent(&probe.agent)? else { return Ok(false) };
    let version = |it: &FollowedPullRequest| (it.request.number, it.request.state, it.approved.clone());
    let is_current = |now: &FollowedPullRequest| version(now) == version(&probe.known.followed);
    // What was fetched before a push says nothing about the new head.
    let Some(now) = agent
        .details
        .pull_request
        .clone()
        .filter(|it| is_current(it) && agent.running_completion().is_none())
    else {
        return Ok(true);
    };
    let reviewed = now.request.reviewed.clone().filter(|_| now.request.base == status.request.base);
    let refusal = now.request.refusal.clone().filter(|_| now.request.head == status.request.head);
    status.request = PullRequest { reviewed, refusal, ..status.request };
    match status.request.state {
        PullRequestState::Closed if now.request.is_open() => {
            return ending::record_closing(cx, agent, status.request, fork).map(|()| true);
        }
        PullRequestState::Closed => return Ok(false),
        // One that was reopened and merged is open first, so that its merge is handled as any other.
        PullRequestState::Merged if !now.request.is_open() => status.request.state = PullRequestState::Open,
        PullRequestState::Merged => {
            finish_merge(cx, agent.id, status);
            return Ok(false);
        }
        PullRequestState::Open => {}
    }
    // Some may have been answered during the fetch, and the next one brings back the rest of such a decision.
    feedback.retain(|request| !Subject::of(request).keys.iter().any(|key| now.answered.contains(key)));
    let has_new_status = status.request != now.request;
    agent.details.pull_request = Some(FollowedPullRequest { request: status.request, ..now });
    if feedback == agent.life.pull_request_feedback() {
        return Ok(has_new_status.then(|| cx.store.save_agent(&agent)).transpose()?.is_some());
    }
    let titles = join(feedback.iter().filter_map(|request| request.title.as_ref()), "; ");
    let observed = Observation::own(EventKind::PullRequestFeedback, [Fact::PullRequestFeedback(feedback)]);
    save_with(cx, agent, observed.detail(Some(titles).filter(|titles| !titles.is_empty()))).map(|()| true)
}

/// It may wait for a check that has the project's turn, and the other pull requests must not wait with it.
fn finish_merge(cx: &Context, id: AgentId, status: Status) {
    if cx.service::<Polling>().merging.insert(id.clone()) {
        cx.spawn(async move |cx| {
            let finished = ending::finish_merge(cx, &id, status).await;
            cx.service::<Polling>().merging.remove(&id);
            finished.or_else(|error| mark_stale(cx, &id, &format!("{error:#}")))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agents::git_env::GitEnvironments;
    use crate::runtime::Services;
    use crate::runtime::testing::Rig;

    #[test]
    fn failed_fetches_back_off_and_none_is_made_once_nothing_is_open() {
        let mut rig = Rig::new(Services::default().with(GitEnvironments::default()).with(Polling::default()));
        let ids = [(); 2].map(|()| rig.agent(&[]));
        let set = |rig: &mut Rig, followed: Option<FollowedPullRequest>| {
            rig.turn(|cx| {
                ids.iter().try_for_each(|id| amend(cx, id, |it| it.pull_request.clone_from(&followed)))
            })
        };
        assert!(rig.is_quiet());
        set(&mut rig, Some(FollowedPullRequest::default()));
        for seconds in [15, 15, 30, 60, 120, 240, 300, 300] {
            rig.advance(Duration::from_secs(seconds - 1));
            assert_eq!(rig.running(JobKind::Forge), 0);
            rig.advance(Duration::from_secs(1));
            assert_eq!(rig.running(JobKind::Forge), 1, "after {seconds} s");
            rig.finish::<()>(JobKind::Forge, Err(anyhow!("offline")));
        }
        let request = rig.view(&ids[1]).pull_request.unwrap();
        assert_eq!((request.state, request.stale.as_deref()), (PullRequestState::Open, Some("offline")));
        set(&mut rig, None);
        assert!(rig.is_quiet());
    }
}
