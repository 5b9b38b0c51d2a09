//! Where an agent works, and its work there as trees.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bridgeview_store::Worktree;

use crate::base::{Fork, find_base};
use crate::cli_worktrees::CliWorktree;
use crate::generated::Generated;
use crate::repo::Repo;
use crate::scan::{Origin, Scan};
use crate::snapshot::Snapshot;
use crate::{Checkout, Env, copy, files, main_checkout};

/// The project's `[workflow]`.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub setup: Option<String>,
    pub copy: Vec<String>,
    pub check: Option<String>,
    pub keeps_commits: bool,
    pub opens_pull_request: bool,
}

#[derive(Clone, Debug, Default)]
pub struct AgentCheckout {
    pub project: PathBuf,
    /// The top of its checkout. None outside a repository.
    pub top: Option<PathBuf>,
    /// None if it shares a checkout with the user.
    pub worktree: Option<Worktree>,
    /// Its worktree's branch, or the name for a pull request from a shared checkout.
    pub branch: String,
    /// Those that its CLI says it has made or entered.
    pub cli_worktrees: Vec<PathBuf>,
    pub settings: Settings,
    /// A folder for records about this agent.
    pub state: PathBuf,
    /// Where the files of its worktree go that git does not have.
    pub trash: PathBuf,
    /// The start of a variable, `NAME=VALUE`, that every process of this agent has.
    pub process_marker: String,
    /// The files that its own tools have changed, and those that other agents' have, as absolute paths.
    pub edited: BTreeSet<PathBuf>,
    pub edited_by_others: BTreeSet<PathBuf>,
    pub declared: Vec<String>,
    /// Another live pane has its folder in the worktree.
    pub has_other_panes: bool,
}

/// An agent's work at one moment.
pub(crate) struct Work {
    /// The branch that it goes into. None if that is unclear.
    pub base: Option<String>,
    pub head: Option<String>,
    pub fork: Fork,
    pub snapshot: Snapshot,
    pub cli_worktrees: Vec<CliWorktree>,
    /// The work in its checkout and in its CLI's worktrees together.
    pub tree: String,
    /// In a shared checkout, the changed files that may be somebody else's, and those that are
    /// taken for another agent's.
    pub doubtful: Vec<PathBuf>,
    pub of_others: Vec<PathBuf>,
}

impl Work {
    /// Only this can read the trees, whose objects may be temporary.
    pub fn repo(&self) -> &Repo {
        &self.snapshot.outer.repo
    }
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

    /// The checkout whose hooks and ignored files count.
    pub(crate) fn user_repo(&self, env: &Env) -> Repo {
        let origin =
            self.worktree.as_ref().map(|worktree| Path::new(&worktree.origin)).or(self.top.as_deref());
        Repo::new(user_checkout(&self.project, origin), env)
    }

    pub(crate) fn work(&self, env: &Env) -> Result<Work> {
        let repo = self.repo(env)?;
        let Some(worktree) = &self.worktree else {
            return self.shared_work(&repo.with_scratch_objects()?, None);
        };
        let base = find_base(&self.user_repo(env), worktree)?;
        let fork = Fork::find(&repo, worktree, base.as_deref(), &repo.head()?)?;
        self.worktree_work(&repo, base, fork)
    }

    /// What its worktree has beyond the commit `approved`.
    pub(crate) fn work_since(&self, approved: &str, env: &Env) -> Result<Work> {
        let repo = self.repo(env)?;
        let base = self.worktree.as_ref().map(|worktree| worktree.base.clone());
        self.worktree_work(&repo, base, Fork::at(&repo, Some(approved.into()))?)
    }

    fn worktree_work(&self, repo: &Repo, base: Option<String>, fork: Fork) -> Result<Work> {
        let generated = Generated::load(repo)?;
        let mut snapshot = Snapshot::of_worktree(repo, &fork.tree, &generated)?;
        // A copied file shows once the agent stops git from ignoring it.
        if !self.settings.copy.is_empty() {
            let user = self.user_repo(&repo.env);
            let changes = repo.compare(&fork.tree, &snapshot.outer.tree)?;
            let mut copied =
                copy::among(&user, &self.settings.copy, changes.into_iter().map(|change| change.path))?;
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
            of_others: Vec::new(),
        })
    }

    /// The files that differ in its worktree, and the fork commit to store. This is cheap enough to
    /// ask while the agent works.
    pub fn changed_paths(&self, env: &Env) -> Result<(Vec<String>, Option<String>)> {
        let (repo, worktree) = (self.repo(env)?, self.worktree.as_ref().context("it has no worktree")?);
        let base = find_base(&self.user_repo(env), worktree)?;
        let fork = Fork::find(&repo, worktree, base.as_deref(), &repo.head()?)?;
        let generated = Generated::load(&repo)?;
        let untouched = BTreeSet::from_iter(
            generated.paths().filter(|path| generated.predates_agent(&repo.path.join(path))),
        );
        let paths = Scan::new(&repo, Origin::Agent)?.changed_paths(&fork.tree)?;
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
