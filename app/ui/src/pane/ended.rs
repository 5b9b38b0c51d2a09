//! The last screen and the scrollback of a pane that has ended or sleeps. No holder scrolls or resizes it.

use std::sync::Arc;

use bridgeview_terminal::LastScreen;
use bridgeview_terminal::protocol::Scroll;
use bridgeview_terminal::screen::{Head, Modes, Row, Screen};

const MAX_BLANK_ROWS: usize = 2;

/// Until the user scrolls, the end of the screen is shown, because a program prints its result there.
pub struct EndedScreen {
    head: Head,
    /// The scrollback, and the screen up to its last row with text.
    rows: Vec<Arc<Row>>,
    first_of_screen: usize,
    scrolled: usize,
    /// The first row and the height that were last shown.
    shown: Option<(usize, usize)>,
}

impl From<LastScreen> for EndedScreen {
    fn from(LastScreen { screen, mut scrollback, .. }: LastScreen) -> Self {
        let first_of_screen = scrollback.len();
        let is_blank = |row: &Arc<Row>| row.text().trim().is_empty();
        let used = screen.rows.iter().rposition(|row| !is_blank(row)).map_or(0, |last| last + 1);
        // A full-screen program leaves a gap above its input box, which would be all that a small pane shows.
        for run in screen.rows[..used].chunk_by(|one, next| is_blank(one) && is_blank(next)) {
            scrollback.extend(run.iter().take(MAX_BLANK_ROWS).cloned());
        }
        // With no modes the wheel scrolls, and is not kept for a program.
        let mut head = Head { modes: Modes::empty(), ..screen.head };
        head.cursor.visible = false;
        Self { head, rows: scrollback, first_of_screen, scrolled: 0, shown: None }
    }
}

impl EndedScreen {
    /// What fits in `height` rows, unless that is what the last call returned.
    pub fn changed_view(&mut self, height: u16) -> Option<Screen> {
        let height = usize::from(height);
        let lowest = self.first_of_screen.max(self.rows.len().saturating_sub(height));
        self.scrolled = self.scrolled.min(lowest);
        let first = lowest - self.scrolled;
        (self.shown.replace((first, height)) != Some((first, height))).then(|| {
            let mut head = Head { scrolled: self.scrolled as u32, ..self.head.clone() };
            let rows = Vec::from_iter(self.rows[first..].iter().take(height).cloned());
            head.size.rows = rows.len() as u16;
            Screen { head, rows }
        })
    }

    pub fn scroll(&mut self, scroll: Scroll) {
        self.scrolled = match scroll {
            Scroll::Top => self.rows.len(),
            Scroll::Bottom => 0,
            Scroll::Lines(lines) => self.scrolled.saturating_add_signed(lines as isize),
        };
    }
}

#[cfg(test)]
mod tests {
    use bridgeview_terminal::screen::Run;

    use super::*;

    #[test]
    fn the_last_line_with_text_shows_and_the_rest_can_be_scrolled_to() {
        let row =
            |text: &str| Row { runs: vec![Run { text: text.into(), ..Run::default() }], wraps: false }.into();
        let screen = Screen {
            rows: ["a", "b", "", "", "", "", "c", "failed", " ", ""].map(row).into(),
            ..Screen::default()
        };
        let mut ended =
            EndedScreen::from(LastScreen { screen, scrollback: vec![row("old")], ..LastScreen::default() });
        let after = [Scroll::Lines(-1), Scroll::Lines(3), Scroll::Lines(9), Scroll::Bottom].map(|scroll| {
            ended.scroll(scroll);
            ended.changed_view(2).unwrap().rows[0].text()
        });
        assert_eq!(after, ["c", "b", "old", "c"]);
        assert!(ended.changed_view(2).is_none());
        assert_eq!(ended.changed_view(9).unwrap().rows[0].text(), "a");
    }
}
