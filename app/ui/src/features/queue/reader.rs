//! A decision in the centre of the window, with its answers pinned below. A plan can be commented on.

use bridgeview_store::{Decision, DecisionId, DecisionKind};
use egui::{Id, Rect, ScrollArea, Ui, UiBuilder, vec2};

use super::request::{self, Placement};
use super::{QueueState, answers};
use crate::actions::Action;
use crate::document::{Annotations, Document};
use crate::features::wording::shortened;
use crate::features::{reading_column, region};
use crate::scene::{Intent, PlanComments, Region, Scene};
use crate::tokens::{GAP, LINE, PADDING, RADIUS, ROW, Tokens};
use crate::widgets::{Button, ButtonStyle, Field, Icon, Line, card, paragraph, rule};

const MAX_QUOTE_CHARS: usize = 160;
/// The room beside the text for the cursor and the comment button.
const MARGIN: f32 = ROW;
/// Blocks are measured only once they are visible, so a jump has to be corrected in the next frames.
const JUMP_FRAMES: u8 = 3;

#[derive(Default)]
pub struct Reader {
    decision: Option<DecisionId>,
    /// The block that a comment would be about. It shows once the user has moved it.
    cursor: Option<usize>,
    first_visible: usize,
    /// These are requests for the next frame.
    pub blocks_to_move: isize,
    pub pages_to_scroll: f32,
    pub wants_comment: bool,
    /// The block whose comment is being written.
    editing: Option<usize>,
    footer_height: f32,
    jump_frames_left: u8,
}

fn comment_field() -> Id {
    Id::unique("plan comment")
}

pub fn start_comment(scene: &mut Scene<'_, QueueState>, decision: &Decision) {
    if decision.kind == DecisionKind::Plan {
        scene.own.reader.wants_comment = true;
        scene.state.focus.request_field(comment_field());
    } else {
        scene.state.toast("Only a plan takes comments", false);
    }
}

struct Margins<'a> {
    tokens: Tokens,
    document: &'a Document,
    reader: &'a mut Reader,
    comments: &'a mut PlanComments,
    to_focus: &'a mut Option<Id>,
    takes_comments: bool,
    reveals_cursor: bool,
    first_visible: Option<usize>,
}

impl Annotations for Margins<'_> {
    fn has_any(&self, block: usize) -> bool {
        self.comments.contains_key(&block) || self.reader.cursor == Some(block)
    }

    fn after(&mut self, ui: &mut Ui, block: usize, rect: Rect) {
        let tokens = self.tokens;
        let visible = ui.clip_rect();
        if rect.bottom() > visible.top() + LINE {
            self.first_visible.get_or_insert(block);
        }
        if self.reader.cursor == Some(block) {
            let bar =
                Rect::from_x_y_ranges(rect.left() - PADDING..=rect.left() - PADDING + 2.0, rect.y_range());
            ui.painter().rect_filled(bar, RADIUS, tokens.accent());
            if self.reveals_cursor {
                let below = if self.reader.editing.is_some() { 4.0 * ROW } else { ROW };
                ui.scroll_to_rect(rect.with_min_y(rect.top() - ROW).with_max_y(rect.bottom() + below), None);
            } else if !visible.intersects(rect) && self.reader.editing.is_none() {
                self.reader.cursor = None;
            }
        }
        if self.takes_comments && ui.rect_contains_pointer(rect.expand2(vec2(MARGIN, 0.0))) {
            let place = Rect::from_min_size(rect.right_top() + vec2(2.0, 0.0), vec2(MARGIN, LINE));
            if Line::new(ui, place, tokens)
                .add(Button::icon(Icon::MessageSquarePlus, "Comment on this"))
                .clicked()
            {
                self.edit(block);
            }
        }
        if self.comments.contains_key(&block) {
            ui.add_space(GAP);
            ui.push_id(block, |ui| card(tokens.card(), tokens.line()).show(ui, |ui| self.comment(ui, block)));
        }
    }
}

impl Margins<'_> {
    fn edit(&mut self, block: usize) {
        let quote = shortened(&self.document.block_text(block).replace('\n', " "), MAX_QUOTE_CHARS);
        self.comments.entry(block).or_insert((quote, String::new()));
        self.reader.cursor = Some(block);
        self.reader.editing = Some(block);
        self.reveals_cursor = true;
        *self.to_focus = Some(comment_field());
    }

    fn comment(&mut self, ui: &mut Ui, block: usize) {
        let tokens = self.tokens;
        let is_edited = self.reader.editing == Some(block);
        let mut head = Line::next(ui, LINE + 2.0, tokens);
        let is_deleted = head.right().add(Button::icon(Icon::Trash2, "Delete the comment")).clicked();
        if !is_edited && head.add(Button::icon(Icon::Pencil, "Edit the comment")).clicked() {
            self.edit(block);
        }
        head.left().text("You", tokens.label().color(tokens.strong())).text("not sent", tokens.small());
        let Some((_, text)) = self.comments.get_mut(&block) else { return };
        if is_edited {
            let field = Field {
                id: comment_field(),
                label: "Comment",
                hint: "What should change? Enter adds it",
                style: tokens.body(),
                rows: 1,
            };
            let edited = field.show(ui, tokens, text, self.to_focus);
            if edited.submitted || !(edited.has_focus || self.to_focus.is_some()) {
                edited.response.surrender_focus();
                self.reader.editing = None;
            }
        } else {
            paragraph(ui, text, tokens.body().color(tokens.strong()));
        }
        if is_deleted || (text.trim().is_empty() && self.reader.editing != Some(block)) {
            self.comments.remove(&block);
            self.reader.editing.take_if(|edited| *edited == block);
        }
    }
}

pub fn show(ui: &mut Ui, scene: &mut Scene<'_, QueueState>, decision: &Decision) {
    let mut reader = std::mem::take(&mut scene.own.reader);
    if reader.decision.as_ref() != Some(&decision.id) {
        reader = Reader { decision: Some(decision.id.clone()), ..Reader::default() };
    }
    let area = ui.available_rect_before_wrap();
    let (body, foot) =
        area.split_top_bottom_at_y(area.bottom() - reader.footer_height.min(area.height() * 0.6));
    text(&mut region(ui, "Request", body), scene, decision, &mut reader);

    let ui = &mut region(ui, "Answers", foot);
    rule(ui, scene.tokens, foot.top() + 1.0);
    let height = ScrollArea::vertical()
        .min_scrolled_height(0.0)
        .show(ui, |ui| footer(ui, scene, decision))
        .content_size
        .y;
    if std::mem::replace(&mut reader.footer_height, height) != height {
        ui.request_repaint();
    }
    scene.own.reader = reader;
}

fn text(ui: &mut Ui, scene: &mut Scene<'_, QueueState>, decision: &Decision, reader: &mut Reader) {
    let tokens = scene.tokens;
    let document = Document::of(ui, request::format_of(decision), request::text_of(scene.snapshot, decision));
    let last = document.block_count().saturating_sub(1);
    let takes_comments = decision.kind == DecisionKind::Plan;
    let moves = std::mem::take(&mut reader.blocks_to_move);
    reader.jump_frames_left =
        if moves == isize::MAX { JUMP_FRAMES } else { reader.jump_frames_left.saturating_sub(1) };
    let moves = if reader.jump_frames_left > 0 && moves == 0 { isize::MAX } else { moves };
    if moves == isize::MAX {
        ui.request_repaint();
    }
    let mut distance = std::mem::take(&mut reader.pages_to_scroll) * (ui.available_height() - 2.0 * ROW);
    // Only a plan has a cursor. Elsewhere the same keys scroll.
    if takes_comments && moves != 0 {
        let moved =
            reader.cursor.map_or(reader.first_visible.saturating_add_signed(moves - moves.signum()), |at| {
                at.saturating_add_signed(moves)
            });
        reader.cursor = Some(moved.min(last));
    } else {
        distance += moves.clamp(-100_000, 100_000) as f32 * 2.0 * LINE;
    }
    if ui.rect_contains_pointer(ui.max_rect()) && ui.input(|input| input.pointer.any_pressed()) {
        scene.state.focus.set(Region::Agents);
    }
    let column = reading_column(ui.max_rect().shrink2(vec2(MARGIN - PADDING, 0.0))).x_range();
    ScrollArea::vertical().id_salt(&decision.id).animated(false).auto_shrink(false).show(ui, |ui| {
        if distance != 0.0 {
            ui.scroll_with_delta(vec2(0.0, -distance));
        }
        let place = Rect::from_x_y_ranges(column, ui.max_rect().y_range());
        ui.scope_builder(UiBuilder::new().max_rect(place), |ui| {
            ui.add_space(PADDING);
            let start = ui.cursor().top();
            let mut comments =
                std::mem::take(&mut scene.own.drafts.entry(decision.id.clone()).or_default().comments);
            let mut to_focus = scene.state.focus.requested_field().take();
            let commented = std::mem::take(&mut reader.wants_comment)
                .then(|| reader.cursor.unwrap_or(reader.first_visible));
            let mut margins = Margins {
                tokens,
                document: &document,
                reader,
                comments: &mut comments,
                to_focus: &mut to_focus,
                takes_comments,
                reveals_cursor: moves != 0,
                first_visible: None,
            };
            commented.into_iter().for_each(|block| margins.edit(block));
            request::show(ui, scene, decision, &tokens.prose(), &mut margins);
            reader.first_visible = margins.first_visible.unwrap_or(0);
            scene.state.focus.request_field(to_focus);
            scene.own.drafts.entry(decision.id.clone()).or_default().comments = comments;
            request::track_visibility(
                ui,
                scene,
                decision,
                Placement { is_in_reader: true, start, offset: 0.0, is_cut: false },
            );
            ui.allocate_space(vec2(1.0, ROW));
        });
    });
}

fn footer(ui: &mut Ui, scene: &mut Scene<'_, QueueState>, decision: &Decision) {
    let tokens = scene.tokens;
    let is_focused = scene.state.focus.region() == Region::Agents;
    ui.add_space(GAP);
    answers::show(ui, scene, decision, is_focused);
    answers::offer_alike(ui, scene, decision, is_focused);
    let mut line = Line::next(ui, ROW, tokens);
    let small = |text, icon| Button::new(text, ButtonStyle::Small).with_icon(icon);
    if line
        .right()
        .add(small(if decision.snoozed_until.is_some() { "Wake" } else { "Snooze" }, Icon::AlarmClock))
        .clicked()
    {
        scene.intents.push(Intent::Snooze(decision.id.clone()));
    }
    if line.add(small("Copy", Icon::Copy)).clicked() {
        line.ui.copy_text(decision.text.clone());
    }
    if line.add(small("Conversation so far", Icon::MessagesSquare)).clicked() {
        scene.state.reading = None;
    }
    let draft = scene.own.drafts.entry(decision.id.clone()).or_default();
    let hint = match () {
        _ if !draft.has_shown_end => {
            format!("Read to the end to answer: {}", scene.keymap.short_hint(Action::ScrollPageDown))
        }
        _ if draft.comment_count() > 0 => "If you approve, your comments follow after its turn".into(),
        _ => return,
    };
    line.left().label(&hint, tokens.small());
}
