//! A row in about as many bytes as its text, where the emulator needs 24 for each cell.

use serde::{Deserialize, Serialize};

use crate::screen::{Attributes, Color, Row, Run};

// A run's header has its attributes in the low bits, and then these.
const CLUSTER_WIDTH_SHIFT: u16 = 11;
const HAS_FOREGROUND: u16 = 1 << 13;
const HAS_BACKGROUND: u16 = 1 << 14;
const HAS_UNDERLINE_OR_LINK: u16 = 1 << 15;

/// A `Run` without its text.
#[derive(Clone, Copy, Default)]
pub struct Style<'a> {
    pub cluster_width: u8,
    pub foreground: Color,
    pub background: Color,
    pub underline: Color,
    pub attributes: Attributes,
    pub link: Option<&'a str>,
}

/// The layout is private to a process: a packed row is saved and sent as a `Row`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Row", into = "Row")]
pub struct PackedRow {
    /// The text, and then each run's length, header and the values that the header names.
    bytes: Box<[u8]>,
    text_length: u32,
    width: u16,
    pub(crate) wraps: bool,
}

/// One character with its combining marks.
#[derive(Clone, Copy)]
pub struct Glyph<'a> {
    pub column: usize,
    pub width: usize,
    pub text: &'a str,
}

impl PackedRow {
    /// A tab stands in the first of the cells that it skipped.
    pub(crate) fn text(&self) -> &str {
        str::from_utf8(&self.bytes[..self.text_length as usize]).unwrap_or_default()
    }

    pub(crate) fn width(&self) -> usize {
        self.width.into()
    }

    /// The memory that the row takes, with an estimate for the allocator's share.
    pub(crate) fn memory(&self) -> usize {
        self.bytes.len() + 2 * size_of::<Self>()
    }

    pub(crate) fn runs(&self) -> impl Iterator<Item = (Style<'_>, &str)> {
        let mut text = self.text();
        let mut rest = &self.bytes[self.text_length as usize..];
        std::iter::from_fn(move || {
            let length = u16::from_le_bytes(take(&mut rest)?);
            let header = u16::from_le_bytes(take(&mut rest)?);
            let mut color = |bit: u16| match header & bit {
                0 => Some(Color::Default),
                _ => take(&mut rest).map(|bytes| u32::from_le_bytes(bytes).into()),
            };
            let mut style = Style {
                cluster_width: (header >> CLUSTER_WIDTH_SHIFT & 0b11) as u8,
                foreground: color(HAS_FOREGROUND)?,
                background: color(HAS_BACKGROUND)?,
                underline: color(HAS_UNDERLINE_OR_LINK)?,
                attributes: Attributes::from_bits_truncate(header),
                link: None,
            };
            if header & HAS_UNDERLINE_OR_LINK != 0 {
                let length = u16::from_le_bytes(take(&mut rest)?);
                let link = rest.split_off(..length.into())?;
                style.link = str::from_utf8(link).ok().filter(|link| !link.is_empty());
            }
            let (own, later) = text.split_at_checked(length.into())?;
            text = later;
            Some((style, own))
        })
    }

    pub(crate) fn glyphs(&self) -> impl Iterator<Item = (Style<'_>, Glyph<'_>)> {
        let mut next_column = 0;
        let pieces = self.runs().flat_map(|(style, text)| {
            text.split_inclusive(move |_| style.cluster_width == 0).map(move |text| (style, text))
        });
        pieces.map(move |(style, text)| {
            let glyph = Glyph { column: next_column, width: style.cluster_width.max(1).into(), text };
            next_column += glyph.width;
            (style, glyph)
        })
    }

    pub(crate) fn unpack(&self) -> Row {
        let has_tab = self.bytes[..self.text_length as usize].contains(&b'\t');
        let run = |(style, text): (Style<'_>, &str)| Run {
            text: if has_tab { text.replace('\t', " ") } else { text.into() },
            cluster_width: style.cluster_width,
            foreground: style.foreground,
            background: style.background,
            underline: style.underline,
            attributes: style.attributes,
            link: style.link.map(Into::into),
        };
        Row { runs: self.runs().map(run).collect(), wraps: self.wraps }
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

impl From<PackedRow> for Row {
    fn from(row: PackedRow) -> Self {
        row.unpack()
    }
}

impl From<Row> for PackedRow {
    fn from(row: Row) -> Self {
        let mut packer = Packer::default();
        for run in &row.runs {
            let style = Style {
                cluster_width: run.cluster_width.min(2),
                foreground: run.foreground,
                background: run.background,
                underline: run.underline,
                attributes: run.attributes,
                link: run.link.as_deref(),
            };
            packer.push(style, &run.text, run.width());
        }
        packer.finish(row.wraps)
    }
}

/// Builds rows, and keeps its buffers from one to the next.
#[derive(Default)]
pub struct Packer {
    text: Vec<u8>,
    runs: Vec<u8>,
    /// Where the last run starts in `runs`.
    last_run: usize,
    width: usize,
}

impl Packer {
    pub fn width(&self) -> usize {
        self.width
    }

    /// Text in the style of the last run is added to that run.
    pub fn push(&mut self, style: Style<'_>, text: &str, width: usize) {
        let previous = self.last_run;
        self.push_with(style, width, |buffer| buffer.extend_from_slice(text.as_bytes()));
        let (earlier, own) = self.runs.split_at_mut(self.last_run);
        if style.cluster_width == 0
            && let Some((length, previous_style)) = earlier[previous..].split_first_chunk_mut::<2>()
            && *previous_style == own[2..]
        {
            *length = u16::from_le_bytes(*length).wrapping_add(text.len() as u16).to_le_bytes();
            self.runs.truncate(self.last_run);
            self.last_run = previous;
        }
    }

    /// Starts a run, whose text `write` appends as UTF-8.
    #[inline]
    pub fn push_with(&mut self, style: Style<'_>, width: usize, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.text.len();
        write(&mut self.text);
        self.width += width;
        self.last_run = self.runs.len();
        let optional = [
            (style.foreground != Color::Default, HAS_FOREGROUND, style.foreground),
            (style.background != Color::Default, HAS_BACKGROUND, style.background),
            (
                style.underline != Color::Default || style.link.is_some(),
                HAS_UNDERLINE_OR_LINK,
                style.underline,
            ),
        ];
        let header = optional.iter().fold(
            (style.attributes & Attributes::all()).bits()
                | u16::from(style.cluster_width) << CLUSTER_WIDTH_SHIFT,
            |header, (is_present, bit, _)| if *is_present { header | bit } else { header },
        );
        self.runs.extend_from_slice(&((self.text.len() - start) as u16).to_le_bytes());
        self.runs.extend_from_slice(&header.to_le_bytes());
        for (_, _, color) in optional.iter().filter(|(is_present, ..)| *is_present) {
            self.runs.extend_from_slice(&u32::from(*color).to_le_bytes());
        }
        if header & HAS_UNDERLINE_OR_LINK != 0 {
            let link = style.link.unwrap_or_default();
            self.runs.extend_from_slice(&(link.len() as u16).to_le_bytes());
            self.runs.extend_from_slice(link.as_bytes());
        }
    }

    pub fn finish(&mut self, wraps: bool) -> PackedRow {
        let row = PackedRow {
            bytes: [&self.text[..], &self.runs].concat().into(),
            text_length: self.text.len() as u32,
            width: std::mem::take(&mut self.width) as u16,
            wraps,
        };
        self.text.clear();
        self.runs.clear();
        self.last_run = 0;
        row
    }
}
