//! Runs the repository's commit hooks on work that is staged in the check checkout.

use std::collections::BTreeSet;
use std::fmt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};

use crate::agent_checkout::Work;
use crate::check_checkout::CheckCheckout;
use crate::process::with_output;
use crate::repo::{Call, Repo};
use crate::scan::{CheckoutOwner, Scan};
use crate::{Fixable, MergeJob, files};

const COMMIT_HOOKS: [&str; 3] = ["pre-commit", "prepare-commit-msg", "commit-msg"];
/// This file in the agent's folder names the work's tree after the last successful run of the hooks.
const HOOK_RESULT_FILE: &str = "hook-result";

/// The hooks changed files, and the agent's checkout now has those changes.
#[derive(Debug)]
pub(crate) struct HooksChangedFiles(String);

impl fmt::Display for HooksChangedFiles {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for HooksChangedFiles {}

impl Repo {
    /// Does nothing if the repository has no such hook.
    pub(crate) fn hook(&self, name: &str) -> Call<'_> {
        self.git(&["hook", "run", "--ignore-missing", name, "--"])
            .runs_hooks()
            .named(format!("the {name} hook"))
    }

    /// Whether a checkout of this repository may have any of these hooks.
    pub(crate) fn may_have_hooks(&self, names: &[&str]) -> Result<bool> {
        let folder = self.git_path("hooks")?;
        let is_installed = |name: &&str| {
            folder.join(name).metadata().is_ok_and(|file| file.permissions().mode() & 0o111 != 0)
        };
        let configured = self.git(&["config", "--type=path", "core.hooksPath"]).optional()?;
        // A relative hooks folder is part of the tree, so the work may add a hook to it.
        Ok(names.iter().any(is_installed)
            || configured.is_some_and(|folder| Path::new(&folder).is_relative())
            || self.git(&["config", "--get-regexp", r"^hook\..*\.event$"]).optional()?.is_some())
    }
}

/// The result of running the commit hooks.
struct HookRun {
    /// The commit message, or the reason that the hooks rejected the commit.
    message: Result<String>,
    tree: String,
}

impl MergeJob {
    /// Runs the hooks for a commit of `tree` on `onto`. Returns the first of `messages` that they accept,
    /// with their edits to it.
    pub(crate) fn run_commit_hooks(
        &self,
        work: &Work,
        onto: Option<&str>,
        tree: &str,
        messages: &[String],
    ) -> Result<String> {
        if !self.checkout.user_repo(&self.env).may_have_hooks(&COMMIT_HOOKS)? {
            return Ok(messages[0].clone());
        }
        let repo = work.repo();
        let head = onto.map_or_else(
            || repo.draft_commit(&repo.tree_or_empty(None)?, &[], "start"),
            |onto| Ok(onto.into()),
        )?;
        let checkout = CheckCheckout::new(self)?;
        checkout.prepare(&head, &head, tree)?;
        let run = checkout.with_hook_environment(work.base.as_deref(), &head, || {
            run_staged(&checkout.repo, &head, tree, messages)
        })?;

        // A hook that stamps a time or a version changes files in every run. Its first result was reviewed.
        let result_file = self.checkout.state.join(HOOK_RESULT_FILE);
        let is_reviewed_result =
            run.message.is_ok() && files::read_or_empty(&result_file)? == work.tree.as_bytes();
        if run.tree == tree || is_reviewed_result {
            if run.tree == tree && run.message.is_ok() && self.checkout.settings.check.is_some() {
                checkout.mark_prepared(tree)?;
            }
            return run.message.map_err(Fixable::mark);
        }

        let changed = files::listed(repo.compare(tree, &run.tree)?.iter().map(|change| &change.path));
        let refusal = run.message.as_ref().err().map(|error| format!("{error:#}")).unwrap_or_default();
        let rewritten = repo.merge_trees(tree, &work.tree, &run.tree)?;
        let write_back = || {
            anyhow::ensure!(
                rewritten.conflicts.is_empty(),
                "the base has changed the same lines; merge it into the work"
            );
            work.apply_cli_worktrees()?;
            // In a shared checkout, a file that differs from the work's version holds the user's changes.
            let mut replaced = repo.compare(&work.tree, &rewritten.tree)?;
            replaced.retain(|change| change.old.is_file() && self.checkout.worktree.is_none());
            let expected = replaced.iter().map(|change| (change.path.as_path(), &change.old));
            let unchanged = repo.files_matching(&repo.edit_tree(&repo.tree_or_empty(None)?, expected)?)?;
            let in_use = files::listed(
                replaced.iter().map(|change| &change.path).filter(|path| !unchanged.contains(*path)),
            );
            anyhow::ensure!(in_use.is_empty(), "{in_use} has other changes that are not committed");
            repo.apply_difference(&work.tree, &rewritten.tree)
        };
        write_back().with_context(|| {
            with_output(
                &format!("the commit hooks change {changed}, and the agent's files cannot take that"),
                &refusal,
            )
        })?;
        if run.message.is_ok() {
            std::fs::write(result_file, &rewritten.tree)?;
        }
        Err(HooksChangedFiles(with_output(
            &format!("the commit hooks changed {changed}; review the result, then approve it"),
            &refusal,
        ))
        .into())
    }
}

/// Runs the hooks one by one, since `git commit` would also run `post-commit`, which may publish
/// work that nobody has approved.
fn run_staged(repo: &Repo, head: &str, tree: &str, messages: &[String]) -> Result<HookRun> {
    let on_disk = || Scan::new(repo, CheckoutOwner::Agent)?.tree(tree, |_| true);
    let before = on_disk()?;
    let index = repo.git_path("index")?;
    // If no identity is configured, the commit itself reports that later.
    let author = repo.git(&["var", "GIT_AUTHOR_IDENT"]).text().unwrap_or_default();
    let mut variables = vec![("GIT_EDITOR", ":")];
    if let Some((name, (email, _))) =
        author.split_once(" <").and_then(|(name, rest)| Some((name, rest.split_once('>')?)))
    {
        variables.extend([("GIT_AUTHOR_NAME", name), ("GIT_AUTHOR_EMAIL", email)]);
    }
    let hook = |name: &str| {
        repo.hook(name).variables(variables.iter().copied()).variables([("GIT_INDEX_FILE", &index)])
    };
    // A killed hook may have left its files half written, so that error ends the run.
    let message = match hook("pre-commit").refusal()? {
        Some(refusal) => Err(refusal),
        None => first_accepted(repo, messages, hook)?,
    };

    // `git add -A` in a hook also stages what the set-up made.
    let set_up_changes = repo.compare(tree, &before)?;
    let staged = repo.undo(tree, &repo.write_tree()?, |change| {
        set_up_changes.iter().any(|made| (&made.path, &made.new) == (&change.path, &change.new))
    })?;
    // Some hooks leave their changes unstaged. Those changes are kept only for files that the work changes.
    let work_paths = BTreeSet::from_iter(repo.compare(head, tree)?.into_iter().map(|change| change.path));
    let mut edited = repo.compare(&before, &on_disk()?)?;
    edited.retain(|change| work_paths.contains(&change.path));
    let tree = repo.edit_tree(&staged, edited.iter().map(|change| (change.path.as_path(), &change.new)))?;
    Ok(HookRun { message, tree })
}

/// The inner error is the hooks' refusal of the first message, if they refuse all.
fn first_accepted<'a>(
    repo: &Repo,
    messages: &[String],
    hook: impl Fn(&str) -> Call<'a>,
) -> Result<Result<String>> {
    let file = repo.git_path("COMMIT_EDITMSG")?;
    let mut refusals = Vec::new();
    for message in messages {
        std::fs::write(&file, message)?;
        let mut refusal = hook("prepare-commit-msg").arg(&file).arg("message").refusal()?;
        if refusal.is_none() {
            refusal = hook("commit-msg").arg(&file).refusal()?;
        }
        match refusal {
            Some(refusal) => refusals.push(refusal),
            None => return Ok(Ok(repo.git(&["stripspace"]).input(std::fs::read(file)?).text()? + "\n")),
        }
    }
    Ok(Err(anyhow::anyhow!(
        "{}\nThe subject was {:?}. Edit the commit message, as with `complete --message`, or begin the review summary with a line that the hook accepts",
        refusals[0],
        messages[0].lines().next().unwrap_or_default()
    )))
}
