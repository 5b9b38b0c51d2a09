//! Turns the two ends of a drag into cells, and those into text.

use std::ops::Range;

use super::{Lines, Point};
use crate::protocol::Unit;
use crate::screen::Span;
use crate::scrollback::{Glyph, PackedRow};

const WORD_SEPARATORS: &str = ",│`|:\"' ()[]{}<>\t";
const BRACKETS: [[char; 2]; 4] = [['(', ')'], ['[', ']'], ['{', '}'], ['<', '>']];
/// A word or a pair of brackets is looked for within this many rows, since a line may be of any length.
const MAX_WORD_ROWS: i32 = 50;
const TAB_WIDTH: usize = 8;
/// A column beyond the end of any row.
const END_OF_ROW: usize = u16::MAX as usize;

#[derive(Clone, Copy)]
pub(super) struct Region {
    pub start: Point,
    /// The row is the last one, and the column is the first after the region.
    end: Point,
    pub is_block: bool,
}

impl Region {
    /// Each end is a cell, and whether the pointer is on its right half. None if no cell lies between them.
    pub fn between(lines: &impl Lines, mut ends: [(Point, bool); 2], unit: Unit) -> Option<Self> {
        ends.sort();
        let [(first, _), (last, _)] = ends;
        let [start, end] =
            ends.map(|(point, right_half)| Point { column: point.column + usize::from(right_half), ..point });
        let (start, end) = match unit {
            Unit::Character if end.column == 0 && end.line > start.line => {
                (start, Point { line: end.line - 1, column: END_OF_ROW })
            }
            Unit::Character => (start, end),
            Unit::Block if start.column == end.column => return None,
            Unit::Block => (
                Point { column: start.column.min(end.column), ..start },
                Point { column: start.column.max(end.column), ..end },
            ),
            Unit::Word => (word_at(lines, first).start, word_at(lines, last).end),
            Unit::Line => (
                Point { line: lines.wrapped_line(first.line).start, column: 0 },
                Point { line: lines.wrapped_line(last.line).end - 1, column: END_OF_ROW },
            ),
        };
        (start < end).then_some(Self { start, end, is_block: unit == Unit::Block })
    }

    fn columns(&self, line: i32) -> Range<usize> {
        let edge = |point: Point| (self.is_block || point.line == line).then_some(point.column);
        edge(self.start).unwrap_or(0)..edge(self.end).unwrap_or(END_OF_ROW)
    }

    pub fn spans(&self, visible: Range<i32>, width: u16) -> Vec<Span> {
        let span = |line: i32| {
            let Range { start, end } = self.columns(line);
            let [start, end] = [start, end].map(|column| column.min(width.into()) as u16);
            Span { row: (line - visible.start) as u16, start, end }
        };
        (visible.start.max(self.start.line)..visible.end.min(self.end.line + 1)).map(span).collect()
    }

    pub fn text(&self, lines: &impl Lines) -> String {
        let mut text = String::new();
        for line in self.start.line..=self.end.line {
            let row = lines.packed(line);
            let columns = self.columns(line);
            let ends_line = self.is_block || !row.wraps;
            let start = text.len();
            copy_cells(&row, &columns, &mut text);
            if ends_line && (self.is_block || columns.end > row.width()) {
                text.truncate(start + text[start..].trim_end_matches(' ').len());
            }
            if ends_line && line < self.end.line {
                text.push('\n');
            }
        }
        text
    }
}

fn copy_cells(row: &PackedRow, columns: &Range<usize>, text: &mut String) {
    let mut tab_end = 0;
    for (_, Glyph { column, width, text: glyph }) in row.glyphs() {
        if column + width > columns.start && column < columns.end && (column >= tab_end || glyph != " ") {
            tab_end = if glyph == "\t" { (column + 1).next_multiple_of(TAB_WIDTH) } else { 0 };
            text.push_str(glyph);
        }
    }
}

/// On a bracket, this is everything up to its partner.
fn word_at(lines: &impl Lines, point: Point) -> Range<Point> {
    let wrapped = lines.wrapped_line(point.line);
    let mut cells: Vec<(Range<Point>, char)> = Vec::new();
    for line in wrapped.start.max(point.line - MAX_WORD_ROWS)..wrapped.end.min(point.line + MAX_WORD_ROWS) {
        cells.extend(lines.packed(line).glyphs().map(|(_, Glyph { column, width, text })| {
            (
                Point { line, column }..Point { line, column: column + width },
                text.chars().next().unwrap_or(' '),
            )
        }));
    }
    let Some(at) = cells.iter().position(|(place, _)| place.contains(&point)) else { return point..point };
    let is_in_word = |index: &usize| !WORD_SEPARATORS.contains(cells[*index].1);
    let partner = |indices: &mut dyn Iterator<Item = usize>, closer: char| {
        let mut depth = 0;
        for index in indices {
            depth += i32::from(cells[index].1 == cells[at].1) - i32::from(cells[index].1 == closer);
            if depth == 0 {
                return Some(index);
            }
        }
        None
    };
    let (first, last) = match BRACKETS.iter().find(|pair| pair.contains(&cells[at].1)) {
        Some(&[open, close]) if open == cells[at].1 => (Some(at), partner(&mut (at..cells.len()), close)),
        Some(&[open, _]) => (partner(&mut (0..=at).rev(), open), Some(at)),
        None => {
            ((0..=at).rev().take_while(is_in_word).last(), (at..cells.len()).take_while(is_in_word).last())
        }
    };
    cells[first.unwrap_or(at)].0.start..cells[last.unwrap_or(at)].0.end
}
