//! Finds text in the scrollback and the screen, also where it spans a wrap.

use std::ops::Range;

use regex::{Regex, RegexBuilder};

use super::{Lines, Point};
use crate::protocol::FindFrom;

/// Returns the first and the last cell of the match next to `current`, or of the newest.
pub(super) fn find(
    lines: &impl Lines,
    text: &str,
    from: FindFrom,
    current: Option<Point>,
) -> Option<[Point; 2]> {
    let all = lines.range();
    if text.is_empty() || all.is_empty() {
        return None;
    }
    let ignores_case = !text.contains(char::is_uppercase);
    let pattern = RegexBuilder::new(&regex::escape(text)).case_insensitive(ignores_case).build().ok()?;
    let end = Point { line: all.end - 1, column: usize::MAX };
    let origin = current.filter(|_| from != FindFrom::End).unwrap_or(end);
    let is_forward = from == FindFrom::Newer && current.is_some();

    let first_rows = lines.wrapped_line(origin.line);
    let mut rows = first_rows.clone();
    let mut has_wrapped_around = false;
    loop {
        let beyond = (rows == first_rows && !has_wrapped_around).then_some(origin);
        let nearest = nearest_match(lines, rows.clone(), &pattern, beyond, is_forward);
        if nearest.is_some() || (has_wrapped_around && rows == first_rows) {
            return nearest;
        }
        let mut next = if is_forward { rows.end } else { rows.start - 1 };
        if !all.contains(&next) {
            has_wrapped_around = true;
            next = if is_forward { all.start } else { all.end - 1 };
        }
        rows = lines.wrapped_line(next);
    }
}

/// One line may have millions of matches, so only the chosen one is turned into cells.
fn nearest_match(
    lines: &impl Lines,
    rows: Range<i32>,
    pattern: &Regex,
    beyond: Option<Point>,
    is_forward: bool,
) -> Option<[Point; 2]> {
    let mut text = String::new();
    let mut row_starts = Vec::new();
    for line in rows.clone() {
        row_starts.push(text.len());
        text += lines.packed(line).text();
    }
    // Returns the first and the last cell of the glyph that has this byte.
    let cells_at = |offset: usize| {
        let index = row_starts.partition_point(|start| *start <= offset) - 1;
        let line = rows.start + index as i32;
        let mut end = row_starts[index];
        lines.packed(line).glyphs().find_map(|(_, glyph)| {
            end += glyph.text.len();
            (end > offset)
                .then(|| [glyph.column, glyph.column + glyph.width - 1].map(|column| Point { line, column }))
        })
    };
    let boundary = beyond.map(|Point { line, column }| {
        let row = lines.packed(line);
        let before = row.glyphs().take_while(|(_, glyph)| glyph.column < column + usize::from(is_forward));
        row_starts[(line - rows.start) as usize] + before.map(|(_, glyph)| glyph.text.len()).sum::<usize>()
    });
    let mut matches = pattern.find_iter(&text);
    let found = if is_forward {
        matches.find(|found| boundary.is_none_or(|boundary| found.start() >= boundary))
    } else {
        matches.take_while(|found| boundary.is_none_or(|boundary| found.start() < boundary)).last()
    }?;
    Some([cells_at(found.start())?[0], cells_at(found.end() - 1)?[1]])
}
