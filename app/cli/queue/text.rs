//! Wraps text to the terminal's width. No character is left out, and none can control the terminal.

use bridgeview_store::text::{as_command, visible};
use ratatui::style::Style;
use ratatui::text::Line;
use unicode_width::UnicodeWidthChar;

#[derive(Clone, PartialEq)]
pub enum Block {
    Prose(String, Style),
    /// A command or its output, which is broken at the last column so that its spaces stay clear.
    Verbatim(String),
    Diff(String),
}

impl Block {
    pub fn plain(text: impl Into<String>) -> Self {
        Self::Prose(text.into(), Style::new())
    }

    pub fn lines(&self, width: usize) -> Vec<Line<'static>> {
        let (text, at_spaces) = match self {
            Self::Prose(text, _) => (visible(text), true),
            Self::Verbatim(text) | Self::Diff(text) => (as_command(text), false),
        };
        let styled = |line: &str| {
            let style = match self {
                Self::Prose(_, style) => *style,
                Self::Verbatim(_) => Style::new(),
                Self::Diff(_) => diff_style(line),
            };
            wrap(&line.replace('\t', "    "), width, at_spaces)
                .into_iter()
                .map(move |row| Line::styled(row, style))
        };
        text.split('\n').flat_map(styled).collect()
    }
}

fn diff_style(line: &str) -> Style {
    match line.as_bytes() {
        [b'd', b'i', b'f', b'f', b' ', ..] => Style::new().bold().reversed(),
        [b'@', ..] => Style::new().cyan(),
        [b'+', ..] => Style::new().green(),
        [b'-', ..] => Style::new().red(),
        _ => Style::new(),
    }
}

fn wrap(line: &str, width: usize, at_spaces: bool) -> Vec<String> {
    let mut rows = Vec::new();
    let mut rest = line;
    loop {
        let mut used = 0;
        let overflows = |(index, character): &(usize, char)| {
            used += character.width().unwrap_or(0);
            used > width && *index > 0
        };
        let Some((end, _)) = rest.char_indices().find(overflows) else { break };
        let end = rest[..end].rfind(' ').filter(|_| at_spaces).map_or(end, |space| space + 1);
        rows.push(rest[..end].into());
        rest = &rest[end..];
    }
    rows.push(rest.into());
    rows
}

/// The first line of the text, cut to the width.
pub fn one_line(text: &str, width: usize) -> String {
    let line = visible(text.lines().next().unwrap_or_default()).replace('\t', " ");
    match &wrap(&line, width, false)[..] {
        [whole] => whole.clone(),
        _ => wrap(&line, width.saturating_sub(1), false).swap_remove(0) + "…",
    }
}
