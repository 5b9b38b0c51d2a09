//! Paints one line of a diff: its numbers, its syntax, and the words that differ or match the search.

use std::ops::Range;

use egui::text::LayoutJob;
use egui::{Align2, Color32, Rect, TextFormat, Ui, pos2, vec2};

use super::contents::Contents;
use super::file::{FileDiff, Kind};
use super::wrap::wrap;
use crate::tokens::{GAP, LINE, Tokens};

/// In characters, with the space after the number.
pub const NUMBER_WIDTH: f32 = 6.0;
pub const SIGN_WIDTH: f32 = 1.5;

pub struct CodePainter<'a> {
    pub ui: &'a Ui,
    pub tokens: Tokens,
    pub cell: f32,
    pub contents: &'a Contents,
    /// In lower case.
    pub query: &'a str,
}

fn overlap(one: &Range<usize>, other: &Range<usize>) -> bool {
    one.start < other.end && other.start < one.end
}

impl CodePainter<'_> {
    pub fn paint(&self, rect: Rect, file: &FileDiff, index: usize, numbers: &[Option<u32>], columns: usize) {
        let Self { ui, tokens, cell, .. } = *self;
        let painter = ui.painter();
        let line = &file.lines[index];
        let (sign, color) = match line.kind {
            Kind::Added => ("+", tokens.success()),
            Kind::Removed => ("−", tokens.danger()),
            _ => ("", tokens.weak()),
        };
        if line.is_change() {
            painter.rect_filled(rect, 0, tokens.wash(color));
        }
        let mut left = rect.left();
        for number in numbers {
            left += NUMBER_WIDTH * cell;
            if let Some(number) = number {
                painter.text(
                    pos2(left - GAP / 2.0, rect.top() + LINE / 2.0),
                    Align2::RIGHT_CENTER,
                    number,
                    tokens.code().font,
                    tokens.weak(),
                );
            }
        }
        if !sign.is_empty() {
            painter.text(
                pos2(left, rect.top() + LINE / 2.0),
                Align2::LEFT_CENTER,
                sign,
                tokens.code().font,
                color,
            );
        }

        let (blob, number) = if line.new.is_some() {
            (&file.change.new_blob, line.new)
        } else {
            (&file.change.old_blob, line.old)
        };
        let listing =
            self.contents.text(blob).zip(number.and_then(|number| (number as usize).checked_sub(1)));
        // A diff driver may show other text than the file has.
        let listing = listing.filter(|(listing, index)| {
            listing.lines.get(*index).is_some_and(|own| line.text.starts_with(own))
        });
        let runs = listing.map_or(&[][..], |(listing, index)| listing.runs(ui.ctx(), index));
        let words = file
            .changed_words(index)
            .iter()
            .map(|range| (range.clone(), tokens.wash(color).lerp_to_gamma(color, 0.25)));
        let lower = if self.query.is_empty() { String::new() } else { line.text.to_ascii_lowercase() };
        let found = lower
            .match_indices(self.query)
            .map(|(start, text)| (start..start + text.len(), tokens.faded(tokens.attention())));
        let marks = Vec::from_iter(found.filter(|(range, _)| !range.is_empty()).chain(words));

        let plain = if line.kind == Kind::Note { tokens.weak() } else { tokens.text() };
        let clip = ui.clip_rect().y_range();
        let tops = (0..).map(|row| rect.top() + row as f32 * LINE).take_while(|top| *top < clip.max);
        for (part, top) in wrap(&line.text, columns).zip(tops).filter(|(_, top)| top + LINE > clip.min) {
            let ranges = runs.iter().map(|(range, _)| range).chain(marks.iter().map(|(range, _)| range));
            let mut cuts = Vec::from_iter(
                ranges
                    .flat_map(|range| [range.start, range.end])
                    .filter(|cut| part.contains(cut))
                    .chain([part.start, part.end]),
            );
            cuts.sort_unstable();
            cuts.dedup();
            let mut job = LayoutJob::default();
            for piece in cuts.windows(2).map(|pair| pair[0]..pair[1]) {
                let color = runs
                    .iter()
                    .find(|(range, _)| overlap(range, &piece))
                    .map_or(plain, |(_, color)| color(tokens));
                let background = marks
                    .iter()
                    .find(|(range, _)| overlap(range, &piece))
                    .map_or(Color32::TRANSPARENT, |(_, fill)| *fill);
                job.append(
                    &line.text[piece],
                    0.0,
                    TextFormat { background, ..TextFormat::simple(tokens.code().font, color) },
                );
            }
            let galley = painter.layout_job(job);
            painter.galley(
                pos2(left, top) + vec2(SIGN_WIDTH * cell, (LINE - galley.size().y) / 2.0),
                galley,
                plain,
            );
        }
    }
}
