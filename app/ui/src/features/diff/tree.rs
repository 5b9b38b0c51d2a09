//! The changed files, by folder.

use bridgeview_git::Change;
use egui::{Id, ScrollArea, Sense, Ui};

use super::Viewer;
use crate::tokens::{ICON, ROW, Tokens};
use crate::widgets::{Icon, row, scroll_to_row};

const MAX_INDENT: usize = 4;

struct Node<'a> {
    /// A folder's ends with a slash.
    path: &'a str,
    name: &'a str,
    depth: usize,
    file: Option<usize>,
}

/// A folder that holds only another folder shares a row with it.
fn nodes(viewer: &Viewer) -> Vec<Node<'_>> {
    let paths = Vec::from_iter(viewer.files.iter().map(|file| file.path()));
    let mut nodes = Vec::new();
    let mut open = Vec::<&str>::new();
    for (place, path) in paths.iter().enumerate() {
        open.retain(|folder| path.starts_with(folder));
        let mut start = open.last().map_or(0, |folder| folder.len());
        let size =
            |end: usize| paths[place..].iter().take_while(|other| other.starts_with(&path[..end])).count();
        let is_visible = |open: &[&str]| !open.iter().any(|folder| viewer.closed_folders.contains(*folder));
        let ends = Vec::from_iter(path.match_indices('/').map(|(at, _)| at + 1).filter(|end| *end > start));
        for (index, end) in ends.iter().copied().enumerate() {
            if ends.get(index + 1).is_none_or(|next| size(*next) < size(end)) {
                nodes.extend(is_visible(&open).then(|| Node {
                    path: &path[..end],
                    name: &path[start..end - 1],
                    depth: open.len(),
                    file: None,
                }));
                open.push(&path[..end]);
                start = end;
            }
        }
        nodes.extend(is_visible(&open).then(|| Node {
            path,
            name: &path[start..],
            depth: open.len(),
            file: Some(place),
        }));
    }
    nodes
}

/// Returns whether the tree was clicked.
pub(super) fn show(ui: &mut Ui, tokens: Tokens, viewer: &mut Viewer) -> bool {
    let current = viewer.rows.get(viewer.cursor).map(|row| row.file);
    let nodes = nodes(viewer);
    let mut clicked = None;
    ScrollArea::vertical().auto_shrink(false).min_scrolled_height(ROW).show_rows(
        ui,
        ROW,
        nodes.len(),
        |ui, places| {
            if viewer.reveals
                && let Some(place) = nodes.iter().position(|node| node.file.is_some() && node.file == current)
            {
                scroll_to_row(ui, places.start, place);
            }
            for Node { path, name, depth, file } in &nodes[places] {
                let label = || format!("{} {path}", if file.is_some() { "File" } else { "Folder" });
                let (response, mut line) = row(
                    ui,
                    tokens,
                    Id::unique(("tree", path, file)),
                    Sense::CLICK,
                    file.is_some() && *file == current,
                    label,
                );
                let threads = viewer
                    .threads
                    .iter()
                    .filter(|thread| thread.anchor.path == *path && !thread.resolved)
                    .count();
                if threads > 0 {
                    line.right()
                        .text(&threads.to_string(), tokens.small())
                        .icon(Icon::MessageSquare, tokens.weak());
                }
                let file_entry = file.map(|place| &viewer.files[place]);
                let (icon, color) = match file_entry {
                    None if viewer.closed_folders.contains(*path) => (Icon::Folder, tokens.weak()),
                    None => (Icon::FolderOpen, tokens.weak()),
                    Some(file) if file.is_included == Some(false) => {
                        (Icon::FileQuestionMark, tokens.attention())
                    }
                    Some(file) if file.is_viewed == Some(true) => (Icon::Check, tokens.success()),
                    Some(file) if file.diff.change.generated => (Icon::FileLock, tokens.weak()),
                    Some(file) if file.diff.change.change == Change::Added => (Icon::FilePlus, tokens.weak()),
                    Some(file) if file.diff.change.change == Change::Deleted => {
                        (Icon::FileMinus, tokens.danger())
                    }
                    Some(_) => (Icon::FileCode, tokens.weak()),
                };
                let is_dim = file_entry.is_some_and(|file| !file.is_to_read());
                line.rect.min.x += *depth.min(&MAX_INDENT) as f32 * (ICON - 2.0);
                line.left()
                    .icon(icon, color)
                    .text(name, tokens.body().color(if is_dim { tokens.weak() } else { tokens.strong() }));
                clicked = clicked.take().or(response.clicked().then(|| (path.to_string(), *file)));
            }
        },
    );
    match clicked {
        Some((_, Some(file))) => viewer.go_to_file(file),
        Some((folder, None)) => {
            if !viewer.closed_folders.remove(&folder) {
                viewer.closed_folders.insert(folder);
            }
        }
        None => return false,
    }
    true
}
