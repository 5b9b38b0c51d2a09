//! The input box: whether it is there, what it holds, and how to type into it.

use std::sync::Arc;

use bridgeview_terminal::input::{Key, KeyPress, Modifiers};
use bridgeview_terminal::protocol::{Input, Look, Typing};
use bridgeview_terminal::screen::{Attributes, Modes, Row, Screen};

use crate::providers::{DRAFT, Hold, plain_typing};

const SIGNS: [char; 2] = ['❯', '>'];
/// Longer or many-lined pastes reach the model marked as not the user's own words.
const LONGEST_PASTE: usize = 500;
const IMAGES: [&str; 5] = [".png", ".jpg", ".jpeg", ".gif", ".webp"];
/// A draft is set aside only once its writer has paused this long.
const WRITING_PAUSE_MILLIS: u64 = 2000;

fn is_rule(row: &Arc<Row>) -> bool {
    row.text().starts_with("───")
}

/// The rows between the last two rules, if they start with the prompt sign.
fn input_box(screen: &Screen) -> Option<&[Arc<Row>]> {
    let bottom = screen.rows.iter().rposition(is_rule)?;
    let top = screen.rows[..bottom].iter().rposition(is_rule)?;
    Some(&screen.rows[top + 1..bottom])
        .filter(|rows| rows.first().is_some_and(|row| row.text().starts_with(SIGNS)))
}

/// Suggestions in an empty box are dim, except for the letter under the cursor.
fn has_draft(rows: &[Arc<Row>]) -> bool {
    let runs = || rows.iter().flat_map(|row| &row.runs);
    let suggests = runs().any(|run| run.attributes.contains(Attributes::DIM) && !run.text.trim().is_empty());
    let hidden = if suggests { Attributes::DIM | Attributes::INVERSE } else { Attributes::DIM };
    let typed: String =
        runs().filter(|run| !run.attributes.intersects(hidden)).map(|run| run.text.as_str()).collect();
    !typed.strip_prefix(SIGNS).unwrap_or(&typed).trim().is_empty()
}

/// Said in the row above the box. There is one stash, and a second would replace it.
fn has_stash(screen: &Screen, box_height: usize) -> bool {
    let above = screen.rows.iter().rposition(is_rule).and_then(|bottom| bottom.checked_sub(box_height + 2));
    above.is_some_and(|row| screen.rows[row].text().contains("stashed"))
}

pub fn is_at_prompt(screen: &Screen) -> bool {
    let text = screen.text();
    let bottom = || text.lines().rev().filter(|line| !line.trim().is_empty());
    let has_prompt = input_box(screen).is_some()
        || bottom().next().is_some_and(|line| line.trim_start().starts_with(SIGNS));
    has_prompt && !bottom().take(8).any(|line| line.contains("to interrupt"))
}

pub fn typing(text: &str, look: &Look) -> Result<Typing, Hold> {
    let (screen, modes) = (&look.screen, look.screen.head.modes);
    // It reports that it is idle a moment before it takes pastes.
    let would_join_lines = text.contains(['\n', '\t']) && !modes.contains(Modes::BRACKETED_PASTE);
    let mut typing = Typing::default();
    match input_box(screen) {
        Some(rows) if has_draft(rows) => {
            // Ctrl+S stashes the draft, and Claude Code puts it back after the next submission.
            let cursor_row = screen
                .rows
                .get(usize::from(screen.head.cursor.row))
                .map(|row| row.text())
                .unwrap_or_default();
            let line = cursor_row.trim_start_matches(SIGNS).trim();
            let is_writing = look.millis_since_input.is_some_and(|millis| millis < WRITING_PAUSE_MILLIS);
            if is_writing || line.is_empty() || has_stash(screen, rows.len()) {
                return Err(DRAFT);
            }
            typing.steps.push(vec![Input::Key(KeyPress::new(Key::Char('s'), Modifiers::CTRL))]);
            typing.clears = Some(line.into());
        }
        Some(_) => {}
        None if modes.contains(Modes::ALT_SCREEN) || screen.rows.iter().any(is_rule) || would_join_lines => {
            return Err("its input box is not ready for text");
        }
        // No interface that we know: only the keys tell of a draft.
        None if look.unfinished_line || !modes.contains(Modes::BRACKETED_PASTE) => {
            return plain_typing(text, look);
        }
        None => {}
    }
    // After a backslash Enter makes a newline, and after a mention it takes the completion.
    let needs_space = text.ends_with('\\')
        || text.split_whitespace().next_back().is_some_and(|word| word.starts_with(['@', '/', ':', '#']));
    let text = if needs_space { format!("{text} ") } else { text.into() };
    typing.steps.push(pieces(&text).into_iter().map(Input::Paste).collect());
    Ok(typing)
}

/// Also cut inside the name of an image, since a pasted one is replaced by the image itself.
fn pieces(text: &str) -> Vec<String> {
    let mut pieces = vec![String::new()];
    for (offset, character) in text.char_indices() {
        let is_image = |extension: &&str| {
            text[offset..].get(..extension.len()).is_some_and(|start| start.eq_ignore_ascii_case(extension))
        };
        let Some(piece) = pieces.last_mut() else { break };
        piece.push(character);
        if character == '\n' || piece.len() >= LONGEST_PASTE || IMAGES.iter().any(is_image) {
            pieces.push(String::new());
        }
    }
    pieces.retain(|piece| !piece.is_empty());
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn several_lines_wait_until_pastes_are_taken() {
        let mut look = Look::default();
        assert!(typing("one", &look).is_ok());
        assert_eq!(typing("one\ntwo", &look), Err("its input box is not ready for text"));
        look.screen.head.modes = Modes::BRACKETED_PASTE;
        let pastes = ["one\n", "two"].map(|piece| Input::Paste(piece.into()));
        assert_eq!(typing("one\ntwo", &look).unwrap().steps, [pastes]);
    }
}
