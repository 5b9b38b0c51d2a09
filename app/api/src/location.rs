//! Which project a folder belongs to.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bridgeview_store::ProjectId;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Location {
    pub project: ProjectId,
    /// Where agents start: the project, a folder in it, or one of its worktrees.
    pub folder: String,
}

impl Location {
    pub fn of(folder: &Path) -> Result<Self> {
        let folder =
            folder.canonicalize().with_context(|| format!("cannot use the folder {}", folder.display()))?;
        ensure!(folder.is_dir(), "{} is not a folder", folder.display());
        let project = bridgeview_git::project_of(&folder);
        let text = |path: &Path| {
            path.to_str()
                .map(str::to_owned)
                .with_context(|| format!("the path {} is not UTF-8", path.display()))
        };
        Ok(Self { project: text(&project)?.into(), folder: text(&folder)? })
    }

    pub fn of_project(project: &ProjectId) -> Self {
        Self { project: project.clone(), folder: project.to_string() }
    }
}

/// Expands a leading `~` in a path that the user typed.
pub fn expand_home(typed: &str) -> PathBuf {
    let rest = typed
        .strip_prefix('~')
        .filter(|rest| rest.is_empty() || rest.starts_with('/'))
        .zip(std::env::home_dir());
    rest.map_or(typed.into(), |(rest, home)| home.join(rest.trim_start_matches('/')))
}
