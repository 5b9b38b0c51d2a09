//! Finds the checkout and project that a folder belongs to. It reads the files that gitrepository-layout(5)
//! describes, so that no git process is needed.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// This file in the common git folder names the main checkout, when git itself has no record of it.
const PROJECT_FILE: &str = "bridgeview-project";
/// Marks the git folder of a worktree that Bridgeview has made.
const OWNER_FILE: &str = "bridgeview-worktree";
const MAX_FILE_BYTES: u64 = 1 << 20;

pub struct Checkout {
    pub top: PathBuf,
    pub git_folder: PathBuf,
}

/// The repository controls these files, so one may be a pipe or huge. Git allows any bytes in
/// them, which `read_text` would refuse.
fn read(path: &Path) -> Option<String> {
    path.metadata().ok().filter(|file| file.is_file() && file.len() <= MAX_FILE_BYTES)?;
    Some(String::from_utf8_lossy(&std::fs::read(path).ok()?).trim_end().into())
}

fn git_folder_of(top: &Path) -> Option<PathBuf> {
    let dot_git = top.join(".git");
    let folder = match read(&dot_git) {
        Some(link) => top.join(link.strip_prefix("gitdir:")?.trim()).canonicalize().ok()?,
        None => dot_git,
    };
    folder.join("HEAD").is_file().then_some(folder)
}

/// The last value under `[core]`. Includes are not followed, because git does not read `bare` or `worktree`
/// from an included file either.
fn core_setting(git_folder: &Path, name: &str) -> Option<String> {
    let text =
        Vec::from_iter(["config", "config.worktree"].iter().filter_map(|file| read(&git_folder.join(file))));
    let mut is_core = false;
    let mut value = None;
    for line in text.iter().flat_map(|text| text.trim_start_matches('\u{feff}').lines()).map(str::trim) {
        if line.starts_with('[') {
            is_core = line.eq_ignore_ascii_case("[core]");
        } else if let Some((key, written)) = line.split_once('=')
            && is_core
            && key.trim().eq_ignore_ascii_case(name)
        {
            value = Some(written.trim().trim_matches('"').into());
        }
    }
    value
}

fn is_bare(git_folder: &Path) -> bool {
    git_folder.join("objects").is_dir()
        && core_setting(git_folder, "bare").is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

/// The bare repository that this folder is, or that its `.git` leads to.
fn bare_repository(folder: &Path) -> Option<PathBuf> {
    Some(git_folder_of(folder).unwrap_or_else(|| folder.into())).filter(|git_folder| is_bare(git_folder))
}

impl Checkout {
    /// The nearest `.git`, which may be a bare repository's.
    fn nearest(folder: &Path) -> Option<Self> {
        folder.ancestors().find_map(|top| Some(Self { git_folder: git_folder_of(top)?, top: top.into() }))
    }

    pub fn around(folder: &Path) -> Option<Self> {
        Self::nearest(folder).filter(|checkout| !is_bare(&checkout.git_folder))
    }

    /// None unless this is a linked worktree.
    fn common_folder(&self) -> Option<PathBuf> {
        self.git_folder.join(read(&self.git_folder.join("commondir"))?).canonicalize().ok()
    }

    /// Whether `top` is itself the root of a linked worktree.
    pub fn is_linked_worktree(top: &Path) -> bool {
        Self::nearest(top).is_some_and(|checkout| checkout.top == top && checkout.common_folder().is_some())
    }

    /// The branch, or the abbreviated commit id when HEAD is detached.
    pub fn branch(&self) -> Option<String> {
        let head = read(&self.git_folder.join("HEAD"))?;
        let branch = head.strip_prefix("ref: refs/heads/").or(head.get(..7));
        // A reftable repository keeps only this placeholder in the file.
        branch.filter(|branch| *branch != ".invalid").map(str::to_owned)
    }
}

/// The folder that stands for a repository and all of its worktrees: the main checkout, or for a
/// bare repository the folder that has it as its `.git`, or else the repository itself.
pub fn project_of(folder: &Path) -> PathBuf {
    let Some(checkout) = Checkout::nearest(folder) else { return folder.into() };
    let Some(common) = checkout.common_folder() else { return checkout.top };
    owner_of(&common).or_else(|| is_bare(&common).then_some(common)).unwrap_or(checkout.top)
}

/// The folder whose `.git` is, or leads to, this git folder.
fn owner_of(common: &Path) -> Option<PathBuf> {
    let named = [core_setting(common, "worktree"), read(&common.join(PROJECT_FILE))];
    let named = named.into_iter().flatten().filter_map(|path| common.join(path).canonicalize().ok());
    let mut candidates = common.parent().map(Path::to_owned).into_iter().chain(named);
    candidates.find(|top| git_folder_of(top).is_some_and(|folder| folder == common))
}

/// Lets worktrees find a project that was made with `--separate-git-dir`.
pub(crate) fn record_project(common: &Path, project: &Path) -> Result<()> {
    if owner_of(common).is_none() && !is_bare(common) {
        std::fs::write(common.join(PROJECT_FILE), project.as_os_str().as_bytes())?;
    }
    Ok(())
}

pub(crate) fn mark_as_ours(worktree: &Path) -> Result<()> {
    let folder = git_folder_of(worktree).context("the new worktree has no git folder")?;
    Ok(std::fs::write(folder.join(OWNER_FILE), "")?)
}

/// The checkout that holds the project's files. For a bare repository it is the worktree of the default
/// branch, or else the user's oldest worktree.
pub fn main_checkout(project: &Path) -> PathBuf {
    let Some(bare) = bare_repository(project) else { return project.into() };
    let default_head = read(&bare.join("HEAD"));
    let rank = |admin: PathBuf| {
        let head = read(&admin.join("HEAD"))?;
        let is_ours = admin.join(OWNER_FILE).exists() || head.starts_with("ref: refs/heads/bridgeview/");
        let is_users = head.starts_with("ref:") && !is_ours;
        let top = admin.join(read(&admin.join("gitdir"))?).parent()?.canonicalize().ok()?;
        let created = admin.join("commondir").metadata().and_then(|file| file.modified()).ok()?;
        is_users.then(|| (Some(head) != default_head, created, top))
    };
    let worktrees = bare.join("worktrees").read_dir().into_iter().flatten().flatten();
    worktrees.filter_map(|entry| rank(entry.path())).min().map_or(project.into(), |(.., top)| top)
}

pub(crate) fn is_bare_project(project: &Path) -> bool {
    bare_repository(project).is_some()
}
