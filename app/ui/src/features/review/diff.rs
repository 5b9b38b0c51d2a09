//! An agent's changes in all their scopes, prepared off the window's thread.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bridgeview_api::review::ReviewPage;
use bridgeview_git::{Changes, Commit, FileChange, Scope};
use bridgeview_store::review::{Since, Thread, Turn};

use crate::features::diff::{FileDiff, ListedFile};

#[derive(Default)]
struct PreparedScope {
    whole: BTreeSet<String>,
    partial: Vec<Arc<FileDiff>>,
}

#[derive(Default)]
pub struct Diff {
    /// Its patches and its commits have been taken out.
    pub changes: Changes,
    files: Vec<Arc<FileDiff>>,
    /// The kept commits, each followed by the file versions that only it contains.
    commits: Vec<Arc<FileDiff>>,
    since_review: PreparedScope,
    last_turn: PreparedScope,
    /// The files of which the last turn's scope shows only a part of what is not viewed.
    pub partly_in_turn: BTreeSet<String>,
    /// How many file versions only the kept commits have. They cannot be marked as viewed.
    pub history_files: usize,
    pub threads: Vec<Thread>,
    pub turns: Vec<Turn>,
    pub message: String,
    pub undo: Option<String>,
}

fn prepare(file: FileChange) -> Arc<FileDiff> {
    FileDiff::new(file, "").into()
}

fn prepare_commit(Commit { id, message, files }: Commit) -> Vec<Arc<FileDiff>> {
    let heading =
        FileDiff::new(FileChange { path: format!("Commit {id:.7}"), ..FileChange::default() }, &message);
    let note = "A later commit replaces this version, and the history keeps it";
    let replaced = files
        .into_iter()
        .map(|file| FileDiff::new(FileChange { path: format!("{} in {id:.7}", file.path), ..file }, note));
    [heading].into_iter().chain(replaced).map(Arc::new).collect()
}

impl From<Changes> for Diff {
    fn from(mut changes: Changes) -> Self {
        let files = Vec::from_iter(std::mem::take(&mut changes.files).into_iter().map(prepare));
        changes.files = files.iter().map(|file| file.change.clone()).collect();
        let history_files = changes.history_files();
        let commits = std::mem::take(&mut changes.commits)
            .into_iter()
            .filter(|_| !files.is_empty() || history_files > 0)
            .flat_map(prepare_commit)
            .collect();
        let all = || PreparedScope {
            whole: changes.files.iter().map(|file| file.path.clone()).collect(),
            partial: Vec::new(),
        };
        Self {
            since_review: all(),
            last_turn: all(),
            changes,
            files,
            commits,
            history_files,
            ..Self::default()
        }
    }
}

impl From<ReviewPage> for Diff {
    fn from(ReviewPage { review, turns, message, undo }: ReviewPage) -> Self {
        let prepare = |file: FileChange| {
            let is_reverted = !review
                .changes
                .files
                .iter()
                .any(|whole| whole.path == file.path || whole.old_path.as_ref() == Some(&file.path));
            Arc::new(FileDiff::new(
                file,
                if is_reverted {
                    "This takes an earlier change back, so the merge leaves the file as it is"
                } else {
                    ""
                },
            ))
        };
        let scope = |Scope { whole, partial }| PreparedScope {
            whole,
            partial: partial.into_iter().map(prepare).collect(),
        };
        let paths = review.last_turn.partial.iter().map(|file| file.path.clone());
        let partly_in_turn = paths.filter(|path| review.turn_hides_changes(path)).collect();
        let since_review = scope(review.since_review);
        let last_turn = scope(review.last_turn);
        Self {
            since_review,
            last_turn,
            partly_in_turn,
            threads: review.threads,
            turns,
            message,
            undo,
            ..review.changes.into()
        }
    }
}

impl Diff {
    fn scope(&self, since: Since) -> &PreparedScope {
        match since {
            Since::Review => &self.since_review,
            Since::Turn => &self.last_turn,
        }
    }

    pub fn count(&self, since: Option<Since>) -> usize {
        since
            .map(|since| self.scope(since))
            .map_or(self.files.len(), |scope| scope.whole.len() + scope.partial.len())
    }

    /// Lists every file in each scope, so that none seems to be missing. `describe` is for the changed files.
    pub fn list(&self, since: Option<Since>, describe: impl Fn(ListedFile) -> ListedFile) -> Vec<ListedFile> {
        let mut files = BTreeMap::new();
        for diff in &self.files {
            let left_out =
                since.filter(|since| !self.scope(*since).whole.contains(&diff.change.path)).map(|since| {
                    match since {
                        Since::Review => "Unchanged since you viewed it",
                        Since::Turn => "Not changed in the last turn",
                    }
                });
            files.insert(&diff.change.path, ListedFile { left_out, ..ListedFile::plain(diff.clone()) });
        }
        let partial = since.iter().flat_map(|since| &self.scope(*since).partial);
        files.extend(partial.map(|diff| (&diff.change.path, ListedFile::plain(diff.clone()))));
        files.into_values().map(describe).chain(self.commits.iter().cloned().map(ListedFile::plain)).collect()
    }

    /// A partial scope may have a file that the work no longer changes.
    pub fn file(&self, path: &str) -> Option<&FileChange> {
        let all = self.files.iter().chain(&self.since_review.partial).chain(&self.last_turn.partial);
        all.map(|file| &file.change).find(|file| file.path == path)
    }
}
