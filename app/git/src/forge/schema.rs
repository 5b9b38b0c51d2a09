//! The fields that are asked of GitHub's GraphQL API, and what they mean for a pull request.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use bridgeview_store::{MergeMethod, PullRequest, PullRequestState, ReviewDecision};
use serde_json::Value;

use super::{Comment, FailedJob, Status};

/// A connection, which GitHub returns in pages.
pub(super) struct List {
    /// The type that has it.
    pub owner: &'static str,
    pub field: &'static str,
    /// A query's cost grows with the product of nested page sizes.
    page_size: u32,
    fields: &'static str,
    pub inner: Option<&'static List>,
}

const THREAD_COMMENTS: List = List {
    owner: "PullRequestReviewThread",
    field: "comments",
    page_size: 50,
    fields: "id body url state isMinimized author { login } pullRequestReview { authorCanPushToRepository }",
    inner: None,
};

pub(super) const DISCUSSION: [List; 3] = [
    List {
        owner: "PullRequest",
        field: "reviewThreads",
        page_size: 25,
        fields: "id isResolved path line originalLine",
        inner: Some(&THREAD_COMMENTS),
    },
    List {
        owner: "PullRequest",
        field: "reviews",
        page_size: 100,
        fields: "id body url state isMinimized author { login } authorCanPushToRepository",
        inner: None,
    },
    List {
        owner: "PullRequest",
        field: "comments",
        page_size: 100,
        fields: "id body url isMinimized author { __typename login }",
        inner: None,
    },
];

pub(super) const CHECKS: List = List {
    owner: "StatusCheckRollup",
    field: "contexts",
    page_size: 100,
    fields: "... on CheckRun { name conclusion startedAt detailsUrl title summary checkSuite { workflowRun { event workflow { name } } } }
        ... on StatusContext { context state targetUrl description }",
    inner: None,
};

pub(super) const CHECKS_POINTER: &str = "/commits/nodes/0/commit/statusCheckRollup";
pub(super) const MERGE_SETTINGS: &str =
    "squashMergeAllowed mergeCommitAllowed rebaseMergeAllowed viewerDefaultMergeMethod";
pub(super) const SUMMARY: &str =
    "id number url state isDraft body createdAt viewerDidAuthor viewerCanUpdate baseRefName
    headRefName headRefOid headRepository { nameWithOwner } mergeCommit { oid }";

impl List {
    /// `more` holds further arguments.
    pub fn selection(&self, more: &str) -> String {
        let Self { field, page_size, fields, .. } = self;
        let inner = self.inner.map(|inner| inner.selection("")).unwrap_or_default();
        format!(
            "{field}(first: {page_size} {more}) {{ pageInfo {{ hasNextPage endCursor }} nodes {{ {fields} {inner} }} }}"
        )
    }
}

pub(super) fn status_fragment() -> String {
    format!(
        "fragment Status on PullRequest {{ {SUMMARY} mergeable mergeStateStatus reviewDecision isInMergeQueue isMergeQueueEnabled
        timelineItems(last: 1, itemTypes: [REMOVED_FROM_MERGE_QUEUE_EVENT]) {{ nodes {{ ... on RemovedFromMergeQueueEvent {{ reason }} }} }}
        commits(last: 1) {{ nodes {{ commit {{ oid statusCheckRollup {{ id {} }} }} }} }} {} }}",
        CHECKS.selection(""),
        DISCUSSION.each_ref().map(|list| list.selection("")).join(" ")
    )
}

pub(super) fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

pub(super) fn nodes(list: &Value) -> impl Iterator<Item = &Value> {
    list["nodes"].as_array().into_iter().flatten().filter(|node| node.is_object())
}

/// GitHub shows a deleted account as "ghost".
pub(super) fn login(actor: &Value) -> String {
    actor["login"].as_str().unwrap_or("ghost").into()
}

fn commit(value: &Value) -> Option<String> {
    value
        .as_str()
        .filter(|id| id.len() >= 40 && id.bytes().all(|byte| byte.is_ascii_hexdigit()))
        .map(Into::into)
}

/// Reads the fields of `SUMMARY`. `known` is the pull request as it was before.
pub(super) fn read_summary(node: &Value, known: &PullRequest) -> Result<Status> {
    let mut request = known.clone();
    request.number = Some(node["number"].as_u64().context("GitHub's reply has no pull request")?);
    request.url = node["url"].as_str().map(Into::into);
    request.state = match node["state"].as_str() {
        Some("OPEN") => PullRequestState::Open,
        Some("MERGED") => PullRequestState::Merged,
        Some("CLOSED") => PullRequestState::Closed,
        _ => bail!("GitHub's reply has the unknown state {}", node["state"]),
    };
    request.is_draft = node["isDraft"] == true;
    request.base.name = text(&node["baseRefName"]);
    request.branch.name = text(&node["headRefName"]);
    request.head = commit(&node["headRefOid"]).context("GitHub's reply has no head commit")?;
    // Against another base, it is another change.
    request.reviewed.take_if(|_| request.base != known.base);
    request.stale = None;
    request.refusal.take_if(|_| request.head != known.head);
    Ok(Status {
        request,
        id: text(&node["id"]),
        body: text(&node["body"]),
        created_at: text(&node["createdAt"]).parse().unwrap_or_default(),
        is_by_user: node["viewerDidAuthor"] == true,
        can_be_edited: node["viewerCanUpdate"] == true,
        merge_commit: commit(&node["mergeCommit"]["oid"]),
        ..Status::default()
    })
}

/// `node` has all pages of its lists, and `repository` has the fields of `MERGE_SETTINGS`.
pub(super) fn read_status(node: &Value, repository: &Value, known: &PullRequest) -> Result<Status> {
    let mut status = read_summary(node, known)?;
    let request = &mut status.request;
    request.review = match node["reviewDecision"].as_str() {
        Some("APPROVED") => Some(ReviewDecision::Approved),
        Some("CHANGES_REQUESTED") => Some(ReviewDecision::ChangesRequested),
        Some("REVIEW_REQUIRED") => Some(ReviewDecision::Required),
        _ => None,
    };
    // GitHub says UNKNOWN for a while after each change to the base.
    request.has_conflict = node["mergeable"] == "CONFLICTING"
        || (node["mergeable"] == "UNKNOWN" && known.has_conflict && known.head == request.head);
    request.has_merge_queue = node["isMergeQueueEnabled"] == true;
    request.is_queued = node["isInMergeQueue"] == true;
    request.methods = allowed_methods(repository);
    request.checks = Default::default();
    let is_of_head = node.pointer("/commits/nodes/0/commit/oid") == Some(&node["headRefOid"]);
    if let Some(rollup) = node.pointer(CHECKS_POINTER).filter(|_| is_of_head) {
        read_checks(&mut status, &rollup[CHECKS.field]);
    }
    status.comments = read_comments(node);
    status.obstacle = obstacle(node, &status.request);
    status.queue_removal = nodes(&node["timelineItems"]).last().map(|event| text(&event["reason"]));
    Ok(status)
}

fn allowed_methods(repository: &Value) -> Vec<MergeMethod> {
    let all = [
        (MergeMethod::Squash, "squashMergeAllowed"),
        (MergeMethod::Merge, "mergeCommitAllowed"),
        (MergeMethod::Rebase, "rebaseMergeAllowed"),
    ];
    let mut allowed =
        Vec::from_iter(all.into_iter().filter(|(_, field)| repository[field] == true).map(|it| it.0));
    let default = text(&repository["viewerDefaultMergeMethod"]).parse().ok();
    allowed.sort_by_key(|method| Some(*method) != default);
    allowed
}

/// The API lets an administrator merge past branch protection, so that has to be refused here.
fn obstacle(node: &Value, request: &PullRequest) -> Option<String> {
    let rule = match request.review {
        Some(ReviewDecision::Required) => "it needs an approving review",
        Some(ReviewDecision::ChangesRequested) => "a reviewer has requested changes",
        _ if !request.checks.failed.is_empty() => "a check has failed",
        _ if request.checks.pending > 0 => "its checks are still running",
        _ => "its page on GitHub names the rule",
    };
    Some(match node["mergeStateStatus"].as_str() {
        _ if request.is_draft => "it is a draft; mark it as ready for review first".into(),
        _ if request.has_conflict => format!("it conflicts with {}", request.base.name),
        // The queue applies the rules itself, to administrators too.
        _ if request.has_merge_queue => return None,
        Some("CLEAN" | "HAS_HOOKS" | "UNSTABLE") => return None,
        Some("BLOCKED") => format!("branch protection blocks it: {rule}"),
        Some("BEHIND") => {
            format!("branch protection requires it to be up to date with {}", request.base.name)
        }
        _ => "GitHub has not worked out yet whether it can be merged; try again shortly".into(),
    })
}

fn read_checks(status: &mut Status, contexts: &Value) {
    // A job that was run again is listed once for each run.
    let mut latest = BTreeMap::<[String; 3], &Value>::new();
    let started =
        |check: &Value| check["startedAt"].as_str().map_or((true, String::new()), |at| (false, at.into()));
    for check in nodes(contexts) {
        let run = &check["checkSuite"]["workflowRun"];
        let key = [
            text(&run["workflow"]["name"]),
            text(&check["name"]) + &text(&check["context"]),
            text(&run["event"]),
        ];
        let known = latest.entry(key).or_insert(check);
        if started(check) >= started(known) {
            *known = check;
        }
    }
    let checks = &mut status.request.checks;
    for ([workflow, job, _], check) in latest {
        let name = if workflow.is_empty() { job } else { format!("{workflow} / {job}") };
        match check["conclusion"].as_str().or(check["state"].as_str()) {
            Some("SUCCESS" | "NEUTRAL" | "SKIPPED") => checks.passed += 1,
            // No change to the code would help these.
            Some("CANCELLED" | "ACTION_REQUIRED") => checks.failed.push(name),
            Some("FAILURE" | "ERROR" | "TIMED_OUT" | "STARTUP_FAILURE") => {
                checks.failed.push(name.clone());
                let summary = ["title", "summary", "description"].map(|field| text(&check[field])).join("\n");
                let url = check["detailsUrl"].as_str().or(check["targetUrl"].as_str()).map(Into::into);
                status.failed_jobs.push(FailedJob { name, url, summary: summary.trim().into() });
            }
            _ => checks.pending += 1,
        }
    }
}

fn read_comments(node: &Value) -> Vec<Comment> {
    let read = |comment: &Value, review: &Value, place: Option<String>| {
        let is_shown = comment["isMinimized"] != true && comment["state"] != "PENDING";
        Some(Comment {
            id: text(&comment["id"]),
            author: login(&comment["author"]),
            is_team_review: review["authorCanPushToRepository"] == true,
            place,
            text: Some(text(&comment["body"])).filter(|body| is_shown && !body.trim().is_empty())?,
            url: text(&comment["url"]),
        })
    };
    let asks_for_something =
        |review: &&Value| review["state"] == "CHANGES_REQUESTED" || review["state"] == "COMMENTED";
    let mut comments = Vec::from_iter(
        nodes(&node["reviews"]).filter(asks_for_something).filter_map(|it| read(it, it, None)),
    );
    for thread in nodes(&node["reviewThreads"]).filter(|thread| thread["isResolved"] != true) {
        let line = thread["line"].as_u64().or(thread["originalLine"].as_u64());
        let place = text(&thread["path"]) + &line.map(|line| format!(":{line}")).unwrap_or_default();
        comments.extend(
            nodes(&thread["comments"])
                .filter_map(|it| read(it, &it["pullRequestReview"], Some(place.clone()))),
        );
    }
    // Bots post coverage reports and preview links there.
    let by_people = nodes(&node["comments"]).filter(|comment| comment["author"]["__typename"] != "Bot");
    comments.extend(by_people.filter_map(|comment| read(comment, &Value::Null, None)));
    comments
}
