//! The supervisor, its client, the providers, and the parts that run inside a pane.
//!
//! Internal to Bridgeview, with no stable API.

mod ancestry;
mod binary;
mod client;
pub mod config;
pub mod doctor;
mod environment;
mod home;
pub mod inside;
pub mod launching;
mod notification;
mod observation;
mod project;
mod prompt;
pub mod protocol;
pub mod providers;
mod skill;
mod snapshot;
mod spool;
pub mod supervisor;
mod text;
mod waiter;
pub mod work;

pub use client::{Client, Watch};
pub use environment::Environment;
pub use home::Home;
pub use project::Location;
pub use prompt::for_failure as prompt_for_failure;
pub use snapshot::Snapshot;
pub use text::visible;
