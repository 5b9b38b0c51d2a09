//! The small set of widgets that every view is made of. Each has an accessibility label.

use std::sync::Arc;

use bridgeview_store::history::Terms;
use bridgeview_store::text::visible;
use egui::text::{LayoutJob, TextFormat, TextWrapping};
use egui::{
    Color32, CursorIcon, Frame, Galley, Id, Key, KeyboardShortcut, Margin, Modifiers, Rect, Response, Role,
    Sense, Shape, Stroke, StrokeKind, TextEdit, Ui, Vec2, WidgetInfo, pos2, vec2,
};

use crate::tokens::{CARD_RADIUS, DIALOG_WIDTH, GAP, LINE, PADDING, RADIUS, ROW, TextStyle, Tokens};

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

/// A horizontal layout in which each item takes space from the left or the right.
pub struct Line<'a> {
    ui: &'a Ui,
    pub rect: Rect,
    tokens: Tokens,
    pub from_right: bool,
}

impl<'a> Line<'a> {
    pub fn new(ui: &'a Ui, rect: Rect, tokens: Tokens) -> Self {
        Self { ui, rect, tokens, from_right: false }
    }

    /// The next line of a column.
    pub fn next(ui: &'a mut Ui, height: f32, tokens: Tokens) -> Self {
        let (_, rect) = ui.allocate_space(vec2(ui.available_width(), height));
        Self::new(ui, rect, tokens)
    }

    pub fn right(&mut self) -> &mut Self {
        self.from_right = true;
        self
    }

    pub fn left(&mut self) -> &mut Self {
        self.from_right = false;
        self
    }

    pub fn take(&mut self, size: Vec2) -> Rect {
        let left = if self.from_right { self.rect.right() - size.x } else { self.rect.left() };
        if self.from_right {
            self.rect.max.x -= size.x + GAP;
        } else {
            self.rect.min.x += size.x + GAP;
        }
        Rect::from_min_size(pos2(left, self.rect.center().y - size.y / 2.0), size)
    }

    pub fn space(&mut self, width: f32) -> &mut Self {
        self.take(vec2(width - GAP, 0.0));
        self
    }

    /// The text is omitted if there is no room for even a few letters.
    pub fn text(&mut self, text: &str, style: TextStyle) -> &mut Self {
        if !text.is_empty() && self.rect.width() > 0.0 {
            let galley = truncated(self.ui, text, &style, self.rect.width(), 1);
            if !galley.elided || self.rect.width() > ROW {
                let rect = self.take(galley.size());
                self.ui.painter().galley(rect.min, galley, style.color);
            }
        }
        self
    }

    /// Draws text with its own accessibility label, for use outside a labelled widget.
    pub fn label(&mut self, text: &str, style: TextStyle) -> &mut Self {
        self.name(text).text(text, style)
    }

    /// Gives the rest of the line an accessibility label.
    pub fn name(&mut self, text: &str) -> &mut Self {
        labelled(
            self.ui.interact(self.rect, self.ui.scope_id().with(text), Sense::hover()),
            Role::Label,
            || text.into(),
        );
        self
    }

    pub fn dot(&mut self, color: Color32) -> &mut Self {
        let rect = self.take(Vec2::splat(9.0));
        self.ui.painter().circle_filled(rect.center(), 4.0, color);
        self
    }

    pub fn tick(&mut self, is_ticked: bool) -> &mut Self {
        let rect = self.take(Vec2::splat(LINE - GAP));
        let painter = self.ui.painter();
        if is_ticked {
            let points = [(0.22, 0.52), (0.42, 0.72), (0.78, 0.3)].map(|(x, y)| rect.lerp_inside(vec2(x, y)));
            painter.rect_filled(rect, RADIUS - 2, self.tokens.accent());
            painter.line(points.into(), Stroke::new(1.6, self.tokens.on_accent()));
        } else {
            outline(self.ui, rect, RADIUS - 2, self.tokens.weak());
        }
        self
    }

    pub fn clickable(&self, rect: Rect, label: &str) -> Response {
        clickable(self.ui, rect, self.ui.scope_id().with(label), || label.into())
    }

    fn boxed(&mut self, text: &str, style: TextStyle, padding: Vec2, fill: Color32) -> Rect {
        let galley = truncated(self.ui, text, &style, f32::INFINITY, 1);
        let rect = self.take(galley.size() + padding * 2.0);
        self.ui.painter().rect_filled(rect, RADIUS - 1, fill);
        self.ui.painter().galley(rect.min + padding, galley, style.color);
        rect
    }

    pub fn badge(&mut self, text: &str, color: Color32) -> &mut Self {
        self.boxed(text, self.tokens.label().color(color), vec2(4.0, 1.0), self.tokens.tint(color));
        self
    }

    /// Draws a host's badge, or nothing for the local machine.
    pub fn host(&mut self, host: &Option<String>) -> &mut Self {
        match host {
            Some(name) => self.badge(name, self.tokens.review()),
            None => self,
        }
    }

    pub fn priority(&mut self, priority: u8) -> &mut Self {
        // Digits differ in width, and the titles after them must line up.
        let end = self.rect.left() + ROW + 1.0;
        self.badge(&format!("P{priority}"), self.tokens.priority(priority));
        self.rect.min.x = end;
        self
    }

    /// Draws counts such as "+48 −12". A zero count is omitted.
    pub fn line_counts(&mut self, added: usize, removed: usize) -> &mut Self {
        let mut parts = [('+', added, self.tokens.success()), ('−', removed, self.tokens.danger())];
        if self.from_right {
            parts.reverse();
        }
        for (sign, count, color) in parts.into_iter().filter(|(_, count, _)| *count > 0) {
            self.text(&format!("{sign}{count}"), self.tokens.small().color(color));
        }
        self
    }

    pub fn key(&mut self, key: &str) -> &mut Self {
        if !key.is_empty() {
            self.boxed(key, self.tokens.key(), vec2(5.0, 2.0), self.tokens.hover());
        }
        self
    }

    pub fn button(&mut self, text: &str, button_style: ButtonStyle) -> Response {
        self.named_button(text, text, button_style)
    }

    /// A button with a separate accessibility label, for when its text does not say what it does.
    pub fn named_button(&mut self, text: &str, label: &str, button_style: ButtonStyle) -> Response {
        let tokens = self.tokens;
        let (style, fill) = match button_style {
            ButtonStyle::Primary => (tokens.title().color(tokens.on_accent()), tokens.accent()),
            ButtonStyle::Normal => (tokens.title(), tokens.control()),
            ButtonStyle::Quiet => (tokens.body().color(tokens.weak()), Color32::TRANSPARENT),
            ButtonStyle::Small => (tokens.small(), Color32::TRANSPARENT),
        };
        let galley = truncated(self.ui, text, &style, self.rect.width().max(ROW * 2.0) - PADDING, 1);
        let size = if button_style == ButtonStyle::Small {
            vec2(galley.size().x.max(GAP) + 2.0 * GAP, LINE)
        } else {
            vec2(galley.size().x + 2.0 * PADDING, ROW)
        };
        let rect = self.take(size);
        let response = clickable(self.ui, rect, self.ui.scope_id().with(label), || label.into());
        let hovered = if button_style == ButtonStyle::Primary {
            fill.lerp_to_gamma(tokens.on_accent(), 0.12)
        } else {
            tokens.hover()
        };
        self.ui.painter().rect_filled(rect, RADIUS, if response.hovered() { hovered } else { fill });
        self.ui.painter().galley(rect.center() - galley.size() / 2.0, galley, style.color);
        response
    }

    /// Returns the filter that was picked. With less room than `width`, only the current filter is shown, and
    /// clicking it picks the next.
    pub fn filters<T: Copy + PartialEq>(
        &mut self,
        all: &[(T, &str)],
        shown: T,
        noun: &str,
        width: f32,
    ) -> Option<T> {
        let is_narrow = self.rect.width() < width;
        let others =
            if self.rect.width() > DIALOG_WIDTH * 0.85 { ButtonStyle::Quiet } else { ButtonStyle::Small };
        let mut picked = None;
        for (index, (filter, name)) in
            all.iter().enumerate().filter(|(_, (it, _))| !is_narrow || *it == shown)
        {
            let text = if is_narrow { format!("{name} ›") } else { name.to_string() };
            let button_style = if *filter == shown { ButtonStyle::Normal } else { others };
            if self.named_button(&text, &format!("{name} {noun}"), button_style).clicked() {
                picked = Some(all[(index + usize::from(is_narrow)) % all.len()].0);
            }
            self.rect.min.x -= GAP;
        }
        picked
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum ButtonStyle {
    Primary,
    Normal,
    Quiet,
    Small,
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
        ui.painter().rect_filled(rect, RADIUS, if is_selected { tokens.hover() } else { tokens.control() });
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

/// Wrapped text that is never truncated.
pub fn paragraph(ui: &mut Ui, text: &str, style: TextStyle) {
    ui.add_space(2.0);
    ui.add(egui::Label::new(egui::RichText::new(visible(text)).font(style.font).color(style.color)).wrap());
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

pub struct Field<'a> {
    pub id: Id,
    pub label: &'a str,
    pub hint: &'a str,
    pub style: TextStyle,
    /// Shift+Enter makes a new line if this is not zero.
    pub rows: usize,
}

pub struct Edited {
    pub response: Response,
    pub submitted: bool,
    /// This stays true while another window is in front.
    pub has_focus: bool,
}

impl Field<'_> {
    pub fn show(self, ui: &mut Ui, tokens: Tokens, text: &mut String, to_focus: &mut Option<Id>) -> Edited {
        // A dialog that has just closed blocks the focus for one more frame.
        let can_focus = !ui.is_sizing_pass() && ui.memory(|memory| memory.allows_interaction(ui.layer_id()));
        if to_focus.take_if(|id| *id == self.id && can_focus).is_some() {
            ui.memory_mut(|memory| memory.request_focus(self.id));
        }
        let has_focus = ui.memory(|memory| memory.has_focus(self.id));
        let submitted = has_focus && take_key(ui, Key::Enter, Modifiers::NONE);
        let frame = Frame::new()
            .fill(tokens.window())
            .stroke(Stroke::new(1.0, if has_focus { tokens.accent() } else { tokens.line() }))
            .corner_radius(RADIUS)
            .inner_margin(Margin::symmetric(GAP as i8 + 1, GAP as i8 - 1));
        let edit = match self.rows {
            0 => TextEdit::singleline(text).return_key(None),
            rows => TextEdit::multiline(text)
                .desired_rows(rows)
                .return_key(KeyboardShortcut::new(Modifiers::SHIFT, Key::Enter)),
        };
        let hint = egui::RichText::new(self.hint).font(self.style.font.clone()).color(tokens.weak());
        let edit = edit
            .id(self.id)
            .hint_text(hint)
            .font(self.style.font)
            .text_color(tokens.strong())
            .frame(frame)
            .desired_width(f32::INFINITY);
        let response = ui.add(edit).accessible_name(self.label);
        Edited { response, submitted, has_focus: ui.memory(|memory| memory.has_focus(self.id)) }
    }
}

/// Takes a press with exactly these modifiers out of the input.
pub fn take_key(ui: &Ui, wanted: Key, held: Modifiers) -> bool {
    let is_it = |event: &egui::Event| matches!(event, egui::Event::Key { key, pressed: true, modifiers, .. } if *key == wanted && modifiers.matches_exact(held));
    ui.input_mut(|input| input.events.extract_if(.., |event| is_it(event)).count() > 0)
}
