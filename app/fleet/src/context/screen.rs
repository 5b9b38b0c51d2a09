//! Extracts a terminal's text without borders, spinners and key hints.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

/// A screen with fewer words shows only a prompt or a banner, which is not evidence of work.
const MIN_WORDS: usize = 5;
const HINTS: &str = r"(?i)\b(?:esc|enter|tab|(?:ctrl|shift|alt|cmd)\+\S+) (?:to|for) |\? for shortcuts|/help for|context left|^\S*@\S*.*[$#%]$";

fn is_decoration(character: char) -> bool {
    matches!(character, '\u{2300}'..='\u{23ff}' | '\u{2500}'..='\u{25ff}' | '\u{2720}'..='\u{276f}' | '\u{2800}'..='\u{28ff}')
}

/// If a line repeats, as it does in a redraw, only its last occurrence is kept.
pub fn lines(text: &str) -> Vec<String> {
    static HINT: LazyLock<Regex> = LazyLock::new(|| Regex::new(HINTS).expect("the hints are tested"));
    let mut seen = HashSet::new();
    let mut lines = Vec::new();
    for line in text.lines().rev() {
        let line = Vec::from_iter(line.replace(is_decoration, " ").split_whitespace()).join(" ");
        let letters = line.chars().filter(|character| character.is_alphabetic()).count();
        if letters >= 2
            && letters * 5 >= line.chars().count()
            && !HINT.is_match(&line)
            && seen.insert(line.clone())
        {
            lines.push(line);
        }
    }
    lines.reverse();
    let words: usize = lines.iter().map(|line| line.split(' ').count()).sum();
    if words < MIN_WORDS { Vec::new() } else { lines }
}

#[cfg(test)]
mod tests {
    #[test]
    fn boxes_hints_spinners_and_bare_prompts_are_removed() {
        let text = "╭────╮\n│ Fix the tax rounding │\n╰────╯\n⠋ Thinking (esc to interrupt)\n⠙ Building\n⠹ Building\n[====>  ] 40%\n✗ 2 tests failed\ndev@box:~/shop$";
        assert_eq!(super::lines(text), ["Fix the tax rounding", "Building", "✗ 2 tests failed"]);
        assert!(super::lines("Welcome\ndev@box:~$ \n❯").is_empty());
    }
}
