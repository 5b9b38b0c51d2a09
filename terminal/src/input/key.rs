//! Keys, and their names as people write them.

use std::str::FromStr;

use bitflags::bitflags;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Key {
    /// The character that the key gives without Shift.
    Char(char),
    /// A digit, one of `./*-+`, or `\r`, on the keypad.
    Keypad(char),
    Function(u8),
    Enter,
    Tab,
    Backspace,
    Escape,
    Up,
    Down,
    Left,
    Right,
    Home,
    End,
    PageUp,
    PageDown,
    Insert,
    Delete,
}

bitflags! {
    /// The bits are those of xterm's and kitty's modifier parameter.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
    #[serde(transparent)]
    pub struct Modifiers: u8 {
        const SHIFT = 1;
        const ALT = 1 << 1;
        const CTRL = 1 << 2;
        const SUPER = 1 << 3;
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    #[default]
    Press,
    Repeat,
    Release,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyPress {
    pub key: Key,
    pub modifiers: Modifiers,
    /// The text that the keyboard layout produces, with Shift, AltGr and dead keys applied.
    pub text: Option<String>,
    pub phase: Phase,
}

impl KeyPress {
    pub fn new(key: Key, modifiers: Modifiers) -> Self {
        let text = match key {
            Key::Char(character) if modifiers.contains(Modifiers::SHIFT) => {
                Some(character.to_uppercase().collect())
            }
            Key::Char(character) => Some(character.into()),
            _ => None,
        };
        Self { key, modifiers, text, phase: Phase::Press }
    }
}

impl FromStr for KeyPress {
    type Err = String;

    /// Reads `Enter`, `ctrl+c`, `Shift+Tab`, `F5` or a single character.
    fn from_str(written: &str) -> Result<Self, String> {
        let unknown = || {
            format!(
                "there is no key {written:?}. Keys are single characters, Enter, Esc, Tab, Space, Backspace, \
                 Delete, Insert, Up, Down, Left, Right, Home, End, PageUp, PageDown and F1 to F20, \
                 each with any of Ctrl+, Alt+ and Shift+"
            )
        };
        let mut modifiers = Modifiers::empty();
        let mut name = written;
        while let Some((modifier, rest)) = name.split_once('+').filter(|(_, rest)| !rest.is_empty()) {
            modifiers |= Modifiers::from_name(&modifier.to_uppercase()).ok_or_else(unknown)?;
            name = rest;
        }
        if let Ok(character) = name.parse::<char>() {
            // The capital in `Ctrl+C` does not imply Shift, but a lone `C` does.
            if modifiers.is_empty() && character.is_ascii_uppercase() {
                modifiers = Modifiers::SHIFT;
            }
            return Ok(Self::new(Key::Char(character.to_ascii_lowercase()), modifiers));
        }
        let key = match name.to_lowercase().as_str() {
            "enter" | "return" => Key::Enter,
            "esc" | "escape" => Key::Escape,
            "tab" => Key::Tab,
            "space" => Key::Char(' '),
            "backspace" => Key::Backspace,
            "delete" => Key::Delete,
            "insert" => Key::Insert,
            "up" => Key::Up,
            "down" => Key::Down,
            "left" => Key::Left,
            "right" => Key::Right,
            "home" => Key::Home,
            "end" => Key::End,
            "pageup" => Key::PageUp,
            "pagedown" => Key::PageDown,
            other => {
                let number = other.strip_prefix('f').and_then(|number| number.parse().ok());
                Key::Function(number.filter(|number| (1..=20).contains(number)).ok_or_else(unknown)?)
            }
        };
        Ok(Self::new(key, modifiers))
    }
}
