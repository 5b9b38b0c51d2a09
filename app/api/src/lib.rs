//! How the window and the command line talk to a supervisor, on this machine or another.
//!
//! Internal to Bridgeview, with no stable API.

mod build;
pub mod choices;
mod client;
pub mod config;
mod endpoint;
mod error;
mod home;
pub mod launching;
mod layout_comments;
mod location;
pub mod notification;
pub mod payloads;
#[cfg(test)]
mod properties;
pub mod protocol;
pub mod remote;
mod remote_install;
pub mod requests;
pub mod review;
mod snapshot;
pub mod ssh;
mod watch;
mod watcher;
pub mod wording;

pub use build::Build;
pub use client::Client;
pub use endpoint::{Endpoint, PaneAddress};
pub use error::{Error, ErrorCode};
pub use home::Home;
pub use layout_comments::LayoutComment;
pub use location::{Location, expand_home};
pub use notify::ErrorKind as WatchErrorKind;
pub use requests::{Command, Replied, Request};
pub use snapshot::{Snapshot, Update};
pub use watch::{Watch, WatchCloser};
pub use watcher::PathWatcher;

/// A script for `sh` that opens its arguments in the user's editor. As in git, the variables hold shell code,
/// so that they may have flags and quotes. The arguments stay text.
pub const EDITOR_SCRIPT: &str = r#"eval "exec ${VISUAL:-${EDITOR:-vi}}" '"$@"'"#;
