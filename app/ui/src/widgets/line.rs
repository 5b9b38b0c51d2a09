//! A row of text, icons and buttons.

use egui::{Color32, Rect, Response, Role, Sense, Stroke, Ui, Vec2, pos2, vec2};

use super::{Button, ButtonStyle, Icon, clickable, excerpt, labelled, outline, paint_icon, truncated};
use crate::tokens::{DIALOG_WIDTH, GAP, ICON, LINE, RADIUS, ROW, TextStyle, Tokens};

const MAX_TOOLTIP_ROWS: usize = 8;

/// A horizontal layout in which each item takes space from the left or the right.
pub struct Line<'a> {
    pub ui: &'a Ui,
    pub rect: Rect,
    pub tokens: Tokens,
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
                if galley.elided {
                    self.tooltip(rect, text);
                }
                self.ui.painter().galley(rect.min, galley, style.color);
            }
        }
        self
    }

    /// Like `text`, but leaves room for what follows.
    pub fn text_leaving(&mut self, text: &str, style: TextStyle, room: f32) -> &mut Self {
        let room = room.min(self.rect.width() / 2.0);
        self.rect.max.x -= room;
        self.text(text, style).rect.max.x += room;
        self
    }

    pub fn width_of(&self, text: &str, style: &TextStyle) -> f32 {
        truncated(self.ui, text, style, f32::INFINITY, 1).size().x + GAP
    }

    pub fn tooltip(&self, rect: Rect, text: &str) {
        if self.ui.rect_contains_pointer(rect) {
            let id = self.ui.scope_id().with(("tooltip", rect.min.x as i32, rect.min.y as i32));
            let style = self.tokens.body();
            self.ui
                .interact(rect, id, Sense::hover())
                .on_hover_ui(|ui| excerpt(ui, text, style, MAX_TOOLTIP_ROWS));
        }
    }

    pub fn icon(&mut self, icon: Icon, color: Color32) -> &mut Self {
        let rect = self.take(Vec2::splat(ICON));
        paint_icon(self.ui, icon, rect.center(), color);
        self
    }

    /// An icon whose meaning shows under the pointer.
    pub fn mark(&mut self, icon: Icon, color: Color32, meaning: &str) -> &mut Self {
        if self.rect.width() >= ICON {
            let rect = self.take(Vec2::splat(ICON));
            paint_icon(self.ui, icon, rect.center(), color);
            self.tooltip(rect, meaning);
        }
        self
    }

    /// Two letters that stand for a kind of agent, such as Oc for OpenCode.
    pub fn provider(&mut self, kind: &str, label: &str) -> &mut Self {
        let mut letters = label.chars().filter(|letter| letter.is_alphanumeric());
        let first = letters.next().into_iter().flat_map(char::to_uppercase);
        let second = letters.clone().find(|letter| letter.is_uppercase()).or(letters.next());
        let text = String::from_iter(first.chain(second.into_iter().flat_map(char::to_lowercase)));
        let rect = self.take(Vec2::splat(ICON + 2.0));
        let style = self.tokens.monogram();
        self.ui.painter().rect_filled(rect, RADIUS - 1, self.tokens.provider(kind));
        self.ui.painter().text(rect.center(), egui::Align2::CENTER_CENTER, text, style.font, style.color);
        self.tooltip(rect, label);
        self
    }

    /// A small bar that is filled to `share`.
    pub fn meter(&mut self, share: f32, color: Color32) -> &mut Self {
        let bar = self.take(vec2(2.0 * LINE, 4.0));
        self.ui.painter().rect_filled(bar, RADIUS, self.tokens.hover());
        self.ui.painter().rect_filled(
            bar.with_max_x(bar.left() + bar.width() * share.min(1.0)),
            RADIUS,
            color,
        );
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
        self.ui.painter().circle_filled(rect.center(), 3.0, color);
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
        self.boxed(text, self.tokens.key().color(color), vec2(5.0, 2.0), self.tokens.tint(color));
        self
    }

    /// Draws a host's badge, or nothing for the local machine.
    pub fn host(&mut self, host: &Option<String>) -> &mut Self {
        match host {
            Some(name) => self.badge(name, self.tokens.weak()),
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
            self.boxed(
                &key.replace('+', " ").replace("  ", " +"),
                self.tokens.key(),
                vec2(5.0, 2.0),
                self.tokens.control(),
            );
        }
        self
    }

    pub fn button(&mut self, text: &str, button_style: ButtonStyle) -> Response {
        self.named_button(text, text, button_style)
    }

    /// A button with a separate accessibility label, for when its text does not say what it does.
    pub fn named_button(&mut self, text: &str, label: &str, button_style: ButtonStyle) -> Response {
        self.add(Button::new(text, button_style).labelled(label))
    }

    pub fn add(&mut self, button: Button<'_>) -> Response {
        button.show(self)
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
