//! Which project a folder belongs to, and which branch it is on.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::text::read_small;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Location {
    pub project: String,
    /// Where agents start: the project, a folder in it, or one of its worktrees.
    pub folder: String,
}

impl Location {
    pub fn of(folder: &Path) -> Result<Self> {
        let folder =
            folder.canonicalize().with_context(|| format!("cannot use the folder {}", folder.display()))?;
        ensure!(folder.is_dir(), "{} is not a folder", folder.display());
        let project = Checkout::around(&folder).map_or_else(|| folder.clone(), |checkout| checkout.project());
        let text = |path: &Path| {
            path.to_str()
                .map(str::to_owned)
                .with_context(|| format!("the path {} is not UTF-8", path.display()))
        };
        Ok(Self { project: text(&project)?, folder: text(&folder)? })
    }

    pub fn of_project(project: &str) -> Self {
        Self { project: project.into(), folder: project.into() }
    }
}

/// Read from the files that gitrepository-layout(5) describes, so that no process starts for it.
pub(crate) struct Checkout {
    pub top: PathBuf,
    pub git_folder: PathBuf,
}

impl Checkout {
    pub fn around(folder: &Path) -> Option<Self> {
        folder.ancestors().find_map(|top| {
            let dot_git = top.join(".git");
            let git_folder = match read_small(&dot_git) {
                Ok(link) => top.join(link.strip_prefix("gitdir:")?.trim()).canonicalize().ok()?,
                Err(_) => dot_git,
            };
            git_folder.join("HEAD").is_file().then(|| Self { top: top.into(), git_folder })
        })
    }

    /// The main checkout, of which this may be a worktree.
    fn project(self) -> PathBuf {
        let common = read_small(&self.git_folder.join("commondir")).ok();
        let common = common.and_then(|path| self.git_folder.join(path.trim()).canonicalize().ok());
        let main = common.as_deref().filter(|common| common.ends_with(".git")).and_then(Path::parent);
        main.map_or(self.top, Path::to_owned)
    }

    /// The branch, or the start of the commit when detached.
    pub fn branch(&self) -> Option<String> {
        let head = read_small(&self.git_folder.join("HEAD")).ok()?;
        let branch = head.trim().strip_prefix("ref: refs/heads/").or(head.get(..7));
        // A reftable repository keeps only this placeholder in the file.
        branch.filter(|branch| *branch != ".invalid").map(str::to_owned)
    }
}

/// A typed path, with `~` for the home folder.
pub fn in_home(typed: &str) -> PathBuf {
    let rest = typed
        .strip_prefix('~')
        .filter(|rest| rest.is_empty() || rest.starts_with('/'))
        .zip(std::env::home_dir());
    rest.map_or(typed.into(), |(rest, home)| home.join(rest.trim_start_matches('/')))
}
