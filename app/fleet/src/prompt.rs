//! Makes text safe to type: it arrives as words, and runs nothing.

use anyhow::{Result, ensure};
use bridgeview_store::Task;

use crate::text::is_invisible;

pub const CONTINUE: &str = "Please continue.";

const LONGEST_PROMPT: usize = 128 << 10;
/// Agent CLIs take these for a command when a prompt starts with them, even after spaces.
const COMMAND_SIGNS: [char; 4] = ['/', '!', '#', '&'];
const EXIT_WORDS: [&str; 6] = ["exit", "quit", ":q", ":q!", ":wq", ":wq!"];

pub fn as_plain_text(text: &str) -> Result<String> {
    ensure!(
        text.len() <= LONGEST_PROMPT,
        "the prompt is over the limit of {LONGEST_PROMPT} bytes; put it in a file and name that"
    );
    let visible = |character: char| match character {
        '\n' | '\t' => Some(character),
        '\r' | '\u{2028}' | '\u{2029}' => Some('\n'),
        // Unicode's pictures of control characters: ESC becomes ␛.
        '\0'..='\x1f' => char::from_u32(0x2400 + u32::from(character)),
        '\x7f' => Some('\u{2421}'),
        _ => Some(character).filter(|character| !is_invisible(*character)),
    };
    let text: String = text.replace("\r\n", "\n").chars().filter_map(visible).collect();
    let text = text.trim();
    ensure!(!text.is_empty(), "the prompt is empty");
    let is_command = text.starts_with(COMMAND_SIGNS) || EXIT_WORDS.contains(&text);
    Ok(if is_command { format!("Message: {text}") } else { text.into() })
}

pub fn for_task(task: &Task) -> Result<String> {
    as_plain_text(&format!(
        "Task {}: {}\n\n{}",
        task.id,
        task.title,
        task.description.as_deref().unwrap_or_default()
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_and_control_bytes_become_words() {
        for (text, expected) in [
            ("fix a/b!\r\nthen c\n", "fix a/b!\nthen c"),
            (" \n/clear", "Message: /clear"),
            ("\u{feff}\u{200b}!rm -r .", "Message: !rm -r ."),
            ("exit", "Message: exit"),
            ("a\x1b[201~\x03\r!b", "a␛[201~␃\n!b"),
        ] {
            assert_eq!(as_plain_text(text).unwrap(), expected);
        }
        assert!(as_plain_text(" \u{200b}\n").is_err());
        assert!(as_plain_text(&"x".repeat(LONGEST_PROMPT + 1)).unwrap_err().to_string().contains("limit"));
    }
}
