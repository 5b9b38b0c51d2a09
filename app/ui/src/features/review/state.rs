//! One agent's fetched diff, and the user's comments and choices about it.

use std::collections::BTreeSet;

use bridgeview_api::requests::Complete;
use bridgeview_store::{Agent, Stage};
use jiff::Timestamp;

use super::diff::{Diff, Kind, count_rows};
use crate::scene::Anchor;

const MAX_QUOTE_CHARS: usize = 120;

/// A value that changes whenever the agent's files may have changed.
type DiffVersion = (Stage, Timestamp, Option<String>);

#[derive(Default)]
pub struct Review {
    pub diff: Option<Diff>,
    pub failure: Option<String>,
    requested_version: Option<DiffVersion>,
    pub is_loading: bool,
    /// The diff has changed since the user opened it.
    pub has_changed: bool,
    /// The fingerprint of the last diff that loaded. It outlasts a failed reload.
    fingerprint: Option<String>,
    pub cursor: usize,
    /// The cursor must be scrolled to the top, not merely into view.
    pub scrolls_to_top: bool,
    pub lines_per_page: usize,
    pub included: BTreeSet<String>,
    /// The branch that the user has picked in place of the base.
    pub onto: Option<String>,
    comments: Vec<(Anchor, String)>,
    pub(super) rows: Option<Rows>,
}

pub(super) struct Rows {
    pub columns: usize,
    /// The first row of each line, followed by the total number of rows.
    pub starts: Vec<usize>,
    pub comments: Vec<(usize, String)>,
}

impl Review {
    /// Returns whether the changes must be fetched now, and if so marks them as loading.
    pub fn begin_fetch(&mut self, agent: &Agent) -> bool {
        let has_files = agent.in_repository && agent.worktree.as_ref().is_none_or(|worktree| worktree.exists);
        let tried = agent.assessment.as_ref().map(|assessment| assessment.fingerprint.clone());
        let now = Some((agent.stage, agent.since, tried));
        let is_due = has_files
            && !self.is_loading
            && !agent.is_completing()
            && (agent.stage != Stage::Complete || agent.worktree.is_some())
            && self.requested_version != now;
        if is_due {
            self.requested_version = now;
            self.is_loading = true;
        }
        is_due
    }

    pub fn reload(&mut self) {
        self.requested_version = None;
    }

    pub fn take(&mut self, fetched: Result<Diff, String>) {
        self.is_loading = false;
        self.failure = fetched.as_ref().err().cloned();
        let diff = fetched.ok();
        if let Some(new) = diff.as_ref().filter(|new| self.fingerprint.as_ref() != Some(&new.fingerprint)) {
            self.has_changed = self.fingerprint.replace(new.fingerprint.clone()).is_some();
            self.cursor = 0;
            self.scrolls_to_top = true;
            self.included.clear();
        }
        self.diff = diff;
        self.rows = None;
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
            self.cursor = *start;
            self.scrolls_to_top = true;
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
        let quote = line.text.trim().chars().take(if is_code { MAX_QUOTE_CHARS } else { 0 }).collect();
        Some(Anchor { path: diff.files[line.file].path.clone(), old: line.old, new: line.new, quote })
    }

    /// A comment whose line is gone is shown under its file's name, or else under the first file's.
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

    /// Returns the first comment shown on the cursor's line, or else a new one.
    pub fn comment_at_cursor(&self) -> Option<(Anchor, String)> {
        let diff = self.diff.as_ref()?;
        let shown = self.comments().find(|(anchor, _)| self.line_of(diff, anchor) == self.cursor);
        shown.cloned().or_else(|| Some((self.anchor(self.cursor)?, String::new())))
    }

    /// An empty comment is treated as no comment.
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

    /// Removes all comments and returns them as one prompt.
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
        self.comments = Vec::new();
        self.rows = None;
        (!all.is_empty()).then(|| format!("Please address these review comments.\n\n{all}"))
    }

    pub fn clear_user_input(&mut self) {
        (self.comments, self.included, self.onto, self.rows) = Default::default();
    }

    /// Builds a request that approves exactly the diff that is shown.
    pub fn approval(&self, agent: &Agent) -> Complete {
        let diff = self.diff.as_ref();
        // In a shared checkout there are no branches to pick from.
        let offered = |branch: &String| diff.is_some_and(|diff| diff.branches.contains(branch));
        Complete {
            agent: (&agent.id).into(),
            fingerprint: diff.map(|diff| diff.fingerprint.clone()),
            include: Some(self.included.iter().cloned().collect()),
            onto: self
                .onto
                .iter()
                .chain(diff.and_then(|diff| diff.base.as_ref()))
                .find(|branch| offered(branch))
                .cloned(),
            deletes: Some(diff.map(|diff| diff.deletes.clone()).unwrap_or_default()),
            ..Complete::default()
        }
    }

    pub(super) fn lay_out(&mut self, columns: usize) {
        let Some(diff) =
            self.diff.as_ref().filter(|_| self.rows.as_ref().is_none_or(|rows| rows.columns != columns))
        else {
            return;
        };
        let placed = |(anchor, text): &(Anchor, String)| {
            let line = self.line_of(diff, anchor);
            let text = text.trim().replace('\n', " ");
            let is_orphaned = !self.anchor(line).is_some_and(|now| now.is_like(anchor));
            (line, if is_orphaned { format!("{}: {text}", anchor.place()) } else { text })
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
