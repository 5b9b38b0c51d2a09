//! The window's entry points, which a build without the `window` feature lacks.

#[cfg(feature = "window")]
pub use bridgeview_ui::{check_display, check_keys, run};

#[cfg(not(feature = "window"))]
pub use self::absent::{check_display, check_keys, run};

#[cfg(not(feature = "window"))]
mod absent {
    use anyhow::{Result, bail};
    use bridgeview_api::config::Config;
    use bridgeview_api::{Home, Location};

    pub fn check_display() -> Result<()> {
        bail!(
            "this build has no window. Use the commands in `bridgeview --help`, or add this machine as a host in a window elsewhere"
        )
    }

    /// Only the window uses the keys.
    pub fn check_keys(_: &Config, _: &Home) -> Result<()> {
        Ok(())
    }

    pub fn run(_: Home, _: Location) -> Result<()> {
        check_display()
    }
}
