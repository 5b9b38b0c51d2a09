//! One file's patch as a list of lines, with the gaps between its hunks.

use std::ops::Range;
use std::sync::OnceLock;

use bridgeview_git::{Change, FileChange, Hunk, is_image};
use bridgeview_store::text::as_command;

use super::words::changed_words;

/// How many lines one step shows at each end of a gap.
pub const EXPANSION: u32 = 20;
/// Git shows this many lines after a change, unless the file ends sooner.
const CONTEXT_LINES: usize = 3;
/// A small mark makes a change of line endings visible without cluttering a CRLF file.
pub const CARRIAGE_RETURN: &str = "¶";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Note,
    /// Lines that are not shown, starting at the line's numbers. At the file's end their count may be unknown.
    Gap(Option<u32>),
    Same,
    Added,
    Removed,
}

#[derive(Clone, Debug)]
pub struct DiffLine {
    pub kind: Kind,
    pub old: Option<u32>,
    pub new: Option<u32>,
    pub text: String,
    /// How many lines away the line is that replaces this one, or that it replaces.
    pub partner: Option<isize>,
    words: OnceLock<Vec<Range<usize>>>,
}

impl DiffLine {
    fn new(kind: Kind, old: Option<u32>, new: Option<u32>, text: String) -> Self {
        Self { kind, old, new, text, partner: None, words: OnceLock::new() }
    }

    pub fn is_change(&self) -> bool {
        matches!(self.kind, Kind::Added | Kind::Removed)
    }

    pub fn is_code(&self) -> bool {
        self.is_change() || self.kind == Kind::Same
    }
}

#[derive(Clone, Debug)]
pub struct FileDiff {
    /// Its patch has been taken out.
    pub change: FileChange,
    pub lines: Vec<DiffLine>,
}

pub fn expand_tabs(line: &str) -> String {
    line.replace('\t', "    ")
}

/// Describes a patch's line about a file's mode, unless that is a plain file's coming or going.
fn describe_mode(line: &str) -> Option<String> {
    let (side, mode) = line.split_once(" mode ")?;
    let kind = match mode {
        "100644" if side.ends_with("file") => return None,
        "100644" => "not executable",
        "100755" => "executable",
        "120000" => "a symbolic link",
        "160000" => "a submodule",
        _ => return None,
    };
    Some(format!("It {} {kind}", if side.starts_with("new") { "is" } else { "was" }))
}

impl FileDiff {
    pub fn new(mut change: FileChange, note: &str) -> Self {
        let patch = std::mem::take(&mut change.patch);
        let mut file = Self { change, lines: Vec::new() };
        note.lines().for_each(|line| file.push(Kind::Note, None, None, line));
        if file.change.binary && !file.is_image() {
            file.push(Kind::Note, None, None, "A binary file, or text over 16 MiB");
        }
        file.parse(&patch);
        file.pair_lines();
        file
    }

    pub fn is_image(&self) -> bool {
        is_image(&self.change.path)
    }

    /// A new or deleted file has nothing to put beside its lines.
    pub fn has_two_sides(&self) -> bool {
        matches!(self.change.change, Change::Modified | Change::Renamed)
    }

    fn push(&mut self, kind: Kind, old: Option<u32>, new: Option<u32>, text: &str) {
        let (text, ending) = text.strip_suffix('\r').map_or((text, ""), |text| (text, CARRIAGE_RETURN));
        self.lines.push(DiffLine::new(kind, old, new, as_command(&expand_tabs(text)).into_owned() + ending));
    }

    fn parse(&mut self, patch: &str) {
        let mut numbers = None;
        for line in patch.split('\n') {
            let next = |number: &mut u32| Some(std::mem::replace(number, *number + 1));
            let text = line.get(1..).unwrap_or_default();
            match (line.as_bytes().first(), &mut numbers) {
                (Some(b'@'), _) if let Some(Hunk { old, new }) = Hunk::parse(line) => {
                    let (old_end, new_end) =
                        numbers.replace((old.start + 1, new.start + 1)).unwrap_or((1, 1));
                    let heading = line.splitn(3, "@@").nth(2).unwrap_or_default().trim();
                    if let count @ 1.. = (new.start + 1).saturating_sub(new_end) {
                        self.push(Kind::Gap(Some(count)), Some(old_end), Some(new_end), heading);
                    }
                }
                (Some(b'+'), Some((_, new))) => self.push(Kind::Added, None, next(new), text),
                (Some(b'-'), Some((old, _))) => self.push(Kind::Removed, next(old), None, text),
                (Some(b' '), Some((old, new))) => self.push(Kind::Same, next(old), next(new), text),
                (Some(b'\\'), _) => {
                    let side = match self.lines.last().map(|last| last.kind) {
                        Some(Kind::Removed) => "old file",
                        Some(Kind::Added) => "new file",
                        _ => "file",
                    };
                    self.push(Kind::Note, None, None, &format!("No newline at the end of the {side}"))
                }
                _ if line.starts_with("diff ") => numbers = None,
                _ if let Some(note) = describe_mode(line) => self.push(Kind::Note, None, None, &note),
                _ => {}
            }
        }
        let context = self.lines.iter().rev().take_while(|line| line.kind == Kind::Same).count();
        if let Some((old, new)) = numbers.filter(|_| context >= CONTEXT_LINES) {
            self.push(Kind::Gap(None), Some(old), Some(new), "");
        }
    }

    /// Pairs each run of removed lines with the added lines that follow it.
    fn pair_lines(&mut self) {
        for run in self.lines.chunk_by_mut(|line, next| {
            line.is_change() && (next.kind == line.kind || next.kind == Kind::Added)
        }) {
            let removed = run.iter().take_while(|line| line.kind == Kind::Removed).count();
            for index in 0..removed.min(run.len() - removed) {
                run[index].partner = Some(removed as isize);
                run[index + removed].partner = Some(-(removed as isize));
            }
        }
    }

    pub fn changed_words(&self, index: usize) -> &[Range<usize>] {
        let line = &self.lines[index];
        let partner = line.partner.map(|distance| &self.lines[index.saturating_add_signed(distance)]);
        line.words.get_or_init(|| {
            partner.map(|partner| changed_words(&line.text, &partner.text)).unwrap_or_default()
        })
    }

    pub fn has_open_end(&self) -> bool {
        self.lines.last().is_some_and(|line| line.kind == Kind::Gap(None))
    }

    /// Sizes the last gap, once the number of lines in the new version is known.
    pub fn close_end(&mut self, line_count: usize) {
        if let Some(gap) = self.lines.pop_if(|line| line.kind == Kind::Gap(None)) {
            let count = (line_count as u32 + 1).saturating_sub(gap.new.unwrap_or_default());
            self.lines.extend((count > 0).then_some(DiffLine { kind: Kind::Gap(Some(count)), ..gap }));
        }
    }

    /// Shows more of the gap at this index. `text` is the file's new version.
    pub fn expand(&mut self, index: usize, text: &[String]) {
        let gap = self.lines[index].clone();
        let (Kind::Gap(Some(count)), Some(old), Some(new)) = (gap.kind, gap.old, gap.new) else { return };
        let above = if index > 0 { EXPANSION } else { 0 };
        let below = if index + 1 < self.lines.len() { EXPANSION } else { 0 };
        let hidden = if count > above + below + EXPANSION / 2 { above..count - below } else { count..count };
        let same = |offset: u32| {
            let line = text.get((new + offset - 1) as usize).cloned().unwrap_or_default();
            DiffLine::new(Kind::Same, Some(old + offset), Some(new + offset), line)
        };
        let rest = (!hidden.is_empty()).then(|| DiffLine {
            kind: Kind::Gap(Some(hidden.end - hidden.start)),
            old: Some(old + hidden.start),
            new: Some(new + hidden.start),
            ..gap
        });
        self.lines.splice(
            index..=index,
            (0..hidden.start).map(same).chain(rest).chain((hidden.end..count).map(same)),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(patch: &str) -> FileDiff {
        FileDiff::new(FileChange { patch: patch.into(), ..FileChange::default() }, "")
    }

    #[test]
    fn lines_keep_their_numbers_and_hide_nothing() {
        let file = parse(
            "diff --git a/a b/a\nold mode 100644\nnew mode 100755\n--- a/a\n+++ b/a\n\
            @@ -9,2 +9,2 @@ fn main\n keep\r\n--- dashes\n+++ \u{202e}plus\n\\ No newline at end of file\n",
        );
        let note = |text| (Kind::Note, None, None, text);
        let expected = [
            note("It was not executable"),
            note("It is executable"),
            (Kind::Gap(Some(8)), Some(1), Some(1), "fn main"),
            (Kind::Same, Some(9), Some(9), "keep¶"),
            (Kind::Removed, Some(10), None, "-- dashes"),
            (Kind::Added, None, Some(10), "++ <U+202E>plus"),
            note("No newline at the end of the new file"),
        ];
        assert_eq!(
            Vec::from_iter(file.lines.iter().map(|line| (line.kind, line.old, line.new, &*line.text))),
            expected
        );
    }

    #[test]
    fn expanding_every_gap_gives_the_whole_file() {
        let text = Vec::from_iter((1..=300).map(|number| number.to_string()));
        let mut file = parse("@@ -70,0 +71 @@\n+71\n@@ -199,4 +200,4 @@\n-old\n+200\n 201\n 202\n 203\n");
        file.close_end(text.len());
        while let Some(gap) = file.lines.iter().position(|line| matches!(line.kind, Kind::Gap(_))) {
            file.expand(gap, &text);
        }
        assert_eq!(
            Vec::from_iter(file.lines.iter().filter(|line| line.new.is_some()).map(|line| line.text.clone())),
            text
        );
        assert_eq!(Vec::from_iter(file.lines.iter().filter_map(|line| line.old)), Vec::from_iter(1..=299));
    }
}
