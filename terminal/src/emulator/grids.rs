//! Moves rows between `Term`'s grids and the scrollback. The main grid has a history of its own only for the
//! length of one operation.

use std::mem;

use alacritty_terminal::Term;
use alacritty_terminal::grid::{Dimensions, Grid};
use alacritty_terminal::index::Line;
use alacritty_terminal::term::TermMode;
use alacritty_terminal::term::cell::Cell;
use alacritty_terminal::vte::ansi::{Handler, KeyboardModes, KeyboardModesApplyBehavior};

use super::cells;
use super::guard::Guard;
use crate::screen::Size;
use crate::scrollback::{PackedRow, Packer, Scrollback};

/// The grid's history is emptied long before it could reach this.
const UNLIMITED_HISTORY: usize = usize::MAX / 2;
/// How far a resize looks back for the start of a line, beyond the rows that could fill the screen.
const MAX_LINE_START_ROWS: usize = 500;

impl Guard {
    /// Packs the rows that the last operation scrolled off the screen.
    #[inline]
    pub fn collect_history(&mut self) {
        if self.term.history_size() > 0 {
            move_history(self.term.grid_mut(), &mut self.packer, &mut self.scrollback);
            self.scrollback.trim();
        }
    }

    pub fn resize(&mut self, size: Size) {
        let kitty_modes = KeyboardModes::from_bits_truncate(self.modes().kitty_flags() as u8);
        let is_alternate = self.term.mode().contains(TermMode::ALT_SCREEN);
        let rows = size.screen_lines();
        let mut grids = [take_grid(&mut self.term), take_grid(&mut self.term)];
        self.term.resize(size);

        let [active, inactive] = &mut grids;
        let (main, alternate) = if is_alternate { (inactive, active) } else { (active, inactive) };
        let spare_rows = rows.max(main.screen_lines());
        let newest = take_newest(&mut self.scrollback, main.columns(), size);
        if size.columns() != main.columns() {
            self.scrollback.reflow(size.columns());
        }
        rebuild(main, &newest, spare_rows, UNLIMITED_HISTORY);
        main.resize(true, rows, size.columns());
        move_history(main, &mut self.packer, &mut self.scrollback);
        rebuild(main, &[], rows, UNLIMITED_HISTORY);
        rebuild(alternate, &[], spare_rows, 0);
        alternate.resize(false, rows, size.columns());
        alternate.truncate();

        // Switching screens clears the alternate one, so the active grid goes back last.
        let [active, inactive] = grids;
        self.term.swap_alt();
        *self.term.grid_mut() = inactive;
        self.term.swap_alt();
        *self.term.grid_mut() = active;
        self.term.set_keyboard_mode(kitty_modes, KeyboardModesApplyBehavior::Replace);
    }
}

/// Takes the active grid and switches screens, since `Term` gives no other access to the inactive one.
fn take_grid<T>(term: &mut Term<T>) -> Grid<Cell> {
    let grid = mem::replace(term.grid_mut(), Grid::new(1, 1, 0));
    term.swap_alt();
    grid
}

fn move_history(grid: &mut Grid<Cell>, packer: &mut Packer, scrollback: &mut Scrollback) {
    for line in grid.topmost_line().0..0 {
        scrollback.push(cells::pack(packer, &grid[Line(line)][..]));
    }
    grid.clear_history();
}

/// Takes the rows that a resize may bring back onto the screen, oldest first.
fn take_newest(scrollback: &mut Scrollback, columns: usize, size: Size) -> Vec<PackedRow> {
    let max_rows = size.screen_lines() * size.columns().div_ceil(columns) + MAX_LINE_START_ROWS;
    let mut rows = Vec::new();
    let mut line_ends = 0;
    while let Some(row) = scrollback.rows().back() {
        line_ends += usize::from(!row.wraps);
        // An earlier resize may have cut a very long line here. The grid would fill the gap with spaces.
        let is_cut = row.wraps && row.width() + 1 < columns;
        if line_ends > size.screen_lines() || rows.len() == max_rows || is_cut {
            break;
        }
        rows.extend(scrollback.pop());
    }
    rows.reverse();
    rows
}

/// Gives the grid this history, and room for `spare_rows` more. A grid with no room allocates a thousand rows
/// at once, which is more memory than a whole packed scrollback.
fn rebuild(grid: &mut Grid<Cell>, history: &[PackedRow], spare_rows: usize, max_history: usize) {
    let rows = grid.screen_lines();
    let mut rebuilt: Grid<Cell> = Grid::new(rows + history.len() + spare_rows, grid.columns(), max_history);
    rebuilt.resize(false, rows, grid.columns());
    for row in history {
        cells::unpack(row, &mut rebuilt[Line(0)][..]);
        rebuilt.scroll_up(&(Line(0)..Line(rows as i32)), 1);
    }
    for line in (0..rows as i32).map(Line) {
        mem::swap(&mut rebuilt[line], &mut grid[line]);
    }
    rebuilt.cursor = grid.cursor.clone();
    rebuilt.saved_cursor = grid.saved_cursor.clone();
    *grid = rebuilt;
}

/// Prepares the main grid of a new `Term`. One operation scrolls by a screen at most.
pub fn reserve_history(grid: &mut Grid<Cell>) {
    rebuild(grid, &[], grid.screen_lines(), UNLIMITED_HISTORY);
}
