//! Glyphs as quads into egui's font atlas, each fitted to its own cells.

use std::collections::HashMap;

use egui::emath::GuiRounding;
use egui::epaint::text::{TextOptions, has_emoji_presentation};
use egui::{Color32, Context, FontId, Rect, Vec2, pos2, vec2};

use super::shapes;
use crate::fonts::{Face, TERMINAL_FACES};

const LINE_SPACING: f32 = 1.18;
/// A symbol from a proportional font may be this much wider than its cells before it is shrunk.
const MAX_OVERHANG: f32 = 1.25;
const MIN_PICTURE_SIZE: f32 = 2.0;

#[derive(Clone, Copy)]
pub enum Tint {
    Text,
    /// The text colour with this opacity.
    Partial(u8),
    /// The glyph is a colour emoji, and keeps its own colours.
    Original,
}

#[derive(Clone, Copy)]
pub struct GlyphQuad {
    /// The position relative to the cell's corner, in points.
    pub rect: Rect,
    pub texels: [u16; 4],
    pub tint: Tint,
}

/// What the cached quads depend on.
#[derive(Clone, Copy, Default, PartialEq)]
struct CacheKey {
    size: f32,
    scale: f32,
    /// The options change one pass after the theme does, and egui then clears its atlas.
    options: TextOptions,
}

#[derive(Default)]
pub struct Glyphs {
    pub cell: Vec2,
    pub baseline: f32,
    /// Changes whenever meshes made from earlier quads are out of date.
    pub generation: u64,
    cache_key: CacheKey,
    atlas: [usize; 2],
    atlas_fill: f32,
    /// New fonts take effect a pass after they are set.
    fonts_pending_until: u64,
    /// Indexed by style, then by printable character. A character that needs no quad is `None`.
    ascii: [Vec<Option<GlyphQuad>>; 4],
    /// Indexed by style, then by width in cells.
    others: [[HashMap<Box<str>, Vec<GlyphQuad>>; 2]; 4],
}

impl Glyphs {
    pub fn expect_new_fonts(&mut self, context: &Context) {
        self.fonts_pending_until = context.cumulative_pass_nr() + 2;
        context.request_repaint();
    }

    pub fn begin_frame(&mut self, context: &Context, size: f32) {
        let (fill, options) = context.fonts(|fonts| (fonts.font_atlas_fill_ratio(), *fonts.options()));
        let cache_key = CacheKey { size, scale: context.pixels_per_point(), options };
        // egui empties its atlas when it is nearly full.
        if cache_key == self.cache_key
            && fill >= self.atlas_fill
            && context.cumulative_pass_nr() >= self.fonts_pending_until
        {
            return;
        }
        let sample = context
            .fonts_mut(|fonts| fonts.layout_no_wrap("M".into(), Face::Terminal.at(size), Color32::WHITE));
        let Some(glyph) = sample.rows.first().and_then(|row| row.glyphs.first()) else { return };
        // Round to whole pixels, so that all glyphs are equally crisp and lines meet.
        let cell = vec2(glyph.advance_width, glyph.font_height * LINE_SPACING)
            .round_to_pixels(cache_key.scale)
            .max(Vec2::splat(1.0));
        let baseline =
            (glyph.font_ascent + (cell.y - glyph.font_height) / 2.0).round_to_pixels(cache_key.scale);
        *self = Self {
            cell,
            baseline,
            generation: self.generation + 1,
            cache_key,
            fonts_pending_until: self.fonts_pending_until,
            ..Self::default()
        };
    }

    /// A new or grown atlas reaches the panes only with the next frame.
    pub fn end_frame(&mut self, context: &Context) {
        let (atlas, fill) =
            context.fonts(|fonts| (fonts.font_image_resolution(), fonts.font_atlas_fill_ratio()));
        self.atlas_fill = fill;
        if std::mem::replace(&mut self.atlas, atlas) != atlas {
            context.request_repaint();
        }
    }

    pub fn pixel(&self) -> f32 {
        1.0 / self.cache_key.scale
    }

    /// The printable ASCII characters from the space up. `style` is bold + 2 × italic.
    pub fn ascii(&mut self, context: &Context, style: usize) -> &[Option<GlyphQuad>] {
        if self.ascii[style].is_empty() {
            self.ascii[style] = (' '..='~')
                .map(|character| self.lay_out(context, &character.to_string(), style, 1).pop())
                .collect();
        }
        &self.ascii[style]
    }

    pub fn cluster(&mut self, context: &Context, text: &str, style: usize, width: usize) -> &[GlyphQuad] {
        let is_wide = usize::from(width > 1);
        if !self.others[style][is_wide].contains_key(text) {
            let quads = self.lay_out(context, text, style, width);
            self.others[style][is_wide].insert(text.into(), quads);
        }
        &self.others[style][is_wide][text]
    }

    fn lay_out(&self, context: &Context, text: &str, style: usize, width: usize) -> Vec<GlyphQuad> {
        let CacheKey { size, scale, .. } = self.cache_key;
        if let Some(quads) = text.parse().ok().and_then(|character| shapes::draw(character, self.cell, scale))
        {
            return quads;
        }
        let room = vec2(self.cell.x * width as f32, self.cell.y);
        let mut quads = if text.starts_with(is_icon) {
            self.fit(context, text, TERMINAL_FACES[style], room)
        } else if has_emoji_presentation(text) {
            let system = self.fit(context, text, Face::Emoji, room);
            // A font that lacks a sequence draws its parts side by side.
            match system[..] {
                [GlyphQuad { tint: Tint::Original, .. }] => system,
                _ => self.fit(context, text, Face::BuiltInEmoji, room),
            }
        } else {
            let font = |size: f32| TERMINAL_FACES[style].at(size);
            let (mut quads, mut advance) = self.quads(context, text, font(size));
            let limit = if width > 1 { room.x } else { room.x * MAX_OVERHANG };
            if advance > limit + 1.0 {
                (quads, advance) = self.quads(context, text, font(size * limit / advance));
            }
            let inset = if text.is_ascii() { 0.0 } else { (room.x - advance) / 2.0 };
            translate(&mut quads, vec2(inset, 0.0));
            quads
        };
        for quad in &mut quads {
            quad.rect = Rect::from_min_size(quad.rect.min.round_to_pixels(scale), quad.rect.size());
        }
        quads
    }

    /// Centres a picture in its cells, and shrinks it until it fits. Its advance says nothing of its size.
    fn fit(&self, context: &Context, text: &str, face: Face, room: Vec2) -> Vec<GlyphQuad> {
        let mut size = self.cache_key.size;
        loop {
            let (mut quads, _) = self.quads(context, text, face.at(size));
            let ink = quads.iter().fold(Rect::NOTHING, |ink, quad| ink.union(quad.rect));
            let excess = (ink.size() / room).max_elem();
            if quads.is_empty() || excess <= 1.001 || size < MIN_PICTURE_SIZE {
                translate(&mut quads, room / 2.0 - ink.center().to_vec2());
                return quads;
            }
            size /= excess;
        }
    }

    /// Returns the quads on the cell's baseline, and their advance.
    fn quads(&self, context: &Context, text: &str, font: FontId) -> (Vec<GlyphQuad>, f32) {
        let galley = context.fonts_mut(|fonts| fonts.layout_no_wrap(text.into(), font, Color32::WHITE));
        let glyphs =
            galley.rows.iter().flat_map(|row| &row.glyphs).filter(|glyph| !glyph.uv_rect.is_nothing());
        let quads = glyphs.map(|glyph| {
            let bitmap = glyph.uv_rect;
            GlyphQuad {
                rect: Rect::from_min_size(pos2(glyph.pos.x, self.baseline) + bitmap.offset, bitmap.size),
                texels: [bitmap.min[0], bitmap.min[1], bitmap.max[0], bitmap.max[1]],
                tint: if glyph.is_color { Tint::Original } else { Tint::Text },
            }
        });
        (quads.collect(), galley.size().x)
    }
}

/// Nerd Fonts put their icons in the private use areas.
pub fn is_icon(character: char) -> bool {
    matches!(character, '\u{e000}'..='\u{f8ff}' | '\u{f0000}'..='\u{ffffd}')
}

fn translate(quads: &mut [GlyphQuad], offset: Vec2) {
    quads.iter_mut().for_each(|quad| quad.rect = quad.rect.translate(offset));
}

#[cfg(test)]
mod tests {
    use bridgeview_assets::{DARK, LIGHT};

    use super::*;
    use crate::tokens::Tokens;

    #[test]
    fn emoji_need_no_system_font_and_pictures_stay_in_their_cells() {
        let context = Context::default();
        let mut fonts = crate::fonts::bundled();
        // The interface's icons stand in for a Nerd Font: they are private use glyphs, a full em wide.
        fonts.families.entry(Face::Terminal.at(1.0).family).or_default().push("icons".into());
        context.set_fonts(fonts);
        crate::emoji::install(&context);
        let icon = char::from(lucide_icons::Icon::Folder).to_string();
        let output = context.run_ui(Default::default(), |_| {
            let mut glyphs = Glyphs::default();
            glyphs.begin_frame(&context, 14.0);
            let cell = glyphs.cell;
            let emoji = ["😀", "✅", "⚠️", "👨‍👩‍👧‍👦", "👍🏽", "🇩🇪", "🏳️‍🌈", "1️⃣"].map(|emoji| (emoji, 2));
            for (text, width) in emoji.into_iter().chain([(&*icon, 1), (&*icon, 2)]) {
                let &[quad] = glyphs.cluster(&context, text, 0, width) else {
                    panic!("{text} is not one glyph")
                };
                let room = Rect::from_min_size(egui::Pos2::ZERO, cell * vec2(width as f32, 1.0));
                assert!(
                    room.contains_rect(quad.rect) && quad.rect.width() > room.width() * 0.7,
                    "{text}: {:?}",
                    quad.rect
                );
                assert_eq!(matches!(quad.tint, Tint::Original), text != icon, "{text}");
            }
        });
        output.drop_without_applying_deltas();
    }

    #[test]
    fn glyphs_are_still_in_the_atlas_after_a_change_of_theme() {
        let context = Context::default();
        let mut glyphs = Glyphs::default();
        context.set_fonts(crate::fonts::bundled());
        for theme in [&DARK, &DARK, &LIGHT, &LIGHT] {
            let input = egui::RawInput { max_texture_side: Some(16384), ..Default::default() };
            let output = context.run_ui(input, |_| {
                Tokens(theme).apply(&context);
                glyphs.begin_frame(&context, 6.0);
                let cached = glyphs.ascii(&context, 0).last().unwrap().unwrap().texels;
                assert_eq!(cached, glyphs.lay_out(&context, "~", 0, 1)[0].texels);
                glyphs.end_frame(&context);
            });
            output.drop_without_applying_deltas();
        }
    }
}
