//! Passes what one agent has learned to another: handoffs, recall, memory and bundles.
//!
//! None of this calls a model.

pub mod briefing;
mod bundle;
mod evidence;
pub mod folder;
pub mod handoff;
pub mod memory;
pub mod recall;
mod screen;
mod secrets;
mod successes;

pub use self::evidence::was_not_run;
pub use self::secrets::mask;
