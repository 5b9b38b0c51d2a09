//! Decides what becomes of a worktree's ignored files when it is removed.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::files;
use crate::snapshot::Snapshot;

const LARGE_BYTES: u64 = 20 << 20;
/// A small file takes at least one block on disk.
const BLOCK_BYTES: u64 = 4096;

pub(crate) const DEPENDENCY_FOLDERS: [&str; 4] = ["node_modules", "vendor", ".venv", "venv"];
const BUILD_FOLDERS: [&str; 22] = [
    ".build",
    ".dart_tool",
    ".gradle",
    ".mypy_cache",
    ".next",
    ".nuxt",
    ".parcel-cache",
    ".pytest_cache",
    ".ruff_cache",
    ".stack-work",
    ".svelte-kit",
    ".tox",
    ".turbo",
    ".zig-cache",
    "DerivedData",
    "Pods",
    "__pycache__",
    "_build",
    "build",
    "dist",
    "obj",
    "target",
];

fn is_build_name(name: &OsStr) -> bool {
    DEPENDENCY_FOLDERS.iter().chain(&BUILD_FOLDERS).any(|known| name == *known)
}

/// Whether the path is in a dependency or cache folder. `build` and `dist` do not count, because they may
/// hold the task's result.
pub(crate) fn is_tool_output(path: &Path) -> bool {
    path.iter().any(|name| is_build_name(name) && name != "build" && name != "dist")
}

fn is_large(folder: &Path) -> bool {
    let entries = WalkDir::new(folder).follow_root_links(false).into_iter().flatten();
    let sizes = entries.filter_map(|entry| Some(entry.metadata().ok()?.len().max(BLOCK_BYTES)));
    let mut totals = sizes.scan(0, |total, size| {
        *total += size;
        Some(*total)
    });
    totals.any(|total| total > LARGE_BYTES)
}

/// Each entry is a file or a folder, relative to the root of the worktree.
#[derive(Default)]
pub(crate) struct Ignored {
    /// Large dependency and build folders.
    pub large: Vec<PathBuf>,
    /// Files that are identical in the user's checkout, as they are after `copy`.
    pub duplicates: Vec<PathBuf>,
    pub saved: Vec<PathBuf>,
}

impl Ignored {
    pub fn classify(snapshot: &Snapshot, user_checkout: &Path) -> Self {
        let top = &snapshot.outer.repo.path;
        let all = snapshot.parts().flat_map(|part| part.ignored.iter().map(|path| part.path.join(path)));
        let all = BTreeSet::from_iter(all);
        // Git lists what is in a folder that ignores itself, as a virtual environment does.
        let collapse = |path: &PathBuf| {
            let ignores_itself = |folder: &&Path| {
                folder.file_name().is_some_and(is_build_name) && all.contains(&folder.join(".gitignore"))
            };
            path.parent().filter(ignores_itself).unwrap_or(path).to_owned()
        };
        let mut ignored = Self::default();
        for path in BTreeSet::from_iter(all.iter().map(collapse)) {
            let full = top.join(&path);
            let is_folder = full.symlink_metadata().is_ok_and(|found| found.is_dir());
            if is_folder && path.file_name().is_some_and(is_build_name) && is_large(&full) {
                ignored.large.push(path);
            } else if files::is_same(&full, &user_checkout.join(&path)) {
                ignored.duplicates.push(path);
            } else {
                ignored.saved.push(path);
            }
        }
        ignored
    }
}
