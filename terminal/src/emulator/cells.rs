//! Converts between the emulator's cells and packed rows.

use alacritty_terminal::term::cell::{Cell, Flags, Hyperlink};
use alacritty_terminal::term::color::Colors;
use alacritty_terminal::vte::ansi::{self, NamedColor};

use crate::screen::{Attributes, Color, Row};
use crate::scrollback::{PackedRow, Packer, Style};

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

pub fn pack(packer: &mut Packer, cells: &[Cell]) -> PackedRow {
    let last_flags = cells.last().map_or(Flags::empty(), |cell| cell.flags);
    let length = match last_flags.contains(Flags::LEADING_WIDE_CHAR_SPACER) {
        true => cells.len() - 1,
        false => cells.iter().rposition(|cell| !is_blank(cell)).map_or(0, |last| last + 1),
    };
    let mut rest = &cells[..length];
    while let Some(first) = rest.first() {
        let count = match first.extra.is_none() && !first.flags.contains(Flags::WIDE_CHAR) {
            true => pack_plain_run(packer, rest),
            false => pack_one_glyph(packer, rest),
        };
        rest = &rest[count..];
    }
    packer.finish(last_flags.contains(Flags::WRAPLINE))
}

/// Returns the number of cells taken.
#[inline]
fn pack_plain_run(packer: &mut Packer, cells: &[Cell]) -> usize {
    let first = &cells[0];
    let flags = first.flags - Flags::WRAPLINE;
    let differs = |cell: &Cell| {
        cell.fg != first.fg
            || cell.bg != first.bg
            || cell.flags - Flags::WRAPLINE != flags
            || cell.extra.is_some()
    };
    let run = &cells[..cells.iter().position(differs).unwrap_or(cells.len())];
    packer.push_with(style_of(first), run.len(), |text| {
        let start = text.len();
        let mut all_bits = 0;
        text.extend(run.iter().map(|cell| {
            all_bits |= u32::from(cell.c);
            cell.c as u8
        }));
        // Nearly all text is ASCII, so it is copied as such first.
        if all_bits >= 0x80 {
            text.truncate(start);
            run.iter().for_each(|cell| text.extend_from_slice(cell.c.encode_utf8(&mut [0; 4]).as_bytes()));
        }
    });
    run.len()
}

/// Returns the number of cells taken.
fn pack_one_glyph(packer: &mut Packer, cells: &[Cell]) -> usize {
    let cell = &cells[0];
    let marks = cell.zerowidth().unwrap_or_default();
    let cluster_width = match cell.flags.contains(Flags::WIDE_CHAR) {
        true => cells.len().min(2) as u8,
        false => u8::from(!marks.is_empty()),
    };
    let link = cell.hyperlink();
    let style = Style {
        cluster_width,
        underline: cell.underline_color().map_or(Color::Default, color_of),
        link: link.as_ref().map(Hyperlink::uri),
        ..style_of(cell)
    };
    let width = cluster_width.max(1).into();
    packer.push(style, &String::from_iter(std::iter::once(&cell.c).chain(marks)), width);
    width
}

/// Writes a row into blank cells. A wrapping row that leaves one cell free had no room for a wide character.
pub fn unpack(row: &PackedRow, cells: &mut [Cell]) {
    let color = |color: Color, default: NamedColor| match color {
        Color::Default => ansi::Color::Named(default),
        Color::Indexed(index) => ansi::Color::Indexed(index),
        Color::Rgb([r, g, b]) => ansi::Color::Spec(ansi::Rgb { r, g, b }),
    };
    for (style, glyph) in row.glyphs() {
        let Some(room) = cells.get_mut(glyph.column..glyph.column + glyph.width) else { break };
        let set = ATTRIBUTES.iter().filter(|(_, attribute)| style.attributes.contains(*attribute));
        let mut cell = Cell {
            fg: color(style.foreground, NamedColor::Foreground),
            bg: color(style.background, NamedColor::Background),
            flags: set.map(|(flag, _)| *flag).collect(),
            ..Cell::default()
        };
        cell.set_underline_color(
            (style.underline != Color::Default).then(|| color(style.underline, NamedColor::Foreground)),
        );
        cell.set_hyperlink(style.link.map(|uri| Hyperlink::new(Some(""), uri.into())));
        if let [_, spacer] = room {
            *spacer = Cell { flags: cell.flags | Flags::WIDE_CHAR_SPACER, ..cell.clone() };
            cell.flags |= Flags::WIDE_CHAR;
        }
        let mut characters = glyph.text.chars();
        cell.c = characters.next().unwrap_or(' ');
        characters.for_each(|mark| cell.push_zerowidth(mark));
        room[0] = cell;
    }
    let is_short = row.width() < cells.len();
    if let Some(last) = cells.last_mut().filter(|_| row.wraps) {
        last.flags |= Flags::WRAPLINE;
        last.flags.set(Flags::LEADING_WIDE_CHAR_SPACER, is_short);
    }
}

/// A colour that the child has redefined is sent as RGB. The others follow the viewer's theme.
pub fn apply_redefined_colors(row: &mut Row, redefined: &Colors) {
    let apply = |color: &mut Color, default: Option<NamedColor>| {
        let index = match *color {
            Color::Default => default.map(|name| name as usize),
            Color::Indexed(index) => Some(index.into()),
            Color::Rgb(_) => None,
        };
        if let Some(rgb) = index.and_then(|index| redefined[index]) {
            *color = Color::Rgb([rgb.r, rgb.g, rgb.b]);
        }
    };
    for run in &mut row.runs {
        apply(&mut run.foreground, Some(NamedColor::Foreground));
        apply(&mut run.background, Some(NamedColor::Background));
        apply(&mut run.underline, None);
    }
}

#[inline]
fn is_blank(cell: &Cell) -> bool {
    cell.c == ' '
        && matches!(cell.bg, ansi::Color::Named(NamedColor::Background))
        && cell.flags.is_empty()
        && cell.extra.is_none()
}

#[inline]
fn style_of(cell: &Cell) -> Style<'static> {
    let set = ATTRIBUTES.iter().filter(|(flag, _)| cell.flags.contains(*flag));
    Style {
        foreground: color_of(cell.fg),
        background: color_of(cell.bg),
        attributes: set.map(|(_, attribute)| *attribute).collect(),
        ..Style::default()
    }
}

#[inline]
fn color_of(color: ansi::Color) -> Color {
    match color {
        ansi::Color::Spec(rgb) => Color::Rgb([rgb.r, rgb.g, rgb.b]),
        ansi::Color::Indexed(index) => Color::Indexed(index),
        ansi::Color::Named(name) => u8::try_from(name as usize).map_or(Color::Default, Color::Indexed),
    }
}
