//! Keys as bytes: xterm's "PC-style function keys" and modifyOtherKeys, and kitty's protocol.

use super::{Key, KeyPress, Modifiers, Phase};
use crate::screen::Modes;

pub fn key(press: &KeyPress, modes: Modes) -> String {
    let reports_phase = modes.contains(Modes::KITTY_EVENT_TYPES);
    if press.phase == Phase::Release && !reports_phase {
        String::new()
    } else if modes.intersects(Modes::KITTY_DISAMBIGUATE | Modes::KITTY_ALL_KEYS)
        || (reports_phase && press.phase != Phase::Press)
    {
        kitty(press, modes)
    } else {
        legacy(press, modes)
    }
}

/// The number and final character for a key whose legacy encoding is an escape sequence.
fn sequence(key: Key) -> Option<(u32, char)> {
    const F5_TO_F20: [u32; 16] = [15, 17, 18, 19, 20, 21, 23, 24, 25, 26, 28, 29, 31, 32, 33, 34];
    Some(match key {
        Key::Up => (1, 'A'),
        Key::Down => (1, 'B'),
        Key::Right => (1, 'C'),
        Key::Left => (1, 'D'),
        Key::End => (1, 'F'),
        Key::Home => (1, 'H'),
        Key::Insert => (2, '~'),
        Key::Delete => (3, '~'),
        Key::PageUp => (5, '~'),
        Key::PageDown => (6, '~'),
        Key::Function(number @ 1..=4) => (1, char::from(b'O' + number)),
        Key::Function(number @ 5..=20) => (F5_TO_F20[usize::from(number - 5)], '~'),
        _ => return None,
    })
}

/// The character for a key whose legacy encoding is a single character.
fn character(key: Key) -> Option<char> {
    Some(match key {
        Key::Char(character) | Key::Keypad(character) => character,
        Key::Enter => '\r',
        Key::Tab => '\t',
        Key::Backspace => '\x7f',
        Key::Escape => '\x1b',
        _ => return None,
    })
}

/// The character that Ctrl produces with this one, following X11.
fn control(character: char, shift: bool) -> Option<char> {
    Some(match character {
        'a'..='z' | '@'..='_' => char::from(character as u8 & 0x1f),
        ' ' | '2' | '`' => '\0',
        '3'..='7' => char::from(character as u8 - b'3' + 0x1b),
        '/' if !shift => '\x1f',
        '-' => '\x1f',
        '8' | '?' | '/' => '\x7f',
        '\x7f' => '\x08',
        _ => return None,
    })
}

fn legacy(press: &KeyPress, modes: Modes) -> String {
    let KeyPress { key, modifiers, .. } = *press;
    let parameter = modifiers.bits() + 1;
    if let Some((number, last)) = sequence(key) {
        return match last {
            _ if !modifiers.is_empty() => format!("\x1b[{number};{parameter}{last}"),
            '~' => format!("\x1b[{number}~"),
            _ if modes.contains(Modes::APP_CURSOR) || matches!(key, Key::Function(_)) => {
                format!("\x1bO{last}")
            }
            _ => format!("\x1b[{last}"),
        };
    }
    let Some(base) = character(key) else { return String::new() };
    let shift = modifiers.contains(Modifiers::SHIFT);
    let ctrl = modifiers.contains(Modifiers::CTRL);
    if matches!(key, Key::Keypad(_)) && modes.contains(Modes::APP_KEYPAD) && modifiers.is_empty() {
        // The VT100's codes are the characters plus 64.
        return format!("\x1bO{}", char::from((base as u8).wrapping_add(64)));
    }
    if key == Key::Tab && modifiers == Modifiers::SHIFT {
        return "\x1b[Z".into();
    }
    let shifted = if shift { base.to_uppercase().collect() } else { base.to_string() };
    let text = press.text.clone().unwrap_or(shifted);
    let has_no_plain_form = if ctrl { control(base, shift).is_none() } else { shift && base.is_control() };
    let is_modified = !(modifiers - Modifiers::SHIFT).is_empty() || has_no_plain_form;
    if (modes.contains(Modes::MODIFY_OTHER_KEYS_2) && is_modified)
        || (modes.contains(Modes::MODIFY_OTHER_KEYS_1) && has_no_plain_form)
    {
        return format!("\x1b[27;{parameter};{}~", u32::from(text.chars().next().unwrap_or(base)));
    }
    if modifiers.contains(Modifiers::SUPER) {
        return String::new();
    }
    let text = control(base, shift).filter(|_| ctrl).map_or(text, String::from);
    if modifiers.contains(Modifiers::ALT) { format!("\x1b{text}") } else { text }
}

fn kitty(press: &KeyPress, modes: Modes) -> String {
    let KeyPress { key, modifiers, phase, .. } = *press;
    let text = press
        .text
        .as_deref()
        .filter(|_| (modifiers - Modifiers::SHIFT).is_empty() && phase != Phase::Release);
    if !modes.contains(Modes::KITTY_ALL_KEYS) {
        if let Some(text) = text {
            return text.into();
        }
        // These keep their legacy encoding, so that `reset` can be typed after a program has crashed.
        if matches!(key, Key::Enter | Key::Tab | Key::Backspace) && modifiers.is_empty() {
            return if phase == Phase::Release { String::new() } else { legacy(press, modes) };
        }
    }
    let code = match key {
        // `CSI R` would be taken for a cursor position report.
        Key::Function(3) => Some((13, '~')),
        Key::Function(number @ 13..) => Some((57363 + u32::from(number), 'u')),
        Key::Keypad(character) => {
            "0123456789./*-+\r".find(character).map(|index| (57399 + index as u32, 'u'))
        }
        _ => sequence(key).or_else(|| Some((character(key)?.into(), 'u'))),
    };
    let Some((number, last)) = code else { return String::new() };

    let mut fields = [number.to_string(), String::new(), String::new()];
    if let Key::Char(base) = key
        && modes.contains(Modes::KITTY_ALTERNATE_KEYS)
        && modifiers.contains(Modifiers::SHIFT)
        && let shifted =
            press.text.as_ref().and_then(|text| text.chars().next()).unwrap_or(base.to_ascii_uppercase())
        && shifted != base
    {
        fields[0] += &format!(":{}", u32::from(shifted));
    }
    let event = match phase {
        Phase::Repeat if modes.contains(Modes::KITTY_EVENT_TYPES) => ":2",
        Phase::Release => ":3",
        _ => "",
    };
    if !modifiers.is_empty() || !event.is_empty() {
        fields[1] = format!("{}{event}", modifiers.bits() + 1);
    }
    if let Some(text) = text.filter(|_| modes.contains(Modes::KITTY_TEXT)) {
        fields[2] = text.chars().map(|c| u32::from(c).to_string()).collect::<Vec<_>>().join(":");
    }
    match fields.join(";").trim_end_matches(';') {
        "1" if last != 'u' => format!("\x1b[{last}"),
        fields => format!("\x1b[{fields}{last}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(modes: Modes, cases: &[(&str, &str)]) {
        for (name, bytes) in cases {
            assert_eq!(key(&name.parse().unwrap(), modes), *bytes, "{name} in {modes:?}");
        }
    }

    fn typed(base: char, modifiers: Modifiers, text: &str) -> KeyPress {
        KeyPress { text: Some(text.into()), ..KeyPress::new(Key::Char(base), modifiers) }
    }

    #[test]
    fn legacy_keys() {
        check(
            Modes::empty(),
            &[
                ("a", "a"),
                ("A", "A"),
                ("+", "+"),
                ("Space", " "),
                ("Enter", "\r"),
                ("Shift+Enter", "\r"),
                ("Alt+Enter", "\x1b\r"),
                ("Esc", "\x1b"),
                ("Tab", "\t"),
                ("Shift+Tab", "\x1b[Z"),
                ("Backspace", "\x7f"),
                ("Ctrl+Backspace", "\x08"),
                ("Alt+Backspace", "\x1b\x7f"),
                ("Ctrl+C", "\x03"),
                ("Ctrl+V", "\x16"),
                ("Ctrl+X", "\x18"),
                ("Ctrl+Q", "\x11"),
                ("Ctrl+Z", "\x1a"),
                ("Ctrl+Space", "\0"),
                ("Ctrl+[", "\x1b"),
                ("Ctrl+\\", "\x1c"),
                ("Ctrl+]", "\x1d"),
                ("Ctrl+6", "\x1e"),
                ("Ctrl+/", "\x1f"),
                ("Ctrl+_", "\x1f"),
                ("Ctrl+1", "1"),
                ("Alt+b", "\x1bb"),
                ("Alt+Shift+b", "\x1bB"),
                ("Ctrl+Alt+h", "\x1b\x08"),
                ("Super+k", ""),
                ("Up", "\x1b[A"),
                ("Ctrl+Right", "\x1b[1;5C"),
                ("Home", "\x1b[H"),
                ("Shift+End", "\x1b[1;2F"),
                ("Delete", "\x1b[3~"),
                ("Alt+PageUp", "\x1b[5;3~"),
                ("F1", "\x1bOP"),
                ("Shift+F4", "\x1b[1;2S"),
                ("F5", "\x1b[15~"),
                ("F12", "\x1b[24~"),
            ],
        );
    }

    #[test]
    fn application_cursor_and_keypad() {
        check(
            Modes::APP_CURSOR,
            &[("Up", "\x1bOA"), ("End", "\x1bOF"), ("Ctrl+Up", "\x1b[1;5A"), ("PageUp", "\x1b[5~")],
        );
        let keypad =
            |character, modes| key(&KeyPress::new(Key::Keypad(character), Modifiers::empty()), modes);
        assert_eq!(
            ['0', '9', '+', '\r'].map(|c| keypad(c, Modes::APP_KEYPAD)),
            ["\x1bOp", "\x1bOy", "\x1bOk", "\x1bOM"]
        );
        assert_eq!(['7', '\r'].map(|c| keypad(c, Modes::empty())), ["7", "\r"]);
        assert_eq!(keypad('\r', Modes::KITTY_DISAMBIGUATE), "\x1b[57414u");
    }

    #[test]
    fn modify_other_keys() {
        check(
            Modes::MODIFY_OTHER_KEYS_1,
            &[
                ("Ctrl+C", "\x03"),
                ("Ctrl+1", "\x1b[27;5;49~"),
                ("Shift+Enter", "\x1b[27;2;13~"),
                ("Alt+b", "\x1bb"),
            ],
        );
        check(
            Modes::MODIFY_OTHER_KEYS_2,
            &[
                ("A", "A"),
                ("Enter", "\r"),
                ("Ctrl+C", "\x1b[27;5;99~"),
                ("Ctrl+Shift+C", "\x1b[27;6;67~"),
                ("Alt+b", "\x1b[27;3;98~"),
                ("Shift+Enter", "\x1b[27;2;13~"),
                ("Ctrl+Tab", "\x1b[27;5;9~"),
                ("Shift+Tab", "\x1b[Z"),
            ],
        );
    }

    #[test]
    fn kitty_disambiguates() {
        check(
            Modes::KITTY_DISAMBIGUATE | Modes::APP_CURSOR | Modes::MODIFY_OTHER_KEYS_2,
            &[
                ("a", "a"),
                ("A", "A"),
                ("Enter", "\r"),
                ("Tab", "\t"),
                ("Backspace", "\x7f"),
                ("Esc", "\x1b[27u"),
                ("Shift+Enter", "\x1b[13;2u"),
                ("Shift+Tab", "\x1b[9;2u"),
                ("Ctrl+C", "\x1b[99;5u"),
                ("Alt+b", "\x1b[98;3u"),
                ("Super+k", "\x1b[107;9u"),
                ("Up", "\x1b[A"),
                ("Ctrl+Up", "\x1b[1;5A"),
                ("F1", "\x1b[P"),
                ("F3", "\x1b[13~"),
                ("F13", "\x1b[57376u"),
                ("Delete", "\x1b[3~"),
            ],
        );
    }

    #[test]
    fn kitty_reports_phases_alternates_and_text() {
        let phase = |name: &str, phase, modes| key(&KeyPress { phase, ..name.parse().unwrap() }, modes);
        let events = Modes::KITTY_DISAMBIGUATE | Modes::KITTY_EVENT_TYPES;
        assert_eq!(phase("a", Phase::Release, events), "\x1b[97;1:3u");
        assert_eq!(phase("Up", Phase::Repeat, events), "\x1b[1;1:2A");
        assert_eq!(phase("Enter", Phase::Release, events), "");
        assert_eq!(phase("a", Phase::Release, Modes::KITTY_DISAMBIGUATE), "");
        check(Modes::KITTY_DISAMBIGUATE | Modes::KITTY_ALTERNATE_KEYS, &[("Ctrl+Shift+a", "\x1b[97:65;6u")]);
        check(Modes::KITTY_ALL_KEYS, &[("a", "\x1b[97u"), ("Enter", "\x1b[13u")]);
        check(Modes::KITTY_ALL_KEYS | Modes::KITTY_TEXT, &[("a", "\x1b[97;;97u"), ("A", "\x1b[97;2;65u")]);
    }

    #[test]
    fn alt_gr_and_dead_keys_give_their_text_alone() {
        for modes in [Modes::empty(), Modes::KITTY_DISAMBIGUATE, Modes::MODIFY_OTHER_KEYS_2] {
            for (base, text) in [('q', "@"), ('7', "{"), ('e', "é")] {
                assert_eq!(key(&typed(base, Modifiers::empty(), text), modes), text);
            }
        }
    }
}
