//! An agent's work in git: its worktree, its changes, and their way into the base branch.
//!
//! All of it blocks, and none of it touches the store.

mod changes;
mod check;
mod git;
mod landing;
pub(crate) mod worktree;

use std::collections::BTreeSet;
use std::path::PathBuf;

use bridgeview_store::Worktree;

pub use self::changes::{Change, Changes, FileChange, count_lines};
pub(crate) use self::changes::{changed_paths, note_baseline};
pub(crate) use self::git::Git;
pub(crate) use self::landing::Landing;
pub use self::worktree::Losses;

/// Where an agent works, and what tells its files from others' there.
#[derive(Clone, Debug, Default)]
pub(crate) struct Site {
    pub project: String,
    pub cwd: String,
    /// The top of its checkout. None outside a repository.
    pub top: Option<PathBuf>,
    pub worktree: Option<Worktree>,
    /// The file that lists what was already changed when it began.
    pub baseline: PathBuf,
    /// What its own tools have changed, and what other agents' have, from the top.
    pub edited: BTreeSet<String>,
    pub edited_by_others: BTreeSet<String>,
    pub declared: Vec<String>,
    /// Another live pane stands in its worktree.
    pub has_guests: bool,
}
