//! Checks out, in a worktree, the submodules that the user has checked out.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::files;
use crate::generated::mark_unmoved;
use crate::repo::Repo;
use crate::scan::tracked;

/// Clones each submodule from the first of the checkouts `sources` that has it, so that no network is needed.
pub(crate) fn populate(repo: &Repo, sources: &[PathBuf]) -> Result<()> {
    if !repo.path.join(".gitmodules").exists() {
        return Ok(());
    }
    let mut result = Ok(());
    for submodule in tracked(repo)?.into_iter().filter(|file| file.entry.is_submodule()) {
        let copies = sources.iter().map(|source| source.join(&submodule.path));
        let copies = Vec::from_iter(copies.filter(|copy| copy.join(".git").exists()));
        // A sparse checkout may leave the submodule out.
        let is_present = files::metadata(&repo.path, &submodule.path).is_some_and(|found| found.is_dir());
        if copies.is_empty() || !is_present {
            continue;
        }
        let inner = repo.at(&submodule.path).with_config(&["core.hooksPath=/dev/null"]);
        let checked_out = check_out(&inner, &submodule.entry.id, &copies);
        if checked_out.is_err() {
            // A partly checked-out submodule would look like the agent's change.
            files::remove(&inner.path).and_then(|()| std::fs::create_dir(&inner.path))?;
        }
        let checked_out = checked_out
            .with_context(|| format!("cannot check out the submodule {}", submodule.path.display()));
        result = result.and(checked_out.and_then(|()| populate(&inner, &copies)));
    }
    result
}

fn check_out(repo: &Repo, commit: &str, copies: &[PathBuf]) -> Result<()> {
    let fetch = |from: &Path, what: &str| {
        repo.git(&["fetch", "--quiet", "--prune", "--update-shallow", "--no-recurse-submodules"])
            .arg(from)
            .arg(what)
            .run()
    };
    let is_new = !repo.path.join(".git").exists();
    let source = repo.at(&copies[0]);
    if is_new {
        files::remove(&repo.path).and_then(|()| std::fs::create_dir(&repo.path))?;
        repo.git(&["clone", "--quiet", "--no-checkout", "--origin=origin"])
            .arg(&source.path)
            .arg(".")
            .run()?;
        // The clone has the source's local branches as remote ones, which would make them look pushed.
        fetch(&source.path, "+refs/remotes/origin/*:refs/remotes/origin/*")?;
    }
    let url = source.git(&["config", "remote.origin.url"]).optional()?.map(PathBuf::from);
    let mut remotes = copies.iter().chain(&url);
    while repo.find_commit(commit)?.is_none() {
        let remote = remotes.next().with_context(|| format!("its commit {commit:.7} cannot be fetched"))?;
        // If this fetch fails, the loop tries the next remote.
        let _ = fetch(remote, commit);
    }
    repo.git(&["checkout", "--quiet", "--force", "--no-recurse-submodules", "--detach", commit]).run()?;
    repo.git(&["clean", "--quiet", "--force", "-d"]).run()?;
    if is_new {
        for branch in repo.git(&["for-each-ref", "--format=%(refname)", "refs/heads"]).lines()? {
            repo.git(&["update-ref", "-d", &branch]).run()?;
        }
        url.map(|url| repo.git(&["config", "remote.origin.url"]).arg(url).run()).transpose()?;
    }
    mark_unmoved(repo, commit)
}
