//! The composer's text, with completion of file names after an `@`.

use std::ops::Range;

use egui::text::{LayoutJob, TextFormat};
use egui::{
    Area, EventFilter, Frame, Id, Key, KeyboardShortcut, Modifiers, Order, ScrollArea, Sense, TextBuffer,
    TextEdit, Ui, vec2,
};
use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher};

use crate::features::dialogs::first_field;
use crate::tokens::{DIALOG_WIDTH, GAP, LINE, PADDING, Tokens};
use crate::widgets::{Field, Icon, card, move_caret, row, take_key};

const MAX_COMPLETIONS: usize = 6;
const ROWS: usize = 6;
const LIST_WIDTH: f32 = DIALOG_WIDTH * 0.62;

#[derive(Default)]
pub struct Editor {
    /// The bytes from an `@` to the caret, while that word is being completed.
    mention: Option<Range<usize>>,
    /// The word and the number of files that `completions` were found for.
    searched: (String, usize),
    completions: Vec<String>,
    selected: usize,
    /// The start of the mention whose completions were dismissed.
    dismissed: Option<usize>,
    has_changed: bool,
}

fn mention_before(text: &str, caret: usize) -> Option<Range<usize>> {
    let word = text[..caret].rsplit(char::is_whitespace).next()?;
    word.starts_with('@').then_some(caret - word.len()..caret)
}

impl Editor {
    /// Takes the keys that the completions use, so that the composer does not see them.
    pub fn show(
        &mut self,
        ui: &mut Ui,
        tokens: Tokens,
        text: &mut String,
        hint: &str,
        files: &[String],
        to_focus: &mut Option<Id>,
    ) {
        Field::take_focus(ui, first_field(), to_focus);
        let pressed = |key: Key| take_key(ui, key, Modifiers::NONE);
        if let Some(mention) = self.mention.clone().filter(|_| !self.completions.is_empty()) {
            let count = self.completions.len();
            self.selected = (self.selected + count + usize::from(pressed(Key::ArrowDown))
                - usize::from(pressed(Key::ArrowUp)))
                % count;
            if pressed(Key::Enter) | pressed(Key::Tab) {
                self.complete(ui, text, self.selected);
            } else if pressed(Key::Escape) {
                self.dismissed = Some(mention.start);
            }
        }

        let style = tokens.prose().color(tokens.strong());
        let mut lay_out = |ui: &Ui, buffer: &dyn TextBuffer, width: f32| {
            let mut job = LayoutJob::default();
            job.wrap.max_width = width;
            let mut is_quoted = false;
            for word in buffer.as_str().split_inclusive(char::is_whitespace).chain([""]) {
                let is_mention = is_quoted || word.starts_with('@');
                is_quoted =
                    is_mention && (is_quoted ^ (word.matches('"').count() % 2 == 1)) && !word.ends_with('\n');
                let color = if is_mention { tokens.working() } else { style.color };
                job.append(word, 0.0, TextFormat::simple(style.font.clone(), color));
            }
            ui.painter().layout_job(job)
        };
        let height = (ui.content_rect().height() * 0.4).max(2.0 * LINE);
        let area = ScrollArea::vertical().max_height(height).min_scrolled_height(height);
        let output = area.show(ui, |ui| {
            let output = TextEdit::multiline(text)
                .id(first_field())
                .font(style.font.clone())
                .hint_text(egui::RichText::new(hint).font(style.font.clone()).color(tokens.weak()))
                .frame(Frame::NONE)
                .desired_rows(ROWS.min((height / LINE) as usize / 2).max(2))
                .desired_width(f32::INFINITY)
                .return_key(KeyboardShortcut::new(Modifiers::SHIFT, Key::Enter))
                .event_filter(EventFilter {
                    tab: false,
                    escape: true,
                    horizontal_arrows: true,
                    vertical_arrows: true,
                })
                .layouter(&mut lay_out)
                .show(ui);
            // After a paste the area grows first, and only then can it scroll to the caret.
            let has_changed = output.response.response.changed();
            if let Some(range) =
                output.cursor_range.filter(|_| std::mem::replace(&mut self.has_changed, has_changed))
            {
                ui.scroll_to_rect(
                    output.galley.pos_from_cursor(range.primary).translate(output.galley_pos.to_vec2()),
                    None,
                );
            }
            output
        });
        let output = output.inner;
        output.response.response.clone().accessible_name("Prompt");
        let caret = output.cursor_range.filter(|range| range.is_empty()).map(|range| range.primary);
        let byte = |index: usize| text.char_indices().nth(index).map_or(text.len(), |(offset, _)| offset);
        self.mention = caret.and_then(|caret| mention_before(text, byte(caret.index.0)));
        self.dismissed.take_if(|start| self.mention.as_ref().is_none_or(|mention| mention.start != *start));
        self.mention.take_if(|_| self.dismissed.is_some());
        let Some((mention, caret)) = self.mention.clone().zip(caret) else { return };
        self.search(&text[mention.start + 1..mention.end], files);
        if self.completions.is_empty() {
            return;
        }
        let corner = output.galley_pos
            + output.galley.pos_from_cursor(caret).left_bottom().to_vec2()
            + vec2(-3.0 * LINE, GAP);
        let corner = corner.min(egui::pos2(ui.max_rect().right() - LIST_WIDTH - PADDING, corner.y));
        let area = Area::new(Id::unique("completions"))
            .order(Order::Tooltip)
            .fixed_pos(corner)
            .accessible_name("Files");
        let frame = card(tokens.card(), tokens.hover()).inner_margin(GAP - 2.0).shadow(tokens.shadow());
        let clicked = area.show(ui.ctx(), |ui| frame.show(ui, |ui| self.list(ui, tokens)).inner).inner;
        if let Some(index) = clicked {
            self.complete(ui, text, index);
            *to_focus = Some(first_field());
        }
    }

    fn search(&mut self, word: &str, files: &[String]) {
        if (self.searched.0.as_str(), self.searched.1) != (word, files.len()) {
            let pattern = Pattern::new(word, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
            let found = pattern.match_list(files, &mut Matcher::new(Config::DEFAULT.match_paths()));
            self.completions =
                found.into_iter().take(MAX_COMPLETIONS).map(|(file, _)| file.clone()).collect();
            self.searched = (word.into(), files.len());
            self.selected = 0;
        }
    }

    fn complete(&mut self, ui: &Ui, text: &mut String, index: usize) {
        let Some(mention) = self.mention.take().filter(|mention| text.get(mention.clone()).is_some()) else {
            return;
        };
        let file = &self.completions[index];
        let word = if file.contains(' ') { format!("@\"{file}\" ") } else { format!("@{file} ") };
        text.replace_range(mention.clone(), &word);
        move_caret(ui, first_field(), text[..mention.start + word.len()].chars().count());
    }

    fn list(&self, ui: &mut Ui, tokens: Tokens) -> Option<usize> {
        ui.set_width(LIST_WIDTH);
        let mut clicked = None;
        for (index, file) in self.completions.iter().enumerate() {
            let (response, mut line) =
                row(ui, tokens, ui.scope_id().with(index), Sense::CLICK, index == self.selected, || {
                    file.clone()
                });
            line.icon(Icon::FileCode, tokens.weak()).text(file, tokens.body().color(tokens.strong()));
            clicked = clicked.or(response.clicked().then_some(index));
        }
        clicked
    }
}
