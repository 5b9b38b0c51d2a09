//! Finds the words that differ between a line and its replacement.

use std::ops::Range;

use similar::{Algorithm, DiffTag};

/// Comparing longer lines could take more than a frame.
const MAX_LINE_BYTES: usize = 600;

fn words(line: &str) -> Vec<&str> {
    let is_word = |character: char| character.is_alphanumeric() || character == '_';
    let mut found = Vec::new();
    let mut rest = line;
    while let Some(first) = rest.chars().next() {
        let end = rest.find(|character| !is_word(character)).unwrap_or(rest.len()).max(first.len_utf8());
        found.push(&rest[..end]);
        rest = &rest[end..];
    }
    found
}

/// Returns the parts of `line` that `other` lacks, or none if the two have little in common.
pub fn changed_words(line: &str, other: &str) -> Vec<Range<usize>> {
    if line.len().max(other.len()) > MAX_LINE_BYTES {
        return Vec::new();
    }
    let own = words(line);
    let offset = |index: usize| own[..index].iter().map(|word| word.len()).sum::<usize>();
    let mut ranges = Vec::<Range<usize>>::new();
    let mut shared = 0;
    for (tag, part, _) in
        similar::capture_diff_slices(Algorithm::Myers, &own, &words(other)).iter().map(|it| it.as_tag_tuple())
    {
        let range = offset(part.start)..offset(part.end);
        match ranges.last_mut() {
            _ if tag == DiffTag::Equal => shared += line[range].trim().len(),
            _ if range.is_empty() => {}
            Some(last) if line[last.end..range.start].trim().is_empty() => last.end = range.end,
            _ => ranges.push(range),
        }
    }
    if 3 * shared < line.trim().len().min(other.trim().len()) { Vec::new() } else { ranges }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_words_that_differ_are_marked() {
        for (line, other, expected) in [
            (
                "let net = invoice.net_of_refunds().sum();",
                "let net = invoice.lines().sum();",
                &["net_of_refunds"][..],
            ),
            ("say(größe, a b)", "say(size, c d)", &["größe", "a b"]),
            ("total¶", "total", &["¶"]),
            ("return nothing", "let x = 1;", &[]),
        ] {
            assert_eq!(
                Vec::from_iter(changed_words(line, other).into_iter().map(|range| &line[range])),
                expected
            );
        }
    }
}
