//! Builds an agent's work on the unmerged work of other agents, and rebases it when that changes.
//!
//! One draft commit holds the base with all of that work. It is the worktree's fork commit, so the agent's diff
//! and its merge have only its own change.

use std::path::Path;

use anyhow::{Context, Result};
use bridgeview_store::TrialCommit;

use crate::base::{STACK_MESSAGE, STACK_REF, find_base, merge_bases};
use crate::repo::Repo;
use crate::{AgentCheckout, Env, main_checkout};

/// `changes` are applied in order. None if they conflict with each other or with `tip`.
fn combined_tree(repo: &Repo, tip: &str, changes: &[TrialCommit]) -> Result<Option<String>> {
    let mut tree = repo.tree_of(tip)?;
    for TrialCommit { onto, commit } in changes {
        let merged = repo.merge_trees(&repo.tree_of(onto)?, &tree, &repo.tree_of(commit)?)?;
        if !merged.conflicts.is_empty() {
            return Ok(None);
        }
        tree = merged.tree;
    }
    Ok(Some(tree))
}

/// The commit for a new worktree to start from. None if the changes conflict.
pub fn stack_commit(
    project: &Path,
    base: &str,
    changes: &[TrialCommit],
    env: &Env,
) -> Result<Option<String>> {
    let repo = Repo::new(main_checkout(project), env);
    let tip = repo.tip(base)?;
    combined_tree(&repo, &tip, changes)?
        .map(|tree| repo.draft_commit(&tree, &[&tip], STACK_MESSAGE))
        .transpose()
}

impl AgentCheckout {
    /// Moves the work onto the base with `changes` applied, and returns the new fork commit. If the work
    /// conflicts with them, no file changes, and the next trial merge reports the conflict.
    ///
    /// After a crash the diff shows too much, until this has run again.
    pub fn restack(&self, changes: &[TrialCommit], env: &Env) -> Result<Option<String>> {
        let work = self.work(env)?;
        let repo = work.repo();
        let tip = repo.tip(work.base.as_ref().context("its base is gone")?)?;
        let tree = combined_tree(repo, &tip, changes)?
            .context("the work that it is built on conflicts with other unmerged work, or with the base")?;
        // With the old fork as a parent, `git merge` of this commit brings exactly what has changed.
        let mut parents = work.fork.parents();
        parents.extend((!parents.contains(&tip.as_str())).then_some(tip.as_str()));
        let onto = repo.draft_commit(&tree, &parents, STACK_MESSAGE)?;
        repo.git(&["update-ref", STACK_REF, &onto]).run()?;

        let merged = repo.merge_trees(&work.fork.tree, &tree, &work.tree)?;
        let is_on_own_branch = repo.branch()?.as_ref() == Some(&self.branch) && !repo.is_mid_operation()?;
        if !merged.conflicts.is_empty() || !is_on_own_branch {
            return Ok(None);
        }
        let old_head = repo.head()?;
        let head = replay(repo, &old_head, &work.fork.commits, &onto)?;
        // Resetting the whole index would lose the ignored files that the agent has added to it.
        let paths = Vec::from_iter(repo.compare(&old_head, &head)?.into_iter().map(|change| change.path));
        self.repo(env)?.reset_entries(&head, &paths)?;
        let moved = work.apply_cli_worktrees().and_then(|_| repo.apply_difference(&work.tree, &merged.tree));
        moved.or_else(|error| self.repo(env)?.unstage(&paths).and(Err(error)))?;
        // HEAD moves last, so that a run after a crash still finds all that is left to do.
        repo.git(&["update-ref", "-m", "rebased by Bridgeview", "HEAD", &head, &old_head]).run()?;
        Ok(Some(onto))
    }

    /// The commit that a trial merge goes on top of in place of the base, if there is one.
    pub(crate) fn stack_target(&self, repo: &Repo, fork: &[String]) -> Result<Option<String>> {
        let Some(has_parents) = self.stacked.map(|stacked| stacked.has_parents) else { return Ok(None) };
        Ok(match repo.resolve(STACK_REF)? {
            // A rebase that conflicted is still to be done.
            Some(onto) if has_parents || !repo.contains("HEAD", &onto)? => Some(onto),
            _ => fork.first().filter(|_| has_parents).cloned(),
        })
    }

    /// Returns the fork commit with which the work that the agent was built on is part of its diff.
    pub fn absorb_stack(&self, env: &Env) -> Result<String> {
        let repo = self.repo(env)?;
        let worktree = self.worktree.as_ref().context("it has no worktree")?;
        let base = find_base(&self.user_repo(env), worktree)?.context("its base is gone")?;
        let fork = merge_bases(&repo, &repo.head()?, &[repo.tip(&base)?])?.pop();
        repo.git(&["update-ref", "-d", STACK_REF]).run()?;
        fork.with_context(|| format!("it has no commit in common with {base}"))
    }
}

/// Copies the agent's commits onto `onto`. If one of them does not apply, all become uncommitted changes.
fn replay(repo: &Repo, head: &str, fork: &[String], onto: &str) -> Result<String> {
    let mut tip = onto.to_owned();
    for commit in repo.git(&["rev-list", "--reverse", "--topo-order", head, "--not"]).args(fork).lines()? {
        let Some(original) = repo.read_commit(&commit)? else { return Ok(onto.into()) };
        let [before, after] = [&original.parent, &commit].map(|commit| repo.tree_of(commit));
        let picked = repo.merge_trees(&before?, &repo.tree_of(&tip)?, &after?)?;
        if !picked.conflicts.is_empty() {
            return Ok(onto.into());
        }
        tip = repo.commit(&picked.tree, &[&tip], &original.message, &original.author())?;
    }
    Ok(tip)
}
