//! Finds what differs between a checkout's files and its index, including changes that are hidden from `git
//! status`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Permissions;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bridgeview_store::review::Entry;

use crate::generated::unmoved_commit;
use crate::repo::{Repo, fields, nul_separated, path_from};
use crate::tree::RawChange;
use crate::{Checkout, files};

const LOSSLESS_FILTERS: [&str; 2] = ["lfs", "git-crypt"];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum CheckoutOwner {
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

impl Tracked {
    /// Whether the file is marked assume-unchanged or skip-worktree.
    pub fn is_flagged(&self) -> bool {
        self.tag != b'H'
    }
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

/// The files whose bytes equal their blobs. A file that was committed in violation of its attributes (CRLF
/// under `eol=lf`, or no LFS pointer) still looks modified in every checkout.
fn same_as_blob<'a>(repo: &Repo, modified: impl Iterator<Item = &'a Tracked>) -> Result<Vec<&'a Path>> {
    let candidates = Vec::from_iter(modified.filter(|file| {
        let has_same_mode = |found: std::fs::Metadata| {
            found.is_file() && (found.permissions().mode() & 0o100 != 0) == (file.entry.mode == "100755")
        };
        file.entry.is_file()
            // `--stdin-paths` reads lines, and unquotes them.
            && !file.path.as_os_str().as_bytes().iter().any(|byte| b"\r\n\"".contains(byte))
            && files::metadata(&repo.path, &file.path).is_some_and(has_same_mode)
    }));
    if candidates.is_empty() {
        return Ok(Vec::new());
    }
    let input = candidates.iter().flat_map(|file| [file.path.as_os_str().as_bytes(), b"\n"].concat());
    let ids =
        repo.git(&["hash-object", "--no-filters", "--stdin-paths"]).input(Vec::from_iter(input)).lines()?;
    let unchanged = candidates.into_iter().zip(ids).filter(|(file, id)| file.entry.id == *id);
    Ok(unchanged.map(|(file, _)| file.path.as_path()).collect())
}

impl Scan {
    pub fn new(repo: &Repo, owner: CheckoutOwner) -> Result<Self> {
        let top = &repo.path;
        let mut index = repo.with_scratch_index(Some(&repo.git_path("index")?))?;
        let mut has_staged_modes = false;
        if owner == CheckoutOwner::Agent {
            index = index.with_config(&[&format!("core.ignoreCase={}", top.join(".GIT").exists())]);
            // Where the file system has no modes, every file is executable.
            let keeps_modes =
                |file: std::fs::Metadata| file.is_file() && file.permissions().mode() & 0o100 == 0;
            if top.join(".git").metadata().is_ok_and(keeps_modes) {
                has_staged_modes = repo.ignores_modes()?;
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
        for path in same_as_blob(repo, tracked.iter().filter(|file| scan.unstaged.contains_key(&file.path)))?
        {
            scan.unstaged.remove(path);
        }
        for path in &scan.repositories {
            if scan.unstaged.contains_key(path) && unmoved_commit(&repo.at(path))?.is_some() {
                scan.unstaged.remove(path);
            }
        }
        Ok(scan)
    }

    /// Rewriting an entry clears its assume-unchanged and skip-worktree flags.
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
    pub(crate) fn ignores_modes(&self) -> Result<bool> {
        Ok(self.config_flag("core.fileMode")? == Some(false))
    }

    /// Applies the changes' file modes on disk, which git does not do when `core.fileMode` is off.
    pub(crate) fn set_modes(&self, changes: &[RawChange]) -> Result<()> {
        for RawChange { path, new, .. } in changes.iter().filter(|change| change.old.mode != change.new.mode)
        {
            if let Some(file) =
                files::metadata(&self.path, path).filter(|file| file.is_file() && new.is_file())
            {
                let plain = file.permissions().mode() & !0o111;
                let mode = if new.mode == "100755" { plain | (plain & 0o444) >> 2 } else { plain };
                std::fs::set_permissions(self.path.join(path), Permissions::from_mode(mode))?;
            }
        }
        Ok(())
    }

    /// The value of an attribute for each path, if it has one. The last of `arguments` is its name.
    pub(crate) fn attribute<'a>(
        &self,
        arguments: &[&str],
        paths: impl Iterator<Item = &'a Path>,
    ) -> Result<Vec<Option<String>>> {
        let has_value = |state: &String| !matches!(&**state, "unspecified" | "unset" | "set");
        Ok(self
            .attribute_states(arguments, paths)?
            .into_iter()
            .map(|state| Some(state).filter(has_value))
            .collect())
    }

    /// Each state is a value, `set`, `unset` or `unspecified`.
    pub(crate) fn attribute_states<'a>(
        &self,
        arguments: &[&str],
        paths: impl Iterator<Item = &'a Path>,
    ) -> Result<Vec<String>> {
        let input = nul_separated(paths);
        if input.is_empty() {
            return Ok(Vec::new());
        }
        // Each answer is the path, the attribute and its state.
        let answers = self.git(&["check-attr", "-z", "--stdin"]).args(arguments).input(input).bytes()?;
        Ok(fields(&answers).skip(2).step_by(3).map(|state| String::from_utf8_lossy(state).into()).collect())
    }

    /// The files that a checkout of `tree` would bring back as they are. A filter may drop a part of
    /// a file, as nbstripout drops a notebook's outputs.
    pub(crate) fn restorable_files(&self, tree: &str) -> Result<BTreeSet<PathBuf>> {
        let mut files = self.files_matching(tree)?;
        let filters = self.attribute(&["filter"], files.iter().map(PathBuf::as_path))?;
        let may_lose = |filter: &String| !LOSSLESS_FILTERS.iter().any(|name| filter.starts_with(name));
        let filtered = files.iter().zip(filters).filter(|(_, filter)| filter.as_ref().is_some_and(may_lose));
        let filtered = BTreeSet::from_iter(filtered.map(|(path, _)| path.clone()));
        if !filtered.is_empty() {
            let index = self.with_scratch_index(None)?;
            index.git(&["read-tree", tree]).run()?;
            let all = tracked(&index)?;
            files.retain(|path| !filtered.contains(path));
            files.extend(
                same_as_blob(self, all.iter().filter(|file| filtered.contains(&file.path)))?
                    .into_iter()
                    .map(Path::to_owned),
            );
        }
        Ok(files)
    }

    /// The files of `tree` that are on disk with exactly that content. Each file is read again, so the answer
    /// does not depend on the checkout's index.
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
        let same_as_blob = same_as_blob(self, modified.into_iter())?;
        Ok(same.iter().map(|file| file.path.as_path()).chain(same_as_blob).map(Path::to_owned).collect())
    }
}
