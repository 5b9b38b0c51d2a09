//! Characters that are drawn rather than taken from a font: those that must meet their neighbours
//! without a seam, and the symbols of agent CLIs that few fonts have.

use egui::{Pos2, Rect, Vec2, pos2, vec2};

use super::glyphs::{GlyphQuad, Tint};
use super::gpu::SOLID;

/// For each character from U+2500, the up, right, down and left arms: none, light, heavy or double.
const ARMS: &str = "\
    0101 0202 1010 2020 0101 0202 1010 2020 0101 0202 1010 2020 0110 0210 0120 0220 \
    0011 0012 0021 0022 1100 1200 2100 2200 1001 1002 2001 2002 1110 1210 2110 1120 \
    2120 2210 1220 2220 1011 1012 2011 1021 2021 2012 1022 2022 0111 0112 0211 0212 \
    0121 0122 0221 0222 1101 1102 1201 1202 2101 2102 2201 2202 1111 1112 1211 1212 \
    2111 1121 2121 2112 2211 1122 1221 2212 1222 2122 2221 2222 0101 0202 1010 2020 \
    0303 3030 0310 0130 0330 0013 0031 0033 1300 3100 3300 1003 3001 3003 1310 3130 \
    3330 1013 3031 3033 0313 0131 0333 1303 3101 3303 1313 3131 3333 0110 0011 1001 \
    1100 0000 0000 0000 0001 1000 0100 0010 0002 2000 0200 0020 0201 1020 0102 2010";
/// For each character from U+2596, bits for the upper left, upper right, lower left and lower right quarters.
const QUADRANTS: [u8; 10] = [4, 8, 1, 13, 9, 7, 11, 2, 6, 14];
const SAMPLES: u16 = 4;

/// How much of the point at these pixel coordinates is covered, from 0 to 1.
type Coverage = Box<dyn Fn(Pos2) -> f32>;

fn solid(covers: impl Fn(Pos2) -> bool + 'static) -> Coverage {
    Box::new(move |point| f32::from(covers(point)))
}

pub fn draw(character: char, cell: Vec2, scale: f32) -> Option<Vec<GlyphQuad>> {
    let size = (cell * scale).round();
    let coverage = box_drawing(character, size)
        .or_else(|| block(character, size))
        .or_else(|| symbol(character, size))?;
    let opacity = |x: u16, y: u16| {
        let offset = |sample: u16| {
            (vec2((sample % SAMPLES).into(), (sample / SAMPLES).into()) + Vec2::splat(0.5))
                / f32::from(SAMPLES)
        };
        let total: f32 =
            (0..SAMPLES * SAMPLES).map(|sample| coverage(pos2(x.into(), y.into()) + offset(sample))).sum();
        (total / f32::from(SAMPLES * SAMPLES) * 255.0).round() as u8
    };
    // Merge equal pixels into runs, and merge each run with an identical run above it.
    let mut quads: Vec<(Rect, u8)> = Vec::new();
    for y in 0..size.y as u16 {
        let row: Vec<_> = (0..size.x as u16).map(|x| (f32::from(x), opacity(x, y))).collect();
        for run in row.chunk_by(|one, other| one.1 == other.1).filter(|run| run[0].1 > 0) {
            let rect = Rect::from_min_size(pos2(run[0].0, y.into()), vec2(run.len() as f32, 1.0));
            let alpha = run[0].1;
            match quads.iter_mut().find(|(above, other)| {
                *other == alpha && above.x_range() == rect.x_range() && above.bottom() == rect.top()
            }) {
                Some((above, _)) => above.max.y += 1.0,
                None => quads.push((rect, alpha)),
            }
        }
    }
    let quad = |(rect, alpha): (Rect, u8)| GlyphQuad {
        rect: rect / scale,
        texels: SOLID,
        tint: Tint::Partial(alpha),
    };
    Some(quads.into_iter().map(quad).collect())
}

fn stroke_width(size: Vec2) -> f32 {
    (size.x / 8.0).round().max(1.0)
}

/// The light stroke's square at the middle of the cell.
fn center_square(size: Vec2) -> Rect {
    let stroke = Vec2::splat(stroke_width(size));
    Rect::from_min_size(((size - stroke) / 2.0).floor().to_pos2(), stroke)
}

fn box_drawing(character: char, size: Vec2) -> Option<Coverage> {
    let arms = ARMS.split(' ').nth((character as usize).checked_sub(0x2500)?)?.as_bytes();
    let [up, right, down, left] = [0, 1, 2, 3].map(|arm| arms[arm] - b'0');
    let stroke = stroke_width(size);
    let center_square = center_square(size);
    if ('╭'..='╰').contains(&character) {
        let towards = vec2(if right > 0 { 1.0 } else { -1.0 }, if down > 0 { 1.0 } else { -1.0 });
        let radius = (size.x / 2.0).floor();
        return Some(solid(move |point| {
            let from_center =
                ((point - center_square.center()) * towards - Vec2::splat(radius)).min(Vec2::ZERO);
            (from_center.length() - radius).abs() <= stroke / 2.0
        }));
    }
    if ('╱'..='╳').contains(&character) {
        let is_near = move |x: f32, y: f32| (x * size.y - y * size.x).abs() / size.length() <= stroke * 0.6;
        return Some(solid(move |point| {
            (character != '╱' && is_near(point.x, point.y))
                || (character != '╲' && is_near(size.x - point.x, point.y))
        }));
    }
    let dashes = match character {
        '╌'..='╏' => 2.0,
        '┄'..='┇' => 3.0,
        '┈'..='┋' => 4.0,
        _ => 0.0,
    };
    // An arm runs from its edge through the hub, thickened by `wider` and lengthened by `longer`.
    let arm = move |index: usize, wider: f32, longer: f32| {
        let mut rect = center_square.expand2(if index.is_multiple_of(2) {
            vec2(wider, longer)
        } else {
            vec2(longer, wider)
        });
        *[&mut rect.min.y, &mut rect.max.x, &mut rect.max.y, &mut rect.min.x][index] =
            [0.0, size.x, size.y, 0.0][index];
        rect
    };
    let weights = [up, right, down, left];
    Some(solid(move |point| {
        let reach = |index: usize| {
            if weights[(index + 1) % 4].max(weights[(index + 3) % 4]) > 1 { stroke } else { 0.0 }
        };
        let any = |weight: u8, wider: f32, longer: &dyn Fn(usize) -> f32| {
            (0..4).any(|index| weights[index] == weight && arm(index, wider, longer(index)).contains(point))
        };
        let is_channel = any(3, 0.0, &|_| 0.0);
        // A single arm crosses a double line only if it goes on beyond it.
        let crosses = (up == 1 && down == 1) || (left == 1 && right == 1);
        let is_single = any(1, 0.0, &reach) && (crosses || !is_channel);
        let along = if up > 0 { point.y / size.y } else { point.x / size.x };
        (is_single || any(2, stroke, &reach) || (any(3, stroke, &reach) && !is_channel))
            && (along * dashes).fract() < 0.65
    }))
}

fn block(character: char, size: Vec2) -> Option<Coverage> {
    let eighths = move |x: u32, y: u32| (size * vec2(x as f32, y as f32) / 8.0).round().to_pos2();
    let part = |min: Pos2, max: Pos2| solid(move |point| Rect::from_min_max(min, max).contains(point));
    let code = u32::from(character);
    Some(match character {
        '▀' => part(Pos2::ZERO, eighths(8, 4)),
        '▁'..='█' => part(eighths(0, 0x2588 - code), eighths(8, 8)),
        '▉'..='▏' => part(Pos2::ZERO, eighths(0x2590 - code, 8)),
        '▐' => part(eighths(4, 0), eighths(8, 8)),
        '░'..='▓' => Box::new(move |_| (code - 0x2590) as f32 / 4.0),
        '▔' => part(Pos2::ZERO, eighths(8, 1)),
        '▕' => part(eighths(7, 0), eighths(8, 8)),
        '▖'..='▟' => solid(move |point| {
            let middle = eighths(4, 4);
            QUADRANTS[code as usize - 0x2596]
                >> (u8::from(point.x > middle.x) + 2 * u8::from(point.y > middle.y))
                & 1
                == 1
        }),
        '\u{2800}'..='\u{28ff}' => {
            const BITS: [[u32; 2]; 4] = [[0, 3], [1, 4], [2, 5], [6, 7]];
            let pitch = size / vec2(2.0, 4.0);
            let dot = Vec2::splat((size.x / 4.0).round().max(1.0));
            solid(move |point| {
                let place = (point.to_vec2() / pitch).floor().min(vec2(1.0, 3.0));
                let corner = ((place + Vec2::splat(0.5)) * pitch - dot / 2.0).round().to_pos2();
                code >> BITS[place.y as usize][place.x as usize] & 1 == 1
                    && Rect::from_min_size(corner, dot).contains(point)
            })
        }
        _ => return None,
    })
}

fn symbol(character: char, size: Vec2) -> Option<Coverage> {
    let stroke = stroke_width(size);
    let center_square = center_square(size);
    // Gives a point relative to the cell's centre, in halves of the cell's width.
    let centered = move |point: Pos2| (point.to_vec2() - size / 2.0) / (size.x / 2.0);
    let triangle = |sign: f32| {
        solid(move |point| {
            centered(point).x * sign > -0.8
                && centered(point).y.abs() < (0.9 - centered(point).x * sign) * 0.55
        })
    };
    let arrow = move |point: Pos2, points_left: bool| {
        (if points_left { size.x - point.x } else { point.x })
            - size.x * (1.0 - (2.0 * point.y / size.y - 1.0).abs())
    };
    let is_filled = (character as u32).is_multiple_of(2);
    Some(match character {
        '⏺' => solid(move |point| centered(point).length() < 0.95),
        '⏹' => solid(move |point| centered(point).abs().max_elem() < 0.8),
        '⬝' => solid(move |point| centered(point).abs().max_elem() < 0.3),
        '⏸' => solid(move |point| {
            (0.2..0.75).contains(&centered(point).x.abs()) && centered(point).y.abs() < 1.0
        }),
        '⧉' => {
            let side = Vec2::splat((size.x * 0.7).round());
            let corner = pos2(0.0, ((size.y - size.x) / 2.0).round());
            let squares =
                [corner, corner + Vec2::splat(size.x) - side].map(|corner| Rect::from_min_size(corner, side));
            solid(move |point| {
                squares.iter().any(|square| square.contains(point) && !square.shrink(stroke).contains(point))
            })
        }
        '⏵' => triangle(1.0),
        '⏴' => triangle(-1.0),
        '⎿' => {
            let foot = (size.y * 0.7).round();
            solid(move |point| {
                point.x > center_square.left()
                    && point.y < foot
                    && (point.x < center_square.right() || point.y > foot - stroke)
            })
        }
        // Powerline's arrows, solid and thin.
        '\u{e0b0}' | '\u{e0b2}' => solid(move |point| arrow(point, character == '\u{e0b2}') < 0.0),
        '\u{e0b1}' | '\u{e0b3}' => {
            solid(move |point| (-1.4 * stroke..0.0).contains(&arrow(point, character == '\u{e0b3}')))
        }
        // Its half circles.
        '\u{e0b4}'..='\u{e0b7}' => solid(move |point| {
            let x = if character < '\u{e0b6}' { point.x } else { size.x - point.x };
            let is_within = |radii: Vec2| (vec2(x, point.y - size.y / 2.0) / radii).length() < 1.0;
            let radii = vec2(size.x, size.y / 2.0);
            is_within(radii) && (is_filled || !is_within(radii - Vec2::splat(stroke)))
        }),
        // Its slopes, which fill the lower left, lower right, upper left and upper right half.
        '\u{e0b8}'..='\u{e0bf}' => solid(move |point| {
            let corner = (character as u32 - 0xe0b8) / 2;
            let x = if corner & 1 == 0 { point.x } else { size.x - point.x };
            let y = if corner & 2 == 0 { point.y } else { size.y - point.y };
            let distance = (x * size.y - y * size.x) / size.length();
            if is_filled { distance < 0.0 } else { distance.abs() <= stroke * 0.6 }
        }),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render_ascii(character: char, cell: Vec2, scale: f32) -> Vec<String> {
        let quads = draw(character, cell, scale).unwrap();
        let size = (cell * scale).round();
        let is_covered = |x, y| {
            quads.iter().any(|quad| (quad.rect * scale).contains(pos2(x as f32 + 0.5, y as f32 + 0.5)))
        };
        (0..size.y as u16)
            .map(|y| (0..size.x as u16).map(|x| if is_covered(x, y) { '#' } else { '.' }).collect())
            .collect()
    }

    #[test]
    fn corners_and_crossings_join() {
        let small = |character| render_ascii(character, vec2(5.0, 5.0), 1.0).join(" ");
        assert_eq!(small('┌'), "..... ..... ..### ..#.. ..#..");
        assert_eq!(small('╔'), "..... .#### .#... .#.## .#.#.");
        assert_eq!(small('╬'), ".#.#. ##.## ..... ##.## .#.#.");
        assert_eq!(small('╟'), ".#.#. .#.#. .#.## .#.#. .#.#.");
    }

    #[test]
    fn powerline_separators_meet_the_segment_beside_them() {
        let small = |character| render_ascii(character, vec2(4.0, 4.0), 1.0).join(" ");
        assert_eq!(small('\u{e0b8}'), "#... ##.. ###. ####");
        assert_eq!(small('\u{e0be}'), "#### .### ..## ...#");
        for (character, edge) in [('\u{e0b0}', 0), ('\u{e0b2}', 7), ('\u{e0b4}', 0), ('\u{e0b6}', 7)] {
            let rows = render_ascii(character, vec2(8.0, 16.0), 1.0);
            assert!(
                rows.iter().all(|row| row.as_bytes()[edge] == b'#') && rows[0].as_bytes()[7 - edge] == b'.'
            );
        }
    }

    #[test]
    fn the_very_small_square_of_spinners_is_drawn() {
        assert_eq!(
            render_ascii('⬝', vec2(6.0, 6.0), 1.0).join(" "),
            "...... ...... ..##.. ..##.. ...... ......"
        );
    }

    #[test]
    fn lines_reach_the_edges_at_the_same_place_at_every_scale() {
        for (cell, scale) in [(vec2(7.0, 16.0), 1.0), (vec2(11.0, 25.0) / 1.5, 1.5), (vec2(7.0, 16.5), 2.0)] {
            let vertical = render_ascii('│', cell, scale);
            assert!(vertical.iter().all(|row| *row == vertical[0] && row.contains('#')));
            for character in ['┼', '╭', '┐', '├'] {
                assert_eq!(
                    render_ascii(character, cell, scale).last(),
                    vertical.last(),
                    "{character} at {scale}"
                );
            }
            assert!(!render_ascii('█', cell, scale).concat().contains('.'));
        }
    }
}
