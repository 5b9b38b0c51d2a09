//! Serves the saved screen and scrollback of a pane that has ended or sleeps, in place of its holder.

use std::borrow::Cow;
use std::sync::Arc;

use crate::LastScreen;
use crate::protocol::{FromHolder, ToHolder};
use crate::screen::{Head, Modes, Row, Screen, Size};
use crate::scrollback::{PackedRow, Scrollback};
use crate::view::{self, Lines, View};

const MAX_BLANK_ROWS: usize = 2;

/// Until the user scrolls, the end of the screen is shown, because a program prints its result there.
struct SavedLines {
    head: Head,
    scrollback: Scrollback,
    /// Up to the last row with text.
    screen: Scrollback,
    /// Such a screen is a drawing, which a reflow would scramble.
    was_full_screen: bool,
}

impl SavedLines {
    fn hidden_screen_rows(&self) -> usize {
        self.screen.rows().len().saturating_sub(self.head.size.rows.into())
    }
}

impl Lines for SavedLines {
    fn size(&self) -> Size {
        self.head.size
    }

    fn history(&self) -> i32 {
        (self.scrollback.rows().len() + self.hidden_screen_rows()) as i32
    }

    fn lines_scrolled(&self) -> i64 {
        self.history().into()
    }

    fn cleared_at(&self) -> i64 {
        0
    }

    fn is_alternate(&self) -> bool {
        false
    }

    fn head(&self, scrolled: i32) -> Head {
        Head { history: self.history() as u32, scrolled: scrolled as u32, ..self.head.clone() }
    }

    fn packed(&self, line: i32) -> Cow<'_, PackedRow> {
        let index = (self.history() + line) as usize;
        let above = self.scrollback.rows();
        above
            .get(index)
            .or_else(|| self.screen.rows().get(index - above.len()))
            .map(Cow::Borrowed)
            .unwrap_or_default()
    }
}

pub struct EndedPane {
    lines: SavedLines,
    view: View,
    is_stale: bool,
}

impl From<LastScreen> for EndedPane {
    fn from(last: LastScreen) -> Self {
        let rows = &last.screen.rows;
        let is_blank = |row: &Arc<Row>| row.text().trim().is_empty();
        let used = rows.iter().rposition(|row| !is_blank(row)).map_or(0, |last| last + 1);
        // A full-screen program leaves a gap above its input box, which would be all that a small pane shows.
        let runs = rows[..used].chunk_by(|one, next| is_blank(one) && is_blank(next));
        let [mut screen, mut scrollback] = [usize::MAX; 2].map(Scrollback::new);
        runs.flat_map(|run| run.iter().take(MAX_BLANK_ROWS))
            .for_each(|row| screen.push(Row::clone(row).into()));
        let was_full_screen = last.screen.head.modes.contains(Modes::ALT_SCREEN);
        last.scrollback.into_iter().for_each(|row| scrollback.push(row));
        // With no modes the wheel scrolls, and is not kept for a program.
        let mut head = Head { modes: Modes::empty(), ..last.screen.head };
        head.cursor.visible = false;
        let lines = SavedLines { head, scrollback, screen, was_full_screen };
        Self { lines, view: View::default(), is_stale: true }
    }
}

impl EndedPane {
    /// Returns the reply that a holder would send. Input is ignored.
    pub fn handle(&mut self, message: &ToHolder) -> Option<FromHolder> {
        let Self { lines, view, is_stale } = self;
        *is_stale = true;
        match message {
            ToHolder::Resize { size, .. } => view::resize(lines, [view].into_iter(), |lines| {
                let size = size.bounded();
                if std::mem::replace(&mut lines.head.size, size).columns != size.columns {
                    lines.scrollback.reflow(size.columns.into());
                    if !lines.was_full_screen {
                        lines.screen.reflow(size.columns.into());
                    }
                }
            }),
            ToHolder::Scroll(scroll) => view.scroll(lines, *scroll),
            ToHolder::Select(select) => view.select(lines, *select),
            ToHolder::Copy => return Some(FromHolder::Selected(view.selected_text(lines))),
            ToHolder::Find { text, from } => return Some(FromHolder::Found(view.find(lines, text, *from))),
            _ => {}
        }
        None
    }

    pub fn has_changed(&self) -> bool {
        self.is_stale
    }

    /// The view, unless nothing has been handled since the last call.
    pub fn changed_screen(&mut self) -> Option<Screen> {
        std::mem::take(&mut self.is_stale).then(|| self.view.screen(&self.lines))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{FindFrom, Scroll};
    use crate::screen::Run;

    fn ended_pane(columns: u16, rows: u16) -> EndedPane {
        let row = |text: &str| Row { runs: vec![Run { text: text.into(), ..Run::default() }], wraps: false };
        let screen = Screen {
            head: Head { size: Size::new(20, 10), ..Head::default() },
            rows: ["a", "b", "", "", "", "", "c", "failed", " ", ""].map(|text| row(text).into()).into(),
        };
        let scrollback = vec![row("an old line").into()];
        let mut ended = EndedPane::from(LastScreen { screen, scrollback, ..LastScreen::default() });
        ended.handle(&ToHolder::Resize { size: Size::new(columns, rows), cell_pixels: (8, 16) });
        ended
    }

    #[test]
    fn the_last_line_with_text_shows_and_the_rest_can_be_scrolled_to() {
        let mut ended = ended_pane(20, 2);
        let after = [Scroll::Lines(-1), Scroll::Lines(3), Scroll::Lines(9), Scroll::Bottom].map(|scroll| {
            ended.handle(&ToHolder::Scroll(scroll));
            ended.changed_screen().unwrap().rows[0].text()
        });
        assert_eq!(after, ["c", "b", "an old line", "c"]);
        assert!(ended.changed_screen().is_none());
        assert_eq!(ended_pane(20, 9).changed_screen().unwrap().rows[0].text(), "a");
        let narrow = ended_pane(4, 2).changed_screen().unwrap();
        assert_eq!(Vec::from_iter(narrow.rows.iter().map(|row| row.text())), ["fail", "ed"]);
    }

    #[test]
    fn the_scrollback_reflows_and_can_be_searched_and_copied() {
        let mut ended = ended_pane(8, 2);
        let find = ToHolder::Find { text: "old line".into(), from: FindFrom::End };
        assert_eq!(ended.handle(&find), Some(FromHolder::Found(true)));
        assert_eq!(ended.changed_screen().unwrap().rows[0].text(), "an old l");
        assert_eq!(ended.handle(&ToHolder::Copy), Some(FromHolder::Selected(Some("old line".into()))));
    }
}
