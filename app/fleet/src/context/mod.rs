//! What one agent has learned, on its way to another: handoffs, recall, memory and bundles.
//!
//! No model is called for any of it.

mod briefing;
mod bundle;
mod evidence;
pub(crate) mod folder;
mod handoff;
pub(crate) mod memory;
pub(crate) mod recall;
mod screen;
mod secrets;
mod successes;

pub use self::briefing::Briefing;
pub(crate) use self::briefing::{CONTINUATION, as_background, handoff_in};
pub use self::handoff::{Basis, Cited, Handoff};
pub(crate) use self::handoff::{MOST_SOURCES, Origin};
pub use self::memory::Note;
pub use self::recall::Recall;
pub use self::secrets::mask;
