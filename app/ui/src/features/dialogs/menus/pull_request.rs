//! The menu of an agent's pull request.

use bridgeview_api::Command;
use bridgeview_api::requests::{MarkPullRequestReady, MergePullRequest, RefreshPullRequests};
use bridgeview_api::wording::pull_request_status;
use bridgeview_store::{Agent, MergeMethod};

use crate::features::Features;
use crate::features::dialogs::picker::{Item, Picker, grouped};
use crate::features::pull_request::unmerged;
use crate::features::wording::{capitalized, names};
use crate::scene::{Intent, Scene};
use crate::widgets::Icon;

pub fn pull_request(scene: &mut Scene<'_, Features>, agent: &Agent) {
    let Some(request) = unmerged(agent) else {
        return scene.state.toast(format!("{} has no open pull request", agent.name), false);
    };
    let command = |command: Command| Intent::Command(command);
    // Looking comes first, so that Enter alone merges nothing.
    let mut looking = Vec::from_iter((request.is_open() && !request.is_reviewed()).then(|| {
        Item::new("Review the new commits", "", Intent::ShowUnreviewed(agent.id.clone()))
            .with_icon(Icon::FileDiff)
    }));
    looking.extend(request.url.iter().map(|url| {
        Item::new("Open it in the browser", "", Intent::OpenLink(url.clone())).with_icon(Icon::ExternalLink)
    }));
    looking.push(
        Item::new("Refresh", "", command(RefreshPullRequests { agent: Some((&agent.id).into()) }.into()))
            .with_icon(Icon::RefreshCw),
    );

    let merge = |label: &str, method: Option<MergeMethod>| {
        let merge = MergePullRequest { agent: (&agent.id).into(), head: Some(request.head.clone()), method };
        let hint = if request.is_reviewed() {
            format!("at {:.7}", request.head)
        } else {
            "review the new commits first".into()
        };
        Item::new(label, hint, request.is_reviewed().then(|| command(merge.into()))).with_icon(Icon::GitMerge)
    };
    let with_method = |method: &MergeMethod| match method {
        MergeMethod::Squash => merge("Squash and merge", Some(*method)),
        MergeMethod::Merge => merge("Create a merge commit", Some(*method)),
        MergeMethod::Rebase => merge("Rebase and merge", Some(*method)),
    };
    let merging = match request {
        _ if request.number.is_none() || !request.is_open() || request.is_queued => Vec::new(),
        _ if request.is_draft => {
            let ready = command(MarkPullRequestReady { agent: (&agent.id).into() }.into());
            vec![Item::new("Mark as ready for review", "", ready).with_icon(Icon::GitPullRequest)]
        }
        _ if request.has_merge_queue => vec![merge("Add to the merge queue", None)],
        // The allowed methods come with the first fetch.
        _ if request.methods.is_empty() => vec![merge("Merge", None)],
        _ => request.methods.iter().map(with_method).collect(),
    };
    let failed = &request.checks.failed;
    let notes = [
        Some(format!("“{}” into {}", scene.title_of(agent), request.base.name)),
        Some(capitalized(&pull_request_status(request))),
        (!failed.is_empty()).then(|| format!("Failed: {}", names(failed.iter().map(String::as_str)))),
    ];
    let warnings = [
        request.refusal.as_ref().map(|cause| format!("Not merged: {cause}")),
        request.stale.as_deref().map(capitalized),
        (!agent.waits_for_pull_request()).then(|| format!("{} may have work that is not pushed", agent.name)),
    ];
    Picker {
        note: Some(Vec::from_iter(notes.into_iter().flatten()).join("\n")),
        warnings: warnings.into_iter().flatten().collect(),
        needs_enter: true,
        ..Picker::new(capitalized(&request.name()), grouped([looking, merging]))
    }
    .open(scene);
}
