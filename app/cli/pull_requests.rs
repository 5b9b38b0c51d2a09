//! `pr`: the pull requests that Bridgeview follows.

use anyhow::Result;
use bridgeview_api::requests::{
    GetUnreviewedDiff, ListAgents, MarkPullRequestReady, MergePullRequest, RefreshPullRequests,
};
use bridgeview_api::wording::{capitalized, pull_request_status};
use bridgeview_store::Agent;

use crate::arguments::PullRequestAction;
use crate::output::table;
use crate::{Context, review, workflow};

pub fn run(context: &Context, action: PullRequestAction) -> Result<()> {
    match action {
        PullRequestAction::List => list(context, context.request(ListAgents)?),
        PullRequestAction::Refresh => list(context, context.request(RefreshPullRequests { agent: None })?),
        PullRequestAction::Diff { agent } => {
            let changes = context.request(GetUnreviewedDiff { agent })?;
            context.output.show(&changes, || match changes.files.is_empty() && changes.history_files() == 0 {
                true => "Nothing has changed since your review.".into(),
                false => review::as_text(&changes),
            })
        }
        PullRequestAction::Merge { agent, method, head } => {
            let agent = workflow::follow_completion(
                context,
                &context.request(MergePullRequest { agent, head, method })?,
            )?;
            show(context, &agent)
        }
        PullRequestAction::Ready { agent } => {
            show(context, &context.request(MarkPullRequestReady { agent })?)
        }
    }
}

fn show(context: &Context, agent: &Agent) -> Result<()> {
    let outcome = agent.completion.as_ref().filter(|it| !it.is_pushed).and_then(|it| it.outcome.clone());
    let status = agent
        .pull_request
        .as_ref()
        .map(|it| format!("{}: {}", capitalized(&it.name()), pull_request_status(it)));
    context.output.show(agent, || format!("{}.", outcome.or(status).unwrap_or("Done".into())))
}

fn list(context: &Context, mut agents: Vec<Agent>) -> Result<()> {
    agents.retain(|agent| agent.pull_request.as_ref().is_some_and(|it| !it.is_merged()));
    let requests = || agents.iter().filter_map(|agent| Some((agent, agent.pull_request.as_ref()?)));
    context.output.show(&agents, || {
        let rows = requests().map(|(agent, request)| {
            let address = request.url.clone().unwrap_or(request.branch.to_string());
            [
                agent.name.clone(),
                agent.task.as_deref().unwrap_or("-").into(),
                pull_request_status(request),
                address,
            ]
        });
        let stale = requests().filter_map(|(agent, request)| {
            Some(format!("\nThe state of {}'s is stale: {}", agent.name, request.stale.as_ref()?))
        });
        table(["AGENT", "TASK", "STATUS", "PULL REQUEST"], rows, "No pull request is open.")
            + &String::from_iter(stale)
    })
}
