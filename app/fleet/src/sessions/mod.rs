//! The CLIs' own sessions: those that are live elsewhere, past ones, resuming them, sleep, and handoffs.

mod discovery;
mod handoffs;
mod resume;
mod search;
mod sleep;
mod tmux;
mod tmux_report;

pub use self::discovery::Discovery;
pub use self::search::SessionIndex;
pub use self::sleep::{Sleep, postpone_sleep, sleep_now};
pub use self::tmux::{Tmux, adopter_of};
use crate::runtime::Services;

pub fn register(services: Services, stores: Vec<bridgeview_providers::SessionStore>) -> Services {
    services.with(Discovery::new(stores)).with(Tmux).with(SessionIndex::default()).with(Sleep::default())
}
