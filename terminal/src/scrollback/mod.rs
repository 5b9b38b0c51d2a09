//! The rows that have left the top of the screen.

mod packed;

use std::collections::VecDeque;

pub use self::packed::PackedRow;
pub(crate) use self::packed::{Glyph, Packer, Style};

/// A line may be of any length, so memory has a limit too: this much for each line that is allowed.
const MAX_AVERAGE_LINE_BYTES: usize = 1024;

/// The limit counts lines and not rows, so that a pane loses nothing by being narrow for a while.
pub(crate) struct Scrollback {
    rows: VecDeque<PackedRow>,
    max_lines: usize,
    /// The rows that end a line.
    lines: usize,
    memory: usize,
    dropped: i64,
    /// The id of the first row since the last `clear`.
    pub cleared_at: i64,
}

impl Scrollback {
    pub fn new(max_lines: usize) -> Self {
        Self { rows: VecDeque::new(), max_lines, lines: 0, memory: 0, dropped: 0, cleared_at: 0 }
    }

    /// Oldest first.
    pub fn rows(&self) -> &VecDeque<PackedRow> {
        &self.rows
    }

    /// The id of the next row. A row keeps its id until a reflow.
    pub fn next_id(&self) -> i64 {
        self.dropped + self.rows.len() as i64
    }

    /// Keeps the row whatever the limit, until the next `trim`.
    pub fn push(&mut self, row: PackedRow) {
        self.lines += usize::from(!row.wraps);
        self.memory += row.memory();
        self.rows.push_back(row);
    }

    pub fn pop(&mut self) -> Option<PackedRow> {
        let row = self.rows.pop_back()?;
        self.uncount(&row);
        Some(row)
    }

    pub fn trim(&mut self) {
        while (self.lines > self.max_lines || self.memory / MAX_AVERAGE_LINE_BYTES >= self.max_lines)
            && let Some(row) = self.rows.pop_front()
        {
            self.uncount(&row);
            self.dropped += 1;
        }
    }

    fn uncount(&mut self, row: &PackedRow) {
        self.lines -= usize::from(!row.wraps);
        self.memory -= row.memory();
    }

    pub fn set_max_lines(&mut self, max_lines: usize) {
        self.max_lines = max_lines;
        self.trim();
        self.rows.shrink_to(max_lines);
    }

    pub fn clear(&mut self) {
        *self = Self { dropped: self.next_id(), cleared_at: self.next_id(), ..Self::new(self.max_lines) };
    }

    /// Wraps every line anew.
    pub fn reflow(&mut self, columns: usize) {
        let empty = Self { dropped: self.dropped, cleared_at: self.cleared_at, ..Self::new(self.max_lines) };
        let mut packer = Packer::default();
        for row in std::mem::replace(self, empty).rows {
            if packer.width() == 0 && !row.wraps && row.width() <= columns {
                self.push(row);
                continue;
            }
            for (style, text) in row.runs() {
                self.wrap_run(&mut packer, style, text, columns);
            }
            if !row.wraps {
                self.push(packer.finish(false));
            }
        }
        if packer.width() > 0 {
            self.push(packer.finish(true));
        }
    }

    fn wrap_run(&mut self, packer: &mut Packer, style: Style<'_>, mut text: &str, columns: usize) {
        while !text.is_empty() {
            if packer.width() + usize::from(style.cluster_width.max(1)) > columns {
                self.push(packer.finish(true));
            }
            if style.cluster_width > 0 {
                return packer.push(style, text, style.cluster_width.into());
            }
            let end = text.char_indices().nth(columns - packer.width()).map_or(text.len(), |(at, _)| at);
            let (fitting, rest) = text.split_at(end);
            packer.push(style, fitting, fitting.chars().count());
            text = rest;
        }
    }
}
