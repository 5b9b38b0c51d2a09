//! The window. Views read a snapshot and emit intents; nothing in a frame waits on the outside.
//!
//! Internal to Bridgeview, with no stable API.

mod actions;
mod app;
mod attention;
mod fonts;
mod hosts;
mod keyboard;
mod keymap;
mod link;
mod news;
mod overlays;
mod pane;
mod perform;
mod state;
#[cfg(test)]
mod tests;
mod tokens;
mod views;
mod widgets;
mod window;

pub use app::App;
pub use keymap::check_keys;
pub use window::{check_display, run};
