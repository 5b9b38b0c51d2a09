//! Moves the cursor through a diff, and says what is under it.

use std::ops::RangeInclusive;
use std::sync::Arc;

use bridgeview_api::requests::{EditComment, ResolveThread};
use bridgeview_store::review::{Anchor, Thread};
use egui::Id;

use super::file::{CARRIAGE_RETURN, DiffLine, EXPANSION, Kind};
use super::rows::{Card, HEADER_HEIGHT, Place, RowKind};
use super::{ListedFile, Request, Viewer, card_field};
use crate::tokens::LINE;

pub struct Discardable {
    pub path: String,
    pub version: String,
    /// A line of the hunk in the new version. None stands for the whole file.
    pub line: Option<u32>,
    /// The file is listed with its whole change, whatever the scope.
    pub is_whole_change: bool,
}

/// What the cursor is on.
enum Target<'a> {
    File,
    Thread(&'a Thread),
}

impl Viewer {
    pub fn rows_per_page(&self) -> usize {
        ((self.height / LINE) as usize).saturating_sub(4).max(1)
    }

    pub fn is_split(&self) -> bool {
        self.shape.side_columns.is_some()
    }

    pub fn current_file(&self) -> Option<&ListedFile> {
        Some(&self.files[self.rows.get(self.cursor)?.file])
    }

    fn target(&self) -> Option<Target<'_>> {
        match &self.rows.get(self.cursor)?.kind {
            RowKind::Card(Card::Thread(id), _) => {
                self.threads.iter().find(|thread| thread.id == *id).map(Target::Thread)
            }
            _ => self.current_file().map(|_| Target::File),
        }
    }

    pub(super) fn move_to(&mut self, row: usize) {
        self.cursor = row.min(self.rows.len().saturating_sub(1));
        self.selection_start = None;
        self.reveals = true;
    }

    /// Scrolls so that what follows the row can be read without scrolling again.
    fn jump_to(&mut self, row: usize) {
        self.move_to(row);
        let Some(row) = self.rows.get(self.cursor) else { return };
        let above = if row.kind == RowKind::Header { 0.0 } else { HEADER_HEIGHT + 4.0 * LINE };
        if row.top - above < self.offset || row.top > self.offset + self.height / 2.0 {
            self.offset = (row.top - above).max(0.0);
            self.has_moved_offset = true;
        }
    }

    pub fn step(&mut self, rows: isize) {
        self.move_to(self.cursor.saturating_add_signed(rows));
    }

    /// A selection stays within one file.
    pub(super) fn select_to(&mut self, row: usize) {
        let start = self.selection_start.unwrap_or(self.cursor);
        if self.rows.get(row).zip(self.rows.get(start)).is_some_and(|(row, start)| row.file == start.file) {
            self.move_to(row);
            self.selection_start = Some(start);
        }
    }

    pub fn extend_selection(&mut self, rows: isize) {
        self.select_to(self.cursor.saturating_add_signed(rows));
    }

    pub(super) fn selection(&self) -> RangeInclusive<usize> {
        let start = self.selection_start.unwrap_or(self.cursor);
        start.min(self.cursor)..=start.max(self.cursor)
    }

    /// Returns whether there was a selection or a search to end.
    pub fn escape(&mut self) -> bool {
        self.selection_start.take().is_some() || self.query.take().is_some()
    }

    pub(super) fn go_to_file(&mut self, file: usize) {
        self.move_to(self.header_of(file.min(self.files.len().saturating_sub(1))));
        self.offset = self.rows.get(self.cursor).map_or(0.0, |row| row.top);
        self.has_moved_offset = true;
    }

    pub fn step_file(&mut self, files: isize) {
        self.go_to_file(self.rows.get(self.cursor).map_or(0, |row| row.file).saturating_add_signed(files));
    }

    /// Goes to the file whose path the text starts with, and to the line that follows that path.
    pub fn go_to_mention(&mut self, text: &str) {
        let text = text.trim_start_matches('`');
        let named = self.files.iter().enumerate().filter(|(_, file)| text.starts_with(file.path()));
        let Some((file, path)) =
            named.map(|(place, file)| (place, file.path().to_owned())).max_by_key(|(_, path)| path.len())
        else {
            return;
        };
        let new = text[path.len()..]
            .strip_prefix(':')
            .and_then(|rest| rest.split(|it: char| !it.is_ascii_digit()).next()?.parse().ok());
        self.set_folded(file, false);
        self.jump_to(self.row_at(&Place { path, new, ..Place::default() }).unwrap_or(0));
    }

    /// Goes to the next file that has not been viewed, from the cursor's file or from the start.
    pub fn go_to_unread(&mut self, is_from_start: bool) {
        let start = self.rows.get(self.cursor).filter(|_| !is_from_start).map_or(0, |row| row.file);
        let next = (start..self.files.len()).chain(0..start).find(|place| self.files[*place].is_to_read());
        self.go_to_file(next.unwrap_or(start));
    }

    pub(super) fn go_to_card(&mut self, card: Card) -> Id {
        let field = card_field(&card);
        let row =
            self.rows.iter().position(|row| matches!(&row.kind, RowKind::Card(other, _) if *other == card));
        self.move_to(row.unwrap_or(self.cursor));
        field
    }

    fn is_stop(&self, index: usize) -> bool {
        let row = &self.rows[index];
        let is_change = |index: usize| self.rows[index].lines(&self.files).any(DiffLine::is_change);
        match &row.kind {
            // A file with no lines in sight is a change all the same.
            RowKind::Header => {
                let file = &self.files[row.file];
                file.is_to_read()
                    && (self.is_folded(row.file) || !file.diff.lines.iter().any(DiffLine::is_change))
            }
            RowKind::Card(card, _) => {
                !self.threads.iter().any(|thread| thread.resolved && *card == Card::Thread(thread.id.clone()))
            }
            _ => is_change(index) && !is_change(index - 1),
        }
    }

    /// Goes to the next change or open thread, or during a search to the next match. Returns whether there is one.
    pub fn step_change(&mut self, is_forward: bool) -> bool {
        if self.query.as_ref().is_some_and(|query| !query.is_empty()) {
            return self.step_match(is_forward, false);
        }
        let next = match is_forward {
            true => (self.cursor + 1..self.rows.len()).find(|index| self.is_stop(*index)),
            false => (0..self.cursor).rfind(|index| self.is_stop(*index)),
        };
        next.map(|row| self.jump_to(row)).is_some()
    }

    /// The search ignores the case of ASCII letters, and also finds lines in folded files.
    pub(super) fn find_matches(&mut self) -> &[(usize, usize)] {
        let query = self.query.as_deref().unwrap_or_default().to_ascii_lowercase();
        self.matches.get_or_insert_with(|| {
            let files = self.files.iter().enumerate().filter(|_| !query.is_empty());
            let lines = files.flat_map(|(place, file)| {
                file.diff.lines.iter().enumerate().map(move |(index, line)| (place, index, line))
            });
            let found =
                lines.filter(|(.., line)| line.is_code() && line.text.to_ascii_lowercase().contains(&query));
            found.map(|(place, index, _)| (place, index)).collect()
        })
    }

    /// The matches in the cursor's row, as places in the list of all.
    pub(super) fn matches_at_cursor(&mut self) -> std::ops::Range<usize> {
        let Some(row) = self.rows.get(self.cursor) else { return 0..0 };
        let here = (row.file, row.line_indices().next_back());
        let matches = self.find_matches();
        let start = matches.partition_point(|(file, line)| (*file, Some(*line)) < here);
        start..matches.partition_point(|(file, line)| (*file, Some(*line)) <= here)
    }

    pub(super) fn step_match(&mut self, is_forward: bool, may_stay: bool) -> bool {
        let here = self.matches_at_cursor();
        let matches = self.find_matches().to_vec();
        let count = matches.len();
        for step in 0..count.min(3) {
            let first = if may_stay { here.start } else { here.end };
            let (file, line) =
                matches[if is_forward { first + step } else { here.start + count - 1 - step } % count];
            if self.is_folded(file) {
                self.set_folded(file, false);
            }
            let row = self
                .rows
                .iter()
                .position(|row| row.file == file && row.line_indices().any(|own| own == line));
            // Both sides of one row may match.
            if let Some(row) = row.filter(|row| may_stay || *row != self.cursor) {
                self.jump_to(row);
                break;
            }
        }
        count > 0
    }

    /// Folds or unfolds the cursor's file, or expands its gap. On a thread, returns the field to write in.
    pub fn activate(&mut self) -> Option<Id> {
        let row = self.rows.get(self.cursor)?;
        let file = row.file;
        match row.kind.clone() {
            RowKind::Card(card, _) => return Some(self.write_in(card)),
            RowKind::Line(index) if matches!(self.files[file].diff.lines[index].kind, Kind::Gap(_)) => {
                let listing = self.contents.text(&self.files[file].diff.change.new_blob)?.clone();
                self.rearrange(|viewer| {
                    Arc::make_mut(&mut viewer.files[file].diff).expand(index, &listing.lines)
                });
                // The cursor stays on what is left of the gap, so that the same key shows more.
                let is_gap = |line: &DiffLine| matches!(line.kind, Kind::Gap(_));
                let rest = self.rows[self.cursor..]
                    .iter()
                    .take(EXPANSION as usize + 1)
                    .position(|row| row.file == file && row.lines(&self.files).any(is_gap));
                self.cursor += rest.unwrap_or(0);
            }
            _ => self.set_folded(file, !self.is_folded(file)),
        }
        self.reveals = true;
        None
    }

    /// A thread whose last comment has not been sent offers that comment for editing.
    pub(super) fn write_in(&mut self, card: Card) -> Id {
        if let Some(thread) = self.threads.iter().find(|thread| card == Card::Thread(thread.id.clone())) {
            let text = self.replies.entry(thread.id.clone()).or_default();
            if let Some(last) = thread.comments.last().filter(|last| !last.sent && text.is_empty()) {
                text.clone_from(&last.text);
                self.editing = Some(thread.id.clone());
            }
        }
        self.go_to_card(card)
    }

    /// The selected lines of the new version, or the removed ones if there are no others.
    pub fn selected_code(&self) -> Option<Anchor> {
        let change = &self.current_file()?.diff.change;
        let mut lines = Vec::from_iter(
            self.rows[self.selection()]
                .iter()
                .flat_map(|row| row.lines(&self.files))
                .filter(|line| line.is_code()),
        );
        let removed = !lines.is_empty() && lines.iter().all(|line| line.new.is_none());
        lines.retain(|line| removed || line.new.is_some());
        let number = |line: &&DiffLine| if removed { line.old } else { line.new };
        Some(Anchor {
            path: change.path.clone(),
            line: lines.first().and_then(number),
            end_line: lines.last().and_then(number),
            removed,
            quote: Vec::from_iter(lines.iter().map(|line| line.text.trim_end_matches(CARRIAGE_RETURN)))
                .join("\n"),
            blob: if removed { &change.old_blob } else { &change.new_blob }.clone(),
        })
    }

    /// Returns the field to write in.
    pub fn start_comment(&mut self) -> Option<Id> {
        match self.rows.get(self.cursor)?.kind.clone() {
            RowKind::Card(card, _) if self.selection_start.is_none() => Some(self.write_in(card)),
            _ => Some(self.add_draft(self.selected_code()?, String::new())),
        }
    }

    /// Returns whether the cursor is on a thread, or on the line above one.
    pub fn toggle_resolved(&mut self) -> bool {
        let is_near = |thread: &&Thread| {
            self.rows
                .iter()
                .skip(self.cursor)
                .take(2)
                .any(|row| matches!(&row.kind, RowKind::Card(Card::Thread(id), _) if *id == thread.id))
        };
        let thread = match self.target() {
            Some(Target::Thread(thread)) => Some(thread),
            _ => self.threads.iter().find(is_near),
        };
        let request =
            thread.map(|thread| ResolveThread { thread: thread.id.clone(), is_resolved: !thread.resolved });
        request.map(|request| self.send(request)).is_some()
    }

    pub(super) fn delete_comment(&mut self, thread: &Thread) {
        self.send(EditComment { thread: thread.id.clone(), text: None });
    }

    /// On a file's heading it is the file, and on a line its hunk.
    pub(super) fn discardable_at(&self, index: usize) -> Option<Discardable> {
        let row = self.rows.get(index)?;
        let file = &self.files[row.file];
        let lines = &file.diff.lines;
        let line = match row.line_indices().next_back() {
            _ if matches!(row.kind, RowKind::Header | RowKind::Images) || !file.diff.has_two_sides() => None,
            Some(own) if lines[own].is_code() => {
                let number = |line: &DiffLine| line.new.filter(|_| line.is_code());
                let after = lines[own..]
                    .iter()
                    .take_while(|line| !matches!(line.kind, Kind::Gap(_)))
                    .find_map(number);
                Some(after.or_else(|| lines[..own].iter().rev().find_map(number)).unwrap_or(1))
            }
            _ => return None,
        };
        let is_whole_change = file.left_out.is_some();
        file.is_viewed.map(|_| Discardable {
            path: file.path().into(),
            version: file.diff.change.version.clone(),
            line,
            is_whole_change,
        })
    }

    /// On a thread, deletes the comment that has not been sent. Returns whether there was anything to discard.
    pub fn discard(&mut self) -> bool {
        match self.target() {
            Some(Target::Thread(thread)) if thread.comments.iter().any(|comment| !comment.sent) => {
                self.delete_comment(&thread.clone())
            }
            Some(Target::File) if let Some(found) = self.discardable_at(self.cursor) => {
                self.requests.push(Request::Discard(found))
            }
            _ => return false,
        }
        true
    }
}
