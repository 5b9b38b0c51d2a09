//! Agents: their evidence, their launches, their panes and their prompts.

pub mod account;
mod attachments;
mod backups;
mod branches;
pub mod checkouts;
pub mod companions;
mod delivery;
mod editor;
pub mod external;
pub mod git_env;
mod ingest;
mod interrupts;
mod keep_awake;
pub mod launch;
mod lifecycle_timers;
pub mod notify;
pub mod observe;
pub mod panes;
pub mod ports;
pub mod prompts;
mod receipts;
mod requests;
mod retention;
mod rules;
mod session_files;
mod shell_jobs;
mod silence;
pub mod tasks;
pub mod turns;
mod unsupported;
mod usage;

pub use self::backups::restore_lost_agents;
pub use self::delivery::cancel_typing;
pub use self::ingest::{Recorder, drain_spool};
pub use self::keep_awake::KEEP_AWAKE;
pub use self::requests::stop;
use crate::runtime::Services;

pub fn register(services: Services) -> Services {
    services
        .with(ingest::Ingest)
        .with(git_env::GitEnvironments::default())
        .with(ports::Ports::default())
        .with(launch::SystemTheme::default())
        .with(launch::Launches::default())
        .with(panes::Panes::default())
        .with(shell_jobs::ShellJobs::default())
        .with(session_files::SessionFiles::default())
        .with(branches::Branches::default())
        .with(checkouts::Removals::default())
        .with(ingest::StoredFiles::default())
        .with(lifecycle_timers::LifecycleTimers::default())
        .with(interrupts::Interrupts::default())
        .with(silence::Silence::default())
        .with(unsupported::Unsupported::default())
        .with(rules::Rules::default())
        .with(receipts::Receipts::default())
        .with(turns::Turns::default())
        .with(delivery::Delivery::default())
        .with(keep_awake::KeepAwake::default())
        .with(usage::Ledger::default())
        .with(backups::Backups::default())
        .with(retention::Retention)
}
