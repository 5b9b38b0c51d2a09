//! A whole screen as one mesh.

use bridgeview_terminal::screen::{Attributes, Color, CursorShape, Palette, Run, Screen};
use egui::{Color32, Context, Pos2, Rect, Vec2, vec2};

use super::glyphs::{Glyphs, Patch, Tint};
use super::gpu::{Mesh, Quad, SOLID};
use crate::tokens::{Tokens, color};

/// In brightness, from 0 to 1.
const LEAST_CONTRAST: f32 = 0.4;

/// All that a mesh depends on, besides the screen.
#[derive(PartialEq)]
pub struct Picture {
    pub origin: Pos2,
    pub glyphs: u64,
    pub tokens: Tokens,
    pub has_keys: bool,
    /// The cells of the link under the pointer.
    pub link: Vec<(usize, usize)>,
}

struct Canvas(Vec<Quad>);

impl Canvas {
    fn fill(&mut self, rect: Rect, color: Color32) {
        self.0.push(Quad { rect, texels: SOLID, color });
    }

    fn glyph(&mut self, patches: &[Patch], corner: Pos2, ink: Color32) {
        for patch in patches {
            let color = match patch.tint {
                Tint::Text => ink,
                Tint::Partial(alpha) => ink.gamma_multiply_u8(alpha),
                Tint::Own => Color32::WHITE,
            };
            self.0.push(Quad { rect: patch.rect.translate(corner.to_vec2()), texels: patch.texels, color });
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
fn legible(ink: Color32, paper: Color32, is_own_ink: bool, palette: &Palette) -> Color32 {
    let (own_ink, own_paper) = (color(palette.foreground), color(palette.background));
    let contrast = |ink: Color32| (ink.intensity() - paper.intensity()).abs();
    if contrast(ink) >= LEAST_CONTRAST {
        ink
    } else if is_own_ink {
        if contrast(own_paper) > contrast(ink) { own_paper } else { ink }
    } else if own_paper.intensity() > own_ink.intensity() {
        ink.lerp_to_gamma(own_ink, (LEAST_CONTRAST - contrast(ink)) / (contrast(own_ink) - contrast(ink)))
    } else {
        // Dark themes are what programs expect, so faint text is meant.
        ink
    }
}

/// The colours of a run's text and of its background.
#[inline]
fn colors_of(run: &Run, palette: &Palette) -> (Color32, Color32) {
    let (mut ink, mut paper) = (
        resolve(run.foreground, palette, color(palette.foreground)),
        resolve(run.background, palette, color(palette.background)),
    );
    if (run.foreground == Color::Default) != (run.background == Color::Default) {
        ink = legible(ink, paper, run.foreground == Color::Default, palette);
    }
    if run.attributes.contains(Attributes::INVERSE) {
        (ink, paper) = (paper, ink);
    }
    if run.attributes.contains(Attributes::DIM) {
        ink = paper.lerp_to_gamma(ink, 0.6);
    }
    (ink, paper)
}

impl Picture {
    pub fn outdate(&mut self) {
        self.glyphs = 0;
    }

    /// `outdated` lends its memory.
    pub fn paint(
        &self,
        context: &Context,
        screen: &Screen,
        glyphs: &mut Glyphs,
        outdated: Option<Mesh>,
    ) -> Mesh {
        let quads = outdated.map(Mesh::recycle).unwrap_or_default();
        let (canvas, cell, palette) =
            (&mut Canvas(quads), glyphs.cell, &bridgeview_fleet::config::palette_of(self.tokens.0));
        let cells = |row: usize, column: usize, width: usize| {
            Rect::from_min_size(
                self.origin + cell * vec2(column as f32, row as f32),
                vec2(cell.x * width as f32, cell.y),
            )
        };

        // Backgrounds go first, since a glyph may reach into its neighbours.
        for (index, row) in screen.rows.iter().enumerate() {
            let has_paper =
                |run: &Run| run.background != Color::Default || run.attributes.contains(Attributes::INVERSE);
            if row.runs.iter().any(has_paper) {
                for (column, run) in row.placed_runs().filter(|(_, run)| has_paper(run)) {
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
            for run in &row.runs {
                let (ink, corner) = (colors_of(run, palette).0, cells(index, column, 1).min);
                let width = if run.attributes.contains(Attributes::HIDDEN) {
                    run.width()
                } else {
                    text(canvas, context, glyphs, run, corner, ink)
                };
                if run.attributes.bits() >= Attributes::STRIKE.bits() {
                    lines(
                        canvas,
                        glyphs,
                        run.attributes,
                        cells(index, column, width),
                        ink,
                        resolve(run.underline, palette, ink),
                    );
                }
                column += width;
            }
        }
        for &(row, column) in &self.link {
            lines(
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
            let (rect, stroke, ink) = (
                cells(cursor.row.into(), column, width),
                glyphs.pixel() * glyphs.pixel().recip().round(),
                under.map_or(self.tokens.text(), |(_, run)| {
                    legible(self.tokens.text(), colors_of(run, palette).1, true, palette)
                }),
            );
            match cursor.shape {
                _ if !self.has_keys => {
                    let inner = rect.shrink(stroke);
                    let sides = [
                        rect.with_max_y(inner.top()),
                        rect.with_min_y(inner.bottom()),
                        rect.with_max_x(inner.left()),
                        rect.with_min_x(inner.right()),
                    ];
                    sides.into_iter().for_each(|side| canvas.fill(side, self.tokens.faded(ink)));
                }
                CursorShape::Beam => canvas.fill(rect.with_max_x(rect.left() + 2.0 * stroke), ink),
                CursorShape::Underline => canvas.fill(rect.with_min_y(rect.bottom() - 2.0 * stroke), ink),
                CursorShape::Block => {
                    canvas.fill(rect, ink);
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
    corner: Pos2,
    ink: Color32,
) -> usize {
    let (style, advance) = (style_of(run), glyphs.cell.x);
    if run.cluster_width > 0 {
        canvas.glyph(glyphs.cluster(context, &run.text, style, run.width()), corner, ink);
        return run.width();
    }
    let mut offset = corner.to_vec2();
    if run.text.is_ascii() {
        let table = glyphs.ascii(context, style);
        for byte in run.text.bytes() {
            if let Some(Some(patch)) = table.get(usize::from(byte.wrapping_sub(b' '))) {
                canvas.0.push(Quad { rect: patch.rect.translate(offset), texels: patch.texels, color: ink });
            }
            offset.x += advance;
        }
        return run.text.len();
    }
    for character in run.text.chars() {
        canvas.glyph(
            glyphs.cluster(context, character.encode_utf8(&mut [0; 4]), style, 1),
            offset.to_pos2(),
            ink,
        );
        offset.x += advance;
    }
    run.width()
}

/// Strike-through and the five kinds of underline.
fn lines(
    canvas: &mut Canvas,
    glyphs: &Glyphs,
    attributes: Attributes,
    rect: Rect,
    ink: Color32,
    underline: Color32,
) {
    let pixel = glyphs.pixel();
    let stroke = (glyphs.cell.x / pixel / 8.0).round().max(1.0) * pixel;
    let below = (rect.top() + glyphs.baseline + 2.0 * stroke).min(rect.bottom() - 2.0 * stroke);
    let bar = |y: f32| Rect::from_x_y_ranges(rect.x_range(), y..=y + stroke);
    if attributes.contains(Attributes::STRIKE) {
        canvas.fill(bar(rect.top() + (glyphs.baseline * 0.68 / pixel).round() * pixel), ink);
    }
    // For each step of a stroke's length, how far the line is off its height, if it is there at all.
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
    use bridgeview_fleet::config::palette_of;

    use super::*;

    #[test]
    fn colors_meant_for_the_other_theme_stay_legible() {
        let grey = |level: u8| Color::Rgb([level; 3]);
        for theme in [&bridgeview_assets::DARK, &bridgeview_assets::LIGHT] {
            let contrast = |foreground, background| {
                let (ink, paper) =
                    colors_of(&Run { foreground, background, ..Run::default() }, &palette_of(theme));
                (ink.intensity() - paper.intensity()).abs()
            };
            assert!(contrast(Color::Default, grey(50)) > 0.4 && contrast(Color::Default, grey(230)) > 0.4);
            assert_eq!(contrast(grey(50), grey(50)), 0.0, "a picture of blocks keeps its colours");
            assert!(theme.is_dark || contrast(grey(240), Color::Default) > 0.38);
        }
    }
}
