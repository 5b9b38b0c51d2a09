//! What a review shows, and what an approval binds to.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use bridgeview_store::Assessment;
use serde::{Deserialize, Serialize};

use crate::agent_checkout::Work;
use crate::diff::{Diff, FileChange, count_lines};
use crate::files::display;
use crate::generated::Generated;
use crate::ignored::{Ignored, is_build_output};
use crate::snapshot::Part;
use crate::{AgentCheckout, Env, base};

const MAX_LEFT_OUT: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Changes {
    /// Differs whenever any of the files or commits does.
    pub fingerprint: String,
    pub files: Vec<FileChange>,
    /// The agent's own, oldest first, if the project keeps them.
    pub commits: Vec<Commit>,
    /// The branch that the work goes into. None if that is unclear.
    pub base: Option<String>,
    /// The branches that a worktree's work could go into.
    pub branches: Vec<String>,
    pub opens_pull_request: bool,
    /// Large dependency and build folders, which go for good when the worktree is removed.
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
    /// Its versions of files that were changed again or removed later. Only the history has them.
    pub files: Vec<FileChange>,
}

impl Changes {
    /// What can be said of them before anything is tried.
    pub fn measure(&self) -> Assessment {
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
    /// Outside a repository there are none to be known.
    pub fn changes(&self, env: &Env) -> Result<Changes> {
        ensure!(self.project.is_dir(), "the folder {} is gone", self.project.display());
        if self.top.is_none() { Ok(Changes::default()) } else { self.describe(&self.work(env)?) }
    }

    pub(crate) fn describe(&self, work: &Work) -> Result<Changes> {
        let repo = work.repo();
        // A rename could pair one of its files with a doubtful one.
        let mut diff =
            Diff::between(repo, &work.fork.tree, &work.tree, Path::new(""), work.doubtful.is_empty())?;
        let doubtful = BTreeSet::from_iter(work.doubtful.iter().map(display));
        diff.files.iter_mut().for_each(|file| file.doubtful = doubtful.contains(&file.path));
        for (part, prefix) in separate_parts(work) {
            diff.append(Diff::between(&part.repo, &part.start, &part.tree, &prefix, true)?);
        }

        let mut commits = Vec::new();
        for id in self.commits_to_keep(work)? {
            let (commit, raw) = describe_commit(work, id)?;
            diff.raw.extend([commit.message.as_bytes(), &raw].concat());
            commits.push(commit);
        }

        let mut changes = Changes {
            fingerprint: repo.git(&["hash-object", "--stdin"]).input(diff.raw).text()?,
            files: diff.files,
            commits,
            base: work.base.clone(),
            opens_pull_request: self.settings.opens_pull_request,
            ..Changes::default()
        };
        let mut left_out = BTreeSet::from_iter(work.of_others.iter().cloned());
        if self.worktree.is_some() {
            let ignored = Ignored::sort(&work.snapshot, &self.user_repo(&repo.env).path);
            let generated = Generated::load(repo)?;
            let is_written =
                |path: &PathBuf| !is_build_output(path) && !generated.predates_agent(&repo.path.join(path));
            left_out.extend(ignored.saved.into_iter().filter(is_written));
            changes.deletes = ignored.large.iter().map(display).collect();
            changes.branches = base::branches(repo)?;
            changes.onto = work.base.as_ref().map(|base| repo.tip(base)).transpose()?;
            changes.fork.clone_from(&work.fork.to_store);
        }
        left_out.extend(self.edits_outside(work));
        changes.left_out = left_out.iter().take(MAX_LEFT_OUT).map(display).collect();
        Ok(changes)
    }

    /// Oldest first.
    pub(crate) fn commits_to_keep(&self, work: &Work) -> Result<Vec<String>> {
        let Some(head) = work.head.as_ref().filter(|_| self.settings.keeps_commits) else {
            return Ok(Vec::new());
        };
        work.repo()
            .git(&["rev-list", "--reverse", "--topo-order", head, "--not"])
            .args(&work.fork.commits)
            .lines()
    }

    /// Files in the project that its tools have edited, and that are ignored or in another checkout.
    fn edits_outside<'a>(&'a self, work: &'a Work) -> impl Iterator<Item = PathBuf> {
        let top = &work.repo().path;
        let is_left_out = move |file: &&PathBuf| match file.strip_prefix(top) {
            _ if work.cli_worktrees.iter().any(|worktree| file.starts_with(worktree.path())) => false,
            Ok(path) => work.snapshot.outer.ignored.iter().any(|ignored| path.starts_with(ignored)),
            Err(_) => file.starts_with(&self.project),
        };
        let files = self.edited.iter().filter(is_left_out).filter(|file| file.exists());
        files.map(move |file| file.strip_prefix(top).unwrap_or(file).into())
    }
}

/// The work that the tree cannot hold, each part with the path under which it is shown.
fn separate_parts(work: &Work) -> Vec<(&Part, PathBuf)> {
    let mut parts = Vec::from_iter(work.snapshot.inner.iter().map(|part| (part, part.path.clone())));
    for worktree in &work.cli_worktrees {
        let name = Path::new("worktrees").join(worktree.path().file_name().unwrap_or_default());
        parts.extend(worktree.has_conflict.then_some((&worktree.snapshot.outer, name)));
        parts.extend(worktree.snapshot.inner.iter().map(|part| (part, part.path.clone())));
    }
    parts
}

/// Returns it with the raw diff of its files.
fn describe_commit(work: &Work, id: String) -> Result<(Commit, Vec<u8>)> {
    let repo = work.repo();
    let message = repo.git(&["log", "-1", "--no-show-signature", "--format=%B", &id]).text()?;
    let parent = repo.tree_or_empty(repo.resolve(&format!("{id}^"))?.as_deref())?;
    // For a merge, these are the files that differ from every parent.
    let written =
        repo.git(&["diff-tree", "-r", "-z", "-c", "--root", "--name-only", "--no-commit-id", &id]).paths()?;
    let mut replaced = repo.compare(&id, &work.tree)?;
    replaced.retain(|later| later.old.exists() && written.contains(&later.path));
    let tree = repo.edit_tree(&parent, replaced.iter().map(|later| (later.path.as_path(), &later.old)))?;
    let Diff { files, raw } = Diff::between(repo, &parent, &tree, Path::new(""), false)?;
    Ok((Commit { id, message, files }, raw))
}
