//! Builds the commit that an approval would merge or push, outside every checkout.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use bridgeview_store::Candidate;

use crate::agent_checkout::Work;
use crate::base::later_start;
use crate::files::{display, listed};
use crate::repo::Repo;
use crate::{Changes, MergeJob, copy};

#[derive(Clone, Copy)]
pub(crate) struct Purpose {
    /// The commit is only checked. It is unsigned, and no remote is asked.
    pub is_trial: bool,
    pub runs_hooks: bool,
}

/// The commit that the work goes on top of.
pub(crate) struct Target {
    /// None before a repository's first commit.
    pub tip: Option<String>,
    /// What messages call it.
    pub name: String,
}

impl MergeJob {
    /// None if there is nothing to commit.
    pub(crate) fn candidate(
        &self,
        shown: Work,
        changes: &Changes,
        include: &[String],
        purpose: Purpose,
    ) -> Result<Option<Candidate>> {
        self.refuse_what_cannot_merge(&shown, changes)?;
        if changes.files.iter().all(|file| file.doubtful && !include.contains(&file.path)) {
            return Ok(None);
        }
        let work = if self.checkout.worktree.is_some() { shown } else { self.store_shared(&shown, include)? };
        let repo = work.repo();
        let Target { tip: onto, name } = self.target(&work, purpose)?;
        let onto = onto.as_deref();
        let onto_tree = repo.tree_or_empty(onto)?;

        // The agent may have pushed some of its commits to its pull request by itself.
        let start = match (work.head.as_deref().zip(onto), self.checkout.settings.opens_pull_request) {
            (Some((head, onto)), true) => later_start(repo, head, onto, &work.fork.commits, &work.fork.tree)?,
            _ => work.fork.tree.clone(),
        };
        let merged = repo.merge_trees(&start, &onto_tree, &work.tree)?;
        if !merged.conflicts.is_empty() {
            let advice = match self.checkout.settings.opens_pull_request {
                true => "If it builds on commits that are not pushed, push those first. Otherwise commit it",
                false => "Commit it",
            };
            bail!(
                "the work conflicts with {name} in {}.\n{advice}, merge {name} into its branch, and resolve the conflicts",
                listed(&merged.conflicts)
            );
        }

        let mut builder = Builder { work: &work, is_trial: purpose.is_trial, message: self.message() };
        let mut candidate = Candidate { onto: onto.unwrap_or_default().into(), ..Candidate::default() };
        let history = self.checkout.commits_to_keep(&work)?;
        if merged.tree == onto_tree {
            candidate.commit = candidate.onto.clone();
            candidate.own = builder.own(&history)?;
            return Ok(Some(candidate));
        }
        if purpose.runs_hooks {
            builder.message = self.run_commit_hooks(&work, onto, &merged.tree, &builder.message)?;
        }
        candidate.paths =
            repo.compare(&onto_tree, &merged.tree)?.iter().map(|change| display(&change.path)).collect();
        let kept =
            onto.filter(|_| !history.is_empty()).map(|onto| builder.keep(&history, onto, &merged.tree));
        let kept = kept.transpose()?.flatten();
        candidate.is_squashed = kept.is_none() && !history.is_empty();
        candidate.commit = kept.map_or_else(|| builder.commit(&merged.tree, onto.as_slice()), Ok)?;
        candidate.own = match work.fork.parents() == onto.as_slice() {
            true => candidate.commit.clone(),
            false => builder.own(&history)?,
        };
        Ok(Some(candidate))
    }

    fn message(&self) -> String {
        format!("{}\n\n{}", self.subject, self.summary).trim().to_owned() + "\n"
    }

    fn target(&self, work: &Work, purpose: Purpose) -> Result<Target> {
        let base = || match &self.checkout.worktree {
            Some(worktree) => work.base.as_ref().with_context(|| {
                format!(
                    "its base, {}, is gone; choose the branch to merge into, as with `complete --onto`",
                    worktree.base
                )
            }),
            None => work.base.as_ref().context("a pull request needs a base; check out a branch"),
        };
        match (self.checkout.settings.opens_pull_request, &self.checkout.worktree) {
            (true, _) if purpose.is_trial => self.last_fetched_target(base()?),
            (true, _) => Ok(self.fetch_target(base()?)?.into()),
            (false, Some(_)) => Ok(Target { tip: Some(work.repo().tip(base()?)?), name: base()?.clone() }),
            (false, None) => {
                ensure!(
                    !work.repo().is_mid_operation()?,
                    "a merge, rebase or cherry-pick is under way in the checkout; finish it first"
                );
                Ok(Target { tip: work.head.clone(), name: "HEAD".into() })
            }
        }
    }

    /// Reads the approved files of a shared checkout again, this time into the repository.
    fn store_shared(&self, shown: &Work, include: &[String]) -> Result<Work> {
        let work = self.checkout.shared_work(&self.checkout.repo(&self.env)?, Some(include))?;
        let approved = shown.repo().undo(&shown.fork.tree, &shown.snapshot.outer.tree, |change| {
            shown.doubtful.contains(&change.path) && !include.contains(&display(&change.path))
        })?;
        let cli_trees =
            |work: &Work| Vec::from_iter(work.cli_worktrees.iter().map(|it| it.snapshot.outer.tree.clone()));
        ensure!(
            work.snapshot.outer.tree == approved
                && work.head == shown.head
                && cli_trees(&work) == cli_trees(shown),
            "its files have changed since they were approved; review them again"
        );
        Ok(work)
    }

    fn refuse_what_cannot_merge(&self, work: &Work, changes: &Changes) -> Result<()> {
        let snapshots = [&work.snapshot].into_iter().chain(work.cli_worktrees.iter().map(|it| &it.snapshot));
        let unsaved = listed(snapshots.flat_map(|snapshot| snapshot.unsaved_repositories()));
        ensure!(
            unsaved.is_empty(),
            "{unsaved} is a repository of its own, with work that exists nowhere else.\nCommit and push it there, or remove its .git to make it part of this one"
        );
        if let Some(worktree) = work.cli_worktrees.iter().find(|worktree| worktree.has_conflict) {
            bail!(
                "the work in the worktree {} conflicts with the rest.\nCommit it there, merge its branch, and resolve the conflicts; or remove that worktree",
                worktree.path().display()
            );
        }
        let all = changes.files.iter().chain(changes.commits.iter().flat_map(|commit| &commit.files));
        let paths = all.filter(|_| self.checkout.worktree.is_some()).map(|file| PathBuf::from(&file.path));
        let copied = copy::among(&self.checkout.user_repo(&self.env), &self.checkout.settings.copy, paths)?;
        ensure!(
            copied.is_empty(),
            "{} was copied into the worktree, and must not be committed.\nHave git ignore it again, and take it out of any commit",
            listed(&copied)
        );
        Ok(())
    }
}

struct Builder<'a> {
    work: &'a Work,
    is_trial: bool,
    message: String,
}

impl Builder<'_> {
    fn repo(&self) -> &Repo {
        self.work.repo()
    }

    fn commit(&self, tree: &str, parents: &[&str]) -> Result<String> {
        self.commit_as(tree, parents, &self.message, &[])
    }

    fn commit_as(
        &self,
        tree: &str,
        parents: &[&str],
        message: &str,
        author: &[(&str, &str)],
    ) -> Result<String> {
        match self.is_trial {
            true => self.repo().draft_commit(tree, parents, message),
            false => self.repo().commit(tree, parents, message, author),
        }
    }

    /// `tip`, or a commit on it if it lacks some of `tree`.
    fn finish(&self, tip: &str, tree: &str) -> Result<String> {
        if self.repo().tree_of(tip)? == tree { Ok(tip.into()) } else { self.commit(tree, &[tip]) }
    }

    /// The work alone, where it began. A session that goes on starts from it.
    fn own(&self, history: &[String]) -> Result<String> {
        let parents = history.last().map_or(self.work.fork.parents(), |head| vec![head]);
        self.repo().draft_commit(&self.work.tree, &parents, &self.message)
    }

    /// The agent's commits on `onto`, ending in `tree`. None if they cannot get there without
    /// commits that the review did not show.
    fn keep(&self, history: &[String], onto: &str, tree: &str) -> Result<Option<String>> {
        let mut is_on_base = true;
        for fork in &self.work.fork.commits {
            is_on_base &= self.repo().contains(onto, fork)?;
        }
        let Some(head) = history.last().filter(|_| is_on_base) else {
            return self.replay(history, onto, tree);
        };
        let own = self.finish(head, &self.work.tree)?;
        if self.repo().contains(&own, onto)? {
            Ok(Some(own))
        } else {
            self.commit(tree, &[onto, &own]).map(Some)
        }
    }

    fn replay(&self, history: &[String], onto: &str, tree: &str) -> Result<Option<String>> {
        let repo = self.repo();
        let mut tip = onto.to_owned();
        for commit in history {
            let fields = repo
                .git(&["log", "-1", "--no-show-signature", "--format=%P%n%an%n%ae%n%aI%n%B", commit])
                .text()?;
            let [parent, name, email, date, message] = Vec::from_iter(fields.splitn(5, '\n'))[..] else {
                return Ok(None);
            };
            if parent.is_empty() || parent.contains(' ') {
                return Ok(None);
            }
            let picked =
                repo.merge_trees(&repo.tree_of(parent)?, &repo.tree_of(&tip)?, &repo.tree_of(commit)?)?;
            if !picked.conflicts.is_empty() {
                return Ok(None);
            }
            let author = [("GIT_AUTHOR_NAME", name), ("GIT_AUTHOR_EMAIL", email), ("GIT_AUTHOR_DATE", date)];
            tip = self.commit_as(&picked.tree, &[&tip], &format!("{message}\n"), &author)?;
        }
        self.finish(&tip, tree).map(Some)
    }
}
