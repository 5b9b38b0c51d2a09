//! JSON from other programs.

use rusqlite::types::ValueRef;
use serde_json::Value;

/// JavaScript writes a lone surrogate when it cuts an emoji in half, and a Rust string cannot hold one. If
/// `read` fails, it is retried with each lone surrogate turned into a replacement character.
pub fn parse_lossy<T>(
    text: &str,
    mut read: impl FnMut(&str) -> serde_json::Result<T>,
) -> serde_json::Result<T> {
    read(text).or_else(|error| replace_lone_surrogates(text).map_or(Err(error), |text| read(&text)))
}

fn replace_lone_surrogates(text: &str) -> Option<String> {
    let unit_at = |at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let mut repaired = None;
    let mut at = 0;
    while let Some(offset) = text.as_bytes().iter().skip(at).position(|byte| *byte == b'\\') {
        at += offset;
        at += match (unit_at(at), unit_at(at + 6)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => 12,
            (Some(0xd800..=0xdfff), _) => {
                repaired.get_or_insert_with(|| text.to_owned()).replace_range(at..at + 6, "\\ufffd");
                6
            }
            _ => 2,
        };
    }
    repaired
}

/// Converts a cell of another program's database to JSON.
pub fn from_sqlite_value(value: ValueRef<'_>) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into(),
    }
}

/// Extracts the value from serde's unknown-variant error, if it looks like one of our enum values rather than
/// corrupt data.
pub fn unknown_variant(message: &str) -> Option<&str> {
    let (word, _) = message.strip_prefix("unknown variant `")?.split_once('`')?;
    (!word.is_empty() && word.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_')).then_some(word)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_lone_surrogate_becomes_a_replacement_character() {
        let read = |text| super::parse_lossy(text, |text| serde_json::from_str::<String>(text));
        assert_eq!(read(r#""\ude00 \ud83d\ude00 \\ud83d \ud83d""#).unwrap(), "\u{fffd} 😀 \\ud83d \u{fffd}");
        assert!(read(r#""\ud83d"#).is_err());
    }
}
