//! What has been read of one agent's work, and what the user has to say about it.

use std::collections::BTreeSet;

use bridgeview_fleet::protocol::Approval;
use bridgeview_store::{Agent, Stage};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::diff::{Diff, Kind, count_rows};

/// A line by what it says, so that a comment outlives a reload.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Anchor {
    path: String,
    old: Option<u32>,
    new: Option<u32>,
    quote: String,
}

impl Anchor {
    /// The same text on the same side, wherever it has moved in its file.
    fn is_like(&self, other: &Self) -> bool {
        (&self.path, &self.quote, self.new.is_some()) == (&other.path, &other.quote, other.new.is_some())
    }

    pub fn place(&self) -> String {
        match (self.old, self.new) {
            (_, Some(line)) => format!("{}:{line}", self.path),
            (Some(line), None) => format!("{}, removed line {line}", self.path),
            (None, None) => self.path.clone(),
        }
    }
}

const LONGEST_QUOTE: usize = 120;

/// Changes whenever the agent's files may have.
type Moment = (Stage, Timestamp, Option<String>);

#[derive(Default)]
pub struct Review {
    pub diff: Option<Diff>,
    pub failure: Option<String>,
    asked_at: Option<Moment>,
    pub is_loading: bool,
    /// It has changed under the reader.
    pub is_renewed: bool,
    pub cursor: usize,
    /// The cursor is to come to the top, and not merely into sight.
    pub jumps: bool,
    pub lines_a_page: usize,
    pub included: BTreeSet<String>,
    /// The branch that the user has picked in place of the base.
    pub onto: Option<String>,
    comments: Vec<(Anchor, String)>,
    pub(super) rows: Option<Rows>,
}

pub(super) struct Rows {
    pub columns: usize,
    /// The first row of each line, and then the count of all.
    pub starts: Vec<usize>,
    pub comments: Vec<(usize, String)>,
}

impl Review {
    /// Returns whether the changes must be fetched now.
    pub fn falls_due(&mut self, agent: &Agent) -> bool {
        let has_files = agent.in_repository && agent.worktree.as_ref().is_none_or(|worktree| worktree.exists);
        let tried = agent.assessment.as_ref().map(|assessment| assessment.fingerprint.clone());
        let now = Some((agent.stage, agent.since, tried));
        let is_due = has_files
            && !self.is_loading
            && !agent.is_completing()
            && (agent.stage != Stage::Complete || agent.worktree.is_some())
            && self.asked_at != now;
        if is_due {
            (self.asked_at, self.is_loading) = (now, true);
        }
        is_due
    }

    pub fn reload(&mut self) {
        self.asked_at = None;
    }

    pub fn take(&mut self, fetched: Result<Diff, String>) {
        (self.is_loading, self.failure) = (false, fetched.as_ref().err().cloned());
        let fingerprint = |diff: &Option<Diff>| diff.as_ref().map(|diff| diff.fingerprint.clone());
        let diff = fetched.ok();
        if fingerprint(&diff) != fingerprint(&self.diff) {
            (self.is_renewed, self.cursor, self.jumps) = (self.diff.is_some(), 0, true);
            self.included.clear();
        }
        (self.diff, self.rows) = (diff, None);
    }

    pub fn step(&mut self, lines: isize) {
        let last = self.diff.as_ref().map_or(0, |diff| diff.lines.len().saturating_sub(1));
        self.cursor = self.cursor.saturating_add_signed(lines).min(last);
    }

    pub fn file(&self) -> Option<usize> {
        Some(self.diff.as_ref()?.lines.get(self.cursor)?.file)
    }

    pub fn go_to_file(&mut self, file: usize) {
        if let Some(start) = self.diff.as_ref().and_then(|diff| diff.starts.get(file)) {
            (self.cursor, self.jumps) = (*start, true);
        }
    }

    /// Returns whether the file was a doubtful one.
    pub fn toggle(&mut self, file: usize) -> bool {
        let Some(file) = self.diff.as_ref().map(|diff| &diff.files[file]).filter(|file| file.doubtful) else {
            return false;
        };
        if !self.included.remove(&file.path) {
            self.included.insert(file.path.clone());
        }
        true
    }

    fn anchor(&self, line: usize) -> Option<Anchor> {
        let diff = self.diff.as_ref()?;
        let line = diff.lines.get(line)?;
        let is_code = !matches!(line.kind, Kind::File | Kind::Note);
        let quote = line.text.trim().chars().take(if is_code { LONGEST_QUOTE } else { 0 }).collect();
        Some(Anchor { path: diff.files[line.file].path.clone(), old: line.old, new: line.new, quote })
    }

    /// One whose line has gone stands under the name of its file, or else of the first.
    fn line_of(&self, diff: &Diff, anchor: &Anchor) -> usize {
        let Some(file) = diff.files.iter().position(|file| file.path == anchor.path) else { return 0 };
        let is_it = |line: &usize| {
            (diff.lines[*line].old, diff.lines[*line].new) == (anchor.old, anchor.new)
                && self.anchor(*line).as_ref() == Some(anchor)
        };
        let lines = diff.starts[file]..diff.starts.get(file + 1).copied().unwrap_or(diff.lines.len());
        let moved = || {
            let alike = lines.clone().filter(|line| {
                !anchor.quote.is_empty() && self.anchor(*line).is_some_and(|now| now.is_like(anchor))
            });
            alike.min_by_key(|line| diff.lines[*line].new.unwrap_or(0).abs_diff(anchor.new.unwrap_or(0)))
        };
        lines.clone().find(is_it).or_else(moved).unwrap_or(lines.start)
    }

    /// The first that shows there, or else a new one.
    pub fn comment_at_cursor(&self) -> Option<(Anchor, String)> {
        let diff = self.diff.as_ref()?;
        let shown = self.comments().find(|(anchor, _)| self.line_of(diff, anchor) == self.cursor);
        shown.cloned().or_else(|| Some((self.anchor(self.cursor)?, String::new())))
    }

    /// An empty one counts as none.
    pub fn comment_on(&mut self, anchor: &Anchor) -> &mut String {
        self.rows = None;
        let place = self.comments.iter().position(|(other, _)| other == anchor).unwrap_or_else(|| {
            self.comments.push((anchor.clone(), String::new()));
            self.comments.len() - 1
        });
        &mut self.comments[place].1
    }

    pub fn comments(&self) -> impl Iterator<Item = &(Anchor, String)> {
        self.comments.iter().filter(|(_, text)| !text.trim().is_empty())
    }

    /// All comments as one prompt.
    pub fn take_comments(&mut self) -> Option<String> {
        let place_now = |anchor: &Anchor| {
            let now = self.diff.as_ref().and_then(|diff| self.anchor(self.line_of(diff, anchor)));
            now.as_ref().filter(|now| now.is_like(anchor)).unwrap_or(anchor).place()
        };
        let each = self.comments().map(|(anchor, text)| match &*anchor.quote {
            "" => format!("{}\n{}", anchor.place(), text.trim()),
            quote => format!("{}\n> {quote}\n{}", place_now(anchor), text.trim()),
        });
        let all = each.collect::<Vec<_>>().join("\n\n");
        (self.comments, self.rows) = (Vec::new(), None);
        (!all.is_empty()).then(|| format!("Please address these review comments.\n\n{all}"))
    }

    pub fn forget_marks(&mut self) {
        (self.comments, self.included, self.onto, self.rows) = Default::default();
    }

    /// Of just what is shown.
    pub fn approval(&self, agent: &Agent) -> Approval {
        let diff = self.diff.as_ref();
        // In a shared checkout there are no branches to pick from.
        let offered = |branch: &String| diff.is_some_and(|diff| diff.branches.contains(branch));
        Approval {
            agent: agent.id.clone(),
            fingerprint: diff.map(|diff| diff.fingerprint.clone()),
            include: Some(self.included.iter().cloned().collect()),
            onto: self
                .onto
                .iter()
                .chain(diff.and_then(|diff| diff.base.as_ref()))
                .find(|branch| offered(branch))
                .cloned(),
            deletes: Some(diff.map(|diff| diff.deletes.clone()).unwrap_or_default()),
            ..Approval::default()
        }
    }

    pub(super) fn lay_out(&mut self, columns: usize) {
        let Some(diff) =
            self.diff.as_ref().filter(|_| self.rows.as_ref().is_none_or(|rows| rows.columns != columns))
        else {
            return;
        };
        let placed = |(anchor, text): &(Anchor, String)| {
            let (line, text) = (self.line_of(diff, anchor), text.trim().replace('\n', " "));
            let has_strayed = !self.anchor(line).is_some_and(|now| now.is_like(anchor));
            (line, if has_strayed { format!("{}: {text}", anchor.place()) } else { text })
        };
        let comments: Vec<_> = self.comments().map(placed).collect();
        let mut heights: Vec<_> =
            diff.lines.iter().map(|line| count_rows(&line.text, columns)).chain([0]).collect();
        comments.iter().for_each(|(line, text)| heights[*line] += count_rows(text, columns));
        let starts =
            heights.into_iter().scan(0, |row, height| Some(std::mem::replace(row, *row + height))).collect();
        self.rows = Some(Rows { columns, starts, comments });
    }
}
