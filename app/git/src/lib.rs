//! All of Bridgeview's use of git: worktrees, diffs, hooks, checks and merges.
//!
//! Internal to Bridgeview, with no stable API. Every call blocks, and none touches the database.

mod agent_checkout;
mod base;
mod candidate;
mod changes;
mod check_checkout;
mod cli_worktrees;
mod completion;
mod copy;
mod diff;
mod env;
mod fast_forward;
mod files;
mod generated;
mod hooks;
mod ignored;
mod layout;
mod left_out;
mod leftover_processes;
mod process;
#[cfg(test)]
mod properties;
mod pull_request;
mod removal;
mod repo;
mod scan;
mod shared;
mod snapshot;
mod submodules;
mod trash;
mod tree;
pub mod worktree;

pub use agent_checkout::{AgentCheckout, Settings};
pub use changes::{Changes, Commit};
pub use completion::MergeJob;
pub use diff::{Change, FileChange, count_lines};
pub use env::{Cancel, Env};
pub use generated::record_generated;
pub use layout::{Checkout, main_checkout, project_of};
pub use removal::RemovalPreview;
pub use repo::{Repo, Summary};
pub use trash::{DAYS_KEPT, empty_trash};
