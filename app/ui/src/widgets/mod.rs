//! The small set of widgets that every view is made of. Each has an accessibility label.

mod button;
mod field;
mod line;

use std::sync::Arc;

use bridgeview_store::history::Terms;
use bridgeview_store::text::visible;
use egui::text::{CCursor, CCursorRange, LayoutJob, TextFormat, TextWrapping};
use egui::{
    Align2, Color32, CursorIcon, Frame, Galley, Id, Key, Margin, Modifiers, OpenUrl, Pos2, Rect, Response,
    Role, Sense, Shape, Stroke, StrokeKind, TextEdit, Ui, WidgetInfo, vec2,
};
pub use lucide_icons::Icon;

pub use self::button::{Button, ButtonStyle};
pub use self::field::Field;
pub use self::line::Line;
use crate::fonts::Face;
use crate::tokens::{CARD_RADIUS, DIALOG_WIDTH, GAP, ICON, PADDING, RADIUS, ROW, TOOLBAR, TextStyle, Tokens};

/// The name of the modifier that is Cmd on macOS.
pub const COMMAND: &str = if cfg!(target_os = "macos") { "Cmd" } else { "Ctrl" };
/// Other schemes are not opened, because they start whichever program has registered them.
const OPENED_SCHEMES: [&str; 3] = ["http://", "https://", "mailto:"];
const POINTER_IDLE_TIMEOUT_SECONDS: f32 = 20.0;

/// No line has room for more, and laying out a whole reply would take a full frame.
const MAX_LAYOUT_CHARS: usize = 400;

/// Lays out at most `rows` rows, ending in an ellipsis if the text is truncated.
pub fn truncated(ui: &Ui, text: &str, style: &TextStyle, width: f32, rows: usize) -> Arc<Galley> {
    let end = text.char_indices().nth(MAX_LAYOUT_CHARS).map_or(text.len(), |(end, _)| end);
    let line = visible(&text[..end]).replace(['\n', '\t'], " ");
    let mut job = LayoutJob::simple_singleline(line, style.font.clone(), style.color);
    job.wrap = TextWrapping {
        max_width: width.max(1.0),
        max_rows: rows,
        break_anywhere: rows == 1,
        ..TextWrapping::default()
    };
    ui.painter().layout_job(job)
}

pub fn labelled(response: Response, role: Role, label: impl Fn() -> String) -> Response {
    response.widget_info(|| WidgetInfo::labeled(role, response.enabled(), label()));
    response
}

/// Keys are routed by the window, so nothing but text fields takes egui's focus.
pub fn clickable(ui: &Ui, rect: Rect, id: Id, label: impl Fn() -> String) -> Response {
    labelled(ui.interact(rect, id, Sense::CLICK), Role::Button, label)
        .on_hover_cursor(CursorIcon::PointingHand)
}

pub fn paint_icon(ui: &Ui, icon: Icon, center: Pos2, color: Color32) {
    // The font's glyphs sit above the middle of their row.
    ui.painter().text(
        center + vec2(0.0, 1.0),
        Align2::CENTER_CENTER,
        icon.unicode(),
        Face::Icons.at(ICON),
        color,
    );
}

/// Opens a web or mail address. Returns whether it was one.
pub fn open_link(context: &egui::Context, target: &str) -> bool {
    let is_opened = OPENED_SCHEMES.iter().any(|scheme| target.to_lowercase().starts_with(scheme));
    if is_opened {
        context.open_url(OpenUrl::new_tab(target));
    }
    is_opened
}

/// Returns whether the pointer is in `rect` and has moved recently. What it points at must then stay put.
/// With `has_changes`, a frame is drawn once that has ended.
pub fn is_pointer_active(ui: &Ui, rect: Rect, has_changes: bool) -> bool {
    let left = POINTER_IDLE_TIMEOUT_SECONDS - ui.input(|input| input.pointer.time_since_last_movement());
    let is_held = left > 0.0 && ui.pointer_hover_pos().is_some_and(|pointer| rect.contains(pointer));
    if is_held && has_changes {
        ui.request_repaint_after_secs(left);
    }
    is_held
}

/// Draws a line across the view, in the margin too.
pub fn rule(ui: &Ui, tokens: Tokens, y: f32) {
    let across = ui.max_rect().x_range().expand(GAP);
    ui.painter().with_clip_rect(ui.clip_rect()).hline(
        across,
        y.round() - 0.5,
        Stroke::new(1.0, tokens.line()),
    );
}

/// The strip of controls at the top of a view.
pub fn toolbar(ui: &mut Ui, tokens: Tokens) -> Line<'_> {
    let (_, rect) = ui.allocate_space(vec2(ui.available_width(), TOOLBAR - GAP));
    ui.add_space(GAP);
    Line::new(ui, rect.translate(vec2(0.0, -GAP / 2.0)), tokens)
}

/// A dialog's title. Returns whether its close button was clicked.
pub fn dialog_title(ui: &mut Ui, tokens: Tokens, title: &str) -> bool {
    let mut line = Line::next(ui, ROW, tokens);
    let closed = line.right().add(Button::icon(Icon::X, "Close")).clicked();
    line.left().label(title, tokens.name());
    closed
}

/// Reserves space for all rows, and draws only the visible ones.
pub fn visible_rows<T>(ui: &mut Ui, height: f32, all: &[T], mut draw: impl FnMut(&mut Ui, &T)) {
    let [first, end] = [ui.clip_rect().top(), ui.clip_rect().bottom() + height]
        .map(|edge| (((edge - ui.cursor().top()) / height) as usize).min(all.len()));
    ui.add_space(first as f32 * height);
    all[first..end].iter().for_each(|item| draw(ui, item));
    ui.add_space((all.len() - end) as f32 * height);
}

/// A row of a list. The caller fills its line.
pub fn row(
    ui: &mut Ui,
    tokens: Tokens,
    id: Id,
    sense: Sense,
    is_selected: bool,
    label: impl Fn() -> String,
) -> (Response, Line<'_>) {
    let (_, rect) = ui.allocate_space(vec2(ui.available_width(), ROW));
    let response = ui.interact(rect, id, sense);
    response.widget_info(|| WidgetInfo::selected(Role::Button, true, is_selected, label()));
    if is_selected || response.hovered() {
        ui.painter().rect_filled(
            rect,
            RADIUS,
            if is_selected { tokens.selection() } else { tokens.control() },
        );
    }
    (response, Line::new(ui, rect.shrink2(vec2(GAP, 0.0)), tokens))
}

pub fn section<'a>(ui: &'a mut Ui, tokens: Tokens, title: &str, count: usize) -> Line<'a> {
    let mut line = Line::next(ui, ROW, tokens);
    line.space(GAP - 1.0).label(title, tokens.label()).text(&count.to_string(), tokens.small());
    line
}

/// Wrapped text of at most `rows` rows.
pub fn excerpt(ui: &mut Ui, text: &str, style: TextStyle, rows: usize) {
    ui.add_space(2.0);
    ui.label(truncated(ui, text, &style, ui.available_width(), rows));
    ui.add_space(2.0);
}

/// Wrapped text that can be selected, and is never truncated.
pub fn paragraph(ui: &mut Ui, text: &str, style: TextStyle) {
    ui.add_space(2.0);
    ui.add(
        egui::Label::new(egui::RichText::new(visible(text)).font(style.font).color(style.color))
            .wrap()
            .selectable(true),
    );
    ui.add_space(2.0);
}

/// Wrapped text of at most `rows` rows, with the search terms highlighted.
pub fn highlighted(
    ui: &Ui,
    text: &str,
    terms: &Terms,
    style: &TextStyle,
    tokens: Tokens,
    rows: usize,
) -> Arc<Galley> {
    let text = visible(text);
    let mut job = LayoutJob::default();
    let mut end = 0;
    let plain = TextFormat::simple(style.font.clone(), style.color);
    let found =
        TextFormat { color: tokens.strong(), background: tokens.faded(tokens.attention()), ..plain.clone() };
    for place in terms.match_ranges(&text) {
        job.append(&text[end..place.start], 0.0, plain.clone());
        end = place.end;
        job.append(&text[place], 0.0, found.clone());
    }
    job.append(&text[end..], 0.0, plain);
    job.wrap = TextWrapping {
        max_width: ui.available_width(),
        max_rows: rows,
        break_anywhere: rows == 1,
        ..TextWrapping::default()
    };
    ui.painter().layout_job(job)
}

/// What a view says while it has nothing to show.
pub fn empty_state(ui: &mut Ui, tokens: Tokens, title: &str, text: &str) {
    let area = ui.available_rect_before_wrap();
    let size = vec2((DIALOG_WIDTH * 0.78).min(area.width() - 2.0 * PADDING), 4.0 * ROW);
    let ui = &mut ui.new_child(
        egui::UiBuilder::new().max_rect(Rect::from_center_size(area.center() - vec2(0.0, ROW), size)),
    );
    paragraph(ui, title, tokens.heading());
    ui.add_space(GAP);
    paragraph(ui, text, tokens.body().color(tokens.weak()));
}

/// Scrolls to row `wanted` in a list that draws only the rows from `first` on.
pub fn scroll_to_row(ui: &Ui, first: usize, wanted: usize) {
    let top = ui.cursor().min + vec2(0.0, (wanted as f32 - first as f32) * ROW);
    ui.scroll_to_rect(Rect::from_min_size(top, vec2(1.0, ROW)), None);
}

/// Call this inside a dialog's scroll area.
pub fn scroll_by_keys(ui: &Ui, page: f32) {
    let step = 2.0 * ROW;
    for (key, distance) in [
        (Key::ArrowDown, -step),
        (Key::J, -step),
        (Key::PageDown, -page),
        (Key::ArrowUp, step),
        (Key::K, step),
        (Key::PageUp, page),
    ] {
        if take_key(ui, key, Modifiers::NONE) {
            ui.scroll_with_delta(vec2(0.0, distance));
        }
    }
}

pub fn card(fill: Color32, outline: Color32) -> Frame {
    Frame::new()
        .fill(fill)
        .stroke(Stroke::new(1.0, outline))
        .corner_radius(CARD_RADIUS)
        .inner_margin(Margin::symmetric(PADDING as i8 - 1, GAP as i8 + 1))
}

pub fn outline(ui: &Ui, rect: Rect, radius: u8, color: Color32) {
    ui.painter().rect_stroke(rect, radius, Stroke::new(1.0, color), StrokeKind::Inside);
}

pub fn dashed_outline(ui: &Ui, rect: Rect, color: Color32) {
    let rect = rect.shrink(0.5);
    let corners =
        [rect.left_top(), rect.right_top(), rect.right_bottom(), rect.left_bottom(), rect.left_top()];
    ui.painter().extend(Shape::dashed_line(&corners, Stroke::new(1.0, color), 5.0, 4.0));
}

/// Takes a press with exactly these modifiers out of the input.
pub fn take_key(ui: &Ui, wanted: Key, held: Modifiers) -> bool {
    let is_it = |event: &egui::Event| matches!(event, egui::Event::Key { key, pressed: true, modifiers, .. } if *key == wanted && modifiers.matches_exact(held));
    ui.input_mut(|input| input.events.extract_if(.., |event| is_it(event)).count() > 0)
}

/// Like `take_key` with Alt, which on some layouts also types a character.
pub fn take_alt_key(ui: &Ui, wanted: Key) -> bool {
    let is_taken = take_key(ui, wanted, Modifiers::ALT);
    if is_taken {
        ui.input_mut(|input| input.events.retain(|event| !matches!(event, egui::Event::Text(_))));
    }
    is_taken
}

/// Puts a text field's caret before the character with this index.
pub fn move_caret(ui: &Ui, field: Id, index: usize) {
    let mut state = TextEdit::load_state(ui.ctx(), field).unwrap_or_default();
    state.cursor.set_char_range(Some(CCursorRange::one(CCursor::new(index))));
    state.store(ui.ctx(), field);
}
