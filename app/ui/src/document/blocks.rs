//! A text as a flat list of blocks, each of which can be laid out alone.

use std::ops::Range;
use std::sync::Arc;

use super::highlight::Listing;

/// A longer listing is split, so that only its visible part is laid out.
const LINES_PER_BLOCK: usize = 24;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Style {
    pub is_bold: bool,
    pub is_italic: bool,
    pub is_struck: bool,
    pub is_code: bool,
    /// The text is a link's target or title, which Markdown would hide.
    pub is_aside: bool,
    pub link: Option<Arc<str>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Span {
    pub text: String,
    pub style: Style,
}

pub enum Content {
    /// A heading level of 0 is a paragraph.
    Text {
        heading: u8,
        spans: Vec<Span>,
    },
    Code {
        listing: Arc<Listing>,
        lines: Range<usize>,
    },
    /// `line` indexes the listing, which has the lines without their signs.
    Change {
        listing: Arc<Listing>,
        line: usize,
        sign: Option<char>,
        numbers: [Option<u32>; 2],
    },
    /// `shares` are the widths of the table's columns.
    Row {
        cells: Vec<Vec<Span>>,
        is_header: bool,
        shares: Arc<[f32]>,
    },
    Rule,
}

pub struct Block {
    pub content: Content,
    pub list_depth: u8,
    pub quote_depth: u8,
    /// The bullet or number of the list item that this block begins.
    pub marker: Option<String>,
    /// The block continues the table or listing before it.
    pub is_joined: bool,
}

impl Block {
    pub fn new(content: Content) -> Self {
        Self { content, list_depth: 0, quote_depth: 0, marker: None, is_joined: false }
    }

    pub fn text(&self) -> String {
        let join = |spans: &Vec<Span>| String::from_iter(spans.iter().map(|span| span.text.as_str()));
        let text = match &self.content {
            Content::Text { spans, .. } => join(spans),
            Content::Code { listing, lines } => listing.lines[lines.clone()].join("\n"),
            Content::Change { listing, line, sign, .. } => String::from_iter(sign) + &listing.lines[*line],
            Content::Row { cells, .. } => Vec::from_iter(cells.iter().map(join)).join(" | "),
            Content::Rule => "---".into(),
        };
        self.marker.as_ref().map_or(text.clone(), |marker| format!("{marker} {text}"))
    }
}

pub fn of_code(text: &str, language: &str) -> Vec<Block> {
    let listing = Listing::new(language, text.split('\n'));
    let count = listing.lines.len();
    let block = |first: usize| {
        let lines = first..count.min(first + LINES_PER_BLOCK);
        Block { is_joined: first > 0, ..Block::new(Content::Code { listing: listing.clone(), lines }) }
    };
    (0..count).step_by(LINES_PER_BLOCK).map(block).collect()
}

/// The first line names the file. Every line is kept, and only its sign moves into the gutter.
pub fn of_diff(text: &str) -> Vec<Block> {
    let lines = Vec::from_iter(text.trim_end_matches('\n').split('\n'));
    let is_header = |index: usize| {
        let pair = |first: usize| {
            lines
                .get(first..first + 2)
                .is_some_and(|pair| pair[0].starts_with("--- ") && pair[1].starts_with("+++ "))
        };
        index == 0 || pair(index) || pair(index - 1)
    };
    let sign_of =
        |index: usize| lines[index].chars().next().filter(|sign| "+- ".contains(*sign) && !is_header(index));
    let extension = lines[0].rsplit('.').next().unwrap_or_default();
    let bare = (0..lines.len()).map(|index| &lines[index][usize::from(sign_of(index).is_some())..]);
    let listing = Listing::new(extension, bare);
    let mut next = [None; 2];
    let block = |line: usize| {
        let sign = sign_of(line);
        if sign.is_none() && !lines[line].starts_with('\\') {
            let hunk = lines[line].strip_prefix("@@");
            next = [" -", " +"].map(|side| hunk?.split_once(side)?.1.split([',', ' ']).next()?.parse().ok());
        }
        let mut take = |side: usize, other: char| {
            let number: &mut u32 = next[side].as_mut().filter(|_| sign.is_some_and(|sign| sign != other))?;
            Some(std::mem::replace(number, number.saturating_add(1)))
        };
        let numbers = [take(0, '+'), take(1, '-')];
        Block {
            is_joined: line > 0,
            ..Block::new(Content::Change { listing: listing.clone(), line, sign, numbers })
        }
    };
    (0..lines.len()).map(block).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diff_keeps_every_line_and_numbers_those_of_a_hunk() {
        let text = "a.rs\n--- a\n+++ a\n@@ -7,2 +9,2 @@\n keep\n-old\n+new";
        let blocks = of_diff(text);
        assert_eq!(Vec::from_iter(blocks.iter().map(Block::text)).join("\n"), text);
        let numbers = blocks.iter().filter_map(|block| match block.content {
            Content::Change { sign: Some(sign), numbers, .. } => Some((sign, numbers)),
            _ => None,
        });
        assert_eq!(
            Vec::from_iter(numbers),
            [(' ', [Some(7), Some(9)]), ('-', [Some(8), None]), ('+', [None, Some(10)])]
        );
    }
}
