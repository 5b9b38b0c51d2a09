//! The branches and files that a new agent can be pointed at.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::repo::Repo;
use crate::{Checkout, Env, files, layout, main_checkout};

const MAX_FILES: usize = 100_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Overview {
    /// The branch that is checked out. None if there can be no worktree by default.
    pub current_branch: Option<String>,
    /// Local branches and then those that only a remote has, each the most recently changed first.
    pub branches: Vec<Branch>,
    /// Relative to the folder that was asked about.
    pub files: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Branch {
    pub name: String,
    pub is_checked_out: bool,
}

impl Overview {
    pub fn of(folder: &Path, env: &Env) -> Result<Self> {
        let folder = main_checkout(folder);
        let has_files = Checkout::around(&folder).is_some();
        if !has_files && !layout::is_bare_project(&folder) {
            return Ok(Self { files: plain_files(&folder), ..Self::default() });
        }
        let repo = Repo::new(folder, env);
        let checked_out = Vec::from_iter(repo.worktrees()?.into_iter().filter_map(|listed| listed.branch));
        let list = |refs: &str, depth: u8| {
            let format = format!("--format=%(refname:lstrip={depth})");
            repo.git(&["for-each-ref", "--sort=-committerdate", &format, refs]).lines()
        };
        let mut seen = std::collections::HashSet::from(["HEAD".to_owned()]);
        let mut names = [list("refs/heads", 2)?, list("refs/remotes", 3)?].concat();
        names.retain(|name| seen.insert(name.clone()));
        let list_files = || {
            repo.git(&["ls-files", "-z", "--cached", "--others", "--exclude-standard", "--deduplicate"])
                .paths()
        };
        let paths = has_files.then(list_files).transpose()?.unwrap_or_default();
        Ok(Self {
            current_branch: repo.branch()?.filter(|branch| names.contains(branch)),
            branches: names
                .into_iter()
                .map(|name| Branch { is_checked_out: checked_out.contains(&name), name })
                .collect(),
            files: paths.iter().take(MAX_FILES).map(files::display).collect(),
        })
    }
}

fn plain_files(folder: &Path) -> Vec<String> {
    let is_shown = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    // The folder may be a whole home, so the walk itself is bounded.
    let entries = walkdir::WalkDir::new(folder).max_depth(4).into_iter().filter_entry(is_shown).flatten();
    entries
        .take(MAX_FILES / 10)
        .filter(|entry| entry.file_type().is_file())
        .filter_map(|entry| Some(files::display(entry.path().strip_prefix(folder).ok()?)))
        .collect()
}
