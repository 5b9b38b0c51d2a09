//! Keeps folders that gain an entry for each occasion from growing for ever.

use std::fs;
use std::path::Path;

/// Among the entries that may go, removes all but those that changed last.
pub fn keep_newest(folder: &Path, count: usize, may_go: impl Fn(&Path) -> bool) {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut dated = Vec::from_iter(
        entries.filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.path()))),
    );
    dated.sort();
    for (_, path) in dated.iter().rev().skip(count).filter(|(_, path)| may_go(path)) {
        let _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
    }
}
