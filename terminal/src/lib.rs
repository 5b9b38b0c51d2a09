//! Panes: a detached holder that owns a PTY and an emulator, and the protocol to view and drive it.
//!
//! Internal to Bridgeview, with no stable API. Nothing here knows of agents.

mod client;
mod emulator;
mod ended;
pub mod holder;
pub mod input;
mod lock;
mod pane;
#[cfg(test)]
mod properties;
pub mod protocol;
pub mod relay;
pub mod screen;
mod scrollback;
pub mod socket;
pub mod status;
mod view;
pub mod watchlist;

pub use client::Connection;
pub use ended::EndedPane;
pub use lock::{Lock, is_resource_exhaustion};
pub use pane::{LastScreen, Pane, Pids};
