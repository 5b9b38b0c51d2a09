//! `workflow.copy`: copies ignored files from the user's checkout into another checkout.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bridgeview_store::files::FileGlob;

use crate::files;
use crate::ignored::DEPENDENCY_FOLDERS;
use crate::repo::{Repo, fields, nul_separated, path_from};

fn parse(globs: &[String]) -> Result<Vec<FileGlob>> {
    globs.iter().map(|glob| FileGlob::new(glob).map_err(anyhow::Error::msg)).collect()
}

/// `**/.env*` is not meant for the packages in `node_modules`, so a glob has to name such a folder.
fn matches_globs(globs: &[FileGlob], path: &Path) -> bool {
    let folders = path.parent().into_iter().flatten();
    let dependencies =
        Vec::from_iter(folders.filter(|name| DEPENDENCY_FOLDERS.iter().any(|known| name == known)));
    globs.iter().any(|glob| {
        glob.matches(path)
            && dependencies
                .first()
                .is_none_or(|folder| Path::new(glob.text()).iter().any(|name| name == *folder))
    })
}

/// Copies only files that git ignores, so that a secret among them is never committed. Returns whether any
/// were copied.
pub(crate) fn copy_ignored(user: &Repo, to: &Path, globs: &[String]) -> Result<bool> {
    let globs = parse(globs)?;
    if globs.is_empty() {
        return Ok(false);
    }
    let mut paths = user
        .git(&["--literal-pathspecs", "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--"])
        .args(globs.iter().map(|glob| Path::new(".").join(glob.literal_prefix())))
        .paths()?;
    // Git lists a folder here only if it is another repository.
    paths.retain(|path| {
        matches_globs(&globs, path) && files::metadata(&user.path, path).is_some_and(|file| !file.is_dir())
    });
    copy_files(&user.path, to, &paths).map(|()| !paths.is_empty())
}

/// Returns those of `paths` that `copy_ignored` would copy.
pub(crate) fn filter_copied(
    user: &Repo,
    globs: &[String],
    paths: impl Iterator<Item = PathBuf>,
) -> Result<Vec<PathBuf>> {
    let globs = parse(globs)?;
    // `git check-ignore` fails for a path in a submodule.
    let is_in_other_repository = |path: &Path| {
        let mut folders = path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty());
        folders.any(|folder| user.path.join(folder).join(".git").exists())
    };
    let input = nul_separated(paths.filter(|path| {
        matches_globs(&globs, path)
            && files::metadata(&user.path, path).is_some()
            && !is_in_other_repository(path)
    }));
    if input.is_empty() {
        return Ok(Vec::new());
    }
    let output = user.git(&["check-ignore", "-z", "--stdin"]).input(input).output()?;
    ensure!(output.code <= 1, "`git check-ignore` failed: {}", output.messages);
    Ok(fields(&output.stdout).map(path_from).collect())
}

/// Husky and similar tools install their hooks as untracked files, which a new checkout lacks. Returns
/// whether any were copied.
pub(crate) fn copy_installed_hooks(user: &Repo, to: &Path) -> Result<bool> {
    let hooks = user.git_path("hooks")?;
    let Ok(within) = hooks.strip_prefix(&user.path) else { return Ok(false) };
    if within.starts_with(".git") || within.starts_with("..") || within.as_os_str().is_empty() {
        return Ok(false);
    }
    let mut installed =
        user.git(&["--literal-pathspecs", "ls-files", "-z", "--others", "--"]).arg(within).paths()?;
    installed.retain(|path| user.path.join(path).is_file());
    copy_files(&user.path, to, &installed).map(|()| !installed.is_empty())
}

fn copy_files(from: &Path, to: &Path, paths: &[PathBuf]) -> Result<()> {
    let copied = BTreeSet::from_iter(paths.iter().flat_map(|path| path.ancestors()));
    for path in paths {
        let source = from.join(path);
        let copy = to.join(path);
        let copy_one = || {
            // The agent's commit may have put a link there, which would redirect the copy out of the
            // checkout.
            ensure!(!files::is_obstructed(to, path), "a link or a file is in the place of its folder");
            fs::create_dir_all(copy.parent().unwrap_or(to))?;
            files::remove(&copy)?;
            match link_target(from, to, path, &copied) {
                Some(target) => symlink(target, &copy)?,
                None => drop(fs::copy(&source, &copy)?),
            }
            Ok(())
        };
        copy_one().with_context(|| format!("cannot copy {}", source.display()))?;
    }
    Ok(())
}

/// What the copy of `path` links to, or None if it is a plain file.
fn link_target(from: &Path, to: &Path, path: &Path, copied: &BTreeSet<&Path>) -> Option<PathBuf> {
    let source = from.join(path);
    let target = source.read_link().ok()?;
    let mut absolute = PathBuf::new();
    for part in source.parent()?.join(&target).components() {
        if part == Component::ParentDir {
            absolute.pop();
        } else {
            absolute.push(part);
        }
    }
    match (absolute.strip_prefix(from), source.metadata()) {
        (Ok(inside), _) if copied.contains(inside) => {
            Some(if target.is_absolute() { to.join(inside) } else { target })
        }
        // A plain file is copied, so that the agent can edit its own. An executable stays a link, because a
        // program may find its libraries by its real path.
        (_, Ok(file)) if file.is_file() && file.permissions().mode() & 0o111 == 0 => None,
        _ => Some(source.canonicalize().unwrap_or(absolute)),
    }
}
