//! All of Bridgeview's use of git: worktrees, diffs, hooks, checks and merges.
//!
//! Internal to Bridgeview, with no stable API. Every call blocks, and none touches the database.

mod agent_checkout;
mod anchors;
mod base;
mod candidate;
mod changes;
mod check_checkout;
mod check_results;
mod cli_worktrees;
mod completion;
mod conflicts;
mod copy;
mod diff;
mod env;
mod fast_forward;
mod file_kinds;
mod files;
mod forecast;
mod fork;
mod generated;
mod hooks;
mod ignored;
mod kept_objects;
mod layout;
mod left_out;
mod leftover_processes;
mod merge_job;
mod merged;
mod overview;
mod process;
#[cfg(test)]
mod properties;
mod pull_request;
mod removal;
mod repo;
mod review;
mod rollback;
mod scan;
mod set_up;
mod shared;
mod snapshot;
mod submodules;
mod trash;
mod tree;
pub mod worktree;

pub use agent_checkout::{AgentCheckout, Settings};
pub use changes::{Changes, Commit};
pub use completion::BatchOutcome;
pub use conflicts::{ConflictLines, TrialMerges};
pub use diff::{Change, FileChange, Hunk, count_lines};
pub use env::{Cancel, Env};
pub use file_kinds::{is_image, is_lock_file};
pub use forecast::Forecast;
pub use layout::{Checkout, main_checkout, project_of};
pub use merge_job::MergeJob;
pub use merged::read_merged;
pub use overview::{Branch, Overview};
pub use removal::RemovalPreview;
pub use repo::{Repo, Summary};
pub use review::{Review, ReviewState, Scope};
pub use rollback::{RollbackPlan, RollbackTarget};
pub use set_up::record_generated;
pub use trash::{TRASH_RETENTION_DAYS, empty_trash};
