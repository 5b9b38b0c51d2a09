//! Wraps alacritty_terminal to answer terminal queries and handle the sequences that it ignores.

mod cells;
mod emoji;
mod fast_path;
mod grids;
mod guard;
mod scanner;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::time::Instant;

use alacritty_terminal::Term;
use alacritty_terminal::event::{Event, EventListener};
use alacritty_terminal::grid::Dimensions;
use alacritty_terminal::index::Line;
use alacritty_terminal::term::{Config, TermMode};
use alacritty_terminal::vte::ansi::{self, NamedColor, Processor};

use self::guard::Guard;
use self::scanner::{Found, Scanner};
use crate::screen::{self, Cursor, CursorShape, Head, Modes, Palette, Row, Size};
use crate::scrollback::{PackedRow, Packer, Scrollback};
use crate::status::Report;
use crate::view::Lines;

const MAX_NOTIFICATION_CHARS: usize = 1024;

/// A side effect of the child's output, other than a change to the screen.
#[derive(Debug, PartialEq)]
pub enum Effect {
    Reply(String),
    Report(Report),
    Bell,
    Notification(String),
    Clipboard(String),
}

#[derive(Clone, Default)]
pub struct Events(Rc<RefCell<Vec<Event>>>);

impl EventListener for Events {
    fn send_event(&self, event: Event) {
        self.0.borrow_mut().push(event);
    }
}

impl Dimensions for Size {
    fn total_lines(&self) -> usize {
        self.rows.into()
    }

    fn screen_lines(&self) -> usize {
        self.rows.into()
    }

    fn columns(&self) -> usize {
        self.columns.into()
    }
}

struct NullHandler;

impl ansi::Handler for NullHandler {}

pub struct Emulator {
    guard: Guard,
    parser: Processor,
    scanner: Scanner,
    /// The parser and the scanner are known to be between sequences, with nothing buffered.
    is_in_ground_state: bool,
    events: Events,
    effects: Vec<Effect>,
    title: String,
    folder: Option<String>,
    palette: Palette,
    pub cell_pixels: (u16, u16),
    packer: RefCell<Packer>,
}

impl Emulator {
    pub fn new(size: Size, scrollback: usize, palette: Palette) -> Self {
        let events = Events::default();
        let config = Config { kitty_keyboard: true, ..Config::default() };
        let term = Term::new(config, &size.bounded(), events.clone());
        Self {
            guard: Guard::new(term, Scrollback::new(scrollback), events.clone()),
            parser: Processor::new(),
            scanner: Scanner::default(),
            is_in_ground_state: true,
            events,
            effects: Vec::new(),
            title: String::new(),
            folder: None,
            palette,
            cell_pixels: (8, 17),
            packer: RefCell::default(),
        }
    }

    fn term(&self) -> &Term<Events> {
        &self.guard.term
    }

    /// Processes the child's output.
    pub fn advance(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            if self.is_in_ground_state {
                self.catch_panics(|parser, guard| {
                    let (length, last) = fast_path::consume(guard, bytes);
                    bytes = &bytes[length..];
                    // The parser must see the last character, because CSI b repeats it.
                    parser.advance(&mut NullHandler, last.as_slice());
                });
            }
            if !bytes.is_empty() {
                let boundary =
                    fast_path::next_ground_state(bytes).filter(|_| self.synchronized_until().is_none());
                let (parsed, after) = bytes.split_at(boundary.unwrap_or(bytes.len()));
                self.parse(parsed);
                self.is_in_ground_state = boundary.is_some() && self.synchronized_until().is_none();
                bytes = after;
            }
        }
    }

    /// Sequences that the scanner finds are handled in stream order, because programs rely on the order of
    /// replies.
    fn parse(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let (length, found) = self.scanner.scan(bytes);
            let (scanned, rest) = bytes.split_at(length);
            if found != Some(Found::Skip) {
                self.catch_panics(|parser, guard| parser.advance(guard, scanned));
            }
            match found {
                Some(Found::Osc(body)) => self.handle_osc(&body),
                Some(Found::VersionQuery) => {
                    self.reply(concat!("\x1bP>|Bridgeview(", env!("CARGO_PKG_VERSION"), ")\x1b\\").into());
                }
                Some(Found::CellSizeQuery) => {
                    self.reply(format!("\x1b[6;{};{}t", self.cell_pixels.1, self.cell_pixels.0));
                }
                Some(Found::ThemeQuery) => self.report_theme(),
                Some(Found::OverlongOsc) => {
                    self.end_synchronized_update();
                    self.parser = Processor::new();
                }
                Some(Found::Skip) | None => {}
            }
            bytes = rest;
        }
    }

    /// When the synchronized update in progress must be shown, finished or not.
    pub fn synchronized_until(&self) -> Option<Instant> {
        self.parser.sync_timeout().sync_timeout()
    }

    pub fn end_synchronized_update(&mut self) {
        self.catch_panics(|parser, guard| parser.stop_sync(guard));
    }

    pub fn resize(&mut self, size: Size) {
        self.catch_panics(|_, guard| guard.resize(size.bounded()));
    }

    pub fn set_scrollback(&mut self, lines: usize) {
        self.guard.scrollback.set_max_lines(lines);
    }

    pub fn set_palette(&mut self, palette: Palette) {
        if std::mem::replace(&mut self.palette, palette) != palette && self.guard.wants_theme_reports {
            self.report_theme();
        }
    }

    /// The main screen's scrollback, whichever screen shows.
    pub fn saved_scrollback(&self) -> Vec<PackedRow> {
        let recolored = |row: &PackedRow| {
            let mut row = row.unpack();
            cells::apply_redefined_colors(&mut row, self.term().colors());
            row.into()
        };
        self.guard.scrollback.rows().iter().map(recolored).collect()
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }

    pub fn modes(&self) -> Modes {
        self.guard.modes()
    }

    pub fn cursor_row(&self) -> String {
        self.row(self.term().grid().cursor.point.line.0).text()
    }

    /// Returns the scrollback and the screen as text.
    pub fn all_text(&self) -> String {
        screen::text_of((-self.history()..self.size().rows.into()).map(|line| self.row(line)))
    }

    /// Catches panics, so that an emulator bug loses some output but never ends the child.
    fn catch_panics(&mut self, work: impl FnOnce(&mut Processor, &mut Guard)) {
        let run = || {
            work(&mut self.parser, &mut self.guard);
            self.guard.flushed();
        };
        if catch_unwind(AssertUnwindSafe(run)).is_err() {
            self.parser = Processor::new();
        }
        for event in self.events.0.take() {
            self.handle_event(event);
        }
    }

    fn handle_event(&mut self, event: Event) {
        match event {
            Event::PtyWrite(text) => self.reply(text),
            Event::Title(title) => self.title = title,
            Event::ResetTitle => self.title.clear(),
            Event::Bell if self.effects.last() != Some(&Effect::Bell) => self.effects.push(Effect::Bell),
            Event::ClipboardStore(_, text) => self.effects.push(Effect::Clipboard(text)),
            Event::ColorRequest(index, format) => {
                let [r, g, b] = match u8::try_from(index) {
                    Ok(index) => self.palette.indexed(index),
                    Err(_) if index == NamedColor::Background as usize => self.palette.background,
                    Err(_) => self.palette.foreground,
                };
                self.reply(format(self.term().colors()[index].unwrap_or(ansi::Rgb { r, g, b })));
            }
            Event::TextAreaSizeRequest(_) => {
                let (width, height) = self.pixels();
                self.reply(format!("\x1b[4;{height};{width}t"));
            }
            _ => {}
        }
    }

    pub fn pixels(&self) -> (u16, u16) {
        let size = self.size();
        let (width, height) = self.cell_pixels;
        (size.columns.saturating_mul(width), size.rows.saturating_mul(height))
    }

    fn handle_osc(&mut self, body: &str) {
        let notification =
            |text: &str| Effect::Notification(text.chars().take(MAX_NOTIFICATION_CHARS).collect());
        match body.split_once(';') {
            Some(("7501", "?")) => self.reply("\x1b]7501;?\x1b\\".into()),
            Some(("7501", report)) => self.effects.extend(Report::parse(report).map(Effect::Report)),
            Some(("7", address)) => {
                let path = address.strip_prefix("file://").and_then(|rest| Some(&rest[rest.find('/')?..]));
                self.folder =
                    path.map(|path| percent_encoding::percent_decode_str(path).decode_utf8_lossy().into());
            }
            // ConEmu numbers its own commands under OSC 9; progress (4) is the common one.
            Some(("9", text)) if text.split(';').next().is_some_and(|first| first.parse::<u8>().is_err()) => {
                self.effects.push(notification(text));
            }
            Some(("777", command)) => {
                let text = command.strip_prefix("notify;").map(|text| text.replacen(';', ": ", 1));
                self.effects.extend(text.as_deref().map(notification));
            }
            _ => {}
        }
    }

    fn reply(&mut self, text: String) {
        self.effects.push(Effect::Reply(text));
    }

    fn report_theme(&mut self) {
        self.reply(format!("\x1b[?997;{}n", if self.palette.is_dark() { 1 } else { 2 }));
    }
}

impl Lines for Emulator {
    fn size(&self) -> Size {
        Size::new(self.term().columns() as u16, self.term().screen_lines() as u16)
    }

    fn history(&self) -> i32 {
        if self.is_alternate() { 0 } else { self.guard.scrollback.rows().len() as i32 }
    }

    fn lines_scrolled(&self) -> i64 {
        self.guard.scrollback.next_id()
    }

    fn cleared_at(&self) -> i64 {
        self.guard.scrollback.cleared_at
    }

    fn head(&self, scrolled: i32) -> Head {
        let point = self.term().grid().cursor.point;
        let cursor = Cursor {
            column: point.column.0 as u16,
            row: u16::try_from(point.line.0 + scrolled).unwrap_or(u16::MAX),
            shape: match self.term().cursor_style().shape {
                ansi::CursorShape::Underline => CursorShape::Underline,
                ansi::CursorShape::Beam => CursorShape::Beam,
                _ => CursorShape::Block,
            },
            visible: self.term().mode().contains(TermMode::SHOW_CURSOR),
        };
        Head {
            size: self.size(),
            cursor,
            modes: self.modes(),
            title: self.title.clone(),
            folder: self.folder.clone(),
            history: self.history() as u32,
            scrolled: scrolled as u32,
            selection: Vec::new(),
        }
    }

    fn is_alternate(&self) -> bool {
        self.term().mode().contains(TermMode::ALT_SCREEN)
    }

    fn packed(&self, line: i32) -> Cow<'_, PackedRow> {
        match line {
            ..0 => Cow::Borrowed(&self.guard.scrollback.rows()[(self.history() + line) as usize]),
            _ => Cow::Owned(cells::pack(&mut self.packer.borrow_mut(), &self.term().grid()[Line(line)][..])),
        }
    }

    fn row(&self, line: i32) -> Row {
        let mut row = self.packed(line).unpack();
        cells::apply_redefined_colors(&mut row, self.term().colors());
        row
    }
}
