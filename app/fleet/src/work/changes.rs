//! What an agent has changed. In a shared checkout, that is told apart from what others have.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use bridgeview_store::files::Claim;
use bridgeview_store::{Assessment, Worktree};
use serde::{Deserialize, Serialize};

use super::Site;
use super::git::Git;
use crate::Environment;

/// Git takes a larger file for a binary one, and shows none of its lines.
const LARGEST_TEXT: &str = "core.bigFileThreshold=16m";
const SECTION: &str = "\ndiff --git ";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Added,
    #[default]
    Modified,
    Deleted,
    Renamed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FileChange {
    pub path: String,
    pub old_path: Option<String>,
    pub change: Change,
    pub binary: bool,
    /// Somebody else may have made the change, or a part of it.
    pub doubtful: bool,
    pub added: usize,
    pub removed: usize,
    pub patch: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Changes {
    /// Differs whenever any of the files does.
    pub fingerprint: String,
    pub files: Vec<FileChange>,
    /// The commit that they are changes to, if there is one yet, and the tree that has them.
    pub(crate) from: Option<String>,
    pub(crate) tree: String,
}

/// The lines that were added, and those that were removed.
pub fn count_lines(files: &[FileChange]) -> (usize, usize) {
    (files.iter().map(|file| file.added).sum(), files.iter().map(|file| file.removed).sum())
}

/// For each changed file, when it was last touched. None for one that is deleted.
type Baseline = BTreeMap<String, Option<(i64, i64)>>;

fn touched(top: &Path, path: &str) -> Option<(i64, i64)> {
    top.join(path).symlink_metadata().ok().map(|file| (file.ctime(), file.ctime_nsec()))
}

fn uncommitted(git: &Git<'_>) -> Result<Vec<String>> {
    let entries = git.list(&["status", "--porcelain", "-z", "--untracked-files=all", "--no-renames"])?;
    Ok(entries.iter().filter_map(|entry| Some(entry.get(3..)?.trim_end_matches('/').into())).collect())
}

pub fn note_baseline(top: &Path, file: &Path, environment: &Environment) -> Result<()> {
    let paths = uncommitted(&Git::new(top, environment))?;
    let baseline: Baseline = paths.iter().map(|path| (path.clone(), touched(top, path))).collect();
    Ok(std::fs::write(file, serde_json::to_vec(&baseline)?)?)
}

fn fork_point(git: &Git<'_>, worktree: &Worktree) -> Result<String> {
    git.run(&["merge-base", &git.tip(&worktree.base)?, "HEAD"])
}

/// Cheap enough to ask while the agent works.
pub fn changed_paths(worktree: &Worktree, environment: &Environment) -> Result<Vec<String>> {
    let git = Git::new(&worktree.path, environment);
    let mut paths =
        git.list(&["diff-tree", "-r", "-z", "--name-only", &fork_point(&git, worktree)?, "HEAD"])?;
    paths.extend(uncommitted(&git)?);
    paths.sort();
    paths.dedup();
    Ok(paths)
}

impl Site {
    pub(super) fn git<'a>(&self, environment: &'a Environment) -> Result<Git<'a>> {
        ensure!(
            self.worktree.as_ref().is_none_or(|worktree| worktree.exists),
            "its worktree has been removed; resume the agent to get one again"
        );
        Ok(Git::new(
            self.top.as_ref().with_context(|| format!("{} is in no repository, or is gone", self.cwd))?,
            environment,
        ))
    }

    pub fn tip_of_base(&self, environment: &Environment) -> Option<String> {
        self.git(environment).ok()?.tip(&self.worktree.as_ref()?.base).ok()
    }

    /// What can be said of these changes before anything is tried.
    pub fn measure(&self, changes: &Changes, environment: &Environment) -> Assessment {
        let (added, removed) = count_lines(&changes.files);
        let (fingerprint, onto) = (changes.fingerprint.clone(), self.tip_of_base(environment));
        Assessment { fingerprint, onto, files: changes.files.len(), added, removed, ..Assessment::default() }
    }

    /// Outside a repository there are none to be known.
    pub fn changes(&self, environment: &Environment) -> Result<Changes> {
        anyhow::ensure!(Path::new(&self.project).is_dir(), "the folder {} is gone", self.project);
        if self.top.is_none() && self.worktree.is_none() {
            return Ok(Changes::default());
        }
        let git = self.git(environment)?;
        let (mut tree, mut doubtful) = (git.snapshot()?, Vec::new());
        let from = self
            .worktree
            .as_ref()
            .map(|worktree| fork_point(&git, worktree))
            .transpose()?
            .or_else(|| git.resolve("HEAD"));
        let before = start_of(&git, from.as_deref())?;
        if self.worktree.is_none() {
            let foreign;
            (foreign, doubtful) =
                self.sort_out(git.list(&["diff-tree", "-r", "-z", "--name-only", &before, &tree])?);
            if let Some(path) =
                foreign.iter().chain(&doubtful).find(|path| path.contains(char::REPLACEMENT_CHARACTER))
            {
                bail!(
                    "the name of {path} is not UTF-8, so it cannot be left out of a commit; rename it, or have git ignore it"
                );
            }
            tree = without(&git, &tree, &before, &foreign)?;
        }
        // A rename could pair one of its files with a doubtful one.
        let renames = if doubtful.is_empty() { "--find-renames" } else { "--no-renames" };
        let compare = |format: &str| {
            git.run(&[
                "-c",
                LARGEST_TEXT,
                "-c",
                "core.quotePath=false",
                "diff-tree",
                "-r",
                renames,
                format,
                &before,
                &tree,
            ])
        };
        let raw = compare("-z")?;
        let mut files = read_files(&raw, &compare("--patch")?);
        files.iter_mut().for_each(|file| file.doubtful = doubtful.contains(&file.path));
        Ok(Changes {
            fingerprint: git.program("git", &["hash-object", "--stdin"], raw.as_bytes())?,
            files,
            from,
            tree,
        })
    }

    /// The changed files that are somebody else's, and those that may be.
    fn sort_out(&self, paths: Vec<String>) -> (Vec<String>, Vec<String>) {
        let baseline: Option<Baseline> =
            std::fs::read(&self.baseline).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let (top, declared) = (self.top.clone().unwrap_or_default(), Claim::all(&self.declared, &[]));
        let (mut foreign, mut doubtful) = (Vec::new(), Vec::new());
        for path in paths {
            let at_start = baseline.as_ref().and_then(|baseline| baseline.get(&path));
            let (is_edited, by_others) = (self.edited.contains(&path), self.edited_by_others.contains(&path));
            // A glob also covers what the user edits meanwhile.
            let is_its_own = is_edited || self.declared.contains(&path);
            let may_be_its_own = is_its_own || declared.iter().any(|glob| glob.meets(&Claim::file(&path)));
            if at_start == Some(&touched(&top, &path)) || (by_others && !may_be_its_own) {
                foreign.push(path);
            } else if !is_its_own || by_others || at_start.is_some() || baseline.is_none() {
                doubtful.push(path);
            }
        }
        (foreign, doubtful)
    }
}

/// Before the first commit, the empty tree.
pub(super) fn start_of(git: &Git<'_>, from: Option<&str>) -> Result<String> {
    from.map_or_else(|| git.run(&["mktree"]), |commit| Ok(commit.into()))
}

/// The tree, with these paths as they were before.
pub(super) fn without(git: &Git<'_>, tree: &str, before: &str, paths: &[String]) -> Result<String> {
    git.build_tree(|git| {
        git.run(&["read-tree", tree]).and_then(|_| git.on_paths(&["reset", "--quiet", before], paths))
    })
}

/// Pairs git's raw list with its patch, which names the same files in the same order.
fn read_files(raw: &str, patch: &str) -> Vec<FileChange> {
    let patch = format!("\n{patch}");
    let (mut fields, mut sections, mut files) = (raw.split('\0'), patch.split(SECTION).skip(1), Vec::new());
    while let Some((status, first)) =
        fields.next().and_then(|entry| entry.rsplit(' ').next()).zip(fields.next())
    {
        let (change, second) = match status.as_bytes().first() {
            Some(b'A') => (Change::Added, None),
            Some(b'D') => (Change::Deleted, None),
            Some(b'R') => (Change::Renamed, fields.next()),
            _ => (Change::Modified, None),
        };
        let mut file = FileChange {
            path: second.unwrap_or(first).into(),
            old_path: second.map(|_| first.into()),
            change,
            ..FileChange::default()
        };
        // A file that becomes a link is a deletion and an addition.
        for section in sections.by_ref().take(if status == "T" { 2 } else { 1 }) {
            let (head, hunks) = section.split_once("\n@@").unwrap_or((section, ""));
            let count = |sign: &str| hunks.matches(sign).count();
            (file.added, file.removed) = (file.added + count("\n+"), file.removed + count("\n-"));
            file.binary |= head.contains("\nBinary files ");
            file.patch.extend([&SECTION[1..], section, "\n"]);
        }
        files.push(file);
    }
    files
}
