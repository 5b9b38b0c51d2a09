//! The difference between two trees, file by file.

use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bridgeview_store::review::Entry;
use bridgeview_store::review::PathChange;
use serde::{Deserialize, Serialize};

use crate::files::display;
use crate::repo::Repo;
use crate::tree::{RawChange, parse_raw};

/// Git treats a larger file as binary, and shows none of its lines.
const BIG_FILE_SETTING: &str = "core.bigFileThreshold=16m";
const MAX_PATCH_BYTES: usize = 64 << 20;
const SECTION_START: &str = "\ndiff --git ";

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
    /// For display. Bytes that are not UTF-8 are replaced.
    pub path: String,
    #[serde(skip)]
    pub exact_path: PathBuf,
    pub old_path: Option<String>,
    pub change: Change,
    pub binary: bool,
    /// Somebody else may have made the change, or a part of it.
    pub doubtful: bool,
    pub added: usize,
    pub removed: usize,
    pub patch: String,
    pub old_blob: Option<String>,
    pub new_blob: Option<String>,
    /// The user has viewed all of the file's change.
    pub viewed: bool,
    /// It is a lock file, or a tool has written it.
    pub generated: bool,
    /// Identifies the file's whole change, in any scope.
    pub version: String,
    #[serde(skip)]
    pub path_changes: Vec<PathChange>,
}

/// A hunk's lines on each side, counted from zero.
#[derive(Clone, Debug, PartialEq)]
pub struct Hunk {
    pub old: Range<u32>,
    pub new: Range<u32>,
}

impl Hunk {
    /// Returns None unless this line of a patch is a hunk's header.
    pub fn parse(line: &str) -> Option<Self> {
        let (old, new) = line.strip_prefix("@@ -")?.split_once(" @@")?.0.split_once(" +")?;
        let range = |text: &str| {
            let (first, count) = text.split_once(',').unwrap_or((text, "1"));
            let count: u32 = count.parse().ok()?;
            // An empty range is named by the line before it.
            let start = first.parse::<u32>().ok()?.saturating_sub(count.min(1));
            Some(start..start.checked_add(count)?)
        };
        Some(Self { old: range(old)?, new: range(new)? })
    }
}

/// The lines that were added, and those that were removed.
pub fn count_lines(files: &[FileChange]) -> (usize, usize) {
    (files.iter().map(|file| file.added).sum(), files.iter().map(|file| file.removed).sum())
}

impl FileChange {
    fn set_patch<'a>(&mut self, sections: impl Iterator<Item = &'a str>) {
        (self.added, self.removed, self.binary, self.patch) = Default::default();
        for section in sections {
            let (head, hunks) = section.split_once("\n@@").unwrap_or((section, ""));
            self.added += hunks.matches("\n+").count();
            self.removed += hunks.matches("\n-").count();
            self.binary |= head.contains("\nBinary files ");
            self.patch.extend([&SECTION_START[1..], section, "\n"]);
        }
    }
}

#[derive(Default)]
pub(crate) struct Diff {
    pub files: Vec<FileChange>,
    /// Git's raw diff, which identifies the exact content of every file on both sides.
    pub raw: Vec<u8>,
}

impl Diff {
    /// Every path in the result starts with `prefix`.
    pub fn between(repo: &Repo, old: &str, new: &str, prefix: &Path, finds_renames: bool) -> Result<Self> {
        if old == new {
            return Ok(Self::default());
        }
        let repo = repo.with_config(&[BIG_FILE_SETTING, "core.quotePath=false"]);
        let diff_tree = || {
            repo.git(&["--literal-pathspecs", "diff-tree", "-r", "--ignore-submodules=none"])
                .arg(if finds_renames { "--find-renames" } else { "--no-renames" })
                .arg(Path::new("--src-prefix=a").join(prefix).join(""))
                .arg(Path::new("--dst-prefix=b").join(prefix).join(""))
                .args([old, new])
                .max_stdout(MAX_PATCH_BYTES)
        };
        let raw = diff_tree().arg("-z").bytes()?;
        let changes = parse_raw(&raw);
        let mut files =
            pair_with_patch(&changes, &format!("\n{}", diff_tree().arg("--patch").text()?), prefix);

        // A diff driver, such as git-crypt's, can show what is stored as binary.
        let binary = Vec::from_iter(changes.iter().zip(&mut files).filter(|(_, file)| file.binary));
        let drivers = repo.attribute(&["diff"], binary.iter().map(|(change, _)| change.path.as_path()))?;
        for ((change, file), _) in binary.into_iter().zip(drivers).filter(|(_, driver)| driver.is_some()) {
            let paths = change.renamed_from.iter().chain([&change.path]);
            // If the driver fails or shows no difference, the file stays binary.
            let converted = diff_tree().args(["--patch", "--textconv", "--"]).args(paths).text();
            if let Some(patch) = converted.ok().filter(|patch| patch.contains("\n@@")) {
                file.set_patch(format!("\n{patch}").split(SECTION_START).skip(1));
            }
        }
        Ok(Self { files, raw: [prefix.as_os_str().as_bytes(), &raw].concat() })
    }

    pub fn append(&mut self, other: Self) {
        self.files.extend(other.files);
        self.raw.extend(other.raw);
    }
}

/// Pairs git's raw list with its patch, which names the same files in the same order.
fn pair_with_patch(changes: &[RawChange], patch: &str, prefix: &Path) -> Vec<FileChange> {
    let mut sections = patch.split(SECTION_START).skip(1);
    let describe = |raw: &RawChange| {
        let change = match raw {
            RawChange { renamed_from: Some(_), .. } => Change::Renamed,
            _ if !raw.old.exists() => Change::Added,
            _ if !raw.new.exists() => Change::Deleted,
            _ => Change::Modified,
        };
        let mut file = FileChange {
            path: display(prefix.join(&raw.path)),
            exact_path: prefix.join(&raw.path),
            old_path: raw.renamed_from.as_ref().map(|path| display(prefix.join(path))),
            change,
            old_blob: raw.old.object(),
            new_blob: raw.new.object(),
            path_changes: path_changes(raw, prefix),
            ..FileChange::default()
        };
        // A file that becomes a link is a deletion and an addition.
        let changes_type = raw.old.exists() && raw.new.exists() && raw.old.mode[..2] != raw.new.mode[..2];
        file.set_patch(sections.by_ref().take(if changes_type { 2 } else { 1 }));
        file
    };
    changes.iter().map(describe).collect()
}

fn path_changes(raw: &RawChange, prefix: &Path) -> Vec<PathChange> {
    let change = |path: &Path, old: &Entry, new: &Entry| PathChange {
        path: prefix.join(path).into(),
        old: old.clone(),
        new: new.clone(),
        is_nested: !prefix.as_os_str().is_empty(),
    };
    let absent = Entry { mode: "000000".into(), id: "0".repeat(raw.new.id.len()) };
    match &raw.renamed_from {
        Some(from) => vec![change(from, &raw.old, &absent), change(&raw.path, &absent, &raw.new)],
        None => vec![change(&raw.path, &raw.old, &raw.new)],
    }
}
