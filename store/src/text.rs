//! Text from agents, made safe to read.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

/// Whether the character has no width, or reorders the text around it.
pub fn is_invisible(character: char) -> bool {
    matches!(character,
        '\u{80}'..='\u{9f}' | '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{180e}'
        | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{3164}'
        | '\u{feff}' | '\u{ffa0}' | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e0fff}')
}

fn is_hidden(character: char) -> bool {
    is_invisible(character) || (character.is_control() && !matches!(character, '\n' | '\t'))
}

fn code_point_label(character: char) -> String {
    format!("<U+{:04X}>", u32::from(character))
}

fn replace(text: &str, mut is_replaced: impl FnMut(char) -> bool, by: fn(char) -> String) -> Cow<'_, str> {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n')) {
        return text.into();
    }
    let mut replaced = String::with_capacity(text.len());
    for character in text.chars() {
        if is_replaced(character) { replaced += &by(character) } else { replaced.push(character) }
    }
    replaced.into()
}

/// Spells out control and direction characters.
pub fn visible(text: &str) -> Cow<'_, str> {
    replace(text, is_hidden, code_point_label)
}

/// Like `visible`, but also spells out spaces and joiners that prose needs and a shell treats as letters, so
/// that a command reads as it would run.
pub fn as_command(text: &str) -> Cow<'_, str> {
    let mut previous = ' ';
    let misleads = |character: char| {
        let follows_ascii = std::mem::replace(&mut previous, character).is_ascii();
        let is_blank = (character.is_whitespace() && !character.is_ascii()) || character == '\u{2800}';
        let joins = matches!(character, '\u{200c}' | '\u{200d}' | '\u{fe00}'..='\u{fe0f}');
        is_hidden(character) || is_blank || (joins && follows_ascii)
    };
    replace(text, misleads, code_point_label)
}

/// Escapes the characters that JSON allows and a terminal would act on. The JSON value is unchanged.
pub fn escape_json_controls(line: &str) -> Cow<'_, str> {
    let escape = |character: char| {
        character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
    };
    replace(line, is_hidden, escape)
}

/// Truncates the text to at most `bytes` by replacing its middle with a mark.
pub fn truncate_middle(text: &str, bytes: usize) -> Cow<'_, str> {
    const MARK: &str = " […] ";
    if text.len() <= bytes {
        return text.into();
    }
    let budget = bytes.saturating_sub(MARK.len());
    let head = text.floor_char_boundary(budget * 2 / 3);
    let tail = text.ceil_char_boundary(text.len() - budget / 3);
    [&text[..head], MARK, &text[tail..]].concat().into()
}

/// `join` for anything that prints, such as ids.
pub fn join(items: impl IntoIterator<Item = impl ToString>, separator: &str) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(separator)
}

/// SHA-256, in hexadecimal.
pub fn digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_shows_what_only_looks_like_a_space_and_prose_does_not() {
        let trick = "echo ok\u{a0}# note; r\u{200d}m x";
        assert_eq!(as_command(trick), "echo ok<U+00A0># note; r<U+200D>m x");
        assert_eq!(visible(trick), trick);
        assert_eq!(as_command("echo 👩\u{200d}💻"), "echo 👩\u{200d}💻");
    }
}
