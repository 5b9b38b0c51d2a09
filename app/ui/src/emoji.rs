//! Built-in colour emoji, for a system with no emoji font or an old one. The pictures are Twemoji's.

use egui::epaint::text::{
    GlyphBitmap, GlyphRasterizer, GlyphRasterizerRequest, RasterizedGlyph, has_emoji_presentation,
};
use egui::{Color32, ColorImage, vec2};
use image::imageops::{FilterType, resize};
use twemoji_assets::png::PngTwemojiAsset;

use crate::fonts::Face;

/// The side of a picture and the part of it above the baseline, relative to the font's size.
const SIDE: f32 = 1.15;
const ASCENT: f32 = 0.95;

/// One rasterizer for what no font has, and one that comes before the fonts in `Face::BuiltInEmoji`.
pub fn install(context: &egui::Context) {
    context.add_glyph_rasterizer(GlyphRasterizer::new("bridgeview::emoji::fallback", rasterize));
    let family = Face::BuiltInEmoji.at(1.0).family;
    let preferred = GlyphRasterizer::new("bridgeview::emoji", move |request| {
        (*request.family == family && has_emoji_presentation(request.cluster)).then(|| rasterize(request))?
    });
    context.add_glyph_rasterizer(preferred.with_priority(egui::epaint::text::FontPriority::Highest));
}

fn rasterize(request: &GlyphRasterizerRequest<'_>) -> Option<RasterizedGlyph> {
    // Twemoji's names keep the presentation selector only inside joined sequences.
    let asset = PngTwemojiAsset::from_emoji(request.cluster)
        .or_else(|| PngTwemojiAsset::from_emoji(&request.cluster.replace('\u{fe0f}', "")))?;
    let mut picture = image::load_from_memory(asset.data.0).ok()?.into_rgba8();
    // Scaling with straight alpha would give the picture a fringe.
    for pixel in picture.pixels_mut() {
        let [red, green, blue, alpha] = pixel.0;
        pixel.0 = Color32::from_rgba_unmultiplied(red, green, blue, alpha).to_array();
    }
    let side = (request.font_size_px * SIDE).round().max(1.0);
    let scaled = resize(&picture, side as u32, side as u32, FilterType::Triangle);
    let bitmap = GlyphBitmap {
        image: ColorImage::from_rgba_premultiplied([side as usize; 2], &scaled),
        offset_px: vec2(0.0, -(request.font_size_px * ASCENT).round()),
        is_color: true,
    };
    Some(RasterizedGlyph { bitmap, advance_px: side })
}
