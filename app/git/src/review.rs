//! An agent's changes in three scopes: all of them, those that the user has not viewed, and the last turn's.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;
use bridgeview_store::review::{Entry, PathChange, Revision, ShownFile, Since, Thread};
use bridgeview_store::text::digest;
use serde::{Deserialize, Serialize};

use crate::agent_checkout::Work;
use crate::changes::separate_parts;
use crate::diff::Diff;
use crate::repo::Repo;
use crate::{AgentCheckout, Changes, Env, FileChange, anchors, file_kinds};

/// A part of the changes. It repeats no patch, because those can be large.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scope {
    /// The paths whose whole change is in the scope.
    pub whole: BTreeSet<String>,
    /// The files whose diff in this scope differs from their whole change, or that have none.
    pub partial: Vec<FileChange>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Review {
    pub changes: Changes,
    pub since_review: Scope,
    pub last_turn: Scope,
    pub threads: Vec<Thread>,
}

/// What the store has about a review.
#[derive(Clone, Default)]
pub struct ReviewState {
    pub viewed: Vec<PathChange>,
    /// None stands for the start of the work.
    pub turn_start: Option<Revision>,
    pub threads: Vec<Thread>,
}

impl Scope {
    fn of_all<'a>(files: impl IntoIterator<Item = &'a FileChange>) -> Self {
        Self { whole: files.into_iter().map(|file| file.path.clone()).collect(), partial: Vec::new() }
    }

    /// Nested repositories are in no tree, so `has_nested` says which of their files are in the scope.
    fn between(
        work: &Work,
        start: &str,
        all: &[FileChange],
        has_nested: impl Fn(&FileChange) -> bool,
    ) -> Result<Self> {
        let mut scope = Self::of_all(
            all.iter().filter(
                |file| {
                    if file.is_nested() { has_nested(file) } else { start == work.fork.tree }
                },
            ),
        );
        if start == work.fork.tree {
            return Ok(scope);
        }
        let by_path = BTreeMap::from_iter(all.iter().map(|file| (&file.path, file)));
        for file in
            Diff::between(work.repo(), start, &work.tree, Path::new(""), work.doubtful.is_empty())?.files
        {
            match by_path.get(&file.path) {
                Some(whole) if whole.patch == file.patch => _ = scope.whole.insert(file.path),
                _ => scope
                    .partial
                    .push(FileChange { doubtful: work.doubtful.contains(&file.exact_path), ..file }),
            }
        }
        Ok(scope)
    }

    pub fn has(&self, path: &str) -> bool {
        self.whole.contains(path) || self.partial.iter().any(|file| file.path == path)
    }
}

impl FileChange {
    fn is_nested(&self) -> bool {
        self.path_changes.iter().any(|change| change.is_nested)
    }
}

impl Review {
    pub fn scope(&self, since: Since) -> &Scope {
        match since {
            Since::Review => &self.since_review,
            Since::Turn => &self.last_turn,
        }
    }

    /// The fingerprint stays that of all the changes.
    pub fn into_changes(self, since: Option<Since>) -> Changes {
        let Some(Scope { whole, partial }) = since.map(|since| self.scope(since).clone()) else {
            return self.changes;
        };
        let mut changes = self.changes;
        changes.files.retain(|file| whole.contains(&file.path));
        changes.files.extend(partial);
        changes.files.sort_by(|one, other| one.path.cmp(&other.path));
        changes
    }

    /// Whether the file has changes that are not viewed and that are older than the last turn.
    pub fn turn_hides_changes(&self, path: &str) -> bool {
        let start = |scope: &Scope| {
            scope.partial.iter().find(|file| file.path == path).map(|file| file.old_blob.clone())
        };
        let is_covered = self.last_turn.whole.contains(path)
            || start(&self.last_turn).is_some_and(|turn| Some(turn) == start(&self.since_review));
        self.since_review.has(path) && !is_covered
    }

    fn files(&self) -> impl Iterator<Item = &FileChange> {
        self.changes.files.iter().chain(&self.since_review.partial).chain(&self.last_turn.partial)
    }

    /// What marking each file as viewed would record.
    pub fn shown_files(&self, since: Option<Since>) -> Vec<ShownFile> {
        let whole = self.changes.files.iter().flat_map(|file| &file.path_changes);
        let whole = BTreeMap::from_iter(whole.map(|change| (&change.path, change)));
        let mut shown = BTreeMap::<&String, BTreeMap<&OsString, PathChange>>::new();
        for file in self.files() {
            shown.entry(&file.path).or_default().extend(file.path_changes.iter().map(|change| {
                let unchanged = || PathChange { old: change.new.clone(), ..change.clone() };
                (&change.path, whole.get(&change.path).map_or_else(unchanged, |whole| (*whole).clone()))
            }));
        }
        let all = Scope::of_all(&self.changes.files);
        let describe = |(path, changes): (&String, BTreeMap<_, PathChange>)| {
            let changes = Vec::from_iter(changes.into_values());
            let entries = changes.iter().filter(|change| change.old != change.new);
            let records =
                entries.flat_map(|it| [&it.old, &it.new].map(|entry| entry.record(it.path.as_ref())));
            ShownFile {
                path: path.clone(),
                version: format!("{:.16}", digest(&Vec::from_iter(records).join(&0))),
                changes,
                has_hidden_changes: since == Some(Since::Turn) && self.turn_hides_changes(path),
                is_in_scope: since.map_or(&all, |since| self.scope(since)).has(path),
            }
        };
        shown.into_iter().map(describe).collect()
    }

    fn describe_files(&mut self, repo: &Repo) -> Result<()> {
        let versions =
            BTreeMap::from_iter(self.shown_files(None).into_iter().map(|file| (file.path, file.version)));
        let generated = file_kinds::generated_paths(repo, &self.changes.files)?;
        let mut unviewed = self.since_review.whole.clone();
        for file in &self.since_review.partial {
            unviewed.extend(file.old_path.iter().chain([&file.path]).cloned());
        }
        let Self { changes, since_review, last_turn, .. } = self;
        for file in changes.files.iter_mut().chain(&mut since_review.partial).chain(&mut last_turn.partial) {
            file.version.clone_from(&versions[&file.path]);
            file.generated = generated.contains(&file.path);
            file.viewed = !file.old_path.iter().chain([&file.path]).any(|path| unviewed.contains(path));
        }
        Ok(())
    }
}

/// The fork with the viewed changes applied. If the base has changed the same lines since, the file's whole
/// change counts as not viewed, because the agent has had to choose between the two.
fn viewed_tree(repo: &Repo, fork: &str, viewed: &[PathChange]) -> Result<String> {
    let side = |entry: fn(&PathChange) -> &Entry| {
        let in_tree = viewed.iter().filter(|change| !change.is_nested);
        repo.edit_tree(fork, in_tree.map(|change| (Path::new(&change.path), entry(change))))
    };
    let revision = Revision { fork: side(|change| &change.old)?, tree: side(|change| &change.new)? };
    Ok(repo.rebase(&revision, fork)?.tree)
}

impl AgentCheckout {
    pub fn review(&self, state: ReviewState, env: &Env) -> Result<Review> {
        if self.top.is_none() {
            return Ok(Review { changes: self.changes(env)?, threads: state.threads, ..Review::default() });
        }
        let work = self.work_with_kept_objects(env)?;
        let changes = self.describe(&work)?;
        let repo = work.repo();
        let all = &changes.files;

        // If an earlier tree cannot be read any more, the scope shows too much and hides nothing.
        let or_all = |scope: Result<Scope>| scope.unwrap_or_else(|_| Scope::of_all(all));
        let is_unviewed =
            |file: &FileChange| file.path_changes.iter().any(|change| !state.viewed.contains(change));
        let since_review = or_all(
            viewed_tree(repo, &work.fork.tree, &state.viewed)
                .and_then(|start| Scope::between(&work, &start, all, is_unviewed)),
        );
        let mut last_turn = match &state.turn_start {
            Some(start) => or_all(
                repo.rebase(start, &work.fork.tree)
                    .and_then(|start| Scope::between(&work, &start.tree, all, |_| true)),
            ),
            None => Scope::of_all(all),
        };
        last_turn.partial.retain(|file| !file.doubtful);
        all.iter().filter(|file| file.doubtful).for_each(|file| _ = last_turn.whole.remove(&file.path));

        let threads = state.threads.into_iter().map(|thread| anchors::follow(&work, all, thread)).collect();
        let mut review = Review { changes, since_review, last_turn, threads };
        review.describe_files(repo)?;
        self.keep_blobs(&work, &review)?;
        Ok(review)
    }

    /// Viewed marks, comments and the window's requests for whole files all refer to these later.
    fn keep_blobs(&self, work: &Work, review: &Review) -> Result<()> {
        let blobs = |file: &FileChange| [file.old_blob.clone(), file.new_blob.clone()].into_iter().flatten();
        for (part, _) in separate_parts(work) {
            let revision = Revision { fork: part.start.clone(), tree: part.tree.clone() };
            // A nested repository may use another hash function. Its files then only lack their context.
            let _ = self.keep_revision(&part.repo, &revision);
        }
        self.keep(work.repo(), review.files().filter(|file| !file.is_nested()).flat_map(blobs))
    }

    /// Reads one version of a file in a diff, also after the worktree has been removed.
    pub fn file_contents(&self, path: &str, blob: &str, env: &Env) -> Result<Vec<u8>> {
        let repo = self.repo(env).unwrap_or_else(|_| self.user_repo(env));
        file_kinds::readable_blob(&self.with_kept_objects(&repo), path, blob)
    }
}
