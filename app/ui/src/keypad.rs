//! egui does not tell the keypad's keys from the others. So each is given a spare function key as its
//! physical key before egui sees it, and a pane looks that up again.

use egui::Key;
use winit::event::KeyEvent;
use winit::keyboard::{KeyCode, NamedKey, PhysicalKey};

#[rustfmt::skip]
const KEYS: [(KeyCode, char, KeyCode, Key); 16] = [
    (KeyCode::Numpad0, '0', KeyCode::F20, Key::F20),
    (KeyCode::Numpad1, '1', KeyCode::F21, Key::F21),
    (KeyCode::Numpad2, '2', KeyCode::F22, Key::F22),
    (KeyCode::Numpad3, '3', KeyCode::F23, Key::F23),
    (KeyCode::Numpad4, '4', KeyCode::F24, Key::F24),
    (KeyCode::Numpad5, '5', KeyCode::F25, Key::F25),
    (KeyCode::Numpad6, '6', KeyCode::F26, Key::F26),
    (KeyCode::Numpad7, '7', KeyCode::F27, Key::F27),
    (KeyCode::Numpad8, '8', KeyCode::F28, Key::F28),
    (KeyCode::Numpad9, '9', KeyCode::F29, Key::F29),
    (KeyCode::NumpadDecimal, '.', KeyCode::F30, Key::F30),
    (KeyCode::NumpadDivide, '/', KeyCode::F31, Key::F31),
    (KeyCode::NumpadMultiply, '*', KeyCode::F32, Key::F32),
    (KeyCode::NumpadSubtract, '-', KeyCode::F33, Key::F33),
    (KeyCode::NumpadAdd, '+', KeyCode::F34, Key::F34),
    (KeyCode::NumpadEnter, '\r', KeyCode::F35, Key::F35),
];

/// With Num Lock off, the digits are cursor keys, and stay that.
pub fn mark(event: &mut KeyEvent) {
    let is_typing = matches!(event.logical_key, winit::keyboard::Key::Character(_))
        || event.logical_key == NamedKey::Enter;
    if let Some((_, _, spare, _)) = KEYS.iter().find(|(code, ..)| is_typing && event.physical_key == *code) {
        event.physical_key = PhysicalKey::Code(*spare);
    }
}

/// The character on the keypad key that `mark` has given this physical key.
pub fn character(key: Key, physical_key: Option<Key>) -> Option<char> {
    let (_, character, _, spare) = KEYS.iter().find(|(.., spare)| physical_key == Some(*spare))?;
    // egui has no key for `*`, and falls back to the physical one. Any other is the real function key.
    (key != *spare || *character == '*').then_some(*character)
}
