//! The folders that we write under a project's `.bridgeview/`. Each hides itself from git.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bridgeview_store::prompt::printable;
use jiff::Timestamp;

pub fn path(project: &str, name: &str) -> PathBuf {
    Path::new(project).join(".bridgeview").join(name)
}

/// Creates the folder. A repository can contain links, so this refuses to write through one.
pub fn make(project: &str, name: &str) -> Result<PathBuf> {
    let folder = path(project, name);
    ensure!(Path::new(project).is_dir(), "the project's folder {project} is gone");
    if let Some(link) = folder.ancestors().take(2).find(|folder| folder.is_symlink()) {
        anyhow::bail!("{} is a link; make it a folder", link.display());
    }
    fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let ignore = folder.join(".gitignore");
    if !ignore.exists() {
        write(&ignore, "*\n")?;
    }
    Ok(folder)
}

/// Moves our files from one project to another. A file that exists in both projects is not moved.
pub fn move_all(from: &str, to: &str) -> Result<()> {
    for name in ["context", "memory", "recall", "runs"] {
        for old in newest_first(&path(from, name)) {
            let new = make(to, name)?.join(old.file_name().unwrap_or_default());
            if !new.exists() {
                fs::rename(old, new)?;
            }
        }
    }
    Ok(())
}

/// Writes the file atomically, and makes it readable only by the user.
pub fn write(file: &Path, text: &str) -> Result<()> {
    let save = || {
        let mut draft = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(file))?;
        draft.write_all(text.as_bytes()).and_then(|()| draft.as_file().sync_data())?;
        draft.persist(file).map(drop).map_err(|error| error.error)
    };
    save().with_context(|| format!("cannot write {}", file.display()))
}

/// The start of a file that people may have edited, as plain text.
pub fn read(file: &Path, bytes: usize) -> std::io::Result<String> {
    let mut start = Vec::new();
    if !file.metadata()?.is_file() {
        return Err(std::io::Error::other("it is not a file"));
    }
    File::open(file)?.take(bytes as u64).read_to_end(&mut start)?;
    Ok(printable(&String::from_utf8_lossy(&start)))
}

/// Like `read`, but refuses links, because a link in the project's repository could point to any file.
pub fn read_without_links(file: &Path, bytes: usize) -> std::io::Result<String> {
    if file.canonicalize()? != file {
        Err(std::io::Error::other("it is behind a link"))
    } else {
        read(file, bytes)
    }
}

pub fn modified(path: &Path) -> Option<Timestamp> {
    path.metadata().and_then(|file| file.modified()).ok()?.try_into().ok()
}

/// The entries of a folder, without hidden files.
pub fn newest_first(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut paths = Vec::from_iter(
        entries.filter(|entry| !crate::spool::is_draft(&entry.file_name())).map(|entry| entry.path()),
    );
    paths.sort_by_cached_key(|path| std::cmp::Reverse(modified(path)));
    paths
}

/// Removes the entries older than the newest `kept`, if `can_remove` allows it.
pub fn prune(folder: &Path, kept: usize, can_remove: impl Fn(&Path) -> bool) {
    for old in newest_first(folder).into_iter().skip(kept).filter(|old| can_remove(old)) {
        // An entry that cannot be removed is tried again by the next prune.
        let _ = fs::remove_file(&old).or_else(|_| fs::remove_dir_all(&old));
    }
}
