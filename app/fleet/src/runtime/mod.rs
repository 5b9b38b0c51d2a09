//! What every service runs on: the turn, jobs, timers, the file watcher and connections.
//!
//! `Engine` is the turn itself, and does no waiting. `event_loop` feeds it, and starts its effects.

mod board;
mod clock;
mod connections;
mod context;
mod engine;
pub mod event_loop;
mod jobs;
mod service;
#[cfg(test)]
pub mod testing;
mod timers;

pub use self::board::{Changes, Entry, next_prompt};
pub use self::clock::Clock;
pub use self::context::{Context, Notifier};
pub use self::engine::Engine;
pub use self::jobs::{Job, JobKind};
pub use self::service::{Caller, Handler, Service, Services};
pub use self::timers::Timers;
