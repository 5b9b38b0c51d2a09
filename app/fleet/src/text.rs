//! Text from agents, made safe to read.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

/// Characters that take no room, or reorder the text around them.
pub(crate) fn is_invisible(character: char) -> bool {
    matches!(character,
        '\u{80}'..='\u{9f}' | '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{180e}'
        | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{3164}'
        | '\u{feff}' | '\u{ffa0}' | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e0fff}')
}

/// Spells out control and direction characters, so that a command reads as it would run.
pub fn visible(text: &str) -> Cow<'_, str> {
    let is_hidden = |character: char| {
        is_invisible(character) || (character.is_control() && !matches!(character, '\n' | '\t'))
    };
    if !text.contains(is_hidden) {
        return text.into();
    }
    let spelled = |character: char| {
        if is_hidden(character) { format!("<U+{:04X}>", u32::from(character)) } else { character.into() }
    };
    text.chars().map(spelled).collect::<String>().into()
}

/// At most `bytes` of it: the start and the end, with a mark for what is left out.
pub fn abridged(text: &str, bytes: usize) -> Cow<'_, str> {
    const MARK: &str = " […] ";
    if text.len() <= bytes {
        return text.into();
    }
    let room = bytes.saturating_sub(MARK.len());
    let (head, tail) =
        (text.floor_char_boundary(room * 2 / 3), text.ceil_char_boundary(text.len() - room / 3));
    [&text[..head], MARK, &text[tail..]].concat().into()
}

/// SHA-256, in hexadecimal.
pub(crate) fn digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}
