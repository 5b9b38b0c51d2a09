//! Arranges the files, lines and threads of a diff as rows, and keeps a place through a rearrangement.

use std::collections::HashMap;

use bridgeview_store::ThreadId;
use bridgeview_store::review::Anchor;

use super::file::{DiffLine, FileDiff, Kind};
use super::wrap::count_rows;
use super::{ListedFile, Viewer};
use crate::tokens::{GAP, LINE, ROW};

pub const HEADER_HEIGHT: f32 = ROW + GAP - 1.0;
const IMAGE_HEIGHT: f32 = 14.0 * LINE;
/// Until a card has been drawn.
const CARD_HEIGHT: f32 = 5.0 * LINE;

/// A box between the lines, whose height is known only once it has been drawn.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Card {
    Thread(ThreadId),
    Draft(u64),
}

#[derive(Clone, Debug, PartialEq)]
pub enum RowKind {
    Header,
    Images,
    /// A line across the whole width.
    Line(usize),
    /// The old and the new side of a split diff.
    Pair([Option<usize>; 2]),
    /// The flag says whether the lines that the card is about are right above it.
    Card(Card, bool),
}

pub struct Row {
    pub file: usize,
    pub kind: RowKind,
    pub top: f32,
    pub height: f32,
}

impl Row {
    /// The row's lines, the old side first.
    pub fn line_indices(&self) -> impl DoubleEndedIterator<Item = usize> + use<> {
        let indices = match self.kind {
            RowKind::Line(index) => [Some(index), None],
            RowKind::Pair([old, new]) => [old.filter(|_| old != new), new],
            _ => [None; 2],
        };
        indices.into_iter().flatten()
    }

    pub fn lines<'a>(
        &self,
        files: &'a [ListedFile],
    ) -> impl DoubleEndedIterator<Item = &'a DiffLine> + use<'a> {
        let lines = &files[self.file].diff.lines;
        self.line_indices().map(|index| &lines[index])
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Shape {
    /// How many characters fit in a line across the whole width.
    pub columns: usize,
    /// The same for one side, if the diff is split.
    pub side_columns: Option<usize>,
}

/// A row, in terms that outlast a change of the rows.
#[derive(Clone, Default)]
pub struct Place {
    pub path: String,
    pub old: Option<u32>,
    pub new: Option<u32>,
    pub card: Option<Card>,
}

/// The index of the line that a card follows, and whether that is the very line of its anchor.
fn line_above(file: &FileDiff, anchor: &Anchor) -> Option<(usize, bool)> {
    let last = anchor.lines()?.1;
    let blob = if anchor.removed { &file.change.old_blob } else { &file.change.new_blob };
    let is_comparable = anchor.blob.is_none() || anchor.blob == *blob;
    let number = |line: &DiffLine| if anchor.removed { line.old } else { line.new };
    let index = file
        .lines
        .iter()
        .rposition(|line| number(line).is_some_and(|number| number <= last))
        .filter(|_| is_comparable)?;
    Some((index, file.lines[index].is_code() && number(&file.lines[index]) == Some(last)))
}

fn line_rows(file: &FileDiff, shape: Shape) -> impl Iterator<Item = (RowKind, f32)> {
    let side_columns = shape.side_columns.filter(|_| file.has_two_sides());
    file.lines.iter().enumerate().filter_map(move |(index, line)| {
        let height =
            |index: usize, columns: usize| count_rows(&file.lines[index].text, columns) as f32 * LINE;
        let (sides, columns) = match (line.kind, side_columns) {
            (Kind::Gap(_), _) => return Some((RowKind::Line(index), LINE + GAP)),
            (Kind::Note, _) | (_, None) => return Some((RowKind::Line(index), height(index, shape.columns))),
            (Kind::Same, Some(columns)) => ([Some(index); 2], columns),
            (Kind::Removed, Some(columns)) => {
                ([Some(index), line.partner.map(|distance| index.saturating_add_signed(distance))], columns)
            }
            (Kind::Added, Some(columns)) => ([None, Some(line.partner.is_none().then_some(index)?)], columns),
        };
        Some((
            RowKind::Pair(sides),
            sides.into_iter().flatten().map(|index| height(index, columns)).fold(LINE, f32::max),
        ))
    })
}

impl Viewer {
    pub(super) fn build_rows(&self) -> Vec<Row> {
        let mut cards = HashMap::<&str, Vec<_>>::new();
        for thread in &self.threads {
            cards.entry(&thread.anchor.path).or_default().push((
                Card::Thread(thread.id.clone()),
                &thread.anchor,
                thread.resolved,
            ));
        }
        for draft in &self.drafts {
            cards.entry(&draft.anchor.path).or_default().push((
                Card::Draft(draft.number),
                &draft.anchor,
                false,
            ));
        }
        let mut rows = Vec::<Row>::new();
        for (place, file) in self.files.iter().enumerate() {
            let is_folded = self.is_folded(place);
            let is_under_cursor = |card: &Card| {
                let row = self.rows.get(self.cursor);
                row.is_some_and(|row| matches!(&row.kind, RowKind::Card(own, _) if own == card))
            };
            // An open thread stays in sight in a folded file, because it may have the agent's reply.
            let own = cards
                .remove(file.path())
                .into_iter()
                .flatten()
                .filter(|(card, _, is_resolved)| !(is_folded && *is_resolved) || is_under_cursor(card));
            let own = Vec::from_iter(
                own.map(|(card, anchor, _)| (card, line_above(&file.diff, anchor).filter(|_| !is_folded))),
            );
            let images = file.diff.is_image().then_some((RowKind::Images, IMAGE_HEIGHT));
            let body = (!is_folded)
                .then(|| images.into_iter().chain(line_rows(&file.diff, self.shape)))
                .into_iter()
                .flatten();
            for (kind, height) in [(RowKind::Header, HEADER_HEIGHT)].into_iter().chain(body) {
                let row = Row { file: place, kind, top: 0.0, height };
                let follows = |line: &Option<(usize, bool)>| match line {
                    Some((line, _)) => row.line_indices().any(|own| own == *line),
                    None => row.kind == RowKind::Header,
                };
                let below =
                    Vec::from_iter(own.iter().filter(|(_, line)| follows(line)).map(|(card, line)| Row {
                        kind: RowKind::Card(card.clone(), line.is_some_and(|(_, is_exact)| is_exact)),
                        height: self.card_heights.get(card).copied().unwrap_or(CARD_HEIGHT),
                        ..row
                    }));
                rows.push(row);
                rows.extend(below);
            }
        }
        rows.iter_mut().fold(0.0, |top, row| {
            row.top = top;
            top + row.height
        });
        rows
    }

    pub(super) fn place_of(&self, index: usize) -> Place {
        let Some(row) = self.rows.get(index) else { return Place::default() };
        // A card may be gone by the time that its place is looked for, and its line takes over.
        let above =
            self.rows[..=index].iter().rfind(|row| !matches!(row.kind, RowKind::Card(..))).unwrap_or(row);
        let line = above.lines(&self.files).next_back();
        Place {
            path: self.files[row.file].path().into(),
            old: line.and_then(|line| line.old),
            new: line.and_then(|line| line.new),
            card: if let RowKind::Card(card, _) = &row.kind { Some(card.clone()) } else { None },
        }
    }

    /// The row at this place, or else the nearest one before it in its file.
    pub(super) fn row_at(&self, place: &Place) -> Option<usize> {
        let is_card =
            |row: &Row| matches!(&row.kind, RowKind::Card(card, _) if Some(card) == place.card.as_ref());
        let file = self.files.iter().position(|file| file.path() == place.path)?;
        let start = self.header_of(file);
        let rows = &self.rows[start..self.header_of(file + 1)];
        let is_before = |line: &DiffLine| match place.new {
            Some(wanted) => line.new.is_some_and(|number| number <= wanted),
            None => line.old.is_some_and(|number| Some(number) <= place.old),
        };
        let found = rows
            .iter()
            .position(is_card)
            .or_else(|| rows.iter().rposition(|row| row.lines(&self.files).any(is_before)));
        Some(start + found.unwrap_or(0))
    }

    pub(super) fn header_of(&self, file: usize) -> usize {
        self.rows.partition_point(|row| row.file < file)
    }

    pub(super) fn row_at_height(&self, y: f32) -> usize {
        self.rows.partition_point(|row| row.top <= y).saturating_sub(1)
    }

    /// Makes a change that affects the rows. The cursor and what is on screen stay where they are.
    pub(super) fn rearrange(&mut self, change: impl FnOnce(&mut Self)) {
        let first = self.row_at_height(self.offset);
        let within = self.rows.get(first).map_or(0.0, |row| self.offset - row.top);
        let places = [first, self.cursor].map(|index| self.place_of(index));
        let selection_start = self.selection_start.map(|index| self.place_of(index));
        change(self);
        self.rows = self.build_rows();
        let [first, cursor] = places.map(|place| self.row_at(&place));
        self.cursor = cursor.unwrap_or(self.cursor).min(self.rows.len().saturating_sub(1));
        self.selection_start = selection_start.and_then(|place| self.row_at(&place));
        self.offset =
            first.map_or(self.offset, |first| self.rows[first].top + within.min(self.rows[first].height));
        self.has_moved_offset = true;
        self.matches = None;
    }
}
