//! Themes, the icon, skills and the demo's scripts.
//!
//! Internal to Bridgeview, with no stable API.

mod theme;

pub use theme::{DARK, LIGHT, Rgb, Theme};

/// What a new configuration file starts as.
pub const SETTINGS: &str = include_str!("../config.toml");
pub const DESKTOP_ENTRY: &str = include_str!("../desktop/bridgeview.desktop");
pub const ICON_SVG: &[u8] = include_bytes!("../desktop/bridgeview.svg");
/// 512 by 512.
pub const ICON_PNG: &[u8] = include_bytes!("../desktop/bridgeview.png");
/// A stand-in agent that uses only the public commands.
pub const DEMO_AGENT: &str = include_str!("../demo/agent.sh");
/// Sets the demo up, opens the window on it, and cleans up.
pub const DEMO_RUN: &str = include_str!("../demo/run.sh");
/// Each skill's name and text.
pub const SKILLS: [(&str, &str); 3] = [
    ("bridgeview-start", include_str!("../skills/start.md")),
    ("bridgeview-complete", include_str!("../skills/complete.md")),
    ("bridgeview-pause", include_str!("../skills/pause.md")),
];
