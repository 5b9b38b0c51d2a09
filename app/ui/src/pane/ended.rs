//! The last screen of a pane that has ended. No holder resizes it, so it may be higher than its pane.

use bridgeview_terminal::protocol::Scroll;
use bridgeview_terminal::screen::Screen;

/// Until the user scrolls, the end of the screen is shown, because a program prints its result there.
#[derive(Default)]
pub struct Overflow {
    rows: usize,
    scrolled: usize,
}

impl Overflow {
    pub fn fit(&mut self, screen: &Screen, room: u16) {
        let used =
            screen.rows.iter().rposition(|row| !row.text().trim().is_empty()).map_or(0, |last| last + 1);
        self.rows = used.saturating_sub(room.into());
        self.scrolled = self.scrolled.min(self.rows);
    }

    pub fn rows_above(&self) -> usize {
        self.rows - self.scrolled
    }

    pub fn scroll(&mut self, scroll: Scroll) {
        self.scrolled = match scroll {
            Scroll::Top => self.rows,
            Scroll::Bottom => 0,
            Scroll::Lines(lines) => self.scrolled.saturating_add_signed(lines as isize).min(self.rows),
        };
    }
}

#[cfg(test)]
mod tests {
    use bridgeview_terminal::screen::{Row, Run};

    use super::*;

    #[test]
    fn the_last_line_with_text_shows_and_the_rest_can_be_scrolled_to() {
        let row =
            |text: &str| Row { runs: vec![Run { text: text.into(), ..Run::default() }], wraps: false }.into();
        let screen =
            Screen { rows: ["a", "b", "", "c", "failed", " ", ""].map(row).into(), ..Screen::default() };
        let mut overflow = Overflow::default();
        overflow.fit(&screen, 2);
        let after = [Scroll::Lines(-1), Scroll::Lines(1), Scroll::Lines(9), Scroll::Bottom].map(|scroll| {
            overflow.scroll(scroll);
            overflow.rows_above()
        });
        assert_eq!(after, [3, 2, 0, 3]);
        overflow.scroll(Scroll::Top);
        overflow.fit(&screen, 6);
        assert_eq!(overflow.rows_above(), 0);
    }
}
