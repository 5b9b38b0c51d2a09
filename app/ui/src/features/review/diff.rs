//! An agent's changes as one list of lines, and how those wrap into rows.

use std::ops::Range;

use bridgeview_git::{Change, Changes, Commit, FileChange};
use bridgeview_store::text::visible;
use unicode_width::UnicodeWidthChar;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    File,
    /// A hunk header, or a note from git about the file.
    Note,
    Same,
    Added,
    Removed,
}

#[derive(Debug, PartialEq)]
pub struct DiffLine {
    pub kind: Kind,
    pub file: usize,
    pub old: Option<u32>,
    pub new: Option<u32>,
    pub text: String,
}

#[derive(Default)]
pub struct Diff {
    pub fingerprint: String,
    /// The files, without their patches. The changed files come first. The kept commits follow, each with the
    /// file versions that only it contains.
    pub files: Vec<FileChange>,
    merged_count: usize,
    pub base: Option<String>,
    pub branches: Vec<String>,
    pub opens_pull_request: bool,
    pub deletes: Vec<String>,
    pub left_out: Vec<String>,
    /// Where each file begins among the lines.
    pub starts: Vec<usize>,
    pub lines: Vec<DiffLine>,
}

impl From<Changes> for Diff {
    fn from(changes: Changes) -> Self {
        let Changes {
            fingerprint,
            files,
            commits,
            base,
            branches,
            opens_pull_request,
            deletes,
            left_out,
            ..
        } = changes;
        let merged_count = files.len();
        let mut diff = Self {
            fingerprint,
            merged_count,
            base,
            branches,
            opens_pull_request,
            deletes,
            left_out,
            ..Self::default()
        };
        files.into_iter().for_each(|file| diff.add(file, ""));
        for Commit { id, message, files } in commits.into_iter().filter(|_| merged_count > 0) {
            diff.add(FileChange { path: format!("Commit {id:.7}"), ..FileChange::default() }, &message);
            for file in files {
                let note = "A later commit replaces this version, and the history keeps it";
                diff.add(FileChange { path: format!("{} in {id:.7}", file.path), ..file }, note);
            }
        }
        diff
    }
}

impl Diff {
    /// The files that the merge changes.
    pub fn merged_files(&self) -> &[FileChange] {
        &self.files[..self.merged_count]
    }

    fn add(&mut self, mut change: FileChange, note: &str) {
        let file = self.files.len();
        let patch = std::mem::take(&mut change.patch);
        self.starts.push(self.lines.len());
        let mut push = |kind: Kind, old: Option<u32>, new: Option<u32>, text: &str| {
            let text = visible(text).replace('\t', "    ").replace('\n', "<U+000A>");
            self.lines.push(DiffLine { kind, file, old, new, text })
        };
        let title = match (&change.old_path, change.change) {
            (Some(old), _) => format!("{old} → {}", change.path),
            (_, Change::Added) => format!("{} (new)", change.path),
            (_, Change::Deleted) => format!("{} (deleted)", change.path),
            _ => change.path.clone(),
        };
        push(Kind::File, None, None, &title);
        note.lines().for_each(|line| push(Kind::Note, None, None, line));
        if change.binary {
            push(Kind::Note, None, None, "A binary file, or text over 16 MiB");
        }
        let mut numbers = None;
        for line in patch.split('\n') {
            let next = |number: &mut u32| Some(std::mem::replace(number, *number + 1));
            // A small mark makes a change of line endings visible without cluttering a CRLF file.
            let text = line.get(1..).unwrap_or_default();
            let text = text.strip_suffix('\r').map_or(text.into(), |text| format!("{text}¶"));
            match (line.as_bytes().first(), &mut numbers) {
                (Some(b'@'), _) => {
                    numbers = Some((first_number(line, " -"), first_number(line, " +")));
                    push(Kind::Note, None, None, line.trim_end());
                }
                (Some(b'+'), Some((_, new))) => push(Kind::Added, None, next(new), &text),
                (Some(b'-'), Some((old, _))) => push(Kind::Removed, next(old), None, &text),
                (Some(b' '), Some((old, new))) => push(Kind::Same, next(old), next(new), &text),
                (Some(b'\\'), _) => push(Kind::Note, None, None, text.trim()),
                _ => {
                    numbers.take_if(|_| line.starts_with("diff "));
                    if line.contains(" mode ")
                        && !line.starts_with("diff ")
                        && !line.ends_with("file mode 100644")
                    {
                        push(Kind::Note, None, None, line);
                    }
                }
            }
        }
        self.files.push(change);
    }
}

fn first_number(head: &str, after: &str) -> u32 {
    let digits = head.split_once(after).and_then(|(_, rest)| rest.split([',', ' ']).next());
    digits.and_then(|digits| digits.parse().ok()).unwrap_or(1)
}

/// Returns the byte range of each wrapped row. Long lines wrap so that no part of them is hidden.
pub fn wrap(text: &str, columns: usize) -> impl Iterator<Item = Range<usize>> {
    let mut next = Some(0);
    std::iter::from_fn(move || {
        let start = next?;
        let mut used = 0;
        let overflows = |character: char| {
            used += character.width().unwrap_or(1);
            used > columns.max(2)
        };
        let rest = &text[start..];
        let after_a_space = |length: usize| {
            rest[..length].rfind(' ').map(|space| space + 1).filter(|end| *end > length / 2).unwrap_or(length)
        };
        next = rest.find(overflows).map(|length| start + after_a_space(length));
        Some(start..next.unwrap_or(text.len()))
    })
}

pub fn count_rows(text: &str, columns: usize) -> usize {
    if text.len() <= columns { 1 } else { wrap(text, columns).count() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_keep_their_numbers_and_hide_nothing() {
        let patch = "diff --git a/a b/a\nold mode 100644\nnew mode 100755\n--- a/a\n+++ b/a\n\
            @@ -7,2 +9,2 @@ fn main\n keep\r\n--- dashes\n+++ \u{202e}plus\n\\ No newline at end of file\n";
        let mut changes = Changes::default();
        changes.files.push(FileChange { path: "a".into(), patch: patch.into(), ..FileChange::default() });
        let diff = Diff::from(changes);
        let lines: Vec<_> =
            diff.lines.iter().map(|line| (line.kind, line.old, line.new, &*line.text)).collect();
        let note = |text| (Kind::Note, None, None, text);
        let expected = [
            (Kind::File, None, None, "a"),
            note("old mode 100644"),
            note("new mode 100755"),
            note("@@ -7,2 +9,2 @@ fn main"),
            (Kind::Same, Some(7), Some(9), "keep¶"),
            (Kind::Removed, Some(8), None, "-- dashes"),
            (Kind::Added, None, Some(10), "++ <U+202E>plus"),
            note("No newline at end of file"),
        ];
        assert_eq!(lines, expected);
    }

    #[test]
    fn rows_cover_the_line_and_wide_characters_count_twice() {
        let rows = |text: &'static str| wrap(text, 4).map(|range| &text[range]).collect::<Vec<_>>();
        assert_eq!(
            [rows(""), rows("abcd"), rows("abcde"), rows("a日本語"), rows("ab cde")],
            [vec![""], vec!["abcd"], vec!["abcd", "e"], vec!["a日", "本語"], vec!["ab ", "cde"]]
        );
    }
}
