//! Comment threads, and the comments that are being written, between the lines of a diff.

use bridgeview_api::requests::{AddReply, EditComment, ResolveThread};
use bridgeview_store::Agent;
use bridgeview_store::review::{Anchor, Thread, format_lines};
use egui::{Align, Id, Layout, Rect, Ui, UiBuilder, vec2};

use super::rows::Card;
use super::{Draft, Request, Viewer, card_field};
use crate::document::markdown;
use crate::features::wording::short_age;
use crate::scene::{Region, Scene};
use crate::tokens::{GAP, LINE, PADDING, READING_WIDTH, ROW, Tokens};
use crate::widgets::{Button, ButtonStyle, Field, Icon, Line, card, excerpt, move_caret};

const MAX_QUOTED_LINES: usize = 4;

/// `row` has the row's index, its card, and whether its lines are right above. Returns the row's height.
pub(super) fn show(
    ui: &mut Ui,
    scene: &mut Scene<'_, Viewer>,
    author: Option<&Agent>,
    row: (usize, &Card, bool),
    rect: Rect,
) -> f32 {
    let (index, which, is_at_its_lines) = row;
    let tokens = scene.tokens;
    let viewer = &*scene.own;
    let thread = viewer.threads.iter().find(|thread| *which == Card::Thread(thread.id.clone())).cloned();
    let draft = viewer.drafts.iter().position(|draft| *which == Card::Draft(draft.number));
    let is_removed = thread
        .iter()
        .map(|thread| &thread.anchor)
        .chain(draft.map(|place| &viewer.drafts[place].anchor))
        .any(|anchor| anchor.removed);
    let is_on_one_side =
        viewer.is_split() && is_at_its_lines && viewer.files[viewer.rows[index].file].diff.has_two_sides();
    let area = match rect.split_left_right_at_fraction(0.5) {
        (left, _) if is_on_one_side && is_removed => left,
        (_, right) if is_on_one_side => right,
        _ => rect.with_max_x(rect.right().min(rect.left() + READING_WIDTH)),
    };
    let edge = if viewer.cursor == index { tokens.working() } else { tokens.hover() };
    let builder = UiBuilder::new()
        .scope_id(Id::unique(("card", which)))
        .max_rect(area.shrink2(vec2(PADDING, GAP)))
        .layout(Layout::top_down(Align::Min));
    let shown = card(tokens.card(), edge).show(&mut ui.new_child(builder), |ui| match (&thread, draft) {
        (Some(thread), _) => show_thread(ui, scene, author, thread, is_at_its_lines),
        (_, Some(place)) => show_draft(ui, scene, place, is_at_its_lines),
        _ => {}
    });
    if ui.rect_contains_pointer(shown.response.rect) && ui.input(|input| input.pointer.any_pressed()) {
        scene.own.cursor = index;
        scene.own.selection_start = None;
        scene.state.focus.set(Region::Agents);
    }
    (shown.response.rect.height() + 2.0 * GAP).round()
}

fn describe_lines(anchor: &Anchor) -> String {
    let removed = if anchor.removed { "removed " } else { "" };
    match anchor.lines() {
        Some((first, last)) => {
            format!("{removed}line{} {}", if first == last { "" } else { "s" }, format_lines((first, last)))
        }
        None => "whole file".into(),
    }
}

fn quote(ui: &mut Ui, tokens: Tokens, anchor: &Anchor) {
    let lines = anchor.quote.lines().take(MAX_QUOTED_LINES);
    lines.for_each(|line| excerpt(ui, line.trim(), tokens.code().color(tokens.weak()), 1));
}

/// Returns whether Enter was pressed on a text, which also leaves the field.
fn field(
    ui: &mut Ui,
    tokens: Tokens,
    (id, label, hint): (Id, &str, &str),
    text: &mut String,
    to_focus: &mut Option<Id>,
) -> bool {
    if *to_focus == Some(id) {
        move_caret(ui, id, text.chars().count());
    }
    let edited = Field { id, label, hint, style: tokens.body(), rows: 1 }.show(ui, tokens, text, to_focus);
    if edited.submitted {
        edited.response.surrender_focus();
    }
    edited.submitted && !text.trim().is_empty()
}

fn show_draft(ui: &mut Ui, scene: &mut Scene<'_, Viewer>, place: usize, is_at_its_lines: bool) {
    let tokens = scene.tokens;
    let draft = &mut scene.own.drafts[place];
    let id = card_field(&Card::Draft(draft.number));
    let title = format!("Comment on {}", draft.anchor.place());
    Line::next(ui, LINE + GAP, tokens)
        .name(&title)
        .text("You", tokens.name())
        .text(&describe_lines(&draft.anchor), tokens.detail());
    if !is_at_its_lines {
        quote(ui, tokens, &draft.anchor);
    }
    let is_entered = field(
        ui,
        tokens,
        (id, "Comment", "What should change?"),
        &mut draft.text,
        scene.state.focus.requested_field(),
    );
    ui.add_space(GAP);
    let mut line = Line::next(ui, ROW, tokens);
    let is_added =
        line.right().add(Button::new("Add comment", ButtonStyle::Primary).with_key("Enter")).clicked()
            || is_entered;
    let is_cancelled = line.button("Cancel", ButtonStyle::Quiet).clicked();
    line.left().text("Shift+Enter makes a new line", tokens.small());
    if is_added || is_cancelled {
        let text = std::mem::take(&mut draft.text);
        let request =
            (is_added && !text.trim().is_empty()).then(|| Request::Comment(draft.anchor.clone(), text));
        scene.own.requests.extend(request);
        ui.memory_mut(|memory| memory.surrender_focus(id));
    }
}

/// Closes the drafts that are empty and no longer written in. Returns whether there were any.
pub(super) fn close_drafts(ui: &Ui, scene: &mut Scene<'_, Viewer>) -> bool {
    let fields = [ui.memory(|memory| memory.focused()), *scene.state.focus.requested_field()];
    let is_kept = |draft: &Draft| {
        !draft.text.trim().is_empty() || fields.contains(&Some(card_field(&Card::Draft(draft.number))))
    };
    let has_closed = !scene.own.drafts.iter().all(is_kept);
    if has_closed {
        scene.own.rearrange(|viewer| viewer.drafts.retain(is_kept));
    }
    has_closed
}

fn show_thread(
    ui: &mut Ui,
    scene: &mut Scene<'_, Viewer>,
    author: Option<&Agent>,
    thread: &Thread,
    is_at_its_lines: bool,
) {
    let tokens = scene.tokens;
    let id = &thread.id;
    let field_id = card_field(&Card::Thread(id.clone()));
    let is_written_in = *scene.state.focus.requested_field() == Some(field_id)
        || ui.memory(|memory| memory.has_focus(field_id));
    let toggle = ResolveThread { thread: id.clone(), is_resolved: !thread.resolved };
    let mut line = Line::next(ui, LINE + GAP, tokens);
    line.name(&format!("Thread on {}", thread.anchor.place())).right();
    if thread.resolved
        && line.named_button("Reopen", &format!("Reopen thread {id}"), ButtonStyle::Small).clicked()
    {
        scene.own.send(toggle.clone());
    }
    for (is_shown, text, color) in [
        (thread.resolved, "Resolved", tokens.weak()),
        (thread.code_changed, "Code changed", tokens.success()),
    ] {
        if is_shown {
            line.name(text).badge(text, color);
        }
    }
    let has_unsent = thread.unsent().next().is_some();
    if has_unsent {
        if line.add(Button::icon(Icon::Trash2, &format!("Delete the comment in thread {id}"))).clicked() {
            scene.own.delete_comment(thread);
        }
        if line.add(Button::icon(Icon::Pencil, &format!("Edit the comment in thread {id}"))).clicked() {
            scene.state.focus.request_field(scene.own.write_in(Card::Thread(id.clone())));
        }
        line.badge("Not sent", tokens.attention());
    }
    line.left()
        .text("You", tokens.name())
        .text(&format!("{} · round {}", describe_lines(&thread.anchor), thread.round), tokens.detail());
    if thread.resolved && !is_written_in {
        line.text(thread.comments.first().map_or("", |first| &first.text), tokens.detail());
        return;
    }
    if thread.code_changed || !is_at_its_lines {
        quote(ui, tokens, &thread.anchor);
    }
    let is_editing = scene.own.editing.as_ref() == Some(id);
    for (place, comment) in
        thread.comments.iter().enumerate().take(thread.comments.len() - usize::from(is_editing && has_unsent))
    {
        if place > 0 {
            let age = short_age(ui, comment.created_at);
            let mut line = Line::next(ui, LINE + GAP, tokens);
            if let Some(agent) = author.filter(|_| comment.author.is_some()) {
                line.provider(&agent.kind, scene.kind_label(agent));
            }
            line.text(comment.author.as_deref().unwrap_or("You"), tokens.name()).text(&age, tokens.detail());
        }
        markdown(ui, tokens, &comment.text, tokens.body());
    }
    ui.add_space(GAP);
    let (left, right) =
        ui.available_rect_before_wrap().split_left_right_at_x(ui.max_rect().right() - 2.8 * ROW);
    let text = scene.own.replies.entry(id.clone()).or_default();
    let label = format!("Reply in thread {id}");
    let is_entered = ui
        .scope_builder(UiBuilder::new().max_rect(left), |ui| {
            field(ui, tokens, (field_id, &label, "Reply…"), text, scene.state.focus.requested_field())
        })
        .inner;
    ui.expand_to_include_x(right.right());
    let has_text = !text.trim().is_empty();
    let verb = match () {
        _ if !has_text => "Resolve",
        _ if is_editing => "Save",
        _ => "Reply",
    };
    let mut line = Line::new(ui, right.with_max_y(right.top() + ROW), tokens);
    let is_clicked =
        line.right().named_button(verb, &format!("{verb} thread {id}"), ButtonStyle::Normal).clicked();
    let is_unedited =
        is_editing && thread.comments.last().is_some_and(|last| !has_text || last.text == *text);
    if has_text && (is_entered || is_clicked) {
        let text = std::mem::take(text);
        match scene.own.editing.take_if(|_| is_editing).filter(|_| has_unsent) {
            Some(thread) => scene.own.send(EditComment { thread, text: Some(text) }),
            None => scene.own.send(AddReply { thread: id.clone(), text }),
        }
    } else if is_clicked {
        scene.own.send(toggle);
    } else if is_unedited && !is_written_in && !scene.state.focus.awaits_field() {
        text.clear();
        scene.own.editing = None;
    }
}
