//! JSON for programs, and tables and sentences for people.

use std::io::{ErrorKind, Write};

use anyhow::Result;
use bridgeview_providers::{Description, Registry};
use bridgeview_store::text::{escape_json_controls, visible};
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

/// Stdout was closed early, for example by `head`. This does not count as a failure.
#[derive(Debug)]
pub struct ReaderGone;

impl std::fmt::Display for ReaderGone {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("stdout is closed")
    }
}

#[derive(Clone)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints `value` with `--json`, and `text` otherwise. Control characters are escaped, so that an agent's
    /// text cannot control the user's terminal.
    pub fn show(&self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        if self.json { print_json(&serde_json::to_string(value)?) } else { print_line(&visible(&text())) }
    }
}

pub fn print_json(line: &str) -> Result<()> {
    print_line(&escape_json_controls(line))
}

pub fn print_line(line: &str) -> Result<()> {
    match writeln!(std::io::stdout(), "{line}") {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(anyhow::anyhow!(ReaderGone)),
        other => Ok(other?),
    }
}

pub fn local(at: jiff::Timestamp, format: &str) -> String {
    at.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime(format).to_string()
}

pub fn warn(message: &str) {
    // If stderr is closed, there is nowhere to report the failure.
    let _ = writeln!(std::io::stderr(), "bridgeview: {}", visible(message));
}

pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
    when_empty: &str,
) -> String {
    let one_line = |cell: String| visible(&cell.replace(['\n', '\t'], " ")).into_owned();
    let rows: Vec<_> =
        std::iter::once(header.map(str::to_owned)).chain(rows).map(|row| row.map(one_line)).collect();
    if rows.len() == 1 {
        return when_empty.into();
    }
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell}{}", " ".repeat(width - cell.width() + 2)));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// Builds an argument's help text from the built-in kinds that match the predicate, followed by `rest`.
pub fn kinds(predicate: fn(&Description<'_>) -> bool, rest: &str) -> String {
    let kinds: Vec<_> =
        Registry::built_in().descriptions().filter(predicate).map(|provider| provider.kind).collect();
    format!("{}{rest}", kinds.join(", "))
}
