//! Ties a comment to lines, and finds those lines again in a later version.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bridgeview_store::review::{Anchor, Thread};
use similar::{Algorithm, DiffTag};

use crate::agent_checkout::Work;
use crate::file_kinds::readable_blob;
use crate::{AgentCheckout, Change, Env, FileChange};

/// After this time, the rest of two versions counts as replaced.
const DIFF_TIMEOUT: Duration = Duration::from_secs(1);
/// Shorter code, such as a closing brace, says nothing about where it has moved.
const MIN_MOVED_BYTES: usize = 12;

/// The first and the last line, counted from one.
pub(crate) type Lines = (u32, u32);

pub(crate) fn split_lines(bytes: &[u8]) -> Vec<String> {
    String::from_utf8_lossy(bytes).lines().map(Into::into).collect()
}

fn slice(text: &[String], (first, last): Lines) -> &[String] {
    text.get((first as usize).saturating_sub(1)..last as usize).unwrap_or_default()
}

/// Where the lines of `old`, or what has replaced them, are in `new`.
pub(crate) fn map_lines(old: &[String], new: &[String], (first, last): Lines) -> Lines {
    let deadline = Some(Instant::now() + DIFF_TIMEOUT);
    let operations = similar::capture_diff_slices_deadline(Algorithm::Patience, old, new, deadline);
    let map = |line: u32, is_last: bool| {
        let index = (line as usize).saturating_sub(1);
        let found = operations.iter().map(|it| it.as_tag_tuple()).find(|(_, old, _)| old.contains(&index));
        let mapped = match found {
            Some((DiffTag::Equal, old, new)) => new.start + index - old.start + 1,
            Some((_, old, new)) if old.len() == new.len() => new.start + index - old.start + 1,
            Some((_, _, new)) if is_last => new.end,
            Some((_, _, new)) => new.start + 1,
            None => new.len(),
        };
        mapped.min(new.len()).max(1) as u32
    };
    let first = map(first, false);
    (first, map(last, true).max(first))
}

/// Every place where `text` has the quoted lines, whatever their indentation.
fn occurrences(text: &[String], quote: &[String]) -> Vec<Lines> {
    let is_same = |window: &[String]| {
        window.iter().zip(quote).all(|(line, quoted)| line.split_whitespace().eq(quoted.split_whitespace()))
    };
    let windows =
        text.windows(quote.len().max(1)).zip(1..).filter(|(window, _)| !quote.is_empty() && is_same(window));
    windows.map(|(_, first)| (first, first + quote.len() as u32 - 1)).collect()
}

/// Returns where the code is now, and whether it has changed. `old` is None if that version is unknown.
fn locate(old: Option<&[String]>, new: &[String], lines: Lines, quote: &str) -> (Lines, bool) {
    let Some(old) = old else {
        let found = occurrences(new, &split_lines(quote.as_bytes()));
        let nearest = found.into_iter().min_by_key(|(first, _)| first.abs_diff(lines.0));
        let clamp = |line: u32| line.min(new.len() as u32).max(1);
        return nearest.map_or(((clamp(lines.0), clamp(lines.1)), true), |lines| (lines, false));
    };
    let code = slice(old, lines);
    let mapped = map_lines(old, new, lines);
    match occurrences(new, code)[..] {
        _ if slice(new, mapped) == code => (mapped, false),
        [moved] if code.concat().trim().len() >= MIN_MOVED_BYTES && occurrences(old, code).len() == 1 => {
            (moved, slice(new, moved) != code)
        }
        _ => (mapped, true),
    }
}

fn blob_at(work: &Work, files: &[FileChange], path: &str) -> Option<String> {
    match files.iter().find(|file| file.path == path) {
        Some(file) => file.new_blob.clone(),
        None => {
            let object = work.repo().resolve(&format!("{}:{path}", work.tree)).ok()??;
            work.repo().resolve(&format!("{object}^{{blob}}")).ok()?
        }
    }
}

/// The file that the anchor's code is in now, with its blob.
fn current_file(work: &Work, files: &[FileChange], anchor: &Anchor) -> Option<(String, String)> {
    if let Some(blob) = blob_at(work, files, &anchor.path) {
        return Some((anchor.path.clone(), blob));
    }
    let is_renamed = |file: &&FileChange| {
        file.old_path.as_ref() == Some(&anchor.path)
            || (file.new_blob.is_some() && file.new_blob == anchor.blob)
    };
    // Git sees no rename of a file that the agent had added itself.
    let most_alike = || {
        let old = split_lines(&readable_blob(work.repo(), &anchor.path, anchor.blob.as_ref()?).ok()?);
        let old: HashSet<_> =
            old.iter().map(|line| line.trim()).filter(|line| line.len() >= MIN_MOVED_BYTES).collect();
        let shared = |file: &FileChange| {
            let added: HashSet<_> =
                file.patch.lines().filter_map(|line| Some(line.strip_prefix('+')?.trim())).collect();
            old.intersection(&added).count()
        };
        let added = files.iter().filter(|file| file.change == Change::Added).map(|file| (shared(file), file));
        added.max_by_key(|(count, _)| *count).filter(|(count, _)| 2 * count > old.len()).map(|(_, file)| file)
    };
    files
        .iter()
        .find(is_renamed)
        .or_else(most_alike)
        .and_then(|file| Some((file.path.clone(), file.new_blob.clone()?)))
}

/// Moves the thread to where its code is now. Removed lines are in no current version, and so stay.
pub(crate) fn follow(work: &Work, files: &[FileChange], mut thread: Thread) -> Thread {
    let anchor = &mut thread.anchor;
    if anchor.removed {
        return thread;
    }
    let Some((path, blob)) = current_file(work, files, anchor) else {
        return Thread { code_changed: anchor.blob.is_some() || anchor.line.is_some(), ..thread };
    };
    let before = anchor.blob.replace(blob.clone());
    anchor.path.clone_from(&path);
    let read = |blob: &String| readable_blob(work.repo(), &path, blob).ok().map(|bytes| split_lines(&bytes));
    match anchor.lines() {
        _ if before.as_ref() == Some(&blob) => {}
        Some(lines) if let Some(new) = read(&blob) => {
            let ((first, last), has_changed) =
                locate(before.as_ref().and_then(read).as_deref(), &new, lines, &anchor.quote);
            anchor.line = Some(first);
            anchor.end_line = Some(last);
            thread.code_changed = has_changed;
        }
        _ => thread.code_changed = before.is_some(),
    }
    thread
}

impl AgentCheckout {
    /// Anchors a comment to a file as it is now, or to lines of it.
    pub fn anchor(&self, path: &str, lines: Option<Lines>, env: &Env) -> Result<Anchor> {
        let work = self.work_with_kept_objects(env)?;
        let files = self.describe(&work)?.files;
        let mut anchor = Anchor { path: path.into(), ..Anchor::default() };
        let changed = files.iter().find(|file| file.path == path);
        anchor.removed = changed.is_some_and(|file| file.change == Change::Deleted);
        let missing = || format!("there is no file {path}; give its path as `bridgeview diff` does");
        let blob = match changed {
            Some(file) if anchor.removed => file.old_blob.clone(),
            _ => blob_at(&work, &files, path),
        };
        let blob = blob.with_context(missing)?;
        if let Some((first, last)) = lines {
            let bytes = readable_blob(work.repo(), path, &blob).with_context(missing)?;
            ensure!(!bytes.contains(&0), "{path} is binary, so comment on the whole file");
            let text = split_lines(&bytes);
            ensure!(
                first >= 1 && first <= last,
                "lines count from 1, and a range goes from its first to its last"
            );
            ensure!(last as usize <= text.len(), "{path} has no line {last}; it ends at line {}", text.len());
            anchor.line = Some(first);
            anchor.end_line = Some(last);
            anchor.quote = slice(&text, (first, last)).join("\n");
        }
        self.keep(work.repo(), [blob.clone()])?;
        Ok(Anchor { blob: Some(blob), ..anchor })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_followed_through_insertions_edits_moves_and_deletions() {
        let text = |lines: &str| Vec::from_iter(lines.split(',').map(str::to_owned));
        let old = text("a,let total = net;,},b,c,d");
        for (new, lines, expected) in [
            ("x,y,a,let total = net;,},b,c,d", (2, 3), ((4, 5), false)),
            ("a,let total = gross;,},b,c,d", (2, 2), ((2, 2), true)),
            ("a,let total = net;,more,},b,c,d", (2, 3), ((2, 4), true)),
            ("a,},b,c,d,let total = net;", (2, 2), ((6, 6), false)),
            ("a,b,c,d", (2, 3), ((2, 2), true)),
            ("a", (6, 6), ((1, 1), true)),
        ] {
            assert_eq!(locate(Some(&old), &text(new), lines, ""), expected, "{new}");
        }
        assert_eq!(locate(None, &text("b,a,a,\tb"), (3, 3), "b"), ((4, 4), false));
    }
}
