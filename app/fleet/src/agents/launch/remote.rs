//! Starts a worktree from a remote: from its base, or from the pull request that a task continues.

use std::path::Path;

use anyhow::{Result, ensure};
use bridgeview_git::forge::GitHub;
use bridgeview_git::{Env, Repo, StartingPoint, main_checkout};
use bridgeview_store::{AgentRecord, FollowedPullRequest, Task, Worktree};

use crate::runtime::{Context, JobKind};

fn task_of(cx: &Context, agent: &AgentRecord) -> Result<Option<Task>> {
    Ok(agent.task.as_ref().map(|task| cx.store.task(task)).transpose()?)
}

pub fn starting_point(cx: &Context, agent: &AgentRecord, prefers_remote: bool) -> Result<StartingPoint> {
    let mut earlier = task_of(cx, agent)?.map(|task| task.after).unwrap_or_default();
    let mut needed = Vec::new();
    while let Some(id) = earlier.pop() {
        let mut task = cx.store.task(&id)?;
        needed.extend(task.merged.pop().filter(|_| task.project == agent.project).map(|work| (id, work)));
        earlier.extend(task.children);
    }
    Ok(StartingPoint { prefers_remote, needed })
}

/// A shared checkout gets the code of a pull request only when the user pulls.
pub async fn warn_of_missing_work(cx: &Context, agent: &AgentRecord, env: &Env) -> Result<()> {
    let start = starting_point(cx, agent, false)?;
    if start.involves_remote() {
        let (folder, env) = (agent.cwd.clone(), env.clone());
        let warning = cx.run(JobKind::Launch, move |_| Ok(start.warning_for(folder.as_ref(), &env))).await?;
        warning.iter().for_each(|warning| cx.report(format!("{}: {warning}", agent.name)));
    }
    Ok(())
}

/// Fetches the pull request that the agent's task was made from, if there is one.
pub async fn pull_request_of_task(
    cx: &Context,
    agent: &AgentRecord,
    env: &Env,
) -> Result<Option<FollowedPullRequest>> {
    let Some(Task { id, source: Some(source), .. }) = task_of(cx, agent)? else { return Ok(None) };
    if !source.is_pull_request {
        return Ok(None);
    }
    for other in cx.board().agents().filter(|other| other.id != agent.id) {
        let has_it = other.open_pull_request().is_some_and(|open| open.url.as_ref() == Some(&source.url));
        ensure!(!has_it, "{} works on {} already", other.name, source.url);
    }
    let repo = Repo::new(main_checkout(Path::new(agent.project.as_str())), env);
    let fetch = move |_: &_| {
        let (github, remote) = GitHub::of_checkout(&repo)?;
        let request = github.fetch_pull_request(&remote, source.number)?;
        let is_same = request.repository.as_ref() == Some(&source.repository)
            || request.url == Some(source.url.clone());
        ensure!(is_same, "{} is not a pull request of {remote}", source.url);
        Ok(request)
    };
    let request = cx.run(JobKind::Launch, fetch).await?;
    Ok(Some(FollowedPullRequest { request, tasks: vec![id], ..FollowedPullRequest::default() }))
}

/// The pull request's own commits are no part of the agent's diff.
pub fn continue_pull_request(
    worktree: &mut Worktree,
    FollowedPullRequest { request, .. }: &FollowedPullRequest,
) {
    worktree.base_remote = Some(request.base.remote.clone());
    worktree.remote_branch = Some(request.branch.clone());
    worktree.pushed = Some(request.head.clone());
}
