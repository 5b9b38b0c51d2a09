//! The input box: whether it is there, what it holds, and how to type into it.

use std::sync::Arc;

use bridgeview_terminal::input::{Input, Key, KeyPress, Modifiers};
use bridgeview_terminal::protocol::{PaneSnapshot, Typing};
use bridgeview_terminal::screen::{Attributes, Modes, Row, Screen};

use crate::provider::{Hold, UNSENT_DRAFT, plain_typing};

const PROMPT_SYMBOLS: [char; 2] = ['❯', '>'];
/// A longer or multi-line paste reaches the model marked as not written by the user.
const MAX_PASTE_BYTES: usize = 500;
const IMAGE_EXTENSIONS: [&str; 5] = [".png", ".jpg", ".jpeg", ".gif", ".webp"];
/// A draft is stashed only after the user has stopped typing for this long.
const STASH_DELAY_MILLIS: u64 = 2000;

fn is_horizontal_rule(row: &Arc<Row>) -> bool {
    row.text().starts_with("───")
}

/// The rows between the last two horizontal rules, if they start with the prompt symbol.
fn input_box(screen: &Screen) -> Option<&[Arc<Row>]> {
    let bottom = screen.rows.iter().rposition(is_horizontal_rule)?;
    let top = screen.rows[..bottom].iter().rposition(is_horizontal_rule)?;
    Some(&screen.rows[top + 1..bottom])
        .filter(|rows| rows.first().is_some_and(|row| row.text().starts_with(PROMPT_SYMBOLS)))
}

/// Suggestions in an empty box are dim, except for the letter under the cursor.
fn has_draft(rows: &[Arc<Row>]) -> bool {
    let runs = || rows.iter().flat_map(|row| &row.runs);
    let suggests = runs().any(|run| run.attributes.contains(Attributes::DIM) && !run.text.trim().is_empty());
    let hidden = if suggests { Attributes::DIM | Attributes::INVERSE } else { Attributes::DIM };
    let typed: String =
        runs().filter(|run| !run.attributes.intersects(hidden)).map(|run| run.text.as_str()).collect();
    !typed.strip_prefix(PROMPT_SYMBOLS).unwrap_or(&typed).trim().is_empty()
}

/// The row above the box shows whether a draft is stashed. There is one slot, so a second stash would replace
/// it.
fn has_stash(screen: &Screen, box_height: usize) -> bool {
    let above = screen
        .rows
        .iter()
        .rposition(is_horizontal_rule)
        .and_then(|bottom| bottom.checked_sub(box_height + 2));
    above.is_some_and(|row| screen.rows[row].text().contains("stashed"))
}

/// A stashed draft counts as a draft.
pub fn has_empty_input_box(screen: &Screen) -> bool {
    input_box(screen).is_some_and(|rows| !has_draft(rows) && !has_stash(screen, rows.len()))
}

/// It takes the input box's place at a subscription's limit, unless Claude Code continues by itself.
pub fn has_quota_menu(screen: &Screen) -> bool {
    input_box(screen).is_none() && screen.text().contains(". Stop and wait for limit to reset")
}

pub fn is_at_prompt(screen: &Screen) -> bool {
    let text = screen.text();
    let bottom = || text.lines().rev().filter(|line| !line.trim().is_empty());
    let has_prompt = input_box(screen).is_some()
        || bottom().next().is_some_and(|line| line.trim_start().starts_with(PROMPT_SYMBOLS));
    has_prompt && !bottom().take(8).any(|line| line.contains("to interrupt"))
}

pub fn typing(text: &str, pane: &PaneSnapshot) -> Result<Typing, Hold> {
    let screen = &pane.screen;
    let modes = pane.screen.head.modes;
    // Claude Code reports that it is idle a moment before it accepts pastes.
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
            let line = cursor_row.trim_start_matches(PROMPT_SYMBOLS).trim();
            let is_writing = pane.millis_since_input.is_some_and(|millis| millis < STASH_DELAY_MILLIS);
            if is_writing || line.is_empty() || has_stash(screen, rows.len()) {
                return Err(UNSENT_DRAFT);
            }
            typing.steps.push(vec![Input::Key(KeyPress::new(Key::Char('s'), Modifiers::CTRL))]);
            typing.clears = Some(line.into());
        }
        Some(_) => {}
        None if modes.contains(Modes::ALT_SCREEN)
            || screen.rows.iter().any(is_horizontal_rule)
            || would_join_lines =>
        {
            return Err("its input box is not ready for text");
        }
        // The interface is not recognised, so only earlier key presses can reveal a draft.
        None if pane.unfinished_line || !modes.contains(Modes::BRACKETED_PASTE) => {
            return plain_typing(text, pane);
        }
        None => {}
    }
    // After a backslash, Enter inserts a newline. After a mention, it accepts the completion.
    let needs_space = text.ends_with('\\')
        || text.split_whitespace().next_back().is_some_and(|word| word.starts_with(['@', '/', ':', '#']));
    let text = if needs_space { format!("{text} ") } else { text.into() };
    typing.steps.push(split_into_pastes(&text).into_iter().map(Input::Paste).collect());
    Ok(typing)
}

/// Splits the text at newlines and at the size limit. It also splits inside the name of an image file,
/// because Claude Code replaces a pasted name with the image itself.
fn split_into_pastes(text: &str) -> Vec<String> {
    let mut pieces = vec![String::new()];
    for (offset, character) in text.char_indices() {
        let is_image = |extension: &&str| {
            text[offset..].get(..extension.len()).is_some_and(|start| start.eq_ignore_ascii_case(extension))
        };
        let Some(piece) = pieces.last_mut() else { break };
        piece.push(character);
        if character == '\n' || piece.len() >= MAX_PASTE_BYTES || IMAGE_EXTENSIONS.iter().any(is_image) {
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
        let mut pane = PaneSnapshot::default();
        assert!(typing("one", &pane).is_ok());
        assert_eq!(typing("one\ntwo", &pane), Err("its input box is not ready for text"));
        pane.screen.head.modes = Modes::BRACKETED_PASTE;
        let pastes = ["one\n", "two"].map(|piece| Input::Paste(piece.into()));
        assert_eq!(typing("one\ntwo", &pane).unwrap().steps, [pastes]);
    }
}
