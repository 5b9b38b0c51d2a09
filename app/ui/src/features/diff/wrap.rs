//! Wraps lines of code at a number of columns.

use std::ops::Range;

use unicode_width::UnicodeWidthChar;

/// Returns the byte range of each wrapped row. Long lines wrap so that no part of them is hidden.
pub fn wrap(text: &str, columns: usize) -> impl Iterator<Item = Range<usize>> {
    let mut next = Some(0);
    std::iter::from_fn(move || {
        let start = next?;
        let mut used = 0;
        let overflows = |character: char| {
            used += character.width().unwrap_or(1);
            used > columns.max(2)
        };
        let rest = &text[start..];
        let after_a_space = |length: usize| {
            rest[..length].rfind(' ').map(|space| space + 1).filter(|end| *end > length / 2).unwrap_or(length)
        };
        next = rest.find(overflows).map(|length| start + after_a_space(length));
        Some(start..next.unwrap_or(text.len()))
    })
}

pub fn count_rows(text: &str, columns: usize) -> usize {
    if text.len() <= columns { 1 } else { wrap(text, columns).count() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_cover_the_line_and_wide_characters_count_twice() {
        let rows = |text: &'static str| wrap(text, 4).map(|range| &text[range]).collect::<Vec<_>>();
        assert_eq!(
            [rows(""), rows("abcd"), rows("abcde"), rows("a日本語"), rows("ab cde")],
            [vec![""], vec!["abcd"], vec!["abcd", "e"], vec!["a日", "本語"], vec!["ab ", "cde"]]
        );
    }
}
