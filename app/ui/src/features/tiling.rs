//! How many panes fit on a page, and where.

use egui::{Rangef, Vec2};

use crate::tokens::GAP;

const MAX_PANES: usize = 16;
/// The width-to-height ratio at which a pane reads best.
const IDEAL_ASPECT_RATIO: f32 = 1.25;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tiling {
    pub columns: usize,
    pub rows: usize,
}

impl Tiling {
    /// Fits as many of `count` panes as possible without making any smaller than `min_size`.
    pub fn of(count: usize, area: Vec2, min_size: Vec2) -> Self {
        let max_shape =
            ((area + Vec2::splat(GAP)) / (min_size + Vec2::splat(GAP))).floor().max(Vec2::splat(1.0));
        let shapes = (1..=max_shape.x as usize)
            .flat_map(|columns| (1..=max_shape.y as usize).map(move |rows| Self { columns, rows }));
        let shown = |shape: &Self| shape.cells().min(count).min(MAX_PANES);
        let cost = |shape: &Self| {
            let proportion = (area.x / shape.columns as f32) / (area.y / shape.rows as f32);
            (proportion / IDEAL_ASPECT_RATIO).ln().abs() + 0.6 * (shape.cells() - shown(shape)) as f32
        };
        let best =
            shapes.min_by(|one, other| shown(other).cmp(&shown(one)).then(cost(one).total_cmp(&cost(other))));
        best.unwrap_or(Self { columns: 1, rows: 1 })
    }

    pub fn cells(self) -> usize {
        self.columns * self.rows
    }

    pub fn per_page(self) -> usize {
        self.cells().min(MAX_PANES)
    }
}

pub fn even_splits(parts: usize) -> Vec<f32> {
    (1..parts).map(|part| part as f32 / parts as f32).collect()
}

/// Divides a range at fractions of its length, in whole points and with gaps between the parts.
pub fn divide(range: Rangef, splits: &[f32]) -> Vec<Rangef> {
    let edges: Vec<f32> = [0.0]
        .iter()
        .chain(splits)
        .chain(&[1.0])
        .map(|split| (range.min + split * (range.span() + GAP)).round())
        .collect();
    edges.windows(2).map(|pair| Rangef::new(pair[0], pair[1] - GAP)).collect()
}

#[cfg(test)]
mod tests {
    use egui::vec2;

    use super::*;

    const MIN_PANE_SIZE: Vec2 = vec2(434.0, 190.0);

    #[test]
    fn one_to_sixteen_panes_fill_a_large_screen_with_little_waste() {
        let shape = |count| Tiling::of(count, vec2(2000.0, 1300.0), MIN_PANE_SIZE);
        assert_eq!(
            [1, 2, 4, 6, 9, 16].map(|count| (shape(count).columns, shape(count).rows)),
            [(1, 1), (2, 1), (2, 2), (3, 2), (3, 3), (4, 4)]
        );
        for count in 1..=16 {
            assert!((count..count + shape(count).columns).contains(&shape(count).cells()), "{count}");
        }
        assert_eq!(shape(40).per_page(), 16);
    }

    #[test]
    fn a_small_screen_pages_rather_than_squeezes() {
        assert_eq!(Tiling::of(9, vec2(880.0, 820.0), MIN_PANE_SIZE), Tiling { columns: 2, rows: 4 });
        assert_eq!(Tiling::of(9, vec2(400.0, 300.0), MIN_PANE_SIZE).per_page(), 1);
    }
}
