//! Removes a worktree once everything in it is merged or saved.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bridgeview_store::{AgentId, Candidate, Worktree};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::agent_checkout::Work;
use crate::base::{Fork, find_base};
use crate::files::{self, display, listed};
use crate::ignored::Ignored;
use crate::leftover_processes::end_leftover_processes;
use crate::repo::{Repo, branch_ref};
use crate::snapshot::Snapshot;
use crate::trash::{TRASH_RETENTION_DAYS, TrashEntry};
use crate::worktree::{DEFAULT_BRANCH_PREFIX, RECOVERY_SUBJECT, delete_branch, unregister};
use crate::{AgentCheckout, Env};

/// What would be saved or deleted if a worktree were removed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RemovalPreview {
    pub agent: String,
    pub agent_id: AgentId,
    #[serde(flatten)]
    pub worktree: Worktree,
    /// The worktree's agent is live, or still has a task.
    pub in_use: bool,
    /// The files and commits that the base branch does not have. The recovery ref keeps them.
    pub files: Vec<String>,
    pub commits: Vec<String>,
    /// The trash keeps these, except for the ignored folders that are also in `deletes`.
    pub ignored: Vec<String>,
    pub repositories: Vec<String>,
    pub deletes: Vec<String>,
    /// Sentences that describe the removal, once it is done.
    pub notes: Vec<String>,
}

impl RemovalPreview {
    fn is_merged(&self) -> bool {
        self.files.is_empty() && self.commits.is_empty() && self.repositories.is_empty()
    }

    pub fn is_safe_to_remove(&self) -> bool {
        self.is_merged() && !self.in_use
    }

    pub fn status_label(&self) -> &'static str {
        if self.in_use {
            "in use"
        } else if self.is_merged() {
            "merged"
        } else {
            "not merged"
        }
    }

    pub fn lines(&self) -> Vec<String> {
        let kept = Vec::from_iter(self.ignored.iter().filter(|path| !self.deletes.contains(path)).cloned());
        let lists = [
            // This comes first, since a long list would hide the one thing that cannot be undone.
            ("Ignored, deleted for good".into(), &self.deletes),
            ("Unmerged file".into(), &self.files),
            ("Unmerged commit".into(), &self.commits),
            (format!("Ignored, kept for {TRASH_RETENTION_DAYS} days"), &kept),
            (format!("A repository of its own, kept for {TRASH_RETENTION_DAYS} days"), &self.repositories),
        ];
        lists
            .iter()
            .flat_map(|(kind, list)| list.iter().map(move |entry| format!("{kind}: {entry}")))
            .collect()
    }
}

impl AgentCheckout {
    fn own_worktree(&self) -> Result<Worktree> {
        self.worktree.clone().context("it has no worktree")
    }

    /// None if the worktree's folder was deleted by hand.
    fn work_if_present(&self, env: &Env) -> Result<Option<Work>> {
        Path::new(&self.own_worktree()?.path).exists().then(|| self.work(env)).transpose()
    }

    /// Fills in the lists of `preview`.
    pub fn preview_removal(&self, mut preview: RemovalPreview, env: &Env) -> Result<RemovalPreview> {
        let repo = self.user_repo(env);
        let worktree = self.own_worktree()?;
        let base = find_base(&repo, &worktree)?;
        let mut heads = Vec::from_iter(repo.find_branch(&worktree.branch)?);
        let (fork, tree) = match (self.work_if_present(env)?, heads.first()) {
            (Some(work), _) => {
                let ignored = Ignored::classify(&work.snapshot, &repo.path);
                preview.ignored = ignored.saved.iter().chain(&ignored.large).map(display).collect();
                preview.deletes = ignored.large.iter().map(display).collect();
                preview.repositories = unsaved_within(&work).iter().map(display).collect();
                heads.extend(work.head);
                (work.fork, work.tree)
            }
            (None, Some(tip)) => (Fork::find(&repo, &worktree, base.as_deref(), tip)?, repo.tree_of(tip)?),
            (None, None) => return Ok(preview),
        };
        // Compare by content, because a squash leaves no commit in common.
        let base = base.map(|base| branch_ref(&base));
        let base_tree = base.as_ref().map_or(Ok(fork.tree.clone()), |base| repo.tree_of(base))?;
        let merged = repo.merge_trees(&fork.tree, &base_tree, &tree)?;
        if merged.tree != base_tree || !merged.conflicts.is_empty() {
            preview.files =
                repo.compare(&fork.tree, &tree)?.iter().map(|change| display(&change.path)).collect();
            let log = repo.git(&["log", "--no-show-signature", "--format=%h %s"]).args(heads);
            preview.commits = log.arg("--not").args(fork.commits).args(base).arg("--").lines()?;
        }
        Ok(preview)
    }

    /// Removes the worktree even if it has unmerged work, and keeps its last state under a recovery ref.
    /// `deletes` names the large folders that may be permanently deleted. Returns sentences that say what
    /// else was done.
    pub fn remove_worktree(&mut self, deletes: &[String], env: &Env) -> Result<Vec<String>> {
        let mut notes = self.end_processes(env)?;
        let work = self.work_if_present(env)?;
        self.save_for_recovery(work.as_ref(), env)?;
        notes.extend(self.tear_down(env));
        notes.extend(self.move_to_trash(work.as_ref(), deletes, env)?);
        Ok(notes)
    }

    /// Removes the worktree only if its files are exactly those that were merged as `candidate`.
    pub(crate) fn remove_merged(
        &mut self,
        candidate: Option<&Candidate>,
        deletes: &[String],
        env: &Env,
    ) -> Result<Vec<String>> {
        let Some(worktree) = self.worktree.clone().filter(|worktree| worktree.exists) else {
            return Ok(Vec::new());
        };
        if !Path::new(&worktree.path).exists() {
            return Ok(Vec::from_iter(self.move_to_trash(None, deletes, env)?));
        }
        ensure!(!self.has_other_panes, "another pane is open in it");
        let mut notes = self.end_processes(env)?;
        let mut remove = || {
            let work = match candidate {
                Some(Candidate { own, .. }) => self.work_since(own, env)?,
                None => self.work(env)?,
            };
            let unsaved = listed(unsaved_within(&work));
            ensure!(unsaved.is_empty(), "{unsaved} has work that exists nowhere else");
            let mut late = work.repo().compare(&work.fork.tree, &work.tree)?;
            if work.repo().ignores_modes()? {
                // The index and the disk then disagree on a mode that was merged.
                late.retain(|change| change.old.id != change.new.id);
            }
            ensure!(
                late.is_empty(),
                "{} changed after the approval",
                listed(late.iter().map(|change| &change.path))
            );
            let saved = self.save_unmerged_commits(&work)?;
            work.mark_cli_worktrees_applied()?;
            Ok(Vec::from_iter(saved.into_iter().chain(self.tear_down(env)).chain(self.move_to_trash(
                Some(&work),
                deletes,
                env,
            )?)))
        };
        notes.extend(remove().unwrap_or_else(|error| vec![format!("Its worktree is kept: {error:#}")]));
        Ok(notes)
    }

    fn end_processes(&self, env: &Env) -> Result<Vec<String>> {
        let path = PathBuf::from(self.own_worktree()?.path);
        let is_locked =
            self.user_repo(env).worktrees()?.iter().any(|listed| listed.path == path && listed.is_locked);
        ensure!(!is_locked, "it is locked; `git worktree unlock` allows its removal");
        Ok(end_leftover_processes(&path, &self.process_markers))
    }

    /// Call this once the work is saved, because the command may change any file. Returns a sentence if it
    /// fails, which must not keep a merged worktree for ever.
    fn tear_down(&self, env: &Env) -> Option<String> {
        let path = Some(&self.worktree.as_ref()?.path).filter(|path| Path::new(path).is_dir())?;
        let error = Repo::new(path, env).shell(self.settings.teardown.as_ref()?).err()?;
        Some(format!("The tear-down failed: {error:#}"))
    }

    /// A squash leaves the agent's own commits out of the base, so this saves them under a recovery ref.
    /// Returns a sentence about any that were not part of the approved work.
    pub(crate) fn save_unmerged_commits(&mut self, work: &Work) -> Result<Option<String>> {
        let repo = work.repo();
        let merged = work.base.as_ref().map(|base| repo.find_branch(base)).transpose()?.flatten();
        let unmerged = repo
            .git(&["rev-list", "-1", "HEAD"])
            .args(repo.find_branch(&self.branch)?)
            .arg("--not")
            .args(merged)
            .arg("--");
        let abandoned = self.abandoned(work)?.files;
        if unmerged.text()?.is_empty() && abandoned.is_empty() {
            return Ok(None);
        }
        self.save_for_recovery(Some(work), &repo.env)?;
        let recovery = self.worktree.as_ref().and_then(|worktree| worktree.recovery.as_ref());
        Ok(recovery.filter(|_| !abandoned.is_empty()).map(|name| {
            format!("Its changes to {} in a stash or on another branch were not merged, and are kept under {name}", listed(abandoned))
        }))
    }

    /// Saves a commit of all the worktree's files, with every commit of the agent as an ancestor.
    fn save_for_recovery(&mut self, work: Option<&Work>, env: &Env) -> Result<()> {
        let repo = self.user_repo(env);
        let mut state = repo.find_branch(&self.branch)?;
        if let Some(work) = work {
            let mut others = BTreeSet::from_iter(self.abandoned(work)?.commits.into_iter().chain(state));
            others.retain(|commit| Some(commit) != work.head.as_ref());
            let parents = Vec::from_iter(work.head.iter().chain(&others).map(String::as_str));
            state = Some(repo.draft_commit(
                &work.tree,
                &parents,
                &format!("{RECOVERY_SUBJECT} {}", self.branch),
            )?);
        }
        if let Some((state, worktree)) = state.zip(self.worktree.as_mut()) {
            let branch = worktree.branch.trim_start_matches(DEFAULT_BRANCH_PREFIX);
            let name = format!("refs/bridgeview/recovery/{branch}-{state:.7}");
            repo.git(&["update-ref", "--create-reflog", &name, &state]).run()?;
            worktree.recovery = Some(name);
        }
        Ok(())
    }

    /// The files of `work` must already be stored in git. Returns a sentence that says where the other files
    /// are kept.
    fn move_to_trash(
        &mut self,
        work: Option<&Work>,
        deletes: &[String],
        env: &Env,
    ) -> Result<Option<String>> {
        let path = PathBuf::from(self.own_worktree()?.path);
        let entry = TrashEntry::new(&self.trash, &path);
        let user = self.user_repo(env);
        // Once the folder has moved, the removal has to be finished.
        let repo = user.uncancellable();
        if let Some(work) = work {
            let mut safe = deletable(&work.snapshot, &user, deletes)?;
            for worktree in work.cli_worktrees.iter().filter(|worktree| !worktree.has_conflict) {
                if let Ok(within) = worktree.path().strip_prefix(&path) {
                    safe.extend(
                        deletable(&worktree.snapshot, &user, &[])?.iter().map(|file| within.join(file)),
                    );
                }
            }
            // A submodule that git itself fetched has its commits in the worktree's git folder.
            let modules = Some(work.repo().git_path("modules")?)
                .filter(|folder| folder.exists() && !unsaved_within(work).is_empty());
            entry.begin(&path)?;
            if let Some(modules) = modules {
                std::fs::rename(&modules, entry.folder().join(".git-modules")).with_context(|| {
                    format!("cannot move {} to {}", modules.display(), entry.folder().display())
                })?;
            }
            entry.delete(safe);
        }
        let kept = entry.finish()?;
        for listed in repo.worktrees()?.iter().filter(|listed| listed.path.starts_with(&path)) {
            unregister(&repo, &listed.path)?;
        }
        if let Some(worktree) = &mut self.worktree {
            worktree.exists = false;
            worktree.saved = kept.as_ref().map(|(folder, _)| display(folder));
        }
        if !self.is_on_users_branch() {
            delete_branch(&repo, &self.branch)?;
        }
        Ok(kept.map(|(folder, files)| {
            format!("Kept for {TRASH_RETENTION_DAYS} days in {}: {}", folder.display(), listed(files))
        }))
    }
}

/// The repositories and worktrees inside the worktree whose work its tree does not hold.
fn unsaved_within(work: &Work) -> Vec<PathBuf> {
    let mut paths = Vec::from_iter(work.snapshot.unsaved_repositories().map(Path::to_owned));
    for worktree in &work.cli_worktrees {
        let is_unsaved = worktree.has_conflict || worktree.snapshot.unsaved_repositories().next().is_some();
        paths.extend(
            worktree.path().strip_prefix(&work.repo().path).ok().filter(|_| is_unsaved).map(Path::to_owned),
        );
    }
    paths
}

/// The paths that exist elsewhere or can be rebuilt, relative to the root of the snapshot's checkout.
fn deletable(snapshot: &Snapshot, user: &Repo, deletes: &[String]) -> Result<Vec<PathBuf>> {
    let top = &snapshot.outer.repo.path;
    let Ignored { mut large, mut duplicates, saved } = Ignored::classify(snapshot, &user.path);
    large.retain(|folder| deletes.contains(&display(folder)));
    // A nested repository must stay complete, even if the user's checkout has some of the same files.
    let walks = saved.iter().map(|path| WalkDir::new(top.join(path)).follow_root_links(false).into_iter());
    for entry in
        walks.flat_map(|walk| walk.filter_entry(|entry| !entry.path().join(".git").exists())).flatten()
    {
        let path = entry.path().strip_prefix(top)?;
        duplicates.extend(files::is_same(entry.path(), &user.path.join(path)).then(|| path.to_owned()));
    }
    let mut paths = [large, duplicates].concat();
    for part in snapshot.parts().filter(|part| !part.is_unsaved) {
        paths.extend(part.repo.restorable_files(&part.on_disk)?.iter().map(|file| part.path.join(file)));
        paths.push(part.path.join(".git"));
    }
    Ok(paths)
}
