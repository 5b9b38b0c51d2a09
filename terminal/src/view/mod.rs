//! One viewer's scroll position and selection, which stay on the same text while output arrives and through
//! a reflow.

mod search;
mod selection;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use self::selection::Region;
use crate::protocol::{FindFrom, Place, Scroll, Select, Unit};
use crate::screen::{Frame, Head, Row, Screen, Size};
use crate::scrollback::PackedRow;

/// What a view looks at. Line 0 is the top of the screen, and the scrollback is negative.
pub trait Lines {
    fn size(&self) -> Size;
    /// The number of rows above the screen.
    fn history(&self) -> i32;
    /// Adding this to a line number gives an id that does not change as the screen scrolls.
    fn lines_scrolled(&self) -> i64;
    /// The program has erased the rows with lower ids.
    fn cleared_at(&self) -> i64;
    fn is_alternate(&self) -> bool;
    fn head(&self, scrolled: i32) -> Head;
    fn packed(&self, line: i32) -> Cow<'_, PackedRow>;

    fn row(&self, line: i32) -> Row {
        self.packed(line).unpack()
    }

    fn range(&self) -> Range<i32> {
        -self.history()..self.size().rows.into()
    }

    /// The rows of the wrapped line that this row is a part of.
    fn wrapped_line(&self, line: i32) -> Range<i32> {
        let all = self.range();
        let ends_line = |line: &i32| !self.packed(*line).wraps;
        let start = (all.start..line).rfind(ends_line).map_or(all.start, |above| above + 1);
        start..(line..all.end).find(ends_line).map_or(all.end, |last| last + 1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Point {
    line: i32,
    column: usize,
}

/// A place on a row with a stable id.
#[derive(Clone, Copy, Default)]
struct Mark {
    id: i64,
    column: usize,
    right_half: bool,
}

/// A place in the text, whatever the width: a wrapped line counted from the oldest, and a cell in it.
#[derive(Clone, Copy)]
struct TextPosition {
    line: usize,
    cell: usize,
}

impl TextPosition {
    fn of(mark: Mark, lines: &impl Lines) -> Self {
        let all = lines.range();
        let end = (mark.id - lines.lines_scrolled()).clamp(all.start.into(), all.end.into()) as i32;
        (all.start..end).fold(Self { line: 0, cell: mark.column }, |position, line| {
            match lines.packed(line) {
                row if row.wraps => Self { cell: position.cell + row.width(), ..position },
                _ => Self { line: position.line + 1, cell: mark.column },
            }
        })
    }

    fn move_mark(mut self, mark: &mut Mark, lines: &impl Lines) {
        for line in lines.range() {
            let row = lines.packed(line);
            mark.id = lines.lines_scrolled() + i64::from(line);
            match self.line {
                1.. => self.line -= usize::from(!row.wraps),
                0 if row.wraps && self.cell >= row.width() => self.cell -= row.width(),
                0 => break,
            }
        }
        mark.column = self.cell;
    }
}

struct Selected {
    unit: Unit,
    ends: [Mark; 2],
    /// A change of screen puts other text under the marks.
    is_alternate: bool,
}

#[derive(Default)]
pub struct View {
    /// The top row while scrolled up.
    top: Option<Mark>,
    selected: Option<Selected>,
    sent: Screen,
}

/// Resizes `lines`, and keeps each view on the text that it showed.
pub fn resize<'a, L: Lines>(
    lines: &mut L,
    views: impl Iterator<Item = &'a mut View>,
    resize: impl FnOnce(&mut L),
) {
    let mut marks = Vec::new();
    for view in views {
        view.top.take_if(|top| top.id < lines.cleared_at());
        // A block has no meaning at another width, and a full-screen program redraws.
        if view.region(lines).is_none_or(|region| region.is_block) || lines.is_alternate() {
            view.selected = None;
        }
        let ends = view.selected.iter_mut().flat_map(|selected| &mut selected.ends);
        let own = view.top.iter_mut().filter(|_| !lines.is_alternate()).chain(ends);
        marks.extend(own.map(|mark| (TextPosition::of(*mark, lines), mark)));
    }
    resize(lines);
    marks.into_iter().for_each(|(position, mark)| position.move_mark(mark, lines));
}

impl View {
    pub fn screen(&self, lines: &impl Lines) -> Screen {
        let scrolled = self.scrolled(lines);
        let mut head = lines.head(scrolled);
        let visible = -scrolled..i32::from(head.size.rows) - scrolled;
        if let Some(region) = self.region(lines) {
            head.selection = region.spans(visible.clone(), head.size.columns);
        }
        Screen { head, rows: visible.map(|line| Arc::new(lines.row(line))).collect() }
    }

    /// What changed since the last frame, if anything.
    pub fn next_frame(&mut self, lines: &impl Lines) -> Option<Frame> {
        let screen = self.screen(lines);
        // A resize may have brought the top row onto the screen, and the view then follows the output again.
        self.top.take_if(|top| top.id >= lines.lines_scrolled());
        let frame = self.sent.frame_to(&screen);
        self.sent = screen;
        frame
    }

    pub fn scroll(&mut self, lines: &impl Lines, scroll: Scroll) {
        let scrolled = match scroll {
            Scroll::Lines(count) => self.scrolled(lines).saturating_add(count),
            Scroll::Top => lines.history(),
            Scroll::Bottom => 0,
        };
        let scrolled = scrolled.min(lines.history());
        self.top = (scrolled > 0)
            .then(|| Mark { id: lines.lines_scrolled() - i64::from(scrolled), ..Mark::default() });
    }

    pub fn select(&mut self, lines: &impl Lines, select: Select) {
        let top = lines.lines_scrolled() - i64::from(self.scrolled(lines));
        let mark = |Place { column, row, right_half }| Mark {
            id: top + i64::from(row),
            column: column.into(),
            right_half,
        };
        match (select, &mut self.selected) {
            (Select::Start(place, unit), selected) => {
                *selected =
                    Some(Selected { unit, ends: [mark(place); 2], is_alternate: lines.is_alternate() });
            }
            (Select::Extend(place), Some(selected)) => selected.ends[1] = mark(place),
            (Select::Extend(_) | Select::Clear, selected) => *selected = None,
        }
    }

    pub fn selected_text(&self, lines: &impl Lines) -> Option<String> {
        Some(self.region(lines)?.text(lines))
    }

    /// Finds literal text, in any letter case unless it has a capital, wrapping around at the ends.
    pub fn find(&mut self, lines: &impl Lines, text: &str, from: FindFrom) -> bool {
        let found = search::find(lines, text, from, self.region(lines).map(|region| region.start));
        let mark = |point: Point, right_half: bool| Mark {
            id: lines.lines_scrolled() + i64::from(point.line),
            column: point.column,
            right_half,
        };
        self.selected = found.map(|[first, last]| Selected {
            unit: Unit::Character,
            ends: [mark(first, false), mark(last, true)],
            is_alternate: lines.is_alternate(),
        });
        let Some([first, _]) = found else { return false };
        let row = first.line + self.scrolled(lines);
        let rows = i32::from(lines.size().rows);
        if !(0..rows).contains(&row) {
            self.scroll(lines, Scroll::Lines(rows / 2 - row));
        }
        true
    }

    fn scrolled(&self, lines: &impl Lines) -> i32 {
        // Some programs erase the scrollback to draw it anew, which must not leave the view at its start.
        let top = self.top.filter(|top| top.id >= lines.cleared_at());
        let count = top.map_or(0, |top| lines.lines_scrolled() - top.id);
        count.clamp(0, lines.history().into()) as i32
    }

    fn region(&self, lines: &impl Lines) -> Option<Region> {
        let selected =
            self.selected.as_ref().filter(|selected| selected.is_alternate == lines.is_alternate())?;
        let all = lines.range();
        let line = |mark: Mark| mark.id - lines.lines_scrolled();
        if all.is_empty() || selected.ends.iter().all(|mark| line(*mark) < all.start.into()) {
            return None;
        }
        let ends = selected.ends.map(|mark| {
            let line = line(mark).clamp(all.start.into(), (all.end - 1).into()) as i32;
            (Point { line, column: mark.column }, mark.right_half)
        });
        Region::between(lines, ends, selected.unit)
    }
}
