//! The worktree in which a project's hooks and checks run. It keeps its ignored files from one run
//! to the next, so that builds stay warm.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::ignored::DEPENDENCY_FOLDERS;
use crate::repo::{Repo, branch_ref, fields, nul_separated, path_from};
use crate::scan::{CheckoutOwner, Scan};
use crate::{Checkout, Fixable, MergeJob, copy, files, submodules, worktree};

/// This file in the checkout's git folder names the tree on which the set-up and the hooks have just run.
const PREPARED_FILE: &str = "bridgeview-prepared";
/// This file in the checkout's git folder lists the dependency folders that link to another checkout's.
const LINKED_DEPENDENCIES_FILE: &str = "bridgeview-borrowed";

const HOOK_BRANCHES: &str = "bridgeview/hooks";

pub(crate) struct CheckCheckout<'a> {
    job: &'a MergeJob,
    pub repo: Repo,
    /// The agent's checkout, whose sparse patterns and submodules this one gets.
    agent: Repo,
    user: Repo,
}

impl<'a> CheckCheckout<'a> {
    pub fn new(job: &'a MergeJob) -> Result<Self> {
        let folder =
            job.check_folder.parent().context("the folder for checks has no parent")?.canonicalize()?;
        let path = folder.join(job.check_folder.file_name().unwrap_or_default());
        Ok(Self {
            job,
            repo: Repo::new(path, &job.env),
            agent: job.checkout.repo(&job.env)?,
            user: job.checkout.user_repo(&job.env),
        })
    }

    /// Puts HEAD at `head`, and `tree` in the index and on disk. Then runs the set-up command.
    /// `start` is what `tree` is compared with to find the work's files.
    pub fn prepare(&self, head: &str, start: &str, tree: &str) -> Result<()> {
        if !(self.is_reusable()? && self.check_out(head, start, tree).is_ok()) {
            // A crash may have left the checkout incomplete, so it is recreated. A cancellation stops here,
            // so that the cached builds are not deleted.
            self.job.env.fail_if_cancelled()?;
            files::remove(&self.repo.path)?;
            worktree::unregister(&self.user, &self.repo.path)?;
            worktree::add(&self.agent, &self.repo.path, &["--detach", head])?;
            self.check_out(head, start, tree)?;
        }
        submodules::populate(&self.repo, &[self.agent.path.clone(), self.user.path.clone()])?;
        let settings = &self.job.checkout.settings;
        copy::copy_ignored(&self.user, &self.repo.path, &settings.copy)?;
        copy::copy_installed_hooks(&self.user, &self.repo.path)?;
        // It runs on the merged files, so the work may be what breaks it.
        settings
            .setup
            .as_ref()
            .map(|setup| self.repo.shell(setup))
            .transpose()
            .map(drop)
            .map_err(Fixable::mark)
    }

    fn is_reusable(&self) -> Result<bool> {
        let is_sparse = |repo: &Repo| anyhow::Ok(repo.config_flag("core.sparseCheckout")? == Some(true));
        Ok(Checkout::is_linked_worktree(&self.repo.path)
            && self.repo.common_folder().ok() == Some(self.user.common_folder()?)
            && is_sparse(&self.repo)? == is_sparse(&self.agent)?)
    }

    fn check_out(&self, head: &str, start: &str, tree: &str) -> Result<()> {
        let repo = self.repo.with_config(&["core.hooksPath=/dev/null"]);
        // The project's lock is held, so no git that took this lock is running.
        for name in [PREPARED_FILE, "index.lock"] {
            files::remove(&repo.git_path(name)?)?;
        }
        self.unlink_dependencies()?;
        worktree::link_git_crypt_keys(&self.agent, &repo)?;
        let patterns = [&self.agent, &repo].map(|repo| repo.git_path("info/sparse-checkout"));
        if let [Ok(from), Ok(to)] = patterns
            && from.exists()
            && to.exists()
        {
            fs::write(to, fs::read(from)?)?;
        }
        self.detach(head)?;
        repo.git(&["read-tree", "--reset", "-u", "--no-recurse-submodules", tree]).run()?;
        repo.git(&["clean", "--quiet", "--force", "--force", "-d"]).run()?;

        // The work may have files outside the sparse patterns.
        let changed = repo
            .compare(start, tree)?
            .into_iter()
            .filter(|change| change.new.exists() && !change.new.is_submodule());
        let missing = nul_separated(
            changed.map(|change| change.path).filter(|path| files::metadata(&repo.path, path).is_none()),
        );
        if !missing.is_empty() {
            repo.git(&["checkout-index", "--ignore-skip-worktree-bits", "-z", "--stdin"])
                .input(missing)
                .run()?;
        }
        Ok(())
    }

    /// Moves HEAD, and leaves the index and the files as they are.
    pub fn detach(&self, head: &str) -> Result<()> {
        self.repo
            .with_config(&["core.hooksPath=/dev/null"])
            .git(&["update-ref", "--no-deref", "HEAD", head])
            .run()
    }

    /// Runs hooks as they expect to run: with the project's tools installed, and on a branch. The branch's
    /// name ends in the base's name, from which a hook may take a ticket number.
    pub fn with_hook_environment<T>(
        &self,
        base: Option<&str>,
        head: &str,
        run: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let branch = branch_ref(&format!("{HOOK_BRANCHES}/{}", base.unwrap_or("detached")));
        let without_hooks = self.repo.uncancellable().with_config(&["core.hooksPath=/dev/null"]);
        for left_by_crash in
            without_hooks.git(&["for-each-ref", "--format=%(refname)", &branch_ref(HOOK_BRANCHES)]).lines()?
        {
            without_hooks.git(&["update-ref", "-d", &left_by_crash]).run()?;
        }
        without_hooks.git(&["update-ref", &branch, head]).run()?;
        without_hooks.git(&["symbolic-ref", "HEAD", &branch]).run()?;
        let result = self.link_dependencies().and_then(|()| run());
        let cleaned = without_hooks
            .git(&["update-ref", "--no-deref", "HEAD", head])
            .run()
            .and_then(|()| without_hooks.git(&["update-ref", "-d", &branch]).run())
            .and_then(|()| self.unlink_dependencies());
        result.and_then(|value| cleaned.map(|()| value))
    }

    /// A hook such as `npx lint-staged` needs packages. Where no set-up command has installed them, this
    /// links to the agent's packages, or else the user's. Git ignores a folder of links as it does the real
    /// folder.
    fn link_dependencies(&self) -> Result<()> {
        let record = self.repo.git_path(LINKED_DEPENDENCIES_FILE)?;
        let mut linked = Vec::<PathBuf>::new();
        for source in [&self.agent, &self.user].into_iter().filter(|source| source.path.join(".git").exists())
        {
            for path in Scan::new(source, CheckoutOwner::User)?.ignored {
                let is_dependency = DEPENDENCY_FOLDERS.iter().any(|name| path.ends_with(name));
                let folder = self.repo.path.join(&path);
                let is_free = folder.symlink_metadata().is_err()
                    && path
                        .parent()
                        .and_then(|parent| files::metadata(&self.repo.path, parent))
                        .is_some_and(|parent| parent.is_dir());
                let Some(entries) =
                    source.path.join(&path).read_dir().ok().filter(|_| is_dependency && is_free)
                else {
                    continue;
                };
                linked.push(path);
                fs::write(&record, nul_separated(&linked))?;
                fs::create_dir(&folder)?;
                for entry in entries {
                    let entry = entry?;
                    std::os::unix::fs::symlink(entry.path(), folder.join(entry.file_name()))?;
                }
            }
        }
        Ok(())
    }

    fn unlink_dependencies(&self) -> Result<()> {
        let record = self.repo.uncancellable().git_path(LINKED_DEPENDENCIES_FILE)?;
        for path in fields(&files::read_or_empty(&record)?).map(path_from) {
            if !files::is_obstructed(&self.repo.path, &path) {
                files::remove(&self.repo.path.join(path))?;
            }
        }
        Ok(files::remove(&record)?)
    }

    /// Records the prepared tree, so that the next check does not run the set-up command again.
    pub fn mark_prepared(&self, tree: &str) -> Result<()> {
        Ok(fs::write(self.repo.git_path(PREPARED_FILE)?, tree)?)
    }

    /// Returns the end of the check's output.
    pub fn run_check(&self, command: &str, onto: Option<&str>, commit: &str) -> Result<String> {
        let tree = self.agent.tree_of(commit)?;
        if self.take_prepared_tree()? == tree.as_bytes() {
            self.detach(commit)?;
        } else {
            self.prepare(commit, onto.unwrap_or(commit), &tree)?;
        }
        self.repo.shell(command).map_err(Fixable::mark)
    }

    fn take_prepared_tree(&self) -> Result<Vec<u8>> {
        let Some(checkout) = Checkout::around(&self.repo.path).filter(|found| found.top == self.repo.path)
        else {
            return Ok(Vec::new());
        };
        let file: &Path = &checkout.git_folder.join(PREPARED_FILE);
        let tree = files::read_or_empty(file)?;
        files::remove(file)?;
        Ok(tree)
    }
}
