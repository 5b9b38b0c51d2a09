//! The link under the pointer: one that the child marked with OSC 8, a plain address, or a line of a file.

use std::ops::Range;
use std::sync::LazyLock;

use bridgeview_api::requests::EditFile;
use bridgeview_store::Agent;
use bridgeview_terminal::protocol::Place;
use bridgeview_terminal::screen::Screen;
use egui::{OpenUrl, Ui};
use linkify::{LinkFinder, LinkKind};
use regex::Regex;

use crate::scene::Scene;
use crate::widgets::{COMMAND, open_link};

/// As compilers, grep, TypeScript and Python print it: `a.rs:3:7`, `a.ts(3,7)` or `"a.py", line 3`.
static FILE_LINE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?x)
        " (?<quoted> [^"]+ ) ", \s line \s (?<quoted_line> [0-9]{1,9} )
        | (?<path> [\w~./@+-]+ (?: \[ [\w.-]+ \] [\w./@+-]+ )* )
          (?: : (?<line> [0-9]{1,9} ) (?: : (?<column> [0-9]{1,9} ) )?
            | \( (?<bracketed_line> [0-9]{1,9} ) , (?<bracketed_column> [0-9]{1,9} ) \) )"#;
    Regex::new(pattern).expect("the pattern is tested")
});

#[derive(Debug, PartialEq)]
struct FileLine {
    path: String,
    line: u32,
    column: Option<u32>,
}

impl FileLine {
    /// Whether the file exists is known only on the pane's machine, so this goes by the look of the path.
    fn around(text: &str, offset: usize) -> Option<(Range<usize>, Self)> {
        let found =
            FILE_LINE.captures_iter(text).find(|found| found.get_match().range().contains(&offset))?;
        let part = |names: &[&str]| Some(names.iter().find_map(|name| found.name(name))?.as_str());
        let path = part(&["quoted", "path"])?;
        let has_extension =
            path.rsplit_once('.').is_some_and(|(_, end)| end.starts_with(char::is_alphabetic));
        let is_path = (path.contains('/') && path.contains(char::is_alphabetic))
            || has_extension
            || path.ends_with("file");
        let line = part(&["quoted_line", "line", "bracketed_line"])?.parse().ok()?;
        let column = part(&["column", "bracketed_column"]).and_then(|column| column.parse().ok());
        is_path.then(|| (found.get_match().range(), Self { path: path.into(), line, column }))
    }
}

#[derive(Debug, PartialEq)]
pub struct Link {
    target: String,
    file: Option<FileLine>,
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
        let file = FileLine::around(&text, offset).filter(|_| marked.is_none() && plain.is_none());
        let (file_range, file) = file.unzip();
        let plain = plain.or(file_range);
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
            file,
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

    /// `folder` is where the pane's program says that it is.
    pub fn open<S>(&self, ui: &Ui, scene: &mut Scene<'_, S>, agent: &Agent, folder: Option<String>) {
        if let Some(FileLine { path, line, column }) = &self.file {
            scene.command(EditFile {
                agent: (&agent.id).into(),
                folder,
                path: path.clone(),
                line: *line,
                column: *column,
            });
        } else if self.target.to_lowercase().starts_with("file://") {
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
    fn a_line_of_a_file_is_found_as_tools_print_it() {
        for (text, expected) in [
            ("  --> src/tax.rs:12:5", Some(("src/tax.rs", 12, Some(5)))),
            ("(see ~/née/a.py:7).", Some(("~/née/a.py", 7, None))),
            ("at app/[id]/page.tsx(3,14): error", Some(("app/[id]/page.tsx", 3, Some(14)))),
            ("File \"/my app/a.py\", line 9, in f", Some(("/my app/a.py", 9, None))),
            ("make Makefile:40: stop", Some(("Makefile", 40, None))),
            ("on 127.0.0.1:8080", None),
            ("at   12:30:45", None),
            ("on localhost:3000", None),
        ] {
            let found = FileLine::around(text, 8).map(|(_, file)| file);
            assert_eq!(found.as_ref().map(|file| (&*file.path, file.line, file.column)), expected, "{text}");
        }
    }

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
