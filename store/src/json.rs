//! JSON from other programs.

use rusqlite::types::ValueRef;
use serde_json::Value;

/// JavaScript writes half of a surrogate pair where it has cut an emoji, which no Rust string can
/// hold. When `read` fails, it gets the text again with a replacement character for each such half.
pub fn leniently<T>(
    text: &str,
    mut read: impl FnMut(&str) -> serde_json::Result<T>,
) -> serde_json::Result<T> {
    read(text).or_else(|error| without_halves(text).map_or(Err(error), |text| read(&text)))
}

fn without_halves(text: &str) -> Option<String> {
    let unit_at = |at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let (mut mended, mut at) = (None, 0);
    while let Some(offset) = text.as_bytes().iter().skip(at).position(|byte| *byte == b'\\') {
        at += offset;
        at += match (unit_at(at), unit_at(at + 6)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => 12,
            (Some(0xd800..=0xdfff), _) => {
                mended.get_or_insert_with(|| text.to_owned()).replace_range(at..at + 6, "\\ufffd");
                6
            }
            _ => 2,
        };
    }
    mended
}

/// A cell of another program's database.
pub fn of_cell(value: ValueRef<'_>) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn half_an_emoji_costs_one_character() {
        let read = |text| super::leniently(text, |text| serde_json::from_str::<String>(text));
        assert_eq!(read(r#""\ude00 \ud83d\ude00 \\ud83d \ud83d""#).unwrap(), "\u{fffd} 😀 \\ud83d \u{fffd}");
        assert!(read(r#""\ud83d"#).is_err());
    }
}
