//! What a viewer sees of a pane, and the frames that keep it current.

use std::sync::Arc;

use bitflags::bitflags;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    pub columns: u16,
    pub rows: u16,
}

impl Size {
    pub const fn new(columns: u16, rows: u16) -> Self {
        Self { columns, rows }
    }

    /// The emulator needs two columns for a wide character; the upper bound caps memory.
    pub(crate) fn bounded(self) -> Self {
        Self::new(self.columns.clamp(2, 1000), self.rows.clamp(1, 500))
    }
}

pub type Rgb = [u8; 3];

/// The colours a theme gives to the default and the sixteen named colours.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Palette {
    pub foreground: Rgb,
    pub background: Rgb,
    pub named: [Rgb; 16],
}

impl Palette {
    pub fn is_dark(&self) -> bool {
        let luma =
            |[red, green, blue]: Rgb| 299 * u32::from(red) + 587 * u32::from(green) + 114 * u32::from(blue);
        luma(self.background) <= luma(self.foreground)
    }

    /// Resolves an index of xterm's 256 colours.
    pub fn indexed(&self, index: u8) -> Rgb {
        let level = |step: u8| if step == 0 { 0 } else { 55 + 40 * step };
        match index {
            0..16 => self.named[usize::from(index)],
            16..232 => [(index - 16) / 36, (index - 16) / 6 % 6, (index - 16) % 6].map(level),
            _ => [8 + 10 * (index - 232); 3],
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "u32", into = "u32")]
pub enum Color {
    #[default]
    Default,
    Indexed(u8),
    Rgb(Rgb),
}

impl From<Color> for u32 {
    fn from(color: Color) -> Self {
        match color {
            Color::Default => 0,
            Color::Indexed(index) => 0x100 | Self::from(index),
            Color::Rgb([red, green, blue]) => Self::from_be_bytes([1, red, green, blue]),
        }
    }
}

impl From<u32> for Color {
    fn from(packed: u32) -> Self {
        match packed.to_be_bytes() {
            [1, red, green, blue] => Self::Rgb([red, green, blue]),
            [0, 0, 1, index] => Self::Indexed(index),
            _ => Self::Default,
        }
    }
}

bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
    #[serde(transparent)]
    pub struct Attributes: u16 {
        const BOLD = 1;
        const ITALIC = 1 << 1;
        const DIM = 1 << 2;
        const INVERSE = 1 << 3;
        const HIDDEN = 1 << 4;
        const STRIKE = 1 << 5;
        const UNDERLINE = 1 << 6;
        const DOUBLE_UNDERLINE = 1 << 7;
        const CURLY_UNDERLINE = 1 << 8;
        const DOTTED_UNDERLINE = 1 << 9;
        const DASHED_UNDERLINE = 1 << 10;
    }

    /// The modes that the child has set and that change what input it expects.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
    #[serde(transparent)]
    pub struct Modes: u32 {
        // The low five bits are the kitty protocol's own flags.
        const KITTY_DISAMBIGUATE = 1;
        const KITTY_EVENT_TYPES = 1 << 1;
        const KITTY_ALTERNATE_KEYS = 1 << 2;
        const KITTY_ALL_KEYS = 1 << 3;
        const KITTY_TEXT = 1 << 4;
        const APP_CURSOR = 1 << 5;
        const APP_KEYPAD = 1 << 6;
        const BRACKETED_PASTE = 1 << 7;
        const FOCUS = 1 << 8;
        const MOUSE_CLICK = 1 << 9;
        const MOUSE_DRAG = 1 << 10;
        const MOUSE_MOTION = 1 << 11;
        const MOUSE_SGR = 1 << 12;
        const MOUSE_UTF8 = 1 << 13;
        const ALT_SCREEN = 1 << 14;
        const ALT_SCROLL = 1 << 15;
        const MODIFY_OTHER_KEYS_1 = 1 << 16;
        const MODIFY_OTHER_KEYS_2 = 1 << 17;
        /// The child has turned off xterm's mode 1035, by which Num Lock overrides `APP_KEYPAD`.
        const KEYPAD_IGNORES_NUM_LOCK = 1 << 18;
    }
}

impl Modes {
    pub fn reports_mouse(self) -> bool {
        self.intersects(Self::MOUSE_CLICK | Self::MOUSE_DRAG | Self::MOUSE_MOTION)
    }

    pub(crate) fn modify_other_keys_level(self) -> u32 {
        (self.bits() / Self::MODIFY_OTHER_KEYS_1.bits()) & 0b11
    }

    pub fn kitty_flags(self) -> u32 {
        self.bits() & 0b1_1111
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Adjacent cells of one style. The serialized names are short because runs make up most of the traffic.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    #[serde(rename = "t")]
    pub text: String,
    /// Zero when each character is one cell; otherwise all of `text` is one glyph this wide.
    #[serde(rename = "w", skip_serializing_if = "is_default")]
    pub cluster_width: u8,
    #[serde(rename = "f", skip_serializing_if = "is_default")]
    pub foreground: Color,
    #[serde(rename = "b", skip_serializing_if = "is_default")]
    pub background: Color,
    #[serde(rename = "u", skip_serializing_if = "is_default")]
    pub underline: Color,
    #[serde(rename = "a", skip_serializing_if = "is_default")]
    pub attributes: Attributes,
    #[serde(rename = "l", skip_serializing_if = "is_default")]
    pub link: Option<String>,
}

impl Run {
    pub fn width(&self) -> usize {
        match self.cluster_width {
            0 => self.text.chars().count(),
            width => width.into(),
        }
    }
}

/// One row, without its trailing blank cells.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Row {
    pub runs: Vec<Run>,
    /// The line goes on in the next row.
    #[serde(skip_serializing_if = "is_default")]
    pub wraps: bool,
}

impl Row {
    pub fn text(&self) -> String {
        self.runs.iter().map(|run| run.text.as_str()).collect()
    }

    /// Each run with the column where it starts.
    pub fn placed_runs(&self) -> impl Iterator<Item = (usize, &Run)> {
        self.runs.iter().scan(0, |column, run| {
            let start = *column;
            *column += run.width();
            Some((start, run))
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum CursorShape {
    Underline,
    Beam,
    #[default]
    #[serde(other)]
    Block,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    pub column: u16,
    /// Past the last row when the view is scrolled away from it.
    pub row: u16,
    pub shape: CursorShape,
    pub visible: bool,
}

/// The selected cells of one visible row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub row: u16,
    pub start: u16,
    pub end: u16,
}

/// Everything about a view except its rows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Head {
    pub size: Size,
    pub cursor: Cursor,
    pub modes: Modes,
    pub title: String,
    /// The folder that the child last announced with OSC 7.
    pub folder: Option<String>,
    /// Lines of scrollback, and how many of them the view is scrolled up by.
    pub history: u32,
    pub scrolled: u32,
    pub selection: Vec<Span>,
}

/// The rows that changed since this viewer's last frame.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Frame {
    pub head: Head,
    pub rows: Vec<(u16, Arc<Row>)>,
}

/// A viewer's copy of the pane. Rows are shared, so that an unchanged row can be recognized by its address.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Screen {
    pub head: Head,
    pub rows: Vec<Arc<Row>>,
}

impl Screen {
    pub fn apply(&mut self, frame: Frame) {
        self.rows.resize_with(frame.head.size.rows.into(), Arc::default);
        for (index, row) in frame.rows {
            if let Some(slot) = self.rows.get_mut(usize::from(index)) {
                *slot = row;
            }
        }
        self.head = frame.head;
    }

    /// The frame that turns `self` into `next`, if they differ.
    pub(crate) fn frame_to(&self, next: &Self) -> Option<Frame> {
        let rows: Vec<_> = (0..)
            .zip(&next.rows)
            .filter(|(index, row)| self.rows.get(usize::from(*index)) != Some(row))
            .map(|(index, row)| (index, Arc::clone(row)))
            .collect();
        (!rows.is_empty() || self.head != next.head).then(|| Frame { head: next.head.clone(), rows })
    }

    pub fn text(&self) -> String {
        text_of(self.rows.iter().map(|row| &**row))
    }
}

/// Rows as lines of text. Wrapped rows are joined, and blank lines at the end dropped.
pub(crate) fn text_of(rows: impl Iterator<Item = impl std::borrow::Borrow<Row>>) -> String {
    let mut text = String::new();
    for row in rows {
        text += &row.borrow().text();
        if !row.borrow().wraps {
            text.truncate(text.trim_end_matches(' ').len());
            text.push('\n');
        }
    }
    text.truncate(text.trim_end().len());
    text
}
