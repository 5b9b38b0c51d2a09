//! Turns the emulator's cells into the rows that viewers get.

use alacritty_terminal::index::Line;
use alacritty_terminal::term::cell::{Cell, Flags};
use alacritty_terminal::term::color::Colors;
use alacritty_terminal::vte::ansi::{self, NamedColor};

use super::Emulator;
use crate::screen::{Attributes, Color, Row, Run};

const ATTRIBUTES: [(Flags, Attributes); 11] = [
    (Flags::BOLD, Attributes::BOLD),
    (Flags::ITALIC, Attributes::ITALIC),
    (Flags::DIM, Attributes::DIM),
    (Flags::INVERSE, Attributes::INVERSE),
    (Flags::HIDDEN, Attributes::HIDDEN),
    (Flags::STRIKEOUT, Attributes::STRIKE),
    (Flags::UNDERLINE, Attributes::UNDERLINE),
    (Flags::DOUBLE_UNDERLINE, Attributes::DOUBLE_UNDERLINE),
    (Flags::UNDERCURL, Attributes::CURLY_UNDERLINE),
    (Flags::DOTTED_UNDERLINE, Attributes::DOTTED_UNDERLINE),
    (Flags::DASHED_UNDERLINE, Attributes::DASHED_UNDERLINE),
];

impl Emulator {
    /// Line 0 is the top of the screen; scrollback is negative.
    pub fn row(&self, line: i32) -> Row {
        let colors = self.term().colors();
        let cells = &self.term().grid()[Line(line)][..];
        let wraps = cells.last().is_some_and(|cell| cell.flags.contains(Flags::WRAPLINE));
        let length = cells.iter().rposition(|cell| !is_blank(cell)).map_or(0, |last| last + 1);
        let mut runs: Vec<Run> = Vec::new();
        let mut open_run: Option<&Cell> = None;
        let mut cells = cells[..length].iter();
        while let Some(cell) = cells.next() {
            // Tabs are kept in the grid for copying, but take one cell.
            let character = if cell.c == '\t' { ' ' } else { cell.c };
            let marks = cell.zerowidth().unwrap_or_default();
            let cluster_width = match cell.flags.contains(Flags::WIDE_CHAR) {
                true => 1 + u8::from(cells.next().is_some()),
                false => u8::from(!marks.is_empty()),
            };
            match runs.last_mut() {
                _ if cell.flags.contains(Flags::LEADING_WIDE_CHAR_SPACER) && cells.len() == 0 => {}
                Some(run) if cluster_width == 0 && open_run.is_some_and(|first| same_style(first, cell)) => {
                    run.text.push(character);
                }
                _ => {
                    let set = ATTRIBUTES.iter().filter(|(flag, _)| cell.flags.contains(*flag));
                    runs.push(Run {
                        text: std::iter::once(&character).chain(marks).collect(),
                        cluster_width,
                        foreground: color(cell.fg, colors),
                        background: color(cell.bg, colors),
                        underline: cell.underline_color().map_or(Color::Default, |line| color(line, colors)),
                        attributes: set.map(|(_, attribute)| *attribute).collect(),
                        link: cell.hyperlink().map(|link| link.uri().to_owned()),
                    });
                    open_run = (cluster_width == 0).then_some(cell);
                }
            }
        }
        Row { runs, wraps }
    }
}

fn is_blank(cell: &Cell) -> bool {
    cell.c == ' '
        && cell.bg == ansi::Color::Named(NamedColor::Background)
        && cell.flags.is_empty()
        && cell.extra.is_none()
}

fn same_style(first: &Cell, cell: &Cell) -> bool {
    first.fg == cell.fg
        && first.bg == cell.bg
        && first.flags == cell.flags - Flags::WRAPLINE
        && first.extra == cell.extra
}

/// A colour that the child has redefined is sent as RGB. The others follow the viewer's theme.
fn color(color: ansi::Color, redefined: &Colors) -> Color {
    let index = match color {
        ansi::Color::Spec(rgb) => return Color::Rgb([rgb.r, rgb.g, rgb.b]),
        ansi::Color::Indexed(index) => usize::from(index),
        ansi::Color::Named(name) => name as usize,
    };
    match redefined[index] {
        Some(rgb) => Color::Rgb([rgb.r, rgb.g, rgb.b]),
        None => u8::try_from(index).map_or(Color::Default, Color::Indexed),
    }
}
