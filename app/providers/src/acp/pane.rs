//! The pane's text: a conversation that scrolls like any program's output, above a status line and a prompt line.

use std::collections::VecDeque;
use std::io::Write;

use bridgeview_store::text::visible;
use crossterm::cursor::{MoveTo, MoveToColumn, MoveUp};
use crossterm::event::{DisableBracketedPaste, EnableBracketedPaste};
use crossterm::style::{ContentStyle, Stylize};
use crossterm::terminal::{self, Clear, ClearType};
use textwrap::core::display_width;
use tui_input::Input;

use super::log::Line;
use crate::fields::text;

/// The lines that are wrapped again when the pane is resized.
const MAX_KEPT_LINES: usize = 5000;
const MAX_OUTPUT_LINES: usize = 4;
const MIN_WIDTH: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Prompt,
    Reply,
    Tool,
    Output,
    Note,
    Request,
    Error,
}

impl Style {
    /// The mark before a block's first row, and the colour.
    fn look(self) -> (&'static str, ContentStyle) {
        let plain = ContentStyle::new();
        match self {
            Self::Prompt => ("› ", plain.bold()),
            Self::Reply => ("  ", plain),
            Self::Tool => ("● ", plain.dark_cyan()),
            Self::Output => ("  ", plain.dim()),
            Self::Note => ("· ", plain.dim()),
            Self::Request => ("? ", plain.dark_yellow()),
            Self::Error => ("! ", plain.dark_red()),
        }
    }
}

#[derive(Clone)]
struct Paragraph {
    style: Style,
    starts_block: bool,
    text: String,
}

pub struct Pane {
    pub input: Input,
    width: usize,
    kept: VecDeque<Paragraph>,
    /// The last line of a reply that is still arriving, and how many of its bytes are printed for good.
    streaming: Option<(Paragraph, usize)>,
    /// Finished rows that the next `draw` prints.
    pending: String,
    /// The rows between the end of the finished ones and the cursor.
    live_rows: u16,
}

/// No text of an agent's may act on the terminal.
fn plain(text: &str) -> String {
    visible(&text.replace('\r', "").replace('\t', "    ")).into_owned()
}

impl Pane {
    pub fn open() -> std::io::Result<Self> {
        terminal::enable_raw_mode()?;
        crossterm::execute!(std::io::stdout(), EnableBracketedPaste)?;
        let width = usize::from(terminal::size()?.0).max(MIN_WIDTH);
        Ok(Self {
            input: Input::default(),
            width,
            kept: VecDeque::new(),
            streaming: None,
            pending: String::new(),
            live_rows: 0,
        })
    }

    /// The last column stays empty, so that the terminal never wraps a row itself.
    fn wrap<'a>(&self, text: &'a str) -> Vec<std::borrow::Cow<'a, str>> {
        textwrap::wrap(
            text,
            textwrap::Options::new(self.width - 3).word_splitter(textwrap::WordSplitter::NoHyphenation),
        )
    }

    fn row(style: Style, has_mark: bool, text: &str) -> String {
        let (mark, colour) = style.look();
        format!("{}\r\n", colour.apply(format!("{}{text}", if has_mark { mark } else { "  " })))
    }

    fn print(&mut self, paragraph: &Paragraph, from: usize) {
        for (index, row) in self.wrap(&paragraph.text[from..]).iter().enumerate() {
            self.pending += &Self::row(paragraph.style, paragraph.starts_block && index + from == 0, row);
        }
    }

    fn add(&mut self, paragraph: Paragraph, from: usize) {
        self.print(&paragraph, from);
        self.kept.push_back(paragraph);
        if self.kept.len() > MAX_KEPT_LINES {
            self.kept.pop_front();
        }
    }

    pub fn end_stream(&mut self) {
        if let Some((last, printed)) = self.streaming.take().filter(|(last, _)| !last.text.is_empty()) {
            self.add(last, printed);
        }
    }

    fn start_block(&mut self, style: Style) {
        self.end_stream();
        if style != Style::Output && self.kept.back().is_some_and(|last| !last.text.is_empty()) {
            self.add(Paragraph { style: Style::Reply, starts_block: false, text: String::new() }, 0);
        }
    }

    pub fn say(&mut self, style: Style, text: &str) {
        self.start_block(style);
        for (index, line) in plain(text.trim_end()).lines().enumerate() {
            self.add(Paragraph { style, starts_block: index == 0, text: line.into() }, 0);
        }
    }

    /// Adds to the reply that is arriving.
    pub fn stream(&mut self, chunk: &str) {
        if self.streaming.is_none() {
            self.start_block(Style::Reply);
        }
        let empty = || (Paragraph { style: Style::Reply, starts_block: false, text: String::new() }, 0);
        let (mut last, mut printed) = self.streaming.take().unwrap_or_else(empty);
        for (index, part) in plain(chunk).split('\n').enumerate() {
            if index > 0 {
                self.add(last, printed);
                (last, printed) = empty();
            }
            last.text += part;
        }
        self.streaming = Some((last, printed));
    }

    pub fn show(&mut self, line: &Line) {
        match line {
            Line::Prompt { text } => self.say(Style::Prompt, text),
            Line::Reply { text } => self.say(Style::Reply, text),
            Line::Note { text } => self.say(Style::Note, text),
            Line::Call { text, .. } => self.say(Style::Tool, text),
            Line::Outcome { failed, output, .. } => {
                let mut lines = output.trim().lines();
                let room = self.width - 4;
                let cut = |line: &str| match line.char_indices().nth(room) {
                    Some((end, _)) => format!("{}…", &line[..end]),
                    None => line.to_owned(),
                };
                let mut shown = Vec::from_iter(failed.then(|| "Failed".into()));
                shown.extend(lines.by_ref().take(MAX_OUTPUT_LINES).map(cut));
                shown.extend(
                    Some(lines.count()).filter(|more| *more > 0).map(|more| format!("… {more} more")),
                );
                self.say(Style::Output, &shown.join("\n"));
            }
            Line::Todos { entries } => {
                let row = |entry: &serde_json::Value| match text(entry, "status") {
                    "completed" => format!("[x] {}", text(entry, "content")),
                    "in_progress" => format!("[>] {}", text(entry, "content")),
                    _ => format!("[ ] {}", text(entry, "content")),
                };
                self.say(
                    Style::Note,
                    &Vec::from_iter(entries.as_array().into_iter().flatten().map(row)).join("\n"),
                );
            }
            _ => {}
        }
    }

    /// The terminal has wrapped the old rows its own way, so all of them are printed again.
    pub fn resize(&mut self, columns: u16) {
        let width = usize::from(columns).max(MIN_WIDTH);
        if width != std::mem::replace(&mut self.width, width) {
            self.pending = format!("{}{}{}", MoveTo(0, 0), Clear(ClearType::All), Clear(ClearType::Purge));
            self.live_rows = 0;
            self.kept.clone().iter().for_each(|paragraph| self.print(paragraph, 0));
            self.streaming.iter_mut().for_each(|(_, printed)| *printed = 0);
        }
    }

    /// Prints the finished rows of the arriving line, and returns its last row.
    fn unfinished_row(&mut self) -> Option<String> {
        let (last, printed) = self.streaming.take()?;
        let rest = &last.text[printed..];
        let mut rows = self.wrap(rest);
        let unfinished = rows.pop().unwrap_or_default();
        self.pending.extend(rows.iter().map(|row| Self::row(Style::Reply, false, row)));
        let printed =
            printed + if rows.is_empty() { 0 } else { rest.rfind(&*unfinished).unwrap_or(rest.len()) };
        let row = Self::row(Style::Reply, false, &unfinished);
        self.streaming = Some((last, printed));
        Some(row)
    }

    fn replace_live_rows(&mut self, rows: u16, text: &str) -> std::io::Result<()> {
        let up = if self.live_rows > 0 { MoveUp(self.live_rows).to_string() } else { String::new() };
        self.live_rows = rows;
        let frame =
            format!("\r{up}{}{}{text}", Clear(ClearType::FromCursorDown), std::mem::take(&mut self.pending));
        let mut stdout = std::io::stdout().lock();
        stdout.write_all(frame.as_bytes()).and_then(|()| stdout.flush())
    }

    pub fn draw(&mut self, status: &str) -> std::io::Result<()> {
        let unfinished = self.unfinished_row();
        let status = plain(&status.replace('\n', " "));
        let status = Self::row(Style::Output, false, &self.wrap(&status)[0]);
        // The prompt is one row, which scrolls sideways.
        let shown = |text: &str| plain(&text.replace('\n', "⏎"));
        let value = self.input.value();
        let (before, after) =
            value.split_at(value.char_indices().nth(self.input.cursor()).map_or(value.len(), |(at, _)| at));
        let mut room = self.width - 3;
        let mut fits = |character: &char| {
            room.checked_sub(display_width(character.encode_utf8(&mut [0; 4])))
                .map(|left| room = left)
                .is_some()
        };
        let before: String =
            Vec::from_iter(shown(before).chars().rev().take_while(&mut fits)).into_iter().rev().collect();
        let after: String = shown(after).chars().take_while(&mut fits).collect();
        let cursor = MoveToColumn(2 + display_width(&before) as u16);
        let rows = 2 + u16::from(unfinished.is_some());
        self.replace_live_rows(
            rows,
            &format!("{}\r\n{status}{} {before}{after}{cursor}", unfinished.unwrap_or_default(), ">".bold()),
        )
    }
}

impl Drop for Pane {
    fn drop(&mut self) {
        self.end_stream();
        // These fail once the terminal has gone.
        let _ = self.replace_live_rows(0, "");
        let _ = crossterm::execute!(std::io::stdout(), DisableBracketedPaste);
        let _ = terminal::disable_raw_mode();
    }
}
