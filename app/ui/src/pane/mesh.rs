//! A whole screen as one mesh.

use bridgeview_terminal::screen::{Attributes, Color, CursorShape, Palette, Run, Screen};
use egui::{Color32, Context, Pos2, Rect, Vec2, vec2};

use super::glyphs::{GlyphQuad, Glyphs, Tint, is_icon};
use super::gpu::{Mesh, Quad, SOLID};
use crate::tokens::{Tokens, color};

/// The minimum difference in brightness, from 0 to 1.
const MIN_CONTRAST: f32 = 0.4;

/// All that a mesh depends on, besides the screen.
#[derive(PartialEq)]
pub struct MeshKey {
    pub origin: Pos2,
    pub glyphs: u64,
    pub tokens: Tokens,
    pub is_focused: bool,
    /// The cells of the link under the pointer.
    pub link: Vec<(usize, usize)>,
}

struct Canvas(Vec<Quad>);

impl Canvas {
    fn fill(&mut self, rect: Rect, color: Color32) {
        self.0.push(Quad { rect, texels: SOLID, color });
    }

    fn glyph(&mut self, quads: &[GlyphQuad], corner: Pos2, foreground: Color32) {
        for quad in quads {
            let color = match quad.tint {
                Tint::Text => foreground,
                Tint::Partial(alpha) => foreground.gamma_multiply_u8(alpha),
                Tint::Original => Color32::WHITE,
            };
            self.0.push(Quad { rect: quad.rect.translate(corner.to_vec2()), texels: quad.texels, color });
        }
    }
}

fn style_of(run: &Run) -> usize {
    usize::from(run.attributes.contains(Attributes::BOLD))
        + 2 * usize::from(run.attributes.contains(Attributes::ITALIC))
}

fn resolve(wanted: Color, palette: &Palette, default: Color32) -> Color32 {
    match wanted {
        Color::Default => default,
        Color::Indexed(index) => color(palette.indexed(index)),
        Color::Rgb(rgb) => color(rgb),
    }
}

/// A program that sets one of the two colours may have meant it for the other theme.
fn ensure_contrast(
    foreground: Color32,
    background: Color32,
    is_default_foreground: bool,
    palette: &Palette,
) -> Color32 {
    let default_foreground = color(palette.foreground);
    let default_background = color(palette.background);
    let contrast = |foreground: Color32| (foreground.intensity() - background.intensity()).abs();
    if contrast(foreground) >= MIN_CONTRAST {
        foreground
    } else if is_default_foreground {
        if contrast(default_background) > contrast(foreground) { default_background } else { foreground }
    } else if default_background.intensity() > default_foreground.intensity() {
        foreground.lerp_to_gamma(
            default_foreground,
            (MIN_CONTRAST - contrast(foreground)) / (contrast(default_foreground) - contrast(foreground)),
        )
    } else {
        // Programs expect a dark theme, so faint text on one is intentional.
        foreground
    }
}

/// The colours of a run's text and of its background.
#[inline]
fn colors_of(run: &Run, palette: &Palette) -> (Color32, Color32) {
    let mut foreground = resolve(run.foreground, palette, color(palette.foreground));
    let mut background = resolve(run.background, palette, color(palette.background));
    if (run.foreground == Color::Default) != (run.background == Color::Default) {
        foreground = ensure_contrast(foreground, background, run.foreground == Color::Default, palette);
    }
    if run.attributes.contains(Attributes::INVERSE) {
        (foreground, background) = (background, foreground);
    }
    if run.attributes.contains(Attributes::DIM) {
        foreground = background.lerp_to_gamma(foreground, 0.6);
    }
    (foreground, background)
}

impl MeshKey {
    pub fn invalidate(&mut self) {
        self.glyphs = 0;
    }

    /// Reuses the allocation of `outdated`.
    pub fn paint(
        &self,
        context: &Context,
        screen: &Screen,
        glyphs: &mut Glyphs,
        outdated: Option<Mesh>,
    ) -> Mesh {
        let quads = outdated.map(Mesh::recycle).unwrap_or_default();
        let canvas = &mut Canvas(quads);
        let cell = glyphs.cell;
        let palette = &bridgeview_api::config::palette_of(self.tokens.0);
        let cells = |row: usize, column: usize, width: usize| {
            Rect::from_min_size(
                self.origin + cell * vec2(column as f32, row as f32),
                vec2(cell.x * width as f32, cell.y),
            )
        };

        // Backgrounds go first, since a glyph may reach into its neighbours.
        for (index, row) in screen.rows.iter().enumerate() {
            let has_background =
                |run: &Run| run.background != Color::Default || run.attributes.contains(Attributes::INVERSE);
            if row.runs.iter().any(has_background) {
                for (column, run) in row.placed_runs().filter(|(_, run)| has_background(run)) {
                    canvas.fill(cells(index, column, run.width()), colors_of(run, palette).1);
                }
            }
        }
        for span in &screen.head.selection {
            canvas.fill(
                cells(span.row.into(), span.start.into(), span.end.saturating_sub(span.start).into()),
                self.tokens.accent().gamma_multiply(0.45),
            );
        }
        for (index, row) in screen.rows.iter().enumerate() {
            let mut column = 0;
            for (position, run) in row.runs.iter().enumerate() {
                let foreground = colors_of(run, palette).0;
                let corner = cells(index, column, 1).min;
                let width = if run.attributes.contains(Attributes::HIDDEN) {
                    run.width()
                } else {
                    text(canvas, context, glyphs, run, row.runs.get(position + 1), corner, foreground)
                };
                if run.attributes.bits() >= Attributes::STRIKE.bits() {
                    decorations(
                        canvas,
                        glyphs,
                        run.attributes,
                        cells(index, column, width),
                        foreground,
                        resolve(run.underline, palette, foreground),
                    );
                }
                column += width;
            }
        }
        for &(row, column) in &self.link {
            decorations(
                canvas,
                glyphs,
                Attributes::UNDERLINE,
                cells(row, column, 1),
                self.tokens.working(),
                self.tokens.working(),
            );
        }

        let cursor = screen.head.cursor;
        if let Some(row) = screen.rows.get(usize::from(cursor.row)).filter(|_| cursor.visible) {
            let column = usize::from(cursor.column);
            let under =
                row.placed_runs().find(|(start, run)| (*start..start + run.width()).contains(&column));
            let (column, width) = under
                .filter(|(_, run)| run.cluster_width > 0)
                .map_or((column, 1), |(start, run)| (start, run.width()));
            let rect = cells(cursor.row.into(), column, width);
            let stroke = glyphs.pixel() * glyphs.pixel().recip().round();
            let foreground = under.map_or(self.tokens.text(), |(_, run)| {
                ensure_contrast(self.tokens.text(), colors_of(run, palette).1, true, palette)
            });
            match cursor.shape {
                _ if !self.is_focused => {
                    let inner = rect.shrink(stroke);
                    let sides = [
                        rect.with_max_y(inner.top()),
                        rect.with_min_y(inner.bottom()),
                        rect.with_max_x(inner.left()),
                        rect.with_min_x(inner.right()),
                    ];
                    sides.into_iter().for_each(|side| canvas.fill(side, self.tokens.faded(foreground)));
                }
                CursorShape::Beam => canvas.fill(rect.with_max_x(rect.left() + 2.0 * stroke), foreground),
                CursorShape::Underline => {
                    canvas.fill(rect.with_min_y(rect.bottom() - 2.0 * stroke), foreground)
                }
                CursorShape::Block => {
                    canvas.fill(rect, foreground);
                    if let Some((start, run)) =
                        under.filter(|(_, run)| !run.attributes.contains(Attributes::HIDDEN))
                    {
                        let letter = if run.cluster_width > 0 {
                            run.text.clone()
                        } else {
                            run.text.chars().skip(column - start).take(1).collect()
                        };
                        canvas.glyph(
                            glyphs.cluster(context, &letter, style_of(run), width),
                            rect.min,
                            colors_of(run, palette).1,
                        );
                    }
                }
            }
        }

        Mesh::new(std::mem::take(&mut canvas.0))
    }
}

/// Returns the run's width in cells.
fn text(
    canvas: &mut Canvas,
    context: &Context,
    glyphs: &mut Glyphs,
    run: &Run,
    next: Option<&Run>,
    corner: Pos2,
    foreground: Color32,
) -> usize {
    let style = style_of(run);
    let advance = glyphs.cell.x;
    if run.cluster_width > 0 {
        canvas.glyph(glyphs.cluster(context, &run.text, style, run.width()), corner, foreground);
        return run.width();
    }
    let mut offset = corner.to_vec2();
    if run.text.is_ascii() {
        let table = glyphs.ascii(context, style);
        for byte in run.text.bytes() {
            if let Some(Some(quad)) = table.get(usize::from(byte.wrapping_sub(b' '))) {
                canvas.0.push(Quad {
                    rect: quad.rect.translate(offset),
                    texels: quad.texels,
                    color: foreground,
                });
            }
            offset.x += advance;
        }
        return run.text.len();
    }
    let after_run = next.and_then(|next| next.text.chars().next()).unwrap_or(' ');
    for (character, following) in run.text.chars().zip(run.text.chars().skip(1).chain([after_run])) {
        // Prompts put a space after an icon, which would be tiny in one cell.
        let width = 1 + usize::from(following == ' ' && is_icon(character));
        canvas.glyph(
            glyphs.cluster(context, character.encode_utf8(&mut [0; 4]), style, width),
            offset.to_pos2(),
            foreground,
        );
        offset.x += advance;
    }
    run.width()
}

/// Strike-through and the five kinds of underline.
fn decorations(
    canvas: &mut Canvas,
    glyphs: &Glyphs,
    attributes: Attributes,
    rect: Rect,
    foreground: Color32,
    underline: Color32,
) {
    let pixel = glyphs.pixel();
    let stroke = (glyphs.cell.x / pixel / 8.0).round().max(1.0) * pixel;
    let below = (rect.top() + glyphs.baseline + 2.0 * stroke).min(rect.bottom() - 2.0 * stroke);
    let bar = |y: f32| Rect::from_x_y_ranges(rect.x_range(), y..=y + stroke);
    if attributes.contains(Attributes::STRIKE) {
        canvas.fill(bar(rect.top() + (glyphs.baseline * 0.68 / pixel).round() * pixel), foreground);
    }
    // Each entry is the line's vertical offset for one stroke width of its length, or `None` for a gap.
    let pattern: &[Option<f32>] = match attributes {
        _ if attributes.contains(Attributes::UNDERLINE) => return canvas.fill(bar(below), underline),
        _ if attributes.contains(Attributes::DOUBLE_UNDERLINE) => {
            return [-stroke, stroke]
                .into_iter()
                .for_each(|offset| canvas.fill(bar(below + offset), underline));
        }
        _ if attributes.contains(Attributes::CURLY_UNDERLINE) => {
            &[Some(0.0), Some(-1.0), Some(-1.0), Some(0.0), Some(1.0), Some(1.0)]
        }
        _ if attributes.contains(Attributes::DOTTED_UNDERLINE) => &[Some(0.0), None],
        _ if attributes.contains(Attributes::DASHED_UNDERLINE) => {
            &[Some(0.0), Some(0.0), Some(0.0), Some(0.0), None, None]
        }
        _ => return,
    };
    for step in (rect.left() / stroke).round() as usize..(rect.right() / stroke).round() as usize {
        if let Some(offset) = pattern[step % pattern.len()] {
            canvas.fill(
                Rect::from_min_size(
                    Pos2::new(step as f32 * stroke, below + offset * stroke),
                    Vec2::splat(stroke),
                ),
                underline,
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use bridgeview_api::config::palette_of;

    use super::*;

    #[test]
    fn colors_meant_for_the_other_theme_stay_legible() {
        let grey = |level: u8| Color::Rgb([level; 3]);
        for theme in [&bridgeview_assets::DARK, &bridgeview_assets::LIGHT] {
            let contrast = |foreground, background| {
                let (foreground, background) =
                    colors_of(&Run { foreground, background, ..Run::default() }, &palette_of(theme));
                (foreground.intensity() - background.intensity()).abs()
            };
            assert!(contrast(Color::Default, grey(50)) > 0.4 && contrast(Color::Default, grey(230)) > 0.4);
            assert_eq!(contrast(grey(50), grey(50)), 0.0, "a picture of blocks keeps its colours");
            assert!(theme.is_dark || contrast(grey(240), Color::Default) > 0.38);
        }
    }
}
