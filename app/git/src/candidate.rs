//! Builds the commit that an approval would merge or push, outside every checkout.

use anyhow::{Context, Result, anyhow, bail, ensure};
use bridgeview_store::Candidate;

use crate::agent_checkout::Work;
use crate::base::STACK_REF;
use crate::files::{display, listed};
use crate::generated::Generated;
use crate::merge_job::Target;
use crate::pull_request_target::RemoteStart;
use crate::repo::Repo;
use crate::{Changes, Fixable, MergeJob, copy};

#[derive(Clone, Copy)]
pub(crate) struct CandidateOptions {
    /// The commit is built only for the check. It is not signed, and no remote is contacted.
    pub is_trial: bool,
    pub runs_hooks: bool,
}

impl MergeJob {
    /// None if there is nothing to commit.
    pub(crate) fn candidate(
        &self,
        reviewed: Work,
        changes: &Changes,
        include: &[String],
        options: CandidateOptions,
    ) -> Result<Option<Candidate>> {
        self.ensure_mergeable(&reviewed, changes).map_err(Fixable::mark)?;
        let is_empty = changes.files.iter().all(|file| file.doubtful && !include.contains(&file.path));
        // A merge of the base has an empty diff, and still has to reach the pull request.
        let adds_to_pull_request =
            self.checkout.settings.opens_pull_request && self.checkout.has_pull_request();
        if is_empty && (options.is_trial || !adds_to_pull_request) {
            return Ok(None);
        }
        let work =
            if self.checkout.worktree.is_some() { reviewed } else { self.store_shared(&reviewed, include)? };
        let repo = work.repo();
        let Target { tip: onto, name } = self.target(&work, options)?;
        let onto = onto.as_deref();
        let onto_tree = repo.tree_or_empty(onto)?;

        let remote_tip = onto.filter(|_| self.checkout.settings.opens_pull_request);
        let RemoteStart { tree: start, merged_base } = match remote_tip {
            Some(onto) => self.start_on_remote(&work, onto)?,
            None => RemoteStart { tree: work.fork.tree.clone(), merged_base: None },
        };
        let merged = repo.merge_trees(&start, &onto_tree, &work.tree)?;
        if !merged.conflicts.is_empty() {
            let advice = match self.checkout.settings.opens_pull_request {
                true => "If it builds on commits that are not pushed, push those first. Otherwise commit it",
                false => "Commit it",
            };
            return Err(Fixable::mark(anyhow!(
                "the work conflicts with {name} in {}.\n{advice}, merge {name} into its branch, and resolve the conflicts",
                listed(&merged.conflicts)
            )));
        }

        ensure_filters_unchanged(&work, &merged.tree, &name).map_err(Fixable::mark)?;
        let messages = self.messages(changes);
        let mut builder = CommitBuilder {
            work: &work,
            generated: Generated::load(repo)?,
            is_trial: options.is_trial,
            message: messages[0].clone(),
        };
        let mut candidate = Candidate { onto: onto.unwrap_or_default().into(), ..Candidate::default() };
        if let Some(onto) = remote_tip.filter(|_| !options.is_trial) {
            candidate.has_unreviewed_commits = self.has_unreviewed_commits(&work, onto, &merged.tree)?;
        }
        let history = self.checkout.commits_to_keep(&work)?;
        if merged.tree == onto_tree && merged_base.is_none() {
            candidate.commit = candidate.onto.clone();
            candidate.own = builder.work_commit(&history)?;
            return Ok(Some(candidate));
        }
        if options.runs_hooks {
            builder.message = self.run_commit_hooks(&work, onto, &merged.tree, &messages)?;
        }
        candidate.paths =
            repo.compare(&onto_tree, &merged.tree)?.iter().map(|change| display(&change.path)).collect();
        let kept = onto
            .filter(|_| !history.is_empty() && merged_base.is_none())
            .map(|onto| builder.keep_commits(&history, onto, &merged.tree));
        let kept = kept.transpose()?.flatten();
        candidate.is_squashed = kept.is_none() && !history.is_empty();
        let parents = Vec::from_iter(onto.into_iter().chain(merged_base.as_deref()));
        candidate.commit = kept.map_or_else(|| builder.commit(&merged.tree, &parents), Ok)?;
        candidate.own = match work.fork.parents() == onto.as_slice() {
            true => candidate.commit.clone(),
            false => builder.work_commit(&history)?,
        };
        Ok(Some(candidate))
    }

    /// The usual message, and then those to try if the `commit-msg` hook refuses it.
    fn messages(&self, changes: &Changes) -> Vec<String> {
        let Self { subject, summary, .. } = self;
        let mut messages = vec![format!("{subject}\n\n{summary}")];
        if self.has_users_message {
            return vec![format!("{}\n", messages[0].trim())];
        }
        if let Some((id, title)) =
            self.task.as_ref().and_then(|id| Some((id, subject.strip_prefix(&format!("{id}: "))?)))
        {
            let as_task = |message: String| format!("{}\n\nTask: {id}", message.trim());
            messages.push(as_task(format!("{title}\n\n{summary}")));
            messages.extend((!summary.is_empty()).then(|| as_task(summary.clone())));
        } else {
            messages.extend((!summary.is_empty()).then(|| summary.clone()));
        }
        messages.extend(changes.commits.last().map(|commit| commit.message.clone()));
        messages.iter().map(|message| format!("{}\n", message.trim())).collect()
    }

    fn target(&self, work: &Work, options: CandidateOptions) -> Result<Target> {
        let base = || match &self.checkout.worktree {
            Some(worktree) => work.base.as_ref().with_context(|| {
                format!(
                    "its base, {}, is gone; choose the branch to merge into, as with `complete --onto`",
                    worktree.base
                )
            }),
            None => work.base.as_ref().context("a pull request needs a base; check out a branch"),
        };
        if options.is_trial
            && let Some(onto) = self.checkout.stack_target(work.repo(), &work.fork.commits)?
        {
            return Ok(Target { tip: Some(onto), name: STACK_REF.into() });
        }
        match (self.checkout.settings.opens_pull_request, &self.checkout.worktree) {
            (true, _) => self.remote_target(base()?, !options.is_trial),
            (false, Some(_)) => {
                let tip = work.repo().tip(base()?)?;
                Ok(Target { tip: self.on_top_of.clone().or(Some(tip)), name: base()?.clone() })
            }
            (false, None) => Ok(Target { tip: work.head.clone(), name: "HEAD".into() }),
        }
    }

    /// Reads the approved files of a shared checkout again, this time into the repository.
    fn store_shared(&self, reviewed: &Work, include: &[String]) -> Result<Work> {
        let work = self.checkout.shared_work(&self.checkout.repo(&self.env)?, Some(include))?;
        let approved =
            reviewed.repo().undo(&reviewed.fork.tree, &reviewed.snapshot.outer.tree, |change| {
                reviewed.doubtful.contains(&change.path) && !include.contains(&display(&change.path))
            })?;
        let cli_trees =
            |work: &Work| Vec::from_iter(work.cli_worktrees.iter().map(|it| it.snapshot.outer.tree.clone()));
        ensure!(
            work.snapshot.outer.tree == approved
                && work.head == reviewed.head
                && cli_trees(&work) == cli_trees(reviewed),
            "its files have changed since they were approved; review them again"
        );
        Ok(work)
    }

    fn ensure_mergeable(&self, work: &Work, changes: &Changes) -> Result<()> {
        ensure!(
            changes.files.is_empty() && self.checkout.worktree.is_none()
                || !work.repo().is_mid_operation()?,
            "a merge, rebase or cherry-pick is under way in its checkout.\nFinish or abort it first"
        );
        let snapshots =
            || [&work.snapshot].into_iter().chain(work.cli_worktrees.iter().map(|it| &it.snapshot));
        let unsaved = listed(snapshots().flat_map(|snapshot| snapshot.unsaved_repositories()));
        ensure!(
            unsaved.is_empty(),
            "{unsaved} is a repository of its own, with uncommitted files, a stash or unpushed commits.\nCommit and push them there. If it is not meant to be a submodule, remove its .git to make its files part of this one"
        );
        if let Some(worktree) = work.cli_worktrees.iter().find(|worktree| worktree.has_conflict) {
            bail!(
                "the work in the worktree {} conflicts with the rest.\nCommit it there, merge its branch, and resolve the conflicts; or remove that worktree",
                worktree.path().display()
            );
        }
        if self.checkout.worktree.is_none() {
            return Ok(());
        }
        let merged = work.repo().compare(&work.fork.tree, &work.tree)?;
        for change in merged.iter().filter(|change| change.new.is_submodule()) {
            let mut is_checked_out = false;
            for part in
                snapshots().flat_map(|snapshot| &snapshot.inner).filter(|part| part.path == change.path)
            {
                is_checked_out |= part.repo.resolve("HEAD")?.as_ref() == Some(&change.new.id);
            }
            ensure!(
                is_checked_out,
                "the submodule {} moves to {:.7}, which may exist nowhere else.\nPush that commit, and check it out with `git submodule update --init`",
                change.path.display(),
                change.new.id
            );
        }
        let in_history =
            changes.commits.iter().flat_map(|commit| &commit.files).map(|file| file.exact_path.clone());
        let paths = merged.into_iter().map(|change| change.path).chain(in_history);
        let copied =
            copy::filter_copied(&self.checkout.user_repo(&self.env), &self.checkout.settings.copy, paths)?;
        ensure!(
            copied.is_empty(),
            "{} was copied into the worktree, and must not be committed.\nHave git ignore it again, and take it out of any commit",
            listed(&copied)
        );
        Ok(())
    }
}

/// The base may have begun to encrypt a path, or to keep it in LFS, since the agent's file was stored.
fn ensure_filters_unchanged(work: &Work, merged: &str, base: &str) -> Result<()> {
    let repo = work.repo();
    if !repo.compare(&work.tree, merged)?.iter().any(|change| change.path.ends_with(".gitattributes")) {
        return Ok(());
    }
    let mut changes = repo.compare(&work.fork.tree, &work.tree)?;
    changes.retain(|change| change.new.is_file());
    let filters = |tree: &str| {
        let index = repo.with_scratch_index(None)?;
        index.git(&["read-tree", tree]).run()?;
        index.attribute(&["--cached", "filter"], changes.iter().map(|change| change.path.as_path()))
    };
    let pairs = filters(&work.tree)?.into_iter().zip(filters(merged)?);
    let unfiltered = listed(
        changes.iter().zip(pairs).filter(|(_, (old, new))| old != new).map(|(change, _)| &change.path),
    );
    ensure!(
        unfiltered.is_empty(),
        "{base} now has another filter for {unfiltered}.\nMerge {base} into its branch, and run `git add --renormalize .`"
    );
    Ok(())
}

struct CommitBuilder<'a> {
    work: &'a Work,
    generated: Generated,
    is_trial: bool,
    message: String,
}

impl CommitBuilder<'_> {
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

    /// Returns `tip` if its tree is `tree`, and otherwise a new commit of `tree` on top of it.
    fn finish(&self, tip: &str, tree: &str) -> Result<String> {
        if self.repo().tree_of(tip)? == tree { Ok(tip.into()) } else { self.commit(tree, &[tip]) }
    }

    /// A commit of only the agent's work, on top of where that work began. A session that continues starts
    /// from this commit.
    fn work_commit(&self, history: &[String]) -> Result<String> {
        let parents = history.last().map_or(self.work.fork.parents(), |head| vec![head]);
        self.repo().draft_commit(&self.work.tree, &parents, &self.message)
    }

    /// Puts the agent's commits on `onto`, ending in `tree`. None if that would need commits that the review
    /// did not show.
    fn keep_commits(&self, history: &[String], onto: &str, tree: &str) -> Result<Option<String>> {
        let Some(head) = history.last() else { return Ok(None) };
        let mut is_unchanged = true;
        for fork in &self.work.fork.commits {
            // The agent has squashed the fork commit into one of its own.
            if !self.repo().contains(head, fork)? {
                return Ok(None);
            }
            is_unchanged &= self.repo().contains(onto, fork)?;
        }
        for commit in history {
            is_unchanged &= self.without_generated(commit)? == self.repo().tree_of(commit)?;
        }
        if !is_unchanged {
            return self.replay(history, onto, tree);
        }
        let own = self.finish(head, &self.work.tree)?;
        if self.repo().contains(&own, onto)? {
            Ok(Some(own))
        } else {
            self.commit(tree, &[onto, &own]).map(Some)
        }
    }

    fn without_generated(&self, commit: &str) -> Result<String> {
        let tree = self.repo().tree_of(commit)?;
        self.repo().undo(&self.work.fork.tree, &tree, |change| self.generated.has(&change.path, &change.new))
    }

    fn replay(&self, history: &[String], onto: &str, tree: &str) -> Result<Option<String>> {
        let repo = self.repo();
        let mut tip = onto.to_owned();
        for commit in history {
            let Some(original) = repo.read_commit(commit)? else { return Ok(None) };
            let picked = repo.merge_trees(
                &self.without_generated(&original.parent)?,
                &repo.tree_of(&tip)?,
                &self.without_generated(commit)?,
            )?;
            if !picked.conflicts.is_empty() {
                return Ok(None);
            }
            tip = self.commit_as(&picked.tree, &[&tip], &original.message, &original.author())?;
        }
        self.finish(&tip, tree).map(Some)
    }
}
