//! The steps from approved changes to the base branch. Each can be run again after a crash.

use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use bridgeview_store::{Assessment, Candidate, Completion, PullRequest, Step, TrialCommit};

use crate::base::find_base;
use crate::candidate::CandidateOptions;
use crate::check_results::CheckResult;
use crate::fast_forward::{fast_forward, recover_from_crash};
use crate::hooks::HooksChangedFiles;
use crate::repo::{Repo, branch_ref, retry_worktree_race};
use crate::{Checkout, Fixable, MergeJob, files};

pub enum BatchOutcome {
    /// With what went wrong after the base had moved, if anything did.
    Merged(Option<String>),
    BaseMoved,
    CheckFailed,
}

/// A merge that has happened.
pub(crate) struct Merged {
    summary: String,
    /// What went wrong afterwards, in one line.
    warning: Option<String>,
    /// The work is only in this pull request so far.
    pull_request: Option<PullRequest>,
}

impl Merged {
    fn new(summary: impl Into<String>, warning: Option<String>) -> Self {
        let warning = warning.and_then(|warning| warning.lines().next().map(Into::into));
        Self { summary: summary.into(), warning, pull_request: None }
    }

    fn into_outcome(self) -> String {
        match self.warning {
            Some(warning) => format!("{}. After that, {warning}", self.summary),
            None => self.summary,
        }
    }
}

impl MergeJob {
    pub(crate) fn lock_project(&mut self) -> Result<()> {
        self.check_folder.parent().map(files::create_private_folder).transpose()?;
        if self.env.lock.is_none() {
            self.env = self.env.clone().locked(&self.check_folder.with_added_extension("lock"))?;
        }
        Ok(())
    }

    /// Tries the merge and the check. It changes nothing, unless a commit hook rewrites the work.
    pub fn assess(&mut self) -> Assessment {
        let mut found = Assessment::default();
        let result = self.lock_project().and_then(|()| match self.trial(&mut found) {
            // Nothing is approved yet, so the review can show the files as the hooks changed them.
            Err(error) if error.is::<HooksChangedFiles>() => self.trial(&mut found),
            result => result,
        });
        match result {
            Ok((passed, output)) => Assessment { passed, output, failed_step: None, ..found },
            Err(error) => Assessment {
                passed: Some(false),
                output: format!("{error:#}"),
                failed_step: found.failed_step.or(Some(Step::Commit)),
                is_fixable: self.is_fixable(&error),
                commit: None,
                ..found
            },
        }
    }

    /// Whether a change to the work could remove this failure.
    pub fn is_fixable(&self, error: &anyhow::Error) -> bool {
        error.is::<Fixable>() && !self.env.is_cancelled()
    }

    fn trial(&self, found: &mut Assessment) -> Result<(Option<bool>, String)> {
        let has_check = self.checkout.settings.check.is_some();
        let mut candidate = None;
        if self.checkout.top.is_some() {
            let work = self.checkout.work(&self.env)?;
            let changes = self.checkout.describe(&work)?;
            *found = changes.initial_assessment();
            if changes.files.iter().any(|file| file.doubtful) {
                return Ok((
                    None,
                    "Some files may not be its own, so nothing is tried before your approval".into(),
                ));
            }
            // Hooks can run the agent's code. A project with a check has agreed to that before a review.
            candidate = self.candidate(
                work,
                &changes,
                &[],
                CandidateOptions { is_trial: true, runs_hooks: has_check },
            )?;
        }
        let change = candidate.clone().filter(|candidate| candidate.commit != candidate.onto);
        found.commit = change.map(|Candidate { onto, commit, .. }| TrialCommit { onto, commit });
        found.failed_step = Some(Step::Check);
        Ok(match self.check(candidate.as_ref())? {
            Some(CheckResult { output, seconds, .. }) => {
                found.seconds = Some(seconds);
                (Some(true), output)
            }
            None if has_check => (None, "There is no change to check".into()),
            None => (None, "No check command is set. To add one, set workflow.check in the settings".into()),
        })
    }

    /// Runs the completion's current step, and moves the completion to the next one.
    pub fn advance(&mut self, completion: &mut Completion) -> Result<()> {
        self.lock_project()?;
        let runs_hooks = !completion.skips_hooks;
        if self.checkout.worktree.is_none() {
            // The files of a shared checkout stay uncommitted, so each new pull request needs a branch of its own.
            self.checkout.branch = format!("{}-{:.7}", self.checkout.branch, completion.fingerprint);
        }
        completion.step = match (completion.step, completion.candidate.clone()) {
            (Step::Commit, _) => {
                let candidate = self.commit(completion, runs_hooks);
                if candidate.as_ref().is_err_and(|error| error.is::<HooksChangedFiles>()) {
                    // The failure concerns the rewritten files, so it must stay visible in their review.
                    completion.fingerprint = self.checkout.changes(&self.env)?.fingerprint;
                }
                completion.candidate = candidate?;
                Step::Check
            }
            (Step::Check, candidate) => {
                let candidate = candidate
                    .map_or_else(|| self.shared_head_candidate(), |candidate| Ok(Some(candidate)))?;
                completion.has_no_check = self.check(candidate.as_ref())?.is_none();
                Step::Merge
            }
            (Step::Merge, None) => {
                completion.outcome = Some("There was nothing to commit".into());
                Step::End
            }
            (Step::Merge, Some(candidate)) => {
                let mut merged = self.merge(&candidate, runs_hooks)?;
                completion.pull_request = merged.as_mut().and_then(|merged| merged.pull_request.take());
                completion.is_pushed = completion.pull_request.is_some();
                completion.outcome = merged.map(Merged::into_outcome);
                if candidate.is_squashed && completion.outcome.is_some() {
                    completion.add_to_outcome(
                        "Its commits were squashed, since they could not be kept without changes that are not its own",
                    );
                }
                if completion.outcome.is_some()
                    && !completion.is_pushed
                    && candidate.commit != candidate.onto
                    && let Err(error) = self.keep_merged(&candidate)
                {
                    completion.add_to_outcome(&format!("Its diff was not kept: {error:#}"));
                }
                match completion.outcome {
                    Some(_) if completion.is_pushed => Step::Release,
                    Some(_) => Step::End,
                    None => Step::Commit,
                }
            }
            (Step::Release, candidate) => {
                // What cannot be deleted now goes with the agent's folder.
                let _ = self.checkout.delete_kept_objects();
                // The work is already merged, so an error here does not fail the completion.
                let notes = match completion.keeps_session {
                    true => self
                        .update_worktree(candidate.as_ref(), completion.is_pushed)
                        .context("Its worktree was not brought up to date"),
                    false => self
                        .checkout
                        .remove_merged(candidate.as_ref(), &completion.deletes, &self.env)
                        .context("Its worktree is kept"),
                };
                let notes = notes.unwrap_or_else(|error| vec![format!("{error:#}")]);
                notes.iter().for_each(|note| completion.add_to_outcome(note));
                Step::Done
            }
            (step, _) => bail!("{step} is not a step of git's"),
        };
        Ok(())
    }

    /// Checks the last of several candidates that build on each other, and then merges them all at once.
    /// `onto` is where the first one starts.
    pub fn merge_batch(&mut self, onto: String, commit: String) -> Result<BatchOutcome> {
        self.lock_project()?;
        let candidate = Candidate { commit, onto, ..Candidate::default() };
        if self.check(Some(&candidate)).is_err() {
            return Ok(BatchOutcome::CheckFailed);
        }
        let merged = self.merge(&candidate, true)?;
        Ok(merged.map_or(BatchOutcome::BaseMoved, |merged| BatchOutcome::Merged(merged.warning)))
    }

    fn commit(&self, completion: &Completion, runs_hooks: bool) -> Result<Option<Candidate>> {
        if self.checkout.top.is_none() {
            return self.checkout.changes(&self.env).map(|_| None);
        }
        let work = self.checkout.work(&self.env)?;
        let changes = self.checkout.describe(&work)?;
        ensure!(
            changes.fingerprint == completion.fingerprint,
            "its diff is no longer the one that was approved, since its files or its base have changed; review it again"
        );
        self.candidate(work, &changes, &completion.include, CandidateOptions { is_trial: false, runs_hooks })
    }

    /// In a shared checkout the agent may have committed by itself, and that is checked too.
    fn shared_head_candidate(&self) -> Result<Option<Candidate>> {
        if self.checkout.top.is_none() || self.checkout.worktree.is_some() {
            return Ok(None);
        }
        Ok(self
            .checkout
            .repo(&self.env)?
            .resolve("HEAD")?
            .map(|commit| Candidate { commit, ..Candidate::default() }))
    }

    /// None if there is no check, or nothing to check.
    fn check(&self, candidate: Option<&Candidate>) -> Result<Option<CheckResult>> {
        let Some(command) = &self.checkout.settings.check else { return Ok(None) };
        match candidate {
            Some(Candidate { commit, onto, .. }) => self
                .check_commit(command, Some(onto.as_str()).filter(|onto| !onto.is_empty()), commit)
                .map(Some),
            None if self.checkout.top.is_none() => {
                let start = Instant::now();
                let output =
                    Repo::new(&self.checkout.project, &self.env).shell(command).map_err(Fixable::mark)?;
                Ok(Some(CheckResult { has_passed: true, output, seconds: start.elapsed().as_secs() }))
            }
            None => Ok(None),
        }
    }

    /// Returns None if the base has moved since the check.
    fn merge(&self, candidate: &Candidate, runs_hooks: bool) -> Result<Option<Merged>> {
        // The state of the merge must be readable even after a cancellation or a crash.
        let repo = self.checkout.user_repo(&self.env).uncancellable();
        let base = match &self.checkout.worktree {
            Some(worktree) => find_base(&repo, worktree)?,
            None if self.checkout.settings.opens_pull_request => self.checkout.repo(&self.env)?.branch()?,
            None => return self.commit_in_place(candidate),
        };
        // Returning None repeats the Commit step, which reports the missing base.
        let Some(base) = base else { return Ok(None) };
        if self.checkout.settings.opens_pull_request {
            let outcome = self.open_pull_request(&base, candidate, runs_hooks)?;
            let rest = if self.checkout.worktree.is_none() {
                ". The files stay uncommitted in your checkout"
            } else {
                ""
            };
            return Ok(outcome.map(|(outcome, pull_request)| Merged {
                pull_request,
                ..Merged::new(outcome + rest, None)
            }));
        }
        self.move_base(&repo, &base, candidate, true)
    }

    /// Fast-forwards the local base. Returns None if it has moved since the candidate was built.
    pub(crate) fn move_base(
        &self,
        repo: &Repo,
        base: &str,
        candidate: &Candidate,
        is_new_commit: bool,
    ) -> Result<Option<Merged>> {
        let Candidate { commit, onto, .. } = candidate;
        let checkout = self.checkout_with(repo, base)?;
        checkout.as_ref().map(|checkout| recover_from_crash(&checkout.uncancellable())).transpose()?;
        let tip = repo.tip(base)?;
        let mut warning = None;
        match checkout {
            _ if commit == onto => {
                return Ok(
                    (tip == *onto).then(|| Merged::new(format!("This work was already in {base}"), None))
                );
            }
            _ if repo.contains(&tip, commit)? => {}
            _ if tip != *onto => return Ok(None),
            _ if repo.is_rebasing(base)? => bail!("{base} is being rebased; finish that first"),
            Some(checkout) => {
                warning = fast_forward(&checkout, onto, commit)?
                    .or_else(|| is_new_commit.then(|| post_commit(&checkout))?)
            }
            None => self.move_ref(repo, &branch_ref(base), candidate)?,
        }
        Ok(Some(Merged::new(format!("Merged into {base} as {commit:.7}"), warning)))
    }

    /// The checkout that has this branch, if one does.
    fn checkout_with(&self, user: &Repo, branch: &str) -> Result<Option<Repo>> {
        // For a main checkout with a separate git folder, `git worktree list` shows the git folder instead.
        let is_users = user.branch()?.as_deref() == Some(branch) && Checkout::around(&user.path).is_some();
        let listed = user.worktrees()?.into_iter().filter(|listed| listed.branch.as_deref() == Some(branch));
        let mut paths =
            is_users.then(|| user.path.clone()).into_iter().chain(listed.map(|listed| listed.path));
        Ok(paths.find(|path| path.is_dir()).map(|path| Repo::new(path, &self.env)))
    }

    /// A cancellation does not interrupt the update, or it would be unknown whether the ref has moved.
    fn move_ref(&self, repo: &Repo, name: &str, Candidate { commit, onto, .. }: &Candidate) -> Result<()> {
        self.env.fail_if_cancelled()?;
        repo.git(&["update-ref", "-m", &self.subject, name, commit, onto]).runs_hooks().run()
    }

    /// In a shared checkout the files are there already, so only HEAD and the index move.
    fn commit_in_place(&self, candidate: &Candidate) -> Result<Option<Merged>> {
        let Candidate { commit, onto, .. } = candidate;
        let cancellable = self.checkout.repo(&self.env)?;
        let repo = cancellable.uncancellable();
        let head = repo.resolve("HEAD")?;
        if commit == onto {
            return Ok(Some(Merged::new("There was nothing to commit", None)));
        }
        if head.as_ref().map(|head| repo.contains(head, commit)).transpose()? != Some(true) {
            if head.unwrap_or_default() != *onto {
                return Ok(None);
            }
            if !self.checkout.cli_worktrees.is_empty() {
                self.checkout
                    .work(&self.env)?
                    .apply_cli_worktrees()
                    .context("the checkout cannot take the work of its worktree")?;
            }
            self.move_ref(&repo, "HEAD", candidate)?;
        }
        let before = repo.tree_or_empty(Some(onto.as_str()).filter(|onto| !onto.is_empty()))?;
        let paths = Vec::from_iter(repo.compare(&before, commit)?.into_iter().map(|change| change.path));
        let warning = repo.unstage(&paths).err().map(|error| format!("the index was not updated: {error:#}"));
        Ok(Some(Merged::new(
            format!("Committed as {commit:.7}"),
            warning.or_else(|| post_commit(&cancellable)),
        )))
    }

    /// Moves the worktree of a session that continues to the commit that holds its merged or pushed work.
    fn update_worktree(&mut self, candidate: Option<&Candidate>, is_pushed: bool) -> Result<Vec<String>> {
        let Some(Candidate { own, commit, onto, .. }) =
            candidate.filter(|_| self.checkout.worktree.is_some())
        else {
            return Ok(Vec::new());
        };
        let work = self.checkout.work_since(own, &self.env)?;
        let repo = work.repo();
        let note = self.checkout.save_unmerged_commits(&work)?;
        work.apply_cli_worktrees()?;
        work.snapshot.mark_submodules_unmoved()?;
        if repo.ignores_modes()? {
            repo.set_modes(&repo.compare(onto, commit)?)?;
        }
        if self.checkout.is_on_users_branch() && !is_pushed {
            self.checkout.leave_users_branch();
        }
        let branch = &self.checkout.branch;
        if self.checkout.is_on_users_branch() {
            // The pull request needs the name of the user's branch, which the resets below would rewrite.
            repo.git(&["update-ref", "--no-deref", "HEAD", &repo.head()?]).run()?;
        } else if repo.branch()?.as_ref() != Some(branch) {
            // The branch that the agent has switched to may be the user's, and must not be reset.
            retry_worktree_race(|| repo.git(&["branch", "--force", branch, "HEAD"]).run())?;
            repo.git(&["symbolic-ref", "HEAD", &branch_ref(branch)]).run()?;
        }
        for (mode, target) in [("--mixed", own), ("--keep", commit)] {
            if work.head.as_ref() != Some(commit) {
                repo.git(&["reset", "--quiet", "--no-recurse-submodules", mode, target]).run()?;
            }
            self.checkout.worktree.iter_mut().for_each(|worktree| worktree.fork = Some(target.clone()));
        }
        Ok(Vec::from_iter(note))
    }
}

/// The hook's exit code is ignored, as it is by `git commit`.
fn post_commit(checkout: &Repo) -> Option<String> {
    checkout.hook("post-commit").refusal().err().map(|error| format!("{error:#}"))
}
