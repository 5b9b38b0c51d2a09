//! Pull requests on GitHub and GitHub Enterprise.

use anyhow::{Context, Result, anyhow, ensure};
use bridgeview_store::{MergeMethod, PullRequest, PullRequestText, RemoteBranch, Repository};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::gh::{Api, QueryError, repository_of};
use super::schema::{self, CHECKS, CHECKS_POINTER, DISCUSSION, List, MERGE_SETTINGS, SUMMARY, nodes, text};
use super::{FailedJob, Forge, Status, not_on_github};
use crate::Repo;

/// More would come near GitHub's time limit for one query.
const MAX_REQUESTS_PER_QUERY: usize = 50;
const MAX_PAGES: usize = 100;
const MAX_LOG_LINES: usize = 80;

pub struct GitHub {
    pub(super) api: Api,
    pub(super) repository: Repository,
}

impl GitHub {
    pub(super) fn new(repo: &Repo, repository: &Repository) -> Self {
        let api = Api { repo: repo.clone(), host: repository.host.clone(), paused_until: None.into() };
        Self { api, repository: repository.clone() }
    }

    /// The repository that the pull requests of this checkout go to.
    pub fn of_checkout(repo: &Repo) -> Result<(Self, String)> {
        let remote = repo.base_remote(&repo.branch()?.unwrap_or("main".into()))?;
        let remote = remote.context("the repository has no remote; add one with `git remote add`")?;
        let repository = repository_of(repo, &remote)?.with_context(|| not_on_github(&remote))?;
        Ok((Self::new(repo, &repository), remote))
    }

    /// `declared` declares the variables that `fields` uses.
    pub(super) fn repository_query(
        &self,
        declared: &str,
        fields: &str,
        mut variables: Value,
    ) -> (String, Value) {
        variables["owner"] = self.repository.owner.clone().into();
        variables["name"] = self.repository.name.clone().into();
        let query = format!(
            "query($owner: String!, $name: String! {declared}) {{ repository(owner: $owner, name: $name) {{ {fields} }} }}"
        );
        (query, variables)
    }

    pub(super) fn read_repository(&self, declared: &str, fields: &str, variables: Value) -> Result<Value> {
        let (query, variables) = self.repository_query(declared, fields, variables);
        Ok(self.api.query(&query, variables)?["repository"].take())
    }

    fn mutate(&self, mutation: &str, input_type: &str, input: Value, fields: &str) -> Result<Value> {
        let query = format!("mutation($input: {input_type}!) {{ {mutation}(input: $input) {{ {fields} }} }}");
        Ok(self.api.query(&query, json!({ "input": input }))?[mutation].take())
    }

    /// Adds the later pages of one of the node's lists.
    fn fetch_all_pages(&self, node: &mut Value, list: &List) -> Result<()> {
        let mut all = Vec::from_iter(nodes(&node[list.field]).cloned());
        let mut page = node[list.field]["pageInfo"].clone();
        for number in 1.. {
            if page["hasNextPage"] != true {
                break;
            }
            ensure!(number < MAX_PAGES, "its {} have more than {MAX_PAGES} pages", list.field);
            let query = format!(
                "query($id: ID!, $after: String) {{ node(id: $id) {{ ... on {} {{ {} }} }} }}",
                list.owner,
                list.selection("after: $after")
            );
            let more = self.api.query(&query, json!({ "id": node["id"], "after": page["endCursor"] }))?;
            all.extend(nodes(&more["node"][list.field]).cloned());
            page = more["node"][list.field]["pageInfo"].clone();
        }
        if let Some(inner) = list.inner {
            let mut unresolved = all.iter_mut().filter(|thread| thread["isResolved"] != true);
            unresolved.try_for_each(|thread| self.fetch_all_pages(thread, inner))?;
        }
        node[list.field] = json!({ "nodes": all });
        Ok(())
    }

    fn read_status(&self, mut node: Value, repository: &Value, known: &PullRequest) -> Result<Status> {
        if node["state"] == "OPEN" {
            DISCUSSION.iter().try_for_each(|list| self.fetch_all_pages(&mut node, list))?;
            if let Some(rollup) = node.pointer_mut(CHECKS_POINTER).filter(|rollup| rollup.is_object()) {
                self.fetch_all_pages(rollup, &CHECKS)?;
            }
        }
        schema::read_status(&node, repository, known)
    }

    fn fetch_batch(&self, requests: &[PullRequest]) -> Result<Vec<Result<Status>>> {
        let field = |(place, request): (usize, &PullRequest)| {
            format!("request{place}: pullRequest(number: {}) {{ ...Status }} ", request.number.unwrap_or(0))
        };
        let fields = String::from_iter(requests.iter().enumerate().map(field)) + MERGE_SETTINGS;
        let (query, variables) = self.repository_query("", &fields, json!({}));
        let (data, errors) = self.api.query_partly(&(query + &schema::status_fragment()), variables)?;
        let repository = &data["repository"];
        let read = |(place, known): (usize, &PullRequest)| {
            let alias = format!("request{place}");
            let error = errors.iter().find(|error| error.path.get(1).is_none_or(|field| *field == alias));
            match (&repository[alias], error.map(QueryError::describe)) {
                (Value::Null, Some(error)) => Err(anyhow!(error)),
                // A fine-grained token may read the pull request and not its checks.
                (node, stale) => {
                    let mut status = self.read_status(node.clone(), repository, known)?;
                    status.request.stale = stale.filter(|_| status.request.is_open());
                    Ok(status)
                }
            }
        };
        Ok(requests.iter().enumerate().map(read).collect())
    }

    /// The owner and name of the repository that has the branch, as GitHub spells them today.
    fn head_repository(&self, branch: &RemoteBranch) -> Result<Value> {
        let repo = &self.api.repo;
        let head = repository_of(repo, &branch.remote)?.filter(|head| head.host == self.repository.host);
        let head = head.with_context(|| format!("{} is not on {}", branch.remote, self.repository.host))?;
        Self::new(repo, &head).read_repository("", "id nameWithOwner owner { login }", json!({}))
    }

    /// The pull request with this number, which was found on `remote`. Its branch has been fetched.
    pub fn fetch_pull_request(&self, remote: &str, number: u64) -> Result<PullRequest> {
        let repo = &self.api.repo;
        let fields = format!("pullRequest(number: {number}) {{ {SUMMARY} }}");
        let node = &self.read_repository("", &fields, json!({}))?["pullRequest"];
        let head = node["headRepository"]["nameWithOwner"].as_str().context("its fork has been deleted")?;
        let mut known = PullRequest { repository: Some(self.repository.clone()), ..PullRequest::default() };
        known.base.remote = remote.into();
        known.branch.remote = repo.remote_for(remote, head)?;
        let mut request = schema::read_summary(node, &known)?.request;
        ensure!(request.is_open(), "{} is {}", request.name(), request.state);
        repo.fetch(&request.base)?;
        request.head = repo.fetch(&request.branch)?;
        Ok(request)
    }
}

impl Forge for GitHub {
    fn find(&self, base: &RemoteBranch, branch: &RemoteBranch) -> Result<Vec<Status>> {
        let head = self.head_repository(branch)?;
        let fields = format!(
            "pullRequests(headRefName: $branch, first: 100, orderBy: {{ field: CREATED_AT, direction: DESC }}) {{ nodes {{ {SUMMARY} }} }}"
        );
        let found = self.read_repository("$branch: String!", &fields, json!({ "branch": branch.name }))?;
        let known = PullRequest {
            repository: Some(self.repository.clone()),
            base: base.clone(),
            branch: branch.clone(),
            ..PullRequest::default()
        };
        // Anybody's fork can have a branch of the same name.
        let own = nodes(&found["pullRequests"])
            .filter(|node| node["headRepository"]["nameWithOwner"] == head["nameWithOwner"]);
        own.map(|node| schema::read_summary(node, &known)).collect()
    }

    fn open(
        &self,
        request: PullRequest,
        PullRequestText { title, body }: &PullRequestText,
    ) -> Result<PullRequest> {
        let id = self.read_repository("", "id", json!({}))?["id"].take();
        let head = self.head_repository(&request.branch)?;
        let mut input = json!({
            "repositoryId": id, "baseRefName": request.base.name, "headRefName": request.branch.name,
            "title": title, "body": body, "draft": request.is_draft,
        });
        if head["id"] != id {
            input["headRefName"] =
                format!("{}:{}", text(&head["owner"]["login"]), request.branch.name).into();
            input["headRepositoryId"] = head["id"].clone();
        }
        let fields = format!("pullRequest {{ {SUMMARY} }}");
        let created = self.mutate("createPullRequest", "CreatePullRequestInput", input, &fields)?;
        Ok(schema::read_summary(&created["pullRequest"], &request)?.request)
    }

    fn set_body(&self, status: &Status, body: &str) -> Result<()> {
        let input = json!({ "pullRequestId": status.id, "body": body });
        self.mutate("updatePullRequest", "UpdatePullRequestInput", input, "clientMutationId").map(drop)
    }

    fn statuses(&self, requests: &[PullRequest]) -> Result<Vec<Result<Status>>> {
        let batches = requests.chunks(MAX_REQUESTS_PER_QUERY).map(|batch| self.fetch_batch(batch));
        Ok(batches.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    fn job_log(&self, job: &FailedJob) -> Result<Option<String>> {
        let run = job.url.as_deref().and_then(|url| url.split_once("/actions/runs/"));
        let Some(id) =
            run.and_then(|(_, rest)| rest.split_once("/job/")?.1.split('?').next()?.parse::<u64>().ok())
        else {
            return Ok(None);
        };
        let path = format!("repos/{}/actions/jobs/{id}/logs", self.repository);
        // A new `gh` refuses a coloured log without this flag, and an old one refuses the flag.
        let log = match self.api.call(&[&path, "--allow-escape-sequences"], String::new()) {
            Err(error) if error.to_string().contains("unknown flag") => {
                self.api.call(&[&path], String::new())
            }
            log => log,
        };
        Ok(Some(end_of_log(&log?)))
    }

    fn merge(&self, status: &Status, method: MergeMethod) -> Result<()> {
        let mut input = json!({ "pullRequestId": status.id, "expectedHeadOid": status.request.head });
        if status.request.has_merge_queue {
            return self
                .mutate("enqueuePullRequest", "EnqueuePullRequestInput", input, "clientMutationId")
                .map(drop);
        }
        input["mergeMethod"] = method.word().to_uppercase().into();
        self.mutate("mergePullRequest", "MergePullRequestInput", input, "clientMutationId").map(drop)
    }

    fn mark_ready(&self, status: &Status) -> Result<()> {
        let input = json!({ "pullRequestId": status.id });
        self.mutate(
            "markPullRequestReadyForReview",
            "MarkPullRequestReadyForReviewInput",
            input,
            "clientMutationId",
        )
        .map(drop)
    }

    fn paused_until(&self) -> Option<Timestamp> {
        self.api.paused_until.get()
    }
}

/// The lines up to the last error, without their times and colours. Only clean-up steps follow that error.
fn end_of_log(log: &str) -> String {
    let lines = Vec::from_iter(log.trim_start_matches('\u{feff}').lines());
    let end = lines.iter().rposition(|line| line.contains("##[error]")).map_or(lines.len(), |last| last + 1);
    let plain = |line: &&str| {
        let timed = line.split_once(' ').filter(|(time, _)| time.parse::<Timestamp>().is_ok());
        anstream::adapter::strip_str(timed.map_or(*line, |(_, rest)| rest)).to_string()
    };
    Vec::from_iter(lines[end.saturating_sub(MAX_LOG_LINES)..end].iter().map(plain)).join("\n")
}
