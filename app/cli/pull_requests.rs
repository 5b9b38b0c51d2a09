//! `pr`: the pull requests that Bridgeview follows.

use anyhow::Result;
use bridgeview_api::requests::{
    GetUnreviewedDiff, ListAgents, MarkPullRequestReady, MergePullRequest, RefreshPullRequests,
};
use bridgeview_api::wording::{capitalized, pull_request_status};
use bridgeview_store::{Agent, AgentRef, MergeMethod, PullRequestState};
use clap::Subcommand;

use crate::output::table;
use crate::{Context, review, workflow};

#[derive(Subcommand)]
pub enum PullRequestAction {
    /// List the pull requests that have not been merged
    List,
    /// Fetch their state now
    Refresh,
    /// Show the commits that a pull request has gained since you reviewed it
    Diff { agent: AgentRef },
    /// Merge a pull request at the commit that you have reviewed, or add it to the merge queue
    Merge {
        agent: AgentRef,
        /// squash, merge or rebase. The default is yours on GitHub
        #[arg(long)]
        method: Option<MergeMethod>,
        /// The head commit, if you have reviewed it elsewhere
        #[arg(long, value_name = "COMMIT")]
        head: Option<String>,
    },
    /// Mark a draft as ready for review
    Ready { agent: AgentRef },
}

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
    agents.retain(|agent| agent.pull_request.as_ref().is_some_and(|it| it.state != PullRequestState::Merged));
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
