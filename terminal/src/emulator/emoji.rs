//! Keeps an emoji sequence in one pair of cells, as the agent CLIs' layout code expects. `Term` alone would
//! give each part cells of its own.

use alacritty_terminal::Term;
use alacritty_terminal::term::cell::{Cell, Flags};
use alacritty_terminal::vte::ansi::Handler;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::Events;

const JOINER: char = '\u{200d}';
const EMOJI_PRESENTATION: char = '\u{fe0f}';
/// `Term` would keep any number of combining marks in one cell.
const MAX_COMBINING_MARKS: usize = 16;

fn is_pictograph(character: char) -> bool {
    matches!(character, '\u{2190}'..='\u{21ff}' | '\u{2600}'..='\u{27bf}' | '\u{2b00}'..='\u{2bff}' | '\u{1f000}'..='\u{1faff}')
}

fn is_flag_letter(character: char) -> bool {
    matches!(character, '\u{1f1e6}'..='\u{1f1ff}')
}

/// Whether the character belongs to an emoji that starts in this cell.
fn continues_emoji(cell: &Cell, character: char) -> bool {
    let last_mark = cell.zerowidth().and_then(<[char]>::last).copied();
    let is_two_cells_wide = || String::from_iter([cell.c, character]).width() == 2;
    match character {
        EMOJI_PRESENTATION | '\u{1f3fb}'..='\u{1f3ff}' if last_mark.is_none() => is_two_cells_wide(),
        // The tone of a later person in a joined sequence.
        '\u{1f3fb}'..='\u{1f3ff}' => {
            last_mark.is_some_and(is_pictograph) && !matches!(last_mark, Some('\u{1f3fb}'..='\u{1f3ff}'))
        }
        _ if is_flag_letter(character) => is_flag_letter(cell.c) && last_mark.is_none(),
        _ => last_mark == Some(JOINER) && is_pictograph(cell.c) && is_pictograph(character),
    }
}

/// Writes a character, as a part of the glyph before the cursor if it belongs to that.
pub fn input(term: &mut Term<Events>, character: char) {
    let is_mark = character.width() == Some(0);
    if !is_mark && !is_pictograph(character) {
        return term.input(character);
    }
    let cursor = &term.grid().cursor;
    let is_at_edge = cursor.input_needs_wrap;
    let has_previous = is_at_edge || cursor.point.column > 0;
    let mut point = cursor.point;
    point.column.0 = point.column.saturating_sub(usize::from(!is_at_edge));
    let is_after_spacer = term.grid()[point].flags.contains(Flags::WIDE_CHAR_SPACER);
    point.column.0 = point.column.saturating_sub(usize::from(is_after_spacer));
    let cell = &term.grid()[point];
    let has_room = cell.zerowidth().map_or(0, <[char]>::len) < MAX_COMBINING_MARKS;
    if has_room && has_previous && continues_emoji(cell, character) {
        if !is_after_spacer && !is_at_edge && !cell.flags.contains(Flags::WIDE_CHAR) {
            term.input(' ');
            let row = &mut term.grid_mut()[point.line];
            row[point.column].flags |= Flags::WIDE_CHAR;
            row[point.column + 1].flags |= Flags::WIDE_CHAR_SPACER;
        }
        term.grid_mut()[point].push_zerowidth(character);
    } else if has_room || !is_mark {
        term.input(character);
    }
}
