//! Follows `config.toml`, and lays a project's own settings over it.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bridgeview_api::config::Config;
use bridgeview_store::ProjectId;

use crate::runtime::{Context, Service};

/// An editor may empty the file before it writes it, and that must not cut the scrollback.
const SAVE_DEBOUNCE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Settings {
    reload_at: Option<Instant>,
}

impl Settings {
    /// A file with a mistake changes nothing. Clients read it too, and report the mistake.
    pub fn reload(cx: &Context) {
        if let Ok(config) = Config::load(cx.home.config()) {
            cx.set_config(config);
        }
        let theme_file = cx.config().window.theme_file(cx.home.config());
        let files = [cx.home.config()].into_iter().chain(theme_file.as_deref());
        cx.watch::<Self>(files.flat_map(Config::watched_paths).collect());
    }
}

impl Service for Settings {
    fn files_changed(&mut self, cx: &Context) -> Result<()> {
        self.reload_at = Some(cx.now() + SAVE_DEBOUNCE);
        Ok(())
    }

    fn deadline(&self) -> Option<Instant> {
        self.reload_at
    }

    fn tick(&mut self, cx: &Context) -> Result<()> {
        self.reload_at = None;
        Self::reload(cx);
        Ok(())
    }
}

pub fn with_project(cx: &Context, config: Config, project: &ProjectId) -> Result<Config> {
    config.for_project(project, cx.store.project_settings(project)?.trusted.as_deref())
}

/// As the files are now.
pub fn config_of(cx: &Context, project: &ProjectId) -> Result<Config> {
    with_project(cx, Config::load(cx.home.config())?, project)
}

/// For what must work despite a mistake in the files, such as the editor that fixes them.
pub fn or_last_valid(cx: &Context, config: Result<Config>, may_fall_back: bool) -> Result<Config> {
    config.or_else(|mistake| if may_fall_back { Ok(Config::clone(&cx.config())) } else { Err(mistake) })
}

/// Nothing is merged past a check that was only left out for want of trust.
pub fn trusted_config_of(cx: &Context, project: &ProjectId) -> Result<Config> {
    let config = config_of(cx, project)?;
    ensure!(
        config.untrusted.is_none(),
        "the project's .bridgeview/config.toml has a workflow that you have not trusted, or has lost one that you had; read it in the window, or run `bridgeview trust --show` and then `bridgeview trust`"
    );
    Ok(config)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::Services;
    use crate::runtime::testing::Rig;

    #[test]
    fn a_file_is_read_once_its_save_has_ended_and_a_broken_one_changes_nothing() {
        let mut rig = Rig::new(Services::default().with(Settings::default()));
        let mut save = |text: &str, then: Duration| {
            std::fs::write(rig.cx.home.config(), text).unwrap();
            rig.files_changed();
            rig.advance(then);
            rig.cx.config().terminal.scrollback
        };
        assert_eq!(save("[terminal]\nscrollback = 9", SAVE_DEBOUNCE), 9);
        assert_eq!(save("", SAVE_DEBOUNCE / 2), 9);
        assert_eq!(save("[terminal", SAVE_DEBOUNCE), 9);
        assert_eq!(save("[terminal]\nscrollback = 7", SAVE_DEBOUNCE), 7);
    }
}
