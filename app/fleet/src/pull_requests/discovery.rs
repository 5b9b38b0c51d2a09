//! Finds the pull request that an agent has opened by itself, at the end of its turn.

use std::collections::HashMap;

use anyhow::Result;
use bridgeview_git::Cancel;
use bridgeview_providers::Observation;
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{AgentId, AgentRecord, EventKind, FollowedPullRequest};
use jiff::Timestamp;

use crate::agents::checkouts::basic_checkout;
use crate::agents::git_env::git_env;
use crate::agents::observe::save_with;
use crate::runtime::{Changes, Context, Entry, JobKind, Service};

/// For each agent, the end of the last turn that was looked at.
#[derive(Default)]
pub struct Discovery(HashMap<AgentId, Timestamp>);

fn has_number(agent: &AgentRecord) -> bool {
    agent.open_pull_request().is_some_and(|followed| followed.request.number.is_some())
}

impl Service for Discovery {
    fn react(&mut self, cx: &Context, changes: &Changes) -> Result<()> {
        changes.removed_agents.iter().for_each(|id| _ = self.0.remove(id));
        for Entry { record, view } in changes.agents.iter().map(|entry| &**entry) {
            let has_files = record.has_worktree() || record.details.worktree.is_none();
            let may_have_one = view.in_repository
                && has_files
                && record.life.had_turn
                && (record.task.is_some() || !view.stage.is_settled())
                && !(record.life.is_busy()
                    || record.is_launching()
                    || record.is_external()
                    || view.is_completing())
                && !(has_number(record) || cx.is_closing());
            let turn = record.life.last_worked;
            if may_have_one && self.0.insert(record.id.clone(), turn) != Some(turn) {
                let agent = record.clone();
                cx.spawn(async move |cx| search(cx, &agent).await);
            }
        }
        Ok(())
    }
}

async fn search(cx: &Context, before: &AgentRecord) -> Result<()> {
    let checkout = basic_checkout(&cx.home, before);
    let env = git_env(cx, before);
    let turn_began = before.life.turn_began;
    let find = move |cancel: &Cancel| checkout.find_own_pull_request(turn_began, &env.cancelled_by(cancel));
    // Most agents have none, and many users have no `gh`. An approval looks again, and reports its failure.
    let found = cx.run(JobKind::Forge, find).await;
    let found = found
        .inspect_err(|error| tracing::warn!("cannot look for a pull request of {}: {error:#}", before.name));
    let Some((request, mut agent)) = found.ok().flatten().zip(cx.store.agent(&before.id)?) else {
        return Ok(());
    };
    let is_taken = cx
        .store
        .agents()?
        .iter()
        .filter_map(AgentRecord::open_pull_request)
        .any(|it| it.request.url == request.url);
    let has_been_approved = agent.details.completion != before.details.completion;
    if is_taken || has_number(&agent) || has_been_approved {
        return Ok(());
    }
    if let Some(worktree) = &mut agent.details.worktree {
        worktree.base_remote = Some(request.base.remote.clone());
        worktree.remote_branch = Some(request.branch.clone());
    }
    let new = FollowedPullRequest {
        tasks: agent.tasks_in_checkout(),
        // Nobody has asked for its session to end.
        keeps_session: agent.task.is_none(),
        ..FollowedPullRequest::default()
    };
    let mut followed = agent.open_pull_request().cloned().unwrap_or(new);
    let found = Observation::own(EventKind::PullRequestFound, [Fact::PullRequestFeedback(Vec::new())]);
    let found = found.detail(request.url.as_ref());
    let reviewed = followed.request.reviewed.take();
    followed.request = request;
    followed.request.reviewed = reviewed;
    agent.details.pull_request = Some(followed);
    agent.details.review_version += 1;
    save_with(cx, agent, found)
}
