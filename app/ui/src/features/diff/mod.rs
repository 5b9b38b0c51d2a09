//! The diff viewer: a tree of files beside their changes, with comment threads between the lines.

mod cards;
mod code;
mod contents;
mod file;
mod list;
mod navigation;
mod rows;
mod toolbar;
mod tree;
mod words;
mod wrap;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use bridgeview_api::Command;
use bridgeview_store::review::{Anchor, Thread};
use bridgeview_store::{Agent, ThreadId};
use egui::{Id, Stroke, Ui};

pub use self::contents::Content;
use self::contents::Contents;
pub use self::file::FileDiff;
pub use self::navigation::Discardable;
use self::rows::{Card, Row, Shape};
pub use self::toolbar::{search_field, tools};
use super::region;
use crate::scene::{Region, Scene};
use crate::tokens::{GAP, SIDEBAR_WIDTH};

/// A narrower diff has no room for the tree.
const MIN_WIDTH_WITH_TREE: f32 = 3.0 * SIDEBAR_WIDTH;
const MIN_SPLIT_WIDTH: f32 = 900.0;

#[derive(Clone)]
pub struct ListedFile {
    pub diff: Arc<FileDiff>,
    /// Why the scope has nothing of this file. It is then listed folded, with its whole change.
    pub left_out: Option<&'static str>,
    /// None for what cannot be marked, such as a commit or merged work.
    pub is_viewed: Option<bool>,
    /// For a file that may be somebody else's.
    pub is_included: Option<bool>,
}

impl ListedFile {
    pub fn plain(diff: Arc<FileDiff>) -> Self {
        Self { diff, left_out: None, is_viewed: None, is_included: None }
    }

    pub fn path(&self) -> &str {
        &self.diff.change.path
    }

    fn is_to_read(&self) -> bool {
        self.left_out.is_none() && self.is_viewed != Some(true)
    }

    fn is_same_change(&self, other: &Self) -> bool {
        let [one, other] = [self, other].map(|file| &file.diff.change);
        (&one.old_blob, &one.new_blob, &one.version) == (&other.old_blob, &other.new_blob, &other.version)
            && (&one.old_path, one.added, one.removed) == (&other.old_path, other.added, other.removed)
    }
}

/// A comment that starts a thread, while it is being written.
struct Draft {
    number: u64,
    anchor: Anchor,
    text: String,
}

/// What the user has asked of the viewer's owner.
pub enum Request {
    ToggleViewed(String),
    ToggleIncluded(String),
    Discard(Discardable),
    Comment(Anchor, String),
    Send(Box<Command>),
}

#[derive(Default)]
pub struct Viewer {
    files: Vec<ListedFile>,
    threads: Vec<Thread>,
    drafts: Vec<Draft>,
    draft_count: u64,
    /// What is typed in each thread's field.
    replies: HashMap<ThreadId, String>,
    /// The thread whose field holds its last unsent comment, not a reply.
    editing: Option<ThreadId>,
    /// The files that the user has folded or unfolded.
    folded: HashMap<String, bool>,
    /// Viewed files are unfolded too, because the user has asked for a scope that has them.
    shows_viewed: bool,
    closed_folders: HashSet<String>,
    pub contents: Contents,
    shape: Shape,
    rows: Vec<Row>,
    card_heights: HashMap<Card, f32>,
    cursor: usize,
    selection_start: Option<usize>,
    offset: f32,
    has_moved_offset: bool,
    height: f32,
    /// The cursor must be scrolled into view.
    reveals: bool,
    /// None while the search is closed.
    pub query: Option<String>,
    /// The file and the line of each match.
    matches: Option<Vec<(usize, usize)>>,
    pub requests: Vec<Request>,
}

fn card_field(card: &Card) -> Id {
    Id::unique(("comment field", card))
}

impl Viewer {
    /// A file whose change is the same keeps its expanded lines and its fold.
    pub fn set_files(&mut self, mut files: Vec<ListedFile>, threads: Vec<Thread>) {
        self.rearrange(|viewer| {
            let earlier: HashMap<_, _> = viewer.files.iter().map(|file| (file.path(), file)).collect();
            for file in &mut files {
                let same = earlier.get(file.path()).filter(|earlier| earlier.is_same_change(file));
                match same.map(|same| same.is_viewed) {
                    Some(was_viewed) if was_viewed == file.is_viewed => {}
                    Some(Some(false)) => _ = viewer.folded.insert(file.path().into(), true),
                    _ => _ = viewer.folded.remove(file.path()),
                }
                if let Some(same) = same.filter(|same| same.diff.change.new_blob.is_some()) {
                    file.diff = same.diff.clone();
                }
            }
            let anchors = threads
                .iter()
                .map(|thread| &thread.anchor)
                .chain(viewer.drafts.iter().map(|draft| &draft.anchor));
            for Anchor { path, .. } in anchors {
                if !files.iter().any(|file| file.path() == path) {
                    let diff = FileDiff::new(
                        bridgeview_git::FileChange { path: path.clone(), ..Default::default() },
                        "",
                    );
                    files
                        .push(ListedFile { left_out: Some("Not changed"), ..ListedFile::plain(diff.into()) });
                }
            }
            let changes = files.iter().map(|file| &file.diff.change);
            let blobs: HashSet<_> = changes
                .flat_map(|change| [&change.old_blob, &change.new_blob])
                .flatten()
                .map(String::as_str)
                .collect();
            viewer.contents.retain(|blob| blobs.contains(blob));
            viewer.replies.retain(|id, _| threads.iter().any(|thread| thread.id == *id));
            viewer.files = files;
            viewer.threads = threads;
        });
    }

    /// Call this before the files of another scope are set.
    pub fn reset_folds(&mut self, shows_viewed: bool) {
        self.shows_viewed = shows_viewed;
        self.folded.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub fn has_typed_text(&self) -> bool {
        self.drafts
            .iter()
            .map(|draft| &draft.text)
            .chain(self.replies.values())
            .any(|text| !text.trim().is_empty())
    }

    pub fn is_being_written_in(&self) -> bool {
        !self.drafts.is_empty() || self.has_typed_text()
    }

    /// Goes to a comment that is typed and not yet added, and returns its field.
    pub fn go_to_typed_text(&mut self) -> Option<Id> {
        let drafts = self.drafts.iter().map(|draft| (Card::Draft(draft.number), &draft.text));
        let replies = self
            .threads
            .iter()
            .filter_map(|thread| Some((Card::Thread(thread.id.clone()), self.replies.get(&thread.id)?)));
        let card = drafts.chain(replies).find(|(_, text)| !text.trim().is_empty())?.0;
        Some(self.go_to_card(card))
    }

    fn is_folded(&self, place: usize) -> bool {
        let file = &self.files[place];
        self.folded.get(file.path()).copied().unwrap_or(
            file.left_out.is_some()
                || file.diff.change.generated
                || (file.is_viewed == Some(true) && !self.shows_viewed),
        )
    }

    fn set_folded(&mut self, place: usize, is_folded: bool) {
        self.rearrange(|viewer| _ = viewer.folded.insert(viewer.files[place].path().into(), is_folded));
    }

    /// Returns the field of the comment, which also takes back a text that was refused.
    pub fn add_draft(&mut self, anchor: Anchor, text: String) -> Id {
        let begun = self
            .drafts
            .iter()
            .find(|draft| draft.anchor == anchor && text.is_empty())
            .map(|draft| draft.number);
        let number = begun.unwrap_or_else(|| {
            self.draft_count += 1;
            self.rearrange(|viewer| viewer.drafts.push(Draft { number: viewer.draft_count, anchor, text }));
            self.draft_count
        });
        self.go_to_card(Card::Draft(number))
    }

    pub fn restore_reply(&mut self, thread: ThreadId, text: &str) {
        self.replies.entry(thread).or_default().insert_str(0, text);
    }

    fn send(&mut self, command: impl Into<Command>) {
        self.requests.push(Request::Send(command.into().into()));
    }
}

fn is_split<S>(scene: &Scene<'_, S>, width: f32) -> bool {
    scene.state.layout.is_diff_split.unwrap_or(width >= MIN_SPLIT_WIDTH)
}

/// `author` is the agent whose work this is. Without one, nothing can be commented on or discarded.
pub fn show(ui: &mut Ui, scene: &mut Scene<'_, Viewer>, author: Option<&Agent>) {
    let tokens = scene.tokens;
    let mut area = ui.available_rect_before_wrap().expand2(egui::vec2(GAP, 0.0));
    area.max.y += GAP;
    ui.set_clip_rect(area);
    let mut is_touched = false;
    if area.width() > MIN_WIDTH_WITH_TREE {
        let (left, right) = area.split_left_right_at_x(
            (area.left() + area.width() * 0.17)
                .clamp(area.left() + 170.0, area.left() + SIDEBAR_WIDTH + 50.0)
                .round(),
        );
        ui.painter().vline(left.right() - 0.5, left.y_range(), Stroke::new(1.0, tokens.line()));
        is_touched = tree::show(&mut region(ui, "Changed files", left.shrink(GAP)), tokens, scene.own);
        area = right;
    }
    let ui = &mut region(ui, "Diff", area);
    ui.set_clip_rect(area);
    if list::show(ui, scene, author) || is_touched {
        scene.state.focus.set(Region::Agents);
    }
}
