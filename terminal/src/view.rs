//! One viewer's scroll position and selection, which stay on the same text while output arrives.

use std::sync::Arc;

use alacritty_terminal::grid::Dimensions;
use alacritty_terminal::index::{Boundary, Column, Direction, Line, Point, Side};
use alacritty_terminal::selection::{Selection, SelectionRange, SelectionType};
use alacritty_terminal::term::search::RegexSearch;

use crate::emulator::Emulator;
use crate::protocol::{FindFrom, Place, Scroll, Select, Unit};
use crate::screen::{Frame, Modes, Screen, Size, Span};

/// An end of a selection, on a line with a stable id.
#[derive(Clone, Copy)]
struct Mark {
    line: i64,
    column: usize,
    side: Side,
}

struct Selected {
    unit: Unit,
    anchor: Mark,
    end: Mark,
    /// A reflow or a change of screen puts other text under the marks.
    layout: (Size, bool),
}

fn layout(emulator: &Emulator) -> (Size, bool) {
    (emulator.size(), emulator.modes().contains(Modes::ALT_SCREEN))
}

#[derive(Default)]
pub struct View {
    /// The id of the top line while scrolled up.
    top: Option<i64>,
    selected: Option<Selected>,
    sent: Screen,
}

impl View {
    pub fn screen(&self, emulator: &Emulator) -> Screen {
        let scrolled = self.scrolled(emulator);
        let mut head = emulator.head(scrolled);
        let lines = -scrolled..i32::from(head.size.rows) - scrolled;
        if let Some(range) = self.range(emulator) {
            let selected = (0..)
                .zip(lines.clone())
                .filter(|(_, line)| (range.start.line.0..=range.end.line.0).contains(line));
            let span = |(row, line): (u16, i32)| {
                let edge =
                    |point: Point| (range.is_block || point.line.0 == line).then_some(point.column.0 as u16);
                let end = edge(range.end).map_or(head.size.columns, |column| column + 1);
                Span { row, start: edge(range.start).unwrap_or(0), end }
            };
            head.selection = selected.map(span).collect();
        }
        Screen { head, rows: lines.map(|line| Arc::new(emulator.row(line))).collect() }
    }

    /// What changed since the last frame, if anything.
    pub fn next_frame(&mut self, emulator: &Emulator) -> Option<Frame> {
        let screen = self.screen(emulator);
        let frame = self.sent.frame_to(&screen);
        self.sent = screen;
        frame
    }

    pub fn scroll(&mut self, emulator: &Emulator, scroll: Scroll) {
        let scrolled = match scroll {
            Scroll::Lines(lines) => self.scrolled(emulator).saturating_add(lines),
            Scroll::Top => emulator.history(),
            Scroll::Bottom => 0,
        };
        let scrolled = scrolled.min(emulator.history());
        self.top = (scrolled > 0).then(|| emulator.lines_scrolled() - i64::from(scrolled));
    }

    pub fn select(&mut self, emulator: &Emulator, select: Select) {
        let top = emulator.lines_scrolled() - i64::from(self.scrolled(emulator));
        let mark = |place: Place| Mark {
            line: top + i64::from(place.row),
            column: place.column.into(),
            side: if place.right_half { Side::Right } else { Side::Left },
        };
        match (select, &mut self.selected) {
            (Select::Start(place, unit), selected) => {
                *selected =
                    Some(Selected { unit, anchor: mark(place), end: mark(place), layout: layout(emulator) });
            }
            (Select::Extend(place), Some(selected)) => selected.end = mark(place),
            (Select::Extend(_) | Select::Clear, selected) => *selected = None,
        }
    }

    pub fn selected_text(&self, emulator: &Emulator) -> Option<String> {
        let SelectionRange { start, end, is_block } = self.range(emulator)?;
        if !is_block {
            return Some(emulator.term().bounds_to_string(start, end));
        }
        let part = |line: i32| {
            let text = emulator
                .term()
                .bounds_to_string(Point::new(Line(line), start.column), Point::new(Line(line), end.column));
            text.trim_end().to_owned()
        };
        Some((start.line.0..=end.line.0).map(part).collect::<Vec<_>>().join("\n"))
    }

    /// Finds literal text, in any letter case unless it has a capital, wrapping around at the ends.
    pub fn find(&mut self, emulator: &Emulator, text: &str, from: FindFrom) -> bool {
        let term = emulator.term();
        let (origin, direction) = match (from, self.range(emulator)) {
            (FindFrom::Older, Some(range)) => (range.start.sub(term, Boundary::None, 1), Direction::Left),
            (FindFrom::Newer, Some(range)) => (range.start.add(term, Boundary::None, 1), Direction::Right),
            _ => (Point::new(term.bottommost_line(), term.last_column()), Direction::Left),
        };
        let found = RegexSearch::new(&regex_syntax::escape(text))
            .ok()
            .filter(|_| !text.is_empty())
            .and_then(|mut pattern| term.search_next(&mut pattern, origin, direction, Side::Left, None));
        let mark = |point: &Point, side: Side| Mark {
            line: emulator.lines_scrolled() + i64::from(point.line.0),
            column: point.column.0,
            side,
        };
        self.selected = found.as_ref().map(|found| Selected {
            unit: Unit::Character,
            anchor: mark(found.start(), Side::Left),
            end: mark(found.end(), Side::Right),
            layout: layout(emulator),
        });
        let Some(found) = found else { return false };
        let row = found.start().line.0 + self.scrolled(emulator);
        let rows = i32::from(emulator.size().rows);
        if !(0..rows).contains(&row) {
            self.scroll(emulator, Scroll::Lines(rows / 2 - row));
        }
        true
    }

    fn scrolled(&self, emulator: &Emulator) -> i32 {
        let lines = self.top.map_or(0, |top| emulator.lines_scrolled() - top);
        lines.clamp(0, emulator.history().into()) as i32
    }

    fn range(&self, emulator: &Emulator) -> Option<SelectionRange> {
        let selected = self.selected.as_ref().filter(|selected| selected.layout == layout(emulator))?;
        let term = emulator.term();
        let oldest = i64::from(term.topmost_line().0);
        let newest = i64::from(term.bottommost_line().0);
        if selected.anchor.line.max(selected.end.line) - emulator.lines_scrolled() < oldest {
            return None;
        }
        let point = |mark: Mark| {
            let line = (mark.line - emulator.lines_scrolled()).clamp(oldest, newest);
            Point::new(Line(line as i32), Column(mark.column).min(term.last_column()))
        };
        let kind = match selected.unit {
            Unit::Character => SelectionType::Simple,
            Unit::Word => SelectionType::Semantic,
            Unit::Line => SelectionType::Lines,
            Unit::Block => SelectionType::Block,
        };
        let mut selection = Selection::new(kind, point(selected.anchor), selected.anchor.side);
        selection.update(point(selected.end), selected.end.side);
        selection.to_range(term)
    }
}
