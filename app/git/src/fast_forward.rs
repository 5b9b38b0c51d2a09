//! Fast-forwards the user's checkout, and puts it back as it was if git fails or is killed partway.
//!
//! Git replaces files one by one, and does not undo that when a filter fails. So each file that it
//! may replace gets a hard link first. Restoring from those needs neither git's filters nor disk space.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::files;
use crate::repo::Repo;
use crate::scan::{Tracked, tracked};
use crate::tree::RawChange;

/// This folder is in the checkout's git folder. Each link in it is named by its file's position in the list
/// of changes.
const BACKUP_FOLDER: &str = "bridgeview-merge";
/// This folder is beside the backup folder. It holds the files that a rollback did not delete, because it
/// could not prove that git wrote them.
const SET_ASIDE_FOLDER: &str = "bridgeview-set-aside";
const JOURNAL_FILE: &str = "journal.json";
/// If the supervisor dies, git gets this long to leave the checkout in a consistent state.
const ORPHAN_TIMEOUT: Duration = Duration::from_secs(60);

/// An index lock created more than this long after the journal belongs to another process.
const MAX_LOCK_DELAY: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
struct Journal {
    onto: String,
    commit: String,
    /// The positions of the changes whose paths the user had staged.
    staged: BTreeSet<usize>,
}

/// Returns what went wrong after the branch had moved, if anything did.
pub(crate) fn fast_forward(repo: &Repo, onto: &str, commit: &str) -> Result<Option<String>> {
    let folder = repo.git_path(BACKUP_FOLDER)?;
    let changes = repo.compare(onto, commit)?;
    let staged = BTreeSet::from_iter(repo.staged(onto)?.into_iter().map(|change| change.path));
    let flagged =
        BTreeSet::from_iter(tracked(repo)?.into_iter().filter(Tracked::is_flagged).map(|file| file.path));
    let back_up = || {
        files::create_private_folder(&folder)?;
        let mut journal = Journal { onto: onto.into(), commit: commit.into(), staged: BTreeSet::new() };
        for (position, RawChange { path, .. }) in changes.iter().enumerate() {
            journal.staged.extend(staged.contains(path).then_some(position));
            if files::metadata(&repo.path, path).is_some_and(|file| !file.is_dir()) {
                // A new hard link changes the file's ctime, after which git treats a flagged file as
                // modified.
                let save = if flagged.contains(path) { copy } else { link_or_copy };
                save(&repo.path.join(path), &folder.join(position.to_string()))?;
            }
        }
        bridgeview_store::file::replace(&folder.join(JOURNAL_FILE), serde_json::to_vec(&journal)?)
    };
    let merged = back_up().context("cannot back up the files that the merge replaces").and_then(|()| {
        repo.git(&[
            "merge",
            "--quiet",
            "--ff-only",
            "--no-autostash",
            "--no-overwrite-ignore",
            "--no-squash",
            commit,
        ])
        .runs_hooks()
        .orphan_timeout(ORPHAN_TIMEOUT)
        .run()
    });

    let repo = &repo.uncancellable();
    let has_moved = repo.contains("HEAD", commit)?;
    let checkout = repo.path.display();
    match (merged, recover(repo)) {
        (merged, cleaned) if has_moved => Ok(merged.err().or(cleaned.err()).map(|error| format!("{error:#}"))),
        (merged, Ok(changed)) => Err(merged.err().context("git did not move the branch")?).context(match changed.is_empty() {
            true => format!("the merge failed, and {checkout} is as it was"),
            false => format!("the merge failed, and {checkout} is as it was but for {}, which changed meanwhile", files::listed(changed)),
        }),
        (merged, Err(error)) => Err(merged.err().unwrap_or(error)).context(format!(
            "the merge failed partway, and {checkout} could not be put back; approve again to retry. The earlier files are in {}",
            folder.display()
        )),
    }
}

/// Falls back to a copy, because the git folder may be on another file system.
fn link_or_copy(file: &Path, backup: &Path) -> std::io::Result<()> {
    fs::hard_link(file, backup).or_else(|_| copy(file, backup))
}

fn copy(from: &Path, to: &Path) -> std::io::Result<()> {
    match from.read_link() {
        Ok(target) => std::os::unix::fs::symlink(target, to),
        Err(_) => fs::copy(from, to).map(drop),
    }
}

/// Undoes a fast-forward that an earlier supervisor left unfinished, if there is one.
pub(crate) fn recover_from_crash(repo: &Repo) -> Result<()> {
    // Git creates this lock when it starts, and writes to it only at the end. SIGKILL or a power cut leaves
    // it behind.
    let lock = repo.git_path("index.lock")?;
    let journal = repo.git_path(BACKUP_FOLDER)?.join(JOURNAL_FILE);
    if let (Ok(journal), Ok(file)) = (journal.metadata(), lock.metadata())
        && file.len() == 0
        && file.modified()?.duration_since(journal.modified()?).is_ok_and(|delay| delay < MAX_LOCK_DELAY)
    {
        fs::remove_file(lock)?;
    }
    recover(repo).map(drop)
}

/// Undoes a fast-forward that did not finish, if there was one. Returns the files that somebody
/// else has changed since it began, which stay as they are.
fn recover(repo: &Repo) -> Result<Vec<PathBuf>> {
    let folder = repo.git_path(BACKUP_FOLDER)?;
    let mut changed = Vec::new();
    if let Ok(bytes) = fs::read(folder.join(JOURNAL_FILE)) {
        let journal: Journal = serde_json::from_slice(&bytes)?;
        if repo.resolve("HEAD")?.as_ref() == Some(&journal.onto) {
            changed = roll_back(repo, &folder, &journal)?;
        }
    }
    // Delete the journal first, because recovery from a journal without its backups would be wrong.
    files::remove(&folder.join(JOURNAL_FILE))?;
    files::remove(&folder)?;
    Ok(changed)
}

fn roll_back(repo: &Repo, folder: &Path, journal: &Journal) -> Result<Vec<PathBuf>> {
    let top = &repo.path;
    let changes = repo.compare(&journal.onto, &journal.commit)?;
    let backup = |position: usize| folder.join(position.to_string());
    let is_replaced = |(position, change): &(usize, &RawChange)| {
        let is_backup = |file: &fs::Metadata| {
            backup(*position)
                .symlink_metadata()
                .is_ok_and(|old| (old.dev(), old.ino()) == (file.dev(), file.ino()))
                || files::is_same(&top.join(&change.path), &backup(*position))
        };
        files::metadata(top, &change.path).is_some_and(|file| !file.is_dir() && !is_backup(&file))
    };
    let replaced = Vec::from_iter(changes.iter().enumerate().filter(is_replaced).map(|(_, change)| change));

    let new_files = replaced.iter().map(|change| (change.path.as_path(), &change.new));
    // This needs the clean filters, which may be what has failed.
    let written = repo.files_matching(&repo.edit_tree(&repo.tree_or_empty(None)?, new_files)?).ok();
    let mut changed = Vec::new();
    for RawChange { path, new, .. } in replaced {
        let is_half_written = || {
            let blob = repo.git(&["cat-file", "blob", &new.id]).bytes()?;
            anyhow::Ok(fs::read(top.join(path)).is_ok_and(|start| blob.starts_with(&start)))
        };
        if written.as_ref().is_some_and(|written| written.contains(path))
            || (new.is_file() && is_half_written()?)
        {
            fs::remove_file(top.join(path))?;
        } else if written.is_none() {
            let aside = folder.with_file_name(SET_ASIDE_FOLDER).join(&journal.commit).join(path);
            files::create_private_folder(aside.parent().unwrap_or(folder))?;
            files::remove(&aside).and_then(|()| link_or_copy(&top.join(path), &aside))?;
            fs::remove_file(top.join(path))?;
        } else {
            changed.push(path.clone());
        }
    }
    for change in
        changes.iter().filter(|change| !change.old.exists() && !files::is_obstructed(top, &change.path))
    {
        // Only an empty folder can be removed, so a failure is expected for the others.
        change.path.ancestors().for_each(|folder| drop(fs::remove_dir(top.join(folder))));
    }
    for (position, RawChange { path, .. }) in changes.iter().enumerate() {
        let file = top.join(path);
        if backup(position).symlink_metadata().is_ok()
            && file.symlink_metadata().is_err()
            && !files::is_obstructed(top, path)
        {
            fs::create_dir_all(file.parent().unwrap_or(top))?;
            link_or_copy(&backup(position), &file)?;
        }
    }

    // Git writes the index before it moves the branch.
    let staged = BTreeSet::from_iter(repo.staged(&journal.onto)?.into_iter().map(|change| change.path));
    let by_git = changes.iter().enumerate().filter(|(position, change)| {
        staged.contains(&change.path) && !journal.staged.contains(position) && !changed.contains(&change.path)
    });
    repo.unstage(&Vec::from_iter(by_git.map(|(_, change)| change.path.clone())))?;
    Ok(changed)
}
