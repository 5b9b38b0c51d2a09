//! One agent's fetched review, and the user's choices about it.

use std::collections::{BTreeSet, HashMap};

use bridgeview_api::Command;
use bridgeview_api::requests::{AddComment, Complete, MarkViewed, RollBack};
use bridgeview_api::review::{FileVersion, RollbackRequest};
use bridgeview_git::FileChange;
use bridgeview_store::review::{Since, Thread};
use bridgeview_store::{Agent, AgentId, Stage};
use jiff::Timestamp;

use super::diff::Diff;
use crate::features::diff::{Discardable, ListedFile, Request, Viewer};

pub const SCOPES: [(Option<Since>, &str); 3] =
    [(Some(Since::Review), "Since your review"), (Some(Since::Turn), "Last turn"), (None, "All changes")];

/// A value that changes whenever the agent's files or its review may have changed.
type DiffVersion = (Stage, Timestamp, Option<String>, u64);

#[derive(Default)]
pub struct Review {
    pub diff: Option<Diff>,
    pub failure: Option<String>,
    requested_version: Option<DiffVersion>,
    pub is_loading: bool,
    /// The diff has changed since the user opened it.
    pub has_changed: bool,
    /// The user has changed the files, so the next diff is no surprise.
    pub expects_change: bool,
    /// The fingerprint of the last diff that loaded. It outlasts a failed reload.
    fingerprint: Option<String>,
    /// A place in `SCOPES`.
    pub scope: usize,
    /// The marks that were sent and that no loaded diff has yet, by path and version.
    marks: HashMap<(String, String), bool>,
    pub included: BTreeSet<String>,
    /// The branch that the user has picked in place of the base.
    pub onto: Option<String>,
    /// What the user has picked in place of the project's `finish`.
    pub opens_pull_request: Option<bool>,
    /// A message that has not been shown yet.
    pub notice: Option<String>,
    pub viewer: Viewer,
}

impl Review {
    /// Returns whether the changes must be fetched now, and if so marks them as loading.
    pub fn begin_fetch(&mut self, agent: &Agent) -> bool {
        let has_files = agent.in_repository && agent.worktree.as_ref().is_none_or(|worktree| worktree.exists);
        let tried = agent.assessment.as_ref().map(|assessment| assessment.fingerprint.clone());
        let now = Some((agent.stage, agent.since, tried, agent.review_version));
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
        self.marks.clear();
    }

    pub fn take(&mut self, fetched: Result<Diff, String>) {
        self.is_loading = false;
        self.failure = fetched.as_ref().err().cloned();
        self.diff = fetched.ok();
        let Some(diff) = &self.diff else { return };
        self.marks.retain(|(path, version), is_viewed| {
            diff.file(path).is_some_and(|file| file.version == *version && file.viewed != *is_viewed)
        });
        let before = self.fingerprint.replace(diff.changes.fingerprint.clone());
        let is_different = before != self.fingerprint;
        let is_surprise = is_different && !std::mem::take(&mut self.expects_change);
        if is_surprise {
            self.has_changed = before.is_some();
            self.included.clear();
        }
        self.refresh();
        if is_surprise && !self.viewer.is_being_written_in() {
            self.viewer.go_to_unread(true);
        }
    }

    fn refresh(&mut self) {
        let Some(diff) = &self.diff else { return };
        let describe = |file: ListedFile| {
            let change = &file.diff.change;
            ListedFile {
                is_viewed: Some(self.is_viewed(change)),
                is_included: change.doubtful.then(|| self.included.contains(&change.path)),
                ..file
            }
        };
        let files = diff.list(SCOPES[self.scope].0, describe);
        self.viewer.set_files(files, diff.threads.clone());
    }

    pub fn set_scope(&mut self, scope: usize) {
        self.scope = scope % SCOPES.len();
        self.viewer.reset_folds(self.scope != 0);
        self.refresh();
        self.viewer.go_to_unread(true);
    }

    pub fn is_viewed(&self, file: &FileChange) -> bool {
        let mark = (!self.marks.is_empty())
            .then(|| self.marks.get(&(file.path.clone(), file.version.clone())))
            .flatten();
        mark.copied().unwrap_or(file.viewed)
    }

    pub fn files(&self) -> &[FileChange] {
        self.diff.as_ref().map_or(&[], |diff| &diff.changes.files)
    }

    pub fn unsent_comments(&self) -> usize {
        self.diff.iter().flat_map(|diff| &diff.threads).flat_map(Thread::unsent).count()
    }

    /// Shows a reply at once. The next diff has the thread's current place.
    pub fn take_thread(&mut self, new: Thread) {
        let Some(Diff { threads, .. }) = &mut self.diff else { return };
        match threads.iter_mut().find(|thread| thread.id == new.id) {
            Some(known) => {
                *known = Thread { anchor: known.anchor.clone(), code_changed: known.code_changed, ..new }
            }
            None => threads.push(new),
        }
        threads.retain(|thread| !thread.comments.is_empty());
        self.refresh();
    }

    /// Returns the command that carries out what the viewer has asked for, if it takes one.
    pub fn handle(&mut self, agent: &AgentId, request: Request) -> Option<Command> {
        let agent = agent.into();
        Some(match request {
            Request::ToggleViewed(path) => {
                let file = self.diff.as_ref()?.file(&path)?;
                let is_viewed = !self.is_viewed(file);
                if is_viewed
                    && SCOPES[self.scope].0 == Some(Since::Turn)
                    && self.diff.as_ref()?.partly_in_turn.contains(&path)
                {
                    self.set_scope(0);
                    self.viewer.go_to_mention(&path);
                    self.notice =
                        Some(format!("{path} has earlier changes that you have not viewed. Here they are"));
                    return None;
                }
                let version = file.version.clone();
                self.marks.insert((path.clone(), version.clone()), is_viewed);
                self.refresh();
                if is_viewed {
                    self.viewer.go_to_unread(false);
                }
                MarkViewed { agent, files: vec![FileVersion { path, version: Some(version) }], is_viewed }
                    .into()
            }
            Request::ToggleIncluded(path) => {
                if !self.included.remove(&path) {
                    self.notice = Some(format!("{path} will be committed as this agent’s"));
                    self.included.insert(path);
                }
                self.refresh();
                return None;
            }
            Request::Discard(Discardable { path, version, line, is_whole_change }) => {
                let file = FileVersion { path, version: Some(version) };
                let since = SCOPES[self.scope].0.filter(|_| !is_whole_change);
                RollBack { agent, target: RollbackRequest::Discard { file, since, line } }.into()
            }
            Request::Comment(anchor, text) => AddComment { agent, anchor, text, import_key: None }.into(),
            Request::Send(command) => *command,
        })
    }

    /// Builds a request that approves exactly the diff that is shown.
    pub fn approval(&self, agent: &Agent) -> Complete {
        let changes = self.diff.as_ref().map(|diff| &diff.changes);
        // In a shared checkout there are no branches to pick from.
        let offered = |branch: &&String| changes.is_some_and(|changes| changes.branches.contains(branch));
        Complete {
            agent: (&agent.id).into(),
            fingerprint: changes.map(|changes| changes.fingerprint.clone()),
            include: Some(self.included.iter().cloned().collect()),
            onto: self
                .onto
                .iter()
                .chain(changes.and_then(|changes| changes.base.as_ref()))
                .find(offered)
                .cloned(),
            deletes: Some(changes.map(|changes| changes.deletes.clone()).unwrap_or_default()),
            pull_request: self.opens_pull_request,
            ..Complete::default()
        }
    }

    /// Whether the user has viewed all of the work as it was checked, and has nothing left to say about it.
    pub fn is_ready_to_approve(&self, agent: &Agent) -> bool {
        let passed = agent.assessment.as_ref().filter(|trial| trial.passed != Some(false));
        passed.is_some_and(|trial| Some(&trial.fingerprint) == self.fingerprint.as_ref())
            && agent.failure().is_none()
            && self.unsent_comments() == 0
            && self.diff.as_ref().is_some_and(|diff| diff.history_files == 0)
            && !self.files().is_empty()
            && self.files().iter().all(|file| self.is_viewed(file) && !file.doubtful)
    }
}
