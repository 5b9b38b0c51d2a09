//! Paints the visible rows of a diff.

use std::ops::Range;

use egui::text::LayoutJob;
use egui::{Align2, Color32, Rect, Role, ScrollArea, Sense, TextFormat, Ui, pos2, vec2};

use super::Review;
use super::diff::{DiffLine, Kind, wrap};
use super::syntax::{Language, Token};
use crate::tokens::{GAP, LINE, PADDING, Tokens};
use crate::widgets::{Line, labelled};

/// A longer line is probably data, so it is not highlighted.
const MAX_HIGHLIGHTED_LINE_BYTES: usize = 2000;
const NUMBER_COLUMNS: f32 = 6.0;

fn coloured(line: &DiffLine, part: Range<usize>, language: Option<Language>, tokens: Tokens) -> LayoutJob {
    let mut job = LayoutJob::default();
    let mut append = |range: Range<usize>, color: Color32| {
        job.append(&line.text[range], 0.0, TextFormat::simple(tokens.code().font, color))
    };
    match (line.kind, language.filter(|_| line.text.len() <= MAX_HIGHLIGHTED_LINE_BYTES)) {
        (Kind::File, _) => append(part, tokens.strong()),
        (Kind::Note, _) => append(part, tokens.weak()),
        (_, None) => append(part, tokens.text()),
        (_, Some(language)) => {
            for (range, token) in language
                .tokens(&line.text)
                .filter(|(range, _)| range.end > part.start && range.start < part.end)
            {
                let color = match token {
                    Token::Plain => tokens.text(),
                    Token::Keyword => tokens.review(),
                    Token::Type => tokens.working(),
                    Token::Text => tokens.success(),
                    Token::Number => tokens.attention(),
                    Token::Comment => tokens.weak(),
                };
                append(range.start.max(part.start)..range.end.min(part.end), color);
            }
        }
    }
    job
}

/// Moves the cursor to a clicked line, and returns that click's response.
pub fn show(ui: &mut Ui, tokens: Tokens, review: &mut Review, reveals: bool) -> Option<egui::Response> {
    let cell = ui.fonts_mut(|fonts| fonts.glyph_width(&tokens.code().font, '0'));
    let gutter = (2.0 * NUMBER_COLUMNS + 3.0) * cell;
    review.lay_out(((ui.available_width() - gutter - PADDING) / cell) as usize);
    review.lines_per_page = ((ui.available_height() / LINE) as usize).saturating_sub(2).max(1);
    let (diff, rows) = review.diff.as_ref().zip(review.rows.as_ref())?;
    let mut area = ScrollArea::vertical().id_salt("diff").auto_shrink(false);
    if std::mem::take(&mut review.scrolls_to_top) {
        // Leave a row for the file name, which is pinned to the top.
        let above = usize::from(diff.lines.get(review.cursor).is_some_and(|line| line.kind != Kind::File));
        area = area.vertical_scroll_offset(rows.starts[review.cursor].saturating_sub(above) as f32 * LINE);
    }
    let mut clicked = None;
    area.show_viewport(ui, |ui, viewport| {
        ui.set_height(rows.starts[diff.lines.len()] as f32 * LINE);
        let whole = ui.max_rect();
        let place = |rows: Range<usize>| {
            Rect::from_x_y_ranges(
                whole.x_range(),
                whole.top() + rows.start as f32 * LINE..=whole.top() + rows.end as f32 * LINE,
            )
        };
        if reveals {
            let row = rows.starts[review.cursor];
            ui.scroll_to_rect(place(row..row + 1).expand2(vec2(0.0, 2.0 * LINE)), None);
        }
        let first_row = (viewport.top() / LINE) as usize;
        let last_row = (viewport.bottom() / LINE) as usize;
        let first = rows.starts.partition_point(|start| *start <= first_row).saturating_sub(1);
        for (index, line) in
            diff.lines.iter().enumerate().skip(first).take_while(|(index, _)| rows.starts[*index] <= last_row)
        {
            let painter = ui.painter();
            let start = rows.starts[index];
            let rect = place(start..rows.starts[index + 1]);
            let response =
                labelled(ui.interact(rect, ui.scope_id().with(index), Sense::CLICK), Role::ListItem, || {
                    format!("{:?}: {:.200}", line.kind, line.text)
                });
            let (fill, sign, color) = match line.kind {
                Kind::File => (tokens.control(), "", tokens.weak()),
                Kind::Added => (tokens.wash(tokens.success()), "+", tokens.success()),
                Kind::Removed => (tokens.wash(tokens.danger()), "−", tokens.danger()),
                Kind::Note | Kind::Same => (Color32::TRANSPARENT, "", tokens.weak()),
            };
            let is_current = index == review.cursor;
            painter.rect_filled(rect, 0, if is_current { tokens.tint(tokens.working()) } else { fill });
            if is_current {
                painter.rect_filled(rect.with_max_x(rect.left() + 2.0), 0, tokens.working());
            }
            let number = |number: Option<u32>| number.map(|number| number.to_string()).unwrap_or_default();
            for (text, end, color) in [
                (number(line.old), NUMBER_COLUMNS, tokens.weak()),
                (number(line.new), 2.0 * NUMBER_COLUMNS, tokens.weak()),
                (sign.into(), 2.0 * NUMBER_COLUMNS + 2.0, color),
            ] {
                painter.text(
                    rect.min + vec2(end * cell, LINE / 2.0),
                    Align2::RIGHT_CENTER,
                    text,
                    tokens.code().font,
                    color,
                );
            }
            let language = Language::of(&diff.files[line.file].path);
            let mut row = start;
            let indent = if line.kind == Kind::File { PADDING } else { gutter };
            let write = |row: usize, indent: f32, job: LayoutJob| {
                let galley = painter.layout_job(job);
                painter.galley(
                    pos2(whole.left() + indent, place(row..row + 1).center().y - galley.size().y / 2.0),
                    galley,
                    tokens.text(),
                );
            };
            for part in wrap(&line.text, rows.columns).take(last_row + 1 - start) {
                if row >= first_row {
                    write(row, indent, coloured(line, part, language, tokens));
                }
                row += 1;
            }
            for (_, text) in rows.comments.iter().filter(|(line, _)| *line == index) {
                for part in wrap(text, rows.columns) {
                    painter.rect_filled(
                        place(row..row + 1).with_min_x(whole.left() + gutter - GAP),
                        0,
                        tokens.tint(tokens.attention()),
                    );
                    write(
                        row,
                        gutter,
                        LayoutJob::simple_singleline(
                            text[part].into(),
                            tokens.code().font,
                            tokens.attention(),
                        ),
                    );
                    row += 1;
                }
            }
            if response.clicked() || response.secondary_clicked() {
                clicked = Some((index, response));
            }
        }
        // A file's name stays pinned to the top while its lines are visible.
        if let Some(line) = diff.lines.get(first).filter(|line| line.kind != Kind::File) {
            let top = Rect::from_min_size(
                pos2(whole.left(), whole.top() + viewport.top()),
                vec2(whole.width(), LINE),
            );
            ui.painter().rect_filled(top, 0, tokens.control());
            let name = &diff.lines[diff.starts[line.file]].text;
            let style = tokens.code().color(tokens.strong());
            Line::new(ui, top, tokens).space(PADDING).text(name, style);
        }
    });
    let (index, response) = clicked?;
    review.cursor = index;
    Some(response)
}
