//! The part of an approval that concerns its pull request: what that says, and the record of the push.

use anyhow::{Result, ensure};
use bridgeview_api::requests::Complete;
use bridgeview_git::PullRequestOptions;
use bridgeview_store::prompt::printable;
use bridgeview_store::{AgentRecord, Completion, FollowedPullRequest, PullRequest, PullRequestText};

use crate::runtime::Context;

pub fn options_for(cx: &Context, agent: &AgentRecord) -> Result<PullRequestOptions> {
    let review = cx.store.review(&agent.id)?;
    let tasks =
        agent.tasks_in_checkout().into_iter().map(|id| cx.store.task(&id)).collect::<Result<Vec<_>, _>>()?;
    Ok(PullRequestOptions {
        title: review.title,
        body: review.body,
        is_draft: agent.running_completion().is_some_and(|completion| completion.is_draft),
        closing_lines: tasks.iter().filter_map(|task| task.source.as_ref()?.closing_line()).collect(),
    })
}

/// Refuses what cannot be done with this agent's work, and makes the title and the description printable.
pub fn check_choices(agent: &AgentRecord, approval: &mut Complete) -> Result<()> {
    let name = &agent.name;
    let worktree = agent.details.worktree.as_ref();
    let describes_new_one = approval.title.is_some() || approval.body.is_some() || approval.is_draft;
    approval.pull_request = approval.pull_request.or(describes_new_one.then_some(true));
    if let Some(FollowedPullRequest { request, .. }) = agent.open_pull_request() {
        let open = request.name();
        // The diff has only what is new since the last push.
        ensure!(
            approval.pull_request != Some(false) || worktree.is_none_or(|it| it.pushed.is_none()),
            "the work of {name} is in {open}; merge or close that first"
        );
        ensure!(
            !describes_new_one || request.number.is_none(),
            "{open} is open already; change its title, description or draft state on GitHub"
        );
        ensure!(
            approval.onto.is_none()
                || approval.onto.as_ref() == worktree.map(|it| &it.base)
                || approval.pull_request == Some(false),
            "{open} goes into {}; change its base on the forge",
            request.base.name
        );
    }
    for (text, what, limit) in [
        (&mut approval.title, "title", PullRequestText::MAX_TITLE_CHARS),
        (&mut approval.body, "description", PullRequestText::MAX_BODY_CHARS),
    ] {
        let Some(text) = text else { continue };
        ensure!(text.chars().count() <= limit, "the {what} is over GitHub's limit of {limit} characters");
        *text = printable(text);
    }
    let is_one_line = |title: &String| title.lines().count() == 1;
    ensure!(
        approval.title.as_ref().is_none_or(is_one_line),
        "the title of a pull request is one line of text"
    );
    Ok(())
}

/// The session and the worktree now stay until the merge, which carries out the approval's wishes for them.
pub fn record_push(agent: &mut AgentRecord, completion: &mut Completion, mut request: PullRequest) {
    let candidate = completion.candidate.clone().unwrap_or_default();
    let earlier = agent.details.pull_request.take().filter(|it| !it.request.is_merged());
    let is_same = |it: &&FollowedPullRequest| it.request.is_open() && it.request.branch == request.branch;
    let mut followed = earlier.as_ref().filter(is_same).cloned().unwrap_or_default();
    followed.tasks = earlier.map(|earlier| earlier.tasks).unwrap_or_default();
    for task in agent.tasks_in_checkout() {
        followed.tasks.extend((!followed.tasks.contains(&task)).then_some(task));
    }
    if followed.approved.replace(candidate.own).is_none() {
        followed.summary =
            agent.life.summary().or(agent.life.last_message.as_deref()).unwrap_or_default().into();
        followed.start = Some(candidate.onto).filter(|onto| *onto != request.head);
    }
    followed.keeps_session = std::mem::replace(&mut completion.keeps_session, true);
    followed.deletes.clone_from(&completion.deletes);
    if let Some(worktree) = &mut agent.details.worktree {
        worktree.pushed = Some(request.head.clone());
        worktree.base_remote = Some(request.base.remote.clone());
        worktree.remote_branch = Some(request.branch.clone());
    }
    request.reviewed = match candidate.has_unreviewed_commits {
        true => followed.request.reviewed.take(),
        false => Some(request.head.clone()),
    };
    followed.request = match followed.request {
        known if known.head == request.head && known.number == request.number => {
            PullRequest { reviewed: request.reviewed, ..known }
        }
        PullRequest { review, methods, has_merge_queue, .. } => {
            PullRequest { review, methods, has_merge_queue, ..request }
        }
    };
    agent.details.pull_request = Some(followed);
}
