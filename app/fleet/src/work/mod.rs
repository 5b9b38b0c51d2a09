//! From a task to its merge: the backlog, overlaps, review, completion, worktrees and auto mode.

mod approval;
mod assign;
mod auto_mode;
mod imports;
mod merges;
mod notes;
mod overlaps;
mod review;
mod spawn;
mod tasks;
mod unmerged;
mod worktrees;

pub use self::imports::run_import_planner;
pub use self::review::approve;
pub use self::tasks::answer_proposal;
pub use self::worktrees::empty_trash;
use crate::runtime::Services;

pub fn register(services: Services) -> Services {
    services
        .with(imports::Imports::default())
        .with(tasks::Proposals)
        .with(overlaps::Overlaps::default())
        .with(unmerged::UnmergedFiles::default())
        .with(merges::Merges::default())
        .with(auto_mode::AutoMode::default())
}
