//! Parses search terms, and splits text into the words that they are matched against.
//!
//! Case and accents are ignored. Scripts without spaces are split into single characters, so that any run of
//! them can be searched as a phrase.

use std::borrow::Cow;
use std::ops::Range;

use unicode_normalization::char::decompose_compatible;

/// A shorter prefix would match most of the index.
const MIN_PREFIX_BYTES: usize = 3;
const SNIPPET_BYTES_BEFORE: usize = 40;
const SNIPPET_BYTES_AFTER: usize = 140;

fn fold_character(character: char, mut emit: impl FnMut(char)) {
    decompose_compatible(character, |part| match part {
        '\u{300}'..='\u{36f}' | '\u{fe0f}' => {}
        '‘' | '’' => emit('\''),
        '“' | '”' => emit('"'),
        'ς' => emit('σ'),
        _ => part.to_lowercase().for_each(&mut emit),
    });
}

fn fold(text: &str) -> String {
    let mut folded = String::with_capacity(text.len());
    for character in text.chars() {
        match character.is_ascii() {
            true => folded.push(character.to_ascii_lowercase()),
            false => fold_character(character, |part| folded.push(part)),
        }
    }
    folded
}

/// Thai, Lao, Tibetan, Burmese, Khmer, Chinese, Japanese and Korean.
fn has_no_spaces(character: char) -> bool {
    matches!(character, '\u{e00}'..='\u{109f}' | '\u{1100}'..='\u{11ff}' | '\u{1780}'..='\u{17ff}'
        | '\u{2e80}'..='\u{9fff}' | '\u{20000}'..='\u{3ffff}')
}

/// Prepares text for SQLite's `ascii` tokenizer, which treats every non-ASCII character as a letter.
pub(super) fn tokens(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let mut spaced = String::with_capacity(text.len());
    for character in fold(text).chars() {
        match character {
            '\0'..='\x7f' => spaced.push(character),
            '\u{2000}'..='\u{206f}' => spaced.push(' '),
            _ if character.is_alphanumeric() && !has_no_spaces(character) => spaced.push(character),
            _ => spaced.extend([' ', character, ' ']),
        }
    }
    spaced.into()
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Term {
    text: String,
    pub words: Vec<String>,
}

impl Term {
    /// Returns an FTS5 phrase in which no typed character acts as syntax. None if the term is all
    /// punctuation.
    pub fn phrase(&self) -> Option<String> {
        let star = if self.words.last()?.len() >= MIN_PREFIX_BYTES { "*" } else { "" };
        Some(format!("\"{}\"{star}", self.words.join(" ")))
    }

    /// The index ignores punctuation, so a term that has any must be checked against the passage's text.
    pub fn needs_text_check(&self) -> bool {
        self.words.is_empty() || self.text.contains(|character: char| character.is_ascii_punctuation())
    }

    pub fn is_in(&self, text: &str) -> bool {
        fold(text).contains(&self.text)
    }
}

/// Words, and phrases in double quotes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Terms(pub(super) Vec<Term>);

impl Terms {
    pub fn of(typed: &str) -> Self {
        let typed = fold(typed);
        let mut rest = typed.trim();
        let mut terms = Vec::new();
        while !rest.is_empty() {
            let quoted = rest.strip_prefix('"').and_then(|inner| inner.split_once('"'));
            let (text, after) = quoted
                .filter(|(phrase, _)| !phrase.trim().is_empty())
                .or_else(|| rest.split_once(char::is_whitespace))
                .unwrap_or((rest, ""));
            let is_gap = |character: char| character.is_ascii() && !character.is_ascii_alphanumeric();
            let words = tokens(text).split(is_gap).filter(|word| !word.is_empty()).map(Into::into).collect();
            terms.push(Term { text: text.into(), words });
            rest = after.trim_start();
        }
        Self(terms)
    }

    /// Returns the distinct words of a text, as they are indexed.
    pub fn words(text: &str) -> std::collections::BTreeSet<String> {
        Self::of(text).0.into_iter().flat_map(|term| term.words).collect()
    }

    pub fn are_all_in(&self, text: &str) -> bool {
        let folded = fold(text);
        self.0.iter().all(|term| folded.contains(&term.text))
    }

    /// Returns the byte ranges of the terms in the text, sorted and without overlap.
    pub fn match_ranges(&self, text: &str) -> Vec<Range<usize>> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let mut folded = String::new();
        let mut origins = Vec::new();
        if text.is_ascii() {
            folded = text.to_ascii_lowercase();
        } else {
            for (start, character) in text.char_indices() {
                fold_character(character, |part| folded.push(part));
                origins.resize(folded.len(), start..start + character.len_utf8());
            }
        }
        let origin = |offset: usize| origins.get(offset).cloned().unwrap_or(offset..offset + 1);
        let mut ranges = Vec::new();
        for term in &self.0 {
            let wanted = Some(&term.text).filter(|text| folded.contains(*text)).or(term.words.first());
            let found = wanted.into_iter().flat_map(|wanted| folded.match_indices(wanted));
            ranges.extend(found.map(|(at, text)| origin(at).start..origin(at + text.len() - 1).end));
        }
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|later, earlier| later.start < earlier.end);
        ranges
    }

    /// Returns one line of text around the first match.
    pub fn snippet(&self, text: &str) -> String {
        let found = self.match_ranges(text).into_iter().next().unwrap_or_default();
        let line = text[..found.start].rfind('\n').map_or(0, |end| end + 1);
        let start = text.floor_char_boundary(found.start.saturating_sub(SNIPPET_BYTES_BEFORE)).max(line);
        let start =
            text[start..found.start].find(' ').filter(|_| start > line).map_or(start, |gap| start + gap);
        let line_end = text[found.end..].find('\n').map_or(text.len(), |end| found.end + end);
        let end = text.ceil_char_boundary(found.end + SNIPPET_BYTES_AFTER).min(line_end);
        let words = text[start..end].split_whitespace().collect::<Vec<_>>().join(" ");
        format!("{}{words}{}", if start > line { "…" } else { "" }, if end < line_end { "…" } else { "" })
    }
}
