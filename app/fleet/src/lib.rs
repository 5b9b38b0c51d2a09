//! The supervisor, its client, the providers, and the parts that run inside a pane.
//!
//! Internal to Bridgeview, with no stable API.

mod access;
mod account;
mod ancestry;
mod binary;
mod client;
pub mod config;
pub mod context;
pub mod doctor;
mod environment;
mod history;
mod home;
pub mod hosts;
pub mod inside;
pub mod launching;
mod login_shell;
mod notification;
mod observation;
mod process;
mod project;
mod prompt;
#[cfg(test)]
mod properties;
pub mod protocol;
pub mod providers;
pub mod runs;
mod skill;
mod snapshot;
mod spool;
pub mod supervisor;
mod text;
mod tmux;
mod waiter;

pub use client::{Client, Watch};
pub use environment::Environment;
pub use history::run_indexer;
pub use home::Home;
pub use notification::announce;
pub use process::exec_detached;
pub use project::{Location, in_home};
pub use prompt::for_failure as prompt_for_failure;
pub use snapshot::Snapshot;
pub use text::{abridged, as_command, inert_json, visible};
