//! What follows when a pull request is merged, or closed with no merge.

use anyhow::{Context as _, Result};
use bridgeview_api::wording::capitalized;
use bridgeview_git::forge::Status;
use bridgeview_git::{Cancel, MergedPullRequest};
use bridgeview_providers::Observation;
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::review::MergedWork;
use bridgeview_store::{
    AgentId, AgentRecord, Channel, Completion, DecisionKind, EventKind, PullRequest, Question, Request,
    Stage, Step, TaskId, TaskStatus,
};

use crate::agents::observe::{amend, observe, save_with};
use crate::agents::tasks::{self, TaskEnd};
use crate::projects::{config_of, or_last_valid};
use crate::runtime::{Context, JobKind};
use crate::work;

const KEEP: &str = "Keep the work";
const RELEASE: &str = "Release the task";
const CLOSE: &str = "Close the task";

/// The user may have closed or released a task since it was pushed.
fn held_tasks(cx: &Context, agent: &AgentRecord) -> Vec<TaskId> {
    let is_held = |id: &&TaskId| {
        let task = cx.store.task(id);
        task.is_ok_and(|task| {
            task.status == TaskStatus::InProgress && task.agent_id.as_ref() == Some(&agent.id)
        })
    };
    agent.details.pull_request.iter().flat_map(|followed| &followed.tasks).filter(is_held).cloned().collect()
}

/// `fork` is where all of its work begins, which is then in its diff again.
pub fn record_closing(
    cx: &Context,
    mut agent: AgentRecord,
    request: PullRequest,
    fork: Option<String>,
) -> Result<()> {
    let verb = if request.number.is_some() { "closed" } else { "deleted" };
    let title = capitalized(&format!("{} was {verb} with no merge", request.name()));
    let choices = [
        (KEEP, "It goes back to review, where it can be merged or opened again"),
        (RELEASE, "Another agent can start on it. The worktree stays"),
        (CLOSE, "The tasks after it become ready. The worktree stays"),
    ];
    let choices = &choices[..if held_tasks(cx, &agent).is_empty() { 1 } else { choices.len() }];
    let question = Question {
        text: format!("What should become of the work? {}", request.url.as_deref().unwrap_or_default())
            .trim()
            .into(),
        options: choices.iter().map(|choice| choice.0.into()).collect(),
        descriptions: choices.iter().map(|choice| choice.1.into()).collect(),
        ..Question::default()
    };
    let decision = Request {
        key: "pull request closed".into(),
        kind: DecisionKind::PullRequest,
        text: format!("{title}."),
        title: Some(title),
        questions: vec![question],
        channel: Channel::Prompt,
        ..Request::default()
    };
    let details = &mut agent.details;
    if let Some(worktree) = &mut details.worktree {
        worktree.fork = fork.or(worktree.fork.take());
        worktree.pushed = None;
    }
    details.assessment = None;
    details.evidence = None;
    details.unmerged_files = None;
    details.completion = None;
    details.review_version += 1;
    let closed = Observation::own(EventKind::PullRequestClosed, [Fact::PullRequestFeedback(vec![decision])]);
    let closed = closed.detail(request.url.as_ref());
    details.pull_request.iter_mut().for_each(|followed| followed.request = request.clone());
    save_with(cx, agent, closed)
}

fn reopen_review(cx: &Context, id: &AgentId) -> Result<()> {
    let review = Fact::Signalled { stage: Stage::Review, note: None };
    observe(cx, id, Observation::own(EventKind::Signalled(Stage::Review), [review]))
}

/// Returns false if `choice` is none of the options.
pub fn answer_closing(cx: &Context, id: &AgentId, choice: &str) -> Result<bool> {
    let agent = cx.record(id)?;
    let end = match choice {
        RELEASE => TaskEnd::Release,
        CLOSE => TaskEnd::Close,
        KEEP if agent.life.is_busy() => return Ok(true),
        KEEP => return reopen_review(cx, id).map(|()| true),
        _ => return Ok(false),
    };
    held_tasks(cx, &agent).iter().try_for_each(|task| tasks::end(cx, task, end).map(drop))?;
    amend(cx, id, |details| details.pull_request = None).map(|()| true)
}

/// The tasks close only once the merged code has been fetched, so that the tasks after them start with it.
pub async fn finish_merge(cx: &Context, id: &AgentId, status: Status) -> Result<()> {
    let before = cx.record(id)?;
    let settings = or_last_valid(cx, config_of(cx, &before.project), true)?.workflow.git_settings();
    // Otherwise new worktrees start from the local base.
    let updates_base = !settings.opens_pull_request && !held_tasks(cx, &before).is_empty();
    let prepared = work::prepare_merge_job(cx, &before)?;
    let request = status.request.clone();
    let fetch = move |cancel: &Cancel| prepared(cancel).0.fetch_merge(&status, updates_base);
    let merged = cx.run(JobKind::Merge, fetch).await?;
    let agent = cx.record(id)?;
    let is_same = agent.open_pull_request().is_some_and(|followed| followed.request.number == request.number);
    // The next fetch finds it merged again.
    if !is_same || agent.running_completion().is_some() || agent.is_launching() {
        return Ok(());
    }
    cx.store.atomically(|| record_merge(cx, agent, request, merged))
}

fn record_merge(
    cx: &Context,
    mut agent: AgentRecord,
    request: PullRequest,
    merged: MergedPullRequest,
) -> Result<()> {
    let MergedPullRequest { candidate, next_branch, is_in_local_base, has_later_work, warnings } = merged;
    let commit = candidate.commit.clone();
    let mut tasks = held_tasks(cx, &agent);
    let followed = agent.details.pull_request.as_mut().context("it has no pull request")?;
    // A task that was released is done too, unless another agent has taken it.
    let is_released = |id: &&TaskId| cx.store.task(id).is_ok_and(|task| task.status == TaskStatus::Open);
    tasks.extend(followed.tasks.iter().filter(is_released).cloned());
    let name = request.url.clone().unwrap_or(request.branch.to_string());
    let outcome = format!("Merged {name} into {} as {commit:.7}", request.base.name);
    followed.request = request;
    let followed = followed.clone();
    if let Some(worktree) = &mut agent.details.worktree {
        worktree.pushed = None;
        worktree.fork = Some(candidate.own.clone());
        worktree.remote_branch = Some(next_branch);
    }
    warnings.iter().for_each(|warning| cx.report(format!("{outcome}. {warning}")));
    let summary =
        Some(&*followed.summary).filter(|it| !it.is_empty()).or(agent.life.summary()).unwrap_or_default();
    let summaries = tasks.iter().map(|task| (task.clone(), summary.to_owned()));
    work::write_completion_notes(cx, &agent, summaries, candidate.paths.clone())?;

    // An agent that is at work, or has more to show, keeps its session and its files as they are.
    let has_review = has_later_work && agent.stage() == Stage::Review;
    let is_done = !(agent.life.is_busy() || has_review)
        && agent.stage() != Stage::NeedsInput
        && agent.task.as_ref().is_none_or(|task| tasks.contains(task))
        && cx.store.pending_prompts(&agent.id)?.iter().all(|prompt| prompt.state.has_failed());
    let mut facts = vec![Fact::PullRequestFeedback(Vec::new())];
    if is_done {
        facts.push(Fact::Completing(true));
        // Work with no task settles as work with one does.
        facts.extend(agent.task.is_none().then(|| Fact::TaskEnded {
            task: TaskId::default(),
            closed: true,
            is_current: true,
        }));
        agent.details.completion = Some(Completion {
            task: agent.task.clone(),
            step: Step::End,
            keeps_session: followed.keeps_session || agent.is_external(),
            deletes: followed.deletes,
            approved_at: cx.clock.time().max(agent.life.last_worked),
            launch: Some(agent.launch),
            outcome: Some(outcome.clone()),
            candidate: Some(candidate),
            ..Completion::default()
        });
        agent.details.assessment = None;
        agent.details.review_version += 1;
        cx.store.close_review(&agent.id)?;
    }
    let work =
        MergedWork { pull_request: Some(name), agent: agent.name.clone(), at: cx.clock.time(), commit };
    save_with(
        cx,
        agent.clone(),
        Observation::own(EventKind::PullRequestMerged, facts).detail(Some(outcome)),
    )?;
    // Otherwise the work that is built on it counts as dropped, and a person decides about it.
    if is_in_local_base {
        work::release_children(cx, &agent, &work.commit)?;
    }
    for task in &tasks {
        cx.store.add_merged_work(task, &work)?;
        tasks::end(cx, task, TaskEnd::Close)?;
    }
    if has_review && cx.record(&agent.id)?.stage() != Stage::Review {
        reopen_review(cx, &agent.id)?;
    }
    work::count_success(cx, &agent.project)
}
