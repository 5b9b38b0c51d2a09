//! Pushes approved work without force, and opens its pull request.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use bridgeview_store::{Candidate, PullRequest, PullRequestState, PullRequestText};

use crate::check_checkout::CheckCheckout;
use crate::forge::{self, Forge, Status};
use crate::pull_request_target::Route;
use crate::repo::{Repo, branch_ref};
use crate::{MergeJob, PullRequestOptions};

const URL_VARIABLE: &str = "BRIDGEVIEW_REMOTE_URL";

impl PullRequestOptions {
    fn with_closing_lines(&self, body: &str) -> String {
        let missing =
            self.closing_lines.iter().filter(|line| !body.lines().any(|other| other.trim() == *line));
        missing.fold(body.into(), |body, line| format!("{}\n\n{line}", body.trim_end()).trim_start().into())
    }
}

impl MergeJob {
    /// The pull request that the commit is to be added to, if there is one.
    fn find_request(&self, forge: &dyn Forge, route: &Route, commit: &str) -> Result<Option<Status>> {
        let known = self.checkout.pull_request.as_ref().and_then(|followed| followed.request.number);
        // An earlier supervisor may have opened it, and ended before it could store that.
        let is_it = |Status { request, .. }: &Status| match known {
            Some(_) => request.number == known,
            None => {
                request.is_open() || (request.state == PullRequestState::Merged && request.head == commit)
            }
        };
        let found = forge.find(&route.base, &route.branch)?.into_iter().find(is_it);
        if let Some(Status { request, .. }) =
            found.as_ref().filter(|it| !it.request.is_open() && it.request.head != commit)
        {
            bail!(
                "{} has been {} meanwhile; run `bridgeview pr refresh`, and then approve again to open a new one",
                request.name(),
                request.state
            );
        }
        Ok(found)
    }

    /// Returns a description of the outcome, and the pull request unless the base has the work already. None if
    /// the commit must be rebuilt because the remote has moved.
    pub(crate) fn open_pull_request(
        &self,
        base: &str,
        candidate: &Candidate,
        runs_hooks: bool,
    ) -> Result<Option<(String, Option<PullRequest>)>> {
        let Candidate { commit, onto, .. } = candidate;
        let repo = self.checkout.user_repo(&self.env);
        let route = self.checkout.route(&repo, base)?;
        let repository = forge::repository_of(&repo, &route.base.remote)?;
        let forge = forge::of(&repo, repository.as_ref());
        let found = self.find_request(&*forge, &route, commit)?;
        let (target, tip) = self.fetch_tip(&repo, &route)?;
        let is_new_branch = target == route.base;
        let is_pushed =
            repo.contains(&tip, commit)? || found.as_ref().is_some_and(|it| it.request.head == *commit);
        if is_new_branch && is_pushed && found.is_none() {
            return Ok(Some((format!("This work was already in {target}"), None)));
        }
        if !is_pushed {
            // A new pull request may be behind its base, and never ahead of it by other commits.
            if !(if is_new_branch { repo.contains(&tip, onto)? } else { tip == *onto }) {
                return Ok(None);
            }
            self.push(&repo, &route, candidate, runs_hooks).map_err(with_push_remedy)?;
            // A push to a URL moves no tracking ref.
            repo.git(&["update-ref", &route.branch.tracking_ref(), commit]).run()?;
        }

        let Route { base, branch } = route;
        let (outcome, request) = match found {
            Some(status) => {
                let body = self.pull_request.with_closing_lines(&status.body);
                if body != status.body && status.can_be_edited {
                    forge.set_body(&status, &body)?;
                }
                let verb = if commit == onto { "Nothing new was pushed to" } else { "Updated" };
                (format!("{verb} {}", status.request.url.as_deref().unwrap_or_default()), status.request)
            }
            None => {
                let is_draft = self.pull_request.is_draft;
                let new = PullRequest {
                    repository,
                    is_draft,
                    base,
                    branch: branch.clone(),
                    ..PullRequest::default()
                };
                let opened = forge.open(new, &self.pull_request_text()?);
                let opened =
                    opened.with_context(|| format!("{branch} was pushed, and no pull request was opened"))?;
                let elsewhere = || {
                    format!(
                        "Pushed {branch}. Open its request on your forge: {}",
                        forge::not_on_github(&opened.base.remote)
                    )
                };
                (opened.url.as_ref().map_or_else(elsewhere, |url| format!("Opened {url}")), opened)
            }
        };
        // The first fetch tells its real state, and handles a merge.
        Ok(Some((
            outcome,
            Some(PullRequest { head: commit.clone(), state: PullRequestState::Open, ..request }),
        )))
    }

    pub fn pull_request_text(&self) -> Result<PullRequestText> {
        let PullRequestOptions { title, body, .. } = self.pull_request.clone();
        let title =
            title.unwrap_or_else(|| self.subject.chars().take(PullRequestText::MAX_TITLE_CHARS).collect());
        let body = body.map_or_else(|| self.checkout.pull_request_body(&self.summary, &self.env), Ok)?;
        Ok(PullRequestText { title, body: self.pull_request.with_closing_lines(&body) })
    }

    /// Names the branch that a pull request for `base` goes to, with its repository if that is on GitHub.
    pub fn describe_pull_request_base(&self, base: &str) -> Result<String> {
        let repo = self.checkout.user_repo(&self.env);
        let base = self.checkout.route(&repo, base)?.base;
        Ok(forge::repository_of(&repo, &base.remote)?
            .map_or(base.to_string(), |it| format!("{} of {it}", base.name)))
    }

    fn push(
        &self,
        user: &Repo,
        Route { base, branch }: &Route,
        Candidate { commit, onto, .. }: &Candidate,
        runs_hooks: bool,
    ) -> Result<()> {
        // A remote with a relative path must resolve from the user's checkout, wherever git runs.
        let remote = &branch.remote;
        let url = user.config(&format!("remote.{remote}.pushUrl"))?;
        let url = url.map_or_else(|| user.git(&["ls-remote", "--get-url", remote]).text(), Ok)?;
        let folder =
            Some(user.path.join(&url)).filter(|folder| Path::new(&url).is_relative() && folder.exists());
        let rewrite =
            folder.map(|folder| format!("--config-env=url.{}.insteadOf={URL_VARIABLE}", folder.display()));
        let push = |repo: &Repo| {
            repo.program("git", "`git push`".into())
                .variables(rewrite.as_ref().map(|_| (URL_VARIABLE, &url)))
                .args(&rewrite)
                .args([
                    "push",
                    "--quiet",
                    "--no-follow-tags",
                    if runs_hooks { "--verify" } else { "--no-verify" },
                    remote,
                ])
                .arg(format!("{commit}:{}", branch_ref(&branch.name)))
                .runs_hooks()
                .run()
        };
        // LFS uploads its files from the pre-push hook, and the commit is of no use without them.
        if !runs_hooks && user.common_folder()?.join("lfs/objects").exists() {
            user.git(&["lfs", "push", remote, commit]).runs_hooks().run()?;
        }
        if !(runs_hooks && user.may_have_hooks(&["pre-push"])?) {
            return push(user);
        }
        let checkout = CheckCheckout::new(self)?;
        checkout.prepare(commit, onto, &user.tree_of(commit)?)?;
        checkout.with_hook_environment(Some(&base.name), commit, || push(&checkout.repo))
    }
}

fn with_push_remedy(error: anyhow::Error) -> anyhow::Error {
    let text = format!("{error:#}");
    match ["denied to", "error: 403", "Write access to repository not granted"]
        .iter()
        .any(|it| text.contains(it))
    {
        true => anyhow!(
            "{text}\nYour account may not push there. Make a fork with `gh repo fork --remote`, or name yours with `git config remote.pushDefault REMOTE`"
        ),
        false => error,
    }
}
