//! Long texts that can be selected: Markdown, commands and diffs. Only the visible blocks are laid out.

mod blocks;
mod highlight;
mod markdown;
mod paint;

use std::sync::Arc;

use bridgeview_store::history::Terms;
use egui::cache::{ComputerMut, FrameCache};
use egui::mutex::Mutex;
use egui::{Rect, Ui, vec2};

use self::blocks::Block;
pub use self::highlight::Listing;
pub use self::markdown::preview;
use self::paint::{Painter, estimate_height, space_above};
use crate::tokens::{TextStyle, Tokens};

#[derive(Clone, Copy, Debug, Hash, PartialEq)]
pub enum Format {
    Markdown,
    Verbatim,
    Diff,
}

pub struct Document {
    blocks: Vec<Block>,
    /// Each block's height when it was last drawn, with the space above it.
    heights: Mutex<Vec<f32>>,
}

#[derive(Default)]
struct Parser;

impl ComputerMut<(Format, &str), Arc<Document>> for Parser {
    fn compute(&mut self, (format, text): (Format, &str)) -> Arc<Document> {
        let blocks = match format {
            Format::Markdown => markdown::parse(text),
            Format::Verbatim => blocks::of_code(text, ""),
            Format::Diff => blocks::of_diff(text),
        };
        Arc::new(Document { heights: Mutex::new(blocks.iter().map(estimate_height).collect()), blocks })
    }
}

/// What a caller adds to a document's blocks.
pub trait Annotations {
    /// Whether `after` must be called for this block even while it is out of sight.
    fn has_any(&self, _block: usize) -> bool {
        false
    }

    /// Draws below the block, which fills `rect`.
    fn after(&mut self, _ui: &mut Ui, _block: usize, _rect: Rect) {}
}

impl Annotations for () {}

impl Document {
    /// The text is parsed once, and kept for as long as each frame asks for it.
    pub fn of(ui: &Ui, format: Format, text: &str) -> Arc<Self> {
        ui.memory_mut(|memory| {
            memory.caches.cache::<FrameCache<Arc<Self>, Parser>>().get((format, text)).clone()
        })
    }

    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    pub fn block_text(&self, block: usize) -> String {
        self.blocks.get(block).map(Block::text).unwrap_or_default()
    }

    pub fn show(
        &self,
        ui: &mut Ui,
        tokens: Tokens,
        style: &TextStyle,
        terms: Option<&Terms>,
        annotations: &mut impl Annotations,
    ) {
        let id = ui.allocate_space(vec2(ui.available_width(), 0.0)).0;
        let visible = ui.clip_rect().y_range();
        let mut heights = self.heights.lock();
        let mut top = ui.cursor().top();
        for (index, block) in self.blocks.iter().enumerate() {
            let height = &mut heights[index];
            if (top + *height < visible.min || top > visible.max) && !annotations.has_any(index) {
                top += *height;
                continue;
            }
            let space = space_above(block, index.checked_sub(1).map(|before| &self.blocks[before]));
            ui.add_space(top + space - ui.cursor().top());
            let area = Rect::from_min_size(ui.cursor().min, vec2(ui.available_width(), 0.0));
            let is_continued = self.blocks.get(index + 1).is_some_and(|next| next.is_joined);
            let painted =
                Painter { ui, tokens, style, terms }.block(id.with(index), block, is_continued, area);
            ui.add_space(painted);
            *height = space + painted;
            annotations.after(ui, index, area.with_max_y(area.top() + painted));
            top = ui.cursor().top();
        }
        ui.add_space(top - ui.cursor().top());
    }
}

pub fn markdown(ui: &mut Ui, tokens: Tokens, text: &str, style: TextStyle) {
    Document::of(ui, Format::Markdown, text).show(ui, tokens, &style, None, &mut ());
}

pub fn verbatim(ui: &mut Ui, tokens: Tokens, text: &str) {
    Document::of(ui, Format::Verbatim, text).show(ui, tokens, &tokens.body(), None, &mut ());
}
