//! Recognizes lock files, generated files and images.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::FileChange;
use crate::repo::Repo;
use crate::tree::MAX_BLOB_BYTES;

const LOCK_FILES: [&str; 8] = [
    "bun.lockb",
    "go.sum",
    "gradle.lockfile",
    "npm-shrinkwrap.json",
    "package-lock.json",
    "package.resolved",
    "packages.lock.json",
    "pnpm-lock.yaml",
];
const GENERATED_ENDINGS: [&str; 7] =
    [".min.js", ".min.css", ".js.map", ".css.map", ".pb.go", "_pb2.py", ".g.dart"];
const IMAGE_ENDINGS: [&str; 5] = [".png", ".jpg", ".jpeg", ".gif", ".webp"];
/// A generator names itself within this many lines of a file's start.
const HEADER_LINES: usize = 6;

fn ends_in(path: &str, endings: &[&str]) -> bool {
    let path = path.to_lowercase();
    endings.iter().any(|ending| path.ends_with(ending))
}

pub fn is_lock_file(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path).to_lowercase();
    LOCK_FILES.contains(&name.as_str()) || ends_in(path, &[".lock", ".lock.hcl"])
}

pub fn is_image(path: &str) -> bool {
    ends_in(path, &IMAGE_ENDINGS)
}

/// An image as it would be checked out, and text as a diff shows it. Either may be stored in another form,
/// as by LFS or git-crypt.
pub(crate) fn readable_blob(repo: &Repo, path: &str, blob: &str) -> Result<Vec<u8>> {
    let converted = |option: &str| {
        let path = format!("--path={path}");
        repo.git(&["cat-file", option, &path, "--end-of-options", blob]).max_stdout(MAX_BLOB_BYTES).bytes()
    };
    match repo.blob(blob)? {
        _ if is_image(path) => converted("--filters"),
        stored if stored.contains(&0) => converted("--textconv"),
        stored => Ok(stored),
    }
}

fn has_generated_header(file: &FileChange) -> bool {
    let first_hunk = file.patch.lines().skip_while(|line| !line.starts_with("@@"));
    let starts_file = |line: &str| crate::Hunk::parse(line).is_some_and(|hunk| hunk.new.start == 0);
    // A marker that the agent adds to an existing file must not fold that file.
    let is_trusted = |line: &&str| line.starts_with(' ') || file.old_blob.is_none();
    first_hunk.clone().next().is_some_and(starts_file)
        && first_hunk.take(HEADER_LINES).filter(is_trusted).any(|line| {
            line.contains("@generated") || (line.contains("generated") && line.contains("DO NOT EDIT"))
        })
}

pub(crate) fn generated_paths(repo: &Repo, files: &[FileChange]) -> Result<BTreeSet<String>> {
    let states =
        repo.attribute_states(&["linguist-generated"], files.iter().map(|file| file.exact_path.as_path()))?;
    let is_generated = |(file, state): &(&FileChange, String)| match state.as_str() {
        "set" | "true" => true,
        "unset" | "false" => false,
        _ => {
            is_lock_file(&file.path) || ends_in(&file.path, &GENERATED_ENDINGS) || has_generated_header(file)
        }
    };
    Ok(files.iter().zip(states).filter(is_generated).map(|(file, _)| file.path.clone()).collect())
}
