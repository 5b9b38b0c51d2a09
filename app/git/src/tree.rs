//! Builds trees and commits without touching any checkout or its index.

use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use bridgeview_store::review::Entry;
use bridgeview_store::review::Revision;

use crate::files::private_temp_folder;
use crate::repo::{Repo, fields, path_from};

pub(crate) const MAX_BLOB_BYTES: usize = 16 << 20;

/// A draft commit is the same object each time that it is made, and needs no configured name.
const DRAFT_IDENTITY: [(&str, &str); 6] = [
    ("GIT_AUTHOR_NAME", "Bridgeview"),
    ("GIT_AUTHOR_EMAIL", "bridgeview@localhost"),
    ("GIT_AUTHOR_DATE", "@946684800 +0000"),
    ("GIT_COMMITTER_NAME", "Bridgeview"),
    ("GIT_COMMITTER_EMAIL", "bridgeview@localhost"),
    ("GIT_COMMITTER_DATE", "@946684800 +0000"),
];

/// A line of git's raw diff format.
#[derive(Clone, Debug)]
pub(crate) struct RawChange {
    pub old: Entry,
    pub new: Entry,
    pub path: PathBuf,
    pub renamed_from: Option<PathBuf>,
}

/// Reads the output of a diff command that was given `-z`.
pub(crate) fn parse_raw(output: &[u8]) -> Vec<RawChange> {
    let mut fields = fields(output);
    std::iter::from_fn(|| {
        let head = String::from_utf8_lossy(fields.next()?);
        let words = Vec::from_iter(head.trim_start_matches(':').split(' '));
        let [old_mode, new_mode, old_id, new_id, status] = words[..] else { return None };
        let renamed_from = if status.starts_with('R') { fields.next().map(path_from) } else { None };
        Some(RawChange {
            old: Entry { mode: old_mode.into(), id: old_id.into() },
            new: Entry { mode: new_mode.into(), id: new_id.into() },
            path: path_from(fields.next()?),
            renamed_from,
        })
    })
    .collect()
}

pub(crate) struct Merged {
    /// The files that conflict have conflict markers in it.
    pub tree: String,
    pub conflicts: Vec<PathBuf>,
}

/// What a copy of a commit needs.
pub(crate) struct OriginalCommit {
    pub parent: String,
    pub message: String,
    author: [String; 3],
}

impl OriginalCommit {
    pub fn author(&self) -> [(&str, &str); 3] {
        let [name, email, date] = &self.author;
        [("GIT_AUTHOR_NAME", name), ("GIT_AUTHOR_EMAIL", email), ("GIT_AUTHOR_DATE", date)]
    }
}

impl Repo {
    /// None unless the commit has exactly one parent.
    pub(crate) fn read_commit(&self, commit: &str) -> Result<Option<OriginalCommit>> {
        let format = "--format=%P%n%an%n%ae%n%aI%n%B";
        let fields = self.git(&["log", "-1", "--no-show-signature", format, commit]).text()?;
        let [parent, name, email, date, message] = Vec::from_iter(fields.splitn(5, '\n'))[..] else {
            return Ok(None);
        };
        Ok((!parent.is_empty() && !parent.contains(' ')).then(|| OriginalCommit {
            parent: parent.into(),
            message: format!("{message}\n"),
            author: [name, email, date].map(Into::into),
        }))
    }

    fn scratch_folder(&mut self) -> Result<PathBuf> {
        let folder = Arc::new(private_temp_folder()?);
        self.env.overrides.folders.push(Arc::clone(&folder));
        Ok(folder.path().into())
    }

    /// The same checkout with a temporary index, which starts as a copy of `source` or else empty.
    pub(crate) fn with_scratch_index(&self, source: Option<&Path>) -> Result<Self> {
        let mut repo = self.with_config(&[
            "core.hooksPath=/dev/null",
            "core.fsmonitor=false",
            "core.splitIndex=false",
            "core.untrackedCache=false",
            "index.sparse=false",
            // These make git overlook changes.
            "core.ignoreStat=false",
            "core.checkStat=default",
            "core.trustCtime=true",
            "core.safeCrlf=false",
        ]);
        let index = repo.scratch_folder()?.join("index");
        // Git compares each entry with the index's own time to see whether its file must be read.
        if let Some(source) = source
            && let Ok(modified) = source.metadata().and_then(|file| file.modified())
        {
            fs::copy(source, &index)?;
            File::options().write(true).open(&index)?.set_modified(modified)?;
        }
        repo.set_variable("GIT_INDEX_FILE", index);
        Ok(repo)
    }

    /// The same checkout, writing new objects to a temporary folder in place of the repository.
    pub(crate) fn with_scratch_objects(&self) -> Result<Self> {
        let mut repo = self.clone();
        let folder = repo.scratch_folder()?;
        repo.with_objects_in(&folder)
    }

    /// The same checkout, writing new objects to this empty folder in place of the repository.
    pub(crate) fn with_objects_in(&self, folder: &Path) -> Result<Self> {
        let real = self.git_path("objects")?;
        fs::create_dir_all(folder.join("info"))?;
        fs::write(folder.join("info/alternates"), real.as_os_str().as_bytes())?;
        let mut repo = self.clone();
        repo.set_variable("GIT_OBJECT_DIRECTORY", folder);
        Ok(repo)
    }

    /// The same checkout, which also reads the objects in these folders.
    pub(crate) fn also_reading(&self, folders: impl IntoIterator<Item = PathBuf>) -> Self {
        // Git splits the list at colons, except within quotes.
        let quote = |folder: PathBuf| {
            let bytes = folder.as_os_str().as_bytes().iter();
            format!("\"{}\"", String::from_iter(bytes.map(|byte| format!("\\{byte:03o}"))))
        };
        let list = Vec::from_iter(folders.into_iter().filter(|folder| folder.is_dir()).map(quote));
        let mut repo = self.clone();
        repo.set_variable("GIT_ALTERNATE_OBJECT_DIRECTORIES", list.join(":"));
        repo
    }

    /// Reads a blob, by its id or as `TREE:PATH`.
    pub(crate) fn blob(&self, name: &str) -> Result<Vec<u8>> {
        self.git(&["cat-file", "blob", "--end-of-options", name]).max_stdout(MAX_BLOB_BYTES).bytes()
    }

    /// The tree `onto` with the revision's change applied. Files that conflict stay as `onto` has them.
    pub(crate) fn rebase(&self, revision: &Revision, onto: &str) -> Result<Merged> {
        let Merged { tree, conflicts } = self.merge_trees(&revision.fork, onto, &revision.tree)?;
        let tree = match conflicts.is_empty() {
            true => tree,
            false => self.undo(onto, &tree, |change| conflicts.contains(&change.path))?,
        };
        Ok(Merged { tree, conflicts })
    }

    /// Another checkout of the same repository, which writes objects to wherever this one does.
    pub(crate) fn sibling(&self, path: &Path) -> Self {
        Self { path: path.into(), env: self.env.clone() }
    }

    /// An entry that does not exist removes its path from the index.
    pub(crate) fn set_entries<'a>(
        &self,
        entries: impl IntoIterator<Item = (&'a Path, &'a Entry)>,
    ) -> Result<()> {
        let mut entries = Vec::from_iter(entries);
        if entries.is_empty() {
            return Ok(());
        }
        // Removals go first, because a file may take the place of a folder.
        entries.sort_by_key(|(_, entry)| entry.exists());
        let input = entries.iter().flat_map(|(path, entry)| [entry.record(path), vec![0]].concat());
        self.git(&["update-index", "-z", "--index-info"]).input(Vec::from_iter(input)).run()
    }

    pub(crate) fn write_tree(&self) -> Result<String> {
        // Without the flag, a partial clone would download every file that it lacks.
        self.git(&["write-tree", "--missing-ok"]).text()
    }

    pub(crate) fn edit_tree<'a>(
        &self,
        tree: &str,
        entries: impl IntoIterator<Item = (&'a Path, &'a Entry)>,
    ) -> Result<String> {
        let mut entries = entries.into_iter().peekable();
        if entries.peek().is_none() {
            return Ok(tree.into());
        }
        let index = self.with_scratch_index(None)?;
        index.git(&["read-tree", tree]).run()?;
        index.set_entries(entries)?;
        index.write_tree()
    }

    /// `tree`, with the chosen changes since `start` undone.
    pub(crate) fn undo(
        &self,
        start: &str,
        tree: &str,
        is_undone: impl Fn(&RawChange) -> bool,
    ) -> Result<String> {
        let changes = self.compare(start, tree)?;
        let undone = changes.iter().filter(|change| is_undone(change));
        self.edit_tree(tree, undone.map(|change| (change.path.as_path(), &change.old)))
    }

    /// Lists the changes between two trees, without rename detection.
    pub(crate) fn compare(&self, old: &str, new: &str) -> Result<Vec<RawChange>> {
        Ok(parse_raw(&self.git(&["diff-tree", "-r", "-z", "--ignore-submodules=none", old, new]).bytes()?))
    }

    /// What the index has that differs from `tree`.
    pub(crate) fn staged(&self, tree: &str) -> Result<Vec<RawChange>> {
        let raw =
            self.git(&["diff-index", "--cached", "-z", "--ignore-submodules=none", tree, "--"]).bytes()?;
        Ok(parse_raw(&raw))
    }

    pub(crate) fn tree_of(&self, commit: &str) -> Result<String> {
        self.git(&["rev-parse", "--verify", &format!("{commit}^{{tree}}")]).text()
    }

    /// The commit's tree, or the empty tree before the first commit.
    pub(crate) fn tree_or_empty(&self, commit: Option<&str>) -> Result<String> {
        commit.map_or_else(|| self.git(&["mktree"]).text(), |commit| self.tree_of(commit))
    }

    /// Makes a commit with the user's identity, signed if the user signs commits. `author` holds
    /// `GIT_AUTHOR_` variables.
    pub(crate) fn commit(
        &self,
        tree: &str,
        parents: &[&str],
        message: &str,
        author: &[(&str, &str)],
    ) -> Result<String> {
        let is_signed = self.config_flag("commit.gpgSign")? == Some(true);
        self.git(&["commit-tree", tree])
            .args(parents.iter().flat_map(|parent| ["-p", parent]).chain(is_signed.then_some("-S")))
            .variables(author.iter().copied())
            .input(message)
            .text()
    }

    /// A commit that never enters the user's history, and so needs neither their name nor their key.
    pub(crate) fn draft_commit(&self, tree: &str, parents: &[&str], message: &str) -> Result<String> {
        self.git(&["commit-tree", tree])
            .args(parents.iter().flat_map(|parent| ["-p", parent]))
            .variables(DRAFT_IDENTITY)
            .input(message)
            .text()
    }

    /// Applies the change from the tree `start` to the tree `theirs` on the tree `ours`.
    pub(crate) fn merge_trees(&self, start: &str, ours: &str, theirs: &str) -> Result<Merged> {
        if start == ours || start == theirs {
            return Ok(Merged {
                tree: if start == ours { theirs } else { ours }.into(),
                conflicts: Vec::new(),
            });
        }
        // These commits stand in for `--merge-base`, which needs git 2.40.
        let start = self.draft_commit(start, &[], "start")?;
        self.merge_commits(
            &self.draft_commit(ours, &[&start], "ours")?,
            &self.draft_commit(theirs, &[&start], "theirs")?,
        )
    }

    pub(crate) fn merge_commits(&self, ours: &str, theirs: &str) -> Result<Merged> {
        let output = self
            .git(&["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", ours, theirs])
            .output()?;
        let mut fields = fields(&output.stdout);
        let (0 | 1, Some(tree)) = (output.code, fields.next()) else {
            bail!("`git merge-tree` failed (it needs git 2.38 or later): {}", output.messages)
        };
        let mut conflicts = Vec::from_iter(fields.map(path_from));
        // Some conflicts, such as a folder that was split by renames, belong to no single file.
        if output.code == 1 && conflicts.is_empty() {
            conflicts.push("a renamed folder".into());
        }
        Ok(Merged { tree: String::from_utf8_lossy(tree).into(), conflicts })
    }

    /// Changes the checkout's files from one tree to another. If the patch fails for any file, no file is
    /// changed.
    pub(crate) fn apply_difference(&self, old: &str, new: &str) -> Result<()> {
        if old == new {
            return Ok(());
        }
        let patch = self.git(&["diff-tree", "-r", "--binary", "--full-index", old, new]).bytes()?;
        self.git(&["apply", "--whitespace=nowarn"]).input(patch).run()
    }
}
