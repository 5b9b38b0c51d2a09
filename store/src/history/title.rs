//! A session's title, from a prompt or from the name that its CLI gave it.

const MAX_CHARACTERS: usize = 120;

/// The first line of words, after any markup that the text starts with. None if there are no words.
pub(super) fn title_of(text: &str) -> Option<String> {
    const MAX_ELEMENTS: usize = 32;
    let mut rest = text.trim();
    for _ in 0..MAX_ELEMENTS {
        let Some((name, after_tag)) = opening_tag(rest) else {
            return first_line(rest);
        };
        // The tags that CLIs add have names of several words, and hold nothing that the user wrote.
        let is_generated = name.contains(['-', '_']);
        rest = match after_tag.split_once(&format!("</{name}>")) {
            Some((inside, after)) if !is_generated && after.trim().is_empty() => inside.trim(),
            Some((_, after)) => after.trim(),
            None if is_generated => after_tag.trim(),
            None => return first_line(rest),
        };
    }
    None
}

fn first_line(text: &str) -> Option<String> {
    text.lines().next().map(|line| line.chars().take(MAX_CHARACTERS).collect())
}

/// The name of the tag that the text starts with, and what follows the tag.
fn opening_tag(text: &str) -> Option<(&str, &str)> {
    let (tag, rest) = text.strip_prefix('<')?.split_once('>')?;
    let name = tag.split([' ', '\n', '/']).next()?;
    let is_name = name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || matches!(letter, '-' | '_'));
    is_name.then_some((name, rest))
}

#[cfg(test)]
mod tests {
    use super::title_of;

    #[test]
    fn a_title_is_never_markup() {
        for (text, expected) in [
            ("Fix the tax\nand the fees", Some("Fix the tax")),
            ("<system-reminder>Be brief</system-reminder>\nFix the tax", Some("Fix the tax")),
            ("<task id=\"1\">\nFix the tax\n</task>", Some("Fix the tax")),
            ("<command-name>/model</command-name>\n<command-args></command-args>", None),
            ("<local-command-stdout>Done</local-command-stdout>", None),
            ("<environment_context>\n<cwd>/shop</cwd>\n</environment_context>", None),
            ("<5 ms -> good", Some("<5 ms -> good")),
            ("<Button> has no label", Some("<Button> has no label")),
            ("Return a Vec<u8>", Some("Return a Vec<u8>")),
            (" ", None),
        ] {
            assert_eq!(title_of(text).as_deref(), expected, "{text}");
        }
    }
}
