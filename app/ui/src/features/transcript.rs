//! A conversation, with each run of tool calls folded. Only visible blocks are laid out.

use std::collections::HashSet;
use std::ops::Range;

use bridgeview_store::SessionId;
use bridgeview_store::history::{Entry, Role, Terms, Transcript};
use egui::{Align, Color32, Frame, Margin, Rect, ScrollArea, Sense, Ui, UiBuilder, vec2};

use crate::document::{Document, Format, verbatim};
use crate::features::wording::count;
use crate::tokens::{GAP, LINE, PADDING, RADIUS, ROW, Tokens};
use crate::widgets::{Icon, Line, paragraph, row};

/// The average width of a body character, used to estimate the height of blocks not yet laid out.
const CHARACTER_WIDTH: f32 = 6.5;

/// A message, the heading of a run of tool calls, or one call of a run that is unfolded.
struct Block {
    entries: Range<usize>,
    is_heading: bool,
    height: f32,
}

#[derive(Default)]
pub struct TranscriptView {
    pub pages_to_scroll: f32,
    pub is_outdated: bool,
    /// The session and the search that the blocks were made for.
    subject: Option<(SessionId, Terms)>,
    blocks: Vec<Block>,
    /// The first entry of each run whose state differs from `is_all_open`.
    toggled: HashSet<usize>,
    is_all_open: bool,
    is_preamble_open: [bool; 2],
    /// The entry to scroll to.
    target: Option<usize>,
}

/// A row that opens and closes. Returns whether it is open.
pub fn fold(ui: &mut Ui, tokens: Tokens, title: &str, hint: &str, is_open: &mut bool) -> bool {
    let (response, mut line) =
        row(ui, tokens, ui.scope_id().with(title), Sense::CLICK, false, || title.into());
    line.icon(if *is_open { Icon::ChevronDown } else { Icon::ChevronRight }, tokens.weak())
        .text(title, tokens.label());
    line.text(if *is_open { "" } else { hint }, tokens.small());
    *is_open ^= response.clicked();
    *is_open
}

impl TranscriptView {
    pub fn toggle_all(&mut self) {
        self.is_all_open = !self.is_all_open;
        self.toggled = HashSet::new();
        self.is_outdated = true;
        self.is_preamble_open = [self.is_all_open; 2];
    }

    fn is_open(&self, first: usize) -> bool {
        self.is_all_open != self.toggled.contains(&first)
    }

    fn arrange(&mut self, entries: &[Entry], width: f32) {
        let guess = |entry: &Entry| ROW + LINE * (entry.text.len() as f32 * CHARACTER_WIDTH / width).ceil();
        let before = std::mem::take(&mut self.blocks);
        let mut start = 0;
        for run in entries.chunk_by(|one, next| one.call.is_some() && next.call.is_some()) {
            let all = start..start + run.len();
            let is_heading = run[0].call.is_some();
            self.blocks.extend(is_heading.then(|| Block { entries: all.clone(), is_heading, height: ROW }));
            if !is_heading || self.is_open(start) {
                self.blocks.extend(all.map(|at| Block {
                    entries: at..at + 1,
                    is_heading: false,
                    height: guess(&entries[at]),
                }));
            }
            start += run.len();
        }
        // Keep the measured heights, so that text does not move when the session grows or a run is unfolded.
        for (block, earlier) in
            self.blocks.iter_mut().zip(before).take_while(|(block, earlier)| block.entries == earlier.entries)
        {
            block.height = earlier.height;
        }
    }

    pub fn show(
        &mut self,
        ui: &mut Ui,
        tokens: Tokens,
        transcript: &Transcript,
        terms: &Terms,
        follows_end: bool,
        preamble: impl FnOnce(&mut Ui, &mut [bool; 2]),
    ) {
        let entries = &transcript.entries;
        let subject = Some((transcript.session.id.clone(), terms.clone()));
        if self.subject != subject {
            let target = entries
                .iter()
                .position(|entry| entry.call.is_none() && !terms.match_ranges(&entry.text).is_empty());
            *self =
                Self { subject, target: target.filter(|at| *at > 0), is_outdated: true, ..Self::default() };
        }
        if std::mem::take(&mut self.is_outdated) {
            self.arrange(entries, ui.available_width());
        }
        let page = ui.available_height() * 0.9;
        ScrollArea::vertical()
            .id_salt(&transcript.session.id)
            .animated(false)
            .auto_shrink(false)
            .stick_to_bottom(follows_end)
            .show(ui, |ui| {
                ui.scroll_with_delta(vec2(0.0, -page * std::mem::take(&mut self.pages_to_scroll)));
                preamble(ui, &mut self.is_preamble_open);
                for place in 0..self.blocks.len() {
                    let top = ui.cursor().min;
                    let Block { entries: range, is_heading, height } = &self.blocks[place];
                    let rect = Rect::from_min_size(top, vec2(ui.available_width(), *height));
                    if self.target.take_if(|at| range.contains(at)).is_some() {
                        ui.scroll_to_rect(rect, Some(Align::TOP));
                    }
                    if !ui.is_rect_visible(rect) {
                        ui.add_space(*height);
                        continue;
                    }
                    let own = &entries[range.clone()];
                    let first = range.start;
                    let was_open = self.is_open(range.start);
                    let mut is_open = was_open;
                    ui.scope_builder(UiBuilder::new().id_salt((first, is_heading)), |ui| match is_heading {
                        true => heading(ui, tokens, own, &mut is_open),
                        false => entry(ui, tokens, &own[0], terms),
                    });
                    self.blocks[place].height = ui.cursor().top() - top.y;
                    if is_open != was_open {
                        self.is_outdated = self.toggled.remove(&first) || self.toggled.insert(first);
                        ui.request_repaint();
                    }
                }
            });
    }
}

fn heading(ui: &mut Ui, tokens: Tokens, calls: &[Entry], is_open: &mut bool) {
    let each = || calls.iter().filter_map(|entry| entry.call.as_ref());
    let failed = each().filter(|call| call.failed == Some(true)).count();
    let title = count(calls.len(), "tool call", "tool calls")
        + &if failed > 0 { format!(", {failed} failed") } else { String::new() };
    let mut tools = Vec::from_iter(each().take(40).map(|call| call.tool.as_str()));
    tools.dedup();
    fold(ui, tokens, &title, &tools.join(", "), is_open);
}

fn entry(ui: &mut Ui, tokens: Tokens, Entry { role, text, call, .. }: &Entry, terms: &Terms) {
    let boxed = |fill| {
        Frame::new()
            .fill(fill)
            .corner_radius(RADIUS)
            .inner_margin(Margin::symmetric(PADDING as i8, GAP as i8))
    };
    ui.add_space(GAP / 2.0);
    match (role, call) {
        (_, Some(call)) => {
            let mut line = Line::next(ui, LINE + GAP, tokens);
            line.space(GAP).label(&call.tool, tokens.label());
            if call.failed == Some(true) {
                line.badge("failed", tokens.danger());
            }
            verbatim(ui, tokens, text);
            if !call.output.is_empty() {
                boxed(Color32::TRANSPARENT)
                    .show(ui, |ui| paragraph(ui, &call.output, tokens.code().color(tokens.weak())));
            }
        }
        (Role::Note, _) => {
            drop(boxed(Color32::TRANSPARENT).show(ui, |ui| paragraph(ui, text, tokens.small())))
        }
        _ => {
            let (fill, style) = match role {
                Role::User => (tokens.control(), tokens.prose().color(tokens.strong())),
                _ => (Color32::TRANSPARENT, tokens.prose()),
            };
            boxed(fill).show(ui, |ui| {
                Document::of(ui, Format::Markdown, text).show(ui, tokens, &style, Some(terms), &mut ())
            });
        }
    }
    ui.add_space(GAP / 2.0);
}
