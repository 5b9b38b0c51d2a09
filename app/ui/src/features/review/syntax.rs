//! Syntax highlighting. It works one line at a time, because a hunk can begin anywhere in a file.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token {
    Plain,
    Keyword,
    Type,
    Text,
    Number,
    Comment,
}

#[derive(Clone, Copy)]
pub struct Language {
    comment: &'static str,
    quotes: &'static str,
    has_keywords: bool,
}

const KEYWORDS: &str = "and as async await begin break case catch class const continue def default defer do done \
    elif else end enum esac except export extends false fi final finally fn for from func function if impl import in \
    interface is lambda let loop match mod module mut namespace new nil not null or package private protected pub \
    public raise require return self static struct super switch then this throw trait true try type typedef unsafe \
    use using val var void when where while with yield";

impl Language {
    /// Returns `None` for prose and for unknown file types.
    pub fn of(path: &str) -> Option<Self> {
        let (comment, quotes, has_keywords) = match &*path.rsplit(['.', '/']).next()?.to_lowercase() {
            // An apostrophe begins a lifetime.
            "rs" => ("//", "\"", true),
            "c" | "h" | "cc" | "cpp" | "hpp" | "cs" | "go" | "java" | "kt" | "swift" | "js" | "jsx"
            | "mjs" | "cjs" | "ts" | "tsx" | "php" | "dart" | "scala" | "zig" | "svelte" | "vue"
            | "proto" => ("//", "\"'`", true),
            "py" | "rb" | "sh" | "bash" | "zsh" | "fish" | "pl" | "ex" | "exs" | "nix" | "r" | "jl" => {
                ("#", "\"'", true)
            }
            "toml" | "yml" | "yaml" | "ini" | "tf" | "makefile" | "dockerfile" => ("#", "\"", false),
            "sql" | "lua" | "hs" => ("--", "\"'", true),
            "json" | "css" | "scss" => ("/*", "\"", false),
            "html" | "xml" | "svg" => ("<!--", "\"", false),
            _ => return None,
        };
        Some(Self { comment, quotes, has_keywords })
    }

    /// The tokens cover the whole line, in order.
    pub fn tokens(self, line: &str) -> impl Iterator<Item = (Range<usize>, Token)> {
        let mut start = 0;
        std::iter::from_fn(move || {
            let (length, token) = self.first_token(&line[start..], start == 0)?;
            start += length;
            Some((start - length..start, token))
        })
    }

    fn first_token(self, rest: &str, starts_line: bool) -> Option<(usize, Token)> {
        let first = rest.chars().next()?;
        let has_blocks = matches!(self.comment, "//" | "/*");
        let is_in_word = |character: char| character.is_alphanumeric() || character == '_';
        Some(if has_blocks && rest.starts_with("/*") {
            (rest[2..].find("*/").map_or(rest.len(), |end| end + 4), Token::Comment)
        } else if rest.starts_with(self.comment)
            || (has_blocks
                && starts_line
                && ["* ", "*/"].iter().any(|star| rest.trim_start().starts_with(star)))
        {
            (rest.len(), Token::Comment)
        } else if self.quotes.contains(first) {
            let mut is_escaped = false;
            let closes = |character: char| {
                let closes = character == first && !is_escaped;
                is_escaped = character == '\\' && !is_escaped;
                closes
            };
            (rest[1..].find(closes).map_or(rest.len(), |end| end + 2), Token::Text)
        } else if is_in_word(first) {
            let word = rest.split(|character| !is_in_word(character)).next()?;
            let token = match first {
                '0'..='9' => Token::Number,
                _ if !self.has_keywords => Token::Plain,
                'A'..='Z' => Token::Type,
                _ if KEYWORDS.split(' ').any(|keyword| keyword == word) => Token::Keyword,
                _ => Token::Plain,
            };
            (word.len(), token)
        } else {
            (first.len_utf8(), Token::Plain)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comment_sign_in_a_string_starts_no_comment() {
        let line = r#"let é: Vec = f("a\"//", 42); /* x */ y // end"#;
        let tokens: Vec<_> = Language::of("src/a.RS")
            .unwrap()
            .tokens(line)
            .map(|(range, token)| (&line[range], token))
            .collect();
        assert_eq!(tokens.iter().map(|(text, _)| *text).collect::<String>(), line);
        let coloured: Vec<_> = tokens.into_iter().filter(|(_, token)| *token != Token::Plain).collect();
        let expected = [
            ("let", Token::Keyword),
            ("Vec", Token::Type),
            (r#""a\"//""#, Token::Text),
            ("42", Token::Number),
            ("/* x */", Token::Comment),
            ("// end", Token::Comment),
        ];
        assert_eq!(coloured, expected);
        assert!(Language::of("README.md").is_none());
    }
}
