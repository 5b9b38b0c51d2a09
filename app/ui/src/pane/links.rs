//! The link under the pointer: one that the child marked with OSC 8, or a plain address.

use bridgeview_terminal::protocol::Place;
use bridgeview_terminal::screen::Screen;
use egui::{OpenUrl, Ui};
use linkify::{LinkFinder, LinkKind};

use crate::scene::Scene;
use crate::widgets::{COMMAND, open_link};

#[derive(Debug, PartialEq)]
pub struct Link {
    target: String,
    /// Row and column of each of its cells.
    pub cells: Vec<(usize, usize)>,
}

impl Link {
    pub fn at(screen: &Screen, place: Place) -> Option<Self> {
        let pointed = (usize::from(place.row), usize::from(place.column));
        let first = screen.rows.get(..pointed.0)?.iter().rposition(|row| !row.wraps).map_or(0, |row| row + 1);
        let last = screen
            .rows
            .iter()
            .skip(pointed.0)
            .position(|row| !row.wraps)
            .map_or(screen.rows.len(), |rows| pointed.0 + rows + 1);
        // Collect the whole wrapped line's text, and each cell's offset in it and OSC 8 target.
        let mut text = String::new();
        let mut cells = Vec::new();
        for row in first..last {
            for (column, run) in screen.rows[row].placed_runs() {
                let offsets = run
                    .text
                    .char_indices()
                    .map(|(offset, _)| if run.cluster_width == 0 { offset } else { 0 })
                    .chain([0]);
                cells.extend(
                    (column..column + run.width())
                        .zip(offsets)
                        .map(|(column, offset)| ((row, column), text.len() + offset, run.link.as_deref())),
                );
                text += &run.text;
            }
        }
        let &(_, offset, marked) = cells.iter().find(|(cell, ..)| *cell == pointed)?;
        let plain = LinkFinder::new()
            .kinds(&[LinkKind::Url])
            .links(&text)
            .map(|link| link.start()..link.end())
            .find(|range| range.contains(&offset));
        let target = marked.or(plain.clone().map(|range| &text[range]))?;
        let belongs = |offset: &usize, link: Option<&str>| {
            if marked.is_some() {
                link == marked
            } else {
                plain.as_ref().is_some_and(|range| range.contains(offset))
            }
        };
        Some(Self {
            target: target.into(),
            cells: cells
                .iter()
                .filter(|(_, offset, link)| belongs(offset, *link))
                .map(|(cell, ..)| *cell)
                .collect(),
        })
    }

    pub fn note(&self) -> String {
        format!("{}+click: {}", COMMAND, self.target)
    }

    pub fn open<S>(&self, ui: &Ui, scene: &mut Scene<'_, S>) {
        if self.target.to_lowercase().starts_with("file://") {
            ui.open_url(OpenUrl::new_tab(&self.target));
        } else if !open_link(ui, &self.target) {
            ui.copy_text(self.target.clone());
            scene.state.toast("Only web, mail and file links are opened. This one was copied instead", false);
        }
    }
}

#[cfg(test)]
mod tests {
    use bridgeview_terminal::screen::{Row, Run};

    use super::*;

    #[test]
    fn a_plain_link_is_found_across_a_wrap_and_a_marked_one_shows_its_real_target() {
        let run = |text: &str| Run { text: text.into(), ..Run::default() };
        let rows = [
            Row { runs: vec![Run { cluster_width: 2, ..run("日") }, run(" (https://a.te")], wraps: true },
            Row {
                runs: vec![
                    run("st/x). "),
                    Run { link: Some("https://real.test".into()), ..run("https://shown.test") },
                ],
                wraps: false,
            },
        ];
        let screen = Screen { rows: rows.map(Into::into).into(), ..Screen::default() };
        let at = |row, column| Link::at(&screen, Place { row, column, right_half: false });
        let wrapped = at(1, 0).unwrap();
        assert_eq!(
            (wrapped.target.as_str(), wrapped.cells[0], wrapped.cells.len()),
            ("https://a.test/x", (0, 4), 16)
        );
        assert_eq!(at(1, 9).unwrap().target, "https://real.test");
        assert_eq!([at(0, 3), at(1, 4), at(1, 60), at(9, 0)], [None, None, None, None]);
    }
}
