//! From a task to its merge: the backlog, overlaps, review, completion, worktrees and auto mode.

mod approval;
mod assign;
mod auto_mode;
mod auto_search;
mod batches;
mod completions;
mod conflicts;
mod forecasts;
mod imports;
mod merge_job;
mod merges;
mod notes;
mod overlaps;
mod pushes;
mod spawn;
mod stacks;
mod tasks;
mod unmerged;
mod worktrees;

pub use self::auto_mode::{count_failure, count_success, is_on as is_auto_mode_on, may_prompt_by_itself};
pub use self::completions::approve;
pub use self::imports::{run_import_planner, until_done as until_imports_are_done};
pub use self::merge_job::prepare as prepare_merge_job;
pub use self::notes::write_completion_notes;
pub use self::stacks::release_children;
pub use self::tasks::answer_proposal;
pub use self::worktrees::empty_trash;
use crate::runtime::Services;

pub fn register(services: Services) -> Services {
    services
        .with(imports::Imports::default())
        .with(tasks::Proposals)
        .with(overlaps::Overlaps::default())
        .with(unmerged::UnmergedFiles::default())
        .with(conflicts::Conflicts::default())
        .with(completions::PendingApprovals::default())
        .with(stacks::Stacks)
        .with(merges::Merges::default())
        .with(forecasts::Forecasts::default())
        .with(auto_mode::AutoMode::default())
}
