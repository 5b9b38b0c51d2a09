//! The supervisor, and the helper processes that run in or around a pane.
//!
//! Internal to Bridgeview, with no stable API. Each module uses only those that are listed before it in
//! `docs/architecture.md`.

mod agents;
mod context;
mod decisions;
pub mod doctor;
mod history;
pub mod hosts;
mod projects;
mod pull_requests;
mod review;
pub mod roles;
mod runs;
mod runtime;
mod sessions;
mod spool;
pub mod supervisor;
mod waiter;
mod work;

pub use context::mask;
pub use history::run_indexer;
pub use runs::run_runner;
pub use work::run_import_planner;
