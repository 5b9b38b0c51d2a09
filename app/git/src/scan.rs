//! Finds what differs between a checkout's files and its index, whatever hides it from `git status`.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::repo::{Repo, fields, nul_separated, path_from};
use crate::tree::Entry;
use crate::{Checkout, files, submodules};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    /// Bridgeview or the agent made the checkout, so the settings that describe the file system of
    /// the user's checkout do not apply to it.
    Agent,
    User,
}

pub(crate) struct Scan {
    /// The checkout, with a copy of its index in which no flag hides a file.
    index: Repo,
    /// The files that differ from the index, each with whether it still exists.
    unstaged: BTreeMap<PathBuf, bool>,
    /// `core.fileMode` is off, so a mode that was changed in the index alone counts too.
    has_staged_modes: bool,
    /// Files and whole folders.
    pub ignored: Vec<PathBuf>,
    /// Submodules that are checked out, and other repositories inside this one.
    pub repositories: Vec<PathBuf>,
}

/// A line of `git ls-files --stage -v`.
pub(crate) struct Tracked {
    tag: u8,
    pub entry: Entry,
    pub path: PathBuf,
}

pub(crate) fn tracked(repo: &Repo) -> Result<Vec<Tracked>> {
    let parse = |field: &[u8]| {
        let (head, path) = field.split_at(field.iter().position(|byte| *byte == b'\t')?);
        let [tag, mode, id, "0"] = Vec::from_iter(str::from_utf8(head).ok()?.split(' '))[..] else {
            return None;
        };
        let entry = Entry { mode: mode.into(), id: id.into() };
        Some(Tracked { tag: tag.bytes().next()?, entry, path: path_from(&path[1..]) })
    };
    Ok(fields(&repo.git(&["ls-files", "-z", "--stage", "-v"]).bytes()?).filter_map(parse).collect())
}

/// A file that was committed against its attributes (CRLF under `eol=lf`, or no LFS pointer) looks
/// modified in every checkout, although it has the very bytes that were committed.
fn unnormalized<'a>(repo: &Repo, modified: impl Iterator<Item = &'a Tracked>) -> Result<Vec<&'a Path>> {
    let suspects = Vec::from_iter(modified.filter(|file| {
        let has_same_mode = |found: std::fs::Metadata| {
            found.is_file() && (found.permissions().mode() & 0o100 != 0) == (file.entry.mode == "100755")
        };
        file.entry.is_file()
            // `--stdin-paths` reads lines, and unquotes them.
            && !file.path.as_os_str().as_bytes().iter().any(|byte| b"\r\n\"".contains(byte))
            && files::metadata(&repo.path, &file.path).is_some_and(has_same_mode)
    }));
    if suspects.is_empty() {
        return Ok(Vec::new());
    }
    let input = suspects.iter().flat_map(|file| [file.path.as_os_str().as_bytes(), b"\n"].concat());
    let ids =
        repo.git(&["hash-object", "--no-filters", "--stdin-paths"]).input(Vec::from_iter(input)).lines()?;
    let unchanged = suspects.into_iter().zip(ids).filter(|(file, id)| file.entry.id == *id);
    Ok(unchanged.map(|(file, _)| file.path.as_path()).collect())
}

impl Scan {
    pub fn new(repo: &Repo, origin: Origin) -> Result<Self> {
        let top = &repo.path;
        let mut index = repo.with_scratch_index(Some(&repo.git_path("index")?))?;
        let mut has_staged_modes = false;
        if origin == Origin::Agent {
            index = index.with_config(&[&format!("core.ignoreCase={}", top.join(".GIT").exists())]);
            // Where the file system has no modes, every file is executable.
            let keeps_modes =
                |file: std::fs::Metadata| file.is_file() && file.permissions().mode() & 0o100 == 0;
            if top.join(".git").metadata().is_ok_and(keeps_modes) {
                has_staged_modes = repo.config_flag("core.fileMode")? == Some(false);
                index = index.with_config(&["core.fileMode=true"]);
            }
        }
        let tracked = tracked(&index)?;
        let mut scan = Self {
            index,
            unstaged: BTreeMap::new(),
            has_staged_modes,
            ignored: Vec::new(),
            repositories: Vec::new(),
        };
        scan.clear_flags(&tracked)?;
        scan.find_submodules(&tracked)?;
        scan.read_status()?;
        for path in unnormalized(repo, tracked.iter().filter(|file| scan.unstaged.contains_key(&file.path)))?
        {
            scan.unstaged.remove(path);
        }
        for path in &scan.repositories {
            if scan.unstaged.contains_key(path) && submodules::unmoved_commit(&repo.at(path))?.is_some() {
                scan.unstaged.remove(path);
            }
        }
        Ok(scan)
    }

    /// Writing an entry anew clears its assume-unchanged and skip-worktree flags.
    fn clear_flags(&self, tracked: &[Tracked]) -> Result<()> {
        let is_skipped = |file: &Tracked| file.tag.eq_ignore_ascii_case(&b'S');
        let is_sparse =
            tracked.iter().any(is_skipped) && self.index.config_flag("core.sparseCheckout")? == Some(true);
        let flagged = tracked.iter().filter(|file| match is_skipped(file) {
            // A file that a sparse checkout leaves out has not been deleted.
            true => !is_sparse || files::metadata(&self.index.path, &file.path).is_some(),
            false => file.tag.is_ascii_lowercase(),
        });
        self.index.set_entries(flagged.map(|file| (file.path.as_path(), &file.entry)))
    }

    fn find_submodules(&mut self, tracked: &[Tracked]) -> Result<()> {
        let top = &self.index.path;
        let mut plain_folders = Vec::new();
        for Tracked { path, .. } in tracked.iter().filter(|file| file.entry.is_submodule()) {
            if files::metadata(top, &path.join(".git")).is_some() {
                self.repositories.push(path.clone());
            } else if top.join(path).read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
                // Git never looks at files in a submodule that is not checked out.
                plain_folders.push(path);
            }
        }
        self.update_index(&["--force-remove"], plain_folders)
    }

    fn read_status(&mut self) -> Result<()> {
        let status = self
            .index
            .git(&["status", "--porcelain", "-z", "--no-renames", "--untracked-files=all"])
            .args(["--ignored=matching", "--ignore-submodules=dirty"])
            .bytes()?;
        let top = &self.index.path;
        for line in fields(&status) {
            let [in_index, on_disk, b' ', name @ ..] = line else { continue };
            let path = path_from(name.strip_suffix(b"/").unwrap_or(name));
            match on_disk {
                b' ' => {}
                b'!' => self.ignored.push(path),
                // Every other untracked folder is listed file by file.
                b'?' if name.ends_with(b"/") => {
                    // Another worktree is never a part of this one.
                    if !Checkout::is_linked_worktree(&top.join(&path)) {
                        if self.index.at(&path).resolve("HEAD")?.is_some() {
                            self.unstaged.insert(path.clone(), true);
                        }
                        self.repositories.push(path);
                    }
                }
                _ => {
                    let is_deleted = *on_disk == b'D' && *in_index != b'U';
                    let exists = !is_deleted && files::metadata(top, &path).is_some();
                    self.unstaged.insert(path, exists);
                }
            }
        }
        Ok(())
    }

    fn update_index(&self, options: &[&str], paths: Vec<&PathBuf>) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        self.index
            .git(&["update-index"])
            .args(options)
            .args(["-z", "--stdin"])
            .input(nul_separated(paths))
            .run()
    }

    /// The paths that may differ from the tree `start`. This writes no object.
    pub fn changed_paths(&self, start: &str) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::from_iter(self.index.staged(start)?.into_iter().map(|change| change.path));
        paths.extend(self.unstaged.keys().cloned());
        paths.sort();
        paths.dedup();
        Ok(paths)
    }

    /// The tree `start`, with the wanted paths as they are on disk. No other file is stored.
    pub fn tree(&self, start: &str, is_wanted: impl Fn(&Path) -> bool) -> Result<String> {
        let staged = self.index.staged(start)?;
        let (wanted, unwanted): (Vec<_>, Vec<_>) = staged.iter().partition(|change| is_wanted(&change.path));
        self.index.set_entries(unwanted.iter().map(|change| (change.path.as_path(), &change.old)))?;
        let unstaged = |exists: bool| {
            let matching = self.unstaged.iter().filter(|(path, found)| **found == exists && is_wanted(path));
            Vec::from_iter(matching.map(|(path, _)| path))
        };
        self.update_index(&["--force-remove"], unstaged(false))?;
        self.update_index(&["--add", "--remove", "--replace"], unstaged(true))?;
        for (mode, option) in [("100755", "--chmod=+x"), ("100644", "--chmod=-x")] {
            let changed = wanted.iter().filter(|change| {
                let was_executable = change.old.mode == "100755";
                self.has_staged_modes
                    && change.new.mode == mode
                    && was_executable != (mode == "100755")
                    && files::metadata(&self.index.path, &change.path).is_some_and(|file| file.is_file())
            });
            self.update_index(&[option], changed.map(|change| &change.path).collect())?;
        }
        self.index.write_tree()
    }
}

impl Repo {
    /// The files of `tree` that are on disk with just that content. Each is read again, so the
    /// answer depends on nothing that the checkout's index says.
    pub(crate) fn files_matching(&self, tree: &str) -> Result<BTreeSet<PathBuf>> {
        let index = self.with_scratch_index(None)?.with_config(&["core.sparseCheckout=false"]);
        index.git(&["read-tree", tree]).run()?;
        index.git(&["update-index", "-q", "--ignore-submodules", "--refresh"]).optional()?;
        let different = index.git(&["diff-files", "-z", "--name-only", "--ignore-submodules"]).paths()?;
        let different = BTreeSet::from_iter(different);
        let all = tracked(&index)?;
        let (modified, same): (Vec<_>, Vec<_>) = all
            .iter()
            .filter(|file| !file.entry.is_submodule())
            .partition(|file| different.contains(&file.path));
        let unnormalized = unnormalized(self, modified.into_iter())?;
        Ok(same.iter().map(|file| file.path.as_path()).chain(unnormalized).map(Path::to_owned).collect())
    }
}
