//! A checkout's files as trees: one for the checkout, and one for each repository inside it.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::generated::{Generated, mark_unmoved, unmoved_commit};
use crate::repo::Repo;
use crate::scan::{CheckoutOwner, Scan};

/// The files of one repository.
pub(crate) struct Part {
    pub repo: Repo,
    /// The path relative to the root of the outermost checkout.
    pub path: PathBuf,
    /// The tree that the work is compared with.
    pub start: String,
    /// All files that git does not ignore.
    pub on_disk: String,
    /// `on_disk` without the files that the set-up generated.
    pub tree: String,
    pub ignored: Vec<PathBuf>,
    /// This repository has changes or commits that exist nowhere else, and that the outer repository cannot
    /// hold.
    pub is_unsaved: bool,
}

pub(crate) struct Snapshot {
    pub outer: Part,
    pub inner: Vec<Part>,
}

impl Snapshot {
    pub fn of_worktree(repo: &Repo, start: &str, generated: &Generated) -> Result<Self> {
        Self::at(repo, Path::new(""), start, generated)
    }

    fn at(repo: &Repo, path: &Path, start: &str, generated: &Generated) -> Result<Self> {
        let scan = Scan::new(repo, CheckoutOwner::Agent)?;
        let on_disk = scan.tree(start, |_| true)?;
        let tree =
            repo.undo(start, &on_disk, |change| generated.has(&path.join(&change.path), &change.new))?;
        let mut inner = Vec::new();
        for name in &scan.repositories {
            let pinned = unmoved_commit(&repo.at(name))?.or(pinned_commit(repo, start, name)?);
            let nested = Self::of_inner(&repo.at(name), &path.join(name), pinned, generated)?;
            inner.extend([nested.outer].into_iter().chain(nested.inner));
        }
        let outer = Part {
            repo: repo.clone(),
            path: path.into(),
            start: start.into(),
            on_disk,
            tree,
            ignored: scan.ignored,
            is_unsaved: false,
        };
        Ok(Self { outer, inner })
    }

    fn of_inner(repo: &Repo, path: &Path, pinned: Option<String>, generated: &Generated) -> Result<Self> {
        let repo = repo.with_scratch_objects()?;
        let head = repo.resolve("HEAD")?;
        let pinned = pinned.map(|commit| repo.find_commit(&commit)).transpose()?.flatten();
        // A commit that the outer repository already pins came from elsewhere, so it is not unpushed.
        let has_unpushed = !repo
            .git(&["rev-list", "-1", "--branches", "--glob=refs/stas[h]"])
            .args(&head)
            .args(["--not", "--remotes"])
            .args(&pinned)
            .text()?
            .is_empty();
        let start = pinned.as_deref().or(head.as_deref().filter(|_| !has_unpushed));
        let mut snapshot = Self::at(&repo, path, &repo.tree_or_empty(start)?, generated)?;
        let Part { start, tree, .. } = &snapshot.outer;
        let is_uncommitted = tree != start && *tree != repo.tree_or_empty(head.as_deref())?;
        snapshot.outer.is_unsaved = has_unpushed || is_uncommitted;
        Ok(snapshot)
    }

    /// Records the submodules' current commits, so that they do not count as the agent's change.
    pub fn mark_submodules_unmoved(&self) -> Result<()> {
        for part in self.inner.iter().filter(|part| !part.is_unsaved) {
            if let Some(head) = part.repo.resolve("HEAD")? {
                mark_unmoved(&part.repo, &head)?;
            }
        }
        Ok(())
    }

    pub fn parts(&self) -> impl Iterator<Item = &Part> {
        [&self.outer].into_iter().chain(&self.inner)
    }

    pub fn unsaved_repositories(&self) -> impl Iterator<Item = &Path> {
        self.inner.iter().filter(|part| part.is_unsaved).map(|part| part.path.as_path())
    }
}

/// The commit that `tree` has for the submodule at `path`.
fn pinned_commit(repo: &Repo, tree: &str, path: &Path) -> Result<Option<String>> {
    let line = repo.git(&["--literal-pathspecs", "ls-tree", tree, "--"]).arg(path).text()?;
    Ok(line.strip_prefix("160000 commit ").and_then(|rest| Some(rest.split_once('\t')?.0.into())))
}
