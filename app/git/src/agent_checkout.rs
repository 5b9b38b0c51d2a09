//! An agent's checkout, and its changes there as git trees.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bridgeview_store::review::Revision;
use bridgeview_store::{FollowedPullRequest, Worktree};

use crate::base::{Fork, find_base};
use crate::cli_worktrees::{CliWorktree, merge_cli_worktrees};
use crate::generated::Generated;
use crate::repo::Repo;
use crate::scan::{CheckoutOwner, Scan};
use crate::snapshot::{Part, Snapshot};
use crate::{Checkout, Env, copy, files, main_checkout};

/// The project's `[workflow]`.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub setup: Option<String>,
    pub teardown: Option<String>,
    pub branch_prefix: String,
    pub copy: Vec<String>,
    pub check: Option<String>,
    pub keeps_commits: bool,
    pub opens_pull_request: bool,
}

#[derive(Clone, Debug, Default)]
pub struct AgentCheckout {
    pub project: PathBuf,
    /// The root of the agent's checkout. None outside a repository.
    pub top: Option<PathBuf>,
    /// None if the agent shares a checkout with the user.
    pub worktree: Option<Worktree>,
    /// The worktree's branch, or the branch name for a pull request from a shared checkout.
    pub branch: String,
    /// The worktrees that the agent's CLI reports it has created or entered.
    pub cli_worktrees: Vec<PathBuf>,
    pub settings: Settings,
    pub stacked: Option<Stacked>,
    /// The open pull request that the work goes into.
    pub pull_request: Option<FollowedPullRequest>,
    /// A folder for records about this agent.
    pub state: PathBuf,
    /// The folder that receives the files that git does not have when the worktree is removed.
    pub trash: PathBuf,
    /// Every process of this agent or of its page has an environment entry that starts with one of these.
    pub process_markers: Vec<String>,
    /// The files that this agent's tools have changed, and those that other agents' tools have changed. The
    /// paths are absolute.
    pub edited: BTreeSet<PathBuf>,
    pub edited_by_others: BTreeSet<PathBuf>,
    pub declared: Vec<String>,
    /// Another live pane has its working directory in the worktree.
    pub has_other_panes: bool,
}

/// An agent's work at one moment.
pub(crate) struct Work {
    /// The branch that the work merges into. None if that is unclear.
    pub base: Option<String>,
    pub head: Option<String>,
    pub fork: Fork,
    pub snapshot: Snapshot,
    pub cli_worktrees: Vec<CliWorktree>,
    /// The combined work of the agent's checkout and its CLI's worktrees.
    pub tree: String,
    /// In a shared checkout, the changed files that may be somebody else's, and those that are attributed to
    /// another agent.
    pub doubtful: Vec<PathBuf>,
    pub changed_by_others: Vec<PathBuf>,
}

impl Work {
    /// Only this `Repo` can read the work's trees, because their objects may be in a temporary folder.
    pub fn repo(&self) -> &Repo {
        &self.snapshot.outer.repo
    }

    /// The changes that are the agent's for certain.
    pub fn revision(&self) -> Result<Revision> {
        let fork = self.fork.tree.clone();
        let tree = match self.doubtful.is_empty() {
            true => self.tree.clone(),
            false => self.repo().undo(&fork, &self.tree, |change| self.doubtful.contains(&change.path))?,
        };
        Ok(Revision { fork, tree })
    }

    /// Writes the work of the CLI's worktrees into the agent's own checkout, for a step that
    /// changes files there. The work's tree stays the same.
    pub fn apply_cli_worktrees(&self) -> Result<()> {
        self.repo().apply_difference(&self.snapshot.outer.tree, &self.tree)?;
        self.mark_cli_worktrees_applied()
    }

    /// From now on only newer changes in those worktrees are work to merge.
    pub fn mark_cli_worktrees_applied(&self) -> Result<()> {
        self.cli_worktrees
            .iter()
            .filter(|worktree| !worktree.has_conflict)
            .try_for_each(CliWorktree::mark_applied)
    }
}

/// Work that was started on other unmerged work.
#[derive(Clone, Copy, Debug)]
pub struct Stacked {
    /// Some of that is still unmerged.
    pub has_parents: bool,
}

impl AgentCheckout {
    pub(crate) fn repo(&self, env: &Env) -> Result<Repo> {
        ensure!(self.project.is_dir(), "the folder {} is gone", self.project.display());
        let top = self.top.as_ref().context("its folder is in no repository, or is gone")?;
        if let Some(worktree) = &self.worktree {
            ensure!(worktree.exists, "its worktree has been removed; resume the agent to get one again");
            ensure!(top.is_dir(), "the folder {} is gone", top.display());
            // Git would otherwise use whichever repository is around the folder.
            ensure!(
                Checkout::is_linked_worktree(top),
                "{} is no longer a worktree of the project",
                top.display()
            );
        }
        Ok(Repo::new(top, env))
    }

    pub(crate) fn is_on_users_branch(&self) -> bool {
        self.worktree.as_ref().is_some_and(|worktree| worktree.is_users_branch)
    }

    /// Names a branch of the agent's own as its branch. The caller has to check that out.
    pub(crate) fn leave_users_branch(&mut self) {
        if let Some(worktree) = &mut self.worktree {
            self.branch = format!("{}{}", self.settings.branch_prefix, worktree.folder_name());
            worktree.branch.clone_from(&self.branch);
            worktree.is_users_branch = false;
        }
    }

    /// The user's checkout, whose hooks and ignored files apply.
    pub(crate) fn user_repo(&self, env: &Env) -> Repo {
        let origin =
            self.worktree.as_ref().map(|worktree| Path::new(&worktree.origin)).or(self.top.as_deref());
        Repo::new(user_checkout(&self.project, origin), env)
    }

    pub(crate) fn work(&self, env: &Env) -> Result<Work> {
        self.work_in(self.repo(env)?)
    }

    /// A worktree's new objects are written to wherever `repo` writes.
    pub(crate) fn work_in(&self, repo: Repo) -> Result<Work> {
        let env = &repo.env;
        let Some(worktree) = &self.worktree else {
            return self.shared_work(&repo.with_scratch_objects()?, None);
        };
        let base = find_base(&self.user_repo(env), worktree)?;
        let fork = Fork::find(&repo, worktree, base.as_deref(), &repo.head()?)?;
        self.worktree_work(&repo, base, fork)
    }

    /// The changes in the agent's worktree since the commit `approved`.
    pub(crate) fn work_since(&self, approved: &str, env: &Env) -> Result<Work> {
        let repo = self.repo(env)?;
        let base = self.worktree.as_ref().map(|worktree| worktree.base.clone());
        self.worktree_work(&repo, base, Fork::at(&repo, Some(approved.into()))?)
    }

    /// Returns the tree of `own` with the work of the CLI's worktrees merged in.
    pub(crate) fn add_cli_worktrees(
        &self,
        own: &Part,
        head: Option<&str>,
    ) -> Result<(String, Vec<CliWorktree>)> {
        merge_cli_worktrees(own, head, |path| {
            self.cli_worktrees.iter().any(|reported| reported == path)
                || (self.worktree.is_some() && path.starts_with(&own.repo.path))
        })
    }

    fn worktree_work(&self, repo: &Repo, base: Option<String>, fork: Fork) -> Result<Work> {
        let generated = Generated::load(repo)?;
        let mut snapshot = Snapshot::of_worktree(repo, &fork.tree, &generated)?;
        // A copied file would appear in the diff if the agent stopped git from ignoring it.
        if !self.settings.copy.is_empty() {
            let user = self.user_repo(&repo.env);
            let changes = repo.compare(&fork.tree, &snapshot.outer.tree)?;
            let mut copied = copy::filter_copied(
                &user,
                &self.settings.copy,
                changes.into_iter().map(|change| change.path),
            )?;
            copied.retain(|path| {
                let copy = repo.path.join(path);
                generated.predates_agent(&copy) || files::is_same(&user.path.join(path), &copy)
            });
            snapshot.outer.tree =
                repo.undo(&fork.tree, &snapshot.outer.tree, |change| copied.contains(&change.path))?;
        }
        let head = repo.resolve("HEAD")?;
        let (tree, cli_worktrees) = self.add_cli_worktrees(&snapshot.outer, head.as_deref())?;
        Ok(Work {
            base,
            head,
            fork,
            snapshot,
            cli_worktrees,
            tree,
            doubtful: Vec::new(),
            changed_by_others: Vec::new(),
        })
    }

    /// Returns the changed files in the worktree, and the fork commit to store. This is cheap enough to call
    /// while the agent works.
    pub fn changed_paths(&self, env: &Env) -> Result<(Vec<String>, Option<String>)> {
        let repo = self.repo(env)?;
        let worktree = self.worktree.as_ref().context("it has no worktree")?;
        let base = find_base(&self.user_repo(env), worktree)?;
        let fork = Fork::find(&repo, worktree, base.as_deref(), &repo.head()?)?;
        let generated = Generated::load(&repo)?;
        let untouched = BTreeSet::from_iter(
            generated.paths().filter(|path| generated.predates_agent(&repo.path.join(path))),
        );
        let paths = Scan::new(&repo, CheckoutOwner::Agent)?.changed_paths(&fork.tree)?;
        Ok((
            paths.iter().filter(|path| !untouched.contains(*path)).map(files::display).collect(),
            fork.to_store,
        ))
    }
}

/// The project's own checkout. In a bare repository it is the one that the agent was started from.
pub(crate) fn user_checkout(project: &Path, origin: Option<&Path>) -> PathBuf {
    let started_from =
        || Some(Checkout::around(origin?)?.top).filter(|top| crate::project_of(top) == project);
    match main_checkout(project) {
        main if main == project => main,
        main => started_from().unwrap_or(main),
    }
}
