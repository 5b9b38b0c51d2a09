//! A session's title, from a prompt or from the name that its CLI gave it.

const MAX_TITLE_CHARS: usize = 120;

/// Returns the first line of text after any leading markup, or None if there is no text.
pub(super) fn title_of(text: &str) -> Option<String> {
    const MAX_ELEMENTS: usize = 32;
    let mut rest = text.trim();
    for _ in 0..MAX_ELEMENTS {
        let Some((name, after_tag)) = opening_tag(rest) else {
            return first_line(rest);
        };
        // The tags that CLIs add have multi-word names, and contain nothing that the user wrote.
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
    text.lines().next().map(|line| line.chars().take(MAX_TITLE_CHARS).collect())
}

/// Returns the name of the text's leading tag, and the text after that tag.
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
