//! The changes that a review shows and that an approval applies to.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use bridgeview_store::Assessment;
use serde::{Deserialize, Serialize};

use crate::agent_checkout::Work;
use crate::base::STACK_MESSAGE;
use crate::diff::{Diff, FileChange, count_lines};
use crate::files::display;
use crate::generated::Generated;
use crate::ignored::Ignored;
use crate::repo::Repo;
use crate::snapshot::Part;
use crate::{AgentCheckout, Env, base};

const MAX_LEFT_OUT: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Changes {
    /// This hash changes whenever any of the files or commits does.
    pub fingerprint: String,
    pub files: Vec<FileChange>,
    /// The agent's commits, oldest first, if the project keeps them.
    pub commits: Vec<Commit>,
    /// The branch that the work goes into. None if that is unclear.
    pub base: Option<String>,
    /// The branches that a worktree's work could go into.
    pub branches: Vec<String>,
    /// What an approval does by default.
    pub opens_pull_request: bool,
    pub has_remote: bool,
    /// Large dependency and build folders, which are permanently deleted when the worktree is removed.
    pub deletes: Vec<String>,
    /// Files that changed while the agent worked, and that no commit of its work would hold.
    pub left_out: Vec<String>,
    /// The base's commit.
    #[serde(skip)]
    pub onto: Option<String>,
    /// The fork commit to store.
    #[serde(skip)]
    pub fork: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Commit {
    pub id: String,
    pub message: String,
    /// This commit's versions of files that were later changed again or removed. Only the history has them.
    pub files: Vec<FileChange>,
}

impl Changes {
    /// How many of the files are the agent's for certain.
    pub fn own_files(&self) -> usize {
        self.files.iter().filter(|file| !file.doubtful).count()
    }

    /// How many file versions only the kept commits have.
    pub fn history_files(&self) -> usize {
        self.commits.iter().map(|commit| commit.files.len()).sum()
    }

    /// The part of an assessment that is known before the trial merge and the check.
    pub fn initial_assessment(&self) -> Assessment {
        let (added, removed) = count_lines(&self.files);
        Assessment {
            fingerprint: self.fingerprint.clone(),
            onto: self.onto.clone(),
            deletes: self.deletes.clone(),
            files: self.files.len(),
            added,
            removed,
            ..Assessment::default()
        }
    }
}

impl AgentCheckout {
    /// Outside a repository changes cannot be detected, so the result is empty.
    pub fn changes(&self, env: &Env) -> Result<Changes> {
        ensure!(self.project.is_dir(), "the folder {} is gone", self.project.display());
        if self.top.is_none() { Ok(Changes::default()) } else { self.describe(&self.work(env)?) }
    }

    pub(crate) fn describe(&self, work: &Work) -> Result<Changes> {
        let repo = work.repo();
        // Rename detection could pair one of the agent's files with a doubtful one.
        let mut diff =
            Diff::between(repo, &work.fork.tree, &work.tree, Path::new(""), work.doubtful.is_empty())?;
        let doubtful = BTreeSet::from_iter(&work.doubtful);
        diff.files.iter_mut().for_each(|file| file.doubtful = doubtful.contains(&file.exact_path));
        for (part, prefix) in separate_parts(work) {
            diff.append(Diff::between(&part.repo, &part.start, &part.tree, &prefix, true)?);
        }

        let mut commits = Vec::new();
        for id in self.commits_to_keep(work)? {
            let (commit, raw) = describe_commit(repo, &work.tree, id)?;
            diff.raw.extend([commit.message.as_bytes(), &raw].concat());
            commits.push(commit);
        }

        let mut changes = Changes {
            fingerprint: repo.git(&["hash-object", "--stdin"]).input(diff.raw).text()?,
            files: diff.files,
            commits,
            base: work.base.clone(),
            opens_pull_request: self.settings.opens_pull_request,
            has_remote: !repo.remotes()?.is_empty(),
            ..Changes::default()
        };
        let ignored = self
            .worktree
            .as_ref()
            .map(|_| Ignored::classify(&work.snapshot, &self.user_repo(&repo.env).path));
        if let Some(ignored) = &ignored {
            changes.deletes = ignored.large.iter().map(display).collect();
            changes.branches = base::branches(repo)?;
            let is_agents = |name: &str| {
                let id = name.rsplit('-').next().unwrap_or_default();
                name == self.branch
                    || (name.starts_with(&self.settings.branch_prefix)
                        && id.len() == 8
                        && u32::from_str_radix(id, 16).is_ok())
            };
            changes.branches.retain(|name| work.base.as_ref() == Some(name) || !is_agents(name));
            changes.onto = work.base.as_ref().map(|base| repo.tip(base)).transpose()?;
            changes.fork.clone_from(&work.fork.to_store);
        }
        let left_out = self.left_out(work, ignored.as_ref())?;
        changes.left_out = left_out.iter().take(MAX_LEFT_OUT).map(display).collect();
        Ok(changes)
    }

    /// Oldest first.
    pub(crate) fn commits_to_keep(&self, work: &Work) -> Result<Vec<String>> {
        let Some(head) = work.head.as_ref().filter(|_| self.settings.keeps_commits) else {
            return Ok(Vec::new());
        };
        let list = |option: &str| {
            let arguments = ["rev-list", "--reverse", "--topo-order", option, head, "--not"];
            work.repo().git(&arguments).args(&work.fork.commits).lines()
        };
        // The draft commit of a stack must not reach the base, so work that has taken one in is squashed.
        let has_draft = !list(&format!("--grep=^{STACK_MESSAGE}$"))?.is_empty();
        if has_draft { Ok(Vec::new()) } else { list("--no-abbrev") }
    }
}

/// The work that the tree cannot hold, each part with the path under which it is shown.
pub(crate) fn separate_parts(work: &Work) -> Vec<(&Part, PathBuf)> {
    let mut parts = Vec::from_iter(work.snapshot.inner.iter().map(|part| (part, part.path.clone())));
    for worktree in &work.cli_worktrees {
        let name = Path::new("worktrees").join(worktree.path().file_name().unwrap_or_default());
        parts.extend(worktree.has_conflict.then_some((&worktree.snapshot.outer, name)));
        parts.extend(worktree.snapshot.inner.iter().map(|part| (part, part.path.clone())));
    }
    parts
}

/// Returns the commit with the raw diff of its files. `last` is the tree that the history ends in.
pub(crate) fn describe_commit(repo: &Repo, last: &str, id: String) -> Result<(Commit, Vec<u8>)> {
    let message = repo.git(&["log", "-1", "--no-show-signature", "--format=%B", &id]).text()?;
    let parent = repo.tree_or_empty(repo.resolve(&format!("{id}^"))?.as_deref())?;
    // For a merge, these are the files that differ from every parent.
    let written =
        repo.git(&["diff-tree", "-r", "-z", "-c", "--root", "--name-only", "--no-commit-id", &id]).paths()?;
    let mut replaced = repo.compare(&id, last)?;
    // Files that the set-up generated are removed from the commits that are kept.
    let generated = Generated::load(repo)?;
    replaced.retain(|later| {
        later.old.exists() && written.contains(&later.path) && !generated.has(&later.path, &later.old)
    });
    let tree = repo.edit_tree(&parent, replaced.iter().map(|later| (later.path.as_path(), &later.old)))?;
    let Diff { files, raw } = Diff::between(repo, &parent, &tree, Path::new(""), false)?;
    Ok((Commit { id, message, files }, raw))
}
