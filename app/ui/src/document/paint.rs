//! Lays out and paints one block.

use std::ops::Range;
use std::sync::Arc;

use bridgeview_store::history::Terms;
use bridgeview_store::text::visible;
use egui::text::{LayoutJob, TextFormat};
use egui::text_selection::LabelSelectionState;
use egui::{
    Align, Align2, Color32, CornerRadius, CursorIcon, Galley, Id, Margin, Pos2, Rect, Response, Role, Sense,
    Stroke, Ui, pos2, vec2,
};

use super::blocks::{Block, Content, Span};
use super::highlight::Listing;
use crate::fonts::Face;
use crate::tokens::{GAP, LINE, PADDING, RADIUS, TextStyle, Tokens};
use crate::widgets::{labelled, open_link};

const INDENT: f32 = 24.0;
const QUOTE_INDENT: f32 = 14.0;
const LINE_SPACING: f32 = 1.5;
const NUMBER_WIDTH: f32 = 36.0;

pub struct Painter<'a> {
    pub ui: &'a Ui,
    pub tokens: Tokens,
    pub style: &'a TextStyle,
    pub terms: Option<&'a Terms>,
}

/// The space between a block and the one before it.
pub fn space_above(block: &Block, before: Option<&Block>) -> f32 {
    let is_item = |block: &Block| block.list_depth > 0 && matches!(block.content, Content::Text { .. });
    match (&block.content, before) {
        (_, None) => 0.0,
        _ if block.is_joined => 0.0,
        (Content::Text { heading: 1.., .. }, _) => PADDING + GAP,
        (_, Some(before)) if is_item(block) && is_item(before) => 1.0,
        (_, Some(Block { content: Content::Text { heading: 1.., .. }, .. })) => GAP - 2.0,
        _ => GAP + 2.0,
    }
}

/// The height that a block is given until it has been laid out.
pub fn estimate_height(block: &Block) -> f32 {
    match &block.content {
        Content::Code { lines, .. } => lines.len() as f32 * LINE,
        Content::Row { .. } => LINE + PADDING,
        _ => LINE + 2.0,
    }
}

impl Painter<'_> {
    /// Paints the block at the top of `area`, and returns its height.
    pub fn block(&self, id: Id, block: &Block, is_continued: bool, area: Rect) -> f32 {
        let Self { ui, tokens, .. } = *self;
        let quotes = f32::from(block.quote_depth) * QUOTE_INDENT;
        let indent = (quotes + f32::from(block.list_depth) * INDENT).min(area.width() / 2.0);
        let inner = area.with_min_x(area.left() + indent);
        let radius = |is_joined: bool| if is_joined { 0 } else { RADIUS };
        let [top, bottom] = [block.is_joined, is_continued].map(radius);
        let corners = CornerRadius { nw: top, ne: top, sw: bottom, se: bottom };
        let height = match &block.content {
            Content::Text { heading, spans } => {
                let style = if *heading > 0 { tokens.heading_at(*heading) } else { self.style.clone() };
                let galley = self.lay_out(spans, &style, inner.width());
                self.spans(id, inner.min, spans, galley)
            }
            Content::Code { listing, lines } => {
                let [above, below] =
                    [block.is_joined, is_continued].map(|is_joined| if is_joined { 0.0 } else { GAP });
                let galley = self.lay_out_code(listing, lines.clone(), inner.width() - 2.0 * PADDING);
                let height = above + galley.size().y + below;
                ui.painter().rect_filled(inner.with_max_y(inner.top() + height), corners, self.code_fill());
                self.selectable(id, inner.min + vec2(PADDING, above), galley);
                height
            }
            Content::Change { listing, line, sign, numbers } => {
                self.change(id, inner, corners, (listing, *line), *sign, *numbers)
            }
            Content::Row { cells, is_header, shares } => self.row(id, inner, cells, *is_header, shares),
            Content::Rule => {
                ui.painter().hline(inner.x_range(), inner.top() + GAP, Stroke::new(1.0, tokens.line()));
                2.0 * GAP
            }
        };
        if let Some(marker) = &block.marker {
            let mut job = LayoutJob::default();
            job.append(marker, 0.0, self.format(self.style));
            let galley = ui.painter().layout_job(job);
            let left = (inner.left() - GAP - galley.size().x).max(ui.clip_rect().left());
            ui.painter().galley(pos2(left, inner.top()), galley, self.style.color);
        }
        for depth in 0..block.quote_depth {
            let x = area.left() + f32::from(depth) * QUOTE_INDENT + 1.0;
            ui.painter().vline(x, area.top()..=area.top() + height, Stroke::new(2.0, tokens.hover()));
        }
        height
    }

    /// This shows on a card as well as on the window.
    fn code_fill(&self) -> Color32 {
        self.tokens.weak().gamma_multiply(0.09)
    }

    fn format(&self, style: &TextStyle) -> TextFormat {
        let line_height = Some((style.font.size * LINE_SPACING).round());
        TextFormat {
            line_height,
            valign: Align::Center,
            ..TextFormat::simple(style.font.clone(), style.color)
        }
    }

    fn lay_out(&self, spans: &[Span], base: &TextStyle, width: f32) -> Arc<Galley> {
        let tokens = self.tokens;
        let mut job = LayoutJob::default();
        job.wrap.max_width = width.max(LINE);
        for Span { text, style } in spans {
            let mut format = TextFormat { italics: style.is_italic, ..self.format(base) };
            if style.is_bold {
                (format.font_id, format.color) = (Face::SemiBold.at(base.font.size), tokens.strong());
            }
            if style.is_code {
                format.font_id = egui::FontId::monospace(base.font.size - 1.5);
                format.background = self.code_fill().gamma_multiply(1.8);
                format.background_corner_radius = CornerRadius::same(RADIUS - 2);
                format.background_margin = Margin::symmetric(1, 0);
            }
            if style.is_aside || style.link.is_some() {
                format.color = if style.is_aside { tokens.weak() } else { tokens.working() };
            }
            if style.is_struck {
                format.strikethrough = Stroke::new(1.0, format.color);
            }
            let text = visible(text);
            let mut end = 0;
            for found in self.terms.into_iter().flat_map(|terms| terms.match_ranges(&text)) {
                job.append(&text[end..found.start], 0.0, format.clone());
                end = found.end;
                job.append(
                    &text[found],
                    0.0,
                    TextFormat { background: tokens.faded(tokens.attention()), ..format.clone() },
                );
            }
            job.append(&text[end..], 0.0, format);
        }
        if job.is_empty() {
            job.append("", 0.0, self.format(base));
        }
        self.ui.painter().layout_job(job)
    }

    fn lay_out_code(&self, listing: &Arc<Listing>, lines: Range<usize>, width: f32) -> Arc<Galley> {
        let plain = self.format(&self.tokens.code());
        let mut job = LayoutJob::default();
        job.wrap.max_width = width.max(LINE);
        for index in lines.clone() {
            let line = &listing.lines[index];
            let mut end = 0;
            for (range, color) in listing.runs(self.ui.ctx(), index) {
                job.append(&line[end..range.start], 0.0, plain.clone());
                job.append(
                    &line[range.clone()],
                    0.0,
                    TextFormat { color: color(self.tokens), ..plain.clone() },
                );
                end = range.end;
            }
            job.append(&line[end..], 0.0, plain.clone());
            if index + 1 < lines.end {
                job.append("\n", 0.0, plain.clone());
            }
        }
        self.ui.painter().layout_job(job)
    }

    fn selectable(&self, id: Id, corner: Pos2, galley: Arc<Galley>) -> Response {
        let response =
            self.ui.interact(Rect::from_min_size(corner, galley.size()), id, Sense::CLICK | Sense::DRAG);
        let response = labelled(response, Role::Label, || galley.text().into());
        LabelSelectionState::label_text_selection(
            self.ui,
            &response,
            corner,
            galley,
            self.style.color,
            Stroke::NONE,
        );
        response
    }

    /// Returns the text's height.
    fn spans(&self, id: Id, corner: Pos2, spans: &[Span], galley: Arc<Galley>) -> f32 {
        let response = self.selectable(id, corner, galley.clone());
        if let Some(pointer) = response.hover_pos() {
            let mut left = galley.cursor_from_pos(pointer - corner).index.0;
            let is_pointed = |span: &&Span| {
                left.checked_sub(visible(&span.text).chars().count()).map(|rest| left = rest).is_none()
            };
            if let Some(target) = spans.iter().find(is_pointed).and_then(|span| span.style.link.as_deref()) {
                self.ui.set_cursor_icon(CursorIcon::PointingHand);
                if response.on_hover_text_at_pointer(visible(target)).clicked() && !open_link(self.ui, target)
                {
                    self.ui.copy_text(target.into());
                }
            }
        }
        galley.size().y
    }

    fn change(
        &self,
        id: Id,
        area: Rect,
        corners: CornerRadius,
        (listing, line): (&Arc<Listing>, usize),
        sign: Option<char>,
        numbers: [Option<u32>; 2],
    ) -> f32 {
        let Self { ui, tokens, .. } = *self;
        let shows_numbers = numbers != [None; 2] && area.width() > 12.0 * NUMBER_WIDTH;
        let gutter =
            PADDING + sign.map_or(0.0, |_| PADDING) + if shows_numbers { 2.0 * NUMBER_WIDTH } else { 0.0 };
        let width = area.width() - gutter - GAP;
        let galley = match sign {
            Some(_) => self.lay_out_code(listing, line..line + 1, width),
            None => {
                let mut job = LayoutJob::simple_format(
                    listing.lines[line].clone(),
                    self.format(&tokens.code().color(tokens.weak())),
                );
                job.wrap.max_width = width;
                ui.painter().layout_job(job)
            }
        };
        let (fill, color) = match sign {
            Some('+') => (tokens.wash(tokens.success()), tokens.success()),
            Some('-') => (tokens.wash(tokens.danger()), tokens.danger()),
            Some(_) => (self.code_fill(), tokens.weak()),
            None => (tokens.control(), tokens.weak()),
        };
        let height = galley.size().y;
        ui.painter().rect_filled(area.with_max_y(area.top() + height), corners, fill);
        let write = |right: f32, text: String, color| {
            ui.painter().text(
                area.min + vec2(right, LINE / 2.0 - 0.5),
                Align2::RIGHT_CENTER,
                text,
                tokens.code().font,
                color,
            )
        };
        write(gutter - GAP, String::from_iter(sign), color);
        for (number, right) in
            numbers.into_iter().zip([NUMBER_WIDTH, 2.0 * NUMBER_WIDTH]).filter(|_| shows_numbers)
        {
            number.map(|number| write(right, number.to_string(), tokens.weak()));
        }
        self.selectable(id, area.min + vec2(gutter, 0.0), galley);
        height
    }

    fn row(&self, id: Id, area: Rect, cells: &[Vec<Span>], is_header: bool, shares: &[f32]) -> f32 {
        let Self { ui, tokens, .. } = *self;
        let style = if is_header { tokens.title() } else { tokens.body() };
        let margin = vec2(PADDING.min(area.width() / shares.len() as f32 / 8.0), GAP - 2.0);
        let laid_out = |(cell, share): (&Vec<Span>, &f32)| {
            self.lay_out(cell, &style, share * area.width() - 2.0 * margin.x)
        };
        let galleys = Vec::from_iter(cells.iter().zip(shares).map(laid_out));
        let height = galleys.iter().map(|galley| galley.size().y).fold(LINE, f32::max) + 2.0 * margin.y;
        let mut left = area.left();
        for (index, galley) in galleys.into_iter().enumerate() {
            let cell =
                Rect::from_min_size(pos2(left, area.top()), vec2(shares[index] * area.width(), height));
            let fill = if is_header { self.code_fill() } else { Color32::TRANSPARENT };
            let outer = cell.with_max_x(cell.right() + 1.0).with_max_y(cell.bottom() + 1.0);
            ui.painter().rect(outer, 0, fill, Stroke::new(1.0, tokens.line()), egui::StrokeKind::Inside);
            self.spans(id.with(index), cell.min + margin, &cells[index], galley);
            left = cell.right();
        }
        height
    }
}
