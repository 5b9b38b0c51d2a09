//! Any other forge. Git alone tells whether a pushed branch has been merged.

use anyhow::{Result, bail};
use bridgeview_store::{MergeMethod, PullRequest, PullRequestState, PullRequestText, RemoteBranch};
use jiff::Timestamp;

use super::{FailedJob, Forge, Status, not_on_github};
use crate::Repo;
use crate::base::merge_bases;

const MAX_SEARCHED_COMMITS: usize = 200;
const MAX_SEARCHED_PATHS: usize = 200;

pub(super) struct PlainGit(pub Repo);

impl PlainGit {
    fn status(&self, known: &PullRequest) -> Result<Status> {
        let repo = &self.0;
        let mut request = PullRequest { stale: None, ..known.clone() };
        let has_branch = repo.list_remote(&request.branch)?.has(&request.branch.name);
        if has_branch {
            request.head = repo.fetch(&request.branch)?;
        }
        // The base is fetched last, because a forge deletes the branch after it has merged it.
        let base = repo.fetch(&request.base)?;
        let merge_commit = self.first_commit_with(&request.head, &base)?;
        request.has_conflict =
            merge_commit.is_none() && !repo.merge_commits(&base, &request.head)?.conflicts.is_empty();
        request.state = match merge_commit {
            Some(_) => PullRequestState::Merged,
            None if has_branch => PullRequestState::Open,
            None => PullRequestState::Closed,
        };
        Ok(Status { request, merge_commit, is_by_user: true, ..Status::default() })
    }

    /// The base's first commit that has all the changes of `head`. After a squash only the contents tell.
    fn first_commit_with(&self, head: &str, base: &str) -> Result<Option<String>> {
        let repo = &self.0;
        if repo.contains(base, head)? {
            let later =
                repo.git(&["rev-list", "--first-parent", "--ancestry-path", base, "--not", head]).lines()?;
            let merge = later
                .last()
                .filter(|commit| repo.resolve(&format!("{commit}^")).ok().flatten().as_deref() != Some(head));
            return Ok(Some(merge.map_or(head, String::as_str).into()));
        }
        let Some(fork) = merge_bases(repo, head, &[base.into()])?.pop() else { return Ok(None) };
        let paths = repo.compare(&fork, head)?.into_iter().map(|change| change.path).take(MAX_SEARCHED_PATHS);
        let list =
            ["--literal-pathspecs", "rev-list", "--first-parent", "--reverse", base, "--not", head, "--"];
        for commit in repo.git(&list).args(paths).lines()?.into_iter().take(MAX_SEARCHED_COMMITS) {
            let merged = repo.merge_commits(&commit, head)?;
            if merged.conflicts.is_empty() && merged.tree == repo.tree_of(&commit)? {
                return Ok(Some(commit));
            }
        }
        Ok(None)
    }
}

fn refuse(status: &Status) -> Result<()> {
    bail!("do that on your forge: {}", not_on_github(&status.request.base.remote))
}

impl Forge for PlainGit {
    fn find(&self, _: &RemoteBranch, _: &RemoteBranch) -> Result<Vec<Status>> {
        Ok(Vec::new())
    }

    fn open(&self, request: PullRequest, _: &PullRequestText) -> Result<PullRequest> {
        Ok(PullRequest { is_draft: false, ..request })
    }

    fn set_body(&self, status: &Status, _: &str) -> Result<()> {
        refuse(status)
    }

    fn statuses(&self, requests: &[PullRequest]) -> Result<Vec<Result<Status>>> {
        Ok(requests.iter().map(|request| self.status(request)).collect())
    }

    fn job_log(&self, _: &FailedJob) -> Result<Option<String>> {
        Ok(None)
    }

    fn merge(&self, status: &Status, _: MergeMethod) -> Result<()> {
        refuse(status)
    }

    fn mark_ready(&self, status: &Status) -> Result<()> {
        refuse(status)
    }

    fn paused_until(&self) -> Option<Timestamp> {
        None
    }
}
