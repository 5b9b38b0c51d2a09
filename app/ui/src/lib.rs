//! The window. Views read a snapshot and emit intents; nothing in a frame waits on the outside.
//!
//! Internal to Bridgeview, with no stable API.

mod actions;
mod backend;
mod document;
mod emoji;
mod features;
mod fonts;
mod keymap;
mod keypad;
mod pane;
mod scene;
mod shell;
#[cfg(test)]
mod tests;
mod tokens;
mod widgets;
mod window;

pub use keymap::check_keys;
pub use shell::App;
pub use window::{check_display, run};
