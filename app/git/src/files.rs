//! File system helpers that never follow a link out of a checkout.

use std::fs::{self, DirBuilder, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::Path;

use tempfile::TempDir;
use walkdir::WalkDir;

const MAX_LISTED_PATHS: usize = 10;

pub(crate) fn private_temp_folder() -> io::Result<TempDir> {
    tempfile::Builder::new().prefix("bridgeview-").permissions(Permissions::from_mode(0o700)).tempdir()
}

pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Whether an ancestor of `path` is a link or a file instead of a folder.
pub(crate) fn is_obstructed(top: &Path, path: &Path) -> bool {
    let mut folders = path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty());
    folders.any(|folder| top.join(folder).symlink_metadata().is_ok_and(|found| !found.is_dir()))
}

/// The metadata of `path` as git sees it: a path behind a link does not exist.
pub(crate) fn metadata(top: &Path, path: &Path) -> Option<Metadata> {
    top.join(path).symlink_metadata().ok().filter(|_| !is_obstructed(top, path))
}

/// Whether both are files with the same bytes and executable bit, or links with the same target.
pub(crate) fn is_same(one: &Path, other: &Path) -> bool {
    use std::io::{BufReader, Read};
    let compare = || {
        let first = one.symlink_metadata()?;
        let second = other.symlink_metadata()?;
        if first.is_symlink() && second.is_symlink() {
            return Ok(one.read_link()? == other.read_link()?);
        }
        let bytes = |path: &Path| fs::File::open(path).map(|file| BufReader::new(file).bytes());
        io::Result::Ok(
            first.is_file()
                && second.is_file()
                && (first.len(), first.mode() & 0o100) == (second.len(), second.mode() & 0o100)
                && bytes(one)?.zip(bytes(other)?).all(|pair| matches!(pair, (Ok(a), Ok(b)) if a == b)),
        )
    };
    compare().unwrap_or(false)
}

/// Removes a file, a link or a whole folder. It is no error if nothing is there.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(()),
        Ok(found) if found.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            // Some tools, such as Go's module cache, make their folders read-only.
            for folder in WalkDir::new(path).into_iter().flatten().filter(|entry| entry.file_type().is_dir())
            {
                fs::set_permissions(folder.path(), Permissions::from_mode(0o700))?;
            }
            fs::remove_dir_all(path)
        }),
        _ => fs::remove_file(path),
    }
}

/// Reads one of Bridgeview's record files. A missing file reads as empty.
pub(crate) fn read_or_empty(path: &Path) -> io::Result<Vec<u8>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        result => result,
    }
}

pub(crate) fn display(path: impl AsRef<Path>) -> String {
    path.as_ref().to_string_lossy().into()
}

/// A list for a message, such as "a, b and 3 more".
pub(crate) fn listed(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> String {
    let names = Vec::from_iter(paths.into_iter().map(display));
    match names.split_at_checked(MAX_LISTED_PATHS) {
        Some((first, rest)) if !rest.is_empty() => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
