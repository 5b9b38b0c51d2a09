//! Watches the configuration file, and loads the fonts that it names.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use anyhow::{Result, anyhow};
use bridgeview_api::config::Config;
use bridgeview_api::{Home, PathWatcher};

use super::{Event, EventSender};
use crate::fonts;
use crate::keymap::Keymap;

/// Editors save in several steps.
const SAVE_DEBOUNCE: Duration = Duration::from_millis(80);
/// How often the file is read while it cannot be watched.
const POLL_INTERVAL: Duration = Duration::from_secs(2);

pub fn load_settings(home: &Home) -> Result<(Config, Keymap)> {
    let config = Config::load(home.config())?;
    Keymap::new(&config, home).map(|keymap| (config, keymap))
}

pub(super) fn follow(home: &Home, events: &EventSender) {
    let (changed, changes) = channel();
    // A send fails only once this function has returned.
    let mut watcher = PathWatcher::new(move |_| _ = changed.send(()));
    let mut loaded_font = None;
    let mut theme_file = None;
    loop {
        let files = [home.config()].into_iter().chain(theme_file.as_deref());
        let is_watched = watcher.follow(files.flat_map(Config::watched_paths).collect()).is_ok();
        let mut problem;
        let font = match load_settings(home) {
            Ok(settings) => {
                let named_theme = settings.0.window.theme_file(home.config());
                // Watch a newly named theme before it is read, so that no change to it is missed.
                if std::mem::replace(&mut theme_file, named_theme) != theme_file {
                    continue;
                }
                problem = settings.0.window.theme_problem().map(|cause| anyhow!("{cause}"));
                let font = settings.0.terminal.font.clone();
                events.send(Event::Settings(settings.into()));
                font
            }
            Err(error) => {
                problem = Some(error);
                loaded_font.clone().flatten()
            }
        };
        if loaded_font.as_ref() != Some(&font) {
            let mut definitions = fonts::bundled();
            match fonts::add_system_fonts(&mut definitions, font.as_deref()) {
                Ok(()) => loaded_font = Some(font),
                Err(error) => (problem, loaded_font) = (Some(error), None),
            }
            events.send(Event::Fonts(definitions));
        }
        if !events.send(Event::SettingsProblem(problem.map(|error| format!("{error:#}"))))
            || changes.recv_timeout(if is_watched { Duration::MAX } else { POLL_INTERVAL })
                == Err(RecvTimeoutError::Disconnected)
        {
            return;
        }
        while changes.recv_timeout(SAVE_DEBOUNCE).is_ok() {}
    }
}
