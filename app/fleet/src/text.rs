//! Text from agents, made safe to read.

use std::borrow::Cow;
use std::io;
use std::path::Path;

use sha2::{Digest, Sha256};

/// Characters that take no room, or reorder the text around them.
pub(crate) fn is_invisible(character: char) -> bool {
    matches!(character,
        '\u{80}'..='\u{9f}' | '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{180e}'
        | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{3164}'
        | '\u{feff}' | '\u{ffa0}' | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e0fff}')
}

fn is_hidden(character: char) -> bool {
    is_invisible(character) || (character.is_control() && !matches!(character, '\n' | '\t'))
}

fn spell(character: char) -> String {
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
    replace(text, is_hidden, spell)
}

/// Also what prose needs but a shell reads as a letter, so that a command reads as it would run.
pub fn as_command(text: &str) -> Cow<'_, str> {
    let mut previous = ' ';
    let misleads = |character: char| {
        let follows_ascii = std::mem::replace(&mut previous, character).is_ascii();
        let is_blank = (character.is_whitespace() && !character.is_ascii()) || character == '\u{2800}';
        let joins = matches!(character, '\u{200c}' | '\u{200d}' | '\u{fe00}'..='\u{fe0f}');
        is_hidden(character) || is_blank || (joins && follows_ascii)
    };
    replace(text, misleads, spell)
}

/// The same value, with escapes for what JSON lets through and a terminal would act on.
pub fn inert_json(line: &str) -> Cow<'_, str> {
    let escape = |character: char| {
        character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
    };
    replace(line, is_hidden, escape)
}

/// For a file that a repository or another program controls: it may be a pipe, a device or huge.
pub(crate) fn read_small(path: &Path) -> io::Result<String> {
    let file = path.metadata()?;
    if !file.is_file() || file.len() > 1 << 20 {
        return Err(io::Error::other("it must be a file of at most 1 MiB"));
    }
    std::fs::read_to_string(path)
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
