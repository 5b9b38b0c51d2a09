//! Which keys do which action: the defaults, and `[keys]` from the configuration.

#[cfg(test)]
mod properties;

use anyhow::{Context, Result, bail, ensure};
use bridgeview_api::Home;
use bridgeview_api::config::Config;
use egui::{Key, Modifiers};

use crate::actions::{self, Action};

const IS_MAC: bool = cfg!(target_os = "macos");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Chord {
    key: Key,
    ctrl: bool,
    shift: bool,
    alt: bool,
    cmd: bool,
}

impl Chord {
    pub fn of(key: Key, modifiers: Modifiers) -> Self {
        Self { key, ctrl: modifiers.ctrl, shift: modifiers.shift, alt: modifiers.alt, cmd: modifiers.mac_cmd }
    }

    fn parse(written: &str) -> Result<Self> {
        let written = written.trim().strip_suffix("++").map_or(written.into(), |rest| format!("{rest}+Plus"));
        let mut parts = written.split('+').map(str::trim);
        let name = parts.next_back().unwrap_or_default();
        let is_named = |key: &Key| {
            [key.name(), key.symbol_or_name(), shown(*key)]
                .iter()
                .any(|other| other.eq_ignore_ascii_case(name))
        };
        let key = Key::from_name(name).or_else(|| Key::ALL.iter().copied().find(is_named));
        let mut chord = Self::of(key.with_context(|| format!("there is no key {name:?}"))?, Modifiers::NONE);
        for modifier in parts {
            match modifier.to_lowercase().as_str() {
                "app" | "cmd" if IS_MAC => chord.cmd = true,
                "app" => {
                    chord.ctrl = true;
                    chord.shift = true;
                }
                "ctrl" | "cmd" => chord.ctrl = true,
                "shift" => chord.shift = true,
                "alt" | "option" => chord.alt = true,
                _ => bail!("there is no modifier {modifier:?}; use Ctrl, Shift, Alt or Cmd"),
            }
        }
        Ok(chord)
    }

    /// Returns whether this can be intercepted from a pane without affecting ordinary typing.
    fn is_chord(self) -> bool {
        let name = self.key.name();
        let types_nothing = name.starts_with("Page") || (name.len() > 1 && name.starts_with('F'));
        self.ctrl || self.alt || self.cmd || types_nothing
    }
}

fn shown(key: Key) -> &'static str {
    match key {
        Key::ArrowLeft => "←",
        Key::ArrowRight => "→",
        Key::ArrowUp => "↑",
        Key::ArrowDown => "↓",
        Key::Escape => "Esc",
        key => key.symbol_or_name(),
    }
}

impl std::fmt::Display for Chord {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let name = shown(self.key);
        if name.len() == 1 && !self.is_chord() {
            return formatter.write_str(&if self.shift { name.into() } else { name.to_lowercase() });
        }
        let held = [(self.cmd, "Cmd+"), (self.ctrl, "Ctrl+"), (self.alt, "Alt+"), (self.shift, "Shift+")];
        held.iter().filter(|(is_held, _)| *is_held).try_for_each(|(_, name)| formatter.write_str(name))?;
        formatter.write_str(name)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Keymap {
    chords: Vec<(Chord, Action)>,
    plain: Vec<(Chord, Action)>,
    in_diff: Vec<(Chord, Action)>,
    pub prefix: Option<Chord>,
}

impl Default for Keymap {
    fn default() -> Self {
        let bind = |keys: fn(&actions::Entry) -> &'static str| {
            let each = |entry| {
                keys(entry)
                    .split_whitespace()
                    .map(|key| (Chord::parse(key).expect("the defaults are tested"), entry.action))
            };
            Vec::from_iter(actions::all().flat_map(each))
        };
        let (in_diff, plain) =
            bind(|entry| entry.plain).into_iter().partition(|(_, action)| action.needs_diff());
        Self { chords: bind(|entry| entry.chord), plain, in_diff, prefix: None }
    }
}

pub fn check_keys(config: &Config, home: &Home) -> Result<()> {
    Keymap::new(config, home).map(drop)
}

impl Keymap {
    pub fn new(config: &Config, home: &Home) -> Result<Self> {
        let mut keymap = Self::default();
        let action = |name: &str| {
            actions::all().find(|entry| entry.name.eq_ignore_ascii_case(name)).map(|entry| entry.action)
        };
        keymap
            .chords
            .retain(|(_, bound)| !config.keys.iter().any(|setting| action(&setting.action) == Some(*bound)));
        let mut own = Vec::new();
        for setting in &config.keys {
            let mut bind = || {
                let action = action(&setting.action);
                ensure!(
                    action.is_some() || setting.action == "prefix",
                    "there is no action {:?}",
                    setting.action
                );
                if setting.chord.trim().is_empty() {
                    return Ok(());
                }
                let chord = Chord::parse(&setting.chord)?;
                ensure!(
                    chord.is_chord(),
                    "{:?} would take ordinary typing from the panes; add Ctrl or Alt",
                    setting.chord
                );
                if let Some(entry) = actions::all().find(|entry| own.contains(&(chord, entry.action))) {
                    bail!("{chord} already does {}", entry.name);
                }
                // A chord of the user's wins, so that a new default cannot break their file.
                keymap.chords.retain(|(default, _)| *default != chord);
                ensure!(keymap.prefix != Some(chord), "{chord} is the prefix");
                match action {
                    Some(action) => own.push((chord, action)),
                    None => keymap.prefix = Some(chord),
                }
                Ok(())
            };
            bind().map_err(|cause| {
                anyhow::anyhow!("{}, line {}: {cause}", home.config().display(), setting.line)
            })?;
        }
        keymap.chords.extend(own);
        Ok(keymap)
    }

    /// Digits and symbols match by physical key, because Ctrl+Shift+1 arrives as `!`. Letters go
    /// by the layout, or on Dvorak the key for Copy would send Ctrl+C.
    pub fn chord(&self, key: Key, physical: Option<Key>, modifiers: Modifiers) -> Option<Action> {
        let name = key.symbol_or_name();
        let is_symbol = name.chars().count() == 1 && !name.starts_with(char::is_alphabetic);
        let is_on_keypad = crate::keypad::character(key, physical).is_some();
        let key = physical.filter(|_| modifiers.shift && is_symbol && !is_on_keypad).unwrap_or(key);
        find(&self.chords, Chord::of(key, modifiers))
    }

    pub fn plain(&self, key: Key, modifiers: Modifiers, is_in_diff: bool) -> Option<Action> {
        // Symbols need Shift on some layouts and not on others.
        let is_symbol = matches!(
            key,
            Key::Colon
                | Key::Semicolon
                | Key::Questionmark
                | Key::Slash
                | Key::OpenCurlyBracket
                | Key::CloseCurlyBracket
        );
        let pressed = Chord::of(key, Modifiers { shift: modifiers.shift && !is_symbol, ..modifiers });
        find(&self.in_diff, pressed).filter(|_| is_in_diff).or_else(|| find(&self.plain, pressed))
    }

    /// After the prefix, a key means what it does in a chord, or else what it does when detached.
    pub fn after_prefix(&self, key: Key, modifiers: Modifiers) -> Option<Action> {
        let in_chord = self.chords.iter().find(|(chord, _)| chord.key == key && modifiers.is_none());
        in_chord.map(|(_, action)| *action).or_else(|| self.plain(key, modifiers, false))
    }

    pub fn keys(&self, action: Action) -> impl Iterator<Item = Chord> {
        self.chords
            .iter()
            .chain(&self.plain)
            .chain(&self.in_diff)
            .filter(move |(_, bound)| *bound == action)
            .map(|(chord, _)| *chord)
    }

    /// The action's plain key, or its chord if it has none.
    pub fn short_hint(&self, action: Action) -> String {
        self.keys(action).last().map(|chord| chord.to_string()).unwrap_or_default()
    }

    /// The action's chord, or its plain key if it has none.
    pub fn hint(&self, action: Action) -> String {
        self.keys(action).next().map(|chord| chord.to_string()).unwrap_or_default()
    }
}

fn find(bindings: &[(Chord, Action)], pressed: Chord) -> Option<Action> {
    bindings.iter().find(|(chord, _)| *chord == pressed).map(|(_, action)| *action)
}

/// The physical key counts too, for layouts whose digits need Shift.
pub fn digit(key: Key, physical: Option<Key>, modifiers: Modifiers) -> Option<u8> {
    let unshifted = physical.filter(|_| modifiers.is_none() && key.name().len() == 1);
    let number = [Some(key), unshifted].into_iter().flatten().find_map(|key| key.name().parse().ok());
    number.filter(|_| !modifiers.ctrl && !modifiers.alt && !modifiers.mac_cmd)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keymap(keys: &str) -> Result<Keymap> {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path().into());
        std::fs::write(home.config(), format!("[keys]\n{keys}")).unwrap();
        Keymap::new(&Config::load(home.config())?, &home)
    }

    #[test]
    fn no_two_defaults_share_a_key() {
        let keymap = Keymap::default();
        for bindings in [&keymap.chords, &keymap.plain, &keymap.in_diff] {
            for (chord, action) in bindings {
                assert_eq!(find(bindings, *chord), Some(*action), "{chord}");
            }
        }
    }

    #[test]
    #[cfg(not(target_os = "macos"))]
    fn digits_match_by_place_and_letters_by_layout() {
        let chord =
            |key, physical| Keymap::default().chord(key, Some(physical), Modifiers::CTRL | Modifiers::SHIFT);
        assert_eq!(chord(Key::Exclamationmark, Key::Num1), Some(Action::AttachNumber(1)));
        assert_eq!(chord(Key::C, Key::I), Some(Action::Copy));
    }

    #[test]
    fn chords_can_be_swapped_and_dropped() {
        let keymap = keymap("grid = 'app+b'\nboard = 'F2'\ndetach = ''\nprefix = 'Ctrl+A'").unwrap();
        assert_eq!(keymap.chord(Key::F2, Some(Key::F2), Modifiers::NONE), Some(Action::Board));
        assert_eq!(keymap.hint(Action::Grid), Keymap::default().hint(Action::Board));
        assert_eq!(keymap.hint(Action::Detach), "Esc");
        assert_eq!(keymap.prefix, Some(Chord::of(Key::A, Modifiers::CTRL)));
    }

    #[test]
    fn the_users_chord_replaces_a_default() {
        let keymap = keymap("grid = 'Ctrl+Shift+PageUp'").unwrap();
        assert_eq!(keymap.chord(Key::PageUp, None, Modifiers::CTRL | Modifiers::SHIFT), Some(Action::Grid));
    }

    #[test]
    fn a_bad_binding_is_named_with_its_line() {
        for (keys, expected) in [
            ("\nfly = 'F2'", "line 3: there is no action \"fly\""),
            ("grid = 'Ctrl+Banana'", "line 2: there is no key \"Banana\""),
            ("grid = 'g'", "ordinary typing"),
            ("board = 'App+B'\ngrid = 'App+B'", "already does board"),
        ] {
            let message = keymap(keys).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }
}
